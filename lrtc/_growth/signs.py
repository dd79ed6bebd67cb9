"""Grows a tree that is monotone in the features of ``coef_signs``."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from .._config import method
from .._config.settings import FitSettings
from .._model.records import Order, Pruning
from .._model.regions import Regions
from .._model.tree import Tree
from .._refit.borders import doubles_back
from .._refit.conditions import TooManyConditions
from .._refit.monotone import cost, made_monotone, splits_on
from .._training.training_set import TrainingSet
from .segments import TooManySegments

Grown = tuple[Tree, Pruning | None]

_FEWEST_LEAVES_TO_SHRINK = 16


@dataclass(frozen=True)
class MonotoneGrowth:
    """Growth holds each leaf's signs, and the jumps between leaves are mended afterwards."""

    grow: Callable[[FitSettings], Grown]
    data: TrainingSet
    orders: Sequence[Order]
    _mendings: dict[bytes, Tree] = field(default_factory=dict, init=False)

    def best(self, settings: FitSettings) -> Grown:
        """Mending may undo what a split was made for, so a tree without such splits competes.

        A joint model has its curves in the base, so what splits on signed features gain shows in
        the first levels. More are slow to mend, and are grown only if the data agree with these.
        """
        depth, growth = method.SIGNED_TRIAL_DEPTH, settings.growth
        is_trial = settings.leaves.is_joint and not growth.segments and growth.max_depth > depth
        try:
            first, free = self._mended(
                _growing(settings, max_depth=depth) if is_trial else settings,
                method.MOST_CONDITIONS,
            )
        except TooManyConditions:
            return self._without_signed_splits(settings)
        is_cut_short = is_trial and free.depth.max() == depth
        was_mended = first[0].leaves.coef is not free.leaves.coef
        if not is_cut_short and not (was_mended and splits_on(free, self.orders)):
            return first
        second = self._without_signed_splits(settings)
        without, mended = self._cost(second), self._cost(first)
        candidates = [(without, second), (mended, first)]
        # The data agree if mending leaves more of the splits' gain than it takes away.
        if is_cut_short and without - mended > max(mended - cost(free, self.data), 0):
            with suppress(TooManyConditions):
                deep = self._mended(settings, method.MOST_CONDITIONS)[0]
                candidates.append((self._cost(deep), deep))
        return min(candidates, key=itemgetter(0))[1]

    def _cost(self, grown: Grown) -> float:
        """It is infinite if a split breaks up an order of levels, which only equal leaves meet."""
        regions = Regions(grown[0], self.data.encoding.n_levels)
        if any(doubles_back(regions, order) for order in self.orders):
            return math.inf
        return cost(grown[0], self.data)

    def _without_signed_splits(self, settings: FitSettings) -> Grown:
        """But for the user's segments, which are worth a longer wait."""
        features = self.data.select(settings.growth.features, "split_features")
        features[[order.feature for order in self.orders]] = False
        return self._mended(_growing(settings, features=features), 5 * method.MOST_CONDITIONS)[0]

    def _mended(self, settings: FitSettings, most: int) -> tuple[Grown, Tree]:
        """Return a monotone tree, and the same as it was grown.

        Conditions grow with the square of the leaves, so too large a tree is grown smaller.
        """
        free, pruning = self.grow(settings)
        try:
            tree = self._monotone(free, settings, most)
        except TooManyConditions:
            if (n_leaves := len(free.leaf_nodes)) >= _FEWEST_LEAVES_TO_SHRINK:
                with suppress(TooManySegments):
                    return self._mended(_growing(settings, max_leaves=n_leaves // 3), most)
            raise
        return (tree, pruning), free

    def _monotone(self, free: Tree, settings: FitSettings, most: int) -> Tree:
        """If only the user's segments split on signed features, the same tree comes twice."""
        parts = free.feature, free.threshold, free.level_branch, free.leaves.coef
        key = b"".join(each.tobytes() for each in (*parts, free.leaves.intercept))
        if key not in self._mendings:
            self._mendings[key] = made_monotone(free, self.data, self.orders, settings.leaves, most)
        return self._mendings[key]


def _growing(settings: FitSettings, **changes: Any) -> FitSettings:
    return replace(settings, growth=replace(settings.growth, **changes))

"""Grows a tree that is monotone in the features of ``coef_signs``.

Growth itself keeps the sign of each coefficient. The jumps between leaves and the order of levels
are *mended* afterwards, by ``_refit.monotone``. This module decides which trees are grown and
mended, and picks the best. ``fitting`` calls it.
"""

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
from .._refit.conditions import TooManyConditions, breaks_level_order
from .._refit.monotone import make_monotone, penalised_loss, splits_on
from .._training.training_set import TrainingSet
from .segments import TooManySegments

Grown = tuple[Tree, Pruning | None]

_FEWEST_LEAVES_TO_SHRINK = 16


@dataclass(frozen=True)
class MonotoneGrowth:
    """Chooses among monotone trees. ``grow`` returns an unmended tree for any settings."""

    grow: Callable[[FitSettings], Grown]
    data: TrainingSet
    signs: Sequence[Order]
    _cache: dict[bytes, Tree] = field(default_factory=dict, init=False)

    def best(self, settings: FitSettings) -> Grown:
        """Return the best of up to three mended trees, and its pruning.

        The first may split on signed features. Mending can undo what such a split was made for, so
        a second tree without those splits competes with it.

        A joint model's first tree is kept shallow, since deep trees are slow to mend. Its curves
        are in the base, so the first levels show what such splits gain. It is grown in full, as a
        third tree, only if most of that gain survives the mending.
        """
        depth, growth = method.SIGNED_TRIAL_DEPTH, settings.growth
        is_trial = settings.leaves.is_joint and not growth.segments and growth.max_depth > depth
        first_settings = _with_growth(settings, max_depth=depth) if is_trial else settings
        try:
            first, unmended = self._grow_and_mend(first_settings, method.MOST_CONDITIONS)
        except TooManyConditions:
            return self._without_signed_splits(settings)
        is_cut_short = is_trial and unmended.depth.max() == depth
        was_mended = first[0].leaves.coef is not unmended.leaves.coef
        if not is_cut_short and not (was_mended and splits_on(unmended, self.signs)):
            return first

        second = self._without_signed_splits(settings)
        without, mended = self._loss_of(second), self._loss_of(first)
        candidates = [(without, second), (mended, first)]
        # Go deeper only if mending leaves more of the splits' gain than it takes away.
        if is_cut_short and without - mended > max(mended - penalised_loss(unmended, self.data), 0):
            with suppress(TooManyConditions):
                deep = self._grow_and_mend(settings, method.MOST_CONDITIONS)[0]
                candidates.append((self._loss_of(deep), deep))
        return min(candidates, key=itemgetter(0))[1]

    def _loss_of(self, grown: Grown) -> float:
        """Return a tree's penalised training loss.

        It is infinite if a split breaks an order of levels, since only equal leaves can then meet
        it.
        """
        regions = Regions(grown[0], self.data.encoding.n_levels)
        if any(breaks_level_order(regions, signed) for signed in self.signs):
            return math.inf
        return penalised_loss(grown[0], self.data)

    def _without_signed_splits(self, settings: FitSettings) -> Grown:
        """Return a mended tree whose only splits on signed features are the user's segments.

        There is no other tree to fall back on, so this one may have more conditions.
        """
        features = self.data.select(settings.growth.features, "split_features")
        features[[signed.feature for signed in self.signs]] = False
        return self._grow_and_mend(
            _with_growth(settings, features=features), 5 * method.MOST_CONDITIONS
        )[0]

    def _grow_and_mend(self, settings: FitSettings, most: int) -> tuple[Grown, Tree]:
        """Return a monotone tree with its pruning, and the same tree as it was grown.

        Conditions grow with the square of the leaves. A tree with over ``most`` is grown again,
        smaller.
        """
        unmended, pruning = self.grow(settings)
        try:
            tree = self._cached_monotone(unmended, settings, most)
        except TooManyConditions:
            if (n_leaves := len(unmended.leaf_nodes)) >= _FEWEST_LEAVES_TO_SHRINK:
                with suppress(TooManySegments):
                    return self._grow_and_mend(
                        _with_growth(settings, max_leaves=n_leaves // 3), most
                    )
            raise
        return (tree, pruning), unmended

    def _cached_monotone(self, unmended: Tree, settings: FitSettings, most: int) -> Tree:
        """Return ``make_monotone`` of a tree, and remember it.

        The same tree comes twice if only the user's segments split on signed features.
        """
        parts = unmended.feature, unmended.threshold, unmended.level_branch, unmended.leaves.coef
        key = b"".join(each.tobytes() for each in (*parts, unmended.leaves.intercept))
        if key not in self._cache:
            self._cache[key] = make_monotone(unmended, self.data, self.signs, settings.leaves, most)
        return self._cache[key]


def _with_growth(settings: FitSettings, **changes: Any) -> FitSettings:
    return replace(settings, growth=replace(settings.growth, **changes))

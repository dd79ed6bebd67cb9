"""Lays out the splits that the user imposes, once and on all rows, for every tree of a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._config.settings import GrowthSettings
from .._config.warning import warn_caller
from .._splitter import Split, split_rows
from .._training.divisions import Bands, BestCut, Division, Groups, read_divisions
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

CutFinder = Callable[[Ints, int], Split | None]


@dataclass(frozen=True, eq=False)
class Imposed:
    """A split, and what is imposed on each of its sides."""

    split: Split
    below: Sequence[Imposed | None]

    def walk(self) -> Iterator[Imposed]:
        yield self
        for side in filter(None, self.below):
            yield from side.walk()

    @cached_property
    def n_splits(self) -> int:
        return sum(1 for _ in self.walk())

    @property
    def depth(self) -> int:
        """The most imposed splits above any segment."""
        return 1 + max(side.depth if side else 0 for side in self.below)


class TooManySegments(ValueError):
    pass


def lay_out_segments(
    data: TrainingSet, growth: GrowthSettings, best_cut: CutFinder
) -> Imposed | None:
    """The splits of ``segments``. ``best_cut`` finds that of some rows on a feature, if any."""
    if growth.segments is None:
        return None
    divisions = read_divisions(growth.segments, data.encoding)
    top = _Layout(data, best_cut, growth.max_depth).divide(data.rows, divisions, 0)
    if top and growth.max_leaves is not None and top.n_splits >= growth.max_leaves:
        raise TooManySegments(
            f"segments makes {top.n_splits + 1} leaves, but max_leaf_nodes is {growth.max_leaves}."
        )
    splits = [each.split for each in top.walk()] if top else []
    for division in divisions:
        for lack in _left_out(division, splits, data.encoding.labels[division.feature]):
            warn_caller(f"segments makes no {lack}.")
    return top


def _left_out(division: Division, splits: list[Split], name: str) -> Iterator[str]:
    made = {split.threshold for split in splits if split.feature == division.feature}
    why = "since one side would have no training rows"
    if isinstance(division, Bands):
        for cut in sorted(set(division.cuts.tolist()) - made):
            yield f"cut of {name!r} at {cut if cut < math.inf else math.nan!r}, {why}"
    elif not made:
        yield f"split on {name!r}, {why}"
    if isinstance(division, Groups) and division.unknown:
        yield f"use of {list(division.unknown)!r}, which {name!r} lacks in the training rows"


class _Layout:
    def __init__(self, data: TrainingSet, best_cut: CutFinder, max_depth: int) -> None:
        self._data, self._find_cut, self._max_depth = data, best_cut, max_depth
        self._columns: dict[int, Floats] = {}

    def divide(self, rows: Ints, divisions: Sequence[Division], depth: int) -> Imposed | None:
        for index, division in enumerate(divisions):
            if isinstance(division, BestCut):
                split = self._best_cut(rows, division.feature)
            else:
                split = division.halve(*self._values(division.feature, rows))
            if split is not None:
                self._check_depth(depth)
                # Bands and groups are halved again, until each stands alone.
                left = divisions[index + isinstance(division, BestCut) :]
                parts = split_rows(rows, split.route(self._data.cells, rows), 2)
                return Imposed(split, [self.divide(own, left, depth + 1) for own in parts])
        return None

    def _check_depth(self, depth: int) -> None:
        if depth >= self._max_depth:
            raise ValueError(
                f"segments needs a deeper tree than max_depth={self._max_depth} allows: n bands or "
                "levels take log2(n) splits in a row. Raise max_depth. To grow nothing below the "
                "segments, set split_features=[]."
            )

    def _values(self, feature: int, rows: Ints) -> tuple[Floats, Floats | None]:
        """With their weights."""
        if feature not in self._columns:
            self._columns[feature] = self._data.column(feature, self._data.rows)
        weights = self._data.targets.weights
        return self._columns[feature][rows], None if weights is None else weights[rows]

    def _best_cut(self, rows: Ints, feature: int) -> Split | None:
        """Where the rule has no cut to offer, as in a pure or tiny node, the most even one."""
        found = self._find_cut(rows, feature)
        values, weights = self._values(feature, rows)
        if found and np.isnan(values).any():
            return found  # with the side that suits the missing rows
        cut = found.threshold if found else _most_even_cut(values, weights)
        return Bands(feature, np.array([cut])).halve(values, weights)


def _most_even_cut(values: Floats, weights: Floats | None) -> float:
    """With under two distinct numbers, only missing values can be parted from the rest."""
    known = ~np.isnan(values)
    distinct, place = np.unique(values[known], return_inverse=True)
    if len(distinct) < 2:
        return math.inf
    reach = np.bincount(place, None if weights is None else weights[known]).cumsum()
    return float(distinct[np.abs(reach[:-1] - reach[-1] / 2).argmin()])

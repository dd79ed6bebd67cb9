"""Reads the ``segments`` parameter, and lays out the splits that it imposes.

Each entry becomes a *division*: ``Bands`` of a number, ``LevelGroups``, or one ``BestCut``.
``lay_out_segments`` turns these into a binary tree of ``ImposedSplit``, once and on all rows. Both
the grower and the joint model start from that tree, also in their folds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._config.params import as_items, as_number, feature_indices, is_collection
from .._config.settings import GrowthSettings
from .._config.warning import warn_caller
from .._data.encoding import UNSEEN, Encoding
from .._splitter import Split, split_rows
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

CutFinder = Callable[[Ints, int], Split | None]


@dataclass(frozen=True, eq=False)
class Bands:
    """The intervals between ascending ``cuts``. A last cut of infinity sets missing rows apart."""

    feature: int
    cuts: Floats

    def halve(self, values: Floats, weights: Floats | None) -> Split | None:
        """Return a split between the lower and upper half of the bands that have rows, if any."""
        band = self.cuts.searchsorted(values)  # NaN sorts last
        parts_missing = self.cuts[-1] == math.inf
        counted = slice(None) if parts_missing else ~np.isnan(values)
        sizes = np.bincount(band[counted], None if weights is None else weights[counted])
        lower, upper = _halves(sizes)
        if not len(lower):
            return None
        if parts_missing and upper[-1] == len(self.cuts):
            threshold = math.inf if len(upper) == 1 else self.cuts[lower[-1]]
            return Split(self.feature, float(threshold), fallback=1)
        return Split(self.feature, float(self.cuts[lower[-1]]), _heavier(sizes, lower, upper))


@dataclass(frozen=True, eq=False)
class LevelGroups:
    """Sets of levels. ``of_level`` gives each level's group.

    ``rest`` is the group of the levels that the user did not name, or -1.
    """

    feature: int
    of_level: Ints
    rest: int = -1
    unknown: tuple[Any, ...] = ()  # levels that were named, but that training lacks

    def halve(self, values: Floats, weights: Floats | None) -> Split | None:
        """Return a split between the first and second half of the groups that have rows, if any."""
        sizes = np.bincount(self.of_level[values.astype(np.intp)], weights)
        lower, upper = _halves(sizes)
        if not len(lower):
            return None
        other = 1 if upper[-1] == self.rest else _heavier(sizes, lower, upper)
        branch = np.full(self.of_level.max() + 1, other, np.int32)
        branch[lower], branch[upper] = 0, 1
        return Split(self.feature, fallback=other, level_branch=branch[self.of_level])


@dataclass(frozen=True)
class BestCut:
    """One cut of a number, which the split rule is to find."""

    feature: int


Division = Bands | LevelGroups | BestCut


def _halves(sizes: np.ndarray) -> tuple[Ints, Ints]:
    """Return the first and the second half of the indices whose size is not zero."""
    present = sizes.nonzero()[0]
    return present[: len(present) // 2], present[len(present) // 2 :]


def _heavier(sizes: np.ndarray, lower: Ints, upper: Ints) -> int:
    """Return the heavier side, 0 or 1, which missing and unseen values follow."""
    return int(sizes[upper].sum() > sizes[lower].sum() * (1 + 1e-9))


def _read_divisions(segments: Any, encoding: Encoding) -> list[Division]:
    """Check ``segments``, and return a division for each entry."""
    entries = list(segments)
    if isinstance(segments, tuple) and len(entries) == 2 and as_number(entries[1]) is not None:
        raise ValueError(f"segments must be a list; for one cut, write [{segments!r}].")
    return [_read_division(entry, encoding) for entry in entries]


def _read_division(entry: Any, encoding: Encoding) -> Division:
    is_pair = isinstance(entry, tuple | list)
    if is_pair and (len(entry) != 2 or entry[1] is None or not as_items(entry[1])):
        raise ValueError(
            f"segments holds {entry!r}, which is neither a feature nor a pair of a feature and "
            "its cuts or levels, such as ('age', [30, 60])."
        )
    key = entry[0] if is_pair else entry
    (feature,) = feature_indices([key], encoding.names, encoding.n_features, "segments")
    name, n_levels = encoding.labels[feature], int(encoding.n_levels[feature])
    if not n_levels:
        raise ValueError(f"segments names {name!r}, which is left out as an identifier.")
    if n_levels < 0:
        return Bands(feature, _read_cuts(as_items(entry[1]), name)) if is_pair else BestCut(feature)
    if is_pair:
        return read_level_groups(as_items(entry[1]), feature, encoding, "segments")
    return LevelGroups(feature, np.arange(n_levels))


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _read_cuts(given: list[Any], name: str) -> Floats:
    """Return a feature's cuts in ascending order. None or NaN becomes a cut at infinity."""
    cuts = [math.inf if _is_missing(cut) else as_number(cut) for cut in given]
    for cut, own in zip(cuts, given, strict=True):
        if cut is None:
            raise ValueError(
                f"segments cuts {name!r} at {own!r}, which is not a finite number. If the "
                "column holds levels, list it in categorical_features."
            )
    return np.unique(np.array(cuts, np.float64))


def read_level_groups(
    given: list[Any], feature: int, encoding: Encoding, parameter: str
) -> LevelGroups:
    """Return a feature's groups. A flat list is one group, and a list of lists is several."""
    name, is_nested = encoding.labels[feature], any(map(is_collection, given))
    groups = [as_items(each) for each in given] if is_nested else [given]
    rest, unknown = len(groups), []
    of_level = np.full(encoding.n_levels[feature], rest)
    for group, levels in enumerate(groups):
        for level in levels:
            code = _level_code(level, feature, encoding)
            if code == UNSEEN:
                unknown.append(level)
            elif of_level[code] not in (rest, group):
                raise ValueError(f"{parameter} puts {level!r} of {name!r} in two groups.")
            else:
                of_level[code] = group
    if (of_level == rest).all():
        raise ValueError(
            f"{parameter} names {unknown!r}, but the levels of {name!r} in the training rows begin "
            f"{list(encoding.levels[feature] or ())[:5]!r}."
        )
    return LevelGroups(feature, of_level, rest, tuple(unknown))


def _level_code(level: Any, feature: int, encoding: Encoding) -> int:
    """Return the code of a level that the user named, or UNSEEN."""
    matcher = encoding.matchers[feature]
    try:
        return matcher.null if _is_missing(level) else matcher.read([level])[0]
    except (TypeError, ValueError):  # a number among text, or the reverse
        return UNSEEN


@dataclass(frozen=True, eq=False)
class ImposedSplit:
    """A split that the user imposes, and what is imposed below each of its two sides."""

    split: Split
    below: Sequence[ImposedSplit | None]

    def walk(self) -> Iterator[ImposedSplit]:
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
    """Raised if ``segments`` makes more leaves than ``max_leaf_nodes`` allows."""


def lay_out_segments(
    data: TrainingSet, growth: GrowthSettings, best_cut: CutFinder
) -> ImposedSplit | None:
    """Return the top split of the user's segments, or None if there is none.

    ``best_cut(rows, feature)`` finds the cut for a numeric feature that was named without cuts. A
    warning names each cut or level that the training rows cannot support.
    """
    if growth.segments is None:
        return None
    divisions = _read_divisions(growth.segments, data.encoding)
    top = _SegmentLayout(data, best_cut, growth.max_depth).divide(data.rows, divisions, 0)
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
    """Yield a phrase for each part of a division that none of the ``splits`` makes."""
    made = {split.threshold for split in splits if split.feature == division.feature}
    why = "since one side would have no training rows"
    if isinstance(division, Bands):
        for cut in sorted(set(division.cuts.tolist()) - made):
            yield f"cut of {name!r} at {cut if cut < math.inf else math.nan!r}, {why}"
    elif not made:
        yield f"split on {name!r}, {why}"
    if isinstance(division, LevelGroups) and division.unknown:
        yield f"use of {list(division.unknown)!r}, which {name!r} lacks in the training rows"


class _SegmentLayout:
    """Applies the divisions in turn, each within all parts of those before it."""

    def __init__(self, data: TrainingSet, best_cut: CutFinder, max_depth: int) -> None:
        self._data, self._find_cut, self._max_depth = data, best_cut, max_depth
        self._columns: dict[int, Floats] = {}

    def divide(self, rows: Ints, divisions: Sequence[Division], depth: int) -> ImposedSplit | None:
        """Return the splits that the divisions make of these rows, or None if they make none."""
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
                return ImposedSplit(split, [self.divide(own, left, depth + 1) for own in parts])
        return None

    def _check_depth(self, depth: int) -> None:
        if depth >= self._max_depth:
            raise ValueError(
                f"segments needs a deeper tree than max_depth={self._max_depth} allows: n bands or "
                "levels take log2(n) splits in a row. Raise max_depth. To grow nothing below the "
                "segments, set split_features=[]."
            )

    def _values(self, feature: int, rows: Ints) -> tuple[Floats, Floats | None]:
        """Return a feature's values in some rows, and the weights of those rows."""
        if feature not in self._columns:
            self._columns[feature] = self._data.column(feature, self._data.rows)
        weights = self._data.targets.weights
        return self._columns[feature][rows], None if weights is None else weights[rows]

    def _best_cut(self, rows: Ints, feature: int) -> Split | None:
        """Return the rule's best cut; or the most even one if it has none, as in a pure node."""
        found = self._find_cut(rows, feature)
        values, weights = self._values(feature, rows)
        if found and np.isnan(values).any():
            return found  # with the side that suits the missing rows
        cut = found.threshold if found else _most_even_cut(values, weights)
        return Bands(feature, np.array([cut])).halve(values, weights)


def _most_even_cut(values: Floats, weights: Floats | None) -> float:
    """Return the value that divides the weight most evenly.

    With under two distinct numbers it is infinity, which sets only the missing values apart.
    """
    known = ~np.isnan(values)
    distinct, place = np.unique(values[known], return_inverse=True)
    if len(distinct) < 2:
        return math.inf
    reach = np.bincount(place, None if weights is None else weights[known]).cumsum()
    return float(distinct[np.abs(reach[:-1] - reach[-1] / 2).argmin()])


def imposed_bands(segments: Any, encoding: Encoding) -> list[Bands]:
    """Return the cuts that ``segments`` imposes on numeric features.

    Groups of levels are not read here, since reading them again could repeat a warning.
    """
    bands = []
    for entry in () if segments is None else segments:
        if isinstance(entry, tuple | list) and entry:
            (j,) = feature_indices([entry[0]], encoding.names, encoding.n_features, "segments")
            if encoding.n_levels[j] < 0:
                bands.append(_read_division(entry, encoding))
    return [each for each in bands if isinstance(each, Bands)]

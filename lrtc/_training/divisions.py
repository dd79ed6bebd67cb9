"""Reads ``segments`` into divisions: ways to part the rows by one feature."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._config.params import as_items, as_number, feature_indices, is_collection
from .._data.encoding import UNSEEN, Encoding
from .._splitter import Split
from .._typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Bands:
    """The intervals between ascending ``cuts``. A last cut of infinity parts the missing rows."""

    feature: int
    cuts: Floats

    def halve(self, values: Floats, weights: Floats | None) -> Split | None:
        """A split between the bands that have rows, if there are two."""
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
class Groups:
    """Sets of levels. ``rest`` is the group of those that the user did not name, or -1."""

    feature: int
    of_level: Ints
    rest: int = -1
    unknown: tuple[Any, ...] = ()  # levels that were named, but that training lacks

    def halve(self, values: Floats, weights: Floats | None) -> Split | None:
        """A split between the groups that have rows, if there are two."""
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


Division = Bands | Groups | BestCut


def _halves(sizes: np.ndarray) -> tuple[Ints, Ints]:
    present = sizes.nonzero()[0]
    return present[: len(present) // 2], present[len(present) // 2 :]


def _heavier(sizes: np.ndarray, lower: Ints, upper: Ints) -> int:
    return int(sizes[upper].sum() > sizes[lower].sum() * (1 + 1e-9))


def read_divisions(segments: Any, encoding: Encoding) -> list[Division]:
    entries = list(segments)
    if isinstance(segments, tuple) and len(entries) == 2 and as_number(entries[1]) is not None:
        raise ValueError(f"segments must be a list; for one cut, write [{segments!r}].")
    return [_division(entry, encoding) for entry in entries]


def _division(entry: Any, encoding: Encoding) -> Division:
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
        return Bands(feature, _cuts(as_items(entry[1]), name)) if is_pair else BestCut(feature)
    if is_pair:
        return _groups(as_items(entry[1]), feature, encoding)
    return Groups(feature, np.arange(n_levels))


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _cuts(given: list[Any], name: str) -> Floats:
    cuts = [math.inf if _is_missing(cut) else as_number(cut) for cut in given]
    for cut, own in zip(cuts, given, strict=True):
        if cut is None:
            raise ValueError(
                f"segments cuts {name!r} at {own!r}, which is not a finite number. If the "
                "column holds levels, list it in categorical_features."
            )
    return np.unique(np.array(cuts, np.float64))


def _groups(given: list[Any], feature: int, encoding: Encoding) -> Groups:
    """A flat list is one group, and a list of lists is several."""
    name, is_nested = encoding.labels[feature], any(map(is_collection, given))
    groups = [as_items(each) for each in given] if is_nested else [given]
    rest, unknown = len(groups), []
    of_level = np.full(encoding.n_levels[feature], rest)
    for group, levels in enumerate(groups):
        for level in levels:
            code = _code(level, feature, encoding)
            if code == UNSEEN:
                unknown.append(level)
            elif of_level[code] not in (rest, group):
                raise ValueError(f"segments puts {level!r} of {name!r} in two groups.")
            else:
                of_level[code] = group
    if (of_level == rest).all():
        raise ValueError(
            f"segments names {unknown!r}, but the levels of {name!r} in the training rows begin "
            f"{list(encoding.levels[feature] or ())[:5]!r}."
        )
    return Groups(feature, of_level, rest, tuple(unknown))


def _code(level: Any, feature: int, encoding: Encoding) -> int:
    matcher = encoding.matchers[feature]
    try:
        return matcher.null if _is_missing(level) else matcher.read([level])[0]
    except (TypeError, ValueError):  # a number among text, or the reverse
        return UNSEEN

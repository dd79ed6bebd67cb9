"""Chooses the plain terms of a joint model: a line for each number, and indicators.

``JointModel`` builds ``PlainTerms`` first. The ramps of curves are added to its matrix later. Terms
in one *group* share a prior variance, and a group is usually one feature.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._config import method, tuning
from ..._config.settings import LeafSettings
from ..._joint.score_tests import knots_of
from ..._joint.solver import TERM, TermKind, TermMatrix, level_entries, level_totals
from ..._training.quantiles import SortedSample, sort_columns, with_true_ends
from ..._training.terms import check_term_limits
from ..._training.training_set import TrainingSet
from ..._typing import Floats, Ints

LISTED = -1  # in place of a dense column

_LEAST_WIDTH = 1e-280  # of a ramp: over less, a slope would overflow


class TermRecord(NamedTuple):
    """One record of dtype ``TERM``. ``lrtc/_joint/solver.pxd`` explains the fields."""

    low: float
    high: float
    floor: float
    ceiling: float
    fill: float
    feature: int
    kind: int
    column: int
    group: int
    is_one_of_many: bool = False
    sign: int = 0


class PlainTerms:
    """Chooses the terms of the features that leaves may use, and makes their ``matrix``.

    By feature, ``least`` and ``greatest`` are a number's range, and ``fill`` stands in for its gaps
    and ``codes``; all three are NaN where they do not apply. ``sample`` and ``knots`` describe the
    numbers that may get a curve, whose lines are the terms ``lines``.
    """

    def __init__(self, data: TrainingSet, settings: LeafSettings) -> None:
        self.data, self.settings = data, settings
        n_levels = data.encoding.n_levels
        self.used = data.select(settings.features, "leaf_features")
        self.codes = {j: each for j, each in data.codes(True).items() if self.used[j]}
        check_term_limits(data, self.used, self.codes, settings.n_hinges or 0)
        self.least, self.greatest, self.fill = np.full((3, len(n_levels)), np.nan)
        self.n_groups, self.has_tails = 1, False
        self._records = [TermRecord(0, 1, 0, 1, 0, -1, TermKind.INTERCEPT, 0, 0)]
        self._more_records: list[np.ndarray] = []
        self._columns: list[int] = []
        self._masked: dict[int, Floats] = {}
        self._signs = {signed.feature: signed for signed in settings.signs or ()}

        numbers, sparse_columns = self._dense_and_sparse((self.used & (n_levels < 0)).nonzero()[0])
        self._add_numbers(numbers)
        entries = self._add_levels((self.used & (n_levels > 1)).nonzero()[0])
        if len(sparse_columns):
            entries = self._add_sparse_columns(sparse_columns)

        parts = [np.array(self._records, TERM), *self._more_records]
        terms = np.frombuffer(bytearray().join(part.data for part in parts), TERM)
        is_single = data.is_large and settings.tol >= tuning.TOL_FOR_FLOATS
        columns = np.array(self._columns, np.int32)
        has_dispersion = data.family.has_dispersion
        self.matrix = TermMatrix(
            data.cells,
            data.targets,
            has_dispersion,
            terms,
            columns,
            self._masked,
            entries,
            is_single,
        )

    def _dense_and_sparse(self, features: Ints) -> tuple[Ints, Ints]:
        """Return the features to hold as dense columns, and those to list by their entries.

        The listed ones are the columns of a wide sparse matrix that are mostly zeros and have no
        codes.
        """
        cells = self.data.cells
        if not cells.is_sparse:
            return features, features[:0]
        counts = np.bincount(cells.matrix.indices, minlength=cells.n_columns)
        is_sparse = counts <= cells.n_rows / 4
        is_sparse[list(self.codes)] = False
        return features[~is_sparse[features]], features[is_sparse[features]]

    def _new_column(self, feature: int) -> int:
        """Give a feature a dense column in the matrix, and return its index."""
        self._columns.append(feature)
        return len(self._columns) - 1

    def _new_group(self) -> int:
        self.n_groups += 1
        return self.n_groups - 1

    def _sorted_columns(self, features: Ints) -> SortedSample:
        """Return the sorted ordinary values of some numbers, with the true extremes at the ends."""
        data, n_rows = self.data, self.data.cells.n_rows
        if not data.cells.is_sparse and n_rows <= tuning.SORTED_ROWS and not self.codes:
            return _some_features(
                data.sorted_sample, data.sorted_sample.features.searchsorted(features)
            )
        most = n_rows if data.cells.is_sparse else tuning.ROWS_FOR_CURVES
        sample = sort_columns(data.cells, data.targets.weights, features, most, self.codes)
        if n_rows <= most:
            return sample
        sample = with_true_ends(sample, data.extremes)
        for place, feature in enumerate(features.tolist()):
            values = sample.values[place]
            if feature in self.codes or np.isnan(values[1]):  # its ends are codes, or unknown
                column = data.column(feature, data.rows)
                column = column[~(np.isnan(column) | np.isin(column, self.codes.get(feature, ())))]
                if len(column):
                    last = max(np.count_nonzero(values == values) - 1, 1)
                    values[0], values[last] = column.min(), column.max()
        return sample

    def _add_numbers(self, features: Ints) -> None:
        """Add the terms of dense numbers: a line or hinges, and indicators of gaps and codes."""
        data, sample = self.data, self._sorted_columns(features)
        n_distinct, knots = knots_of(sample.values, sample.weights)
        self.least[features], self.greatest[features] = knots[:, 0], knots[:, -1]
        filled = [j for j in features.tolist() if data.has_gaps[j] or j in self.codes]
        if filled:
            self.fill[filled] = data.medians(np.array(filled), self.codes)
        for feature in self.codes:
            if math.isnan(self.fill[feature]):  # the column holds nothing but codes
                self.fill[feature] = 0

        # So many lines can fit anything, so they share a variance, and get no curves.
        most = min(max(data.total_weight / 2, method.MANY_LEVELS), method.MANY_TERMS)
        are_many = len(features) > most
        fills = self.fill.tolist()
        shared_group = self._new_group()
        places, lines = [], []
        for place, (feature, own) in enumerate(zip(features.tolist(), knots.tolist(), strict=True)):
            if math.isnan(fills[feature]) and not n_distinct[place]:
                continue
            column, group = self._new_column(feature), self._new_group()
            if data.has_gaps[feature] or feature in self.codes:
                self._add_gap_and_codes(feature, column, group)
            if not own[-1] / 2 - own[0] / 2 > _LEAST_WIDTH:
                continue
            signed = self._signs.get(feature)
            fill = own[0] if math.isnan(fills[feature]) else fills[feature]
            kind = TermKind.LINE if n_distinct[place] > 2 else TermKind.FLAG
            may_curve = kind == TermKind.LINE and not are_many
            low, high = own[0], own[-1]
            has_knots = bool(self.settings.bins) and feature in self.settings.bins.knots
            if may_curve and not self.settings.n_hinges and not has_knots:
                places.append(place)
                lines.append(len(self._records))
                low, high = self._without_long_tails(own)
            group = shared_group if are_many else group
            sign = signed.sign if signed else 0
            line = TermRecord(low, high, 0, 1, fill, feature, kind, column, group, are_many, sign)
            if has_knots:
                pieces = self.settings.bins.pieces(feature, data, low, high)
                self._records += [line._replace(low=start, high=stop) for start, stop in pieces]
            elif may_curve and self.settings.n_hinges:
                self._add_hinges(line, _some_features(sample, np.array([place])))
            else:
                self._records.append(line)
        curved = np.array(places, np.intp)
        self.sample, self.knots = _some_features(sample, curved), knots.take(curved, axis=0)
        self.lines = np.array(lines, np.int32)

    def _add_gap_and_codes(self, feature: int, column: int, group: int) -> None:
        """Add an indicator for a feature's missing values, and one for each of its codes.

        The slopes read a code as missing, so the indicators read a second copy of the column.
        """
        values = [np.nan] if self.data.has_gaps[feature] else []
        if feature in self.codes:
            self._masked[column], column = self.codes[feature], self._new_column(feature)
            values += self.codes[feature].tolist()
        self._records += [_indicator(feature, value, column, group) for value in values]

    def _without_long_tails(self, knots: list[float]) -> tuple[float, float]:
        """Return the ends of a line, given its feature's knots.

        It stops short of a long tail, in which a few rows could set the slope of all.
        """
        low, first_decile, *_, last_decile, high = knots
        width = last_decile - first_decile
        if self.settings.clip and _LEAST_WIDTH < width < math.inf:
            if first_decile - low > method.LONG_TAIL * width:
                low = first_decile - width
            if high - last_decile > method.LONG_TAIL * width:
                high = last_decile + width
        self.has_tails |= (low, high) != (knots[0], knots[-1])
        return low, high

    def _add_hinges(self, line: TermRecord, sample: SortedSample) -> None:
        """Add a line for each interval between the quantiles that ``n_hinges`` asks for."""
        shares = np.linspace(0, 1, (self.settings.n_hinges or 0) + 2)[1:-1]
        knots = sorted({line.low, *sample.quantiles(shares)[:, 0].tolist(), line.high})
        for low, high in pairwise(knots):
            if high / 2 - low / 2 > _LEAST_WIDTH:
                self._records.append(line._replace(low=low, high=high))

    def _add_levels(self, features: Ints) -> tuple[Any, ...] | None:
        """Add an indicator for each level; of two levels, only the second gets one.

        Returns the entries of the rare levels. The others are read from a column of codes.
        """
        n_levels = self.data.encoding.n_levels
        for feature in features[n_levels[features] == 2].tolist():
            column, group = self._new_column(feature), self._new_group()
            signed = self._signs.get(feature)
            sign = signed.sign * (2 * signed.levels[1] - 1) if signed else 0
            self._records.append(_indicator(feature, 1, column, group, sign))
        features = features[n_levels[features] > 2]
        if not len(features):
            return None
        counts = n_levels[features]
        firsts = (counts.cumsum() - counts).astype(np.int32)
        of_features = [
            _indicator(j, 0, self._new_column(j), self._new_group()) for j in features.tolist()
        ]
        terms = np.array(of_features, TERM).repeat(counts)
        terms["low"] = np.arange(len(terms)) - firsts.repeat(counts)
        terms["is_one_of_many"] = (counts > method.MANY_LEVELS).repeat(counts)
        self._more_records.append(terms)

        cells, features = self.data.cells, features.astype(np.int32)
        totals = level_totals(cells, self.data.targets.weights, features, firsts, len(terms))
        is_rare = totals < tuning.RARE_LEVEL * self.data.total_weight * (1 - 1e-9)
        if np.count_nonzero(is_rare) <= tuning.FEW_INDICATORS:
            return None
        terms["column"][is_rare] = -2 - terms["column"][is_rare]
        return level_entries(cells, features, firsts, is_rare, len(self._records))

    def _add_sparse_columns(self, features: Ints) -> tuple[Any, ...]:
        """Add a slope for each sparse column, and an indicator for any gaps. Return their entries.

        Columns with about as many entries share a variance.
        """
        table = self.data.cells.matrix
        table = table if len(features) == table.shape[1] else table[:, features]
        place, is_gap = table.indices, np.isnan(table.data)
        values = np.where(is_gap, 0, table.data)
        least, greatest = np.zeros((2, len(features)))
        np.minimum.at(least, place, values)
        np.maximum.at(greatest, place, values)
        self.least[features], self.greatest[features] = least, greatest
        counts = np.bincount(place, values != 0, len(features))
        largest = np.maximum(np.maximum(greatest, -least), _LEAST_WIDTH)
        squares = np.bincount(place, (values / largest[place]) ** 2, len(features))
        unit = np.maximum(largest * np.sqrt(squares / counts.clip(1)), _LEAST_WIDTH)

        slopes = _repeated(
            TermRecord(0, 1, 0, 1, 0, 0, TermKind.FLAG, LISTED, 0, True), len(features)
        )
        slopes["feature"], slopes["high"] = features, unit
        slopes["floor"], slopes["ceiling"] = least / unit, greatest / unit
        size_class = np.unique(np.log2(counts + 1) // 2, return_inverse=True)[1]
        slopes["group"] = self.n_groups + size_class
        self.n_groups += int(size_class.max()) + 1
        for feature, signed in self._signs.items():
            slopes["sign"][features == feature] = signed.sign
        gapped = self.data.has_gaps[features].nonzero()[0]
        self.fill[features[gapped]] = 0
        gaps = _repeated(_indicator(0, np.nan, LISTED, self._new_group()), len(gapped))
        gaps["feature"], gaps["is_one_of_many"] = features[gapped], len(gapped) > method.MANY_LEVELS
        self._more_records += [slopes, gaps]

        numbers = len(self._records) + place.astype(np.int32)
        values /= unit[place]
        numbers[is_gap] = len(self._records) + len(features) + gapped.searchsorted(place[is_gap])
        values[is_gap] = 1
        return table.indptr.astype(np.int64), numbers, values


def _indicator(feature: int, value: float, column: int, group: int, sign: int = 0) -> TermRecord:
    return TermRecord(value, 1, 0, 1, 0, feature, TermKind.INDICATOR, column, group, False, sign)


def _repeated(term: TermRecord, count: int) -> np.ndarray:
    return np.array([term], TERM).repeat(count)


def _some_features(sample: SortedSample, places: Ints) -> SortedSample:
    """Return the part of a sample that holds the features at these ``places``."""
    if len(places) == len(sample.features):
        return sample
    weights = None if sample.weights is None else sample.weights[places]
    return SortedSample(sample.features[places], sample.values[places], weights)

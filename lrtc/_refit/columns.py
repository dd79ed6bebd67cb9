"""Evaluates the terms of a fitted tree on any rows, as the ``TermMatrix`` that the solver reads.

``TreeRows`` builds this for a refit. The terms must have the values that ``predict`` gives them:
clipped to each leaf's range, and with stand-ins for gaps, codes and unseen levels.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._config import tuning
from .._data.encoding import UNSEEN
from .._joint.solver import TERM, TermKind, TermMatrix
from .._model.tree import MISSING, SLOPE, Equations
from .._training.dataset import Targets
from .._training.training_set import TrainingSet
from .._typing import Bools, Floats, Ints

_LISTED = -1  # in place of a dense column
_LEAST_UNIT = 1e-280  # the inverse of a smaller one could overflow
_INTERCEPT = np.array([(0, 1, 0, 1, 0, -1, TermKind.INTERCEPT, 0, 0, 0, 0)], TERM)


class TreeTerms:
    """The terms of ``leaves`` on the rows of ``data``.

    ``matrix`` has the rows in the order of ``rows``, which lists them by leaf. A term is either
    read from a dense column, or *listed* by its non-zero entries.

    Term j of ``leaves`` is ``unit[j]`` times term 1 + j of the matrix, plus ``at_zero[leaf, j]``.
    But a level that training never saw has the leaf's share of each level. Such rows are indicated
    by the matrix's term ``unseen[j]``, which is 0 where there are none.
    """

    def __init__(
        self,
        leaves: Equations,
        data: TrainingSet,
        targets: Targets,
        rows: list[Ints],
        is_single: bool,
    ) -> None:
        self._leaves, self._data, self._rows = leaves, data, rows
        terms, n_slopes = leaves.terms, leaves.terms.n_slopes
        self._stand_in = np.where(
            np.isnan(terms.fill),
            leaves.centre[:, :n_slopes],
            terms.fill.clip(leaves.low, leaves.high),
        )
        self.unit, self.at_zero = np.ones(len(terms)), np.zeros(leaves.centre.shape)
        self.unseen = np.zeros(len(terms), np.intp)
        records = self._records()
        self.is_listed = self._are_listed(records["feature"])
        records["is_one_of_many"] = self.is_listed
        if not self.is_listed.any():
            entries = None
        elif data.cells.is_sparse:
            entries = self._sparse_entries()
        else:
            entries = self._level_entries(records)
        uneven = self._uneven_slopes()
        features, masked = self._choose_columns(records, uneven)
        records = np.concatenate([_INTERCEPT, records])
        self.matrix = TermMatrix(
            data.cells,
            targets,
            data.family.has_dispersion,
            records,
            features,
            masked,
            entries,
            is_single,
            order=np.concatenate(rows),
        )
        if len(uneven):
            self._write_by_leaf(uneven)
        self._set_ramps(records[1 : 1 + n_slopes], uneven)

    def _records(self) -> np.ndarray:
        """Return a record for each term, and for each feature that has unseen levels here."""
        terms, cells = self._leaves.terms, self._data.cells
        levelled = terms.feature[terms.level == 0]
        if len(levelled):
            levelled = levelled[(cells.matrix[:, levelled] == UNSEEN).sum(axis=0) > 0]
        for place, feature in enumerate(levelled.tolist()):
            self.unseen[terms.feature == feature] = 1 + len(terms) + place
        records = np.zeros(len(terms) + len(levelled), TERM)
        records["feature"] = np.append(terms.feature, levelled)
        records["low"] = np.append(terms.code, np.full(len(levelled), UNSEEN))
        records["kind"] = TermKind.INDICATOR
        records["kind"][: terms.n_slopes] = TermKind.LINE
        return records

    def _are_listed(self, features: Ints) -> Bools:
        """Return which terms are listed: those of many levels, or of mostly empty columns."""
        cells, n_levels = self._data.cells, self._data.encoding.n_levels
        if not cells.is_sparse:
            return n_levels[features] * tuning.RARE_LEVEL > 1
        counts = np.bincount(cells.matrix.indices, minlength=cells.n_columns)
        is_listed = (counts <= cells.n_rows / 4) & (n_levels < 0)
        is_listed[list(self._leaves.terms.special_values)] = False
        return is_listed[features]

    def _level_entries(self, records: np.ndarray) -> tuple[Any, ...]:
        """Return the entries of the listed levels: one for each row and listed feature."""
        firsts = np.flatnonzero(self.is_listed & (records["low"] == 0))
        codes = self._data.cells.matrix.take(records["feature"][firsts], axis=1).astype(np.int32)
        numbers = np.where(codes == UNSEEN, self.unseen[firsts], codes + firsts + 1)
        starts = np.arange(len(codes) + 1, dtype=np.int64) * len(firsts)
        return starts, numbers.astype(np.int32).ravel(), None

    def _sparse_entries(self) -> tuple[Any, ...]:
        """Return the entries of the listed sparse columns, less each term's value at 0."""
        leaves, terms = self._leaves, self._leaves.terms
        listed = np.flatnonzero(self.is_listed)
        table = self._data.cells.matrix[:, terms.feature[listed]]
        leaf_of_row = np.empty(table.shape[0], np.intp)
        for leaf, rows in enumerate(self._rows):
            leaf_of_row[rows] = leaf
        slopes = listed[listed < terms.n_slopes]
        self.at_zero[:, slopes] = np.clip(0, leaves.low[:, slopes], leaves.high[:, slopes])

        term, is_gap = listed[table.indices], np.isnan(table.data)
        is_slope, values = terms.level[term] != MISSING, 1.0 * is_gap
        at = leaf_of_row.repeat(np.diff(table.indptr))[is_slope], term[is_slope]
        clipped = table.data[is_slope].clip(leaves.low[at], leaves.high[at])
        values[is_slope] = np.where(is_gap[is_slope], self._stand_in[at], clipped)
        values[is_slope] -= self.at_zero[at]
        largest = np.zeros(len(terms))
        np.maximum.at(largest, term, np.abs(values))
        self.unit[slopes] = _power_of_two(np.maximum(largest, leaves.scale.max(axis=0))[slopes])
        return table.indptr.astype(np.int64), (1 + term).astype(np.int32), values / self.unit[term]

    def _uneven_slopes(self) -> Ints:
        """Return the dense slopes whose range or stand-in differs between the leaves."""
        leaves, terms = self._leaves, self._leaves.terms
        differs = ((leaves.low != leaves.low[0]) | (leaves.high != leaves.high[0])).any(axis=0)
        differs |= has_new_gaps(leaves, self._data)
        return np.flatnonzero(differs & ~self.is_listed[: terms.n_slopes])

    def _choose_columns(self, records: np.ndarray, uneven: Ints) -> tuple[Ints, dict[int, Floats]]:
        """Give each dense term a column. Return their features, and the values that are masked.

        A feature's terms share one, except that slopes read special values as missing, and that
        an uneven slope has its own.
        """
        terms, n_features = self._leaves.terms, self._data.encoding.n_features
        version = np.zeros(len(records), np.int64)
        is_coded = np.isin(terms.feature, list(terms.special_values))
        version[: len(terms)] = is_coded & (terms.level == SLOPE)
        version[uneven] = 2 + uneven
        keys = (version * n_features + records["feature"])[~self.is_listed]
        keys, column = np.unique(keys, return_inverse=True)
        records["column"] = _LISTED
        records["column"][~self.is_listed] = column
        features = (keys % n_features).astype(np.int32)
        masked = {
            j: terms.special_values[features[j]]
            for j in np.flatnonzero(keys >= n_features).tolist()
            if features[j] in terms.special_values
        }
        return features, masked

    def _write_by_leaf(self, uneven: Ints) -> None:
        """Clip and fill the columns of the uneven slopes, which are the last, leaf by leaf."""
        leaves, terms, end = self._leaves, self._leaves.terms, 0
        columns, features = self.matrix.dense_columns()[-len(uneven) :], terms.feature[uneven]
        has_gaps = self._data.has_gaps[features].any() or len(terms.special)
        for leaf, rows in enumerate(self._rows):
            own, end = columns[:, end : end + len(rows)], end + len(rows)
            own.clip(leaves.low[leaf, uneven, None], leaves.high[leaf, uneven, None], out=own)
            if has_gaps:
                np.copyto(own, self._stand_in[leaf, uneven, None], where=np.isnan(own))

    def _set_ramps(self, records: np.ndarray, uneven: Ints) -> None:
        """Write each slope's bounds and unit into its record.

        The unit is a power of two, so dividing by it is exact and cannot overflow.
        """
        leaves, n_slopes = self._leaves, len(records)
        low, high = leaves.low.min(axis=0), leaves.high.max(axis=0)
        largest = np.maximum(np.abs(low), np.abs(high))
        is_dense = ~self.is_listed[:n_slopes]
        for slope in np.flatnonzero(np.isinf(largest) & is_dense).tolist():
            values = self.matrix.column(records["column"][slope])
            ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
            ends = np.append(ends.clip(low[slope], high[slope]), self._stand_in[:, slope])
            largest[slope] = np.nanmax(np.append(np.abs(ends), leaves.scale[:, slope]))
        unit = self.unit[:n_slopes]
        unit[is_dense] = _power_of_two(largest[is_dense])
        low[uneven], high[uneven] = -np.inf, np.inf
        records["low"], records["high"], records["fill"] = 0, unit, self._stand_in[0]
        records["floor"], records["ceiling"] = low / unit, high / unit


def has_new_gaps(leaves: Equations, data: TrainingSet) -> Bools:
    """Return, by slope, whether these rows have gaps although training had none.

    Each leaf fills such a gap with its own mean.
    """
    terms = leaves.terms
    return data.has_gaps[terms.feature[: terms.n_slopes]] & np.isnan(terms.fill)


def without_terms(data: TrainingSet, targets: Targets, rows: list[Ints]) -> TermMatrix:
    """Return a matrix like ``TreeTerms.matrix``, for a refit of the intercepts alone."""
    features, order = np.empty(0, np.int32), np.concatenate(rows)
    has_dispersion = data.family.has_dispersion
    return TermMatrix(
        data.cells, targets, has_dispersion, _INTERCEPT, features, {}, None, False, order=order
    )


def _power_of_two(sizes: Floats) -> Floats:
    """Return the greatest power of two that is not above each size."""
    return np.ldexp(0.5, np.frexp(np.maximum(sizes, _LEAST_UNIT))[1])

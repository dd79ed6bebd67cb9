"""Prepare the rows of one leaf for an unpenalised regression.

Rows and terms that have no finite estimate are left out here, and each such term gets a note.
``table`` makes a ``LeafRows`` for each leaf, and ``contrasts`` reads it.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .._model.terms import term_values
from .._model.tree import MISSING, SLOPE, Terms
from .._typing import Bools, Floats, Ints, Matrix

# Changes of the score, along ramps that each run from 0 to 1.
_ROUNDING = 1e-12
_MOVED = 1e-6


class LeafRows:
    """The rows of one leaf, and the values of the terms in them.

    ``chosen`` holds the indices in ``terms`` of those to refit, with all or none of a feature's
    levels. A "position" is an index in ``chosen``. ``matrix``, ``y`` and ``weights`` hold the
    leaf's encoded rows, and ``kept`` lists those that have not been dropped.

    ``notes`` says for each position why it has no coefficient, or is "". ``curves`` holds the
    positions of each curve's ramps. A ramp is a slope that is clipped to an interval.
    """

    def __init__(
        self, terms: Terms, chosen: Ints, matrix: Matrix, y: np.ndarray, weights: Floats
    ) -> None:
        self.terms, self.chosen, self.y, self.weights = terms, chosen, y, weights
        self.kept, self._level = np.arange(len(y)), terms.level[chosen]
        features, self._column = np.unique(terms.feature[chosen], return_inverse=True)
        cells = matrix[:, features]
        self._cells = cells.toarray() if sparse.issparse(cells) else cells
        self.notes = np.full(len(chosen), "", dtype=object)
        curved = np.flatnonzero(np.bincount(terms.feature[: terms.n_slopes]) > 1)
        slopes = np.where(self._level == SLOPE, terms.feature[chosen], -1)
        self.curves = [np.flatnonzero(slopes == feature) for feature in curved if feature in slopes]
        self._separated_values: dict[int, list[float]] = {ramps[0]: [] for ramps in self.curves}
        self._keep_rows(self._describable_rows())

    def _keep_rows(self, kept: Bools) -> None:
        if not kept.all():
            self._cells, self.y, self.weights = self._cells[kept], self.y[kept], self.weights[kept]
            self.kept = self.kept[kept]

    def _describable_rows(self) -> Bools:
        """Mark the rows that the terms can describe.

        They cannot describe an unseen level, or a missing value where training had none.
        """
        slopes = self._level == SLOPE
        had_gaps = self.terms.feature[self.terms.level == MISSING]
        whole = self._column[slopes & ~np.isin(self.terms.feature[self.chosen], had_gaps)]
        unseen = self._cells[:, self._column[self._level == 0]] < 0
        return ~(np.isnan(self._cells[:, whole]).any(axis=1) | unseen.any(axis=1))

    def _values(self, position: int) -> Floats:
        terms, cells = self.terms, self._cells[:, self._column[position], None]
        return term_values(terms, self.chosen[[position]], cells, terms.start, terms.stop)[:, 0]

    def _numbers(self, position: int) -> Floats:
        """Return the values of a slope's feature, with NaN in place of special values."""
        cells, term = self._cells[:, self._column[position]], self.chosen[position]
        special = self.terms.special_values.get(int(self.terms.feature[term]), np.empty(0))
        return np.where(np.isin(cells, special), np.nan, cells)

    def filled(self, position: int) -> Floats:
        """Return the numbers that a slope reads, with missing ones filled in, before clipping."""
        numbers = self._numbers(position)
        return np.where(np.isnan(numbers), self.terms.fill[self.chosen[position]], numbers)

    def ends(self, ramps: Ints) -> tuple[Floats, Floats]:
        """Return where each of these ramps starts and where it stops."""
        return self.terms.start[self.chosen[ramps]], self.terms.stop[self.chosen[ramps]]

    def drop_separated_rows(self, are_rates: bool) -> None:
        """Drop the rows of each level, and each part of a curve, that holds only one class.

        If the targets ``are_rates``, those that hold only zeros are dropped.

        Its effect is infinite, and its rows say nothing about the other terms. Dropping them can
        leave another level with one class, so this is repeated.
        """
        n_rows = -1
        while n_rows != len(self.y):
            n_rows = len(self.y)
            for position in np.flatnonzero(self._level != SLOPE).tolist():
                on = self._values(position) > 0
                if on.any() and not (self.y[on].any() if are_rates else np.ptp(self.y[on])):
                    self.notes[position] = "separable"
                    self._keep_rows(~on)
            for ramps in self.curves:
                self._drop_separated(ramps, are_rates)

    def _drop_separated(self, ramps: Ints, are_rates: bool) -> None:
        x = self._numbers(ramps[0])
        known, lost = ~np.isnan(x), np.zeros(len(x), dtype=bool)
        labels = (self.y == 0 if are_rates else self.y).astype(np.intp)
        lost[known] = _separated_rows(x[known], labels[known], *self.ends(ramps), are_rates)
        self._separated_values[ramps[0]] += x[lost].tolist()
        self._keep_rows(~lost)

    def has_separated(self, ramps: Ints, low: float, high: float) -> bool:
        """Tell whether rows from ``low`` to ``high`` were dropped, as this curve separates them."""
        return any(low <= x <= high for x in self._separated_values[ramps[0]])

    def varying_terms(self) -> Ints:
        """Return the positions that need a coefficient, and give the others a note.

        The first level of each feature that has rows is its reference.
        """
        has_reference = set()
        for position in np.flatnonzero(self.notes == "").tolist():
            values, column = self._values(position), self._column[position]
            if values.min() == values.max():
                self.notes[position] = "constant"
            elif self._level[position] >= 0 and column not in has_reference:
                self.notes[position] = "reference"
                has_reference.add(column)
        return np.flatnonzero(self.notes == "")

    def design(self, positions: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the design matrix, and the centre and the unit of each of its columns.

        Its shape is (n_rows, 1 + n_positions). The first column is all ones, and the others are
        ``(value - centre) / unit``.
        """
        design = np.ones((len(self.y), 1 + len(positions)), order="F")
        centre, unit = np.zeros(design.shape[1]), np.ones(design.shape[1])
        shares = self.weights / self.weights.sum()
        for j, position in enumerate(positions.tolist(), start=1):
            design[:, j], centre[j], unit[j] = standardised(self._values(position), shares)
        return design, centre, unit


def standardised(values: Floats, shares: Floats) -> tuple[Floats, float, float]:
    """Return the values at mean 0 and variance 1, and then their centre and unit.

    ``shares`` are weights that sum to 1. The values are scaled first, so that no square overflows.
    """
    centre = float(shares @ values)
    halves = values / 2 - centre / 2
    largest = np.abs(halves).max() or 1.0
    spread = np.sqrt(shares @ (halves / largest) ** 2) or 1.0
    return halves / largest / spread, centre, float(2 * (largest * spread))


def _separated_rows(x: Floats, y: Ints, start: Floats, stop: Floats, are_rates: bool) -> Bools:
    """Mark the rows that a curve separates, so that its likelihood has no maximum.

    A linear program looks for slopes of the ramps that move some rows toward their own class,
    and move no row away from it. The ramps run from ``start`` to ``stop``. For rates, class 1
    holds the zeros.
    """
    classes = np.unique(y)
    if len(classes) < 2:
        return np.zeros(len(y), dtype=bool)
    ramps = np.clip(x[:, None], start, stop) / 2
    ramps -= ramps.min(axis=0)
    largest = ramps.max(axis=0)
    columns = np.column_stack([np.ones(len(x)), ramps[:, largest > 0] / largest[largest > 0]])
    extremes = _extreme_rows(x, y, np.unique([start, stop]))
    for label in classes[len(classes) == 2 :]:
        signed = np.where(y == label, 1, -1)[:, None] * columns
        # With more than two classes, the rows of the others must not move at all, since they
        # still tell those classes apart. Neither may rates above 0.
        held = signed[extremes[(y[extremes] != label) & (len(classes) > 2 or are_rates)]]
        limits = np.concatenate([signed[extremes], -held])
        best = linprog(-limits.sum(axis=0), -limits, np.zeros(len(limits)), bounds=(-1, 1))
        harms_none = best.success and (limits @ best.x).min() > -_ROUNDING
        if harms_none and (moved := signed @ best.x > _MOVED).any():
            return moved
    return np.zeros(len(y), dtype=bool)


def _extreme_rows(x: Floats, y: Ints, knots: Floats) -> Ints:
    """Return each class's first and last row in each straight piece of a curve.

    A linear constraint that holds for these two holds for all rows between them.
    """
    group = knots.searchsorted(x) * (y.max() + 1) + y
    order = np.lexsort((x, group))
    ends = np.diff(group[order]) > 0
    return order[np.r_[True, ends] | np.r_[ends, True]]

"""The held-out rows of one leaf, as the columns of a regression."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._model.terms import term_values
from .._model.tree import MISSING, SLOPE, Terms
from .._typing import Bools, Floats, Ints, Matrix
from .curves import separated


class LeafRows:
    """``chosen`` holds indices of ``terms``, with all or none of a feature's levels."""

    def __init__(
        self, terms: Terms, chosen: Ints, matrix: Matrix, y: np.ndarray, weights: Floats
    ) -> None:
        self.terms, self.chosen, self.y, self.weights = terms, chosen, y, weights
        self._level = terms.level[chosen]
        features, self._column = np.unique(terms.feature[chosen], return_inverse=True)
        cells = matrix[:, features]
        self._cells = cells.toarray() if sparse.issparse(cells) else cells
        self.notes = np.full(len(chosen), "", dtype=object)
        curved = np.flatnonzero(np.bincount(terms.feature[: terms.n_slopes]) > 1)
        slopes = np.where(self._level == SLOPE, terms.feature[chosen], -1)
        # Each curve's ramps, as positions in chosen.
        self.curves = [np.flatnonzero(slopes == feature) for feature in curved if feature in slopes]
        self._lost: dict[int, list[float]] = {ramps[0]: [] for ramps in self.curves}
        self._keep_rows(self._meaningful())

    def _keep_rows(self, kept: Bools) -> None:
        if not kept.all():
            self._cells, self.y, self.weights = self._cells[kept], self.y[kept], self.weights[kept]

    def _meaningful(self) -> Bools:
        """No term stands for an unseen level, or for a gap in a feature that training had whole."""
        slopes = self._level == SLOPE
        had_gaps = self.terms.feature[self.terms.level == MISSING]
        whole = self._column[slopes & ~np.isin(self.terms.feature[self.chosen], had_gaps)]
        unseen = self._cells[:, self._column[self._level == 0]] < 0
        return ~(np.isnan(self._cells[:, whole]).any(axis=1) | unseen.any(axis=1))

    def _values(self, position: int) -> Floats:
        terms, cells = self.terms, self._cells[:, self._column[position], None]
        return term_values(terms, self.chosen[[position]], cells, terms.start, terms.stop)[:, 0]

    def _numbers(self, position: int) -> Floats:
        """The cells of a slope's feature, with NaN for a special value too."""
        cells, term = self._cells[:, self._column[position]], self.chosen[position]
        special = self.terms.special_values.get(int(self.terms.feature[term]), np.empty(0))
        return np.where(np.isin(cells, special), np.nan, cells)

    def filled(self, position: int) -> Floats:
        """The numbers that a slope reads, before it clips them."""
        numbers = self._numbers(position)
        return np.where(np.isnan(numbers), self.terms.fill[self.chosen[position]], numbers)

    def ends(self, ramps: Ints) -> tuple[Floats, Floats]:
        return self.terms.start[self.chosen[ramps]], self.terms.stop[self.chosen[ramps]]

    def drop_one_class_rows(self) -> None:
        """A level or stretch of one class has no finite effect, and tells nothing of the rest."""
        n_rows = -1
        while n_rows != len(self.y):
            n_rows = len(self.y)
            for position in np.flatnonzero(self._level != SLOPE).tolist():
                on = self._values(position) > 0
                if on.any() and not np.ptp(self.y[on]):
                    self.notes[position] = "separable"
                    self._keep_rows(~on)
            for ramps in self.curves:
                self._drop_separated(ramps)

    def _drop_separated(self, ramps: Ints) -> None:
        x = self._numbers(ramps[0])
        known, lost = ~np.isnan(x), np.zeros(len(x), dtype=bool)
        lost[known] = separated(x[known], self.y[known].astype(np.intp), *self.ends(ramps))
        self._lost[ramps[0]] += x[lost].tolist()
        self._keep_rows(~lost)

    def has_lost(self, ramps: Ints, low: float, high: float) -> bool:
        """Whether the curve separated rows in this interval."""
        return any(low <= x <= high for x in self._lost[ramps[0]])

    def varying_terms(self) -> Ints:
        """The positions that need a coefficient. The others get a note."""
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
        """A column of ones and then ``(value - centre) / unit``, with the centres and units."""
        design = np.ones((len(self.y), 1 + len(positions)), order="F")
        centre, unit = np.zeros(design.shape[1]), np.ones(design.shape[1])
        shares = self.weights / self.weights.sum()
        for j, position in enumerate(positions.tolist(), start=1):
            design[:, j], centre[j], unit[j] = standardised(self._values(position), shares)
        return design, centre, unit


def standardised(values: Floats, shares: Floats) -> tuple[Floats, float, float]:
    """The values with mean 0 and variance 1, then their centre and unit. No square overflows."""
    centre = float(shares @ values)
    halves = values / 2 - centre / 2
    largest = np.abs(halves).max() or 1.0
    spread = np.sqrt(shares @ (halves / largest) ** 2) or 1.0
    return halves / largest / spread, centre, float(2 * (largest * spread))

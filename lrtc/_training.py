"""What one fit reads: the encoded rows, and a seeded source of chance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ._cells import Cells
from ._dataset import Targets
from ._encoding import Encoding, refuse_infinity
from ._params import is_whole, select_features
from ._targets import Units
from ._typing import Bools, Floats, Ints, Matrix

# Repeats count toward a leaf minimum only beyond this many rows.
_FEWEST_INDEPENDENT_ROWS = 10


@dataclass(eq=False)
class TrainingSet:
    cells: Cells
    encoding: Encoding
    targets: Targets
    has_gaps: Bools  # by feature
    units: Units
    class_offset: Floats
    random_state: Any
    redundancy: float = 1.0  # what the sample weights have been divided by

    def discounted(self, redundancy: float) -> TrainingSet:
        """The same rows, each counting for less."""
        old = self.targets
        weights = np.ones(self.cells.n_rows) if old.weights is None else old.weights
        targets = Targets(old.values, old.n_classes, weights / redundancy, old.class_weights)
        return replace(self, targets=targets, redundancy=redundancy)

    def select(self, selection: Any, parameter: str) -> Bools:
        """The mask of the features in a parameter's list."""
        return select_features(selection, self.encoding.names, self.encoding.n_features, parameter)

    @cached_property
    def rows(self) -> Ints:
        return np.arange(self.cells.n_rows, dtype=np.int32)

    @cached_property
    def total_weight(self) -> float:
        weights = self.targets.weights
        return float(self.cells.n_rows if weights is None else weights.sum())

    @cached_property
    def class_totals(self) -> Floats:
        return self.targets.totals(self.rows)

    @cached_property
    def loss_weight(self) -> float:
        """The total weight with class weights, which a gain is measured against."""
        costs = self.targets.class_weights
        return self.total_weight if costs is None else float(self.class_totals @ costs)

    def minimum_weight(self, value: float) -> float:
        """A leaf minimum that is given as a count or as a fraction."""
        if not is_whole(value):
            return value * self.total_weight
        return max(value / self.redundancy, min(value, _FEWEST_INDEPENDENT_ROWS))

    @cached_property
    def seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        # None follows NumPy's global state, as in scikit-learn.
        fresh = self.random_state is None
        return int(np.random.randint(2**31) if fresh else self.random_state)  # noqa: NPY002

    def draw(self, rows: Ints, rate: float | Floats) -> Bools:
        """Which rows fall in a sample at this rate. A row's luck is fixed, so threads agree."""
        # Steps of the golden ratio spread evenly, whatever period the rows' order has.
        tickets = rows.view(np.uint32) * np.uint32(0x9E3779B9)
        tickets += np.uint32(self.seed * 0x85EBCA6B % 2**32)
        return tickets <= (np.minimum(rate, 1) * (2**32 - 1)).astype(np.uint32)


def find_gaps(cells: Cells, encoding: Encoding) -> Bools:
    """Which features have missing numbers. Refuses infinity."""
    has_gaps = np.zeros(cells.n_columns, dtype=bool)
    if cells.all_finite():
        return has_gaps
    matrix: Matrix = cells.matrix
    refuse_infinity(matrix, encoding)
    if not cells.is_sparse:
        return np.isnan(matrix).any(axis=0)
    has_gaps[matrix.indices[np.isnan(matrix.data)]] = True
    return has_gaps

"""Reads sample weights as evidence: as counts of rows, or as relative importance."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._config import method
from .._native.runtime import Cells
from .._typing import Floats, Ints
from .columns import extent, hash_rows
from .scatter import scatter
from .tables import factorize

_LARGEST_TOTAL = 1e15


class Weighing(NamedTuple):
    """Weights, none of them zero, and how far they are believed to be counts, from 0 to 1."""

    given: Floats
    mean: float
    belief: float
    may_be_table: bool = False
    of_table: float = 0.0  # the belief that the rows are the cells of a frequency table
    scale: float | None = None  # of weights that are no counts, but weigh against a numeric alpha

    @classmethod
    def read(cls, given: Floats, kind: str, has_numeric_alpha: bool = False) -> Weighing:
        _, largest, _, whole = extent(given)
        mean = float(largest * (given / largest).mean())
        is_countable = 1 / _LARGEST_TOTAL <= mean * len(given) <= _LARGEST_TOTAL
        if kind == "count" or (kind == "auto" and has_numeric_alpha):
            if not is_countable:
                raise ValueError(
                    f"sample_weight sums to {mean * len(given):g}, which cannot be a count of "
                    "rows. Pass weight_kind='relative'."
                )
            if kind == "count" or whole:
                return cls(given, mean, 1.0, may_be_table=mean > 1)
            return cls(given, mean, 0.0, scale=mean)
        if kind == "relative" or not is_countable or mean <= 1:
            return cls(given, mean, 0.0)
        of_repeats = (
            _between_0_and_1(
                math.log(method.LARGE_COUNTS / mean, method.LARGE_COUNTS / method.SMALL_COUNTS)
            )
            if whole
            else 0.0
        )
        return cls(given, mean, of_repeats, may_be_table=True)

    def seeing(self, cells: Cells, target: np.ndarray | None, are_classes: bool) -> Weighing:
        """The same once the rows are known. ``target`` holds numbers or class codes."""
        of_table = _table_belief(cells, target, are_classes) if self.may_be_table else 0.0
        return self._replace(belief=max(self.belief, of_table), of_table=of_table)

    @property
    def weights(self) -> Floats:
        """At mean 1, or at their own mean as far as they are counts."""
        return self.given / self.mean ** (1 - self.belief)

    @property
    def design_effect(self) -> float:
        """Kish's: how many unevenly weighted rows hold one row's evidence. It is 1 for counts."""
        return float(np.mean((self.given / self.mean) ** 2)) ** (1 - self.belief)

    @property
    def pieces(self) -> Ints | None:
        """Into how many each row's weight may be dealt to folds. A copied row stays whole."""
        if not self.of_table:
            return None
        return np.maximum(self.given**self.of_table, 1).round().astype(np.int64)


def _table_belief(cells: Cells, target: np.ndarray | None, are_classes: bool) -> float:
    """A frequency table lists each cell and outcome once, where a sample's rows fall at random.

    A numeric target with one value to a cell is no outcome: it is the mean of rows that differed.
    """
    if cells.is_sparse:
        return 0.0
    columns, cell = list(cells.matrix.T), hash_rows(cells)
    views = [(columns, cell)] if target is None or are_classes else []
    if target is not None:
        if not are_classes and len(np.unique(cell)) == len(cell):
            return 0.0
        outcome = cell + factorize(target)[0].astype(np.uint64)
        views += [([*columns, target], outcome), ([cell, target], outcome)]
    least = min(scatter(*view, None, 1 - method.RANDOM_SCATTER) for view in views)
    if least < method.RANDOM_SCATTER:
        # In rows per cell, since a full sample is even only in proportion.
        least *= cells.n_rows / len(np.unique(views[-1][1]))
    return _between_0_and_1(
        (method.RANDOM_SCATTER - least) / (method.RANDOM_SCATTER - method.EVEN_SCATTER)
    )


def _between_0_and_1(value: float) -> float:
    return min(max(value, 0.0), 1.0)

"""Decides whether sample weights are counts of rows or only relative importance.

Counts add evidence, and relative weights do not. Fits, refits and validation call
``Weighing.read``, and then ``seeing`` once the rows are encoded.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._config import method
from .._native.runtime import Cells
from .._typing import Floats, Ints
from .columns import extent, hash_rows
from .table_columns import factorize

_LARGEST_TOTAL = 1e15


class Weighing(NamedTuple):
    """Positive weights, with a ``belief`` from 0 to 1 that they are counts."""

    given: Floats
    mean: float
    belief: float
    may_be_table: bool = False
    of_table: float = 0.0  # the belief that the rows are the cells of a frequency table
    scale: float | None = None  # of weights that are no counts, but weigh against a numeric alpha

    @classmethod
    def read(cls, given: Floats, kind: str, has_numeric_alpha: bool = False) -> Weighing:
        """Judge the weights by their values. ``kind`` is the parameter ``weight_kind``."""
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
        """Return a copy with a higher belief if the rows look like a frequency table.

        ``target`` holds numbers or class codes, of shape (n_rows,).
        """
        of_table = _table_belief(cells, target, are_classes) if self.may_be_table else 0.0
        return self._replace(belief=max(self.belief, of_table), of_table=of_table)

    @property
    def weights(self) -> Floats:
        """The weights to fit with: at mean 1 if relative, as given if counts, or in between."""
        return self.given / self.mean ** (1 - self.belief)

    @property
    def design_effect(self) -> float:
        """Kish's design effect: how many weighted rows are worth one row. It is 1 for counts."""
        return float(np.mean((self.given / self.mean) ** 2)) ** (1 - self.belief)

    @property
    def pieces(self) -> Ints | None:
        """Into how many parts each row's weight may be split among folds, or None for one."""
        if not self.of_table:
            return None
        return np.maximum(self.given**self.of_table, 1).round().astype(np.int64)


def _table_belief(cells: Cells, target: np.ndarray | None, are_classes: bool) -> float:
    """Return the belief, from 0 to 1, that the rows are a frequency table.

    Such a table lists each combination of values and outcome once, while a sample's rows repeat at
    random. A numeric target with one value for each combination is a mean, and not an outcome.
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


def scatter(
    columns: Iterable[np.ndarray], cell: np.ndarray, sizes: Floats | None, least_filling: float
) -> float:
    """Return how unevenly the rows fill the combinations of their columns' values.

    The result is 0 for the most even filling, 1 for independent rows, and about k if rows come k at
    a time. It is also 1 with fewer than ``least_filling`` rows for each combination. ``cell``
    identifies each row's combination, and ``sizes`` is None or each row's count.
    """
    total = float(len(cell) if sizes is None else sizes.sum())
    even = random = 1.0
    for column in columns:
        squares = _squared_counts(column, sizes)
        even *= squares / total**2
        random *= max(squares - total, 0) / max(total * (total - 1), 1)
        if even * total < least_filling:
            return 1.0
    least, expected = even * total**2, total + random * total * (total - 1)
    if expected <= least * (1 + 1e-9):  # one column, which says nothing
        return 1.0
    return max(_squared_counts(cell, sizes) - least, 0) / (expected - least)


def _squared_counts(values: np.ndarray, sizes: Floats | None) -> float:
    return float((np.bincount(factorize(values)[0] + 1, sizes) ** 2).sum())

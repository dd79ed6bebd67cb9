"""The first pass over partitions: counts the rows and classes, and describes each column.

Each partition gives a ``TableSummary``, and these are added up. ``sampling`` plans its sample from
the total.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._config.limits import MAX_CLASSES, MAX_LEVELS, check_limit
from .._data.encoding import each_column
from .._data.pooling import pooled
from .._data.table_columns import TableColumn
from .._data.tables import Source
from .._data.targets import as_vector, checked_weights, encode_labels
from .._typing import Bools, Ints
from .partitions import TableRows, without_zero_weights

# A value, and the first partition that holds it.
ValueAndPartition = tuple[float, int]


class Spread(NamedTuple):
    """The count, mean and standard deviation of a column's numbers."""

    n_rows: int = 0
    mean: float = 0.0
    deviation: float = 0.0

    def joined(self, other: Spread) -> Spread:
        """Return the spread of both sets of numbers together."""
        share = other.n_rows / max(self.n_rows + other.n_rows, 1)
        with np.errstate(over="ignore", invalid="ignore"):  # as for one partition's
            mean, deviation = pooled(share, self[1:], other[1:])
        return Spread(self.n_rows + other.n_rows, float(mean), float(deviation))


_NO_SPREAD = Spread()


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """The levels, range and spread of one column. Those of two partitions add up with ``+``.

    A missing value is the level None. A numeric column has no other levels.
    """

    counts: Counter[Any]  # the rows of each level
    first: dict[Any, int]  # the partition in which each level is first seen
    low: ValueAndPartition = (np.inf, 0)
    minus_high: ValueAndPartition = (np.inf, 0)  # negated, so that ties go to the first partition
    spread: Spread = _NO_SPREAD
    has_too_many: bool = False  # levels, which are then not listed

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        counts = self.counts + other.counts
        ends = min(self.low, other.low), min(self.minus_high, other.minus_high)
        spread = self.spread.joined(other.spread)
        if self.has_too_many or other.has_too_many or len(counts) > MAX_LEVELS:
            return ColumnSummary(Counter(), {}, *ends, spread, True)
        return ColumnSummary(counts, other.first | self.first, *ends, spread)


@dataclass(frozen=True, eq=False)
class TableSummary:
    """The classes and columns of the rows that have some weight. Two add up with ``+``."""

    sizes: dict[int, int]  # by partition
    classes: Counter[Any]  # the rows of each; a numeric target has the one class None
    class_weights: Counter[Any]  # the total sample weight of each
    columns: list[ColumnSummary]

    def __add__(self, other: TableSummary) -> TableSummary:
        classes = self.classes + other.classes
        check_limit(len(classes), MAX_CLASSES, "classes (to predict a number, use LinearModelTree)")
        columns = [a + b for a, b in zip(self.columns, other.columns, strict=True)]
        return TableSummary(
            self.sizes | other.sizes, classes, self.class_weights + other.class_weights, columns
        )

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())


def strata(rows: TableRows, classify: bool) -> tuple[list[Any], Ints]:
    """Return the classes in these rows, and each row's position among them."""
    if not classify:
        return [None], np.zeros(len(rows.X), np.intp)
    classes, codes = encode_labels(as_vector(rows.y, len(rows.X), "y"))
    return classes.tolist(), codes.astype(np.intp)


def source_of(X: Any) -> Source:
    """Return a partition as a ``Source`` that is quick to read column by column."""
    return Source(np.asfortranarray(X) if isinstance(X, np.ndarray) else X)


def summarise_partition(
    given: TableRows, index: int, classify: bool, marked: Bools
) -> TableSummary | None:
    """Return the summary of partition ``index``, or None if it has no weight.

    ``marked`` is the mask of the columns that ``categorical_features`` lists.
    """
    rows = without_zero_weights(given)
    if rows is None:
        return None
    labels, codes = strata(rows, classify)
    weights = checked_weights(rows.sample_weight, len(codes))
    counts, totals = (
        Counter(dict(zip(labels, np.bincount(codes, each).tolist(), strict=True)))
        for each in (None, weights)
    )

    def read(j: int, column: TableColumn) -> ColumnSummary:
        return (_summarise_levels if marked[j] or column.holds_levels() else _summarise_numbers)(
            column, index
        )

    source = source_of(rows.X)
    return TableSummary(
        {index: len(codes)}, counts, totals, each_column(read, source, source.names)
    )


def _summarise_levels(column: TableColumn, index: int) -> ColumnSummary:
    positions, values = column.factorize()
    sizes = np.bincount(positions.astype(np.intp) + 1, minlength=len(values) + 1)
    if np.count_nonzero(sizes) > MAX_LEVELS:
        return ColumnSummary(Counter(), {}, has_too_many=True)
    counts = +Counter(dict(zip([None, *values], sizes.tolist(), strict=True)))
    return ColumnSummary(counts, dict.fromkeys(counts, index))


def _summarise_numbers(column: TableColumn, index: int) -> ColumnSummary:
    x, counts = column.numbers(), Counter[Any]()
    if (gaps := np.isnan(x)).any():
        x, counts[None] = x[~gaps], int(gaps.sum())
    first = dict.fromkeys(counts, index)
    if not len(x):
        return ColumnSummary(counts, first)
    with np.errstate(over="ignore", invalid="ignore"):  # such a column has no row to boost
        spread = Spread(len(x), float(x.mean()), float(x.std()))
    return ColumnSummary(counts, first, (float(x.min()), index), (-float(x.max()), index), spread)

"""The first pass: the rows, the classes, and each column's levels, gaps, range and spread."""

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
from .partitions import Rows

# A value, and the first partition that holds it.
Sighting = tuple[float, int]


class Spread(NamedTuple):
    """Of a column's numbers."""

    n_rows: int = 0
    mean: float = 0.0
    deviation: float = 0.0

    def joined(self, other: Spread) -> Spread:
        share = other.n_rows / max(self.n_rows + other.n_rows, 1)
        with np.errstate(over="ignore", invalid="ignore"):  # as for one partition's
            mean, deviation = pooled(share, self[1:], other[1:])
        return Spread(self.n_rows + other.n_rows, float(mean), float(deviation))


_NO_SPREAD = Spread()


@dataclass(frozen=True, eq=False)
class ColumnSurvey:
    """A gap is the level None. A numeric column has no other levels."""

    counts: Counter[Any]
    first: dict[Any, int]  # the partition in which each level is first seen
    low: Sighting = (np.inf, 0)
    minus_high: Sighting = (np.inf, 0)
    spread: Spread = _NO_SPREAD
    has_too_many: bool = False

    def __add__(self, other: ColumnSurvey) -> ColumnSurvey:
        counts = self.counts + other.counts
        ends = min(self.low, other.low), min(self.minus_high, other.minus_high)
        spread = self.spread.joined(other.spread)
        if self.has_too_many or other.has_too_many or len(counts) > MAX_LEVELS:
            return ColumnSurvey(Counter(), {}, *ends, spread, True)
        return ColumnSurvey(counts, other.first | self.first, *ends, spread)


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the rows that have some weight."""

    sizes: dict[int, int]  # by partition
    classes: Counter[Any]  # the rows of each; a numeric target has the one class None
    class_weights: Counter[Any]
    columns: list[ColumnSurvey]

    def __add__(self, other: Survey) -> Survey:
        classes = self.classes + other.classes
        check_limit(len(classes), MAX_CLASSES, "classes (to predict a number, use LinearModelTree)")
        columns = [a + b for a, b in zip(self.columns, other.columns, strict=True)]
        return Survey(
            self.sizes | other.sizes, classes, self.class_weights + other.class_weights, columns
        )

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())


def weighed(rows: Rows) -> Rows | None:
    """Without the rows of weight zero; None if that is all of them."""
    if rows.sample_weight is None:
        return rows
    if not np.any(np.asarray(rows.sample_weight)):
        return None
    weights = checked_weights(rows.sample_weight, len(rows.X))
    return rows if weights is None or weights.all() else rows.take(weights > 0)


def strata(rows: Rows, classify: bool) -> tuple[list[Any], Ints]:
    """The classes in these rows, and each row's position among them."""
    if not classify:
        return [None], np.zeros(len(rows.X), np.intp)
    classes, codes = encode_labels(as_vector(rows.y, len(rows.X), "y"))
    return classes.tolist(), codes.astype(np.intp)


def source_of(X: Any) -> Source:
    """Stored by column, as it is about to be read."""
    return Source(np.asfortranarray(X) if isinstance(X, np.ndarray) else X)


def survey(given: Rows, index: int, classify: bool, marked: Bools) -> Survey | None:
    """``marked`` are the numeric columns that hold levels."""
    rows = weighed(given)
    if rows is None:
        return None
    labels, codes = strata(rows, classify)
    weights = checked_weights(rows.sample_weight, len(codes))
    counts, totals = (
        Counter(dict(zip(labels, np.bincount(codes, each).tolist(), strict=True)))
        for each in (None, weights)
    )

    def read(j: int, column: TableColumn) -> ColumnSurvey:
        return (_levels if marked[j] or column.holds_levels() else _numbers)(column, index)

    source = source_of(rows.X)
    return Survey({index: len(codes)}, counts, totals, each_column(read, source, source.names))


def _levels(column: TableColumn, index: int) -> ColumnSurvey:
    positions, values = column.factorize()
    sizes = np.bincount(positions.astype(np.intp) + 1, minlength=len(values) + 1)
    if np.count_nonzero(sizes) > MAX_LEVELS:
        return ColumnSurvey(Counter(), {}, has_too_many=True)
    counts = +Counter(dict(zip([None, *values], sizes.tolist(), strict=True)))
    return ColumnSurvey(counts, dict.fromkeys(counts, index))


def _numbers(column: TableColumn, index: int) -> ColumnSurvey:
    x, counts = column.numbers(), Counter[Any]()
    if (gaps := np.isnan(x)).any():
        x, counts[None] = x[~gaps], int(gaps.sum())
    first = dict.fromkeys(counts, index)
    if not len(x):
        return ColumnSurvey(counts, first)
    with np.errstate(over="ignore", invalid="ignore"):  # such a column has no row to boost
        spread = Spread(len(x), float(x.mean()), float(x.std()))
    return ColumnSurvey(counts, first, (float(x.min()), index), (-float(x.max()), index), spread)

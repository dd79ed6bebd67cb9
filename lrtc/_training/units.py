"""Finds rows that agree on all columns or on some, more often than chance would have them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._config import method, tuning
from .._data.columns import hash_rows
from .._data.weighing import scatter
from .._typing import Bools, Floats, Ints
from .dataset import (
    MOST_PROBES,
    Probes,
    dissolved,
    first_rows,
    number_rows,
    occupancy,
    projections,
    propose_key,
    totals_by_code,
)
from .training_set import TrainingSet


class Units(NamedTuple):
    of_row: Ints  # rows with the same code belong together; codes follow first appearance
    key: tuple[int, ...] = ()  # the columns on which they agree, unless that is all

    @property
    def n_units(self) -> int:
        return int(self.of_row.max()) + 1


def largest_unit(n_rows: float) -> float:
    """A unit has fewer rows than there are units. Larger sets are cells of a population."""
    return max(math.sqrt(n_rows), method.LARGEST_UNIT)


class UnitSearch:
    """The searches of one table. ``sizes`` is how many rows each stands for, or None for one."""

    def __init__(self, data: TrainingSet, sizes: Floats | None) -> None:
        self.data = data
        self.sizes = sizes
        self.total = float(data.cells.n_rows if sizes is None else sizes.sum())
        self.limit = largest_unit(self.total)
        self.cell_of_row, n_cells = number_rows(hash_rows(data.cells))
        are_distinct = n_cells == data.cells.n_rows
        self.distinct_rows = data.rows if are_distinct else first_rows(self.cell_of_row)

    def equal_rows(self) -> Units | None:
        """Return the sets of equal rows, unless they are too few to matter."""
        if self.total - len(self.distinct_rows) <= method.NEGLIGIBLE_SHARE * self.total:
            return None
        counts, _, share = self._repeats
        if share <= method.NEGLIGIBLE_SHARE:
            return None
        return Units(self._without_large(self.cell_of_row, counts))

    @cached_property
    def proves_copies(self) -> bool:
        """Whether unrelated rows would seldom be equal, as among a sparse table's many columns."""
        _, is_repeated, share = self._repeats
        rows = self.distinct_rows[is_repeated]
        return self.data.cells.is_sparse or self._chance_of_a_twin(rows) < share / 2

    @cached_property
    def allows_copies(self) -> bool:
        """Whether the equal rows may be copies.

        Where unrelated rows are often equal too, copies still make the sets' sizes uneven. But so
        do related columns, and only the target can tell which it is.
        """
        if self.proves_copies:
            return True
        data, rows, (counts, _, share) = self.data, self.distinct_rows, self._repeats
        columns = (data.column(feature, rows) for feature in range(data.cells.n_columns))
        return share >= method.MATCHED_SHARE and (
            scatter(columns, rows, counts, method.NEGLIGIBLE_SHARE) >= method.COPIES_SCATTER
        )

    @cached_property
    def _repeats(self) -> tuple[Floats, Bools, float]:
        """Each distinct row's count, whether that suits copies, and the share of such rows."""
        counts = totals_by_code(self.cell_of_row, self.sizes)
        is_repeated = (counts > 1) & (counts < self.limit)
        return counts, is_repeated, float(counts[is_repeated].sum()) / self.total

    def _chance_of_a_twin(self, rows: Ints) -> float:
        """Return the mean chance that some unrelated row equals one of ``rows``.

        It is judged from the frequencies of the row's values, as if the columns were independent.
        They seldom are, so it is at least the chance that the closest row had of being equal.
        """
        rows = self._spread(rows)
        probes = Probes(self.data.cells, self.distinct_rows, rows)
        surprise = self._surprise(probes.frequencies())
        differs = 1 - probes.agreement(surprise)
        if_independent = -np.expm1(-self.total * np.exp(-surprise.sum(axis=1)))
        of_closest = np.exp(-(surprise * differs).sum(axis=1))
        return float(np.maximum(if_independent, of_closest).sum()) / len(rows)

    def keyed(self) -> Units | None:
        """Return the sets of rows that agree on a key, as a person's do on sex and birth date."""
        cells, n_rows = self.data.cells, len(self.distinct_rows)
        if cells.is_sparse or cells.n_columns < 2:
            return None
        rows = self._spread(self.distinct_rows)
        probes = Probes(cells, self.distinct_rows, rows)
        counts = probes.frequencies()
        surprise = self._surprise(counts) * (counts > 1)
        could_match = surprise.sum(axis=1) > math.log(n_rows)
        if np.count_nonzero(could_match) < method.MATCHED_SHARE * len(rows):
            return None
        key = propose_key(probes.agreement(surprise), surprise, n_rows)
        if key is None:
            return None
        cell_of_row, n_cells = number_rows(hash_rows(cells, key))
        if self.data.encoding.n_levels[key].max() >= n_cells / 2:
            return None  # a feature names these groups, so new rows will come from them too
        if not self._holds_up(key, cell_of_row, rows, np.exp(-surprise)):
            return None
        units = self._without_large(cell_of_row, totals_by_code(cell_of_row, self.sizes))
        return Units(units, tuple(key.tolist()))

    def _holds_up(self, key: Ints, cell_of_row: Ints, rows: Ints, chances: Floats) -> bool:
        """Return whether ``rows`` have matches on the key that related columns cannot explain.

        The rows that miss by one column show how many unrelated rows would match.
        """

        def n_matches(codes: Ints) -> Floats:
            return totals_by_code(codes.take(self.distinct_rows), None).take(codes.take(rows)) - 1

        matches = n_matches(cell_of_row)
        real = np.where(matches < self.limit, matches, 0)
        of_all, fewest = np.maximum(matches, 1), method.MATCHED_SHARE * len(rows)
        for feature in key[::-1]:
            if (real / of_all).sum() < fewest:
                return False
            rest = number_rows(hash_rows(self.data.cells, key[key != feature]))[0]
            odds = chances[:, feature] / np.maximum(1 - chances[:, feature], 1e-9)
            real = np.minimum(np.maximum(matches - (n_matches(rest) - matches) * odds, 0), real)
        return bool((real / of_all).sum() >= fewest)

    def _spread(self, rows: Ints) -> Ints:
        """Choose probes among ``rows`` by their values, so that a shuffle chooses the same."""
        rows = np.ascontiguousarray(rows[:: 1 + len(rows) // tuning.ROWS_MEASURED])
        count = min(len(rows), MOST_PROBES)
        places = np.arange(len(rows), 2 * count * len(rows), 2 * len(rows)) // (2 * count)
        return rows[projections(self.data.cells, self.data.extremes, rows).argsort()[places]]

    def _surprise(self, counts: Floats) -> Floats:
        """Return minus the log of the chance that an unrelated row has each of these values.

        A rare value's count overstates that, if the column's precision allows many more values.
        """
        counts = np.where(counts < self.limit, counts * self._occupancy, counts)
        return np.log(len(self.distinct_rows) / counts)

    @cached_property
    def _occupancy(self) -> Floats:
        sample, shares = self.data.sorted_sample, np.ones(self.data.cells.n_columns)
        shares[sample.features] = occupancy(sample.values)
        return shares

    def _without_large(self, cell_of_row: Ints, counts: Floats) -> Ints:
        is_large = counts >= self.limit
        return dissolved(cell_of_row, is_large) if is_large.any() else cell_of_row

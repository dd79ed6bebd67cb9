"""Finds rows that agree on all columns, or on some, more often than chance would have them.

Such a set of rows is a *unit*: copies of one row, or the visits of one person. This module looks
only at X. ``dependence`` calls it, and then tests the proposed units on the target.
"""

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


class RowUnits(NamedTuple):
    """A division of the rows into units."""

    of_row: Ints  # rows with the same code belong together; codes follow first appearance
    key: tuple[int, ...] = ()  # the columns on which they agree, unless that is all

    @property
    def n_units(self) -> int:
        return int(self.of_row.max()) + 1


def largest_unit(n_rows: float) -> float:
    """Return the size from which a set of equal rows is no unit.

    A unit has fewer rows than there are units. A larger set is a part of the population, such as
    all women of one age, from which new rows will come too.
    """
    return max(math.sqrt(n_rows), method.LARGEST_UNIT)


class UnitSearch:
    """Searches one table for units: by ``equal_rows``, or ``by_key``.

    ``sizes`` is how many rows each row stands for, or None for one. ``set_of_row`` numbers the sets
    of equal rows, and ``distinct_rows`` lists the first row of each. Comparing all pairs would be
    too slow, so a few rows, the *probes*, are compared with the others.
    """

    def __init__(self, data: TrainingSet, sizes: Floats | None) -> None:
        self.data = data
        self.sizes = sizes
        self.total = float(data.cells.n_rows if sizes is None else sizes.sum())
        self.limit = largest_unit(self.total)
        self.set_of_row, n_sets = number_rows(hash_rows(data.cells))
        are_distinct = n_sets == data.cells.n_rows
        self.distinct_rows = data.rows if are_distinct else first_rows(self.set_of_row)

    def equal_rows(self) -> RowUnits | None:
        """Return the sets of equal rows, unless they are too few to matter."""
        if self.total - len(self.distinct_rows) <= method.NEGLIGIBLE_SHARE * self.total:
            return None
        counts, _, share = self._repeats
        if share <= method.NEGLIGIBLE_SHARE:
            return None
        return RowUnits(self._without_large(self.set_of_row, counts))

    @cached_property
    def proves_copies(self) -> bool:
        """Whether unrelated rows would seldom be equal, as among a sparse table's many columns."""
        _, is_repeated, share = self._repeats
        rows = self.distinct_rows[is_repeated]
        return self.data.cells.is_sparse or self._chance_of_a_match(rows) < share / 2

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
        counts = totals_by_code(self.set_of_row, self.sizes)
        is_repeated = (counts > 1) & (counts < self.limit)
        return counts, is_repeated, float(counts[is_repeated].sum()) / self.total

    def _chance_of_a_match(self, rows: Ints) -> float:
        """Return the mean chance that some unrelated row equals one of ``rows``.

        It is judged from the frequencies of the row's values, as if the columns were independent.
        They seldom are, so it is at least the chance that the closest row had of being equal.
        """
        rows = self._choose_probes(rows)
        probes = Probes(self.data.cells, self.distinct_rows, rows)
        information = self._information(probes.frequencies())
        differs = 1 - probes.agreement(information)
        if_independent = -np.expm1(-self.total * np.exp(-information.sum(axis=1)))
        of_closest = np.exp(-(information * differs).sum(axis=1))
        return float(np.maximum(if_independent, of_closest).sum()) / len(rows)

    def by_key(self) -> RowUnits | None:
        """Return the sets of rows that agree on a key, as a person's do on sex and birth date."""
        cells, n_rows = self.data.cells, len(self.distinct_rows)
        if cells.is_sparse or cells.n_columns < 2:
            return None
        rows = self._choose_probes(self.distinct_rows)
        probes = Probes(cells, self.distinct_rows, rows)
        counts = probes.frequencies()
        information = self._information(counts) * (counts > 1)
        could_match = information.sum(axis=1) > math.log(n_rows)
        if np.count_nonzero(could_match) < method.MATCHED_SHARE * len(rows):
            return None
        key = propose_key(probes.agreement(information), information, n_rows)
        if key is None:
            return None
        set_of_row, n_sets = number_rows(hash_rows(cells, key))
        if self.data.encoding.n_levels[key].max() >= n_sets / 2:
            return None  # a feature names these groups, so new rows will come from them too
        if not self._has_real_matches(key, set_of_row, rows, np.exp(-information)):
            return None
        units = self._without_large(set_of_row, totals_by_code(set_of_row, self.sizes))
        return RowUnits(units, tuple(key.tolist()))

    def _has_real_matches(self, key: Ints, set_of_row: Ints, rows: Ints, chances: Floats) -> bool:
        """Return whether ``rows`` have matches on the key that related columns cannot explain.

        The rows that miss by one column show how many unrelated rows would match.
        """

        def n_matches(codes: Ints) -> Floats:
            return totals_by_code(codes.take(self.distinct_rows), None).take(codes.take(rows)) - 1

        matches = n_matches(set_of_row)
        real = np.where(matches < self.limit, matches, 0)
        of_all, fewest = np.maximum(matches, 1), method.MATCHED_SHARE * len(rows)
        for feature in key[::-1]:
            if (real / of_all).sum() < fewest:
                return False
            rest = number_rows(hash_rows(self.data.cells, key[key != feature]))[0]
            odds = chances[:, feature] / np.maximum(1 - chances[:, feature], 1e-9)
            real = np.minimum(np.maximum(matches - (n_matches(rest) - matches) * odds, 0), real)
        return bool((real / of_all).sum() >= fewest)

    def _choose_probes(self, rows: Ints) -> Ints:
        """Choose probes among ``rows`` by their values, so that a shuffle chooses the same."""
        rows = np.ascontiguousarray(rows[:: 1 + len(rows) // tuning.ROWS_MEASURED])
        count = min(len(rows), MOST_PROBES)
        places = np.arange(len(rows), 2 * count * len(rows), 2 * len(rows)) // (2 * count)
        return rows[projections(self.data.cells, self.data.extremes, rows).argsort()[places]]

    def _information(self, counts: Floats) -> Floats:
        """Return minus the log of the chance that an unrelated row has each of these values.

        A rare value's count overstates that, if the column's precision allows many more values.
        """
        counts = np.where(counts < self.limit, counts * self._occupancy, counts)
        return np.log(len(self.distinct_rows) / counts)

    @cached_property
    def _occupancy(self) -> Floats:
        """By column, the factor by which the count of a rare value overstates its chance."""
        sample, shares = self.data.sorted_sample, np.ones(self.data.cells.n_columns)
        shares[sample.features] = occupancy(sample.values)
        return shares

    def _without_large(self, set_of_row: Ints, counts: Floats) -> Ints:
        """Return the codes of the sets, with every row of a large set as a unit by itself."""
        is_large = counts >= self.limit
        return dissolved(set_of_row, is_large) if is_large.any() else set_of_row

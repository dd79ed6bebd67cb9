"""Whether rows that agree on some columns are one unit's, or merely coincide."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._config import method
from .._data.hashing import hash_rows
from .._data.scatter import scatter
from .._typing import Bools, Floats, Ints
from .agreement import MOST_ANCHORS, Anchors
from .keys import best_key, expected_strangers
from .numbering import are_mixed, dissolved, first_rows, number_rows, totals_by_code
from .spacing import occupancy
from .training_set import TrainingSet


class Units(NamedTuple):
    of_row: Ints  # rows with the same code belong together; codes follow first appearance
    belief: float  # from 0 to 1, that they are more than coincidence
    key: tuple[int, ...] = ()


class _Mates(NamedTuple):
    counts: Floats  # by anchor, the rows that share its key, itself included
    strangers: Floats  # how many of them chance would give
    changes: Bools  # by column, whether it varies among rows that agree on the rest


class Agreement:
    """``sizes`` is how many rows each stands for; None for one."""

    def __init__(self, data: TrainingSet, sizes: Floats | None) -> None:
        self.data, self.sizes = data, sizes
        self.total = float(data.cells.n_rows if sizes is None else sizes.sum())
        # A unit has few rows: fewer than there are units. Larger sets are cells of a population.
        self.limit = max(math.sqrt(self.total), method.SMALLEST_CELL)
        self.hashes = hash_rows(data.cells)

    def copies(self) -> tuple[Units, float] | None:
        """Rows that agree on every column, and a suspicion of them that the target must confirm."""
        cell, n_distinct = number_rows(self.hashes)
        if self.total - n_distinct <= method.NEGLIGIBLE_SHARE * self.total:
            return None
        counts = totals_by_code(cell, self.sizes)
        belief = self._belief_in_copies(cell, counts)
        suspicion = self._suspicion(cell, counts) if belief < 1 else 0.0
        if not belief and not suspicion:
            return None
        return Units(self._without_large(cell, counts), belief), suspicion

    def _suspicion(self, cell: Ints, counts: Floats) -> float:
        """Where strangers coincide too, copies still make the cells' counts lumpy.

        So do related columns. A target that the columns fix cannot tell which it is.
        """
        data = self.data
        if data.cells.is_sparse or self.total < method.LUMPY_ROWS * len(counts):
            return 0.0
        few = belief_from(float(self._are_few(counts) @ counts) / self.total * 2)
        if not few or not data.is_minority.any():
            return 0.0
        weights = np.where(data.is_minority, 1.0 if self.sizes is None else self.sizes, 0.0)
        rare = totals_by_code(cell, weights)
        mixed = rare @ are_mixed(cell, data.targets.values) / rare.sum()
        if not mixed:
            return 0.0
        first = first_rows(cell)
        columns = (data.column(feature, first) for feature in range(data.cells.n_columns))
        lumps = scatter(columns, data.rows[: len(first)], counts, method.NEGLIGIBLE_SHARE)
        return few * min(mixed / method.NOISY_SHARE, 1) * belief_from(lumps - 1)

    def _belief_in_copies(self, cell: Ints, counts: Floats) -> float:
        repeated = np.flatnonzero((counts > 1) & (counts < self.limit))
        if not len(repeated):
            return 0.0
        chosen = _spread(repeated)
        if self.data.cells.is_sparse:  # so many columns leave nothing to chance
            return belief_from(_mean(self._are_few(counts[chosen])))
        rows = first_rows(cell)[chosen]
        anchors = Anchors(self.data.cells, rows, self.sizes)
        every = np.arange(self.data.cells.n_columns, dtype=np.int32)
        mates = self._mates(anchors, self._chances(anchors.frequencies()), every)
        alone = np.exp(-mates.strangers)
        # These anchors were chosen for having a mate, which a few rows have by chance.
        unexplained = 1 - (1 - _mean(alone)) * self.total / float(counts @ (counts > 1))
        return belief_from(min(_mean(alone * self._are_few(mates.counts)), unexplained))

    def keyed(self) -> Units | None:
        """Rows that agree on some columns, as a person's do on sex and date of birth."""
        cells = self.data.cells
        if cells.is_sparse or cells.n_columns < 2:
            return None
        rows = _spread(self.data.rows)
        anchors = Anchors(cells, rows, self.sizes)
        counts = anchors.frequencies()
        chances = self._chances(counts)
        is_shared = counts > (1 if self.sizes is None else self.sizes[rows, None])
        key = self._propose_key(anchors, -np.log(chances), is_shared)
        if key is None:
            return None
        mates = self._mates(anchors, chances, key)
        belief = self._belief_in_key(mates)
        if 0 < np.count_nonzero(mates.changes) < len(key):
            # The closest also agree on what changes slowly.
            stable = key[~mates.changes]
            shorter = self._belief_in_key(self._mates(anchors, chances, stable))
            belief, key = (shorter, stable) if shorter >= belief else (belief, key)
        if not belief:
            return None
        cell = number_rows(hash_rows(cells, key))[0]
        units = self._without_large(cell, totals_by_code(cell, self.sizes))
        return Units(units, belief, tuple(sorted(key.tolist())))

    @cached_property
    def _occupancy(self) -> Floats:
        sample, shares = self.data.sorted_sample, np.ones(self.data.cells.n_columns)
        shares[sample.features] = occupancy(sample.values)
        return shares

    def _chances(self, counts: Floats) -> Floats:
        """How often a stranger has each anchor's value, which ``counts`` rows have.

        A rare value's own rows overstate that, if the column's precision allows many more values.
        """
        return counts / self.total * (1 - self._are_few(counts) * (1 - self._occupancy))

    def _are_few(self, counts: Floats) -> Floats:
        return np.minimum(np.maximum(2 - 2 * counts / self.limit, 0), 1)

    def _propose_key(self, anchors: Anchors, surprise: Floats, is_shared: Bools) -> Ints | None:
        """The columns on which most anchors agree with their closest rows, beyond chance."""
        least = math.log(self.total / method.MOST_STRANGERS)
        could_agree = np.count_nonzero(np.einsum("aj,aj->a", surprise, is_shared) > least)
        if not belief_from(could_agree / len(surprise)):
            return None
        key, share = best_key(anchors.closest(surprise), surprise, least)
        return key if belief_from(share) else None

    def _mates(self, anchors: Anchors, chances: Floats, key: Ints) -> _Mates:
        neighbours = anchors.neighbours(key)
        return _Mates(neighbours[:, -1], *expected_strangers(neighbours, chances, key, self.total))

    def _belief_in_key(self, mates: _Mates) -> float:
        """A few strangers among many mates do no harm, since the target must confirm a key."""
        beyond_chance = 1 - mates.strangers / np.maximum(mates.counts - 1, 1)
        are_mates = np.maximum(beyond_chance, 0) * (mates.counts > 1)
        return belief_from(are_mates @ self._are_few(mates.counts) / len(are_mates))

    def _without_large(self, cell: Ints, counts: Floats) -> Ints:
        is_large = counts >= self.limit
        return dissolved(cell, is_large) if np.count_nonzero(is_large) else cell


def follow_first(values: np.ndarray, unit_of_row: Ints) -> np.ndarray:
    """For each row, the value of its unit's first row."""
    return values[first_rows(unit_of_row)][unit_of_row]


def _spread(items: Ints) -> Ints:
    count = min(len(items), MOST_ANCHORS)
    return items[np.arange(len(items), 2 * count * len(items), 2 * len(items)) // (2 * count)]


def _mean(values: Floats) -> float:
    """Several times quicker than NumPy's, for so few."""
    return math.fsum(values.tolist()) / len(values)


def belief_from(beyond_chance: float) -> float:
    share = (float(beyond_chance) - method.DOUBTFUL) / (method.SURE - method.DOUBTFUL)
    return min(max(share, 0.0), 1.0)

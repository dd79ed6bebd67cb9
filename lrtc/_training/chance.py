"""Whether rows that agree on some columns are one unit's, or merely coincide."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._config import method
from .._data.hashing import hash_rows
from .._data.scatter import scatter
from .._data.tables import factorize
from .._typing import Bools, Floats, Ints
from .agreement import MOST_ANCHORS, Anchors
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
        ordered = np.sort(self.hashes)
        n_distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
        if self.total - n_distinct <= method.NEGLIGIBLE_SHARE * self.total:
            return None
        cell = factorize(self.hashes)[0]
        counts = self._counts(cell)
        belief = self._belief_in_copies(cell, counts)
        suspicion = self._suspicion(cell, counts) if belief < 1 else 0.0
        if not belief and not suspicion:
            return None
        return Units(self._without_large(cell, counts), belief), suspicion

    def _counts(self, cell: Ints) -> Floats:
        return np.bincount(cell, self.sizes).astype(np.float64, copy=False)

    def _suspicion(self, cell: Ints, counts: Floats) -> float:
        """Where strangers coincide too, copies still make the cells' counts lumpy.

        So do related columns. A target that the columns fix cannot tell which it is.
        """
        targets, weights = self.data.targets, self.sizes
        few = belief_from(self._are_few(counts) @ counts / self.total * 2)
        rows = self.data.is_minority
        if (
            self.data.cells.is_sparse
            or self.total < method.LUMPY_ROWS * len(counts)
            or not few * rows.any()
        ):
            return 0.0
        is_mixed = np.bincount(cell, targets.values != follow_first(targets.values, cell)) > 0
        mixed = np.average(is_mixed[cell[rows]], weights=None if weights is None else weights[rows])
        if not mixed:
            return 0.0
        lumps = scatter(self.data.cells.matrix.T, cell, weights, method.NEGLIGIBLE_SHARE)
        return few * min(mixed / method.NOISY_SHARE, 1) * belief_from(lumps - 1)

    def _belief_in_copies(self, cell: Ints, counts: Floats) -> float:
        repeated = np.flatnonzero((counts > 1) & (counts < self.limit))
        if not len(repeated):
            return 0.0
        chosen = _spread(repeated)
        if self.data.cells.is_sparse:  # so many columns leave nothing to chance
            return belief_from(self._are_few(counts[chosen]))
        rows = first_rows(cell)[chosen]
        anchors = Anchors(self.data.cells, rows, self.sizes)
        every = np.arange(self.data.cells.n_columns, dtype=np.int32)
        mates = self._mates(anchors, self._chances(anchors), every)
        alone = np.exp(-mates.strangers)
        # These anchors were chosen for having a mate, which a few rows have by chance.
        unexplained = 1 - (1 - alone.mean()) * self.total / counts[counts > 1].sum()
        return belief_from(min((alone * self._are_few(mates.counts)).mean(), unexplained))

    def keyed(self) -> Units | None:
        """Rows that agree on some columns, as a person's do on sex and date of birth."""
        cells = self.data.cells
        if cells.is_sparse or cells.n_columns < 2:
            return None
        anchors = Anchors(cells, _spread(self.data.rows), self.sizes)
        chances = self._chances(anchors)
        key = self._propose_key(anchors, -np.log(chances))
        if key is None:
            return None
        mates = self._mates(anchors, chances, key)
        belief = self._belief_in_key(mates)
        if 0 < mates.changes.sum() < len(key):  # the closest also agree on what changes slowly
            stable = key[~mates.changes]
            shorter = self._belief_in_key(self._mates(anchors, chances, stable))
            belief, key = (shorter, stable) if shorter >= belief else (belief, key)
        if not belief:
            return None
        cell = factorize(hash_rows(cells, key))[0]
        units = self._without_large(cell, self._counts(cell))
        return Units(units, belief, tuple(sorted(key.tolist())))

    @cached_property
    def _occupancy(self) -> Floats:
        sample, shares = self.data.sorted_sample, np.ones(self.data.cells.n_columns)
        shares[sample.features] = occupancy(sample.values)
        return shares

    def _chances(self, anchors: Anchors) -> Floats:
        """How often a stranger has each anchor's value.

        A rare value's own rows overstate that, if the column's precision allows many more values.
        """
        counts = anchors.frequencies()
        return counts / self.total * (1 - self._are_few(counts) * (1 - self._occupancy))

    def _are_few(self, counts: Floats) -> Floats:
        return np.minimum(np.maximum(2 - 2 * counts / self.limit, 0), 1)

    def _propose_key(self, anchors: Anchors, surprise: Floats) -> Ints | None:
        """The columns on which most anchors agree with their closest rows, beyond chance."""
        agrees = anchors.closest(surprise)
        order = np.lexsort((-surprise.sum(axis=0), -agrees.sum(axis=0)))
        spare = surprise[:, order].cumsum(axis=1) - math.log(self.total / method.MOST_STRANGERS)
        spare *= np.logical_and.accumulate(agrees[:, order], axis=1)
        merit = np.sqrt(np.minimum(np.maximum(spare, 0), method.SPARE_NATS)).sum(axis=0)
        last = len(merit) - 1 - int(merit[::-1].argmax())
        if not belief_from(spare[:, last] > 0):
            return None
        return order[: last + 1].astype(np.int32)

    def _mates(self, anchors: Anchors, chances: Floats, key: Ints) -> _Mates:
        """Strangers are expected from the columns' frequencies, or from the rows that miss by one
        column if those promise more: columns are seldom independent.
        """
        neighbours, chances = anchors.neighbours(key), chances[:, key]
        misses, counts = neighbours[:, :-1], neighbours[:, -1]
        independent = self.total * chances.prod(axis=1)
        strangers = np.maximum(independent, (misses * chances).max(axis=1))
        changes = ((misses > 0) & (independent[:, None] < chances))[counts > 1].any(axis=0)
        return _Mates(counts, strangers, changes)

    def _belief_in_key(self, mates: _Mates) -> float:
        """A few strangers among many mates do no harm, since the target must confirm a key."""
        beyond_chance = 1 - mates.strangers / np.maximum(mates.counts - 1, 1)
        return belief_from(beyond_chance.clip(0) * (mates.counts > 1) * self._are_few(mates.counts))

    def _without_large(self, cell: Ints, counts: Floats) -> Ints:
        if counts.max() < self.limit:
            return cell
        return factorize(np.where(counts[cell] < self.limit, cell, -1 - self.data.rows))[0]


def first_rows(code_of_row: Ints) -> Ints:
    """The first row that has each code."""
    first = np.empty(code_of_row.max() + 1, dtype=np.int32)
    first[code_of_row[::-1]] = np.arange(len(code_of_row) - 1, -1, -1, dtype=np.int32)
    return first


def follow_first(values: np.ndarray, unit_of_row: Ints) -> np.ndarray:
    """For each row, the value of its unit's first row."""
    return values[first_rows(unit_of_row)][unit_of_row]


def _spread(items: Ints) -> Ints:
    count = min(len(items), MOST_ANCHORS)
    return items[(2 * np.arange(count) + 1) * len(items) // (2 * count)]


def belief_from(beyond_chance: Any) -> float:
    return min(
        max(
            (float(np.mean(beyond_chance)) - method.DOUBTFUL) / (method.SURE - method.DOUBTFUL), 0.0
        ),
        1.0,
    )

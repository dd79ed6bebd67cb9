"""The later passes over partitions: sums the loss and its gradient for a refit on all rows.

Each partition runs the code of ``_refit`` on its own rows, and the results are added up.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from .._config import method
from .._model.tree import Tree
from .._refit.balance import rate_sums
from .._refit.leaf_statistics import LeafStatistics, leaf_statistics
from .._refit.moves import Moves
from .._refit.new_rows import RowReader
from .._refit.optimiser import StoppingRule
from .._refit.refitting import RefitTable
from .._refit.tree_rows import Sums, TreeRows
from .._training.training_set import TrainingSet
from .._typing import Floats
from .partitions import Partitions, TableRows, without_zero_weights

_Result = TypeVar("_Result")


class PartitionedTable(RefitTable):
    """The rows of a refit, in partitions.

    ``weighted_sample`` stands for all rows, and supplies the Hessian. So a partition returns one
    number for each coefficient, and not one for each pair of them.
    """

    def __init__(
        self, partitions: Partitions, reader: RowReader, tree: Tree, weighted_sample: TrainingSet
    ) -> None:
        super().__init__(tree, weighted_sample)
        self._partitions, self._reader = partitions, reader
        self._start: Sums | None = None

    @property
    def stopping(self) -> StoppingRule:
        left = method.MOST_PASSES - self._partitions.n_passes + (self._start is not None)
        return StoppingRule(method.ROUGH_TOL, left, method.SHARE_NOT_WORTH_A_PASS)

    def statistics(self, with_terms: bool) -> LeafStatistics:
        measure = partial(leaf_statistics, with_terms=with_terms)
        return self._total("the leaves", self.rows.tree, measure)

    def statistics_and_start(self, moves: Moves) -> LeafStatistics:
        """Return the leaves' statistics, and keep the first sums of ``moves`` from the same pass.

        That needs rows without new levels or gaps, whose scores would depend on the statistics.
        """
        found = self._total("the leaves", moves.tree, partial(_statistics_and_sums, moves=moves))
        self._start = found.start
        return found.statistics

    def rate_sums(self, tree: Tree) -> Floats:
        """Return the ``rate_sums`` of all rows under a tree that has these splits."""
        return self._total("the totals", tree, _rate_sums)

    def all_rows(self, moves: Moves) -> Callable[[Floats], Sums]:
        def sums_at(x: Floats) -> Sums:
            found, self._start = self._start, None
            return found or self._total(
                "the equations", moves.tree, partial(_sums, moves=moves, x=x)
            )

        return sums_at

    def _total(self, label: str, tree: Tree, measure: Callable[[TreeRows], _Result]) -> _Result:
        """Make a pass, and return the sum of what ``measure`` finds in each partition."""
        return self._partitions.total(label, _measure_partition, self._reader, tree, measure)


def _measure_partition(
    given: TableRows, _: int, reader: RowReader, tree: Tree, measure: Callable[[TreeRows], _Result]
) -> _Result | None:
    """Encode one partition, sort it into the tree's leaves, and return ``measure`` of that."""
    rows = without_zero_weights(given)
    if rows is None:
        return None
    return measure(TreeRows(tree, reader.rows(rows.X, rows.y, rows.sample_weight)))


def _rate_sums(rows: TreeRows) -> Floats:
    return rate_sums(rows.tree, rows.data)


def _sums(rows: TreeRows, moves: Moves, x: Floats | None = None) -> Sums:
    """Return a partition's sums. The Hessian is sent only for intercepts, where it is small."""
    return rows.sums(moves, x, with_hessians=not moves.is_of_term.any())


@dataclass(frozen=True, eq=False)
class _StatisticsAndSums:
    """Two results of one pass, which are added up side by side."""

    statistics: LeafStatistics
    start: Sums

    def __add__(self, other: _StatisticsAndSums) -> _StatisticsAndSums:
        return _StatisticsAndSums(self.statistics + other.statistics, self.start + other.start)


def _statistics_and_sums(rows: TreeRows, moves: Moves) -> _StatisticsAndSums:
    return _StatisticsAndSums(leaf_statistics(rows), _sums(rows, moves))

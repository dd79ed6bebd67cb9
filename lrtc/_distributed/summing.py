"""The later passes: each partition's sums for every leaf at once, by the code of a refit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._config import method
from .._model.tree import Tree
from .._refit.census import Census, take_census
from .._refit.guide import Limits
from .._refit.intake import Reading
from .._refit.moves import Moves
from .._refit.refitting import Summable
from .._refit.tree_rows import Sums, TreeRows
from .._training.training_set import TrainingSet
from .._typing import Floats
from .partitions import Partitions, Rows
from .survey import weighed


class Partitioned(Summable):
    """``likeness`` is a sample, weighted to stand for all rows. Only its curvature is used.

    So a partition returns one number for each coefficient, not their square.
    """

    def __init__(
        self, partitions: Partitions, reading: Reading, tree: Tree, likeness: TrainingSet
    ) -> None:
        super().__init__(tree, likeness)
        self._partitions, self._reading = partitions, reading
        self._start: Sums | None = None

    @property
    def limits(self) -> Limits:
        left = method.MOST_PASSES - self._partitions.n_passes + (self._start is not None)
        return Limits(method.ROUGH_TOL, left, method.SHARE_NOT_WORTH_A_PASS)

    def census(self, with_terms: bool) -> Census:
        arguments = self._reading, self.rows.tree, with_terms
        return self._partitions.total("the leaves", _census, *arguments)

    def census_and_start(self, moves: Moves) -> Census:
        """The same pass serves as the first of these moves.

        That needs rows without new levels or gaps, whose scores would depend on the census.
        """
        found = self._partitions.total("the leaves", _census_and_start, self._reading, moves)
        self._start = found.start
        return found.census

    def all_rows(self, moves: Moves) -> Callable[[Floats], Sums]:
        def sums_at(x: Floats) -> Sums:
            found, self._start = self._start, None
            return found or self._partitions.total("the equations", _sums, self._reading, moves, x)

        return sums_at


@dataclass(frozen=True, eq=False)
class _FirstLook:
    census: Census
    start: Sums

    def __add__(self, other: _FirstLook) -> _FirstLook:
        return _FirstLook(self.census + other.census, self.start + other.start)


def _tree_rows(given: Rows, reading: Reading, tree: Tree) -> TreeRows | None:
    rows = weighed(given)
    return None if rows is None else TreeRows(tree, reading.rows(*rows[:3]))


def _census(rows: Rows, _: int, reading: Reading, tree: Tree, with_terms: bool) -> Census | None:
    own = _tree_rows(rows, reading, tree)
    return None if own is None else take_census(own, with_terms)


def _census_and_start(rows: Rows, _: int, reading: Reading, moves: Moves) -> _FirstLook | None:
    own = _tree_rows(rows, reading, moves.tree)
    return None if own is None else _FirstLook(take_census(own), _summed(own, moves, None))


def _sums(rows: Rows, _: int, reading: Reading, moves: Moves, x: Floats) -> Sums | None:
    own = _tree_rows(rows, reading, moves.tree)
    return None if own is None else _summed(own, moves, x)


def _summed(rows: TreeRows, moves: Moves, x: Floats | None) -> Sums:
    """The exact Hessian of intercepts alone is small enough to send."""
    return rows.sums(moves, x, with_hessians=not moves.is_of_term.any())

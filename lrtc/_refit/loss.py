"""A table's loss as a function of a tree's moves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from .._native.team import map_calls
from .._solver.sums import Sums
from .._typing import Floats, Ints
from .leaf_rows import LeafRows
from .moves import Moves

_Result = TypeVar("_Result")

_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Point:
    """Those of two tables add up to that of both."""

    losses: Floats  # by leaf
    gradient: Floats
    hessian: sparse.csc_array | None
    is_whole: bool  # or else the Hessian lacks the entries between classes, or is its diagonal

    def noise(self, n_noisy: float) -> float:
        """The residual variance of a regression with that many rows; 1 if there are none."""
        return max(2 * self.losses.sum() / n_noisy, _LEAST_VARIANCE) if n_noisy else 1.0

    def __add__(self, other: Point) -> Point:
        hessian = None if self.hessian is None else self.hessian + other.hessian
        losses, gradient = self.losses + other.losses, self.gradient + other.gradient
        return Point(losses, gradient, hessian, self.is_whole and other.is_whole)


class Loss:
    """Each leaf holds its rows' terms in the node solver's columns, to which moves are mapped."""

    def __init__(self, rows: LeafRows, moves: Moves) -> None:
        self._rows, self._moves, scores = rows, moves, rows.scores(moves.tree)
        is_held = np.zeros(len(rows.rows), dtype=bool)
        is_held[rows.held] = True
        pairs = is_held[moves.leaf]
        self._place = (is_held.cumsum() - 1)[moves.leaf[pairs]]  # of the pair's leaf, in ``held``
        self._move = moves.move[pairs]
        self._is_of_term = moves.is_of_term[self._move]
        self._n_outputs, self._work = scores.shape[1], 16.0 + len(self._move) / len(rows.held)
        if self._is_of_term.any():
            of_terms = np.flatnonzero(pairs)[self._is_of_term]
            entries = self._hold_terms(moves.leaf[of_terms], moves.moved_term[of_terms], scores)
        else:
            designs = (rows.flat_design(leaf, scores) for leaf in rows.held)
            self._sums = [Sums(design, np.empty(0, bool), False, False) for design in designs]
            entries = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        self._widths = np.array([1 + len(sums.terms) for sums in self._sums])
        self._starts = np.concatenate([[0], self._widths.cumsum()]) * self._n_outputs
        self._to_columns = self._map(*entries)

    def _each(self, function: Callable[[int], _Result]) -> list[_Result]:
        rows = self._rows
        sizes = [len(rows.rows[leaf]) * self._work for leaf in rows.held]
        return map_calls(function, range(len(sizes)), sizes.__getitem__)

    def _hold_terms(self, leaf: Ints, term: Ints, scores: Floats) -> tuple[Ints, Ints, Floats]:
        """Returns entries of a pair, a column of its leaf, and what the move adds to that."""
        rows, moves, pairs = self._rows, self._moves, np.flatnonzero(self._is_of_term)
        move, place = self._move[pairs], self._place[pairs]
        spelt, constant = _spell(rows, leaf, term)
        shape = len(rows.held), rows.spelling.n_terms
        wanted, mean, factor = np.zeros(shape, dtype=bool), np.zeros(shape), np.ones(shape)
        wanted[place[spelt.row], spelt.col] = True
        column = np.zeros(shape, np.intp)

        def hold(i: int) -> Sums:
            design, shift = rows.design(rows.held[i], scores)
            sums = Sums(design, wanted[i], rows.data.is_large, moves.is_wide)
            mean[i], factor[i, sums.terms] = sums.centre + shift, sums.factors
            column[i, sums.terms] = 1 + np.arange(len(sums.terms))
            return sums

        self._sums = self._each(hold)
        cells = place[spelt.row], spelt.col
        means = constant + np.bincount(spelt.row, spelt.data * mean[cells], len(pairs))
        varies = column[cells] > 0
        return (
            np.concatenate([pairs, pairs[spelt.row[varies]]]),
            np.concatenate([np.zeros_like(pairs), column[cells][varies]]),
            np.concatenate([means - moves.origin[move], (spelt.data / factor[cells])[varies]]),
        )

    def _map(self, pair: Ints, column: Ints, value: Floats) -> sparse.csr_array:
        moves, intercepts = self._moves, np.flatnonzero(~self._is_of_term)
        pair, column = np.append(pair, intercepts), np.append(column, np.zeros_like(intercepts))
        move, place = self._move[pair], self._place[pair]
        value = np.append(value, np.ones(len(intercepts))) * (moves.size / moves.unit)[move]
        row = self._starts[place] + moves.output[move] * self._widths[place] + column
        return sparse.csr_array((value, (row, move)), (self._starts[-1], len(moves)))

    def at(self, x: Floats, with_hessian: bool) -> Point:
        coef, starts = self._to_columns @ x, self._starts.tolist()
        gradient, losses = np.empty(len(coef)), np.zeros(len(self._rows.rows))

        def evaluate(i: int) -> float:
            own = slice(starts[i], starts[i + 1])
            return self._sums[i].evaluate(coef[own], gradient[own])

        losses[self._rows.held] = self._each(evaluate)
        hessian = self._hessian() if with_hessian else None
        is_partial = self._is_of_term.any() and (self._n_outputs > 1 or self._moves.is_wide)
        return Point(losses, self._to_columns.T @ gradient, hessian, not is_partial)

    def _hessian(self) -> sparse.csc_array:
        sums, to_columns = self._sums, self._to_columns
        if self._moves.is_wide and self._is_of_term.any():
            diagonal = np.concatenate(self._each(lambda i: sums[i].diagonal()))
            return sparse.diags_array(to_columns.power(2).T @ diagonal, format="csc")
        if self._is_of_term.any():
            blocks = self._each(lambda i: _symmetric(sums[i].blocks()))
            width = self._widths.repeat(self._n_outputs)
        else:
            blocks, width = self._each(lambda i: sums[i].whole().ravel()), np.diff(self._starts)
        first, lengths = (width.cumsum() - width).repeat(width), width.repeat(width)
        starts = np.concatenate([[0], lengths.cumsum()])
        columns = np.arange(starts[-1]) + (first - starts[:-1]).repeat(lengths)
        by_column = sparse.csr_array((np.concatenate(blocks), columns, starts))
        return sparse.csc_array(to_columns.T @ (by_column @ to_columns))


def _symmetric(blocks: Floats) -> Floats:
    is_upper = np.less_equal.outer(*2 * [np.arange(blocks.shape[1])])
    return np.where(is_upper, blocks, blocks.transpose(0, 2, 1)).ravel()


def _spell(rows: LeafRows, leaf: Ints, term: Ints) -> tuple[sparse.coo_array, Floats]:
    """Each of the model's terms as a sum of the table's, and a constant.

    An unseen level has the leaf's share of every level, and an implied one is what others leave.
    """
    spelling, each = rows.spelling, np.arange(len(term))
    is_open = spelling.unseen[term] >= 0
    shares = rows.tree.leaves.centre[leaf[is_open], term[is_open]]
    places = (
        np.append(each, each[is_open]),
        np.append(spelling.place[term], spelling.unseen[term[is_open]]),
    )
    spelt = sparse.csr_array(
        (np.append(np.ones(len(term)), shares), places), (len(term), spelling.n_terms)
    )
    every = np.arange(spelling.n_terms)
    is_implied = spelling.implied == every
    listed, others = every[~is_implied], every[~is_implied & (spelling.implied >= 0)]
    places = np.append(listed, spelling.implied[others]), np.append(listed, others)
    signs = np.append(np.ones(len(listed)), -np.ones(len(others)))
    unfold = sparse.csr_array((signs, places), (spelling.n_terms,) * 2)
    return (spelt @ unfold).tocoo(), spelt @ is_implied.astype(np.float64)

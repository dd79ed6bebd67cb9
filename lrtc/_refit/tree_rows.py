"""Sorts a table's rows into the leaves of a fitted tree, and states a refit in the solver's terms.

``TreeRows.problem`` turns the tree's ``Moves`` into the segments and coefficients that the joint
model's solver works on. It relies on ``columns`` for the values of the terms.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._config import tuning
from .._data.encoding import refuse_infinity
from .._joint.solver import COEFFICIENT, Likelihood, Role, Segment, TermMatrix, sums_at
from .._model.scorer import Output
from .._model.tree import Tree
from .._splitter import split_rows
from .._training.dataset import Targets
from .._training.family import Rates, TrainingFamily
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints
from .columns import TreeTerms, has_new_gaps, without_terms
from .moves import Moves

# Dense terms may be strongly correlated, so that the diagonal of their Hessian says little.
_MOST_DENSE_IN_A_BLOCK = 1_500


@dataclass(frozen=True, eq=False)
class Sums:
    """The loss of some rows and its derivatives. Those of two tables can be added with ``+``."""

    loss: float
    gradient: Floats  # by move
    hessians: Floats | None  # of the leaves, as ``sums_at`` gives them

    def __add__(self, other: Sums) -> Sums:
        own, others = self.hessians, other.hessians
        hessians = None if own is None or others is None else own + others
        return Sums(self.loss + other.loss, self.gradient + other.gradient, hessians)


class SolverProblem(NamedTuple):
    """The solver's view of some moves.

    Its unknown i is move i, whose record is ``records[places[i]]``. All values start at 0.
    """

    matrix: TermMatrix
    root: Segment
    records: np.ndarray
    places: Ints


class TreeRows:
    """A training set, sorted into the leaves of any tree that has these splits.

    ``rows`` lists the rows that end at each equation. If it ``may_round``, the terms of a large
    table are multiplied in single precision.
    """

    def __init__(self, tree: Tree, data: TrainingSet, may_round: bool = False) -> None:
        self.tree, self.data = tree, data
        self._is_single = may_round and data.is_large
        nodes = np.empty(data.cells.n_rows, np.int32)
        if not tree.predictor.run(Output.NODES, data.cells, nodes):
            refuse_infinity(data.cells.matrix, data.encoding)
        self.rows = split_rows(data.rows, tree.equation[nodes], len(tree.leaves.intercept))
        self._starts = np.cumsum([0, *map(len, self.rows)]).tolist()
        self._columns: TreeTerms | None = None
        self._for_loss = targets = data.targets
        if targets.class_weights is not None:
            weights = targets.class_weights[targets.values.astype(np.intp)]
            weights *= 1 if targets.weights is None else targets.weights
            self._for_loss = targets.reweighted(weights, None)

    def segment(self, leaf: int) -> Segment:
        """Return the segment that holds an equation's rows, in any matrix of these rows."""
        return Segment(self._starts[leaf], len(self.rows[leaf]))

    def columns(self, tree: Tree, with_class_weights: bool = True) -> TreeTerms:
        """Return the tree's terms on these rows.

        They are built once, unless they depend on the leaves' means or need other weights.
        """
        targets = self.data.targets
        if not with_class_weights and targets.class_weights is not None:
            unweighted = targets.reweighted(targets.weights, None)
            return TreeTerms(tree.leaves, self.data, unweighted, self.rows, False)
        if self._columns is None or has_new_gaps(tree.leaves, self.data).any():
            self._columns = TreeTerms(
                tree.leaves, self.data, self._for_loss, self.rows, self._is_single
            )
        return self._columns

    def sums(self, moves: Moves, x: Floats | None = None, with_hessians: bool = False) -> Sums:
        """Return the loss and its derivatives after the moves ``x``, or before any."""
        problem = self.problem(moves)
        likelihood = Likelihood(problem.matrix, [problem.root], ties_outputs=not moves.descend)
        return Sums(*sums_at(likelihood, np.zeros(len(moves)) if x is None else x, with_hessians))

    def problem(self, moves: Moves) -> SolverProblem:
        """Return the solver's problem for these moves, which starts from the tree's scores.

        An earlier problem may share the matrix, and must not be used after this call.
        """
        columns = self.columns(moves.tree) if moves.is_of_term.any() else None
        targets = self._for_loss
        targets = _for_totals(targets, self.data.family) if moves.match_totals else targets
        matrix = columns.matrix if columns else without_terms(self.data, targets, self.rows)
        matrix.scores[:] = self.data.scores_of(moves.tree).take(matrix.order, axis=0).T
        records, slot = _records(moves, columns)
        order = slot.argsort(kind="stable")
        places = order.argsort()[: len(moves)]
        records = records[order]
        ends = slot[order].searchsorted(np.arange(2 * moves.tree.n_nodes + 1)).tolist()
        return SolverProblem(matrix, self._segments(moves.tree, records, ends), records, places)

    def _segments(self, tree: Tree, records: np.ndarray, ends: list[int]) -> Segment:
        """Return the root. Slot i of the ``records`` runs from ``ends[i]`` to ``ends[i + 1]``."""
        made: dict[int, Segment] = {}
        for node, leaf in reversed(list(enumerate(tree.equation.tolist()))):
            own = Segment(0, 0)
            own.coefficients = records[ends[2 * node] : ends[2 * node + 1]]
            own.children = [made[child] for child in tree.children(node)]
            if leaf >= 0:
                own.children = [self.segment(leaf), *own.children]
                own.children[0].coefficients = records[ends[2 * node + 1] : ends[2 * node + 2]]
            # Siblings are factored as one dense block, and may be many. So each is an only child.
            made[node] = Segment(0, 0)
            made[node].children = [own]
        return made[0]


def _for_totals(targets: Targets, family: TrainingFamily) -> Targets:
    """Return the targets under a loss whose best intercept predicts the observed total.

    Of the Tweedie losses, only Poisson's is such a loss. All other losses are.
    """
    if not (isinstance(family, Rates) and (own := targets.exposures)):
        return targets
    precision = own.exposure * family.factor
    exposures = own._replace(power=1.0, precision=precision, zero=0.0)
    return Targets(targets.values, 0, targets.weights, exposures=exposures)


def _records(moves: Moves, columns: TreeTerms | None) -> tuple[np.ndarray, Ints]:
    """Return the solver's coefficient records for some moves, and the slot of each.

    First comes a record for each move, in order, and then those that share a move's value. Slot 2 n
    is for all rows below node n, and slot 2 n + 1 for the rows that end there.
    """
    tree, (move, term) = moves.tree, moves.members
    order = np.argsort(term != moves.term[move], kind="stable")
    move, term = move[order], term[order]
    slot = 2 * moves.node[move] + (not moves.descend)
    records = np.zeros(len(move), COEFFICIENT)
    records["term"], records["output"], records["leader"] = 1 + term, moves.output[move], -2 - move
    with np.errstate(divide="ignore"):  # a term that is constant has a move of size 0
        spread = moves.unit / moves.size
    records["scale"], records["slab"], records["role"] = spread[move], 1, Role.FIXED
    if columns:
        is_of_term = moves.is_of_term[move]
        own, term = move[is_of_term], term[is_of_term]
        origin = moves.origin[own] - columns.at_zero[tree.equation[moves.node[own]], term]
        records["centre"][is_of_term] = origin / columns.unit[term]
        records["scale"][is_of_term] /= columns.unit[term]
        # Of the terms of a base, the solver may keep only the diagonal of the Hessian.
        group = moves.node * len(tree.class_offset) + moves.output
        most = np.where(columns.is_listed[term], tuning.MOST_IN_A_BLOCK, _MOST_DENSE_IN_A_BLOCK)
        is_one_of_many = np.bincount(group)[group[own]] > most
        records["role"][is_of_term] = np.where(is_one_of_many, Role.BASE, Role.FIXED)
    if columns and columns.unseen.any():
        # A row with an unseen level gets the leaf's share of each level's move.
        leaf, move, term = moves.pairs
        share = tree.leaves.centre[leaf, term]
        is_open = moves.is_of_term[move] & (columns.unseen[term] > 0) & (share > 0)
        leaf, move, term = leaf[is_open], move[is_open], term[is_open]
        more = records[move]
        more["term"], more["centre"] = columns.unseen[term], 0
        more["scale"] = spread[move] / share[is_open]
        records = np.append(records, more)
        slot = np.append(slot, 2 * np.flatnonzero(tree.equation >= 0)[leaf] + 1)
    records["leader"][: len(moves)] = -1
    return records, slot

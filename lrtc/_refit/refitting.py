"""The steps of ``refit``: new coefficients for a fitted tree, from other rows.

The estimators call ``refit_tree`` with a ``RefitTable``. ``_distributed`` has a subclass of that
for rows in partitions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._config import method
from .._model.records import Order
from .._model.tree import Tree
from .._training.family import Rates
from .._training.training_set import TrainingSet
from .._typing import Floats
from .constraints import Constraints
from .leaf_statistics import LeafStatistics, leaf_statistics, with_statistics
from .moves import INTERCEPT, Moves
from .optimiser import RefitOptimiser, StoppingRule
from .tree_rows import Sums, TreeRows

_NO_RIDGE = 1e-9
_PASSES_TO_CALIBRATE = 2


class RefitTable:
    """The rows of a refit, held in memory and sorted into the leaves of a tree.

    A subclass may hold only a sample as its ``rows``, and sum all rows elsewhere.
    """

    def __init__(self, tree: Tree, data: TrainingSet) -> None:
        self.rows, self.family = TreeRows(tree, data, may_round=True), data.family

    @property
    def stopping(self) -> StoppingRule:
        """The stopping rule for the next optimisation, with the passes that are left."""
        return StoppingRule(method.REFIT_TOL)

    def statistics(self, with_terms: bool) -> LeafStatistics:
        """Return the ``leaf_statistics`` of all rows."""
        return leaf_statistics(self.rows, with_terms)

    def all_rows(self, moves: Moves) -> Callable[[Floats], Sums] | None:
        """Return a function that sums all rows after any moves, or None if ``rows`` are all."""
        return None

    def optimiser(self, moves: Moves, signs: Sequence[Order]) -> RefitOptimiser:
        """Return an optimiser of these moves on this table, which keeps the ``signs``."""
        constraints = Constraints(moves, self.rows.data.encoding, signs) if signs else None
        return RefitOptimiser(
            moves, self.rows, moves.ridge, constraints, self.stopping, self.all_rows(moves)
        )


def refit_tree(
    tree: Tree, table: RefitTable, signs: Sequence[Order], with_terms: bool
) -> tuple[Tree, LeafStatistics]:
    """Return the refitted tree, and the statistics of its leaves in the new rows.

    Coefficients are drawn toward their old values, and keep them where the rows tell nothing.
    Unless ``with_terms``, only the intercepts move.
    """
    # Gaps and unseen levels are scored at the means, so intercepts alone must leave those.
    statistics = table.statistics(with_terms)
    unit = table.family.units.unit
    moves = Moves.of(tree, unit, with_terms)  # the old rows vary in every term, as the new may not
    moves = moves.on(with_statistics(tree, statistics, table.family))

    # The overall level, the slopes and the segments' levels may each have drifted by itself.
    optimiser = table.optimiser(moves, signs)
    is_shift = ~moves.is_of_term
    optimiser.ridge_groups = is_shift & (moves.node == 0), ~is_shift, is_shift & (moves.node > 0)
    optimiser.stopping = optimiser.stopping._replace(
        passes=optimiser.stopping.passes - _PASSES_TO_CALIBRATE
    )
    return _calibrated(optimised_tree(optimiser), table, signs, statistics), statistics


def optimised_tree(optimiser: RefitOptimiser) -> Tree:
    """Run an optimiser, and return its tree with the new coefficients and the steps' history."""
    tree = optimiser.moves.made(optimiser.run())
    nodes = np.flatnonzero(tree.equation >= 0)
    steps = np.array(optimiser.history) * optimiser.rows.data.family.loss_unit
    history = np.column_stack([nodes.repeat(len(steps)), np.tile(steps, (len(nodes), 1))])
    return replace(tree, history=history, converged=(tree.equation < 0) | optimiser.converged)


def _calibrated(
    tree: Tree, table: RefitTable, signs: Sequence[Order], statistics: LeafStatistics
) -> Tree:
    """Fit the intercepts without a ridge, so that each leaf predicts its observed rate.

    Only leaves with enough rows take part, and only the classes that have enough rows there. If a
    class has too few, the commonest class is held too, or the others together would set its rate.
    """
    enough_rows, enough_of_a_class = method.ENOUGH_TO_CALIBRATE
    is_free = np.repeat(statistics.weight[:, None] >= enough_rows, len(tree.class_offset), 1)
    if table.family.classes is not None:
        is_part = statistics.totals >= enough_of_a_class
        lacking = np.flatnonzero(~is_part.all(axis=1))
        is_part[lacking, statistics.totals[lacking].argmax(axis=1)] = False
        is_free &= is_part[:, -is_free.shape[1] :]
    elif isinstance(table.family, Rates):
        is_free &= statistics.totals[:, -1:] >= enough_of_a_class  # rows with an event
    leaf, output = is_free.nonzero()
    if not len(leaf):
        return tree
    node = np.flatnonzero(tree.equation >= 0)[leaf]
    moves = Moves(tree, node, output, np.full_like(node, INTERCEPT), table.family.units.unit, False)
    moves.match_totals = True
    optimiser = table.optimiser(moves, signs)
    optimiser.ridge = np.full(len(moves), _NO_RIDGE)
    optimiser.stopping = StoppingRule(method.TIGHT_TOL, optimiser.stopping.passes)
    return moves.made(optimiser.run())

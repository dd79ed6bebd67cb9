"""Re-estimates a tree's coefficients on other rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._config import method
from .._data.targets import Units
from .._model.records import Order
from .._model.tree import Tree
from .._training.training_set import TrainingSet
from .._typing import Floats
from .census import Census, described, take_census
from .constraints import Constraints
from .guide import Guide, Limits
from .moves import INTERCEPT, Moves
from .tree_rows import Sums, TreeRows

_NO_RIDGE = 1e-9
_PASSES_TO_CALIBRATE = 2


class Summable:
    """Rows in memory, to be summed by the leaves of trees that all have the same splits.

    A subclass may hold only a sample as its ``rows``, and sum all rows elsewhere.
    """

    def __init__(self, tree: Tree, data: TrainingSet) -> None:
        self.rows, self.family = TreeRows(tree, data, may_round=True), data.family

    @property
    def limits(self) -> Limits:
        """For the passes that are left."""
        return Limits(method.REFIT_TOL)

    def census(self, with_terms: bool) -> Census:
        return take_census(self.rows, with_terms)

    def all_rows(self, moves: Moves) -> Callable[[Floats], Sums] | None:
        """What gives the sums of all rows after any moves, if ``rows`` are a sample."""
        return None

    def guide(self, moves: Moves, orders: Sequence[Order]) -> Guide:
        constraints = Constraints(moves, self.rows.data.encoding, orders) if orders else None
        return Guide(moves, self.rows, moves.ridge, constraints, self.limits, self.all_rows(moves))


def refitted(
    tree: Tree, table: Summable, orders: Sequence[Order], with_terms: bool
) -> tuple[Tree, Census]:
    """Coefficients are drawn toward their old values, and keep them where no row tells."""
    # Gaps and unseen levels are scored at the means, so intercepts alone must leave those.
    census, unit = table.census(with_terms), table.family.units.unit
    moves = Moves.of(tree, unit, with_terms)  # the old rows vary in every term, as the new may not
    moves = moves.on(described(tree, census, table.family))
    guide, is_shift = table.guide(moves, orders), ~moves.is_of_term
    guide.may_stiffen = is_shift & (moves.node == 0), ~is_shift, is_shift & (moves.node > 0)
    guide.limits = guide.limits._replace(passes=guide.limits.passes - _PASSES_TO_CALIBRATE)
    return _calibrated(solved(guide), table, orders, census), census


def solved(guide: Guide) -> Tree:
    """The tree after its best moves. Every leaf has the history of the steps."""
    tree = guide.moves.made(guide.run())
    nodes = np.flatnonzero(tree.equation >= 0)
    steps = np.array(guide.history) * Units(unit=guide.moves.unit).squared
    history = np.column_stack([nodes.repeat(len(steps)), np.tile(steps, (len(nodes), 1))])
    return replace(tree, history=history, converged=(tree.equation < 0) | guide.converged)


def _calibrated(tree: Tree, table: Summable, orders: Sequence[Order], census: Census) -> Tree:
    """Frees the intercepts of leaves with enough rows, for the classes that have enough there.

    Where a class has too few the commonest stays, or the others together would set its rate.
    """
    enough_rows, enough_of_a_class = method.ENOUGH_TO_CALIBRATE
    is_free = np.repeat(census.weight[:, None] >= enough_rows, len(tree.class_offset), 1)
    if table.family.classes is not None:
        is_part = census.totals >= enough_of_a_class
        lacking = np.flatnonzero(~is_part.all(axis=1))
        is_part[lacking, census.totals[lacking].argmax(axis=1)] = False
        is_free &= is_part[:, -is_free.shape[1] :]
    leaf, output = is_free.nonzero()
    if not len(leaf):
        return tree
    node = np.flatnonzero(tree.equation >= 0)[leaf]
    moves = Moves(tree, node, output, np.full_like(node, INTERCEPT), table.family.units.unit, False)
    guide = table.guide(moves, orders)
    guide.ridge = np.full(len(moves), _NO_RIDGE)
    guide.limits = Limits(method.TIGHT_TOL, guide.limits.passes)
    return moves.made(guide.run())

"""Re-estimates a tree's coefficients on other rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from .._config import method
from .._data.encoding import Encoding
from .._data.targets import Units
from .._model.records import Order
from .._model.tree import Tree
from .._training.family import Family
from .._training.training_set import TrainingSet
from .._typing import Floats
from .census import Census, described, take_census
from .constraints import Constraints
from .descent import Descent, Limits
from .leaf_rows import LeafRows
from .loss import Loss, Point
from .moves import INTERCEPT, Moves

_NO_RIDGE = 1e-9
_PASSES_TO_CALIBRATE = 2


class Summable(Protocol):
    """Rows that can be summed by the leaves of trees that all have the same splits."""

    encoding: Encoding
    family: Family

    @property
    def limits(self) -> Limits:
        """For the passes that are left."""

    def census(self) -> Census: ...

    def loss(self, moves: Moves) -> Callable[[Floats, bool], Point]: ...


class InMemory:
    limits = Limits(method.REFIT_TOL)

    def __init__(self, tree: Tree, data: TrainingSet) -> None:
        self.encoding, self.family, self._rows = data.encoding, data.family, LeafRows(tree, data)

    def census(self) -> Census:
        return take_census(self._rows)

    def loss(self, moves: Moves) -> Callable[[Floats, bool], Point]:
        self._rows.tree = moves.tree
        return Loss(self._rows, moves).at


def refitted(
    tree: Tree, table: Summable, orders: Sequence[Order], with_terms: bool
) -> tuple[Tree, Census]:
    """Coefficients are drawn toward their old values, and keep them where no row tells."""
    census, unit = table.census(), table.family.units.unit
    if not with_terms:  # gaps and unseen levels are scored at the means, and must not move
        census = replace(census, centre=tree.leaves.centre, scale=tree.leaves.scale)
    moves = Moves.of(tree, unit, with_terms)  # the old rows vary in every term, as the new may not
    moves = moves.on(described(tree, census, table.family))
    descent = descent_of(moves, table, orders, census.weight.sum())
    is_shift = ~moves.is_of_term
    descent.may_stiffen = is_shift & (moves.node == 0), ~is_shift, is_shift & (moves.node > 0)
    descent.limits = table.limits._replace(passes=table.limits.passes - _PASSES_TO_CALIBRATE)
    return _calibrated(descended(moves, descent), table, orders, census), census


def descent_of(moves: Moves, table: Summable, orders: Sequence[Order], weight: float) -> Descent:
    constraints = Constraints(moves, table.encoding, orders) if orders else None
    n_noisy = weight if table.family.classes is None else 0.0
    return Descent(table.loss(moves), moves.ridge, constraints, n_noisy, table.limits)


def descended(moves: Moves, descent: Descent) -> Tree:
    """With the descent as its history."""
    tree = moves.made(descent.run())
    losses, norms = map(np.array, zip(*descent.history, strict=True))
    nodes = np.flatnonzero(tree.equation >= 0)
    columns = nodes.repeat(len(norms)), losses.T.ravel(), np.tile(norms, len(nodes))
    squared = Units(unit=moves.unit).squared
    converged = (tree.equation < 0) | descent.converged
    return replace(
        tree, history=np.column_stack(columns) * (1, squared, squared), converged=converged
    )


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
    descent = descent_of(moves, table, orders, census.weight.sum())
    descent.ridge = np.full(len(moves), _NO_RIDGE)
    descent.limits = Limits(method.TIGHT_TOL, table.limits.passes)
    return moves.made(descent.run())

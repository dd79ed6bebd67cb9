"""Makes a grown tree monotone, with the least change to how it scores its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._config import method
from .._config.settings import LeafSettings
from .._model.records import Order
from .._model.tree import Tree
from .._training.training_set import TrainingSet
from .constraints import Constraints
from .guide import Guide, Limits
from .moves import Moves
from .tree_rows import TreeRows


def splits_on(tree: Tree, orders: Sequence[Order]) -> bool:
    return bool(np.isin(tree.feature, [order.feature for order in orders]).any())


def made_monotone(
    tree: Tree, data: TrainingSet, orders: Sequence[Order], settings: LeafSettings, most: int
) -> Tree:
    """It keeps its equations if it is monotone already. ``most`` limits the conditions."""
    ladders = [o.feature for o in orders if o.levels and data.encoding.n_levels[o.feature] > 2]
    has_borders, unit = splits_on(tree, orders), data.family.units.unit
    if not (has_borders or ladders):
        return tree  # the node solver holds the signs of slopes and of flags
    tree = _with_shared_fills(tree, data) if has_borders else tree
    # A level that selection left out may be the one that has to move.
    may_add = settings.max_coefficients is None
    levels = np.flatnonzero(np.isin(tree.leaves.terms.feature, ladders) & may_add)
    moves = Moves.of(tree, unit, also=levels)
    constraints = Constraints(moves, data.encoding, orders, most)
    if constraints.allow(np.zeros(len(moves))):
        return tree
    if has_borders and data.family.has_dispersion and settings.clip:
        moves = moves.on(_without_trends(tree, data))
        constraints = Constraints(moves, data.encoding, orders)
    rows, limits = TreeRows(moves.tree, data, may_round=True), Limits(method.ROUGH_TOL)
    return moves.made(Guide(moves, rows, moves.ridge, constraints, limits, tilt=None).run())


def cost(tree: Tree, data: TrainingSet) -> float:
    """The training loss in nats, with a charge for each coefficient."""
    loss = TreeRows(tree, data).sums(Moves.of(tree, data.family.units.unit, with_terms=False)).loss
    if data.family.has_dispersion:
        loss = data.total_weight / 2 * np.log(max(loss, 1e-300))
    return loss + method.COEFFICIENT_NATS * tree.n_coefficients


def _without_trends(tree: Tree, data: TrainingSet) -> Tree:
    """Two leaves' lines cross somewhere, so an order beyond the training range would cost them."""
    leaves, terms = tree.leaves, tree.leaves.terms
    if data.cells.is_sparse or not terms.n_slopes:
        return tree
    features, firsts, place = np.unique(
        terms.feature[: terms.n_slopes], return_index=True, return_inverse=True
    )
    cells = data.cells.matrix.take(features, axis=1)
    for column, feature in enumerate(features.tolist()):
        if data.has_gaps[feature] or feature in terms.special_values:
            x, codes = cells[:, column], terms.special_values.get(feature, ())
            x[np.isnan(x) | np.isin(x, codes)] = terms.fill[firsts[column]]
    # A base has one range for all leaves.
    parts = [cells] if tree.changes else (cells[rows] for rows in TreeRows(tree, data).rows)
    ends = np.stack([(own.min(axis=0), own.max(axis=0)) for own in parts], axis=1)
    low, high = np.ascontiguousarray(ends[:, :, place].clip(leaves.low, leaves.high))
    return replace(tree, leaves=replace(leaves, low=low, high=high))


def _with_shared_fills(tree: Tree, data: TrainingSet) -> Tree:
    """A number that training never lacked stands in by each leaf's mean, which would be a jump."""
    terms = tree.leaves.terms
    lacking = np.isnan(terms.fill)
    if not lacking.any():
        return tree
    features, place = np.unique(terms.feature[: terms.n_slopes][lacking], return_inverse=True)
    fill = terms.fill.copy()
    fill[lacking] = data.medians(features, terms.special_values)[place]
    return replace(tree, leaves=replace(tree.leaves, terms=replace(terms, fill=fill)))

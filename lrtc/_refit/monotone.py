"""Makes a grown tree monotone, with the least change to how it scores its rows.

Growth keeps the sign of each coefficient, but not the jumps between leaves or the order of levels.
``_growth.monotone`` calls ``make_monotone`` to mend those.
"""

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
from .moves import Moves
from .optimiser import RefitOptimiser, StoppingRule
from .tree_rows import TreeRows


def splits_on(tree: Tree, signs: Sequence[Order]) -> bool:
    """Return whether the tree splits on any signed feature."""
    return bool(np.isin(tree.feature, [signed.feature for signed in signs]).any())


def make_monotone(
    tree: Tree, data: TrainingSet, signs: Sequence[Order], settings: LeafSettings, most: int
) -> Tree:
    """Return the nearest tree with the same splits that keeps the ``signs``.

    A tree that is monotone already keeps its coefficients, as the same array. More than ``most``
    conditions raise ``TooManyConditions``.
    """
    ordinal = [
        signed.feature
        for signed in signs
        if signed.levels and data.encoding.n_levels[signed.feature] > 2
    ]
    has_borders = splits_on(tree, signs)
    if not (has_borders or ordinal):
        return tree  # the node solver holds the signs of slopes and of flags
    tree = _with_shared_fills(tree, data) if has_borders else tree
    # A level that selection left out may be the one that has to move.
    may_add = settings.max_coefficients is None
    levels = np.flatnonzero(np.isin(tree.leaves.terms.feature, ordinal) & may_add)
    moves = Moves.of(tree, data.family.units.unit, also=levels)
    constraints = Constraints(moves, data.encoding, signs, most)
    if constraints.allow(np.zeros(len(moves))):
        return tree
    if has_borders and tree.family.scores_in_target_units and settings.clip:
        moves = moves.on(_without_trends(tree, data))
        constraints = Constraints(moves, data.encoding, signs)
    rows = TreeRows(moves.tree, data, may_round=True)
    stopping = StoppingRule(method.ROUGH_TOL)
    optimiser = RefitOptimiser(
        moves, rows, moves.ridge, constraints, stopping, gradient_offset=None
    )
    return moves.made(optimiser.run())


def penalised_loss(tree: Tree, data: TrainingSet) -> float:
    """Return the training loss in nats, plus a charge for each coefficient."""
    loss = TreeRows(tree, data).sums(Moves.of(tree, data.family.units.unit, with_terms=False)).loss
    return data.family.nats(loss, data.total_weight) + method.COEFFICIENT_NATS * tree.n_coefficients


def _without_trends(tree: Tree, data: TrainingSet) -> Tree:
    """Return the tree with its slopes stopped at the range of the training rows.

    The lines of two leaves cross somewhere. To keep them in order far beyond the data would force
    them to be parallel.
    """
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
    parts = [cells] if tree.has_base else (cells[rows] for rows in TreeRows(tree, data).rows)
    ends = np.stack([(own.min(axis=0), own.max(axis=0)) for own in parts], axis=1)
    low, high = np.ascontiguousarray(ends[:, :, place].clip(leaves.low, leaves.high))
    return tree.with_ranges(low, high)


def _with_shared_fills(tree: Tree, data: TrainingSet) -> Tree:
    """Return the tree with the median as the stand-in for each number that training never lacked.

    Otherwise each leaf fills such a gap with its own mean, which makes a jump between leaves.
    """
    terms = tree.leaves.terms
    lacking = np.isnan(terms.fill)
    if not lacking.any():
        return tree
    features, place = np.unique(terms.feature[: terms.n_slopes][lacking], return_inverse=True)
    fill = terms.fill.copy()
    fill[lacking] = data.medians(features, terms.special_values)[place]
    return replace(tree, terms=replace(terms, fill=fill))

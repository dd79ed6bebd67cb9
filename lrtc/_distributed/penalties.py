"""Carries the penalties of a sample's fit, whatever their kind, over to all rows."""

from __future__ import annotations

import numpy as np

from .._config.settings import LeafSettings
from .._growth.fitting import Fitted
from .._refit.moves import Moves
from .._refit.tree_rows import Sums, TreeRows
from .._training.training_set import TrainingSet
from .._typing import Floats

_LEAST_RIDGE = 1e-6
_LEAST_NOISE = 1e-8  # of a target of variance 1


def penalties(moves: Moves, fitted: Fitted, settings: LeafSettings) -> tuple[Floats, Floats]:
    """The tilt and the ridges of a ``Guide``. ``moves`` are of the tree as all rows describe it.

    At the sample's best fit, its loss pulls just as hard as the penalties do.
    """
    own = moves.on(fitted.tree)
    start = TreeRows(fitted.tree, fitted.data).sums(own)
    factors = _restandardising(moves)
    tilt = start.gradient * factors
    if fitted.tree.changes:  # a child's intercept was shrunk or left out on the sample's evidence
        tilt[~moves.is_of_term] = 0
    return tilt, _ridges(own, start, fitted.data, settings) * factors


def _ridges(moves: Moves, start: Sums, data: TrainingSet, settings: LeafSettings) -> Floats:
    """One that draws a coefficient toward zero is its pull over that coefficient's size."""
    tree, is_of_term = moves.tree, moves.is_of_term
    if settings.is_pooled and not tree.changes and tree.n_nodes > 1:  # which draws to a parent
        alpha = settings.alpha
        return (
            moves.ridge if alpha is None else np.where(is_of_term, data.penalty(alpha), moves.ridge)
        )
    noise = (
        max(2 * start.loss / data.total_weight, _LEAST_NOISE) if data.family.has_dispersion else 1
    )
    pull = -start.gradient / noise
    found = np.divide(pull, moves.start, out=np.zeros(len(moves)), where=moves.start != 0)
    return np.maximum(found, moves.ridge if settings.is_adaptive else _LEAST_RIDGE)


def _restandardising(moves: Moves) -> Floats:
    """What a penalty gains when its term is standardised in all rows, and not in the sample."""
    sizes = Moves.of(moves.tree, moves.unit).size
    return np.divide(moves.size, sizes, out=np.ones(len(moves)), where=sizes > 0) ** 2

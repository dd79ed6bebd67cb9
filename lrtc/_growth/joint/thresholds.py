"""Moves a fitted split's threshold to where its two children's equations fit the rows best.

The search places a cut by the residuals of the unsplit model, whose curves blur a jump.
"""

from __future__ import annotations

import math

import numpy as np

from ..._config import method
from ..._joint.score_tests import crossing_costs, noise_of
from ..._joint.solver import Segment
from .base import JointModel


def move_threshold(model: JointModel, parent: Segment, min_leaf: float) -> bool:
    """Move it across nearby rows, if that gains more than the charge for choosing a cut.

    The children must be leaves. They keep their coefficients, and the matrix's scores follow.
    Returns whether it moved.
    """
    matrix, split, first = model.matrix, parent.split, parent.rows.start
    if split.level_branch is not None:
        return False
    rows = matrix.order[parent.rows].copy()
    x = model.data.column(split.feature, rows).astype(float)
    noise = model.priors.dispersion * noise_of(parent, matrix, model.priors)
    best_gain, best = math.log(split.n_cuts) * noise * model.priors.price_factor, None
    for child, sign in zip(parent.children, (-1, 1), strict=True):
        distance = sign * x[child.rows.start - first : child.rows.stop - first]
        count = min(max(parent.n_rows // method.SEARCH_CUTS, method.FEWEST_NEARBY), child.n_rows)
        near = np.argpartition(distance, count - 1)[:count]
        near = near[np.argsort(distance[near])]
        places = (child.rows.start + near).astype(np.int32)
        costs, moves = crossing_costs(matrix, child, places)
        weights = model.data.targets.weights
        moved = np.cumsum(np.ones(count) if weights is None else weights[rows[places - first]])
        is_allowed = distance[near[:-1]] < distance[near[1:]]
        is_allowed &= child.weight - moved[:-1] >= min_leaf * (1 - 1e-9)
        gains = np.where(is_allowed, -np.cumsum(costs)[:-1], -np.inf)
        if len(gains) and gains.max() > best_gain:
            end = int(gains.argmax()) + 1
            best_gain, best = gains.max(), (places[: end + 1], moves[:, :end])
    if best is None:
        return False

    places, moves = best
    matrix.scores[:, places[:-1]] += moves
    below, above = np.sort(x[places[-2:] - first])
    middle = below / 2 + above / 2
    split.threshold = middle if below <= middle < above else below
    children = matrix.sides(parent, split.route(model.data.cells, rows))
    for new, old in zip(children, parent.children, strict=True):
        new.coefficients = old.coefficients
        assert new.positions is not None  # its rows have yet to move
        own = new.positions[new.rows]
        own[:] = own[np.argsort(rows[own - first])]  # a segment's rows stay in the table's order
    if not np.isnan(x).any():
        split.fallback = int(children[1].weight > children[0].weight * (1 + 1e-9))
    parent.children = children
    matrix.partition(parent)
    return True

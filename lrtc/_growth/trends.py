"""Lets a regressor's slopes go on past the training range, as far as the rows vouch for them."""

from __future__ import annotations

import numpy as np

from .._config import method
from .._solver.extension import doubts
from .._solver.node_model import NodeModel
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node


def follows_trends(leaves: LeafModels) -> bool:
    is_dense = leaves.terms.n_slopes > 0 and not leaves.data.cells.is_sparse
    own = leaves.settings
    return own.clip and own.is_adaptive and is_dense and leaves.data.family.classes is None


def confirmed_ranges(
    leaves: LeafModels, nodes: list[Node], models: list[NodeModel], root: NodeModel | None
) -> tuple[Floats, Floats]:
    """Each leaf's bounds. A small leaf may borrow the root's word for a slope that they share."""
    terms, weights = leaves.terms, [node.weight for node in nodes]
    rows = [node.rows for node in nodes]
    doubt = np.array([_doubts(leaves, *each) for each in zip(models, rows, strict=True)])
    # One of many leaves is more likely a piece of a curve than a line.
    doubt += method.MOST_DOUBT * (1 - np.array(weights) / sum(weights))[:, None, None]
    with np.errstate(all="ignore"):
        ends = _widened(models, doubt)
        if root is not None and len(models) > 1:
            slopes = np.array([model.coef[: terms.n_slopes] for model in models])
            change = np.abs(1 - root.coef[: terms.n_slopes] / slopes)[:, None]
            doubt = _doubts(leaves, root, leaves.data.rows) + change
            ends = np.where(doubt < method.MOST_DOUBT, np.fmax(_widened([root], doubt), ends), ends)
    return np.fmax(-ends[:, 0], terms.start), np.fmin(ends[:, 1], terms.stop)


def _doubts(leaves: LeafModels, model: NodeModel, rows: Ints) -> Floats:
    rows = leaves.data.sketch(rows)
    found = doubts(leaves.table, leaves.data.targets, model, rows, leaves.scores(model, rows))
    with np.errstate(all="ignore"):
        return found / np.abs(model.coef[: found.shape[1]])


def _widened(models: list[NodeModel], doubt: Floats) -> Floats:
    """Minus each low bound, and each high one, so that both sides grow alike."""
    ends = np.array([(-model.low, model.high) for model in models])
    widths = (method.MOST_DOUBT / np.maximum(doubt, method.LEAST_DOUBT)) ** method.DOUBT_POWER - 1
    return np.where(widths > 0, ends + widths * ends.sum(axis=1, keepdims=True), ends)

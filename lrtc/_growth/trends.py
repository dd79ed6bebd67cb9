"""Lets a regressor's slopes go on past the training range, as far as the rows vouch for them."""

from __future__ import annotations

import numpy as np

from .._config import method
from .._model.tree import Terms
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
        ends = _widened(_ends(models), doubt)
        if root is not None and len(models) > 1:
            slopes = np.array([model.coef[: terms.n_slopes] for model in models])
            change = np.abs(1 - root.coef[: terms.n_slopes] / slopes)[:, None]
            doubt = _doubts(leaves, root, leaves.data.rows) + change
            ends = np.where(
                doubt < method.MOST_DOUBT, np.fmax(_widened(_ends([root]), doubt), ends), ends
            )
    return np.fmax(-ends[:, 0], terms.start), np.fmin(ends[:, 1], terms.stop)


def confirmed_range(
    leaves: LeafModels, root: Node, ends: list[Node], slopes: Floats
) -> tuple[Floats, Floats]:
    """The one range of a base and its changes. ``slopes`` are each leaf's, on the base's terms."""
    curves = _OuterSlopes(leaves.base.terms, root.base)
    shares = np.array([node.weight for node in ends]) / sum(node.weight for node in ends)
    _, first, count = np.unique(
        leaves.terms.feature[: leaves.terms.n_slopes], return_index=True, return_counts=True
    )
    outermost = np.array([first, first + count - 1])

    def doubt_of(node: Node, coef: Floats) -> Floats:
        own = _residual_doubts(leaves, node.model, node.rows)
        return np.take_along_axis(own, outermost, axis=1) + curves.bend(coef)

    with np.errstate(all="ignore"):
        outer = np.array([curves.at_ends(coef) for coef in slopes])
        size = np.tensordot(shares, np.abs(outer), 1)
        own = np.array([doubt_of(*each) for each in zip(ends, slopes, strict=True)])
        doubt = np.tensordot(shares, own, 1) / size + method.MOST_DOUBT * (1 - shares @ shares)
        if len(ends) > 1:
            shared = root.base.coef[: slopes.shape[1]]
            change = np.abs(outer - curves.at_ends(shared)).max(axis=0)
            doubt = np.fmin(doubt, (doubt_of(root, shared) + change) / size)
        widened = _widened(curves.ends[None], doubt)[0][:, curves.curve]
    bounds = np.where(curves.is_open, np.maximum(widened, curves.own_ends), curves.own_ends)
    return -bounds[0], bounds[1]


class _OuterSlopes:
    """Reads coefficients as each feature's slope below and above its range."""

    def __init__(self, terms: Terms, base: NodeModel) -> None:
        features = terms.feature[: terms.n_slopes]
        _, firsts, self.curve = np.unique(features, return_index=True, return_inverse=True)
        self.is_open = np.array([terms.start == -np.inf, terms.stop == np.inf])
        self.own_ends = _ends([base])[0]
        self.ends = np.maximum.reduceat(self.own_ends, firsts, axis=1)

    def at_ends(self, coef: Floats) -> Floats:
        return np.array([np.bincount(self.curve, coef * side) for side in self.is_open])

    def bend(self, coef: Floats) -> Floats:
        """How far the slope has changed over the range, and may go on changing."""
        rise = np.bincount(self.curve, coef * self.own_ends.sum(axis=0))
        return 2 * np.abs(self.at_ends(coef) - rise / self.ends.sum(axis=0))


def _residual_doubts(leaves: LeafModels, model: NodeModel, rows: Ints) -> Floats:
    rows = leaves.data.sketch(rows)
    return doubts(leaves.table, leaves.data.targets, model, rows, leaves.scores(model, rows))


def _doubts(leaves: LeafModels, model: NodeModel, rows: Ints) -> Floats:
    """As shares of the slopes."""
    with np.errstate(all="ignore"):
        return _residual_doubts(leaves, model, rows) / np.abs(model.coef[: leaves.terms.n_slopes])


def _ends(models: list[NodeModel]) -> Floats:
    """Minus each low bound, and each high one, so that both sides grow alike."""
    return np.array([(-model.low, model.high) for model in models])


def _widened(ends: Floats, doubt: Floats) -> Floats:
    widths = (method.MOST_DOUBT / np.maximum(doubt, method.LEAST_DOUBT)) ** method.DOUBT_POWER - 1
    return np.where(widths > 0, ends + widths * ends.sum(axis=1, keepdims=True), ends)

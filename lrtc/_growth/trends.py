"""Lets a regressor's slopes go on past the training range, as far as the rows vouch for them."""

from __future__ import annotations

import numpy as np

from .._config import method, tuning
from .._model.tree import Terms
from .._native.team import map_calls
from .._solver.extension import doubts
from .._solver.node_model import NodeModel
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node

_SIDES = np.array([[0], [1]])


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
    outermost = _outermost(leaves.terms)

    def work(node: Node) -> float:
        return min(len(node.rows), tuning.SKETCH_ROWS) * (24 * leaves.terms.n_slopes + 64)

    def doubts_of(nodes: list[Node], coef: Floats) -> Floats:
        own = np.array(map_calls(lambda n: _residual_doubts(leaves, n.model, n.rows), nodes, work))
        return own[:, _SIDES, outermost] + curves.bend(coef)

    with np.errstate(all="ignore"):
        outer = curves.at_ends(slopes)
        size = np.einsum("m,msj->sj", shares, np.abs(outer))
        own = np.einsum("m,msj->sj", shares, doubts_of(ends, slopes))
        doubt = own / size + method.MOST_DOUBT * (1 - shares @ shares)
        if len(ends) > 1:
            shared = root.base.coef[None, : slopes.shape[1]]
            change = np.abs(outer - curves.at_ends(shared)).max(axis=0)
            doubt = np.fmin(doubt, (doubts_of([root], shared)[0] + change) / size)
        widened = _widened(curves.ends[None], doubt)[0][:, curves.curve]
    bounds = np.where(curves.is_open, np.maximum(widened, curves.own_ends), curves.own_ends)
    return -bounds[0], bounds[1]


def _outermost(terms: Terms) -> Ints:
    """Each feature's first slope, and its last."""
    features = terms.feature[: terms.n_slopes]
    distinct = sorted(set(features.tolist()))
    return np.array([features.searchsorted(distinct), features.searchsorted(distinct, "right") - 1])


class _OuterSlopes:
    """Reads rows of coefficients as each feature's slope below and above its range."""

    def __init__(self, terms: Terms, base: NodeModel) -> None:
        self.firsts, lasts = _outermost(terms)
        self.curve = np.arange(len(lasts)).repeat(lasts - self.firsts + 1)
        self.is_open = np.array([terms.start == -np.inf, terms.stop == np.inf])
        self.own_ends = _ends([base])[0]
        self.ends = np.maximum.reduceat(self.own_ends, self.firsts, axis=1)

    def at_ends(self, coef: Floats) -> Floats:
        return np.add.reduceat(coef[:, None] * self.is_open, self.firsts, axis=2)

    def bend(self, coef: Floats) -> Floats:
        """How far the slope has changed over the range, and may go on changing."""
        rise = np.add.reduceat(coef[:, None] * self.own_ends.sum(axis=0), self.firsts, axis=2)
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

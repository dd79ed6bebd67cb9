"""Lets the slopes of a regressor's single leaves go on past the range of their training rows."""

from __future__ import annotations

import numpy as np

from .._config import method
from .._nodes.linear_model import NodeModel
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node


def follows_trends(leaves: LeafModels) -> bool:
    is_dense = leaves.terms.n_slopes > 0 and not leaves.data.cells.is_sparse
    own = leaves.settings
    return own.clip and own.is_adaptive and is_dense and leaves.data.family.classes is None


def trend_widths(doubt: Floats) -> Floats:
    """For how many widths of its range a slope goes on, given its doubt as a share of itself."""
    trust = method.MOST_DOUBT / np.maximum(doubt, method.LEAST_DOUBT)
    return np.fmax(trust**method.DOUBT_POWER - 1, 0)


def confirmed_ranges(
    leaves: LeafModels, nodes: list[Node], models: list[NodeModel]
) -> tuple[Floats, Floats]:
    """The low and high bounds of each leaf's slopes, with shape (n_leaves, n_slopes)."""
    total = sum(node.weight for node in nodes)
    lows, highs = [], []
    with np.errstate(all="ignore"):
        for node, model in zip(nodes, models, strict=True):
            # One of many leaves is more likely a piece of a curve than a line.
            doubt = _doubts(leaves, model, node.rows) + method.MOST_DOUBT * (
                1 - node.weight / total
            )
            reach = np.fmax(trend_widths(doubt) * (model.high - model.low), 0)
            lows.append(model.low - reach[0])
            highs.append(model.high + reach[1])
    return np.fmax(lows, leaves.terms.start), np.fmin(highs, leaves.terms.stop)


def _doubts(leaves: LeafModels, model: NodeModel, rows: Ints) -> Floats:
    """How far the rows under each term's mean, and those over it, leave its slope in doubt.

    A doubt is any slope of the residuals there beyond two standard errors, plus half a standard
    error, which is about that of the whole slope. It is given as a share of the slope.
    """
    data, terms, n = leaves.data, leaves.terms, leaves.terms.n_slopes
    rows = data.sketch(rows)
    weights = np.ones(len(rows)) if data.targets.weights is None else data.targets.weights[rows]
    residuals = data.targets.values[rows] - leaves.scores(model, rows)[:, 0]
    noise = np.average(residuals**2, weights=weights)

    values = data.cells.matrix[rows][:, terms.feature[:n]]
    for feature, codes in terms.special_values.items():
        values[np.isin(values, codes) & (terms.feature[:n] == feature)] = np.nan
    values = np.where(np.isnan(values), terms.fill, values).clip(terms.start, terms.stop)
    values = (values - model.centre[:n]) / model.scale[:n]

    doubts = []
    for is_on_side in values <= 1e-9, values > 1e-9:
        own = weights[:, None] * is_on_side
        centred = values - (own * values).sum(axis=0) / own.sum(axis=0)
        squares = (own * centred**2).sum(axis=0)
        error = np.sqrt(noise / squares)
        bend = np.abs((own * centred * residuals[:, None]).sum(axis=0)) / squares
        doubt = np.maximum(bend - 2 * error, 0) + error / 2
        doubts.append(np.where(squares > 1e-9 * own.sum(axis=0), doubt, np.inf))
    return np.array(doubts) / np.abs(model.coef[:n] * model.scale[:n])

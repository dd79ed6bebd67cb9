"""Decides how far a regressor's slopes go on past the range of their training rows.

A slope's *doubt* is its possible error, as a share of itself. The smaller the doubt, the further
the slope goes on. ``assembly`` calls this for leaves that were fitted by themselves. The joint
model measures its own doubts, and shares ``trend_widths``.
"""

from __future__ import annotations

import numpy as np

from .._config import method
from .._nodes.linear_model import NodeModel
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node


def follows_trends(leaves: LeafModels) -> bool:
    """Return whether these leaves' slopes may go on past their training range."""
    is_dense = leaves.terms.n_slopes > 0 and not leaves.data.cells.is_sparse
    own = leaves.settings
    is_linear = leaves.data.family.stored.scores_in_target_units  # a log link would explode
    return own.clip and own.is_adaptive and is_dense and is_linear


def trend_widths(doubt: Floats) -> Floats:
    """Return for how many widths of its range a slope with this doubt goes on."""
    trust = method.MOST_DOUBT / np.maximum(doubt, method.LEAST_DOUBT)
    return np.fmax(trust**method.DOUBT_POWER - 1, 0)


def trend_ranges(
    leaves: LeafModels, nodes: list[Node], models: list[NodeModel]
) -> tuple[Floats, Floats]:
    """Return the low and the high bounds of the leaves' slopes, each as (n_leaves, n_slopes)."""
    total = sum(node.weight for node in nodes)
    lows, highs = [], []
    with np.errstate(all="ignore"):
        for node, model in zip(nodes, models, strict=True):
            # One of many leaves is more likely a piece of a curve than a line.
            doubt = _doubts(leaves, model, node.rows)
            doubt += method.MOST_DOUBT * (1 - node.weight / total)
            reach = np.fmax(trend_widths(doubt) * (model.high - model.low), 0)
            lows.append(model.low - reach[0])
            highs.append(model.high + reach[1])
    return np.fmax(lows, leaves.terms.start), np.fmin(highs, leaves.terms.stop)


def _doubts(leaves: LeafModels, model: NodeModel, rows: Ints) -> Floats:
    """Return each slope's doubt below and above its term's mean, with shape (2, n_slopes).

    It is any slope of the residuals on that side beyond two standard errors, plus half a standard
    error, which is about that of the whole slope.
    """
    data, terms, n = leaves.data, leaves.terms, leaves.terms.n_slopes
    rows = data.sketch(rows)
    weights = data.weights_of(rows)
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

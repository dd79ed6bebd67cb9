"""Lets a regressor's slopes go on past the training range, as far as they can be trusted."""

from __future__ import annotations

import numpy as np

from ..._config import method
from ..._joint.matrix import TermKind
from ..._model.tree import Terms
from ..._typing import Floats
from ..trends import trend_widths
from .base import JointModel


def with_trends(
    model: JointModel, terms: Terms, low: Floats, high: Floats, coef: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Widen the slopes' ranges ``low`` and ``high``, where they are open.

    ``coef`` has each leaf's coefficients in the units of the fitted target, and ``shares`` its
    share of the rows. The doubt of a feature's outer slope is a share of that slope. It grows with
    the slope's error, with its difference from the mean slope, and with its spread over leaves.
    """
    features, firsts, curve = np.unique(
        terms.feature[: terms.n_slopes], return_index=True, return_inverse=True
    )
    ends = np.array([model.terms.least[features], model.terms.greatest[features]])
    is_open = np.array([terms.start == -np.inf, terms.stop == np.inf])
    with np.errstate(all="ignore"):
        width = ends[1] - ends[0]
        rises = coef[:, : terms.n_slopes] * width[curve]  # over the feature's whole range
        outer = np.add.reduceat(rises[:, None] * is_open, firsts, axis=2)
        mean = np.add.reduceat(rises * ((high - low) / width[curve]), firsts, axis=1)
        typical = np.einsum("m,msj->sj", shares, outer)
        unsteady = 2 * np.abs(outer - mean[:, None]) + np.abs(outer - typical)
        doubt = _errors(model)[features] / 2 + np.einsum("m,msj->sj", shares, unsteady)
        doubt /= np.abs(typical)
        # Splits on the feature make each leaf a piece of a curve.
        split_on = [each.split.feature for each in model.root.walk() if each.children]
        doubt += method.MOST_DOUBT * (1 - shares @ shares) * np.isin(features, split_on)
        reach = np.nan_to_num(trend_widths(doubt) * width).clip(0)
        # A curve goes on for a part of its last piece's length, which is little for a step.
        lengths = np.where(is_open & coef[:, : terms.n_slopes].any(axis=0), high - low, np.inf)
        last = np.minimum(np.minimum.reduceat(lengths, firsts, axis=1), width)
        reach = np.fmax(reach, method.CURVE_REACH * last)
        # A feature with two values has no trend, and the exports know a flag by its range.
        records = model.matrix.terms
        has_line = np.isin(features, records["feature"][records["kind"] == TermKind.LINE])
        reach = np.where(is_open & has_line[curve], reach[:, curve], 0)
        return np.nan_to_num(low - reach[0]), np.nan_to_num(high + reach[1])


def _errors(model: JointModel) -> Floats:
    """By feature, the least standard error of a slope of the base, times the feature's range."""
    own = model.root.coefficients
    records = model.matrix.terms[own["term"]]
    is_ramp = np.isin(records["kind"], (TermKind.LINE, TermKind.TAIL, TermKind.BEND))
    own, records = own[is_ramp], records[is_ramp]
    feature, plain = records["feature"], model.terms
    widths = (plain.greatest - plain.least)[feature] / (records["high"] - records["low"])
    errors = np.full(len(plain.least), np.inf)
    np.minimum.at(
        errors, feature, widths / own["scale"] / np.sqrt(own["curvature"] + 1 / own["slab"])
    )
    return errors

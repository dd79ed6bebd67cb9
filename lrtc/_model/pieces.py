"""Rewrites each curve's overlapping ramps as slopes over disjoint intervals.

The model fits a curve as a sum of ramps, but a reader wants one slope for each interval. The leaf
tables and the feature importances use this form.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._typing import Bools, Floats, Ints
from .records import Distributions
from .regions import interval
from .tree import SLOPE, Equations, Terms, Tree

_NORMAL_QUANTILES = ndtri((np.arange(64) + 0.5) / 64)
# The least variance of a guess, as a share of the squared width, so that any guess can be moved.
_LEAST_VARIANCE = 1e-7
# As a share of the largest knot, so that their squares in that unit stay finite.
_LEAST_UNIT = 1e-100


class _SlopeArrays(NamedTuple):
    """The arrays of some slopes, which lie along the last axis of each."""

    feature: Ints
    start: Floats
    stop: Floats
    fill: Floats
    low: Floats
    high: Floats
    coef: Floats
    centre: Floats
    scale: Floats


def curved_features(terms: Terms) -> list[int]:
    """List the features that have overlapping slopes."""
    feature = terms.feature[: terms.n_slopes]
    overlaps = (feature[1:] == feature[:-1]) & (terms.start[1:] < terms.stop[:-1])
    return np.unique(feature[1:][overlaps]).tolist()


def in_pieces(tree: Tree, distributions: Distributions | None) -> Equations:
    """Return the leaves' equations with disjoint slopes. All scores stay the same, those of missing
    numbers included.

    A leaf stores the mean and standard deviation of its ramps only. Those of the pieces are
    estimated from the training ``distributions``, and then adjusted as little as possible to agree
    with the ramps'.
    """
    leaves, terms, n = tree.leaves, tree.leaves.terms, tree.leaves.terms.n_slopes
    if not (curved := curved_features(terms)):
        return leaves
    per_term = leaves.coef, leaves.centre, leaves.scale
    slopes = terms.feature[:n], terms.start, terms.stop, terms.fill, leaves.low, leaves.high
    parts = []
    for feature in np.unique(terms.feature[:n]).tolist():
        own = np.flatnonzero(terms.feature[:n] == feature)
        ramps = _SlopeArrays._make(each[..., own] for each in (*slopes, *per_term))
        parts.append(
            _recut(ramps, *_values_by_leaf(tree, ramps, distributions))
            if feature in curved
            else ramps
        )
    new = _SlopeArrays(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
    features = np.append(new.feature, terms.feature[n:])
    level = np.append(np.full_like(new.feature, SLOPE), terms.level[n:])
    coef, centre, scale = (
        np.concatenate([first, rest[..., n:]], axis=-1)
        for first, rest in zip((new.coef, new.centre, new.scale), per_term, strict=True)
    )
    recut = Terms(features, level, new.start, new.stop, new.fill, terms.special)
    return Equations(recut, leaves.intercept, coef, centre, scale, new.low, new.high)


def _values_by_leaf(
    tree: Tree, ramps: _SlopeArrays, distributions: Distributions | None
) -> tuple[Floats, Floats]:
    """Return the numbers that a feature's slopes read, and their shares in each leaf.

    The shapes are (n_values,) and (n_leaves, n_values). A model that stored no distributions is
    given a normal one.
    """
    feature = int(ramps.feature[0])
    if distributions is None:
        weight = np.zeros(len(ramps.centre))
        weight[tree.equation[tree.leaf_nodes]] = tree.weight[tree.leaf_nodes] / tree.weight[0]
        mean, spread = _pooled(weight, ramps.centre[:, 0], ramps.scale[:, 0])
        value, share = mean + spread * _NORMAL_QUANTILES, np.ones(len(_NORMAL_QUANTILES))
    else:
        own = slice(*distributions.start[feature : feature + 2])
        value, share = distributions.value[own], distributions.share[own]
    shares = share * (_reached(tree, feature, value) + 1e-15)
    is_gap = np.isnan(value) | np.isin(value, tree.leaves.terms.special_values.get(feature, ()))
    # A refit's rows may have gaps that training lacked, which stand at the mean.
    fill = ramps.centre[0, 0] if np.isnan(ramps.fill[0]) else ramps.fill[0]
    return np.where(is_gap, fill, value), shares / shares.sum(axis=1, keepdims=True)


def pooled_scale(tree: Tree) -> Floats:
    """Return each term's standard deviation over all training rows."""
    leaves, rows = tree.leaves, tree.equation[tree.leaf_nodes]
    weight = tree.weight[tree.leaf_nodes] / tree.weight[0]
    return _pooled(weight, leaves.centre[rows], leaves.scale[rows])[1]


def _pooled(weight: Floats, centre: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Combine the means and standard deviations of groups whose shares of the rows are
    ``weight``.
    """
    mean = centre[0] + weight @ (centre - centre[0])
    return mean, np.hypot.reduce(np.sqrt(weight) * np.hypot(scale, centre - mean).T, axis=-1)


def _reached(tree: Tree, feature: int, value: Floats) -> Bools:
    """Mark the values that the splits on a feature let through to each equation.

    Returns an array of shape (n_equations, n_values).
    """
    passes = np.ones((tree.n_nodes, len(value)), dtype=bool)
    for node, above in enumerate(tree.parent[1:].tolist(), 1):
        passes[node] = passes[above]
        if tree.feature[above] == feature:
            passes[node] &= interval(tree, above, node - tree.first_child[above]).holds(value)
    ends = np.flatnonzero(tree.equation >= 0)
    return passes[ends[np.argsort(tree.equation[ends])]]


def _recut(ramps: _SlopeArrays, value: Floats, shares: Floats) -> _SlopeArrays:
    """Cut one feature's ramps at all their bounds.

    Leaves that have curves all have the same bounds.
    """
    knots = np.unique([ramps.low[0], ramps.high[0]])
    if len(knots) < 2:
        return ramps
    low, high, n_leaves = knots[:-1], knots[1:], len(shares)
    covers = ((ramps.low[0, :, None] <= low) & (high <= ramps.high[0, :, None])).astype(np.float64)
    # From a value in the data and in units of the spread, no shift or scale of it does harm.
    zero = value[shares[0].argmax()].clip(knots[0], knots[-1])
    unit = max(
        ramps.scale.max() or 1.0, _LEAST_UNIT * np.abs(knots[np.isfinite(knots)]).max(initial=0)
    )
    at_zero = np.clip(zero, low, high)
    mean, variance = _moments(
        (knots - zero) / unit,
        (value - zero) / unit,
        shares,
        covers,
        (ramps.centre - np.clip(zero, ramps.low, ramps.high)) / unit,
        (ramps.scale / unit) ** 2,
    )
    return _SlopeArrays(
        ramps.feature[:1].repeat(len(low)),
        np.append(ramps.start.min(), low[1:]),
        np.append(high[:-1], ramps.stop.max()),
        ramps.fill[:1].repeat(len(low)),
        np.tile(low, (n_leaves, 1)),
        np.tile(high, (n_leaves, 1)),
        ramps.coef @ covers,
        at_zero + unit * mean,
        unit * np.sqrt(variance.clip(0)),
    )


def _moments(
    knots: Floats, value: Floats, shares: Floats, covers: Floats, means: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Estimate each piece's mean and variance in each leaf, from the ramps' ``means`` and
    ``variances``.

    ``covers``, of shape (n_ramps, n_pieces), marks the pieces that make up each ramp. Every ramp
    and piece is measured from its value at 0. Both results have shape (n_leaves, n_pieces).
    """
    low, high = knots[:-1], knots[1:]
    at_zero, held = np.clip(0, low, high), value[:, None].clip(low, high)
    least = _LEAST_VARIANCE * (high - low).clip(max=1) ** 2
    guess = shares @ held
    between = np.einsum("mv,mvp->mp", shares, (held - guess[:, None]) ** 2)
    mean = _nearest_with_sums(guess - at_zero, between + least, covers, means)
    # An earlier piece is at its upper bound whenever a later one varies. That gives the covariance.
    above, below = high[:-1] - (at_zero + mean)[:, :-1], (at_zero + mean)[:, 1:] - low[1:]
    earlier = (covers[:, :-1] * above[:, None]).cumsum(axis=-1)
    together = 2 * (earlier * covers[:, 1:] * below[:, None]).sum(axis=-1)
    # A value stands for an interval of numbers, which may vary as far as they have room.
    room = shares @ ((held - low).clip(max=1) * (high - held).clip(max=1))
    return mean, _nearest_with_sums(
        between, room + _LEAST_VARIANCE * least, covers, variances - together
    )


def _nearest_with_sums(guess: Floats, variance: Floats, covers: Floats, sums: Floats) -> Floats:
    """Adjust ``guess`` so that it has these ``sums`` over the ramps, by weighted least squares.

    An item with a larger ``variance`` moves more.
    """
    for deviation in (
        np.sqrt(variance),
        np.ones_like(variance),
    ):  # the second pass removes rounding error
        inverse = np.linalg.pinv(covers * deviation[:, None], rcond=1e-10)
        guess = guess + deviation * np.einsum("mpr,mr->mp", inverse, sums - guess @ covers.T)
    return guess

"""Estimates each feature's training distribution from the tree alone.

Reasons compare a value with that distribution. A model normally stores it in its training record.
For a model without a record, ``reasons.py`` and the SQL export use this estimate.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy.special import ndtri

from .._data.encoding import UNSEEN
from .._model.records import Distributions
from .._model.regions import Condition, Interval, LevelSet
from .._model.tree import MISSING, SLOPE, Equations
from .._model.view import View
from .._typing import Bools, Floats, Ints

# Distances from the mean, in standard deviations, that stand for a bell curve.
_DISTANCES = ndtri(0.5 + (np.arange(8) + 0.5) / 16)
_ROUNDS = 100


def implied_distributions(view: View) -> Distributions:
    """Estimate the values of each feature and their shares of the training rows.

    An equation records the means and spreads of its terms, so the root's plane is tried first, and
    then the leaves. For a feature that has no term, the weights on each side of its splits are
    used.
    """
    tree = view.tree
    limits: dict[int, dict[int, Condition]] = defaultdict(dict)
    for leaf in tree.leaf_nodes.tolist():
        for feature, condition in view.regions.of(leaf).items():
            limits[feature][leaf] = condition
    sources = [_Moments(view, tree.leaves, tree.leaf_nodes, tree.equation)]
    if tree.plane[0] >= 0:
        sources.insert(0, _Moments(view, tree.planes, np.zeros(1, int), tree.plane))
    values = []
    shares = []
    for feature in range(view.encoding.n_features):
        found = (source.distribution(feature, limits[feature]) for source in sources)
        value, share = next(filter(None, found), None) or _from_splits(
            view, feature, limits[feature]
        )
        values.append(value[share > 0])
        shares.append(share[share > 0] / share[share > 0].sum())
    start = np.cumsum([0, *map(len, values)], dtype=np.int32)
    return Distributions(start, np.concatenate(values), np.concatenate(shares))


class _Moments:
    """The means and spreads of the terms in some nodes that together hold every training row."""

    def __init__(self, view: View, equations: Equations, nodes: Ints, index: Ints) -> None:
        self.nodes = nodes
        self.terms = equations.terms
        rows = index[nodes]
        self.weight = view.tree.weight[nodes] / view.tree.weight[nodes].sum()
        self.centre, self.scale = equations.centre[rows], equations.scale[rows]
        self.low, self.high = equations.low[rows], equations.high[rows]
        self.own: dict[int, list[int]] = defaultdict(list)
        for term, feature in enumerate(self.terms.feature.tolist()):
            self.own[feature].append(term)

    def distribution(
        self, feature: int, limits: dict[int, Condition]
    ) -> tuple[Floats, Floats] | None:
        """Return a feature's values and their shares, or None if it has no term.

        ``limits`` holds, by leaf, the condition that the splits above it put on the feature.
        """
        own = np.array(self.own[feature], dtype=int)
        if not len(own):
            return None
        level = self.terms.level[own]
        if level[0] != SLOPE:
            return level.astype(float), self._level_shares(own)
        gaps = self.centre[:, own[level == MISSING]].sum(axis=1).clip(0, 1)
        value, share = self._numbers(own[level == SLOPE], gaps, limits)
        share = share * (self.weight * (1 - gaps))[:, None]
        return np.append(value, np.nan), np.append(share, self.weight @ gaps)

    def _level_shares(self, own: Ints) -> Floats:
        """Compute the share of each level.

        The reference of two levels may have no stored mean, so the smallest share takes the rest.
        """
        shares = self.centre[:, own].clip(0, 1)
        shares[np.arange(len(shares)), shares.argmin(axis=1)] += 1 - shares.sum(axis=1)
        return self.weight @ shares

    def _numbers(
        self, slopes: Ints, gaps: Floats, limits: dict[int, Condition]
    ) -> tuple[Floats, Floats]:
        """Choose pairs of values for each node that lie in its range and have its mean.

        Returns the values and their shares of the node, both of shape (n_nodes, n_values).
        """
        low, high = self.low[:, slopes[0]].copy(), self.high[:, slopes[-1]].copy()
        for i, node in enumerate(self.nodes.tolist()):
            if isinstance(limit := limits.get(node), Interval) and limit.low < limit.high:
                bounds = np.nextafter(limit.low, np.inf), limit.high
                low[i], high[i] = np.clip([low[i], high[i]], *bounds)
        # Clipped to consecutive intervals, the slopes' values sum to the number plus the knots.
        mean = self.centre[:, slopes].sum(axis=1) - self.terms.start[slopes[1:]].sum()
        fill = np.nan_to_num(self.terms.fill[slopes[0]]).clip(low, high)
        mean = (mean + (mean - fill) * gaps / np.maximum(1 - gaps, 1e-9)).clip(low, high)[:, None]
        reach = self.scale[:, slopes].sum(axis=1, keepdims=True) * _DISTANCES
        below, above = (
            np.maximum(mean - reach, low[:, None]),
            np.minimum(mean + reach, high[:, None]),
        )
        upper = np.divide(mean - below, above - below, np.zeros(reach.shape), where=above > below)
        return np.hstack([below, above]), np.hstack([1 - upper, upper]) / len(_DISTANCES)


def _from_splits(view: View, feature: int, limits: dict[int, Condition]) -> tuple[Floats, Floats]:
    """Estimate a feature's values and their relative shares from the weights of the leaves.

    This is Turnbull's estimator: each leaf repeatedly spreads its rows over the values that its
    rule allows, in proportion to their current shares.
    """
    value, allowed = _candidates(view, feature, list(limits.values()))
    weight = view.tree.weight[list(limits)]
    share = np.ones(len(value))
    for _ in range(_ROUNDS if limits else 0):
        share *= weight / np.maximum(allowed @ share, 1e-300) @ allowed
    return value, share


def _candidates(view: View, feature: int, limits: list[Condition]) -> tuple[Floats, Bools]:
    """Choose a value for each way through the splits, and mark those that each limit allows."""
    if (n_levels := view.encoding.n_levels[feature]) >= 0:
        allowed = [each.allowed for each in limits if isinstance(each, LevelSet)]
        return np.arange(n_levels or 1.0, dtype=float) + UNSEEN * (not n_levels), np.array(allowed)
    cuts = np.unique(view.tree.threshold[view.tree.feature == feature])
    cuts = cuts[cuts < np.inf]
    value = np.append(cuts, np.nextafter(cuts[-1], np.inf) if len(cuts) else 0)
    value = np.append(value, [np.nan] * int(view.had_gaps[feature]))
    return value, np.array([each.holds(value) for each in limits if isinstance(each, Interval)])

"""The features' distributions as far as a tree shows them, for a model that stored none."""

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
    """An equation holds its terms' means and spreads, and a split the weight on each side."""
    tree = view.tree
    limits: dict[int, dict[int, Condition]] = defaultdict(dict)
    for leaf in tree.leaf_nodes.tolist():
        for feature, condition in view.regions.of(leaf).items():
            limits[feature][leaf] = condition
    sources = [_Moments(view, tree.leaves, tree.leaf_nodes, tree.equation)]
    if tree.plane[0] >= 0:
        sources.insert(0, _Moments(view, tree.planes, np.zeros(1, int), tree.plane))
    values, shares = [], []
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
    """The equations of some nodes that share all the training rows among them."""

    def __init__(self, view: View, equations: Equations, nodes: Ints, index: Ints) -> None:
        self.nodes, self.terms, rows = nodes, equations.terms, index[nodes]
        self.weight = view.tree.weight[nodes] / view.tree.weight[nodes].sum()
        self.centre, self.scale = equations.centre[rows], equations.scale[rows]
        self.low, self.high = equations.low[rows], equations.high[rows]
        self.own: dict[int, list[int]] = defaultdict(list)
        for term, feature in enumerate(self.terms.feature.tolist()):
            self.own[feature].append(term)

    def distribution(
        self, feature: int, limits: dict[int, Condition]
    ) -> tuple[Floats, Floats] | None:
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
        """The reference of two levels may have no mean of its own."""
        shares = self.centre[:, own].clip(0, 1)
        shares[np.arange(len(shares)), shares.argmin(axis=1)] += 1 - shares.sum(axis=1)
        return self.weight @ shares

    def _numbers(
        self, slopes: Ints, gaps: Floats, limits: dict[int, Condition]
    ) -> tuple[Floats, Floats]:
        """For each node, pairs of values within its range that keep its mean."""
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
    """Turnbull's estimate: each leaf spreads its rows over the values that its rule allows."""
    value, allowed = _candidates(view, feature, list(limits.values()))
    weight, share = view.tree.weight[list(limits)], np.ones(len(value))
    for _ in range(_ROUNDS if limits else 0):
        share *= weight / np.maximum(allowed @ share, 1e-300) @ allowed
    return value, share


def _candidates(view: View, feature: int, limits: list[Condition]) -> tuple[Floats, Bools]:
    """A value for each way through the splits, and which of them each limit allows."""
    if (n_levels := view.encoding.n_levels[feature]) >= 0:
        allowed = [each.allowed for each in limits if isinstance(each, LevelSet)]
        return np.arange(n_levels or 1.0, dtype=float) + UNSEEN * (not n_levels), np.array(allowed)
    cuts = np.unique(view.tree.threshold[view.tree.feature == feature])
    cuts = cuts[cuts < np.inf]
    value = np.append(cuts, np.nextafter(cuts[-1], np.inf) if len(cuts) else 0)
    value = np.append(value, [np.nan] * int(view.had_gaps[feature]))
    return value, np.array([each.holds(value) for each in limits if isinstance(each, Interval)])

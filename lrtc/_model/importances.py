"""Computes ``feature_importances_`` from the fitted tree alone, without any rows."""

from __future__ import annotations

import numpy as np

from .._typing import Floats, Ints
from .pieces import in_pieces
from .records import Distributions
from .terms import stand_ins
from .tree import PLANE, Equations, Tree


def feature_importances(
    tree: Tree,
    n_features: int,
    distributions: Distributions | None = None,
    output: int | None = None,
) -> Floats:
    """Return each feature's share of the importance. The shares sum to 1, or are all 0 if no
    feature is used.

    With constant leaves they are CART's: the gains of each feature's splits. Otherwise a split
    counts by how far it moves the mean score, and a feature in a leaf by the standard deviation
    there of its summed effect. Without ``distributions``, that of a curve is less exact. Of
    several outputs, only ``output`` counts if it is given.
    """
    has_slopes, leaves = len(tree.leaves.terms) > 0, in_pieces(tree, distributions)
    total = np.zeros(n_features)
    outputs = slice(None) if output is None else slice(output, output + 1)
    for node in range(tree.n_nodes):
        if not tree.n_children[node]:
            if has_slopes:
                share = tree.weight[node] / tree.weight[0]
                total += share * _spread(leaves, tree.equation[node], n_features, outputs)
            continue
        size = _movement(tree, node, outputs) if has_slopes else tree.gain[node]
        if tree.feature[node] == PLANE:
            total += size * _shares(_spread(tree.planes, tree.plane[node], n_features))
        else:
            total[tree.feature[node]] += size
    return _shares(total)


def _shares(sizes: Floats) -> Floats:
    return sizes / sizes.sum() if sizes.any() else sizes


def _spread(
    equations: Equations, index: int, n_features: int, outputs: slice = slice(None)
) -> Floats:
    """Return the standard deviation of each feature's effect in one equation, averaged over the
    outputs.
    """
    scale = equations.scale[index].copy()
    scale[equations.terms.n_slopes :] = 1
    total = np.zeros(n_features)
    for coef in equations.coef[index, outputs]:
        if unit := np.abs(coef * scale).max(initial=0):  # keeps the squares finite
            total += unit * np.sqrt(_variance(equations, index, coef / unit, n_features).clip(0))
    return total / len(equations.coef[index, outputs])


def _variance(equations: Equations, index: int, coef: Floats, n_features: int) -> Floats:
    """Return the variance of each feature's effect in equation ``index``, for one output's
    ``coef``.

    The means of the terms give their covariances: at most one of a feature's indicators is 1, and
    its slopes then read ``fill``.
    """
    terms, n = equations.terms, equations.terms.n_slopes
    low, high, centre = equations.low[index], equations.high[index], equations.centre[index]
    sloped, slope, mean, chance = terms.feature[:n], coef[:n], centre[:n], centre[n:].clip(0, 1)
    at_fill = slope * (stand_ins(equations, index)[:n] - mean)
    own = (slope * equations.scale[index, :n]) ** 2
    own += 2 * _with_earlier_slopes(sloped, slope, mean - low, high - mean)
    first, second = (
        np.bincount(terms.feature[n:], chance * coef[n:] ** power, n_features) for power in (1, 2)
    )
    together = first * np.bincount(sloped, at_fill, n_features)
    return np.bincount(sloped, own, n_features) + 2 * together + second - first**2


def _with_earlier_slopes(feature: Ints, coef: Floats, below: Floats, above: Floats) -> Floats:
    """Return the covariance of each slope's effect with that of the same feature's earlier slopes.

    The slopes cover disjoint intervals, so the earlier ones are at their upper bounds whenever a
    later one is above its lower bound. ``below`` and ``above`` are the distances from each slope's
    mean to its bounds.
    """
    follows = np.diff(feature, prepend=-1) == 0
    rise = coef * np.where(np.roll(follows, -1), above, 0)
    earlier = rise.cumsum() - rise
    earlier -= earlier[~follows][(~follows).cumsum() - 1]
    return coef * np.where(follows, below, 0) * earlier


def _movement(tree: Tree, node: int, outputs: slice) -> float:
    """Return how far a split moves the mean score, weighted by the share of all rows in each
    child.
    """
    children = tree.children(node)
    steps = np.abs(tree.mean_score[children] - tree.mean_score[node])[:, outputs].mean(axis=1)
    return float(steps @ (tree.weight[children] / tree.weight[0]))

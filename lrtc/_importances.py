"""How much each feature matters to a fitted tree."""

from __future__ import annotations

import numpy as np

from ._tree import PLANE, Equations, Tree
from ._typing import Floats


def feature_importances(tree: Tree, n_features: int) -> Floats:
    """Shares that sum to 1, or zeros for a model that uses no feature.

    With constant leaves they are CART's: the gains of each feature's splits. Otherwise a split
    counts by how far it moves the mean score, and a leaf's terms by their spread in the leaf.
    """
    has_slopes = len(tree.leaves.terms) > 0
    total = np.zeros(n_features)
    for node in range(tree.n_nodes):
        if not tree.n_children[node]:
            total += _spread(tree.leaves, tree.equation[node], n_features) * (
                tree.weight[node] / tree.weight[0]
            )
            continue
        size = _movement(tree, node) if has_slopes else tree.gain[node]
        if tree.feature[node] == PLANE:
            total += size * _shares(_spread(tree.planes, tree.plane[node], n_features))
        else:
            total[tree.feature[node]] += size
    return _shares(total)


def _shares(sizes: Floats) -> Floats:
    return sizes / sizes.sum() if sizes.any() else sizes


def _spread(equations: Equations, index: int, n_features: int) -> Floats:
    size = np.abs(equations.coef[index] * equations.scale[index]).mean(axis=0)
    return np.bincount(equations.terms.feature, size, n_features).astype(np.float64)


def _movement(tree: Tree, node: int) -> float:
    children = tree.children(node)
    steps = np.abs(tree.mean_score[children] - tree.mean_score[node]).mean(axis=1)
    return float(steps @ (tree.weight[children] / tree.weight[0]))

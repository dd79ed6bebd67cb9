"""Counts the training rows of each class in each bin, for a model that can be a scorecard.

A fit and a refit call this, and keep the result in ``Record.counts``.
"""

from __future__ import annotations

import numpy as np

from .._native.runtime import Cells
from .._typing import Floats, Ints
from .scorer import Output
from .summaries import count_indicators
from .tree import Tree


def sloped_terms(tree: Tree) -> Ints:
    """Return the positions of the slopes that some leaf uses. Points cannot express those."""
    leaves = tree.leaves
    return np.flatnonzero(leaves.coef[:, :, : leaves.terms.n_slopes].any(axis=(0, 1)))


def has_bins(tree: Tree) -> bool:
    """Tell whether the tree can be a scorecard that lists more than each leaf's points."""
    if tree.value.shape[1] != 2 or len(tree.planes.intercept) or len(sloped_terms(tree)):
        return False
    return bool(tree.leaves.coef.any())


def count_bins(tree: Tree, cells: Cells, y: Floats, weights: Floats | None) -> Floats:
    """Sum the weights of the rows for which each indicator holds, by leaf and class.

    ``y`` holds the class codes, 0 or 1. Returns an array of shape (n_equations, n_terms, 2).
    """
    nodes = np.empty(cells.n_rows, np.int32)
    tree.predictor.run(Output.NODES, cells, nodes)
    counts = np.empty((*tree.leaves.centre.shape, 2))
    count_indicators(cells, nodes, tree.equation, tree.leaves.terms, y, weights, counts)
    return counts

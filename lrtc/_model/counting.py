"""The training rows of each class that have each level, for the bins of a scorecard."""

from __future__ import annotations

import numpy as np

from .._native.runtime import Cells
from .._typing import Floats, Ints
from .scorer import Output
from .summaries import count_indicators
from .tree import Tree


def sloped_terms(tree: Tree) -> Ints:
    """The slopes that some leaf uses, which points cannot express."""
    leaves = tree.leaves
    return np.flatnonzero(leaves.coef[:, :, : leaves.terms.n_slopes].any(axis=(0, 1)))


def has_bins(tree: Tree) -> bool:
    """Whether there can be a scorecard, with more on it than each leaf's points."""
    if tree.value.shape[1] != 2 or len(tree.planes.intercept) or len(sloped_terms(tree)):
        return False
    return bool(tree.leaves.coef.any())


def count_bins(tree: Tree, cells: Cells, y: Floats, weights: Floats | None) -> Floats:
    """As ``Record.counts``."""
    nodes = np.empty(cells.n_rows, np.int32)
    tree.predictor.run(Output.NODES, cells, nodes)
    counts = np.empty((*tree.leaves.centre.shape, 2))
    count_indicators(cells, nodes, tree.equation, tree.leaves.terms, y, weights, counts)
    return counts

"""Counts the rows of each leaf, and rewrites a tree so that it describes those rows.

A tree stores each leaf's weight, its rate, and the means of its terms. A refit and a Dask fit
replace these by those of their own rows, before they fit any coefficient.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.pooling import pooled
from .._joint.score_tests import TermSums
from .._model.changes import recentred
from .._model.counting import count_bins, has_bins
from .._model.tree import NEXT_TO_NOTHING, Tree
from .._native.team import map_calls
from .._training.family import TrainingFamily
from .._typing import Floats
from .tree_rows import TreeRows

_ROUNDING = 1e-6  # a deviation under this share of its mean is only rounding error


@dataclass(frozen=True, eq=False)
class LeafStatistics:
    """The totals and moments of each leaf's rows. Those of two tables can be added with ``+``."""

    totals: Floats  # as ``Targets.totals`` gives them
    weight: Floats  # (n_leaves,)
    centre: Floats  # (n_leaves, n_terms) each term's mean
    scale: Floats  # (n_leaves, n_terms) its standard deviation
    n_rows: int
    counts: Floats | None  # of the bins of a binned model, as in ``Record``

    def __add__(self, other: LeafStatistics) -> LeafStatistics:
        weight = self.weight + other.weight
        share = (other.weight / np.maximum(weight, 1e-300))[:, None]
        centre, scale = pooled(share, (self.centre, self.scale), (other.centre, other.scale))
        n_rows = self.n_rows + other.n_rows
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        return LeafStatistics(self.totals + other.totals, weight, centre, scale, n_rows, counts)


def leaf_statistics(rows: TreeRows, with_terms: bool = True) -> LeafStatistics:
    """Return the statistics of these rows. Unless ``with_terms``, the tree's moments are kept."""
    leaves, targets = rows.tree.leaves, rows.data.targets
    totals = np.array([targets.totals(own) for own in rows.rows])
    weight = totals.sum(axis=1) if targets.n_classes else totals[:, 0]
    centre, scale = leaves.centre, leaves.scale
    if with_terms and len(leaves.terms):
        centre, scale = _term_moments(rows)
    tree, cells = rows.tree, rows.data.cells
    counts = count_bins(tree, cells, targets.values, targets.weights) if has_bins(tree) else None
    return LeafStatistics(totals, weight, centre, scale, cells.n_rows, counts)


def _term_moments(rows: TreeRows) -> tuple[Floats, Floats]:
    """Return each term's mean and standard deviation in each leaf, as (n_leaves, n_terms).

    A leaf without rows keeps those that the tree has.
    """
    leaves, columns = rows.tree.leaves, rows.columns(rows.tree, with_class_weights=False)
    every, n_terms = np.arange(columns.matrix.n_terms, dtype=np.int32), len(leaves.terms)
    held = [leaf for leaf, own in enumerate(rows.rows) if len(own)]
    found = map_calls(
        lambda leaf: TermSums(columns.matrix, rows.segment(leaf), every).moments(),
        held,
        lambda leaf: 8 * len(rows.rows[leaf]) * n_terms,
    )
    means, deviations = np.stack(found, axis=1)
    deviations[:, 1:][columns.is_listed & (deviations < _ROUNDING * np.abs(means))[:, 1:]] = 0
    unseen = means[:, columns.unseen] * (columns.unseen > 0) * leaves.centre[held]
    centre, scale = leaves.centre.copy(), leaves.scale.copy()
    centre[held] = means[:, 1 : 1 + n_terms] * columns.unit + columns.at_zero[held] + unseen
    scale[held] = deviations[:, 1 : 1 + n_terms] * columns.unit
    return centre, scale


def with_statistics(
    tree: Tree, statistics: LeafStatistics, family: TrainingFamily, weight_unit: float = 1.0
) -> Tree:
    """Return the tree with the weights, rates and means of the counted rows.

    The equations are centred on the new means, and the intercepts make up for that. Weights are
    multiplied by ``weight_unit``.
    """
    totals, weight = _sums_by_node(tree, statistics.totals), _sums_by_node(tree, statistics.weight)
    value, has_rows = tree.value.copy(), weight > 0
    value[has_rows] = family.constant_fits(totals[has_rows])
    weight = np.maximum(weight, NEXT_TO_NOTHING * weight[0]) * weight_unit
    shares = statistics.weight / statistics.weight.sum()
    tree = recentred(tree, statistics.centre, statistics.scale, shares)
    return replace(tree, weight=weight, value=value)


def _sums_by_node(tree: Tree, by_leaf: Floats) -> Floats:
    """Return, for each node, the sum of ``by_leaf`` over the leaves at and below it."""
    sums = np.zeros((tree.n_nodes, *by_leaf.shape[1:]))
    sums[tree.equation >= 0] = by_leaf
    for depth in range(int(tree.depth.max()), 0, -1):
        level = np.flatnonzero(tree.depth == depth)
        np.add.at(sums, tree.parent[level], sums[level])
    return sums

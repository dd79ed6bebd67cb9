"""What each leaf's rows are like, and the same model described by those rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.pooling import pooled
from .._joint.score_tests import TermSums
from .._model.counting import count_bins, has_bins
from .._model.terms import with_reference_children
from .._model.tree import NEXT_TO_NOTHING, Tree
from .._native.team import map_calls
from .._training.family import Family
from .._typing import Floats
from .tree_rows import TreeRows

_ROUNDING = 1e-6  # of a standard deviation over a mean, if squares are summed about 0


@dataclass(frozen=True, eq=False)
class Census:
    """By leaf. Those of two tables add up to that of both."""

    totals: Floats  # as ``Targets.totals`` gives them
    weight: Floats
    centre: Floats  # of each term
    scale: Floats
    n_rows: int
    counts: Floats | None  # as in ``Record``

    def __add__(self, other: Census) -> Census:
        weight = self.weight + other.weight
        share = (other.weight / np.maximum(weight, 1e-300))[:, None]
        centre, scale = pooled(share, (self.centre, self.scale), (other.centre, other.scale))
        n_rows = self.n_rows + other.n_rows
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        return Census(self.totals + other.totals, weight, centre, scale, n_rows, counts)


def take_census(rows: TreeRows, with_terms: bool = True) -> Census:
    """Unless it is ``with_terms``, the centres and scales are the tree's own."""
    leaves, targets = rows.tree.leaves, rows.data.targets
    totals = np.array([targets.totals(own) for own in rows.rows])
    weight = totals.sum(axis=1) if targets.n_classes else totals[:, 0]
    centre, scale = leaves.centre, leaves.scale
    if with_terms and len(leaves.terms):
        centre, scale = _moments(rows)
    tree, cells = rows.tree, rows.data.cells
    counts = count_bins(tree, cells, targets.values, targets.weights) if has_bins(tree) else None
    return Census(totals, weight, centre, scale, cells.n_rows, counts)


def _moments(rows: TreeRows) -> tuple[Floats, Floats]:
    """Each term's mean and standard deviation in each leaf. A leaf without rows keeps its own."""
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


def described(tree: Tree, census: Census, family: Family, weight_unit: float = 1.0) -> Tree:
    """The same equations, about the means of the counted rows and with their weights and rates."""
    leaves, totals, weight = tree.leaves, by_node(tree, census.totals), by_node(tree, census.weight)
    value, has_rows = tree.value.copy(), weight > 0
    value[has_rows] = family.constant_fits(totals[has_rows])
    weight = np.maximum(weight, NEXT_TO_NOTHING * weight[0]) * weight_unit
    intercept = leaves.intercept + np.einsum(
        "mkj,mj->mk", leaves.coef, census.centre - leaves.centre
    )
    leaves = replace(leaves, intercept=intercept, centre=census.centre, scale=census.scale)
    changes = tree.changes
    if changes:
        shares = census.weight / census.weight.sum()
        centre = census.centre[0] + shares @ (census.centre - census.centre[0])
        intercept = changes.intercept.copy()
        moves = changes.coef * (centre - changes.centre)[changes.term]
        np.add.at(intercept, (changes.node, changes.output), moves)
        intercept = with_reference_children(tree, intercept)
        changes = replace(changes, centre=centre, intercept=intercept)
    return replace(tree, leaves=leaves, changes=changes, weight=weight, value=value)


def by_node(tree: Tree, by_leaf: Floats) -> Floats:
    """Each node's sum over the leaves at and below it."""
    sums = np.zeros((tree.n_nodes, *by_leaf.shape[1:]))
    sums[tree.equation >= 0] = by_leaf
    for depth in range(int(tree.depth.max()), 0, -1):
        level = np.flatnonzero(tree.depth == depth)
        np.add.at(sums, tree.parent[level], sums[level])
    return sums

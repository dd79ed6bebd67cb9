"""What each leaf's rows are like, and the same model described by those rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.pooling import pooled
from .._model.counting import count_bins, has_bins
from .._model.terms import with_reference_children
from .._model.tree import NEXT_TO_NOTHING, Tree
from .._native.team import map_calls
from .._solver.node_model import NodeModel
from .._training.family import Family
from .._typing import Floats
from .leaf_rows import LeafRows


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


def take_census(rows: LeafRows) -> Census:
    leaves, targets, spelling = rows.tree.leaves, rows.data.targets, rows.spelling
    totals = np.array([targets.totals(own) for own in rows.rows])
    weight = totals.sum(axis=1) if targets.n_classes else totals[:, 0]
    centre, scale = leaves.centre.copy(), leaves.scale.copy()
    is_open = spelling.unseen >= 0

    def measure(leaf: int) -> None:
        design, shift = rows.design(leaf)
        found = NodeModel.measuring(design)
        unseen = found.centre[spelling.unseen[is_open]] * centre[leaf, is_open]
        centre[leaf], scale[leaf] = (
            found.centre[spelling.place] + shift,
            found.scale[spelling.place],
        )
        centre[leaf, is_open] += unseen

    if spelling.n_terms:
        map_calls(measure, rows.held, lambda leaf: len(rows.rows[leaf]) * (8 * spelling.n_terms))
    tree, cells = rows.tree, rows.data.cells
    counts = count_bins(tree, cells, targets.values, targets.weights) if has_bins(tree) else None
    return Census(totals, weight, centre, scale, cells.n_rows, counts)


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

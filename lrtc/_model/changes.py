"""Ways to rewrite a tree's ``Changes``, which refits, binning and fits on samples share.

Each function returns a new tree. Its leaf equations follow, because ``Tree.leaves`` is derived.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._typing import Floats
from .tree import Tree


def with_intercepts(tree: Tree, intercept: Floats) -> Tree:
    """Give a tree with a base new intercepts, of shape (n_nodes, n_outputs).

    A child whose intercept was 0 keeps that, so the number of coefficients does not grow. Its
    parent takes the amount and its sibling gives it back, which moves no score.
    """
    is_reference, intercept = tree.changes.intercept == 0, intercept.copy()
    for node in np.flatnonzero(tree.n_children)[::-1].tolist():
        children = tree.children(node)
        if is_reference[children].any():
            first = is_reference[children].argmax(axis=0)
            own = intercept[children.start + first, np.arange(len(first))]
            amount = own * is_reference[children].any(axis=0)
            intercept[children] -= amount
            intercept[node] += amount
    return tree.with_changes(intercept=intercept)


def shifted(tree: Tree, amount: Floats) -> Tree:
    """Add ``amount``, of shape (n_outputs,), to the scores of every row."""
    intercept = tree.changes.intercept.copy()
    intercept[: 1 if tree.has_base else None] += amount
    return tree.with_changes(intercept=intercept)


def recentred(tree: Tree, centre: Floats, scale: Floats, shares: Floats) -> Tree:
    """Write the same equations about the means of other rows.

    ``centre`` and ``scale`` are the terms' means and standard deviations among those rows, with
    shape (n_equations, n_terms). ``shares`` is the share of the rows that each equation scores.
    """
    changes, old_centre = tree.changes, tree.statistics.centre
    tree = replace(tree, statistics=replace(tree.statistics, centre=centre, scale=scale))
    if not tree.has_base:
        moves = np.einsum("mkj,mj->mk", changes.table, centre - old_centre)
        return tree.with_changes(intercept=changes.intercept + moves)
    overall = centre[0] + shares @ (centre - centre[0])
    intercept = changes.intercept + changes.table @ (overall - changes.centre)
    return with_intercepts(tree.with_changes(centre=overall), intercept)

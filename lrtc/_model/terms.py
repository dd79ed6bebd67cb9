"""What a term is worth in a row, and what a level adds to a score."""

from __future__ import annotations

import numpy as np

from .._typing import Bools, Floats, Ints
from .tree import MISSING, SLOPE, Equations, Terms, Tree


def used_terms(equations: Equations) -> Bools:
    return np.asarray(equations.coef.any(axis=(0, 1)))


def term_values(terms: Terms, index: Ints, cells: Floats, low: Floats, high: Floats) -> Floats:
    """``cells`` has a column for each term of ``index``, which holds that term's feature.

    ``low`` and ``high`` bound all the slopes. A gap that has no ``fill`` stays NaN.
    """
    level = terms.level[index]
    values = 1.0 * np.where(level == MISSING, np.isnan(cells), cells == terms.code[index])
    slopes, numbers = index[level == SLOPE], cells[:, level == SLOPE]
    is_gap, features = np.isnan(numbers), terms.feature[slopes]
    for feature in terms.special_values.keys() & features.tolist():
        own = features == feature
        is_gap[:, own] |= np.isin(numbers[:, own], terms.special_values[feature])
    filled = np.where(is_gap, terms.fill[slopes], numbers)
    values[:, level == SLOPE] = filled.clip(low[slopes], high[slopes])
    return values


def stand_ins(equations: Equations, row: int) -> Floats:
    """A slope's value for a missing or special number, and a level's for one never seen."""
    fill = equations.terms.fill.clip(equations.low[row], equations.high[row])
    values = equations.centre[row].copy()
    np.copyto(values[: len(fill)], fill, where=~np.isnan(fill))
    return values


def level_effects(equations: Equations) -> dict[int, Floats]:
    """By categorical feature that matters, what each level adds to the average level's score.

    The effects have shape (n_equations, n_outputs, n_levels). An unseen level adds 0.
    """
    terms, effects = equations.terms, {}
    firsts = np.flatnonzero(terms.level == 0).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(terms)], strict=False):
        coef = equations.coef[:, :, first:stop]
        if coef.any():
            mean = np.einsum("mkj,mj->mk", coef, equations.centre[:, first:stop])
            effects[int(terms.feature[first])] = coef - mean[:, :, None]
    return effects


def change_table(tree: Tree) -> Floats:
    """The coefficients of the base and its changes, with shape (n_nodes, n_outputs, n_terms)."""
    changes = tree.changes
    table = np.zeros((tree.n_nodes, *tree.leaves.coef.shape[1:]))
    table[changes.node, changes.output, changes.term] = changes.coef
    return table


def path_sums(tree: Tree, by_node: Floats) -> Floats:
    """For each leaf, the sum over the nodes on its path."""
    sums = by_node.copy()
    for node, parent in enumerate(tree.parent[1:].tolist(), start=1):
        sums[node] += sums[parent]
    return sums[tree.leaf_nodes]


def with_reference_children(tree: Tree, intercept: Floats) -> Floats:
    """New intercepts for the tree's changes, rewritten so that a child whose own is 0 keeps that.

    Its parent takes the amount and its sibling gives it back, so no score moves.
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
    return intercept

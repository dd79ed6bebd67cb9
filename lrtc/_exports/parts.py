"""Equations as sums of parts, so that an export writes what they share only once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._model.tree import Equations, Terms, Tree
from .._typing import Bools, Floats, Ints

# Products above the first, that cancel to under the second's share, would lose digits that show.
_LARGE_PRODUCT, _CANCELLED = 1e4, 1e-4


@dataclass(frozen=True, eq=False)
class Parts:
    """An equation is its ``own`` part, that part's ``parent``, and so on, plus ``unknown``.

    A part is ``intercept + coef * (value - centre)`` over slopes, and ``coef`` for each indicator
    that holds. A missing number whose fill is NaN takes the centre as its value.
    """

    terms: Terms
    own: Ints  # (n_equations,)
    parent: Ints  # (n_parts,) -1 if there is none
    intercept: Floats  # (n_parts, n_outputs)
    coef: Floats  # (n_parts, n_outputs, n_terms)
    centre: Floats  # (n_parts, n_slopes)
    low: Floats  # (n_parts, n_slopes)
    high: Floats  # (n_parts, n_slopes)
    # By feature, what a value that training never had adds: (n_equations, n_outputs).
    unknown: dict[int, Floats]

    def lineages(self) -> list[list[int]]:
        """Each equation's parts, the oldest first."""
        found: list[list[int]] = []
        for part, parent in enumerate(self.parent.tolist()):
            found.append([*(found[parent] if parent >= 0 else ()), part])
        return [found[part] for part in self.own.tolist()]


def plane_parts(tree: Tree) -> Parts:
    return _whole(tree.planes)


def leaf_parts(tree: Tree) -> Parts:
    """With the class offset."""
    parts = _base_and_changes(tree) if tree.has_base else _whole(tree.leaves)
    offsets = np.outer(parts.parent < 0, tree.class_offset)
    return replace(parts, intercept=parts.intercept + offsets)


def _whole(equations: Equations) -> Parts:
    """No base: each equation is one part."""
    own = np.arange(len(equations.intercept))
    return _parts(equations, equations, own, np.full(len(own), -1))


def _base_and_changes(tree: Tree) -> Parts:
    leaves, ends, coef = tree.leaves, tree.leaf_nodes, tree.changes.table.copy()
    centre, low, high = (
        np.broadcast_to(row, (tree.n_nodes, len(row)))
        for row in (tree.changes.centre, leaves.low[0], leaves.high[0])
    )
    for slope in np.flatnonzero(_cancelling(tree, coef)).tolist():
        coef[:, :, slope] = 0
        coef[ends, :, slope] = leaves.coef[:, :, slope]
    nodes = replace(
        leaves, intercept=tree.changes.intercept, coef=coef, centre=centre, low=low, high=high
    )
    return _parts(leaves, nodes, ends, tree.parent)


def _cancelling(tree: Tree, coef: Floats) -> Bools:
    """The slopes that some leaf's changes undo, and whose value may be far from the centre."""
    leaves, slopes = tree.leaves, slice(tree.leaves.terms.n_slopes)
    sizes = tree.path_sums(np.abs(coef[:, :, slopes]))
    undone = np.where(np.abs(leaves.coef[:, :, slopes]) < _CANCELLED * sizes, sizes, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # a range may be endless
        return undone.max(axis=(0, 1)) * (leaves.high[0] - leaves.low[0]) > _LARGE_PRODUCT


def _parts(sums: Equations, parts: Equations, own: Ints, parent: Ints) -> Parts:
    n = sums.terms.n_slopes
    intercept = parts.intercept - np.einsum("mkj,mj->mk", parts.coef[:, :, n:], parts.centre[:, n:])
    ranges = parts.centre[:, :n], parts.low, parts.high
    unknown = _unknown(sums, parts.centre[own, :n])
    return Parts(sums.terms, own, parent, intercept, parts.coef, *ranges, unknown)


def _unknown(equations: Equations, centre: Floats) -> dict[int, Floats]:
    """What takes a feature from the parts' ``centre``, or from no level, to its mean effect."""
    terms, n, bounds = equations.terms, equations.terms.n_slopes, (equations.low, equations.high)
    shift = equations.centre * (terms.level >= 0)
    moves = equations.centre[:, :n].clip(*bounds) - centre.clip(*bounds)
    shift[:, :n] = np.where(np.isnan(terms.fill), moves, 0)
    effects: dict[int, Floats] = {}
    for term in np.flatnonzero(shift.any(axis=0)).tolist():
        feature, effect = int(terms.feature[term]), equations.coef[..., term] * shift[:, [term]]
        effects[feature] = effects.get(feature, 0) + effect
    return {feature: effect for feature, effect in effects.items() if effect.any()}

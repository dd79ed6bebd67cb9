"""Turns grown nodes into a read-only ``Tree``, as the last step of a fit.

``assemble`` serves the trees that fit each node by itself. The joint model shares ``frozen_tree``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.tree import LEAF, PLANE, STOP, Changes, Equations, Terms, TermStatistics, Tree
from .._training.dataset import has_gap
from .._training.terms import NO_TERMS
from .._training.training_set import TrainingSet
from .._typing import Bools, Floats, Ints
from .leaf_models import LeafModels
from .node import Node
from .split_rule import SplitRule
from .trends import follows_trends, trend_ranges

NO_PLANES = Equations(NO_TERMS, np.empty((0, 1)), np.empty((0, 1, 0)), *np.empty((4, 0, 0)))


def assemble(root: Node, rule: SplitRule, share: float) -> Tree:
    """Build the tree below ``root``, with independent leaves.

    ``share`` of its ancestors' equation is blended into each leaf.
    """
    nodes, leaves = list(root.walk()), rule.leaves
    can_end = [rule.rows_can_stop or not node.children for node in nodes]
    ends = [node for node, is_end in zip(nodes, can_end, strict=True) if is_end]
    changes, statistics = _leaf_equations(ends, leaves, share)
    models = [node.model if is_end else None for node, is_end in zip(nodes, can_end, strict=True)]
    histories = [model.history if model else None for model in models]
    converged = np.array([model.converged if model else True for model in models])
    tree = frozen_tree(
        nodes, rule.data, leaves.terms, changes, statistics, histories, converged, rule.gain_unit
    )
    planes = [node.split for node in nodes if node.children and node.split.feature == PLANE]
    return (
        replace(tree, planes=_planes(planes, rule.plane_terms)) if len(rule.plane_terms) else tree
    )


def frozen_tree(
    nodes: list[Node],
    data: TrainingSet,
    terms: Terms,
    changes: Changes,
    statistics: TermStatistics,
    histories: Sequence[list[tuple[float, float]] | None],
    converged: Bools,
    gain_unit: float = 1.0,
) -> Tree:
    """Build a tree without planes from ``nodes``, which are in breadth-first order.

    ``histories`` gives the solver's steps for each node at which rows can end, and None for the
    others. ``gain_unit`` converts the gains to the user's units.
    """
    family = data.family
    splits = [node.split if node.children else None for node in nodes]
    tables = [split.level_branch if split else None for split in splits]
    history = [(index, *step) for index, steps in enumerate(histories) for step in steps or ()]
    return Tree(
        first_child=_starts([len(node.children) for node in nodes], first=1),
        n_children=np.array([len(node.children) for node in nodes], np.int32),
        feature=np.array([split.feature if split else LEAF for split in splits], np.int32),
        threshold=np.array([split.threshold if split else 0.0 for split in splits]),
        fallback=np.array([_fallback(node, data) for node in nodes], np.int32),
        level_start=_starts([0 if table is None else len(table) for table in tables]),
        level_branch=np.concatenate([np.empty(0, np.int32), *(t for t in tables if t is not None)]),
        plane=_starts([split is not None and split.feature == PLANE for split in splits]),
        equation=_starts([steps is not None for steps in histories]),
        family=family.stored,
        terms=terms,
        changes=changes,
        statistics=statistics,
        planes=NO_PLANES,
        class_offset=family.class_offset,
        weight=in_user_units(np.array([node.weight for node in nodes], np.float64), data),
        value=family.constant_fits(np.array([node.totals for node in nodes])),
        gain=np.array([node.gain if node.children else 0.0 for node in nodes]) * gain_unit,
        is_imposed=np.array([bool(node.children) and node.is_imposed for node in nodes]),
        converged=converged,
        history=np.array(history) * (1, family.loss_unit, family.loss_unit),
        attribute_scores=_attribute_scores(nodes),
    )


def _fallback(node: Node, data: TrainingSet) -> int:
    """Return the branch for missing numbers and unseen levels.

    If no training row at the node had one, it is that of the heavier child. The split's own choice
    is not trusted then, since it may have come from a sample or a fold.
    """
    if not node.children:
        return 0
    split = node.split
    if split.feature == PLANE or split.fallback == STOP or node.is_imposed:
        return split.fallback
    if data.has_gaps[split.feature] and has_gap(data.cells, split.feature, node.rows):
        return split.fallback
    kept, other = node.children[split.fallback], node.children[1 - split.fallback]
    return 1 - split.fallback if other.weight > kept.weight * (1 + 1e-9) else split.fallback


def _starts(sizes: Sequence[int], first: int = 0) -> Ints:
    """Return where each item begins when they are laid end to end; -1 for an empty one."""
    starts = []
    for size in sizes:
        starts.append(first if size else -1)
        first += size
    return np.array(starts, np.int32)


def _stack(items: Sequence[Any], name: str, *shape: int) -> Floats:
    """Stack one attribute of each item into an array of shape (len(items), *shape)."""
    return np.array([getattr(item, name) for item in items], np.float64).reshape(len(items), *shape)


def _leaf_equations(
    nodes: list[Node], leaves: LeafModels, share: float
) -> tuple[Changes, TermStatistics]:
    """Return the coefficients of these nodes in the user's units, and the statistics of their
    terms.
    """
    terms, n_outputs = leaves.terms, leaves.data.targets.n_outputs
    models = [node.blended(share) for node in nodes]
    intercept = _stack(models, "intercept", n_outputs)
    coef = _stack(models, "coef", n_outputs, len(terms))
    centre = _stack(models, "centre", len(terms))
    low, high = (np.array(side) for side in zip(*map(leaves.bounds, models), strict=True))
    if follows_trends(leaves):
        low, high = trend_ranges(leaves, nodes, models)
    # A slope whose input is held to one value does nothing, so readers need not see it.
    coef[:, :, : terms.n_slopes] *= (low < high)[:, None, :]
    coef += 0.0  # which turns -0.0 into 0.0
    intercept, coef = leaves.data.family.units.of_equation(intercept, coef)
    scale = _stack(models, "scale", len(terms))
    return Changes.at_leaves(intercept, coef), TermStatistics(centre, scale, low, high)


def _planes(splits: list[Any], terms: Terms) -> Equations:
    models = [split.model for split in splits]
    return Equations(
        terms,
        _stack(splits, "intercept", 1),
        _stack(models, "coef", 1, len(terms)),
        _stack(models, "centre", len(terms)),
        _stack(models, "scale", len(terms)),
        terms.start[None].repeat(len(splits), axis=0),
        terms.stop[None].repeat(len(splits), axis=0),
    )


def in_user_units(weights: Floats, data: TrainingSet) -> Floats:
    """Undo the scaling of the training weights, and round those that are counts again."""
    weights = weights * data.scale
    whole = np.rint(weights)
    return np.where(np.abs(weights - whole) < 1e-9 * weights, whole, weights)


def _attribute_scores(nodes: list[Node]) -> Floats:
    """Stack a multiway tree's scores of each feature, with NaN for a node that was never
    searched.
    """
    first = nodes[0].attribute_scores
    if first is None:
        return np.empty((len(nodes), 0, 0))
    blank = np.full_like(first, np.nan)
    return np.array([blank if n.attribute_scores is None else n.attribute_scores for n in nodes])

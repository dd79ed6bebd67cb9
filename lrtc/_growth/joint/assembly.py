"""Turns a finished joint model into a ``Tree``, in the user's own units.

This is the last step of a joint fit. The root's coefficients become the base, and the other
segments' become their changes.
"""

from __future__ import annotations

import numpy as np

from ..._joint.solver import Segment, Solver
from ..._model.tree import Changes, TermStatistics, Tree
from ..._typing import Floats
from ..assembly import frozen_tree
from ..node import Node
from .base import JointModel
from .stored import StoredTerms


def assemble(model: JointModel, solver: Solver, criterion: str) -> Tree:
    """Build the tree of a joint model.

    ``solver`` made the last fit, whose history every leaf shares.
    """
    data, segments = model.data, model.root.walk()
    nodes, stored = _as_nodes(model, segments, criterion), StoredTerms(model.terms, segments)
    parents = [index for index, node in enumerate(nodes) for _ in node.children]
    leaves = [index for index, node in enumerate(nodes) if not node.children]
    centres, scales = stored.moments([segments[leaf] for leaf in leaves])
    shares = np.array([nodes[leaf].weight / nodes[0].weight for leaf in leaves])
    halves = centres / 2
    centre = 2 * (halves[0] + shares @ (halves - halves[0]))

    intercept, coef = stored.changes(centre)
    _lift_intercepts(nodes, parents, intercept)
    units = data.family.units
    intercept[1:] *= units.unit
    intercept[0], coef = units.of_equation(intercept[0], coef)
    changes = Changes(True, centre, intercept, coef + 0.0)  # which turns -0.0 into 0.0

    def for_each_leaf(low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return low[None].repeat(len(leaves), axis=0), high[None].repeat(len(leaves), axis=0)

    terms, clips = stored.terms, model.settings.clip
    ranges = (stored.low, stored.high) if clips else (terms.start, terms.stop)
    statistics = TermStatistics(centres, scales, *for_each_leaf(*ranges))
    histories = [None if node.children else solver.history for node in nodes]
    converged = np.array([bool(node.children) or solver.converged for node in nodes])
    tree = frozen_tree(nodes, data, terms, changes, statistics, histories, converged)
    if clips and tree.family.scores_in_target_units:
        slopes = tree.path_sums(coef[:, 0]) / units.unit
        tree = tree.with_ranges(*for_each_leaf(*stored.with_trends(slopes, shares)))
    return tree


def _as_nodes(model: JointModel, segments: list[Segment], criterion: str) -> list[Node]:
    """Return a node for each segment, with its rows and totals.

    A gain is in nats, unless ``criterion`` is one of CART's.
    """
    data = model.data
    nodes: dict[Segment, Node] = {}
    for segment in reversed(segments):
        rows, children = model.matrix.order[segment.rows], [nodes[c] for c in segment.children]
        if children:
            totals = sum((child.totals for child in children[1:]), children[0].totals)
        else:
            totals = data.targets.totals(rows)
        node = nodes[segment] = Node(rows, totals, *data.family.weigh(totals), segment.depth)
        node.split, node.children, node.is_imposed = segment.split, children, segment.is_imposed
        node.gain = max(segment.gain, 0.0)
        if children and criterion != "model":
            before, *after = (data.family.impurity(n.totals, criterion) for n in (node, *children))
            node.gain = (before - sum(after)) * data.family.loss_unit
    return [nodes[segment] for segment in segments]


def _lift_intercepts(nodes: list[Node], parents: list[int], intercept: Floats) -> None:
    """Move the intercept of each heavier child to its parent, in place, so that a split needs only
    one.
    """
    for left in range(len(nodes) - 2, 0, -2):
        heavier = left + (nodes[left + 1].weight > nodes[left].weight * (1 + 1e-9))
        shared = intercept[heavier].copy()
        intercept[parents[left - 1]] += shared
        intercept[left : left + 2] -= shared

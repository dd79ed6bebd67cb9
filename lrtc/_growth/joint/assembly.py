"""Writes a finished joint model as a ``Tree``, in the user's own units."""

from __future__ import annotations

import numpy as np

from ..._joint.solver import Segment, Solver
from ..._model.tree import Changes, Equations, Tree
from ..._typing import Floats
from ..assembly import frozen_tree
from ..node import Node
from .base import JointModel
from .stored import StoredTerms


def assemble(model: JointModel, solver: Solver, criterion: str) -> Tree:
    """``solver`` made the last fit, whose history every leaf shares."""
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
    places = coef.nonzero()
    owner, output, term = (each.astype(np.int32) for each in places)
    changes = Changes(centre, intercept.copy(), owner, output, term, coef[places])

    for child, parent in enumerate(parents, start=1):
        intercept[child] += intercept[parent]
        coef[child] += coef[parent]
    coef = coef.take(leaves, axis=0) + 0.0  # which turns -0.0 into 0.0
    intercept = intercept.take(leaves, axis=0) + (coef * (centres - centre)[:, None]).sum(axis=2)
    low, high = stored.low, stored.high
    if not model.settings.clip:
        low, high = stored.terms.start, stored.terms.stop
    elif data.family.has_dispersion:
        low, high = stored.with_trends(coef[:, 0] / units.unit, shares)
    low, high = (side[None].repeat(len(leaves), axis=0) for side in (low, high))
    equations = Equations(stored.terms, intercept, coef, centres, scales, low, high)
    histories = [None if node.children else solver.history for node in nodes]
    converged = np.array([bool(node.children) or solver.converged for node in nodes])
    return frozen_tree(nodes, data, equations, histories, converged, changes)


def _as_nodes(model: JointModel, segments: list[Segment], criterion: str) -> list[Node]:
    """The segments with their rows and totals. A gain is in nats, or else by CART's criterion."""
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
            node.gain = (before - sum(after)) * data.family.units.squared
    return [nodes[segment] for segment in segments]


def _lift_intercepts(nodes: list[Node], parents: list[int], intercept: Floats) -> None:
    """Move the intercept of each heavier child to its parent, so that a split needs only one."""
    for left in range(len(nodes) - 2, 0, -2):
        heavier = left + (nodes[left + 1].weight > nodes[left].weight * (1 + 1e-9))
        shared = intercept[heavier].copy()
        intercept[parents[left - 1]] += shared
        intercept[left : left + 2] -= shared

"""Writes a grown tree's models as one base and what each node changes in it."""

from __future__ import annotations

import numpy as np

from .._config import method
from .._model.tree import Changes, Equations
from .._native.team import map_calls
from .._solver.node_model import NodeModel
from .._typing import Floats
from .leaf_models import LeafModels
from .node import Node
from .trends import confirmed_range, follows_trends


def base_and_changes(
    nodes: list[Node], leaves: LeafModels, share: float
) -> tuple[Equations, Changes]:
    """``nodes`` are in breadth-first order. ``share`` shrinks the changes."""
    root, ends = nodes[0], [node for node in nodes if not node.children]
    full, base = leaves.base, root.base
    intercept, coef = _changes(nodes, leaves, base, share)
    units = leaves.data.family.units
    intercept[1:] *= units.unit
    intercept[0], coef = units.of_equation(intercept[0], coef)
    node, output, term = (each.astype(np.int32) for each in coef.nonzero())
    changes = Changes(base.centre, intercept.copy(), node, output, term, coef[node, output, term])
    parents = [index for index, node in enumerate(nodes) for _ in node.children]
    for child, parent in enumerate(parents, 1):
        intercept[child] += intercept[parent]
        coef[child] += coef[parent]
    is_end = [not node.children for node in nodes]
    intercept, coef = intercept[is_end], coef[is_end] + 0.0  # which turns -0.0 into 0.0
    if len(ends) == 1:
        measured = [base]
    elif leaves.curves:
        row_work = 8 * full.table.n_slopes + 64
        rows = [end.rows for end in ends]
        measured = map_calls(full.measured, rows, lambda own: len(own) * row_work)
    else:
        measured = [end.model for end in ends]
    centre, scale = (np.array([getattr(m, name) for m in measured]) for name in ("centre", "scale"))
    intercept += np.einsum("mkj,mj->mk", coef, centre - base.centre)
    terms = full.terms
    low, high = (base.low, base.high) if leaves.settings.clip else (terms.start, terms.stop)
    if follows_trends(leaves):
        slopes = coef[:, 0, : terms.n_slopes] / units.unit
        low, high = confirmed_range(leaves, root, ends, slopes)
    low, high = (side[None].repeat(len(ends), axis=0) for side in (low, high))
    return Equations(terms, intercept, coef, centre, scale, low, high), changes


def _changes(
    nodes: list[Node], leaves: LeafModels, base: NodeModel, share: float
) -> tuple[Floats, Floats]:
    """Each node's, on the base's terms and about the base's centre."""
    root, n_outputs = nodes[0], len(base.intercept)
    intercept = np.empty((len(nodes), n_outputs))
    coef = np.zeros((len(nodes), n_outputs, len(base.centre)))
    changing = leaves.curves.changing if leaves.curves else slice(None)
    kept = _kept_shares(nodes, share)
    intercept[0], coef[0] = base.intercept, base.coef.reshape(n_outputs, -1)
    if root.ancestry is not None:  # a wide table's base is shrunk too, toward the class shares
        intercept[0] += (1 - kept[root]) * (root.ancestry.intercept - intercept[0])
        coef[0] *= kept[root]
    if len(nodes) > 1:
        shares = np.array([kept[node] for node in nodes[1:]])[:, None]
        steps, slopes = _steps_from_parents(nodes[1:], root.model.centre)
        intercept[1:], coef[1:, :, changing] = shares * steps, shares[:, None] * slopes
    return intercept, coef


def _steps_from_parents(nodes: list[Node], centre: Floats) -> tuple[Floats, Floats]:
    """What each node adds to its parent's scores at ``centre``, and to its coefficients."""
    pairs = [(node.model, node.parent_model) for node in nodes if node.parent_model is not None]
    steps = np.array([own.step_from(parent) for own, parent in pairs])
    slopes = np.array([own.coef - parent.coef for own, parent in pairs])
    slopes = slopes.reshape(*steps.shape, len(centre))
    distances = centre - np.array([own.centre for own, _ in pairs])
    return steps + np.einsum("mkj,mj->mk", slopes, distances), slopes


def _kept_shares(nodes: list[Node], share: float) -> dict[Node, float]:
    """What a node keeps of its change: what its leaves would, on average, by blending.

    No node keeps more than its parent, so a leaf stays a blend of its ancestors, signs and all.
    """
    lost: dict[Node, float] = {}
    for node in reversed(nodes):
        below = sum(lost[child] * child.weight for child in node.children) / node.weight
        lost[node] = method.ANCESTORS_SHARE * below if node.children else share
    kept = {nodes[0]: 1 - lost[nodes[0]] * (nodes[0].ancestry is not None)}
    for node in nodes:
        for child in node.children:
            kept[child] = min(1 - lost[child], kept[node])
    return kept

"""Turns the arrays of an unpruned multiway tree into a ``Tree``.

Such a tree grows wholly in compiled code and may have very many nodes, so this works on whole
arrays where ``assembly.py`` visits each node.
"""

from __future__ import annotations

import numpy as np

from .._model.tree import Changes, TermStatistics, Tree
from .._splitter import MultiwayNodes
from .._training.terms import NO_TERMS
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints
from .assembly import NO_PLANES, in_user_units

_LEAST_SHARE = 1e-15


def assemble_nodes(
    nodes: MultiwayNodes, totals: Floats, scores: Floats, data: TrainingSet, smoothing: float
) -> Tree:
    """Build the tree.

    ``totals`` has shape (n_nodes, n_classes), and ``scores`` becomes ``Tree.attribute_scores``.
    """
    n = nodes.n_nodes
    n_children, feature = nodes.n_children[:n].copy(), nodes.feature[:n].copy()
    counts = totals.sum(axis=1)
    logits, loss = _constant_models(totals, counts, data.targets.class_weights, smoothing)
    return Tree(
        first_child=_starts(n_children, first=1),
        n_children=n_children,
        feature=feature,
        threshold=nodes.threshold[:n].copy(),
        fallback=nodes.fallback[:n].copy(),
        level_start=_starts(np.maximum(data.encoding.n_levels, 0)[feature] * (n_children > 0)),
        level_branch=nodes.level_branch(),
        plane=np.full(n, -1, np.int32),
        equation=np.arange(n, dtype=np.int32),
        family=data.family.stored,
        terms=NO_TERMS,
        changes=Changes.at_leaves(logits, np.empty((*logits.shape, 0))),
        statistics=TermStatistics(*np.empty((4, n, 0))),
        planes=NO_PLANES,
        class_offset=data.family.class_offset,
        weight=in_user_units(counts, data),
        value=data.family.constant_fits(totals),
        gain=nodes.gain[:n].copy(),
        converged=np.ones(n, bool),
        is_imposed=np.zeros(n, bool),
        history=np.column_stack([np.arange(n), loss, np.zeros(n)]),
        attribute_scores=scores,
    )


def _starts(sizes: Ints, first: int = 0) -> Ints:
    return np.where(sizes > 0, first + sizes.cumsum() - sizes, -1).astype(np.int32)


def _constant_models(
    totals: Floats, counts: Floats, costs: Floats | None, smoothing: float
) -> tuple[Floats, Floats]:
    """Return the logits and the loss that the node solver would give each node, for all nodes at
    once.

    ``counts`` is each node's weight, and ``costs`` holds the class weights, if any.
    """
    present = totals if costs is None else totals * costs
    extra = smoothing if costs is None else smoothing * np.minimum(costs, 1)
    smoothed = present + np.maximum(extra, _LEAST_SHARE * counts[:, None])
    logs = np.log(smoothed)
    loss = np.einsum("ij,ij->i", present, np.log(smoothed.sum(axis=1, keepdims=True)) - logs)
    if totals.shape[1] == 2:
        return logs[:, 1:] - logs[:, :1], loss
    return logs - logs.mean(axis=1, keepdims=True), loss

"""Rewrites a fitted tree with a level for each bin in place of each number.

This is the last step of ``binned=True``, after the bins have been chosen. Nothing is fitted again.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.bins import Bins
from ..._model.changes import with_intercepts
from ..._model.regions import interval
from ..._model.tree import TermStatistics, Tree
from ..._training.terms import NO_TERMS
from ..._training.training_set import TrainingSet
from ..._typing import Bools, Floats, Ints
from .curve import SampledCurve
from .partition import level_weights


class _BinnedFeature(NamedTuple):
    """A feature's curve, with its mean and a training value in each bin, and each leaf's shares of
    the bins.
    """

    curve: SampledCurve
    means: Floats  # (n_shapes, n_levels)
    examples: Floats  # (n_levels,) a training value of each level
    shares: Floats  # (n_leaves, n_levels)


def in_steps(tree: Tree, curves: list[SampledCurve], data: TrainingSet, equation: Ints) -> Tree:
    """Return the tree with a step function for each curve.

    ``data`` is binned already, and ``equation`` gives the leaf equation of each of its rows. A
    bin's value is the mean of the curve, by the same weights in every leaf. So the new score is the
    old one's mean over a cell of bins, and keeps any order that held between all rows.
    """
    bins, shares = data.encoding.bins, _leaf_shares(tree, data, equation)
    steps = {
        each.feature: _steps(each, bins[each.feature], shares[each.feature])
        for each in curves
        if each.feature in bins
    }
    dropped = [each for each in curves if each.feature not in bins]
    write = _changes_in_steps if tree.has_base else _leaves_in_steps
    return _with_level_splits(_with_level_terms(write(tree, steps, dropped), steps), steps)


def _leaf_shares(tree: Tree, data: TrainingSet, equation: Ints) -> dict[int, Floats]:
    """Return, for each binned feature, each leaf's shares of its bins, with shape (n_leaves,
    n_levels).
    """
    features = np.array(list(data.encoding.bins), np.int32)
    if not len(features):
        return {}
    firsts = np.append(0, data.encoding.n_levels[features].cumsum()).astype(np.int32)
    n_leaves = len(tree.leaves.coef)
    weights = level_weights(data.cells, data.targets.weights, equation, n_leaves, features, firsts)
    parts = zip(features.tolist(), np.split(weights, firsts[1:-1], axis=1), strict=True)
    return {j: own / own.sum(axis=1, keepdims=True) for j, own in parts}


def _steps(curve: SampledCurve, bins: Bins, shares: Floats) -> _BinnedFeature:
    starts = curve.starts(bins.edges)
    examples = np.concatenate([curve.numbers[starts], bins.special, [np.nan] * bins.has_missing])
    return _BinnedFeature(curve, curve.means(curve.with_gaps(starts)), examples, shares)


def _leaves_in_steps(
    tree: Tree, steps: dict[int, _BinnedFeature], dropped: list[SampledCurve]
) -> Tree:
    """Convert the coefficients of independent leaves.

    The curves in ``dropped`` have no bins, and join the intercepts.
    """
    table, centre = tree.changes.table, tree.statistics.centre
    intercept = tree.changes.intercept + _means_of(dropped, table, centre)
    blocks = {}
    for j, each in steps.items():
        reached = _reached(tree, each)[tree.leaf_nodes]
        blocks[j], constant = _on_levels(each, table, centre, reached, each.shares)
        intercept += constant
    return tree.with_changes(intercept=intercept, table=_joined(tree, table, blocks))


def _changes_in_steps(
    tree: Tree, steps: dict[int, _BinnedFeature], dropped: list[SampledCurve]
) -> Tree:
    """Convert the coefficients of a base and its changes.

    The curves in ``dropped`` have no bins, and join the intercepts.
    """
    table, old_centre = tree.changes.table, tree.changes.centre[None]
    intercept = tree.changes.intercept + _means_of(dropped, table, old_centre)
    sizes = tree.weight[tree.leaf_nodes] / tree.weight[tree.leaf_nodes].sum()
    blocks, shares = {}, {j: (sizes @ each.shares)[None] for j, each in steps.items()}
    for j, each in steps.items():
        blocks[j], constant = _on_levels(each, table, old_centre, _reached(tree, each), shares[j])
        intercept += constant
    table, centre = _joined(tree, table, blocks) + 0.0, _joined(tree, old_centre, shares)[0]
    return with_intercepts(tree, intercept).with_changes(table=table, centre=centre)


def _means_of(curves: list[SampledCurve], coef: Floats, centre: Floats) -> Floats:
    """Return what these features add to each equation if all their values are in one bin."""
    total = np.zeros(coef.shape[:2])
    for curve in curves:
        mean = curve.means(np.zeros(1, np.intp))[:, 0]
        total += curve.at_origin(coef, centre) + curve.on_shapes(coef) @ mean
    return total


def _on_levels(
    steps: _BinnedFeature, coef: Floats, centre: Floats, reached: Bools, shares: Floats
) -> tuple[Floats, Floats]:
    """Return each equation's coefficients of the bins, and what its intercept gains when they are
    centred on ``shares``.

    The value that most bins share becomes 0, as do the bins that no row can have there.
    """
    values = np.zeros((*coef.shape[:2], reached.shape[1]))
    # Unlike a matrix product, this gives equal levels equal bits.
    for own, mean in zip(steps.curve.on_shapes(coef).transpose(2, 0, 1), steps.means, strict=True):
        values += own[:, :, None] * mean
    n_alike = _count_alike(np.where(reached[:, None], values, np.nan))
    commonest = ((n_alike + shares[:, None] / 2) * reached[:, None]).argmax(axis=-1)
    reference = np.take_along_axis(values, commonest[..., None], axis=-1)
    levels = np.where(reached[:, None], values - reference, 0)
    mean = (levels * shares[:, None]).sum(axis=-1)
    return levels, steps.curve.at_origin(coef, centre) + reference[..., 0] + mean


def _count_alike(values: Floats) -> Ints:
    """Count, for each item, how often its value occurs along the last axis."""
    width, counts = values.shape[-1], np.empty(values.size, np.intp)
    firsts = np.arange(0, values.size, width)[:, None]
    order = (values.reshape(-1, width).argsort() + firsts).ravel()
    ordered = values.ravel()[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[::width] = True
    run = is_new.cumsum()
    counts[order] = np.bincount(run)[run]
    return counts.reshape(values.shape)


def _reached(tree: Tree, steps: _BinnedFeature) -> Bools:
    """Mark the bins that the splits above each node let through, with shape (n_nodes, n_levels)."""
    reached = np.ones((tree.n_nodes, len(steps.examples)), dtype=bool)
    if not len(steps.curve.thresholds):
        return reached
    for node, above in enumerate(tree.parent[1:].tolist(), 1):
        reached[node] = reached[above]
        if tree.feature[above] == steps.curve.feature:
            branch = node - tree.first_child[above]
            reached[node] &= interval(tree, above, branch).holds(steps.examples)
    return reached


def _joined(tree: Tree, old: np.ndarray, blocks: dict[int, np.ndarray]) -> np.ndarray:
    """Join the old level terms and the new ones along the last axis, in order of feature."""
    terms = tree.terms
    kept = terms.level >= 0
    owners = [np.full(block.shape[-1], j) for j, block in blocks.items()]
    order = np.concatenate([terms.feature[kept], *owners]).argsort(kind="stable")
    return np.concatenate([old[..., kept], *blocks.values()], axis=-1).take(order, axis=-1)


def _with_level_terms(tree: Tree, steps: dict[int, _BinnedFeature]) -> Tree:
    """Replace the tree's terms and their statistics with those of the levels and the bins."""
    codes = {j: np.arange(len(each.examples), dtype=np.int32) for j, each in steps.items()}
    owners = {j: np.full_like(own, j) for j, own in codes.items()}
    feature = _joined(tree, tree.terms.feature, owners)
    level = _joined(tree, tree.terms.level, codes)
    shares = {j: each.shares for j, each in steps.items()}
    spreads = {j: np.sqrt(own * (1 - own)) for j, own in shares.items()}
    centre = _joined(tree, tree.statistics.centre, shares)
    scale = _joined(tree, tree.statistics.scale, spreads)
    statistics = TermStatistics(centre, scale, *np.empty((2, len(centre), 0)))
    return replace(
        tree, terms=replace(NO_TERMS, feature=feature, level=level), statistics=statistics
    )


def _with_level_splits(tree: Tree, steps: dict[int, _BinnedFeature]) -> Tree:
    """Replace each split on a number with the split on its bins that sends rows the same way."""
    tables, starts = [np.empty(0, np.int32)], np.full(tree.n_nodes, -1, np.int32)
    old_tables = iter(np.split(tree.level_branch, tree.level_start[tree.level_start > 0]))
    splits = np.flatnonzero(tree.feature >= 0)
    for node in splits.tolist():
        if tree.level_start[node] >= 0:
            tables.append(next(old_tables))
        else:
            examples = steps[tree.feature[node]].examples
            tables.append(interval(tree, node, 1).holds(examples).astype(np.int32))
    starts[splits] = np.cumsum([len(table) for table in tables])[:-1]
    threshold, level_branch = np.zeros(tree.n_nodes), np.concatenate(tables)
    return replace(tree, threshold=threshold, level_start=starts, level_branch=level_branch)

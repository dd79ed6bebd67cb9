"""Chooses a tree's size, and how much of its parent each leaf keeps, on held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._folds import Fold, Folds
from ._grower import Grower
from ._held_out import blended_losses
from ._node import Node
from ._node_model import NodeModel
from ._scorer import Scorer
from ._sorted import split_rows
from ._typing import Floats, Ints

MULTIPLIERS = (np.inf, 3.0, 2.0, 1.5, 1.0, 0.75, 0.5, 0.35, 0.25, 0.15)
SHARES = (0.5, 0.25, 0.0)
WIDE_SHARES = (0.9, 0.75, *SHARES)  # which a root has too, of a model with no slopes
STANDARD_ERRORS = 0.5  # a simpler tree wins if it is this close to the best
PATIENCE = 2  # levels that may fail to improve the held-out loss
# Added to a held-out probability, so that one confident mistake cannot decide the tree's size.
# A rare class gets this share of its own share, or its risks would all be lost under the floor.
FLOOR, FLOOR_PER_SHARE = 0.001, 0.05
LEAST_IMPROVEMENT = 0.001
# A split of noise gains less than this multiple of its charge, at the root and one level down,
# and less than this share of the loss.
CHANCE_MULTIPLES = (0.85, 1.2)
CHANCE_SHARE = 0.18


@dataclass(frozen=True, eq=False)
class Pruning:
    """What cross-validation chose, and the mean held-out loss of every choice."""

    multiplier: float
    share: float
    multipliers: Floats
    shares: Floats
    loss: Floats  # (n_multipliers, n_shares)


def surviving(root: Node, multipliers: Sequence[float]) -> dict[Node, list[bool]]:
    """For each split, whether its subtree gains more than each multiple of its charges."""
    net: dict[Node, list[float]] = {}
    for node in reversed([node for node in root.walk() if node.children]):
        gains = [node.loss_drop - multiplier * node.charge for multiplier in multipliers]
        for child in node.children:
            if child.children:
                gains = [own + max(more, 0) for own, more in zip(gains, net[child], strict=True)]
        net[node] = gains
    return {node: [gain > 0 for gain in gains] for node, gains in net.items()}


def prune(root: Node, multiplier: float) -> None:
    for node, (survives,) in surviving(root, [multiplier]).items():
        if not survives:
            node.children = ()


class HeldOutTree:
    """A fold's tree, with the loss of each held-out row at each node that it reaches."""

    def __init__(self, grower: Grower, fold: Fold, shares: Floats) -> None:
        self.grower, self.shares, self.test = grower, shares, fold.test
        self.root = grower.plant(fold.train)
        targets = grower.data.targets
        self.weights = np.ones(len(fold.test))
        if targets.weights is not None:
            self.weights *= targets.weights[fold.test]
        if targets.class_weights is not None:
            self.weights *= targets.class_weights[targets.values[fold.test].astype(np.intp)]
        self._floors = None
        if targets.n_classes and not grower.leaves.constant:
            class_shares = np.resize(grower.data.class_totals, max(targets.n_classes, 2))
            self._floors = np.minimum(FLOOR, FLOOR_PER_SHARE * class_shares / class_shares.sum())
        self._reached: dict[Node, tuple[Ints, Floats]] = {}
        self._latest = np.empty(len(fold.test))
        self._score(self.root, grower.data.rows[: len(fold.test)])

    def _score(self, node: Node, places: Ints) -> None:
        """``places`` are positions in ``test``."""
        rows = self.test[places]
        own = self._logits(node.model, node, rows)
        above = own
        if len(self.shares) > 1 and node.ancestry is not None:
            above = self._logits(node.ancestry, node, rows)
        targets = self.grower.data.targets
        losses = blended_losses(targets, rows, own, above, self.shares, self._floors)
        self._reached[node] = places, losses
        self._latest[places] = losses[len(self.shares) // 2]

    def _logits(self, model: NodeModel, node: Node, rows: Ints) -> Floats:
        leaves = self.grower.leaves
        low, high = leaves.bounds(node.model)
        scorer = Scorer(leaves.layout, model.intercept, model.coef, model.centre, low, high)
        return scorer.score_rows(leaves.data.cells, rows)

    def score_children(self, node: Node) -> None:
        if not node.children or node not in self._reached:
            return
        places = self._reached[node][0]
        branch = node.split.route(self.grower.data.cells, self.test[places])
        parts = split_rows(places, branch, len(node.children))
        for child, part in zip(node.children, parts, strict=True):
            if len(part):
                self._score(child, part)

    def unpruned_loss(self) -> float:
        return float(self._latest @ self.weights)

    def losses(self, multipliers: Sequence[float]) -> Floats:
        """Each row's loss under each choice, with shape (n_multipliers, n_shares, n_rows)."""
        table = np.empty((len(multipliers), len(self.shares), len(self.test)))
        survives = surviving(self.root, multipliers)
        queue = [(self.root, 0)]
        for node, first in queue:  # the node exists from this multiplier on
            if node not in self._reached:
                continue
            places, losses = self._reached[node]
            splits_from = max(first, survives[node].count(False)) if node.children else len(table)
            last = len(table) if self.grower.rule.rows_can_stop else splits_from
            if first < last:
                table[first:last, :, places] = losses
            if splits_from < len(table):
                queue.extend((child, splits_from) for child in node.children)
        return table


def grow_by_cross_validation(grower: Grower, folds: Folds) -> tuple[Node, Pruning]:
    if folds.keeps_tree:
        root, pruning, _ = _cross_validate(grower, folds)
        prune(root, pruning.multiplier)
        _refit_on_all_rows(grower, root)
        return root, pruning
    root = grower.plant(grower.data.rows)
    frontier: Sequence[Node] = [root]
    needs_folds = any(folds.caution) or grower.leaves.is_wide or grower.max_leaves is not None
    if grower.rule.needs_models and not needs_folds:
        frontier = grower.grow(root, frontier, PATIENCE)
        if _is_plainly_one_leaf(root):
            root.children = ()
            return root, Pruning(np.inf, 0.0, np.empty(0), np.empty(0), np.empty((0, 0)))
    _, pruning, depth = _cross_validate(grower, folds)
    grower.grow(root, frontier, depth if pruning.multiplier < np.inf else 0)
    prune(root, pruning.multiplier)
    return root, pruning


def _is_plainly_one_leaf(root: Node) -> bool:
    """Whether the first splits of all the rows gain no more than splits of noise do."""
    if not root.children:
        return True
    return (
        root.loss_drop < CHANCE_MULTIPLES[0] * root.charge
        and root.loss_drop < CHANCE_SHARE * root.model.loss / root.model.dispersion
        and all(child.loss_drop <= CHANCE_MULTIPLES[1] * child.charge for child in root.children)
    )


def _cross_validate(grower: Grower, folds: Folds) -> tuple[Node, Pruning, int]:
    """The first fold's tree, the choice, and the depth that the folds' trees reached."""
    blends = grower.leaves.pooled and not grower.leaves.has_lasso  # a blend would fill in zeros
    shares = np.array((WIDE_SHARES if grower.leaves.is_wide else SHARES) if blends else (0.0,))
    size = grower.data.cells.n_rows * grower.data.cells.n_columns
    trees = grower.pool.map(
        lambda fold: HeldOutTree(grower, fold, shares), folds.folds, lambda _: size
    )
    if grower.max_leaves is None:
        depth = _deepen_while_useful(grower, trees)
    else:
        depth = grower.max_depth
        for tree in trees:
            grower.grow_best_first(tree.root)
            for node in tree.root.walk():
                tree.score_children(node)
    multipliers = MULTIPLIERS + (() if grower.rule.needs_models else (0.0,))
    pruning = _choose(trees, shares, multipliers, folds)
    pruning.loss[:] *= grower.data.units.squared
    return trees[0].root, pruning, depth


def _deepen_while_useful(grower: Grower, trees: list[HeldOutTree]) -> int:
    """Grow all folds' trees a level at a time. Returns the depth reached."""
    frontier = [(tree, tree.root) for tree in trees]
    best = sum(tree.unpruned_loss() for tree in trees)
    depth = failures = 0
    while frontier and depth < grower.max_depth and failures < PATIENCE:
        grower.deepen([node for _, node in frontier])
        grower.pool.map(
            lambda pair: pair[0].score_children(pair[1]), frontier, lambda pair: len(pair[1].rows)
        )
        frontier = [(tree, child) for tree, node in frontier for child in node.children]
        loss = sum(tree.unpruned_loss() for tree in trees)
        failures = 0 if loss < best * (1 - LEAST_IMPROVEMENT) else failures + 1
        best, depth = min(best, loss), depth + 1
    for _, node in frontier:
        node.columns = node.solver = None
    return depth


def _choose(
    trees: list[HeldOutTree], shares: Floats, multipliers: Sequence[float], folds: Folds
) -> Pruning:
    """The first choice within a fraction of a paired standard error of the best."""
    losses = np.concatenate([tree.losses(multipliers) for tree in trees], axis=2)
    losses = losses.reshape(-1, losses.shape[2])
    weights = np.concatenate([tree.weights for tree in trees])
    total = weights.sum()
    mean = np.einsum("ij,j->i", losses, weights) / total
    best = mean.argmin()
    excess = mean - mean[best]
    losses -= losses[best].copy()
    variance = np.einsum("ij,ij,j->i", losses, losses, weights) / total - excess**2
    margin = STANDARD_ERRORS * np.sqrt(np.maximum(variance, 0) / total)
    if any(folds.caution) and len(trees) > 2:
        errors = np.where(np.arange(len(mean)) < len(shares), *folds.caution)
        margin = np.maximum(margin, errors * _error_between_folds(losses * weights, trees))
    margin += 1e-10 * abs(mean[best])
    row, column = divmod(int((excess <= margin).argmax()), len(shares))
    row = max(row, sum(min(each, 4) > folds.most_multiplier for each in multipliers))
    curve = mean.reshape(len(multipliers), len(shares))
    share = float(shares[column]) if row or trees[0].root.ancestry is not None else 0.0
    return Pruning(float(multipliers[row]), share, np.array(multipliers), shares, curve)


def _error_between_folds(weighted_excess: Floats, trees: list[HeldOutTree]) -> Floats:
    """Periods or sites may disagree far more than their rows' noise explains."""
    sizes = np.array([tree.weights.sum() for tree in trees])
    starts = np.cumsum([0] + [len(tree.test) for tree in trees[:-1]])
    sums = np.add.reduceat(weighted_excess, starts, axis=1)
    deviations = sums - sums.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    return np.sqrt((deviations**2).sum(axis=1) * len(trees) / (len(trees) - 1)) / sizes.sum()


def _refit_on_all_rows(grower: Grower, root: Node) -> None:
    """Keep the splits and the inner models, and refit wherever a row can end."""
    data = grower.data

    def pass_rows_down(node: Node) -> None:
        counted = Node.of_rows(node.rows, data.targets)
        node.totals, node.weight = counted.totals, counted.weight
        node.columns = node.solver = None
        if node.children:
            branch = node.split.route(data.cells, node.rows)
            parts = split_rows(node.rows, branch, len(node.children))
            for child, rows in zip(node.children, parts, strict=True):
                child.rows = rows

    root.rows = data.rows
    level = [root]
    while level:
        grower.pool.map(pass_rows_down, level, grower.size_of)
        level = [child for node in level for child in node.children]
    ends = [node for node in root.walk() if not node.children or grower.rule.rows_can_stop]
    grower.pool.map(grower.fit, ends, grower.size_of)

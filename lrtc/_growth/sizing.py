"""Chooses a tree's size, and how much of its parent each leaf keeps, on held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._config import method
from .._model.records import Pruning
from .._native.team import map_calls
from .._search.sorted import split_rows
from .._solver.held_out import blended_losses
from .._solver.node_model import NodeModel
from .._training.folds import Fold, Folds
from .._typing import Floats, Ints
from .grower import Grower
from .node import Bud, Node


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


class Plan(NamedTuple):
    """How a tree is sized, settled before anything is grown."""

    folds: Folds
    multipliers: Sequence[float]
    shares: Floats
    floors: Floats | None  # of the held-out log loss; None for squared errors
    looks_first: bool  # at two levels of all rows, which may show that no folds are needed

    @classmethod
    def of(cls, grower: Grower, folds: Folds) -> Plan:
        leaves, data, own = grower.leaves, grower.data, grower.leaves.settings
        shares = method.WIDE_SHARES * leaves.is_wide + method.SHARES
        blends = own.is_pooled and not own.l1_ratio  # a blend would fill in the lasso's zeros
        needs_folds = any(folds.caution) or leaves.is_wide or grower.max_leaves is not None
        return cls(
            folds,
            grower.rule.multipliers,
            np.array(shares if blends else (0.0,)),
            None if own.is_constant else data.family.floors(data.totals),
            grower.rule.needs_models and not needs_folds,
        )


class HeldOutTree:
    """A fold's tree, with the loss of each held-out row at each node that it reaches."""

    def __init__(self, grower: Grower, fold: Fold, plan: Plan, root: NodeModel | None) -> None:
        self.grower, self.shares, self._floors, self.test = (
            grower,
            plan.shares,
            plan.floors,
            fold.test,
        )
        self.frontier = [grower.plant(fold.train, root)]
        self.root, targets = self.frontier[0].node, grower.data.targets
        self.weights = np.ones(len(fold.test))
        if targets.weights is not None:
            self.weights *= targets.weights[fold.test]
        if targets.class_weights is not None:
            self.weights *= targets.class_weights[targets.values[fold.test].astype(np.intp)]
        self._reached: dict[Node, tuple[Ints, Floats]] = {}
        self._latest = np.empty(len(fold.test))
        curved = self.root.model.curved
        self._ramps = curved and grower.leaves.ramp_scores(curved, fold.test)
        self._score(self.root, grower.data.rows[: len(fold.test)])

    def _score(self, node: Node, places: Ints) -> None:
        """``places`` are positions in ``test``."""
        rows, leaves = self.test[places], self.grower.leaves
        bounds, cells = leaves.bounds(node.model), leaves.data.cells
        ramps = 0 if self._ramps is None else self._ramps[places]
        own = above = leaves.scorer(node.model, bounds).score_rows(cells, rows) + ramps
        if len(self.shares) > 1 and node.ancestry is not None:
            above = leaves.scorer(node.ancestry, bounds).score_rows(cells, rows) + ramps
        losses = blended_losses(leaves.data.targets, rows, own, above, self.shares, self._floors)
        self._reached[node] = places, losses
        self._latest[places] = losses[len(self.shares) // 2]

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
    plan = Plan.of(grower, folds)
    if folds.keeps_tree:
        shared = grower.leaves.root(grower.data.rows) if grower.leaves.settings.selects else None
        root, pruning, _ = _cross_validate(grower, plan, shared)
        del shared
        prune(root, pruning.multiplier)
        _refit_on_all_rows(grower, root)
        return root, pruning
    frontier: Sequence[Bud] = [grower.plant(grower.data.rows)]
    root = frontier[0].node
    if plan.looks_first:
        frontier = grower.grow(frontier, method.PATIENCE)
        if grower.rule.is_plainly_one_leaf(root):
            root.children = ()
            return root, Pruning(np.inf, 0.0, np.empty(0), np.empty(0), np.empty((0, 0)))
    _, pruning, depth = _cross_validate(grower, plan)
    grower.grow(frontier, depth if pruning.multiplier < np.inf else 0)
    prune(root, pruning.multiplier)
    return root, pruning


def _cross_validate(
    grower: Grower, plan: Plan, root: NodeModel | None = None
) -> tuple[Node, Pruning, int]:
    """The first fold's tree, the choice, and the depth that the folds' trees reached."""
    size = 64 * grower.data.cells.n_rows * grower.data.cells.n_columns
    trees = map_calls(
        lambda fold: HeldOutTree(grower, fold, plan, root), plan.folds.folds, lambda _: size
    )
    if grower.max_leaves is None:
        depth = _deepen_while_useful(grower, trees)
    else:
        depth = grower.max_depth
        for tree in trees:
            tree.frontier = list(grower.grow(tree.frontier, depth))
            for node in tree.root.walk():
                tree.score_children(node)
    pruning = _choose(trees, plan)
    pruning.loss[:] *= grower.data.family.units.squared
    return trees[0].root, pruning, depth


def _deepen_while_useful(grower: Grower, trees: list[HeldOutTree]) -> int:
    """Grow all folds' trees a level at a time. Returns the depth reached."""
    frontier = [tree.frontier.pop() for tree in trees]
    owners = [(tree, tree.root) for tree in trees]
    best = sum(tree.unpruned_loss() for tree in trees)
    depth = failures = 0
    selects = grower.leaves.settings.selects
    least = method.LEAST_SELECTED_IMPROVEMENT if selects else method.LEAST_IMPROVEMENT
    while frontier and depth < grower.max_depth and failures < method.PATIENCE:
        frontier = grower.deepen(frontier)
        map_calls(
            lambda pair: pair[0].score_children(pair[1]),
            owners,
            lambda pair: 64 * len(pair[1].rows),
        )
        owners = [(tree, child) for tree, node in owners for child in node.children]
        loss = sum(tree.unpruned_loss() for tree in trees)
        failures = 0 if loss < best * (1 - least) else failures + 1
        best, depth = min(best, loss), depth + 1
    return depth


def _choose(trees: list[HeldOutTree], plan: Plan) -> Pruning:
    """The first choice within a fraction of a paired standard error of the best."""
    folds, multipliers, shares, *_ = plan
    losses = np.concatenate([tree.losses(multipliers) for tree in trees], axis=2)
    losses = losses.reshape(-1, losses.shape[2])
    weights = np.concatenate([tree.weights for tree in trees])
    total = weights.sum()
    mean = np.einsum("ij,j->i", losses, weights) / total
    cost = mean * _size_factors(trees, plan).repeat(len(shares))
    best = cost.argmin()
    excess = mean - mean[best]
    losses -= losses[best].copy()
    variance = np.einsum("ij,ij,j->i", losses, losses, weights) / total - excess**2
    margin = method.STANDARD_ERRORS * np.sqrt(np.maximum(variance, 0) / total)
    if any(folds.caution) and len(trees) > 2:
        errors = np.where(np.arange(len(mean)) < len(shares), *folds.caution)
        margin = np.maximum(margin, errors * _error_between_folds(losses * weights, trees))
    margin += 1e-10 * abs(mean[best])
    row, column = divmod(int((cost - cost[best] <= margin).argmax()), len(shares))
    row = max(row, sum(min(each, 4) > folds.most_multiplier for each in multipliers))
    curve = mean.reshape(len(multipliers), len(shares))
    share = float(shares[column]) if row or trees[0].root.ancestry is not None else 0.0
    return Pruning(float(multipliers[row]), share, np.array(multipliers), shares, curve)


def _size_factors(trees: list[HeldOutTree], plan: Plan) -> Floats:
    """By multiplier, what the loss is weighed by: a longer model must be that much better."""
    if not trees[0].grower.leaves.settings.selects:
        return np.ones(len(plan.multipliers))
    counts = np.sum([n_coefficients(tree.root, plan.multipliers) for tree in trees], axis=0)
    return (counts / counts[0]) ** method.SIZE_POWER


def n_coefficients(root: Node, multipliers: Sequence[float]) -> Floats:
    """Those of the base and of the changes that each multiplier keeps."""
    counts = np.full(len(multipliers), float(root.n_changes))
    survives, queue = surviving(root, multipliers), [(root, 0)]
    for node, first in queue:
        if node.children:
            first = max(first, survives[node].count(False))
            counts[first:] += sum(child.n_changes for child in node.children)
            queue.extend((child, first) for child in node.children)
    return counts


def _error_between_folds(weighted_excess: Floats, trees: list[HeldOutTree]) -> Floats:
    """Periods or sites may disagree far more than their rows' noise explains."""
    sizes = np.array([tree.weights.sum() for tree in trees])
    starts = np.cumsum([0] + [len(tree.test) for tree in trees[:-1]])
    sums = np.add.reduceat(weighted_excess, starts, axis=1)
    deviations = sums - sums.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    return np.sqrt((deviations**2).sum(axis=1) * len(trees) / (len(trees) - 1)) / sizes.sum()


def _refit_on_all_rows(grower: Grower, root: Node) -> None:
    """Keep the splits, and refit wherever a row can end."""
    data, is_additive = grower.data, grower.leaves.settings.is_additive

    def pass_rows_down(node: Node) -> None:
        counted = Node.of_rows(node.rows, data)
        node.totals, node.weight = counted.totals, counted.weight
        if node.children:
            branch = node.split.route(data.cells, node.rows)
            parts = split_rows(node.rows, branch, len(node.children))
            for child, rows in zip(node.children, parts, strict=True):
                child.rows = rows

    root.rows = data.rows
    level = [root]
    while level:
        map_calls(pass_rows_down, level, grower.size_of)
        if is_additive:  # each node's changes are to its parent as that ends up
            grower.refit(level)
        level = [child for node in level for child in node.children]
    if not is_additive:
        grower.refit(grower.rule.ends(root))

"""Chooses a tree's size, and how much of its parent each leaf keeps, on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._config import method
from .._model.records import Pruning
from .._native.team import map_calls
from .._nodes.linear_model import HeldOut, HeldOutLosses
from .._splitter import split_rows
from .._training.folds import Fold, Folds
from .._typing import Floats, Ints
from .grower import Grower
from .node import Node
from .pruning import first_choices, prune


class Plan(NamedTuple):
    """How a tree is sized, settled before anything is grown."""

    folds: Folds
    multipliers: Sequence[float]
    shares: Floats
    floors: Floats | None  # of the held-out log loss; None for squared errors

    @classmethod
    def of(cls, grower: Grower, folds: Folds) -> Plan:
        data, own = grower.data, grower.leaves.settings
        blends = own.is_pooled and not own.l1_ratio  # a blend would fill in the lasso's zeros
        shares = np.array(method.SHARES if blends else (0.0,))
        floors = None if own.is_constant else data.family.floors(data.totals)
        return cls(folds, grower.rule.multipliers, shares, floors)


class HeldOutTree:
    """A fold's tree, with the loss of each held-out row at each node that it reaches."""

    def __init__(self, grower: Grower, fold: Fold, plan: Plan) -> None:
        self._rule, self._plan, data = grower.rule, plan, grower.data
        self.root, self.frontier = grower.plant(fold.train)
        self.rows = HeldOut(data.cells, data.targets, fold.test, plan.shares, plan.floors)
        self._visits: dict[Node, HeldOutLosses] = {}
        self._score(self.root, data.rows[: len(fold.test)])
        for node in self.root.walk():
            self.score_children(node)

    def _score(self, node: Node, places: Ints) -> None:
        leaves = self._rule.leaves
        bounds, ancestry = leaves.bounds(node.model), node.ancestry
        above = leaves.scorer(ancestry, bounds) if ancestry and len(self._plan.shares) > 1 else None
        self._visits[node] = self.rows.visit(places, leaves.scorer(node.model, bounds), above)

    def score_children(self, node: Node) -> None:
        if node.children and (visit := self._visits.get(node)):
            branch = node.split.route(self._rule.data.cells, visit.rows)
            parts = split_rows(visit.places, branch, len(node.children))
            for child, part in zip(node.children, parts, strict=True):
                if len(part):
                    self._score(child, part)

    @cached_property
    def _first_choices(self) -> dict[Node, int]:
        return first_choices(self.root, self._plan.multipliers)

    @cached_property
    def _spans(self) -> list[tuple[HeldOutLosses, int, int]]:
        """Each visit, and the multipliers under which its rows end there."""
        n_choices, spans = len(self._plan.multipliers), []
        queue = [(self.root, 0)]
        for node, first in queue:
            if visit := self._visits.get(node):
                splits_from = self._first_choices.get(node, n_choices)
                spans.append((visit, first, splits_from))
                if splits_from < n_choices:
                    queue += [(child, splits_from) for child in node.children]
                    if self._rule.rows_can_stop:
                        spans.append((self._stopping(node, visit), splits_from, n_choices))
        return [span for span in spans if span[1] < span[2]]

    def _stopping(self, node: Node, visit: HeldOutLosses) -> HeldOutLosses:
        """The rows that none of a node's branches takes."""
        return visit.part(node.split.route(self._rule.data.cells, visit.rows) < 0)

    def sums(self, reference: int = -1) -> Floats:
        """Of the losses and their squares, by multiplier and share, less those of a reference."""
        return self.rows.add_up(self._spans, len(self._plan.multipliers), reference)


def grow_by_cross_validation(grower: Grower, folds: Folds) -> tuple[Node, Pruning]:
    """Choose a multiplier on the folds, and return the tree of all rows that it leaves.

    If one large fold was enough, its tree is kept, and only the leaves are fitted again.
    """
    root, pruning, depth = _cross_validate(grower, Plan.of(grower, folds))
    if folds.keeps_tree and grower.has_all_segments(root):  # a tiny one may be held out whole
        prune(root, pruning.multiplier)
        _refit_on_all_rows(grower, root)
    else:
        root, frontier = grower.plant(grower.data.rows)
        grower.grow(frontier, depth if pruning.multiplier < np.inf else 0)
        prune(root, pruning.multiplier)
    return root, pruning


def _cross_validate(grower: Grower, plan: Plan) -> tuple[Node, Pruning, int]:
    """The first fold's tree, the choice, and the depth that the folds' trees reached."""
    size = 64 * grower.data.cells.n_rows * grower.data.cells.n_columns
    trees = map_calls(
        lambda fold: HeldOutTree(grower, fold, plan), plan.folds.folds, lambda _: size
    )
    if grower.max_leaves is None:
        depth = _deepen_while_useful(grower, trees)
    else:
        depth = grower.max_depth
        for tree in trees:
            tree.frontier = list(grower.grow(tree.frontier, depth))
            for node in tree.root.walk():
                if not node.is_imposed:
                    tree.score_children(node)
    pruning = _choose(trees, plan)
    pruning.loss[:] *= grower.data.family.units.squared
    return trees[0].root, pruning, depth


def _deepen_while_useful(grower: Grower, trees: list[HeldOutTree]) -> int:
    """Grow all folds' trees a level at a time, while that helps. Returns the depth reached."""
    owners = [(tree, bud.node) for tree in trees for bud in tree.frontier]
    frontier = [tree.frontier.pop(0) for tree, _ in owners]
    best = sum(tree.rows.latest_loss() for tree in trees)
    depth = failures = 0
    while frontier and depth < grower.max_depth and failures < method.PATIENCE:
        frontier = grower.deepen(frontier)
        map_calls(
            lambda pair: pair[0].score_children(pair[1]),
            owners,
            lambda pair: 64 * len(pair[1].rows),
        )
        loss = sum(tree.rows.latest_loss() for tree in trees)
        if loss < best * (1 - method.LEAST_IMPROVEMENT):
            best, failures = loss, 0
        else:
            failures += 1
        owners = [(tree, child) for tree, node in owners for child in node.children]
        depth += 1
    return depth


def _choose(trees: list[HeldOutTree], plan: Plan) -> Pruning:
    """The multiplier and share that held-out rows favour."""
    folds, multipliers, shares, *_ = plan
    sizes = np.array([tree.rows.total_weight for tree in trees])

    def sums(reference: int) -> Floats:
        return np.array([tree.sums(reference) for tree in trees])

    choice, mean = simplest_near_best(sums, sizes, folds.caution, len(shares))
    row, column = divmod(choice, len(shares))
    row = max(row, sum(min(each, 4) > folds.most_multiplier for each in multipliers))
    curve = mean.reshape(len(multipliers), len(shares))
    can_blend = row or any(tree.root.is_imposed for tree in trees)
    share = float(shares[column]) if can_blend else 0.0
    return Pruning(float(multipliers[row]), share, np.array(multipliers), shares, curve)


def simplest_near_best(
    sums: Callable[[int], Floats], sizes: Floats, caution: tuple[float, float], n_unsplit: int
) -> tuple[int, Floats]:
    """The first choice within a fraction of a paired standard error of the best, and all losses.

    ``sums`` gives the sums of the losses and of their squares, less those of one choice or of none
    (-1), with shape (n_folds, 2, n_choices). ``sizes`` are the folds' weights, and the first
    ``n_unsplit`` choices have no splits.
    """
    total = sizes.sum()
    mean = sums(-1)[:, 0].sum(axis=0) / total
    best = int(mean.argmin())
    by_fold = sums(best)
    excess, squares = by_fold.sum(axis=0) / total
    margin = method.STANDARD_ERRORS * np.sqrt(np.maximum(squares - excess**2, 0) / total)
    if any(caution) and len(sizes) > 2:
        errors = np.where(np.arange(len(mean)) < n_unsplit, *caution)
        margin = np.maximum(margin, errors * _error_between_folds(by_fold[:, 0].T, sizes))
    margin += 1e-10 * abs(mean[best])
    return int((mean - mean[best] <= margin).argmax()), mean


def _error_between_folds(excess: Floats, sizes: Floats) -> Floats:
    """Periods or sites may disagree far more than their rows' noise explains."""
    deviations = excess - excess.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    return np.sqrt((deviations**2).sum(axis=1) * len(sizes) / (len(sizes) - 1)) / sizes.sum()


def _refit_on_all_rows(grower: Grower, root: Node) -> None:
    """Keep the splits, and refit wherever a row can end."""
    data = grower.data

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
        level = [child for node in level for child in node.children]
    grower.refit(grower.rule.ends(root))

"""Chooses the size of a tree whose nodes are fitted by themselves, and prunes it.

A subtree stays if it gains more than a *multiplier* times its charges. The user gives that
multiplier, or held-out rows choose it, together with the *share* of each leaf's equation that comes
from its ancestors. ``fitting`` calls ``grow_and_prune``. The joint model has its own pruning, and
shares only ``simplest_near_best``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._config import method
from .._config.settings import SizeSettings
from .._model.records import Pruning
from .._native.team import map_calls
from .._nodes.linear_model import HeldOut, HeldOutLosses
from .._splitter import split_rows
from .._training.folds import Fold, SizingFolds
from .._typing import Floats, Ints
from .grower import Grower
from .node import Node


def grow_and_prune(
    grower: Grower, size: SizeSettings, folds: Callable[[], SizingFolds]
) -> tuple[Node, Pruning | None]:
    """Return the root of a finished tree of all rows, and the held-out losses if they sized it.

    ``folds`` is called only if held-out rows are to choose the size.
    """
    data, pruning = grower.data, None
    if not size.validates:
        root = _grow_on_all_rows(grower, grower.max_depth, size.multiplier)
    elif len(data.rows) > 1 and grower.can_split(Node.of_rows(data.rows, data)):
        plan = _SizingPlan.of(grower, folds())
        root, pruning, depth = _cross_validate(grower, plan)
        # If one large fold was enough, its tree is kept, unless it held a segment out whole.
        if plan.folds.keeps_tree and grower.has_all_segments(root):
            _prune(root, pruning.multiplier)
            _refit_on_all_rows(grower, root)
        else:
            depth = depth if pruning.multiplier < np.inf else 0
            root = _grow_on_all_rows(grower, depth, pruning.multiplier)
    elif grower.segments:
        root, _ = grower.start(data.rows)
    else:
        root = Node.of_rows(data.rows, data)
    grower.fit_missing_models(root)
    return root, pruning


def _grow_on_all_rows(grower: Grower, depth: int, multiplier: float | None) -> Node:
    root, frontier = grower.start(grower.data.rows)
    grower.grow(frontier, depth)
    if multiplier is not None:
        _prune(root, multiplier)
    return root


class _SizingPlan(NamedTuple):
    """The folds, and the multipliers and shares that they choose from."""

    folds: SizingFolds
    multipliers: Sequence[float]
    shares: Floats
    floors: Floats | None  # of the held-out log loss; None for squared errors

    @classmethod
    def of(cls, grower: Grower, folds: SizingFolds) -> _SizingPlan:
        data, own = grower.data, grower.leaves.settings
        blends = own.is_pooled and not own.l1_ratio  # a blend would fill in the lasso's zeros
        shares = np.array(method.SHARES if blends else (0.0,))
        floors = None if own.is_constant else data.family.floors(data.totals)
        return cls(folds, grower.rule.multipliers, shares, floors)


class _FoldTree:
    """The tree of one fold, with the loss of each held-out row at each node that it reaches.

    So the loss under every multiplier can be added up without scoring any row again.
    """

    def __init__(self, grower: Grower, fold: Fold, plan: _SizingPlan) -> None:
        self._rule, self._plan, data = grower.rule, plan, grower.data
        self.root, self.frontier = grower.start(fold.train)
        self.rows = HeldOut(data.cells, data.targets, fold.test, plan.shares, plan.floors)
        self._visits: dict[Node, HeldOutLosses] = {}
        self._score(self.root, data.rows[: len(fold.test)])
        for node in self.root.walk():
            self.score_children(node)

    def _score(self, node: Node, places: Ints) -> None:
        """Record the losses at a node of the held-out rows at these ``places`` in the fold."""
        leaves = self._rule.leaves
        bounds, ancestry = leaves.bounds(node.model), node.ancestry
        above = leaves.scorer(ancestry, bounds) if ancestry and len(self._plan.shares) > 1 else None
        self._visits[node] = self.rows.visit(places, leaves.scorer(node.model, bounds), above)

    def score_children(self, node: Node) -> None:
        """Pass a node's held-out rows on to its children, and record their losses there."""
        if node.children and (visit := self._visits.get(node)):
            branch = node.split.route(self._rule.data.cells, visit.rows)
            parts = split_rows(visit.places, branch, len(node.children))
            for child, part in zip(node.children, parts, strict=True):
                if len(part):
                    self._score(child, part)

    @cached_property
    def _kept_from(self) -> dict[Node, int]:
        return _first_keeping_multipliers(self.root, self._plan.multipliers)

    @cached_property
    def _spans(self) -> list[tuple[HeldOutLosses, int, int]]:
        """Each set of rows at a node, with the range of multipliers under which they end there."""
        n_choices, spans = len(self._plan.multipliers), []
        queue = [(self.root, 0)]
        for node, first in queue:
            if visit := self._visits.get(node):
                splits_from = self._kept_from.get(node, n_choices)
                spans.append((visit, first, splits_from))
                if splits_from < n_choices:
                    queue += [(child, splits_from) for child in node.children]
                    if self._rule.rows_can_stop:
                        spans.append((self._stopping(node, visit), splits_from, n_choices))
        return [span for span in spans if span[1] < span[2]]

    def _stopping(self, node: Node, visit: HeldOutLosses) -> HeldOutLosses:
        """Return the held-out rows that none of a node's branches takes."""
        return visit.part(node.split.route(self._rule.data.cells, visit.rows) < 0)

    def sums(self, reference: int = -1) -> Floats:
        """Return the sums of the losses and of their squares, with shape (2, n_choices).

        A choice is a multiplier and a share. Each row's loss under the choice ``reference`` is
        subtracted first, unless that is -1.
        """
        return self.rows.add_up(self._spans, len(self._plan.multipliers), reference)


def _cross_validate(grower: Grower, plan: _SizingPlan) -> tuple[Node, Pruning, int]:
    """Grow a tree in each fold. Return the first one's root, the choice, and the depth reached."""
    size = 64 * grower.data.cells.n_rows * grower.data.cells.n_columns
    trees = map_calls(lambda fold: _FoldTree(grower, fold, plan), plan.folds.folds, lambda _: size)
    if grower.max_leaves is None:
        depth = _grow_while_useful(grower, trees)
    else:
        depth = grower.max_depth
        for tree in trees:
            tree.frontier = list(grower.grow(tree.frontier, depth))
            for node in tree.root.walk():
                if not node.is_imposed:
                    tree.score_children(node)
    pruning = _choose_size(trees, plan)
    pruning.loss[:] *= grower.data.family.loss_unit
    return trees[0].root, pruning, depth


def _grow_while_useful(grower: Grower, trees: list[_FoldTree]) -> int:
    """Grow all folds' trees a level at a time, while that helps. Return the depth reached."""
    owners = [(tree, opened.node) for tree in trees for opened in tree.frontier]
    frontier = [tree.frontier.pop(0) for tree, _ in owners]
    best = sum(tree.rows.latest_loss() for tree in trees)
    depth = failures = 0
    while frontier and depth < grower.max_depth and failures < method.PATIENCE:
        frontier = grower.grow_level(frontier)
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


def _choose_size(trees: list[_FoldTree], plan: _SizingPlan) -> Pruning:
    """Return the multiplier and the share that the held-out rows favour, with all losses."""
    folds, multipliers, shares, *_ = plan
    sizes = np.array([tree.rows.total_weight for tree in trees])

    def sums(reference: int) -> Floats:
        return np.array([tree.sums(reference) for tree in trees])

    choice, mean = simplest_near_best(sums, sizes, folds.fold_errors, len(shares))
    row, column = divmod(choice, len(shares))
    # A tiny table may not choose a multiplier above its cap.
    row = max(row, sum(min(each, 4) > folds.most_multiplier for each in multipliers))
    curve = mean.reshape(len(multipliers), len(shares))
    can_blend = row or any(tree.root.is_imposed for tree in trees)
    share = float(shares[column]) if can_blend else 0.0
    return Pruning(float(multipliers[row]), share, np.array(multipliers), shares, curve)


def simplest_near_best(
    sums: Callable[[int], Floats], sizes: Floats, fold_errors: tuple[float, float], n_unsplit: int
) -> tuple[int, Floats]:
    """Return the first choice that is nearly as good as the best, and each choice's mean loss.

    Choices are ordered from the simplest, and the first ``n_unsplit`` have no splits. "Nearly" is a
    fraction of a paired standard error between rows, or ``fold_errors`` standard errors between
    folds.

    ``sums`` returns the sums of the losses and of their squares, less those of one choice or of
    none (-1), with shape (n_folds, 2, n_choices). ``sizes`` are the folds' weights.
    """
    total = sizes.sum()
    mean = sums(-1)[:, 0].sum(axis=0) / total
    best = int(mean.argmin())
    by_fold = sums(best)
    excess, squares = by_fold.sum(axis=0) / total
    margin = method.STANDARD_ERRORS * np.sqrt(np.maximum(squares - excess**2, 0) / total)
    if any(fold_errors) and len(sizes) > 2:
        errors = np.where(np.arange(len(mean)) < n_unsplit, *fold_errors)
        margin = np.maximum(margin, errors * _error_between_folds(by_fold[:, 0].T, sizes))
    margin += 1e-10 * abs(mean[best])
    return int((mean - mean[best] <= margin).argmax()), mean


def _error_between_folds(excess: Floats, sizes: Floats) -> Floats:
    """Return the standard error of each choice's ``excess`` loss, from its spread over folds.

    Periods or sites may disagree far more than the noise of their rows explains.
    """
    deviations = excess - excess.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    return np.sqrt((deviations**2).sum(axis=1) * len(sizes) / (len(sizes) - 1)) / sizes.sum()


def _refit_on_all_rows(grower: Grower, root: Node) -> None:
    """Pass all rows down a fold's tree, and refit each node at which a row can end."""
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
        map_calls(pass_rows_down, level, grower.work_of)
        level = [child for node in level for child in node.children]
    grower.refit(grower.rule.ends(root))


def _first_keeping_multipliers(root: Node, multipliers: Sequence[float]) -> dict[Node, int]:
    """Return, for each split, the index of the first descending multiplier that keeps it.

    A split stays if its subtree gains more than that multiple of its charges, and its parent stays.
    An imposed split always stays. Splits that no multiplier keeps are left out.
    """
    splits = [node for node in root.walk() if node.children]
    if not splits:
        return {}
    index = {node: i for i, node in enumerate(splits)}
    gains = np.array([(node.loss_drop, node.charge) for node in splits])
    with np.errstate(invalid="ignore"):  # no charge, times infinity
        net = np.fmax(gains[:, :1] - gains[:, 1:] * np.array(multipliers), -np.inf)
    net[[node.is_imposed for node in splits]] = np.inf
    parents = np.array([index[node] for node in splits for c in node.children if c.children], int)
    ends = np.searchsorted([node.depth for node in splits], range(root.depth, splits[-1].depth + 2))
    levels = list(pairwise(ends[1:].tolist()))
    # From the bottom up, each split is credited with the subtrees below it that pay.
    for start, end in reversed(levels):
        np.add.at(net, parents[start - 1 : end - 1], np.maximum(net[start:end], 0))
    # From the top down, no split is kept sooner than its parent.
    first = (net <= 0).sum(axis=1)
    for start, end in levels:
        first[start:end] = np.maximum(first[start:end], first[parents[start - 1 : end - 1]])
    return {n: i for n, i in zip(splits, first.tolist(), strict=True) if i < len(multipliers)}


def _prune(root: Node, multiplier: float) -> None:
    """Remove, in place, the splits that ``multiplier`` does not keep."""
    kept = _first_keeping_multipliers(root, [multiplier])
    for node in root.walk():
        if node not in kept:
            node.children = ()

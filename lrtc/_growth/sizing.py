"""Chooses a tree's size, and how much of its parent each leaf keeps, on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._config import method
from .._model.records import Pruning
from .._native.team import map_calls
from .._search.parting import split_rows
from .._solver.held_out import HeldOut, Visit
from .._solver.node_model import NodeModel
from .._training.folds import Fold, Folds
from .._typing import Floats, Ints
from .grower import Grower
from .node import Bud, Node
from .pruning import first_choices, prune


class Plan(NamedTuple):
    """How a tree is sized, settled before anything is grown."""

    folds: Folds
    multipliers: Sequence[float]
    shares: Floats
    floors: Floats | None  # of the held-out log loss; None for squared errors
    counts_size: bool  # whether coefficients weigh against the loss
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
            own.selects,
            grower.rule.needs_models and not needs_folds and not grower.segments,
        )


class HeldOutTree:
    """A fold's tree, with the loss of each held-out row at each node that it reaches."""

    def __init__(self, grower: Grower, fold: Fold, plan: Plan, root: NodeModel | None) -> None:
        self._rule, self._plan, data = grower.rule, plan, grower.data
        self.root, self.frontier = grower.plant(fold.train, root)
        curved = self.root.model.curved
        ramps = grower.leaves.ramp_scores(curved, fold.test) if curved else None
        self.rows = HeldOut(data.cells, data.targets, fold.test, ramps, plan.shares, plan.floors)
        self._visits: dict[Node, Visit] = {}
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
    def _spans(self) -> list[tuple[Visit, int, int]]:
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

    def _stopping(self, node: Node, visit: Visit) -> Visit:
        """The rows that none of a node's branches takes."""
        return visit.part(node.split.route(self._rule.data.cells, visit.rows) < 0)

    def sums(self, reference: int = -1) -> Floats:
        """Of the losses and their squares, by multiplier and share, less those of a reference."""
        return self.rows.add_up(self._spans, len(self._plan.multipliers), reference)

    def n_coefficients(self) -> Floats:
        """Those of the base and of the changes that each multiplier keeps."""
        added = [self.root.n_changes] + [0] * (len(self._plan.multipliers) - 1)
        for node, first in self._first_choices.items():
            for child in node.children:
                added[first] += child.n_changes
        return np.cumsum(added, dtype=np.float64)


class WholeTree:
    """The tree of all rows, grown as deep as it is asked to be."""

    def __init__(self, grower: Grower) -> None:
        self._grower = grower
        self._frontier: Sequence[Bud]
        self.root, self._frontier = grower.plant(grower.data.rows)

    def grow(self, depth: int) -> None:
        self._frontier = self._grower.grow(self._frontier, depth)

    def sized(self, pruning: Pruning, depth: int) -> Node:
        self.grow(depth if pruning.multiplier < np.inf else 0)
        prune(self.root, pruning.multiplier)
        return self.root

    def has_evidence_at(self, depth: int) -> bool:
        """Whether some split of a node at that depth gains more than splits of noise do."""
        self.grow(depth + 1)
        level = (node for node in self.root.walk() if node.depth == depth and node.children)
        return any(node.loss_drop > method.CHANCE_MULTIPLES[1] * node.charge for node in level)


def grow_by_cross_validation(grower: Grower, folds: Folds) -> tuple[Node, Pruning]:
    plan = Plan.of(grower, folds)
    if folds.keeps_tree:
        shared = _root_to_share(grower)
        root, pruning, depth = _cross_validate(grower, plan, shared)
        if not grower.has_all_segments(root):  # a tiny one was held out whole
            return WholeTree(grower).sized(pruning, depth), pruning
        prune(root, pruning.multiplier)
        _refit_on_all_rows(grower, root, grower.leaves.settings.is_additive and shared is None)
        return root, pruning
    whole = WholeTree(grower)
    root = whole.root
    if plan.looks_first:
        whole.grow(method.PATIENCE)
        if grower.rule.is_plainly_one_leaf(root):
            root.children = ()
            return root, Pruning(np.inf, 0.0, np.empty(0), np.empty(0), np.empty((0, 0)))
    scout = whole if plan.looks_first else None
    _, pruning, depth = _cross_validate(grower, plan, scout=scout)
    return whole.sized(pruning, depth), pruning


def _root_to_share(grower: Grower) -> NodeModel | None:
    """The root of all rows, if it has learnt too little of any fold to flatter itself there."""
    if not grower.leaves.is_narrow or grower.leaves.is_wide:
        return None
    model = grower.leaves.base.fit_root(grower.data.rows)
    is_modest = model.dof * model.dispersion < method.SHARED_OPTIMISM * model.loss
    return grower.leaves.root(grower.data.rows) if is_modest else None


def _cross_validate(
    grower: Grower, plan: Plan, root: NodeModel | None = None, scout: WholeTree | None = None
) -> tuple[Node, Pruning, int]:
    """The first fold's tree, the choice, and the depth that the folds' trees reached."""
    size = 64 * grower.data.cells.n_rows * grower.data.cells.n_columns
    trees = map_calls(
        lambda fold: HeldOutTree(grower, fold, plan, root), plan.folds.folds, lambda _: size
    )
    if grower.max_leaves is None:
        depth = _deepen_while_useful(grower, trees, scout)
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


def _deepen_while_useful(grower: Grower, trees: list[HeldOutTree], scout: WholeTree | None) -> int:
    """Grow all folds' trees a level at a time. Returns the depth reached.

    After a level that failed, a ``scout`` says whether the next is worth growing in every fold.
    """
    owners = [(tree, bud.node) for tree in trees for bud in tree.frontier]
    frontier = [tree.frontier.pop(0) for tree, _ in owners]
    best = loss = sum(tree.rows.latest_loss() for tree in trees)
    depth = failures = 0
    selects = grower.leaves.settings.selects
    least = method.LEAST_SELECTED_IMPROVEMENT if selects else method.LEAST_IMPROVEMENT
    while frontier and depth < grower.max_depth and failures < method.PATIENCE:
        if failures and scout and not scout.has_evidence_at(depth):
            break
        frontier = grower.deepen(frontier)
        map_calls(
            lambda pair: pair[0].score_children(pair[1]),
            owners,
            lambda pair: 64 * len(pair[1].rows),
        )
        loss, before = sum(tree.rows.latest_loss() for tree in trees), loss
        if loss < best * (1 - least):
            best, failures = loss, 0
        elif not (selects and loss < before and any(_is_beyond_doubt(n) for _, n in owners)):
            failures += 1
        owners = [(tree, child) for tree, node in owners for child in node.children]
        depth += 1
    return depth


def _is_beyond_doubt(node: Node) -> bool:
    """Such a split may gain little, as at the tail of a chessboard, yet more is there to find."""
    return bool(node.children) and node.loss_drop > method.CLEAR_MULTIPLE * node.charge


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
    can_blend = row or any(t.root.is_imposed or t.root.ancestry is not None for t in trees)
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


def _refit_on_all_rows(grower: Grower, root: Node, from_the_top: bool) -> None:
    """Keep the splits, and refit wherever a row can end. If a base moves, so must all changes."""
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
        if from_the_top:
            grower.refit(level)
        level = [child for node in level for child in node.children]
    if not from_the_top:
        ends = grower.rule.ends(root)
        map_calls(
            lambda end: grower.leaves.rewind(end.parent_model, end.rows), ends, grower.size_of
        )
        grower.refit(ends)

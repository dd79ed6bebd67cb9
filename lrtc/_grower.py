"""Grows a tree of any kind: a split rule says where to cut, and leaf models score the parts."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ._leaf_models import LeafModels
from ._limits import MAX_DEPTH
from ._node import Node
from ._sorted import split_rows
from ._split_rule import Proposal, SplitRule, luck_of_levels
from ._threads import Pool
from ._typing import Ints

# Of the equation that a leaf is blended with, the share that comes from above its parent.
ANCESTORS_SHARE = 0.5

# Up to this many values, a node's design is kept from its fit for its split search.
_CELLS_WORTH_KEEPING = 4_000_000


class Grower:
    """``params`` is the estimator."""

    def __init__(
        self,
        rule: SplitRule,
        leaves: LeafModels,
        params: Any,
        pool: Pool,
        on_level: Callable[[], object],
    ) -> None:
        self._on_level = on_level
        self.rule, self.leaves, self.pool, self.data = rule, leaves, pool, leaves.data
        self.max_depth = MAX_DEPTH if params.max_depth is None else params.max_depth
        self.max_leaves = params.max_leaf_nodes
        least_to_split = self.data.minimum_weight(params.min_samples_split, trivial=2)
        self._least_to_split = max(least_to_split, 2 * rule.min_leaf) * (1 - 1e-12)
        self._least_gain = params.min_impurity_decrease
        if not rule.needs_models:
            self._least_gain = self._least_gain / self.data.units.squared
        self._fits_every_node = rule.needs_models or leaves.pooled or params.prune is not None
        self._width = 8 + self.data.cells.n_columns + leaves.table.n_slopes
        size = self.data.cells.n_rows * (self._width + self.data.targets.n_outputs)
        self._keeps_solvers = rule.needs_models and size < _CELLS_WORTH_KEEPING

    def plant(self, rows: Ints) -> Node:
        root = Node.of_rows(rows, self.data.targets)
        if self._fits_every_node:
            root.model = self.leaves.head_start(rows)  # type: ignore[assignment]
            self.fit(root)
        if self.leaves.is_wide:
            root.ancestry = self.leaves.flat_model(rows)
        return root

    def grow(self, root: Node, frontier: Sequence[Node], max_depth: int) -> Sequence[Node]:
        """Go on growing from the frontier, and return the new one."""
        if self.max_leaves is not None:
            if max_depth:
                self.grow_best_first(root)
            return ()
        while frontier and frontier[0].depth < max_depth:
            frontier = self.deepen(frontier)
        return frontier

    def deepen(self, frontier: Sequence[Node]) -> list[Node]:
        """Split the nodes that are worth it, and return their children."""
        nodes = [node for node in frontier if self.can_split(node)]
        self.pool.map(self._split, nodes, self.size_of)
        children = [child for node in nodes for child in node.children]
        if self._fits_every_node:
            self.pool.map(self.fit, children, self.size_of)
        for node in nodes:
            if node.children and not self._is_worth_keeping(node):
                node.children = ()
        self._on_level()
        return [child for node in nodes for child in node.children]

    def grow_best_first(self, root: Node) -> None:
        """Take the splits that gain most until the leaves run out."""
        waiting: list[tuple[float, int, Node, Sequence[Node]]] = []
        tickets = itertools.count()
        fresh: Sequence[Node] = [root]
        spare_leaves = self.max_leaves - 1
        while spare_leaves > 0:
            self.deepen(fresh)
            for node in fresh:
                if node.children:
                    heapq.heappush(waiting, (-node.gain, next(tickets), node, node.children))
                    node.children = ()
            if not waiting:
                return
            *_, node, fresh = heapq.heappop(waiting)
            if len(fresh) - 1 > spare_leaves:
                fresh = ()
                continue
            node.children = fresh
            spare_leaves -= len(fresh) - 1

    def can_split(self, node: Node) -> bool:
        is_large = self._count(node) >= self._least_to_split
        return node.depth < self.max_depth and is_large and not node.is_pure

    def _count(self, node: Node) -> float:
        """What a node counts for against the minimums."""
        return len(node.rows) if self.data.targets.counts_rows else node.weight

    def fit(self, node: Node) -> None:
        """Fit the node's model, starting from the one that it has, if any."""
        solver = node.solver or self.leaves.solver(node.rows, node.parent_model, None, node.model)
        node.model = solver.solve()
        node.solver = solver if self._keeps_solvers and self.can_split(node) else None

    def fit_missing_models(self, root: Node) -> None:
        """Give a model to every node at which a row can end."""
        nodes = [
            node
            for node in root.walk()
            if node.model is None and (self.rule.rows_can_stop or not node.children)
        ]
        for node in nodes:
            node.columns = None
        self.pool.map(self.fit, nodes, self.size_of)

    def size_of(self, node: Node) -> float:
        return len(node.rows) * self._width

    def _split(self, node: Node) -> None:
        proposal = self.rule.propose(node)
        if proposal is not None:
            node.split, node.gain = proposal.split, proposal.split.gain
            node.children = self._children(node, proposal)
        node.columns = node.solver = None

    def _children(self, node: Node, proposal: Proposal) -> Sequence[Node]:
        split, branch, solvers = proposal
        if branch is None:
            branch = split.route(self.data.cells, node.rows)
        parts = split_rows(node.rows, branch, split.n_branches)
        if not all(map(len, parts)):
            return ()
        children = [Node.of_rows(rows, self.data.targets, node.depth + 1) for rows in parts]
        if min(map(self._count, children)) < self.rule.min_leaf * (1 - 1e-9):
            return ()
        ancestry = node.blended(ANCESTORS_SHARE) if self.leaves.pooled else None
        for child in children:
            child.parent_model, child.ancestry = node.model, ancestry
        for child, solver in zip(children, solvers, strict=False):
            child.solver = solver
        growing = [self.can_split(child) for child in children]
        if node.columns is not None and len(children) == 2 and any(growing):
            halves = node.columns.partition(branch, *parts)
            for child, columns, grows in zip(children, halves, growing, strict=True):
                child.columns = columns if grows else None
        return children

    def _is_worth_keeping(self, node: Node) -> bool:
        if self._fits_every_node:
            models = [child.model for child in node.children]
            drop = node.model.loss - sum(model.loss for model in models)
            node.loss_drop = drop / node.model.dispersion - luck_of_levels(node.split)
            node.charge = sum(model.dof for model in models) + math.log(node.split.n_cuts)
        if self.rule.needs_models:
            node.gain = node.loss_drop
            if node.loss_drop <= self.rule.least_multiplier * node.charge:
                return False
        return not self._least_gain or node.gain >= self._least_gain * self.data.loss_weight

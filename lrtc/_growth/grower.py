"""Grows a tree whose nodes are each fitted by themselves.

That is every tree but the joint model. A ``SplitRule`` says where to cut, and its ``LeafModels``
fit the parts. ``sizing`` drives the grower, on all rows and in folds.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Sequence

from .._config import method
from .._config.settings import FitSettings
from .._native.team import map_calls
from .._splitter import split_rows
from .._typing import Ints
from .node import Node, OpenNode
from .segments import ImposedSplit
from .split_rule import Proposal, SplitRule


class Grower:
    """Grows trees a level at a time, or best split first if ``max_leaf_nodes`` is set.

    The *frontier* is the list of the leaves that may yet be split. A grower holds no tree of its
    own, so one serves all folds. ``on_level`` is called after each level.
    """

    def __init__(
        self,
        rule: SplitRule,
        settings: FitSettings,
        on_level: Callable[[], object],
        segments: ImposedSplit | None = None,
    ) -> None:
        self.rule, self.leaves, self.data = rule, rule.leaves, rule.data
        self._on_level, self.segments = on_level, segments
        growth, data = settings.growth, rule.data
        self.max_depth, self.max_leaves = growth.max_depth, growth.max_leaves
        self._fits_every_node = (
            rule.needs_models or settings.leaves.is_pooled or settings.size.prunes
        )
        self._work_per_row = 32 * (8 + data.cells.n_columns) * math.sqrt(data.targets.n_outputs)

    def start(self, rows: Ints) -> tuple[Node, list[OpenNode]]:
        """Return a root for these rows, with the user's segments made, and the frontier below."""
        opened = OpenNode(Node.of_rows(rows, self.data))
        if self._fits_every_node:
            opened.node.model = self.leaves.root(rows)
        return opened.node, self._impose(opened)

    def _impose(self, root: OpenNode) -> list[OpenNode]:
        """Make the user's splits below the root, level by level, and return their leaves."""
        level, frontier = [(root, self.segments)], []
        while level:
            below: list[tuple[OpenNode, ImposedSplit | None]] = []
            for opened, imposed in level:
                if children := self._divide(opened, imposed):
                    below += children
                else:
                    frontier.append(opened)
            self._fit_models([opened for opened, _ in below])
            for opened, _ in level:
                if opened.node.children:
                    self.rule.measure_imposed(opened.node, self._fits_every_node)
            level = below
        return frontier

    def _divide(
        self, opened: OpenNode, imposed: ImposedSplit | None
    ) -> list[tuple[OpenNode, ImposedSplit | None]]:
        """Make one imposed split, and return each child with what is imposed on it.

        A fold may lack the rows of one side. The node then goes on with the splits of the other.
        """
        if imposed is None:
            return []
        node, split = opened.node, imposed.split
        parts = split_rows(node.rows, split.route(self.data.cells, node.rows), 2)
        if not all(map(len, parts)):
            return self._divide(opened, imposed.below[len(parts[1]) > 0])
        node.split, node.is_imposed = split, True
        node.children = self._child_nodes(node, parts)
        return list(zip(map(OpenNode, node.children), imposed.below, strict=True))

    def has_all_segments(self, root: Node) -> bool:
        """Return whether a tree has every split that the user imposed."""
        return not self.segments or self.segments.n_splits == sum(n.is_imposed for n in root.walk())

    def grow(self, frontier: Sequence[OpenNode], max_depth: int) -> Sequence[OpenNode]:
        """Grow from the frontier to ``max_depth`` below the segments, and return the new one."""
        if self.max_leaves is not None:
            if max_depth:
                self._grow_best_first(frontier, self.max_leaves - len(frontier))
            return ()
        while frontier and frontier[0].node.grown_depth < max_depth:
            frontier = self.grow_level(frontier)
        return frontier

    def grow_level(self, frontier: Sequence[OpenNode]) -> list[OpenNode]:
        """Split the frontier's nodes, fit the children, and undo the splits that gain too little.

        Returns the children that remain, which are the next frontier.
        """
        parents = [opened for opened in frontier if self.can_split(opened.node)]
        families = map_calls(self._split, parents, lambda opened: self.work_of(opened.node))
        self._fit_models([child for children in families for child in children])
        below: list[OpenNode] = []
        for parent, children in zip(parents, families, strict=True):
            if children and self.rule.keeps_split(parent.node, self._fits_every_node):
                below += children
            else:
                parent.node.children = ()
        self._on_level()
        return below

    def _grow_best_first(self, newest: Sequence[OpenNode], spare_leaves: int) -> None:
        """Make the splits that gain most, until ``spare_leaves`` more leaves are used up."""
        waiting: list[tuple[float, int, Node, list[OpenNode]]] = []
        tie_breaks = itertools.count()
        while spare_leaves > 0:
            # Split the newest leaves to learn their gains, and hold the children back in a heap.
            open_nodes = {opened.node: opened for opened in self.grow_level(newest)}
            for node in (opened.node for opened in newest if opened.node.children):
                children = [open_nodes[child] for child in node.children]
                node.children = ()
                heapq.heappush(waiting, (-node.gain, next(tie_breaks), node, children))
            if not waiting:
                return
            *_, node, newest = heapq.heappop(waiting)
            if len(newest) - 1 > spare_leaves:
                newest = ()
                continue
            node.children = [opened.node for opened in newest]
            spare_leaves -= len(newest) - 1

    def can_split(self, node: Node) -> bool:
        """Return whether a node's depth, size and target allow a split."""
        is_large = self._count(node) >= self.rule.least_to_split
        return node.depth < self.max_depth and is_large and not node.is_pure

    def _count(self, node: Node) -> float:
        """Return a node's size as the minimums count it: in rows, or in weight."""
        return len(node.rows) if self.data.targets.counts_rows else node.weight

    def _fit_models(self, nodes: list[OpenNode]) -> None:
        """Fit the models of new nodes, unless only the final leaves will need one."""
        if self._fits_every_node and nodes:
            map_calls(self._fit_open_node, nodes, lambda opened: self.work_of(opened.node))

    def _fit_open_node(self, opened: OpenNode) -> None:
        node = opened.node
        solver = opened.solver or self.leaves.solver(node.rows, node.parent_model)
        opened.solver = None
        node.model = solver.fit()

    def refit(self, nodes: Sequence[Node]) -> None:
        """Fit each node to the rows that it has now, starting from any model that it has."""

        def fit(node: Node) -> None:
            node.model = self.leaves.solver(node.rows, node.parent_model, start=node.model).fit()

        map_calls(fit, nodes, self.work_of)

    def fit_missing_models(self, root: Node) -> None:
        """Fit each node at which a row can end, unless it has a model already."""
        self.refit([node for node in self.rule.ends(root) if node.model is None])

    def work_of(self, node: Node) -> float:
        """Return a rough count of the operations for a node, by which threads share the work."""
        return len(node.rows) * self._work_per_row

    def _split(self, opened: OpenNode) -> Sequence[OpenNode]:
        """Split a node as the rule proposes, and return its children, if any."""
        node = opened.node
        children: Sequence[OpenNode] = ()
        if proposal := self.rule.propose(opened):
            children = self._open_children(opened, proposal)
            node.split, node.gain = proposal.split, proposal.split.gain
            node.children = [child.node for child in children]
        opened.columns = None  # freed at once, and not when the whole level is done
        return children

    def _open_children(self, opened: OpenNode, proposal: Proposal) -> Sequence[OpenNode]:
        """Return the children of a proposed split, or none if one would be too small.

        They take over the work that is done already: begun fits, and the sorted columns.
        """
        node = opened.node
        split, branch, parts, solvers = proposal
        if branch is None:
            branch = split.route(self.data.cells, node.rows)
        parts = parts or split_rows(node.rows, branch, split.n_branches)
        if not all(map(len, parts)):
            return ()
        children = self._child_nodes(node, parts)
        if min(map(self._count, children)) < self.rule.min_leaf * (1 - 1e-9):
            return ()
        opened_children = [OpenNode(*pair) for pair in itertools.zip_longest(children, solvers)]
        growing = [self.can_split(child) for child in children]
        if opened.columns is not None and len(children) == 2 and any(growing):
            halves = opened.columns.partition(branch, *parts)
            for each, columns, grows in zip(opened_children, halves, growing, strict=True):
                each.columns = columns if grows else None
        return opened_children

    def _child_nodes(self, node: Node, parts: Sequence[Ints]) -> list[Node]:
        """Return a child for each part of the rows, linked to the models above it."""
        children = [Node.of_rows(rows, self.data, node.depth + 1) for rows in parts]
        ancestry = node.blended(method.ANCESTORS_SHARE) if self.leaves.settings.is_pooled else None
        for child in children:
            child.parent_model, child.ancestry = node.model, ancestry
            child.segment_depth = node.segment_depth + node.is_imposed
        return children

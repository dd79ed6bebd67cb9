"""Grows a tree of any kind: a split rule says where to cut, and leaf models score the parts."""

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
from .node import Bud, Node
from .segments import Imposed
from .split_rule import Proposal, SplitRule


class Grower:
    def __init__(
        self,
        rule: SplitRule,
        settings: FitSettings,
        on_level: Callable[[], object],
        segments: Imposed | None = None,
    ) -> None:
        self.rule, self.leaves, self.data = rule, rule.leaves, rule.data
        self._on_level, self.segments = on_level, segments
        growth, data = settings.growth, rule.data
        self.max_depth, self.max_leaves = growth.max_depth, growth.max_leaves
        self._fits_every_node = (
            rule.needs_models or settings.leaves.is_pooled or settings.size.prunes
        )
        self._work_per_row = 32 * (8 + data.cells.n_columns) * math.sqrt(data.targets.n_outputs)

    def plant(self, rows: Ints) -> tuple[Node, list[Bud]]:
        """A root, and the frontier below its segments."""
        bud = Bud(Node.of_rows(rows, self.data))
        if self._fits_every_node:
            bud.node.model = self.leaves.root(rows)
        return bud.node, self._impose(bud)

    def _impose(self, root: Bud) -> list[Bud]:
        level, frontier = [(root, self.segments)], []
        while level:
            below: list[tuple[Bud, Imposed | None]] = []
            for bud, imposed in level:
                brood = self._divide(bud, imposed)
                below += brood
                frontier += [] if brood else [bud]
            if self._fits_every_node and below:
                map_calls(self._fit_bud, [bud for bud, _ in below], self._size_of_bud)
            for node in (bud.node for bud, _ in level if bud.node.children):
                self.rule.measure(node, self._fits_every_node)
            level = below
        return frontier

    def _divide(self, bud: Bud, imposed: Imposed | None) -> list[tuple[Bud, Imposed | None]]:
        """A fold may lack the rows of one side, and then goes on with the other."""
        if imposed is None:
            return []
        node, split = bud.node, imposed.split
        parts = split_rows(node.rows, split.route(self.data.cells, node.rows), 2)
        if not all(map(len, parts)):
            return self._divide(bud, imposed.below[len(parts[1]) > 0])
        node.split, node.is_imposed = split, True
        node.children = self._children(node, parts)
        return list(zip(map(Bud, node.children), imposed.below, strict=True))

    def has_all_segments(self, root: Node) -> bool:
        return not self.segments or self.segments.n_splits == sum(n.is_imposed for n in root.walk())

    def grow(self, frontier: Sequence[Bud], max_depth: int) -> Sequence[Bud]:
        """Go on growing from the frontier, to a depth below the segments. Returns the new one."""
        if self.max_leaves is not None:
            if max_depth:
                self._grow_best_first(frontier, self.max_leaves - len(frontier))
            return ()
        while frontier and frontier[0].node.grown_depth < max_depth:
            frontier = self.deepen(frontier)
        return frontier

    def deepen(self, frontier: Sequence[Bud]) -> list[Bud]:
        """Split the nodes that are worth it, and return their children."""
        parents = [bud for bud in frontier if self.can_split(bud.node)]
        broods = map_calls(self._split, parents, self._size_of_bud)
        if self._fits_every_node:
            map_calls(self._fit_bud, list(itertools.chain(*broods)), self._size_of_bud)
        for bud in parents:
            if bud.node.children and not self.rule.judge(bud.node, self._fits_every_node):
                bud.node.children = ()
        self._on_level()
        kept = (brood for bud, brood in zip(parents, broods, strict=True) if bud.node.children)
        return list(itertools.chain(*kept))

    def _grow_best_first(self, fresh: Sequence[Bud], spare_leaves: int) -> None:
        """Take the splits that gain most until the leaves run out."""
        waiting: list[tuple[float, int, Node, list[Bud]]] = []
        tickets = itertools.count()
        while spare_leaves > 0:
            buds = {bud.node: bud for bud in self.deepen(fresh)}
            for node in (bud.node for bud in fresh if bud.node.children):
                brood, node.children = [buds[child] for child in node.children], ()
                heapq.heappush(waiting, (-node.gain, next(tickets), node, brood))
            if not waiting:
                return
            *_, node, fresh = heapq.heappop(waiting)
            if len(fresh) - 1 > spare_leaves:
                fresh = ()
                continue
            node.children = [bud.node for bud in fresh]
            spare_leaves -= len(fresh) - 1

    def can_split(self, node: Node) -> bool:
        is_large = self._count(node) >= self.rule.least_to_split
        return node.depth < self.max_depth and is_large and not node.is_pure

    def _count(self, node: Node) -> float:
        """What a node counts for against the minimums."""
        return len(node.rows) if self.data.targets.counts_rows else node.weight

    def _fit_bud(self, bud: Bud) -> None:
        node, begun, bud.solver = bud.node, bud.solver, None
        node.model = (begun or self.leaves.solver(node.rows, node.parent_model)).fit()

    def refit(self, nodes: Sequence[Node]) -> None:
        """Fit each node to the rows that it has now, starting from any model that it has."""

        def fit(node: Node) -> None:
            node.model = self.leaves.solver(node.rows, node.parent_model, start=node.model).fit()

        map_calls(fit, nodes, self.size_of)

    def fit_missing_models(self, root: Node) -> None:
        self.refit([node for node in self.rule.ends(root) if node.model is None])

    def size_of(self, node: Node) -> float:
        return len(node.rows) * self._work_per_row

    def _size_of_bud(self, bud: Bud) -> float:
        return self.size_of(bud.node)

    def _split(self, bud: Bud) -> Sequence[Bud]:
        node, proposal = bud.node, self.rule.propose(bud)
        brood = () if proposal is None else self._brood(bud, proposal)
        if proposal is not None:
            node.split, node.gain = proposal.split, proposal.split.gain
            node.children = [child.node for child in brood]
        bud.columns = None  # at once, and not when the whole level is done
        return brood

    def _brood(self, bud: Bud, proposal: Proposal) -> Sequence[Bud]:
        (split, branch, parts, solvers), node = proposal, bud.node
        if branch is None:
            branch = split.route(self.data.cells, node.rows)
        parts = parts or split_rows(node.rows, branch, split.n_branches)
        if not all(map(len, parts)):
            return ()
        children = self._children(node, parts)
        if min(map(self._count, children)) < self.rule.min_leaf * (1 - 1e-9):
            return ()
        brood = list(itertools.starmap(Bud, itertools.zip_longest(children, solvers)))
        growing = [self.can_split(child) for child in children]
        if bud.columns is not None and len(children) == 2 and any(growing):
            halves = bud.columns.partition(branch, *parts)
            for each, columns, grows in zip(brood, halves, growing, strict=True):
                each.columns = columns if grows else None
        return brood

    def _children(self, node: Node, parts: Sequence[Ints]) -> list[Node]:
        children = [Node.of_rows(rows, self.data, node.depth + 1) for rows in parts]
        ancestry = node.blended(method.ANCESTORS_SHARE) if self.leaves.settings.is_pooled else None
        for child in children:
            child.parent_model, child.ancestry = node.model, ancestry
            child.segment_depth = node.segment_depth + node.is_imposed
        return children

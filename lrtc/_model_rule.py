"""The default split rule: the cut that helps the children's models most."""

from __future__ import annotations

from typing import Any

from ._leaf import Solver
from ._leaf_models import LeafModels
from ._node import Node
from ._sampling import sample_rows
from ._sorted import SortedColumns, split_rows
from ._split import Split
from ._split_rule import Proposal, SplitRule
from ._splitter import best_splits
from ._statistics import Impurity, ScoreTest
from ._typing import Floats, Ints

MAX_SLOPES = 64
MAX_CUTS = 31
N_SLOPE = 2
USE = [1, 1]
LEAST_LOSS = 1.0  # in nats
LEAST_NOISE = 1e-8  # of a target with variance 1


class ModelRule(SplitRule):
    """Cheap statistics name a few candidates; one Newton step in their children decides."""

    needs_models = True
    least_multiplier = 0.3

    def __init__(self, leaves: LeafModels, params: Any) -> None:
        super().__init__(leaves.data, params)
        self.leaves = leaves

    def propose(self, node: Node) -> Proposal | None:
        model = node.model
        if model.loss < LEAST_LOSS * model.dispersion or model.dispersion < LEAST_NOISE:
            return None
        rows, boost = sample_rows(self.data, node)
        if not len(rows):
            return None
        is_whole_node = rows is node.rows
        solver = node.solver if is_whole_node else None
        if solver is None:
            solver = self.leaves.solver(rows, model, boost)
            solver.predict()
        columns = self.columns_of(node) if is_whole_node else self.sort(rows)
        min_leaf = self.min_leaf
        if not is_whole_node:
            min_leaf = max(min_leaf * solver.design.total_count / node.weight, min(min_leaf, 10))
        candidates = self._candidates(columns, solver, min_leaf)
        if len(candidates) < 2:
            return Proposal(candidates[0]) if candidates else None
        best, best_cost = None, float("inf")
        for split in candidates:
            cost, trial = self._try(split, node, rows, boost)
            if cost < best_cost - 1e-9 * cost:
                best, best_cost = trial, cost
        return best if is_whole_node or best is None else Proposal(best.split)

    def _candidates(self, columns: SortedColumns, solver: Solver, min_leaf: float) -> list[Split]:
        ridge, slope_ridge = self.leaves.search_ridges
        design = solver.design
        splits = []
        if not self.leaves.constant:
            slopes = ScoreTest(solver, ridge, slope_ridge, MAX_SLOPES, MAX_CUTS)
            splits += best_splits(columns, slopes, min_leaf, n_best=N_SLOPE)
        if USE[0]:
            splits += best_splits(columns, ScoreTest(solver, ridge), min_leaf)
        impurity = Impurity(self.data.targets, design.rows, boost=design.boost, doubt_levels=True)
        if USE[1]:
            splits += best_splits(columns, impurity, min_leaf)
        distinct: dict[tuple[Any, ...], Split] = {}
        for split in splits:
            levels = None if split.level_branch is None else split.level_branch.tobytes()
            distinct.setdefault((split.feature, split.threshold, split.fallback, levels), split)
        return list(distinct.values())

    def _try(
        self, split: Split, node: Node, rows: Ints, boost: Floats | None
    ) -> tuple[float, Proposal]:
        branch = split.route(self.data.cells, rows)
        parts = split_rows(rows, branch, 2)
        solvers = [self.leaves.solver(part, node.model, boost) for part in parts]
        cost = sum(solver.try_step() for solver in solvers) + max(split.n_levels - 2, 0) / 2
        return cost, Proposal(split, branch, solvers)

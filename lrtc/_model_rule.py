"""The default split rule: the cut that helps the children's models most."""

from __future__ import annotations

import math
from typing import Any

from ._leaf import Solver
from ._leaf_models import LeafModels
from ._node import Node
from ._sampling import sample_rows
from ._sorted import SortedColumns, split_rows
from ._split import Split
from ._split_rule import Proposal, SplitRule, luck_of_levels
from ._splitter import best_splits
from ._statistics import ScoreTest
from ._typing import Floats, Ints

_ATTEMPTS = 6
_FEWEST_SAMPLED = 10
MAX_SLOPES = 64
MAX_CUTS = 31
LEAST_MULTIPLIERS = (0.3, 0.6)  # to classify and to regress
LEAST_LOSS = 1.0  # in nats
LEAST_NOISE = 1e-8  # of a target with variance 1


class ModelRule(SplitRule):
    """Cheap statistics name a few candidates; one Newton step in their children decides."""

    needs_models = True

    def __init__(self, leaves: LeafModels, params: Any) -> None:
        super().__init__(leaves.data, params)
        self.leaves = leaves
        self.least_multiplier = LEAST_MULTIPLIERS[not self.data.targets.n_classes]

    def propose(self, node: Node) -> Proposal | None:
        model = node.model
        if model.loss < LEAST_LOSS * model.dispersion or model.dispersion < LEAST_NOISE:
            return None
        rows, boost = sample_rows(self.data, node)
        if rows is not node.rows:
            return self._propose_from_sample(node, rows, boost) if len(rows) else None
        solver = node.solver or self._residuals(node, rows, None)
        return self._best(node, self.columns_of(node), solver, self.min_leaf)

    def _residuals(self, node: Node, rows: Ints, boost: Floats | None) -> Solver:
        solver = self.leaves.solver(rows, node.model, boost)
        solver.predict()
        return solver

    def _propose_from_sample(self, node: Node, rows: Ints, boost: Floats | None) -> Proposal | None:
        """A cut at the sample's leaf minimum may fall short on all rows; then ask for more."""
        solver, columns = self._residuals(node, rows, boost), self.sort(rows)
        scaled = self.min_leaf * solver.design.total_count / node.weight
        min_leaf = max(scaled, min(self.min_leaf, _FEWEST_SAMPLED))
        weights = self.data.targets.weights
        for attempt in range(1, _ATTEMPTS + 1):
            best = self._best(node, columns, solver, min_leaf)
            if best is None:
                break
            branch = best.split.route(self.data.cells, node.rows)
            right = float(
                branch.sum() if weights is None else weights[node.rows].sum(where=branch > 0)
            )
            lighter = min(right, node.weight - right)
            if lighter >= self.min_leaf * (1 - 1e-9):
                return Proposal(best.split, branch)
            min_leaf = min_leaf * min(self.min_leaf / lighter, 2) + attempt**3
        return None

    def _best(
        self, node: Node, columns: SortedColumns, solver: Solver, min_leaf: float
    ) -> Proposal | None:
        candidates = self._candidates(columns, solver, min_leaf)
        if len(candidates) < 2:
            return Proposal(candidates[0]) if candidates else None
        best, best_cost = None, math.inf
        for split in candidates:
            cost, trial = self._try(split, node, solver.design.rows, solver.design.boost)
            if cost < best_cost - 1e-9 * cost:
                best, best_cost = trial, cost
        return best

    def _candidates(self, columns: SortedColumns, solver: Solver, min_leaf: float) -> list[Split]:
        slope_ridge, ridge = self.leaves.child_ridges
        splits = []
        if not self.leaves.constant:
            slopes = ScoreTest(solver, ridge, slope_ridge, MAX_SLOPES, MAX_CUTS)
            splits += best_splits(columns, slopes, min_leaf, n_best=2)
        splits += best_splits(columns, ScoreTest(solver, ridge, max_cuts=MAX_CUTS), min_leaf)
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
        cost = sum(solver.try_step() for solver in solvers) + luck_of_levels(split)
        return cost, Proposal(split, branch, solvers)

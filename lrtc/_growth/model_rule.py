"""The cut that helps the children's own models most, where each node is fitted by itself."""

from __future__ import annotations

from .._config import method, tuning
from .._leaf import best_trial
from .._nodes.linear_model import Residuals
from .._splitter import ScoreTest, SortedColumns, best_splits
from .._typing import Floats, Ints
from .node import Bud, Node
from .sampling import sample_rows, sampled_leaf_minimum
from .split_rule import Proposal, SplitRule


class ModelRule(SplitRule):
    """Cheap statistics name a few candidates; one Newton step in their children decides.

    A score test takes the slopes one at a time, so alone it can prefer the wrong feature.
    """

    needs_models = True
    multipliers, gain_unit = method.MULTIPLIERS, 1.0

    def _gains_enough(self, node: Node) -> bool:
        node.gain = node.loss_drop
        pays = node.gain > self.data.family.least_multiplier * node.charge
        return pays and super()._gains_enough(node)

    def propose(self, bud: Bud) -> Proposal | None:
        node, model = bud.node, bud.node.model
        if (
            model.loss < method.LEAST_LOSS * model.dispersion
            or model.dispersion < method.LEAST_NOISE
        ):
            return None
        rows, boost = sample_rows(self.data, node.rows)
        if rows is not node.rows:
            return self._propose_from_sample(node, rows, boost) if len(rows) else None
        residuals = self.leaves.residuals(model, rows, None, node.parent_model)
        return self._best(node, self.columns_of(bud), residuals, self.min_leaf)

    def _propose_from_sample(self, node: Node, rows: Ints, boost: Floats | None) -> Proposal | None:
        """A cut at the sample's leaf minimum may fall short on all rows; then ask for more."""
        model = self.leaves.residuals(node.model, rows, boost, node.parent_model)
        columns = self.sort(rows)
        min_leaf = sampled_leaf_minimum(self.min_leaf, model.total_count / node.weight)
        weights = self.data.targets.weights
        for attempt in range(1, tuning.SAMPLE_ATTEMPTS + 1):
            best = self._best(node, columns, model, min_leaf)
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
        self, node: Node, columns: SortedColumns, model: Residuals, min_leaf: float
    ) -> Proposal | None:
        slope_ridge, ridge = self.leaves.child_ridges
        splits = []
        if not self.leaves.settings.is_constant:
            slopes = ScoreTest(model, ridge, slope_ridge, method.SEARCH_SLOPES, method.SEARCH_CUTS)
            splits = best_splits(columns, slopes, min_leaf, n_best=2)
        intercepts = ScoreTest(model, ridge, max_cuts=method.SEARCH_CUTS)
        more = best_splits(columns, intercepts, min_leaf)
        splits += [split for split in more if not any(map(split.is_like, splits))]
        if len(splits) < 2:
            return Proposal(splits[0]) if splits else None
        best = best_trial(splits, model, node.model, self.leaves.solver)
        return Proposal(best.split, best.branch, best.parts, best.solvers)

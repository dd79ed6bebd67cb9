"""The rules that choose the split of a node that is fitted by itself.

``SplitRule`` is what the ``grower`` calls. ``ImpurityRule`` is CART's rule, and ``ModelRule`` that
of ``criterion="model"``. The oblique and multiway rules have their own modules. The joint model
uses none of these: see ``joint.growth``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._config import method, tuning
from .._config.settings import FitSettings
from .._leaf import NodeSolver, best_trial
from .._model.tree import Tree
from .._nodes.linear_model import Residuals
from .._splitter import Impurity, NodeCutTest, SortedColumns, Split, best_splits
from .._training.terms import NO_TERMS
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node, OpenNode
from .split_search import SplitSpace, sample_rows, sampled_leaf_minimum


class Proposal(NamedTuple):
    """A split, with any work done on it that the grower can reuse."""

    split: Split
    branch: Ints | None = None  # the child of each of the node's rows
    parts: Sequence[Ints] = ()  # the rows of each child
    solvers: Sequence[NodeSolver] = ()  # the begun fit of each child


class SplitRule(SplitSpace):
    """The base of all split rules. A subclass implements ``propose``.

    The grower calls ``propose`` on a leaf, fits the children, and then asks ``keeps_split``.
    """

    needs_models = False  # whether it reads the node's model
    multipliers: Sequence[float] = (*method.MULTIPLIERS, 0.0)  # from which held-out rows choose
    rows_can_stop = False  # whether a row that no branch takes ends at an inner node
    plane_terms = NO_TERMS  # the terms of its hyperplanes, if it has any

    def __init__(self, leaves: LeafModels, settings: FitSettings) -> None:
        screens = settings.size.prunes and not self.needs_models
        super().__init__(leaves.data, settings.growth, screens)
        self.leaves = leaves

    def propose(self, opened: OpenNode) -> Proposal | None:
        """Return the best split of a leaf, or None. It may run in several threads at once."""
        raise NotImplementedError

    def best_cut(self, rows: Ints, feature: int) -> Split | None:
        """Return the best cut of these rows on one feature, if any, for the user's segments."""
        node = Node.of_rows(rows, self.data)
        if self.needs_models:
            node.model = self.leaves.root(rows)
        found = None if node.is_pure else self.only_on(feature).propose(OpenNode(node))
        return found.split if found else None

    def whole_tree(self, settings: FitSettings, on_level: Callable[[], object]) -> Tree | None:
        """Return the finished tree if the rule has a quicker way than the grower's, else None."""
        return None

    @property
    def gain_unit(self) -> float:
        """What a gain of 1 is in the user's units."""
        return self.data.family.loss_unit

    def keeps_split(self, node: Node, has_models: bool) -> bool:
        """Record a split's drop in loss and its charge, and return whether it is to stay.

        Both need the models of the node and its children, so they are recorded only if it
        ``has_models``.
        """
        if has_models:
            after = sum(child.model.loss for child in node.children)
            dof = sum(child.model.dof for child in node.children)
            drop = (node.model.loss - after) / node.model.dispersion
            node.loss_drop = drop - node.split.selection_bias
            node.charge = dof + math.log(node.split.n_cuts)
        return self._gains_enough(node)

    def measure_imposed(self, node: Node, has_models: bool) -> None:
        """Record the gain of a split that the user imposed, which no search has scored."""
        costs = self.data.targets.class_weights
        totals = [n.totals if costs is None else n.totals * costs for n in (node, *node.children)]
        before, *after = (self.data.family.impurity(each, self.criterion) for each in totals)
        node.gain = before - sum(after)
        self.keeps_split(node, has_models)  # for the loss and charge that it records
        node.gain = max(node.gain, 0.0)

    def _gains_enough(self, node: Node) -> bool:
        """Return whether a split reaches ``min_impurity_decrease``."""
        least = self.min_gain / self.gain_unit
        return not least or node.gain >= least * self.data.loss_weight

    def ends(self, root: Node) -> list[Node]:
        """Return the nodes at which a row can end."""
        return [node for node in root.walk() if self.rows_can_stop or not node.children]

    def columns_of(self, opened: OpenNode) -> SortedColumns:
        """Return a node's sorted columns, and keep them for its children if they can use them."""
        columns = opened.columns or self.sort(opened.node.rows)
        if self.can_inherit(columns):
            opened.columns = columns
        return columns


class ImpurityRule(SplitRule):
    """Takes the exact best split by gini, entropy or variance, as CART does."""

    def propose(self, opened: OpenNode) -> Proposal | None:
        statistic = Impurity(self.data.targets, opened.node.rows, self.criterion)
        splits = best_splits(self.columns_of(opened), statistic, self.min_leaf)
        return Proposal(splits[0]) if splits else None


class ModelRule(SplitRule):
    """Takes the split that helps the children's own models most.

    Score tests on the node's residuals name up to three cuts, and one Newton step in the children
    of each decides. A score test takes the slopes one at a time, so alone it can prefer the wrong
    feature.
    """

    needs_models = True
    multipliers, gain_unit = method.MULTIPLIERS, 1.0

    def _gains_enough(self, node: Node) -> bool:
        node.gain = node.loss_drop
        pays = node.gain > self.data.family.least_multiplier * node.charge
        return pays and super()._gains_enough(node)

    def propose(self, opened: OpenNode) -> Proposal | None:
        node, model = opened.node, opened.node.model
        has_no_loss = model.loss < method.LEAST_LOSS * model.dispersion
        if has_no_loss or model.dispersion < method.LEAST_NOISE:
            return None
        rows, boost = sample_rows(self.data, node.rows)
        if rows is not node.rows:
            return self._propose_from_sample(node, rows, boost) if len(rows) else None
        residuals = self.leaves.residuals(model, rows, None, node.parent_model)
        return self._best(node, self.columns_of(opened), residuals, self.min_leaf)

    def _propose_from_sample(self, node: Node, rows: Ints, boost: Floats | None) -> Proposal | None:
        """Return the best split of a large node, searched on a sample of its rows.

        A cut that meets the leaf minimum in the sample may miss it on all rows. The search is then
        repeated with a higher minimum.
        """
        residuals = self.leaves.residuals(node.model, rows, boost, node.parent_model)
        columns = self.sort(rows)
        min_leaf = sampled_leaf_minimum(self.min_leaf, residuals.total_count / node.weight)
        weights = self.data.targets.weights
        for attempt in range(1, tuning.SAMPLE_ATTEMPTS + 1):
            best = self._best(node, columns, residuals, min_leaf)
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
        self, node: Node, columns: SortedColumns, residuals: Residuals, min_leaf: float
    ) -> Proposal | None:
        """Return the best, on trial, of two cuts for new slopes and one for new intercepts."""
        slope_ridge, ridge = self.leaves.child_ridges
        splits = []
        if not self.leaves.settings.is_constant:
            slopes = NodeCutTest(
                residuals, ridge, slope_ridge, method.SEARCH_SLOPES, method.SEARCH_CUTS
            )
            splits = best_splits(columns, slopes, min_leaf, n_best=2)
        intercepts = NodeCutTest(residuals, ridge, max_cuts=method.SEARCH_CUTS)
        more = best_splits(columns, intercepts, min_leaf)
        splits += [split for split in more if not any(map(split.is_like, splits))]
        if len(splits) < 2:
            return Proposal(splits[0]) if splits else None
        best = best_trial(splits, residuals, node.model, self.leaves.solver)
        return Proposal(best.split, best.branch, best.parts, best.solvers)

"""The split rule of the oblique trees, which cuts a node by a hyperplane.

It fits a linear model to the node's rows, and searches for the best cut along that model's scores.
With several classes, it tries a few ways to put them on two sides.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._config import method
from .._config.params import is_whole
from .._config.settings import FitSettings
from .._leaf import NodeSettings, NodeSolver
from .._model.scorer import Layout, Scorer
from .._model.tree import PLANE
from .._native.runtime import Cells
from .._nodes.linear_model import NodeDesign, NodeModel
from .._splitter import Impurity, SortedColumns, Split, best_splits
from .._training.dataset import Targets
from .._training.terms import build_terms
from .._typing import Floats, Ints
from .leaf_models import LeafModels
from .node import Node, OpenNode
from .split_rule import Proposal, SplitRule

# Scores that differ by less than this share of their range are one value, whatever the rounding.
_RESOLUTION = 2.0**-24

_ONE_COLUMN, _NUMERIC = np.zeros(1, np.int32), np.full(1, -1, np.int32)


class PlaneSplit(Split):
    """A split that sends a row to the second child if the plane's score is above zero."""

    def __init__(self, rule: ObliqueRule, model: NodeModel, cut: float = 0.0) -> None:
        super().__init__(PLANE)
        terms = rule.plane_terms
        self.model, self.intercept = model, model.intercept - cut
        self.scorer = Scorer(
            rule.layout, self.intercept, model.coef, model.centre, terms.start, terms.stop
        )
        self.n_cuts = math.exp(min(model.dof / 2, 600))

    def route(self, cells: Cells, rows: Ints) -> Ints:
        return (self.scorer.score_rows(cells, rows)[:, 0] > 0).astype(np.int32)


class ObliqueRule(SplitRule):
    """Fits a few candidate planes to a node, and takes the one that gains most."""

    def __init__(self, leaves: LeafModels, settings: FitSettings) -> None:
        super().__init__(leaves, settings)
        data, growth = leaves.data, settings.growth
        if leaves.settings.signs:
            self._leave_out([order.feature for order in leaves.settings.signs])
        self.table = build_terms(data, self.used, finds_codes=False)
        self.plane_terms = self.table.terms
        self.layout = Layout(self.plane_terms)
        self.node_classes, self.searches_cut = growth.node_classes, growth.searches_cut
        self.max_features = _feature_count(growth.max_features, len(self.features))
        self.features = self.features[  # those that are sorted, for planes along an axis
            (data.encoding.n_levels[self.features] < 0) & ~data.has_gaps[self.features]
        ]
        self._is_auto = leaves.settings.is_adaptive
        self._tries_more_planes = (
            self._is_auto and self.searches_cut and self.node_classes == "best"
        )
        self._solver_settings = self._settings_with(None)

    def _leave_out(self, signed: list[int]) -> None:
        """Keep the signed features out of the planes.

        A row may cross a plane anywhere, so no order between its sides could be kept.
        """
        if self.leaves.settings.is_constant:
            raise ValueError(
                "coef_signs keeps its features out of the planes, and leaf_model='constant' has "
                "no slopes for them either. Pass leaf_model='pooled'."
            )
        self.used[signed] = False
        self.features = self.used.nonzero()[0].astype(np.int32)

    def _settings_with(self, signs: Floats | None) -> NodeSettings:
        """Return the solver's settings for a plane. A sign of NaN holds a term at zero."""
        own = self.leaves.settings
        ridge = method.ROOT_RIDGES[0] if own.alpha is None else self.data.penalty(own.alpha)
        return NodeSettings(
            ridge=ridge,
            adaptive=self._is_auto,
            signs=signs,
            tol=own.tol,
            max_iter=own.max_iter,
            is_single=self.leaves.is_single,
        )

    def propose(self, opened: OpenNode) -> Proposal | None:
        node = opened.node
        impurity = Impurity(self.data.targets, node.rows, self.criterion)
        models = [self._fit(targets, rows) for targets, rows in self._binary_problems(node)]
        splits = [self._cut(model, node, impurity) for model in models]
        if self._tries_more_planes:
            splits.append(self._along_an_axis(models[0], opened, impurity))
        best = _best_of(splits, impurity)
        if best is not None and self._tries_more_planes and self.data.targets.n_classes > 2:
            best = _best_of([best, self._regrouped(best, node, impurity)], impurity)
        return None if best is None else Proposal(best)

    def _along_an_axis(
        self, model: NodeModel, opened: OpenNode, impurity: Impurity
    ) -> PlaneSplit | None:
        """Return the best cut of one numeric feature, as a plane.

        It finds patterns that no linear model of the node explains.
        """
        for found in best_splits(self.columns_of(opened), impurity, self.min_leaf):
            term = int(
                self.plane_terms.feature[: self.plane_terms.n_slopes].searchsorted(found.feature)
            )
            if model.scale[term]:
                cut = found.threshold - model.centre[term]
                split = PlaneSplit(self, model.along(term), cut)
                split.gain = found.gain
                return split
        return None

    def _regrouped(self, split: PlaneSplit, node: Node, impurity: Impurity) -> PlaneSplit | None:
        """Return a plane between the classes that a split sends mostly left and mostly right."""
        targets = self.data.targets
        right = targets.totals(node.rows[split.route(self.data.cells, node.rows) == 1])
        sides = (right > node.totals / 2).astype(np.float64)
        if np.count_nonzero(node.totals) < 3 or not sides.any() or sides[node.totals > 0].all():
            return None
        return self._cut(self._fit(targets.two_sided(sides), node.rows), node, impurity)

    def _binary_problems(self, node: Node) -> Iterator[tuple[Targets, Ints]]:
        """Yield the targets, and the rows, to which candidate planes are fitted."""
        targets = self.data.targets
        if targets.n_classes < 3:
            yield targets, node.rows
            return
        weights = node.totals * (1 if targets.class_weights is None else targets.class_weights)
        is_majority = np.arange(len(weights)) == weights.argmax()
        has_choice = np.count_nonzero(weights) > 2
        if self.node_classes != "pair" or not has_choice:
            yield targets.two_sided(is_majority * 1.0), node.rows
        if self.node_classes == "majority" or not has_choice:
            return
        pair, sides = _most_separable(
            self._design(targets, node.rows).class_sums(self.leaves.is_single)
        )
        labels = targets.values[node.rows]
        yield targets.two_sided(sides), node.rows[(labels == pair[0]) | (labels == pair[1])]
        present = weights > 0
        agrees = (sides == is_majority)[present]
        if self.node_classes == "best" and agrees.any() and not agrees.all():
            yield targets.two_sided(sides), node.rows

    def _design(self, targets: Targets, rows: Ints) -> NodeDesign:
        return NodeDesign(self.table, targets, rows, not self._is_auto)

    def _fit(self, targets: Targets, rows: Ints) -> NodeModel:
        """Fit the linear model of a plane.

        With ``max_features``, the weaker half of the features is dropped until few enough remain.
        """
        design = self._design(targets, rows)
        model = NodeSolver(design, self._solver_settings).fit()
        feature, n_kept = self.plane_terms.feature, int(self.used.sum())
        while n_kept > self.max_features:
            n_kept = max(n_kept // 2, self.max_features)
            size = np.bincount(feature, (model.coef * model.scale) ** 2, len(self.used))
            signs = np.full(len(size), np.nan)
            signs[np.argsort(-size, kind="stable")[:n_kept]] = 0
            model = NodeSolver(design, self._settings_with(signs[feature])).fit()
        return model

    def _cut(self, model: NodeModel, node: Node, impurity: Impurity) -> PlaneSplit | None:
        """Return the best split along a model's scores, or None if no cut is allowed."""
        scores = PlaneSplit(self, model).scorer.score_rows(self.data.cells, node.rows)
        if self.searches_cut:
            step = (float(scores.max() - scores.min()) or 1.0) * _RESOLUTION
            line = np.rint(scores / max(step, 1e-9))
        else:
            line = (scores > 0) * 1.0
        columns = SortedColumns(Cells(line), self.data.rows[: len(line)], _ONE_COLUMN, _NUMERIC)
        found = best_splits(columns, impurity, self.min_leaf)
        if not found:
            return None
        cut = 0.0
        if self.searches_cut:
            on_left = line <= found[0].threshold
            cut = scores[on_left].max() / 2 + scores[~on_left].min() / 2
        split = PlaneSplit(self, model, cut)
        split.gain = found[0].gain
        return split


def _best_of(splits: list[PlaneSplit | None], impurity: Impurity) -> PlaneSplit | None:
    """Return the split with the highest gain, less twice what its parameters gain by chance."""
    best, best_merit = None, -math.inf
    for split in filter(None, splits):
        merit = split.gain - 2 * impurity.chance_gain * split.model.dof
        if merit > best_merit + 1e-9 * split.gain:
            best, best_merit = split, merit
    return best


def _most_separable(class_sums: Floats) -> tuple[tuple[int, int], Floats]:
    """Return the pair of classes whose merging would lose most, and the side of each class.

    ``class_sums`` has a row for each class: its weight, and then its sum of each term. A class
    takes the side, 0 or 1, of the nearer of the pair.
    """
    weights = class_sums[:, 0]
    means = class_sums[:, 1:] / np.maximum(weights, 1e-300)[:, None]
    products = means @ means.T
    norms = products.diagonal()
    distance = norms + norms[:, None] - 2 * products
    sizes = weights * weights[:, None] / (weights + weights[:, None] + 1e-300)
    first, second = divmod(int(np.triu((distance + 1e-9) * sizes, 1).argmax()), len(weights))
    sides = (distance[second] < distance[first]) * 1.0
    sides[first], sides[second] = 0, 1
    return (first, second), sides


def _feature_count(max_features: Any, n_features: int) -> int:
    """Return the number of features that ``max_features`` stands for."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        shrink = math.sqrt if max_features == "sqrt" else math.log2
        return max(int(shrink(max(n_features, 1))), 1)
    return max_features if is_whole(max_features) else max(int(max_features * n_features), 1)

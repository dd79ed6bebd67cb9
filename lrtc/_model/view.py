"""A fitted model as its readers and exports see it.

Public functions that read a model start by making a ``View``. It checks the estimator, and computes
on first use what several readers need.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._config.params import feature_indices
from .._data.rates import weighs_exposure
from .._typing import Bools, Floats
from .equations import NodeEquations, change_equations
from .fitted import FittedModel, check_estimator_type, fitted_tree
from .importances import feature_importances
from .pieces import in_pieces
from .records import Distributions
from .regions import Regions
from .terms import used_features
from .tree import MISSING, Equations


def labels_of(model: Any) -> list[Any]:
    """Return any classifier's labels as Python values, or an empty list for a regressor."""
    return np.asarray(getattr(model, "classes_", [])).tolist()


class View:
    """The tree, family, encoding and labels of a fitted estimator, and what is derived from them.

    ``function`` names the caller in the error for anything but an lrtc estimator.
    """

    only: int | None = None  # of more than two classes, the only output to show

    def __init__(self, model: FittedModel, function: str | None = None) -> None:
        check_estimator_type(model, function)
        self.model, self.tree = model, fitted_tree(model)
        self.encoding, self.summary = model.encoding_, model.summary_
        self.classes, self.n_outputs = labels_of(model), len(self.tree.class_offset)
        self.family = self.tree.family
        self.regions = Regions(self.tree, self.encoding.n_levels)
        self.leaves = self._of_leaves(self.tree.leaves)
        self.planes = NodeEquations(self.tree.planes, self.tree.plane, self.regions)

    @cached_property
    def used_features(self) -> list[int]:
        """The features that a split or a non-zero coefficient reads, in order."""
        return used_features(self.tree).tolist()

    @property
    def features_with_given_bins(self) -> list[int]:
        """The features that the parameter ``bins`` names."""
        given, encoding = getattr(self.model, "bins", None) or (), self.encoding
        return feature_indices(given, encoding.names, encoding.n_features, "bins")

    @property
    def needed_columns(self) -> list[int]:
        """The columns that a prediction reads: the used features, the exposure and the offset."""
        return sorted([*self.used_features, *self.encoding.offsets.roles])

    @cached_property
    def pieces(self) -> NodeEquations:
        """The equations of ``leaves``, with each curve as slopes over disjoint intervals."""
        return self._of_leaves(in_pieces(self.tree, self._distributions))

    def _of_leaves(self, stored: Equations) -> NodeEquations:
        """Return readable equations. Leaves that share a base share its reference for levels."""
        tree, shares = self.tree, None
        if tree.has_base and tree.n_nodes > 1:
            shares = tree.weight[tree.leaf_nodes] / tree.weight[0] @ stored.centre
        return NodeEquations(stored, tree.equation, self.regions, shares)

    @cached_property
    def changes(self) -> NodeEquations:
        """The base at the root, and each other node's changes. The tree must have a base."""
        return NodeEquations(
            change_equations(self.tree), np.arange(self.tree.n_nodes), self.regions
        )

    @cached_property
    def importances(self) -> Floats:
        return feature_importances(
            self.tree, self.encoding.n_features, self._distributions, self.only
        )

    @property
    def _distributions(self) -> Distributions | None:
        return self.summary.record.distributions if self.summary.record else None

    @property
    def weighs_exposure(self) -> bool:
        """Whether this model reads sample weights as exposures."""
        record = self.summary.record
        return weighs_exposure(self.family.tweedie_power, record.weight_kind if record else "auto")

    @property
    def baseline(self) -> Floats:
        """The mean score of the training rows, for each output."""
        return self.tree.mean_score[0] + self.tree.class_offset

    def constant_score(self, node: int) -> Floats:
        """Return the scores of a leaf that has no terms."""
        return self.tree.leaves.intercept[self.tree.equation[node]] + self.tree.class_offset

    def constant_prediction(self, node: int) -> Any:
        """Return the label or number that a leaf without terms predicts."""
        mean = self.family.mean(self.constant_score(node))
        return self.classes[mean.argmax()] if self.family.has_classes else float(mean[0])

    @cached_property
    def had_gaps(self) -> Bools:
        """The numeric features in which training had missing values, as far as the model shows."""
        tree = self.tree
        found = np.zeros(self.encoding.n_features, dtype=bool)
        for feature, bins in self.encoding.bins.items():
            is_gap = (tree.leaves.terms.feature == feature) & (
                tree.leaves.terms.level == bins.missing
            )
            found[feature] = tree.leaves.centre[:, is_gap].any()
        if self.summary.record:
            found[self.summary.record.gaps] = True
            return found
        for terms in (tree.leaves.terms, tree.planes.terms):
            found[terms.feature[terms.level == MISSING]] = True
        # Without any to learn from, missing values follow the heavier child.
        nodes = np.flatnonzero((tree.feature >= 0) & (tree.level_start < 0))
        first, side = tree.first_child[nodes], tree.fallback[nodes]
        learnt = tree.weight[first + side] < tree.weight[first + 1 - side]
        found[tree.feature[nodes[learnt | np.isinf(tree.threshold[nodes])]]] = True
        return found

    @cached_property
    def special(self) -> dict[int, list[float]]:
        """The special values of the features that have some."""
        found = {j: set(each.tolist()) for j, each in self.encoding.special_values.items()}
        for terms in (self.tree.leaves.terms, self.tree.planes.terms):
            for feature, values in terms.special_values.items():
                found.setdefault(feature, set()).update(values.tolist())
        return {feature: sorted(values) for feature, values in found.items()}

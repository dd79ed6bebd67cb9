"""A fitted model in the user's own words."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from .._data.encoding import Encoding
from .._model.fitted import FittedModel, fitted_tree
from .._model.records import Summary
from .._model.tree import MISSING, SPECIAL, Terms, Tree
from .._typing import Bools, Floats, Ints
from .wording import (
    boundary,
    class_text,
    count,
    largest,
    level_text,
    listing,
    number,
    percent,
    printable,
)

# Where a feature's spread is unknown, large values keep the decimals that they would have at this.
_LARGEST_SPREAD = 100.0


def special_value(terms: Terms, term: int) -> float:
    """The code that a SPECIAL term indicates."""
    return float(terms.special[np.count_nonzero(terms.level[:term] == SPECIAL)])


class Reader:
    """``digits`` is how many significant digits are shown; None shows numbers exactly."""

    def __init__(self, model: Any, digits: int | None = 4) -> None:
        if not isinstance(model, FittedModel):
            hint = " Pass its last step, model[-1]." if hasattr(model, "steps") else ""
            raise TypeError(f"Expected one of lrtc's trees, not {type(model).__name__}.{hint}")
        self.model, self.digits = model, digits
        self.tree: Tree = fitted_tree(model)
        self.encoding: Encoding = model.encoding_
        self.summary: Summary = model.summary_
        self.classes: list[Any] = model.classes_.tolist() if hasattr(model, "classes_") else []
        self.n_outputs = len(self.tree.class_offset)

    def name(self, feature: int) -> str:
        return printable(self.encoding.labels[feature])

    def levels(self, feature: int) -> tuple[Any, ...]:
        return self.encoding.levels[feature] or ()

    def level(self, feature: int, code: int) -> str:
        return level_text(self.levels(feature)[code])

    def label(self, index: int) -> str:
        return self.text_of(self.classes[index])

    def text_of(self, label: Any) -> str:
        return class_text(label, self.summary.target)

    def class_index(self, label: Any) -> int:
        if label not in self.classes:
            known = listing(map(repr, self.classes[:10]), len(self.classes))
            known = f"the classes are {known}" if self.classes else "a regressor has no classes"
            raise ValueError(f"target is {label!r}, but {known}.")
        return self.classes.index(label)

    def score_name(self, output: int = 0) -> str:
        if not self.classes:
            return "prediction"
        if self.n_outputs > 1:
            return f"logit of {self.label(output)}"
        return f"log-odds of {self.label(-1)}"

    def main_outputs(self, node: int, most: int | None) -> Ints:
        """The outputs of the node's most common classes, in order."""
        return np.sort(largest(self.tree.value[node][: self.n_outputs], most))

    def value(self, feature: int, value: float) -> str:
        """A value of a numeric feature, with the digits that its spread calls for."""
        return boundary(value, self.digits, self.spread[feature])

    def dependence(self) -> str:
        """How the training rows depend on each other; empty if they do not."""
        folds = self.model.folds_
        return printable(folds.describe()) if folds else ""

    def size(self, node: int) -> str:
        return count(self.tree.weight[node], "row")

    def outcome(self, node: int, most: int | None) -> str:
        """The class shares or the mean of the node's training rows."""
        if not self.classes:
            return f"mean {self.target_value(self.tree.value[node, 0])}"
        shares = self.tree.value[node]
        present = np.flatnonzero(shares)
        shown = np.sort(present[largest(shares[present], most)])
        return listing((f"{self.label(k)}: {percent(shares[k])}" for k in shown), len(present))

    def target_value(self, value: float) -> str:
        return number(value, self.digits, self._target_spread)

    def constant_score(self, node: int) -> Floats:
        """The score of a leaf that has no terms."""
        return self.tree.leaves.intercept[self.tree.equation[node]] + self.tree.class_offset

    def constant_prediction(self, node: int) -> Any:
        score = self.constant_score(node)
        return self.classes[self.probabilities(score).argmax()] if self.classes else float(score[0])

    def probabilities(self, scores: Floats) -> Floats:
        """Along the last axis."""
        return softmax(self.logits(scores), axis=-1)

    def logits(self, scores: Floats) -> Floats:
        """A logit for every class along the last axis, the first of two being 0."""
        if len(self.classes) != 2:
            return scores
        return np.concatenate([np.zeros_like(scores), scores], axis=-1)

    @cached_property
    def had_gaps(self) -> Bools:
        """The numeric features in which training had missing values, as far as the model shows."""
        tree = self.tree
        found = np.zeros(self.encoding.n_features, dtype=bool)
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
        found: dict[int, set[float]] = {}
        for terms in (self.tree.leaves.terms, self.tree.planes.terms):
            for feature, values in terms.special_values.items():
                found.setdefault(feature, set()).update(values.tolist())
        return {feature: sorted(values) for feature, values in found.items()}

    @cached_property
    def spread(self) -> Floats:
        """Each numeric feature's largest standard deviation in a node."""
        spread = np.zeros(self.encoding.n_features)
        for equations in (self.tree.leaves, self.tree.planes):
            n_slopes = equations.terms.n_slopes
            scale = equations.scale[:, :n_slopes].max(axis=0, initial=0)
            np.maximum.at(spread, equations.terms.feature[:n_slopes], scale)
        return np.where(spread > 0, spread, _LARGEST_SPREAD)

    @cached_property
    def _target_spread(self) -> float:
        leaves = self.tree.leaves
        within = np.abs(leaves.coef[0, 0] * leaves.scale[0]).sum()
        return float(np.ptp(self.tree.value) + within)

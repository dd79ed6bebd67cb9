"""A fitted model in the user's own words."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._model.effects import Effects
from .._model.equations import Equation
from .._model.fitted import FittedModel
from .._model.pieces import pooled_scale
from .._model.view import View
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
    signed,
)

# Where a feature's spread is unknown, large values keep the decimals that they would have at this.
_LARGEST_SPREAD = 100.0
_NEARLY_ALL = 0.99


def class_index(classes: list[Any], label: Any) -> int:
    if isinstance(label, str) and label.encode(errors="replace") in classes:
        label = label.encode()
    if label not in classes:
        known = listing(map(repr, classes[:10]), len(classes))
        known = f"the classes are {known}" if classes else "a regressor has no classes"
        raise ValueError(f"target is {label!r}, but {known}.")
    return classes.index(label)


def positive_class(classes: list[Any], target: Any) -> int:
    """The position of the one of two classes whose odds are shown: by default the last."""
    if target is None:
        return len(classes) - 1
    index = class_index(classes, target)
    if len(classes) != 2:
        raise ValueError(f"target chooses one of two classes, but the model has {len(classes)}.")
    return index


class Reader(View):
    """``digits`` is how many significant digits are shown; None shows numbers exactly.

    ``target`` is the one of two classes whose odds are shown, and ``positive`` its position.
    Stored scores are multiplied by ``sign`` to show them; ``effects`` are so already.
    """

    def __init__(self, model: FittedModel, digits: int | None = 4, target: Any = None) -> None:
        super().__init__(model)
        self.digits = digits
        self.positive = positive_class(self.classes, target)
        self.sign = -1.0 if target is not None and self.positive == 0 else 1.0
        self.effects = Effects(self.tree, self.sign)

    def name(self, feature: int) -> str:
        return printable(self.encoding.labels[feature])

    def levels(self, feature: int) -> tuple[Any, ...]:
        return self.encoding.levels[feature] or ()

    def level(self, feature: int, code: int) -> str:
        level = self.levels(feature)[code]
        return level if level and feature in self.encoding.bins else level_text(level)

    def is_number(self, feature: int) -> bool:
        """Whether the user's column is read as numbers, binned or not."""
        return self.encoding.unbinned.levels[feature] is None

    def sharing(self, features: Ints, coef: Floats) -> list[Ints]:
        """Groups the columns of ``coef``, each of a term of that feature, and keeps their order.

        A group is one term, or levels that have the same coefficients. Only a base and its changes
        share any, and the bins of a number are left apart.
        """
        groups: dict[Any, list[int]] = {}
        for i, feature in enumerate(features.tolist()):
            may_share = self.tree.has_base and not self.is_number(feature)
            groups.setdefault((feature, *coef[:, i].tolist()) if may_share else i, []).append(i)
        return [np.array(group) for group in groups.values()]

    def shared_terms(self, equation: Equation, positions: Ints) -> list[Ints]:
        """These positions of an equation, in the groups of ``sharing``."""
        features = equation.terms.feature[equation.index[positions]]
        return [positions[own] for own in self.sharing(features, equation.coef[:, positions])]

    def label(self, index: int) -> str:
        return self.text_of(self.classes[index])

    def text_of(self, label: Any) -> str:
        return class_text(label, self.summary.target)

    def class_index(self, label: Any) -> int:
        return class_index(self.classes, label)

    def score_name(self, output: int = 0) -> str:
        name = self.family.score_name
        if not self.family.has_classes:
            return name
        return f"{name} of {self.label(output if self.n_outputs > 1 else self.positive)}"

    def score_value(self, score: float) -> str:
        """Write a score, with the digits of the target if it is in the target's units."""
        if self.family.scores_in_target_units:
            return self.target_value(score)
        return number(score, self.digits)

    def main_outputs(self, node: int, most: int | None) -> Ints:
        """The outputs of the node's most common classes, in order."""
        return np.sort(largest(self.tree.value[node][: self.n_outputs], most))

    def value(self, feature: int, value: float) -> str:
        """A value of a numeric feature, with the digits that its spread calls for."""
        return boundary(value, self.digits, self.spread[feature])

    def knot(self, feature: int, value: float, room: float) -> str:
        """The end of an interval that is ``room`` wide. That of a step needs more digits."""
        return boundary(value, self.digits, min(self.spread[feature], 10 * room))

    def effect(self, value: float, size: float) -> str:
        """With the decimals of a number of this ``size``, so that those of a table line up."""
        if self.digits is None or not 1e-4 < size < 1e12:
            return signed(value, self.digits)
        decimals = max(self.digits - 1 - math.floor(math.log10(size)), 0)
        return f"{round(value, decimals) + 0.0:+.{decimals}f}"

    def equation(self, leaf: int) -> Equation:
        """For the class that is shown, with curves in disjoint pieces."""
        return self.pieces.at(leaf).times(self.sign)

    @property
    def offset(self) -> Floats:
        """What class weights add to the score that is shown."""
        return self.sign * self.tree.class_offset + 0.0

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
        return number(value, self.digits, self.target_spread)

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
    def is_step(self) -> Bools:
        """Of a base's slopes, the ramps that have next to no row between their two ends."""
        tree, terms = self.tree, self.tree.terms
        slopes = slice(terms.n_slopes)
        centre, scale = tree.changes.centre[slopes], pooled_scale(tree)[slopes]
        low, high = tree.leaves.low[0], tree.leaves.high[0]
        is_ramp = (np.isfinite(terms.start) | np.isfinite(terms.stop)) & np.isfinite(high - low)
        # Two values have the largest spread that a range and a mean allow.
        with np.errstate(invalid="ignore"):
            largest = np.sqrt(centre - low) * np.sqrt(high - centre)
        return np.asarray(is_ramp & (scale > _NEARLY_ALL * largest))

    @cached_property
    def target_spread(self) -> float:
        leaves = self.tree.leaves
        within = np.abs(leaves.coef[0, 0] * leaves.scale[0]).sum()
        return float(np.ptp(self.tree.value) + within)

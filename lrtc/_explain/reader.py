"""Gives a fitted model the user's own names and number formats.

The text, the tables, the plots and the report each make one ``Reader``, and ask it for the names of
features, levels and classes, and for numbers with suitable digits.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._model.effects import Effects
from .._model.equations import Equation
from .._model.fitted import FittedModel
from .._model.pieces import pooled_scale
from .._model.tree import Terms
from .._model.view import View
from .._typing import Bools, Floats, Ints
from .wording import (
    boundary,
    class_text,
    count,
    factor,
    largest,
    level_text,
    listing,
    number,
    percent,
    printable,
    signed,
)

# The spread that is assumed for a feature without one, so that large values keep some decimals.
_LARGEST_SPREAD = 100.0
_STEP_SPREAD = 0.99  # a ramp is a step if its spread is above this share of the largest possible


def class_index(classes: list[Any], label: Any) -> int:
    """Find a label's position among the classes, or raise ValueError and list them."""
    if isinstance(label, str) and label.encode(errors="replace") in classes:
        label = label.encode()
    if label not in classes:
        known = listing(map(repr, classes[:10]), len(classes))
        known = f"the classes are {known}" if classes else "a regressor has no classes"
        raise ValueError(f"target is {label!r}, but {known}.")
    return classes.index(label)


def positive_class(classes: list[Any], target: Any) -> int:
    """Return the position of the class whose odds are shown: ``target``, or else the last."""
    return len(classes) - 1 if target is None else class_index(classes, target)


def scored_as_mean(terms: Terms) -> Bools:
    """Mark the terms that take their mean for a value that training never had.

    These are the levels, and the slopes of the numbers that were never missing in training.
    """
    found = terms.level >= 0
    found[: terms.n_slopes] = np.isnan(terms.fill)
    return found


class Reader(View):
    """A ``View`` of a model that also writes its names and numbers.

    ``digits`` is the number of significant digits to show; None shows numbers exactly. ``target``
    is the class that is shown, and ``positive`` is its position. Multiply a
    stored score by ``sign`` to show it. ``effects``, ``equation`` and ``offset`` include the sign.
    """

    def __init__(self, model: FittedModel, digits: int | None = 4, target: Any = None) -> None:
        super().__init__(model)
        self.digits = digits
        self.positive = positive_class(self.classes, target)
        self.sign = -1.0 if target is not None and self.positive == 0 == self.n_outputs - 1 else 1.0
        self.only = self.positive if target is not None and self.n_outputs > 1 else None
        self.shows_all_classes = self.n_outputs > 1 and self.only is None
        self.effects = Effects(self.tree, self.sign)
        self.multiplies = self.family.link == "log"  # so effects are shown as multipliers

    def name(self, feature: int) -> str:
        return printable(self.encoding.labels[feature])

    def levels(self, feature: int) -> tuple[Any, ...]:
        return self.encoding.levels[feature] or ()

    def level(self, feature: int, code: int) -> str:
        """Write a level. The label of a bin is not put in quotes."""
        level = self.levels(feature)[code]
        return level if level and feature in self.encoding.bins else level_text(level)

    def is_number(self, feature: int) -> bool:
        """Tell whether the user's column is read as numbers, binned or not."""
        return self.encoding.unbinned.levels[feature] is None

    def sharing(self, features: Ints, coef: Floats) -> list[Ints]:
        """Group the columns of ``coef`` that can be printed as one, and keep their order.

        ``features`` gives the feature of each column. A group is one term, or levels of a feature
        that have equal coefficients. Levels are grouped only in a model with a base, and bins never
        are.
        """
        groups: dict[Any, list[int]] = {}
        for i, feature in enumerate(features.tolist()):
            may_share = self.tree.has_base and not self.is_number(feature)
            groups.setdefault((feature, *coef[:, i].tolist()) if may_share else i, []).append(i)
        return [np.array(group) for group in groups.values()]

    def shared_terms(self, equation: Equation, positions: Ints) -> list[Ints]:
        """Group these positions of an equation as ``sharing`` does."""
        features = equation.terms.feature[equation.index[positions]]
        return [positions[own] for own in self.sharing(features, equation.coef[:, positions])]

    def label(self, index: int) -> str:
        """Write the class at this position."""
        return self.text_of(self.classes[index])

    def text_of(self, label: Any) -> str:
        """Write a class label."""
        return class_text(label, self.summary.target)

    def class_index(self, label: Any) -> int:
        return class_index(self.classes, label)

    def score_name(self, output: int = 0) -> str:
        """Name an output's score, with its class if it has one."""
        name = self.family.score_name
        if not self.family.has_classes:
            return name
        return f"{name} of {self.label(output if self.n_outputs > 1 else self.positive)}"

    @property
    def rate_name(self) -> str:
        """Name what a log-link model's multipliers give, such as ``claims per years insured``."""
        target, exposure = printable(self.summary.target or ""), self.encoding.offsets.exposure
        if exposure is None:
            return f"mean {target}".rstrip()
        return f"{target or 'rate'} per unit of {self.name(exposure)}"

    def offset_sentence(self) -> str:
        """Say how the exposure and the offset enter a prediction, or return "" without either."""
        exposure, offset = self.encoding.offsets
        if not self.multiplies:
            verb = "Add" if self.sign > 0 else "Subtract"
            return "" if offset is None else f"{verb} the offset {self.name(offset)} last."
        names = [] if exposure is None else [self.name(exposure)]
        names += [] if offset is None else [f"exp({self.name(offset)})"]
        return f"Multiply by {' and by '.join(names)} last." if names else ""

    def coefficient(self, value: float, is_slope: bool = False) -> str:
        """Write what a term adds to the score, or the factor by which it multiplies the rate."""
        if self.multiplies:
            return f"x {factor(value, self.digits, is_slope and abs(value) < 0.01)}"
        return signed(value, self.digits) if value else "0"

    def score_value(self, score: float) -> str:
        """Write a score, with the digits of the target if it is in the target's units."""
        if self.family.scores_in_target_units:
            return self.target_value(score)
        return number(score, self.digits)

    def main_outputs(self, node: int, most: int | None) -> Ints:
        """Return the outputs of the node's ``most`` commonest classes, in ascending order."""
        if self.only is not None:
            return np.array([self.only])
        return np.sort(largest(self.tree.value[node][: self.n_outputs], most))

    def value(self, feature: int, value: float) -> str:
        """Write a value of a numeric feature, with the digits that the feature's spread needs."""
        return boundary(value, self.digits, self.spread[feature])

    def knot(self, feature: int, value: float, room: float) -> str:
        """Write an end of an interval that is ``room`` wide. A narrow one gets more digits."""
        return boundary(value, self.digits, min(self.spread[feature], 10 * room))

    def effect(self, value: float, size: float) -> str:
        """Write an effect with the decimals of a number of this ``size``, so that tables align."""
        if self.multiplies:
            return factor(value, self.digits)
        if self.digits is None or not 1e-4 < size < 1e12:
            return signed(value, self.digits)
        decimals = max(self.digits - 1 - math.floor(math.log10(size)), 0)
        return f"{round(value, decimals) + 0.0:+.{decimals}f}"

    def equation(self, leaf: int) -> Equation:
        """Return a leaf's equation for the class that is shown, with curves in disjoint pieces."""
        return self.pieces.at(leaf).times(self.sign)

    @property
    def offset(self) -> Floats:
        """What class weights add to the score that is shown."""
        return self.sign * self.tree.class_offset + 0.0

    def dependence(self) -> str:
        """Describe how the training rows depend on each other, or return "" if they do not."""
        folds = self.model.folds_
        return printable(folds.describe()) if folds else ""

    def size(self, node: int) -> str:
        return count(self.tree.weight[node], "row")

    def outcome(self, node: int, most: int | None) -> str:
        """Write the class shares, or the mean target, of a node's training rows."""
        if not self.classes:
            what = "mean" if self.encoding.offsets.exposure is None else "rate"
            return f"{what} {self.target_value(self.tree.value[node, 0])}"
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
    def units(self) -> Floats:
        """The step of each number for which a slope is shown: the power of ten below its spread.

        It is 1 for a flag or a small count, and wherever numbers are shown exactly.
        """
        if self.digits is None:
            return np.ones(self.encoding.n_features)
        leaves, terms = self.tree.leaves, self.tree.terms
        features, spread = terms.feature[: terms.n_slopes], np.zeros(self.encoding.n_features)
        np.maximum.at(spread, features, pooled_scale(self.tree)[: terms.n_slopes])
        half_range = np.zeros(len(spread))
        np.maximum.at(
            half_range, features, leaves.high.max(axis=0) / 2 - leaves.low.min(axis=0) / 2
        )
        # Where the range is not kept, a spread this small is too little for a flag.
        spans_one = np.where(np.isinf(half_range), spread > 0.01, half_range >= 0.5)
        is_plain = (spread == 0) | (spread < 1) & spans_one
        return 10 ** np.floor(np.log10(np.where(is_plain, 1, spread)))

    def training_values(self, feature: int) -> Floats:
        """Return the ordinary numbers that the model's summary of a feature holds, if any."""
        if not (record := self.summary.record):
            return np.empty(0)
        values = record.distributions.value[
            slice(*record.distributions.start[feature : feature + 2])
        ]
        return values[~np.isnan(values) & ~np.isin(values, self.special.get(feature, []))]

    @cached_property
    def is_step(self) -> Bools:
        """Marks the steps among a base's slopes: ramps with almost no row between their ends."""
        tree = self.tree
        terms = self.tree.terms
        slopes = slice(terms.n_slopes)
        centre, scale = tree.changes.centre[slopes], pooled_scale(tree)[slopes]
        low, high = tree.leaves.low[0], tree.leaves.high[0]
        is_ramp = (np.isfinite(terms.start) | np.isfinite(terms.stop)) & np.isfinite(high - low)
        # Two values have the largest spread that a range and a mean allow.
        with np.errstate(invalid="ignore"):
            largest = np.sqrt(centre - low) * np.sqrt(high - centre)
        return np.asarray(is_ramp & (scale > _STEP_SPREAD * largest))

    @cached_property
    def target_spread(self) -> float:
        """A rough size of the differences between predictions, which decides their digits."""
        if self.multiplies:
            return math.inf
        leaves = self.tree.leaves
        within = np.abs(leaves.coef[0, 0] * leaves.scale[0]).sum()
        return float(np.ptp(self.tree.value) + within)

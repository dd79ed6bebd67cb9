"""Writes a tree's splits, its table of effects and its inverse link as PMML models.

They read each feature's number or code from the field that ``pmml_inputs`` derived. ``pmml`` chains
them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from .._data.levels import UNSEEN
from .._model.effect_table import ClippedNumber, EffectTable, LevelIs, NumberIs, TermInput
from .._model.family import LARGEST_LOG
from .._model.tree import LEAF, PLANE, STOP, Tree
from .._model.view import View
from .pmml_elements import (
    NOT_XML,
    Expression,
    Names,
    Transformations,
    apply,
    compare,
    constant,
    data_type,
    element,
    filled,
    inputs_of,
    is_among,
    ref,
    schema,
    segmentation,
    typed,
    xml_text,
)
from .pmml_inputs import other_than
from .shared import LEAST_EXPONENT, NO_EXPOSURE, plain_labels, unknown_link

_Predictor = tuple[str, int | None]  # a field, with a level if it holds codes
_Weights = dict[_Predictor, float]

# The most that a class other than the predicted one may weigh, against that one's 1.
_RUNNER_UP = 1 - 2.0**-48


def regression_table(intercept: float, weights: _Weights, category: object = None) -> Element:
    """Write an intercept and coefficients.

    ``category`` is the class that the table scores, if any.
    """
    numeric, categorical = [], []
    for (name, level), coef in weights.items():
        if level is None:
            numeric.append(element("NumericPredictor", name=name, coefficient=coef))
        else:
            categorical.append(
                element("CategoricalPredictor", name=name, value=level, coefficient=coef)
            )
    predictors = numeric + categorical
    return element("RegressionTable", *predictors, intercept=intercept, targetCategory=category)


def _regression(name: str, intercept: float, weights: _Weights, own: Transformations) -> Element:
    return element(
        "RegressionModel",
        schema(own.needs(field for field, _ in weights)),
        *own.elements(),
        regression_table(intercept, weights),
        modelName=name,
        functionName="regression",
    )


class Regressions:
    """Writes each part of an ``EffectTable`` as a regression model.

    Inputs that the parts have in common are derived once, in ``shared``.
    """

    def __init__(
        self, view: View, parts: EffectTable, inputs: Mapping[int, str], shared: Transformations
    ) -> None:
        self._encoding, self._parts, self._inputs = view.encoding, parts, inputs
        self._shared, self._derived = shared, dict[TermInput, str]()
        self._ordinary: dict[int, str] = {}
        ranges = parts.centre[:, : parts.terms.n_slopes], parts.low, parts.high
        self._share_slopes = all((each == each[:1]).all() for each in ranges)

    def of(self, name: str, part: int, output: int, equation: int | None) -> Element:
        """Write one output of a part.

        If it is the last part of an ``equation``, that equation's effects of unknown values are
        included.
        """
        parts, own = self._parts, Transformations(self._shared.names)
        weights = defaultdict[_Predictor, float](float)
        for coef, source in parts.entries(part, output):
            weights[self._predictor(source, own)] += coef
        for feature, effects in parts.unknown.items():
            if equation is not None and (effect := float(effects[equation, output])):
                weights[self._predictor(parts.unknown_input(feature), own)] += effect
        return _regression(name, float(parts.constant[part, output]), weights, own)

    def _predictor(self, source: TermInput, own: Transformations) -> _Predictor:
        """Return the field that holds an input, and derive it if this is its first use."""
        if isinstance(source, LevelIs):
            return self._inputs[source.feature], source.code
        if isinstance(source, ClippedNumber) and not self._share_slopes:
            return self._derive(source, own), None
        if source not in self._derived:
            self._derived[source] = self._derive(source, self._shared)
        return self._derived[source], None

    def _derive(self, source: ClippedNumber | NumberIs, fields: Transformations) -> str:
        number = self._inputs[source.feature]
        if isinstance(source, ClippedNumber):
            role, value = "centred", filled(self._without_special(source), source.stand_in)
            for function, bound in (("max", source.low), ("min", source.high)):
                if math.isfinite(bound):
                    value = apply(function, value, bound)
            value = apply("-", value, source.centre)
        elif source.value is None:
            role, value = "is_missing", _indicator("isMissing", ref(number))
        else:
            known = filled(number, float(source.value == 0))  # anything but the value
            role, value = f"is_{source.value!r}", _indicator("equal", known, source.value)
        return fields.add(self._title(role, source.feature), "double", value)

    def _without_special(self, source: ClippedNumber) -> str:
        """Return the field of a number in which its special values are missing."""
        feature, number = source.feature, self._inputs[source.feature]
        if source.special and feature not in self._ordinary:
            title, value = self._title("ordinary", feature), other_than(number, [*source.special])
            self._ordinary[feature] = self._shared.add(title, "double", value)
        return self._ordinary.get(feature, number)

    def _title(self, role: str, feature: int) -> str:
        return f"{role}({self._encoding.labels[feature]})"


def _indicator(test: str, *arguments: Expression) -> Element:
    return apply("if", apply(test, *arguments), 1.0, 0.0)


class PmmlScores:
    """Writes a row's score as the sum of the parts on the path to the node in the field
    ``leaf``. ``tree`` is the model's own, or that of its scorecard.
    """

    def __init__(
        self, view: View, tree: Tree, inputs: Mapping[int, str], leaf: str, shared: Transformations
    ) -> None:
        self._leaf, self._names, self._parts = leaf, shared.names, EffectTable.for_export(tree)
        self._regressions = Regressions(view, self._parts, inputs, shared)
        self._ends = np.flatnonzero(tree.equation >= 0).tolist()
        self._equations = {part: row for row, part in enumerate(self._parts.own.tolist())}
        self._below = defaultdict[int, list[int]](list)
        for node, lineage in zip(self._ends, self._parts.lineages(), strict=True):
            for part in lineage:
                self._below[part].append(node)

    def of(self, name: str, output: int) -> Element:
        """Write the model that computes one output."""
        segments = list(self._segments(output))
        fields = [self._leaf, *(field for _, model in segments for field in inputs_of(model))]
        total = segmentation("sum", segments)
        return element(
            "MiningModel", schema(fields), total, modelName=name, functionName="regression"
        )

    def _segments(self, output: int) -> Iterator[tuple[Element, Element]]:
        """Yield each part's model, with the predicate of the nodes to which it applies.

        The parts that are only an intercept share one model.
        """
        parts, constants = self._parts, defaultdict[_Predictor, float](float)
        has_terms = np.asarray(parts.coef[:, output].any(axis=1))
        for effects in parts.unknown.values():
            has_terms[parts.own] |= effects[:, output] != 0
        for part, ends in sorted(self._below.items()):
            if has_terms[part]:
                equation = self._equations.get(part)
                model = self._regressions.of(self._title(part), part, output, equation)
                is_base = len(ends) == len(self._ends)
                yield element("True") if is_base else is_among(self._leaf, ends), model
                continue
            for node in ends:
                constants[self._leaf, node] += float(parts.constant[part, output])
        if constants:
            own = Transformations(self._names)
            yield element("True"), _regression("constants", 0.0, constants, own)

    def _title(self, part: int) -> str:
        """Name a part. With a base, the parts are numbered as the nodes are."""
        if (self._parts.parent[1:2] < 0).all():
            return f"equation of node {self._ends[part]}"
        return f"changes at node {part}" if part else "base"


class PmmlRoutes:
    """Writes the splits as a tree model.

    ``planes`` gives the field that holds each oblique node's sum.
    """

    def __init__(self, view: View, inputs: Mapping[int, str], planes: Mapping[int, str]) -> None:
        self._tree, self._regions = view.tree, view.regions
        self._fields = {
            node: planes[node] if feature == PLANE else inputs[feature]
            for node, feature in enumerate(view.tree.feature.tolist())
            if feature != LEAF
        }

    def model(self) -> Element:
        """Write the model, which predicts the number of the node at which a row ends."""
        return element(
            "TreeModel",
            schema(self._fields.values()),
            self._node(0, element("True")),
            modelName="splits",
            functionName="regression",
            noTrueChildStrategy="returnLastPrediction",
        )

    def _node(self, node: int, predicate: Element) -> Element:
        tree, children = self._tree, []
        if node in self._fields:
            tests = self._cut_tests(node) if tree.level_start[node] < 0 else self._level_tests(node)
            for branch, test in tests.items():
                children.append(self._node(int(tree.first_child[node]) + branch, test))
        weight = float(tree.weight[node])
        return element("Node", predicate, *children, id=node, score=node, recordCount=weight)

    def _cut_tests(self, node: int) -> dict[int, Element]:
        """Return the predicate of each branch of a threshold.

        A missing number passes no comparison, so its branch comes last and takes all other rows.
        """
        field, threshold = self._fields[node], float(self._tree.threshold[node])
        fallback = int(self._tree.fallback[node])
        if threshold == math.inf:
            test = compare(field, "isNotMissing") if fallback else element("False")
        else:
            test = compare(field, "lessOrEqual" if fallback else "greaterThan", threshold)
        return {1 - fallback: test, fallback: element("True")}

    def _level_tests(self, node: int) -> dict[int, Element]:
        """Return the predicate of each branch of a split on levels.

        A row that meets none stops at the node.
        """
        codes = defaultdict(list)
        branches = [int(self._tree.fallback[node]), *self._regions.level_branches(node).tolist()]
        for code, branch in enumerate(branches, UNSEEN):
            codes[branch].append(code)
        codes.pop(STOP, None)
        return {branch: is_among(self._fields[node], codes[branch]) for branch in sorted(codes)}


def _exponential(score: str, fields: Transformations) -> str:
    """Derive the mean under a log link, which is finite, and is 0 only for no exposure."""
    clipped = apply("max", apply("min", ref(score), LARGEST_LOG), -LARGEST_LOG)
    has_none = apply("lessThan", ref(score), NO_EXPOSURE / 2)
    return fields.add("mean", "double", apply("if", has_none, 0.0, apply("exp", clipped)))


class PmmlResults:
    """Writes the last step of the chain, from the scores to the target and the outputs.

    Make it before any other field is named, so that only a column can take an output's name.
    """

    def __init__(self, view: View, names: Names, has_points: bool) -> None:
        self._names, self._family, self._labels = names, view.family, plain_labels(view)
        for label in self._labels:
            xml_text(str(label), "the label")
        self._kind = data_type(self._labels[0]) if self._labels else "double"
        self._prediction, self._leaf = names.new("prediction"), names.new("leaf")
        self._points = names.new("points") if has_points else None
        self._shares = [names.new(f"probability_{label}") for label in self._labels]
        self.target = names.new(NOT_XML.sub("", view.summary.target or "") or "target")
        self.function = "classification" if self._labels else "regression"
        self._types = typed(self._kind) | ({"optype": "categorical"} if self._labels else {})

    def declaration(self) -> Element:
        values = (element("Value", value=label) for label in self._labels)
        return element("DataField", *values, name=self.target, **self._types)

    def model(
        self, scores: list[str], addends: list[str], leaf: str, points: str | None
    ) -> Element:
        """Write the model that applies the inverse link to the fields ``scores``, plus those in
        ``addends``. It passes on the fields ``leaf`` and ``points``.
        """
        passed = {self._leaf: leaf} | ({self._points: points} if self._points and points else {})
        head = schema([*passed.values(), *scores, *addends], self.target), self._outputs(passed)
        own = Transformations(self._names)
        if addends:
            whole = apply("sum", *map(ref, [*scores, *addends]))
            scores = [own.add("whole score", "double", whole)]
        if self._family.link in ("identity", "log"):
            mean = scores[0] if self._family.link == "identity" else _exponential(scores[0], own)
            body = *own.elements(), regression_table(0.0, {(mean, None): 1.0})
            return element("RegressionModel", *head, *body, functionName=self.function)
        if self._family.link not in ("logit", "softmax"):
            raise unknown_link(self._family)
        if len(self._labels) == 1:  # a regression needs two classes
            label = self._labels[0]
            share = element("ScoreDistribution", value=label, recordCount=1, probability=1)
            node = element("Node", element("True"), share, score=label)
            return element("TreeModel", *head, node, functionName=self.function)
        tables = [
            regression_table(0.0, {(weight, None): 1.0}, label)
            for weight, label in zip(self._weights(scores, own), self._labels, strict=True)
        ]
        settings = {"functionName": self.function, "normalizationMethod": "simplemax"}
        return element("RegressionModel", *head, *own.elements(), *tables, **settings)

    def _outputs(self, passed: dict[str, str]) -> Element:
        def output(name: str, feature: str, *children: Element, **rest: Any) -> Element:
            return element("OutputField", *children, name=name, feature=feature, **rest)

        shares = (
            output(name, "probability", value=label, **typed("double"))
            for name, label in zip(self._shares, self._labels, strict=True)
        )
        return element(
            "Output",
            output(self._prediction, "predictedValue", **self._types),
            *shares,
            *(
                output(name, "transformedValue", ref(x), **typed("integer"))
                for name, x in passed.items()
            ),
        )

    def _weights(self, scores: list[str], own: Transformations) -> list[str]:
        """Derive each class's odds against the predicted class, which is the first of those that
        tie.

        An engine's own softmax may overflow, and engines settle a tie in different ways.
        """
        odds = self._odds(scores, own)
        total = apply("sum", *map(ref, odds))
        top = own.add("top probability", "double", apply("/", 1.0, total))
        places = (
            apply("if", apply("equal", apply("*", ref(x), ref(top)), ref(top)), k, len(odds))
            for k, x in enumerate(odds)
        )
        first = own.add("predicted position", "double", apply("min", *places))
        weights = []
        for k, (label, each) in enumerate(zip(self._labels, odds, strict=True)):
            is_first = apply("equal", ref(first), float(k))
            weight = apply("if", is_first, 1.0, apply("min", ref(each), _RUNNER_UP))
            weights.append(own.add(f"weight({label})", "double", weight))
        return weights

    def _odds(self, scores: list[str], own: Transformations) -> list[str]:
        """Derive each class's odds against the top score. The first of two classes scores 0."""
        if self._family.link == "logit":
            scores = [own.add(f"score({self._labels[0]})", "double", constant(0.0)), *scores]
        top, odds = own.add("top score", "double", apply("max", *map(ref, scores))), []
        for label, score in zip(self._labels, scores, strict=True):
            below = apply("exp", apply("max", apply("-", ref(score), ref(top)), LEAST_EXPONENT))
            each = apply("if", apply("lessThan", ref(score), ref(top)), below, 1.0)
            odds.append(own.add(f"odds({label})", "double", each))
        return odds

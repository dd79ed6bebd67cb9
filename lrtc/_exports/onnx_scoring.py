"""Routing and scoring as ONNX operators, all in double precision.

They read a matrix with a column for each feature in use, which holds numbers or level codes, and
NaN for a missing number or an unseen level.
"""

from __future__ import annotations

from itertools import zip_longest

import numpy as np
from onnx import TensorProto

from .._model.regions import Regions
from .._model.terms import level_effects, used_terms
from .._model.tree import LEAF, MISSING, PLANE, SLOPE, SPECIAL, STOP, Equations
from .._typing import Floats, Ints
from .onnx_graph import Graph
from .shared import LEAST_EXPONENT


class Scorer:
    """What does not depend on a row's equation is computed once, however often it is scored."""

    def __init__(
        self, graph: Graph, equations: Equations, offset: Floats | float, matrix: str, column: Ints
    ) -> None:
        self._graph, self._equations = graph, equations
        self._matrix, self._column = matrix, column
        self._intercept = graph.constant(equations.intercept + offset)
        used, level = used_terms(equations), equations.terms.level
        groups = (np.flatnonzero(used & (level == kind)) for kind in (SLOPE, MISSING, SPECIAL))
        self._terms = [self._prepare_terms(terms) for terms in groups if len(terms)]
        self._levels = self._prepare_levels()

    def _read(self, features: Ints | list[int]) -> str:
        return self._graph.apply("Gather", self._matrix, self._column[features], axis=1)

    def _prepare_terms(self, terms: Ints) -> dict[str, str]:
        """The values of some slopes or of some indicators of one kind, and their tables."""
        graph, equations = self._graph, self._equations
        values = self._read(equations.terms.feature[terms])
        marked = graph.apply("IsNaN", values)
        parts = {
            "coef": graph.constant(equations.coef[:, :, terms]),
            "centre": graph.constant(equations.centre[:, terms]),
        }
        level = equations.terms.level
        if level[terms[0]] != SLOPE:
            if level[terms[0]] == SPECIAL:
                marked = graph.apply("Equal", values, equations.terms.code[terms])
            return {**parts, "values": graph.apply("Cast", marked, to=TensorProto.DOUBLE)}
        for codes in self._special_rows(equations.terms.feature[terms]):
            marked = graph.apply("Or", marked, graph.apply("Equal", values, codes))
        parts["values"] = graph.apply("Where", marked, equations.terms.fill[terms], values)
        parts["unknown"] = graph.apply("IsNaN", parts["values"])
        for operator, bounds in (
            ("Max", equations.low[:, terms]),
            ("Min", equations.high[:, terms]),
        ):
            if np.isfinite(bounds).any():
                parts[operator] = graph.constant(bounds)
        return parts

    def _special_rows(self, features: Ints) -> Floats:
        """A column of special values for each feature, filled up with NaN."""
        special = self._equations.terms.special_values
        columns = (special.get(feature, ()) for feature in features.tolist())
        return np.array(list(zip_longest(*columns, fillvalue=np.nan)))

    def _prepare_levels(self) -> tuple[str, str, int] | None:
        """A table with a row per equation and level, each cell's row in it, and its stride."""
        effects = level_effects(self._equations)
        if not effects:
            return None
        graph, sizes = self._graph, [each.shape[2] for each in effects.values()]
        unseen = np.zeros((*self._equations.intercept.shape, 1))
        table = np.concatenate([unseen, *effects.values()], axis=2).transpose(0, 2, 1)
        slots = graph.apply("Add", self._read(list(effects)), np.cumsum([1.0, *sizes[:-1]]))
        rows = graph.constant(table.reshape(-1, table.shape[2]))
        return rows, _index_or_zero(graph, slots), table.shape[1]

    def score(self, equation: str) -> str:
        """The scores of each row by its own equation, with shape (n_rows, n_outputs)."""
        apply = self._graph.apply
        total = apply("Gather", self._intercept, equation)
        for parts in self._terms:
            total = apply("Add", total, self._weigh(parts, equation))
        if self._levels:
            table, slots, stride = self._levels
            rows = apply("Add", slots, apply("Unsqueeze", apply("Mul", equation, stride), [1]))
            total = apply(
                "Add", total, apply("ReduceSum", apply("Gather", table, rows), [1], keepdims=0)
            )
        return total

    def _weigh(self, parts: dict[str, str], equation: str) -> str:
        apply = self._graph.apply
        values, centre = parts["values"], apply("Gather", parts["centre"], equation)
        if "unknown" in parts:
            values = apply("Where", parts["unknown"], centre, values)
        for operator in ("Max", "Min"):
            if operator in parts:
                values = apply(operator, values, apply("Gather", parts[operator], equation))
        deviations = apply("Unsqueeze", apply("Sub", values, centre), [1])
        products = apply("Mul", apply("Gather", parts["coef"], equation), deviations)
        return apply("ReduceSum", products, [2], keepdims=0)


def _index_or_zero(graph: Graph, values: str) -> str:
    known = graph.apply("Where", graph.apply("IsNaN", values), 0.0, values)
    return graph.apply("Cast", known, to=TensorProto.INT64)


def route(graph: Graph, regions: Regions, matrix: str, column: Ints) -> str:
    """The node at which each row ends. Rows move a level at a time; one that has ended stays."""
    apply, tree = graph.apply, regions.tree
    node = apply("Expand", 0, apply("Shape", matrix, end=1))
    if tree.n_nodes == 1:
        return node
    first_slot, destination = map(graph.constant, _destinations(regions))
    threshold, by_level = graph.constant(tree.threshold), graph.constant(tree.level_start >= 0)
    columns = graph.constant(column[tree.feature.clip(0), None].clip(0))
    has_planes = (tree.feature == PLANE).any()
    if has_planes:
        planes = Scorer(graph, tree.planes, 0.0, matrix, column)
        plane, by_plane = graph.constant(tree.plane.clip(0)), graph.constant(tree.plane >= 0)
    for _ in range(tree.depth.max()):
        cells = apply("GatherElements", matrix, apply("Gather", columns, node), axis=1)
        value = apply("Squeeze", cells, [1])
        if has_planes:
            score = apply("Squeeze", planes.score(apply("Gather", plane, node)), [1])
            value = apply("Where", apply("Gather", by_plane, node), score, value)
        above = apply("Greater", value, apply("Gather", threshold, node))
        side = apply("Cast", above, to=TensorProto.DOUBLE)
        as_it_is = apply("Or", apply("Gather", by_level, node), apply("IsNaN", value))
        slot = _index_or_zero(graph, apply("Add", apply("Where", as_it_is, value, side), 1.0))
        node = apply("Gather", destination, apply("Add", apply("Gather", first_slot, node), slot))
    return node


def _destinations(regions: Regions) -> tuple[Ints, Ints]:
    """Where each node's slots begin, and their nodes: for NaN, then for each side or level."""
    tree, slots = regions.tree, []
    for node, (feature, start) in enumerate(zip(tree.feature, tree.level_start, strict=True)):
        onward = (0, 1) if start < 0 else regions.level_branches(node)
        branches = np.append(tree.fallback[node], onward)
        stays = (branches == STOP) | (feature == LEAF)
        slots.append(np.where(stays, node, tree.first_child[node] + branches))
    return np.cumsum([0, *map(len, slots[:-1])]), np.concatenate(slots)


def softmax(graph: Graph, scores: str, n_classes: int) -> tuple[str, str]:
    """The probabilities, and the position of the first of the greatest."""
    apply = graph.apply
    if n_classes == 2:
        scores = apply("Concat", apply("Expand", 0.0, apply("Shape", scores)), scores, axis=1)
    top = apply("ReduceMax", scores, [1])
    below = apply("Where", apply("Less", scores, top), apply("Sub", scores, top), 0.0)
    odds = apply("Exp", apply("Max", below, LEAST_EXPONENT))
    top_share = apply("Reciprocal", apply("ReduceSum", odds, [1]))
    shares = apply("Mul", odds, top_share)
    is_top = apply("Cast", apply("Equal", shares, top_share), to=TensorProto.INT32)
    return shares, apply("ArgMax", is_top, axis=1, keepdims=0)

"""Routing and scoring as ONNX operators, all in double precision.

They read a matrix with a column for each feature in use, which holds numbers or level codes, and
NaN for a missing number or an unseen level.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from .._model.regions import Regions
from .._model.tree import LEAF, MISSING, PLANE, SLOPE, SPECIAL, STOP
from .._typing import Floats, Ints
from .onnx_graph import Graph
from .parts import Parts, plane_parts
from .shared import LEAST_EXPONENT

_LookUp = Callable[[str], str]  # from the rows' equations to a number per row and slope


class _Slopes(NamedTuple):
    values: str
    is_unknown: str
    coef: str
    centre: _LookUp
    bounds: dict[str, _LookUp]  # by the operator that applies them


class Scorer:
    """What does not depend on a row's equation is computed once, however often it is scored.

    The graph adds the parts up to a table with a row per equation. That reads constants alone,
    so a runtime can do it once, as it loads the model.
    """

    def __init__(self, graph: Graph, parts: Parts, matrix: str, column: Ints) -> None:
        self._graph, self._parts, self._matrix, self._column = graph, parts, matrix, column
        self._generations = self._trace_generations()
        self._intercept = self._summed(parts.intercept)
        used, level = parts.coef.any(axis=(0, 1)), parts.terms.level
        slopes, *flags = (np.flatnonzero(used & (level == k)) for k in (SLOPE, MISSING, SPECIAL))
        self._slopes = self._prepare_slopes(slopes) if len(slopes) else None
        self._flags = [self._prepare_flags(terms) for terms in flags if len(terms)]
        if parts.unknown:
            effects = graph.sparse_constant(np.stack(list(parts.unknown.values()), axis=2))
            self._flags.append((effects, graph.apply("IsNaN", self._read(list(parts.unknown)))))
        features = np.unique(parts.terms.feature[used & (level >= 0)])
        self._levels = self._prepare_levels(features) if len(features) else None

    def _read(self, features: Ints | list[int]) -> str:
        return self._graph.apply("Gather", self._matrix, self._column[features], axis=1)

    def _trace_generations(self) -> list[str]:
        """Each equation's own part, then its parent, and so on; -1 once there is none."""
        graph, parts = self._graph, self._parts
        if (parts.parent < 0).all():
            return []
        parent = graph.constant(np.append(parts.parent, -1))
        generations = [graph.constant(parts.own)]
        for _ in range(max(map(len, parts.lineages())) - 1):
            generations.append(graph.apply("Gather", parent, generations[-1]))
        return generations

    def _summed(self, by_part: Floats) -> str:
        graph = self._graph
        if not self._generations:
            return graph.sparse_constant(by_part)
        table = graph.sparse_constant(np.concatenate([by_part, np.zeros_like(by_part[:1])]))
        # From the base down, as the model added them.
        rows = (graph.apply("Gather", table, at) for at in reversed(self._generations))
        return reduce(partial(graph.apply, "Add"), rows)

    def _prepare_flags(self, terms: Ints) -> tuple[str, str]:
        """The coefficients of some indicators of one kind, and where they hold."""
        apply, known = self._graph.apply, self._parts.terms
        values = self._read(known.feature[terms])
        is_special = known.level[terms[0]] == SPECIAL
        holds = apply("Equal", values, known.code[terms]) if is_special else apply("IsNaN", values)
        return self._summed(self._parts.coef[:, :, terms]), holds

    def _prepare_slopes(self, terms: Ints) -> _Slopes:
        graph, parts = self._graph, self._parts
        values = self._read(parts.terms.feature[terms])
        is_gap = graph.apply("IsNaN", values)
        for codes in self._special_rows(parts.terms.feature[terms]):
            is_gap = graph.apply("Or", is_gap, graph.apply("Equal", values, codes))
        values = graph.apply("Where", is_gap, parts.terms.fill[terms], values)
        bounds = {"Max": parts.low[:, terms], "Min": parts.high[:, terms]}
        return _Slopes(
            values,
            graph.apply("IsNaN", values),
            self._summed(parts.coef[:, :, terms]),
            self._look_up(parts.centre[:, terms]),
            {name: self._look_up(each) for name, each in bounds.items() if np.isfinite(each).any()},
        )

    def _look_up(self, by_part: Floats) -> _LookUp:
        """A row that all equations share is stored once."""
        if (by_part == by_part[0]).all():
            shared = self._graph.constant(by_part[0])
            return lambda equation: shared
        return partial(self._graph.apply, "Gather", self._graph.constant(by_part[self._parts.own]))

    def _special_rows(self, features: Ints) -> Floats:
        """A column of special values for each feature, filled up with NaN."""
        special = self._parts.terms.special_values
        columns = (special.get(feature, ()) for feature in features.tolist())
        return np.array(list(zip_longest(*columns, fillvalue=np.nan)))

    def _prepare_levels(self, features: Ints) -> tuple[str, str, int]:
        """A table with a row per equation and level, each cell's row in it, and its stride."""
        apply, terms = self._graph.apply, self._parts.terms
        levels = np.flatnonzero(np.isin(terms.feature, features))
        # An unseen level reads the zeros that come first.
        coef = np.pad(self._parts.coef[:, :, levels], [(0, 0), (0, 0), (1, 0)]).transpose(0, 2, 1)
        slots = apply("Add", self._read(features), 1.0 + np.flatnonzero(terms.level[levels] == 0))
        rows = apply("Reshape", self._summed(coef), [-1, coef.shape[2]])
        return rows, _index_or_zero(self._graph, slots), coef.shape[1]

    def score(self, equation: str) -> str:
        """The scores of each row by its own equation, with shape (n_rows, n_outputs)."""
        apply = self._graph.apply
        summands = [apply("Gather", self._intercept, equation)]
        if slopes := self._slopes:
            summands.append(self._weigh(slopes.coef, self._deviations(slopes, equation), equation))
        for coef, holds in self._flags:
            values = apply("Cast", holds, to=TensorProto.DOUBLE)
            summands.append(self._weigh(coef, values, equation))
        if self._levels:
            table, slots, stride = self._levels
            rows = apply("Add", slots, apply("Unsqueeze", apply("Mul", equation, stride), [1]))
            summands.append(apply("ReduceSum", apply("Gather", table, rows), [1], keepdims=0))
        return apply("Sum", *summands)

    def _deviations(self, slopes: _Slopes, equation: str) -> str:
        apply, centre = self._graph.apply, slopes.centre(equation)
        values = apply("Where", slopes.is_unknown, centre, slopes.values)
        for operator, bounds in slopes.bounds.items():
            values = apply(operator, values, bounds(equation))
        return apply("Sub", values, centre)

    def _weigh(self, coef: str, values: str, equation: str) -> str:
        apply = self._graph.apply
        products = apply("Mul", apply("Gather", coef, equation), apply("Unsqueeze", values, [1]))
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
        planes = Scorer(graph, plane_parts(tree), matrix, column)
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

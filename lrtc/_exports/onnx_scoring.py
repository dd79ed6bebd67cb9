"""Writes a tree's splits, its table of effects and its inverse link as ONNX operators.

They work in double precision on a matrix that has a column for each used feature. It holds numbers
or level codes, with NaN for a missing number or an unseen level. ``column`` gives each feature's
position in it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from .._model.effect_table import EffectTable
from .._model.family import LARGEST_LOG, Family
from .._model.regions import Regions
from .._model.tree import LEAF, MISSING, PLANE, SLOPE, SPECIAL, STOP
from .._typing import Floats, Ints
from .onnx_graph import Graph
from .shared import LEAST_EXPONENT, unknown_link

_LookUp = Callable[[str], str]  # from the rows' equations to a number per row and slope


class _Slopes(NamedTuple):
    """The names of the values that scoring needs for all slopes at once."""

    values: str
    is_gap: str
    stand_in: _LookUp
    coef: str
    centre: _LookUp
    bounds: dict[str, _LookUp]  # by the operator that applies them


class OnnxScorer:
    """Adds the operators that score each row by its own equation of an ``EffectTable``.

    What does not depend on a row's equation is computed once, however often ``score`` is called.
    The graph adds the parts up to a table with a row per equation. That step reads only constants,
    so a runtime can do it once, as it loads the model.
    """

    def __init__(self, graph: Graph, parts: EffectTable, matrix: str, column: Ints) -> None:
        self._graph, self._parts, self._matrix, self._column = graph, parts, matrix, column
        self._generations = self._trace_generations()
        self._intercept = self._summed(parts.constant)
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
        """List the index of each equation's own part, then of its parent, and so on; -1 once there
        is none.
        """
        graph, parts = self._graph, self._parts
        if (parts.parent < 0).all():
            return []
        parent = graph.constant(np.append(parts.parent, -1))
        generations = [graph.constant(parts.own)]
        for _ in range(max(map(len, parts.lineages())) - 1):
            generations.append(graph.apply("Gather", parent, generations[-1]))
        return generations

    def _summed(self, by_part: Floats) -> str:
        """Add up an array of shape (n_parts, ...) over each equation's parts."""
        graph = self._graph
        if not self._generations:
            return graph.sparse_constant(by_part)
        table = graph.sparse_constant(np.concatenate([by_part, np.zeros_like(by_part[:1])]))
        # From the base down, as the model added them.
        rows = (graph.apply("Gather", table, at) for at in reversed(self._generations))
        return reduce(partial(graph.apply, "Add"), rows)

    def _prepare_flags(self, terms: Ints) -> tuple[str, str]:
        """Return the coefficients of some indicators of one kind, and the rows in which they
        hold.
        """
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
        bounds = {"Max": parts.low[:, terms], "Min": parts.high[:, terms]}
        return _Slopes(
            values,
            is_gap,
            self._look_up(parts.stand_in[:, terms]),
            self._summed(parts.coef[:, :, terms]),
            self._look_up(parts.centre[:, terms]),
            {name: self._look_up(each) for name, each in bounds.items() if np.isfinite(each).any()},
        )

    def _look_up(self, by_part: Floats) -> _LookUp:
        """Return a function that gives each row its equation's values.

        Values that all equations share are stored once.
        """
        if (by_part == by_part[0]).all():
            shared = self._graph.constant(by_part[0])
            return lambda equation: shared
        return partial(self._graph.apply, "Gather", self._graph.constant(by_part[self._parts.own]))

    def _special_rows(self, features: Ints) -> Floats:
        """Return a column of special values for each feature, padded with NaN."""
        special = self._parts.terms.special_values
        columns = (special.get(feature, ()) for feature in features.tolist())
        return np.array(list(zip_longest(*columns, fillvalue=np.nan)))

    def _prepare_levels(self, features: Ints) -> tuple[str, str, int]:
        """Return a table with a row per equation and level, each cell's offset in it, and the rows
        per equation.
        """
        apply, terms = self._graph.apply, self._parts.terms
        levels = np.flatnonzero(np.isin(terms.feature, features))
        # An unseen level reads the zeros that come first.
        coef = np.pad(self._parts.coef[:, :, levels], [(0, 0), (0, 0), (1, 0)]).transpose(0, 2, 1)
        slots = apply("Add", self._read(features), 1.0 + np.flatnonzero(terms.level[levels] == 0))
        rows = apply("Reshape", self._summed(coef), [-1, coef.shape[2]])
        return rows, _index_or_zero(self._graph, slots), coef.shape[1]

    def score(self, equation: str) -> str:
        """Score each row by its own equation. The result has shape (n_rows, n_outputs)."""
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
        """Compute the input of every slope, as ``ClippedNumber`` defines it."""
        apply, centre = self._graph.apply, slopes.centre(equation)
        values = apply("Where", slopes.is_gap, slopes.stand_in(equation), slopes.values)
        for operator, bounds in slopes.bounds.items():
            values = apply(operator, values, bounds(equation))
        return apply("Sub", values, centre)

    def _weigh(self, coef: str, values: str, equation: str) -> str:
        """Multiply each row's inputs by its equation's coefficients, and add them up."""
        apply = self._graph.apply
        products = apply("Mul", apply("Gather", coef, equation), apply("Unsqueeze", values, [1]))
        return apply("ReduceSum", products, [2], keepdims=0)


def _index_or_zero(graph: Graph, values: str) -> str:
    known = graph.apply("Where", graph.apply("IsNaN", values), 0.0, values)
    return graph.apply("Cast", known, to=TensorProto.INT64)


def route(graph: Graph, regions: Regions, matrix: str, column: Ints) -> str:
    """Find the node at which each row ends.

    All rows move one level at a time, and one that has ended stays.
    """
    apply, tree = graph.apply, regions.tree
    node = apply("Expand", 0, apply("Shape", matrix, end=1))
    if tree.n_nodes == 1:
        return node
    first_slot, destination = map(graph.constant, _destinations(regions))
    threshold, by_level = graph.constant(tree.threshold), graph.constant(tree.level_start >= 0)
    columns = graph.constant(column[tree.feature.clip(0), None].clip(0))
    has_planes = (tree.feature == PLANE).any()
    if has_planes:
        planes = OnnxScorer(graph, EffectTable.of_equations(tree.planes), matrix, column)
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
    """Return where each node's slots begin, and the node to which each slot leads.

    A node has a slot for NaN, and then one for each side or level.
    """
    tree, slots = regions.tree, []
    for node, (feature, start) in enumerate(zip(tree.feature, tree.level_start, strict=True)):
        onward = (0, 1) if start < 0 else regions.level_branches(node)
        branches = np.append(tree.fallback[node], onward)
        stays = (branches == STOP) | (feature == LEAF)
        slots.append(np.where(stays, node, tree.first_child[node] + branches))
    return np.cumsum([0, *map(len, slots[:-1])]), np.concatenate(slots)


def inverse_link(graph: Graph, scores: str, family: Family) -> str:
    """Turn scores of shape (n_rows, n_outputs) into predicted numbers or class probabilities."""
    if family.link == "identity":
        return scores
    if family.link == "log":
        clipped = graph.apply("Max", graph.apply("Min", scores, LARGEST_LOG), -LARGEST_LOG)
        has_exposure = graph.apply("Greater", scores, -np.inf)
        return graph.apply("Where", has_exposure, graph.apply("Exp", clipped), 0.0)
    if family.link == "logit":  # the first class scores 0
        zeros = graph.apply("Expand", 0.0, graph.apply("Shape", scores))
        return _softmax(graph, graph.apply("Concat", zeros, scores, axis=1))
    if family.link == "softmax":
        return _softmax(graph, scores)
    raise unknown_link(family)


def _softmax(graph: Graph, scores: str) -> str:
    """Turn logits into probabilities.

    They are measured from the greatest, so that nothing overflows.
    """
    apply = graph.apply
    top = apply("ReduceMax", scores, [1])
    below = apply("Where", apply("Less", scores, top), apply("Sub", scores, top), 0.0)
    odds = apply("Exp", apply("Max", below, LEAST_EXPONENT))
    return apply("Mul", odds, apply("Reciprocal", apply("ReduceSum", odds, [1])))


def first_greatest(graph: Graph, shares: str) -> str:
    """Find the position of each row's greatest probability, and of the first on a tie."""
    apply = graph.apply
    is_top = apply("Equal", shares, apply("ReduceMax", shares, [1]))
    return apply("ArgMax", apply("Cast", is_top, to=TensorProto.INT32), axis=1, keepdims=0)

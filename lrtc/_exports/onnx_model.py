"""Assembles the ONNX model that ``to_onnx`` returns, from its inputs to its outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from .._config import __version__
from .._data.encoding import Encoding
from .._model.effect_table import EffectTable
from .._model.view import View
from .onnx_graph import Graph, tensor_of
from .onnx_inputs import OnnxInput, input_type
from .onnx_scoring import OnnxScorer, first_greatest, inverse_link, route
from .shared import input_name, plain_labels

_OPSETS = {"": 18, "ai.onnx.ml": 4}
_OPSETS_FOR_TEXT = _OPSETS | {"": 20}
_ROWS = "n_rows"

_Port = tuple[str, int, list[Any]]  # the name, type and shape of an input or output


def build_model(view: View, missing: str) -> ModelProto:
    """Build the model that reads, routes and scores the raw columns.

    ``missing`` is as in ``to_onnx``.
    """
    if not isinstance(missing, str):
        raise TypeError(f"missing must be text, not {missing!r}.")
    tree, encoding = view.tree, view.encoding
    features = view.used_features or [0]  # even a constant model must count the rows
    column = np.full(encoding.n_features, -1)
    column[features] = np.arange(len(features))
    inputs: list[_Port] = [
        (input_name(encoding, j), input_type(encoding, j), [_ROWS])
        for j in range(encoding.n_features)
    ]
    as_one = encoding.names is None and all(kind == TensorProto.DOUBLE for _, kind, _ in inputs)
    if as_one:
        inputs = [("X", TensorProto.DOUBLE, [_ROWS, encoding.n_features])]
    graph = Graph(name for name, _, _ in inputs)
    matrix = _gather_features(graph, encoding, features, as_one, missing)
    node = route(graph, view.regions, matrix, column)
    scorer = OnnxScorer(graph, EffectTable.for_export(tree), matrix, column)
    scores = scorer.score(graph.apply("Gather", tree.equation, node))
    for j in encoding.offsets.roles:
        addend = OnnxInput(graph, encoding, j, missing).addend(_column(graph, encoding, j, as_one))
        scores = graph.apply("Add", scores, graph.apply("Unsqueeze", addend, [1]))
    outputs = _predictions(graph, inverse_link(graph, scores, view.family), plain_labels(view))
    outputs.append((graph.apply("Identity", node, name="leaf"), TensorProto.INT64, [_ROWS]))
    return _assemble(graph, type(view.model).__name__, inputs, outputs)


def _gather_features(
    graph: Graph, encoding: Encoding, features: list[int], as_one: bool, missing: str
) -> str:
    """Read the used features into one matrix of doubles.

    With ``as_one``, the input is the single matrix ``X``.
    """
    if as_one and (encoding.n_levels[features] < 0).all() and not encoding.twins:
        return graph.apply("Gather", "X", features, axis=1)
    columns = []
    for feature in features:
        values = _column(graph, encoding, feature, as_one)
        values = OnnxInput(graph, encoding, feature, missing).read(values)
        columns.append(graph.apply("Unsqueeze", values, [1]))
    return graph.apply("Concat", *columns, axis=1)


def _column(graph: Graph, encoding: Encoding, feature: int, as_one: bool) -> str:
    """Return the name of a raw column, which is an input or is taken from the input ``X``."""
    return graph.apply("Gather", "X", feature, axis=1) if as_one else encoding.columns[feature]


def _predictions(graph: Graph, means: str, labels: list[Any]) -> list[_Port]:
    """Name the outputs ``prediction`` and ``probabilities``, from the result of the inverse
    link.
    """
    if not labels:
        values = graph.apply("Squeeze", means, [1], name="prediction")
        return [(values, TensorProto.DOUBLE, [_ROWS])]
    label = graph.apply("Gather", labels, first_greatest(graph, means), name="prediction")
    shares = graph.apply("Identity", means, name="probabilities")
    return [
        (label, tensor_of(labels).data_type, [_ROWS]),
        (shares, TensorProto.DOUBLE, [_ROWS, len(labels)]),
    ]


def _assemble(graph: Graph, name: str, inputs: list[Any], outputs: list[Any]) -> ModelProto:
    """Wrap the graph in a model, with the oldest operator sets that can run it."""
    inputs, outputs = (
        [helper.make_tensor_value_info(*each) for each in side] for side in (inputs, outputs)
    )
    reads_text = any(node.op_type == "RegexFullMatch" for node in graph.nodes)
    opsets = [
        helper.make_opsetid(*x) for x in (_OPSETS_FOR_TEXT if reads_text else _OPSETS).items()
    ]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, name, inputs, outputs, graph.constants),
        opset_imports=opsets,
        producer_name="lrtc",
        producer_version=__version__,
    )

"""An ONNX model's inputs and outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from .._config import __version__
from .._data.encoding import Encoding
from .._model.view import View
from .onnx_graph import Graph, tensor_of
from .onnx_inputs import Input, input_type
from .onnx_scoring import Scorer, route, softmax
from .parts import leaf_parts
from .shared import checked_text, plain_labels

_OPSETS = {"": 18, "ai.onnx.ml": 4}
_OPSETS_FOR_TEXT = _OPSETS | {"": 20}
_ROWS = "n_rows"


def build_model(view: View, missing: str) -> ModelProto:
    if not isinstance(missing, str):
        raise TypeError(f"missing must be text, not {missing!r}.")
    tree, encoding = view.tree, view.encoding
    features = view.used_features or [0]  # even a constant model must count the rows
    column = np.full(encoding.n_features, -1)
    column[features] = np.arange(len(features))
    inputs = [_describe_input(encoding, feature) for feature in range(encoding.n_features)]
    as_one = encoding.names is None and all(kind == TensorProto.DOUBLE for _, kind, _ in inputs)
    if as_one:
        inputs = [("X", TensorProto.DOUBLE, [_ROWS, encoding.n_features])]
    graph = Graph(name for name, _, _ in inputs)
    matrix = _gather_features(graph, encoding, features, as_one, missing)
    node = route(graph, view.regions, matrix, column)
    scorer = Scorer(graph, leaf_parts(tree), matrix, column)
    scores = scorer.score(graph.apply("Gather", tree.equation, node))
    outputs = _predictions(graph, scores, plain_labels(view))
    outputs.append((graph.apply("Identity", node, name="leaf"), TensorProto.INT64, [_ROWS]))
    return _assemble(graph, type(view.model).__name__, inputs, outputs)


def _describe_input(encoding: Encoding, feature: int) -> tuple[str, int, list[Any]]:
    name = checked_text(encoding.columns[feature])
    if not name:
        raise ValueError("Cannot export a column whose name is empty.")
    return name, input_type(encoding, feature), [_ROWS]


def _gather_features(
    graph: Graph, encoding: Encoding, features: list[int], as_one: bool, missing: str
) -> str:
    if as_one and (encoding.n_levels[features] < 0).all() and not encoding.twins:
        return graph.apply("Gather", "X", features, axis=1)
    columns = []
    for feature in features:
        values = (
            graph.apply("Gather", "X", feature, axis=1) if as_one else encoding.columns[feature]
        )
        values = Input(graph, encoding, feature, missing).read(values)
        columns.append(graph.apply("Unsqueeze", values, [1]))
    return graph.apply("Concat", *columns, axis=1)


def _predictions(graph: Graph, scores: str, labels: list[Any]) -> list[tuple[str, int, list[Any]]]:
    if not labels:
        values = graph.apply("Squeeze", scores, [1], name="prediction")
        return [(values, TensorProto.DOUBLE, [_ROWS])]
    shares, position = softmax(graph, scores, len(labels))
    label = graph.apply("Gather", labels, position, name="prediction")
    shares = graph.apply("Identity", shares, name="probabilities")
    return [
        (label, tensor_of(labels).data_type, [_ROWS]),
        (shares, TensorProto.DOUBLE, [_ROWS, len(labels)]),
    ]


def _assemble(graph: Graph, name: str, inputs: list[Any], outputs: list[Any]) -> ModelProto:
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

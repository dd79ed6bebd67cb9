"""An ONNX model's inputs and outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from .. import __version__
from .._encoding import Encoding
from ._onnx_graph import Graph, tensor_of
from ._onnx_scoring import Scorer, route, softmax
from ._shared import checked_text, known_levels, level_kind, plain_labels, used_features

_OPSETS = {"": 18, "ai.onnx.ml": 4}
_ROWS = "n_rows"
_TYPES = {"text": TensorProto.STRING, "double": TensorProto.DOUBLE, "integer": TensorProto.INT64}
_DTYPES = {"double": np.float64, "integer": np.int64}


def build_model(model: Any, missing: str) -> ModelProto:
    if not isinstance(missing, str):
        raise TypeError(f"missing must be text, not {missing!r}.")
    tree, encoding = model.tree_, model.encoding_
    features = used_features(tree) or [0]  # even a constant model must count the rows
    column = np.full(encoding.n_features, -1)
    column[features] = np.arange(len(features))
    inputs = [_describe_input(encoding, feature) for feature in range(encoding.n_features)]
    as_one = encoding.names is None and all(kind == TensorProto.DOUBLE for _, kind, _ in inputs)
    if as_one:
        inputs = [("X", TensorProto.DOUBLE, [_ROWS, encoding.n_features])]
    graph = Graph(name for name, _, _ in inputs)
    matrix = _gather_features(graph, encoding, features, as_one, missing)
    node = route(graph, tree, encoding.n_levels, matrix, column)
    scorer = Scorer(graph, tree.leaves, tree.class_offset, matrix, column)
    scores = scorer.score(graph.apply("Gather", tree.equation, node))
    outputs = _predictions(graph, scores, plain_labels(model))
    outputs.append((graph.apply("Identity", node, name="leaf"), TensorProto.INT64, [_ROWS]))
    return _assemble(graph, type(model).__name__, inputs, outputs)


def _describe_input(encoding: Encoding, feature: int) -> tuple[str, int, list[Any]]:
    name = checked_text(encoding.labels[feature])
    if not name:
        raise ValueError("Cannot export a column whose name is empty.")
    kind = "double" if encoding.levels[feature] is None else level_kind(encoding, feature)
    return name, _TYPES[kind], [_ROWS]


def _gather_features(
    graph: Graph, encoding: Encoding, features: list[int], as_one: bool, missing: str
) -> str:
    if as_one and (encoding.n_levels[features] < 0).all():
        return graph.apply("Gather", "X", features, axis=1)
    columns = []
    for feature in features:
        values = graph.apply("Gather", "X", feature, axis=1) if as_one else encoding.labels[feature]
        if encoding.levels[feature] is not None:
            values = _codes(graph, values, encoding, feature, missing)
        columns.append(graph.apply("Unsqueeze", values, [1]))
    return graph.apply("Concat", *columns, axis=1)


def _codes(graph: Graph, values: str, encoding: Encoding, feature: int, missing: str) -> str:
    """The levels' codes as doubles, with NaN for an unseen one."""
    name = encoding.labels[feature]
    levels, kind = known_levels(encoding, feature), level_kind(encoding, feature)
    has_missing = len(levels) < encoding.n_levels[feature]
    if has_missing and kind == "integer":
        raise ValueError(
            f"Cannot export column {name!r}: its levels need 64-bit integers, which cannot be "
            "missing in ONNX. Fit on them as text."
        )
    if kind == "text" and missing in levels:
        raise ValueError(
            f"Cannot export column {name!r}: {missing!r} is one of its levels, so it cannot stand "
            "for a missing value. Pass another text as missing."
        )
    keys = [*levels, missing] if kind == "text" else np.array(levels, _DTYPES[kind])
    codes = np.arange(len(keys))
    missing_code = len(levels) if has_missing else -1
    codes[len(levels) :] = missing_code
    code = graph.apply(
        "LabelEncoder",
        values,
        domain="ai.onnx.ml",
        keys_tensor=tensor_of(keys),
        values_tensor=tensor_of(codes),
        default_tensor=tensor_of([-1]),
    )
    if kind == "double":
        code = graph.apply("Where", graph.apply("IsNaN", values), missing_code, code)
    number = graph.apply("Cast", code, to=TensorProto.DOUBLE)
    return graph.apply("Where", graph.apply("Less", code, 0), np.nan, number)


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
    opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, name, inputs, outputs, graph.constants),
        opset_imports=opsets,
        producer_name="lrtc",
        producer_version=__version__,
    )

"""Collects the nodes and constants of an ONNX graph, for the other ONNX modules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .._config.limits import check_limit
from .._typing import Floats
from .shared import checked_text, free_name

MAX_ONNX_BYTES = 2_000_000_000  # a protocol buffer ends at 2 GiB


def tensor_of(values: Any, name: str | None = None) -> TensorProto:
    """Make an ONNX tensor of doubles, 64-bit integers, booleans or strings."""
    if isinstance(values, list) and values and isinstance(values[0], str):
        array = np.array([checked_text(value) for value in values], dtype=object)
    else:
        array = np.asarray(values)
    return numpy_helper.from_array(
        array.astype(np.int64) if array.dtype.kind == "i" else array, name
    )


class Graph:
    """A graph under construction. Its methods take and return the names of values.

    ``reserved`` holds the names of the inputs, which no other value may take.
    """

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved, self._n_bytes = set(reserved), 0

    def constant(self, values: Any) -> str:
        """Add a constant, and return its name."""
        self._n_bytes += getattr(values, "nbytes", 0)
        check_limit(self._n_bytes, MAX_ONNX_BYTES, "bytes for one ONNX model")
        name = free_name(f"constant{len(self.constants)}", self._reserved)
        self.constants.append(tensor_of(values, name))
        return name

    def sparse_constant(self, values: Floats) -> str:
        """Add a constant of doubles, which is stored without its zeros if that is smaller."""
        flat = values.ravel()
        if 2 * np.count_nonzero(flat) >= flat.size:
            return self.constant(values)
        zeros = self.apply("Expand", 0.0, [flat.size])
        filled = self.apply("ScatterElements", zeros, np.flatnonzero(flat), flat[flat != 0])
        return self.apply("Reshape", filled, values.shape)

    def apply(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add an operator that has one output, and return that output's name."""
        return self.apply_all(operator, 1, *inputs, name=name, **attributes)[0]

    def apply_all(
        self, operator: str, n_outputs: int, *inputs: Any, name: str = "", **attributes: Any
    ) -> list[str]:
        """Add an operator, and return the names of its outputs.

        An input that is not a string becomes a constant.
        """
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"{operator}{len(self.nodes)}"
        outputs = [free_name(name + "x" * count, self._reserved) for count in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

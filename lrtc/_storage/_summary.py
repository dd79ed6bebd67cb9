"""A model's summary of its training table as plain values."""

from __future__ import annotations

from types import NoneType
from typing import Any

from .._encoding import Encoding
from .._summary import Summary
from .._tree import Tree
from ._arrays import ArrayReader
from ._plain import entry


def encode_summary(summary: Summary) -> dict[str, Any]:
    return {"target": summary.target}


def decode_summary(arrays: ArrayReader, fitted: Any, tree: Tree, encoding: Encoding) -> Summary:
    if arrays.version == 1:
        return Summary(None)
    return Summary(entry(entry(fitted, "summary", dict), "target", str, NoneType))

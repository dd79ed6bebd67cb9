"""A model's encoding as plain values."""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

from .._encoding import Encoding
from ._plain import entry, list_of, require


def encode_encoding(encoding: Encoding) -> dict[str, Any]:
    return {
        "names": encoding.names and [str.__str__(name) for name in encoding.names],
        "levels": [each if each is None else _plain_levels(each) for each in encoding.levels],
    }


def _plain_levels(levels: tuple[Any, ...]) -> list[Any]:
    """Members of an ``IntEnum`` become their numbers."""
    return [int(x) if isinstance(x, int) and not isinstance(x, bool) else x for x in levels]


def decode_encoding(fitted: Any, version: int) -> Encoding:
    levels = list_of(entry(fitted, "levels", list), "levels", list, NoneType)
    require(levels, "there are no features")
    for each in filter(None, levels):
        list_of(each, "levels", str, int, float, bool, NoneType)
        require(
            len(set(each)) == len(each)
            and None not in each[:-1]
            and all(math.isfinite(level) for level in each if type(level) is float),
            "a feature's levels are repeated or impossible",
        )
    names = entry(fitted, "names", list, NoneType)
    if names is not None:
        names = tuple(list_of(names, "names", str))
        require(len(set(names)) == len(names) == len(levels), "'names' is not one per feature")
    return Encoding(names, tuple(None if each is None else tuple(each) for each in levels))

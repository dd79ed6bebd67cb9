"""An estimator's parameters as JSON values."""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

import numpy as np

from .plain import entry, list_of, require

_SCALARS = (NoneType, bool, int, float, str)


def absent_parameters(estimator: type[Any], version: int) -> dict[str, Any]:
    """What a parameter is if a stored model lacks it: its default, or what its release did."""
    defaults = dict(estimator.__init__.__kwdefaults__ or {})
    if version == 1 and "select_terms" in defaults:
        defaults["select_terms"] = False
    return defaults


def encode_parameter(value: Any) -> Any:
    """What JSON cannot hold becomes a description, which ``fit`` refuses until it is replaced."""
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"float": repr(float(value))}
    try:
        if hasattr(value, "items"):  # a dict or a Series
            return {"items": [[_scalar(key), _scalar(item)] for key, item in value.items()]}
        if hasattr(value, "__len__") and not isinstance(value, str):
            return [_scalar(item) for item in value]
        return _scalar(value)
    except TypeError:
        return f"<unsaved {type(value).__name__}>"


def _scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) not in _SCALARS or (type(value) is float and not math.isfinite(value)):
        raise TypeError(value)
    return value


def decode_parameter(name: str, stored: Any) -> Any:
    if type(stored) is list:
        return list_of(stored, name, *_SCALARS)
    if type(stored) is not dict:
        return stored
    if stored.get("float") in ("inf", "-inf", "nan"):
        return float(stored["float"])
    pairs = list_of(entry(stored, "items", list), name, list)
    require(all(len(list_of(pair, name, *_SCALARS)) == 2 for pair in pairs), f"{name!r} is no dict")
    return dict(pairs)

"""Encodes an estimator's parameters as JSON values, for ``json_file.py``.

Pickles hold their parameters as they are, and do not use this module.
"""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

import numpy as np

from .._config.params import is_collection
from .values import entry, list_of, require

_SCALARS = (NoneType, bool, int, float, str)
_DEEPEST = 2  # lists within a feature's entry: groups of levels


def encode_parameter(value: Any) -> Any:
    """Encode one parameter's value.

    A value that JSON cannot hold becomes a description such as "<unsaved KFold>". The loaded model
    still predicts, and ``fit`` refuses the parameter until it is set again.
    """
    if isinstance(value, np.random.RandomState):
        return None
    try:
        if hasattr(value, "items"):  # a dict or a Series
            return {"items": [[_scalar(key), _nested(item)] for key, item in value.items()]}
        if hasattr(value, "__len__") and not isinstance(value, str):
            return [_entry(item) for item in value]
        return _nested(value, 0)
    except TypeError:
        return f"<unsaved {type(value).__name__}>"


def _entry(item: Any) -> Any:
    """Encode an item of a list: a scalar, or a feature with its cuts or levels.

    Anything else, such as the row indices of a fold, raises ``TypeError``.
    """
    if isinstance(item, tuple | list) and len(item) == 2:
        pair = [_scalar(item[0]), _nested(item[1])]
        return {"tuple": pair} if isinstance(item, tuple) else pair
    return _scalar(item)


def _nested(value: Any, depth: int = _DEEPEST) -> Any:
    """Encode a scalar, or lists and tuples that are nested up to ``depth`` times."""
    if depth and is_collection(value):
        items = [_nested(item, depth - 1) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"float": repr(float(value))}
    return _scalar(value)


def _scalar(value: Any) -> Any:
    """Return a value as a JSON scalar, or raise ``TypeError``."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) not in _SCALARS or (type(value) is float and not math.isfinite(value)):
        raise TypeError(value)
    return value


def decode_parameter(name: str, stored: Any) -> Any:
    """Reverse ``encode_parameter``. ``name`` is for error messages."""
    if type(stored) is not dict or "float" in stored:
        return _decode_nested(name, stored, _DEEPEST + 2)
    pairs = list_of(entry(stored, "items", list), name, list)
    are_pairs = all(len(pair) == 2 and type(pair[0]) in _SCALARS for pair in pairs)
    require(are_pairs, f"{name!r} is no dict")
    return {key: _decode_nested(name, item, _DEEPEST) for key, item in pairs}


def _decode_nested(name: str, stored: Any, depth: int) -> Any:
    if type(stored) in _SCALARS:
        return stored
    if type(stored) is dict and stored.get("float") in ("inf", "-inf", "nan"):
        return float(stored["float"])
    require(depth > 0, f"{name!r} is nested too deeply")
    items = stored if type(stored) is list else entry(stored, "tuple", list)
    decoded = [_decode_nested(name, item, depth - 1) for item in items]
    return decoded if type(stored) is list else tuple(decoded)

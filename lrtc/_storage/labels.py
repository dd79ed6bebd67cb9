"""Class labels as plain values, with their type."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .._config.limits import MAX_CLASSES
from .plain import entry, list_of, require

_SCALARS = (str, bool, int, float)
_ITEM_TYPES = {
    r"bool": (bool,),
    r"u?int(8|16|32|64)": (int,),
    r"float(16|32|64)": (float, int),
    r"(datetime|timedelta)64\[([YMWDhms]|[munpfa]s)\]": (int,),
    r"str|bytes": (str,),
    r"object": _SCALARS,
}


def _item_types(dtype: str) -> tuple[type, ...]:
    return next((kinds for name, kinds in _ITEM_TYPES.items() if re.fullmatch(name, dtype)), ())


def encode_labels(classes: Any) -> dict[str, Any] | None:
    """None if the labels are not plain values."""
    classes = np.asarray(classes)
    kind = classes.dtype.kind
    dtype = {"U": "str", "S": "bytes", "T": "object"}.get(kind, classes.dtype.name)
    values = (classes.astype(np.int64) if kind in "Mm" else classes).tolist()
    if kind == "S":
        values = [value.decode("latin-1") for value in values]
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    is_plain = set(map(type, values)) <= set(_item_types(dtype))
    return {"dtype": dtype, "values": values} if is_plain else None


def decode_labels(stored: Any) -> np.ndarray:
    dtype = entry(stored, "dtype", str)
    require(_item_types(dtype), "the classes have an unknown dtype")
    values = list_of(entry(stored, "values", list), "classes", *_item_types(dtype))
    require(0 < len(values) <= MAX_CLASSES, "there are no classes, or too many")
    if dtype.startswith(("int", "uint")):
        bounds = np.iinfo(dtype)
        require(bounds.min <= min(values) and max(values) <= bounds.max, "a class is too large")
    if dtype == "bytes":
        require(max("".join(values), default="") <= "\xff", "a class is not bytes")
        values = [value.encode("latin-1") for value in values]
    with np.errstate(over="ignore"):
        classes = np.array(values, dtype)
    require(classes.dtype.kind != "f" or np.isfinite(classes).all(), "a class is too large")
    return classes

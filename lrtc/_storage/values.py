"""Encodes arrays and class labels as values that JSON can hold, and reads such values safely.

All other modules of this package build on these. A stored model may be damaged or edited, so every
value is checked for its type, and every array for its shape and size.
"""

from __future__ import annotations

import base64
import dataclasses
import math
import re
from typing import Any

import numpy as np

from .._config.limits import MAX_CLASSES, check_limit
from .._model.family import Family

MAX_NUMBERS = 2**28  # in all of a model's arrays
_LONGEST_LIST = 2_000
_SPELLED = {"nan", "inf", "-inf"}
_ITEM_TYPES: dict[str, tuple[type, ...]] = {"f": (float, int, str), "i": (int,), "b": (bool,)}

_LABEL_TYPES = {
    r"bool": (bool,),
    r"u?int(8|16|32|64)": (int,),
    r"float(16|32|64)": (float, int),
    r"(datetime|timedelta)64\[([YMWDhms]|[munpfa]s)\]": (int,),
    r"str|bytes": (str,),
    r"object": (str, bool, int, float),
}


def require(condition: Any, problem: str) -> None:
    """Raise the ``ValueError`` for a damaged model, naming the ``problem``, unless ``condition``
    holds.
    """
    if not condition:
        raise ValueError(f"The stored model is damaged: {problem}.")


def entry(section: Any, name: str, *kinds: type) -> Any:
    """Return ``section[name]``, which must exist and be exactly of one of the types ``kinds``."""
    require(type(section) is dict and name in section, f"{name!r} is missing")
    require(type(section[name]) in kinds, f"{name!r} has the wrong type")
    return section[name]


def list_of(values: Any, name: str, *kinds: type) -> list[Any]:
    """Return ``values``, which must be a list of items of the types ``kinds``."""
    require(
        type(values) is list and set(map(type, values)) <= set(kinds),
        f"{name!r} holds a value of the wrong type",
    )
    return values


def encode_array(array: np.ndarray) -> dict[str, Any]:
    """Encode an array with its shape: as a readable list if it is small, and else as packed
    bytes.
    """
    flat = array.ravel()
    if flat.size > _LONGEST_LIST:
        return {"shape": list(array.shape), **_pack(flat)}
    values = flat.tolist()
    if flat.dtype.kind == "f":
        for index in np.flatnonzero(~np.isfinite(flat)).tolist():
            values[index] = repr(values[index])
    return {"shape": list(array.shape), "values": values}


def _pack(flat: np.ndarray) -> dict[str, str]:
    """Store each run of equal items once. Large arrays are mostly runs of zero, NaN or infinity."""
    bits = flat.view(f"u{flat.itemsize}")
    starts = np.concatenate([[True], bits[1:] != bits[:-1]])
    runs = flat[starts].astype(flat.dtype.newbyteorder("<"), copy=False)
    return {
        "starts": base64.b64encode(np.packbits(starts).data).decode(),
        "runs": base64.b64encode(runs.data).decode(),
    }


class ArrayReader:
    """Decodes one model's arrays, up to a limit on their total size."""

    def __init__(self) -> None:
        self._n_numbers = 0

    def read(self, section: Any, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """Decode ``section[name]`` as a new C-ordered array.

        None in ``shape`` allows any length.
        """
        stored = entry(section, name, dict)
        found = list_of(entry(stored, "shape", list), name, int)
        require(
            len(found) == len(shape)
            and all(0 <= length <= MAX_NUMBERS for length in found)
            and all(want in (None, length) for want, length in zip(shape, found, strict=True)),
            f"{name!r} has the wrong shape",
        )
        size = math.prod(found)
        self._n_numbers += size
        check_limit(self._n_numbers, MAX_NUMBERS, "numbers in a stored model")
        decode = _unpack if "runs" in stored else _from_list
        flat = decode(stored, name, np.dtype(dtype), size)
        return flat.reshape(found)

    def read_number(self, section: Any, name: str) -> float:
        return float(self.read(section, name, np.float64))


def _from_list(stored: dict[str, Any], name: str, dtype: np.dtype, size: int) -> np.ndarray:
    values = list_of(entry(stored, "values", list), name, *_ITEM_TYPES[dtype.kind])
    require(len(values) == size, f"{name!r} has the wrong number of values")
    if dtype.kind == "f":
        words = {value for value in values if type(value) is str}
        require(words <= _SPELLED, f"{name!r} holds text")
        return np.array(list(map(float, values)) if words else values, dtype)
    require(max(map(abs, values), default=0) < 2**31, f"{name!r} holds too large an index")
    return np.array(values, dtype)


def _unpack(stored: dict[str, Any], name: str, dtype: np.dtype, size: int) -> np.ndarray:
    """Reverse ``_pack``, for an array of ``size`` items."""
    flags, runs = (_bytes_of(stored, part, name) for part in ("starts", "runs"))
    require(size and len(flags) == (size + 7) // 8, f"{name!r} has the wrong number of values")
    starts = np.unpackbits(np.frombuffer(flags, np.uint8), count=size).view(bool)
    require(
        starts[0] and np.count_nonzero(starts) * dtype.itemsize == len(runs),
        f"{name!r} has the wrong number of values",
    )
    values = np.frombuffer(runs, np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<"))
    positions = starts.cumsum(dtype=np.int32)
    positions -= 1
    return values.astype(dtype, copy=False)[positions]


def _bytes_of(stored: dict[str, Any], part: str, name: str) -> bytes:
    text = entry(stored, part, str)
    try:
        decoded = base64.b64decode(text)
    except ValueError:
        decoded = b""
    require(decoded, f"{name!r} is not valid base64")
    return decoded


def _label_types(dtype: str) -> tuple[type, ...]:
    """Return the Python types in which labels of this dtype are stored; none if it cannot be
    stored.
    """
    return next((kinds for name, kinds in _LABEL_TYPES.items() if re.fullmatch(name, dtype)), ())


def encode_labels(classes: Any) -> dict[str, Any] | None:
    """Encode class labels with their dtype, or return None if JSON cannot hold them."""
    classes = np.asarray(classes)
    kind = classes.dtype.kind
    dtype = {"U": "str", "S": "bytes", "T": "object"}.get(kind, classes.dtype.name)
    values = (classes.astype(np.int64) if kind in "Mm" else classes).tolist()
    if kind == "S":
        values = [value.decode("latin-1") for value in values]
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    is_plain = set(map(type, values)) <= set(_label_types(dtype))
    return {"dtype": dtype, "values": values} if is_plain else None


def decode_labels(stored: Any) -> np.ndarray:
    """Decode class labels, with the dtype that they had."""
    dtype = entry(stored, "dtype", str)
    require(_label_types(dtype), "the classes have an unknown dtype")
    values = list_of(entry(stored, "values", list), "classes", *_label_types(dtype))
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


def encode_fields(value: Any) -> Any:
    """Encode a dataclass of arrays, flags and other such dataclasses as a nested dict."""
    if isinstance(value, Family):
        return {"name": value.name, "link": value.link, **vars(value)}
    if dataclasses.is_dataclass(value):
        return {f.name: encode_fields(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value if isinstance(value, bool) else encode_array(np.asarray(value))

"""Arrays as plain values: a readable list if they are small, and else packed bytes."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np

from .._config.limits import check_limit
from .plain import entry, list_of, require

MAX_NUMBERS = 2**28  # in all of a model's arrays
_LONGEST_LIST = 2_000
_SPELLED = {"nan", "inf", "-inf"}
_ITEM_TYPES: dict[str, tuple[type, ...]] = {"f": (float, int, str), "i": (int,), "b": (bool,)}


def encode_array(array: np.ndarray) -> dict[str, Any]:
    flat = array.ravel()
    if flat.size > _LONGEST_LIST:
        return {"shape": list(array.shape), **_pack(flat)}
    values = flat.tolist()
    if flat.dtype.kind == "f":
        for index in np.flatnonzero(~np.isfinite(flat)).tolist():
            values[index] = repr(values[index])
    return {"shape": list(array.shape), "values": values}


def _pack(flat: np.ndarray) -> dict[str, str]:
    """Large arrays are mostly runs of zero, NaN or infinity, so a run is stored once."""
    bits = flat.view(f"u{flat.itemsize}")
    starts = np.concatenate([[True], bits[1:] != bits[:-1]])
    runs = flat[starts].astype(flat.dtype.newbyteorder("<"), copy=False)
    return {
        "starts": base64.b64encode(np.packbits(starts).data).decode(),
        "runs": base64.b64encode(runs.data).decode(),
    }


class ArrayReader:
    """Decodes one model's arrays, up to a limit on their total size."""

    def __init__(self, version: int) -> None:
        self.version = version  # of the format
        self._n_numbers = 0

    def read(self, section: Any, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """A new C-ordered array. None in ``shape`` allows any length."""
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

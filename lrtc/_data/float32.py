"""Makes a row score the same whether its numbers are held as float32 or as float64.

float32 holds 0.1 as 0.10000000149011612, which is above 0.1. We call the two numbers twins. Where a
model would tell them apart, its ``Encoding`` reads the twin as the model's own number.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

_LARGEST_FRACTION = 2**23


def float32_twin(number: float) -> float:
    """Return what float32 makes of a fraction, or the reverse. Other numbers are unchanged."""
    if not number % 1 or abs(number) >= _LARGEST_FRACTION:
        return number
    single = np.float32(number)
    return float(str(single)) if float(single) == number else float(single)


def as_written(number: float) -> float:
    """Return a short fraction without the digits that float32 added. Others are unchanged."""
    short = _short(number)
    is_twin = abs(number) < _LARGEST_FRACTION and float(np.float32(short)) == number
    return short if is_twin else number


def _short(number: float) -> float:
    """Round to the six significant digits that float32 keeps."""
    return float(f"{number:.6g}")


def find_twins(cuts: Iterable[float], codes: Iterable[float] = ()) -> dict[float, float]:
    """Return a sorted dict from each twin in one feature to the number that it stands for.

    ``cuts`` are the feature's thresholds or edges, and ``codes`` its special values. Only a cut at
    a short fraction has a twin, so a cut between numbers that differ past float32 still parts them.
    """
    twins, codes = {}, set(codes)
    for cut in cuts:
        short = _short(cut)
        # The midpoint of 0.1 and 0.2 misses 0.15 by its last bit.
        if math.isfinite(cut) and math.isclose(cut, short, rel_tol=1e-15):
            twin = float32_twin(short)
            if (twin <= cut) != (short <= cut) and as_written(twin) == short:
                twins[twin] = short
    twins |= {float32_twin(code): code for code in sorted(codes)}
    return {twin: twins[twin] for twin in sorted(twins) if twin % 1 and twin not in codes}

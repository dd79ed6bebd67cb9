"""The intervals in which two tables' numbers are compared, and their names."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from .._explain.wording import boundary, number
from .._typing import Floats
from .tallies import SHARE_ROUNDING, ends_of_even_steps

_DIGITS = 4


def quantile_edges(values: Floats, weights: Floats | None, special: Floats, n_bins: int) -> Floats:
    """The upper ends of intervals with even shares of the ordinary values.

    A value that would fill one by itself gets two edges, as does each of only a few. Without the
    lower, a flag that is mostly 1 would be one interval, in which no shift could show.
    """
    kept = ~np.isnan(values)
    for code in special:
        kept &= values != code
    if weights is None:
        distinct, mass = np.unique(values[kept], return_counts=True)
    else:
        kept &= weights > 0
        distinct, position = np.unique(values[kept], return_inverse=True)
        mass = np.bincount(position, weights[kept])
    if not len(distinct):
        return distinct
    is_heavy = (mass / mass.sum() * (1 + SHARE_ROUNDING) >= 1 / n_bins) | (len(distinct) <= n_bins)
    heavy = distinct[is_heavy]
    quantiles = distinct[:-1][ends_of_even_steps(mass, n_bins)[:-1]]
    edges = np.unique(np.concatenate([quantiles, heavy, _just_below(heavy)]))
    return edges[np.isfinite(edges)]


def interval_names(edges: Floats) -> list[str]:
    """Such as "< 0", "0", "(0, 45]" and "> 45", with the digits that tell the edges apart."""
    if not len(edges):
        return ["any number"]
    values = edges.tolist()
    # An edge just below the next one stands for "less than" that.
    is_open = [math.nextafter(a, math.inf) == b for a, b in pairwise(values)] + [False]
    ends = [values[i + is_open[i]] for i in range(len(values))]
    text = _distinct_texts(sorted(set(ends)))
    inner = [
        text[low] if is_open[i] else f"({text[low]}, {text[high]}{')' if is_open[i + 1] else ']'}"
        for i, (low, high) in enumerate(pairwise(ends))
    ]
    return [f"{'<' if is_open[0] else '<='} {text[ends[0]]}", *inner, f"> {text[ends[-1]]}"]


def _distinct_texts(values: list[float]) -> dict[float, str]:
    gap = min((high - low for low, high in pairwise(values)), default=math.inf)
    texts = [boundary(value, _DIGITS, 500 * gap) for value in values]
    if len(set(texts)) < len(texts):
        texts = [number(value, None) for value in values]
    return dict(zip(values, texts, strict=True))


def _just_below(values: Floats) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.nextafter(values, -np.inf)

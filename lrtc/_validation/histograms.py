"""Choose bins for columns of numbers, name the bins, and count rows in them.

``populations`` uses these to count two tables in the same bins. They know nothing of a model.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._data.bins import Bins
from .._data.columns import Cutter
from .._explain.wording import boundary, number
from .._typing import Floats, Matrix
from .tallies import SHARE_ROUNDING, ends_of_even_steps

_DIGITS = 4
_SAMPLE_ROWS = 100_000  # quantiles are found from at most this many rows
_BLOCK_CELLS = 100_000  # a block of this size stays in the processor's cache


def count_rows(
    matrix: Matrix, weights: Floats | None, bins: Mapping[int, Bins], sizes: Sequence[int]
) -> list[np.ndarray]:
    """Count the rows, by weight, in each bin or level of each column.

    The columns in ``bins`` hold finite numbers or NaN, and the others hold level codes. Column j
    has ``sizes[j]`` bins or levels. Its result has one more entry, the last, for unseen levels.
    """
    if sparse.issparse(matrix):  # which has no levels
        return [
            np.bincount(bins[j].cut(values).astype(np.intp), mass, sizes[j] + 1)
            for j, (values, mass) in enumerate(_sparse_columns(matrix, weights))
        ]
    width, ends = matrix.shape[1], np.cumsum(np.add(sizes, 1))
    cutter, counts = Cutter(bins, width), np.zeros(ends[-1])
    step = max(_BLOCK_CELLS, len(counts)) // width
    for first in range(0, len(matrix), step):
        block = matrix[first : first + step].copy()
        cutter.cut(block, block)
        slots = block.astype(np.intp)
        slots += ends - sizes
        mass = None if weights is None else weights[first : first + step].repeat(width)
        counts += np.bincount(slots.ravel(), mass, len(counts))
    return [np.roll(each, -1) for each in np.split(counts, ends[:-1])]


def sampled_columns(
    matrix: Matrix, weights: Floats | None
) -> Iterator[tuple[Floats, Floats | None]]:
    """Yield each column's values and weights. A large table is sampled, with a fixed seed."""
    n_rows = matrix.shape[0]
    if n_rows > _SAMPLE_ROWS:
        total = np.arange(1, n_rows + 1) if weights is None else weights.cumsum()
        # Take one row from each stratum of equal weight, which varies less than a simple sample.
        places = np.arange(_SAMPLE_ROWS) + np.random.default_rng(0).random(_SAMPLE_ROWS)
        matrix, weights = matrix[total.searchsorted(places / _SAMPLE_ROWS * total[-1])], None
    if sparse.issparse(matrix):
        return _sparse_columns(matrix, weights)
    return ((np.ascontiguousarray(column), weights) for column in matrix.T)


def _sparse_columns(matrix: Matrix, weights: Floats | None) -> Iterator[tuple[Floats, Floats]]:
    """Yield each column's stored values and weights, and one zero that stands for all others."""
    columns = sparse.csc_array(matrix)
    weights = np.ones(columns.shape[0]) if weights is None else weights
    total, n_weighted = weights.sum(), np.count_nonzero(weights)
    for first, end in zip(columns.indptr[:-1], columns.indptr[1:], strict=True):
        mass = weights[columns.indices[first:end]]
        rest = max(total - mass.sum(), 0) * (np.count_nonzero(mass) < n_weighted)
        yield np.append(columns.data[first:end], 0.0), np.append(mass, rest)


def quantile_edges(values: Floats, weights: Floats | None, special: Floats, n_bins: int) -> Floats:
    """Return the upper ends of intervals that hold equal shares of the values.

    Missing and ``special`` values are left out. A value gets an interval to itself if it would
    fill one, or if there are at most ``n_bins`` distinct values. Otherwise a flag that is mostly
    1 would be a single interval, in which no shift could show.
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
    with np.errstate(over="ignore", under="ignore"):
        just_below = np.nextafter(heavy, -np.inf)
    edges = np.unique(np.concatenate([quantiles, heavy, just_below]))
    return edges[np.isfinite(edges)]


def interval_names(edges: Floats) -> list[str]:
    """Name the intervals between the edges, as in "< 0", "0", "(0, 45]" and "> 45"."""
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
    """Write ascending numbers with enough digits to tell them apart."""
    gap = min((high - low for low, high in pairwise(values)), default=math.inf)
    texts = [boundary(value, _DIGITS, 500 * gap) for value in values]
    if len(set(texts)) < len(texts):
        texts = [number(value, None) for value in values]
    return dict(zip(values, texts, strict=True))

"""Counts a table's rows in bins that are fixed beforehand, so that the counts can be added up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from .._data.bins import Bins
from .._data.columns import Cutter
from .._typing import Floats, Matrix

_SAMPLE_ROWS = 100_000
_BLOCK_CELLS = 100_000  # stay in the cache


def count_rows(
    matrix: Matrix, weights: Floats | None, bins: Mapping[int, Bins], sizes: Sequence[int]
) -> list[np.ndarray]:
    """For each column, the weight of each of its ``sizes`` codes, and last that of UNSEEN.

    The columns in ``bins`` hold finite numbers or NaN, and the others hold codes.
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
    """Each column's values and their weights: in all rows, or in a fixed draw from many."""
    n_rows = matrix.shape[0]
    if n_rows > _SAMPLE_ROWS:
        total = np.arange(1, n_rows + 1) if weights is None else weights.cumsum()
        # One from each run of equal weight, which is closer to the whole than a free draw.
        places = np.arange(_SAMPLE_ROWS) + np.random.default_rng(0).random(_SAMPLE_ROWS)
        matrix, weights = matrix[total.searchsorted(places / _SAMPLE_ROWS * total[-1])], None
    if sparse.issparse(matrix):
        return _sparse_columns(matrix, weights)
    return ((np.ascontiguousarray(column), weights) for column in matrix.T)


def _sparse_columns(matrix: Matrix, weights: Floats | None) -> Iterator[tuple[Floats, Floats]]:
    """The stored values, and one zero for all other rows."""
    columns = sparse.csc_array(matrix)
    weights = np.ones(columns.shape[0]) if weights is None else weights
    total, n_weighted = weights.sum(), np.count_nonzero(weights)
    for first, end in zip(columns.indptr[:-1], columns.indptr[1:], strict=True):
        mass = weights[columns.indices[first:end]]
        rest = max(total - mass.sum(), 0) * (np.count_nonzero(mass) < n_weighted)
        yield np.append(columns.data[first:end], 0.0), np.append(mass, rest)

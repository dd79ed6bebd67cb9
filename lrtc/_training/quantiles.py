"""Sorted training columns and their quantiles, in which a weight acts as repeated rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._config import tuning
from .._native.runtime import Cells
from .._typing import Floats, Ints
from .dataset import gather_columns, sorted_quantiles


class SortedSample(NamedTuple):
    """A row per feature, ascending, with missing values last."""

    features: Ints
    values: Floats
    weights: Floats | None  # in the same places

    def quantiles(self, shares: Floats) -> Floats:
        """The least value that reaches each share of the weight, as (n_shares, n_features).

        Missing values are ignored; a column of them gives NaN.
        """
        return sorted_quantiles(self.values, self.weights, shares)


def sort_columns(
    cells: Cells,
    weights: Floats | None,
    features: Ints,
    max_rows: int,
    left_out: Mapping[int, Floats],
) -> SortedSample:
    """Past ``max_rows``, rows are skipped. The values ``left_out`` of a feature become missing."""
    step = 1 + (cells.n_rows - 1) // max_rows
    if cells.is_sparse and len(features):
        values = np.ascontiguousarray(cells.matrix[::step][:, features].toarray().T)
    else:
        values = gather_columns(cells, features.astype(np.int32), step)
    for place, feature in enumerate(features.tolist() if left_out else ()):
        if feature in left_out:
            values[place, np.isin(values[place], left_out[feature])] = np.nan
    return SortedSample(features, *sort_rows(values, None if weights is None else weights[::step]))


def sort_rows(values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """The values and their weights. May sort ``values`` in place."""
    if weights is None:
        values.sort()
        return values, None
    order = values.argsort()
    return np.take_along_axis(values, order, 1), weights[order]


def with_true_ends(sample: SortedSample, extremes: Floats) -> SortedSample:
    """A sample of a dense table, with each end replaced by the extreme of all rows."""
    for values, ends in zip(sample.values, extremes.T[sample.features].tolist(), strict=True):
        if (last := values.searchsorted(np.nan) - 1) > 0:
            values[0], values[last] = ends
    return sample


def quantiles(
    cells: Cells,
    weights: Floats | None,
    features: Ints,
    shares: Floats,
    max_rows: int,
    left_out: Mapping[int, Floats],
) -> Floats:
    """As ``SortedSample.quantiles``, a few columns at a time."""
    width = max(tuning.CELLS_AT_ONCE // min(cells.n_rows, max_rows), 1)
    blocks = (features[first : first + width] for first in range(0, len(features), width))
    parts = [sort_columns(cells, weights, b, max_rows, left_out).quantiles(shares) for b in blocks]
    return np.concatenate(parts, axis=1)

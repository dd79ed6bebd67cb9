"""Sorts training columns, for their quantiles and for the knots of curves.

A weight acts as repeated rows. ``TrainingSet`` and the joint model's terms call this.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._native.runtime import Cells
from .._typing import Floats, Ints
from .dataset import gather_columns, sorted_quantiles


class SortedSample(NamedTuple):
    """Some columns of some rows, each sorted by itself, with missing values last.

    ``values`` and ``weights`` have shape (n_features, n_rows).
    """

    features: Ints
    values: Floats
    weights: Floats | None  # in the same places

    def quantiles(self, shares: Floats) -> Floats:
        """Return the least value that reaches each share of the weight.

        The shape is (n_shares, n_features). Missing values are ignored; a column of them gives NaN.
        """
        return sorted_quantiles(self.values, self.weights, shares)


def sort_columns(
    cells: Cells,
    weights: Floats | None,
    features: Ints,
    max_rows: int,
    left_out: Mapping[int, Floats],
) -> SortedSample:
    """Sort the columns ``features`` of at most ``max_rows`` evenly spaced rows.

    ``left_out`` gives, by feature, the values that are to count as missing.
    """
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
    """Sort each row of ``values``, perhaps in place. Return them with their sorted weights."""
    if weights is None:
        values.sort()
        return values, None
    order = values.argsort()
    return np.take_along_axis(values, order, 1), weights[order]


def with_true_ends(sample: SortedSample, extremes: Floats) -> SortedSample:
    """Replace the ends of a sample, in place, by the ``extremes`` of all rows. Return it."""
    for values, ends in zip(sample.values, extremes.T[sample.features].tolist(), strict=True):
        if (last := values.searchsorted(np.nan) - 1) > 0:
            values[0], values[last] = ends
    return sample

"""Quantiles of the training columns, in which a weight acts as repeated rows."""

from __future__ import annotations

import numpy as np

from ._limits import MAX_ROWS
from ._training import TrainingSet
from ._typing import Floats, Ints

_CELLS_AT_ONCE = 4_000_000


def quantiles(
    data: TrainingSet, features: Ints, shares: Floats, max_rows: int = MAX_ROWS
) -> Floats:
    """The least value that reaches each share of the weight, with shape (n_shares, n_features).

    Missing values are ignored; a column of them gives NaN. Past ``max_rows``, rows are skipped.
    """
    matrix, weights = data.cells.matrix, data.targets.weights
    step = 1 + (data.cells.n_rows - 1) // max_rows
    if step > 1:
        matrix, weights = matrix[::step], None if weights is None else weights[::step]
    width = max(_CELLS_AT_ONCE // matrix.shape[0], 1)
    parts = []
    for first in range(0, len(features), width):
        block = matrix[:, features[first : first + width]]
        columns = np.ascontiguousarray((block.toarray() if data.cells.is_sparse else block).T)
        parts.append(_of_columns(columns, shares * (1 - 1e-12), weights))
    return np.concatenate(parts, axis=1)


def _of_columns(columns: Floats, shares: Floats, weights: Floats | None) -> Floats:
    each = np.arange(len(columns))
    if weights is None:
        columns.sort()
        n_present = np.count_nonzero(columns == columns, axis=1)
        return columns[each, (shares[:, None] * n_present).astype(np.intp)]
    order = columns.argsort()
    columns = columns[each[:, None], order]
    reach = (weights[order] * (columns == columns)).cumsum(axis=1)
    return np.array(
        [columns[each, (reach < share * reach[:, -1:]).sum(axis=1)] for share in shares]
    )

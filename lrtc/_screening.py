"""Narrows a wide sparse table to the features that are worth a split search."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ._training import TrainingSet
from ._typing import Ints

_CELLS_SEARCHED = 500_000
_FEWEST_FEATURES = 32


def promising_features(data: TrainingSet, rows: Ints, features: Ints) -> Ints:
    """As many as fit the budget, by how well "zero or not" would split the rows."""
    n_kept = max(_CELLS_SEARCHED // len(rows), _FEWEST_FEATURES)
    if len(features) <= n_kept:
        return features
    table = data.cells.matrix[rows]
    table.data = (table.data != 0).astype(np.float64)
    y = data.targets.values[rows]
    weights = np.ones(len(rows)) if data.targets.weights is None else data.targets.weights[rows]
    if data.targets.n_classes:
        shape = (len(rows), data.targets.n_classes)
        responses = sparse.csr_array((weights, (np.arange(len(rows)), y.astype(int))), shape)
        sums = (responses.T @ table).toarray()
    else:
        responses = (weights * y)[:, None]
        sums = responses.T @ table
    size, total = weights @ table, weights.sum()
    excess = sums - responses.sum(axis=0)[:, None] * (size / total)
    # A feature with no zeros can only be judged by a search.
    score = np.where(size < total, (excess**2).sum(axis=0) / (size * (total - size) + 1), np.inf)
    return np.sort(features[np.argsort(-score[features], kind="stable")[:n_kept]])

"""Finds the features that are not worth a split search."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ._training import TrainingSet
from ._typing import Ints

_CELLS_SEARCHED = 500_000
_FEWEST_FEATURES = 32
_MANY_LEVELS = 30
_STANDARD_ERRORS = 3


def promising_features(data: TrainingSet, rows: Ints, features: Ints) -> Ints:
    """The best of a wide sparse table, by how well "zero or not" would split the rows."""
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


def is_noise(data: TrainingSet, feature: int) -> bool:
    """Whether a feature has many levels, which tell no more of the target than chance would."""
    n_levels = int(data.encoding.n_levels[feature])
    if n_levels < _MANY_LEVELS:
        return False
    y, weights = data.targets.values, data.targets.weights
    weights = np.ones(len(y)) if weights is None else weights
    codes = data.cells.matrix[:, feature].astype(np.intp)
    sizes, n_classes = np.bincount(codes, weights), data.targets.n_classes
    if not n_classes:  # the target has mean 0 and variance 1
        chi_square, dof = (np.bincount(codes, weights * y) ** 2 / sizes).sum(), n_levels - 1
    else:
        table = sparse.csr_array((weights, (codes, y.astype(np.intp)))).tocoo()
        expected = sizes[table.row] * data.class_totals[table.col] / sizes.sum()
        chi_square = (table.data**2 / expected).sum() - sizes.sum()
        dof = (n_levels - 1) * (n_classes - 1)
    return bool(chi_square < dof + _STANDARD_ERRORS * np.sqrt(2 * dof))

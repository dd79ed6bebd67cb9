"""Finds the features that are not worth a split search."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._config import method, tuning
from .._training.training_set import TrainingSet
from .._typing import Ints


def promising_features(data: TrainingSet, rows: Ints, features: Ints) -> Ints:
    """The best of a wide sparse table, by how well "zero or not" would split the rows."""
    n_kept = max(tuning.CELLS_SEARCHED // len(rows), tuning.FEWEST_FEATURES)
    if len(features) <= n_kept:
        return features
    table = data.cells.matrix[rows]
    table.data = (table.data != 0).astype(np.float64)
    y = data.targets.values[rows]
    weights = np.ones(len(rows)) if data.targets.weights is None else data.targets.weights[rows]
    responses = data.family.responses(y, weights)
    sums = (responses.T @ table).toarray()
    size, total = weights @ table, weights.sum()
    excess = sums - responses.sum(axis=0)[:, None] * (size / total)
    # A feature with no zeros can only be judged by a search.
    score = np.where(size < total, (excess**2).sum(axis=0) / (size * (total - size) + 1), np.inf)
    return np.sort(features[np.argsort(-score[features], kind="stable")[:n_kept]])


def is_noise(data: TrainingSet, feature: int) -> bool:
    """Whether a feature has many levels, which tell no more of the target than chance would."""
    n_levels = int(data.encoding.n_levels[feature])
    if n_levels < method.NOISE_LEVELS:
        return False
    y, weights = data.targets.values, data.targets.weights
    weights = np.ones(len(y)) if weights is None else weights
    codes = data.cells.matrix[:, feature].astype(np.intp)
    sizes, responses = np.bincount(codes, weights), data.family.responses(y, weights)
    members = sparse.csr_array((np.ones(len(y)), (codes, np.arange(len(y)))))
    chi_square = data.family.chi_square((members @ responses).tocoo(), sizes, data.totals)
    dof = (n_levels - 1) * max(responses.shape[1] - 1, 1)
    return bool(chi_square < dof + method.NOISE_ERRORS * np.sqrt(2 * dof))

"""Pairs each slope with the one that most nearly repeats it."""

from __future__ import annotations

import numpy as np

from .._config import method, tuning
from .._model.tree import Terms
from .._training.training_set import TrainingSet
from .._typing import Ints


def closest_slopes(data: TrainingSet, terms: Terms) -> Ints | None:
    """By slope, the most correlated other one, or -1 if none is close. None if none is needed.

    The difference of two such slopes may matter in a node, while one of them shows nothing alone.
    """
    n_slopes = terms.n_slopes
    has_room = len(terms) * data.targets.n_outputs <= method.FEWEST_ADMITTED[0]
    if has_room or data.cells.is_sparse or not 1 < n_slopes <= tuning.MOST_SLOPES_PAIRED:
        return None
    rows, weights = data.sketch(data.rows, tuning.ROWS_FOR_PARTNERS), data.targets.weights
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    values = data.cells.matrix[rows][:, terms.feature[:n_slopes]]
    values = np.where(np.isnan(values), terms.fill, values).clip(terms.start, terms.stop) / 2
    values -= values[0]
    values /= np.abs(values).max(axis=0) + 1e-300  # so that no square overflows
    values -= weights @ values / weights.sum()
    products = (values.T * weights) @ values
    sizes = np.sqrt(products.diagonal()) + 1e-150
    closeness = np.abs(products / sizes / sizes[:, None]).round(6)
    np.fill_diagonal(closeness, 0)
    is_close = closeness.max(axis=1) > method.CLOSE_CORRELATION
    return np.where(is_close, closeness.argmax(axis=1), -1).astype(np.int32)

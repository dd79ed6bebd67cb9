"""Recognises the table on which a model was trained.

The report, the command and ``leaf_inference`` ask, because figures from the training rows are too
optimistic.
"""

from __future__ import annotations

import numpy as np

from .._data.rates import as_rates
from .._model.prediction import predict_cells
from .._model.scorer import Output
from .._model.summaries import fingerprint
from .._model.view import View
from .._native.runtime import Cells
from .._typing import Floats, Matrix


def are_training_rows(view: View, matrix: Matrix, y: np.ndarray, weights: Floats | None) -> bool:
    """Tell whether these are exactly the training rows, in any order.

    For a classifier, ``y`` holds class positions. A part of the training rows, or a table with
    further rows, is not recognised.
    """
    if weights is not None and not weights.all():
        matrix, y, weights = matrix[weights > 0], y[weights > 0], weights[weights > 0]
    if view.encoding.offsets.roles or view.family.tweedie_power:
        matrix, y, weights = _as_fitted(view, matrix, y, weights)
    cells, y = Cells(matrix), np.ascontiguousarray(y, dtype=np.float64)
    if record := view.summary.record:
        # Training rows may be passed without their weights. With other counts, they are new data.
        n = 3 if weights is None else 4
        if np.allclose(fingerprint(cells, y, weights)[:n], record.fingerprint[:n], 0, 1e-9):
            return True
        if len(y) == record.fingerprint[0] and view.tree.n_nodes == 1:
            return False  # the totals of one leaf cannot tell a repeated experiment from the first
    return _match_leaf_totals(view, cells, y, np.ones(len(y)) if weights is None else weights)


def _as_fitted(
    view: View, matrix: Matrix, y: np.ndarray, weights: Floats | None
) -> tuple[Matrix, np.ndarray, Floats | None]:
    """Return the rows as a fit sees them, with the offsets taken out of table and target."""
    columns, power = view.encoding.offsets, view.family.tweedie_power
    offsets = columns.of_matrix(matrix, view.encoding.labels)
    if offsets.exposure is not None and not offsets.exposure.all():
        kept = offsets.exposure > 0
        matrix, y, offsets = matrix[kept], y[kept], offsets.take(kept)
        weights = None if weights is None else weights[kept]
    if power:
        y, weights = as_rates(y, offsets, None, power)[0], None if view.weighs_exposure else weights
    elif not view.classes:
        y = y - offsets.offset
    return columns.neutralised(matrix, in_place=False), y, weights


def _match_leaf_totals(view: View, cells: Cells, y: Floats, weights: Floats) -> bool:
    """Tell whether the rows give each leaf the weight and the mean outcome that it had in training.

    Other rows would hardly do so. A tree of one leaf must also get the same mean score. This
    recognises weighted rows that were written out as repeats, and needs no stored fingerprint.
    """
    tree = view.tree
    leaves = view.tree.leaf_nodes
    ends = predict_cells(view.model, cells, Output.NODES)
    size = np.bincount(ends, weights, tree.n_nodes)[leaves]
    if not np.allclose(size, tree.weight[leaves], rtol=1e-9, atol=0):
        return False

    def has_means(values: np.ndarray, expected: Floats) -> bool:
        means = np.bincount(ends, weights * values, tree.n_nodes)[leaves] / size
        return np.allclose(means, expected, rtol=1e-12, atol=1e-9 * np.ptp(1.0 * values))

    same_outcomes = has_means(y == 0 if view.classes else y, tree.value[leaves, 0])
    if tree.n_nodes > 1 or not same_outcomes:
        return same_outcomes
    # Half of a stratified split has the other half's size and class shares.
    scores = predict_cells(view.model, cells, Output.SCORES)[:, -1] - tree.class_offset[-1]
    return bool(np.ptp(scores)) and has_means(scores, tree.mean_score[leaves, -1])

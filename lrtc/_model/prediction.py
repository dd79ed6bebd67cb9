"""Runs the compiled predictor over a table.

The estimators and the readers call these functions. ``Output`` says what is computed for each row:
its node, scores, probabilities or contributions.
"""

from __future__ import annotations

import numpy as np

from .._data.encoding import refuse_infinity
from .._native.runtime import Cells
from .._native.threads import team_for
from .._typing import Table
from .fitted import FittedModel, fitted_tree
from .scorer import Output
from .tree import Tree


def predict(model: FittedModel, X: Table, output: Output) -> np.ndarray:
    """Encode the user's table and compute ``output`` for each row."""
    fitted_tree(model)
    with team_for(model.n_jobs, X):
        cells = Cells(model.encoding_.transform(X, type(model).__name__))
        return run_predictor(model, cells, output)


def predict_cells(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    """Compute ``output`` for rows that are encoded already."""
    with team_for(model.n_jobs, cells.matrix):
        return run_predictor(model, cells, output)


def run_predictor(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    """Compute ``output`` for encoded rows, on the threads that the caller has started.

    Scores and probabilities include any exposure and offset, and contributions do not. Raises
    ``ValueError``, naming the column, if a cell is infinite.
    """
    encoding = model.encoding_
    if not encoding.offsets.roles or output in (Output.NODES, Output.CONTRIBUTIONS):
        return _of_features(model, cells, output)
    offsets = encoding.offsets.of_matrix(cells.matrix, encoding.labels)
    scores = _of_features(model, cells, Output.SCORES)
    scores[:, 0] += sum(offsets.addends)
    return scores if output == Output.SCORES else model.tree_.family.mean(scores)


def _of_features(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    tree: Tree = model.tree_
    result = _allocate(output, cells, len(tree.class_offset))
    mean_score = tree.mean_score if output == Output.CONTRIBUTIONS else None
    if not tree.predictor.run(output, cells, result, mean_score):
        refuse_infinity(cells.matrix, model.encoding_)
    return result


def _allocate(output: Output, cells: Cells, n_outputs: int) -> np.ndarray:
    """Return an empty array of the shape and type that the predictor fills."""
    if output == Output.PROBABILITIES:
        return np.empty((cells.n_rows, max(n_outputs, 2)))
    if output == Output.SCORES:
        return np.empty((cells.n_rows, n_outputs))
    if output == Output.NODES:
        return np.empty(cells.n_rows, dtype=np.int32)
    return np.empty((cells.n_rows, cells.n_columns, n_outputs))

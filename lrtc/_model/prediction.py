"""Runs the compiled predictor over a user's table."""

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
    fitted_tree(model)
    with team_for(model.n_jobs, X):
        cells = Cells(model.encoding_.transform(X, type(model).__name__))
        return run_predictor(model, cells, output)


def predict_cells(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    """For rows that are encoded already."""
    with team_for(model.n_jobs, cells.matrix):
        return run_predictor(model, cells, output)


def run_predictor(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    """With the caller's team."""
    tree: Tree = model.tree_
    result = _allocate(output, cells, len(tree.class_offset))
    mean_score = tree.mean_score if output == Output.CONTRIBUTIONS else None
    if not tree.predictor.run(output, cells, result, mean_score):
        refuse_infinity(cells.matrix, model.encoding_)
    return result


def _allocate(output: Output, cells: Cells, n_outputs: int) -> np.ndarray:
    if output == Output.PROBABILITIES:
        return np.empty((cells.n_rows, max(n_outputs, 2)))
    if output == Output.SCORES:
        return np.empty((cells.n_rows, n_outputs))
    if output == Output.NODES:
        return np.empty(cells.n_rows, dtype=np.int32)
    return np.empty((cells.n_rows, cells.n_columns, n_outputs))

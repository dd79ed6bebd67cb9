"""Runs the compiled predictor over a user's table."""

from __future__ import annotations

import numpy as np

from .._data.encoding import refuse_infinity
from .._native.cells import Cells
from .._native.team import map_calls
from .._native.threads import team_for
from .._typing import Table
from .fitted import FittedModel, fitted_tree
from .predictor import Output
from .tree import Tree

_ROWS_PER_TASK = 1 << 15


def predict(model: FittedModel, X: Table, output: Output) -> np.ndarray:
    fitted_tree(model)
    return predict_cells(model, Cells(model.encoding_.transform(X, type(model).__name__)), output)


def predict_cells(model: FittedModel, cells: Cells, output: Output) -> np.ndarray:
    """For rows that are encoded already."""
    tree: Tree = model.tree_
    n_rows, predictor = cells.n_rows, tree.predictor
    result = _allocate(output, cells, len(tree.class_offset))
    mean_score = tree.mean_score if output == Output.CONTRIBUTIONS else None

    def fill(start: int, size: int) -> bool:
        return predictor.run(output, cells, start, min(start + size, n_rows), result, mean_score)

    if n_rows <= _ROWS_PER_TASK:
        finite = fill(0, n_rows)
    else:
        with team_for(model.n_jobs, cells.matrix):
            size, starts = _ROWS_PER_TASK, range(0, n_rows, _ROWS_PER_TASK)
            finite = all(map_calls(lambda start: fill(start, size), starts, lambda _: 64 * size))
    if not finite:
        refuse_infinity(cells.matrix, model.encoding_)
    return result


def _allocate(output: Output, cells: Cells, n_outputs: int) -> np.ndarray:
    if output == Output.PROBABILITIES:
        return np.empty((cells.n_rows, max(n_outputs, 2)))
    if output == Output.SCORES:
        return np.empty((cells.n_rows, n_outputs))
    if output == Output.NODES:
        return np.empty(cells.n_rows, dtype=np.int32)
    return np.zeros((cells.n_rows, cells.n_columns, n_outputs))

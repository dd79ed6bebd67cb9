"""Shapley values by scoring every coalition, for a tree whose planes weigh several features.

A plane ties its features together, so there is no shorter exact way: counting the coalitions on
one side of a plane is counting the solutions of a knapsack problem.
"""

from __future__ import annotations

import numpy as np
from scipy.special import comb

from .._model.prediction import run_predictor
from .._model.scorer import Output
from .._model.view import View
from .._native.runtime import Cells
from .._typing import Floats, Ints

MAX_OBLIQUE_FEATURES = 16
_CELLS_AT_ONCE = 1 << 20


def check_few_features(view: View) -> None:
    if (count := len(view.used_features)) > MAX_OBLIQUE_FEATURES:
        raise ValueError(
            f"Exact Shapley values across oblique planes take every coalition of the features, so "
            f"the model may use at most {MAX_OBLIQUE_FEATURES}, and this one uses {count:,}. "
            "Leave out background, or fit with fewer features or with max_features=1."
        )


def by_coalitions(view: View, rows: Floats, background: Floats) -> Floats:
    """Both hold only the used features. Returns shape (n_rows, n_used, n_outputs)."""
    n_used = rows.shape[1]
    members = (np.arange(1 << n_used)[:, None] >> np.arange(n_used) & 1).astype(bool)
    size = members.sum(axis=1, keepdims=True)
    weights = np.where(members, 1, -1) / (n_used * comb(n_used - 1, size - members))
    rows, _, copies = _distinct(rows)
    background, counts, _ = _distinct(background)
    values = np.zeros((len(rows), n_used, view.n_outputs))
    at_once = max(_CELLS_AT_ONCE // max(view.encoding.n_features, view.n_outputs), 1)
    n_coalitions, n_pairs = min(at_once, len(members)), len(rows) * len(background)
    step = at_once // n_coalitions
    mixes = np.zeros((step * n_coalitions, view.encoding.n_features))
    for start in range(0, n_pairs, step):
        row, other = np.divmod(np.arange(start, min(start + step, n_pairs)), len(background))
        shares = counts[other, None, None] / counts.sum()
        for first in range(0, len(members), n_coalitions):
            some = slice(first, first + n_coalitions)
            cells = np.where(members[some], rows[row, None], background[other, None])
            np.add.at(values, row, shares * (weights[some].T @ _scores(view, cells, mixes)))
    return values[copies]


def _scores(view: View, cells: Floats, room: Floats) -> Floats:
    matrix = cells.reshape(-1, cells.shape[2])
    if matrix.shape[1] < room.shape[1]:
        room[: len(matrix), view.used_features] = matrix
        matrix = room[: len(matrix)]
    scores = run_predictor(view.model, Cells(matrix), Output.SCORES)
    return scores.reshape(*cells.shape[:2], -1)


def _distinct(rows: Floats) -> tuple[Floats, Ints, Ints]:
    """The distinct rows, their counts, and which of them each row is. Gaps match by their bits."""
    bits = np.ascontiguousarray(rows).view(np.int64)
    found, copies, counts = np.unique(bits, axis=0, return_inverse=True, return_counts=True)
    return np.ascontiguousarray(found).view(np.float64), counts, copies.ravel()

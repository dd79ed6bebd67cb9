"""Computes exact interventional Shapley values of the score, against background rows.

There are two methods. If each split tests one feature, ``summands.py`` rewrites the tree and the
compiled ``Game`` sums over the patterns of conditions that a row fails.

If a plane weighs several features, every coalition of features is scored. There is no shorter exact
way: to count the coalitions on one side of a plane is to count the solutions of a knapsack problem.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import comb

from .._data.encoding import refuse_infinity
from .._model.prediction import run_predictor
from .._model.scorer import Output
from .._model.view import View
from .._native.runtime import Cells
from .._native.threads import team_for
from .._typing import Bools, Floats, Ints, Matrix, Table
from .shapley_values import Game
from .summands import BACKGROUND_ROOM, Boxes, Plan, Summands, tested_features

_CELLS_AT_ONCE = 1 << 22  # the most cells of a sparse table that are made dense at once
_MOST_KEYS = 1 << 62
MAX_OBLIQUE_FEATURES = 16
_COALITION_CELLS = 1 << 20  # the most cells of mixed rows that are scored at once


def shapley_values(view: View, X: Table, background: Table) -> tuple[Floats, Any]:
    """Compute the background's mean scores, and the Shapley values of the rows of ``X``.

    The values have shape (n_rows, n_features, n_outputs). For wide sparse rows they are a list with
    a CSR array for each output.
    """
    tested = tested_features(view.tree)
    if tested is None:
        _check_few_features(view)
    with team_for(view.model.n_jobs, X):
        rows = _encode(view, X)
        others = _encode_background(view, background)
        baseline = run_predictor(view.model, Cells(others), Output.SCORES).mean(axis=0)
    with team_for(view.model.n_jobs, None):  # even a few rows may be much work
        if tested is None:
            return baseline, _across_planes(view, rows, others)
        return baseline, _by_patterns(view, Boxes(view.tree, tested), rows, others)


def _encode(view: View, X: Table) -> Matrix:
    matrix = view.encoding.transform(X, type(view.model).__name__)
    if not Cells(matrix).all_finite():
        refuse_infinity(matrix, view.encoding)
    return matrix


def _encode_background(view: View, background: Table) -> Matrix:
    try:
        return _encode(view, background)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"background must be a table of rows like those of X. {error}") from error


def _across_planes(view: View, rows: Matrix, background: Matrix) -> Any:
    """Compute the values by coalitions of the used features, and give the other features 0."""
    used = np.array(view.used_features)
    found = _by_coalitions(view, _dense(rows[:, used]), _dense(background[:, used]))
    if sparse.issparse(rows):
        places = np.arange(len(used)), used
        spread = sparse.csr_array((np.ones(len(used)), places), (len(used), rows.shape[1]))
        return [each @ spread for each in _by_output(found)]
    values = np.zeros((*rows.shape, view.n_outputs))
    values[:, used] = found
    return values


def _by_patterns(view: View, boxes: Boxes, rows: Matrix, background: Matrix) -> Any:
    """Compute the values with the compiled ``Game``. Sparse rows are made dense a few at a time."""
    unknown = _may_be_unknown(view, rows) | _may_be_unknown(view, background)
    plan = Plan(boxes, Summands(view.tree, boxes, unknown, sparse.issparse(rows)))
    groups = _Groups(view, boxes)
    games = _games(view, plan, background)
    if not sparse.issparse(rows):
        values = np.zeros((*rows.shape, view.n_outputs))
        grouped = groups.of(rows)
        for game in games:
            game.add_values(*grouped, values)
        return values
    totals = [sparse.csr_array(rows.shape)] * view.n_outputs
    for game in games:
        pieces = []
        for piece in _dense_pieces(rows, view.n_outputs):
            values = np.zeros((*piece.shape, view.n_outputs))
            game.add_values(*groups.of(piece), values)
            pieces.append(_by_output(values))
        totals = [total + sparse.vstack(each) for total, *each in zip(totals, *pieces, strict=True)]
    return totals


def _games(view: View, plan: Plan, background: Matrix) -> Iterator[Game]:
    """Yield a ``Game`` for each part of the background that fits in memory. Their values add up."""
    n_rows, n_features = background.shape
    step = plan.background_rows(n_rows)
    groups = _Groups(view, plan.boxes)
    start = 0
    while start < n_rows:
        game = Game(view.tree, plan, n_features)
        while start < n_rows and game.background_size < BACKGROUND_ROOM:
            for piece in _dense_pieces(background[start : start + step]):
                game.add_background(*groups.of(piece), 1 / n_rows)
            start += step
        game.close_background()
        yield game


def _may_be_unknown(view: View, matrix: Matrix) -> Bools:
    """Mark the features in which a cell may be missing, special or an unseen level."""
    found = np.zeros(matrix.shape[1], dtype=bool)
    found[list(view.special)] = True
    if sparse.issparse(matrix):
        found[matrix.indices[np.isnan(matrix.data)]] = True
    elif (has_levels := view.encoding.n_levels >= 0).any() or not Cells(matrix).all_finite():
        least = matrix.min(axis=0)
        found |= np.isnan(least) | has_levels & (least < 0)
    return found


class _Groups:
    """Sorts rows into groups that every split sends the same way."""

    def __init__(self, view: View, boxes: Boxes) -> None:
        tree = view.tree
        self._cuts: dict[int, Floats] = {}
        self._level_kinds: dict[int, Ints] = {}
        self._in_planes: list[int] = []
        for feature in boxes.split_features.tolist():
            nodes = np.flatnonzero(boxes.tested == feature).tolist()
            if (tree.plane[nodes] >= 0).any():
                self._in_planes.append(feature)
            elif tree.level_start[nodes[0]] < 0:
                self._cuts[feature] = np.unique(np.append(tree.threshold[nodes], np.inf))
            else:
                branches = np.column_stack([view.regions.level_branches(node) for node in nodes])
                kinds = np.unique(branches, axis=0, return_inverse=True)[1].ravel()
                self._level_kinds[feature] = np.append(kinds + 1, 0)  # an unseen level's is last

    def of(self, matrix: Floats) -> tuple[Cells, Ints, Ints]:
        """Return the cells, the row numbers sorted by group, and the group of each sorted row."""
        keys = np.zeros(len(matrix), dtype=np.int64)
        n_keys = 1
        for codes in self._codes(matrix):
            n_codes = int(codes.max()) + 1
            if n_keys * n_codes > _MOST_KEYS:
                keys, n_keys = np.unique(keys, return_inverse=True)[1], len(keys)
            keys, n_keys = keys * n_codes + codes, n_keys * n_codes
        order = keys.astype(np.min_scalar_type(n_keys)).argsort(kind="stable")
        group = np.cumsum(np.diff(keys[order], prepend=keys[order[0]]) != 0, dtype=np.int32)
        return Cells(matrix), order.astype(np.int32), group

    def _codes(self, matrix: Floats) -> Iterator[Ints]:
        """Yield codes for each split feature. Rows with equal codes are routed alike by it."""
        for feature, cuts in self._cuts.items():
            yield cuts.searchsorted(matrix[:, feature])  # NaN sorts after the cut at infinity
        for feature, kinds in self._level_kinds.items():
            yield kinds[np.fmax(matrix[:, feature], -1).astype(np.intp)]
        for feature in self._in_planes:
            yield np.unique(matrix[:, feature], return_inverse=True)[1]


def _dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _dense_pieces(matrix: Matrix, n_outputs: int = 1) -> Iterator[Floats]:
    """Yield a dense matrix whole, or a sparse one as dense runs of rows."""
    n_rows, n_features = matrix.shape
    step = max(_CELLS_AT_ONCE // (n_features * n_outputs), 1) if sparse.issparse(matrix) else n_rows
    return (_dense(matrix[start : start + step]) for start in range(0, n_rows, step))


def _by_output(values: Floats) -> list[Any]:
    return [sparse.csr_array(each) for each in values.transpose(2, 0, 1)]


def _check_few_features(view: View) -> None:
    """Raise ValueError if the model uses too many features to score every coalition."""
    if (count := len(view.used_features)) > MAX_OBLIQUE_FEATURES:
        raise ValueError(
            f"Exact Shapley values across oblique planes take every coalition of the features, so "
            f"the model may use at most {MAX_OBLIQUE_FEATURES}, and this one uses {count:,}. "
            "Leave out background, or fit with fewer features or with max_features=1."
        )


def _by_coalitions(view: View, rows: Floats, background: Floats) -> Floats:
    """Compute Shapley values by scoring every coalition, for each row and background row.

    Both tables hold only the used features. The result has shape (n_rows, n_used, n_outputs).
    """
    n_used = rows.shape[1]
    members = (np.arange(1 << n_used)[:, None] >> np.arange(n_used) & 1).astype(bool)
    size = members.sum(axis=1, keepdims=True)
    weights = np.where(members, 1, -1) / (n_used * comb(n_used - 1, size - members))
    rows, _, copies = _distinct(rows)
    background, counts, _ = _distinct(background)
    values = np.zeros((len(rows), n_used, view.n_outputs))
    at_once = max(_COALITION_CELLS // max(view.encoding.n_features, view.n_outputs), 1)
    n_coalitions = min(at_once, len(members))
    n_pairs = len(rows) * len(background)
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
    """Score ``cells`` of shape (n_pairs, n_coalitions, n_used). ``room`` is full-width scratch."""
    matrix = cells.reshape(-1, cells.shape[2])
    if matrix.shape[1] < room.shape[1]:
        room[: len(matrix), view.used_features] = matrix
        matrix = room[: len(matrix)]
    scores = run_predictor(view.model, Cells(matrix), Output.SCORES)
    return scores.reshape(*cells.shape[:2], -1)


def _distinct(rows: Floats) -> tuple[Floats, Ints, Ints]:
    """Return the distinct rows, their counts, and the position of each row among them.

    Rows are compared by their bits, so that missing values match.
    """
    bits = np.ascontiguousarray(rows).view(np.int64)
    found, copies, counts = np.unique(bits, axis=0, return_inverse=True, return_counts=True)
    return np.ascontiguousarray(found).view(np.float64), counts, copies.ravel()

"""Exact interventional Shapley values of the score, against background rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._data.encoding import refuse_infinity
from .._model.prediction import run_predictor
from .._model.scorer import Output
from .._model.view import View
from .._native.runtime import Cells
from .._native.threads import team_for
from .._typing import Bools, Floats, Ints, Matrix, Table
from .coalitions import by_coalitions, check_few_features
from .patterns import BACKGROUND_ROOM, Plan
from .shapley_values import Game
from .summands import Boxes, Summands, tested_features

_CELLS_AT_ONCE = 1 << 22  # of a sparse table, made dense
_MOST_KEYS = 1 << 62


def shapley_values(view: View, X: Table, background: Table) -> tuple[Floats, Any]:
    """The background's mean scores, and values of shape (n_rows, n_features, n_outputs).

    For wide sparse rows the values are a CSR array for each output.
    """
    tested = tested_features(view.tree)
    if tested is None:
        check_few_features(view)
    with team_for(view.model.n_jobs, X):
        rows, others = _encode(view, X), _encode_background(view, background)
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
    used = np.array(view.used_features)
    found = by_coalitions(view, _dense(rows[:, used]), _dense(background[:, used]))
    if sparse.issparse(rows):
        places = np.arange(len(used)), used
        spread = sparse.csr_array((np.ones(len(used)), places), (len(used), rows.shape[1]))
        return [each @ spread for each in _by_output(found)]
    values = np.zeros((*rows.shape, view.n_outputs))
    values[:, used] = found
    return values


def _by_patterns(view: View, boxes: Boxes, rows: Matrix, background: Matrix) -> Any:
    unknown = _may_be_unknown(view, rows) | _may_be_unknown(view, background)
    plan = Plan(boxes, Summands(view.tree, boxes, unknown, sparse.issparse(rows)))
    groups, games = _Groups(view, boxes), _games(view, plan, background)
    if not sparse.issparse(rows):
        values, grouped = np.zeros((*rows.shape, view.n_outputs)), groups.of(rows)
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
    """One for each part of the background that fits in memory. Their values add up."""
    n_rows, n_features = background.shape
    step, groups = plan.background_rows(n_rows), _Groups(view, plan.boxes)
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
    """The features in which a cell may be one that training gives no meaning to."""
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
        """The cells, the rows in order of group, and the group of each in that order."""
        keys, n_keys = np.zeros(len(matrix), dtype=np.int64), 1
        for codes in self._codes(matrix):
            n_codes = int(codes.max()) + 1
            if n_keys * n_codes > _MOST_KEYS:
                keys, n_keys = np.unique(keys, return_inverse=True)[1], len(keys)
            keys, n_keys = keys * n_codes + codes, n_keys * n_codes
        order = keys.astype(np.min_scalar_type(n_keys)).argsort(kind="stable")
        group = np.cumsum(np.diff(keys[order], prepend=keys[order[0]]) != 0, dtype=np.int32)
        return Cells(matrix), order.astype(np.int32), group

    def _codes(self, matrix: Floats) -> Iterator[Ints]:
        for feature, cuts in self._cuts.items():
            yield cuts.searchsorted(matrix[:, feature])  # NaN sorts after the cut at infinity
        for feature, kinds in self._level_kinds.items():
            yield kinds[np.fmax(matrix[:, feature], -1).astype(np.intp)]
        for feature in self._in_planes:
            yield np.unique(matrix[:, feature], return_inverse=True)[1]


def _dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _dense_pieces(matrix: Matrix, n_outputs: int = 1) -> Iterator[Floats]:
    n_rows, n_features = matrix.shape
    step = max(_CELLS_AT_ONCE // (n_features * n_outputs), 1) if sparse.issparse(matrix) else n_rows
    return (_dense(matrix[start : start + step]) for start in range(0, n_rows, step))


def _by_output(values: Floats) -> list[Any]:
    return [sparse.csr_array(each) for each in values.transpose(2, 0, 1)]

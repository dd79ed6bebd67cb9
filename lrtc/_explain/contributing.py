"""Splits each row's score into an exact sum over its features, for ``contributions``.

Without a background, the amounts follow the row's path: the compiled scorer computes them for dense
rows, and this module for wide sparse rows. With a background, they are the Shapley values of
``shapley.py``.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._model.fitted import FittedModel
from .._model.prediction import run_predictor
from .._model.scorer import Output
from .._model.summaries import Parts
from .._model.terms import term_values
from .._model.tree import PLANE, Equations, Tree
from .._native.runtime import Cells
from .._native.threads import team_for
from .._typing import Floats, Ints, Matrix, Table
from .reader import Reader
from .shapley import shapley_values


class Contributions(NamedTuple):
    """A baseline, and what each feature adds to it in each row.

    An estimator's ``contributions`` makes this named tuple. ``baseline + values.sum(axis=1)`` is
    each row's score.

    Attributes
    ----------
    baseline : float or ndarray of shape (n_classes,)
        The score before any feature is known. It is an array for more than two classes.
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
        What each feature adds. For wide sparse input it is a CSR array, or a list with one for
        each class if there are more than two.

    Examples
    --------
    >>> import lrtc, numpy as np
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> parts = model.contributions(X)
    >>> parts.values.shape
    (1000, 6)
    >>> np.allclose(parts.baseline + parts.values.sum(axis=1), model.decision_function(X))
    True
    """

    baseline: Any
    values: Any


class _Entries(NamedTuple):
    """Amounts to add to cells of a sparse table of contributions."""

    row: Ints
    feature: Ints
    amount: Floats  # (n, n_outputs)


def contributions(
    model: FittedModel, X: Table, target: Any = None, background: Table | None = None
) -> Contributions:
    """Compute the contributions. The estimators' method of this name describes the arguments."""
    view = Reader(model, target=target)
    baseline, values = (
        _along_paths(view, X) if background is None else shapley_values(view, X, background)
    )
    if view.only is not None:
        own = values[view.only] if isinstance(values, list) else values[:, :, view.only]
        return Contributions(float(baseline[view.only]), own)
    if len(baseline) > 1:
        return Contributions(baseline, values)
    first = values[0] if isinstance(values, list) else values[:, :, 0]
    if view.encoding.offsets.roles:
        first = _with_offsets(view, first, X, background)
    return Contributions(view.sign * float(baseline[0]), first if view.sign > 0 else -first)


def _with_offsets(view: Reader, values: Any, X: Table, background: Table | None) -> Any:
    """Return the values with what the exposure and the offset add, in their own columns."""
    encoding = view.encoding

    def addends(table: Table) -> Floats:
        offsets = encoding.offsets.of_matrix(encoding.transform(table), encoding.labels)
        return np.column_stack(offsets.addends)

    amounts, columns = addends(X), list(encoding.offsets.roles)
    if background is not None:
        if not np.isfinite(reference := addends(background).mean(axis=0)).all():
            raise ValueError("background has a row whose exposure is 0, and so has no mean score.")
        amounts -= reference
    if not sparse.issparse(values):
        values[:, columns] = amounts
        return values
    rows = np.arange(len(amounts)).repeat(len(columns))
    places = rows, np.tile(columns, len(amounts))
    return values + sparse.csr_array((amounts.ravel(), places), values.shape)


def _along_paths(view: Reader, X: Table) -> tuple[Floats, Any]:
    """Return the baseline, and what each feature adds through the splits and the leaf."""
    model = view.model
    with team_for(model.n_jobs, X):
        cells = Cells(view.encoding.transform(X, type(model).__name__))
        if not cells.is_sparse:
            return view.baseline, run_predictor(model, cells, Output.CONTRIBUTIONS)
        ends = run_predictor(model, cells, Output.NODES)
    return _from_zero(view.tree, cells.matrix, ends)


def _from_zero(tree: Tree, matrix: Matrix, ends: Ints) -> tuple[Floats, Any]:
    """Compute the contributions of sparse rows, as a baseline and a CSR array for each output.

    Terms are measured from a row of zeros. Measured from their means, every empty cell would
    contribute, and the result would be dense.
    """
    n_features = matrix.shape[1]
    start = tree.node_means(_scores_at_zero(tree.leaves))
    own = _cell_effects(Parts(tree.leaves, n_features), tree.equation[ends], matrix)
    steps = _split_effects(tree, matrix, ends, start)
    row, feature, amount = map(np.concatenate, zip(own, *steps, strict=True))
    values = [sparse.csr_array((each, (row, feature)), matrix.shape) for each in amount.T]
    for each in values:
        each.eliminate_zeros()
    return start[0] + tree.class_offset, values


def _effects_at_zero(equations: Equations, index: int) -> Floats:
    """Compute what each term adds in a row of zeros, with shape (n_outputs, n_terms)."""
    terms = equations.terms
    bounds = (equations.low[index], equations.high[index])
    values = term_values(terms, np.arange(len(terms)), np.zeros((1, len(terms))), *bounds)
    return equations.coef[index] * (values - equations.centre[index])


def _scores_at_zero(equations: Equations) -> Floats:
    """Score a row of zeros with every equation."""
    pushes = [_effects_at_zero(equations, i).sum(axis=1) for i in range(len(equations.intercept))]
    return equations.intercept + pushes


def _cell_effects(parts: Parts, equation: Ints, matrix: Matrix) -> _Entries:
    """Compute what each stored cell adds to its row's equation, compared with a zero."""
    row = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    which = equation[row].astype(np.int32), matrix.indices.astype(np.int32)
    change = parts.of(*which, matrix.data) - parts.of(*which, np.zeros(len(row)))
    return _Entries(row, matrix.indices, change)


def _split_effects(tree: Tree, matrix: Matrix, ends: Ints, start: Floats) -> Iterator[_Entries]:
    """Credit each split's change in ``start`` to its features, from the ends up to the root."""
    planes = Parts(tree.planes, matrix.shape[1])
    rows = np.flatnonzero(ends)
    nodes = ends[rows]
    while len(rows):
        above = tree.parent[nodes]
        step = start[nodes] - start[above]
        is_cut = tree.feature[above] != PLANE
        yield _Entries(rows[is_cut], tree.feature[above[is_cut]], step[is_cut])
        for node in np.unique(nodes[~is_cut]).tolist():
            here = rows[nodes == node]
            row, feature, share = _plane_shares(tree, planes, node, matrix[here])
            yield _Entries(here[row], feature, share * (start[node] - start[tree.parent[node]]))
        rows, nodes = rows[above > 0], above[above > 0]


def _plane_shares(tree: Tree, planes: Parts, node: int, matrix: Matrix) -> _Entries:
    """Share a plane's step among the cells that pushed each row towards ``node``.

    If no cell did, the whole step goes to the feature whose zero pushes hardest.
    """
    above = tree.parent[node]
    n_rows = matrix.shape[0]
    plane = tree.plane[above]
    side = 1 if node > tree.first_child[above] else -1
    row, feature, change = _cell_effects(planes, np.full(n_rows, plane), matrix)
    push = np.maximum(side * change[:, 0], 0)
    total = np.bincount(row, push, n_rows)
    idle = np.flatnonzero(total == 0)
    absent = tree.planes.terms.feature[(side * _effects_at_zero(tree.planes, plane)).argmax()]
    share = np.append(push / np.where(total > 0, total, 1)[row], np.ones(len(idle)))
    return _Entries(
        np.append(row, idle), np.append(feature, absent.repeat(len(idle))), share[:, None]
    )

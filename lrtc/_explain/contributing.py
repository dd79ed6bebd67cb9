"""Each row's score as an exact sum over its features."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._model.fitted import fitted_tree
from .._model.parts import Parts
from .._model.prediction import predict_cells
from .._model.predictor import Output
from .._model.tree import PLANE, SPECIAL, Equations, Tree
from .._native.cells import Cells
from .._typing import Floats, Ints, Matrix, Table


class Contributions(NamedTuple):
    """``baseline + values.sum(axis=1)`` is each row's score.

    ``values`` has shape (n_samples, n_features). With more than two classes, both parts have a
    last axis of classes. For wide sparse input ``values`` is a CSR array, or a list with one
    for each class if there are more than two.
    """

    baseline: Any
    values: Any


class _Entries(NamedTuple):
    row: Ints
    feature: Ints
    amount: Floats  # (n, n_outputs)


def contributions(model: Any, X: Table) -> Contributions:
    tree = fitted_tree(model)
    cells = Cells(model.encoding_.transform(X, type(model).__name__))
    if cells.is_sparse:
        baseline, values = _from_zero(tree, cells.matrix, predict_cells(model, cells, Output.NODES))
        first = values[0]
    else:
        baseline, values = mean_score(tree), predict_cells(model, cells, Output.CONTRIBUTIONS)
        first = values[:, :, 0]
    if len(baseline) == 1:
        return Contributions(float(baseline[0]), first)
    return Contributions(baseline, values)


def mean_score(tree: Tree) -> Floats:
    """Of the training rows, for each output."""
    return tree.mean_score[0] + tree.class_offset


def _from_zero(tree: Tree, matrix: Matrix, ends: Ints) -> tuple[Floats, Any]:
    """Measured from their means, all the empty cells would contribute, so a leaf starts from 0."""
    n_features = matrix.shape[1]
    start = _node_means(tree, _scores_at_zero(tree.leaves))
    own = _changes(Parts(tree.leaves, n_features), tree.equation[ends], matrix)
    steps = _steps(tree, matrix, ends, start)
    row, feature, amount = map(np.concatenate, zip(own, *steps, strict=True))
    values = [sparse.csr_array((each, (row, feature)), matrix.shape) for each in amount.T]
    for each in values:
        each.eliminate_zeros()
    return start[0] + tree.class_offset, values


def _pushes_at_zero(equations: Equations, index: int) -> Floats:
    """What each term adds to an equation in a row of zeros, with shape (n_outputs, n_terms)."""
    terms, value = equations.terms, np.zeros(len(equations.terms))
    value[terms.level == SPECIAL] = terms.special == 0
    is_filled = np.isin(terms.feature[: terms.n_slopes], terms.feature[value > 0])
    read = np.where(is_filled, terms.fill, 0)
    value[: terms.n_slopes] = read.clip(equations.low[index], equations.high[index])
    return equations.coef[index] * (value - equations.centre[index])


def _scores_at_zero(equations: Equations) -> Floats:
    pushes = [_pushes_at_zero(equations, i).sum(axis=1) for i in range(len(equations.intercept))]
    return equations.intercept + pushes


def _node_means(tree: Tree, scores: Floats) -> Floats:
    """Each node's own equation's score, or else the mean over its children."""
    means = scores[tree.equation]
    for node in np.flatnonzero(tree.equation < 0)[::-1].tolist():
        children = tree.children(node)
        means[node] = np.average(means[children], axis=0, weights=tree.weight[children])
    return means


def _changes(parts: Parts, equation: Ints, matrix: Matrix) -> _Entries:
    """What each stored cell adds to its row's equation, compared with a zero."""
    row = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    which = equation[row].astype(np.int32), matrix.indices.astype(np.int32)
    change = parts.of(*which, matrix.data) - parts.of(*which, np.zeros(len(row)))
    return _Entries(row, matrix.indices, change)


def _steps(tree: Tree, matrix: Matrix, ends: Ints, start: Floats) -> Iterator[_Entries]:
    """Each split's change of ``start``, from the ends up to the root."""
    planes = Parts(tree.planes, matrix.shape[1])
    rows = np.flatnonzero(ends)
    nodes = ends[rows]
    while len(rows):
        above = tree.parent[nodes]
        step, is_cut = start[nodes] - start[above], tree.feature[above] != PLANE
        yield _Entries(rows[is_cut], tree.feature[above[is_cut]], step[is_cut])
        for node in np.unique(nodes[~is_cut]).tolist():
            here = rows[nodes == node]
            row, feature, share = _pushers(tree, planes, node, matrix[here])
            yield _Entries(here[row], feature, share * (start[node] - start[tree.parent[node]]))
        rows, nodes = rows[above > 0], above[above > 0]


def _pushers(tree: Tree, planes: Parts, node: int, matrix: Matrix) -> _Entries:
    """The shares of the cells that pushed each row across the plane above a node.

    If none did, all goes to the feature whose being zero pushes hardest.
    """
    above, n_rows = tree.parent[node], matrix.shape[0]
    plane, side = tree.plane[above], 1 if node > tree.first_child[above] else -1
    row, feature, change = _changes(planes, np.full(n_rows, plane), matrix)
    push = np.maximum(side * change[:, 0], 0)
    total = np.bincount(row, push, n_rows)
    idle = np.flatnonzero(total == 0)
    absent = tree.planes.terms.feature[(side * _pushes_at_zero(tree.planes, plane)).argmax()]
    share = np.append(push / np.where(total > 0, total, 1)[row], np.ones(len(idle)))
    return _Entries(
        np.append(row, idle), np.append(feature, absent.repeat(len(idle))), share[:, None]
    )

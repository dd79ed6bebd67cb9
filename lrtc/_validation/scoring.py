"""What a model says of some rows, and the leaves in which it says it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._explain.calibration import Outcomes, read_observed, read_outcomes, without_class_weights
from .._explain.reader import class_index
from .._model.fitted import FittedModel
from .._model.prediction import predict_cells
from .._model.predictor import Output
from .._model.view import View
from .._native.cells import Cells
from .._native.threads import team_for
from .._typing import Floats, Ints, Matrix, Table
from .weights import Weights, read_weights


class Scored(NamedTuple):
    """Labelled rows. Any model but lrtc's has no ``nodes``, and its rows all end at 0."""

    outcomes: Outcomes  # with the values of ``weights``
    weights: Weights
    ends: Ints  # (n_samples,) the node at which each row ends
    nodes: Ints  # ascending: every leaf, and each other node at which a row stops


def score_rows(
    model: BaseEstimator, X: Table, y: Any, sample_weight: Any, true_risk: bool = False
) -> Scored:
    if isinstance(model, FittedModel):
        view = View(model)
        matrix = encode(view, X)
        predicted, ends = answers(view, matrix)
        observed = read_observed(y, len(ends), view.classes)
        outcomes = Outcomes(view.classes, predicted, observed, np.ones(len(ends)))
        nodes = np.union1d(view.tree.leaf_nodes, np.flatnonzero(np.bincount(ends)))
    else:
        outcomes, matrix = read_outcomes(model, X, y), None
        ends, nodes = np.zeros(len(outcomes.observed), np.int32), np.empty(0, np.intp)
    if true_risk:
        outcomes = without_class_weights(View(model), outcomes)
    weights = read_weights(model, sample_weight, len(ends), matrix, outcomes.observed)
    if weights.values is not None:
        outcomes = outcomes._replace(weights=weights.values)
    return Scored(outcomes, weights, ends, nodes)


def encode(view: View, X: Table) -> Matrix:
    with team_for(view.model.n_jobs, X):
        return view.encoding.transform(X, type(view.model).__name__)


def answers(view: View, matrix: Matrix) -> tuple[Floats, Ints]:
    """What ``predict_proba``, or a regressor's ``predict``, and ``apply`` give for encoded rows."""
    cells = Cells(matrix)
    ends = predict_cells(view.model, cells, Output.NODES)
    if not view.classes:
        return predict_cells(view.model, cells, Output.SCORES)[:, 0], ends
    if len(view.classes) == 1:
        return np.ones((len(ends), 1)), ends
    return predict_cells(view.model, cells, Output.PROBABILITIES), ends


def shown_classes(classes: list[Any], target: Any) -> list[int]:
    """The positions of the target, or else of the second of two classes or each of more."""
    if target is not None:
        return [class_index(classes, target)]
    return [1] if len(classes) == 2 else list(range(len(classes)))

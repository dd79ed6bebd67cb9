"""Score labelled rows, and read their labels and sample weights.

This is the first step of every table of this package, of the report and of ``leaf_inference``.
Any scikit-learn model can be scored. Only lrtc's own models also give each row's leaf.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array

from .._data.rates import as_rates
from .._data.rows import checked_rows, rows_to_use
from .._data.tables import NamedTable, Source, refuse_lazy
from .._data.targets import as_vector, checked_weights
from .._data.weighing import Weighing
from .._explain.reader import class_index
from .._explain.wording import listing
from .._model.family import Tweedie
from .._model.fitted import FittedModel, fitted_tree
from .._model.prediction import predict_cells
from .._model.scorer import Output
from .._model.view import View, labels_of
from .._native.runtime import Cells
from .._native.threads import team_for
from .._typing import Floats, Ints, Matrix, Table


class Rated(NamedTuple):
    """What is needed to measure rates, beside their ``Outcomes``."""

    exposure: Floats  # (n_samples,)
    precision: Floats  # (n_samples,)
    scale: Floats  # (n_samples,) ``predict`` over the rate
    family: Tweedie
    mean_rate: float  # in training


class Outcomes(NamedTuple):
    """What a model predicted for some rows, and what was observed.

    For one of lrtc's log-link models, both are rates for a unit of exposure, and ``rated`` is set.
    """

    classes: list[Any]  # empty for a regressor
    predicted: Floats  # (n_samples, n_classes) probabilities, or (n_samples,) predictions
    observed: np.ndarray  # (n_samples,) positions in classes, or numbers
    weights: Floats  # (n_samples,)
    rated: Rated | None = None

    def pair(self, k: int) -> tuple[Floats, Floats]:
        """Return the probabilities of class ``k``, and 1 or 0 for whether it was observed.

        A regressor ignores ``k``, and returns its predictions and the target.
        """
        if self.classes:
            return self.predicted[:, k], (self.observed == k).astype(np.float64)
        return self.predicted, self.observed

    def take(self, rows: Ints, shares: Floats | None = None) -> Outcomes:
        """Return some of the rows, each with that share of its weight, or with all of it."""
        weights, rated = self.weights[rows] * (1 if shares is None else shares), self.rated
        if rated:
            own = {name: getattr(rated, name)[rows] for name in ("exposure", "precision", "scale")}
            rated = rated._replace(**own)
        return Outcomes(self.classes, self.predicted[rows], self.observed[rows], weights, rated)

    def with_predictions(self, predictions: Floats) -> Outcomes:
        """Return the same rows with other results of ``predict_proba`` or ``predict``."""
        if self.rated:
            predictions = predictions / np.where(self.weights > 0, self.rated.scale, 1)
        return self._replace(predicted=predictions)


class Weights(NamedTuple):
    """Sample weights, and whether they count as evidence in a standard error.

    Counts stay as they were given. Relative weights are scaled to about 1, so that their squares
    cannot overflow.
    """

    values: Floats | None = None  # (n_samples,), or None if every row counts once
    are_relative: bool = False
    unit: float = 1.0  # values * unit are the weights that were given


class Scored(NamedTuple):
    """Outcomes, with the leaf of each row.

    For a model that is not lrtc's, ``nodes`` is empty and ``ends`` is all 0.
    """

    outcomes: Outcomes  # its weights are ``weights.values``, or ones
    weights: Weights
    ends: Ints  # (n_samples,) the node at which each row ends
    nodes: Ints  # ascending: every leaf, and each other node at which a row ends


def read_outcomes(
    model: BaseEstimator, X: Table, y: Any, sample_weight: Any = None, true_risk: bool = False
) -> Outcomes:
    """Score rows through any model's public methods. The weights stay as they were given."""
    refuse_lazy(X)
    if models_rates(model):
        return _score_rates(View(model), X, y, sample_weight).outcomes
    predicted = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    classes = labels_of(model) if is_classifier(model) else []
    observed = read_observed(y, len(predicted), classes)
    weights = checked_weights(sample_weight, len(predicted))
    weights = np.ones(len(observed)) if weights is None else weights
    outcomes = Outcomes(classes, np.asarray(predicted, dtype=np.float64), observed, weights)
    return without_class_weights(View(model), outcomes) if true_risk else outcomes


def score_rows(
    model: BaseEstimator, X: Table, y: Any, sample_weight: Any, true_risk: bool = False
) -> Scored:
    """Score rows, find their leaves, and read their weights as ``fit`` would."""
    if models_rates(model):
        return _score_rates(View(model), X, y, sample_weight)
    if isinstance(model, FittedModel):
        view = View(model)
        matrix = encode(view, X)
        predicted, ends = predict_with_leaves(view, matrix)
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


def models_rates(model: BaseEstimator) -> bool:
    """Tell whether this is one of lrtc's models with a log link."""
    return isinstance(model, FittedModel) and isinstance(fitted_tree(model).family, Tweedie)


def _score_rates(view: View, X: Table, y: Any, sample_weight: Any) -> Scored:
    """Score the rows of a log-link model. A row without exposure gets the weight 0."""
    matrix = encode(view, X)
    outcomes = read_rates(view, matrix, y, sample_weight)
    # The tree alone gives the rates, and equal rows get exactly equal ones.
    unit_rows = view.encoding.offsets.neutralised(matrix, in_place=False)
    predicted, ends = predict_with_leaves(view, unit_rows)
    outcomes = outcomes._replace(predicted=predicted)
    return Scored(outcomes, Weights(outcomes.weights), ends, view.tree.leaf_nodes)


def read_rates(view: View, matrix: Matrix, y: Any, sample_weight: Any) -> Outcomes:
    """Read the target and the weights of a log-link model as ``fit`` does. Nothing is predicted."""
    family, source = view.family, Source(NamedTable(matrix, tuple(view.encoding.labels)))
    assert isinstance(family, Tweedie)
    y, given, offsets, counted = checked_rows(
        source, view.encoding.offsets, family.power, y, sample_weight
    )
    kept = rows_to_use(counted)
    factor = given[kept] if given is not None and view.weighs_exposure else None
    rates, exposure, precision, weights = np.zeros((4, len(y)))
    found = as_rates(y[kept], offsets.take(kept), factor, family.power)
    rates[kept], exposure[kept], precision[kept] = found
    weights[kept] = 1 if given is None or view.weighs_exposure else given[kept]
    rated = Rated(
        exposure,
        precision,
        np.exp(sum(offsets.addends, np.zeros(len(y)))),
        family,
        float(family.mean(view.baseline)[0]),
    )
    return Outcomes([], np.empty(0), rates, weights, rated)


def encode(view: View, X: Table) -> Matrix:
    """Convert a table to the numbers and level codes that the model reads."""
    with team_for(view.model.n_jobs, X):
        return view.encoding.transform(X, type(view.model).__name__)


def predict_with_leaves(view: View, matrix: Matrix) -> tuple[Floats, Ints]:
    """Return ``predict_proba``, or a regressor's ``predict``, and ``apply``, of encoded rows."""
    cells = Cells(matrix)
    ends = predict_cells(view.model, cells, Output.NODES)
    if not view.classes:
        return view.family.mean(predict_cells(view.model, cells, Output.SCORES))[:, 0], ends
    if len(view.classes) == 1:
        return np.ones((len(ends), 1)), ends
    return predict_cells(view.model, cells, Output.PROBABILITIES), ends


def without_class_weights(view: View, outcomes: Outcomes) -> Outcomes:
    """Remove from the probabilities the shift that ``class_weight`` adds to pooled leaves."""
    if not view.tree.class_offset.any():
        return outcomes
    odds = outcomes.predicted / view.family.mean(view.tree.class_offset)
    return outcomes._replace(predicted=odds / odds.sum(axis=1, keepdims=True))


def read_observed(y: Any, n_rows: int, classes: list[Any]) -> np.ndarray:
    """Return each label's position in ``classes``, or the numbers if there are no classes."""
    values = as_vector(y, n_rows, "y")
    if not classes:
        return check_array(values, ensure_2d=False, dtype=np.float64, input_name="y")
    codes, labels = pd.factorize(values, use_na_sentinel=False)
    positions = {label: k for k, label in enumerate(classes)}
    for label in labels.tolist():
        if label not in positions:
            known = listing(map(repr, classes[:10]), len(classes))
            raise ValueError(
                f"y holds {label!r}, but the model's classes are {known}. "
                "Correct that label, or leave its rows out."
            )
    return np.array([positions[label] for label in labels.tolist()])[codes]


def shown_classes(classes: list[Any], target: Any) -> list[int]:
    """Return the positions of the classes that a table shows.

    That is ``target`` if it is given. Otherwise it is the second of two classes, or all of more.
    """
    if target is not None:
        return [class_index(classes, target)]
    return [1] if len(classes) == 2 else list(range(len(classes)))


def read_weights(
    model: Any, sample_weight: Any, n_rows: int, matrix: Matrix | None, labels: np.ndarray | None
) -> Weights:
    """Decide, as ``fit`` does, whether sample weights are counts or relative weights.

    ``matrix`` holds the encoded rows, and ``labels`` their class codes (integers) or target
    (floats). Either may be None. They can show that the rows are a frequency table.
    """
    given = checked_weights(sample_weight, n_rows)
    if given is None:
        return Weights()
    kept = slice(None) if given.all() else given > 0
    positive = given[kept]
    labels = None if labels is None else labels[kept]
    are_classes = labels is not None and labels.dtype.kind != "f"
    kind = _weight_kind(model)
    if kind == "auto" and labels is not None and are_classes and _vary_by_class(positive, labels):
        kind = "relative"  # they undo a sample that was drawn by class, and add no evidence
    weighing = Weighing.read(positive, kind)
    if weighing.may_be_table and weighing.belief < 1 and matrix is not None:
        weighing = weighing.seeing(Cells(matrix[kept]), labels, are_classes)
    if weighing.belief >= 0.5 or (positive == 1).all():
        return Weights(given)
    unit = math.ldexp(0.5, math.frexp(weighing.mean)[1])  # dividing by a power of two is exact
    return Weights(given / unit, True, unit)


def _vary_by_class(weights: Floats, labels: Ints) -> bool:
    """Tell whether the weights differ between the classes, but not within any class."""
    of_class = np.zeros(labels.max() + 1)
    of_class[labels] = weights
    return bool(np.ptp(weights) and (of_class[labels] == weights).all())


def _weight_kind(model: Any) -> str:
    """Return the ``weight_kind`` of the fit. Format version 1 has it only as a parameter."""
    if not isinstance(model, FittedModel):
        return "auto"
    record = model.summary_.record
    return record.weight_kind if record else model.get_params()["weight_kind"]

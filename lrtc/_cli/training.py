"""Builds, fits and scores the trees."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

import lrtc

from .._explain.wording import count
from .._model.fitted import FittedModel
from .._typing import Floats, Ints
from .._validation.metrics import accuracy, log_loss, overall_metrics
from .._validation.outcomes import Outcomes
from .arguments import flag
from .columns.dataset import Dataset
from .console import progress
from .folds import Folds, Split

CHOOSES_SIZE = ("auto", "cv")  # the values of ``prune`` that leave the size to the fit
_LEAST_PROBABILITY = 1e-6
_ESTIMATORS = {
    ("logistic", True): "LogisticModelTree",
    ("oblique", True): "ObliqueLogisticTree",
    ("multiway", True): "MultiwayLogisticTree",
    ("linear", False): "LinearModelTree",
    ("oblique", False): "ObliqueLinearTree",
}


class Score(NamedTuple):
    measures: dict[str, float]
    rows: Ints  # those that were held out
    predictions: Floats  # their values, or the probabilities of the sorted classes
    leaves: float  # the mean over folds
    seconds: float  # the mean time of a fit


def classes_of(data: Dataset) -> list[Any]:
    return sorted(data.y.unique()) if data.has_classes else []


def make_tree(tree: str | None, folds: Folds, **parameters: Any) -> FittedModel:
    has_classes = folds.data.has_classes
    tree = tree or ("logistic" if has_classes else "linear")
    model = getattr(lrtc, _ESTIMATORS[tree, has_classes])(cv=folds.n_folds, random_state=folds.seed)
    for name in sorted(parameters.keys() - model.get_params().keys()):
        raise ValueError(f"{flag(name)} does not apply to --tree {tree}.")
    return model.set_params(**parameters)


def fit_tree(template: FittedModel, folds: Folds) -> FittedModel:
    """A fitted copy, which knows the groups. With times, its size is chosen on later periods."""
    data, model = folds.data, clone(template)
    if model.prune in CHOOSES_SIZE and (data.times is not None or data.groups is not None):
        if not (splits := folds.splits()):
            model.set_params(prune=1.0)  # nothing can be held out, so splits pay their charge
        elif data.times is not None:
            model.set_params(cv=splits)
    model.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
    # Lists of rows have no place in a saved model.
    return model.set_params(cv=template.cv)


def held_out_splits(folds: Folds) -> list[Split]:
    splits = folds.splits()
    if not splits:
        raise ValueError(f"There are no {folds.describe()} to hold out. Check --time and --group.")
    return splits


def cross_validate(
    fit: Callable[[Folds], Any], folds: Folds, splits: Sequence[Split], name: str = "Scoring"
) -> Score:
    """Scores all held-out rows together, each by the model that did not see it."""
    data = folds.data
    classes = pd.Index(sorted(data.y.unique())) if data.has_classes else None
    parts, leaves, seconds = [], [], []
    for train, test in progress(splits, name, "folds"):
        training, held = folds.within(train), data.X.take(test)
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about models that the user never sees
            model = fit(training)
        seconds.append(time.perf_counter() - start)
        final = model[-1] if hasattr(model, "steps") else model
        leaves.append(final.get_n_leaves() if hasattr(final, "get_n_leaves") else 1)
        parts.append(model.predict(held) if classes is None else _of_all(classes, model, held))
    rows, predictions = np.concatenate([test for _, test in splits]), np.concatenate(parts)
    weights = None if data.weights is None else data.weights[rows]
    measures = _measure(predictions, data.y.take(rows), classes, weights)
    return Score(measures, rows, predictions, float(np.mean(leaves)), float(np.mean(seconds)))


def _of_all(classes: pd.Index, model: BaseEstimator, X: pd.DataFrame) -> Floats:
    """Probabilities, with 0 for a class that the model's training rows lacked."""
    probabilities = np.zeros((len(X), len(classes)))
    probabilities[:, classes.get_indexer(model.classes_)] = model.predict_proba(X)
    return probabilities


def _measure(
    predictions: Floats, y: pd.Series, classes: pd.Index | None, weights: Floats | None
) -> dict[str, float]:
    weights = np.ones(len(y)) if weights is None else weights
    if classes is None:
        errors = overall_metrics(Outcomes([], predictions, y.to_numpy(np.float64), weights))
        return {"RMSE": errors["rmse"], "MAE": errors["mae"]}
    outcomes = Outcomes(classes.tolist(), predictions, classes.get_indexer(y), weights)
    return {"accuracy": accuracy(outcomes), "log loss": log_loss(outcomes, _LEAST_PROBABILITY)}


def held_out_heading(score: Score, folds: Folds, splits: Sequence[Split]) -> str:
    rows = f"{len(score.rows):,} {folds.describe()}, in {count(len(splits), 'fold')}"
    return f"Held out ({rows}{'' if folds.data.weights is None else ', weighted'}):"


def format_measure(name: str, value: float) -> str:
    return f"{value:.3f}" if name in ("accuracy", "log loss") else f"{value:.5g}"

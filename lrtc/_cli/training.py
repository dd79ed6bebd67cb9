"""Builds, fits and scores the trees."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

import lrtc

from .arguments import flag
from .console import counted, progress
from .folds import Folds, Split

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
    n_rows: int
    leaves: float  # the mean over folds
    seconds: float  # the mean time of a fit


def make_tree(tree: str | None, folds: Folds, **parameters: Any) -> Any:
    has_classes = folds.data.has_classes
    tree = tree or ("logistic" if has_classes else "linear")
    model = getattr(lrtc, _ESTIMATORS[tree, has_classes])(cv=folds.n_folds, random_state=folds.seed)
    for name in parameters.keys() - model.get_params().keys():
        raise ValueError(f"{flag(name)} does not apply to --tree {tree}.")
    return model.set_params(**parameters)


def fit_tree(template: Any, folds: Folds) -> Any:
    """A fitted copy, whose size was chosen on folds that respect time and groups."""
    data, model = folds.data, clone(template)
    if model.prune == "cv" and (data.times is not None or data.groups is not None):
        if not (splits := folds.splits()):
            model.set_params(prune=1.0)  # nothing can be held out, so splits pay their charge
        elif data.times is not None:
            model.set_params(cv=splits)
    # Lists of rows have no place in a saved model.
    return model.fit(data.X, data.y, groups=data.groups).set_params(cv=template.cv)


def held_out_splits(folds: Folds) -> list[Split]:
    splits = folds.splits()
    if not splits:
        raise ValueError(f"There are no {folds.describe()} to hold out. Check --time and --group.")
    return splits


def cross_validate(
    fit: Callable[[Folds], Any], folds: Folds, splits: Sequence[Split], name: str = "Scoring"
) -> Score:
    """Scores all held-out rows together, each by the model that did not see it."""
    losses, leaves, seconds = [], [], []
    for train, test in progress(splits, name, "folds"):
        training, held = folds.within(train), folds.within(test).data
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about models that the user never sees
            model = fit(training)
        seconds.append(time.perf_counter() - start)
        final = model[-1] if hasattr(model, "steps") else model
        leaves.append(final.get_n_leaves() if hasattr(final, "get_n_leaves") else 1)
        losses.append(_row_measures(model, held.X, held.y, held.has_classes))
    rows = np.concatenate(losses)
    first, second = rows.mean(axis=0).tolist()
    if folds.data.has_classes:
        measures = {"accuracy": first, "log loss": second}
    else:
        measures = {"RMSE": first**0.5, "MAE": second}
    return Score(measures, len(rows), float(np.mean(leaves)), float(np.mean(seconds)))


def _row_measures(model: Any, X: pd.DataFrame, y: pd.Series, has_classes: bool) -> np.ndarray:
    if not has_classes:
        errors = model.predict(X) - y.to_numpy()
        return np.column_stack([errors**2, np.abs(errors)])
    probabilities = model.predict_proba(X)
    truth = pd.Index(model.classes_).get_indexer(y)  # -1 for a class that training lacked
    of_truth = np.where(truth < 0, 0, probabilities[np.arange(len(y)), truth])
    is_right = probabilities.argmax(axis=1) == truth
    return np.column_stack([is_right, -np.log(np.maximum(of_truth, _LEAST_PROBABILITY))])


def held_out_heading(score: Score, folds: Folds, splits: Sequence[Split]) -> str:
    return f"Held out ({score.n_rows:,} {folds.describe()}, in {counted(len(splits), 'fold')}):"


def format_measure(name: str, value: float) -> str:
    return f"{value:.3f}" if name in ("accuracy", "log loss") else f"{value:.5g}"

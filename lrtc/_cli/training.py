"""Builds, fits and cross-validates the trees, and warns of columns that leak the target.

``fit`` and ``compare`` share these steps. The splits come from ``folds``.
"""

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
from .._model.view import View
from .._typing import Floats, Ints
from .._validation.metrics import accuracy, log_loss, overall_metrics
from .._validation.outcomes import Outcomes, encode, models_rates, read_rates
from .._validation.rates import rate_metrics
from .arguments import flag
from .columns.dataset import Dataset
from .console import listed, progress, tell
from .folds import FoldPlan, Split

CHOOSES_SIZE = ("auto", "cv")  # the values of ``prune`` that leave the size to the fit
_LEAST_PROBABILITY = 1e-6
_ESTIMATORS = {
    ("logistic", True): "LogisticModelTree",
    ("oblique", True): "ObliqueLogisticTree",
    ("multiway", True): "MultiwayLogisticTree",
    ("linear", False): "LinearModelTree",
    ("oblique", False): "ObliqueLinearTree",
}

_SCREENED_ROWS = 500  # of each class; only a column that is perfect on these is tried on all
_ODDS_AGAINST_CHANCE = 1_000
_PERFECT_CORRELATION = 0.9999  # allows for rounding


class HeldOutScore(NamedTuple):
    """The result of cross-validating one model."""

    measures: dict[str, float]
    rows: Ints  # those that were held out
    predictions: Floats  # their values, or the probabilities of the sorted classes
    leaves: float  # the mean over folds
    seconds: float  # the mean time of a fit


def classes_of(data: Dataset) -> list[Any]:
    return sorted(data.y.unique()) if data.has_classes else []


def make_tree(tree: str | None, folds: FoldPlan, **parameters: Any) -> FittedModel:
    """Return an unfitted estimator of the kind that ``--tree`` names, with these parameters."""
    has_classes = folds.data.has_classes
    tree = tree or ("logistic" if has_classes else "linear")
    model = getattr(lrtc, _ESTIMATORS[tree, has_classes])(cv=folds.n_folds, random_state=folds.seed)
    for name in sorted(parameters.keys() - model.get_params().keys()):
        raise ValueError(f"{flag(name)} does not apply to --tree {tree}.")
    return model.set_params(**parameters)


def fit_tree(template: FittedModel, folds: FoldPlan) -> FittedModel:
    """Return a fitted copy of the template. With times, its size is chosen on later periods."""
    data, model = folds.data, clone(template)
    if model.prune in CHOOSES_SIZE and (data.times is not None or data.groups is not None):
        if not (splits := folds.splits()):
            model.set_params(prune=1.0)  # nothing can be held out, so prune by a fixed penalty
        elif data.times is not None:
            model.set_params(cv=splits)
    model.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
    # Lists of rows have no place in a saved model.
    return model.set_params(cv=template.cv)


def held_out_splits(folds: FoldPlan) -> list[Split]:
    splits = folds.splits()
    if not splits:
        raise ValueError(f"There are no {folds.describe()} to hold out. Check --time and --group.")
    return splits


def cross_validate(
    fit: Callable[[FoldPlan], Any], folds: FoldPlan, splits: Sequence[Split], name: str = "Scoring"
) -> HeldOutScore:
    """Score all held-out rows together, each by the model that did not see it.

    ``fit`` takes the plan of a fold's training rows and returns a fitted model. ``name`` labels the
    progress bar.
    """
    data = folds.data
    classes = pd.Index(classes_of(data)) if data.has_classes else None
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
        parts.append(
            model.predict(held) if classes is None else _probabilities(classes, model, held)
        )
    rows, predictions = np.concatenate([test for _, test in splits]), np.concatenate(parts)
    weights = None if data.weights is None else data.weights[rows]
    if models_rates(model):
        measures = _measure_rates(View(model), predictions, folds.within(rows).data)
    else:
        measures = _measure(predictions, data.y.take(rows), classes, weights)
    return HeldOutScore(
        measures, rows, predictions, float(np.mean(leaves)), float(np.mean(seconds))
    )


def _probabilities(classes: pd.Index, model: BaseEstimator, X: pd.DataFrame) -> Floats:
    """Return probabilities of shape (n_rows, n_classes), with 0 for a class the model lacks."""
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


def _measure_rates(view: View, predictions: Floats, data: Dataset) -> dict[str, float]:
    outcomes = read_rates(view, encode(view, data.X), data.y, data.weights)
    metrics = rate_metrics(outcomes.with_predictions(predictions))
    return {"mean deviance": metrics["deviance"], "Gini": metrics["gini"]}


def held_out_heading(score: HeldOutScore, folds: FoldPlan, splits: Sequence[Split]) -> str:
    rows = f"{len(score.rows):,} {folds.describe()}, in {count(len(splits), 'fold')}"
    return f"Held out ({rows}{'' if folds.data.weights is None else ', weighted'}):"


def format_measure(name: str, value: float) -> str:
    return f"{value:.3f}" if name in ("accuracy", "log loss", "Gini") else f"{value:.5g}"


def warn_of_leaks(data: Dataset) -> None:
    """Warn of columns that predict the target perfectly, since they are usually made from it."""
    y = data.y
    screened = (y.groupby(y, observed=True) if data.has_classes else y).head(_SCREENED_ROWS)
    names = [
        name
        for name, x in data.X.items()
        if _is_perfect(x.take(screened.index), screened, data.has_classes)
        and _is_perfect(x, y, data.has_classes)
    ]
    if names:
        tell(
            f"warning: One column alone predicts {y.name!r} perfectly: {listed(names)}. If it is "
            "not known before the outcome, leave it out with --drop. If it holds weights, name it "
            "with --weight."
        )


def _is_perfect(x: pd.Series, y: pd.Series, has_classes: bool) -> bool:
    """Return whether y follows from x by a rule that is too short to fit by chance.

    The description length of the rule is compared with the entropy of y, both in nats.
    """
    value = pd.factorize(x, sort=True, use_na_sentinel=False)[0]
    outcome = pd.factorize(y, sort=True)[0]
    of_value = np.zeros(value.max() + 1, int)
    of_value[value] = outcome
    is_number = x.dtype.kind == "f"
    if is_number and not has_classes and len(of_value) > 2 and outcome.any():
        correlation = x.rank().corr(y.rank())
        if abs(correlation) > _PERFECT_CORRELATION and x.count() > max(len(x) / 2, 10):
            return True
    if (of_value[value] != outcome).any():
        return False
    # The rule gives an outcome for each value, or for each run of numbers with where it ends.
    counts = np.bincount(outcome)
    length = len(of_value) * np.log(len(counts))
    if is_number:
        n_runs = 1 + np.count_nonzero(np.diff(of_value))
        length = min(length, n_runs * np.log(len(counts) * len(of_value)))
    entropy = -counts @ np.log(counts / len(y))
    return bool(entropy > length + np.log(_ODDS_AGAINST_CHANCE))

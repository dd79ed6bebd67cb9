"""How well a model does on labelled rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.utils import check_array

from .._explain.calibration import Outcomes, log_loss
from .._explain.reader import Reader
from .._explain.wording import largest
from .._typing import Floats, Ints


def scores(outcomes: Outcomes) -> dict[str, float]:
    _, predicted, observed, weights = outcomes
    if not outcomes.classes:
        arguments = {"y_true": observed, "y_pred": predicted, "sample_weight": weights}
        return {
            "root mean squared error": metrics.root_mean_squared_error(**arguments),
            "mean absolute error": metrics.mean_absolute_error(**arguments),
            "R²": metrics.r2_score(**arguments) if len(observed) > 1 else np.nan,
        }
    own = predicted[np.arange(len(observed)), observed]
    right = predicted.argmax(axis=1) == observed
    totals = np.bincount(observed, weights)
    recalls = np.bincount(observed, weights * right)[totals > 0] / totals[totals > 0]
    # As in scikit-learn, two classes count the squared error of one of them.
    squared = (np.square(predicted).sum(axis=1) - 2 * own + 1) / (1 + (predicted.shape[1] == 2))
    return {
        "accuracy": np.average(right, weights=weights),
        "balanced accuracy": recalls.mean(),
        "ROC AUC": _mean_auc(outcomes, np.flatnonzero(totals)),
        "log loss": log_loss(predicted, observed, np.finfo(float).eps, weights),
        "Brier score": np.average(squared, weights=weights),
    }


def with_predictions(outcomes: Outcomes, predictions: Any) -> Outcomes:
    given = check_array(predictions, ensure_2d=False, dtype=np.float64, input_name="predictions")
    if given.shape != outcomes.predicted.shape:
        raise ValueError(
            f"predictions must have the shape {outcomes.predicted.shape}, not {given.shape}."
        )
    if outcomes.classes and (given.min() < 0 or not np.allclose(given.sum(axis=1), 1, atol=1e-4)):
        raise ValueError("predictions must be probabilities, with rows that sum to 1.")
    return outcomes._replace(predicted=given)


def without_features(reader: Reader, outcomes: Outcomes) -> Outcomes:
    """The answers of a model that knows only the training rows' class shares or mean."""
    predicted = np.broadcast_to(reader.tree.value[0], outcomes.predicted.shape)
    return outcomes._replace(predicted=predicted)


def confusion(reader: Reader, outcomes: Outcomes) -> pd.DataFrame:
    labels = [reader.label(k) for k in range(len(outcomes.classes))]
    counts = np.zeros((len(labels), len(labels)))
    np.add.at(counts, (outcomes.observed, outcomes.predicted.argmax(axis=1)), outcomes.weights)
    table = pd.DataFrame(counts, columns=[f"predicted {label}" for label in labels])
    table.insert(0, "observed", labels)
    return table


def by_leaf(reader: Reader, outcomes: Outcomes, ends: Ints, most: int) -> pd.DataFrame:
    """The leaves that most rows reach, with what was predicted and observed in each."""
    rows = np.bincount(ends, outcomes.weights)
    leaves = np.sort(largest(rows, min(most, int(np.count_nonzero(rows)))))

    def mean(values: Floats) -> Floats:
        return np.bincount(ends, outcomes.weights * values)[leaves] / rows[leaves]

    if len(outcomes.classes) > 2:
        what = "accuracy"
        pair = (
            outcomes.predicted.max(axis=1),
            outcomes.predicted.argmax(axis=1) == outcomes.observed,
        )
    else:
        what = f"share of {reader.label(reader.positive)}" if outcomes.classes else "mean"
        pair = outcomes.pair(reader.positive)
    return pd.DataFrame(
        {
            "leaf": leaves,
            "training rows": reader.tree.weight[leaves],
            "rows": rows[leaves],
            f"predicted {what}": mean(pair[0]),
            f"observed {what}": mean(pair[1]),
        }
    )


def _mean_auc(outcomes: Outcomes, present: Ints) -> float:
    """Of each class that is present against the rest."""
    if len(present) < 2:
        return np.nan
    pairs = map(outcomes.pair, [1] if len(outcomes.classes) == 2 else present)
    areas = [metrics.roc_auc_score(y, p, sample_weight=outcomes.weights) for p, y in pairs]
    return float(np.mean(areas))

"""Name and lay out, for the page, the metrics that ``_validation`` computes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from .._explain.reader import Reader
from .._explain.wording import largest
from .._typing import Ints
from .._validation.metrics import confusion_matrix, group_means, overall_metrics
from .._validation.outcomes import Outcomes

_NAMES = {
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "ROC AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
}


def scores(outcomes: Outcomes) -> dict[str, float]:
    """Return the metrics of all rows, under the names that the page shows."""
    return {_NAMES[name]: value for name, value in overall_metrics(outcomes).items()}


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
    counts = confusion_matrix(outcomes)
    table = pd.DataFrame(counts, columns=[f"predicted {label}" for label in labels])
    table.insert(0, "observed", labels)
    return table


def by_leaf(reader: Reader, outcomes: Outcomes, ends: Ints, most: int) -> pd.DataFrame:
    """The leaves that most rows reach, with what was predicted and observed in each."""
    if len(outcomes.classes) > 2:
        what = "accuracy"
        pair = (
            outcomes.predicted.max(axis=1),
            outcomes.predicted.argmax(axis=1) == outcomes.observed,
        )
    else:
        what = f"share of {reader.label(reader.positive)}" if outcomes.classes else "mean"
        pair = outcomes.pair(reader.positive)
    rows, predicted, observed = group_means(ends, outcomes.weights, *pair)
    leaves = np.sort(largest(rows, min(most, int(np.count_nonzero(rows)))))
    return pd.DataFrame(
        {
            "leaf": leaves,
            "training rows": reader.tree.weight[leaves],
            "rows": rows[leaves],
            f"predicted {what}": predicted[leaves],
            f"observed {what}": observed[leaves],
        }
    )

"""Compare predicted with observed outcomes, in bins of the prediction.

``calibration_table`` is public. The calibration plot and the report call ``calibration_bins``.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator

from .._explain.wording import check_count
from .._model.pipelines import takes_pipelines
from .._typing import Floats, Table
from .metrics import group_means
from .outcomes import Outcomes, read_outcomes, shown_classes

_MOST_BINS = 1_000_000


@takes_pipelines
def calibration_table(
    model: BaseEstimator,
    X: Table,
    y: Any,
    *,
    n_bins: int = 10,
    strategy: str = "quantile",
    sample_weight: Any = None,
    true_risk: bool = False,
    target: Any = None,
) -> pd.DataFrame:
    """Compare the mean prediction with the observed share in each bin of predictions.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor with scikit-learn's interface.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their true classes or numbers.
    n_bins : int, default=10
        The largest number of bins. Empty bins are left out, and equal predictions share a bin.
    strategy : {"quantile", "uniform"}, default="quantile"
        "quantile" gives the bins equal numbers of rows, counted by weight. "uniform" gives them
        equal widths.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.
    true_risk : bool, default=False
        Take out the shift that ``class_weight`` adds to pooled leaves.
    target : class label, default=None
        The class that is shown. None means the second of two, or all of more.

    Returns
    -------
    DataFrame of shape (n_lines, n_columns)
        A line for each ``class`` (one of two, or each of more) and ``bin``, with the ``low`` and
        ``high`` prediction in it, ``rows``, ``predicted``, ``observed`` and ``logit_difference``:
        logit(observed) - logit(predicted), which is NaN where a share is 0 or 1. A regressor has
        no ``class``, and a plain ``difference``. A Poisson, gamma or Tweedie tree has bins of its
        rates, with ``exposure`` in place of ``rows``, and ``actual_over_expected``.

    See Also
    --------
    plot_calibration : Draws this table.
    validation_table : Measures how well the model ranks rows.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(2000)
    >>> model = lrtc.LogisticModelTree().fit(X[:1000], y[:1000])
    >>> table = lrtc.calibration_table(model, X[1000:], y[1000:], n_bins=4)
    >>> len(table), table["observed"].is_monotonic_increasing
    (4, True)
    """
    outcomes = read_outcomes(model, X, y, sample_weight, true_risk)
    return calibration_bins(outcomes, n_bins, strategy, target)


def calibration_bins(
    outcomes: Outcomes, n_bins: int = 10, strategy: str = "quantile", target: Any = None
) -> pd.DataFrame:
    """Return the ``calibration_table`` of rows that are already scored."""
    check_count(n_bins, "n_bins", 1)
    if n_bins > _MOST_BINS:
        raise ValueError(f"n_bins is {n_bins:,}, but the limit is {_MOST_BINS:,}. Use fewer.")
    if strategy not in ("quantile", "uniform"):
        raise ValueError(f"strategy must be 'quantile' or 'uniform', not {strategy!r}.")
    shown = shown_classes(outcomes.classes, target)
    if outcomes.rated:
        exposure = outcomes.weights * outcomes.rated.exposure
        table = _bins(outcomes._replace(weights=exposure), 0, n_bins, strategy)
        table = table.rename(columns={"rows": "exposure"})
        return table.assign(actual_over_expected=table["observed"] / table["predicted"])
    if not outcomes.classes:
        table = _bins(outcomes, 0, n_bins, strategy)
        return table.assign(difference=table["observed"] - table["predicted"])
    parts = [_bins(outcomes, k, n_bins, strategy) for k in shown]
    for k, part in zip(shown, parts, strict=True):
        part.insert(0, "class", outcomes.classes[k])
    table = pd.concat(parts, ignore_index=True)
    logits = logit(table[["observed", "predicted"]]).replace([np.inf, -np.inf], np.nan)
    return table.assign(logit_difference=logits["observed"] - logits["predicted"])


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return the quantiles that NumPy would give if each row were repeated by its weight.

    Weights that are not whole numbers are first scaled to mean 1.
    """
    if (weights % 1).any():
        weights = weights / weights.mean()
    order = values.argsort()
    reached = weights[order].cumsum()
    rank, fraction = np.divmod((reached[-1] - 1) * shares, 1)
    places = reached.searchsorted([rank + 0.5, rank + 1.5])  # the middles of two repeated rows
    low, high = values[order[places.clip(max=len(order) - 1)]]
    return low + (high - low) * fraction


def _bins(outcomes: Outcomes, k: int, n_bins: int, strategy: str) -> pd.DataFrame:
    """Return the lines of class ``k``, or of a regressor. Empty bins are left out."""
    predicted, observed, weights = (
        each[outcomes.weights > 0] for each in (*outcomes.pair(k), outcomes.weights)
    )
    shares = np.linspace(0, 1, n_bins + 1)[1:-1]
    if strategy == "quantile":
        edges = _quantiles(predicted, weights, shares)
    else:
        edges = shares if outcomes.classes else predicted.min() + shares * np.ptp(predicted)
    position = np.unique(edges.searchsorted(predicted), return_inverse=True)[1]
    rows, mean_predicted, mean_observed = group_means(position, weights, predicted, observed)
    ranges = pd.Series(predicted).groupby(position)
    return pd.DataFrame(
        {
            "bin": np.arange(len(rows)),
            "low": ranges.min().to_numpy(),
            "high": ranges.max().to_numpy(),
            "rows": rows,
            "predicted": mean_predicted,
            "observed": mean_observed,
        }
    )

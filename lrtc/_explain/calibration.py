"""Predicted against observed outcomes, bin by bin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array

from .._data.tables import refuse_lazy
from .._data.targets import as_vector, checked_weights
from .._model.view import View, labels_of
from .._typing import Floats, Ints, Table
from .reader import positive_class
from .wording import check_count, listing

if TYPE_CHECKING:
    import pandas as pd

_MOST_BINS = 1_000_000


class Outcomes(NamedTuple):
    """A model's answers on labelled rows."""

    classes: list[Any]  # empty for a regressor
    predicted: Floats  # (n_samples, n_classes) probabilities, or (n_samples,) predictions
    observed: np.ndarray  # (n_samples,) positions in classes, or numbers
    weights: Floats

    def pair(self, k: int) -> tuple[Floats, Floats]:
        """What was predicted and observed of one class, or of a regressor's target."""
        if self.classes:
            return self.predicted[:, k], (self.observed == k).astype(np.float64)
        return self.predicted, self.observed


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
        A fitted classifier or regressor: any with scikit-learn's interface.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their true classes or numbers.
    n_bins : int, default=10
        The most bins. Empty ones are left out, and equal predictions share a bin.
    strategy : {"quantile", "uniform"}, default="quantile"
        Bins with equal numbers of rows, counted by weight, or of equal width.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.
    true_risk : bool, default=False
        Take out the shift that ``class_weight`` adds to pooled leaves.
    target : class label, default=None
        The one of two classes whose probability is binned. None means the second.

    Returns
    -------
    DataFrame of shape (n_lines, n_columns)
        A line for each ``class`` (one of two, or each of more) and ``bin``, with the ``low`` and
        ``high`` prediction in it, ``rows``, ``predicted``, ``observed`` and ``logit_difference``:
        logit(observed) - logit(predicted), which is NaN where a share is 0 or 1. A regressor has
        no ``class``, and a plain ``difference``.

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
    return binned(read_outcomes(model, X, y, sample_weight, true_risk), n_bins, strategy, target)


def read_outcomes(
    model: BaseEstimator, X: Table, y: Any, sample_weight: Any = None, true_risk: bool = False
) -> Outcomes:
    refuse_lazy(X)
    predicted = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    classes = labels_of(model) if is_classifier(model) else []
    observed = read_observed(y, len(predicted), classes)
    weights = checked_weights(sample_weight, len(predicted))
    weights = np.ones(len(observed)) if weights is None else weights
    outcomes = Outcomes(classes, np.asarray(predicted, dtype=np.float64), observed, weights)
    return without_class_weights(View(model), outcomes) if true_risk else outcomes


def without_class_weights(view: View, outcomes: Outcomes) -> Outcomes:
    if not view.tree.class_offset.any():
        return outcomes
    odds = outcomes.predicted * np.exp(-view.logits(view.tree.class_offset))
    return outcomes._replace(predicted=odds / odds.sum(axis=1, keepdims=True))


def log_loss(
    probabilities: Floats, observed: Ints, floor: float, weights: Floats | None = None
) -> float:
    """No row's probability of its own class counts as less than ``floor``."""
    own = probabilities[np.arange(len(observed)), observed]
    return 0.0 - np.average(np.log(np.maximum(own, floor)), weights=weights)  # never -0


def read_observed(y: Any, n_rows: int, classes: list[Any]) -> np.ndarray:
    """Each label's position in ``classes``; numbers if there are no classes."""
    values = as_vector(y, n_rows, "y")
    if classes:
        return _class_positions(values, classes)
    return check_array(values, ensure_2d=False, dtype=np.float64, input_name="y")


def binned(
    outcomes: Outcomes, n_bins: int = 10, strategy: str = "quantile", target: Any = None
) -> pd.DataFrame:
    import pandas as pd

    check_count(n_bins, "n_bins", 1)
    if n_bins > _MOST_BINS:
        raise ValueError(f"n_bins is {n_bins:,}, where the limit is {_MOST_BINS:,}.")
    if strategy not in ("quantile", "uniform"):
        raise ValueError(f"strategy must be 'quantile' or 'uniform', not {strategy!r}.")
    positive = positive_class(outcomes.classes, target)
    if not outcomes.classes:
        table = _bins(outcomes, 0, n_bins, strategy)
        return table.assign(difference=table["observed"] - table["predicted"])
    n_classes = len(outcomes.classes)
    shown = [positive] if n_classes == 2 else range(n_classes)
    parts = [_bins(outcomes, k, n_bins, strategy) for k in shown]
    for k, part in zip(shown, parts, strict=True):
        part.insert(0, "class", outcomes.classes[k])
    table = pd.concat(parts, ignore_index=True)
    logits = logit(table[["observed", "predicted"]]).replace([np.inf, -np.inf], np.nan)
    return table.assign(logit_difference=logits["observed"] - logits["predicted"])


def _class_positions(y: np.ndarray, classes: list[Any]) -> Ints:
    import pandas as pd

    codes, labels = pd.factorize(y, use_na_sentinel=False)
    positions = {label: k for k, label in enumerate(classes)}
    for label in labels.tolist():
        if label not in positions:
            known = listing(map(repr, classes[:10]), len(classes))
            raise ValueError(f"y holds {label!r}, but the model's classes are {known}.")
    return np.array([positions[label] for label in labels.tolist()])[codes]


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """NumPy's quantiles of the repeated rows. Weights that are not whole are brought to mean 1."""
    if (weights % 1).any():
        weights = weights / weights.mean()
    order = values.argsort()
    reached = weights[order].cumsum()
    rank, fraction = np.divmod((reached[-1] - 1) * shares, 1)
    places = reached.searchsorted([rank + 0.5, rank + 1.5])  # the middles of two repeated rows
    low, high = values[order[places.clip(max=len(order) - 1)]]
    return low + (high - low) * fraction


def _bins(outcomes: Outcomes, k: int, n_bins: int, strategy: str) -> pd.DataFrame:
    import pandas as pd

    predicted, observed, weights = (
        each[outcomes.weights > 0] for each in (*outcomes.pair(k), outcomes.weights)
    )
    shares = np.linspace(0, 1, n_bins + 1)[1:-1]
    if strategy == "quantile":
        edges = _quantiles(predicted, weights, shares)
    else:
        edges = shares if outcomes.classes else predicted.min() + shares * np.ptp(predicted)
    position = np.unique(edges.searchsorted(predicted), return_inverse=True)[1]
    rows, ranges = np.bincount(position, weights), pd.Series(predicted).groupby(position)
    return pd.DataFrame(
        {
            "bin": np.arange(len(rows)),
            "low": ranges.min().to_numpy(),
            "high": ranges.max().to_numpy(),
            "rows": rows,
            "predicted": np.bincount(position, weights * predicted) / rows,
            "observed": np.bincount(position, weights * observed) / rows,
        }
    )

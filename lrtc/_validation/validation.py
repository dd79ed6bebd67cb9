"""Define ``validation_table``, which scores the rows, tallies them and lays out the metrics.

Rows in memory are tallied at once. ``partitioned`` does the same for a Dask collection.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from .._data.tables import is_lazy
from .._distributed.partitions import TableRows
from .._model.pipelines import takes_pipelines
from .._model.view import labels_of
from .._typing import Floats, Table
from .metrics import check_confidence
from .outcomes import models_rates, score_rows, shown_classes
from .partitioned import PartitionedRows
from .rates import RateTables
from .tables import ClassTables, error_table


@takes_pipelines
def validation_table(
    model: BaseEstimator,
    X: Table,
    y: Any,
    *,
    cutoffs: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    true_risk: bool = False,
    target: Any = None,
) -> pd.DataFrame:
    """Measure AUC, Gini, KS and Brier score, or cut-offs, for all rows and for each leaf.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor with scikit-learn's interface. Only lrtc's own models
        also get a line for each leaf.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the model was not trained on. With a Dask collection, ``y`` and the weights are
        partitioned as it is, and past 100,000 rows the ranking is judged in narrow bands of scores.
    y : array-like of shape (n_samples,)
        Their true classes or numbers.
    cutoffs : int or array-like of shape (n_cutoffs,), default=None
        Return the table of cut-offs instead. A row is flagged if its probability is at least the
        cut-off. Pass the probabilities, or a number n for cut-offs that flag 1/n, 2/n, ... of
        the rows.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts. The model's ``weight_kind`` says whether the weights are counts
        of rows. Only counts make the interval narrower.
    confidence : float, default=0.95
        The share of intervals that should hold the true AUC.
    true_risk : bool, default=False
        Take out the shift that ``class_weight`` adds to pooled leaves.
    target : class label, default=None
        The class that is the event, against all others. None means the second of two classes, or
        each class in turn if there are more.

    Returns
    -------
    DataFrame of shape (n_lines, n_columns)
        For each ``class``, a line whose ``leaf`` is ``"all"`` and then one for each leaf, with
        ``rows``, ``events``, the ``predicted`` and ``observed`` rate, ``auc``, DeLong's
        ``auc_standard_error``, ``auc_lower`` and ``auc_upper``, ``gini``, ``ks``, the ``ks_cutoff``
        at which it is reached, ``brier``, and a ``note`` on figures that are absent or unsure.

        With ``cutoffs``, a line for each ``class``, ``leaf`` and ``cutoff``, with the share
        ``flagged``, ``true_positives``, ``false_positives``, ``false_negatives``,
        ``true_negatives``, ``sensitivity``, ``specificity``, the event rate of the flagged rows
        (``precision``) and of the others (``rate_below``), ``lift`` and ``net_benefit``.

        A regressor has ``leaf``, ``rows``, ``predicted``, ``observed``, ``rmse``, ``mae``, ``r2``
        and ``note``, and no cut-offs.

        A Poisson, gamma or Tweedie tree has ``leaf``, ``rows``, ``exposure``, the ``actual`` and
        ``expected`` total, ``actual_over_expected``, the ``predicted`` and ``observed`` rate, the
        mean ``deviance``, ``deviance_explained``, the ``gini`` of the Lorenz curve, and ``note``.
        Its cut-offs are rates, and ``cutoffs=10`` gives deciles of the exposure. A line then has
        the totals of the rows from its ``cutoff`` up to the one before. ``share_of_exposure`` and
        ``share_of_actual`` cover all rows from its cut-off up, and so trace the Lorenz curve.

    See Also
    --------
    calibration_table : Compares predicted and observed rates by bin.
    stability_table : Measures drift, without labels.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(4000)
    >>> model = lrtc.LogisticModelTree().fit(X[:2000], y[:2000])
    >>> table = lrtc.validation_table(model, X[2000:], y[2000:]).set_index("leaf")
    >>> bool(table.loc["all", "auc_lower"] > 0.5)
    True
    >>> table = lrtc.validation_table(model, X[2000:], y[2000:], cutoffs=4)
    >>> table.query("leaf == 'all'")["flagged"].round(2).tolist()
    [0.25, 0.5, 0.75, 1.0]
    """
    check_confidence(confidence)
    of_rates = models_rates(model)
    cutoffs = None if cutoffs is None else _read_cutoffs(cutoffs, np.inf if of_rates else 1)
    make_rows = PartitionedRows if is_lazy(X) else _RowsInMemory
    rows = make_rows(model, TableRows(X, y, sample_weight), true_risk)
    classes = labels_of(model) if is_classifier(model) else []
    shown = shown_classes(classes, target)
    if of_rates:
        rates = rows.rate_tables(cutoffs)
        return rates.summary() if cutoffs is None else rates.at(cutoffs)
    if not classes:
        if cutoffs is not None:
            raise ValueError("cutoffs needs a classifier, or a regressor with a log link.")
        return rows.error_table()
    tables = []
    for k, lines in zip(shown, rows.class_tables(shown, cutoffs), strict=True):
        table = lines.summary(confidence) if cutoffs is None else lines.at(cutoffs, len(shown))
        table.insert(0, "class", classes[k])
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _read_cutoffs(cutoffs: Any, most: float) -> int | Floats:
    """Return how many cut-offs to choose, or the distinct given ones from the highest down."""
    if isinstance(cutoffs, numbers.Integral) and not isinstance(cutoffs, bool) and int(cutoffs) > 0:
        return int(cutoffs)
    values = np.asarray(cutoffs)
    are_numbers = values.ndim <= 1 and values.dtype.kind in ("fiu" if values.ndim else "f")
    if not (are_numbers and values.size and ((values >= 0) & (values <= most)).all()):
        raise ValueError(
            "cutoffs must be a number of cut-offs, such as 10, or probabilities, such as "
            f"[0.1, 0.25], not {cutoffs!r:.80}."
        )
    return np.unique(values.astype(np.float64))[::-1]


class _RowsInMemory:
    """The methods of ``PartitionedRows``, for a table in memory."""

    def __init__(self, model: BaseEstimator, rows: TableRows, true_risk: bool) -> None:
        self._scored = score_rows(model, rows.X, rows.y, rows.sample_weight, true_risk)

    def error_table(self) -> pd.DataFrame:
        return error_table(self._scored)

    def rate_tables(self, _: Any) -> RateTables:
        return RateTables.of(self._scored.outcomes, self._scored.ends, self._scored.nodes)

    def class_tables(self, shown: list[int], _: Any) -> Iterator[ClassTables]:
        return (ClassTables.of(self._scored, k) for k in shown)

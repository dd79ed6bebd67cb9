"""Predicts and scores a Dask collection, a partition at a time.

The estimators decorate their prediction methods with ``also_lazy``, and ``score`` calls
``score_partitions``.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.metrics import accuracy_score, mean_squared_error

from .._data.tables import Source, check_columns, is_lazy
from .._data.targets import as_vector, checked_weights
from .._model.fitted import FittedModel, fitted_tree
from .._typing import Floats
from .partitions import (
    Partitions,
    TableRows,
    check_table,
    partitions_as_declared,
    without_zero_weights,
)

_Method = TypeVar("_Method", bound=Callable[..., Any])


def also_lazy(method: _Method) -> _Method:
    """Let a prediction method take a Dask collection, and return a lazy Dask array for it."""

    @wraps(method)
    def either(self: FittedModel, X: Any) -> Any:
        return _PartitionScorer(self, method.__name__).lazily(X) if is_lazy(X) else method(self, X)

    return either  # type: ignore[return-value]


class _PartitionScorer:
    """Calls one prediction method of a model on each partition."""

    def __init__(self, model: FittedModel, method: str) -> None:
        self.model, self.method = for_workers(model), method
        self.empty = _no_results(model, method)

    def __call__(self, X: Any) -> np.ndarray:
        return getattr(self.model, self.method)(X) if len(X) else self.empty

    def lazily(self, X: Any) -> Any:
        """Return a Dask array of the results, with a chunk for each partition of X."""
        check_table(X)
        check_lazy_columns(self.model, X)
        if hasattr(X, "map_partitions"):
            with partitions_as_declared():
                return X.map_partitions(self, meta=self.empty)
        X, width = X.rechunk({1: -1}), self.empty.shape[1:]
        shape = {"chunks": (X.chunks[0], width)} if width else {"drop_axis": 1}
        return X.map_blocks(self, meta=self.empty, dtype=self.empty.dtype, **shape)


def for_workers(model: FittedModel) -> FittedModel:
    """Return a copy of a fitted model that uses one thread, since Dask runs a task on each core."""
    fitted_tree(model)
    own = copy.copy(model)
    own.n_jobs = 1
    return own


def check_lazy_columns(model: FittedModel, X: Any) -> None:
    """Refuse a collection whose columns are not the model's, before any partition is read."""
    import pandas as pd

    row, encoding = np.zeros((1, X.shape[1])), model.encoding_
    source = Source(pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row)
    check_columns(
        encoding.features_of(source), encoding.names, encoding.n_features, type(model).__name__
    )


def _no_results(model: FittedModel, method: str) -> np.ndarray:
    """Return an empty array with the type and the width of a method's result."""
    classes, n_outputs = getattr(model, "classes_", None), len(model.tree_.class_offset)
    if method == "apply":
        return np.empty(0, np.intp)
    if classes is not None and method != "decision_function":
        return classes[:0] if method == "predict" else np.empty((0, len(classes)))
    return np.empty((0, n_outputs) if n_outputs > 1 else 0)


def score_partitions(model: FittedModel, rows: TableRows) -> float:
    """Return the accuracy of a classifier, or the R squared of a regressor, in one pass."""
    partitions, own = Partitions(rows), for_workers(model)
    check_lazy_columns(model, rows.X)
    weight, *means = np.transpose(partitions.total("the score", _means, own))
    if hasattr(model, "classes_"):
        return float(np.average(means[0], weights=weight))
    error, variance, centre = means
    variance = variance + _about_their_mean(centre, weight)[1] ** 2
    errors, scatter = weight @ error, weight @ variance
    return float(1 - errors / scatter if scatter > 0 else errors == 0)


def _means(given: TableRows, _: int, model: Any) -> list[tuple[float, ...]] | None:
    """Return a list of one tuple for a partition, so that adding the lists joins them.

    It holds the weight and the accuracy; or the weight, the squared error, and y's variance and
    mean.
    """
    if (rows := without_zero_weights(given)) is None:
        return None
    predicted, weights = model.predict(rows.X), checked_weights(rows.sample_weight, len(rows.X))
    weights = np.ones(len(predicted)) if weights is None else weights
    y, total = as_vector(rows.y, len(predicted), "y"), weights.sum()
    if hasattr(model, "classes_"):
        return [(total, accuracy_score(y, predicted, sample_weight=weights))]
    error = mean_squared_error(y, predicted, sample_weight=weights)
    centre, deviations = _about_their_mean(y.astype(np.float64), weights)
    return [(total, error, weights @ deviations**2 / total, centre)]


def _about_their_mean(values: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the mean and the deviations, which are exactly zero if the values are equal."""
    centre = values[0] + np.average(values - values[0], weights=weights)
    return centre, values - centre

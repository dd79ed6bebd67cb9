"""Define what the classifiers and the regressors predict.

The compiled predictor in ``_model`` does the work. ``also_lazy`` lets a method take a Dask
collection.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._data.tables import is_lazy
from .._distributed.partitions import TableRows
from .._distributed.predicting import also_lazy, score_partitions
from .._model.fitted import FittedModel
from .._model.prediction import predict
from .._model.scorer import Output
from .._typing import Floats, Table
from .base import BaseTree


class _DaskScoreMixin:
    """Extends scikit-learn's ``score`` to Dask collections. It must come before their mixins."""

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy of a classifier, or the R squared of a regressor.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows. They may be a Dask collection, with the other arguments partitioned alike.
        y : array-like of shape (n_samples,)
            Their true classes or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The score. Higher is better, and 1 is perfect.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(2000)
        >>> model = lrtc.LogisticModelTree().fit(X[:1000], y[:1000])
        >>> model.score(X[1000:], y[1000:]) > 0.7
        True
        """
        if is_lazy(X):
            return score_partitions(cast(FittedModel, self), TableRows(X, y, sample_weight))
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class TreeClassifier(_DaskScoreMixin, ClassifierMixin, BaseTree):
    """The base class of the three classifiers."""

    @also_lazy
    def decision_function(self, X: Table) -> Floats:
        """Compute the logit of the second class, or a logit per class for more than two.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The logits. Their logistic function gives ``predict_proba``, or their softmax if there
            are more than two classes.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> bool(((model.decision_function(X) > 0) == (model.predict(X) == "default")).all())
        True
        """
        return self._scores(X)

    @also_lazy
    def predict_proba(self, X: Table) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of ``classes_``. Each row sums to 1.

        Examples
        --------
        >>> import lrtc
        >>> model = lrtc.MultiwayLogisticTree(smoothing=0).fit([["a"]] * 4, [0, 1, 1, 1])
        >>> model.predict_proba([["a"]]).round(2).tolist()
        [[0.25, 0.75]]
        """
        probabilities = predict(self, X, Output.PROBABILITIES)
        return probabilities if len(self.classes_) > 1 else np.ones((len(probabilities), 1))

    @also_lazy
    def predict_log_proba(self, X: Table) -> Floats:
        """Estimate the logarithm of each class's probability.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The natural logarithm of ``predict_proba``.

        Examples
        --------
        >>> import lrtc
        >>> model = lrtc.MultiwayLogisticTree(smoothing=0).fit([["a"]] * 4, [0, 1, 1, 1])
        >>> model.predict_log_proba([["a"]]).round(2).tolist()
        [[-1.39, -0.29]]
        """
        return np.log(self.predict_proba(X))

    @also_lazy
    def predict(self, X: Table) -> np.ndarray:
        """Predict the most probable class, or the first of them on a tie.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of ``classes_`` for each row.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.load_watermelon("en")
        >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
        >>> model.predict(X.iloc[[0, 16]]).tolist()
        ['yes', 'no']
        """
        probabilities = self.predict_proba(X)
        if len(self.classes_) == 2:  # argmax is slow along so short an axis
            return self.classes_.take(probabilities[:, 1] > probabilities[:, 0])
        return self.classes_.take(probabilities.argmax(axis=1))


class TreeRegressor(_DaskScoreMixin, RegressorMixin, BaseTree):
    """The base class of the two regressors."""

    @also_lazy
    def predict(self, X: Table) -> Floats:
        """Predict each row's value.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, in the units of the target.

        Examples
        --------
        >>> import lrtc
        >>> model = lrtc.LinearModelTree().fit([[x] for x in range(50)], range(0, 100, 2))
        >>> model.predict([[10], [30.5]]).round().tolist()
        [20.0, 61.0]
        """
        scores = self._scores(X)
        return self.tree_.family.mean(scores)

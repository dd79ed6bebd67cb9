"""What the five estimators share."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._config.params import Rule, check_params
from .._config.settings import resolve
from .._data.encoding import Encoding
from .._data.tables import is_lazy, refuse_lazy
from .._distributed.fitting import fit_partitions
from .._distributed.predicting import also_lazy
from .._growth.fitting import fit_table
from .._growth.split_rule import SplitRule
from .._growth.summarising import summarise
from .._model.fitted import FittedModel, fitted_tree, with_twins_of
from .._model.prediction import predict
from .._model.scorer import Output
from .._native.threads import team_for
from .._typing import Floats, Ints, Table
from .attributes import AttributesMixin
from .reading import ReadingMixin
from .refitting import RefittingMixin
from .shipping import ShippingMixin

Self = TypeVar("Self", bound="BaseTree")


class BaseTree(AttributesMixin, ReadingMixin, RefittingMixin, ShippingMixin, FittedModel):
    _own_rules: ClassVar[dict[str, Rule]]
    _fits_partitions: ClassVar[bool] = False
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _keep_params(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()``."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self: Self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the tree and fit its leaves.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Text and category columns are used as they are. NaN and None are missing values.
            A pandas or polars DataFrame or an Arrow table gives the features their names. The model
            trees also take a Dask DataFrame or array, with the other arguments partitioned alike.
        y : array-like of shape (n_samples,)
            Each row's class, or its number for a regressor.
        sample_weight : array-like of shape (n_samples,), default=None
            Read as ``weight_kind`` says. Rows of weight zero are dropped.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value, such as a customer's, are not taken as independent. As far as
            they are alike, curves, changes and splits need more evidence. If folds are used, a
            group stays in one of them. See :doc:`/dependence`.

        Returns
        -------
        estimator
            This estimator, fitted.

        Raises
        ------
        ValueError
            If the data, a parameter or a combination of parameters cannot work. It says why.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> customer = [row // 2 for row in range(1000)]
        >>> lrtc.LogisticModelTree().fit(X, y, groups=customer).folds_.kind
        'groups'
        """
        check_params(self, self._own_rules)
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        settings, classify = resolve(vars(self)), isinstance(self, ClassifierMixin)
        if is_lazy(X) and not self._fits_partitions:
            raise TypeError(
                f"{type(self).__name__} cannot fit a Dask collection, since it needs all rows at "
                "every node. Use LogisticModelTree or LinearModelTree, or pass a sample in memory."
            )
        run = fit_partitions if is_lazy(X) else fit_table
        with team_for(settings.n_jobs, X):
            fit = run(settings, classify, self._split_rule, X, y, sample_weight, groups)
            self.summary_ = summarise(fit.data, fit.y, fit.tree, settings, fit.orders, fit.counts)
        self.tree_, self.pruning_ = fit.tree, fit.pruning
        self.encoding_, self.folds_ = with_twins_of(fit.tree, fit.data.encoding), fit.folds
        if fit.data.family.classes is not None:
            self.classes_ = fit.data.family.classes
        return self

    @also_lazy
    def apply(self, X: Table) -> Ints:
        """Find the node at which each row ends.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of int of shape (n_samples,)
            The index of a leaf, or of a multiway node that has no branch for the row's value.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.apply(X[:2].assign(age=[25, 60])).tolist()
        [1, 2]
        """
        return predict(self, X, Output.NODES).astype(np.intp)

    def decision_path(self, X: Table) -> sparse.csr_matrix:
        """Find the nodes that each row passes.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that ``fit`` saw.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_samples, n_nodes)
            It has a 1 for each node from the root to that of ``apply``.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.decision_path(X[:2].assign(age=[25, 60])).toarray().tolist()
        [[1, 1, 0], [1, 0, 1]]
        """
        refuse_lazy(X)
        ends, end_of_row = np.unique(self.apply(X), return_inverse=True)
        steps = [ends]
        while steps[-1].max() > 0:
            steps.append(np.where(steps[-1] > 0, self.tree_.parent[steps[-1]], -1))
        paths = np.column_stack(steps[::-1])
        nodes = paths[paths >= 0]
        starts = np.concatenate([[0], (paths >= 0).sum(axis=1).cumsum()])
        shape = (len(ends), self.tree_.n_nodes)
        return sparse.csr_matrix((np.ones_like(nodes), nodes, starts), shape)[end_of_row]

    def get_n_leaves(self) -> int:
        """Count the leaves.

        Returns
        -------
        int
            It is 1 for a tree without splits.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return len(fitted_tree(self).leaf_nodes)

    def get_n_coefficients(self) -> int:
        """Count the coefficients that a reader needs to recompute any prediction.

        Returns
        -------
        int
            The non-zero ones of the base and of all changes, or else of all equations, for each
            class and with intercepts. In a base or a change, a coefficient that several levels
            share counts once. Thresholds and knots are not counted.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> lrtc.LogisticModelTree(max_coefficients=8).fit(X, y).get_n_coefficients() <= 8
        True
        """
        return fitted_tree(self).n_coefficients

    def get_depth(self) -> int:
        """Count the splits on the longest way to a leaf.

        Returns
        -------
        int
            It is 0 for a single leaf.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.get_depth()
        1
        """
        return int(fitted_tree(self).depth.max())

    def _scores(self, X: Table) -> Floats:
        scores = predict(self, X, Output.SCORES)
        return scores[:, 0] if scores.shape[1] == 1 else scores

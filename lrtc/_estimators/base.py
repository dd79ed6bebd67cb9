"""Define what the five estimators share: ``fit``, ``refit``, the routing of rows, and pickling.

These methods check their arguments and store the results. ``_growth`` fits a table in memory,
``_distributed`` fits a Dask collection, and ``_refit`` estimates a finished tree again.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags

from .._config.params import Rule, check_params
from .._config.settings import resolve
from .._data.encoding import Encoding
from .._data.tables import is_lazy, refuse_lazy
from .._distributed.fitting import fit_partitions, partitions_to_refit
from .._distributed.partitions import TableRows
from .._distributed.predicting import also_lazy
from .._growth.fitting import fit_table, warn_of_unconverged_leaves
from .._growth.split_rule import SplitRule
from .._growth.summarising import summarise
from .._model.fitted import ESTIMATORS, FittedModel, fitted_tree, with_twins_of
from .._model.prediction import predict
from .._model.records import Summary
from .._model.scorer import Output
from .._native.threads import team_for
from .._refit.new_rows import new_rows
from .._refit.refitting import RefitTable, refit_tree
from .._training.signs import level_orders
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints, Table
from .attributes import AttributesMixin
from .reading import ReadingMixin

Self = TypeVar("Self", bound="BaseTree")


class BaseTree(AttributesMixin, ReadingMixin, FittedModel):
    """The base class of the five estimators.

    A subclass defines ``__init__``, ``_split_rule`` and ``_own_rules``, which holds the checks of
    those parameters whose allowed values differ between the estimators.
    """

    _own_rules: ClassVar[dict[str, Rule]]
    _fits_partitions: ClassVar[bool] = False  # whether fit takes a Dask collection
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__name__ in ESTIMATORS and cls.__module__.startswith("lrtc._"):
            cls.__module__ = "lrtc"  # pickles hold this name, so private modules may move

    def _store_params(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        """Return the class that proposes splits, once the columns of X have been read."""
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
            The training rows. Pass text and category columns as they are, and NaN or None for a
            missing value. The columns of a pandas or polars DataFrame, or of an Arrow table, give
            the features their names. ``LogisticModelTree`` and ``LinearModelTree`` also take a Dask
            DataFrame or array. The other arguments must then have the same partitions.
        y : array-like of shape (n_samples,)
            Each row's class, or its number for a regressor.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. ``weight_kind`` says whether the weights are counts of rows.
            Rows of weight zero are left out.
        groups : array-like of shape (n_samples,), default=None
            A label, such as a customer number, for rows that belong together. The more alike the
            rows of a group are, the more evidence a curve or a split needs. If the fit uses folds,
            each group stays in one fold. See :doc:`/data`.

        Returns
        -------
        estimator
            This estimator, fitted.

        Raises
        ------
        ValueError
            If the data or the parameters cannot work. The message says why.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> customer = [row // 2 for row in range(1000)]
        >>> lrtc.LogisticModelTree().fit(X, y, groups=customer).folds_.kind
        'groups'
        """
        self._check_fit_arguments(X, y)
        settings = resolve(vars(self))
        classify = isinstance(self, ClassifierMixin)

        # Read the table, grow and prune the tree, and summarise the rows for its readers.
        fit_rows = fit_partitions if is_lazy(X) else fit_table
        with team_for(settings.n_jobs, X):
            fit = fit_rows(settings, classify, self._split_rule, X, y, sample_weight, groups)
            summary = summarise(fit.data, fit.y, fit.tree, settings, fit.signs, fit.counts)
        assert summary.record is not None
        record = summary.record._replace(level_orders=level_orders(fit.data.encoding, X))

        # Store the results last, so that a failed fit leaves an earlier model as it was.
        self.encoding_ = with_twins_of(fit.tree, fit.data.encoding)
        self.tree_ = fit.tree
        self.summary_ = replace(summary, record=record)
        self.pruning_ = fit.pruning
        self.folds_ = fit.folds
        if fit.data.family.classes is not None:
            self.classes_ = fit.data.family.classes
        return self

    def _check_fit_arguments(self, X: Table, y: Any) -> None:
        """Refuse what cannot work, before any row is read."""
        check_params(self, self._own_rules)
        name = type(self).__name__
        if y is None:  # scikit-learn's checks ask for these words
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if is_lazy(X) and not self._fits_partitions:
            raise TypeError(
                f"{name} cannot fit a Dask collection, since it needs all rows at every node. "
                "Use LogisticModelTree or LinearModelTree, or pass a sample in memory."
            )

    def refit(
        self: Self, X: Table, y: Any, sample_weight: Any = None, parts: str = "equations"
    ) -> Self:
        """Make a new model with the same splits and terms, re-estimated on other rows.

        Use this when a model is in use and the population has changed. The model on which you call
        it stays as it is.

        Each leaf then predicts, on average, the rate or mean that it has in the new rows. This
        needs 30 rows in the leaf, and 10 of each class, and it gives way to ``coef_signs`` and
        ``class_weight``. Every other coefficient moves from its old value only as far as the new
        rows show a change. Levels that shared a coefficient still share it.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The new rows. They may be a Dask collection, with the other arguments partitioned alike.
        y : array-like of shape (n_samples,)
            Their classes or numbers. Some of ``classes_`` may be absent, but no class may be new.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, as in ``fit``.
        parts : {"equations", "intercepts"}, default="equations"
            What to estimate again. "equations" means all coefficients. "intercepts" only
            recalibrates, so the rows within each leaf keep their order.

        Returns
        -------
        estimator
            The new model. Its counts, rates and reasons describe the new rows.

        Examples
        --------
        >>> import lrtc
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> model = lrtc.LogisticModelTree(max_depth=0).fit(X[:300], y[:300])
        >>> later = model.refit(X[300:], y[300:], parts="intercepts")
        >>> print(f"{later.predict_proba(X[300:])[:, 1].mean():.3f} {y[300:].mean():.3f}")
        0.755 0.755
        """
        tree, record = fitted_tree(self), self.summary_.record
        if not isinstance(parts, str) or parts not in ("equations", "intercepts"):
            raise ValueError(f"parts must be 'equations' or 'intercepts', not {parts!r}.")
        if record is None and getattr(self, "coef_signs", None) is not None:
            raise ValueError(
                "This model was saved by a version that held coef_signs only within each leaf, so "
                "refit cannot keep them. Fit it again."
            )

        new = clone(self)
        orders = record.orders if record else ()  # the signs that the new model must keep
        with team_for(self.n_jobs, X):
            table, data, y = _rows_to_refit(self, TableRows(X, y, sample_weight))
            new.tree_, statistics = refit_tree(tree, table, orders, parts == "equations")
            summary = summarise(data, y, new.tree_, resolve(vars(self)), orders, statistics.counts)

        new.encoding_ = self.encoding_
        new.summary_ = _merge_summaries(self.summary_, summary)
        new.pruning_ = self.pruning_
        new.folds_ = self.folds_
        if hasattr(self, "classes_"):
            new.classes_ = self.classes_.copy()
        warn_of_unconverged_leaves(new.tree_, "its passes over the rows")
        return new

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
            The index of each row's leaf. In a multiway tree, a row ends at an inner node if that
            node has no branch for its value.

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
            A row has a 1 for each node on its way, from the root to the node of ``apply``.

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
        # Walk up from each distinct end to the root. Shorter paths are padded with -1.
        steps = [ends]
        while steps[-1].max() > 0:
            steps.append(np.where(steps[-1] > 0, self.tree_.parent[steps[-1]], -1))
        paths = np.column_stack(steps[::-1])
        nodes = paths[paths >= 0]
        starts = np.concatenate([[0], (paths >= 0).sum(axis=1).cumsum()])
        shape = (len(ends), self.tree_.n_nodes)
        return sparse.csr_matrix((np.ones_like(nodes), nodes, starts), shape)[end_of_row]

    def _scores(self, X: Table) -> Floats:
        """Return the leaves' linear scores, of shape (n_samples,) or (n_samples, n_classes)."""
        scores = predict(self, X, Output.SCORES)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def __getstate__(self) -> dict[str, Any]:
        from .._storage.pickles import pickled_state

        return pickled_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .._storage.pickles import unpickle

        unpickle(self, state)


def _rows_to_refit(model: FittedModel, rows: TableRows) -> tuple[RefitTable, TrainingSet, Any]:
    """Return what sums over the new rows, then those rows or a sample of them, and their target."""
    if is_lazy(rows.X):
        return partitions_to_refit(model, rows)
    data = new_rows(model, rows.X, rows.y, rows.sample_weight)
    return RefitTable(model.tree_, data), data, rows.y


def _merge_summaries(old: Summary, new: Summary) -> Summary:
    """Return the new rows' summary, with the facts of the fit that chose the splits and terms."""
    if not (old.record and new.record):
        return replace(new, target=old.target)
    facts = ("gaps", "fingerprint", "weight_kind", "lasso", "level_orders")
    return Summary(old.target, new.record._replace(**{k: getattr(old.record, k) for k in facts}))

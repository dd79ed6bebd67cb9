"""The estimators' method for life after launch."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import clone

from .._config.settings import resolve
from .._data.tables import is_lazy
from .._distributed.fitting import partitions_to_refit
from .._distributed.partitions import Rows
from .._growth.fitting import warn_of_unconverged_leaves
from .._growth.summarising import summarise
from .._model.fitted import FittedModel, fitted_tree
from .._model.records import Summary
from .._native.threads import team_for
from .._refit.intake import new_rows
from .._refit.refitting import Summable, refitted
from .._training.training_set import TrainingSet
from .._typing import Table

Self = TypeVar("Self", bound="RefittingMixin")

_PARTS = ("equations", "intercepts")


class RefittingMixin(FittedModel):
    def refit(
        self: Self, X: Table, y: Any, sample_weight: Any = None, parts: str = "equations"
    ) -> Self:
        """Make a new model with the same splits and terms, re-estimated on other rows.

        Each leaf with 30 rows or more, and 10 of each class, then predicts its observed rate or
        mean, unless ``coef_signs`` or ``class_weight`` forbids. All else keeps its old value as far
        as the new rows show no drift. Levels that share a coefficient go on sharing it. This model
        is not changed.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The new rows. They may be a Dask collection, with the other arguments partitioned alike.
        y : array-like of shape (n_samples,)
            Their target. It may lack some of ``classes_``, and holds no others.
        sample_weight : array-like of shape (n_samples,), default=None
            Read as ``weight_kind`` says.
        parts : {"equations", "intercepts"}, default="equations"
            "intercepts" only recalibrates, and keeps the ranking of the rows within each leaf.

        Returns
        -------
        estimator
            Its counts, rates and reasons describe the new rows.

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
        if not isinstance(parts, str) or parts not in _PARTS:
            raise ValueError(f"parts must be 'equations' or 'intercepts', not {parts!r}.")
        if record is None and getattr(self, "coef_signs", None) is not None:
            raise ValueError(
                "This model was saved by a version that held coef_signs only within each leaf, so "
                "refit cannot keep them. Fit it again."
            )
        new, orders = clone(self), record.orders if record else ()
        with team_for(self.n_jobs, X):
            table, data, y = _summable(self, Rows(X, y, sample_weight))
            new.tree_, census = refitted(tree, table, orders, parts == "equations")
            summary = summarise(data, y, new.tree_, resolve(vars(self)), orders, census.counts)
        new.summary_, new.encoding_ = _continued(self.summary_, summary), self.encoding_
        new.pruning_, new.folds_ = self.pruning_, self.folds_
        if hasattr(self, "classes_"):
            new.classes_ = self.classes_.copy()
        warn_of_unconverged_leaves(new.tree_, "its passes over the rows")
        return new


def _summable(model: FittedModel, rows: Rows) -> tuple[Summable, TrainingSet, Any]:
    """With the rows themselves, or a sample of them, and their target."""
    if is_lazy(rows.X):
        return partitions_to_refit(model, rows)
    data = new_rows(model, rows.X, rows.y, rows.sample_weight)
    return Summable(model.tree_, data), data, rows.y


def _continued(old: Summary, new: Summary) -> Summary:
    """What shaped the splits and terms is still the first fit."""
    if not (old.record and new.record):
        return replace(new, target=old.target)
    facts = ("gaps", "fingerprint", "weight_kind", "lasso")
    return Summary(old.target, new.record._replace(**{k: getattr(old.record, k) for k in facts}))

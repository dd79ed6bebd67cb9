"""Defines ``resample``, which refits a model's settings on half-samples of its rows.

``_growth/halves.py`` draws and fits the halves, and ``_uncertainty`` reads the results.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags

from .._config.limits import MAX_RESAMPLES, check_limit
from .._config.settings import resolve
from .._config.warning import warn_caller
from .._data.tables import refuse_lazy
from .._data.targets import checked_weights
from .._explain.training_rows import are_training_rows
from .._explain.wording import check_count
from .._growth.halves import Half, HalfSamples
from .._model.fitted import FittedModel, check_estimator_type
from .._model.pipelines import Unwrapped, unwrap
from .._model.view import View
from .._native.team import map_calls
from .._native.threads import team_for
from .._typing import Floats, Table
from .._uncertainty.performance import measures, performance_table
from .._uncertainty.refits import Refit, Refits, RowSample
from .._uncertainty.resamples import Resamples
from .._validation.outcomes import Outcomes, read_observed, score_rows, without_class_weights

_SECONDS_WITHOUT_A_BAR = 3
_WORK_PER_CELL = 1e3
_FEWEST_UNITS = 4


def resample(
    model: FittedModel,
    X: Table,
    y: Any,
    n_resamples: int = 100,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Resamples:
    """Refit a model on random halves of its rows, to find out how sure it is.

    Each refit repeats the whole method, with its choice of terms, curves and splits. The result
    gives intervals for predictions and effects, says which splits recur, and measures the model
    without a test set. Pass it as ``resamples`` to ``plot_effects``, ``plot_tree`` or ``report``.

    The refits use the model's ``n_jobs`` and ``random_state``, and the result does not depend on
    the first. A run of more than a few seconds shows a progress bar. See :doc:`/uncertainty`.

    Parameters
    ----------
    model : estimator
        An lrtc estimator, or a fitted Pipeline or search that ends in one. If it is not fitted to
        these rows, a copy is. The steps of a Pipeline stay as they are. If one of them learns from
        ``y``, they are fitted again in each half for ``performance``.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Their classes or numbers.
    n_resamples : int, default=100
        The number of refits. They come in pairs, so an odd number is rounded up.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts, as in ``fit``.
    groups : array-like of shape (n_samples,), default=None
        A label for rows that belong together, as in ``fit``. Each group stays in one half. So do
        any copies, units or runs of rows that the fit finds by itself.

    Returns
    -------
    Resamples
        It has the methods ``interval`` and ``effect``, and the tables ``stability`` and
        ``performance``.

    See Also
    --------
    plot_effects : Draws the intervals as bands.
    validation_table : Measures a model on a test set.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> lrtc.resample(model, X, y, 20).interval(X[:3]).shape
    (3, 2)
    """
    check_count(n_resamples, "n_resamples", 2)
    check_limit(n_resamples, MAX_RESAMPLES, "refits")
    refuse_lazy(X)
    found = unwrap(model)
    check_estimator_type(found.model, "resample")
    table = found.transform(X), y, sample_weight, groups
    tree: Any = _fitted_to(found, *table)
    settings = resolve(vars(tree))
    with team_for(settings.n_jobs, None), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about models that the user never sees
        halves = HalfSamples(settings, is_classifier(tree), tree._split_rule, *table)
        if halves.n_units < _FEWEST_UNITS:
            raise ValueError(
                f"resample needs {_FEWEST_UNITS} independent rows or groups, not {halves.n_units}."
            )
        scorer = _HeldOutScorer(tree, halves, *table[:3])
        if _learns_from_target(found):
            scorer.refit_pipeline = _PipelineRefit(found, X, y, sample_weight)
        results = _refit_pairs(halves, scorer, -(-n_resamples // 2))

    data, whole = halves.data, Refit(tree.tree_, tree.encoding_)
    sample = RowSample.of(whole, data.cells.matrix, data.weights_of(data.rows))
    refits = Refits(whole, [refit for refit, _ in results], sample, halves.n_units)
    training = scorer.measure(whole, Half(data.rows))
    performance = performance_table([each for _, each in results], training, refits.quantile(0.95))
    return Resamples(found._replace(model=tree), refits, performance)


def _fitted_to(found: Unwrapped, X: Table, y: Any, sample_weight: Any, groups: Any) -> FittedModel:
    """Return the model if these are its training rows, and else a copy that is fitted to them."""
    model = found.model
    if hasattr(model, "tree_"):
        view = View(model)
        matrix = view.encoding.transform(X, type(model).__name__)
        observed = read_observed(y, matrix.shape[0], view.classes)
        weights = checked_weights(sample_weight, len(observed))
        # A step such as TargetEncoder gives the training rows other values than it did in the fit.
        if _learns_from_target(found) or are_training_rows(view, matrix, observed, weights):
            return model
        warn_caller(
            "These are not the model's training rows, so a copy was fitted to them. The results "
            "describe that copy, which is their attribute model."
        )
    return clone(model).fit(X, y, sample_weight, groups)


def _refit_pairs(
    halves: HalfSamples, scorer: _HeldOutScorer, n_pairs: int
) -> list[tuple[Refit, dict[str, float]]]:
    """Fit each half of each pair, and measure it on the other."""
    from tqdm.auto import tqdm

    def refit_pair(index: int) -> list[tuple[Refit, dict[str, float]]]:
        pair, results = halves.pair(index), []
        for own, other in (pair, pair[::-1]):
            fit = halves.fit(own)
            refit = Refit(fit.tree, fit.data.encoding)
            results.append((refit, scorer.measure(refit, other, own)))
            bar.update()
        return results

    work = _WORK_PER_CELL * halves.data.cells.matrix.size
    with tqdm(
        desc="Refitting", total=2 * n_pairs, delay=_SECONDS_WITHOUT_A_BAR, leave=False
    ) as bar:
        pairs = map_calls(refit_pair, range(n_pairs), lambda _: work)
    return [result for pair in pairs for result in pair]


class _HeldOutScorer:
    """Measures a refit on some of the training rows."""

    refit_pipeline: _PipelineRefit | None = None

    def __init__(
        self, model: FittedModel, halves: HalfSamples, X: Table, y: Any, sample_weight: Any
    ) -> None:
        self._view, self._halves = View(model), halves
        self._outcomes = score_rows(model, X, y, sample_weight).outcomes
        self._offset = None
        encoding = model.encoding_
        if encoding.offsets.roles and not self._outcomes.rated:
            self._offset = encoding.offsets.of_matrix(encoding.read(X), encoding.labels).offset

    def measure(self, refit: Refit, half: Half, trained_on: Half | None = None) -> dict[str, float]:
        """Return the metrics of a refit, which was ``trained_on`` other rows or on all of them."""
        positions = self._halves.positions
        outcomes = self._outcomes.take(positions[half.rows], half.shares)
        if self.refit_pipeline and trained_on:
            fitted = positions[trained_on.rows], trained_on.shares
            outcomes = self.refit_pipeline.scored(outcomes, positions[half.rows], *fitted)
        else:
            scores = refit.scores(self._halves.data.cells.matrix[half.rows])
            if self._offset is not None:
                scores += self._offset[positions[half.rows], None]
            means = refit.tree.family.mean(scores)
            outcomes = outcomes._replace(predicted=means if outcomes.classes else means[:, 0])
        return measures(without_class_weights(self._view, outcomes))


def _learns_from_target(found: Unwrapped) -> bool:
    """Tell whether a step before the tree, or a part of such a step, is fitted with y."""
    parts = [part for step in found.steps for part in step.get_params(deep=True).values()]
    estimators = (part for part in parts if hasattr(part, "fit") and not isinstance(part, type))
    return any(
        get_tags(part).target_tags.required or hasattr(part, "get_support") for part in estimators
    )


class _PipelineRefit:
    """Fits a whole Pipeline to a half. Its fitted steps have seen the other half's outcomes."""

    def __init__(self, found: Unwrapped, X: Table, y: Any, sample_weight: Any) -> None:
        self._found, self._X, self._y = found, X, np.asarray(y)
        self._weights = checked_weights(sample_weight, len(self._y))

    def scored(
        self, outcomes: Outcomes, held: np.ndarray, rows: np.ndarray, shares: Floats | None
    ) -> Outcomes:
        """Return the outcomes of the ``held`` rows, as a fit to ``rows`` predicts them."""
        X, X_held, y = _safe_indexing(self._X, rows), _safe_indexing(self._X, held), self._y[rows]
        for step in map(clone, self._found.steps):
            X = step.fit_transform(X, y)
            X_held = step.transform(X_held)
        weights = None
        if self._weights is not None:
            weights = self._weights[rows] * (1 if shares is None else shares)
        model = clone(self._found.model).fit(X, y, weights)
        if not outcomes.classes:
            return outcomes.with_predictions(model.predict(X_held))
        predicted = np.zeros((len(held), len(outcomes.classes)))
        predicted[:, np.isin(outcomes.classes, model.classes_)] = model.predict_proba(X_held)
        return outcomes.with_predictions(predicted)

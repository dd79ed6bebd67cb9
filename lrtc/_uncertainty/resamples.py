"""Defines ``Resamples``, the result of ``resample``."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .._config.params import feature_indices
from .._explain.reader import Reader
from .._explain.text import headline
from .._model.fitted import FittedModel, are_alike
from .._model.pipelines import Unwrapped
from .._model.prediction import predict
from .._model.scorer import Output
from .._native.threads import team_for
from .._typing import Floats, Table
from .bands import effect_table
from .recurrence import Recurrence
from .refits import Refits, against_the_rest


class Resamples:
    """The refits of a model on half-samples, and what they show.

    ``resample`` makes it. See :doc:`/uncertainty`. It holds a few hundred of the training rows, to
    average effects over, so do not pickle it for others. No picture or report holds them.

    Attributes
    ----------
    model : estimator
        The tree that was fitted to all rows. The intervals are about it.
    performance : DataFrame of shape (n_metrics, 5)
        A line for each ``metric``. Its ``estimate`` is the mean of the refits on the halves that
        they did not see. That is slightly pessimistic, so the 95% interval from ``lower`` to
        ``upper`` reaches further on the better side. ``training`` is the model's flattering figure
        on its own rows. Probabilities are measured without any shift by ``class_weight``.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> resamples = lrtc.resample(lrtc.LogisticModelTree().fit(X, y), X, y, 10)
    >>> resamples.performance["metric"].tolist()
    ['accuracy', 'auc', 'log_loss', 'brier', 'calibration_slope', 'calibration_intercept']
    """

    def __init__(self, found: Unwrapped, refits: Refits, performance: pd.DataFrame) -> None:
        self.model, self.performance = found.model, performance
        self._found, self._refits = found, refits

    def __repr__(self) -> str:
        return f"{len(self._refits.halves)} refits of {headline(Reader(self.model))}"

    def interval(self, X: Table, confidence: float = 0.95, *, target: Any = None) -> Floats:
        """Give an interval for each row's true probability, mean or expected total.

        It says how far the model may be from the truth, and not how far one outcome may stray. It
        covers less for rows just beside a split, and where the rows held too little evidence for
        an effect to enter any fit.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, as the model or its Pipeline takes them.
        confidence : float, default=0.95
            The share of intervals that should hold the truth.
        target : class label, default=None
            The class whose probability is meant. None means the second of two. With more classes,
            it must be given.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends, on the scale of ``predict`` or of ``predict_proba``.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> (lower, upper), = lrtc.resample(model, X, y, 20).interval(X[:1])
        >>> bool(lower < model.predict_proba(X[:1])[0, 1] < upper)
        True
        """
        (reader, output), X = self._reader(target), self._found.transform(X)
        score = reader.sign * against_the_rest(predict(self.model, X, Output.SCORES), output)
        with team_for(self.model.n_jobs, X):
            matrix = reader.encoding.read(X)
            margin = self._refits.margin(lambda refit: refit.score_of(matrix, output), confidence)
        ends = np.column_stack([score - margin, score + margin])
        return expit(ends) if reader.classes else reader.family.mean(ends)

    def effect(self, feature: Any, confidence: float = 0.95, *, target: Any = None) -> pd.DataFrame:
        """Give a feature's effect in each segment, with intervals.

        The effects are those of ``plot_effects``. The intervals allow for the choice of the terms
        and of the segments. Each holds at one value, and not for a whole curve at once.

        Parameters
        ----------
        feature : str or int
            The feature's name or index.
        confidence : float, default=0.95
            The share of intervals that should hold the truth.
        target : class label, default=None
            The class whose log-odds are meant. None means the second of two. With more classes, it
            must be given, and the odds are against all the others.

        Returns
        -------
        DataFrame of shape (n_lines, n_columns)
            A line for each leaf, and each level or typical number that the leaf allows.

            - ``node``, ``segment`` and ``rows`` describe the leaf, and ``value`` is the feature's.
            - ``effect``, ``lower`` and ``upper`` are on the scale of the score. Two levels are
              compared with the first, a flag with 0, and a straight line with a round value. Curves
              and more levels are compared with their average.
            - ``difference``, with ``difference_lower`` and ``difference_upper``, is this effect
              less that in all other rows. The leaf surely differs only if this leaves out 0.
            - A classifier has the effect as an ``odds_ratio`` too, and a log link as a
              ``multiplier``, each with its two ends.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> resamples = lrtc.resample(lrtc.LogisticModelTree(max_depth=0), X, y, 20)
        >>> resamples.effect("housing")["value"].tolist()
        ['own', 'rent', 'with family']
        """
        reader, output = self._reader(target)
        encoding = reader.encoding
        (j,) = feature_indices([feature], encoding.names, encoding.n_features, "feature")
        if j in encoding.offsets.roles or encoding.levels[j] == ():
            raise ValueError(
                f"{encoding.labels[j]!r} is no feature of the model, so has no effect."
            )
        return effect_table(self._refits, reader, j, output, confidence)

    @cached_property
    def stability(self) -> pd.DataFrame:
        """How often the refits find each feature, bend and split.

        Each line has a ``kind``, a ``feature``, whether it is ``in_model``, and the ``share`` of
        the refits that have it. A refit has half of the rows, so a share of 0.5 is fair evidence.

        A split of the model has its ``node``, the ``segment`` that it divides, and its
        ``threshold``. Nine in ten of the refits that make it cut between ``threshold_lower`` and
        ``threshold_upper``. The features on which only refits split come last.

        Returns
        -------
        DataFrame of shape (n_lines, 9)
            The lines of the features, then those of the bends, and then those of the splits.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(2000)
        >>> table = lrtc.resample(lrtc.LogisticModelTree(), X, y, 10).stability
        >>> table.query("kind == 'feature' and feature == 'debt (%)'")["share"].item()
        1.0
        """
        return Recurrence(self._refits, Reader(self.model)).table()

    def _reader(self, target: Any) -> tuple[Reader, int]:
        """Return a reader of the model for this class, and the class's output."""
        reader = Reader(self.model, target=target)
        if reader.shows_all_classes:
            raise ValueError(f"The model has {len(reader.classes)} classes. Name one as target.")
        return reader, reader.positive if reader.n_outputs > 1 else 0


def refits_of(model: FittedModel, resamples: Any) -> Refits | None:
    """Check the argument ``resamples`` of a reader, and return its refits, if it was given."""
    if resamples is None:
        return None
    if not isinstance(resamples, Resamples):
        raise TypeError(
            f"resamples must be a result of resample, not a {type(resamples).__name__}."
        )
    if not are_alike(resamples.model, model):
        raise ValueError(
            "resamples belongs to another model. Call resample with this one and its training rows."
        )
    return resamples._refits

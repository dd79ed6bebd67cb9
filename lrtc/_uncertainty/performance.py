"""Estimates how well a model predicts new rows, from the halves that its refits did not see."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from .._typing import Floats
from .._validation.outcomes import Outcomes
from .._validation.rates import metrics_of

_CALIBRATION = ("calibration_slope", "calibration_intercept")
_LEFT_OUT = {"balanced_accuracy", "actual_over_expected"}
_RANGES: dict[str, tuple[float, float]] = {"auc": (0, 1), "accuracy": (0, 1), "gini": (-1, 1)}
_RANGES |= dict.fromkeys(["log_loss", "brier", "rmse", "mae", "deviance"], (0, np.inf))
_RANGES |= dict.fromkeys(["r2", "deviance_explained"], (-np.inf, 1))
_LEAST_PROBABILITY = 1e-12
_NEWTON_STEPS = 25


def measures(outcomes: Outcomes) -> dict[str, float]:
    """Return the metrics of some rows. More than two classes have no calibration line."""
    found = {name: value for name, value in metrics_of(outcomes).items() if name not in _LEFT_OUT}
    if len(outcomes.classes) > 2:
        return found
    return found | dict(zip(_CALIBRATION, _calibration(outcomes), strict=True))


def _calibration(outcomes: Outcomes) -> tuple[float, float]:
    """Return the slope of the outcome on the score, and the intercept if that slope is held at 1.

    They are 1 and 0 for a model that is calibrated. A constant score has no slope.
    """
    predicted, observed = outcomes.pair(1)
    weights = outcomes.weights
    if outcomes.rated:
        score, weights = np.log(predicted), weights * outcomes.rated.exposure
    elif outcomes.classes:
        score = logit(predicted.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    else:
        score = predicted

    def regress(design: Floats) -> Floats:
        """Return what the columns add to the score, by Newton's method."""
        coef = np.zeros(len(design))
        for _ in range(_NEWTON_STEPS):
            mean, variance = _mean_and_variance(outcomes, score + coef @ design)
            gradient = design @ (weights * (observed - mean))
            step = np.linalg.pinv(design * (weights * variance) @ design.T) @ gradient
            coef += (
                step / max(np.abs(step).max(), 1) if outcomes.classes or outcomes.rated else step
            )
            if step @ gradient <= 1e-8 * (weights @ (observed - mean) ** 2) / len(score):
                return coef
        return coef * np.nan  # as when the score separates the classes

    ones, spread = np.ones(len(score)), score.std()
    slope = np.nan
    if spread > 1e-9 * np.abs(score).max():
        slope = 1 + regress(np.stack([ones, (score - score.mean()) / spread]))[1] / spread
    return slope, regress(ones[None])[0]


def _mean_and_variance(outcomes: Outcomes, score: Floats) -> tuple[Floats, Floats | float]:
    if outcomes.rated:
        mean = outcomes.rated.family.mean(score)
        return mean, mean
    if outcomes.classes:
        mean = expit(score)
        return mean, mean * (1 - mean)
    return score, 1.0


def performance_table(
    held_out: list[dict[str, float]], training: dict[str, float], quantile: float
) -> pd.DataFrame:
    """Return the table of ``Resamples.performance``.

    ``held_out`` has the measures of each refit on its other half, and ``training`` those of the
    model on its own rows. ``quantile`` is the number of standard errors in a margin.
    """
    halves, own = pd.DataFrame(held_out), pd.Series(training)
    estimate = halves.mean()
    first, second = (halves[start::2].reset_index(drop=True) for start in (0, 1))
    # Two halves differ by twice the error of a mean over all rows. A calibration line compares the
    # rows of one half with the fit to the other, so it counts that difference twice.
    opposite = (((first - second) / 2) ** 2).mean() / np.where(own.index.isin(_CALIBRATION), 4, 1)
    margin = quantile * np.sqrt(opposite + ((first + second) / 2).var().fillna(0))
    # A fit to all rows is better than one to half. If the error from too few rows halves, as it
    # does in a regression, it lies a third of the way toward the figure of the training rows.
    full = estimate + (own - estimate).fillna(0) / 3
    least, most = np.transpose([_RANGES.get(name, (-np.inf, np.inf)) for name in own.index])
    columns = {
        "estimate": estimate,
        "lower": np.maximum(np.minimum(estimate, full) - margin, least),
        "upper": np.minimum(np.maximum(estimate, full) + margin, most),
        "training": own,
    }
    return pd.DataFrame(columns).rename_axis("metric").reset_index()

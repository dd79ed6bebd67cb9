"""Compute the metrics that the tables, the report and the command show.

The first functions take ``Outcomes`` and measure all rows together, for the report and the
command. The others take a tally, which may have been added up over the partitions of a Dask
collection, and measure each leaf. ``tables`` lays their results out.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from .._typing import Floats, Ints
from .outcomes import Outcomes, shown_classes
from .tallies import ErrorTally, ScoreTally

# With fewer rows in either class, the AUC is too far from normal to trust its interval.
_FEW_ROWS = 20
_ROUNDING = 1e-9
_EPSILON = float(np.finfo(float).eps)


def overall_metrics(outcomes: Outcomes) -> dict[str, float]:
    """Measure all rows together.

    A regressor gets ``rmse``, ``mae`` and ``r2``. A classifier gets ``accuracy``,
    ``balanced_accuracy``, ``auc``, ``log_loss`` and ``brier``. With more than two classes, each
    is taken against the rest: the AUC is their mean, and the Brier score is their sum, as in
    scikit-learn. A metric is NaN if the rows are too much alike to define it.
    """
    weights, root = outcomes.weights, np.zeros(len(outcomes.weights), np.intp)
    if not outcomes.classes:
        errors = regression_errors(ErrorTally.of_rows(root, *outcomes.pair(0), weights))
        return errors[["rmse", "mae", "r2"]].iloc[0].to_dict()
    aucs, brier = [], 0.0
    for k in shown_classes(outcomes.classes, None):
        tally = ScoreTally.of_rows(root, *outcomes.pair(k), weights, are_relative=False)
        brier += score_sums(tally)["brier"].item() / weights.sum()
        if tally.totals.all():
            aucs.append(area_under_curve(tally).item())
    is_right = outcomes.predicted.argmax(axis=1) == outcomes.observed
    _, recalls = group_means(outcomes.observed, weights, is_right)
    return {
        "accuracy": accuracy(outcomes),
        "balanced_accuracy": np.nanmean(recalls),
        "auc": float(np.mean(aucs)) if aucs else np.nan,
        "log_loss": log_loss(outcomes),
        "brier": brier,
    }


def accuracy(outcomes: Outcomes) -> float:
    """Return the share of rows whose most probable class is the observed one."""
    is_right = outcomes.predicted.argmax(axis=1) == outcomes.observed
    return np.average(is_right, weights=outcomes.weights)


def log_loss(outcomes: Outcomes, floor: float = _EPSILON) -> float:
    """Return the mean log loss. A probability below ``floor`` counts as ``floor``."""
    own = outcomes.predicted[np.arange(len(outcomes.observed)), outcomes.observed]
    return 0.0 - np.average(np.log(np.maximum(own, floor)), weights=outcomes.weights)  # never -0


def confusion_matrix(outcomes: Outcomes) -> Floats:
    """Sum the weights by observed class (rows) and by predicted class (columns)."""
    counts = np.zeros((len(outcomes.classes), len(outcomes.classes)))
    np.add.at(counts, (outcomes.observed, outcomes.predicted.argmax(axis=1)), outcomes.weights)
    return counts


def group_means(groups: Ints, weights: Floats, *columns: np.ndarray) -> list[np.ndarray]:
    """Return the weight of each group, and then each column's weighted mean in each group.

    The arguments have shape (n_samples,), and the results (groups.max() + 1,). The means of an
    empty group are NaN.
    """
    totals = np.bincount(groups, weights)
    divisor = np.where(totals > 0, totals, np.nan)
    return [totals, *(np.bincount(groups, weights * column) / divisor for column in columns)]


def regression_errors(tally: ErrorTally) -> pd.DataFrame:
    """Return a regressor's means, RMSE, MAE and R squared, indexed by leaf."""
    bias, absolute, squared = tally.errors / tally.weight
    varies = tally.scatter > 0
    columns = {
        "rows": tally.weight,
        "predicted": tally.mean - bias,
        "observed": tally.mean,
        "rmse": np.sqrt(squared),
        "mae": absolute,
        "r2": 1 - tally.errors[2] / np.where(varies, tally.scatter, np.nan),
        "note": np.where(varies, "", "one value"),
    }
    return pd.DataFrame(columns, tally.leaf)


def score_sums(tally: ScoreTally) -> pd.DataFrame:
    """Return the sums of the probabilities and of their squared errors, indexed by leaf."""
    (events, others), score = tally.weights, tally.score
    columns = {
        "predicted": tally.by_leaf((events + others) * score),
        "brier": tally.by_leaf(events * (1 - score) ** 2 + others * score**2),
    }
    return pd.DataFrame(columns, tally.leaves)


def check_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, float | np.floating) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")


def discrimination(tally: ScoreTally, sums: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """Return the event rates, AUC with its interval, Gini, KS and Brier score, indexed by leaf.

    ``sums`` are the ``score_sums`` of the same rows. A metric that needs both classes is NaN in
    a leaf that lacks one.
    """
    totals = tally.totals
    rows, has_both = totals.sum(axis=0), totals.all(axis=0)
    shares, cumulative = _class_shares(tally)
    auc, placements = _auc(tally, shares, cumulative)
    error, degrees, effective_rows = _delong_error(tally, auc, placements)
    # Near 1, an AUC's error is lopsided. On the logit scale it is closer to normal.
    quantile = stdtrit(degrees, (1 + confidence) / 2)
    margin = quantile * error / np.maximum(auc * (1 - auc), _EPSILON)
    ks, ks_entry = _first_maximum(tally, np.abs(cumulative[0] - cumulative[1]))
    ranking = {
        "auc": auc,
        "auc_standard_error": error,
        "auc_lower": expit(logit(auc) - margin),
        "auc_upper": expit(logit(auc) + margin),
        "gini": 2 * auc - 1,
        "ks": ks.clip(max=1),
        "ks_cutoff": tally.score[ks_entry],
    }
    is_small = effective_rows.min(axis=0) < _FEW_ROWS
    columns = {
        "rows": rows,
        "events": totals[0],
        "predicted": sums["predicted"].to_numpy() / rows,
        "observed": totals[0] / rows,
        **{name: np.where(has_both, values, np.nan) for name, values in ranking.items()},
        "brier": sums["brier"].to_numpy() / rows,
        "note": np.select([~has_both, is_small], ["one class", "few rows of a class"], ""),
    }
    return pd.DataFrame(columns, tally.leaves)


def area_under_curve(tally: ScoreTally) -> Floats:
    """Return each leaf's AUC."""
    return _auc(tally, *_class_shares(tally))[0]


def _class_shares(tally: ScoreTally) -> tuple[Floats, Floats]:
    """Return each entry's share of its class in its leaf, and the share that scores as high.

    Both have shape (2, n_entries), with the events first.
    """
    shares = tally.weights / tally.by_entry(np.where(tally.totals > 0, tally.totals, 1))
    cumulative = shares.cumsum(axis=1)
    cumulative -= tally.by_entry((cumulative - shares)[:, tally.starts])
    return shares, cumulative


def _auc(tally: ScoreTally, shares: Floats, cumulative: Floats) -> tuple[Floats, Floats]:
    """Return each leaf's AUC, and the placements, of shape (2, n_entries).

    A row's placement is the share of the other class against which it is ranked rightly, with
    half of the ties. The AUC is the mean placement of either class.
    """
    above = cumulative - shares / 2
    placements = np.stack([1 - above[1], above[0]])
    return tally.by_leaf(shares[0] * placements[0]).clip(0, 1), placements


def _delong_error(
    tally: ScoreTally, auc: Floats, placements: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each AUC's DeLong error, its degrees of freedom, and each class's effective rows.

    The variance of the AUC is the sum of the variances of the two mean placements. With a high
    AUC, a few badly ranked rows make up most of it. Satterthwaite's degrees of freedom, from the
    placements' fourth moments, allow for that.
    """
    deviations = (placements - tally.by_entry(auc)) ** 2
    scatter, squares = tally.by_leaf(tally.squares * deviations), tally.by_leaf(tally.squares)
    pairs = tally.totals**2 - squares  # n (n - 1) without weights
    variance = (scatter / np.where(pairs > _ROUNDING * squares, pairs, np.nan)).sum(axis=0)
    squares = np.where(squares > 0, squares, 1)
    rows = tally.totals**2 / squares
    spread = tally.by_leaf(tally.squares * deviations**2) / squares - (scatter / squares) ** 2
    doubt = (spread.clip(0) / rows.clip(1) ** 3).sum(axis=0)
    degrees = 2 * variance**2 / np.maximum(doubt, _EPSILON**2)
    return np.sqrt(variance), degrees.clip(1), rows


def _first_maximum(tally: ScoreTally, values: Floats) -> tuple[Floats, Ints]:
    """Return each leaf's largest value, and the first entry that reaches it within rounding."""
    largest = np.maximum.reduceat(values, tally.starts)
    entries = np.flatnonzero(values >= tally.by_entry(largest) - _ROUNDING)
    return largest, entries[entries.searchsorted(tally.starts)]


def cutoff_rates(tally: ScoreTally, cutoffs: Floats, leaves: Ints) -> pd.DataFrame:
    """Return what follows from flagging the rows whose probability is at least a cut-off.

    ``cutoffs`` descend. ``leaves`` ascend, and include those of the tally. The result has a
    line for each leaf and cut-off, and is indexed by leaf.
    """
    bands = tally.in_bands(cutoffs, leaves)[:2]
    hits, alarms = bands.cumsum(axis=2)[..., :-1].reshape(2, -1)
    misses, cleared = bands[..., ::-1].cumsum(axis=2)[..., -2::-1].reshape(2, -1)
    rows = hits + alarms + misses + cleared
    cutoff = np.tile(cutoffs, len(leaves))
    with np.errstate(divide="ignore", invalid="ignore"):  # a share of no rows is NaN
        precision, odds = hits / (hits + alarms), cutoff / (1 - cutoff)
        columns = {
            "cutoff": cutoff,
            "flagged": (hits + alarms) / rows,
            "true_positives": hits,
            "false_positives": alarms,
            "false_negatives": misses,
            "true_negatives": cleared,
            "sensitivity": hits / (hits + misses),
            "specificity": cleared / (alarms + cleared),
            "precision": precision,
            "rate_below": misses / (misses + cleared),
            "lift": precision * rows / (hits + misses),
            "net_benefit": (hits - np.where(alarms > 0, alarms * odds, 0)) / rows,
        }
    return pd.DataFrame(columns, leaves.repeat(len(cutoffs)))

"""Lay out the report's metrics, discrimination, cut-offs and stability.

``_validation`` computes the figures. This module chooses the lines, and names and explains them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from .._explain.reader import Reader
from .._explain.wording import count, largest, listing, percent
from .._plots.discrimination import DiscriminationCurves, RateCurves
from .._plots.style import MOST_CLASSES
from .._typing import Ints
from .._uncertainty.resamples import Resamples
from .._validation.metrics import confusion_matrix
from .._validation.outcomes import Outcomes, Scored
from .._validation.rates import RateTables, metrics_of
from .._validation.stability import LARGE, MODERATE, StabilityTables
from .._validation.tables import ALL, ClassTables, error_table
from .markup import element, folded, table
from .pictures import picture_html

_CONFIDENCE = 0.95
_N_CUTOFFS = 10
_MOST_FEATURES = 100
_MOST_BINS = 2_000
_MOST_DOUBTS = 20
_NAMES = {
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "ROC AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "deviance": "mean deviance",
    "deviance_explained": "deviance explained",
    "gini": "Gini",
    "actual_over_expected": "actual / expected",
}
_HEADINGS = _NAMES | {
    "auc": "AUC",
    "auc_lower": "AUC from",
    "auc_upper": "AUC to",
    "ks": "KS",
    "ks_cutoff": "at cut-off",
    "cutoff": "cut-off",
    "psi": "PSI",
    "psi_by_chance": "PSI by chance",
}


def scores(outcomes: Outcomes) -> dict[str, float]:
    """Return the metrics of all rows, under the names that the page shows."""
    return {_NAMES[name]: value for name, value in metrics_of(outcomes).items()}


def with_predictions(outcomes: Outcomes, predictions: Any) -> Outcomes:
    """Check the user's out-of-fold predictions, and put them in place of the model's own."""
    given = check_array(predictions, ensure_2d=False, dtype=np.float64, input_name="predictions")
    if given.shape != outcomes.predicted.shape:
        raise ValueError(
            f"predictions must have the shape {outcomes.predicted.shape}, not {given.shape}."
        )
    if outcomes.classes and (given.min() < 0 or not np.allclose(given.sum(axis=1), 1, atol=1e-4)):
        raise ValueError("predictions must be probabilities, with rows that sum to 1.")
    if outcomes.rated and (given[outcomes.weights > 0] <= 0).any():
        raise ValueError("predictions must be above 0, as those of this model are.")
    return outcomes.with_predictions(given)


def without_features(reader: Reader, outcomes: Outcomes) -> Outcomes:
    """Return the outcomes of a baseline that predicts the training class shares or mean."""
    predicted = np.broadcast_to(reader.tree.value[0], outcomes.predicted.shape)
    return outcomes._replace(predicted=predicted)


def confusion(reader: Reader, outcomes: Outcomes) -> pd.DataFrame:
    """Return the confusion matrix, with the classes' labels."""
    labels = [reader.label(k) for k in range(len(outcomes.classes))]
    counts = confusion_matrix(outcomes)
    table = pd.DataFrame(counts, columns=[f"predicted {label}" for label in labels])
    table.insert(0, "observed", labels)
    return table


class Discrimination:
    """Writes a classifier's sections on discrimination and on cut-offs.

    They cover the positive one of two classes, or the commonest of more. ``leaves`` are the leaves
    that get lines of their own.
    """

    def __init__(self, reader: Reader, scored: Scored, leaves: Ints) -> None:
        self._reader, self._leaves = reader, leaves
        outcomes, n_classes = scored.outcomes, len(reader.classes)
        self._has_one = n_classes == 2 or reader.only is not None
        totals = np.bincount(outcomes.observed, outcomes.weights, n_classes)
        self._n_present = int(np.count_nonzero(totals))
        shown = np.sort(largest(totals, min(self._n_present, MOST_CLASSES))).tolist()
        self._tables = {
            k: ClassTables.of(scored, k) for k in ([reader.positive] if self._has_one else shown)
        }

    def measures(self) -> Iterator[str]:
        """Yield the curves, and each leaf's predicted and observed share, AUC, Gini and KS."""
        yield element("p", self._key())
        if all(each.overall.totals.all() for each in self._tables.values()):
            curves = {self._reader.label(k): each for k, each in self._tables.items()}
            description = "The ROC, gains and decision curves"
            yield picture_html(lambda: DiscriminationCurves(curves), description)
        lines = self._joined([each.summary(_CONFIDENCE) for each in self._tables.values()])
        lines = lines.drop(columns=["auc_standard_error", "events", "brier"])
        if "class" in lines:
            yield from self._overall_then_leaves(lines)
        else:
            yield _table(_of_leaves(self._reader, lines, self._leaves))

    def cutoffs(self) -> Iterator[str]:
        """Yield the table of what each cut-off would flag."""
        yield element(
            "p",
            "A row is flagged if its probability is at least the cut-off. Precision is the event"
            " rate of the flagged rows, and “rate below” that of the others. Net benefit is the"
            " events flagged, less the false alarms at the cut-off's odds, per row.",
        )
        lines = self._joined([each.at(_N_CUTOFFS) for each in self._tables.values()])
        lines = lines[lines["leaf"] == ALL].drop(
            columns=["leaf", "false_negatives", "true_negatives"]
        )
        yield _table(lines) if self._has_one else folded("For each class", _table(lines))

    def _key(self) -> str:
        """Return the paragraph that explains the measures."""
        reader = self._reader
        text = "Each class in turn is the event, against the rest."
        if self._has_one:
            text = f"The event is {reader.label(reader.positive)}."
        elif self._n_present > len(self._tables):
            text += f" Shown are the {len(self._tables)} commonest; validation_table has the rest."
        if self._n_present < 2:
            return f"{text} These rows are all of one class, so nothing can be ranked."
        if reader.tree.class_offset.any():
            text += (
                " Probabilities and cut-offs are true risks, which predict_proba does not give:"
                " the shift of the class weights is taken out."
            )
        text += f" The AUC has DeLong's {_CONFIDENCE:.0%} interval."
        if reader.tree.n_nodes > 1:
            text += " Within a leaf it leaves out all that the splits tell, so it is often lower."
        if len(self._leaves) < len(reader.tree.leaf_nodes):
            text += f" Listed are the {len(self._leaves)} leaves that most rows reach."
        return text

    def _joined(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        """Stack the classes' tables, with a column for the class if there are more than two."""
        if not self._has_one:
            for k, frame in zip(self._tables, frames, strict=True):
                frame.insert(0, "class", self._reader.label(k))
        return pd.concat(frames, ignore_index=True)

    def _overall_then_leaves(self, lines: pd.DataFrame) -> Iterator[str]:
        """Yield the table of all rows, and then that of the leaves, folded away."""
        lines = _of_leaves(self._reader, lines, self._leaves)
        is_overall = lines["leaf"] == ALL
        yield _table(lines[is_overall].drop(columns="leaf"))
        if not is_overall.all():
            yield folded("By leaf", _table(lines[~is_overall]))


def errors(reader: Reader, scored: Scored, leaves: Ints) -> Iterator[str]:
    """Yield a regressor's section on its errors in each leaf."""
    if reader.tree.n_nodes > 1:
        lines = error_table(scored)
        yield element("p", "Within a leaf, R² compares the model with the mean of the leaf's rows.")
        yield _table(lines[lines["leaf"].isin(leaves.tolist())])


def rates(reader: Reader, scored: Scored, leaves: Ints) -> Iterator[str]:
    """Yield a log-link model's Lorenz curve, and actual against expected by decile and by leaf."""
    tables = RateTables.of(scored.outcomes, scored.ends, scored.nodes)
    yield element(
        "p",
        "The Lorenz curve ranks the rows by their predicted rate, highest first. Its Gini is twice"
        " the area between it and the diagonal. Each decile holds a tenth of the exposure.",
    )
    if tables.overall.sums[0].any():
        yield picture_html(lambda: RateCurves(tables), "The Lorenz curve, and the deciles")
    deciles = tables.overall_at(_N_CUTOFFS).drop(columns=["share_of_exposure", "share_of_actual"])
    yield _table(deciles.rename(columns={"cutoff": "rates from"}))
    if reader.tree.n_nodes > 1:
        lines = tables.summary().drop(columns=["predicted", "observed"])
        yield element("h3", "By leaf")
        yield _table(lines[lines["leaf"].isin(leaves.tolist())])


def refits(resamples: Resamples) -> Iterator[str]:
    """Yield the section on the refits: their performance, and what they do not agree on."""
    yield element(
        "p",
        "The whole method was refitted on random halves of the training rows. Each refit was"
        " measured on the half that it did not see. The intervals are of 95%.",
    )
    performance = resamples.performance
    names = [_NAMES.get(name, name.replace("_", " ")) for name in performance["metric"]]
    yield table(performance.assign(metric=names).drop(columns="training"))
    lines = resamples.stability
    lines = lines[lines["in_model"] != (lines["share"] >= 0.5)]
    if lines.empty:
        yield element(
            "p", "Most refits have the model's features, bends and splits, and no others."
        )
        return
    yield element("p", "On these features, bends and splits, most refits differ from the model.")
    columns = {
        "kind": lines["kind"],
        "feature": lines["feature"],
        "within": lines["segment"],
        "in the model": np.where(lines["in_model"], "yes", "no"),
        "in the refits": list(map(percent, lines["share"])),
    }
    yield table(pd.DataFrame(columns)[:_MOST_DOUBTS])


def stability(tables: StabilityTables) -> Iterator[str]:
    """Yield the section on how far the rows have moved from the earlier ones."""
    lines, bins = tables.summary(), tables.by_bin()
    is_feature = lines["kind"] == "feature"
    features = lines[is_feature].sort_values("psi", ascending=False, kind="stable")
    text = (
        "The population stability index (PSI) compares the earlier rows (“then”) with those that"
        " are scored here (“now”). “By chance” is what two samples of one population would give on"
        f" average. A shift is moderate from {MODERATE} above that, and large from {LARGE}."
    )
    if len(features) > _MOST_FEATURES:
        text += f" Shown are the {_MOST_FEATURES} features that moved most."
    yield element("p", text)
    lines = pd.concat([lines[~is_feature], features[:_MOST_FEATURES]])
    if moved := lines["name"][lines["shift"] == "large"].tolist():
        yield element("p", f"Large shifts: {listing(moved[:10], len(moved))}.", "warning")
    yield _table(lines.assign(used=np.where(lines["used"], "yes", "no")))
    bins = lines[["kind", "name"]].merge(bins, how="left").drop(columns="kind")
    summary = "By bin" if len(bins) <= _MOST_BINS else f"The first {count(_MOST_BINS, 'bin')}"
    yield folded(summary, _table(bins[:_MOST_BINS]))


def _of_leaves(reader: Reader, lines: pd.DataFrame, leaves: Ints) -> pd.DataFrame:
    """Keep the lines of all rows and of these leaves. A lone leaf would only repeat the first."""
    return lines[lines["leaf"].isin([ALL, *leaves.tolist() * (reader.tree.n_nodes > 1)])]


def _table(lines: pd.DataFrame) -> str:
    return table(lines.rename(columns=_HEADINGS), aligned=True)

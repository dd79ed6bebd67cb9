"""The sections that a validator reads: discrimination, cut-offs and stability."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._explain.reader import Reader
from .._explain.wording import count, largest, listing
from .._plots.discrimination import DiscriminationCurves
from .._plots.style import MOST_CLASSES
from .._typing import Ints
from .._validation.outcomes import Scored
from .._validation.stability import LARGE, MODERATE, StabilityTables
from .._validation.tables import ALL, ClassTables, error_table
from .markup import element, folded, table
from .pictures import picture_html

_CONFIDENCE = 0.95
_N_CUTOFFS = 10
_MOST_FEATURES = 100
_MOST_BINS = 2_000
_HEADINGS = {
    "auc": "AUC",
    "auc_lower": "AUC from",
    "auc_upper": "AUC to",
    "gini": "Gini",
    "ks": "KS",
    "ks_cutoff": "at cut-off",
    "brier": "Brier score",
    "cutoff": "cut-off",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
    "psi": "PSI",
    "psi_by_chance": "PSI by chance",
}


class Discrimination:
    """Of the class that is shown, or of the commonest of many. ``leaves`` are those to list."""

    def __init__(self, reader: Reader, scored: Scored, leaves: Ints) -> None:
        self._reader, self._leaves = reader, leaves
        outcomes, n_classes = scored.outcomes, len(reader.classes)
        totals = np.bincount(outcomes.observed, outcomes.weights, n_classes)
        self._n_present = int(np.count_nonzero(totals))
        shown = np.sort(largest(totals, min(self._n_present, MOST_CLASSES))).tolist()
        self._tables = {
            k: ClassTables.of(scored, k) for k in ([reader.positive] if n_classes == 2 else shown)
        }

    def measures(self) -> Iterator[str]:
        yield element("p", self._key())
        if self._n_present > 1:
            curves = {self._reader.label(k): each for k, each in self._tables.items()}
            description = "The ROC, gains and decision curves"
            yield picture_html(lambda: DiscriminationCurves(curves), description)
        lines = self._joined([each.summary(_CONFIDENCE) for each in self._tables.values()])
        lines = lines.drop(columns=["auc_standard_error", "predicted", "observed"])
        if "class" in lines:
            yield from self._overall_then_leaves(lines)
        else:
            yield _table(_of_leaves(self._reader, lines, self._leaves))

    def cutoffs(self) -> Iterator[str]:
        yield element(
            "p",
            "A row is flagged if its probability is at least the cut-off. Precision is the event"
            " rate of the flagged rows, and “rate below” that of the others. Net benefit is the"
            " events flagged, less the false alarms at the cut-off's odds, per row.",
        )
        lines = self._joined([each.at(_N_CUTOFFS) for each in self._tables.values()])
        lines = lines.drop(columns=["false_negatives", "true_negatives"])
        yield from self._overall_then_leaves(lines)

    def _key(self) -> str:
        reader = self._reader
        text = "Each class in turn is the event, against the rest."
        if len(reader.classes) == 2:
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
        if len(self._reader.classes) > 2:
            for k, frame in zip(self._tables, frames, strict=True):
                frame.insert(0, "class", self._reader.label(k))
        return pd.concat(frames, ignore_index=True)

    def _overall_then_leaves(self, lines: pd.DataFrame) -> Iterator[str]:
        lines = _of_leaves(self._reader, lines, self._leaves)
        is_overall = lines["leaf"] == ALL
        yield _table(lines[is_overall].drop(columns="leaf"))
        if not is_overall.all():
            yield folded("By leaf", _table(lines[~is_overall]))


def errors(reader: Reader, scored: Scored, leaves: Ints) -> Iterator[str]:
    lines = error_table(scored).drop(columns=["predicted", "observed"])
    yield element("p", "Within a leaf, R² compares the model with the mean of the leaf's rows.")
    yield _table(_of_leaves(reader, lines, leaves))


def stability(tables: StabilityTables) -> Iterator[str]:
    lines, bins = tables.summary(), tables.by_bin()
    is_feature = lines["kind"] == "feature"
    features = lines[is_feature].sort_values("psi", ascending=False, kind="stable")
    text = (
        "The population stability index (PSI) compares the earlier rows (“then”) with those that"
        f" are scored here (“now”). By custom a shift is moderate from {MODERATE} and large from"
        f" {LARGE}. “By chance” is what two samples of one population would give on average."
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
    """A lone leaf would repeat the lines of all rows."""
    return lines[lines["leaf"].isin([ALL, *leaves.tolist() * (reader.tree.n_nodes > 1)])]


def _table(lines: pd.DataFrame) -> str:
    return table(lines.rename(columns=_HEADINGS), aligned=True)

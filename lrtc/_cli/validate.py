"""``lrtc validate``, ``stability`` and ``refit``: apply a saved model to all rows of a file.

``rows`` reads the file, and the library computes the tables that are printed here.
"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lrtc

from .._data.tables import is_lazy
from .._explain.training_rows import are_training_rows
from .._explain.wording import class_text, count
from .._model.fitted import FittedModel
from .._model.view import View, labels_of
from .._typing import Floats
from .._validation.outcomes import models_rates, read_observed
from .console import tell
from .options import find_class
from .outputs import TABLES, check_output, print_frame, write_frame, write_text
from .rows import ModelRows, labelled_rows, read_rows, taking_rows

_N_CUTOFFS = 10
_KEYS = ["class", "against_class", "leaf", "cutoff", "term"]
_MINOR_MEASURES = ["auc_standard_error", "ks_cutoff"]
_MINOR_CUTOFFS = ["true_positives", "false_positives", "false_negatives", "true_negatives"]


def validate(options: Namespace) -> None:
    """Run ``lrtc validate``."""
    inputs = [options.model, options.file, *filter(None, [options.then])]
    check_output(options.output, TABLES, inputs)
    check_output(options.report, [".html", ".htm"], inputs)
    model = lrtc.load(options.model)
    _refuse_unused(options, _has_cutoffs(model))
    target = find_class(labels_of(model), options.odds_of, "--odds-of")
    with labelled_rows(model, options, partial(_why_not_partitions, options)) as (rows, n_rows):
        _review(model, rows, n_rows, target, options)


def _why_not_partitions(options: Namespace) -> str | None:
    """Return why these options cannot work on partitions, or None if they can."""
    asked = {
        "--report": options.report,
        "--then": options.then,
        "--table intervals": options.table == "intervals",
    }
    given = [option for option, value in asked.items() if value]
    return (
        f"{given[0]} needs all rows in memory. Leave it out, or name fewer files."
        if given
        else None
    )


def _review(
    model: FittedModel, rows: ModelRows, n_rows: int, target: Any, options: Namespace
) -> None:
    """Print and write everything that ``lrtc validate`` was asked for."""
    X, y, weights = rows
    then = read_rows(model, options.then, options) if options.then else ModelRows(None, None, None)
    review = _ValidationTables(taking_rows(model), X, y, weights, target, options)
    table = getattr(review, options.table or "measures")()
    if not is_lazy(X):
        review.warn_of_training_rows()
    print(f"Read {count(n_rows, 'row')} from {options.file}.")
    review.print(table)
    if options.then:
        moves = lrtc.stability_table(
            review.model,
            then.X,
            X,
            sample_weight_then=then.weights,
            sample_weight_now=weights,
            target=target,
        )
        _print_stability(moves, options.then, options.file)
    if options.report or options.output:
        print()
    if options.report:
        lrtc.report(
            review.model,
            X,
            y,
            options.report,
            sample_weight=weights,
            target=target,
            X_then=then.X,
            sample_weight_then=then.weights,
        )
        print(f"Wrote {options.report}.")
    if options.output:
        write_frame(table, options.output)


def _has_cutoffs(model: FittedModel) -> bool:
    return bool(labels_of(model)) or models_rates(model)


def _refuse_unused(options: Namespace, has_cutoffs: bool) -> None:
    """Raise ValueError for an option that would have no effect."""
    if not has_cutoffs and (options.cutoffs or options.table == "cutoffs"):
        raise ValueError("Cut-offs need classes, but this model predicts a quantity.")
    if options.cutoffs and options.table not in (None, "cutoffs"):
        raise ValueError(f"--cutoffs does not apply to --table {options.table}.")
    if options.cutoffs and options.output and options.table is None:
        raise ValueError("-o writes the measures. To write the cut-offs, add --table cutoffs.")
    if options.true_risk and options.table == "intervals":
        raise ValueError("--true-risk does not apply to --table intervals.")


@dataclass(frozen=True)
class _ValidationTables:
    """Computes and prints the tables. Each choice of ``--table`` is the method of its name."""

    model: FittedModel
    X: Floats
    y: np.ndarray
    weights: Floats | None
    target: Any
    options: Namespace

    def measures(self) -> pd.DataFrame:
        return self._validation(None)

    def cutoffs(self) -> pd.DataFrame:
        return self._validation(self.options.cutoffs or _N_CUTOFFS)

    def intervals(self) -> pd.DataFrame:
        confidence = self.options.confidence
        return self.model.leaf_inference(  # type: ignore[attr-defined]
            self.X, self.y, self.weights, confidence=confidence, target=self.target
        )

    def warn_of_training_rows(self) -> None:
        view = View(self.model)
        observed = read_observed(self.y, len(self.y), view.classes)
        if are_training_rows(view, view.encoding.transform(self.X), observed, self.weights):
            tell("warning: These are the training rows, so the figures are too optimistic.")

    def print(self, table: pd.DataFrame) -> None:
        """Print all of the chosen table, or else the main columns of the measures and cut-offs."""
        if self.options.table:
            self._print(self.options.table, table)
            return
        self._print("measures", table.drop(columns=_MINOR_MEASURES, errors="ignore"))
        if _has_cutoffs(self.model):
            cutoffs = self.cutoffs().query("leaf == 'all'")
            self._print("cutoffs", cutoffs.drop(columns=["leaf", *_MINOR_CUTOFFS], errors="ignore"))

    def _print(self, kind: str, table: pd.DataFrame) -> None:
        share = f"{100 * self.options.confidence:g}%"
        heading = {
            "measures": "For all rows and by leaf" + f", with {share} intervals" * ("auc" in table),
            "cutoffs": "Flagging the rows whose probability is at least a cut-off",
            "intervals": f"Each leaf refitted on these rows, with {share} intervals",
        }[kind]
        if kind == "cutoffs" and models_rates(self.model):
            heading = "The rows whose predicted rate is from each cut-off up to the one before"
        if "class" in table and table["class"].nunique() == 1:
            event = class_text(table["class"].dropna().iloc[0], self.model.summary_.target)
            heading += f". The event is {event}"
            table = table.drop(columns=["class", "against_class"], errors="ignore")
        print_frame(f"{heading}:", table, _KEYS)

    def _validation(self, cutoffs: Any) -> pd.DataFrame:
        settings = {"confidence": self.options.confidence, "true_risk": self.options.true_risk}
        return lrtc.validation_table(
            self.model,
            self.X,
            self.y,
            sample_weight=self.weights,
            cutoffs=cutoffs,
            target=self.target,
            **settings,
        )


def stability(options: Namespace) -> None:
    """Run ``lrtc stability``."""
    paths = options.then, options.file
    check_output(options.output, TABLES, [options.model, *paths])
    model = lrtc.load(options.model)
    target = find_class(labels_of(model), options.odds_of, "--odds-of")
    then, now = (read_rows(model, path, options) for path in paths)
    table = lrtc.stability_table(
        taking_rows(model),
        then.X,
        now.X,
        sample_weight_then=then.weights,
        sample_weight_now=now.weights,
        n_bins=options.n_bins,
        by_bin=options.by_bin,
        target=target,
    )
    if options.output:
        write_frame(table, options.output)
    else:
        print(f"Read {len(then.X):,} rows from {paths[0]} and {len(now.X):,} from {paths[1]}.")
        _print_stability(table, *paths)


def _print_stability(table: pd.DataFrame, then: Path, now: Path) -> None:
    print_frame(f"Stability from {then} to {now}:", table, ["kind", "name", "bin"])


def refit(options: Namespace) -> None:
    """Run ``lrtc refit``."""
    check_output(options.output, [".json"], [options.model, options.file])
    model = lrtc.load(options.model)
    labels = labels_of(model)
    target = find_class(labels, options.odds_of, "--odds-of")
    old = taking_rows(model)
    with labelled_rows(model, options) as ((X, y, weights), n_rows):
        old.verbose = is_lazy(X) or model.verbose
        new = old.refit(X, y, weights, parts=options.parts)  # type: ignore[attr-defined]
        new.encoding_, new.verbose = model.encoding_, model.verbose
        is_shifted = bool(model.tree_.class_offset.any())
        measure = partial(
            lrtc.validation_table,
            X=X,
            y=y,
            sample_weight=weights,
            target=target,
            true_risk=is_shifted,
        )
        before, after = measure(old), measure(taking_rows(new))
    print(f"Refitted the {options.parts} on {count(n_rows, 'row')} from {options.file}.\n")
    write_text(lrtc.export_text(new, target=target), None)
    table = before.filter(["class"] * (len(labels) > 2) + ["leaf", "rows", "observed"])
    table = table.assign(before=before["predicted"], after=after["predicted"])
    mean = "rate" if models_rates(model) else "prediction"
    if labels:
        event = class_text(before["class"].iloc[0], model.summary_.target)
        mean = f"probability of {event}" if len(labels) == 2 else "probability"
    plain = ", without the class weights" * is_shifted
    print_frame(f"The mean {mean} in these rows{plain}:", table, ["class", "leaf"])
    lrtc.save(new, options.output)
    print(f"\nWrote {options.output}.")

"""``lrtc validate``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from functools import partial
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
from .._validation.outcomes import read_observed
from .console import tell
from .frames import print_frame, write_frame
from .labels import find_class
from .outputs import check_output
from .rows import Rows, labelled_rows, read_rows, taking_rows
from .stability import print_stability
from .writing import TABLES

_N_CUTOFFS = 10
_KEYS = ["class", "against_class", "leaf", "cutoff", "term"]
_MINOR_MEASURES = ["auc_standard_error", "ks_cutoff"]
_MINOR_CUTOFFS = ["true_positives", "false_positives", "false_negatives", "true_negatives"]


def run(options: Namespace) -> None:
    inputs = [options.model, options.file, *filter(None, [options.then])]
    check_output(options.output, TABLES, inputs)
    check_output(options.report, [".html", ".htm"], inputs)
    model = lrtc.load(options.model)
    _refuse_unused(options, bool(labels_of(model)))
    target = find_class(labels_of(model), options.odds_of, "--odds-of")
    with labelled_rows(model, options, partial(_obstacle, options)) as (rows, n_rows):
        _review(model, rows, n_rows, target, options)


def _obstacle(options: Namespace) -> str | None:
    asked = {
        "--report": options.report,
        "--then": options.then,
        "--table intervals": options.table == "intervals",
    }
    given = [option for option, value in asked.items() if value]
    return f"{given[0]} needs all rows in memory. Leave it out, or name fewer." if given else None


def _review(model: FittedModel, rows: Rows, n_rows: int, target: Any, options: Namespace) -> None:
    X, y, weights = rows
    then = read_rows(model, options.then, options) if options.then else Rows(None, None, None)
    review = _Review(taking_rows(model), X, y, weights, target, options)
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
        print_stability(moves, options.then, options.file)
    if options.report or options.output:
        print()
    if options.report:
        lrtc.report(
            review.model,
            X,
            y,
            options.report,
            sample_weight=weights,
            target=review.one_of_two,
            X_then=then.X,
            sample_weight_then=then.weights,
        )
        print(f"Wrote {options.report}.")
    if options.output:
        write_frame(table, options.output)


def _refuse_unused(options: Namespace, has_classes: bool) -> None:
    if not has_classes and (options.cutoffs or options.table == "cutoffs"):
        raise ValueError("Cut-offs need classes, but this model predicts a quantity.")
    if options.cutoffs and options.table not in (None, "cutoffs"):
        raise ValueError(f"--cutoffs does not apply to --table {options.table}.")
    if options.cutoffs and options.output and options.table is None:
        raise ValueError("-o writes one table. For that of --cutoffs, add --table cutoffs.")
    if options.true_risk and options.table == "intervals":
        raise ValueError("--true-risk does not apply to --table intervals.")


@dataclass(frozen=True)
class _Review:
    """Each choice of ``--table`` is the method of its name."""

    model: FittedModel
    X: Floats
    y: np.ndarray
    weights: Floats | None
    target: Any
    options: Namespace

    @property
    def one_of_two(self) -> Any:
        return self.target if len(labels_of(self.model)) == 2 else None

    def measures(self) -> pd.DataFrame:
        return self._validation(None)

    def cutoffs(self) -> pd.DataFrame:
        return self._validation(self.options.cutoffs or _N_CUTOFFS)

    def intervals(self) -> pd.DataFrame:
        confidence = self.options.confidence
        return self.model.leaf_inference(  # type: ignore[attr-defined]
            self.X, self.y, self.weights, confidence=confidence, target=self.one_of_two
        )

    def warn_of_training_rows(self) -> None:
        view = View(self.model)
        observed = read_observed(self.y, len(self.y), view.classes)
        if are_training_rows(view, view.encoding.transform(self.X), observed, self.weights):
            tell("warning: These are the training rows, so the figures are too optimistic.")

    def print(self, table: pd.DataFrame) -> None:
        """The chosen table whole, or else the chief columns of the measures and the cut-offs."""
        if self.options.table:
            self._print(self.options.table, table)
            return
        self._print("measures", table.drop(columns=_MINOR_MEASURES, errors="ignore"))
        if labels_of(self.model):
            cutoffs = self.cutoffs().query("leaf == 'all'")
            self._print("cutoffs", cutoffs.drop(columns=["leaf", *_MINOR_CUTOFFS]))

    def _print(self, kind: str, table: pd.DataFrame) -> None:
        share = f"{100 * self.options.confidence:g}%"
        heading = {
            "measures": "For all rows and by leaf" + f", with {share} intervals" * ("auc" in table),
            "cutoffs": "Flagging the rows whose probability is at least a cut-off",
            "intervals": f"Each leaf refitted on these rows, with {share} intervals",
        }[kind]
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

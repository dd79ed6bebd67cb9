"""``lrtc fit``."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

import lrtc

from .._model.fitted import FittedModel
from .._native.files import atomic_write
from .arguments import PARAMETERS
from .columns.dataset import Dataset, read_dataset
from .columns.table import Table
from .folds import Folds, Split
from .knowledge import apply_knowledge
from .labels import shown_class
from .large.engine import pieces_if_needed
from .large.recipe import PartitionedDataset
from .leaks import warn_of_leaks
from .outputs import PICTURES, check_output, draw, write_text
from .training import (
    CHOOSES_SIZE,
    Score,
    classes_of,
    cross_validate,
    fit_tree,
    format_measure,
    held_out_heading,
    held_out_splits,
    make_tree,
)

# One fold that holds out this many rows gives a steady score.
_ENOUGH_HELD_OUT_ROWS = 2_000
_CELLS_WORTH_A_BAR = 500_000


def run(options: Namespace) -> None:
    check_output(options.output, [".json"], [options.file])
    check_output(options.plot, PICTURES, [options.file])
    check_output(options.report, [".html", ".htm"], [options.file])
    if options.picture != "tree" and not options.plot:
        raise ValueError("--picture needs --plot, which names the file to draw it in.")
    table = Table(options)
    with pieces_if_needed(table, options, partial(_obstacle, options)) as pieces:
        whole = None if pieces is None else PartitionedDataset(pieces, options)
        data = read_dataset(options, options.tree, table) if whole is None else whole.data
        warn_of_leaks(data)
        target = shown_class(classes_of(data), options.odds_of)
        data, parameters = apply_knowledge(data, table, options, target)
        parameters |= {name: value for name, value in vars(options).items() if name in PARAMETERS}
        folds = Folds(data, options.folds, options.seed)
        template = make_tree(options.tree, folds, **parameters)
        if whole is not None:
            folds = folds.within(whole.sample)
        splits = [] if options.no_score else scoring_splits(folds)
        if whole is None:
            model, score = fit_and_print(template, folds, splits, target)
        else:
            model = _fit_partitions(template, *whole.collections(data))
            _print_tree(model, target)
            score = _score_on_sample(template, folds, splits)
    _write_files(model, folds.data, score, target, options)


def _obstacle(options: Namespace) -> str | None:
    if options.tree in ("oblique", "multiway"):
        return f"--tree {options.tree} needs all rows at every node. Choose logistic or linear."
    if options.time is not None and getattr(options, "prune", "auto") in CHOOSES_SIZE:
        return "--time needs all rows in order, to size the tree. Use --drop, or give --prune 1."
    return None


def _fit_partitions(
    template: FittedModel, X: Any, y: Any, weights: Any, groups: Any
) -> FittedModel:
    model = clone(template).set_params(verbose=1)
    return model.fit(X, y, sample_weight=weights, groups=groups).set_params(verbose=0)


def _score_on_sample(template: FittedModel, folds: Folds, splits: list[Split]) -> Score | None:
    """Another fit on the partitions would double the cost."""
    if not splits:
        return None
    print(
        f"\nThe score is of trees that were fitted within a sample of {len(folds.data.y):,} rows."
    )
    return _print_score(template, folds, splits)


def scoring_splits(folds: Folds) -> list[Split]:
    splits = held_out_splits(folds)
    return splits[-1:] if len(splits[-1][1]) >= _ENOUGH_HELD_OUT_ROWS else splits


def fit_and_print(
    template: FittedModel, folds: Folds, splits: list[Split], target: Any = None
) -> tuple[FittedModel, Score | None]:
    """The tree of all rows, scored by fitting again without the rows that each split holds out."""
    verbose = sys.stderr.isatty() and folds.data.X.size >= _CELLS_WORTH_A_BAR
    template = clone(template).set_params(verbose=int(verbose))
    model = fit_tree(template, folds).set_params(verbose=0)
    _print_tree(model, target)
    return model, _print_score(template, folds, splits) if splits else None


def _print_tree(model: FittedModel, target: Any) -> None:
    print()
    write_text(lrtc.export_text(model, target=target), None)


def _print_score(template: FittedModel, folds: Folds, splits: list[Split]) -> Score:
    score = cross_validate(partial(fit_tree, template), folds, splits)
    baseline = cross_validate(_fit_baseline, folds, splits)
    print(f"\n{held_out_heading(score, folds, splits)} {_measures(score)}")
    print(f"With no features at all: {_measures(baseline)}")
    return score


def _fit_baseline(folds: Folds) -> Any:
    y, weights = folds.data.y, folds.data.weights
    if not folds.data.has_classes:
        return DummyRegressor().fit(y, y, sample_weight=weights)
    # Sorting a million labels would take longer than the tree.
    counts = pd.Series(1.0 if weights is None else weights, y.index).groupby(y, observed=True).sum()
    labels = counts.index.to_numpy()
    return DummyClassifier().fit(labels, labels, sample_weight=counts.to_numpy())


def _measures(score: Score) -> str:
    return ", ".join(f"{name} {format_measure(name, x)}" for name, x in score.measures.items())


def _write_files(
    model: FittedModel, data: Dataset, score: Score | None, target: Any, options: Namespace
) -> None:
    """No file is replaced until all have been made."""
    with ExitStack() as files:
        if options.plot:
            path = files.enter_context(atomic_write(options.plot))
            draw(model, path, options.picture, target=target)
        if options.report:
            _report(model, data, score, target, files.enter_context(atomic_write(options.report)))
        if options.output:
            # Only now, since the report scores the clean table and not the file.
            encoding = replace(model.encoding_, names=data.names, conventions=data.conventions)
            model.encoding_ = encoding
            lrtc.save(model, files.enter_context(atomic_write(options.output)))
    if written := [str(path) for path in (options.output, options.plot, options.report) if path]:
        print(f"\nWrote {', '.join(written)}.")


def _report(
    model: FittedModel, data: Dataset, score: Score | None, target: Any, path: Path
) -> None:
    if score is None:
        title = "Model review, on the training rows"
        lrtc.report(
            model, data.X, data.y, path, sample_weight=data.weights, title=title, target=target
        )
    else:
        X, y = data.X.take(score.rows), data.y.take(score.rows)
        weights = None if data.weights is None else data.weights[score.rows]
        lrtc.report(
            model, X, y, path, sample_weight=weights, predictions=score.predictions, target=target
        )

"""``lrtc fit`` and ``lrtc demo``: fit a tree, print it with its held-out score, and write files.

The data comes from ``columns.dataset``, or from ``large.cleaning`` if it does not fit in memory.
"""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

import lrtc

from .._model.fitted import FittedModel
from .._native.files import atomic_write
from .arguments import MOST_RESAMPLED_ROWS, PARAMETERS
from .columns.dataset import Dataset, read_dataset
from .columns.table import FileTable
from .console import tell
from .folds import FoldPlan, Split
from .knowledge import apply_knowledge
from .large.cleaning import PartitionedDataset
from .large.engine import pieces_if_needed
from .options import find_class, picture_options
from .outputs import PICTURES, check_output, draw, write_text
from .training import (
    CHOOSES_SIZE,
    HeldOutScore,
    classes_of,
    cross_validate,
    fit_tree,
    format_measure,
    held_out_heading,
    held_out_splits,
    make_tree,
    warn_of_leaks,
)

# One fold that holds out this many rows gives a steady score.
_ENOUGH_HELD_OUT_ROWS = 2_000
_CELLS_WORTH_A_BAR = 500_000

_OF_THE_TARGET = {"loss", "power", "exposure", "offset", "weight_kind"}

_N_CUSTOMERS = 2_000


def fit(options: Namespace) -> None:
    """Run ``lrtc fit``."""
    check_output(options.output, [".json"], [options.file])
    check_output(options.plot, PICTURES, [options.file])
    check_output(options.report, [".html", ".htm"], [options.file])
    if options.picture != "tree" and not options.plot:
        raise ValueError("--picture needs --plot, which names the file to draw it in.")
    if "loss" in options or options.exposure is not None:  # so that counts are not read as classes
        options.tree = options.tree or "linear"
    picture_options(options)
    if options.resamples and not (options.plot or options.report):
        raise ValueError("--resamples needs --plot or --report, which show its bands.")
    table = FileTable(options)
    with pieces_if_needed(table, options, partial(_why_not_partitions, options)) as pieces:
        whole = None if pieces is None else PartitionedDataset(pieces, options)
        data = read_dataset(options, options.tree, table) if whole is None else whole.data
        warn_of_leaks(data)
        target = find_class(classes_of(data), options.odds_of, "--odds-of")
        data, parameters = apply_knowledge(data, table, options, target)
        parameters |= {name: value for name, value in vars(options).items() if name in PARAMETERS}
        for role in ("exposure", "offset"):
            if (name := getattr(options, role)) is not None:
                parameters[role] = table.names[table.find(name)]
        folds = FoldPlan(data, options.folds, options.seed)
        template = make_tree(options.tree, folds, **parameters)
        if whole is not None:
            folds = folds.within(whole.sample)
        splits = [] if options.no_score else _scoring_splits(folds)
        if whole is None:
            model, score = _fit_and_print(template, folds, splits, target)
        else:
            X, y, weights, groups = whole.collections(data)
            model = clone(template).set_params(verbose=1)
            model.fit(X, y, sample_weight=weights, groups=groups).set_params(verbose=0)
            _print_tree(model, target)
            if splits:  # another fit on the partitions would double the cost
                n_rows = len(folds.data.y)
                print(
                    f"\nThe score is of trees that were fitted within a sample of {n_rows:,} rows."
                )
            score = _print_score(template, folds, splits)
    resamples = _resamples(model, data, options, is_whole=whole is None)
    _write_files(model, folds.data, score, target, resamples, options)


def _resamples(model: FittedModel, data: Dataset, options: Namespace, is_whole: bool) -> Any:
    """Refit on half-samples for the picture and the report, or return None."""
    if options.resamples and not is_whole:
        raise ValueError("--resamples needs all rows in memory. Leave it out, or name fewer files.")
    is_shown = options.report or (options.plot and options.picture != "importances")
    n_resamples = options.resamples
    if n_resamples is None:
        n_resamples = 100 * (is_whole and len(data.y) <= MOST_RESAMPLED_ROWS)
    if not (is_shown and n_resamples):
        return None
    try:
        return lrtc.resample(
            model,
            data.X,
            data.y,
            max(n_resamples, 2),
            sample_weight=data.weights,
            groups=data.groups,
        )
    except ValueError as error:
        if options.resamples:
            raise
        tell(f"warning: No bands are drawn. {error}")
        return None


def _why_not_partitions(options: Namespace) -> str | None:
    """Return why these options cannot work on partitions, or None if they can."""
    if options.tree in ("oblique", "multiway"):
        return f"--tree {options.tree} needs all rows at every node. Choose logistic or linear."
    if options.time is not None and getattr(options, "prune", "auto") in CHOOSES_SIZE:
        return "--time needs all rows to choose the size. Pass --prune 1, or --drop that column."
    return None


def _scoring_splits(folds: FoldPlan) -> list[Split]:
    """Return all splits, or only the last if it holds out enough rows for a steady score."""
    splits = held_out_splits(folds)
    return splits[-1:] if len(splits[-1][1]) >= _ENOUGH_HELD_OUT_ROWS else splits


def _fit_and_print(
    template: FittedModel, folds: FoldPlan, splits: list[Split], target: Any = None
) -> tuple[FittedModel, HeldOutScore | None]:
    """Fit and print the tree of all rows. Return it, and its score if there are ``splits``."""
    verbose = sys.stderr.isatty() and folds.data.X.size >= _CELLS_WORTH_A_BAR
    template = clone(template).set_params(verbose=int(verbose))
    model = fit_tree(template, folds).set_params(verbose=0)
    _print_tree(model, target)
    return model, _print_score(template, folds, splits)


def _print_tree(model: FittedModel, target: Any) -> None:
    print()
    write_text(lrtc.export_text(model, target=target), None)


def _print_score(
    template: FittedModel, folds: FoldPlan, splits: list[Split]
) -> HeldOutScore | None:
    """Print and return the held-out score, beside that of a model without features."""
    if not splits:
        return None
    score = cross_validate(partial(fit_tree, template), folds, splits)
    baseline = cross_validate(partial(_fit_baseline, template), folds, splits)
    print(f"\n{held_out_heading(score, folds, splits)} {_measures(score)}")
    print(f"With no features at all: {_measures(baseline)}")
    return score


def _fit_baseline(template: FittedModel, folds: FoldPlan) -> Any:
    """Fit a model that predicts the mean or the class shares, but for any exposure and offset."""
    given = template.get_params()
    if given.get("offset") is not None or given.get("loss", "squared_error") != "squared_error":
        kept = {name: given[name] for name in given.keys() & _OF_THE_TARGET}
        return fit_tree(type(template)(max_depth=0, leaf_features=[], **kept), folds)
    y, weights = folds.data.y, folds.data.weights
    if not folds.data.has_classes:
        return DummyRegressor().fit(y, y, sample_weight=weights)
    # Sorting a million labels would take longer than the tree.
    counts = pd.Series(1.0 if weights is None else weights, y.index).groupby(y, observed=True).sum()
    labels = counts.index.to_numpy()
    return DummyClassifier().fit(labels, labels, sample_weight=counts.to_numpy())


def _measures(score: HeldOutScore) -> str:
    return ", ".join(f"{name} {format_measure(name, x)}" for name, x in score.measures.items())


def _write_files(
    model: FittedModel,
    data: Dataset,
    score: HeldOutScore | None,
    target: Any,
    resamples: Any,
    options: Namespace,
) -> None:
    """Write the picture, report and model. No file is replaced until all have been made."""
    with ExitStack() as files:
        if options.plot:
            path = files.enter_context(atomic_write(options.plot))
            bands = {} if options.picture == "importances" else {"resamples": resamples}
            draw(model, path, options.picture, target=target, **bands, **picture_options(options))
        if options.report:
            path = files.enter_context(atomic_write(options.report))
            _report(model, data, score, path, target=target, resamples=resamples)
        if options.output:
            # Only now, since the report scores the clean table and not the file.
            encoding = replace(model.encoding_, names=data.names, conventions=data.conventions)
            model.encoding_ = encoding
            lrtc.save(model, files.enter_context(atomic_write(options.output)))
    if written := [str(path) for path in (options.output, options.plot, options.report) if path]:
        print(f"\nWrote {', '.join(written)}.")


def _report(
    model: FittedModel, data: Dataset, score: HeldOutScore | None, path: Path, **shown: Any
) -> None:
    """Write the HTML report on the held-out rows, or on the training rows if there is no score."""
    if score is None:
        title = "Model review, on the training rows"
        lrtc.report(model, data.X, data.y, path, sample_weight=data.weights, title=title, **shown)
    else:
        X, y = data.X.take(score.rows), data.y.take(score.rows)
        weights = None if data.weights is None else data.weights[score.rows]
        lrtc.report(
            model, X, y, path, sample_weight=weights, predictions=score.predictions, **shown
        )


def demo(options: Namespace) -> None:
    """Run ``lrtc demo``."""
    path = options.plot or Path("lrtc-demo.png")
    check_output(path, PICTURES)
    print(f"Which of {_N_CUSTOMERS:,} made-up customers cancel?")
    print("New ones mind the price and old ones the service, so one regression cannot suit both.")
    folds = FoldPlan(_customers())
    model, _ = _fit_and_print(make_tree("logistic", folds), folds, _scoring_splits(folds))
    draw(model, path)
    print(f"\nWrote {path}. For a file of your own: lrtc fit FILE --plot tree.png")


def _customers() -> Dataset:
    """Make up customers whose reasons for leaving depend on how long they have stayed."""
    rng = np.random.default_rng(0)
    months = rng.integers(1, 49, _N_CUSTOMERS)
    price = rng.integers(20, 101, _N_CUSTOMERS)
    complaints = rng.poisson(1.5, _N_CUSTOMERS)
    plan = rng.choice(["monthly", "yearly"], _N_CUSTOMERS)
    logit = np.where(months <= 12, 0.09 * (price - 50), 1.3 * complaints - 3) - (plan == "yearly")
    outcome = np.where(rng.random(_N_CUSTOMERS) < expit(logit), "yes", "no")
    X = pd.DataFrame({"months": months, "price": price, "complaints": complaints, "plan": plan})
    return Dataset(X, pd.Series(outcome, name="cancels"), has_classes=True)

"""LogisticModelTree's defaults against Weka's LMT and four kinds of boosting."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from ..bench import Bench
from ..boosters import boosters
from ..measuring import Model
from ..models import BOOSTING, ours, text_lines
from ..protocol import DataSet, geometric_mean, read_set
from ..summary import Pair, by_set, figures, versus
from ..weka import weka

TREES = [ours("lrtc"), ours("all-terms", select_terms=False)]

_FLIGHTS = "nycflights13-late"
# The most that a figure may be on a public set, by set, model and figure.
_BOUNDS = {
    ("adult", "lrtc", "log_loss"): 0.276,
    ("adult", "lrtc", "coefficients"): 80,
    ("adult", "printed", "text_lines"): 199,
    ("fars", "lrtc", "log_loss"): 0.751,
    ("letter", "lrtc", "log_loss"): 0.252,
    (_FLIGHTS, "lrtc", "log_loss"): 0.44,
    (_FLIGHTS, "lrtc", "coefficients"): 1500,
    (_FLIGHTS, "at-most-200", "log_loss"): 0.47,
}


def peers() -> list[Model]:
    return [BOOSTING, *boosters("lightgbm", "catboost", "ebm")]


def _is_bounded(model: str, data: DataSet) -> bool:
    return any((data.name, model) == key[:2] for key in _BOUNDS)


def run(bench: Bench) -> None:
    extras = [
        replace(model, takes=partial(_is_bounded, model.name))
        for model in (
            ours("at-most-200", max_coefficients=200),
            replace(ours("printed"), facts=(text_lines,)),
        )
    ]
    models = [*TREES, *extras, *peers(), *weka(bench.options)]
    shared = rows = bench.compare(bench.sets(lambda data: data.n_classes > 0), models)
    if bench.options.weka:
        shared = rows[rows["set"].isin(figures(rows, "weka", "fit_s").dropna().index)]
        bench.table("Sets that Weka skipped or did not finish", by_set(rows.drop(shared.index)))
    trees, others = ([model.name for model in each] for each in (TREES, peers()))
    sizes = ("all", "small", "large")
    bench.table("Against Weka", versus(shared, [*trees, *others], ["weka"], sizes))
    bench.table("Against boosting", versus(shared, trees, others, sizes))
    _overall_targets(bench, shared)
    _targets_by_set(bench, rows)
    forward_holdout(bench)


def _overall_targets(bench: Bench, rows: pd.DataFrame) -> None:
    pair, all_terms = (Pair(rows, model.name, "weka") for model in TREES)
    bench.at_most("log-loss ratio to Weka", pair.log_loss_ratio(), 0.75)
    bench.at_most("the same with all terms", all_terms.log_loss_ratio(), 0.735)
    bench.at_least("mean accuracy", pair.ours("accuracy").mean(), 88.8)
    bench.at_least("accuracy over Weka's, worst set", pair.accuracy_gains().min(), -3)
    bench.at_most("leaves", geometric_mean(pair.ours("leaves")), 3.5)
    bench.at_most("coefficients", geometric_mean(pair.ours("coefficients")), 41)
    bench.at_least("speed-up over Weka, worst set", pair.speedups().min(), 3)
    for size, bound in {"small": 30, "large": 120}.items():
        for peer, least in {"weka": bound, "boosting": 2}.items():
            speedup = Pair(rows, "lrtc", peer, size).speedup()
            bench.at_least(f"speed-up over {peer}, {size} sets", speedup, least)


def _targets_by_set(bench: Bench, rows: pd.DataFrame) -> None:
    for (name, model, figure), bound in _BOUNDS.items():
        value = figures(rows, model, figure).get(name, np.nan)
        bench.at_most(f"{figure.replace('_', ' ')}, {name}, {model}", value, bound)
    speedups = Pair(rows, "lrtc", "boosting").speedups()
    for name in ("fars", _FLIGHTS):  # on which Weka's LMT gives no answer
        bench.at_least(f"speed-up over boosting, {name}", speedups.get(name, np.nan), 1)


def forward_holdout(bench: Bench) -> None:
    options = bench.options
    sets = (read_set(options.folder / f"{name}.parquet", True) for name in options.time_ordered)
    models = [
        ours("lrtc"),
        ours("time-ordered-cv", cv=TimeSeriesSplit()),
        ours("one-leaf", max_depth=0),
        BOOSTING,
        *boosters("lightgbm"),
    ]
    rows = bench.compare(sets, models)
    bench.table("Trained on the first 80% of the rows", by_set(rows))
    pair = Pair(rows, "lrtc", "lightgbm")
    for name, ratio in pair.ratios("log_loss").fillna(pair.ratios("rmse")).items():
        bench.at_most(f"loss over LightGBM's, {name}", ratio, 1)

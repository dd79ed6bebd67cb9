"""Ten million rows: time against boosting, memory, growth with the rows, and two threads."""

from __future__ import annotations

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import joblib

from ..bench import Bench
from ..made_up import numbers
from ..models import BOOSTING, leaves, ours, predict_proba
from ..summary import Pair, by_set, figures

_TENTH, _FULL = "1000000x20", "10000000x20"


def checksum(estimator: Any, X: Any) -> float:
    """Of every array in the fitted tree; short enough to survive as a float."""
    return zlib.crc32(joblib.hash(estimator.tree_).encode())


def run(bench: Bench) -> None:
    trees = [
        replace(model, calls=(predict_proba,), facts=(leaves, checksum))
        for model in (ours("lrtc"), ours("two-threads", n_jobs=2))
    ]
    makers: dict[str, Any] = {
        _TENTH: partial(numbers, bench.scaled(1_000_000), 20),
        _FULL: partial(numbers, bench.scaled(10_000_000), 20),
    }
    models = [replace(model, memory=True) for model in (*trees, BOOSTING)]
    rows = bench.compare(bench.made_up(makers), models)
    bench.table("Default fit", by_set(rows).drop(columns="checksum", errors="ignore"))

    def figure(column: str) -> Any:
        return figures(rows, "lrtc", column).reindex([_TENTH, _FULL])

    speedups = Pair(rows, "lrtc", "boosting").speedups().reindex([_FULL])
    bench.at_least(f"speed-up over boosting, {_FULL}", speedups[_FULL], 1)
    bench.at_most(f"peak memory over X's bytes, {_FULL}", figure("peak_over_x")[_FULL], 2)
    for what, column, bound in [("time", "fit_s", 13), ("memory", "peak_mb", 11)]:
        growth = figure(column)[_FULL] / figure(column)[_TENTH]
        bench.at_most(f"{what} for ten times the rows", growth, bound)
    threads = Pair(rows, "two-threads", "lrtc")
    for name in threads.sets:
        for work in ("fit", "predict_proba"):
            speedup = threads.speedups(f"{work}_s")[name]
            bench.at_least(f"{work} speed-up with n_jobs=2, {name}", speedup, 1.7)
    if len(threads.sets):
        bench.at_most("models that n_jobs=2 changes", (threads.ratios("checksum") != 1).sum(), 0)

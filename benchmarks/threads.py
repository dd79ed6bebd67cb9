"""What the suites of speed share: the default and LightGBM, on one thread and on two."""

from __future__ import annotations

import zlib
from dataclasses import replace
from typing import Any

import joblib
import pandas as pd

from .bench import Bench
from .boosters import boosters, numbered_columns
from .measuring import Model
from .models import leaves, ours
from .summary import Pair, versus

ONE, TWO = "lrtc", "lrtc-2"
PEERS = {"one thread": (ONE, "lightgbm"), "two threads": (TWO, "lightgbm-2")}
LEAST_OVER_LIGHTGBM, TWO_OVER_ONE = 2, 1.8


def checksum(estimator: Any, X: Any) -> float:
    """Of every array in the fitted tree; short enough to survive as a float."""
    return zlib.crc32(joblib.hash(estimator.tree_).encode())


def trees(**fields: Any) -> list[Model]:
    return [
        replace(model, facts=(leaves, checksum), encode=numbered_columns, **fields)
        for model in (ours(ONE), ours(TWO, n_jobs=2))
    ]


def lightgbms(**fields: Any) -> list[Model]:
    return [
        replace(model, encode=numbered_columns, **fields)
        for model in boosters("lightgbm", "lightgbm-2")
    ]


def check_each_set(bench: Bench, rows: pd.DataFrame, sizes: tuple[str, ...] = ("all",)) -> None:
    """Show the speed-ups over LightGBM, on one thread and on two, and hold the worst set's."""
    for title, (model, peer) in PEERS.items():
        bench.table(f"On {title}", versus(rows, [model], [peer], sizes))
        speedups = Pair(rows, model, peer).speedups()
        bench.each_at_least(f"speed-up over LightGBM on {title}", speedups, LEAST_OVER_LIGHTGBM)


def check_machine_was_quiet(bench: Bench, rows: pd.DataFrame) -> None:
    """Beside other work, LightGBM on two threads can take 80 times as long, which flatters lrtc."""
    ratio = Pair(rows, "lightgbm-2", "lightgbm").ratio("fit_s")
    bench.at_most("a quiet machine: LightGBM's time on two threads over one", ratio, 1.25)


def check_same_models(bench: Bench, rows: pd.DataFrame) -> None:
    ratios = Pair(rows, TWO, ONE).ratios("checksum")
    if len(ratios):
        bench.at_most("sets on which n_jobs=2 changes the model", (ratios != 1).sum(), 0)

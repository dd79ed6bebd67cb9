"""One and ten million rows: time against LightGBM, two threads, memory, and growth with rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from .. import threads
from ..bench import Bench
from ..made_up import classification, numbers
from ..models import BOOSTING, predict_proba
from ..protocol import DataSet
from ..summary import Pair, by_set, figures
from ..threads import ONE, PEERS, TWO

_TENTH, _FULL = "1000000x20", "10000000x20"
_LEAST_ON_ONE_THREAD = {_TENTH: 6, _FULL: 8}  # over LightGBM
_REGIONS = "regions-"  # a table that needs a deep tree, and runs only if it is asked for


def _has_regions(data: DataSet) -> bool:
    return data.name.startswith(_REGIONS)


def run(bench: Bench) -> None:
    makers: dict[str, Any] = {
        prefix + name: partial(make, bench.scaled(n_rows), 20)
        for prefix, make in {"": classification, _REGIONS: numbers}.items()
        for name, n_rows in {_TENTH: 1_000_000, _FULL: 10_000_000}.items()
        if not prefix or bench.options.sets
    }
    models = [
        *threads.trees(memory=True, calls=(predict_proba,), least_fits=5),
        *threads.lightgbms(memory=True),
        replace(BOOSTING, memory=True, takes=_has_regions),
    ]
    rows = bench.compare(bench.made_up(makers), models)
    bench.table("Default fit", by_set(rows).drop(columns="checksum", errors="ignore"))
    _against_peers(bench, rows)
    _two_threads(bench, Pair(rows, TWO, ONE))
    _memory_and_growth(bench, rows)
    threads.check_same_models(bench, rows)
    threads.check_machine_was_quiet(bench, rows)


def _against_peers(bench: Bench, rows: pd.DataFrame) -> None:
    for title, pair in PEERS.items():
        for name, speedup in Pair(rows, *pair).speedups().items():
            measure = f"speed-up over LightGBM on {title}, {name}"
            bounds = _LEAST_ON_ONE_THREAD if ONE in pair else {}
            bench.at_least(measure, speedup, bounds.get(name, threads.LEAST_OVER_LIGHTGBM))
    for name, speedup in Pair(rows, ONE, "boosting").speedups().items():
        bench.at_least(f"speed-up over boosting, {name}", speedup, 1)


def serial_shares(one: Any, two: Any, busy_cores: Any) -> tuple[Any, Any]:
    """The percent of a fit that runs on one thread, from its seconds on one and on two.

    Amdahl's law errs high, as it counts waiting for memory too. The time that the second core
    idles errs low, as a thread spins for a moment before it sleeps.
    """
    return 100 * (2 * two / one - 1), 100 * (2 - busy_cores) * two / one


def _two_threads(bench: Bench, pair: Pair) -> None:
    for work, bound in {"fit": threads.TWO_OVER_ONE, "predict_proba": 1.7}.items():
        for name, speedup in pair.speedups(f"{work}_s").items():
            bench.at_least(f"two threads over one, {work}, {name}", speedup, bound)
    high, low = serial_shares(pair.theirs("fit_s"), pair.ours("fit_s"), pair.ours("busy_cores"))
    table = pd.DataFrame({"by Amdahl's law": high, "by idle time": low})
    bench.table("Percent of the fit that runs on one thread", table.reset_index())
    for name, share in high.items():
        if name.endswith(_TENTH):
            bench.at_most(f"percent on one thread, by Amdahl's law, {name}", share, 5)


def _memory_and_growth(bench: Bench, rows: pd.DataFrame) -> None:
    peaks = pd.concat([figures(rows, model, "peak_over_x") for model in (ONE, TWO)], axis=1)
    for name, peak in peaks.max(axis=1).items():
        bench.at_most(
            f"peak memory of five fits over X's bytes, on one thread or two, {name}", peak, 1.5
        )
    for prefix in ("", _REGIONS):
        for what, column, bound in [("time", "fit_s", 13), ("memory", "peak_mb", 11)]:
            tenth, full = figures(rows, ONE, column).reindex([prefix + _TENTH, prefix + _FULL])
            bench.at_most(f"{what} for ten times the rows, {prefix}{_FULL}", full / tenth, bound)

"""Time, memory and quality of one model on one set."""

from __future__ import annotations

import ctypes
import gc
import math
import re
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .made_up import mixed_table
from .protocol import DataSet, Fold, quality

REPEAT_SECONDS = 0.05
_MOST_SECONDS = 15  # after which a call is not repeated

_warmed_up: set[tuple[str, bool]] = set()


@dataclass(frozen=True)
class Model:
    """A contender. It goes to a child process, so it holds no lambdas."""

    name: str
    make: Callable[[Fold], Any]
    encode: Callable[[Fold], Fold] | None = None  # runs outside the timing
    calls: tuple[Callable[[Any, Any], Any], ...] = ()  # timed on the training rows
    facts: tuple[Callable[[Any, Any], float], ...] = ()  # read off the fitted estimator
    takes: Callable[[DataSet], bool] | None = None
    warm_up_seconds: float = 0.0
    least_fits: int = 1
    scored: bool = True
    memory: bool = False
    time_limited: bool = True


def seconds(
    call: Callable[[], Any], least_calls: int = 1, patience: float = _MOST_SECONDS
) -> float:
    """The median time of as many calls as fill REPEAT_SECONDS.

    There are at least ``least_calls``, unless they take longer than ``patience`` seconds.
    """
    times: list[float] = []
    began = time.perf_counter()
    while not times or time.perf_counter() - began < (
        patience if len(times) < least_calls else REPEAT_SECONDS
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def with_busy_cores(call: Callable[[], float]) -> tuple[float, float]:
    """The call's result, and its processor time over its wall time."""
    wall, processor = time.perf_counter(), time.process_time()
    return call(), (time.process_time() - processor) / (time.perf_counter() - wall)


def with_peak_bytes(call: Callable[[], Any]) -> tuple[Any, int]:
    """The call's result, and how far it raised resident memory. Needs Linux with glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = _peak_resident_bytes()
    return call(), _peak_resident_bytes() - before


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def warm_up(model: Model, classify: bool) -> None:
    """Fit on a made-up table, once per process, to pay for imports and compilation."""
    if (model.name, classify) in _warmed_up:
        return
    model, data = replace(model, memory=False), DataSet("warm-up", [mixed_table(400, classify)])
    deadline = time.perf_counter() + model.warm_up_seconds
    evaluate(model, data)
    while time.perf_counter() < deadline:
        evaluate(model, data)
    _warmed_up.add((model.name, classify))


def evaluate(model: Model, data: DataSet) -> dict[str, float]:
    """Each figure's mean over the folds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pd.DataFrame([_evaluate_fold(model, fold) for fold in data.folds]).mean().to_dict()


def _evaluate_fold(model: Model, fold: Fold) -> dict[str, float]:
    fold = model.encode(fold) if model.encode else fold
    estimator = model.make(fold)
    fit = partial(estimator.fit, fold.X, fold.y)
    if model.memory:
        # The allocator keeps some of what a fit frees, so the peak depends on the number of fits.
        time_fits = partial(seconds, fit, model.least_fits, math.inf)
        (fit_seconds, busy_cores), peak = with_peak_bytes(partial(with_busy_cores, time_fits))
        row = {"fit_s": fit_seconds, "busy_cores": busy_cores}
        row |= {"peak_mb": peak / 1e6, "peak_over_x": peak / fold.X.nbytes}
    else:
        row = {"fit_s": seconds(fit, model.least_fits)}
    row |= quality(estimator, fold) if model.scored else {}
    row |= {fact.__name__: fact(estimator, fold.X) for fact in model.facts}
    return row | {
        f"{call.__name__}_s": seconds(partial(call, estimator, fold.X)) for call in model.calls
    }

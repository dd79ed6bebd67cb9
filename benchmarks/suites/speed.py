"""The default's fit against LightGBM's, on one thread and on two, and in a grid search."""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import chain
from unittest import mock

import pandas as pd
from sklearn.model_selection import GridSearchCV

from .. import threads
from ..bench import Bench
from ..made_up import mixed_table
from ..measuring import seconds
from ..models import model_tree
from ..protocol import DataSet, geometric_mean
from ..summary import Pair, figures
from ..threads import ONE, PEERS, TWO

_LEAST_MEANS = {"small": 10, "large": 5, "field": 7, "regression": 4}  # on one thread
_LONG_SECONDS = 0.2
# Equal times differ by this much from one measurement to the next.
_NO_SLOWER, _NOISE = 0.95, "less 5% for noise"
_SEARCH = "grid-search"


def run(bench: Bench) -> None:
    kinds: dict[str, str] = {}
    models = [*threads.trees(scored=False, least_fits=3), *threads.lightgbms(scored=False)]
    rows = bench.compare(_sets(bench, kinds), models)
    _against_lightgbm(bench, rows.assign(size=rows["set"].map(kinds)))
    _two_threads(bench, rows)
    threads.check_same_models(bench, rows)
    threads.check_machine_was_quiet(bench, rows)
    if bench.wants(_SEARCH):
        _grid_search(bench)


def _sets(bench: Bench, kinds: dict[str, str]) -> Iterator[DataSet]:
    """Notes each set's kind as it is read."""
    for data in chain(bench.sets(), bench.sets(subfolder="field")):
        kind = "field" if data.name.startswith("field/") else data.size
        kinds[data.name] = kind if data.n_classes else "regression"
        yield data


def _against_lightgbm(bench: Bench, rows: pd.DataFrame) -> None:
    for kind, bound in _LEAST_MEANS.items():
        speedup = Pair(rows, *PEERS["one thread"], kind).speedup()
        bench.at_least(f"speed-up over LightGBM on one thread, {kind} sets", speedup, bound)
    threads.check_each_set(bench, rows, tuple(_LEAST_MEANS))


def _two_threads(bench: Bench, rows: pd.DataFrame) -> None:
    pair = Pair(rows, TWO, ONE)
    speedups, is_long = pair.speedups(), pair.theirs("fit_s") > _LONG_SECONDS
    measure = f"two threads over one, fits over {_LONG_SECONDS} s"
    bench.at_least(measure, geometric_mean(speedups[is_long]), threads.TWO_OVER_ONE)
    bench.each_at_least(f"the same for shorter fits (1, {_NOISE})", speedups[~is_long], _NO_SLOWER)
    times = {name: figures(rows, name, "fit_s") for name in chain(*PEERS.values())}
    table = pd.DataFrame(times).assign(**{"two threads over one": speedups})[is_long]
    bench.table(f"Seconds of the fits over {_LONG_SECONDS} s", table.reset_index())


def _grid_search(bench: Bench) -> None:
    """Two workers, with the share of the cores that joblib gives them in a user's program."""
    fold = mixed_table(bench.scaled(100_000), classify=True)
    grid = {"min_samples_leaf": [20, 50]}
    searches = {
        n_jobs: GridSearchCV(model_tree(fold, n_jobs=n_jobs), grid, n_jobs=2, cv=3, refit=False)
        for n_jobs in (None, 1)
    }
    fits = [partial(search.fit, fold.X, fold.y) for search in searches.values()]
    with mock.patch.dict(os.environ):
        os.environ.pop("OMP_NUM_THREADS", None)  # or the workers would inherit the harness's limit
        fits[0]()  # starts the workers
        turns = [[seconds(fit) for fit in fits] for _ in range(3)]
    free, pinned = map(statistics.median, zip(*turns, strict=True))
    for n_jobs, time in zip(searches, (free, pinned), strict=True):
        bench.record({"set": _SEARCH, "model": f"n_jobs={n_jobs}", "fit_s": time})
    measure = f"a parallel grid search, n_jobs=None over n_jobs=1 (1, {_NOISE})"
    bench.at_least(measure, pinned / free, _NO_SLOWER)

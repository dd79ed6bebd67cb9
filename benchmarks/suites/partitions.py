"""Fits on a local cluster of worker processes, against the fit in memory and LightGBM's."""

from __future__ import annotations

import multiprocessing
import pickle
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client
from distributed.protocol import serialize_bytes

from lrtc import LogisticModelTree
from lrtc._distributed.partitions import Partitions

from ..bench import Bench
from ..made_up import frame, signal
from ..protocol import Fold, log_loss, read_set

_PARTITION_ROWS = 500_000
_REAL_SETS = ("adult", "nycflights13-late")
_NOISE = 0.1  # of a column's deviation


def made_up(index: int, n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng([7, index])
    X = rng.standard_normal((n_rows, 20))
    return frame(X).assign(target=(signal(X) + rng.logistic(size=n_rows) > 0).astype(np.int8))


def resampled(fold: Fold, index: int, n_rows: int) -> pd.DataFrame:
    """Of the training rows. The real held-out rows have no copy among them."""
    rng = np.random.default_rng([7, index])
    rows = rng.integers(len(fold.y), size=n_rows)
    table = fold.X.iloc[rows].reset_index(drop=True)
    for name in table.select_dtypes("number"):
        table[name] += _NOISE * fold.X[name].std() * rng.standard_normal(n_rows)
    return table.assign(target=fold.y[rows])


def cluster(n_workers: int, memory: str = "2GB") -> Client:
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    return Client(n_workers=n_workers, threads_per_worker=1, memory_limit=memory, **local)


def _fitted(table: Any, model: Any = None) -> Any:
    model = LogisticModelTree(n_jobs=2) if model is None else model
    return model.fit(table.drop(columns="target"), table["target"])


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _loss(model: Any, rows: pd.DataFrame) -> float:
    return log_loss(rows["target"].to_numpy(), model.predict_proba(rows.drop(columns="target")))


@contextmanager
def _traffic() -> Iterator[list[tuple[int, int]]]:
    """For each pass, the bytes that go to a worker, and those of the sum that comes back."""
    passes, total, each = [], Partitions.total, Partitions.each

    def counted(method: Any, size: Callable[[Any], int]) -> Any:
        def call(self: Partitions, label: str, function: Any, *shared: Any) -> Any:
            found = method(self, label, function, *shared)
            passes.append((len(pickle.dumps(shared)), int(size(found))))
            return found

        return call

    Partitions.total = counted(total, lambda found: len(serialize_bytes(found)))
    Partitions.each = counted(each, lambda found: sum(r.X.memory_usage().sum() for r, _ in found))
    try:
        yield passes
    finally:
        Partitions.total, Partitions.each = total, each


@contextmanager
def _peaks(client: Client) -> Iterator[dict[str, float]]:
    """The most resident memory of this process, and of any worker."""
    workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    peaks, done = {"client_mb": 0.0, "worker_mb": 0.0}, threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            for name, processes in ("client_mb", [psutil.Process()]), ("worker_mb", workers):
                peaks[name] = max(
                    peaks[name], *(each.memory_info().rss / 1e6 for each in processes)
                )

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def _lightgbm_seconds(client: Client, folder: str) -> float:
    from lightgbm import DaskLGBMClassifier

    table = dd.read_parquet(folder).rename(columns=lambda name: name.replace("-", "_"))
    return _timed(partial(_fitted, table, DaskLGBMClassifier(client=client, verbose=-1)))[1]


def _from_parquet(bench: Bench, name: str, make: Any, tests: dict[str, pd.DataFrame]) -> dict:
    n_rows = bench.scaled(_PARTITION_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(20):
            make(index, n_rows).to_parquet(Path(folder, f"part-{index:02}.parquet"))
        whole, in_memory = _timed(lambda: _fitted(pd.read_parquet(folder)))
        with cluster(2, "8GB") as client:  # LightGBM holds all rows
            client.run(lambda: LogisticModelTree() and None)  # imports
            with _traffic() as passes:
                model, seconds = _timed(lambda: _fitted(dd.read_parquet(folder)))
            row = {"set": name, "fit_s": seconds, "in_memory_s": in_memory, "passes": len(passes)}
            if find_spec("lightgbm") and "lightgbm" not in bench.options.without:
                row["lightgbm_s"] = _lightgbm_seconds(client, folder)
    for label, rows in tests.items():
        row[f"{label}_loss_ratio"] = _loss(model, rows) / _loss(whole, rows)
    row |= {"coefficients": model.get_n_coefficients(), "in_memory": whole.get_n_coefficients()}
    traffic = pd.DataFrame(passes, columns=["bytes to each worker", "bytes back"])
    bench.table(f"Passes, {name}", traffic.rename_axis("pass").reset_index())
    bench.record(row)
    return row


def _generated(n_partitions: int, n_rows: int) -> Any:
    return dd.from_map(made_up, range(n_partitions), args=[n_rows], meta=made_up(0, 0))


def _with_peaks(n_partitions: int, n_rows: int) -> dict[str, Any]:
    with cluster(2) as client, _peaks(client) as peaks, _traffic() as passes:
        _, seconds = _timed(partial(_fitted, _generated(n_partitions, n_rows)))
    return {"set": f"{n_partitions} partitions", "fit_s": seconds, "passes": len(passes)} | peaks


def _growing_rows(bench: Bench) -> None:
    """Each in a new process, since the allocator keeps some of what a fit frees."""
    rows = []
    for n_partitions in 20, 200:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(
                pool.submit(_with_peaks, n_partitions, bench.scaled(_PARTITION_ROWS)).result()
            )
        bench.record(rows[-1])
    bench.table("Ten times the rows, on workers of 2 GB", pd.DataFrame(rows))
    for name in "client_mb", "worker_mb":
        bench.at_most(f"growth of {name}", rows[1][name] / rows[0][name], 1.2)
    bench.at_most("passes, ten times the rows", rows[1]["passes"], 12)


def _other_workers(bench: Bench) -> None:
    table, models = _generated(8, bench.scaled(_PARTITION_ROWS)), []
    for n_workers, kills in (1, False), (2, False), (2, True):
        with cluster(n_workers) as client:
            victim = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))
            killer = threading.Timer(models[-1][1] * 0.7 if kills else 1e6, victim.kill)
            killer.start()
            models.append(_timed(partial(_fitted, table)))
            killer.cancel()
            bench.record(
                {"set": "workers", "workers": n_workers, "killed": not victim.is_running()}
            )
    bench.at_most("models that differ", len({pickle.dumps(model) for model, _ in models}) - 1, 0)


def _tables(bench: Bench) -> Iterator[tuple[str, Any, dict[str, pd.DataFrame]]]:
    yield "made-up", made_up, {"drawn": made_up(999, 200_000)}
    for name in _REAL_SETS:
        if (path := bench.options.folder / f"{name}.parquet").exists():
            fold = read_set(path).folds[0]
            tests = {
                "drawn": resampled(fold, 999, 200_000),
                "real": fold.X_test.assign(target=fold.y_test),
            }
            yield name, partial(resampled, fold), tests


def run(bench: Bench) -> None:
    if bench.wants("memory"):
        _growing_rows(bench)
    if bench.wants("workers"):
        _other_workers(bench)
    rows = [_from_parquet(bench, *table) for table in _tables(bench) if bench.wants(table[0])]
    bench.table("From Parquet, on two workers", pd.DataFrame(rows))
    for row in rows:
        for label in {"drawn_loss_ratio", "real_loss_ratio"} & set(row):
            bench.at_most(f"{label}, {row['set']}", row[label], 1.01)
        bench.at_most(
            f"time over that in memory, {row['set']}", row["fit_s"] / row["in_memory_s"], 2
        )
        speedup = row.get("lightgbm_s", np.nan) / row["fit_s"]
        bench.at_least(f"speed-up over LightGBM, {row['set']}", speedup, 3)
        bench.at_most(f"passes, {row['set']}", row["passes"], 12)

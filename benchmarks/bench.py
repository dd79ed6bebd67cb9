"""One run of a suite: picks the sets, runs the models, and keeps the rows and the summary."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import platform
import posixpath
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any

import pandas as pd
from pebble import ProcessPool

import lrtc
from lrtc._native.files import atomic_write

from .measuring import Model, evaluate, warm_up
from .protocol import DataSet, Fold, read_set
from .summary import Target, markdown, number

OVER_LIMIT = "over the time limit"


class Bench:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self._rows: list[dict[str, Any]] = []
        self._sections: list[str] = []
        self._targets: list[Target] = []
        # Compiled code cannot be interrupted, so a time limit needs a process to end.
        spawn: Any = multiprocessing.get_context("spawn")
        self._worker = ProcessPool(1, context=spawn) if options.limit else None

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *error: object) -> None:
        if self._worker:
            self._worker.stop()
            self._worker.join()

    def wants(self, name: str) -> bool:
        return self.options.sets is None or name in self.options.sets

    def scaled(self, count: int) -> int:
        return max(round(count * self.options.scale), min(count, 200))

    def sets(
        self, keep: Callable[[DataSet], bool] | None = None, subfolder: str = ""
    ) -> Iterator[DataSet]:
        """The folder's sets, read one at a time. Those of a subfolder have it in their names."""
        for path in sorted((self.options.folder / subfolder).glob("*.parquet")):
            name = posixpath.join(subfolder, path.stem)
            if self.wants(name):
                yield from filter(keep, [DataSet(name, read_set(path).folds)])

    def made_up(self, makers: dict[str, Callable[[], Fold]]) -> Iterator[DataSet]:
        return (DataSet(name, [make()]) for name, make in makers.items() if self.wants(name))

    def compare(self, sets: Iterable[DataSet], models: list[Model]) -> pd.DataFrame:
        """A row for each set and model. The models take turns, so drift hits all alike."""
        first = len(self._rows)
        for data in sets:
            for model in models:
                if model.name in self.options.without or (model.takes and not model.takes(data)):
                    continue
                row = {"set": data.name, "size": data.size, "model": model.name}
                self.record(row | self._attempt(model, data))
        rows = pd.DataFrame(self._rows[first:])
        return rows.reindex(columns=rows.columns.union(["set", "size", "model", "fit_s"], False))

    def _attempt(self, model: Model, data: DataSet) -> dict[str, Any]:
        limit = self.options.limit if model.time_limited else None
        try:
            self._call(None, warm_up, model, data.n_classes > 0)
            return self._call(limit, evaluate, model, data)
        except concurrent.futures.TimeoutError:
            return {"failure": OVER_LIMIT}
        except Exception as error:  # one model's failure must not cost a long run
            return {"failure": f"{type(error).__name__}: {error}".splitlines()[0][:150]}

    def _call(self, limit: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._worker is None:
            return function(*arguments)
        return self._worker.schedule(function, list(arguments), timeout=limit).result()

    def record(self, row: dict[str, Any]) -> None:
        self._rows.append(row)
        cells = (
            f"{value:<14}" if isinstance(value, str) else f"{name}={number(value)}"
            for name, value in row.items()
        )
        print(*cells, flush=True)
        self._write("csv", pd.DataFrame(self._rows).to_csv(index=False, lineterminator="\n"))

    def table(self, title: str, table: pd.DataFrame) -> None:
        if not table.empty:
            self._sections.append(f"### {title}\n\n{markdown(table)}")

    def at_least(self, measure: str, value: float, bound: float) -> None:
        self._targets.append(Target(measure, value, f"at least {bound:g}", value >= bound))

    def at_most(self, measure: str, value: float, bound: float) -> None:
        self._targets.append(Target(measure, value, f"at most {bound:g}", value <= bound))

    def each_at_least(self, measure: str, by_set: pd.Series, bound: float) -> None:
        """Hold the worst set to the bound, and name it."""
        if by_set.count():
            self.at_least(f"{measure}, worst set ({by_set.idxmin()})", by_set.min(), bound)

    def finish(self) -> None:
        """Print the summary. A target whose sets or models did not run is left out."""
        if not self._rows:
            raise SystemExit("Nothing ran: no set suits this suite and these options.")
        rows = pd.DataFrame(self._rows)
        if "failure" in rows:
            failures = rows.groupby(["model", "failure"])["set"].agg(", ".join)
            self.table("Did not finish", failures.reset_index())
        self.table("Targets", pd.DataFrame(self._targets).dropna())
        text = "\n\n".join([f"## {self.options.suite}", self._setting(), *self._sections]) + "\n"
        self._write("md", text)
        print(f"\n{text}")

    def _setting(self) -> str:
        limit = f", time limit {self.options.limit:g} s" if self.options.limit else ""
        return (
            f"lrtc {lrtc.__version__}, scikit-learn {version('scikit-learn')}, "
            f"NumPy {version('numpy')}, Python {platform.python_version()}, "
            f"{platform.system()} {platform.machine()}; scale {self.options.scale:g}{limit}."
        )

    def _write(self, suffix: str, text: str) -> None:
        if self.options.out:
            with atomic_write(self.options.out / f"{self.options.suite}.{suffix}") as path:
                path.write_text(text, encoding="utf-8")

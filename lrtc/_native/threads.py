"""A thread pool that lives for one call, so that nothing is left to hang after a fork."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()

# Below this many cells per task, threads spend their time waiting for the GIL.
_CELLS_WORTH_A_THREAD = 20_000


def raise_if_cancelled() -> None:
    """Called from long compiled loops, since signals reach only the main thread."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


class Pool:
    """Results come back in the order of the items, so they do not depend on ``n_jobs``."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = 1 if n_jobs is None else effective_n_jobs(n_jobs)
        self._executor: ThreadPoolExecutor | None = None

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *error: object) -> None:
        if self._executor is not None:
            self._cancelled.set()
            self._executor.shutdown(cancel_futures=True)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        cells: Callable[[Item], float],
    ) -> list[Result]:
        """``cells`` gives an item's size. Called from one of our threads, this stays in it."""
        if self.n_threads == 1 or len(items) < 2 or hasattr(_worker, "cancelled"):
            return [function(item) for item in items]
        sizes = [cells(item) for item in items]
        if max(sizes) < _CELLS_WORTH_A_THREAD:
            return [function(item) for item in items]
        largest_first = sorted(range(len(items)), key=lambda i: -sizes[i])
        try:
            futures = {i: self._started().submit(function, items[i]) for i in largest_first}
        except RuntimeError as error:
            raise MemoryError(f"Unable to start a thread for n_jobs: {error}") from error
        return [futures[i].result() for i in range(len(items))]

    def _started(self) -> ThreadPoolExecutor:
        if self._executor is None:
            self._cancelled = threading.Event()
            self._executor = ThreadPoolExecutor(
                self.n_threads, "lrtc", setattr, (_worker, "cancelled", self._cancelled)
            )
        return self._executor

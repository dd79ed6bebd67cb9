"""Chooses between memory, Dask's local scheduler and a cluster, and says which it chose.

The choice compares an estimate of the table's size with the memory that the process may use.
"""

from __future__ import annotations

import math
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ..._explain.wording import count
from ..columns.table import FileTable
from ..console import tell
from ..files.formats import parquet_file
from ..files.text_files import unpacked
from .pieces import PIECE_CELLS, TablePieces

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 20
# The share of memory for the threads that read pieces. The rest is for samples and for Python.
_SHARE_FOR_THREADS = 0.5

# At the peak of a fit: the numbers, the copies that are held out, and the engine's own arrays.
_BYTES_PER_CELL = 48
_COPIES_OF_TEXT = 2
_PROBE_BYTES = 1 << 22
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@contextmanager
def pieces_if_needed(
    table: FileTable, options: Namespace, why_not: Callable[[], str | None] = lambda: None
) -> Iterator[TablePieces | None]:
    """Yield None if the table should be read into memory, or else its pieces, with Dask set up.

    ``why_not`` returns the reason why the command cannot work on partitions, or None if it can.
    """
    size, limit = _estimate_size(table), options.memory or memory_limit()
    need = f"{table.path} needs about {_bytes_text(size.n_bytes)} of memory"
    need += f" (the limit is {_bytes_text(limit)})"
    if options.scheduler is None and size.n_bytes <= limit:
        if len(table.parts) > 1:
            tell(f"Reading {len(table.parts):,} files as one table, in memory.")
        yield None
        return
    why = f"{need}, so it is" if options.scheduler is None else "With --scheduler the table is"
    if problem := why_not():
        raise ValueError(f"{why} read in partitions. {problem}")
    if not all(map(find_spec, ["dask", "distributed"])):
        raise ImportError(f"{why} read in partitions, by Dask. Run: pip install 'lrtc[dask]'")
    import dask

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lrtc-")))
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        if options.scheduler is None:
            n_threads = _n_threads(limit, getattr(options, "n_jobs", None))
            stack.enter_context(dask.config.set(scheduler="threads", num_workers=n_threads))
            tell(f"{need}. Using Dask's local scheduler, with {count(n_threads, 'thread')}.")
        else:
            client = stack.enter_context(_cluster(options.scheduler))
            n_workers = _check_workers(client, table.parts[0].path.absolute())
            tell(f"Using the Dask cluster at {options.scheduler}: {count(n_workers, 'worker')}.")
        yield TablePieces(table, size.n_rows, scratch)


def _n_threads(limit: float, n_jobs: Any) -> int:
    """Return how many threads may each hold a piece within the memory limit."""
    from dask.system import CPU_COUNT

    room = _SHARE_FOR_THREADS * limit / (PIECE_CELLS * _BYTES_PER_CELL)
    return int(max(1, min(room, n_jobs if isinstance(n_jobs, int) and n_jobs > 0 else CPU_COUNT)))


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    """Yield a client of the cluster, and turn its failures into ConnectionError."""
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
    with client:
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(
                f"The cluster at {address} could not finish the work: {error}"
            ) from error


def _check_workers(client: Any, file: Path) -> int:
    """Check that every worker has lrtc and can see the file, and return their number."""
    from distributed import TimeoutError as Timeout

    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except Timeout:
        raise ConnectionError("The scheduler has no workers. Start some: dask worker") from None
    for worker, sees in (answers := client.run(os.path.exists, str(file))).items():
        if not sees:
            raise ValueError(
                f"Worker {worker} cannot see {file}. Every worker needs it at that path."
            )
    for worker, has in client.run(lambda: find_spec("lrtc") is not None).items():
        if not has:
            raise ImportError(f"Worker {worker} lacks lrtc. Run there: pip install 'lrtc[dask]'")
    return len(answers)


def refuse_if_too_large(table: FileTable) -> None:
    """Raise ValueError if several files do not fit in memory. One file is always tried."""
    limit = getattr(table.options, "memory", None) or memory_limit()
    if len(table.parts) > 1 and (need := _estimate_size(table).n_bytes) > limit:
        raise ValueError(
            f"This needs all of {table.path} in memory. That takes about {_bytes_text(need)}, "
            f"but the limit is {_bytes_text(limit)}. Name fewer files."
        )


class TableSize(NamedTuple):
    """An estimate of a table's size, from the metadata or the start of its files."""

    n_rows: float
    n_bytes: float  # of memory, to work on all rows at once


def _estimate_size(table: FileTable) -> TableSize:
    paths = [part.path for part in table.parts]
    if table.file.form == "Parquet":
        files = (parquet_file(path).metadata for path in paths)
        groups = (file.row_group(i) for file in files for i in range(file.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        n_rows, n_bytes = (float(sum(size[k] for size in sizes)) for k in (0, 1))
    else:  # formats that can only be read whole are tried whatever their size
        n_rows, n_bytes = _text_size(paths if table.file.separator else [])
    n_cells = n_rows * len(table.file.names)
    return TableSize(n_rows, _BYTES_PER_CELL * n_cells + _COPIES_OF_TEXT * n_bytes)


def _text_size(paths: list[Path]) -> tuple[float, float]:
    """Estimate the lines and bytes of text files, from the largest file of each compression."""
    n_lines = n_bytes = 0.0
    for suffix in sorted({path.suffix for path in paths}):
        sizes = {path: path.stat().st_size for path in paths if path.suffix == suffix}
        with max(sizes, key=sizes.__getitem__).open("rb") as file, unpacked(file, suffix) as stream:
            text = stream.read(_PROBE_BYTES)
            scale = sum(sizes.values()) / max(file.tell(), 1)
        n_lines += scale * max(text.count(b"\n"), text.count(b"\r"))
        n_bytes += scale * len(text)
    return n_lines, n_bytes


def memory_limit() -> float:
    """Return the least of the machine's memory, a container's limit and that of ``ulimit``."""
    limits = [_physical_memory(), *_container_limits()]
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _physical_memory() -> float:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(ImportError):
        import psutil  # for Windows; it comes with Dask

        return float(psutil.virtual_memory().total)
    return math.inf


def _container_limits() -> Iterator[float]:
    """Yield the memory limits of the process's control group and its parents (version 1 or 2)."""
    groups = {Path()}
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                own = Path(name.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" is no limit
                yield int((_ALL_GROUPS / file).read_text())


def _bytes_text(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"

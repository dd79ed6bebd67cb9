"""How much memory there is, and how much a table would take."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .decoding import unpacked
from .formats import parquet_file
from .sources import Source

# At the peak of a fit: the numbers, the copies that are held out, and the engine's own arrays.
BYTES_PER_CELL = 48
_COPIES_OF_TEXT = 2
_PROBE_BYTES = 1 << 22
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Size(NamedTuple):
    """Estimates, from a look at the files."""

    n_rows: float
    n_bytes: float  # of memory, to work on all rows at once


def size_of(source: Source) -> Size:
    paths = [part.path for part in source.parts]
    if source.layout.form == "Parquet":
        files = (parquet_file(path).metadata for path in paths)
        groups = (file.row_group(i) for file in files for i in range(file.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        n_rows, n_bytes = (float(sum(size[k] for size in sizes)) for k in (0, 1))
    else:  # formats that can only be read whole are tried whatever their size
        n_rows, n_bytes = _text_size(paths if source.layout.separator else [])
    n_cells = n_rows * len(source.layout.names)
    return Size(n_rows, BYTES_PER_CELL * n_cells + _COPIES_OF_TEXT * n_bytes)


def _text_size(paths: list[Path]) -> tuple[float, float]:
    """The lines and bytes. The start of the largest file of each compression speaks for all."""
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
    """The least of the machine's memory, a container's limit and that of ``ulimit``."""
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
    """Those of the process's control group and of each above it, in either version."""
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


def in_units(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"

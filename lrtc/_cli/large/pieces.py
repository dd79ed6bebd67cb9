"""Cuts a table's files into pieces that Dask's workers read, a few at a time.

``engine`` makes the ``TablePieces``. ``cleaning`` and ``rows`` give it a function that turns the
columns of one piece into a frame.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._data.doubts import made_up_rows
from ..._distributed.partitions import Partitions, TableRows
from ..._native.files import atomic_write
from ..columns.column import FileColumn
from ..columns.table import FilePart, FileTable
from ..files.batches import RowBatch, joined
from ..files.footer import SkippedRows
from ..files.formats import PARQUET, parquet_file
from .excerpt import Excerpt

PIECE_CELLS = 4_000_000

Reader = Callable[[list[FileColumn]], pd.DataFrame]


@dataclass(frozen=True)
class TablePiece:
    """The rows that make one Dask partition."""

    part: FilePart
    name: str
    is_copy: (
        bool  # whether it was copied to the scratch folder; text cannot be read from the middle
    )


@dataclass(frozen=True)
class _ScanResult:
    """What the first pass found in some files. Results are joined by adding them."""

    pieces: list[TablePiece]
    n_rows: int
    skipped: SkippedRows
    excerpt: Excerpt | None

    def __add__(self, other: _ScanResult) -> _ScanResult:
        a, b = self.excerpt, other.excerpt
        sums = self.pieces + other.pieces, self.n_rows + other.n_rows, self.skipped + other.skipped
        return _ScanResult(*sums, a + b if a and b else a or b)


class TablePieces:
    """A table that is read in pieces. Call ``scan`` before ``total`` or ``frame``."""

    def __init__(self, table: FileTable, about_rows: float, scratch: Path) -> None:
        self.table, self._about_rows, self._scratch = table, about_rows, scratch
        self._piece_rows = max(PIECE_CELLS // len(table.names), 1)
        self._pieces: list[TablePiece] = []
        self.n_rows = 0

    def scan(self) -> Excerpt:
        """Read all files once to find the pieces and count the rows, and return an excerpt."""
        files = [part._replace(path=part.path.absolute()) for part in self.table.parts]
        parts = list(chain(*map(self._split_row_groups, files)))
        found: _ScanResult = _total("the files", self._for_workers()._scan_part, parts)
        if found.excerpt is None:
            raise self.table.no_rows()
        self._pieces, self.n_rows, self.table.skipped = found.pieces, found.n_rows, found.skipped
        return found.excerpt

    def total(self, read: Reader, measure: Callable[[pd.DataFrame], Any]) -> Any:
        """Return the sum over all pieces of ``measure(read(columns))``."""
        load = _PieceLoader(self._for_workers(), read)
        return _total("the cells", lambda piece: measure(load(piece)), self._pieces)

    def frame(self, read: Reader, like: pd.DataFrame) -> Any:
        """Return a Dask DataFrame with a partition for each piece, and the columns of ``like``."""
        import dask.dataframe as dd

        load = _PieceLoader(self._for_workers(), read)
        return dd.from_map(load, self._pieces, meta=like[:0], enforce_metadata=False)

    def _for_workers(self) -> TablePieces:
        """Return a copy without the lists of files and pieces, which every task would carry."""
        return TablePieces(self.table.without_parts(), self._about_rows, self._scratch)

    def _split_row_groups(self, part: FilePart) -> Iterator[FilePart]:
        """Split a Parquet file into parts of about one piece each. Other files stay whole."""
        if part.path.suffix.lower() not in PARQUET:
            yield part
            return
        file = parquet_file(part.path).metadata
        sizes = [file.row_group(i).num_rows for i in range(file.num_row_groups)]
        for groups in _group_by_size(iter(range(len(sizes))), sizes.__getitem__, self._piece_rows):
            yield part._replace(row_groups=tuple(groups))
        if not sizes:
            yield part

    def _scan_part(self, part: FilePart) -> _ScanResult:
        """Read one part. If it is larger than a piece, copy it to the scratch folder in pieces."""
        skipped = SkippedRows()
        runs = _group_by_size(
            self.table.batches_of(part, skipped), lambda b: len(b.rows), self._piece_rows
        )
        ahead = list(islice(runs, 2))
        found, is_copy = _ScanResult([], 0, SkippedRows(), None), len(ahead) > 1
        for run in chain((ahead.pop(0) for _ in range(len(ahead))), runs):
            batch = joined(run)
            piece = TablePiece(part, str(batch.rows[0]), is_copy)
            if is_copy:
                self._write_copy(piece, batch)
            excerpt = Excerpt.of(batch, self.table.file.is_typed, self._about_rows)
            found += _ScanResult([piece], len(batch.rows), SkippedRows(), excerpt)
        return replace(found, skipped=skipped)

    def _write_copy(self, piece: TablePiece, batch: RowBatch) -> None:
        if not self._scratch.is_dir():
            raise ValueError(
                f"{piece.part.path} must be cut into pieces, but the workers cannot see "
                f"{self._scratch.parent}. Set TMPDIR to a folder that they share."
            )
        columns = [*batch.columns, pa.array(batch.rows)]
        cells = pa.table(columns, list(map(str, range(len(columns))))).unify_dictionaries()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            atomic_write(self._scratch / f"{piece.name}.arrow") as path,
            pa.ipc.new_stream(str(path), cells.schema, options=options) as writer,
        ):
            writer.write_table(cells)

    def _columns(self, piece: TablePiece) -> list[FileColumn]:
        if piece.is_copy:
            with pa.OSFile(str(self._scratch / f"{piece.name}.arrow")) as file:
                *cells, rows = pa.ipc.open_stream(file).read_all().columns
            batch = RowBatch(cells, rows.to_numpy())
        else:
            batch = joined(list(self.table.batches_of(piece.part, SkippedRows())))
        return self.table.columns(batch, {piece.part.number: piece.part.name})


@dataclass(frozen=True)
class _PieceLoader:
    """Reads one piece as a clean frame.

    Text is slow to parse, so its frame is cached on disk for later passes, if there is room.
    """

    pieces: TablePieces
    read: Reader

    def __call__(self, piece: TablePiece) -> pd.DataFrame:
        kept = self.pieces._scratch / f"{piece.name}.clean"
        if os.access(kept, os.R_OK):
            return pd.read_feather(kept, use_threads=False)
        with made_up_rows():  # that a column is blank in one piece says nothing
            frame = self.read(self.pieces._columns(piece))
        if not self.pieces.table.file.is_typed:
            with suppress(OSError, pa.ArrowException), atomic_write(kept) as path:
                frame.to_feather(path)
        return frame


def _group_by_size(
    items: Iterator[Any], size: Callable[[Any], int], most: int
) -> Iterator[list[Any]]:
    """Yield lists of consecutive items of total size at most ``most``, or one larger item."""
    run: list[Any] = []
    total = 0
    for item in items:
        if run and total + size(item) > most:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    if run:
        yield run


def _total(label: str, function: Callable[[Any], Any], items: list[Any]) -> Any:
    """Apply a function to each item on Dask's workers, and return the sum of the results."""
    import dask.array as da

    places = da.from_array(np.zeros((len(items), 1)), chunks=1)  # a row stands for each item
    tasks = Partitions(TableRows(places, places), verbose=True)
    return tasks.total(f"reading {label}", lambda _, index: function(items[index]))

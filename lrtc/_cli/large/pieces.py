"""Cuts a table's files into pieces that Dask's workers read, a few at a time."""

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
from ..._distributed.partitions import Partitions, Rows
from ..._native.files import atomic_write
from ..columns.column import Column
from ..columns.table import Table
from ..files.batches import Batch, joined
from ..files.data_rows import Skipped
from ..files.formats import PARQUET, parquet_file
from ..files.sources import Part
from .excerpt import Excerpt

PIECE_CELLS = 4_000_000

Reader = Callable[[list[Column]], pd.DataFrame]


@dataclass(frozen=True)
class Piece:
    part: Part
    name: str
    is_copy: bool  # in the scratch folder, since text can only be read from its start


@dataclass(frozen=True)
class _Found:
    pieces: list[Piece]
    n_rows: int
    skipped: Skipped
    excerpt: Excerpt | None

    def __add__(self, other: _Found) -> _Found:
        a, b = self.excerpt, other.excerpt
        sums = self.pieces + other.pieces, self.n_rows + other.n_rows, self.skipped + other.skipped
        return _Found(*sums, a + b if a and b else a or b)


class Pieces:
    def __init__(self, table: Table, about_rows: float, scratch: Path) -> None:
        self.table, self._about_rows, self._scratch = table, about_rows, scratch
        self._piece_rows = max(PIECE_CELLS // len(table.names), 1)
        self._pieces: list[Piece] = []
        self.n_rows = 0

    def survey(self) -> Excerpt:
        """The first pass, which finds the pieces."""
        files = [replace(part, path=part.path.absolute()) for part in self.table.source.parts]
        parts = list(chain(*map(self._divided, files)))
        found: _Found = _total("the files", self._for_workers()._cut, parts)
        if found.excerpt is None:
            raise self.table.no_rows()
        self._pieces, self.n_rows, self.table.passed = found.pieces, found.n_rows, found.skipped
        return found.excerpt

    def total(self, read: Reader, measure: Callable[[pd.DataFrame], Any]) -> Any:
        """The sum of a measure of each piece, in a pass that reads every cell."""
        load = _Loader(self._for_workers(), read)
        return _total("the cells", lambda piece: measure(load(piece)), self._pieces)

    def frame(self, read: Reader, like: pd.DataFrame) -> Any:
        """A Dask DataFrame with a partition for each piece."""
        import dask.dataframe as dd

        load = _Loader(self._for_workers(), read)
        return dd.from_map(load, self._pieces, meta=like[:0], enforce_metadata=False)

    def _for_workers(self) -> Pieces:
        """Without the lists of files and pieces, which every task would carry."""
        return Pieces(self.table.without_parts(), self._about_rows, self._scratch)

    def _divided(self, part: Part) -> Iterator[Part]:
        if part.path.suffix.lower() not in PARQUET:
            yield part
            return
        file = parquet_file(part.path).metadata
        sizes = [file.row_group(i).num_rows for i in range(file.num_row_groups)]
        for groups in _runs(iter(range(len(sizes))), sizes.__getitem__, self._piece_rows):
            yield replace(part, row_groups=tuple(groups))
        if not sizes:
            yield part

    def _cut(self, part: Part) -> _Found:
        skipped = Skipped()
        runs = _runs(self.table.batches_of(part, skipped), lambda b: len(b.rows), self._piece_rows)
        ahead = list(islice(runs, 2))
        found, is_copy = _Found([], 0, Skipped(), None), len(ahead) > 1
        for run in chain((ahead.pop(0) for _ in range(len(ahead))), runs):
            batch = joined(run)
            piece = Piece(part, str(batch.rows[0]), is_copy)
            if is_copy:
                self._write_copy(piece, batch)
            excerpt = Excerpt.of(batch, self.table.file.is_typed, self._about_rows)
            found += _Found([piece], len(batch.rows), Skipped(), excerpt)
        return replace(found, skipped=skipped)

    def _write_copy(self, piece: Piece, batch: Batch) -> None:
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

    def _columns(self, piece: Piece) -> list[Column]:
        if piece.is_copy:
            with pa.OSFile(str(self._scratch / f"{piece.name}.arrow")) as file:
                *cells, rows = pa.ipc.open_stream(file).read_all().columns
            batch = Batch(cells, rows.to_numpy())
        else:
            batch = joined(list(self.table.batches_of(piece.part, Skipped())))
        return self.table.columns(batch, {piece.part.number: piece.part.name})


@dataclass(frozen=True)
class _Loader:
    """Text is slow to read, so its clean form is kept for later passes, where there is room."""

    pieces: Pieces
    read: Reader

    def __call__(self, piece: Piece) -> pd.DataFrame:
        kept = self.pieces._scratch / f"{piece.name}.clean"
        if os.access(kept, os.R_OK):
            return pd.read_feather(kept, use_threads=False)
        with made_up_rows():  # that a column is blank in one piece says nothing
            frame = self.read(self.pieces._columns(piece))
        if not self.pieces.table.file.is_typed:
            with suppress(OSError, pa.ArrowException), atomic_write(kept) as path:
                frame.to_feather(path)
        return frame


def _runs(items: Iterator[Any], size: Callable[[Any], int], most: int) -> Iterator[list[Any]]:
    """Neighbours that are together no larger than ``most``, or else one alone."""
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
    import dask.array as da

    places = da.from_array(np.zeros((len(items), 1)), chunks=1)  # a row stands for each item
    tasks = Partitions(Rows(places, places), verbose=True)
    return tasks.total(f"reading {label}", lambda _, index: function(items[index]))

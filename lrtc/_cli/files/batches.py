"""What the reader of every format gives: column names and batches of cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._typing import Bools, Ints
from .layout import Header, Row, is_decoration

_BATCH_CELLS = 250_000


class Batch(NamedTuple):
    columns: list[pa.Array]
    rows: Ints  # numbered as a spreadsheet shows them
    ragged: Mapping[int, Row] = {}  # the rows that were cut or padded to fit, as written

    def select(self, kept: Bools) -> Batch:
        columns = [cells.filter(pa.array(kept)) for cells in self.columns]
        return Batch(columns, self.rows[kept], self.ragged)


class Opened(NamedTuple):
    header: Header
    batches: Iterator[Batch]
    form: str  # such as "Parquet" or "separated by commas"
    facts: list[str]  # how else the file was read
    separator: str | None = None
    types: tuple[pa.DataType, ...] = ()  # if it declares them
    guess: str = ""  # what a command that prints no facts should still say

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def is_typed(self) -> bool:
        return bool(self.types)


def joined(batches: list[Batch]) -> Batch:
    pieces = zip(*(batch.columns for batch in batches), strict=True)
    chunks = ([c for cells in each for c in getattr(cells, "chunks", [cells])] for each in pieces)
    types = (cells.type for cells in batches[0].columns)
    rows = np.concatenate([batch.rows for batch in batches])
    ragged = {number: row for batch in batches for number, row in batch.ragged.items()}
    return Batch(list(map(pa.chunked_array, chunks, types)), rows, ragged)


def to_batch(rows: Iterable[Row], start: int, names: Row) -> Batch:
    """``start`` is the number of the first row. Empty cells may be added or lacking at the end."""
    width, even, ragged = len(names), [], {}
    for number, row in enumerate(rows, start):
        if len(row) != width and is_decoration(" ".join(row)):
            row = []
        elif len(row) != width and ("".join(row[width:]).strip() or any(names[len(row) :])):
            ragged[number] = row
        even.append(row if len(row) == width else [*row, *[""] * width][:width])
    columns = ([cell or None for cell in column] for column in zip(*even, strict=True))
    arrays = [pa.array(cells, pa.string()) for cells in columns]
    return Batch(arrays, start + np.arange(len(even)), ragged)


def batch_rows(names: Row) -> int:
    return max(_BATCH_CELLS // max(len(names), 1), 256)

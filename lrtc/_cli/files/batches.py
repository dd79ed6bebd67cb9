"""Defines what the reader of every format returns: column names and batches of cells.

The readers in this folder make batches, and ``columns.table`` takes them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._typing import Bools, Ints
from .header import Header, Row, is_decoration

MOST_CELLS = 100_000_000  # in a sheet or a sparse file, whose gaps take memory too
_BATCH_CELLS = 250_000


class RowBatch(NamedTuple):
    """Some rows of a table, as one Arrow array for each column."""

    columns: list[pa.Array]
    rows: Ints  # numbered as a spreadsheet shows them
    ragged: Mapping[int, Row] = {}  # the rows that were cut or padded to fit, as written

    def select(self, kept: Bools) -> RowBatch:
        """Return the rows where ``kept``, of shape (n_rows,), is true."""
        columns = [cells.filter(pa.array(kept)) for cells in self.columns]
        return RowBatch(columns, self.rows[kept], self.ragged)


class OpenedFile(NamedTuple):
    """A file whose header has been read. Its batches can be iterated once."""

    header: Header
    batches: Iterator[RowBatch]
    form: str  # such as "Parquet" or "separated by commas"
    facts: list[str]  # how else the file was read, such as its encoding
    separator: str | None = None
    types: tuple[pa.DataType, ...] = ()  # of the columns, if the format declares them
    notice: str = ""  # names a guess, for the commands that do not print the facts

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def is_typed(self) -> bool:
        return bool(self.types)


def joined(batches: list[RowBatch]) -> RowBatch:
    """Concatenate batches without copying their cells. The columns become chunked arrays."""
    pieces = zip(*(batch.columns for batch in batches), strict=True)
    chunks = ([c for cells in each for c in getattr(cells, "chunks", [cells])] for each in pieces)
    types = (cells.type for cells in batches[0].columns)
    rows = np.concatenate([batch.rows for batch in batches])
    ragged = {number: row for batch in batches for number, row in batch.ragged.items()}
    return RowBatch(list(map(pa.chunked_array, chunks, types)), rows, ragged)


def to_batch(rows: Iterable[Row], start: int, names: Row) -> RowBatch:
    """Make a batch of text from rows, of which the first has the number ``start``.

    Each row is cut or padded to the width of ``names``. It is recorded as ragged if that cuts off a
    filled cell, or if it has no cell for a named column.
    """
    width, even, ragged = len(names), [], {}
    for number, row in enumerate(rows, start):
        if len(row) != width and is_decoration(" ".join(row)):
            row = []
        elif len(row) != width and ("".join(row[width:]).strip() or any(names[len(row) :])):
            ragged[number] = row
        even.append(row if len(row) == width else [*row, *[""] * width][:width])
    columns = ([cell or None for cell in column] for column in zip(*even, strict=True))
    arrays = [pa.array(cells, pa.string()) for cells in columns]
    return RowBatch(arrays, start + np.arange(len(even)), ragged)


def batch_rows(names: Row) -> int:
    """Return the number of rows in a batch of a table with these columns."""
    return max(_BATCH_CELLS // max(len(names), 1), 256)

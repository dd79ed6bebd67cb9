"""What the reader of every format gives: column names and batches of cells."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._typing import Ints
from .console import counted, quoted
from .layout import HEAD_ROWS, Header, Row, is_decoration

_BATCH_CELLS = 250_000


class Batch(NamedTuple):
    columns: list[pa.Array]
    rows: Ints  # numbered as a spreadsheet shows them


class Opened(NamedTuple):
    names: list[str]
    batches: Iterator[Batch]
    facts: list[str]  # how the file was read
    separator: str | None = None
    is_typed: bool = False


def batch_up(rows: Iterable[Row], header: Header) -> Iterator[Batch]:
    """Batches of the rows below the header."""
    numbered = islice(enumerate(rows, 1), header.n_rows, None)
    while chunk := list(islice(numbered, batch_rows(header.names))):
        columns = zip(*(_at_width(row, number, header) for number, row in chunk), strict=True)
        yield Batch(
            [pa.array([cell or None for cell in column], pa.string()) for column in columns],
            np.array([number for number, _ in chunk]),
        )


def _at_width(row: Row, number: int, header: Header) -> Row:
    """A row may differ from the header only in empty cells at its end."""
    width = len(header.names)
    if len(row) == width:
        return row
    if is_decoration(" ".join(row)):
        return [""] * width
    if any(row[width:]) or any(header.names[len(row) :]):
        raise ragged_row_error(number, " | ".join(row), len(row), header)
    return [*row, *[""] * width][:width]


def ragged_row_error(number: int, text: str, n_cells: int, header: Header) -> ValueError:
    return ValueError(
        f"Row {number} has {counted(n_cells, 'cell')}, but the header has {len(header.names)}: "
        f"{quoted(text)}. Mend that row, or pass --separator or --header-row."
    )


def head_size(options: Namespace) -> int:
    return max(HEAD_ROWS, options.header_row or 0)


def batch_rows(names: list[str]) -> int:
    return max(_BATCH_CELLS // max(len(names), 1), 256)


def header_facts(header: Header) -> list[str]:
    return [f"header in row {header.n_rows}"] if header.n_rows > 1 else []

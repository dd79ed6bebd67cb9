"""Reads Excel and OpenDocument workbooks."""

from __future__ import annotations

import fnmatch
import re
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .._config.limits import check_limit
from .._data.spelling import name_key
from .batches import Batch, Opened, batch_rows, head_size, header_facts, to_batch
from .console import listed, quoted
from .layout import Header, Row, find_header

_MOST_SHEET_CELLS = 100_000_000
_LAST_CELL = re.compile(r'dimension ref="\w+:([A-Z]+)(\d+)"')


def open_workbook(path: Path, options: Namespace) -> Opened:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_sheet_sizes(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        name, sheet = _choose_sheet(book, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}.") from None
    cells = sheet.iter_rows() if sheet.height else ()
    rows = ([_cell_text(cell) for cell in row] for row in cells)
    head = list(islice(rows, head_size(options)))
    header = find_header(head, options.header_row)
    facts = [f"sheet {quoted(name)}", *header_facts(header)]
    return Opened(header, _batches(chain(head[header.n_rows :], rows), header), facts)


def _batches(rows: Iterator[Row], header: Header) -> Iterator[Batch]:
    start = header.n_rows + 1
    while chunk := list(islice(rows, batch_rows(header.names))):
        yield to_batch(chunk, start, header)
        start += len(chunk)


def _check_sheet_sizes(path: Path) -> None:
    """A sheet is held as one block, so a lone cell in a far corner would exhaust memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                corner = _LAST_CELL.search(sheet.read(4096).decode("latin-1"))
            if corner:
                letters = enumerate(reversed(corner[1]))
                width = sum((ord(letter) - ord("@")) * 26**place for place, letter in letters)
                what = f"cells in a sheet that reaches to {corner[1]}{corner[2]}"
                check_limit(width * int(corner[2]), _MOST_SHEET_CELLS, what)


def _choose_sheet(book: Any, wanted: str | None) -> tuple[str, Any]:
    """The sheet asked for, or else the first that is more than a few lines of notes."""
    names = [name for name in book.sheet_names if not wanted or name_key(name) == name_key(wanted)]
    if not names:
        raise ValueError(f"There is no sheet {wanted!r}, only {listed(book.sheet_names)}.")
    for name in names:
        sheet = book.get_sheet_by_name(name)
        if sheet.width > 1 and sheet.height > 1:
            return name, sheet
    return names[0], book.get_sheet_by_name(names[0])


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

"""Reads Excel and OpenDocument workbooks with python-calamine.

``formats`` calls ``open_workbook``. Cells become text, so that a sheet is then read like a CSV.
"""

from __future__ import annotations

import fnmatch
import inspect
import re
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from shlex import quote
from typing import Any

from ..._config.limits import check_limit
from ..._data.spelling import name_key
from ..console import listed, quoted
from .batches import MOST_CELLS, OpenedFile, RowBatch, batch_rows, to_batch
from .header import MARGIN_ROWS, Header, Row, find_header, head_size

_TIMES_LONGER = 5
_DECLARED_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'\br="([A-Z]+)(\d+)"[^>]*(?<!/)>\s*<[^/]')


def open_workbook(path: Path, options: Namespace) -> OpenedFile:
    """Choose a sheet and find its header, and return it ready for reading."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_sheet_sizes(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheet = _choose_sheet(book, options)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}.") from None
    rows = (list(map(_cell_text, row)) for row in (sheet.iter_rows() if sheet.height else ()))
    head = list(islice(rows, head_size(options)))
    header = find_header(head, options)
    batches = _batches(chain(head[header.n_rows :], rows), header)
    fact = f"sheet {quoted(sheet.name)}"
    notice = "" if options.sheet or sheet.name == book.sheet_names[0] else f"Read from {fact}."
    return OpenedFile(header, batches, "a workbook", [fact], notice=notice)


def _batches(rows: Iterator[Row], header: Header) -> Iterator[RowBatch]:
    start = header.n_rows + 1
    while chunk := list(islice(rows, batch_rows(header.names))):
        yield to_batch(chunk, start, header.names)
        start += len(chunk)


def _check_sheet_sizes(path: Path) -> None:
    """Refuse an xlsx sheet whose filled cells span too large a rectangle.

    The reader allocates that rectangle, so one cell in a far corner would exhaust the memory.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                start = sheet.read(4096)
                if (
                    _span(_DECLARED_CORNER.findall(start))[0] > MOST_CELLS
                ):  # includes formatted blanks
                    size, corner = _span(_FILLED_CELL.findall(start + sheet.read()))
                    check_limit(size, MOST_CELLS, f"cells in a sheet that reaches to {corner}")


def _span(cells: list[tuple[bytes, bytes]]) -> tuple[int, str]:
    """Return the size of the rectangle from A1 that holds these cells, and its corner's name."""
    letters = max((column for column, _ in cells), key=lambda x: (len(x), x), default=b"")
    height = max((int(row) for _, row in cells), default=0)
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
    return width * height, f"{letters.decode()}{height}"


def _choose_sheet(book: Any, options: Namespace) -> Any:
    """Return the sheet of ``--sheet``, or the one with most of a model's columns, or the first."""
    from python_calamine import SheetVisibleEnum

    wanted = options.sheet
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if wanted or not names:
        names = [x for x in book.sheet_names if not wanted or name_key(x) == name_key(wanted)]
    if not names:
        raise ValueError(
            f"There is no sheet {wanted!r}. The sheets are {listed(book.sheet_names)}."
        )
    known = inspect.signature(book.get_sheet_by_name).parameters  # new releases warn without it
    load = partial(
        book.get_sheet_by_name, **{x: False for x in ["load_merged_cells"] if x in known}
    )
    tables = (sheet for sheet in map(load, names) if sheet.width > 1 and sheet.height > 1)
    if options.needs:
        keys = set(map(name_key, options.needs))
        return max(tables, key=partial(_n_found, keys), default=None) or load(names[0])
    first = next(tables, None) or load(names[0])
    for other in tables if first.height < MARGIN_ROWS else ():  # it may be a cover page
        if other.height > _TIMES_LONGER * first.height:
            raise ValueError(
                f"The first sheet is much shorter than another. Pass --sheet {quote(other.name)} "
                f"({other.height:,} rows) or --sheet {quote(first.name)} ({first.height} rows)."
            )
    return first


def _n_found(keys: set[str], sheet: Any) -> int:
    """Return the largest number of these names that one row at the top of the sheet holds."""
    rows = islice(sheet.iter_rows(), MARGIN_ROWS)
    return max(len(keys & {name_key(_cell_text(cell)) for cell in row}) for row in rows)


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

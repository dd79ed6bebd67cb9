"""Opens each kind of file as column names and batches of cells."""

from __future__ import annotations

import csv
import io
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._typing import Ints
from .console import counted, listed, quoted
from .layout import HEAD_ROWS, Header, Row, find_header, is_decoration
from .spelling import name_key

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ENCODING_BYTES = 200_000
_DIALECT_CHARACTERS = 20_000
_LONGEST_LINE = 1 << 20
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


def open_file(path: Path, options: Namespace) -> Opened:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.is_file():
        raise ValueError(f"Cannot read {path}: it is a folder or a pipe, not a file.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    if path.suffix.lower() in PARQUET:
        return _open_parquet(path)
    if path.suffix.lower() in WORKBOOKS:
        return _open_workbook(path, options)
    return _TextFile(path, options).open()


def _open_parquet(path: Path) -> Opened:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from None
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def batches() -> Iterator[Batch]:
        start = 1
        for batch in file.iter_batches(_batch_rows(names), columns=names):
            yield Batch(batch.columns, np.arange(start, start + len(batch)))
            start += len(batch)

    return Opened(names, batches(), ["Parquet"], is_typed=True)


def _open_workbook(path: Path, options: Namespace) -> Opened:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        name, sheet = _choose_sheet(book, options.sheet)
    except CalamineError as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}.") from None
    cells = sheet.iter_rows() if sheet.height else ()
    rows = ([_cell_text(cell) for cell in row] for row in cells)
    head = list(islice(rows, _head_size(options)))
    header = find_header(head, options.header_row)
    facts = [f"sheet {quoted(name)}", *_header_facts(header)]
    return Opened(header.names, _batch_up(chain(head, rows), header), facts)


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


class _TextFile:
    def __init__(self, path: Path, options: Namespace) -> None:
        import chardet

        self.path, self.options = path, options
        with pa.input_stream(path) as stream:
            found = options.encoding or chardet.detect(stream.read(_ENCODING_BYTES))["encoding"]
        if found is None:
            raise ValueError(f"{path} is not text, and is not named like a workbook or Parquet.")
        self.encoding = found.lower().replace("ascii", "utf-8")  # accents may come further down

    def open(self) -> Opened:
        with self._text() as text:
            lines = list(islice(self._lines(text), _head_size(self.options)))
        separator = self.options.separator or self._find_separator(lines)
        head = list(islice(self._rows(separator), len(lines)))
        header = find_header(head, self.options.header_row)
        # Arrow is many times faster, but cannot skip the spaces before a cell, or count rows
        # that hold line breaks above the data.
        above = chain.from_iterable(head[: header.n_rows])
        needs_python = (
            separator == " "
            or any(f'{separator} "' in line for line in lines)
            or any("\n" in cell for cell in above)
            or any(len(row) != len(header.names) for row in head[header.n_rows :][:1])
        )
        if needs_python:
            batches = _batch_up(self._rows(separator), header)
        else:
            batches = self._arrow_batches(separator, header)
        facts = [self.encoding, f"separated by {_SEPARATORS.get(separator, repr(separator))}"]
        return Opened(header.names, batches, facts + _header_facts(header), separator)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self.encoding)

    def _lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        try:
            while line := text.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise ValueError(f"A line is longer than {_LONGEST_LINE:,} characters.")
                yield line.replace("\0", "").removeprefix("\ufeff")
        except UnicodeError:
            raise self._wrong_encoding() from None

    def _find_separator(self, lines: list[str]) -> str:
        import clevercsv

        sample = "".join(lines)[:_DIALECT_CHARACTERS]
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(_SEPARATORS))
        if dialect is None:
            raise ValueError("Cannot tell what separates the columns. Pass --separator.")
        return dialect.delimiter or "\t"  # one column, whose cells may hold commas

    def _rows(self, separator: str) -> Iterator[Row]:
        with self._text() as text:
            lines = self._lines(text)
            if separator == " ":
                lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                yield from reader
            except csv.Error as error:
                place = f"Cannot read line {reader.line_num}"
                raise ValueError(f"{place}: {error}. Is a quote above it left open?") from None

    def _arrow_batches(self, separator: str, header: Header) -> Iterator[Batch]:
        from pyarrow import csv as arrow_csv

        names = [str(j) for j in range(len(header.names))]
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if is_decoration(row.text):
                skipped.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        reading = arrow_csv.ReadOptions(
            use_threads=False, skip_rows=header.n_rows, column_names=names, encoding=self.encoding
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        start = header.n_rows + 1
        try:
            with arrow_csv.open_csv(self.path, reading, parsing, converting) as reader:
                for batch in filter(len, reader):
                    rows = np.arange(start, start + len(batch) + len(skipped))
                    rows = rows[~np.isin(rows, skipped)][: len(batch)]
                    start = int(rows[-1]) + 1
                    skipped[:] = [row for row in skipped if row > rows[-1]]
                    yield Batch(batch.columns, rows)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                row = ragged[0]
                raise _ragged(row.number, row.text, row.actual_columns, header) from None
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise self._wrong_encoding() from None
            raise ValueError(f"Cannot read on from row {start}. Is a quote left open?") from None

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.path} is not all {self.encoding} text. Pass --encoding, such as gbk or cp1252."
        )


def _batch_up(rows: Iterable[Row], header: Header) -> Iterator[Batch]:
    """Batches of the rows below the header."""
    numbered = islice(enumerate(rows, 1), header.n_rows, None)
    while chunk := list(islice(numbered, _batch_rows(header.names))):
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
        raise _ragged(number, " | ".join(row), len(row), header)
    return [*row, *[""] * width][:width]


def _ragged(number: int, text: str, n_cells: int, header: Header) -> ValueError:
    return ValueError(
        f"Row {number} has {counted(n_cells, 'cell')}, but the header has {len(header.names)}: "
        f"{quoted(text)}. Mend that row, or pass --separator or --header-row."
    )


def _head_size(options: Namespace) -> int:
    return max(HEAD_ROWS, options.header_row or 0)


def _batch_rows(names: list[str]) -> int:
    return max(_BATCH_CELLS // max(len(names), 1), 256)


def _header_facts(header: Header) -> list[str]:
    return [f"header in row {header.n_rows}"] if header.n_rows > 1 else []

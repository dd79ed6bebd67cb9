"""Reads CSV and other text tables."""

from __future__ import annotations

import csv
import io
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .batches import Batch, Opened, batch_up, head_size, header_facts, ragged_row_error
from .layout import Header, Row, find_header, is_decoration

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ENCODING_BYTES = 200_000
_DIALECT_CHARACTERS = 20_000
_LONGEST_LINE = 1 << 20


class TextFile:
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
            lines = list(islice(self._lines(text), head_size(self.options)))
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
            batches = batch_up(self._rows(separator), header)
        else:
            batches = self._arrow_batches(separator, header)
        facts = [self.encoding, f"separated by {_SEPARATORS.get(separator, repr(separator))}"]
        return Opened(header.names, batches, facts + header_facts(header), separator)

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
                raise ragged_row_error(row.number, row.text, row.actual_columns, header) from None
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise self._wrong_encoding() from None
            raise ValueError(f"Cannot read on from row {start}. Is a quote left open?") from None

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.path} is not all {self.encoding} text. Pass --encoding, such as gbk or cp1252."
        )

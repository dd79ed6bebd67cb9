"""Reads CSV and other text tables."""

from __future__ import annotations

import csv
import io
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from .batches import Batch, Opened, head_size, header_facts, to_batch
from .layout import Header, Row, find_header

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ENCODING_BYTES = 200_000
_DIALECT_CHARACTERS = 8_000
_LONGEST_LINE = 1 << 20
_CHARACTERS_PER_COLUMN = 20_000
_BLOCK_CHARACTERS = (1 << 21, 1 << 25)  # the least and most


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
            lines = list(islice(_lines(text), head_size(self.options)))
            separator = self.options.separator or _find_separator(lines)
            skip = _has_spaces_to_skip("".join(lines), separator)
            head = list(islice(_rows(chain(lines, _lines(text)), separator, 1, skip), len(lines)))
        header = find_header(head, self.options.header_row)
        facts = [self.encoding, f"separated by {_SEPARATORS.get(separator, repr(separator))}"]
        batches = self._batches(separator, header)
        return Opened(header, batches, facts + header_facts(header), separator)

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self.encoding) as text:
                yield text
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not all {self.encoding} text. "
                "Pass --encoding, such as gbk or cp1252."
            ) from None

    def _batches(self, separator: str, header: Header) -> Iterator[Batch]:
        """Reads blocks here, since Arrow's own streaming can abort a process that ends early."""
        width, start = len(header.names), header.n_rows + 1
        size = int(np.clip(width * _CHARACTERS_PER_COLUMN, *_BLOCK_CHARACTERS))
        with self._text() as text:
            list(islice(_rows(_lines(text), separator, 1, True), header.n_rows))
            while block := text.read(size).replace("\0", "") + next(_lines(text), ""):
                if columns := _parse_regular(block, separator, width):
                    batch = Batch(columns, start + np.arange(len(columns[0])))
                else:
                    batch = to_batch(_block_rows(block, text, separator, start), start, header)
                start += len(batch.rows)
                yield batch


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"A line is longer than {_LONGEST_LINE:,} characters.")
        yield line.replace("\0", "").removeprefix("\ufeff")


def _find_separator(lines: list[str]) -> str:
    import clevercsv

    sample = "".join(lines)[:_DIALECT_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(_SEPARATORS))
    if dialect is None:
        raise ValueError("Cannot tell what separates the columns. Pass --separator.")
    return dialect.delimiter or "\t"  # one column, whose cells may hold commas


def _has_spaces_to_skip(text: str, separator: str) -> bool:
    """Elsewhere a cell keeps its padding, as it does in pandas."""
    return separator == " " or ('"' in text and bool(re.search(f'{re.escape(separator)} +"', text)))


def _parse_regular(block: str, separator: str, width: int) -> list[pa.Array] | None:
    """The fast way, for a block of whole, even rows with no spaces to skip before a cell."""
    if block.count('"') % 2 or _has_spaces_to_skip(block, separator):
        return None
    names = [str(j) for j in range(width)]
    buffer = pa.BufferOutputStream()  # Arrow's threads must hold nothing of Python's
    size = buffer.write(block.encode())
    try:
        table = arrow_csv.read_csv(
            buffer.getvalue(),
            arrow_csv.ReadOptions(use_threads=False, block_size=size + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _block_rows(block: str, rest: TextIO, separator: str, start: int) -> Iterator[Row]:
    """The last row may run on past the block, inside quotes."""
    lines, skip = io.StringIO(block), _has_spaces_to_skip(block, separator)
    for row in _rows(chain(lines, _lines(rest)), separator, start, skip):
        yield row
        if lines.tell() == len(block):
            return


def _rows(lines: Iterable[str], separator: str, start: int, skip_spaces: bool) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces):
            yield row
            start += 1
    except csv.Error as error:
        raise ValueError(f"Cannot read row {start}: {error}. Is a quote left open?") from None

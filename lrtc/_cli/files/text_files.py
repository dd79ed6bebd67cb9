"""Reads CSV and other text tables."""

from __future__ import annotations

import csv
import io
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .batches import Batch, Opened, to_batch
from .decoding import open_text
from .layout import NUMBER, Header, Row, find_header, head_size

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATORS |= {"，": "full-width commas", " ": "spaces"}
_NUMBERS_IN_ONE_CELL = re.compile(r"(?m)(?:^|\t) *[-.\d]+(?: +[-.\d]+)+ *(?:\t|$)")
_DIALECT_CHARACTERS = 50_000
_LONGEST_LINE = 1 << 20
_CHARACTERS_PER_COLUMN = 20_000
_BLOCK_CHARACTERS = (1 << 21, 1 << 25)  # the least and most


class Dialect(NamedTuple):
    separator: str
    quote: str  # "" for none

    def skips_spaces(self, text: str) -> bool:
        """Elsewhere a cell keeps its padding, as it does in pandas."""
        padded = f"{re.escape(self.separator)} +{self.quote}"
        return self.separator == " " or bool(self.quotes(text) and re.search(padded, text))

    def quotes(self, text: str) -> int:
        return text.count(self.quote) if self.quote and self.quote in text else 0  # in is quicker

    def rows(self, lines: Iterable[str], skip_spaces: bool = True, start: int = 1) -> Iterator[Row]:
        if self.separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        csv.field_size_limit(_LONGEST_LINE)
        marks = {"delimiter": self.separator, "quotechar": self.quote or None}
        try:
            for row in csv.reader(lines, skipinitialspace=skip_spaces, **marks):  # type: ignore[arg-type]
                yield row
                start += 1
        except csv.Error:
            raise _open_quote(start) from None


def open_delimited(path: Path, encoding: str, options: Namespace) -> Opened:
    with open_text(path, encoding) as text:
        lines = list(islice(_lines(text), head_size(options)))
        dialect = _find_dialect("".join(lines[options.skip_rows :]), options)
        rows = dialect.rows(chain(lines, _lines(text)), dialect.skips_spaces("".join(lines)))
        header = find_header(list(islice(rows, len(lines))), options)
    form = "separated by " + _SEPARATORS.get(dialect.separator, repr(dialect.separator))
    facts = ["single quotes"] * (dialect.quote == "'")
    return Opened(header, _batches(path, encoding, dialect, header), form, facts, dialect.separator)


def _find_dialect(text: str, options: Namespace) -> Dialect:
    """The one that cuts the most rows into equally many clean cells."""
    lines = text[:_DIALECT_CHARACTERS].splitlines(keepends=True) or [""]
    separators = [options.separator] if options.separator else list(_SEPARATORS)
    dialects = [Dialect(each, _find_quote(text, each, options.quote)) for each in separators]
    fits = [_fit(dialect, lines) for dialect in dialects]
    # Beside tabs, spaces only separate bare numbers.
    if not options.separator and fits[0] and any(" " in line for line in lines):
        fits[-1] *= 2 * (2 * len(_NUMBERS_IN_ONE_CELL.findall("".join(lines))) > len(lines))
    return dialects[int(np.argmax(fits))]  # tabs for one column, whose cells may hold commas


def _find_quote(text: str, separator: str, given: str | None) -> str:
    edge = f"[{re.escape(separator)}\n]"
    n_cells = {q: len(re.findall(f"{edge} *{q}[^{q}\n]*{q} *(?={edge})", text)) for q in "\"'"}
    return max(n_cells, key=n_cells.__getitem__) if given is None else given


def _fit(dialect: Dialect, lines: list[str]) -> float:
    rows = [row for row in dialect.rows(lines) if "".join(row).strip()]
    widths = [len(row) for row in rows]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    n_even, width = max((n, width) for width, n in counts.items())
    share = n_even / (len(rows) - widths.index(width))  # titles above do not count against it
    if share < (0.75 if dialect.separator == " " else 0.4) or (n_even == 1 and widths[0] != width):
        return 0
    cells = [cell.strip() for row in rows if len(row) == width for cell in row]
    return (
        sum(1 if NUMBER.fullmatch(x) or not set(x) & set(",;|\t") else 0.1 for x in cells) / width
    )


def _batches(path: Path, encoding: str, dialect: Dialect, header: Header) -> Iterator[Batch]:
    """Reads blocks here, since Arrow's own streaming can abort a process that ends early."""
    width, start = len(header.names), header.n_rows + 1
    size = int(np.clip(width * _CHARACTERS_PER_COLUMN, *_BLOCK_CHARACTERS))
    with open_text(path, encoding) as text:
        list(islice(dialect.rows(_lines(text)), header.n_rows))
        while block := text.read(size).replace("\0", "") + next(_lines(text), ""):
            block = block.removeprefix("\ufeff")
            if columns := _parse_regular(block, dialect, width):
                batch = Batch(columns, start + np.arange(len(columns[0])))
            else:
                batch = to_batch(_block_rows(block, text, dialect, start), start, header.names)
            _refuse_open_quote(batch, dialect.separator)
            start += len(batch.rows)
            yield batch


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"A line is longer than {_LONGEST_LINE:,} characters.")
        yield line.replace("\0", "").removeprefix("\ufeff")


def _parse_regular(block: str, dialect: Dialect, width: int) -> list[pa.Array] | None:
    """The fast way, for a block of whole, even rows with no spaces to skip before a cell."""
    if dialect.quotes(block) % 2 or dialect.skips_spaces(block) or not dialect.separator.isascii():
        return None
    types = {str(j): pa.string() for j in range(width)}
    buffer = pa.BufferOutputStream()  # Arrow's threads must hold nothing of Python's
    size = buffer.write(block.encode())
    marks = {"delimiter": dialect.separator, "quote_char": dialect.quote or False}
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            buffer.getvalue(),
            arrow_csv.ReadOptions(use_threads=False, block_size=size + 1, column_names=list(types)),
            arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False, **marks),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
        return [column.combine_chunks() for column in table.columns]
    return None


def _block_rows(block: str, rest: TextIO, dialect: Dialect, start: int) -> Iterator[Row]:
    """The last row may run on past the block, inside quotes."""
    lines = io.StringIO(block)
    for row in dialect.rows(chain(lines, _lines(rest)), dialect.skips_spaces(block), start):
        yield row
        if lines.tell() == len(block):
            return


def _refuse_open_quote(batch: Batch, separator: str) -> None:
    """It swallows the rows below, and in the last column does not even make its own ragged."""
    last, n_marks = batch.columns[-1], len(batch.columns) - 1
    broken = pc.indices_nonzero(pc.match_substring(last, "\n")).to_pylist()
    suspects = [
        (batch.rows[i], last[i].as_py()) for i in broken if n_marks > 1 and separator != " "
    ]
    suspects += [(number, cell) for number, row in batch.ragged.items() for cell in row]
    for number, cell in suspects:
        if "".join(cell.split("\n")[1:2]).count(separator) >= max(n_marks, 1):
            raise _open_quote(number)


def _open_quote(row: int) -> ValueError:
    return ValueError(
        f"Row {row} has a quote that is not closed. Close it, or pass --quote none if quotes are "
        "plain text in this file."
    )

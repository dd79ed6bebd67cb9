"""Reads CSV and other text tables, which may be compressed.

``formats`` calls ``open_delimited``. Arrow parses the regular blocks of a file, and the slower
``csv`` module parses blocks that have uneven rows or padding.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
import zipfile
import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .batches import OpenedFile, RowBatch, to_batch
from .header import NUMBER, Header, Row, find_header, head_size

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATORS |= {"，": "full-width commas", " ": "spaces"}
_NUMBERS_IN_ONE_CELL = re.compile(r"(?m)(?:^|\t) *[-.\d]+(?: +[-.\d]+)+ *(?:\t|$)")
_DIALECT_CHARACTERS = 50_000
_LONGEST_LINE = 1 << 20
_CHARACTERS_PER_COLUMN = 20_000
_BLOCK_CHARACTERS = (1 << 21, 1 << 25)  # the least and most

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_ENCODINGS = ["utf-16", "utf-32", "cp1252", "gb18030"]  # besides UTF-8
_SAMPLE_BYTES = 200_000
_ADVICE = "Name its encoding, as in --encoding cp1252. Other common ones are gbk, cp1251 and cp932."


class TextDialect(NamedTuple):
    """The characters that separate and quote the cells of a text file."""

    separator: str
    quote: str  # "" for none

    def skips_spaces(self, text: str) -> bool:
        """Return whether to skip spaces before the cells of this text.

        That is needed if spaces are the separator or precede a quote. Otherwise a cell keeps its
        padding, as it does in pandas.
        """
        padded = f"{re.escape(self.separator)} +{self.quote}"
        return self.separator == " " or bool(self.count_quotes(text) and re.search(padded, text))

    def count_quotes(self, text: str) -> int:
        # Most blocks have none, and a search is quicker than a count.
        return text.count(self.quote) if self.quote and self.quote in text else 0

    def rows(self, lines: Iterable[str], skip_spaces: bool = True, start: int = 1) -> Iterator[Row]:
        """Yield the cells of each row. ``start`` is the number of the first row, for messages."""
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


def open_delimited(path: Path, encoding: str, options: Namespace) -> OpenedFile:
    """Find the dialect and the header of a text table, and return it ready for reading."""
    with open_text(path, encoding) as text:
        lines = list(islice(_lines(text), head_size(options)))
        dialect = _find_dialect("".join(lines[options.skip_rows :]), options)
        rows = dialect.rows(chain(lines, _lines(text)), dialect.skips_spaces("".join(lines)))
        header = find_header(list(islice(rows, len(lines))), options)
    form = "separated by " + _SEPARATORS.get(dialect.separator, repr(dialect.separator))
    facts = ["single quotes"] * (dialect.quote == "'")
    return OpenedFile(
        header, _batches(path, encoding, dialect, header), form, facts, dialect.separator
    )


def _find_dialect(text: str, options: Namespace) -> TextDialect:
    """Return the dialect that cuts the most rows into equally many clean cells."""
    lines = text[:_DIALECT_CHARACTERS].splitlines(keepends=True) or [""]
    separators = [options.separator] if options.separator else list(_SEPARATORS)
    dialects = [TextDialect(each, _find_quote(text, each, options.quote)) for each in separators]
    scores = [_dialect_score(dialect, lines) for dialect in dialects]
    # Beside tabs, spaces only separate bare numbers.
    if not options.separator and scores[0] and any(" " in line for line in lines):
        scores[-1] *= 2 * (2 * len(_NUMBERS_IN_ONE_CELL.findall("".join(lines))) > len(lines))
    return dialects[int(np.argmax(scores))]  # tabs for one column, whose cells may hold commas


def _find_quote(text: str, separator: str, given: str | None) -> str:
    """Return the given quote, or else the one that surrounds more cells."""
    edge = f"[{re.escape(separator)}\n]"
    n_cells = {q: len(re.findall(f"{edge} *{q}[^{q}\n]*{q} *(?={edge})", text)) for q in "\"'"}
    return max(n_cells, key=n_cells.__getitem__) if given is None else given


def _dialect_score(dialect: TextDialect, lines: list[str]) -> float:
    """Return about how many lines the dialect cuts into equally many clean cells; 0 if few."""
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


def _batches(path: Path, encoding: str, dialect: TextDialect, header: Header) -> Iterator[RowBatch]:
    """Yield the rows below the header, one block of text at a time.

    Arrow's own streaming reader is not used, since it can abort a process that ends early.
    """
    width, start = len(header.names), header.n_rows + 1
    size = int(np.clip(width * _CHARACTERS_PER_COLUMN, *_BLOCK_CHARACTERS))
    with open_text(path, encoding) as text:
        list(islice(dialect.rows(_lines(text)), header.n_rows))
        while block := text.read(size).replace("\0", "") + next(_lines(text), ""):
            block = block.removeprefix("\ufeff")
            if columns := _parse_regular(block, dialect, width):
                batch = RowBatch(columns, start + np.arange(len(columns[0])))
            else:
                batch = to_batch(_block_rows(block, text, dialect, start), start, header.names)
            _refuse_open_quote(batch, dialect.separator)
            start += len(batch.rows)
            yield batch


def _lines(text: TextIO) -> Iterator[str]:
    """Yield lines without NUL characters and byte-order marks. Refuse a line that is too long."""
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters.")
        yield line.replace("\0", "").removeprefix("\ufeff")


def _parse_regular(block: str, dialect: TextDialect, width: int) -> list[pa.Array] | None:
    """Parse a block with Arrow. Return None unless its rows are whole, even and not padded."""
    if (
        dialect.count_quotes(block) % 2
        or dialect.skips_spaces(block)
        or not dialect.separator.isascii()
    ):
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


def _block_rows(block: str, rest: TextIO, dialect: TextDialect, start: int) -> Iterator[Row]:
    """Yield the rows of a block. If it ends inside quotes, its last row goes on into ``rest``."""
    lines = io.StringIO(block)
    for row in dialect.rows(chain(lines, _lines(rest)), dialect.skips_spaces(block), start):
        yield row
        if lines.tell() == len(block):
            return


def _refuse_open_quote(batch: RowBatch, separator: str) -> None:
    """Raise ValueError if a cell seems to contain whole rows, as after an unclosed quote.

    In the last column such a quote does not make its row ragged, so that is checked as well.
    """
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


def unpacked(file: BinaryIO, suffix: str) -> Any:
    """Return a stream of the file's content, decompressed as its suffix says."""
    if suffix.lower() != ".zip":
        return pa.input_stream(file, _COMPRESSIONS.get(suffix.lower()))
    archive = zipfile.ZipFile(file)
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
    if len(names) != 1:
        raise OSError(f"it holds {len(names)} files, so unpack it first")
    return archive.open(names[0])


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, unpacked(file, path.suffix) as stream:
            yield stream
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # or a password
        raise ValueError(f"Cannot read {path}: {error}.") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
            yield text
    except UnicodeError:
        raise ValueError(f"Part of {path} is not {encoding} text. {_ADVICE}") from None


def find_encoding(path: Path) -> str:
    """Return UTF-8 if the file's start is valid as that, or else charset-normalizer's choice.

    The library alone takes some valid UTF-8 for GB18030, and a Chinese header above many numbers
    for cp1252.
    """
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    with suppress(UnicodeError):  # the sample may end within a character
        codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _SAMPLE_BYTES)
        return "utf-8"
    from charset_normalizer import from_bytes

    # A table's digits would drown a header in another script. Only UTF-16 and UTF-32 hold NUL.
    words = [] if b"\0" in sample else re.findall(rb'[\x80-\xff]{4}[^\s,;"]*', sample)
    sample = b" ".join(words[:-1] or words) or sample
    match = from_bytes(sample, steps=1, chunk_size=len(sample), cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16, cp1252 or GB18030. {_ADVICE}")
    return codecs.lookup(match.encoding).name

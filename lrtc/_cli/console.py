"""Messages, tables and progress bars."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_LONGEST_CELL = 40


def tell(message: str) -> None:
    """Write one line to standard error."""
    print("lrtc:", _printable(" ".join(message.split())), file=sys.stderr)


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "...")


def listed(items: Sequence[object], most: int = 12) -> str:
    return ", ".join([*map(quoted, items[:most]), *["..."] * (len(items) > most)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print left-aligned columns."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (n - _width(cell)) for cell, n in zip(row, widths, strict=True))
        print("  " + "  ".join(padded).rstrip())


def progress(steps: Iterable[Any] | None, action: str, unit: str) -> Any:
    """A bar that appears only on a terminal, and only once the work has proved long."""
    from tqdm import tqdm

    return tqdm(steps, action, unit=f" {unit}", disable=None, delay=0.5, leave=False)


def _printable(text: str) -> str:
    """Escapes control codes, so that a file's text cannot drive the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)

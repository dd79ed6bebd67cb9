"""Finds the row of column names among the titles and notes at the top of a sheet.

The readers of text files and workbooks call ``find_header``. Rows are numbered from 1, as a
spreadsheet shows them.
"""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..._data.numbers import CURRENCIES
from ..._data.spelling import MISSING_NUMBER, fold, tidy
from ..console import listed

Row = Sequence[str]

MARGIN_ROWS = 100  # that are searched for titles, and for a footer
_MOST_HEADER_ROWS = 5
_ROWS_TO_KNOW_LEVELS = 20  # with fewer, a new word in a column is no surprise
NUMBER = re.compile(
    rf"[-+]?[{CURRENCIES}]?[.,]?\d([\d.,]*\d)?\.?(e[-+]?\d+)?( ?[%{CURRENCIES}])?", re.IGNORECASE
)
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # that loses nothing as an int64
_PHRASE_CHARACTERS = 200  # the time of the search grows with the square of this
_PHRASE = re.compile(r"[^\W\d].*[ :：]|[ :：].*[^\W\d]")


class Header(NamedTuple):
    """The column names of a file, and where its data starts."""

    names: list[str]  # "" where a column has none
    n_rows: int  # the rows before the data
    written: Row  # the names with their padding, as other readers keep them


def head_size(options: Namespace) -> int:
    """Return how many rows ``find_header`` needs to see."""
    return MARGIN_ROWS + max(options.header_row or 0, options.skip_rows)


def find_header(head: Sequence[Row], options: Namespace) -> Header:
    """Return the header, given the first rows of a file.

    It is the first row that is about as full as the rows of data, unless ``--header-row`` names
    one. Raise ValueError if the top of the file can be read in two ways.
    """
    given, n_skipped = options.header_row, options.skip_rows
    rows = _candidates(head, given or 0, n_skipped)
    last_cells = sorted(max(j for j, x in enumerate(row) if x) for row in rows.values())
    last_column = last_cells[len(rows) // 2]
    wide = [i for i, row in rows.items() if len(row) > last_column]
    if given == 0:
        first = next((i for i in wide if not (last_column and is_note(rows[i]))), wide[0])
        names = [f"x{j}" for j in range(len(rows[first]))]
        return Header(names, first - 1, names)
    first = given or _row_of_names(rows, wide, last_column)
    written = head[first - 1]
    if len(rows[first]) == last_column > 1:  # R and others leave the first column out of the header
        written = ["", *written]
    elif not given:
        first = _end_of_header(rows, first)
    return Header(list(map(tidy, written)), max(first, n_skipped), written)


def _candidates(head: Sequence[Row], header: int, n_skipped: int) -> dict[int, Row]:
    """Return the rows that may hold names or data, by their numbers."""
    rows: dict[int, Row] = {
        i: cells
        for i, row in enumerate(head, 1)
        if (i == header or i > max(header, n_skipped))
        and not is_decoration(" ".join(cells := list(map(tidy, row))))
    }
    if header and header not in rows:
        raise ValueError(f"--header-row is {header}, but that row is empty.")
    if not rows:
        raise ValueError("The file is empty" + f" below row {n_skipped}" * bool(n_skipped) + ".")
    return rows


def _row_of_names(rows: dict[int, Row], wide: list[int], last_column: int) -> int:
    """Return the number of the row that holds the names.

    ``last_column`` is where most rows end, and ``wide`` lists the rows that go that far.
    """
    end = last_column + 1 if last_column else None  # notes beside the table do not count
    filled = {i: sum(map(bool, row[:end])) for i, row in rows.items()}
    usual = sorted(filled.values())[len(rows) * 4 // 5]
    # The first column may lack a name, as it does when pandas writes row numbers.
    full = (i for i in wide if filled[i] + (filled[i] > 1 and not rows[i][0]) >= usual)
    first = next(full, wide[0])
    if not _looks_like_data(rows[first], [row for i, row in rows.items() if i > first]):
        return first
    above = max((i for i in rows if i < first), default=0)
    if above and filled[above] == len(rows[above]) == last_column > 1:
        return above
    raise ValueError(
        f"Found no column names: row {first} looks like data ({listed(rows[first], 4)}). If the "
        "file has no names, pass --header-row 0. Otherwise give the row that has them, as in "
        f"--header-row {above if above in wide else first}."
    )


def _end_of_header(rows: dict[int, Row], header: int) -> int:
    """Return the number of the last row before the data.

    A row of dashes under the names is skipped, since it means "no units". Any other row that is
    unlike the data raises ValueError, since it may hold units, names or data.
    """
    below, odd = {i: row for i, row in rows.items() if i > header}, dict[int, Row]()
    while len(below) > 1 and len(odd) < _MOST_HEADER_ROWS:
        (i, row), *rest = below.items()
        if any(_cells_like_data(row, [cells for _, cells in rest])):
            break
        odd[i] = below.pop(i)
    data, width = list(below.values()), len(rows[header])
    full = {i: row for i, row in odd.items() if len(row) == width}
    worded = [
        i for i, x in full.items() if set(map(fold, _cells_above_numbers(x, data))) - MISSING_NUMBER
    ]
    if suspects := worded or [i for i, row in full.items() if _stands_above_levels(row, data)]:
        shown, last = listed([cell for cell in full[suspects[0]] if cell], 4), max(odd)
        may_be_data = not worded or len(data) < _ROWS_TO_KNOW_LEVELS
        may_be_names = last in suspects and all(full[last][1:])
        raise ValueError(
            f"Row {suspects[0]} is unlike the rows below it ({shown}). "
            + f"Pass --header-row {last} if row {last} holds the names. " * may_be_names
            + f"To leave it out, pass --header-row {header} --skip-rows {last}."
            + f" If it is data, pass --header-row {header}." * may_be_data
        )
    second = full.get(header + 1, [])
    return header + (set(second) == {"-", ""} and "-" in _cells_above_numbers(second, data))


def _stands_above_levels(row: Row, below: Sequence[Row]) -> bool:
    """Return whether two of the row's cells are above columns whose values all repeat."""
    columns = (Counter("".join(x[j : j + 1]) for x in below) for j, cell in enumerate(row) if cell)
    n_columns = sum(1 not in cells.values() and len(cells) > 1 for cells in columns)
    return n_columns > 1 and len(below) >= _ROWS_TO_KNOW_LEVELS


def _cells_above_numbers(row: Row, below: Sequence[Row]) -> list[str]:
    """Return the cells of the row that are above columns of mostly numbers."""
    return [
        cell
        for j, cell in enumerate(row)
        if 2 * sum(bool(NUMBER.fullmatch("".join(x[j : j + 1]))) for x in below) > len(below)
    ]


def _looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and numbers == [str(j) for j in range(len(numbers))]:
        return False  # pandas' names for unnamed columns
    like_data = _cells_like_data(row, below)
    return 2 * sum(like_data) > len(like_data)


def _cells_like_data(row: Row, below: Sequence[Row]) -> list[bool]:
    """Return, for each filled cell, whether it is a number or occurs lower in its column."""
    return [
        bool(NUMBER.fullmatch(cell)) or any(cell in other[j : j + 1] for other in below)
        for j, cell in enumerate(row)
        if cell
    ]


def is_note(row: Row, is_ragged: bool = False) -> bool:
    """Return whether a row is a phrase: alone, cut up by its own commas, or a short row's label."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if not (cells and _PHRASE.search(cells[0][:_PHRASE_CHARACTERS])):
        return False
    is_label = cells[0].endswith((":", "：")) and 2 * len(cells) <= len(row)
    return is_ragged or len(cells) == 1 or is_label


def is_decoration(text: str) -> bool:
    """Return whether a line holds only separators, a horizontal rule or a code fence."""
    return re.fullmatch(r'[\s,;|"\0\x1a]*|[\s|+:]*[-=]{3}[-=\s|+:]*|```\w*\s*', text) is not None

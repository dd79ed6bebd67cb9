"""Finds the table among the titles, notes and totals of a sheet."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._data.spelling import name_key, tidy
from .console import listed

Row = Sequence[str]

HEAD_ROWS = 100

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计"}


class Header(NamedTuple):
    names: list[str]  # "" where a column has none
    n_rows: int  # the rows before the data
    written: Row  # the names with their padding, as other readers keep them


def find_header(head: Sequence[Row], given_row: int | None) -> Header:
    """The first row that is about as full as the rows of data, unless the user gave one."""
    rows = [[tidy(cell) for cell in row] for row in head]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise ValueError("The file is empty.")
    if given_row == 0:
        names = [f"x{j}" for j in range(len(next(filter(any, rows))))]
        return Header(names, 0, names)
    if given_row is not None:
        if given_row > len(rows) or not filled[given_row - 1]:
            raise ValueError(f"--header-row is {given_row}, but that row is empty.")
        return Header(rows[given_row - 1], given_row, head[given_row - 1])
    index = _first_full_row(rows, filled)
    if index and _has_unnamed_row_numbers(rows[index - 1], rows[index : index + 2]):
        return Header(["", *rows[index - 1]], index, ["", *head[index - 1]])
    if _looks_like_data(rows[index], rows[index + 1 :]):
        raise ValueError(
            f"Found no column names: row {index + 1} looks like data ({listed(rows[index], 4)}). "
            "Pass --header-row with the row that holds them, or 0 if there is none."
        )
    n_rows = index + 1 + _has_blank_units(rows[index + 1 : index + 3])
    return Header(rows[index], n_rows, head[index])


def _first_full_row(rows: Sequence[Row], filled: list[int]) -> int:
    counts = sorted(filter(None, filled))
    reaches = sorted(max(j for j, cell in enumerate(row) if cell) for row in filter(any, rows))
    usual, reach = counts[len(counts) * 4 // 5], reaches[len(reaches) // 2]
    # The first column may lack a name, as it does when pandas writes row numbers.
    full = [i for i, n in enumerate(filled) if n and n + (n > 1 and not rows[i][0]) >= usual]
    return next((i for i in full if len(rows[i]) > reach), full[0])


def _has_unnamed_row_numbers(names: Row, data: Sequence[Row]) -> bool:
    """R's write.table numbers the rows, and gives that column no cell in the header."""
    starts = [cell for row in data for cell in row[:1]]
    return starts == ["1", "2"] and all(names) and len(names) == len(data[0]) - 1 > 1


def _has_blank_units(data: Sequence[Row]) -> bool:
    """Whether the first row holds only dashes, each above a number. Real units are stray cells."""
    pairs = [pair for pair in zip(*data, strict=False) if pair[0]] if len(data) == 2 else []
    are_dashes = all(unit == "-" and _NUMBER.fullmatch(below) for unit, below in pairs)
    return bool(pairs) and are_dashes and not all(data[0])


def _looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    cells = [(j, cell) for j, cell in enumerate(row) if cell]
    numbers = [cell for _, cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and numbers == [str(j) for j in range(len(numbers))]:
        return False  # pandas' names for unnamed columns
    n_like_data = sum(
        bool(_NUMBER.fullmatch(cell)) or any(cell in other[j : j + 1] for other in below)
        for j, cell in cells
    )
    return 2 * n_like_data > len(cells)


def is_total(label: str) -> bool:
    return name_key(label).rstrip(":：") in _TOTALS


def is_decoration(text: str) -> bool:
    """Whether a line holds no more than separators, rules or a code fence."""
    return re.fullmatch(r'[\s,;|"\0\x1a]*|[\s|+:]*[-=]{3}[-=\s|+:]*|```\w*\s*', text) is not None

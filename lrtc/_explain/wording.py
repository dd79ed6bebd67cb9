"""Formats numbers, names, lists and aligned columns for people to read.

Nothing here knows about models. The readers, the plots, the scorecard and the command share it.
"""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._model.family import LARGEST_LOG
from .._typing import Floats, Ints

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff\ufffe\uffff]")
_FIGURE = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*")
PAGE_WIDTH = 99
_CLEAN_DIGITS = 15  # drops the binary noise of a decimal number


def printable(value: Any) -> str:
    """Write a value on one line, with its control characters escaped."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(value))


def class_text(label: Any, target: str | None) -> str:
    """Write a class label so that it can be understood alone.

    A label that reads as a number or a truth value gets the target's name, as in ``default = 1``.
    If the target has no name, a number is written as ``class 1``.
    """
    label = label.decode(errors="backslashreplace") if isinstance(label, bytes) else label
    text = printable(label)
    if target and (_FIGURE.fullmatch(text) or text.lower() in ("true", "false")):
        return f"{printable(target)} = {text}"
    is_word = isinstance(label, str | bool) and not _FIGURE.fullmatch(text)
    return text if is_word else f"class {text}"


def level_text(level: Any) -> str:
    """Write a level, in quotes if it could be misread in a list. None is the missing level."""
    if level is None:
        return "(missing)"
    text = printable(level)
    is_ambiguous = not text or text != text.strip() or text == "(missing)" or "," in text
    return f'"{text}"' if is_ambiguous else text


def number(value: float, digits: int | None, spread: float = math.inf) -> str:
    """Write a number to ``digits`` significant digits, or exactly if that is None.

    If ``spread`` is smaller than the value, digits are added so that differences of that size show.
    """
    value = float(value) + 0.0
    if digits is None or not value or not math.isfinite(value):
        return repr(value).removesuffix(".0")
    magnitude = math.floor(math.log10(abs(value)))
    if 0 < spread < abs(value):
        digits += magnitude - math.floor(math.log10(spread))
    if magnitude < 12:
        digits = max(digits, magnitude + 1)
    return f"{value:.{min(digits, _CLEAN_DIGITS)}g}"


def boundary(value: float, digits: int | None, spread: float) -> str:
    """Write a threshold or a bound.

    A short decimal, as measured data have, is written in full. Any other gets one extra digit.
    """
    if digits is not None and float(f"{value:.{2 * digits}g}") == float(f"{value:.15g}"):
        return number(value, _CLEAN_DIGITS)
    return number(value, digits and digits + 1, spread)


def signed(value: float, digits: int | None) -> str:
    return ("-" if value < 0 else "+") + number(abs(value), digits)


def factor(logarithm: float, digits: int | None, is_slope: bool = False) -> str:
    """Write the multiplier that has this logarithm.

    A slope's multiplier is raised to a power, so its digits are counted from its distance to 1.
    """
    value = math.exp(min(logarithm, LARGEST_LOG))
    return number(value, digits, abs(logarithm) if is_slope and logarithm else math.inf)


def percent(share: float) -> str:
    """Write a share as a percentage. Only exactly 0 and 1 are written as 0% and 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def count(amount: float, noun: str, plural: str | None = None) -> str:
    """Write an amount with its noun, such as ``1 row`` or ``1,200 rows``."""
    figure = f"{amount:,.1f}".removesuffix(".0")
    return f"{figure} {noun if figure == '1' else plural or noun + 's'}"


def listing(items: Iterable[str], total: int) -> str:
    """Join some items with commas, and say how many of the ``total`` are left out."""
    shown = list(items)
    return ", ".join(shown + [f"... {total - len(shown):,} more"] * (total > len(shown)))


def width(text: str) -> int:
    """Count the terminal columns that a text takes. A wide East Asian character takes two."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def columns(rows: list[list[str]], n_right: int = 0) -> list[str]:
    """Align rows of cells as lines. The first ``n_right`` columns are aligned to the right."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def pad(j: int, cell: str) -> str:
        space = " " * (widths[j] - width(cell))
        return space + cell if j < n_right else cell + space

    return ["  ".join(pad(j, cell) for j, cell in enumerate(row)).rstrip() for row in rows]


def folded(rows: list[list[str]], room: int) -> list[str]:
    """Align a table, and split it into parts that fit in ``room`` columns of text.

    The first column holds the names of the rows, and is repeated in each part.
    """
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    parts: list[list[int]] = []
    used = room
    for j in range(1, len(widths)):
        if used + 2 + widths[j] > room:
            parts.append([])
            used = widths[0]
        parts[-1].append(j)
        used += 2 + widths[j]
    names = [row[0] + " " * (widths[0] - width(row[0])) for row in rows]
    return [
        line
        for part in parts
        for line in columns(
            [[name, *(row[j] for j in part)] for name, row in zip(names, rows, strict=True)],
            len(part) + 1,
        )
    ]


def wrapped(text: str, room: int, indent: str) -> list[str]:
    """Break a text after commas to fit in ``room``, and put ``indent`` before the later lines."""
    first, *rest = text.split(", ")
    lines = [first]
    for part in rest:
        if width(lines[-1]) + width(part) + 3 > room:
            lines[-1] += ","
            lines.append(indent + part)
        else:
            lines[-1] += f", {part}"
    return lines


def largest(sizes: Floats | Ints, most: int | None) -> Ints:
    """Return the positions of the ``most`` largest sizes, largest first."""
    return np.argsort(-sizes, kind="stable")[:most]


def check_count(value: Any, name: str, least: int, optional: bool = False) -> None:
    """Raise ValueError unless a value is an integer from ``least`` up, or None if ``optional``."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        kind = f"an integer of at least {least}" + " or None" * optional
        raise ValueError(f"{name} must be {kind}, not {value!r}.")

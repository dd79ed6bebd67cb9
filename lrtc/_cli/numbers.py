"""Reads numbers as people write them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._typing import Floats
from .column import Column
from .spelling import MISSING_NUMBER

SAMPLE_ROWS = 1_000

_SPACE = r"[ '’\x{a0}\x{202f}\x{2009}]"
_CURRENCY = "[$€£¥￥]"


def _pattern(mark: str, grouper: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{grouper}]|{_SPACE})\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity"
    return rf"(?:[-+−]?(?:{_CURRENCY} ?)?|{_CURRENCY}-)(?:{digits})(?:{_SPACE}?(?:%|{_CURRENCY}))?"


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
NUMBER = "|".join(_PATTERNS.values())


class NumberReader:
    """Reads the columns of one file, whose other columns can settle what 1,234 means."""

    def __init__(self, columns: Sequence[Column], separator: str | None, mark: str | None) -> None:
        self._samples = [column.head(SAMPLE_ROWS) for column in columns if column.is_text_type]
        self._separator, self._given_mark = separator, mark
        self.marks: dict[str, str] = {}

    def read(self, column: Column, advice: str = "") -> Floats:
        """The values, with NaN for missing. ``advice`` adds to the message on a stray cell."""
        numbers = self._read_plain(column)
        if numbers is None or np.isinf(numbers).any():
            numbers = self._read_values(column, advice)[column.codes]
        return numbers

    def _read_plain(self, column: Column) -> Floats | None:
        """The fast way, for a column that needs no cleaning."""
        if column.missing_words:
            return None
        if not column.is_numeric_type:
            head = column.head(SAMPLE_ROWS)
            has_words = not head.matches(r"[-+]?\.?\d[-+\d.e]*|nan|").all()
            if has_words or self._mark(head) == "comma":
                return None
        with suppress(pa.ArrowInvalid):
            cells = column.cells if column.is_numeric_type else column.text
            return np.asarray(cells.cast(pa.float64(), safe=False))
        return None

    def _read_values(self, column: Column, advice: str) -> Floats:
        mark = self._mark(column)
        missing = column.is_missing(MISSING_NUMBER)
        valid = column.matches(_PATTERNS[mark]) & ~missing
        is_true = column.is_among(["true"])
        is_bool = is_true | column.is_among(["false"])
        strays = ~(valid | missing | is_bool)
        if strays.any():
            raise ValueError(
                f"Column {column.name!r} holds numbers, but has {column.first(strays)}. "
                f"Correct the cell, or name it with --missing{advice}."
            )
        numbers = np.where(is_bool & ~missing, is_true, np.nan)
        numbers[valid] = _parse(column.trimmed.filter(pa.array(valid)), mark)
        if np.isinf(numbers).any():
            raise ValueError(
                f"Column {column.name!r} has {column.first(np.isinf(numbers))}, which is infinite. "
                "Correct the cell, or name it with --missing."
            )
        return numbers

    def _mark(self, column: Column) -> str:
        if column.is_numeric_type:
            return "point"
        mark = self._given_mark or self.marks.get(column.name) or _evident_mark(column)
        if mark is None:
            unclear = column.matches(NUMBER) & column.matches(".*[.,].*")
            if not unclear.any():
                return "point"  # whole numbers, which settle nothing
            mark = self._mark_from_context(column, unclear)
        self.marks[column.name] = mark
        return mark

    def _mark_from_context(self, column: Column, unclear: np.ndarray) -> str:
        has_commas = (unclear & column.matches(".*,.*")).any()
        if not has_commas and self._separator is None:
            return "point"  # a workbook's own numbers
        others = {_evident_mark(sample) for sample in self._samples} - {None}
        if len(others) == 1:
            return str(others.pop())
        if not has_commas and not others and self._separator != ";":
            return "point"
        raise ValueError(
            f"Column {column.name!r} has {column.first(unclear)}, where the mark may be for "
            "decimals or thousands. Pass --decimal point or --decimal comma."
        )


def _evident_mark(column: Column) -> str | None:
    """The decimal mark under which more cells of a mostly numeric column are numbers."""
    point, comma = (column.counts[column.matches(each)].sum() for each in _PATTERNS.values())
    n_present = column.counts[~column.is_missing(MISSING_NUMBER)].sum()
    if point == comma or 2 * max(point, comma) < n_present:
        return None
    return "point" if point > comma else "comma"


def _parse(texts: pa.Array, mark: str) -> Floats:
    grouper = "," if mark == "point" else r"\."
    bare = pc.replace_substring_regex(texts, f"{grouper}|{_SPACE}|{_CURRENCY}|%", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    return np.asarray(bare.cast(pa.float64())) / np.where(pc.ends_with(texts, "%"), 100, 1)

"""Finds how a file writes its numbers. The model's encoder then reads them."""

from __future__ import annotations

from collections.abc import Sequence
from shlex import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.conventions import Style
from ..._data.numbers import OTHER_MARK, SIGNS, NumberReader, UnreadableError, any_number_pattern
from ..._data.spelling import MISSING_NUMBER
from ..._data.table_columns import ArrayColumn, ArrowColumn
from ..._typing import Floats
from .column import SAMPLE_ROWS, Column

RETYPE = "--levels"
_MARKS = {"point": ".", "comma": ",", None: None}
_PATTERNS = [any_number_pattern(mark) for mark in ".,"]
NUMBER = "|".join(_PATTERNS)
_AMOUNT = r"\d(?:[\d.,]| \d{3})*"
_CODES = r"aud|brl|cad|chf|cny|eur|gbp|hkd|inr|jpy|kr\.?|nzd|pln|rm|rmb|rs\.?|sek|sgd|usd|zar"
_BEFORE_UNIT, _UNIT = rf"[-+]?\p{{Sc}}?{_AMOUNT} ?", r"[\pL°%\p{Sc}][^0-9]{0,13}(?:[23]|100 ?\pL+)?"
WITH_UNIT = rf"{_BEFORE_UNIT}{_UNIT}|(?:\pL{{0,2}}\p{{Sc}}|{_CODES}) ?{_AMOUNT}"
_NUMBER_AT_AN_END = rf"^{_BEFORE_UNIT}({_UNIT})$|^(.*?) ?{_AMOUNT}$"

# How far past the largest percentage of training a bare fraction is still believed.
_FRACTION_MARGIN = 1.5


class NumberColumns:
    """The columns of one file, whose other columns can settle what 1,234 means."""

    def __init__(self, columns: Sequence[Column], separator: str | None, mark: str | None) -> None:
        self._samples = [column.head(SAMPLE_ROWS) for column in columns if column.is_text_type]
        self._separator, self._given_mark = separator, _MARKS[mark]
        self.marks: dict[str, str] = {}

    def settled(self) -> NumberColumns:
        """A copy for other rows of the table, which holds the marks and none of the cells."""
        twin = NumberColumns([], self._separator, None)
        twin._given_mark, twin.marks = self._given_mark, dict(self.marks)
        return twin

    def learn(self, column: Column, advice: str = "") -> tuple[Floats, Style]:
        """The values, with NaN for missing. ``advice`` is an option that takes the column."""
        style, clean = Style(is_text=column.stays_text), column.rewritten
        if not self._is_plain(clean, ""):
            style = style._replace(signs=_signs(clean, self._mark(clean, "")))
        numbers = self.read(column, style, advice)
        blank = np.isnan(numbers)
        largest = np.abs(numbers[~blank]).max(initial=0) if "%" in style.signs else 0
        return numbers, style._replace(
            mark=self.marks.get(column.name, ""),
            fraction_limit=float(_FRACTION_MARGIN * largest),
            blank_share=float(blank.mean()),
        )

    def read(self, column: Column, style: Style, advice: str = "") -> Floats:
        """As a model would that has this style, but with the file's own decimal mark."""
        column = column.rewritten
        is_plain = self._is_plain(column, style.mark)
        mark = "." if is_plain else self._mark(column, style.mark)
        if mark != style.mark and style.mark:
            style = style._replace(signs=style.signs.replace(mark, ""))
        reader = NumberReader(column.name, style._replace(mark=mark), column.missing_words)
        try:
            return reader.read(
                ArrayColumn(column.plain_numbers) if is_plain else ArrowColumn(column.text)
            )
        except UnreadableError as error:
            raise ValueError(_describe_stray(column, error, advice)) from None

    def weights(self, column: Column) -> Floats:
        weights = self.learn(column)[0]
        if not (is_weight := weights >= 0).all():
            raise ValueError(
                f"--weight needs a number from 0 up in every row, but {column.name!r} has "
                f"{column.locate(int(is_weight.argmin()))}."
            )
        return weights

    def mark_of_codes(self, column: Column) -> str | None:
        """For levels that are numbers, of which a doubtful one is merely unseen."""
        return "." if column.is_numeric_type else self._given_mark or _evident_mark(column)

    def _is_plain(self, column: Column, learnt: str) -> bool:
        if column.plain_numbers is None:
            return False
        return self._mark(column.head(SAMPLE_ROWS), learnt) != ","

    def _mark(self, column: Column, learnt: str) -> str:
        if column.is_numeric_type:
            return "."
        mark = self._given_mark or self.marks.get(column.name) or _evident_mark(column)
        if mark is None:
            unclear = column.matches(NUMBER) & column.matches(".*[.,].*")
            if not unclear.any():
                return ""  # whole numbers, which settle nothing
            mark = self._mark_from_context(column, unclear, learnt)
        self.marks[column.name] = mark
        return mark

    def _mark_from_context(self, column: Column, unclear: np.ndarray, learnt: str) -> str:
        has_commas = (unclear & column.matches(".*,.*")).any()
        if not has_commas and self._separator is None:
            return "."  # a workbook's own numbers
        others = {_evident_mark(sample) for sample in self._samples} - {None}
        if learnt and others != {OTHER_MARK[learnt]}:
            return learnt
        if len(others) == 1 and not learnt:
            return str(others.pop())
        if not has_commas and not others and self._separator != ";":
            return "."
        raise ValueError(
            f"Column {column.name!r} has {column.first(unclear)}, where the mark may be for "
            "decimals or thousands. Pass --decimal point or --decimal comma."
        )


def _describe_stray(column: Column, error: UnreadableError, advice: str) -> str:
    is_stray = np.asarray(pc.equal(column.values, error.text))
    units = units_of(column) if column.matches(WITH_UNIT)[is_stray].all() else []
    ways = [f"--unit {quote(units[0])}"] if len(units) == 1 else []
    ways += [] if units else [f"--missing={quote(error.text.strip())}"]
    ways += [f"{advice} {quote(column.name)}"] if advice else []
    remedy = "Write the column in one unit" if len(units) > 1 else "Correct the cell"
    return (
        f"Column {column.name!r} holds numbers, but has {column.first(is_stray)}, which is "
        f"{error.problem}. {', or pass '.join([remedy, *ways])}."
    )


def units_of(column: Column) -> list[str]:
    """The words that stand beside the column's numbers."""
    cells = column.trimmed.filter(pa.array(column.matches(WITH_UNIT) & ~column.matches(NUMBER)))
    return pc.replace_substring_regex(cells, _NUMBER_AT_AN_END, r"\1\2").unique().to_pylist()


def _evident_mark(column: Column) -> str | None:
    """The decimal mark under which more cells of a mostly numeric column are numbers."""
    point, comma = (column.counts[column.matches(each)].sum() for each in _PATTERNS)
    n_present = column.counts[~column.is_missing(MISSING_NUMBER)].sum()
    if point == comma or 2 * max(point, comma) < n_present:
        return None
    return "." if point > comma else ","


def _signs(column: Column, mark: str) -> str:
    numbers = column.trimmed.filter(pa.array(~column.is_missing(MISSING_NUMBER)))
    signs = SIGNS + OTHER_MARK[mark]
    return "".join(sign for sign in signs if pc.any(pc.match_substring(numbers, sign)).as_py())

"""Finds how a file writes its numbers: the decimal mark, and signs such as $ and %.

The numbers are then parsed by ``_data.numbers``, exactly as a saved model will parse them.
"""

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
from .column import SAMPLE_ROWS, FileColumn

RETYPE = "--levels"  # the option that a message advises for a feature with text among numbers
_MARKS = {"point": ".", "comma": ",", None: None}
_PATTERNS = [any_number_pattern(mark) for mark in ".,"]
NUMBER = "|".join(_PATTERNS)
_AMOUNT = r"\d(?:[\d.,]| \d{3})*"
_CODES = r"aud|brl|cad|chf|cny|eur|gbp|hkd|inr|jpy|kr\.?|nzd|pln|rm|rmb|rs\.?|sek|sgd|usd|zar"
_BEFORE_UNIT, _UNIT = rf"[-+]?\p{{Sc}}?{_AMOUNT} ?", r"[\pL°%\p{Sc}][^0-9]{0,13}(?:[23]|100 ?\pL+)?"
WITH_UNIT = rf"{_BEFORE_UNIT}{_UNIT}|(?:\pL{{0,2}}\p{{Sc}}|{_CODES}) ?{_AMOUNT}"
_NUMBER_AT_AN_END = rf"^{_BEFORE_UNIT}({_UNIT})$|^(.*?) ?{_AMOUNT}$"

# A number without % gets a warning above this many times the largest percentage in training.
_FRACTION_MARGIN = 1.5


class NumberColumns:
    """Reads the numeric columns of one file, and remembers the decimal mark of each.

    It keeps a sample of all columns, since they can show what 1,234 means in one of them. ``mark``
    is the value of ``--decimal``.
    """

    def __init__(
        self, columns: Sequence[FileColumn], separator: str | None, mark: str | None
    ) -> None:
        self._samples = [column.head(SAMPLE_ROWS) for column in columns if column.is_text_type]
        self._separator, self._given_mark = separator, _MARKS[mark]
        self.marks: dict[str, str] = {}

    def for_other_rows(self) -> NumberColumns:
        """Return a copy that has the marks found so far, and none of the cells."""
        other = NumberColumns([], self._separator, None)
        other._given_mark, other.marks = self._given_mark, dict(self.marks)
        return other

    def learn(self, column: FileColumn, advice: str = "") -> tuple[Floats, Style]:
        """Return a training column's numbers, with NaN for missing, and the style they show.

        ``advice`` is an option to suggest if the column has a cell that is not a number.
        """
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

    def read(self, column: FileColumn, style: Style, advice: str = "") -> Floats:
        """Return the numbers as a model with this style reads them, but by the file's own mark."""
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

    def weights(self, column: FileColumn) -> Floats:
        """Return the column of ``--weight``, or raise if a weight is missing or negative."""
        weights = self.learn(column)[0]
        if not (is_weight := weights >= 0).all():
            raise ValueError(
                f"--weight needs a number of 0 or more in every row, but {column.name!r} has "
                f"{column.locate(int(is_weight.argmin()))}."
            )
        return weights

    def mark_of_codes(self, column: FileColumn) -> str | None:
        """Return the decimal mark of levels that are numbers, or None if it is unclear.

        That is not an error, since such a level is then only unseen.
        """
        return "." if column.is_numeric_type else self._given_mark or _evident_mark(column)

    def _is_plain(self, column: FileColumn, learnt: str) -> bool:
        """Return whether a plain conversion to floats reads the column correctly."""
        if column.plain_numbers is None:
            return False
        return self._mark(column.head(SAMPLE_ROWS), learnt) != ","

    def _mark(self, column: FileColumn, learnt: str) -> str:
        """Return the column's decimal mark, or "" for whole numbers. ``learnt`` is the model's."""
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

    def _mark_from_context(self, column: FileColumn, unclear: np.ndarray, learnt: str) -> str:
        """Choose the mark for cells like 1,234 from the model and other columns, or raise."""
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
            f"Column {column.name!r} has {column.first(unclear)}, in which the mark may separate "
            "decimals or thousands. Name the decimal mark with --decimal point or --decimal comma."
        )


def _describe_stray(column: FileColumn, error: UnreadableError, advice: str) -> str:
    """Return the message for a cell that is not a number, with the options that would help."""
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


def units_of(column: FileColumn) -> list[str]:
    """Return the distinct words that stand beside the column's numbers."""
    cells = column.trimmed.filter(pa.array(column.matches(WITH_UNIT) & ~column.matches(NUMBER)))
    return pc.replace_substring_regex(cells, _NUMBER_AT_AN_END, r"\1\2").unique().to_pylist()


def _evident_mark(column: FileColumn) -> str | None:
    """Return the decimal mark under which more cells are numbers, or None if neither wins."""
    point, comma = (column.counts[column.matches(each)].sum() for each in _PATTERNS)
    n_present = column.counts[~column.is_missing(MISSING_NUMBER)].sum()
    if point == comma or 2 * max(point, comma) < n_present:
        return None
    return "." if point > comma else ","


def _signs(column: FileColumn, mark: str) -> str:
    """Return the characters that occur among the digits, such as "$,", without the decimal mark."""
    numbers = column.trimmed.filter(pa.array(~column.is_missing(MISSING_NUMBER)))
    signs = SIGNS + OTHER_MARK[mark]
    return "".join(sign for sign in signs if pc.any(pc.match_substring(numbers, sign)).as_py())

"""Reads numbers as people write them, such as "$1,200" or "12,5 %".

``encoding`` and the command read numeric columns with ``NumberReader``, and the exports reuse its
patterns. Text is parsed once for each distinct value.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Bools, Floats
from .conventions import Style
from .doubts import warn_of_column
from .float32 import find_twins
from .spelling import BOOLEANS, MISSING_NUMBER, fold
from .table_columns import TableColumn, as_dictionary

GAPS = " '’\xa0\u202f\u2009"
CURRENCIES = "$€£¥￥"
MINUS = "−"
OTHER_MARK = {".": ",", ",": ".", "": ""}
SIGNS = f"{GAPS}{CURRENCIES}{MINUS}%"
MOST_GROUPS = 7
INFINITY = "[-+]?inf(?:inity)?"

_TRIAL_ROWS = 1_000


def number_pattern(mark: str, signs: str) -> str:
    """Return a regular expression for a lower-case number with this decimal mark and these signs.

    It uses only syntax that RE2, Java and PostgreSQL all read in the same way.
    """

    def one_of(kinds: str, form: str = "{}") -> str:
        found = "".join(sign for sign in kinds if sign in signs)
        return form.replace("{}", f"[{found}]") if found else ""

    groups = f"|[1-9][0-9]{{0,2}}(?:{{}}[0-9]{{3}}){{1,{MOST_GROUPS}}}"
    whole, point = f"[0-9]+{one_of(OTHER_MARK[mark] + GAPS, groups)}", f"[{mark or '.'}]"
    start = f"[-+{MINUS * (MINUS in signs)}]?" + one_of(
        CURRENCIES, f"(?:{{}}{one_of(' ', '{}?')})?"
    )
    end = one_of("%" + CURRENCIES, f"(?:{one_of(GAPS, '{}?')}{{}})?")
    digits = f"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+]?[0-9]+)?"
    return f"(?:{start}{one_of(CURRENCIES, '|{}-')}){digits}{end}"


def any_number_pattern(mark: str) -> str:
    """Return a regular expression for infinity, or a number with this mark and any signs."""
    return f"{number_pattern(mark, SIGNS + OTHER_MARK[mark])}|{INFINITY}"


def plain_number(text: str) -> int | float | None:
    """Return the number that any CSV reader would make of this text, or None."""
    if not _PLAIN.fullmatch(text):
        return None
    return int(text) if len(text) < 40 and text.lstrip("+-").isdigit() else float(text)


_PLAIN = re.compile(number_pattern("", ""), re.IGNORECASE)


class UnreadableError(ValueError):
    """Raised for text that is not a finite number. The command looks up its row."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(text, problem)
        self.text, self.problem = text, problem

    def __str__(self) -> str:
        return f"it holds numbers, but has {self.text[:50]!r}, which is {self.problem}"


class NumberReader:
    """Reads one numeric column, given its style in training and the user's words for missing.

    The exports read the same numbers, but accept only the signs that training had.
    """

    def __init__(self, name: str, style: Style, own_words: Collection[str]) -> None:
        self.name, self.style = name, style
        self.words = MISSING_NUMBER.union(own_words) if own_words else MISSING_NUMBER
        numbers = (plain_number(word.replace(style.mark or ".", ".")) for word in own_words)
        codes = {float(each) for each in numbers if each is not None}
        self.missing_numbers = sorted(codes.union(find_twins((), codes)))

    @cached_property
    def signs(self) -> str:
        """The signs of training. With a decimal comma they include the point, for thousands."""
        return "".join(sorted({*self.style.signs, *"." * (self.style.mark == ",")}))

    @cached_property
    def pattern(self) -> str:
        return number_pattern(self.style.mark, self.signs)

    @property
    def takes_no_fractions(self) -> bool:
        """Whether training had 1.234 for a whole number, which a plain CSV reader misreads."""
        return "." in self.style.signs and not self.style.is_text

    @property
    def checks_numbers(self) -> bool:
        """Whether even a cell that is already a number must be checked."""
        return bool(self.missing_numbers or self.style.fraction_limit or self.takes_no_fractions)

    def takes_as_it_is(self, number: float) -> bool:
        """Return whether a number needs no warning, and is not a code for missing."""
        is_doubtful = 0 < self.style.fraction_limit < abs(number) or (
            self.takes_no_fractions and number % 1 > 0
        )
        return not is_doubtful and number not in self.missing_numbers

    def read(self, column: TableColumn) -> Floats:
        """Return the numbers, of shape (n_rows,), with NaN for missing."""
        texts = column.texts()
        if texts is not None:
            return self._read_texts(texts)
        if column.may_hold_text():
            return self._read_mixed(*column.factorize())
        return self._checked(column.numbers().astype(np.float64, copy=False))

    def read_codes(self, texts: list[str]) -> Floats:
        """Parse cells of a feature whose levels are numbers. Other text gives infinity."""
        import pyarrow as pa

        folded = pa.array(list(map(fold, texts)), pa.string())
        return self._without_missing(self._parse(folded, self.pattern))

    def _read_mixed(self, positions: Any, values: list[Any]) -> Floats:
        """Read a factorized column that may hold both numbers and text."""
        import pyarrow as pa

        cells = np.array([*values, np.nan], dtype=object)
        is_text = np.array([isinstance(cell, str) for cell in cells])
        numbers = self._checked(np.where(is_text, np.nan, cells).astype(np.float64))
        if is_text.any():
            numbers[is_text] = self._read_texts(pa.array(cells[is_text], pa.string()))
        return numbers[positions]

    def _read_texts(self, texts: Any) -> Floats:
        """Read an Arrow array of text, by a plain cast if that is enough."""
        import pyarrow as pa

        if self.style.mark != ",":
            with suppress(pa.ArrowInvalid):
                texts[:_TRIAL_ROWS].cast(pa.float64())  # a cast is slow to fail
                numbers = np.asarray(texts.cast(pa.float64()))
                if not np.isinf(numbers).any():
                    return self._checked(numbers)
        encoded = as_dictionary(texts.fill_null(""))
        return self._read_distinct(encoded.dictionary)[encoded.indices.to_numpy()]

    def _read_distinct(self, texts: Any) -> Floats:
        """Parse distinct texts, or raise UnreadableError for the first that is not a number."""
        import pyarrow.compute as pc

        trimmed = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        numbers = self._parse(trimmed, number_pattern(self.style.mark, SIGNS + ".,"))
        for i in np.flatnonzero(np.isinf(numbers)).tolist():
            text = texts[i].as_py()
            if fold(text) not in self.words:
                is_infinite = re.fullmatch(any_number_pattern(self.style.mark), fold(text))
                raise UnreadableError(text, "infinite" if is_infinite else "no number")
            numbers[i] = np.nan
        numbers = self._without_missing(numbers)
        is_number = ~np.isnan(numbers)
        self._check_signs(pc.filter(trimmed, is_number), numbers[is_number])
        return numbers

    def _parse(self, folded: Any, pattern: str) -> Floats:
        """Parse lower-case texts. A word for missing gives NaN, and other text infinity."""
        import pyarrow as pa
        import pyarrow.compute as pc

        valid = matches(folded, pattern)
        found, grouper = pc.filter(folded, valid), OTHER_MARK[self.style.mark]
        bare = pc.replace_substring_regex(found, f"[{grouper}{GAPS}{CURRENCIES}%]", "")
        bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), MINUS, "-")
        numbers = np.full(len(folded), np.inf)
        numbers[valid] = bare.cast(pa.float64()) / np.where(pc.ends_with(found, "%"), 100, 1)
        for word, value in BOOLEANS.items():
            numbers[np.asarray(pc.equal(folded, word))] = value
        numbers[np.asarray(pc.is_in(folded, pa.array(list(self.words), folded.type)))] = np.nan
        return numbers

    def _without_missing(self, numbers: Floats) -> Floats:
        if not self.missing_numbers:
            return numbers
        return np.where(np.isin(numbers, self.missing_numbers), np.nan, numbers)

    def _checked(self, numbers: Floats) -> Floats:
        """Return plain numbers with NaN for the missing codes, and warn if their scale is odd."""
        numbers = self._without_missing(numbers)
        self._check_fractions(numbers)
        if self.takes_no_fractions and (numbers % 1 > 0).any():
            self._warn("had thousands marked by points in training, which may have become decimals")
        return numbers

    def _check_signs(self, texts: Any, numbers: Floats) -> None:
        """Warn of a percent or currency sign that differs from training."""
        known = self.style.signs
        # A currency sign changes nothing if training had none.
        for sign in "%" + CURRENCIES * any(sign in known for sign in CURRENCIES):
            if sign not in known and matches(texts, f".*[{sign}].*").any():
                self._warn(f"has numbers with {sign}, which training did not have")
        if self.style.fraction_limit:
            self._check_fractions(numbers[~matches(texts, ".*%")])

    def _check_fractions(self, numbers: Floats) -> None:
        if self.style.fraction_limit and (np.abs(numbers) > self.style.fraction_limit).any():
            self._warn("had percentages in training, but has numbers with no %: 5 is read as 500%")

    def _warn(self, problem: str) -> None:
        warn_of_column(self.name, f"{problem}. Check its units")


def matches(texts: Any, pattern: str) -> Bools:
    """Return which texts of an Arrow array match a pattern from end to end."""
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))

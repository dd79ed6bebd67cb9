"""Finds the level that a cell stands for.

A cell is looked up as it is, then without its padding, then in lower case. Each step is a finite
table, so the exports can look it up in just the same way.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .._typing import Floats, Level
from .conventions import Conventions
from .float32 import as_written, float32_twin
from .numbers import NumberReader, plain_number
from .spelling import MISSING, NULLS, decoded, fold, other_spellings, squeeze

UNSEEN = -1
LARGEST_EXACT_WHOLE = 2**53

_Key = TypeVar("_Key")


def plain_value(value: Any) -> Level:
    """Return a value that JSON can hold. Intervals, dates and the like become text."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        if math.isinf(value):
            raise ValueError("it contains infinity")
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)


def as_level(value: Any) -> Level:
    """Return a cell as a plain value that is the same whichever library held it."""
    if type(value) is str:
        return value
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    elif isinstance(value, datetime.date | np.datetime64 | datetime.timedelta | np.timedelta64):
        return _time_text(value)
    return plain_value(decoded(value))


def as_new_level(value: Any) -> Level:
    """Return a cell as a level of training, without any digits that float32 added."""
    level = as_level(value)
    return as_written(level) if isinstance(level, float) else level


def _time_text(value: Any) -> str:
    import pandas as pd

    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    moment = pd.Timestamp(value)
    return str(moment.tz_convert(None) if moment.tz else moment).removesuffix(" 00:00:00")


def sorted_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Return the distinct levels in order: numbers, then text, then None for missing."""
    known: set[Any] = set(levels)
    missing = [None] * (None in known)
    known.discard(None)
    try:
        ordered = sorted(known)
    except TypeError:
        ordered = sorted(known, key=lambda x: (isinstance(x, str), x))
    return (*ordered, *missing)


class ExactLevels:
    """Matches by value alone, as models of format version 1 do."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.known: list[Any] = [level for level in levels if level is not None]
        self.codes: dict[Any, int] = {level: code for code, level in enumerate(levels)}
        self.missing = self.codes.setdefault(None, UNSEEN)
        self.other = UNSEEN  # the code of a cell that nothing matches

    @property
    def null(self) -> int:
        return self.codes[None]

    @cached_property
    def are_numbers(self) -> bool:
        """Whether a cell is first read as a number. Longer integers are matched as text."""
        small = (not isinstance(x, str) and abs(x) < LARGEST_EXACT_WHOLE for x in self.known)
        return bool(self.known) and all(small)

    @cached_property
    def by_number(self) -> dict[float, int]:
        return {float(x): code for code, x in enumerate(self.known)} if self.are_numbers else {}

    @cached_property
    def exact(self) -> dict[str, int]:
        return dict(self._own)

    @cached_property
    def squeezed(self) -> dict[str, int]:
        return {}

    @cached_property
    def folded(self) -> dict[str, int]:
        return {}

    @cached_property
    def needs_text(self) -> bool:
        return False

    @cached_property
    def _own(self) -> list[tuple[str, int]]:
        return [(str(level), code) for code, level in enumerate(self.known)]

    def read(self, values: Sequence[Any]) -> list[int]:
        """Return the level code of each value. The values are distinct, and none is null."""
        levels = [plain_value(value) for value in values]
        self._refuse_other_kind(levels)
        return [self.codes.get(level, UNSEEN) for level in levels]

    def slot_codes(self, values: list[Any]) -> Floats:
        """Return the code of a null, followed by the code of each of the distinct values."""
        if self._are_text and values == self.known:
            return self._own_slot_codes
        return np.array([self.null, *self.read(values)], float)

    @cached_property
    def _own_slot_codes(self) -> Floats:
        return np.array([self.null, *(self.codes[level] for level in self.known)], float)

    @cached_property
    def _are_text(self) -> bool:
        return all(isinstance(level, str) for level in self.known)

    def read_cell(self, cell: Any) -> int:
        """Return one cell's code quickly, or raise KeyError if only ``read`` can judge it."""
        return self.codes[cell]

    def _refuse_other_kind(self, levels: list[Level], advice: str = "") -> None:
        """Refuse 7 for "7" and the reverse, which would make every level unseen."""
        kinds = {isinstance(level, str) for level in self.known}
        if levels and kinds and not any(isinstance(level, str) in kinds for level in levels):
            raise TypeError(
                f"it holds {levels[0]!r}, but its levels in training were like "
                f"{self.known[0]!r}{advice}"
            )


class Levels(ExactLevels):
    """Matches the cells of one feature to its levels, allowing for other spellings.

    ``exact``, ``squeezed`` and ``folded`` are the tables for text, and are tried in that order.
    ``by_number`` is used instead if all levels are numbers.
    """

    def __init__(self, levels: Sequence[Level], conventions: Conventions, feature: int) -> None:
        super().__init__(levels)
        self._conventions, self._style = conventions, conventions.style(feature)
        if self._style.null_level is not None:
            self.codes[None] = self.codes[self._style.null_level]
        if self._style.by_presence:
            self.other = 0

    @cached_property
    def numbers(self) -> NumberReader:
        return NumberReader("", self._style, self._conventions.missing)

    def read(self, values: Sequence[Any]) -> list[int]:
        codes = self.codes
        if all(type(value) in (str, int) and value in codes for value in values):
            return [codes[value] for value in values]
        # A model of an earlier release has the level "b'own'" for those bytes.
        levels = [str(x) if type(x) is bytes and str(x) in codes else as_level(x) for x in values]
        if self.are_numbers:
            return self._read_numbers(levels)
        if (
            self._conventions.from_file
            and self.other == UNSEEN
            and any(map(_has_lost_digits, values))
        ):
            raise TypeError("its codes are too long to be held as floats; read it as text")
        are_text = self._are_text and self.other == UNSEEN
        if are_text and (not self._conventions.from_file or self.needs_text):
            self._refuse_other_kind(levels, "; read it as text")
        levels = [x if x in codes else as_new_level(x) for x in levels]
        return [codes[level] if level in codes else self._read_text(str(level)) for level in levels]

    def read_cell(self, cell: Any) -> int:
        code = self.codes.get(cell)
        if code is not None:
            return code
        if self.are_numbers or not (type(cell) is str or self._style.by_presence):
            raise KeyError(cell)
        return self._read_text(str(as_level(cell)))

    def _read_text(self, text: str) -> int:
        return self.exact[text] if text in self.exact else self._read_loosely(text)

    def _read_loosely(self, text: str) -> int:
        code = self.squeezed.get(squeeze(text)) if self.squeezed else None
        return self.folded.get(fold(text), self.other) if code is None else code

    def _read_numbers(self, levels: list[Any]) -> list[int]:
        texts = [level for level in levels if isinstance(level, str)]
        read = dict(zip(texts, self.numbers.read_codes(texts), strict=True)) if texts else {}
        numbers = (read.get(level, level) for level in levels)
        return [self.by_number.get(x, UNSEEN) if x == x else self.missing for x in numbers]

    @cached_property
    def by_number(self) -> dict[float, int]:
        """The code of each numeric level, of its float32 twin, and of each missing number."""
        own = super().by_number
        rounded = [(float32_twin(number), code) for number, code in own.items()]
        missing = dict.fromkeys(self.numbers.missing_numbers, self.missing)
        return missing | _unambiguous(rounded) | own

    @cached_property
    def exact(self) -> dict[str, int]:
        """The code of each level's text, and of words for null that later steps would misread."""
        nulls = {text: self.null for text in sorted(NULLS) if self._read_loosely(text) != self.null}
        return nulls | dict(self._own)

    @cached_property
    def squeezed(self) -> dict[str, int]:
        """The codes of spellings without padding, only where letter case matters."""
        table = _unambiguous(self._derived)
        table |= _unambiguous((squeeze(text), code) for text, code in self._own)
        table |= {text: code for text, code in self._own if text == squeeze(text)}
        return {text: code for text, code in table.items() if self.folded.get(fold(text)) != code}

    @cached_property
    def folded(self) -> dict[str, int]:
        """The codes of spellings in lower case, and of the words for missing."""
        words = [*sorted(MISSING), *self._conventions.missing]
        words += [fold(other) for word in words for other in other_spellings(word)]
        own = [(fold(text), code) for text, code in self._own]
        table = dict.fromkeys(words, self.missing)
        table |= _unambiguous((fold(text), code) for text, code in self._derived)
        taken = dict(own)
        return {key: code for key, code in table.items() if key not in taken} | _unambiguous(own)

    @cached_property
    def needs_text(self) -> bool:
        """Whether two levels, such as 7 and 007, would be one number."""
        numbers = [plain_number(squeeze(x)) for x in self.known if isinstance(x, str)]
        numbers = [number for number in numbers if number is not None]
        return len(set(numbers)) < len(numbers)

    @cached_property
    def _derived(self) -> list[tuple[str, int]]:
        """Other spellings of the levels, as (text, code) pairs."""
        texts = [(squeeze(text), code) for text, code in self._own]
        texts += [(alias, self.codes[level]) for alias, level in self._style.aliases]
        if self._conventions.from_file:  # other readers of the file would turn 007 into 7
            numbers = [(plain_number(text), code) for text, code in texts]
            texts += [(str(x), code) for x, code in numbers if x is not None]
        return [(other, code) for text, code in texts for other in (text, *other_spellings(text))]


def _has_lost_digits(value: Any) -> bool:
    """Return whether the value is a float too large to hold an integer code exactly."""
    return isinstance(value, float) and abs(value) >= LARGEST_EXACT_WHOLE


def _unambiguous(pairs: Iterable[tuple[_Key, int]]) -> dict[_Key, int]:
    """Return a dict of the keys that occur with only one code."""
    table: dict[_Key, int] = {}
    clashes = {key for key, code in pairs if table.setdefault(key, code) != code}
    return {key: code for key, code in table.items() if key not in clashes}

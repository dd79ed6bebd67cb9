"""One column of a file, with the views of its cells that the rest of this folder needs.

Text is examined once for each distinct value. So most masks here have the shape of ``values``, and
``mask[column.codes]`` gives a mask of the rows.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.conventions import Conventions
from ..._data.levels import Levels, as_level
from ..._data.numbers import matches, number_pattern
from ..._data.spelling import NULLS
from ..._data.table_columns import as_dictionary
from ..._typing import Bools, Floats, Ints
from ..console import quoted

SAMPLE_ROWS = 1_000
# A row of one of several files is numbered ROWS_PER_FILE * (the file's number) + (its row).
ROWS_PER_FILE = 1 << 40
FULL_WIDTH = "[！-～]"
HALF_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_IN_BRACKETS = r"^\s*(\p{Sc}?) ?\(\s*(\p{Sc}? ?[\d.,][^()]*)\)( ?[%\p{Sc}])?\s*$"


@dataclass(frozen=True, eq=False)
class FileColumn:
    """The cells of a column, with their row numbers for messages."""

    name: str
    cells: Any  # an Arrow array, whole or in chunks
    rows: Ints
    missing_words: frozenset[str]  # the user's own, folded
    is_typed: bool  # whether the file declares its types
    files: Mapping[int, str] = field(default_factory=dict)  # their names, if there are several
    units: tuple[str, ...] = ()  # that may stand beside numbers

    @property
    def is_numeric_type(self) -> bool:
        checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(check(self.cells.type) for check in checks)

    @property
    def is_text_type(self) -> bool:
        return self.cells.type in (pa.string(), pa.large_string())

    @property
    def is_declared_text(self) -> bool:
        """Whether the file declares types, and says that this column is text."""
        kind = getattr(self.cells.type, "value_type", self.cells.type)
        return self.is_typed and kind in (pa.string(), pa.large_string())

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The cells as floats of shape (n_rows,), or None if any of them needs cleaning."""
        with suppress(pa.ArrowInvalid):
            self.head(SAMPLE_ROWS).text.cast(pa.float64())  # a cast is slow to fail
            is_binary = self.is_numeric_type and not pa.types.is_decimal(self.cells.type)
            numbers = np.asarray((self.cells if is_binary else self.text).cast("f8", safe=False))
            return None if np.isinf(numbers).any() else numbers
        return None

    @property
    def stays_text(self) -> bool:
        """Whether pandas would read the column as text, and not as numbers or booleans."""
        if self.is_typed or self.plain_numbers is not None:
            return self.is_declared_text
        nulls = np.asarray(pc.is_in(self.values, pa.array(NULLS)))
        are_numbers = (nulls | self.matches(number_pattern("", ""))).all()
        return not (are_numbers or (nulls | matches(self.values, "(?i:true|false)")).all())

    @cached_property
    def text(self) -> Any:
        try:
            return self.cells.cast(pa.string())
        except pa.ArrowException:
            raise ValueError(
                f"Column {self.name!r} holds {self.cells.type}, not numbers or text. "
                "Leave it out with --drop."
            ) from None

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return as_dictionary(self.text.fill_null(""))

    @property
    def values(self) -> pa.Array:
        """The distinct cells as written, in order of appearance."""
        return self._encoded.dictionary

    @property
    def rewritten(self) -> FileColumn:
        """The column for reading numbers: without full-width forms or units, and -5 for (5)."""
        return self._rewritten or self

    @cached_property
    def _rewritten(self) -> FileColumn | None:
        """The rewritten column, or None if nothing changes.

        Caching the column itself would make a reference cycle, which keeps its batch in memory.
        """
        unit = "|".join(re.escape(each) for each in sorted(self.units, key=len, reverse=True))
        if not self.is_text_type or self.plain_numbers is not None:
            return None
        if not (unit or self.has(rf"\(|{FULL_WIDTH}")):
            return None
        texts = pa.array([cell.translate(HALF_WIDTH) for cell in self.values.to_pylist()])
        for form in (rf"^(.*\d)\s*(?:{unit})(\)?)\s*$", rf"^\s*(\(?)(?:{unit})\s*(.*\d.*)$"):
            texts = pc.replace_substring_regex(texts, f"(?i){form}", r"\1\2") if unit else texts
        texts = pc.replace_substring_regex(texts, _IN_BRACKETS, r"-\1\2\3")
        texts = pc.if_else(self.is_among(self.missing_words), self.values, texts)
        return replace(self, cells=texts.take(self.codes))

    def has(self, pattern: str) -> bool:
        """Return whether any cell contains a match of the regular expression."""
        return bool(pc.any(pc.match_substring_regex(self.values, pattern)).as_py())

    def spellings(self) -> list[str]:
        """Return ``values`` as a list, with dates spelled as the library spells them."""
        if not pa.types.is_temporal(self.cells.type):
            return self.values.to_pylist()
        dates = self.cells.take(np.unique(self.codes, return_index=True)[1]).to_pylist()
        return ["" if date is None else str(as_level(date)) for date in dates]

    @cached_property
    def trimmed(self) -> pa.Array:
        """``values`` in lower case and without padding."""
        return pc.utf8_lower(pc.utf8_trim_whitespace(self.values))

    @cached_property
    def codes(self) -> Ints:
        """Each cell's position in ``values``."""
        return self._encoded.indices.to_numpy()

    @cached_property
    def counts(self) -> Ints:
        """The number of rows that have each of ``values``."""
        return np.bincount(self.codes, minlength=len(self.values))

    def matches(self, pattern: str) -> Bools:
        """Return which of ``values`` match a lower-case pattern from end to end."""
        return matches(self.trimmed, pattern)

    def is_among(self, words: Collection[str]) -> Bools:
        """Return which of ``values`` are among these lower-case words."""
        return np.asarray(pc.is_in(self.trimmed, pa.array(list(words), pa.string())))

    def is_missing(self, usual_words: frozenset[str]) -> Bools:
        """Return which of ``values`` are among these words or those of ``--missing``."""
        return self.is_among(usual_words | self.missing_words)

    def are_blank(self) -> Bools:
        """Return which rows a model would read as missing, unless their text is a level."""
        blanks = Levels([None], Conventions(missing=tuple(self.missing_words)), 0)
        return (np.array(blanks.read(self.values.to_pylist())) == blanks.missing)[self.codes]

    def head(self, n_rows: int) -> FileColumn:
        return replace(self, cells=self.cells[:n_rows], rows=self.rows[:n_rows])

    def select(self, kept: Bools) -> FileColumn:
        return replace(self, cells=self.cells.filter(pa.array(kept)), rows=self.rows[kept])

    def first(self, marked_values: Bools) -> str:
        """Describe the first cell that has one of the marked ``values``, as in "'x' in row 3"."""
        return self.locate(int(marked_values[self.codes].argmax()))

    def locate(self, i: int) -> str:
        """Describe the cell at position i, as in "'x' in row 3"."""
        file, row = divmod(int(self.rows[i]), ROWS_PER_FILE)
        place = f"row {row} of {self.files[file]}" if self.files.get(file) else f"row {row}"
        return f"{quoted(self.text[i].as_py() or '')} in {place}"

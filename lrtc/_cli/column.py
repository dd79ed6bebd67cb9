"""One column of a file. Text is worked on once per distinct value, not once per cell."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._typing import Bools, Ints
from .console import quoted


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Any  # an Arrow array, whole or in chunks
    rows: Ints
    missing_words: frozenset[str]  # the user's own

    @property
    def is_numeric_type(self) -> bool:
        checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(check(self.cells.type) for check in checks)

    @property
    def is_text_type(self) -> bool:
        return self.cells.type in (pa.string(), pa.large_string())

    @cached_property
    def text(self) -> Any:
        try:
            return self.cells.cast(pa.string())
        except pa.ArrowException:
            raise ValueError(
                f"Column {self.name!r} holds {self.cells.type}, not numbers or text. Pass --drop."
            ) from None

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        encoded = self.text.fill_null("").dictionary_encode()
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @property
    def values(self) -> pa.Array:
        """The distinct cells as written, in order of appearance."""
        return self._encoded.dictionary

    @cached_property
    def trimmed(self) -> pa.Array:
        return pc.utf8_lower(pc.utf8_trim_whitespace(self.values))

    @cached_property
    def codes(self) -> Ints:
        """Each cell's position in ``values``."""
        return self._encoded.indices.to_numpy()

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    def matches(self, pattern: str) -> Bools:
        """Which of ``values`` fit a lower-case pattern from end to end."""
        return np.asarray(pc.match_substring_regex(self.trimmed, f"^(?:{pattern})$"))

    def is_among(self, words: Collection[str]) -> Bools:
        return np.asarray(pc.is_in(self.trimmed, pa.array(list(words), pa.string())))

    def is_missing(self, usual_words: frozenset[str]) -> Bools:
        return self.is_among(usual_words | self.missing_words)

    def head(self, n_rows: int) -> Column:
        return replace(self, cells=self.cells[:n_rows], rows=self.rows[:n_rows])

    def select(self, kept: Bools) -> Column:
        return replace(self, cells=self.cells.filter(pa.array(kept)), rows=self.rows[kept])

    def first(self, marked_values: Bools) -> str:
        """Where the first of some values is, as in "'x' in row 3"."""
        i = int(marked_values[self.codes].argmax())
        return f"{quoted(self.text[i].as_py() or '')} in row {self.rows[i]}"

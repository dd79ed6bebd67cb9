"""Models of format version 1 hold no conventions. They keep those that ``predict`` gave them."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.conventions import Style
from ..._data.levels import UNSEEN, ExactLevels
from ..._data.numbers import SIGNS
from ..._data.spelling import COMMON_MISSING, tidy, without_point
from ..._typing import Floats
from .column import FileColumn
from .marks import NumberColumns


def read_numbers(column: FileColumn, numbers: NumberColumns) -> Floats:
    """Any sign may appear, and a word for missing counts only as it is spelled."""
    if column.missing_words:
        blank = pa.array(column.is_among(column.missing_words)[column.codes])
        cells = pc.if_else(blank, None, column.cells)
        column = replace(column, cells=cells, missing_words=frozenset())
    return numbers.read(column, Style(signs=SIGNS))


class LooseLevels:
    def __init__(self, levels: ExactLevels) -> None:
        self._missing = levels.missing
        known = list(enumerate(levels.known))
        self._exact = {str(level): code for code, level in known}
        keys = Counter(_key(level) for _, level in known)
        self._loose = {_key(level): code for code, level in known if keys[_key(level)] == 1}
        self._numeric = {level: code for code, level in known if not isinstance(level, str)}

    def read(self, column: FileColumn) -> Floats:
        """The code of each distinct cell."""
        missing = column.is_missing(COMMON_MISSING)
        return np.array(list(map(self._match, column.values.to_pylist(), missing)), float)

    def _match(self, cell: str, is_missing: bool) -> int:
        for text in (cell, tidy(cell)):
            if text in self._exact:
                return self._exact[text]
        if is_missing:
            return self._missing
        key = _key(cell)
        if key not in self._loose:
            with suppress(ValueError):
                return self._numeric.get(float(key.replace(",", ".")), UNSEEN)
        return self._loose.get(key, UNSEEN)


def _key(level: object) -> str:
    return without_point(tidy(str(level)).casefold())

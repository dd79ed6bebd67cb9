"""Encodes a file's columns for a saved model, and records the cells that it could not use.

``predict`` calls the ``FeatureReader`` for each batch, and ``rows`` for a whole table.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..._data.columns import interleave
from ..._data.encoding import UNSEEN, Coded, Encoding
from ..._data.table_columns import ArrowColumn
from ..._explain.wording import count
from ..._typing import Floats, Table
from ..console import listed
from .column import FULL_WIDTH, FileColumn
from .levels import with_half_width_levels
from .marks import NumberColumns
from .table import FileTable
from .version_1 import LooseLevels, read_numbers


class AlreadyEncoded(Encoding):
    """Lets a model score, and give reasons for, rows that were encoded once."""

    def transform(self, X: Table, owner: str = "") -> Floats:
        return np.ascontiguousarray(X)


class FeatureReader:
    """Finds a model's features in a table, and encodes their rows as in training."""

    def __init__(self, encoding: Encoding, table: FileTable) -> None:
        self._encoding, self._table = encoding.unbinned, table
        self._cut = encoding.cut
        self._positions = _find_features(encoding, table)
        for j, position in self._positions.items():
            table.has_levels[position] = bool(self._encoding.levels[j])
        self._old_levels: dict[int, LooseLevels] = {}
        if encoding.conventions is None:
            self._old_levels = {j: LooseLevels(each) for j, each in encoding.matchers.items()}
        else:
            table.missing = table.missing.union(encoding.conventions.missing)
        self._numbers: NumberColumns | None = None
        self._n_rows, self._empty = 0, set(self._positions)
        self._n_unseen: Counter[int] = Counter()
        self._first_unseen: dict[int, str] = {}

    def read(self, columns: list[FileColumn]) -> Floats:
        """Return a batch's encoded matrix, of shape (n_rows, n_features)."""
        features = {j: columns[position] for j, position in self._positions.items()}
        if self._numbers is None:
            self._numbers = self._table.number_columns(columns)
            self._adopt_options(features, self._numbers)
        n_rows = len(columns[0].rows)
        coded: list[Coded] = [(np.full(n_rows, float(UNSEEN)), None)] * self._encoding.n_features
        for j, column in features.items():
            if self._encoding.levels[j]:
                coded[j] = self._read_levels(j, column)
            elif self._encoding.conventions is None:
                coded[j] = read_numbers(column, self._numbers), None
            else:
                coded[j] = self._numbers.read(column, self._encoding.style(j)), None
        matrix = self._encoding.without_twins(interleave(coded, n_rows))
        self._n_rows += n_rows
        self._empty.intersection_update(self._encoding.blanks.empty_columns(matrix))
        return self._cut(matrix, in_place=True)

    def for_other_rows(self) -> FeatureReader:
        """Return a small copy that reads other rows with the decimal marks found so far."""
        other = copy.copy(self)
        other._table = self._table.without_parts()
        other._numbers = self._numbers and self._numbers.for_other_rows()
        other._empty, other._n_unseen, other._first_unseen = set(), Counter(), {}
        return other

    def _adopt_options(self, features: dict[int, FileColumn], numbers: NumberColumns) -> None:
        """Add this file's words for missing and its decimal marks to the encoding."""
        encoding = self._encoding
        if encoding.conventions is None:
            return
        styles = dict(encoding.conventions.styles)
        for j, column in features.items():
            if encoding.levels[j] and (mark := numbers.mark_of_codes(column)):
                styles[j] = encoding.style(j)._replace(mark=mark)
        missing = tuple(sorted(self._table.missing))
        conventions = replace(encoding.conventions, styles=styles, missing=missing)
        self._encoding = replace(encoding, conventions=conventions)

    def _read_levels(self, j: int, column: FileColumn) -> Coded:
        """Encode a categorical feature, and count its cells with unseen levels."""
        if j in self._old_levels:
            positions, codes = column.codes, np.append(UNSEEN, self._old_levels[j].read(column))
        else:
            positions, codes = self._recode(j, column)
            if (codes[1:] == UNSEEN).any() and column.is_text_type and column.has(FULL_WIDTH):
                half_width = with_half_width_levels(column, self._encoding.levels[j] or ())
                positions, codes = self._recode(j, half_width)
        if (codes[1:] == UNSEEN).any():
            unseen = (codes[positions + 1] == UNSEEN) & ~column.are_blank()
            if unseen.any():
                self._n_unseen[j] += int(unseen.sum())
                self._first_unseen.setdefault(j, column.locate(int(unseen.argmax())))
        return positions, codes

    def _recode(self, j: int, column: FileColumn) -> Any:
        cells = column.cells if pa.types.is_temporal(column.cells.type) else column.text
        cells = cells if column.is_typed else cells.fill_null("")  # which may be a level
        return self._encoding.recode(j, ArrowColumn(cells))

    def problems(self) -> Iterator[str]:
        """Yield warnings about unseen levels and blank columns. Call this after the last batch."""
        labels = self._encoding.labels
        for j, n_cells in sorted(self._n_unseen.items()):
            yield (
                f"Column {labels[j]!r} has {count(n_cells, 'cell')} with a level that training "
                f"did not have, such as {self._first_unseen[j]}."
            )
        for j in sorted(self._empty - self._n_unseen.keys()):
            if self._encoding.blanks.is_surprising(j, self._n_rows):
                yield f"Column {labels[j]!r} is blank in every row."


def _find_features(encoding: Encoding, table: FileTable) -> dict[int, int]:
    """Return each feature's position in the file, except for ids that the model ignores."""
    names = {j: name for j, name in enumerate(encoding.columns) if encoding.levels[j] != ()}
    absent = [name for name in names.values() if not table.has(name)]
    if not absent:
        positions = {j: table.find(name) for j, name in names.items()}
        if twice := [table.names[j] for j, n in Counter(positions.values()).items() if n > 1]:
            raise ValueError(f"The model has two columns like {twice[0]!r}, but the file has one.")
        return positions
    if encoding.names:
        raise ValueError(
            f"{table.path} lacks {listed(absent)}, which the model needs. "
            f"Its columns are {listed(table.names)}."
        )
    if len(table.names) != encoding.n_features:
        raise ValueError(
            f"The model was fitted without column names, so {table.path} must have exactly its "
            f"{encoding.n_features} columns, in order. Or name the columns x0, x1 and so on."
        )
    return {j: j for j in names}

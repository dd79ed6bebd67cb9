"""Hands a file's columns to a model's encoder, and keeps note of what it could not use."""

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
from ..._typing import Floats
from ..._typing import Table as AnyTable
from ..console import listed
from .column import FULL_WIDTH, Column
from .levels import with_narrow_levels
from .marks import NumberColumns
from .table import Table
from .version_1 import LooseLevels, read_numbers


class AlreadyEncoded(Encoding):
    """Lets a model score, and give reasons for, rows that were encoded once."""

    def transform(self, X: AnyTable, owner: str = "") -> Floats:
        return np.ascontiguousarray(X)


class FeatureReader:
    def __init__(self, encoding: Encoding, table: Table, decimal_mark: str | None) -> None:
        self._encoding, self._table, self._decimal_mark = encoding.unbinned, table, decimal_mark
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

    def read(self, columns: list[Column]) -> Floats:
        features = {j: columns[position] for j, position in self._positions.items()}
        if self._numbers is None:
            self._numbers = NumberColumns(columns, self._table.file.separator, self._decimal_mark)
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

    def settled(self) -> FeatureReader:
        """A small copy, which reads other rows of the table by the marks that this has found."""
        twin = copy.copy(self)
        twin._table = self._table.without_parts()
        twin._numbers = self._numbers and self._numbers.settled()
        twin._empty, twin._n_unseen, twin._first_unseen = set(), Counter(), {}
        return twin

    def _adopt_options(self, features: dict[int, Column], numbers: NumberColumns) -> None:
        """This file's own words for missing, and its decimal mark in levels that are numbers."""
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

    def _read_levels(self, j: int, column: Column) -> Coded:
        if j in self._old_levels:
            positions, codes = column.codes, np.append(UNSEEN, self._old_levels[j].read(column))
        else:
            positions, codes = self._recode(j, column)
            if (codes[1:] == UNSEEN).any() and column.is_text_type and column.has(FULL_WIDTH):
                narrow = with_narrow_levels(column, self._encoding.levels[j] or ())
                positions, codes = self._recode(j, narrow)
        if (codes[1:] == UNSEEN).any():
            unseen = (codes[positions + 1] == UNSEEN) & ~column.are_blank()
            if unseen.any():
                self._n_unseen[j] += int(unseen.sum())
                self._first_unseen.setdefault(j, column.locate(int(unseen.argmax())))
        return positions, codes

    def _recode(self, j: int, column: Column) -> Any:
        cells = column.cells if pa.types.is_temporal(column.cells.type) else column.text
        cells = cells if column.is_typed else cells.fill_null("")  # which may be a level
        return self._encoding.recode(j, ArrowColumn(cells))

    def doubts(self) -> Iterator[str]:
        """Known once all rows are read."""
        labels = self._encoding.labels
        for j, n_cells in sorted(self._n_unseen.items()):
            yield (
                f"Column {labels[j]!r} has {count(n_cells, 'cell')} with a level that training "
                f"did not have, such as {self._first_unseen[j]}."
            )
        for j in sorted(self._empty - self._n_unseen.keys()):
            if self._encoding.blanks.is_surprising(j, self._n_rows):
                yield f"Column {labels[j]!r} is blank in every row."


def _find_features(encoding: Encoding, table: Table) -> dict[int, int]:
    """Where each feature is in the file, but for the identifiers that the model ignores."""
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
            f"The model was fitted without column names, so {table.path} must have just its "
            f"{encoding.n_features} columns, in order, or call them x0, x1 and so on."
        )
    return {j: j for j in names}

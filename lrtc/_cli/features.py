"""Reads a file's columns as the features that a model was trained on."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._encoding import Encoding
from .column import Column
from .console import counted, listed
from .levels import LevelMatcher
from .numbers import NumberReader
from .table import Table


class FeatureReader:
    def __init__(self, encoding: Encoding, table: Table, decimal_mark: str | None) -> None:
        self._encoding, self._table, self._decimal_mark = encoding, table, decimal_mark
        self._positions = _find_features(encoding, table)
        self._matchers = {j: LevelMatcher(each) for j, each in enumerate(encoding.levels) if each}
        self._numbers: NumberReader | None = None

    def read(self, columns: list[Column]) -> pd.DataFrame:
        if self._numbers is None:
            self._numbers = NumberReader(columns, self._table.file.separator, self._decimal_mark)
        features: dict[Any, Any] = {}
        for j, name in enumerate(self._encoding.names or range(self._encoding.n_features)):
            if j not in self._positions:
                features[name] = np.zeros(len(columns[0].rows))
            elif j in self._matchers:
                features[name] = self._matchers[j].read(columns[self._positions[j]])
            else:
                features[name] = self._numbers.read(columns[self._positions[j]])
        return pd.DataFrame(features, copy=False)

    def unseen_levels(self) -> list[str]:
        return [
            f"Column {self._encoding.labels[j]!r} has {counted(matcher.n_unseen, 'cell')} with a "
            f"level that training did not have, such as {matcher.first_unseen}."
            for j, matcher in self._matchers.items()
            if matcher.n_unseen
        ]


def _find_features(encoding: Encoding, table: Table) -> dict[int, int]:
    """Where each feature is in the file, but for the identifiers that the model ignores."""
    names = {j: name for j, name in enumerate(encoding.labels) if encoding.levels[j] != ()}
    absent = [name for name in names.values() if not table.has(name)]
    if not absent:
        return _distinct({j: table.find(name) for j, name in names.items()}, table)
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


def _distinct(positions: dict[int, int], table: Table) -> dict[int, int]:
    taken = pd.Index(list(positions.values()))
    if taken.has_duplicates:
        name = table.names[taken[taken.duplicated()][0]]
        raise ValueError(f"The model has two columns spelled like {name!r}, but the file has one.")
    return positions

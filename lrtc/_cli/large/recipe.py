"""Applies to every piece of a table what was decided from an excerpt of it."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._data.conventions import Style
from ..._data.spelling import MISSING
from ..._explain.wording import count
from ..columns.column import Column
from ..columns.dataset import Dataset, DatasetReader, complete, filled_in
from ..columns.levels import learn_levels, level_codes
from ..columns.marks import RETYPE, NumberColumns
from ..columns.target import are_unlabelled
from .pieces import Pieces

_GROUPS = "\0groups"  # no file's column has these names
_WEIGHTS = "\0weights"


@dataclass(frozen=True)
class Recipe:
    like: pd.DataFrame  # the clean features, without rows
    features: list[int]  # their positions in the file, as are the next four
    target: int
    group: int | None
    weight: int | None
    styles: dict[int, Style]
    target_type: Any
    numbers: NumberColumns
    match_case: bool
    classes: list[str]  # that are words for missing
    needs_groups: bool  # in every row

    def __call__(self, columns: list[Column]) -> pd.DataFrame:
        target, numbers = columns[self.target], self.numbers.settled()
        is_number = not isinstance(self.target_type, pd.CategoricalDtype)
        if (
            unlabelled := are_unlabelled(target, numbers if is_number else None, self.classes)
        ).any():
            columns = [column.select(~unlabelled) for column in columns]
        types = [
            *zip(self.features, self.like.dtypes, strict=True),
            (self.target, self.target_type),
        ]
        if unlabelled.all():
            clean = {columns[j].name: pd.Series(dtype=kind) for j, kind in types}
        else:
            clean = {columns[j].name: self._read(columns[j], j, kind, numbers) for j, kind in types}
        if self.group is not None:
            if self.needs_groups:
                complete(columns[self.group], "--group", MISSING)
            clean[_GROUPS] = self._groups(columns[self.group])
        if self.weight is not None:
            clean[_WEIGHTS] = numbers.weights(columns[self.weight])
        return pd.DataFrame(clean, copy=False)

    def _read(self, column: Column, j: int, kind: Any, numbers: NumberColumns) -> Any:
        style = self.styles[j]
        if style.by_presence:
            return filled_in(column.are_blank())
        if isinstance(kind, pd.CategoricalDtype):
            return self._levels(column, kind, style)
        return numbers.read(column, style, RETYPE).astype(kind, copy=False)

    def _levels(self, column: Column, kind: pd.CategoricalDtype, style: Style) -> pd.Categorical:
        """The excerpt can lack some levels of a column that has very many."""
        known = kind.categories
        codes = level_codes(column, known.tolist(), style)
        if not (codes < 0).any() or not (unseen := (codes < 0) & ~column.are_blank()).any():
            return pd.Categorical.from_codes(codes, dtype=kind)
        new = learn_levels(column.select(unseen), self.match_case, mark=style.mark).values
        codes[unseen] = np.where(new.codes < 0, -1, len(known) + new.codes.astype(int))
        added = new.categories if known.dtype.kind == "i" else new.categories.astype(str)
        return pd.Categorical.from_codes(codes, known.append(added))

    def _groups(self, column: Column) -> np.ndarray:
        """Numbers that are the same in every piece, and that a float holds exactly."""
        names = (column.values if self.match_case else column.trimmed).to_numpy(False)
        return (pd.util.hash_array(names, categorize=False) >> 11).astype(np.int64)[column.codes]


class PartitionedDataset:
    """``data`` is the excerpt, which has every class and stands for the table until the fit."""

    def __init__(self, pieces: Pieces, options: Namespace) -> None:
        self._pieces = pieces
        self._asked = options.match_case, options.keep_class, options.group is not None
        reader = DatasetReader(options, pieces.table)
        excerpt = pieces.survey()
        share = len(excerpt.luck) / pieces.n_rows
        self.data = reader.read(options.tree, pieces.table.columns(excerpt.batch), share)
        labelled = np.isin(excerpt.batch.rows, reader.columns[0].rows)
        # The score's rows are random, but for one of each class, which a report needs.
        is_first = ~self.data.y.duplicated().to_numpy() & self.data.has_classes
        self.sample = np.flatnonzero(excerpt.is_random[labelled] | is_first)
        self._reader = reader
        self._print_account(self._recipe(self.data))

    def collections(self, data: Dataset) -> tuple[Any, Any, Any, Any]:
        """X, y, the weights and the groups, with levels in the order that ``data`` gives them."""
        recipe = self._recipe(data)
        frame = self._pieces.frame(recipe, recipe([c.head(1) for c in self._reader.columns]))
        X = frame[list(data.X.columns)]
        if any(getattr(kind, "ordered", False) for kind in data.X.dtypes):
            X = X.map_partitions(_in_order, recipe.like, meta=recipe.like, enforce_metadata=False)
        weights, groups = (frame[x] if x in frame.columns else None for x in (_WEIGHTS, _GROUPS))
        return X, frame[data.y.name], weights, groups

    def _recipe(self, data: Dataset) -> Recipe:
        reader = self._reader
        features = [reader.table.find(name) for name in data.X.columns]
        roles = features, reader.target, reader.group, reader.weight, reader.styles
        numbers = reader.number_columns.settled()
        return Recipe(data.X[:0].copy(), *roles, data.y.dtype, numbers, *self._asked)

    def _print_account(self, recipe: Recipe) -> None:
        counts = self._pieces.total(recipe, _count_gaps)
        n_rows, n_read = counts[None], len(self.data.y)
        self._reader.print_account(n_rows, self._pieces.n_rows - n_rows)
        if n_read < n_rows:
            print(f"\nThe kinds and counts above are from {count(n_read, 'row')} of all files.")
            self._adopt_blank_shares(counts)

    def _adopt_blank_shares(self, counts: Counter[Any]) -> None:
        conventions = self.data.conventions
        styles = dict(conventions.styles)
        for k, name in enumerate(self.data.X.columns):
            if k in styles and styles[k].null_level is None:
                styles[k] = styles[k]._replace(blank_share=counts[name] / counts[None])
        self.data = replace(self.data, conventions=replace(conventions, styles=styles))


def _count_gaps(frame: pd.DataFrame) -> Counter[Any]:
    """By column, with the rows under None."""
    return Counter({None: len(frame), **frame.isna().sum().to_dict()})


def _in_order(X: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """The clean form of a piece may have been kept before its levels were given an order."""
    ordered = {name: k for name, k in like.dtypes.items() if getattr(k, "ordered", False)}
    return X.assign(**{name: pd.Categorical(X[name], dtype=k) for name, k in ordered.items()})

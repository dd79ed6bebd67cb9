"""Cleans every piece of a large training table in the way that was decided from its excerpt.

``fit`` uses a ``PartitionedDataset`` where it would otherwise call ``read_dataset``.
"""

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
from ..columns.column import FileColumn
from ..columns.dataset import Dataset, DatasetReader, are_unlabelled, filled_in, require_values
from ..columns.levels import learn_levels, level_codes
from ..columns.marks import RETYPE, NumberColumns
from .pieces import TablePieces

_GROUPS = "\0groups"  # no file's column has these names
_WEIGHTS = "\0weights"


@dataclass(frozen=True)
class PieceCleaner:
    """Turns the columns of one piece into a frame of features, target, groups and weights."""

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

    def __call__(self, columns: list[FileColumn]) -> pd.DataFrame:
        target, numbers = columns[self.target], self.numbers.for_other_rows()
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
                require_values(columns[self.group], "--group", MISSING)
            clean[_GROUPS] = self._groups(columns[self.group])
        if self.weight is not None:
            clean[_WEIGHTS] = numbers.weights(columns[self.weight])
        return pd.DataFrame(clean, copy=False)

    def _read(self, column: FileColumn, j: int, kind: Any, numbers: NumberColumns) -> Any:
        style = self.styles[j]
        if style.by_presence:
            return filled_in(column.are_blank())
        if isinstance(kind, pd.CategoricalDtype):
            return self._levels(column, kind, style)
        return numbers.read(column, style, RETYPE).astype(kind, copy=False)

    def _levels(
        self, column: FileColumn, kind: pd.CategoricalDtype, style: Style
    ) -> pd.Categorical:
        """Return a categorical with the excerpt's levels, followed by any that it missed."""
        known = kind.categories
        codes = level_codes(column, known.tolist(), style)
        if not (codes < 0).any() or not (unseen := (codes < 0) & ~column.are_blank()).any():
            return pd.Categorical.from_codes(codes, dtype=kind)
        new = learn_levels(column.select(unseen), self.match_case, mark=style.mark).values
        codes[unseen] = np.where(new.codes < 0, -1, len(known) + new.codes.astype(int))
        added = new.categories if known.dtype.kind == "i" else new.categories.astype(str)
        return pd.Categorical.from_codes(codes, known.append(added))

    def _groups(self, column: FileColumn) -> np.ndarray:
        """Hash the groups to integers that are the same in every piece, and exact as floats."""
        names = (column.values if self.match_case else column.trimmed).to_numpy(False)
        return (pd.util.hash_array(names, categorize=False) >> 11).astype(np.int64)[column.codes]


class PartitionedDataset:
    """A training table that is read in pieces.

    ``data`` is the excerpt, which has every class and stands for the table until the fit.
    ``sample`` holds the positions of the excerpt's rows on which the score is computed.
    """

    def __init__(self, pieces: TablePieces, options: Namespace) -> None:
        self._pieces = pieces
        self._asked = options.match_case, options.keep_class, options.group is not None
        reader = DatasetReader(options, pieces.table)
        excerpt = pieces.scan()
        share = len(excerpt.draws) / pieces.n_rows
        self.data = reader.read(options.tree, pieces.table.columns(excerpt.batch), share)
        labelled = np.isin(excerpt.batch.rows, reader.columns[0].rows)
        # The score's rows are random, but for one of each class, which a report needs.
        is_first = ~self.data.y.duplicated().to_numpy() & self.data.has_classes
        self.sample = np.flatnonzero(excerpt.is_random[labelled] | is_first)
        self._reader = reader
        self._print_summary(self._cleaner(self.data))

    def collections(self, data: Dataset) -> tuple[Any, Any, Any, Any]:
        """Return X, y, weights and groups for Dask, with levels ordered as in ``data``."""
        cleaner = self._cleaner(data)
        frame = self._pieces.frame(cleaner, cleaner([c.head(1) for c in self._reader.columns]))
        X = frame[list(data.X.columns)]
        if any(getattr(kind, "ordered", False) for kind in data.X.dtypes):
            X = X.map_partitions(_in_order, cleaner.like, meta=cleaner.like, enforce_metadata=False)
        weights, groups = (frame[x] if x in frame.columns else None for x in (_WEIGHTS, _GROUPS))
        return X, frame[data.y.name], weights, groups

    def _cleaner(self, data: Dataset) -> PieceCleaner:
        reader = self._reader
        features = [reader.table.find(name) for name in data.X.columns]
        roles = features, reader.target, reader.group, reader.weight, reader.styles
        numbers = reader.number_columns.for_other_rows()
        return PieceCleaner(data.X[:0].copy(), *roles, data.y.dtype, numbers, *self._asked)

    def _print_summary(self, cleaner: PieceCleaner) -> None:
        """Check every cell and count the rows in one pass, and print how the table was read."""
        counts = self._pieces.total(cleaner, _count_gaps)
        n_rows, n_read = counts[None], len(self.data.y)
        self._reader.print_summary(n_rows, self._pieces.n_rows - n_rows)
        if n_read < n_rows:
            print(f"\nThe kinds and counts above are from {count(n_read, 'row')} of all files.")
            self._adopt_blank_shares(counts)

    def _adopt_blank_shares(self, counts: Counter[Any]) -> None:
        """Replace the excerpt's shares of blank cells with those of the whole table."""
        conventions = self.data.conventions
        styles = dict(conventions.styles)
        for k, name in enumerate(self.data.X.columns):
            if k in styles and styles[k].null_level is None:
                styles[k] = styles[k]._replace(blank_share=counts[name] / counts[None])
        self.data = replace(self.data, conventions=replace(conventions, styles=styles))


def _count_gaps(frame: pd.DataFrame) -> Counter[Any]:
    """Count the missing cells of each column. The key None has the number of rows."""
    return Counter({None: len(frame), **frame.isna().sum().to_dict()})


def _in_order(X: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Give levels the order of ``like``, since a piece may have been cached before it was set."""
    ordered = {name: k for name, k in like.dtypes.items() if getattr(k, "ordered", False)}
    return X.assign(**{name: pd.Categorical(X[name], dtype=k) for name, k in ordered.items()})

"""Whole tables as a saved model reads them, for the library's functions that need every row."""

from __future__ import annotations

import copy
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.conventions import Conventions
from .._data.encoding import UNSEEN, Encoding
from .._data.levels import Levels
from .._explain.wording import count
from .._model.fitted import FittedModel
from .._model.view import labels_of
from .._typing import Bools, Floats
from .._typing import Table as AnyTable
from .._validation.populations import with_missing_levels
from .columns.column import Column
from .columns.features import FeatureReader
from .columns.marks import NumberColumns
from .columns.table import Table
from .console import listed, tell
from .files.sources import naming
from .large.engine import pieces_if_needed
from .large.pieces import Pieces

_TARGET, _WEIGHTS = "\0target", "\0weights"  # no feature has these names


class Rows(NamedTuple):
    """Arrays, or else Dask collections. ``weights`` is None without --weight."""

    X: Any
    y: Any
    weights: Any


class AlreadyRead(Encoding):
    """Takes the matrices of this module, which keep what stability needs and the model does not:
    numbers before they are binned, and a code for a gap in levels that had none in training.
    """

    def read(self, X: AnyTable, owner: str = "") -> Floats:
        matrix = np.array(X, np.float64, order="C")
        for j in self.matchers:
            matrix[matrix[:, j] == self.n_levels[j], j] = UNSEEN
        return matrix

    def transform(self, X: AnyTable, owner: str = "") -> Floats:
        return self.cut(self.read(X), in_place=True)


def taking_rows(model: FittedModel) -> FittedModel:
    """A copy that takes the matrices of this module."""
    twin, old = copy.copy(model), model.encoding_
    twin.encoding_ = AlreadyRead(old.names, old.levels, old.conventions, old.bins)
    # A model is copied and sent to workers in its stored form, which has the plain encoding.
    twin.__dict__["__reduce_ex__"] = lambda _: (_taking_rows_with, (model, twin.n_jobs))
    return twin


def _taking_rows_with(model: FittedModel, n_jobs: int | None) -> FittedModel:
    twin = taking_rows(model)
    twin.n_jobs = n_jobs
    return twin


def read_rows(model: FittedModel, path: Path, options: Namespace) -> Rows:
    """All rows of a file, without a target."""
    table = Table(Namespace(**vars(options) | {"file": path}), model.encoding_.columns)
    table.refuse_if_too_large()
    with naming(str(path)):
        weight = _find_weight(table, options)
        X, columns, _ = _read(model, table, options, table.read)
        numbers = NumberColumns(columns, table.file.separator, options.decimal)
        return Rows(X, None, None if weight is None else numbers.weights(columns[weight]))


@contextmanager
def labelled_rows(
    model: FittedModel, options: Namespace, obstacle: Callable[[], str | None] = lambda: None
) -> Iterator[tuple[Rows, int]]:
    """FILE's rows that have a target, and their count."""
    table = Table(options, model.encoding_.columns)
    position, weight = _find_target(model, table, options.target), _find_weight(table, options)
    if position == weight:
        raise ValueError(f"Column {options.weight!r} cannot be both the target and --weight.")
    FeatureReader(model.encoding_, table, options.decimal)  # refuses a table that lacks a column
    with pieces_if_needed(table, options, obstacle) as pieces:
        if pieces is None:
            X, columns, _ = _read(model, table, options, table.read)
            numbers = NumberColumns(columns, table.file.separator, options.decimal)
            rows = _labelled(model, X, columns, position, weight, numbers)
            n_rows, n_labelled = len(columns[0].rows), len(rows.y)
        else:
            rows, n_labelled = _in_pieces(model, pieces, position, weight, options)
            n_rows = pieces.n_rows
        if not n_labelled:
            name = table.names[position]
            raise ValueError(f"The target, {name!r}, is empty. Name another with --target.")
        if n_labelled < n_rows:
            tell(f"warning: Left out {count(n_rows - n_labelled, 'row')} with no target.")
        yield rows, n_labelled


def _labelled(
    model: FittedModel,
    X: Floats,
    columns: list[Column],
    position: int,
    weight: int | None,
    numbers: NumberColumns,
) -> Rows:
    target = columns[position]
    if labels := labels_of(model):
        codes = _class_codes(target, labels)
        known: Bools = codes < len(labels)
        y = model.classes_[codes[known]]
    else:
        y = numbers.learn(target)[0]
        known = ~np.isnan(y)
        y = y[known]
    weights = None if weight is None else numbers.weights(columns[weight].select(known))
    return Rows(X if known.all() else X[known], y, weights)


def _in_pieces(
    model: FittedModel, pieces: Pieces, position: int, weight: int | None, options: Namespace
) -> tuple[Rows, int]:
    """An excerpt settles the decimal marks, and shows what is doubtful."""
    table, excerpt = pieces.table, pieces.survey()
    columns = table.columns(excerpt.batch)
    where = "" if len(columns[0].rows) == pieces.n_rows else f"In {len(columns[0].rows):,} rows: "
    features = _read(model, table, options, lambda: columns, where)[2].settled()
    numbers = NumberColumns(columns, table.file.separator, options.decimal)
    if not labels_of(model):
        numbers.learn(columns[position])
    if weight is not None:
        numbers.learn(columns[weight])
    numbers, names = numbers.settled(), list(model.encoding_.names or model.encoding_.columns)

    def read(columns: list[Column]) -> pd.DataFrame:
        X = features.settled().read(columns)
        X, y, weights = _labelled(model, X, columns, position, weight, numbers.settled())
        others = {_TARGET: y} if weights is None else {_TARGET: y, _WEIGHTS: weights}
        return pd.DataFrame(X, columns=names, copy=False).assign(**others)

    frame = pieces.frame(read, read([column.head(1) for column in columns]))
    X = frame[names] if model.encoding_.names else frame[names].to_dask_array()
    y = frame[_TARGET].rename(table.names[position])
    return Rows(X, y, None if weight is None else frame[_WEIGHTS]), pieces.total(read, len)


def _read(
    model: FittedModel,
    table: Table,
    options: Namespace,
    read: Callable[[], list[Column]],
    where: str = "",
) -> tuple[Floats, list[Column], FeatureReader]:
    features = FeatureReader(with_missing_levels(model.encoding_), table, options.decimal)
    with naming(str(table.path)):  # there may be two files
        columns = read()
        X = features.read(columns)
    for message in table.remarks():
        tell(f"warning: {table.path}: {message}")
    for message in features.doubts():
        tell(f"warning: {table.path}: {where}{message}")
    return X, columns, features


def _find_weight(table: Table, options: Namespace) -> int | None:
    if getattr(options, "weight", None) is None:  # predict has no such option
        return None
    position = table.find(options.weight)
    table.has_levels[position] = False
    return position


def _find_target(model: FittedModel, table: Table, given: str | None) -> int:
    if given is not None:
        return table.find(given)
    name = model.summary_.target
    if name and table.has(name):
        return table.find(name)
    problem = f"{table.path} lacks the target, {name!r}" if name else "The target had no name"
    raise ValueError(f"{problem}. Name its column with --target, among {listed(table.names)}.")


def _class_codes(column: Column, labels: list[Any]) -> np.ndarray:
    """Each row's position among the labels, or their number if it has none."""
    conventions = Conventions(missing=tuple(column.missing_words), other_columns=())
    codes = np.array(Levels([*labels, None], conventions, 0).read(column.spellings()))
    if (codes == UNSEEN).any():
        raise ValueError(
            f"The target, {column.name!r}, has {column.first(codes == UNSEEN)}, but the model's "
            f"classes are {listed(labels)}."
        )
    return codes[column.codes]

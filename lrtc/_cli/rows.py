"""Reads a whole table for a saved model, for the functions that need all rows at once.

``validate``, ``stability``, ``refit`` and ``--background`` use this. The rows are encoded here, so
they must be given to the copy of the model that ``taking_rows`` returns.
"""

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
from .._typing import Bools, Floats, Table
from .._validation.populations import with_missing_levels
from .columns.column import FileColumn
from .columns.features import FeatureReader
from .columns.marks import NumberColumns
from .columns.table import FileTable, naming
from .console import listed, tell
from .large.engine import pieces_if_needed, refuse_if_too_large
from .large.pieces import TablePieces

_TARGET, _WEIGHTS = "\0target", "\0weights"  # no feature has these names


class ModelRows(NamedTuple):
    """X of shape (n_rows, n_features), with y and weights of shape (n_rows,) or None.

    They are NumPy arrays, or Dask collections if the table is read in partitions.
    """

    X: Any
    y: Any
    weights: Any


class AlreadyRead(Encoding):
    """An encoding that takes the matrices of this module.

    They keep two things that only stability needs: numbers before they are binned, and a code for a
    missing level in a column that had none in training.
    """

    def read(self, X: Table, owner: str = "") -> Floats:
        matrix = np.array(X, np.float64, order="C")
        for j in self.matchers:
            matrix[matrix[:, j] == self.n_levels[j], j] = UNSEEN
        return matrix

    def transform(self, X: Table, owner: str = "") -> Floats:
        return self.cut(self.read(X), in_place=True)


def taking_rows(model: FittedModel) -> FittedModel:
    """Return a copy of the model that takes the matrices of this module."""
    other, old = copy.copy(model), model.encoding_
    other.encoding_ = AlreadyRead(
        old.names, old.levels, old.conventions, old.bins, offsets=old.offsets
    )
    # A model is copied and sent to workers in its stored form, which has the plain encoding.
    other.__dict__["__reduce_ex__"] = lambda _: (_taking_rows_with, (model, other.n_jobs))
    return other


def _taking_rows_with(model: FittedModel, n_jobs: int | None) -> FittedModel:
    other = taking_rows(model)
    other.n_jobs = n_jobs
    return other


def read_rows(model: FittedModel, path: Path, options: Namespace) -> ModelRows:
    """Read all rows of a file into memory, without a target."""
    table = FileTable(Namespace(**vars(options) | {"file": path}), model.encoding_.columns)
    refuse_if_too_large(table)
    with naming(str(path)):
        weight = _find_weight(table, options)
        features = FeatureReader(with_missing_levels(model.encoding_), table)
        columns = table.read()
        X = _encode(features, columns, table)
        weights = None if weight is None else table.number_columns(columns).weights(columns[weight])
        return ModelRows(X, None, weights)


@contextmanager
def labelled_rows(
    model: FittedModel, options: Namespace, why_not: Callable[[], str | None] = lambda: None
) -> Iterator[tuple[ModelRows, int]]:
    """Yield the rows of FILE that have a target, and their number.

    ``why_not`` is passed to ``pieces_if_needed``. Dask collections are valid only in the context.
    """
    table = FileTable(options, model.encoding_.columns)
    position, weight = _find_target(model, table, options.target), _find_weight(table, options)
    if position == weight:
        raise ValueError(f"Column {options.weight!r} cannot be both the target and --weight.")
    features = FeatureReader(with_missing_levels(model.encoding_), table)
    with pieces_if_needed(table, options, why_not) as pieces:
        if pieces is None:
            with naming(str(table.path)):
                columns = table.read()
            X = _encode(features, columns, table)
            numbers = table.number_columns(columns)
            rows = _labelled(model, X, columns, position, weight, numbers)
            n_rows, n_labelled = len(columns[0].rows), len(rows.y)
        else:
            rows, n_labelled = _in_pieces(model, pieces, features, position, weight)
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
    columns: list[FileColumn],
    position: int,
    weight: int | None,
    numbers: NumberColumns,
) -> ModelRows:
    """Return the rows of X that have a target, with that target and their weights.

    ``position`` and ``weight`` are positions among the columns.
    """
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
    return ModelRows(X if known.all() else X[known], y, weights)


def _in_pieces(
    model: FittedModel,
    pieces: TablePieces,
    features: FeatureReader,
    position: int,
    weight: int | None,
) -> tuple[ModelRows, int]:
    """Return the rows that have a target as Dask collections, and their number.

    The decimal marks and the warnings come from an excerpt of the table.
    """
    table, excerpt = pieces.table, pieces.scan()
    columns = table.columns(excerpt.batch)
    where = "" if len(columns[0].rows) == pieces.n_rows else f"In {len(columns[0].rows):,} rows: "
    _encode(features, columns, table, where)
    features = features.for_other_rows()
    numbers = table.number_columns(columns)
    if not labels_of(model):
        numbers.learn(columns[position])
    if weight is not None:
        numbers.learn(columns[weight])
    numbers, names = (
        numbers.for_other_rows(),
        list(model.encoding_.names or model.encoding_.columns),
    )

    def read(columns: list[FileColumn]) -> pd.DataFrame:
        X = features.for_other_rows().read(columns)
        X, y, weights = _labelled(model, X, columns, position, weight, numbers.for_other_rows())
        others = {_TARGET: y} if weights is None else {_TARGET: y, _WEIGHTS: weights}
        return pd.DataFrame(X, columns=names, copy=False).assign(**others)

    frame = pieces.frame(read, read([column.head(1) for column in columns]))
    X = frame[names] if model.encoding_.names else frame[names].to_dask_array()
    y = frame[_TARGET].rename(table.names[position])
    return ModelRows(X, y, None if weight is None else frame[_WEIGHTS]), pieces.total(read, len)


def _encode(
    features: FeatureReader, columns: list[FileColumn], table: FileTable, where: str = ""
) -> Floats:
    """Return the matrix of the features, and print the warnings about it after ``where``."""
    with naming(str(table.path)):  # there may be two files
        X = features.read(columns)
    for message in [*table.remarks(), *(where + each for each in features.problems())]:
        tell(f"warning: {table.path}: {message}")
    return X


def _find_weight(table: FileTable, options: Namespace) -> int | None:
    if getattr(options, "weight", None) is None:  # predict has no such option
        return None
    position = table.find(options.weight)
    table.has_levels[position] = False
    return position


def _find_target(model: FittedModel, table: FileTable, given: str | None) -> int:
    """Return the position of the column of ``--target``, or else of the target of training."""
    if given is not None:
        return table.find(given)
    name = model.summary_.target
    if name and table.has(name):
        return table.find(name)
    problem = f"{table.path} lacks the target, {name!r}" if name else "The target had no name"
    raise ValueError(f"{problem}. Name it with --target. The columns are {listed(table.names)}.")


def _class_codes(column: FileColumn, labels: list[Any]) -> np.ndarray:
    """Return each row's position among the labels, or ``len(labels)`` if it has no target."""
    conventions = Conventions(missing=tuple(column.missing_words), other_columns=())
    codes = np.array(Levels([*labels, None], conventions, 0).read(column.spellings()))
    if (codes == UNSEEN).any():
        raise ValueError(
            f"The target, {column.name!r}, has {column.first(codes == UNSEEN)}, but the model's "
            f"classes are {listed(labels)}."
        )
    return codes[column.codes]

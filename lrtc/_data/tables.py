"""Wraps the tables that users pass, and checks their columns against those of a model.

``encoding`` reads arrays, DataFrames and sparse matrices through ``Source``.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._config.limits import MAX_DENSIFIED_CELLS, check_limit
from .._config.warning import warn_caller
from .._typing import Table
from .spelling import decoded, name_key
from .table_columns import (
    ArrayColumn,
    ArrowColumn,
    NarwhalsColumn,
    TableColumn,
    array_of,
    as_list,
    pandas_column,
)

# Up to this many rows, a frame is quickest to encode one cell at a time.
_FEW_ROWS = 8
_FEW_RECORDS = 200  # more rows than that, since dicts would first have to become a frame
# Up to this many, converting a pandas frame whole is quicker than making a Series of each column.
_SHORT_ROWS = 256
# From this many on, reading numbers by column is quicker than the copy that joins them in pandas.
_MANY_ROWS = 20_000
_FLOAT = np.dtype(np.float64)  # pandas takes microseconds to make this of np.float64


def as_array(values: Any) -> np.ndarray:
    """Convert to an array, with NaN for masked values, and without making text of numbers."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan, values.data.astype(object))
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        cells = np.array(values, dtype=object)
        return array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return array


def is_lazy(X: Any) -> bool:
    """Return whether X is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def refuse_lazy(X: Any) -> None:
    if is_lazy(X):
        raise TypeError(
            "X is a Dask collection, and this needs its rows in memory. Pass some of them, as in "
            "X.sample(frac=0.01).compute(). Dask collections are accepted by fit of the model "
            "trees, refit, the predict methods, score and validation_table."
        )


class NamedTable(NamedTuple):
    """An array or a sparse matrix, with the names that a Pipeline's steps give its columns."""

    table: Table
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.table.shape)


class Source:
    """A checked two-dimensional table, read whole if it is all numbers and else by column."""

    def __init__(self, X: Table) -> None:
        X, names = X if isinstance(X, NamedTable) else (X, None)
        if are_records(X):
            X = importlib.import_module("pandas").DataFrame(X)
        pandas = sys.modules.get("pandas")
        self._is_pandas = pandas is not None and isinstance(X, pandas.DataFrame)
        self.data = X if self._is_pandas else _as_frame_or_array(X)
        self.shape: tuple[int, int] = self.data.shape
        if 0 in self.shape:
            what = "feature(s)" if self.shape[0] else "sample(s)"
            raise ValueError(
                f"Found array with 0 {what} (shape={self.shape}) while a minimum of 1 is required."
            )
        self.names = names or self._column_names()

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The columns' names, or x0, x1, ... if the table has none."""
        return self.names or tuple(f"x{j}" for j in range(self.shape[1]))

    def _column_names(self) -> tuple[str, ...] | None:
        labels = getattr(self.data, "columns", None)
        if labels is None:
            return None
        if self._is_pandas:
            labels = as_list(labels.array) if hasattr(labels.dtype, "storage") else labels.tolist()
        names = tuple(map(decoded, labels))
        is_text = [isinstance(name, str) for name in names]
        if any(is_text) and not all(is_text):
            raise TypeError(
                "Feature names are only supported if all input features have string names. "
                "Convert them with X.columns = X.columns.astype(str)."
            )
        return names if all(is_text) else None

    def select(self, positions: list[int]) -> Source:
        """Return the columns of a frame at these positions."""
        return Source(self.data.iloc[:, positions] if self._is_pandas else self.data[:, positions])

    def numbers(self, position: int) -> np.ndarray:
        """Return one column as numbers. Raises ``TypeError`` or ``ValueError`` for other cells."""
        if sparse.issparse(self.data):
            return self.data[:, [position]].toarray()[:, 0]
        return next(islice(self.columns(), position, None)).numbers()

    def numeric_block(self) -> Any:
        """Return the table as one array or sparse matrix, or None if it is read by column."""
        if self._is_pandas:
            return self.data.to_numpy(dtype=_FLOAT) if self._is_one_block() else None
        is_array = isinstance(self.data, np.ndarray) or sparse.issparse(self.data)
        return self.data if is_array and self.data.dtype.kind in "biuf" else None

    def may_share(self, matrix: np.ndarray) -> bool:
        """Return whether a matrix that was read from the table may be the user's own memory."""
        if isinstance(self.data, np.ndarray):
            return np.may_share_memory(self.data, matrix)
        return not matrix.flags.owndata or self.shape[0] < _MANY_ROWS

    def _is_one_block(self) -> bool:
        """Return whether a pandas frame holds only numbers, and is short or stored by rows."""
        dtypes = self._dtypes
        if not _are_numpy(dtypes, "biuf"):
            return False
        if self.shape[0] < _MANY_ROWS:
            return True
        is_by_rows = self._arrays[0].strides == (8 * len(dtypes),)
        return is_by_rows and all(dtype == _FLOAT for dtype in dtypes)

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.data.dtypes.tolist()

    @cached_property
    def _arrays(self) -> list[Any]:
        """The cells of each column of a pandas frame, as a NumPy or extension array."""
        if self.shape[0] <= _SHORT_ROWS and _are_numpy(self._dtypes, "biufO"):
            # Python objects hold every such number exactly, so the round trip changes nothing.
            columns = self.data.to_numpy(dtype=object).T
            return list(map(np.ndarray.astype, columns, self._dtypes))
        return [array_of(series) for _, series in self.data.items()]

    def few_rows(self) -> list[list[Any]] | None:
        """Return the rows of a small frame as lists of values, or None for any other table."""
        if self.shape[0] > _FEW_ROWS or not hasattr(self.data, "columns"):
            return None
        return self.data.to_numpy(dtype=object).tolist() if self._is_pandas else self.data.rows()

    def columns(self) -> Iterator[TableColumn]:
        if self._is_pandas:
            return map(pandas_column, self._arrays)
        if sparse.issparse(self.data):
            what = "cells in a sparse table with categorical features"
            check_limit(self.shape[0] * self.shape[1], MAX_DENSIFIED_CELLS, what)
            return (ArrayColumn(column) for column in self.data.toarray().T)
        if isinstance(self.data, np.ndarray):
            return (ArrayColumn(column) for column in self.data.T)
        if self.data.implementation.is_pyarrow():
            return map(ArrowColumn, self.data.to_native().columns)
        return (NarwhalsColumn(series) for series in self.data.iter_columns())


def _are_numpy(dtypes: list[Any], kinds: str) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in kinds for dtype in dtypes)


class RecordSource(Source):
    """A list of dicts, as a web service has them, read by the ``names`` of a model's columns.

    Other keys are passed over. A few rows are encoded without ever making a frame.
    """

    def __init__(
        self, records: Sequence[Mapping[str, Any]], keys: Sequence[str], has_names: bool
    ) -> None:
        try:
            self._rows = [[record[key] for key in keys] for record in records]
        except (KeyError, TypeError):
            raise ValueError(_describe_records(records, keys)) from None
        self._is_pandas, self.shape = True, (len(records), len(keys))
        self.names = tuple(keys) if has_names else None

    @cached_property
    def data(self) -> Any:  # type: ignore[override]
        import pandas as pd

        return pd.DataFrame(self._rows, columns=self.names, dtype=object)

    def few_rows(self) -> list[list[Any]] | None:
        return self._rows if len(self._rows) <= _FEW_RECORDS else None

    def may_share(self, matrix: np.ndarray) -> bool:
        return False


def are_records(X: Table) -> bool:
    """Tell whether a table is a list of dicts."""
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def _describe_records(records: Sequence[Any], keys: Sequence[str]) -> str:
    """Name the first record that is no dict, or that lacks a key."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            return f"X is a list of dicts, but row {row} is a {type(record).__name__}."
        if lacking := [key for key in keys if key not in record]:
            return f"Row {row} of X lacks the key {lacking[0]!r}. For a missing value, pass None."
    return "X is a list of dicts, one of which cannot be read."


def _as_frame_or_array(X: Table) -> Any:
    """Return input other than pandas as a narwhals frame, a 2-d array or a CSR matrix."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X  # check_array takes longer than scoring a row
    refuse_lazy(X)
    if hasattr(X, "columns"):
        import narwhals as nw

        arrow = sys.modules.get("pyarrow")
        if arrow is not None and isinstance(X, arrow.RecordBatch):
            X = arrow.Table.from_batches([X])
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame; collect it first.")
        if isinstance(frame, nw.DataFrame):
            return frame
    if isinstance(X, list | tuple | np.ma.MaskedArray):
        X = as_array(X)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def check_columns(
    source: Source, names: tuple[str, ...] | None, n_features: int, owner: str
) -> None:
    """Raise ValueError if the columns differ from training. Warn if only one side has names."""
    if source.names and names and source.names != names:
        raise ValueError(_describe_mismatch(names, source.names))
    if source.shape[1] != n_features:
        raise ValueError(
            f"X has {source.shape[1]} features, but {owner} is expecting "
            f"{n_features} features as input."
        )
    if names and not source.names:
        warn_caller(
            f"X does not have valid feature names, but {owner} was fitted with feature names"
        )
    elif source.names and not names:
        warn_caller(f"X has feature names, but {owner} was fitted without feature names")


def features_of_file(source: Source, names: tuple[str, ...], others: tuple[str, ...]) -> Source:
    """Drop the ``others`` from a table like the command's training file.

    Names that differ from ``names`` only in padding or letter case are restored.
    """
    own = {name_key(name): name for name in (*others, *names)}
    given = [
        name if name in names or name in others else own.get(name_key(name), name)
        for name in source.names or ()
    ]
    kept = [j for j, name in enumerate(given) if name in names or name not in others]
    if not kept:
        return source
    source = source.select(kept) if len(kept) < len(given) else source
    source.names = tuple(given[j] for j in kept)
    return source


def check_distinct(names: tuple[str, ...]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Column names must be unique, but {repeated!r} is repeated.")


def _describe_mismatch(expected: tuple[str, ...], given: tuple[str, ...]) -> str:
    """Return the message for different columns. It opens with scikit-learn's own words."""
    message = "The feature names should match those that were passed during fit.\n"
    extra, lacking = sorted(set(given) - set(expected)), sorted(set(expected) - set(given))
    if extra:
        message += "Feature names unseen at fit time:\n" + _bullets(extra)
    if lacking:
        message += "Feature names seen at fit time, yet now missing:\n" + _bullets(lacking)
    if not extra and not lacking:
        moved = [name for name, other in zip(given, expected, strict=False) if name != other]
        message += "Feature names must be in the same order as they were in fit.\n"
        message += "Out of place:\n" + _bullets(moved or list(given[len(expected) :]))
    return message


def _bullets(names: list[str], most: int = 5) -> str:
    return "".join(f"- {name}\n" for name in names[:most] + ["..."] * (len(names) > most))

"""One view of the tables that users pass: arrays, DataFrames and sparse matrices."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._config.limits import MAX_DENSIFIED_CELLS, check_limit
from .._typing import Table
from .spelling import decoded
from .table_columns import (
    ArrayColumn,
    ArrowColumn,
    Column,
    NarwhalsColumn,
    array_of,
    as_list,
    factorize,
    pandas_column,
)

__all__ = ["Source", "as_array", "factorize", "is_lazy", "refuse_lazy"]

# Below this many rows, converting a pandas frame whole beats visiting its columns.
_FEW_ROWS = 8
# From this many on, visiting the columns beats the copy that pandas makes to join them.
_MANY_ROWS = 20_000
_FLOAT = np.dtype(np.float64)  # pandas takes microseconds to make this of np.float64


def as_array(values: Any) -> np.ndarray:
    """Unlike np.asarray, this keeps a mask as NaN, and does not make text of a list's numbers."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan, values.data.astype(object))
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        cells = np.array(values, dtype=object)
        return array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return array


def is_lazy(X: Any) -> bool:
    """Whether it is one of Dask's collections."""
    return hasattr(type(X), "__dask_graph__")


def refuse_lazy(X: Any) -> None:
    if is_lazy(X):
        raise TypeError(
            "X is a Dask collection, and this needs its rows in memory. Pass some of them, as in "
            "X.sample(frac=0.01).compute(). The model trees' fit, and refit, the predict methods, "
            "score and validation_table take one."
        )


class Source:
    """A checked two-dimensional table, read whole if it is all numbers and else by column."""

    def __init__(self, X: Table) -> None:
        pandas = sys.modules.get("pandas")
        self._is_pandas = pandas is not None and isinstance(X, pandas.DataFrame)
        self.data = X if self._is_pandas else _as_frame_or_array(X)
        self.shape: tuple[int, int] = self.data.shape
        if 0 in self.shape:
            what = "feature(s)" if self.shape[0] else "sample(s)"
            raise ValueError(
                f"Found array with 0 {what} (shape={self.shape}) while a minimum of 1 is required."
            )
        self.names = self._column_names()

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
        """Some of a frame's columns."""
        return Source(self.data.iloc[:, positions] if self._is_pandas else self.data[:, positions])

    def numeric_block(self) -> Any:
        """The table as one array or sparse matrix of numbers; None if it is read by column."""
        if self._is_pandas:
            return self.data.to_numpy(dtype=_FLOAT) if self._is_one_block() else None
        is_array = isinstance(self.data, np.ndarray) or sparse.issparse(self.data)
        return self.data if is_array and self.data.dtype.kind in "biuf" else None

    def may_share(self, matrix: np.ndarray) -> bool:
        """Whether a matrix that was read from the table may be the user's own memory."""
        if isinstance(self.data, np.ndarray):
            return np.may_share_memory(self.data, matrix)
        return not matrix.flags.owndata or self.shape[0] < _MANY_ROWS

    def _is_one_block(self) -> bool:
        """Whether a pandas frame holds only numbers, and is short or else stored by rows."""
        dtypes = self.data.dtypes.tolist()
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return False
        if self.shape[0] < _MANY_ROWS:
            return True
        is_by_rows = self._arrays[0].strides == (8 * len(dtypes),)
        return is_by_rows and all(dtype == _FLOAT for dtype in dtypes)

    @cached_property
    def _arrays(self) -> list[Any]:
        """The NumPy or extension array behind each column of a pandas frame."""
        return [array_of(series) for _, series in self.data.items()]

    def few_rows(self) -> list[list[Any]] | None:
        """The cells of a small frame as Python values; None for any other table."""
        if self.shape[0] > _FEW_ROWS or not hasattr(self.data, "columns"):
            return None
        return self.data.to_numpy(dtype=object).tolist() if self._is_pandas else self.data.rows()

    def columns(self) -> Iterator[Column]:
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


def _as_frame_or_array(X: Table) -> Any:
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

"""One view of the tables that users pass: arrays, DataFrames and sparse matrices."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ._limits import MAX_DENSIFIED_CELLS, check_limit
from ._typing import Floats, Ints, Table

# Below this many rows, converting a pandas frame whole beats visiting its columns.
_FEW_ROWS = 8


class Column(Protocol):
    def holds_levels(self) -> bool:
        """Whether the type says that the column is categorical. Raises if it is unusable."""

    def numbers(self) -> Floats:
        """The values, with NaN for missing."""

    def factorize(self) -> tuple[Ints, list[Any]]:
        """Each row's position (-1 if missing) in a list of distinct values."""


def _unusable(dtype: object) -> TypeError:
    return TypeError(f"values of type {dtype} are neither numbers nor levels; convert or drop it")


def factorize(values: Any) -> tuple[Ints, Any]:
    """Each value's position (-1 if missing) among the distinct values."""
    import pandas as pd

    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    # Without the hint pandas sizes its table for all rows, and crashes if it cannot get that.
    return pd.factorize(values, size_hint=64)


def as_array(values: Any) -> np.ndarray:
    """Unlike np.asarray, this keeps a mask as NaN, and does not make text of a list's numbers."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan, values.data.astype(object))
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        cells = np.array(values, dtype=object)
        return array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return array


def _as_list(values: Any) -> list[Any]:
    """Dates become Timestamps, whatever their resolution."""
    if values.dtype.kind in "OU" and getattr(values.dtype, "storage", None) == "pyarrow":
        return values.__arrow_array__().to_pylist()  # far quicker than pandas' iteration
    if values.dtype.kind not in "Mm":
        return values.tolist()
    import pandas as pd

    return pd.Index(values).tolist()


class ArrayColumn:
    """A NumPy array or a pandas extension array."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self._codes = getattr(values, "codes", None)  # of a pandas Categorical

    def holds_levels(self) -> bool:
        if self._codes is not None:
            return True
        dtype = self.values.dtype
        if dtype.kind in "biuf":
            return False
        if dtype.kind not in "OUST":
            raise _unusable(dtype)
        if dtype.kind != "O" or dtype.name in ("str", "string"):
            return True
        return self._objects_are_text()

    def _objects_are_text(self) -> bool:
        distinct = self.factorize()[1]
        text = [value for value in distinct if isinstance(value, str | bytes)]
        others = [value for value in distinct if not isinstance(value, str | bytes)]
        for value in others:
            if not isinstance(value, numbers.Number | np.bool_):
                raise _unusable(type(value).__name__)
        if text and others:
            raise ValueError(
                f"it mixes numbers, such as {others[0]!r}, and text, such as {text[0]!r}; "
                "clean it, or list it in categorical_features"
            )
        return bool(text)

    def numbers(self) -> Floats:
        values = self.values
        if values.dtype.kind in "Mmc":
            raise _unusable(values.dtype)
        if not isinstance(values, np.ndarray):
            if values.dtype.kind in "biuf":
                return values.to_numpy(dtype=np.float64, na_value=np.nan)
            values = np.asarray(values, dtype=object)
        if values.dtype.kind == "O":
            import pandas as pd

            values = np.where(pd.isna(values), np.nan, values)
        return values.astype(np.float64, copy=False)

    def factorize(self) -> tuple[Ints, list[Any]]:
        if self._codes is not None:
            return self._codes, _as_list(self.values.categories.values)
        try:
            codes, distinct = factorize(self.values)
        except TypeError as error:
            raise TypeError(
                f"each cell of the argument must be a string or a number ({error})"
            ) from None
        return codes, _as_list(distinct)


class NarwhalsColumn:
    """A column of a polars frame, an Arrow table or the like."""

    def __init__(self, series: Any) -> None:
        self.series = series

    def holds_levels(self) -> bool:
        import narwhals as nw

        dtype = self.series.dtype
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return True
        if dtype.is_numeric() or dtype == nw.Boolean or self._is_empty():
            return False
        raise _unusable(dtype)

    def _is_empty(self) -> bool:
        return self.series.null_count() == len(self.series)

    def numbers(self) -> Floats:
        if self.series.dtype.is_temporal():
            raise _unusable(self.series.dtype)
        return ArrayColumn(self.series.to_numpy()).numbers()

    def factorize(self) -> tuple[Ints, list[Any]]:
        import narwhals as nw

        if self._is_empty() or self.series.dtype.is_temporal() or not self.holds_levels():
            values = self.series.to_numpy()
            if self.series.dtype.is_integer() and self.series.null_count():
                # As floats, large codes would run together.
                values = np.array(self.series.to_list(), dtype=object)
            return ArrayColumn(values).factorize()
        text = self.series.cast(nw.String)
        distinct = text.drop_nulls().unique().to_list()
        codes = text.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
        return codes.fill_null(-1).to_numpy(), distinct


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
        if not hasattr(self.data, "columns"):
            return None
        labels = self.data.columns
        names = tuple(labels.tolist() if self._is_pandas else labels)
        is_text = [isinstance(name, str) for name in names]
        if any(is_text) and not all(is_text):
            raise TypeError(
                "Feature names are only supported if all input features have string names. "
                "Convert them with X.columns = X.columns.astype(str)."
            )
        return names if all(is_text) else None

    def numeric_block(self) -> Any:
        """The table as one array or sparse matrix of numbers, or None if it is not one."""
        if self._is_pandas:
            dtypes = self.data.dtypes.tolist()
            plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
            return self.data.to_numpy(dtype=np.float64) if plain else None
        is_array = isinstance(self.data, np.ndarray) or sparse.issparse(self.data)
        return self.data if is_array and self.data.dtype.kind in "biuf" else None

    def few_rows(self) -> list[list[Any]] | None:
        """The cells of a small frame as Python values; None for any other table."""
        if self.shape[0] > _FEW_ROWS or not hasattr(self.data, "columns"):
            return None
        return self.data.to_numpy(dtype=object).tolist() if self._is_pandas else self.data.rows()

    def columns(self) -> Iterator[Column]:
        if self._is_pandas:
            return (ArrayColumn(series.values) for _, series in self.data.items())
        if sparse.issparse(self.data):
            what = "cells in a sparse table with categorical features"
            check_limit(self.shape[0] * self.shape[1], MAX_DENSIFIED_CELLS, what)
            return (ArrayColumn(column) for column in self.data.toarray().T)
        if isinstance(self.data, np.ndarray):
            return (ArrayColumn(column) for column in self.data.T)
        return (NarwhalsColumn(series) for series in self.data.iter_columns())


def _as_frame_or_array(X: Table) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X  # check_array takes longer than scoring a row
    if hasattr(X, "columns"):
        import narwhals as nw

        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame; collect it first.")
        if isinstance(frame, nw.DataFrame):
            return frame
    if isinstance(X, list | tuple | np.ma.MaskedArray):
        X = as_array(X)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)

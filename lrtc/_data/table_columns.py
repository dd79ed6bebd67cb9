"""Gives one interface to a table's columns, whether NumPy, pandas, Arrow or polars holds them.

``tables.Source`` makes these columns, and ``encoding`` reads them.
"""

from __future__ import annotations

import numbers
import sys
from typing import Any, Protocol

import numpy as np

from .._typing import Ints

# From this many rows on, positions are worth storing in the fewest bytes.
_MANY_ROWS = 10_000


class TableColumn(Protocol):
    """What the encoding needs from a column of any library."""

    def holds_levels(self) -> bool:
        """Return whether the type is categorical. Raise an error if it cannot be used."""

    def holds_integers(self) -> bool:
        """Return whether the type is one of whole numbers."""

    def may_hold_text(self) -> bool:
        """Return False if the type rules out text."""

    def texts(self) -> Any:
        """Return the cells as an Arrow array if they are all text, and else None."""

    def numbers(self) -> np.ndarray:
        """Return the values, with NaN for missing, in any real type that avoids a copy."""

    def factorize(self) -> tuple[Ints, list[Any]]:
        """Return each row's position among the distinct values (-1 if missing), and those."""


def _unusable(dtype: object) -> TypeError:
    return TypeError(f"values of type {dtype} are neither numbers nor levels; convert or drop it")


def factorize(values: Any) -> tuple[Ints, Any]:
    """Return each value's position among the distinct values (-1 if missing), and those values."""
    import pandas as pd

    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    # Without the hint pandas sizes its table for all rows, and crashes if it cannot get that.
    return pd.factorize(values, size_hint=64)


def as_dictionary(cells: Any) -> Any:
    """Return an Arrow array, whole or in chunks, as one dictionary array."""
    encoded = cells.dictionary_encode()
    if not hasattr(encoded, "chunks"):
        return encoded
    return encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()


def _compact(positions: Ints, values: list[Any]) -> tuple[Ints, list[Any]]:
    """Store positions in the smallest integer type, since those of all columns are held at once."""
    if len(positions) >= _MANY_ROWS:
        positions = positions.astype(np.min_scalar_type(-1 - len(values)), copy=False)
    return positions, values


def _factorize_arrow(cells: Any) -> tuple[Ints, list[Any]]:
    encoded = as_dictionary(cells)
    positions = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return _compact(positions.to_numpy(), encoded.dictionary.to_pylist())


def as_list(values: Any) -> list[Any]:
    """Return an array as a list of Python values. Dates of any resolution become Timestamps."""
    dtype = values.dtype
    if getattr(dtype, "storage", None) == "pyarrow" and dtype.kind in "OU":
        return values.__arrow_array__().to_pylist()  # far quicker than pandas' iteration
    if dtype.kind not in "Mm":
        return values.tolist()
    import pandas as pd

    return pd.Index(values).tolist()


class ArrayColumn:
    """A NumPy array or a pandas extension array."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self._factorized: tuple[Ints, list[Any]] | None = None

    def holds_levels(self) -> bool:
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

    def holds_integers(self) -> bool:
        dtype = self.values.dtype
        if dtype.name != "object":
            return dtype.kind in "iu"
        import pandas as pd

        return pd.api.types.infer_dtype(self.values, skipna=True) == "integer"

    def may_hold_text(self) -> bool:
        return self.values.dtype.kind in "OUT"

    def texts(self) -> Any:
        if not self.may_hold_text():
            return None
        import pandas as pd
        import pyarrow as pa

        is_text = pd.api.types.infer_dtype(self.values, skipna=True) == "string"
        return pa.array(self.values, from_pandas=True) if is_text else None

    def numbers(self) -> np.ndarray:
        values = self.values
        if type(values) is np.ndarray and values.dtype.kind in "biuf":
            return values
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
        if self._factorized is not None:
            return self._factorized
        try:
            codes, distinct = factorize(self.values)
        except TypeError as error:
            raise TypeError(
                f"each cell of the argument must be a string or a number ({error})"
            ) from None
        self._factorized = _compact(codes, as_list(distinct))
        return self._factorized


class CategoricalColumn(ArrayColumn):
    """A pandas Categorical."""

    def holds_levels(self) -> bool:
        return True

    def texts(self) -> Any:
        return None

    def factorize(self) -> tuple[Ints, list[Any]]:
        categories = self.values.dtype.categories
        return self.values.codes, as_list(_cells_of(array_of(categories)))


class StringColumn(ArrayColumn):
    """Text that pandas keeps in Arrow."""

    def factorize(self) -> tuple[Ints, list[Any]]:
        return _factorize_arrow(self.values.__arrow_array__())


class ArrowColumn:
    """An Arrow array, whole or in chunks. A dictionary is read as its values, which are levels."""

    def __init__(self, cells: Any) -> None:
        import pyarrow as pa

        self._types = pa.types
        self.is_dictionary = pa.types.is_dictionary(cells.type)
        self._type = cells.type.value_type if self.is_dictionary else cells.type
        self._is_text = str(self._type) in ("string", "large_string", "string_view")
        self._is_binary = str(self._type).startswith(("binary", "large_binary", "fixed_size_bin"))
        self._cells = cells

    def _values(self) -> Any:
        views = {"string_view": "large_string", "binary_view": "large_binary"}
        return self._cells.cast(views.get(str(self._type), self._type))

    def holds_levels(self) -> bool:
        if self._is_text or self.is_dictionary or self._is_binary:
            return True
        types = self._types
        checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
        if any(check(self._type) for check in checks) or self._cells.null_count == len(self._cells):
            return False
        raise _unusable(self._type)

    def holds_integers(self) -> bool:
        return self._types.is_integer(self._type)

    def may_hold_text(self) -> bool:
        return self._is_text

    def texts(self) -> Any:
        return self._values() if self._is_text else None

    def as_text(self) -> ArrowColumn:
        return ArrowColumn(self._values().cast("large_string"))

    def numbers(self) -> np.ndarray:
        if self._types.is_temporal(self._type):
            raise _unusable(self._type)
        values = self._values()
        if self._types.is_decimal(self._type):  # whose direct cast does not round as float() does
            values = values.cast("string").cast("double")
        return ArrayColumn(np.asarray(values)).numbers()

    def factorize(self) -> tuple[Ints, list[Any]]:
        values = self._values()
        if not (self._is_text or self.holds_integers()):
            return ArrayColumn(np.asarray(values)).factorize()
        return _factorize_arrow(values)


def array_of(column: Any) -> Any:
    """Return the NumPy or extension array behind a pandas Series or Index."""
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _cells_of(values: Any) -> Any:
    """Return a pandas array of times as a NumPy array, in UTC. Other arrays are unchanged."""
    dtype, pandas = values.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype):
        return np.asarray(values)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return values.tz_convert(None).to_numpy()
    if isinstance(dtype, pandas.PeriodDtype | pandas.IntervalDtype):
        return values.to_numpy(dtype=object)
    return values


def pandas_column(values: Any) -> TableColumn:
    """Wrap the NumPy or extension array behind a column of a pandas frame."""
    dtype, pandas = values.dtype, sys.modules["pandas"]
    if type(dtype) is pandas.CategoricalDtype:
        return CategoricalColumn(values)
    if type(dtype) is pandas.StringDtype and dtype.storage == "pyarrow":
        return StringColumn(values)
    values = _cells_of(values)
    if type(values) is np.ndarray:
        return ArrayColumn(values)
    # pandas holds Arrow's dictionaries and decimals, but takes them for mere objects.
    kind = str(getattr(dtype, "pyarrow_dtype", ""))
    if kind.startswith(("dictionary", "decimal")):
        return ArrowColumn(values.__arrow_array__())
    return ArrayColumn(values)


class NarwhalsColumn:
    """A column of a polars frame or the like."""

    def __init__(self, series: Any) -> None:
        self.series = series

    def holds_levels(self) -> bool:
        import narwhals as nw

        dtype = self.series.dtype
        if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Binary):
            return True
        if dtype.is_numeric() or dtype == nw.Boolean or self._is_empty():
            return False
        raise _unusable(dtype)

    def _is_empty(self) -> bool:
        return self.series.null_count() == len(self.series)

    def holds_integers(self) -> bool:
        return self.series.dtype.is_integer()

    def may_hold_text(self) -> bool:
        import narwhals as nw

        return self.series.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object)

    def texts(self) -> Any:
        return None

    def _is_wide(self) -> bool:
        """Return whether the type is a 128-bit integer, which NumPy lacks."""
        return str(self.series.dtype).endswith("Int128")

    def numbers(self) -> np.ndarray:
        import narwhals as nw

        if self.series.dtype.is_temporal():
            raise _unusable(self.series.dtype)
        series = self.series.cast(nw.Float64) if self._is_wide() else self.series
        return ArrayColumn(series.to_numpy()).numbers()

    def factorize(self) -> tuple[Ints, list[Any]]:
        import narwhals as nw

        is_no_text = self.series.dtype.is_temporal() or self.series.dtype == nw.Binary
        if self._is_empty() or is_no_text or not self.holds_levels():
            if self._is_wide() or (self.holds_integers() and self.series.null_count()):
                # As floats, different large codes would become equal.
                return ArrayColumn(np.array(self.series.to_list(), dtype=object)).factorize()
            return ArrayColumn(self.series.to_numpy()).factorize()
        text = self.series.cast(nw.String)
        distinct = text.drop_nulls().unique().to_list()
        codes = text.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
        return _compact(codes.fill_null(-1).to_numpy(), distinct)

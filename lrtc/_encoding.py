"""From a user's table to a float64 matrix, in which a level is its code."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ._columns import count_slots, interleave
from ._limits import MAX_LEVELS, check_limit
from ._params import select_features
from ._tables import Column, Source
from ._typing import Floats, Ints, Level, Matrix, Table

UNSEEN = -1

# A column as `interleave` takes it.
_Coded: TypeAlias = tuple[Floats | Ints, Floats | None]

# Sparse input stays sparse when it is wider and emptier than this.
_SPARSE_WIDTH = 256
_SPARSE_DENSITY = 0.25

# From this many cells on, a transposition in blocks beats NumPy's.
_LARGE = 1_000_000

# A column is an identifier when this share of its rows have a level to themselves.
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Encoding:
    """What training learnt of the columns.

    ``levels[j]`` is None for a numeric feature. For a categorical one it holds the sorted
    values seen in training, then None if some were missing; a level's code is its position,
    and any other value is UNSEEN. It is empty for an identifier, which the model ignores.
    """

    names: tuple[str, ...] | None
    levels: tuple[tuple[Level, ...] | None, ...]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.names, self.levels)

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The features' names, or x0, x1, ... if the table had none."""
        return self.names or tuple(f"x{j}" for j in range(self.n_features))

    @cached_property
    def n_levels(self) -> Ints:
        """The number of levels of each feature; -1 for a numeric one."""
        return np.array([-1 if each is None else len(each) for each in self.levels], np.int32)

    @cached_property
    def _codes(self) -> dict[int, dict[Level, int]]:
        return {
            j: {level: code for code, level in enumerate(levels)}
            for j, levels in enumerate(self.levels)
            if levels is not None
        }

    def transform(self, X: Table, owner: str = "The model") -> Matrix:
        """Encode new rows. Infinities are left for the predictor, which reads every cell."""
        source = Source(X)
        self._check_columns(source, owner)
        encoded = self._encode_few_rows(source)
        if encoded is not None:
            return encoded
        block = None if self._codes else source.numeric_block()
        if block is not None:
            return _as_matrix(block)
        columns: list[_Coded] = []
        for j, column in enumerate(source.columns()):
            try:
                is_coded = j in self._codes
                columns.append(self._recode(j, column) if is_coded else (column.numbers(), None))
            except (TypeError, ValueError) as error:
                raise _in_column(error, self.labels[j]) from None
        return interleave(columns, source.shape[0])

    def _encode_few_rows(self, source: Source) -> Floats | None:
        """A short cut for scoring single rows, taken if every cell is ordinary."""
        rows = source.few_rows()
        if rows is None:
            return None
        try:
            cells = [[self._encode_cell(j, cell) for j, cell in enumerate(row)] for row in rows]
            return np.array(cells, dtype=np.float64)
        except (KeyError, OverflowError, TypeError):
            return None

    def _encode_cell(self, feature: int, cell: Any) -> float:
        codes = self._codes.get(feature)
        if codes is None:
            return np.nan if cell is None else cell * 1.0
        return codes[None if cell != cell else cell] if codes else UNSEEN

    def _recode(self, feature: int, column: Column) -> _Coded:
        codes = self._codes[feature]
        positions, values = column.factorize()
        if not codes:
            return positions, np.full(len(values) + 1, float(UNSEEN))
        levels = [_plain(value) for value in values]
        _check_same_kind(levels, self.levels[feature] or ())
        return positions, np.array([codes.get(level, UNSEEN) for level in [None, *levels]], float)

    def _check_columns(self, source: Source, owner: str) -> None:
        if source.names and self.names and source.names != self.names:
            raise ValueError(_describe_mismatch(self.names, source.names))
        if source.shape[1] != self.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting "
                f"{self.n_features} features as input."
            )
        if self.names and not source.names:
            message = f"X does not have valid feature names, but {owner} was fitted with"
            warnings.warn(f"{message} feature names", stacklevel=4)
        elif source.names and not self.names:
            message = f"X has feature names, but {owner} was fitted without feature names"
            warnings.warn(message, stacklevel=4)


def learn_encoding(
    source: Source, categorical_features: Any, repeats: Floats | None
) -> tuple[Encoding, Matrix]:
    """The encoding of a training table, and its matrix. `repeats` is 0 for a row to ignore."""
    n_features = source.shape[1]
    _check_distinct(source.names or ())
    marked = np.zeros(n_features, dtype=bool)
    by_type = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if not by_type and categorical_features is not None:
        marked = select_features(
            categorical_features, source.names, n_features, "categorical_features"
        )
    block = None if marked.any() else source.numeric_block()
    if block is not None:
        return Encoding(source.names, (None,) * n_features), _as_matrix(block)
    levels: list[tuple[Level, ...] | None] = [None] * n_features
    columns: list[_Coded] = []
    for j, column in enumerate(source.columns()):
        try:
            if marked[j] or column.holds_levels():
                levels[j], coded = _learn_levels(column, repeats)
                columns.append(coded)
            else:
                columns.append((column.numbers(), None))
        except (TypeError, ValueError) as error:
            raise _in_column(error, source.names[j] if source.names else f"x{j}") from None
    return Encoding(source.names, tuple(levels)), interleave(columns, source.shape[0])


def _learn_levels(column: Column, repeats: Floats | None) -> tuple[tuple[Level, ...], _Coded]:
    positions, values = column.factorize()
    counts = count_slots(positions, len(values), repeats)
    if len(values) >= _IDENTIFIER_LEVELS and _is_identifier(counts[1:]):
        return (), (positions, np.full(len(counts), float(UNSEEN)))
    slot_levels = [None, *(value if type(value) is str else _plain(value) for value in values)]
    seen = {level for level, count in zip(slot_levels, counts, strict=True) if count}
    check_limit(len(seen), MAX_LEVELS, "levels")
    levels = tuple(sorted(seen, key=_level_order))
    codes = {level: code for code, level in enumerate(levels)}
    return levels, (positions, np.array([codes.get(level, UNSEEN) for level in slot_levels], float))


def _is_identifier(counts: list[float]) -> bool:
    return counts.count(1) >= max(_IDENTIFIER_LEVELS, _IDENTIFIER_SHARE * sum(counts))


def _plain(value: Any) -> Level:
    """A level as a value that JSON can hold. Intervals, dates and the like become text."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        if np.isinf(value):
            raise ValueError("it contains infinity")
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)


def _level_order(level: Level) -> tuple[int, Any]:
    return (2 if level is None else isinstance(level, str)), level


def _check_same_kind(levels: list[Level], known: tuple[Level, ...]) -> None:
    """Refuse 7 for "7" and the reverse, which would make every level unseen."""
    kinds = {isinstance(level, str) for level in known if level is not None}
    if levels and kinds and not any(isinstance(level, str) in kinds for level in levels):
        raise TypeError(
            f"it holds {levels[0]!r}, but its levels in training were like {known[0]!r}"
        )


def _in_column(error: Exception, name: str) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Cannot use column {name!r}: {error}")


def _check_distinct(names: tuple[str, ...]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Column names must be unique, but {repeated!r} is repeated.")


def _describe_mismatch(expected: tuple[str, ...], given: tuple[str, ...]) -> str:
    """The opening words are scikit-learn's, which programs match on."""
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


def _as_matrix(block: Any) -> Matrix:
    if isinstance(block, np.ndarray):
        if block.size > _LARGE and block.dtype == np.float64 and not block.flags.c_contiguous:
            return interleave([(column, None) for column in block.T], len(block))
        return np.require(block, np.float64, ["C", "A"])
    n_rows, n_columns = block.shape
    if n_columns <= _SPARSE_WIDTH or block.nnz > _SPARSE_DENSITY * n_rows * n_columns:
        return np.require(block.toarray(), np.float64, "C")
    check_limit(block.nnz, 2**31 - 1, "stored values in a sparse matrix")
    matrix = sparse.csr_array(block, dtype=np.float64)
    matrix.check_format()  # compiled code trusts the indices
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = np.ascontiguousarray(matrix.data)
    matrix.indices = np.ascontiguousarray(matrix.indices, dtype=np.int32)
    matrix.indptr = np.ascontiguousarray(matrix.indptr, dtype=np.int32)
    return matrix


def refuse_infinity(matrix: Matrix, encoding: Encoding) -> None:
    """Raise an error that names the first column with an infinite value, if there is one."""
    if sparse.issparse(matrix):
        columns = matrix.indices[np.isinf(matrix.data)]
    else:
        columns = np.flatnonzero(np.isinf(matrix).any(axis=0))
    if len(columns):
        name = encoding.labels[columns.min()]
        raise ValueError(f"Column {name!r} contains infinity. Replace it with a number or NaN.")

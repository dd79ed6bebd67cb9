"""Encodes a user's table as a float64 matrix, in which a level is its integer code.

A fit calls ``learn_encoding``, and the model keeps the ``Encoding`` for new rows. Cells are read by
``numbers`` and ``levels``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import compress, count, repeat
from numbers import Number
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from .._config.limits import MAX_DENSIFIED_CELLS, MAX_LEVELS, check_limit
from .._config.params import select_features
from .._config.warning import warn_caller
from .._native.runtime import Cells
from .._native.team import map_calls
from .._typing import Bools, Floats, Ints, Level, Matrix, Table
from .bins import Bins
from .blanks import Blanks, blank_shares
from .columns import Cutter, TwinReader, count_slots, gaps_and_infinity, interleave
from .conventions import PLAIN, Conventions, Style
from .float32 import find_twins
from .identifiers import (
    FEWEST_ROWS,
    FILLED_IN,
    are_all_distinct,
    are_row_labels,
    identifier_use,
    is_named_code,
    is_named_id,
    may_label_rows,
)
from .levels import UNSEEN, ExactLevels, Levels, as_new_level, sorted_levels
from .numbers import NumberReader
from .offsets import OffsetColumns
from .spelling import tidy
from .table_columns import ArrowColumn, TableColumn
from .tables import (
    RecordSource,
    Source,
    are_records,
    check_columns,
    check_distinct,
    features_of_file,
)

__all__ = ["UNSEEN", "Coded", "Encoding", "find_gaps", "learn_encoding", "refuse_infinity"]

# A column as `interleave` takes it.
Coded: TypeAlias = tuple[np.ndarray, Floats | None]
_LearntColumn: TypeAlias = tuple[tuple[Level, ...] | None, Style, Coded]
_Result = TypeVar("_Result")

# Sparse input stays sparse when it is wider and emptier than this.
_SPARSE_WIDTH = 256
_SPARSE_DENSITY = 0.25

# From this many cells on, a conversion in blocks beats NumPy's, unless the columns are short.
_LARGE = 200_000
_LONG = 200

# From this many rows on, a column is worth a thread. A cell is about this many multiplications.
_ROWS_FOR_THREADS = 50_000
_CELL_WORK = 20


@dataclass(frozen=True, eq=False)
class Encoding:
    """What training learnt of the columns: the one encoder of Python, the command and the exports.

    ``levels[j]`` is None for a numeric feature. For a categorical one it holds the sorted
    values seen in training, then None if some were missing; a level's code is its position,
    and any other value is UNSEEN. It is empty for an identifier, which the model ignores.
    ``conventions`` is None in a model from format version 1, which matches by value alone.
    A feature in ``bins`` is read as a number and then cut; its levels are the bins' labels.
    ``twins[j]`` maps the float32 twins of a feature's cuts and codes to the numbers they stand for.
    The columns in ``offsets`` are read as numbers, and are no features of the tree.
    """

    names: tuple[str, ...] | None
    levels: tuple[tuple[Level, ...] | None, ...]
    conventions: Conventions | None = field(default_factory=Conventions)
    bins: Mapping[int, Bins] = field(default_factory=dict)
    twins: Mapping[int, Mapping[float, float]] = field(default_factory=dict)
    offsets: OffsetColumns = field(default_factory=OffsetColumns)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    def with_twins(
        self, cuts: Mapping[int, Iterable[float]], codes: Mapping[int, Floats]
    ) -> Encoding:
        """Return the encoding with the float32 twins of these cuts and special values.

        Both are given by feature. The edges and special values of the bins are added to them.
        """
        cuts = {**cuts, **{j: bins.edges for j, bins in self.bins.items()}}
        codes = {**codes, **self.special_values}
        found = {
            j: find_twins(map(float, cuts.get(j, ())), map(float, codes.get(j, ())))
            for j in sorted({*cuts, *codes})
        }
        twins = {j: own for j, own in found.items() if own}
        return self if twins == self.twins else replace(self, twins=twins)

    def without_twins(self, matrix: Matrix) -> Matrix:
        """Return the matrix with each twin replaced by its number. The input is not changed."""
        if not self.twins:
            return matrix
        if isinstance(matrix, np.ndarray):
            return self._twin_reader.read(matrix)
        matrix = matrix.copy()
        for j, own in self.twins.items():
            places = np.flatnonzero(matrix.indices == j)
            places = places[np.isin(matrix.data[places], list(own))]
            matrix.data[places] = [own[twin] for twin in matrix.data[places].tolist()]
        return matrix

    @cached_property
    def _twin_reader(self) -> TwinReader:
        return TwinReader(self.twins, self.n_features)

    def with_bins(self, bins: Mapping[int, Bins]) -> Encoding:
        """Return an encoding that cuts these features into bins."""
        levels = (bins[j].labels if j in bins else each for j, each in enumerate(self.levels))
        return replace(self, levels=tuple(levels), bins=bins)

    @cached_property
    def unbinned(self) -> Encoding:
        """The encoding without its bins, which describes the matrix that ``read`` returns."""
        if not self.bins:
            return self
        levels = (None if j in self.bins else each for j, each in enumerate(self.levels))
        return replace(self, levels=tuple(levels), bins={})

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The features' names, or x0, x1, ... if the table had none."""
        return self.names or tuple(f"x{j}" for j in range(self.n_features))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The columns as they are shown, without the padding of a file's header."""
        from_file = self.conventions and self.conventions.from_file
        return tuple(map(tidy, self.columns)) if from_file else self.columns

    @cached_property
    def n_levels(self) -> Ints:
        """The number of levels of each feature; -1 for a numeric one."""
        return np.array([-1 if each is None else len(each) for each in self.levels], np.int32)

    @cached_property
    def matchers(self) -> dict[int, ExactLevels]:
        """The matcher of cells to levels for each categorical feature that is not binned."""
        conventions = self.conventions
        return {
            j: Levels(levels, conventions, j) if conventions else ExactLevels(levels)
            for j, levels in enumerate(self.levels)
            if levels is not None and j not in self.bins
        }

    @property
    def special_values(self) -> dict[int, Floats]:
        """The special values of each binned feature that has some."""
        return {j: bins.special for j, bins in self.bins.items() if len(bins.special)}

    @cached_property
    def blanks(self) -> Blanks:
        return Blanks(self.labels, self.matchers, self.conventions or Conventions())

    def style(self, feature: int) -> Style:
        return self.conventions.style(feature) if self.conventions else PLAIN

    def number_reader(self, feature: int) -> NumberReader:
        words = self.conventions.missing if self.conventions else ()
        return NumberReader(self.labels[feature], self.style(feature), words)

    @cached_property
    def _checking_readers(self) -> dict[int, NumberReader]:
        """The readers of the features in which even a plain number needs a check."""
        conventions = self.conventions or Conventions()
        features = range(self.n_features) if conventions.missing else conventions.styles
        readers = {j: self.number_reader(j) for j in features if j not in self.matchers}
        return {j: reader for j, reader in readers.items() if reader.checks_numbers}

    def source_of(self, X: Table) -> Source:
        """Check a table of new rows, and return its features."""
        if are_records(X):
            return RecordSource(X, self.columns, has_names=self.names is not None)
        return self.features_of(Source(X))

    def features_of(self, source: Source) -> Source:
        """Return the table without the other columns of the command's training file."""
        others = self.conventions and self.conventions.other_columns
        if others and self.names and source.names != self.names:
            return features_of_file(source, self.names, others)
        return source

    def transform(self, X: Table, owner: str = "The model") -> Matrix:
        """Encode new rows as a matrix of shape (n_rows, n_features).

        ``owner`` names the estimator in messages. Infinity is left for the predictor to refuse,
        since that reads every cell anyway.
        """
        source = self.source_of(X)
        matrix = self._read(source, owner)
        if not self.bins:
            return matrix
        return self.cut(matrix, isinstance(matrix, np.ndarray) and not source.may_share(matrix))

    def read(self, X: Table, owner: str = "The model") -> Matrix:
        """Encode new rows as ``transform`` does, but leave binned features as numbers."""
        return self._read(self.source_of(X), owner)

    def cut(self, matrix: Matrix, in_place: bool = False) -> Floats:
        """Replace the numbers of binned features by their codes, and refuse infinity in them."""
        if not isinstance(matrix, np.ndarray):
            what = "cells in a sparse table for a binned model"
            check_limit(matrix.shape[0] * matrix.shape[1], MAX_DENSIFIED_CELLS, what)
            matrix, in_place = matrix.toarray(), True
        codes = matrix if in_place else np.empty_like(matrix)
        if not self._cutter.cut(matrix, codes):
            refuse_infinity(codes, self)
        return codes

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self.bins, self.n_features)

    def _read(self, source: Source, owner: str) -> Matrix:
        check_columns(source, self.names, self.n_features, owner)
        matrix = self._encode_few_rows(source)
        if matrix is None:
            block = None if self.matchers or self._checking_readers else source.numeric_block()
            matrix = self._encode_columns(source) if block is None else _as_matrix(block)
        if source.shape[0] > 1 and isinstance(matrix, np.ndarray):
            self.blanks.warn_of_empty_columns(matrix)
        return self.without_twins(matrix)

    def _encode_few_rows(self, source: Source) -> Floats | None:
        """Encode a small frame cell by cell. Return None if it is large or has an unusual cell."""
        rows = source.few_rows()
        if rows is None:
            return None
        try:
            cells = [[self._encode_cell(j, cell) for j, cell in enumerate(row)] for row in rows]
            matrix = np.array(cells, dtype=np.float64)
        except (KeyError, OverflowError, TypeError, ValueError):
            return None
        for j, reader in self._checking_readers.items():
            if not all(reader.takes_as_it_is(row[j]) for row in cells):
                return None
        return matrix

    def _encode_cell(self, feature: int, cell: Any) -> float:
        matcher = self.matchers.get(feature)
        if matcher is None:
            return np.nan if cell is None else cell * 1.0
        return matcher.read_cell(None if cell != cell else cell) if self.levels[feature] else UNSEEN

    def _encode_columns(self, source: Source) -> Floats:
        n_rows = source.shape[0]

        def encode(j: int, column: TableColumn) -> Coded:
            return _ignored(n_rows) if self.levels[j] == () else self._encode(j, column)

        return interleave(each_column(encode, source, self.labels), n_rows)

    def _encode(self, feature: int, column: TableColumn) -> Coded:
        if feature in self.matchers:
            return self.recode(feature, column)
        if self.conventions is None or not (
            feature in self._checking_readers or column.may_hold_text()
        ):
            return column.numbers(), None
        return self.number_reader(feature).read(column), None

    def recode(self, feature: int, column: TableColumn) -> tuple[Ints, Floats]:
        """Match a categorical column to the feature's levels.

        Return each row's position among the column's distinct values (-1 for null), and the codes
        of a null and of those values, of shape (1 + n_values,).
        """
        matcher = self.matchers[feature]
        if self.conventions is None and isinstance(column, ArrowColumn) and column.is_dictionary:
            has_text = any(isinstance(level, str) for level in matcher.known)
            column = column.as_text() if has_text else column  # as version 1 learnt them
        positions, values = column.factorize()
        return positions, matcher.slot_codes(values)


def learn_encoding(
    source: Source, categorical_features: Any, repeats: Floats | None, offsets: OffsetColumns
) -> tuple[Encoding, Matrix]:
    """Return the encoding of a training table, and its matrix of shape (n_rows, n_features).

    ``repeats`` is None, or says how many times each row counts, with 0 for a row to ignore.
    """
    names, n_features = source.names, source.shape[1]
    check_distinct(names or ())
    marked = [False] * n_features
    by_type = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if not by_type and categorical_features is not None:
        mask = select_features(categorical_features, names, n_features, "categorical_features")
        marked = mask.tolist()
    roles = offsets.roles
    id_names = {j: x for j, x in enumerate(names or ()) if may_label_rows(x) and j not in roles}
    block = None if id_names or any(marked) else source.numeric_block()
    if block is not None:
        encoding = Encoding(names, (None,) * n_features, offsets=offsets)
        return _with_blank_shares(encoding, _as_matrix(block))

    def learn(j: int, column: TableColumn) -> _LearntColumn:
        if j not in roles and (marked[j] or column.holds_levels()):
            return _learn_levels(column, repeats)
        return _learn_numbers(column, id_names.get(j), repeats)

    levels, styles, columns = zip(*each_column(learn, source, names), strict=True)
    for j, name in id_names.items():
        # A name such as n or case could also be the name of a quantity.
        if levels[j] == () and not (styles[j].is_text or is_named_id(name) or is_named_code(name)):
            warn_caller(
                f"Column {name!r} is left out, since its name and its distinct integers look like "
                "row numbers. To keep it, convert it to floats."
            )
    conventions = Conventions({j: style for j, style in enumerate(styles) if style != PLAIN})
    matrix = interleave(columns, source.shape[0])
    return _with_blank_shares(Encoding(names, levels, conventions, offsets=offsets), matrix)


def each_column(
    read: Callable[[int, TableColumn], _Result], source: Source, names: tuple[str, ...] | None
) -> list[_Result]:
    """Return ``read(j, column)`` for each column, using threads if the columns are long.

    If several columns fail, the error of the first is raised, with that column's name.
    """

    def attempt(j: int, column: TableColumn) -> Any:
        try:
            return read(j, column)
        except (TypeError, ValueError) as error:
            return _naming_column(error, names[j] if names else f"x{j}")

    columns, n_rows = source.columns(), source.shape[0]
    outcomes: Iterable[Any] = map(attempt, count(), columns)
    if n_rows >= _ROWS_FOR_THREADS:
        calls = [partial(copy_context().run, attempt, *each) for each in enumerate(columns)]
        outcomes = map_calls(lambda call: call(), calls, lambda _: _CELL_WORK * n_rows)
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        results.append(outcome)
    return results


def _with_blank_shares(encoding: Encoding, matrix: Matrix) -> tuple[Encoding, Matrix]:
    """Record each feature's share of blank cells in the encoding."""
    shares = {} if sparse.issparse(matrix) else blank_shares(matrix, encoding.levels)
    if not shares or not encoding.conventions:
        return encoding, matrix
    styles = {j: encoding.style(j)._replace(blank_share=share) for j, share in shares.items()}
    conventions = Conventions({**encoding.conventions.styles, **styles})
    return replace(encoding, conventions=conventions), matrix


def _learn_numbers(
    column: TableColumn, id_name: str | None, repeats: Floats | None
) -> _LearntColumn:
    """Encode a numeric training column. ``id_name`` is its name if that suggests an id."""
    if id_name is not None and column.holds_integers():
        numbers = column.numbers()
        if repeats is None and are_all_distinct(numbers):  # spares a list of a million values
            if are_row_labels(id_name, numbers.astype(np.float64)):
                return (), PLAIN, _ignored(len(numbers))
            return None, PLAIN, (numbers, None)
        positions, values = column.factorize()
        counts = count_slots(positions, len(values), repeats)
        seen = np.array(values, float)[np.array(counts[1:]) > 0]
        identifier = _learn_identifier(positions, values, counts)
        if identifier and are_row_labels(id_name, seen):
            return identifier
    return None, PLAIN, (column.numbers(), None)


def _learn_levels(column: TableColumn, repeats: Floats | None) -> _LearntColumn:
    """Return the levels, the style and the codes of a categorical training column."""
    positions, values = column.factorize()
    counts = count_slots(positions, len(values), repeats)
    if identifier := _learn_identifier(positions, values, counts):
        return identifier
    are_text = set(map(type, values)) == {str}
    slot_levels = [None, *(values if are_text else map(as_new_level, values))]
    seen = set(compress(slot_levels, counts))
    check_limit(len(seen), MAX_LEVELS, "levels")
    levels = sorted_levels(seen)
    codes = dict(zip(levels, count(), strict=False))
    table = np.fromiter(map(codes.get, slot_levels, repeat(UNSEEN)), float, len(slot_levels))
    return levels, PLAIN, (positions, table)


def _learn_identifier(
    positions: Ints, values: list[Any], counts: list[float]
) -> _LearntColumn | None:
    """Encode a column as an identifier, or return None if it is not one."""
    if counts.count(1.0) < max(FEWEST_ROWS, len(values) / 4):
        return None
    matcher = Levels((FILLED_IN, None), Conventions({0: Style(by_presence=True)}), 0)
    pairs = zip(values, counts[1:], strict=True)
    # Only a value that repeats can be a word for blank that matters here.
    filled = [n for value, n in pairs if n <= 1 or matcher.read_cell(value) != matcher.missing]
    use = identifier_use(filled, sum(counts) - sum(filled))
    is_text = not all(issubclass(kind, Number) for kind in set(map(type, values)))
    style = Style(is_text=is_text, by_presence=use == "presence")
    if style.by_presence:
        return (FILLED_IN, None), style, (positions, matcher.slot_codes(values))
    return ((), style, _ignored(len(positions))) if use else None


def _ignored(n_rows: int) -> Coded:
    """Return the codes of a column that the model does not use."""
    return np.full(n_rows, UNSEEN, np.int8), None


def _naming_column(error: Exception, name: str) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Cannot use column {name!r}: {error}")


def _as_matrix(block: Any) -> Matrix:
    """Return numbers as a C-ordered float64 array, or as CSR if they are wide and sparse."""
    if isinstance(block, np.ndarray):
        if block.dtype == np.float64 and block.flags.c_contiguous and block.flags.aligned:
            return block
        if block.size > _LARGE and block.flags.c_contiguous:
            return interleave([(block.ravel(), None)], block.size).reshape(block.shape)
        if block.size > _LARGE and len(block) > _LONG:
            return interleave([(column, None) for column in block.T], len(block))
        return np.array(block, np.float64, order="C")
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


def find_gaps(cells: Cells, encoding: Encoding) -> Bools:
    """Return which features have missing numbers, of shape (n_features,). Refuse infinity."""
    matrix: Matrix = cells.matrix
    if cells.is_sparse:
        has_gaps, may_have_infinity = np.zeros(cells.n_columns, dtype=bool), not cells.all_finite()
        if may_have_infinity:
            has_gaps[matrix.indices[np.isnan(matrix.data)]] = True
    else:
        has_gaps, may_have_infinity = gaps_and_infinity(cells)
    if may_have_infinity:
        refuse_infinity(matrix, encoding)
    return has_gaps


def refuse_infinity(matrix: Matrix, encoding: Encoding) -> None:
    """Raise an error that names the first column with an infinite value, if there is one."""
    if sparse.issparse(matrix):
        columns = matrix.indices[np.isinf(matrix.data)]
    else:
        columns = np.flatnonzero(np.isinf(matrix).any(axis=0))
    if len(columns):
        name = encoding.labels[columns.min()]
        raise ValueError(f"Column {name!r} contains infinity. Replace it with a number or NaN.")

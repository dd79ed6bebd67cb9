"""Presents the user's file or files as one table of named columns.

Every subcommand that reads data starts with a ``FileTable``, which takes its cells from ``files``.
"""

from __future__ import annotations

import copy
import re
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._data.spelling import fold, name_key
from ..._explain.wording import count
from ..console import listed, progress
from ..files.batches import OpenedFile, RowBatch, joined
from ..files.footer import SkippedRows, data_rows
from ..files.formats import LABELLED, codes_or_labels, open_file
from ..files.header import INTEGER, Header
from ..files.paths import find_files, folder_keys
from .column import ROWS_PER_FILE, FileColumn
from .marks import NumberColumns


class FilePart(NamedTuple):
    """One file of a table, or some row groups of a Parquet file."""

    path: Path
    number: int = 0  # among the files
    name: str = ""  # for messages, if there are several files
    order: Sequence[int] | None = None  # where it has the first file's columns
    keys: Sequence[str | None] = ()  # the cells that folders such as year=2024 give
    row_groups: Sequence[int] | None = None


class FileTable:
    """The table that FILE names. Creating it reads the headers, and ``read`` reads the rows.

    ``needs`` are the columns of the model that will read the table, if there is one.
    """

    def __init__(self, options: Namespace, needs: Sequence[str] = ()) -> None:
        self.path = options.file
        self.options = Namespace(**vars(options), needs=needs)
        paths = find_files(self.path)
        first = self._open(paths[0])
        self.file = first._replace(batches=iter(()))
        self.parts = [FilePart(paths[0])]
        # Opening a workbook parses all of it, so a single file is read from this first opening.
        self._unread = first.batches if paths == [self.path] else None
        if self._unread is None:
            self._join_files(paths)
        self.names = [name or f"column {j + 1}" for j, name in enumerate(self.file.names)]
        self.missing = frozenset(map(fold, options.missing))
        self.has_levels: dict[int, bool] = {}  # by position, where a model or the user has said
        self.skipped = SkippedRows()  # known once all rows are read
        self.used: set[int] = set()  # the columns that were looked up
        self.copies: dict[int, int] = {}  # for a column whose name repeats, the first of that name
        self._files = {part.number: part.name for part in self.parts}
        self._by_key: dict[str, dict[str, int]] = defaultdict(dict)
        for j, name in enumerate(self.names):
            if (first_use := self._by_key[name_key(name)].setdefault(name, j)) != j:
                self.copies[j] = first_use

    def _open(self, path: Path) -> OpenedFile:
        with naming("" if path == self.path else str(path)):
            file = open_file(path, self.options)
        start = [f"data from row {file.header.n_rows + 1}"] if file.header.n_rows > 1 else []
        return file._replace(facts=[file.form, *file.facts, *start])

    def _join_files(self, paths: list[Path]) -> None:
        """Check that all files have the same format and columns, and find their common types.

        Every header is read now, so that a file that differs is refused before any work is done.
        """
        first = self.file
        keys = [key for key in folder_keys(self.path, paths[0]) if key not in first.names]
        self.parts, types = [], []
        for number, path in enumerate(paths):
            file = self._open(path) if number else first
            if file.form != first.form:
                raise ValueError(
                    f"The {'separators' if first.separator and file.separator else 'formats'} "
                    f"differ: {paths[0]} is {first.form}, but {path} is {file.form}. Save them "
                    "in the same way, or choose one kind with a pattern such as '*.csv'."
                )
            given = {k: v for k, v in folder_keys(self.path, path).items() if k not in file.names}
            order = _column_order(file.names, path, first.names, paths[0])
            _column_order(list(given), path, keys, paths[0])
            self.parts.append(FilePart(path, number, str(path), order, [given[k] for k in keys]))
            types.append([file.types[j] if file.is_typed else pa.string() for j in order])
        self.options.separator = first.separator
        self._types = [_common_type(set(each)) for each in zip(*types, strict=True)]
        for cells in zip(*(part.keys for part in self.parts), strict=True):
            are_whole = all(cell is None or INTEGER.fullmatch(cell) for cell in cells)
            self._types.append(pa.int64() if first.is_typed and are_whole else pa.string())
        header = Header([*first.names, *keys], first.header.n_rows, [*first.header.written, *keys])
        self.file = first._replace(header=header, facts=[count(len(paths), "file"), *first.facts])

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """Return a column's position, and record that it is used.

        Letter case is ignored, unless it tells two columns apart.
        """
        alike = self._by_key.get(name_key(name), {})
        found = [alike[name]] if name in alike else list(alike.values())
        if not found:
            raise ValueError(f"There is no column {name!r}. The columns are {listed(self.names)}.")
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        self.used.update(found)
        return found[0]

    def refuse_unequal_copies(self, columns: list[FileColumn]) -> None:
        """Raise ValueError if a used name belongs to two columns with different cells."""
        for j, first in self.copies.items():
            if first in self.used and not columns[j].text.equals(columns[first].text):
                name, n_columns = self.names[j], self.names.count(self.names[j])
                raise ValueError(
                    f"{n_columns} columns are named {name!r}, but differ. Rename all but one."
                )

    def find_all(self, lists: Sequence[str]) -> list[int]:
        """Return the positions of the columns that an option names, singly or joined by commas."""
        names = (
            name
            for text in lists
            for name in ([text] if self.has(text) else re.split("[,，]", text))
        )
        return list(dict.fromkeys(map(self.find, names)))

    def read(self) -> list[FileColumn]:
        """Read all rows into memory."""
        return self.columns(joined(list(self.batches("Reading"))))

    def columns(self, batch: RowBatch, files: Mapping[int, str] | None = None) -> list[FileColumn]:
        """Return a batch as named columns. ``files`` gives the files' names by their numbers."""
        shared = batch.rows, self.missing, self.file.is_typed, files or self._files
        columns = []
        for j, (name, cells) in enumerate(zip(self.names, batch.columns, strict=True)):
            if cells.type == LABELLED:
                cells = codes_or_labels(name, cells, self.has_levels.get(j))
            columns.append(FileColumn(name, cells, *shared, tuple(self.options.unit)))
        self.refuse_unequal_copies(columns)
        return columns

    def number_columns(self, columns: list[FileColumn]) -> NumberColumns:
        """Return a reader of numbers, which can use these columns to find the decimal mark."""
        return NumberColumns(columns, self.file.separator, self.options.decimal)

    def without_parts(self) -> FileTable:
        """Return a copy that is small enough to send to workers. It reads any part it is given."""
        small = copy.copy(self)
        small.options = Namespace(**vars(self.options) | {"file": None})
        small.path, small.skipped = str(self.path), SkippedRows()
        small.parts, small._files, small._unread = [], {}, None
        return small

    def remarks(self) -> list[str]:
        """Return sentences on how the rows were read, for a command that prints no summary."""
        skipped = " and ".join(self.skipped.described())
        return list(filter(None, [self.file.notice, skipped and f"Left out {skipped}."]))

    def no_rows(self) -> ValueError:
        return ValueError(f"{self.path} has column names, but no rows of data.")

    def batches(self, action: str) -> Iterator[RowBatch]:
        """Yield the rows of all files, under a progress bar with the label ``action``."""
        batch = None
        with progress(None, action, "rows") as bar:
            for part in self.parts:
                for batch in self.batches_of(part, self.skipped):
                    bar.update(len(batch.rows))
                    yield batch
        if batch is None:
            raise self.no_rows()

    def batches_of(self, part: FilePart, skipped: SkippedRows) -> Iterator[RowBatch]:
        """Yield one part's rows of data, with the table's order and types of columns."""
        with naming(part.name):
            batches = self._unread or open_file(part.path, self.options, part.row_groups).batches
            self._unread = None
            if not self.file.is_typed:
                batches = data_rows(batches, self.options.skip_footer, skipped, part.name)
            for columns, rows, _ in batches:
                if not len(rows):
                    continue
                if part.order is not None:
                    keys = [pa.repeat(pa.scalar(key, pa.string()), len(rows)) for key in part.keys]
                    columns = list(map(_cast, [columns[j] for j in part.order] + keys, self._types))
                yield RowBatch(columns, rows.astype(np.int64) + part.number * ROWS_PER_FILE)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the file's name before a ValueError that does not name it yet."""
    try:
        yield
    except ValueError as error:
        if file in str(error):
            raise
        raise ValueError(f"{file}: {error}") from error


def _column_order(names: list[str], path: Path, wanted: list[str], first: Path) -> tuple[int, ...]:
    """Return the position in ``names`` of each ``wanted`` name, or raise if the two differ.

    Both lists are sorted and then paired, which also handles repeated names.
    """
    own, theirs = (sorted((name_key(x), x, j) for j, x in enumerate(e)) for e in (names, wanted))
    found, expected = Counter(map(name_key, names)), Counter(map(name_key, wanted))
    if found != expected:
        changes = {"lacks": list(expected - found), "adds": list(found - expected)}
        said = " and ".join(f"{verb} {listed(keys)}" for verb, keys in changes.items() if keys)
        raise ValueError(f"The columns of {path} differ from those of {first}: it {said}.")
    places = {there[-1]: here[-1] for there, here in zip(theirs, own, strict=True)}
    return tuple(places[j] for j in range(len(wanted)))


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """Return an Arrow type that holds all of these types, which is text if no other does."""
    plain = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types}
    for kinds in (types, plain):
        schemas = [pa.schema([("cells", kind)]) for kind in sorted(kinds, key=str)]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            continue
    return pa.string()


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if cells.type == kind:
        return cells
    is_empty = cells.null_count == len(cells)
    return pa.nulls(len(cells), kind) if is_empty else cells.cast(kind, safe=False)

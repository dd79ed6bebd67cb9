"""Makes the files of a folder or a pattern agree in their columns."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ..._data.spelling import name_key
from ..._explain.wording import count
from ..console import listed
from .batches import Batch, Opened
from .data_rows import Skipped, data_rows
from .formats import open_file
from .layout import INTEGER
from .paths import find_files, folder_keys


@dataclass(frozen=True)
class Part:
    """A file, or some row groups of it."""

    path: Path
    number: int = 0  # among the files
    name: str = ""  # for messages, if there are several
    order: tuple[int, ...] | None = None  # where it has the first file's columns
    keys: tuple[str | None, ...] = ()  # the cells that its folders give
    row_groups: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Source:
    options: Namespace
    layout: Opened  # without batches
    parts: list[Part]
    types: list[pa.DataType] = field(default_factory=list)  # unless it is one plain file

    def batches(self, part: Part, skipped: Skipped) -> Iterator[Batch]:
        file = open_file(part.path, self.options, part.row_groups)
        sheet = data_rows(file.batches, self.options.skip_footer, skipped, part.name)
        for batch in file.batches if file.is_typed else sheet:
            if not len(batch.rows):
                continue
            if part.order is not None:
                columns = [batch.columns[j] for j in part.order]
                columns += [
                    pa.repeat(pa.scalar(k, pa.string()), len(batch.rows)) for k in part.keys
                ]
                batch = Batch(list(map(_cast, columns, self.types)), batch.rows)
            yield batch


def open_source(options: Namespace) -> Source:
    """Reads every file's header, so that one that differs is refused before any work."""
    paths = find_files(options.file)
    first = _layout(paths[0], options)
    if paths == [options.file]:
        return Source(options, first, [Part(paths[0])])
    keys = [key for key in folder_keys(options.file, paths[0]) if key not in first.names]
    parts, types = [], []
    for number, path in enumerate(paths):
        layout = _layout(path, options)
        if layout.form != first.form:
            raise ValueError(
                f"The {'separators' if first.separator and layout.separator else 'formats'} "
                f"differ: {paths[0]} is {first.form}, but {path} is {layout.form}. Save them "
                "alike, or choose one kind with a pattern."
            )
        given = {k: v for k, v in folder_keys(options.file, path).items() if k not in layout.names}
        order = _order(layout.names, path, first.names, paths[0])
        _order(list(given), path, keys, paths[0])
        parts.append(Part(path, number, str(path), order, tuple(given[key] for key in keys)))
        types.append([layout.types[j] if layout.is_typed else pa.string() for j in order])
    options = Namespace(**vars(options) | {"separator": first.separator})
    common = [_common_type(set(each)) for each in zip(*types, strict=True)]
    for cells in zip(*(part.keys for part in parts), strict=True):
        are_whole = all(cell is None or INTEGER.fullmatch(cell) for cell in cells)
        common.append(pa.int64() if first.is_typed and are_whole else pa.string())
    header = first.header._replace(
        names=[*first.names, *keys], written=[*first.header.written, *keys]
    )
    facts = [count(len(paths), "file"), *first.facts]
    return Source(options, first._replace(header=header, facts=facts), parts, common)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Adds the file to an error that does not name it."""
    try:
        yield
    except ValueError as error:
        if file in str(error):
            raise
        raise ValueError(f"{file}: {error}") from error


def _layout(path: Path, options: Namespace) -> Opened:
    with naming("" if path == options.file else str(path)):
        file = open_file(path, options)
    start = [f"data from row {file.header.n_rows + 1}"] if file.header.n_rows > 1 else []
    return file._replace(batches=iter(()), facts=[file.form, *file.facts, *start])


def _order(names: list[str], path: Path, wanted: list[str], first: Path) -> tuple[int, ...]:
    """Where a file has each column of the first. Sorting pairs them off, repeated names too."""
    own, theirs = (sorted((name_key(x), x, j) for j, x in enumerate(e)) for e in (names, wanted))
    found, expected = Counter(map(name_key, names)), Counter(map(name_key, wanted))
    if found != expected:
        changes = {"lacks": list(expected - found), "adds": list(found - expected)}
        said = " and ".join(f"{verb} {listed(keys)}" for verb, keys in changes.items() if keys)
        raise ValueError(f"The columns of {path} differ from those of {first}: it {said}.")
    places = {there[-1]: here[-1] for there, here in zip(theirs, own, strict=True)}
    return tuple(places[j] for j in range(len(wanted)))


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """The type that holds them all, which at worst is text."""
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

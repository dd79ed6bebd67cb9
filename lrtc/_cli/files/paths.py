"""Finds the files that a folder or a pattern stands for.

``arguments`` imports this module, so it must import nothing heavy.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

_TABLE = re.compile(r".*\.(parquet|pq|(csv|tsv)(\.gz|\.bz2|\.zip)?)", re.IGNORECASE)
_TEXT = re.compile(r".*\.txt(\.gz|\.bz2|\.zip)?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class SeveralPaths(tuple[Path, ...]):
    """The paths into which a shell expanded a pattern."""

    @cached_property
    def shared_parts(self) -> tuple[str, ...]:
        return Path(os.path.commonpath([path.absolute() for path in self])).parts

    def __str__(self) -> str:
        return f"{self[0]} and {len(self) - 1:,} more"


def find_files(source: Path | SeveralPaths) -> list[Path]:
    """Return the files of a source in natural order, so that part-2 comes before part-10."""
    if isinstance(source, SeveralPaths):
        found = [file for path in source if not _is_marker(path) for file in _within(path)]
    elif source.is_dir():
        found = _within(source)
    elif source.exists() or not _WILDCARD.search(str(source)):
        return [source]
    else:
        matches = map(Path, glob.glob(str(source), recursive=True))
        shown = (path for path in matches if not any(map(_is_marker, _below(source, path))))
        found = [file for path in shown for file in _within(path)]
    # Spark writes a file of no bytes for a part with no rows.
    files = {file for file in found if not file.exists() or file.stat().st_size}
    if not files:
        raise FileNotFoundError(f"There are no CSV or Parquet files with data in {source}.")
    return sorted(files, key=_natural)


def folder_keys(source: Path | SeveralPaths, file: Path) -> dict[str, str | None]:
    """Return the columns and values that folders such as year=2024 give to a file's rows."""
    pairs = (part.name.partition("=") for part in _below(source, file)[:-1])
    return {
        unquote(key): None if value == _NULL_KEY else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _below(source: Path | SeveralPaths, path: Path) -> list[Path]:
    """Return the parts of a path below the folder that all of the source's files share."""
    if isinstance(source, SeveralPaths):
        path = path.absolute()
        shared = source.shared_parts
    elif source.exists():
        shared = source.parts
    else:
        shared = tuple(takewhile(lambda part: not _WILDCARD.search(part), source.parts))
    return [Path(part) for part in path.parts[len(shared) :]]


def _within(path: Path) -> list[Path]:
    """Return the tables in a folder, or the path itself if it is a file.

    A .txt file counts only if there is no other table, since it is otherwise probably a note.
    """
    if not path.is_dir():
        return [path]
    files = list(_walk(path))
    tables = [file for file in files if _TABLE.fullmatch(file.name)]
    return tables or [file for file in files if _TEXT.fullmatch(file.name)]


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not _is_marker(path):
            yield from _walk(path) if path.is_dir() else [path]


def _is_marker(path: Path) -> bool:
    """Return whether a name is one to ignore, such as _SUCCESS, _temporary or .part-0.crc."""
    return path.name.startswith((".", "_")) and "=" not in path.name


def _natural(path: Path) -> tuple[list[list[int | str]], Path]:
    """Return a sort key that compares runs of digits as numbers."""
    parts = (enumerate(re.split("([0-9]+)", part)) for part in path.parts)
    return [[int(text) if i % 2 else text for i, text in part] for part in parts], path

"""Turns a file's bytes into text."""

from __future__ import annotations

import codecs
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pyarrow as pa

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_ENCODINGS = ["utf-16", "utf-32", "cp1252", "gb18030"]  # besides UTF-8
_SAMPLE_BYTES = 200_000
_ADVICE = "Pass --encoding cp1252, or whichever it has: gbk, cp1250, cp1251, cp932 and so on."


def unpacked(file: BinaryIO, suffix: str) -> Any:
    """A stream of the file's content, by the compression that its suffix names."""
    if suffix.lower() != ".zip":
        return pa.input_stream(file, _COMPRESSIONS.get(suffix.lower()))
    archive = zipfile.ZipFile(file)
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
    if len(names) != 1:
        raise OSError(f"it holds {len(names)} files, so unpack it first")
    return archive.open(names[0])


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, unpacked(file, path.suffix) as stream:
            yield stream
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # or a password
        raise ValueError(f"Cannot read {path}: {error}.") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
            yield text
    except UnicodeError:
        raise ValueError(f"{path} is not all {encoding} text. {_ADVICE}") from None


def find_encoding(path: Path) -> str:
    """UTF-8 if the file's start is valid as that, and else the choice of charset-normalizer."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    with suppress(UnicodeError):  # the sample may end within a character
        codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _SAMPLE_BYTES)
        return "utf-8"
    from charset_normalizer import from_bytes

    # A table's digits would drown a header in another script. Only UTF-16 and UTF-32 hold NUL.
    words = [] if b"\0" in sample else re.findall(rb'[\x80-\xff]{4}[^\s,;"]*', sample)
    sample = b" ".join(words[:-1] or words) or sample
    match = from_bytes(sample, steps=1, chunk_size=len(sample), cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16, cp1252 or GB18030. {_ADVICE}")
    return codecs.lookup(match.encoding).name

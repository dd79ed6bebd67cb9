"""Opens a file by the format that its name or its first lines give."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from . import typed_files
from .batches import Batch, Opened, batch_rows
from .decoding import find_encoding, open_text
from .layout import Header
from .text_files import open_delimited
from .workbooks import open_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_BINARY = {
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS",
    ".feather": "Feather",
    ".orc": "ORC",
}
# The suffixes of formats that none of the dependencies reads, with the way to convert each.
_NOT_READ = {
    "sav|zsav|por": "an SPSS file. In SPSS or PSPP, save it as CSV",
    "rds|rda|rdata": "an R file. In R, load it, and save the table with write.csv",
    "pkl|pickle|h5|hdf5|npy|npz|mat": "a file of arrays or objects. Load it, and save it as CSV",
    "db|sqlite3?|duckdb|mdb|accdb|dbf": "a database. Export its table as CSV",
    "xml|html?|pdf|docx?|numbers": "a document. Copy its table to a spreadsheet, and save that",
    r"7z|rar|xz|tgz|tar(\.\w+)?": "an archive of a kind that is not read. Unpack it first",
}
# These are published under any name, or none.
_STARTS = {
    "ARFF": re.compile(r"\ufeff?(?:\s*%.*\n)*\s*@relation\s", re.IGNORECASE),
    "JSON": re.compile(r'\ufeff?\s*(?:\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\['),
    "libsvm": re.compile(
        r"\ufeff?(?:[ \t]*(?:#.*|[-+.\de]+ *)?\n)*"
        r"[ \t]*[-+.\de]+(?:[ \t]+(?:\d+|qid):[-+.\w]+)+[ \t]*(?:[#\n]|\S*\Z)"
    ),
}
_START_CHARACTERS = 100_000


def open_file(path: Path, options: Namespace, row_groups: Sequence[int] | None = None) -> Opened:
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError(f"Cannot read {path}: it is a folder or a pipe, not a file.")
    if not size:
        raise ValueError(f"{path} is empty.")
    if (suffix := path.suffix.lower()) in PARQUET:
        return _open_parquet(path, row_groups)
    if suffix in WORKBOOKS:
        return open_workbook(path, options)
    if suffix in _BINARY:
        return _open_whole(_BINARY[suffix], path, options.encoding, options.needs)
    for suffixes, advice in _NOT_READ.items():
        if re.search(rf"\.({suffixes})$", path.name.lower()):
            raise ValueError(f"{path} is {advice}.")
    encoding = options.encoding or find_encoding(path)
    with open_text(path, encoding) as text:
        start = text.read(_START_CHARACTERS)
    name = next((name for name, pattern in _STARTS.items() if pattern.match(start)), None)
    if name and not options.separator:
        file = _open_whole(name, path, encoding, options.needs)
    else:
        file = open_delimited(path, encoding, options)
    is_sure = options.encoding or encoding.startswith("utf")
    guess = "" if is_sure else f"Read as {encoding} text (see --encoding)."
    return file._replace(facts=[encoding, *file.facts], guess=guess)


def parquet_file(path: Path) -> Any:
    from pyarrow import parquet

    try:  # from an open file, since Arrow takes a name with a colon for a URL
        return parquet.ParquetFile(pa.OSFile(str(path)), pre_buffer=False, buffer_size=1 << 16)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from None


def _open_parquet(path: Path, row_groups: Sequence[int] | None) -> Opened:
    file = parquet_file(path)
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    names = [field.name for field in fields]
    start = 1 + sum(file.metadata.row_group(i).num_rows for i in range((row_groups or [0])[0]))
    batches = file.iter_batches(batch_rows(names), row_groups, columns=names)
    return _typed("Parquet", pa.schema(fields), batches, start)


def _open_whole(name: str, path: Path, encoding: str | None, needs: Sequence[str]) -> Opened:
    table = typed_files.read(name, path, encoding, needs)
    return _typed(name, table.schema, table.to_batches(batch_rows(table.column_names)), 1)


def _typed(name: str, schema: pa.Schema, records: Iterator[pa.RecordBatch], start: int) -> Opened:
    def batches(start: int) -> Iterator[Batch]:
        for batch in records:
            yield Batch(batch.columns, np.arange(start, start + len(batch)))
            start += len(batch)

    header = Header(schema.names, 0, schema.names)
    return Opened(header, batches(start), name, [], types=tuple(schema.types))

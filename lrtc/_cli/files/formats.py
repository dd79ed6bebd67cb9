"""Opens a file in the format that its name or its first lines show.

``columns.table`` calls ``open_file``. The formats that declare their columns' types are read here.
Text tables and workbooks have their own modules.
"""

from __future__ import annotations

import io
import json
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._config.limits import check_limit
from ..console import listed
from .batches import MOST_CELLS, OpenedFile, RowBatch, batch_rows
from .header import Header
from .text_files import find_encoding, open_delimited, open_text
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
# These formats have no fixed suffix, so they are recognised by their first lines.
_STARTS = {
    "ARFF": re.compile(r"\ufeff?(?:\s*%.*\n)*\s*@relation\s", re.IGNORECASE),
    "JSON": re.compile(r'\ufeff?\s*(?:\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\['),
    "libsvm": re.compile(
        r"\ufeff?(?:[ \t]*(?:#.*|[-+.\de]+ *)?\n)*"
        r"[ \t]*[-+.\de]+(?:[ \t]+(?:\d+|qid):[-+.\w]+)+[ \t]*(?:[#\n]|\S*\Z)"
    ),
}
_START_CHARACTERS = 100_000

_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_ATTRIBUTE = re.compile(
    rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:.|\n(?!\s*@))*\}}|\w+)"
)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,{{}}]+")
_XPORT_LINE = 80  # bytes, to a multiple of which spaces pad the rows
_XPORT_ZERO = 16.0**-65  # what pandas makes of 0

LABELLED = pa.struct([("code", pa.float64()), ("label", pa.string())])


def open_file(
    path: Path, options: Namespace, row_groups: Sequence[int] | None = None
) -> OpenedFile:
    """Read a file's header, and return it with an iterator over its batches.

    ``options`` holds the command's options for reading, and in ``needs`` the columns of the model,
    if there is one. ``row_groups`` selects part of a Parquet file.
    """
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
    notice = "" if is_sure else f"Read as {encoding} text (see --encoding)."
    return file._replace(facts=[encoding, *file.facts], notice=notice)


def parquet_file(path: Path) -> Any:
    from pyarrow import parquet

    try:  # from an open file, since Arrow takes a name with a colon for a URL
        return parquet.ParquetFile(pa.OSFile(str(path)), pre_buffer=False, buffer_size=1 << 16)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from None


def _open_parquet(path: Path, row_groups: Sequence[int] | None) -> OpenedFile:
    file = parquet_file(path)
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    names = [field.name for field in fields]
    start = 1 + sum(file.metadata.row_group(i).num_rows for i in range((row_groups or [0])[0]))
    batches = file.iter_batches(batch_rows(names), row_groups, columns=names)
    return _open_typed("Parquet", pa.schema(fields), batches, start)


def _open_whole(name: str, path: Path, encoding: str | None, needs: Sequence[str]) -> OpenedFile:
    """Read a format that cannot be streamed. ``needs`` are the columns of the model, if any."""

    def text() -> str:
        with open_text(path, encoding or "utf-8") as file:
            return file.read().removeprefix("\ufeff")

    readers = {
        "ARFF": lambda: _read_arff(text()),
        "JSON": lambda: _read_json(text()),
        "libsvm": lambda: _read_libsvm(text(), needs),
        "Stata": lambda: _read_stata(path),
        "SAS": lambda: _read_sas(path, encoding),
        "Feather": lambda: pd.read_feather(path),
        "ORC": lambda: pd.read_orc(path),
    }
    try:
        frame: Any = readers[name]()
    except (PermissionError, MemoryError, ImportError):
        raise
    except Exception as error:  # on a damaged file these libraries raise all kinds
        advice = " Pass --encoding, such as cp1252." * isinstance(error, UnicodeError)
        raise ValueError(f"Cannot read {path} as {name}: {error}{advice}") from error
    table = pa.table({str(x): pa.array(column, from_pandas=True) for x, column in frame.items()})
    return _open_typed(name, table.schema, table.to_batches(batch_rows(table.column_names)), 1)


def _open_typed(
    name: str, schema: pa.Schema, records: Iterator[pa.RecordBatch], start: int
) -> OpenedFile:
    """Wrap Arrow's record batches, of which the first row has the number ``start``."""

    def batches(start: int) -> Iterator[RowBatch]:
        for batch in records:
            yield RowBatch(batch.columns, np.arange(start, start + len(batch)))
            start += len(batch)

    header = Header(schema.names, 0, schema.names)
    return OpenedFile(header, batches(start), name, [], types=tuple(schema.types))


def _read_json(text: str) -> dict[Any, pd.Series]:
    """Read a list of records, a record on each line, or columns. Mixed types become text."""
    has_lines = re.search(r"\}\s*\n\s*\{|\A\{[^[{]*\Z", text) is not None
    try:
        # pandas' own reader guesses dates from a column's name, with no lasting way to stop it.
        lines = (line for line in text.split("\n") if line.strip())
        frame = pd.DataFrame(list(map(json.loads, lines)) if has_lines else json.loads(text))
    except ValueError as error:
        raise ValueError(f"{error}. Save it as pandas does with orient='records'.") from error
    return {
        name: cells.map(str, na_action="ignore") if cells.dtype == object else cells
        for name, cells in frame.items()
    }


def _read_arff(text: str) -> pd.DataFrame:
    """Read dense or sparse ARFF.

    SciPy's reader takes neither strings nor sparse rows, and that of scikit-learn is private.
    """
    text = re.sub(rf"({_QUOTED})|(?<!\S)%.*", r"\1", text)
    head, body = re.split(r"(?im)^[ \t]*@data\b|\Z", text)[:2]
    kinds = {_unquoted(name): kind for name, kind in _ATTRIBUTE.findall(head)}
    levels = [list(map(_unquoted, _VALUE.findall(x))) * x.startswith("{") for x in kinds.values()]
    rows, absent = {}, [each[0] if each else "0" for each in levels]
    for number, line in enumerate(body.split("\n"), head.count("\n") + 1):
        row = list(map(_unquoted, _VALUE.findall(line)))
        if line.lstrip().startswith("{"):
            given = dict(zip(map(int, row[::2]), row[1::2], strict=True))
            row = list((dict(enumerate(absent)) | given).values())
        if row and (len(row) != len(kinds) or re.search(r",\s*\{[^{'\"]*\}\s*$", line)):
            raise ValueError(
                f"line {number} must have one value for each attribute, and no weight."
            )
        rows[number] = row
    frame = pd.DataFrame.from_dict({i: x for i, x in rows.items() if x}, "index", columns=[*kinds])
    for (name, kind), known in zip(kinds.items(), levels, strict=True):
        if known and (is_new := ~frame[name].isin([*known, None])).any():
            raise ValueError(f"line {is_new.idxmax()} has a value that {name!r} does not declare.")
        if known or kind.lower() in ("real", "integer", "numeric"):
            frame[name] = frame[name].astype("category" if known else float)
    return frame


def _unquoted(value: str) -> Any:
    """Return the text of an ARFF value, or None if it is missing."""
    if value[0] in "'\"":
        return re.sub(r"\\([\\'\"%])", r"\1", value[1:-1])
    return None if value in ("?", "<null>") else value  # the latter is KEEL's


def _read_libsvm(text: str, needs: Sequence[str]) -> pd.DataFrame:
    """Read libsvm text, and name the columns by the file's own indices.

    The file does not show a last column that is all zeros, so those in ``needs`` are added.
    """
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    check_limit(X.shape[0] * X.shape[1], MOST_CELLS, "cells, with the zeros")
    frame = pd.DataFrame(X.toarray()).add_prefix("feature_").iloc[:, int(0 not in X.indices) :]
    absent = [name for name in needs if name.startswith("feature_") and name not in frame]
    return frame.reindex(columns=[*frame, *absent], fill_value=0.0).assign(label=y)


def _read_stata(path: Path) -> dict[str, Any]:
    """Read a Stata file. A column with value labels gets the type LABELLED, which keeps both."""
    frame = dict(pd.read_stata(path, convert_categoricals=False).items())
    with pd.read_stata(path, iterator=True) as reader:
        for labels in reader.value_labels().values():  # pandas refuses a label that repeats
            labels.update({code: f"{label}\0{code}" for code, label in labels.items()})
        for name, cells in reader.read().select_dtypes("category").items():
            texts = [x.partition("\0")[0] if isinstance(x, str) else None for x in cells]
            parts = pa.array(frame[name].astype(float)), pa.array(texts, pa.string())
            frame[name] = pa.StructArray.from_arrays(parts, fields=list(LABELLED))
    return frame


def _read_xport(path: Path, encoding: str) -> pd.DataFrame:
    """Read a SAS transport file.

    The rows are counted here, since pandas takes blank cells near the end for padding.
    """
    with pd.read_sas(path, encoding=encoding, iterator=True) as reader:
        rows = path.read_bytes()[reader.record_start :]
        n_bytes = max(len(rows.rstrip(b" ")), len(rows) - _XPORT_LINE + 1)
        reader.nobs = -(-n_bytes // reader.record_length)
        return reader.read().replace(_XPORT_ZERO, 0.0)


def _read_sas(path: Path, encoding: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".xpt":
        return _read_xport(path, encoding or "utf-8")
    with suppress(LookupError):  # older pandas, on a file that declares no encoding
        return pd.read_sas(path, encoding=encoding or "infer")
    return pd.read_sas(path, encoding="cp1252")


def codes_or_labels(name: str, cells: Any, as_labels: bool | None) -> Any:
    """Return a LABELLED column as levels or as numbers.

    ``as_labels`` is the choice of a model or the user. If it is None, the labels are taken if most
    values have one.
    """
    codes, labels = pc.struct_field(cells, "code"), pc.struct_field(cells, "label")
    if as_labels is None:
        pairs = pa.table({"code": codes, "label": labels}).drop_null().to_pandas()
        named = dict(pairs.drop_duplicates().sort_values("code").to_numpy())
        as_labels = 2 * len(named) > pc.count_distinct(codes).as_py()
        if named and not as_labels:
            shown = listed([f"{code:.15g}: {label}" for code, label in named.items()], 4)
            warnings.warn(
                f"Column {name!r} is read as numbers, but some have labels ({shown}). If those "
                "are codes and not amounts, list them in --special or --missing.",
                stacklevel=1,
            )
    return pc.coalesce(labels, codes.cast(pa.string())).dictionary_encode() if as_labels else codes

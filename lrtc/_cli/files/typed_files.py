"""Reads the formats that declare their columns' types, each whole."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..._config.limits import check_limit
from .decoding import open_text
from .value_labels import labelled

MOST_CELLS = 100_000_000
_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_ATTRIBUTE = re.compile(
    rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:.|\n(?!\s*@))*\}}|\w+)"
)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,{{}}]+")
_XPORT_LINE = 80  # bytes, to a multiple of which spaces pad the rows
_XPORT_ZERO = 16.0**-65  # what pandas makes of 0


def read(name: str, path: Path, encoding: str | None, needs: Sequence[str]) -> pa.Table:
    """``needs`` are the columns of the model that will read the table, if there is one."""
    readers = {
        "ARFF": lambda: _arff(_text(path, encoding)),
        "JSON": lambda: _json(_text(path, encoding)),
        "libsvm": lambda: _libsvm(_text(path, encoding), needs),
        "Stata": lambda: _stata(path),
        "SAS": lambda: _sas(path, encoding),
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
    return pa.table({str(x): pa.array(column, from_pandas=True) for x, column in frame.items()})


def _text(path: Path, encoding: Any) -> str:
    with open_text(path, encoding) as text:
        return text.read().removeprefix("\ufeff")


def _json(text: str) -> dict[Any, pd.Series]:
    """A list of records, a record on each line, or columns. Mixed types are taken as text."""
    settings: Any = {"dtype": False, "convert_dates": False, "precise_float": True}
    has_lines = re.search(r"\}\s*\n\s*\{|\A\{[^[{]*\Z", text) is not None
    try:
        frame = pd.read_json(io.StringIO(text), lines=has_lines, **settings)
    except ValueError as error:
        raise ValueError(f"{error}. Save it as pandas does with orient='records'.") from error
    return {
        name: cells.map(str, na_action="ignore") if cells.dtype == object else cells
        for name, cells in frame.items()
    }


def _arff(text: str) -> pd.DataFrame:
    """SciPy's reader takes no text and no sparse rows, and that of scikit-learn is private."""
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
            raise ValueError(f"line {number} has a weight, or not one value for each attribute.")
        rows[number] = row
    frame = pd.DataFrame.from_dict({i: x for i, x in rows.items() if x}, "index", columns=[*kinds])
    for (name, kind), known in zip(kinds.items(), levels, strict=True):
        if known and (is_new := ~frame[name].isin([*known, None])).any():
            raise ValueError(f"line {is_new.idxmax()} has a value that {name!r} does not declare.")
        if known or kind.lower() in ("real", "integer", "numeric"):
            frame[name] = frame[name].astype("category" if known else float)
    return frame


def _unquoted(value: str) -> Any:
    """The text of an ARFF value, or None if it is missing."""
    if value[0] in "'\"":
        return re.sub(r"\\([\\'\"%])", r"\1", value[1:-1])
    return None if value in ("?", "<null>") else value  # the latter is KEEL's


def _libsvm(text: str, needs: Sequence[str]) -> pd.DataFrame:
    """Columns are named by the file's own indices. It has no trace of one that is all zeros."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    check_limit(X.shape[0] * X.shape[1], MOST_CELLS, "cells, with the zeros")
    frame = pd.DataFrame(X.toarray()).add_prefix("feature_").iloc[:, int(0 not in X.indices) :]
    absent = [name for name in needs if name.startswith("feature_") and name not in frame]
    return frame.reindex(columns=[*frame, *absent], fill_value=0.0).assign(label=y)


def _stata(path: Path) -> dict[str, Any]:
    """A labelled column keeps its codes too, since it may be a quantity."""
    frame = dict(pd.read_stata(path, convert_categoricals=False).items())
    with pd.read_stata(path, iterator=True) as reader:
        for labels in reader.value_labels().values():  # pandas refuses a label that repeats
            labels.update({code: f"{label}\0{code}" for code, label in labels.items()})
        for name, cells in reader.read().select_dtypes("category").items():
            texts = [x.partition("\0")[0] if isinstance(x, str) else None for x in cells]
            frame[name] = labelled(frame[name], texts)
    return frame


def _xport(path: Path, encoding: str) -> pd.DataFrame:
    """pandas takes blank cells near the end for padding, and so loses rows."""
    with pd.read_sas(path, encoding=encoding, iterator=True) as reader:
        rows = path.read_bytes()[reader.record_start :]
        n_bytes = max(len(rows.rstrip(b" ")), len(rows) - _XPORT_LINE + 1)
        reader.nobs = -(-n_bytes // reader.record_length)
        return reader.read().replace(_XPORT_ZERO, 0.0)


def _sas(path: Path, encoding: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".xpt":
        return _xport(path, encoding or "utf-8")
    with suppress(LookupError):  # older pandas, on a file that declares no encoding
        return pd.read_sas(path, encoding=encoding or "infer")
    return pd.read_sas(path, encoding="cp1252")

"""Writes the command's results: text, pictures and tables.

Subcommands call ``check_output`` before they do any work. Every file is written under a temporary
name and then renamed, so it appears only when it is whole.
"""

from __future__ import annotations

import codecs
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import lrtc

from .._explain.wording import PAGE_WIDTH, columns, number, printable, width
from .._model.fitted import FittedModel
from .._native.files import atomic_write
from .files.formats import PARQUET
from .files.paths import find_files

PICTURES = (".png", ".svg", ".pdf")

TABLES = (".csv", ".tsv", ".txt", *PARQUET)

_FORMULA = r"^([\s\pZ]*[-=+@＝＋－＠]|[\t\r])"
_NUMBER_OR_SIGN = r"^[-+](\d*[.,]?\d+([eE][-+]?\d+)?)?$"

_GAP = 2
_COUNTS = {"rows", "events", "rows_then", "rows_now"}
_COUNTS |= {"true_positives", "false_positives", "false_negatives", "true_negatives"}
# These get significant digits, unless they are means that read as shares. The rest get decimals.
_MEANS = {"predicted", "observed", "before", "after"}
_ESTIMATES = {"coefficient", "standard_error", "lower", "upper", "p_value"}
_OF_RATES = {"exposure", "actual", "expected", "deviance"}
_IN_ANY_UNIT = _MEANS | _ESTIMATES | {"rmse", "mae"} | _OF_RATES


def check_output(path: Path | None, suffixes: Collection[str], inputs: Sequence[Path] = ()) -> None:
    """Raise ValueError if ``path`` cannot be written, is an input, or has none of the ``suffixes``.

    A name with the wrong suffix is refused because it is probably another file of the user's.
    """
    if path is None:
        return
    if path.exists() and any(
        f.exists() and path.samefile(f) for s in inputs for f in find_files(s)
    ):
        raise ValueError(f"Cannot write {path}: it is an input. Choose another name.")
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist.")
    is_device = path.exists() and not path.is_file()
    if path.suffix.lower() not in suffixes and not is_device:
        raise ValueError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if not is_device:
        _check_access(path)


def _check_access(path: Path) -> None:
    """Try to write, since only that reveals a read-only share or a file that Excel has locked."""
    problem = "its folder is read-only"
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
        problem = "it is read-only, or open in another program"
        if path.exists():
            path.open("rb+").close()
    except OSError as error:
        cause = problem if isinstance(error, PermissionError) else error.strerror
        raise ValueError(f"Cannot write {path}: {cause}.") from error


def write_text(text: str, path: Path | None) -> None:
    """Write text to a file, or print it if ``path`` is None.

    Line ends are not converted, since SQL may have them inside quotes.
    """
    if path is None:
        print(text.rstrip("\n"))
        return
    with atomic_write(path) as temporary:
        temporary.write_text(text.rstrip("\n") + "\n", encoding="utf-8", newline="")


def draw(model: FittedModel, path: Path, picture: str = "tree", **options: Any) -> None:
    """Save the picture of ``lrtc.plot_<picture>`` in a file."""
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    figure = np.ravel(getattr(lrtc, f"plot_{picture}")(model, **options))[0].figure
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight")
    pyplot.close(figure)


def write_batches(batches: Iterator[pa.RecordBatch], path: Path | None) -> None:
    """Write batches as one CSV, TSV or Parquet file, or print CSV if ``path`` is None."""
    first = next(batches)
    suffix = path.suffix.lower() if path else ""
    with _destination(path) as file:
        if suffix in PARQUET:
            from pyarrow import parquet

            with parquet.ParquetWriter(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
            return
        from pyarrow import csv

        if path and not "".join(first.schema.names).isascii():
            file.write(codecs.BOM_UTF8)  # without which Excel garbles the labels
        separator = "\t" if suffix == ".tsv" else ","
        names = _as_inert_text(pa.array(first.schema.names)).to_pylist()
        for batch in chain([first], batches):
            columns = [_as_inert_text(column) for column in batch.columns]
            options = csv.WriteOptions(include_header=batch is first, delimiter=separator)
            csv.write_csv(pa.record_batch(columns, names=names), file, options)


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield a binary file, whose content reaches ``path`` or standard output if nothing fails."""
    if path:
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)


def _as_inert_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    if pa.types.is_dictionary(column.type):
        return _as_inert_text(column.dictionary).take(column.indices)
    if not pa.types.is_string(column.type):
        return column
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA),
        pc.match_substring_regex(column, _NUMBER_OR_SIGN),
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write one of the library's tables to a file, and say so."""
    cells = {str(name): _to_arrow(column) for name, column in frame.items()}
    write_batches(iter([pa.RecordBatch.from_pydict(cells)]), path)
    print(f"Wrote {path}.")


def _to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "biuf":
        return pa.array(column.to_numpy(), from_pandas=True)
    return pa.array(map(_as_text, column), pa.string())


def _as_text(cell: Any) -> str | None:
    """Return a cell as text, with a list as JSON. An empty cell gives None."""
    if isinstance(cell, tuple | list):
        return json.dumps(cell, ensure_ascii=False) if cell else None
    return None if pd.isna(cell) else str(cell)


def print_frame(heading: str, frame: pd.DataFrame, keys: list[str]) -> None:
    """Print a table without its empty columns.

    A table that is wider than a page is printed in parts, each of which repeats the ``keys``.
    """
    cells = {str(name): _cells(column) for name, column in frame.items()}
    names = [cells.pop(key) for key in keys if key in cells]
    parts, used = [list(names)], _width(names)
    for column in cells.values():
        if not any(map(str.strip, column[1:])):
            continue
        if used + _width([column]) > PAGE_WIDTH and len(parts[-1]) > len(names):
            parts.append(list(names))
            used = _width(names)
        parts[-1].append(column)
        used += _width([column])
    print(f"\n{heading}")
    for part in parts:
        lines = columns([list(row) for row in zip(*part, strict=True)])
        print("", *(f"  {line}" for line in lines), sep="\n")


def _width(part: list[list[str]]) -> int:
    return sum(_GAP + max(map(width, column)) for column in part)


def _cells(column: pd.Series) -> list[str]:
    """Return a column's heading and cells as text, with numbers aligned to the right."""
    name = str(column.name)
    if column.dtype.kind not in "iuf":
        return [name, *(printable(_as_text(cell) or "") for cell in column)]
    form: Callable[[Any], str]
    if column.dtype.kind != "f" or name in _COUNTS:
        form = "{:,.0f}".format
    elif name.startswith(("odds_ratio", "multiplier", "per_unit")):
        form = _ratio
    elif name in _IN_ANY_UNIT and not (name in _MEANS and 0.01 <= column.abs().max() <= 1):
        form = partial(number, digits=4)
    else:
        form = "{:.4f}".format
    texts = [name, *("" if pd.isna(cell) else form(cell) for cell in column)]
    room = max(map(len, texts))
    return [text.rjust(room) for text in texts]


def _ratio(value: float) -> str:
    """Format a ratio with enough digits to tell it from 1, such as 1.000012."""
    return f"{value:.3e}" if value >= 1e6 else number(value, 3, abs(value - 1))

"""Decides what a column holds."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from .._typing import Floats
from .column import Column
from .dates import DATE
from .numbers import NUMBER, SAMPLE_ROWS
from .spelling import MISSING, MISSING_NUMBER, name_key

# Up to this share of text among numbers is taken for mistakes, and not for levels.
_STRAY_SHARE = 0.2
_FEWEST_STRAYS_IN_LEVELS = 3
_DISTINCT_SHARE_OF_IDS = 0.9
_FEWEST_IDS = 6

_ID_NAMES = {"id", "#", "no.", "rowid", "row_id", "rownumber", "unnamed: 0", "编号", "序号"}
_ID_ENDING = re.compile(r"(?:[-_ .](?i:u?u?id)|[a-z]I[Dd]|编号|序号|学号|[^\x00-\x7f](?i:id))$")


class Kind(NamedTuple):
    name: Literal["numbers", "levels", "dates", "empty"]
    remark: str = ""


def infer_kind(column: Column, is_typed: bool) -> Kind:
    """``is_typed`` says that the file declares types, so that digits in text are codes."""
    if column.cells.null_count == len(column.cells):
        return Kind("empty")
    if column.is_numeric_type:
        return Kind("numbers")
    if pa.types.is_temporal(column.cells.type):
        return Kind("dates")
    if pa.types.is_dictionary(column.cells.type):
        return Kind("levels")
    head = column.head(SAMPLE_ROWS)
    if not is_typed and head.matches(r"[-+]?\d*\.\d+(e[-+]?\d+)?").mean() > 1 - _STRAY_SHARE:
        return Kind("numbers")  # which spares a long column of fractions the counting below
    return _infer_from_values(column, is_typed)


def _infer_from_values(column: Column, is_typed: bool) -> Kind:
    if column.is_missing(MISSING).all():
        return Kind("empty")
    present = ~column.is_missing(MISSING_NUMBER)
    is_number = column.matches(NUMBER) & present
    n_present, n_numbers = column.counts[present].sum(), column.counts[is_number].sum()
    n_strays = n_present - n_numbers
    if n_numbers <= n_strays:
        n_dates = column.counts[column.matches(DATE)].sum()
        return Kind("dates" if 2 * n_dates > n_present else "levels")
    if column.matches(r"0\d+").any() and column.matches(r"\d+")[is_number].all():
        return Kind("levels", "codes with leading zeros")
    if is_typed and not n_strays and column.matches(r"\d+")[is_number].all():
        return Kind("levels", "stored as text")
    if n_strays < _FEWEST_STRAYS_IN_LEVELS or n_strays <= _STRAY_SHARE * n_present:
        return Kind("numbers")
    return Kind("levels", f"numbers mixed with text, such as {column.first(present & ~is_number)}")


def is_named_id(column: Column) -> bool:
    """Whether the name alone says that the column tells rows apart."""
    return name_key(column.name) in _ID_NAMES


def is_named_code(column: Column) -> bool:
    """Whether the name is like customer_id: an id if its values differ, and else a level."""
    return _ID_ENDING.search(column.name) is not None


def has_value_per_row(column: Column) -> bool:
    counts = column.counts[~column.is_missing(MISSING)]
    return len(counts) >= max(_FEWEST_IDS, _DISTINCT_SHARE_OF_IDS * int(counts.sum()))


def counts_rows(numbers: Floats) -> bool:
    return len(numbers) >= _FEWEST_IDS and numbers[0] in (0, 1) and all(np.diff(numbers) == 1)

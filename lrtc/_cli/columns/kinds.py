"""Decides what a column holds."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ..._data.identifiers import FEWEST_ROWS, identifier_use, may_label_rows
from ..._data.spelling import MISSING, MISSING_NUMBER
from ..._typing import Bools
from .column import SAMPLE_ROWS, Column
from .dates import DATE
from .marks import NUMBER, WITH_UNIT, units_of

# Up to this share of text among numbers is taken for mistakes, and not for levels.
_STRAY_SHARE = 0.2
_FEWEST_STRAYS_IN_LEVELS = 3
# Up to this many amounts, such as 36 and 60 months, serve as levels. More units make them codes.
_MOST_AMOUNTS_AS_LEVELS, _MOST_UNITS = 12, 3
_MOST_ROWS_OF_A_UNIT = 30
# A count with an open end, such as 0, 1, 2 and 3+, serves as levels up to this many values.
_MOST_BANDS = 25
_BAND = (
    r"(?:[<>≤≥]=?|over|under|above|below|(?:more|less) than) ?\d.*"
    r"|\d+ ?(?:\+.*|(?:or|and|&)? ?(?:more|less|over|above|under|plus)|\pL?以[上下])"
    r"|\d+ ?(?:-|–|to) ?\d+"
)
_FRACTION = r"[-+]?\d*\.\d+(e[-+]?\d+)?"


class Kind(NamedTuple):
    name: Literal["numbers", "levels", "dates", "empty"]
    remark: str = ""


def infer_kind(column: Column) -> Kind:
    """In a file that declares types, digits in text are codes."""
    if column.cells.null_count == len(column.cells):
        return Kind("empty")
    if column.is_numeric_type:
        return Kind("numbers")
    if pa.types.is_temporal(column.cells.type):
        return Kind("dates")
    if pa.types.is_dictionary(column.cells.type):
        return Kind("levels")
    head = column.head(SAMPLE_ROWS)
    if not column.is_typed and head.matches(_FRACTION).mean() > 1 - _STRAY_SHARE:
        return Kind("numbers")  # which spares a long column of fractions the counting below
    if head.matches(r"\(.*\)").all() and len(column.values) <= _MOST_AMOUNTS_AS_LEVELS:
        return Kind("levels")  # such as the intervals (1,5) and (5,10)
    return _infer_from_values(column.rewritten)


def _infer_from_values(column: Column) -> Kind:
    if column.is_missing(MISSING).all():
        return Kind("empty")
    present = ~column.is_missing(MISSING_NUMBER)
    is_number = column.matches(NUMBER) & present
    n_present, n_numbers = column.counts[present].sum(), column.counts[is_number].sum()
    n_strays = n_present - n_numbers
    if n_strays and _are_amounts(column, is_number, n_present):
        return Kind("numbers")  # whose reader asks about the unit
    if n_numbers <= n_strays:
        n_dates = column.counts[column.matches(DATE)].sum()
        return Kind("dates" if 2 * n_dates > n_present else "levels")
    if column.matches(r"0\d+").any() and column.matches(r"\d+")[is_number].all():
        return Kind("levels", "codes with leading zeros")
    if column.is_typed and column.matches(r"\d+")[is_number].all():
        return Kind("levels", "stored as text")
    are_bands = column.matches(_BAND)[present & ~is_number].all()
    if n_strays and are_bands and present.sum() <= _MOST_BANDS:
        return Kind("levels", f"bands, such as {column.first(present & ~is_number)}")
    if n_strays < _FEWEST_STRAYS_IN_LEVELS or n_strays <= _STRAY_SHARE * n_present:
        return Kind("numbers")
    return Kind("levels", f"numbers mixed with text, such as {column.first(present & ~is_number)}")


def _are_amounts(column: Column, is_number: Bools, n_present: int) -> bool:
    amounts = is_number | column.matches(WITH_UNIT)
    if column.counts[amounts].sum() < (1 - _STRAY_SHARE) * n_present or may_label_rows(column.name):
        return False
    return amounts.sum() > _MOST_AMOUNTS_AS_LEVELS and 0 < len(units_of(column)) <= _MOST_UNITS


def repeats_units(column: Column, share: float) -> bool:
    """Whether an id has many values with a few rows each. ``share`` of the rows are at hand."""
    counts = column.counts[~column.is_missing(MISSING)]
    usual = float(np.median(np.repeat(counts, counts)))
    return 1 + (usual - 1) / share <= _MOST_ROWS_OF_A_UNIT and len(counts) > 2 * usual + FEWEST_ROWS


def use_as_identifier(column: Column) -> str | None:
    """What ``identifier_use`` says of the column."""
    blank = column.is_missing(MISSING)
    return identifier_use(column.counts[~blank].tolist(), column.counts[blank].sum())

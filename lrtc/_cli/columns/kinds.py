"""Decides whether a column holds numbers, levels, dates or ids, and puts dates in order.

``dataset`` asks this for each column of a training file. A saved model already knows the kinds.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._data.identifiers import FEWEST_ROWS, identifier_use, may_label_rows
from ..._data.spelling import MISSING, MISSING_NUMBER, tidy
from ..._typing import Bools, Ints
from .column import SAMPLE_ROWS, FileColumn
from .marks import NUMBER, WITH_UNIT, units_of

# Up to this share of text among numbers is taken for mistakes, and not for levels.
_STRAY_SHARE = 0.2
_FEWEST_STRAYS_IN_LEVELS = 3
# Amounts such as "36 months" are levels if they have few values, or many different units.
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

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:1[89]|2[01])\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d)?"
_DAYS = [
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"{_YEAR}[-/](?:0?[1-9]|1[0-2])",
    rf"\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)",
    rf"(?:\d\d?(?:st|nd|rd|th|\.)?[- /]?)?{_MONTH}[- /,]*(?:{_YEAR}|\d\d)",
    rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? {_YEAR}",
    rf"{_YEAR}年\d\d?月(?:\d\d?日)?",
]
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
DATE = rf"(?:{_WEEKDAY})?(?:{'|'.join(_DAYS)})(?:(?:t|,? ){_CLOCK})?|{_CLOCK}"

_DAY_FORMATS = [
    *(
        mark.join([*order, year])
        for order in (["%d", "%m"], ["%m", "%d"], ["%d", "%b"], ["%d", "%B"])
        for mark in "/.- "
        for year in ("%Y", "%y")
    ),
    *["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%b-%y", "%m/%Y"],
    *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y年%m月"],
]
_CLOCK_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_FORMATS = ["ISO8601", *(day + clock for day in _DAY_FORMATS for clock in _CLOCK_FORMATS)]


class ColumnKind(NamedTuple):
    """What a column holds, with a remark for the user if that is not obvious."""

    name: Literal["numbers", "levels", "dates", "empty"]
    remark: str = ""


def infer_kind(column: FileColumn) -> ColumnKind:
    """Return what a column holds, from its declared type or else from its text."""
    if column.cells.null_count == len(column.cells):
        return ColumnKind("empty")
    if column.is_numeric_type:
        return ColumnKind("numbers")
    if pa.types.is_temporal(column.cells.type):
        return ColumnKind("dates")
    if pa.types.is_dictionary(column.cells.type):
        return ColumnKind("levels")
    head = column.head(SAMPLE_ROWS)
    if not column.is_typed and head.matches(_FRACTION).mean() > 1 - _STRAY_SHARE:
        return ColumnKind("numbers")  # a short cut: a long column need not have its values counted
    if head.matches(r"\(.*\)").all() and len(column.values) <= _MOST_AMOUNTS_AS_LEVELS:
        return ColumnKind("levels")  # such as the intervals (1,5) and (5,10)
    return _infer_from_values(column.rewritten)


def _infer_from_values(column: FileColumn) -> ColumnKind:
    """Return the kind of a column of text, by counting its numbers, dates and other values.

    Digits are levels if they have leading zeros, or if the file declares them as text.
    """
    if column.is_missing(MISSING).all():
        return ColumnKind("empty")
    present = ~column.is_missing(MISSING_NUMBER)
    is_number = column.matches(NUMBER) & present
    n_present, n_numbers = column.counts[present].sum(), column.counts[is_number].sum()
    n_strays = n_present - n_numbers
    if n_strays and _are_amounts(column, is_number, n_present):
        return ColumnKind("numbers")  # reading them then gives a message about the unit
    if n_numbers <= n_strays:
        n_dates = column.counts[column.matches(DATE)].sum()
        return ColumnKind("dates" if 2 * n_dates > n_present else "levels")
    if column.matches(r"0\d+").any() and column.matches(r"\d+")[is_number].all():
        return ColumnKind("levels", "codes with leading zeros")
    if column.is_typed and column.matches(r"\d+")[is_number].all():
        return ColumnKind("levels", "stored as text")
    are_bands = column.matches(_BAND)[present & ~is_number].all()
    if n_strays and are_bands and present.sum() <= _MOST_BANDS:
        return ColumnKind("levels", f"bands, such as {column.first(present & ~is_number)}")
    if n_strays < _FEWEST_STRAYS_IN_LEVELS or n_strays <= _STRAY_SHARE * n_present:
        return ColumnKind("numbers")
    return ColumnKind(
        "levels", f"numbers mixed with text, such as {column.first(present & ~is_number)}"
    )


def _are_amounts(column: FileColumn, is_number: Bools, n_present: int) -> bool:
    """Return whether the column holds many different numbers with a unit, such as "78 kg"."""
    amounts = is_number | column.matches(WITH_UNIT)
    if column.counts[amounts].sum() < (1 - _STRAY_SHARE) * n_present or may_label_rows(column.name):
        return False
    return amounts.sum() > _MOST_AMOUNTS_AS_LEVELS and 0 < len(units_of(column)) <= _MOST_UNITS


def repeats_units(column: FileColumn, share: float) -> bool:
    """Return whether a column has many values with a few rows each, as a customer id has.

    ``share`` is the fraction of the table's rows that the column holds.
    """
    counts = column.counts[~column.is_missing(MISSING)]
    usual = float(np.median(np.repeat(counts, counts)))
    return 1 + (usual - 1) / share <= _MOST_ROWS_OF_A_UNIT and len(counts) > 2 * usual + FEWEST_ROWS


def use_as_identifier(column: FileColumn) -> str | None:
    """Return None if the column is not an id, and else how ``identifier_use`` would use it."""
    blank = column.is_missing(MISSING)
    return identifier_use(column.counts[~blank].tolist(), column.counts[blank].sum())


def rank_dates(column: FileColumn, given_format: str | None) -> Ints:
    """Return each row's rank among the distinct dates, of shape (n_rows,).

    Raise ValueError if a cell is not a date, or if the order depends on whether the day or the
    month comes first.
    """
    texts = pd.Series([tidy(value) for value in column.values.to_pylist()])
    formats = [given_format] if given_format else _FORMATS
    readings = {form: _parse(texts, form) for form in formats if _parse(texts[:1], form).count()}
    ranks = {
        form: pd.factorize(dates, sort=True)[0]
        for form, dates in readings.items()
        if dates.notna().all()
    }
    if not ranks:
        best = max(readings.values(), key=pd.Series.count, default=None)
        unread = np.ones(len(texts), bool) if best is None else best.isna().to_numpy()
        raise ValueError(
            f"Cannot read {column.first(unread)} of column {column.name!r} as a date. "
            "Correct the cell, or pass --date-format, such as %d/%m/%Y."
        )
    (form, rank), *others = ranks.items()
    for other_form, other_rank in others:
        if (rank != other_rank).any():
            raise ValueError(
                f"Column {column.name!r} has {column.first(rank != other_rank)}, which may have "
                f"the day or the month first. Pass --date-format {form!r} or {other_form!r}."
            )
    return rank[column.codes]


def _parse(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)

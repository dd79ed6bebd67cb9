"""Recognises dates, and puts rows in their order."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .._typing import Ints
from .column import Column
from .spelling import tidy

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

# What pandas does not guess.
_OTHER_FORMATS = [
    *["ISO8601", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d %b %Y", "%b %d, %Y"],
    *[f"{day} %I:%M{seconds} %p" for day in ("%d/%m/%Y", "%m/%d/%Y") for seconds in ("", ":%S")],
    *["%b %Y", "%b-%y", "%Y年%m月%d日", "%Y年%m月"],
]


def rank_dates(column: Column, given_format: str | None) -> Ints:
    """Each row's place among the distinct dates. Refuses to guess between day and month."""
    texts = pd.Series([tidy(value) for value in column.values.to_pylist()])
    formats = [given_format] if given_format else _likely_formats(texts[0])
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


def _likely_formats(text: str) -> list[str]:
    orders = [False] if text[:4].isdecimal() else [True, False]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the text fits only the other order
        guesses = [guess_datetime_format(text, dayfirst=order) for order in orders]
    return list(dict.fromkeys([*filter(None, guesses), *_OTHER_FORMATS]))


def _parse(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)

"""Finds the order in which a reader expects a feature's levels, for the pictures."""

from __future__ import annotations

import re

import numpy as np

from .._typing import Floats
from .reader import Reader

_CALENDARS = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)
_LEADING_NUMBER = re.compile(r"([<≤]?)[>≥=(\[ ]*(-?\d+\.?\d*)")


def natural_order(reader: Reader, feature: int) -> Floats | None:
    """Return a number for each level code to sort by, or None if the levels have no order.

    An ordered category has one. So do months, weekdays, and levels that all start with a number,
    such as "10-19". The missing level comes last.
    """
    levels, record = reader.levels(feature), reader.summary.record
    rank = np.full(len(levels), np.inf)
    for order in record.level_orders if record else ():
        if order.feature == feature:
            rank[list(order.levels)] = np.arange(len(order.levels))
            return rank
    texts = [str(level).strip().lower() for level in levels if level is not None]
    for names in map(str.split, _CALENDARS):
        if None not in (places := [_place_in(names, text) for text in texts]):
            rank[: len(texts)] = places
            return rank
    if all(matches := [_LEADING_NUMBER.match(text) for text in texts]):
        # "<20" comes just before "20-29".
        rank[: len(texts)] = [
            np.nextafter(float(m[2]), -np.inf if m[1] else np.inf) for m in matches if m
        ]
        return rank
    return None


def _place_in(names: list[str], text: str) -> int | None:
    """Return the position of the name that a text spells, in three letters or more."""
    short = text.rstrip(".")
    return next(
        (k for k, name in enumerate(names) if len(short) > 2 and name.startswith(short)), None
    )

"""Recognises identifiers: columns that only tell rows apart, which a model must not use.

The encoding, the Dask fit and the command share these rules.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from .._typing import Floats
from .spelling import name_key

# The one level of an identifier that is often blank.
FILLED_IN = "filled in"

# A column is an identifier when this share of its filled rows have a value to themselves.
_OWN_VALUE_SHARE = 0.9
FEWEST_ROWS = 6
# Row numbers keep at least this share of their range after a filter or a split.
_DENSE_SHARE = 0.25

_ID_NAMES = {"id", "#", "no.", "rowid", "row_id", "rownumber", "unnamed: 0", "编号", "序号"}
# These alone make an id of what follows them: paid, valid and loan_number are not ids.
_PARTIES = (
    "cust(?:omer)?|client|user|patient|u?subj(?:ect)?|member|acc(?:oun)?t|person|employee|student"
)
_ID_NAME = re.compile(
    r"(?:[-_ .](?i:u?u?id)|[a-z]I[Dd]|(?:[编序学账卡工]|客户)号|[^\x00-\x7f](?i:id))$"
    rf"|(?i:^(?:(?:{_PARTIES})[-_ .]?(?:id|no\.?|nb?r|number|key)|id[-_ .]?(?:{_PARTIES})e?)$)"
)
_COUNTER_NAME = re.compile(
    r"n|idx|index|obs|case|record|serial|row(?:[-_ .]?(?:names?|num|index))?"
    r"|(?:(?:row|case|record|serial|s[lr]?|lfd)[-_ .]*)?(?:no|nr|num|number)\.?"
)


def identifier_use(counts: Sequence[float], n_blank: float) -> Literal["none", "presence"] | None:
    """Return how to use an identifier, or None if the column is not one.

    ``counts`` says how often each value occurs. The result is "presence" if the column is blank
    often enough for that to be a feature, and else "none".
    """
    if counts.count(1.0) < max(FEWEST_ROWS, _OWN_VALUE_SHARE * sum(counts)):
        return None
    return "presence" if n_blank >= FEWEST_ROWS else "none"


def are_all_distinct(numbers: np.ndarray) -> bool:
    """Return whether these are integers, enough to judge by, and all different."""
    if numbers.dtype.kind not in "iu" or len(numbers) < FEWEST_ROWS:
        return False
    ordered = np.sort(numbers)
    return bool((ordered[1:] != ordered[:-1]).all())


def is_named_id(name: str) -> bool:
    """Return whether the name alone, such as "id", says that the column is an identifier."""
    return name_key(name) in _ID_NAMES


def is_named_code(name: str) -> bool:
    """Return whether the name is like customer_id: an id if its values differ, else levels."""
    return _ID_NAME.search(name.strip()) is not None


@lru_cache(maxsize=4096)  # every fit calls this for every column
def may_label_rows(name: str) -> bool:
    """Return whether the name allows that a numeric column is an id or a row number.

    The values alone cannot show that, since days and steps count up as well.
    """
    return is_named_id(name) or is_named_code(name) or bool(_COUNTER_NAME.fullmatch(name_key(name)))


def are_row_labels(name: str, distinct: Floats) -> bool:
    """Return whether a column of distinct whole numbers labels the rows, and is no quantity."""
    if is_named_id(name) or is_named_code(name):
        return True
    return may_label_rows(name) and len(distinct) > _DENSE_SHARE * (distinct.max() - distinct.min())

"""Decides when two texts are the same name or level, and when a text means a missing value.

Stored models rely on these rules and the exports repeat them, so a change needs a new version of
the file format.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

SPACES = " \t\n\r\xa0\u2009\u202f\u3000"

COMMON_MISSING = frozenset(
    ["", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "缺失"]
)
# pandas.read_csv makes NaN of exactly these, so each must be scored as NaN is.
NULLS = frozenset(
    [
        *["", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"],
        *["NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"],
    ]
)
# Whatever their padding and case, these are missing unless they are a level.
MISSING = COMMON_MISSING | {word.lower() for word in NULLS - {"None"}}
# These can be real levels, but not numbers.
MISSING_NUMBER = MISSING | {
    *["-", "--", "–", "—", ".", "none", "nil", "missing", "nat"],
    *["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"],
}
BOOLEANS = {"false": False, "true": True}

_SPACE_RUN = re.compile(f"[{SPACES}]+")
_WHOLE = re.compile(r"(-?[0-9]+)(?:\.0)?")
_DAY = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?: 00:00:00)?")


def decoded(value: Any) -> Any:
    """Return bytes, which SAS and ARFF readers give, as text. Other values are unchanged."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise ValueError(
            f"the bytes {value!r} are not UTF-8; decode them first, as with .str.decode('cp1252')"
        ) from None


def squeeze(text: str) -> str:
    """Return the text without padding, and with single plain spaces."""
    return _SPACE_RUN.sub(" ", text).strip(" ")


def fold(text: str) -> str:
    """Return the text squeezed and in lower case, letter by letter, as any SQL engine can do."""
    text = squeeze(text)
    return text.lower() if text.isascii() else "".join(map(_lower, text))


def _lower(letter: str) -> str:
    lower = letter.lower()
    return lower if lower.upper() == letter else letter


def capitals(text: str) -> dict[str, str]:
    """Return a dict from each capital that folds to a letter of the text, to that letter."""
    pairs = ((letter.upper(), letter) for letter in sorted(set(text)))
    return {upper: letter for upper, letter in pairs if upper != letter == _lower(upper[:1])}


def without_point(text: str) -> str:
    """Return "12" for "12.0", as some programs write it. Other text is unchanged."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def other_spellings(text: str) -> Iterator[str]:
    """Yield the ways in which other programs write the same value, beyond letter case."""
    if not text.isascii():
        yield from (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
        yield text.upper()  # ß is SS
    elif whole := _WHOLE.fullmatch(text):
        yield from (whole[1], f"{whole[1]}.0")
    elif day := _DAY.fullmatch(text):
        yield from (day[1], f"{day[1]} 00:00:00", f"{day[1]}T00:00:00")


def tidy(text: str) -> str:
    """Return a name or heading without any kind of padding, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def name_key(name: str) -> str:
    """Return the form in which column names are compared.

    A leading question mark is dropped, since it is what a conversion makes of a byte-order mark.
    """
    return tidy(name).lstrip("?\ufeff").casefold()

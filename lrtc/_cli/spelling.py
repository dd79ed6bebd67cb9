"""When two pieces of text are the same name or level, and when one means nothing."""

from __future__ import annotations

import re
import unicodedata

MISSING = frozenset(
    ["", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", "缺失"]
)
# These can be real levels, but not numbers.
MISSING_NUMBER = MISSING | {
    *["-", "--", "–", "—", ".", "none", "nil", "missing", "nat", "-nan"],
    *["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"],
}

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")


def tidy(text: str) -> str:
    """Without padding, with plain single spaces, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def name_key(name: str) -> str:
    """A leading question mark is what remains of a byte-order mark after a conversion."""
    return tidy(name).lstrip("?\ufeff").casefold()


def level_key(level: object) -> str:
    """Equal for 'Yes' and 'yes ', and for 12 and '12.0', but not for '007' and '7'."""
    text = tidy(str(level)).casefold()
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text

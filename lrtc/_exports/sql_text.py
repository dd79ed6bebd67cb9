"""The steps of ``_spelling`` and ``_numbers`` in each engine's own functions."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._data.numbers import GAPS, MINUS, OTHER_MARK, NumberReader
from .._data.spelling import SPACES, capitals
from .shared import escaped
from .sql_dialects import Dialect

Body = Callable[[str], str]

# SQLite's parser holds only so many open calls.
_CALLS_PER_STEP = 10
# Digits (9) around a thousands mark ({}) that are not in threes, or follow the decimal mark (M).
_BAD_GROUPS = ("*9{}9x*", "*9{}99x*", "*9{}9999*", "*9999{}9*", "*x0{}9*", "*M*{}9*")


class Text:
    """For the engines that have regular expressions."""

    def __init__(self, dialect: Dialect) -> None:
        self._engine, self._quote = dialect.engine, dialect.value

    def squeezed(self, text: str, keys: Collection[str], body: Body) -> str:
        """``body`` of the squeezed text, which will be compared with ``keys``."""
        return body(self._squeeze(text))

    def folded(self, text: str, keys: Collection[str], body: Body) -> str:
        """LOWER would follow the engine's own tables and locale."""
        letters = capitals("".join(keys))
        upper, lower = self._quote("".join(letters)), self._quote("".join(letters.values()))
        squeezed = self._squeeze(text)
        return body(f"TRANSLATE({squeezed}, {upper}, {lower})" if letters else squeezed)

    def _squeeze(self, text: str) -> str:
        run = self._quote(f"[{escaped(SPACES, self._engine.code_point)}]+")
        return f"TRIM(BOTH ' ' FROM {self._engine.replace_all.format(text, run)})"

    def is_among(self, text: str, words: Collection[str]) -> str:
        """With escapes, the query runs in a database of any encoding."""
        return self._matches(text, "|".join(escaped(x, self._engine.code_point) for x in words))

    def is_number(self, text: str, reader: NumberReader) -> str:
        return self._matches(text, reader.pattern)

    def _matches(self, text: str, pattern: str) -> str:
        return self._engine.matches.format(text, self._quote(f"^(?:{pattern})$"))

    def bare_number(self, text: str, reader: NumberReader) -> str:
        """With a point for the mark, and no other signs."""
        swaps = {sign: "-" if sign == MINUS else "" for sign in reader.signs}
        return self._replace(text, swaps | ({",": "."} if reader.style.mark == "," else {}))

    def _replace(self, text: str, swaps: dict[str, str]) -> str:
        for old, new in swaps.items():
            text = f"REPLACE({text}, {self._quote(old)}, {self._quote(new)})"
        return text


class SqliteText(Text):
    """It has neither regular expressions nor TRANSLATE, and its LOWER knows only ASCII."""

    def squeezed(self, text: str, keys: Collection[str], body: Body) -> str:
        return _in_steps(self._squeezing(text, keys), body)

    def folded(self, text: str, keys: Collection[str], body: Body) -> str:
        first, *steps = self._squeezing(text, keys)
        swaps = [pair for pair in capitals("".join(keys)).items() if not pair[0].isascii()]
        for start in range(0, len(swaps), _CALLS_PER_STEP):
            steps.append(self._replace("t", dict(swaps[start : start + _CALLS_PER_STEP])))
        return _in_steps([f"LOWER({first})", *steps], body)

    def _squeezing(self, text: str, keys: Collection[str]) -> list[str]:
        steps = [f"TRIM({text}, {_characters(SPACES)})"]
        if any(" " in key for key in keys):
            spaced = "t"
            for space in SPACES.strip(" "):
                spaced = f"REPLACE({spaced}, {_characters(space)}, ' ')"
            # Each space gets a tab after it, so that a run can lose all spaces but its first.
            marked = f"REPLACE({spaced}, ' ', ' ' || CHAR(9))"
            steps.append(f"REPLACE(REPLACE({marked}, CHAR(9) || ' ', ''), CHAR(9), '')")
        return steps

    def is_among(self, text: str, words: Collection[str]) -> str:
        return f"{text} IN ({', '.join(map(self._quote, words))})"

    def is_number(self, text: str, reader: NumberReader) -> str:
        """Compared with a number, text is converted only if all of it is one."""
        bare, mark = self.bare_number(text, reader), reader.style.mark
        test = f"CAST({bare} AS NUMERIC) = {bare}"
        groupers = "".join(sign for sign in reader.signs if sign in OTHER_MARK[mark] + GAPS)
        for shape in _BAD_GROUPS if groupers else ():
            glob = shape.translate(str.maketrans({"9": "[0-9]", "x": "[^0-9]", "M": mark or "."}))
            glob = self._quote(glob.format(f"[{groupers}]"))
            test += f" AND '_' || {text} || '_' NOT GLOB {glob}"
        return test


def _characters(text: str) -> str:
    return f"CHAR({', '.join(str(ord(each)) for each in text)})"


def _in_steps(steps: list[str], body: Body) -> str:
    """Each step reads the one before it as ``t``."""
    sources = ["", *(f" FROM cell{count}" for count in range(len(steps)))]
    named = (f"cell{k}(t) AS (SELECT {step}{sources[k]})" for k, step in enumerate(steps))
    return f"(WITH {', '.join(named)}\n      SELECT {body('t')}{sources[-1]})"

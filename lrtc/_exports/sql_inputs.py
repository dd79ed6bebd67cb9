"""Writes a model's encoding in SQL: from a raw column to a number or a level's code.

It must read cells as ``_data`` does. The column's type is not known when the query is written, so
the expressions handle both text and numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from .._data.bins import Bins
from .._data.encoding import Encoding
from .._data.levels import ExactLevels
from .._data.numbers import GAPS, OTHER_MARK, NumberReader
from .._data.spelling import BOOLEANS, SPACES, capitals
from .shared import (
    NO_EXPOSURE,
    NO_LEVEL,
    NO_NUMBER,
    NO_PERCENT,
    NO_THOUSANDS,
    NO_VALUE,
    escaped,
    level_kind,
    number_words,
    refusal,
    sign_replacements,
)
from .sql_dialects import SqlDialect

# Stands for NULL, among levels that are numbers.
_NULL = -NO_LEVEL

Body = Callable[[str], str]

# SQLite's parser holds only so many open calls.
_CALLS_PER_STEP = 10
# Digits (9) around a thousands mark ({}) that are not in threes, or follow the decimal mark (M).
_BAD_GROUPS = ("*9{}9x*", "*9{}99x*", "*9{}9999*", "*9999{}9*", "*x0{}9*", "*M*{}9*")


class SqlInput:
    """Writes the expression that reads one feature from ``column``."""

    def __init__(self, encoding: Encoding, feature: int, column: str, dialect: SqlDialect) -> None:
        self._encoding, self._feature, self._column = encoding, feature, column
        self._dialect, self._engine = dialect, dialect.engine
        self._functions = (SqliteText if dialect.name == "sqlite" else SqlText)(dialect)
        self._text = dialect.engine.text.format(column)
        self._is_text = dialect.engine.is_text.format(column)

    def number(self, may_be_boolean: bool) -> str:
        """Read a numeric feature as a double, which is NULL if it is missing."""
        reader = self._encoding.number_reader(self._feature)
        return self._read_number(reader, may_be_boolean, self._refuse(NO_NUMBER))

    def code(self) -> str:
        """Read a categorical or binned feature as its level's code, which is -1 if it is unseen."""
        if bins := self._encoding.bins.get(self._feature):
            return self._code_of_bin(bins)
        matcher = self._encoding.matchers[self._feature]
        level_kind(self._encoding, self._feature)  # refuses what no column can hold
        return self._code_of_number(matcher) if matcher.are_numbers else self._code_of_text(matcher)

    def _refuse(self, problem: str) -> str:
        """Write an expression that stops the query with a message.

        The message quotes the cell, so that a planner cannot evaluate it early.
        """
        message = self._dialect.value(refusal(self._encoding, self._feature, problem) + ": ")
        return self._engine.refuse.format(f"{message} || {self._text}")

    def _read_number(
        self, reader: NumberReader, may_be_boolean: bool, otherwise: str, bins: Bins | None = None
    ) -> str:
        """Read the column as a number, or with ``bins`` as the code of its bin.

        ``otherwise`` is the result for a text that is no number. Bins are applied inside the
        parsing, so that a text is checked only once.
        """
        keys = number_words(reader)
        body = partial(self._parse, reader, otherwise, bins)
        parsed = self._functions.folded(self._text, keys, body)
        typed = self._without_missing(reader, self._dialect.as_number(self._column, may_be_boolean))
        if reader.takes_no_fractions:
            refuse = self._refuse(NO_THOUSANDS)
            typed = f"CASE WHEN {typed} <> ROUND({typed}) THEN {refuse} ELSE {typed} END"
        typed = self._cut(self._bare(reader, typed), bins)
        return f"CASE WHEN {self._is_text} THEN {parsed}\n    ELSE {typed} END"

    def _parse(self, reader: NumberReader, otherwise: str, bins: Bins | None, text: str) -> str:
        """Parse lower-case text as a number, a boolean or a word for a missing value."""
        functions = self._functions
        number = self._dialect.as_number(functions.bare_number(text, reader), False)
        value = self._bare(reader, self._without_missing(reader, number))
        if "%" in reader.signs:
            share = self._without_missing(reader, f"{number} / {self._dialect.double(100.0)}")
            value = f"CASE WHEN {text} LIKE '%!%' ESCAPE '!' THEN {share} ELSE {value} END"
        is_missing = functions.is_among(f"COALESCE({text}, '')", sorted(reader.words))
        flags = {word: int(bins.cut(flag) if bins else flag) for word, flag in BOOLEANS.items()}
        return (
            f"CASE\n      WHEN {is_missing} THEN {bins.missing if bins else 'NULL'}"
            f"\n      WHEN {functions.is_number(text, reader)} THEN {self._cut(value, bins)}"
            f"\n      ELSE {self._look_up(text, flags, otherwise)} END"
        )

    def _cut(self, number: str, bins: Bins | None) -> str:
        """Turn a number into the code of its bin, if there are ``bins``.

        In either case, the float32 form of a threshold or special value is read as that number.
        """
        exact = partial(self._dialect.double, exact=True)
        twins = self._encoding.twins.get(self._feature, {})
        if bins is None:
            whens = "".join(f" WHEN {exact(twin)} THEN {exact(x)}" for twin, x in twins.items())
            return f"CASE {number}{whens} ELSE {number} END" if twins else number
        edges, special = (list(map(exact, each.tolist())) for each in (bins.edges, bins.special))
        tests = [(f"= {exact(twin)}", int(bins.cut(x))) for twin, x in twins.items()]
        tests += [(f"= {value}", code) for code, value in enumerate(special, bins.n_intervals)]
        tests += [(f"<= {edge}", code) for code, edge in enumerate(edges)]
        tests.append(("IS NOT NULL", len(bins.edges)))
        whens = "".join(f"\n        WHEN {number} {test} THEN {code}" for test, code in tests)
        return f"CASE{whens}\n        ELSE {bins.missing} END"

    def _without_missing(self, reader: NumberReader, number: str) -> str:
        """Replace the numbers that stand for a missing value with NULL."""
        if not reader.missing_numbers:
            return number
        codes = ", ".join(map(self._dialect.value, reader.missing_numbers))
        return f"CASE WHEN {number} IN ({codes}) THEN NULL ELSE {number} END"

    def _bare(self, reader: NumberReader, number: str) -> str:
        """Refuse a number without a % that is too large to be a fraction, in a column of
        percentages.
        """
        if not reader.style.fraction_limit:
            return number
        limit = self._dialect.double(reader.style.fraction_limit)
        refuse = self._refuse(NO_PERCENT)
        return f"CASE WHEN ABS({number}) > {limit} THEN {refuse} ELSE {number} END"

    def _code_of_bin(self, bins: Bins) -> str:
        reader = self._encoding.number_reader(self._feature)
        may_be_boolean = bool(((bins.edges >= 0) & (bins.edges < 1)).all())
        return self._read_number(reader, may_be_boolean, self._refuse(NO_NUMBER), bins)

    def _code_of_number(self, matcher: ExactLevels) -> str:
        double, reader = self._dialect.double, self._encoding.number_reader(self._feature)
        number = self._read_number(reader, set(matcher.known) <= {0, 1}, double(NO_LEVEL))
        key = f"COALESCE({number}, {self._dialect.value(_NULL)})"
        return self._look_up(key, matcher.by_number | {_NULL: matcher.missing}, "-1")

    def _code_of_text(self, matcher: ExactLevels) -> str:
        """Match a text to a level: exactly, then without padding, and then in any case.

        Only a cell that fails one step pays for the next.
        """
        functions, code = self._functions, str(matcher.other)
        if matcher.folded:
            code = functions.folded(self._text, matcher.folded, partial(self._loosely, matcher))
        if matcher.squeezed:
            by_case = partial(self._look_up, table=matcher.squeezed, otherwise="NULL")
            code = f"COALESCE({functions.squeezed(self._text, matcher.squeezed, by_case)}, {code})"
        code = self._look_up(self._text, matcher.exact, f"\n    {code}")
        if matcher.needs_text:
            refuse = self._refuse("is not text, which alone tells its levels apart")
            code = f"CASE WHEN {self._is_text} THEN {code} ELSE {refuse} END"
        return f"CASE WHEN {self._column} IS NULL THEN {matcher.null} ELSE {code} END"

    def _loosely(self, matcher: ExactLevels, text: str) -> str:
        """Match lower-case text to a level, or to a word for a missing value."""
        rest = str(matcher.other)
        words = [key for key, code in matcher.folded.items() if code == matcher.missing]
        if words and matcher.missing != matcher.other:
            is_missing = self._functions.is_among(text, words)
            rest = f"CASE WHEN {is_missing} THEN {matcher.missing} ELSE {rest} END"
        levels = {key: code for key, code in matcher.folded.items() if code != matcher.missing}
        return self._look_up(text, levels, rest)

    def _look_up(self, key: str, table: Mapping[Any, int], otherwise: str) -> str:
        whens = "".join(f" WHEN {self._dialect.value(x)} THEN {code}" for x, code in table.items())
        return f"CASE {key}{whens} ELSE {otherwise} END" if table else otherwise


def addend(encoding: Encoding, feature: int, dialect: SqlDialect) -> str:
    """Write what an exposure or an offset, read into its column ``xj``, adds to the score."""
    value, role = f"x{feature}", encoding.offsets.roles[feature]
    # As in ``SqlInput``, the message quotes the cell so that it is not evaluated early.
    cell = f"COALESCE({dialect.engine.text.format(value)}, 'NULL')"
    message = dialect.value(refusal(encoding, feature, NO_VALUE[role]) + ": ")
    refuse = dialect.engine.refuse.format(f"{message} || {cell}")
    if role == "offset":
        return f"CASE WHEN {value} IS NULL THEN {refuse} ELSE {value} END"
    return (
        f"CASE WHEN {value} > 0 THEN LN({value}) "
        f"WHEN {value} = 0 THEN {dialect.double(NO_EXPOSURE)} ELSE {refuse} END"
    )


class SqlText:
    """Writes operations on text, for the databases that have regular expressions."""

    def __init__(self, dialect: SqlDialect) -> None:
        self._engine, self._quote = dialect.engine, dialect.value

    def squeezed(self, text: str, keys: Collection[str], body: Body) -> str:
        """Apply ``body`` to the text without outer spaces, and with one space for each inner run.

        The result will be compared with ``keys``.
        """
        return body(self._squeeze(text))

    def folded(self, text: str, keys: Collection[str], body: Body) -> str:
        """Apply ``body`` to the squeezed text in lower case.

        LOWER is avoided, because it would follow the database's own tables and locale.
        """
        letters = capitals("".join(keys))
        upper, lower = self._quote("".join(letters)), self._quote("".join(letters.values()))
        squeezed = self._squeeze(text)
        return body(f"TRANSLATE({squeezed}, {upper}, {lower})" if letters else squeezed)

    def _squeeze(self, text: str) -> str:
        run = self._quote(f"[{escaped(SPACES, self._engine.code_point)}]+")
        return f"TRIM(BOTH ' ' FROM {self._engine.replace_all.format(text, run)})"

    def is_among(self, text: str, words: Collection[str]) -> str:
        """Test whether the text is one of the words.

        They are escaped, so that the query runs in a database of any encoding.
        """
        return self._matches(text, "|".join(escaped(x, self._engine.code_point) for x in words))

    def is_number(self, text: str, reader: NumberReader) -> str:
        return self._matches(text, reader.pattern)

    def _matches(self, text: str, pattern: str) -> str:
        return self._engine.matches.format(text, self._quote(f"^(?:{pattern})$"))

    def bare_number(self, text: str, reader: NumberReader) -> str:
        """Rewrite a number's text with a decimal point and no other signs."""
        return self._replace(text, sign_replacements(reader))

    def _replace(self, text: str, swaps: dict[str, str]) -> str:
        for old, new in swaps.items():
            text = f"REPLACE({text}, {self._quote(old)}, {self._quote(new)})"
        return text


class SqliteText(SqlText):
    """Writes the same operations for SQLite.

    It has neither regular expressions nor TRANSLATE, and its LOWER knows only ASCII.
    """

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
        """Test whether the text is a number.

        SQLite converts a text for a comparison only if all of it is one.
        """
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
    """Apply ``body`` to the result of a chain of expressions, each of which reads the one before it
    as ``t``.
    """
    sources = ["", *(f" FROM cell{count}" for count in range(len(steps)))]
    named = (f"cell{k}(t) AS (SELECT {step}{sources[k]})" for k, step in enumerate(steps))
    return f"(WITH {', '.join(named)}\n      SELECT {body('t')}{sources[-1]})"

"""A model's encoding as SQL: from a raw column to a number or a level's code."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from .._data.bins import Bins
from .._data.encoding import Encoding
from .._data.levels import ExactLevels
from .._data.numbers import NumberReader
from .._data.spelling import BOOLEANS
from .shared import NO_NUMBER, NO_PERCENT, NO_THOUSANDS, level_kind, refusal
from .sql_dialects import Dialect
from .sql_text import SqliteText, Text

# Stand-ins, among levels that are numbers, which no such level is near.
_NULL, _OTHER = -(2.0**60), 2.0**60


class Input:
    def __init__(self, encoding: Encoding, feature: int, column: str, dialect: Dialect) -> None:
        self._encoding, self._feature, self._column = encoding, feature, column
        self._dialect, self._engine = dialect, dialect.engine
        self._functions = (SqliteText if dialect.name == "sqlite" else Text)(dialect)
        self._text = dialect.engine.text.format(column)
        self._is_text = dialect.engine.is_text.format(column)

    def number(self, may_be_boolean: bool) -> str:
        """A double, NULL if it is missing."""
        reader = self._encoding.number_reader(self._feature)
        return self._read_number(reader, may_be_boolean, self._refuse(NO_NUMBER))

    def code(self) -> str:
        """A level's code, -1 if it is unseen."""
        if bins := self._encoding.bins.get(self._feature):
            return self._code_of_bin(bins)
        matcher = self._encoding.matchers[self._feature]
        level_kind(self._encoding, self._feature)  # refuses what no column can hold
        return self._code_of_number(matcher) if matcher.are_numbers else self._code_of_text(matcher)

    def _refuse(self, problem: str) -> str:
        """Stops the query. The cell is in the message, so no planner can raise it early."""
        message = self._dialect.value(refusal(self._encoding, self._feature, problem) + ": ")
        return self._engine.refuse.format(f"{message} || {self._text}")

    def _read_number(
        self, reader: NumberReader, may_be_boolean: bool, otherwise: str, bins: Bins | None = None
    ) -> str:
        """With ``bins``, the number's code. It is cut late, so that a text is checked only once."""
        keys = [*reader.words, *BOOLEANS, "e" + reader.signs]
        body = partial(self._parse, reader, otherwise, bins)
        parsed = self._functions.folded(self._text, keys, body)
        typed = self._without_missing(reader, self._dialect.as_number(self._column, may_be_boolean))
        if reader.takes_no_fractions:
            refuse = self._refuse(NO_THOUSANDS)
            typed = f"CASE WHEN {typed} <> ROUND({typed}) THEN {refuse} ELSE {typed} END"
        typed = self._cut(self._bare(reader, typed), bins)
        return f"CASE WHEN {self._is_text} THEN {parsed}\n    ELSE {typed} END"

    def _parse(self, reader: NumberReader, otherwise: str, bins: Bins | None, text: str) -> str:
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
        """A twin is read as its number. NULL passes no test."""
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
        if not reader.missing_numbers:
            return number
        codes = ", ".join(map(self._dialect.value, reader.missing_numbers))
        return f"CASE WHEN {number} IN ({codes}) THEN NULL ELSE {number} END"

    def _bare(self, reader: NumberReader, number: str) -> str:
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
        number = self._read_number(reader, set(matcher.known) <= {0, 1}, double(_OTHER))
        key = f"COALESCE({number}, {self._dialect.value(_NULL)})"
        return self._look_up(key, matcher.by_number | {_NULL: matcher.missing}, "-1")

    def _code_of_text(self, matcher: ExactLevels) -> str:
        """Only a cell that is no level as it stands pays for the later steps."""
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

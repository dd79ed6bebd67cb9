"""Writes a model's encoding in PMML: from a raw column to a number or a level's code.

It must read cells as ``_data`` does. Each step is a derived field.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from urllib.parse import quote
from xml.etree.ElementTree import Element

from .._data.bins import Bins
from .._data.encoding import Encoding
from .._data.levels import UNSEEN, ExactLevels
from .._data.numbers import NumberReader
from .._data.spelling import BOOLEANS, SPACES, capitals
from .pmml_elements import (
    NOT_XML,
    Expression,
    Transformations,
    apply,
    element,
    filled,
    look_up,
    ref,
    typed,
)
from .shared import (
    NO_EXPOSURE,
    NO_LEVEL,
    NO_NUMBER,
    NO_PERCENT,
    NO_THOUSANDS,
    NO_VALUE,
    checked_text,
    escaped,
    level_kind,
    number_words,
    refusal,
    sign_replacements,
)

# Parsers limit how deeply elements nest.
_CALLS_PER_FIELD = 16

_Swaps = list[tuple[str, str]]  # regular expressions, and what replaces each


class PmmlInput:
    """Declares one column, and adds the fields that read it.

    A column that may hold booleans is read as text, because PMML4S would take booleans in a field
    of doubles for missing.
    """

    def __init__(
        self, encoding: Encoding, feature: int, may_be_boolean: bool, fields: Transformations
    ) -> None:
        self._encoding, self._feature, self._fields = encoding, feature, fields
        self._column, self._label = encoding.columns[feature], encoding.labels[feature]
        self._matcher = matcher = encoding.matchers.get(feature)
        self._text = PmmlText(fields, self._label)
        if matcher is None:
            self._is_text = may_be_boolean
        else:
            self._is_text = not matcher.are_numbers or set(matcher.known) <= {0, 1}
        self._is_text |= encoding.style(feature).is_text

    def declaration(self) -> Element:
        if self._is_text:
            return element("DataField", name=self._column, **typed("string"))
        gap = element("Value", value="NaN", property="missing")
        return element("DataField", gap, name=self._column, **typed("double"))

    def read(self) -> str:
        """Return the field of the feature's number, which may be missing, or of its code, which
        never is.
        """
        matcher, bins = self._matcher, self._encoding.bins.get(self._feature)
        if matcher is None:
            number = self._number(is_strict=True)
            if twins := self._encoding.twins.get(self._feature):
                found = self._add("twin", "double", look_up(number, twins, "double"))
                number = self._add("value", "double", filled(found, ref(number)))
            return number if bins is None else self._add("bin", "integer", self._cut(number, bins))
        level_kind(self._encoding, self._feature)  # refuses what no column can hold
        code = self._code_of_number(matcher) if matcher.are_numbers else self._code_of_text(matcher)
        return self._add("level", "integer", code)

    def addend(self) -> str:
        """Return the field of what an exposure or an offset adds to the score."""
        role, number = self._encoding.offsets.roles[self._feature], self._number(is_strict=True)
        if role == "offset":
            return self._unless(apply("isMissing", ref(number)), NO_VALUE[role], number)
        number = self._unless(apply("lessThan", filled(number, -1.0), 0.0), NO_VALUE[role], number)
        is_positive = apply("greaterThan", ref(number), 0.0)
        logarithm = apply("if", is_positive, apply("ln", ref(number)), NO_EXPOSURE)
        return self._add("log", "double", logarithm)

    def _add(self, role: str, kind: str, expression: Element) -> str:
        return self._fields.add(f"{role}({self._label})", kind, expression)

    def _number(self, is_strict: bool) -> str:
        """Read the column as a number.

        A text that is no number is refused if ``is_strict``, and else gives ``NO_LEVEL``.
        """
        reader = self._encoding.number_reader(self._feature)
        if self._is_text:
            return self._parse(is_strict)
        number = self._without(self._column, reader.missing_numbers)
        if reader.takes_no_fractions:
            whole = apply("floor", filled(number, 0.0))
            is_fraction = apply("greaterThan", filled(number, 0.0), whole)
            return self._unless(is_fraction, NO_THOUSANDS, number)
        return number

    def _parse(self, is_strict: bool) -> str:
        """Parse text as a number, a boolean or a word for a missing value."""
        reader = self._encoding.number_reader(self._feature)
        keys = number_words(reader)
        text = self._text.folded(self._text.squeezed(self._column), keys)
        otherwise: Expression = "Infinity" if is_strict else repr(NO_LEVEL)
        for word, flag in BOOLEANS.items():
            otherwise = apply("if", apply("equal", ref(text), word), str(int(flag)), otherwise)
        digits = apply("if", matches(text, reader.pattern), bare_number(text, reader), otherwise)
        value = ref(self._add("digits", "double", digits))
        if "%" in reader.signs:
            value = apply("/", value, apply("if", matches(text, ".*%"), 100.0, 1.0))
        is_filled = apply("not", is_one_of(text, sorted(reader.words)))
        number = self._add("number", "double", apply("if", is_filled, value))
        number = self._without(number, reader.missing_numbers)
        if is_strict:
            number = self._unless(_exceeds(number, sys.float_info.max), NO_NUMBER, number)
        if limit := reader.style.fraction_limit:
            is_bare = apply("not", matches(text, ".*%"))
            is_doubtful = apply("and", is_bare, _exceeds(number, float(limit)))
            number = self._unless(is_doubtful, NO_PERCENT, number)
        return number

    def _without(self, number: str, codes: list[float]) -> str:
        return self._add("filled", "double", other_than(number, codes)) if codes else number

    def _unless(self, is_bad: Element, problem: str, number: str) -> str:
        """Pass the number on, but stop with a message if the row ``is_bad``.

        PMML has no assertion. An engine stops at a text that is no boolean, and its error quotes
        the text.
        """
        message = refusal(self._encoding, self._feature, problem)
        verdict = apply("if", apply("not", is_bad), "true", default=message)
        is_good = self._add("readable", "boolean", verdict)
        return self._add("checked", "double", apply("if", ref(is_good), ref(number)))

    def _cut(self, number: str, bins: Bins) -> Element:
        """Turn a number into the code of its bin."""
        ends = enumerate(pairwise([None, *bins.edges.tolist(), None]))
        intervals = (element("DiscretizeBin", _interval(*each), binValue=k) for k, each in ends)
        code: Expression = 0
        if len(bins.edges):
            cut = element("Discretize", *intervals, field=number, dataType="integer")
            code = ref(self._add("interval", "integer", cut))
        if len(bins.special):
            special = {x: code for code, x in enumerate(bins.special.tolist(), bins.n_intervals)}
            code = self._found(number, special, code)
        return apply("if", apply("isMissing", ref(number)), bins.missing, code)

    def _code_of_number(self, matcher: ExactLevels) -> Element:
        number = self._number(is_strict=False)
        code = self._found(number, matcher.by_number, UNSEEN)
        return apply("if", apply("isMissing", ref(number)), matcher.missing, code)

    def _code_of_text(self, matcher: ExactLevels) -> Element:
        """Match a text to a level: exactly, then without padding, and then in any case."""
        code: Expression = matcher.other
        steps = [(self._column, matcher.exact)]
        if matcher.folded:
            squeezed = self._text.squeezed(self._column)
            folded = self._text.folded(squeezed, matcher.folded)
            steps += [(squeezed, matcher.squeezed), (folded, matcher.folded)]
        for text, table in reversed(steps):
            if table:
                code = self._found(*self._text.fit_for_xml(text, table), code)
        return apply("if", apply("isMissing", ref(self._column)), matcher.null, code)

    def _found(
        self, key: str, table: Mapping[str, int] | Mapping[float, int], otherwise: Expression
    ) -> Element:
        """Look the field ``key`` up in a table, and give ``otherwise`` if it is not there."""
        return filled(self._add("match", "integer", look_up(key, table)), otherwise)


def other_than(number: str, codes: list[float]) -> Element:
    """Return the number, or a missing value if it is one of the codes."""
    return apply("if", apply("isNotIn", filled(number, codes[0]), *codes), ref(number))


def _exceeds(number: str, limit: float) -> Element:
    return apply("greaterThan", apply("abs", filled(number, 0.0)), limit)


def _interval(low: float | None, high: float | None) -> Element:
    closure = "openOpen" if high is None else "openClosed"
    return element("Interval", closure=closure, leftMargin=low, rightMargin=high)


class PmmlText:
    """Derives fields from a column of text. A missing cell is taken as empty."""

    def __init__(self, fields: Transformations, label: str) -> None:
        self._fields, self._label = fields, label

    def squeezed(self, text: str) -> str:
        """Derive a text without outer spaces, and with one space for each inner run."""
        return self._swapped("squeezed", text, [(f"[{escaped(SPACES)}]+", " "), (r"\A | \z", "")])

    def folded(self, squeezed: str, keys: Iterable[str]) -> str:
        """Derive a text in lower case, to compare with ``keys``.

        PMML's own lowercase would follow the engine's locale.
        """
        return self._swapped("folded", squeezed, list(capitals("".join(keys)).items()))

    def fit_for_xml(self, text: str, table: Mapping[str, int]) -> tuple[str, Mapping[str, int]]:
        """Return the field and the table, both percent-encoded if XML cannot hold a character of
        some key.
        """
        try:
            keys = "".join(map(checked_text, table))
        except ValueError as error:
            raise ValueError(f"{error} It is a level of column {self._label!r}.") from None
        unfit = sorted(set(NOT_XML.findall(keys)))
        if not unfit:
            return text, table
        codes = {character: quote(character) for character in ("%", *unfit)}
        encoded = self._swapped("encoded", text, [(escaped(x), new) for x, new in codes.items()])
        translation = str.maketrans(codes)
        return encoded, {key.translate(translation): code for key, code in table.items()}

    def _swapped(self, role: str, text: str, swaps: _Swaps) -> str:
        """Apply replacements in order, spread over several fields if they are many."""
        for start in range(0, len(swaps), _CALLS_PER_FIELD):
            swapped = _replaced(filled(text, ""), swaps[start : start + _CALLS_PER_FIELD])
            text = self._fields.add(f"{role}({self._label})", "string", swapped)
        return text


def _replaced(text: Element, swaps: _Swaps) -> Element:
    for pattern, new in swaps:
        text = apply("replace", text, pattern, new)
    return text


def matches(text: str, pattern: str) -> Element:
    """Test whether the whole text matches a regular expression."""
    return apply("matches", ref(text), rf"\A(?:{pattern})\z")


def is_one_of(text: str, words: Collection[str]) -> Element:
    return matches(text, "|".join(map(escaped, words)))


def bare_number(text: str, reader: NumberReader) -> Element:
    """Rewrite a number's text with a decimal point and no other signs."""
    swaps = [(escaped(old), new) for old, new in sign_replacements(reader).items()]
    return _replaced(ref(text), swaps)

"""Writes a model's encoding in ONNX: from a raw column to a number or a level's code.

It must read cells as ``_data`` does. ONNX can neither trim text nor change its case, so regular
expressions match every spelling of a level instead.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from .._data.bins import Bins
from .._data.encoding import Encoding
from .._data.levels import ExactLevels
from .._data.numbers import MOST_GROUPS, NumberReader
from .._data.spelling import BOOLEANS, SPACES, capitals, fold
from .onnx_graph import Graph, tensor_of
from .shared import (
    NO_NUMBER,
    NO_PERCENT,
    NO_THOUSANDS,
    NO_VALUE,
    escaped,
    level_kind,
    refusal,
    sign_replacements,
)

_TYPES = {"text": TensorProto.STRING, "double": TensorProto.DOUBLE, "integer": TensorProto.INT64}

_SPACE = f"[{escaped(SPACES)}]"
# A runtime limits the memory of one expression.
_KEYS_AT_ONCE = 255
_CHARACTERS_AT_ONCE = 20_000


def input_type(encoding: Encoding, feature: int) -> int:
    """Return the ONNX type of a column: the one that a plain CSV reader gave it in training."""
    levels, style = encoding.unbinned.levels[feature], encoding.style(feature)
    is_identifier = encoding.conventions is not None and (levels == () or style.by_presence)
    kind = "double" if levels is None or is_identifier else level_kind(encoding, feature)
    return _TYPES["text" if style.is_text else kind]


class OnnxInput:
    """Adds the operators that read one feature. ``missing`` is the text that stands for a null."""

    def __init__(self, graph: Graph, encoding: Encoding, feature: int, missing: str) -> None:
        self._graph, self._apply = graph, graph.apply
        self._encoding, self._feature, self._missing = encoding, feature, missing
        self._reader, self._type = encoding.number_reader(feature), input_type(encoding, feature)

    def read(self, values: str) -> str:
        """Turn a raw column into doubles: numbers or level codes, with NaN for a missing number or
        an unseen level.
        """
        apply, matcher = self._apply, self._encoding.matchers.get(self._feature)
        if matcher is None:
            numbers = self._without_twins(self._numbers(values, is_strict=True))
            bins = self._encoding.bins
            return self._cut(numbers, bins[self._feature]) if self._feature in bins else numbers
        if self._type == TensorProto.INT64:
            code = self._code_of_integer(values, matcher)
        elif self._type == TensorProto.DOUBLE or matcher.are_numbers:
            numbers = self._numbers(values, is_strict=False)
            code = self._encode(numbers, matcher.by_number or {np.inf: -1}, matcher.other)
            code = apply("Where", apply("IsNaN", numbers), matcher.missing, code)
        else:
            code = self._code_of_text(values, matcher)
        number = apply("Cast", code, to=TensorProto.DOUBLE)
        return apply("Where", apply("Less", code, 0), np.nan, number)

    def addend(self, values: str) -> str:
        """Turn the raw column of an exposure or an offset into what it adds to the score."""
        apply, role = self._apply, self._encoding.offsets.roles[self._feature]
        numbers = self._numbers(values, is_strict=True)
        # The logarithm of a negative number is NaN, and that of 0 is minus infinity.
        addends = apply("Log", numbers) if role == "exposure" else numbers
        return self._unless(apply("IsNaN", addends), NO_VALUE[role], addends)

    def _without_twins(self, numbers: str) -> str:
        """Replace the float32 form of a threshold or special value with that number."""
        apply, twins = self._apply, self._encoding.twins.get(self._feature)
        if not twins:
            return numbers
        place = self._encode(numbers, {twin: k for k, twin in enumerate(twins)}, -1)
        return apply(
            "Where", apply("Less", place, 0), numbers, apply("Gather", list(twins.values()), place)
        )

    def _cut(self, numbers: str, bins: Bins) -> str:
        """Turn numbers into the codes of their bins."""
        apply, below = self._apply, np.append(bins.edges, np.inf)  # never an empty tensor
        is_above = apply("Greater", apply("Unsqueeze", numbers, [1]), below)
        code = apply("ReduceSum", apply("Cast", is_above, to=TensorProto.DOUBLE), [1], keepdims=0)
        for level, value in enumerate(bins.special.tolist(), bins.n_intervals):
            code = apply("Where", apply("Equal", numbers, value), float(level), code)
        missing = float(bins.missing) if bins.has_missing else np.nan
        return apply("Where", apply("IsNaN", numbers), missing, code)

    def _numbers(self, values: str, is_strict: bool) -> str:
        """Read a column as numbers.

        A text that is no number stops the run if ``is_strict``, and else gives infinity, which
        matches no level.
        """
        apply = self._apply
        if self._type == TensorProto.STRING:
            return self._by_distinct(values, lambda texts: self._parse(texts, is_strict))
        numbers = self._without_missing(values)
        if self._reader.takes_no_fractions:
            is_fraction = apply("Greater", numbers, apply("Floor", numbers))
            return self._unless(is_fraction, NO_THOUSANDS, numbers)
        return numbers

    def _parse(self, texts: str, is_strict: bool) -> str:
        """Parse texts as numbers, booleans or words for a missing value."""
        graph, apply, reader = self._graph, self._apply, self._reader
        numbers, is_number, is_share = parse_numbers(graph, texts, reader)
        numbers = apply("Where", is_number, numbers, np.inf)
        for word, flag in BOOLEANS.items():
            numbers = apply("Where", is_among(graph, texts, [word]), float(flag), numbers)
        is_missing = is_among(graph, texts, sorted(reader.words | {fold(self._missing)}))
        numbers = self._without_missing(apply("Where", is_missing, np.nan, numbers))
        if is_strict:
            numbers = self._unless(apply("IsInf", numbers), NO_NUMBER, numbers)
        if reader.style.fraction_limit:
            is_large = apply("Greater", apply("Abs", numbers), reader.style.fraction_limit)
            is_doubtful = apply("And", is_large, apply("Not", is_share))
            numbers = self._unless(is_doubtful, NO_PERCENT, numbers)
        return numbers

    def _without_missing(self, numbers: str) -> str:
        """Replace the numbers that stand for a missing value with NaN."""
        for code in self._reader.missing_numbers:
            numbers = self._apply("Where", self._apply("Equal", numbers, code), np.nan, numbers)
        return numbers

    def _unless(self, is_bad: str, problem: str, numbers: str) -> str:
        """Pass the numbers on, but stop the run with a message if any row ``is_bad``.

        ONNX has no assertion. An index out of range stops a run, and the error quotes the node's
        name.
        """
        index = self._apply("Cast", is_bad, to=TensorProto.INT64)
        one = self._apply("Gather", [1.0], index)
        self._graph.nodes[-1].name = refusal(self._encoding, self._feature, problem)
        return self._apply("Mul", numbers, one)

    def _by_distinct(self, texts: str, read: Callable[[str], str]) -> str:
        """Apply ``read`` once to each distinct text.

        An extra text is added, because the string operators fail on an empty tensor.
        """
        apply = self._apply
        padded = apply("Concat", [self._missing], texts, axis=0)
        distinct, _, positions = self._graph.apply_all("Unique", 3, padded, sorted=0)
        return apply("Gather", read(distinct), apply("Slice", positions, [1], [2**63 - 1]))

    def _code_of_integer(self, values: str, matcher: ExactLevels) -> str:
        if matcher.missing >= 0:
            raise self._cannot(
                "its levels need 64-bit integers, which cannot be missing in ONNX. "
                "Fit on them as text."
            )
        return self._encode(values, {int(x): code for code, x in enumerate(matcher.known)}, -1)

    def _code_of_text(self, values: str, matcher: ExactLevels) -> str:
        """Match texts to levels: exactly, then without padding, and then in any case."""
        if self._missing in matcher.known:
            raise self._cannot(
                f"{self._missing!r} is one of its levels, so it cannot stand for a missing value. "
                "Pass another text as missing."
            )
        exact = matcher.exact | {self._missing: matcher.null}
        if not matcher.folded:
            return self._encode(values, exact, matcher.other)

        def read(texts: str) -> str:
            graph, apply, no_match = self._graph, self._apply, -2
            loose = look_up(graph, texts, matcher.folded, True, graph.constant(matcher.other))
            loose = look_up(graph, texts, matcher.squeezed, False, loose)
            code = self._encode(texts, exact, no_match)
            return apply("Where", apply("Equal", code, no_match), loose, code)

        return self._by_distinct(values, read)

    def _encode(self, values: str, table: Mapping[Any, int], otherwise: int) -> str:
        """Look values up in a table of integers."""
        return self._apply(
            "LabelEncoder",
            values,
            domain="ai.onnx.ml",
            keys_tensor=tensor_of(list(table)),
            values_tensor=tensor_of(list(table.values())),
            default_tensor=tensor_of([otherwise]),
        )

    def _cannot(self, reason: str) -> ValueError:
        return ValueError(
            f"Cannot export column {self._encoding.labels[self._feature]!r}: {reason}"
        )


def _spellings(keys: Collection[str], any_case: bool) -> str:
    """Write a regular expression for the texts that equal a key but for their spaces, or also their
    case.
    """
    letters = capitals("".join(keys)) if any_case else {}
    forms = {lower: f"[{upper}{lower}]" for upper, lower in letters.items()} | {" ": f"{_SPACE}+"}
    spelled = ("".join(forms.get(each) or escaped(each) for each in key) for key in keys)
    return f"{_SPACE}*(?:{'|'.join(spelled)}){_SPACE}*"


def is_among(graph: Graph, texts: str, keys: Collection[str], any_case: bool = True) -> str:
    """Mark the texts that are a spelling of one of the keys."""
    return graph.apply("RegexFullMatch", texts, pattern=_spellings(keys, any_case))


def look_up(graph: Graph, texts: str, table: Mapping[str, int], any_case: bool, rest: str) -> str:
    """Give each text the code of the key that it spells, or else its value in ``rest``.

    One regular expression finds each bit of the key's position, so few expressions serve many keys.
    """
    apply, entries = graph.apply, list(table.items())
    longest = max(map(len, table), default=0)
    size = int(np.clip(_CHARACTERS_AT_ONCE // (longest + 1), 1, _KEYS_AT_ONCE))
    for start in range(0, len(entries), size):
        keys, codes = zip(*entries[start : start + size], strict=True)
        bits = []
        for bit in (1 << shift for shift in range(len(keys).bit_length())):
            having = [key for place, key in enumerate(keys, 1) if place & bit]
            bits.append(apply("Where", is_among(graph, texts, having, any_case), bit, 0))
        place = reduce(partial(apply, "Add"), bits)
        rest = apply("Where", apply("Greater", place, 0), apply("Gather", [0, *codes], place), rest)
    return rest


def parse_numbers(graph: Graph, texts: str, reader: NumberReader) -> tuple[str, str, str]:
    """Parse texts as numbers.

    Returns the numbers, which texts are numbers at all, and which are percentages.
    """
    apply = graph.apply
    is_number = apply("RegexFullMatch", texts, pattern=f" *(?i:{reader.pattern}) *")
    bare = _replace(graph, apply("Where", is_number, texts, ["0"]), None, "", MOST_GROUPS + 3)
    for old, new in sign_replacements(reader).items():
        if old != " ":
            bare = _replace(graph, bare, old, new, MOST_GROUPS + 2)
    is_share = apply("RegexFullMatch", texts, pattern=".*% *")
    numbers = apply("Cast", bare, to=TensorProto.DOUBLE)
    return apply("Div", numbers, apply("Where", is_share, 100.0, 1.0)), is_number, is_share


def _replace(graph: Graph, texts: str, old: str | None, new: str, most_parts: int) -> str:
    """Replace ``old`` with ``new`` by splitting each text and joining it again.

    None stands for runs of spaces.
    """
    apply, most_parts = graph.apply, 2 if new else most_parts
    parts, counts = graph.apply_all("StringSplit", 2, texts, **({"delimiter": old} if old else {}))
    shape = apply("Concat", apply("Shape", texts), [most_parts], axis=0)
    parts = apply("Concat", parts, apply("Expand", [""], shape), axis=1)
    columns = [apply("Gather", parts, place, axis=1) for place in range(most_parts)]
    if new:
        columns.insert(1, apply("Where", apply("Greater", counts, 1), [new], [""]))
    return reduce(partial(apply, "StringConcat"), columns)

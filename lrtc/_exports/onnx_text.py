"""The steps of ``_spelling`` and ``_numbers`` as ONNX operators.

ONNX can neither trim nor replace text, so a regular expression takes in every spelling of a key.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from .._data.numbers import MINUS, MOST_GROUPS, NumberReader
from .._data.spelling import SPACES, capitals
from .onnx_graph import Graph
from .shared import escaped

_escaped = partial(escaped, code_point=r"\x{{{:x}}}")
_SPACE = f"[{_escaped(SPACES)}]"
# A runtime limits the memory of one expression.
_KEYS_AT_ONCE = 255
_CHARACTERS_AT_ONCE = 20_000


def _spellings(keys: Collection[str], any_case: bool) -> str:
    """Matches the texts that squeeze, or fold, to one of the keys."""
    letters = capitals("".join(keys)) if any_case else {}
    forms = {lower: f"[{upper}{lower}]" for upper, lower in letters.items()} | {" ": f"{_SPACE}+"}
    spelled = ("".join(forms.get(each) or _escaped(each) for each in key) for key in keys)
    return f"{_SPACE}*(?:{'|'.join(spelled)}){_SPACE}*"


def is_among(graph: Graph, texts: str, keys: Collection[str], any_case: bool = True) -> str:
    return graph.apply("RegexFullMatch", texts, pattern=_spellings(keys, any_case))


def look_up(graph: Graph, texts: str, table: Mapping[str, int], any_case: bool, rest: str) -> str:
    """Each text's code, or else its value in ``rest``. One expression finds each bit of a place."""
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
    """The numbers, which texts are numbers at all, and which are percentages."""
    apply = graph.apply
    is_number = apply("RegexFullMatch", texts, pattern=f" *(?i:{reader.pattern}) *")
    bare = _replace(graph, apply("Where", is_number, texts, ["0"]), None, "", MOST_GROUPS + 3)
    for sign in reader.signs.replace(" ", ""):
        bare = _replace(graph, bare, sign, "-" if sign == MINUS else "", MOST_GROUPS + 2)
    if reader.style.mark == ",":
        bare = _replace(graph, bare, ",", ".", 2)
    is_share = apply("RegexFullMatch", texts, pattern=".*% *")
    numbers = apply("Cast", bare, to=TensorProto.DOUBLE)
    return apply("Div", numbers, apply("Where", is_share, 100.0, 1.0)), is_number, is_share


def _replace(graph: Graph, texts: str, old: str | None, new: str, most_parts: int) -> str:
    """``old`` is None for runs of spaces."""
    apply, most_parts = graph.apply, 2 if new else most_parts
    parts, counts = graph.apply_all("StringSplit", 2, texts, **({"delimiter": old} if old else {}))
    shape = apply("Concat", apply("Shape", texts), [most_parts], axis=0)
    parts = apply("Concat", parts, apply("Expand", [""], shape), axis=1)
    columns = [apply("Gather", parts, place, axis=1) for place in range(most_parts)]
    if new:
        columns.insert(1, apply("Where", apply("Greater", counts, 1), [new], [""]))
    return reduce(partial(apply, "StringConcat"), columns)

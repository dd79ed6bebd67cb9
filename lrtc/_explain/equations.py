"""Terms and equations in words."""

from __future__ import annotations

import math

import numpy as np

from .._model.equations import Equation
from .._model.tree import MISSING, SLOPE, SPECIAL, Terms
from .._typing import Ints
from .ranges import bins_text
from .reader import Reader
from .wording import count, listing, number, signed


def term_name(reader: Reader, terms: Terms, term: int) -> str:
    feature, level = terms.feature[term], terms.level[term]
    name = reader.name(feature)
    if level == MISSING:
        return f"{name} is missing"
    if level == SPECIAL:
        return f"{name} = {number(terms.code[term], None)}"
    if bins := reader.encoding.bins.get(feature):
        return bins_text(name, bins, np.array([level]))
    if level != SLOPE:
        return f"{name} = {reader.level(feature, level)}"
    neighbours = terms.feature[max(term - 1, 0) : min(term + 2, terms.n_slopes)]
    if np.count_nonzero(neighbours == feature) == 1:
        return name  # its only slope, even if that stops short of a tail
    return slope_name(reader, terms, term)


def slope_name(reader: Reader, terms: Terms, term: int) -> str:
    """The name of a slope's feature, with the ends of its interval that are not open."""
    feature = terms.feature[term]
    name = reader.name(feature)
    start, stop = terms.start[term], terms.stop[term]
    first, last = (reader.knot(feature, end, stop - start) for end in (start, stop))
    if start == -math.inf:
        return name if stop == math.inf else f"{name} up to {last}"
    return f"{name} from {first}" + f" to {last}" * bool(stop < math.inf)


def shared_name(reader: Reader, terms: Terms, sharing: Ints, most: int | None = None) -> str:
    """The name of one term, or of levels that share a coefficient. It lists ``most`` of them."""
    if len(sharing) == 1:
        return term_name(reader, terms, sharing[0])
    feature, codes = terms.feature[sharing[0]], np.sort(terms.level[sharing])
    levels = listing((reader.level(feature, code) for code in codes[:most]), len(codes))
    return f"{reader.name(feature)} in {{{levels}}}"


def expression(reader: Reader, equation: Equation, i: int) -> str:
    """What coefficient ``i`` multiplies."""
    if i >= len(equation.low):
        return f"[{term_name(reader, equation.terms, equation.index[i])}]"
    feature = equation.terms.feature[equation.index[i]]
    text = clipped(reader, feature, equation.low[i], equation.high[i])
    return measured_from(text, equation.origin[i])


def clipped(reader: Reader, feature: int, low: float, high: float) -> str:
    if not np.isfinite([low, high]).any():
        return reader.name(feature)
    first, last = (reader.knot(feature, end, (high - low) or math.inf) for end in (low, high))
    return f"clip({reader.name(feature)}, {first}, {last})"


def measured_from(text: str, origin: float) -> str:
    if not origin:
        return text
    return f"({text} {'-' if origin > 0 else '+'} {number(abs(origin), None)})"


def formula(reader: Reader, equation: Equation, output: int, most: int | None) -> str:
    """The strongest terms on one line, without the intercept."""
    moving = equation.strongest(None, np.array([output]))
    parts = [
        f"{signed(equation.coef[output, i], reader.digits)} * {expression(reader, equation, i)}"
        for i in moving[:most]
    ]
    if len(parts) < len(moving):
        parts.append(f"+({count(len(moving) - len(parts), 'more term')})")
    return " ".join(f"{part[0]} {part[1:]}" for part in parts)

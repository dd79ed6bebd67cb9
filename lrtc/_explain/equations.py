"""A node's equation in the form that people read: ``intercept + sum(coefficient * value)``."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._model.tree import MISSING, SLOPE, SPECIAL, Equations, Terms
from .._typing import Bools, Floats, Ints
from .reader import Reader, special_value
from .rules import Interval, LevelSet, merged_conditions
from .wording import count, largest, number, signed

# A value this many standard deviations from 0 is shown from an origin, as in (year - 2010),
# so that rounding its coefficient does no harm.
_FAR_FROM_ZERO = 20


@dataclass(frozen=True, eq=False)
class Equation:
    """The terms that can matter to a row at one node.

    Of two levels, the second is relative to the first. Of more, each is relative to the node's
    average level, so an unseen level adds nothing.
    """

    reader: Reader
    terms: Terms
    index: Ints  # (n,) positions in terms; slopes come first
    intercept_at_centre: Floats  # (n_outputs,)
    coef: Floats  # (n_outputs, n)
    centre: Floats  # (n,)
    scale: Floats  # (n,)
    low: Floats  # (n_slopes,)
    high: Floats  # (n_slopes,)

    def __len__(self) -> int:
        return len(self.index)

    def intercept(self, origin: Floats | float = 0.0) -> Floats:
        """For values that are measured from ``origin``."""
        return self.intercept_at_centre - self.coef @ (self.centre - origin)

    @cached_property
    def origin(self) -> Floats:
        """A round number near each value that is far from 0; else 0."""
        spread = np.where(self.scale > 0, self.scale, np.abs(self.centre))[: len(self.low)]
        origin = np.zeros(len(self))
        for i in np.flatnonzero(np.abs(self.centre[: len(spread)]) / _FAR_FROM_ZERO > spread):
            origin[i] = round(float(self.centre[i]), -math.floor(math.log10(spread[i])) - 1)
        return origin

    @cached_property
    def stand_in(self) -> Floats:
        """Each term's value for a missing or special number, or for a level never seen."""
        fill = np.clip(self.terms.fill[self.index[: len(self.low)]], self.low, self.high)
        values = self.centre.copy()
        np.copyto(values[: len(fill)], fill, where=~np.isnan(fill))
        return values

    @cached_property
    def special(self) -> dict[int, Floats]:
        return self.terms.special_values

    def strongest(self, most: int | None, outputs: Ints | slice = slice(None)) -> Ints:
        """The terms that move the score most among the node's rows, strongest first."""
        coef = np.abs(self.coef[outputs]).max(axis=0)
        moving = np.flatnonzero(coef)
        return moving[largest((coef * self.scale)[moving], most)]

    def name(self, i: int) -> str:
        return term_name(self.reader, self.terms, self.index[i])

    def expression(self, i: int) -> str:
        """What coefficient ``i`` multiplies."""
        if i >= len(self.low):
            return f"[{self.name(i)}]"
        reader, feature = self.reader, self.terms.feature[self.index[i]]
        text, origin = reader.name(feature), self.origin[i]
        if np.isfinite([self.low[i], self.high[i]]).any():
            low, high = (reader.value(feature, bound[i]) for bound in (self.low, self.high))
            text = f"clip({text}, {low}, {high})"
        if origin:
            return f"({text} {'-' if origin > 0 else '+'} {number(abs(origin), None)})"
        return text

    def formula(self, output: int, most: int | None) -> str:
        """The strongest terms on one line, without the intercept."""
        moving = self.strongest(None, np.array([output]))
        parts = [
            f"{signed(self.coef[output, i], self.reader.digits)} * {self.expression(i)}"
            for i in moving[:most]
        ]
        if len(parts) < len(moving):
            parts.append(f"+({count(len(moving) - len(parts), 'more term')})")
        return " ".join(f"{part[0]} {part[1:]}" for part in parts)


def term_name(reader: Reader, terms: Terms, term: int) -> str:
    feature, level = terms.feature[term], terms.level[term]
    name = reader.name(feature)
    if level == MISSING:
        return f"{name} is missing"
    if level == SPECIAL:
        return f"{name} = {number(special_value(terms, term), None)}"
    if level != SLOPE:
        return f"{name} = {reader.level(feature, level)}"
    start, stop = terms.start[term], terms.stop[term]
    if start == -math.inf:
        return name if stop == math.inf else f"{name} up to {reader.value(feature, stop)}"
    name = f"{name} from {reader.value(feature, start)}"
    return name if stop == math.inf else f"{name} to {reader.value(feature, stop)}"


def leaf_equation(reader: Reader, node: int) -> Equation:
    """Without the class offset."""
    return _read(reader, reader.tree.leaves, reader.tree.equation[node], node)


def plane_equation(reader: Reader, node: int) -> Equation:
    return _read(reader, reader.tree.planes, reader.tree.plane[node], node)


def _read(reader: Reader, equations: Equations, row: int, node: int) -> Equation:
    terms, scale = equations.terms, equations.scale[row].copy()
    coef, centre = equations.coef[row].copy(), equations.centre[row].copy()
    n_levels = reader.encoding.n_levels[terms.feature]
    levels = np.flatnonzero(n_levels > 2)
    # Training leaves out the commonest level, but against the average it has an effect too.
    scale[levels] = np.sqrt((centre[levels] * (1 - centre[levels])).clip(0))
    _centre_levels(terms, levels, coef, centre)
    is_reference = (n_levels == 2) & (terms.level == 0)
    _refer_to_first_level(np.flatnonzero(is_reference), coef, scale)
    matters = (coef.any(axis=0) | (scale > 0) | (terms.level == SPECIAL)) & ~is_reference
    index = np.flatnonzero(matters & ~_ruled_out(reader, terms, node, centre))
    slopes = index[index < terms.n_slopes]
    return Equation(
        reader,
        terms,
        index,
        equations.intercept[row],
        coef[:, index],
        centre[index],
        scale[index],
        equations.low[row, slopes],
        equations.high[row, slopes],
    )


def _refer_to_first_level(firsts: Ints, coef: Floats, scale: Floats) -> None:
    """Training may fit either of two levels; readers see the second in every leaf."""
    coef[:, firsts + 1] -= coef[:, firsts]
    scale[firsts + 1] = np.maximum(scale[firsts], scale[firsts + 1])


def _centre_levels(terms: Terms, levels: Ints, coef: Floats, centre: Floats) -> None:
    """Fold each feature's mean effect into the coefficients of its ``levels``."""
    if len(levels):
        is_first = terms.level[levels] == 0
        means = np.add.reduceat(coef[:, levels] * centre[levels], np.flatnonzero(is_first), axis=1)
        coef[:, levels] -= means[:, is_first.cumsum() - 1]
        centre[levels] = 0


def _ruled_out(reader: Reader, terms: Terms, node: int, centre: Floats) -> Bools:
    """The indicators that the node's rule holds at their centre, where they add nothing."""
    out = np.zeros(len(terms), dtype=bool)
    for feature, condition in merged_conditions(reader, node).items() if len(terms) else ():
        own = np.flatnonzero((terms.feature == feature) & (terms.level != SLOPE))
        if not isinstance(condition, LevelSet):
            out[own] = (centre[own] == 0) & ~_can_be_true(terms, own, condition)
        elif len(own) == 2 and condition.allowed.sum() == 1:
            out[own] = np.isclose(centre[own], condition.allowed, rtol=0, atol=1e-12)
        elif len(own) > 2:
            out[own] = ~condition.allowed
    return out


def _can_be_true(terms: Terms, indicators: Ints, interval: Interval) -> Bools:
    """Which of a numeric feature's indicators can be 1 within an interval."""
    return np.array(
        [
            interval.takes_other
            if terms.level[term] == MISSING
            else interval.low < special_value(terms, term) <= interval.high
            for term in indicators.tolist()
        ],
        dtype=bool,
    )

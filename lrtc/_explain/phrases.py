"""Branches and whole rules as text, for splits on features and on planes alike."""

from __future__ import annotations

import math
import re

import numpy as np

from .._data.bins import Bins, exact_text
from .._model.equations import Equation
from .._model.regions import Condition, Interval, LevelSet
from .._model.tree import MISSING, SLOPE, SPECIAL, Terms
from .._typing import Ints
from .reader import Reader
from .wording import count, listing, number, signed

_PLANE_TERMS = 6
_RULE_LEVELS = 100
# Up to this many levels read better as a list than as an exception to the rest.
_SHORT_LIST = 4


def range_text(name: str, low: str | None, high: str | None) -> str:
    """At most one end is None, for a side that is open."""
    if high is None:
        return f"{name} > {low}"
    return f"{name} <= {high}" if low is None else f"{low} < {name} <= {high}"


def bins_text(name: str, bins: Bins, codes: Ints, or_missing: bool = False) -> str:
    """What is true of just the numbers in a split's branch, or in a run of bins.

    The intervals among ``codes`` are adjacent. A special value is named only if their range would
    give it to the wrong side.
    """
    or_missing = or_missing or bins.missing in codes
    is_taken = np.isin(bins.n_intervals + np.arange(len(bins.special)), codes)
    intervals = codes[codes < bins.n_intervals]
    if not len(intervals):
        if not is_taken.any():
            return f"{name} is missing"
        return _among(name, bins.special[is_taken], "=", "in") + " or missing" * or_missing
    ends = np.concatenate([[-math.inf], bins.edges, [math.inf]])
    low, high = ends[[intervals.min(), intervals.max() + 1]].tolist()
    is_inside = (low < bins.special) & (bins.special <= high)
    left_out = bins.special[is_inside & ~is_taken]
    if len(intervals) < bins.n_intervals:
        text = range_text(name, *(None if math.isinf(x) else exact_text(x) for x in (low, high)))
        text += f" but {_among('', left_out, 'not', 'not in').lstrip()}" * bool(len(left_out))
    else:
        text = _among(name, left_out, "!=", "not in") if len(left_out) else f"{name} is not missing"
    if len(added := bins.special[is_taken & ~is_inside]):
        text += f" or {_among(name, added, '=', 'in').lstrip()}"
    return text + " or missing" * or_missing


def _among(name: str, values: np.ndarray, one: str, several: str) -> str:
    listed = ", ".join(map(exact_text, values.tolist()))
    return f"{name} {one} {listed}" if len(values) == 1 else f"{name} {several} {{{listed}}}"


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


class Phrases:
    """Words each plane once, however many rules pass through it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._planes: dict[int, tuple[str, str]] = {}

    def subject(self, node: int) -> str:
        """What a node tests: a feature, or a weighted sum."""
        if self.reader.tree.plane[node] < 0:
            return self.reader.name(self.reader.tree.feature[node])
        return self._plane(node)[0]

    def branch(
        self,
        node: int,
        branch: int,
        subject: str | None = None,
        complete: bool = False,
        most: int | None = _RULE_LEVELS,
    ) -> str:
        """One branch's test. ``subject`` replaces the name of what is tested."""
        subject = self.subject(node) if subject is None else subject
        if self.reader.tree.plane[node] >= 0:
            return f"{subject} {'>' if branch else '<='} {self._plane(node)[1]}".lstrip()
        condition = self.reader.regions.branch(node, branch)
        if isinstance(condition, LevelSet) and not self.reader.is_number(condition.feature):
            earlier = self.reader.regions.of(node).get(condition.feature)
            if isinstance(earlier, LevelSet):  # other levels cannot come this far
                condition &= earlier
        return self._condition(condition, subject, complete, most).lstrip()

    def rule(self, node: int, most: int | None = _RULE_LEVELS) -> str:
        """All that is true of a node's rows."""
        return " and ".join(self.conditions(node, most)) or "all rows"

    def conditions(self, node: int, most: int | None, name_planes: bool = False) -> list[str]:
        """The parts of a rule: one for each plane, and one for each feature."""
        reader = self.reader
        parts = [
            self.branch(at, branch, f"plane {at}" if name_planes else None)
            for at, branch in reader.regions.steps(node)
            if reader.tree.plane[at] >= 0
        ]
        merged = reader.regions.of(node)
        is_alone = len(parts) + len(merged) == 1
        for feature, condition in merged.items():
            text = self._condition(condition, reader.name(feature), False, most)
            has_or = text.endswith(" or missing")
            if feature in reader.encoding.bins:  # special values may follow an "or" too
                has_or = " or " in self._condition(condition, "", False, most)
            parts.append(f"({text})" if has_or and not is_alone else text)
        return parts

    def also_takes(self, node: int) -> str:
        """The values that training lacked and that pass the node's rule."""
        reader = self.reader
        return ", ".join(
            f"{'missing' if reader.is_number(feature) else 'unseen'} {reader.name(feature)}"
            for feature, each in reader.regions.of(node).items()
            if each.takes_other and not reader.had_gaps[feature]
        )

    def _condition(self, condition: Condition, name: str, complete: bool, most: int | None) -> str:
        if isinstance(condition, Interval):
            return self._interval(condition, name, complete)
        if bins := self.reader.encoding.bins.get(condition.feature):
            codes = np.flatnonzero(condition.allowed)
            mention = complete or bool(self.reader.had_gaps[condition.feature])
            or_missing = condition.takes_other and mention
            return bins_text(name, bins, codes[codes != bins.missing], or_missing)
        return self._levels(condition, name, complete, most)

    def _interval(self, span: Interval, name: str, complete: bool) -> str:
        """Unless ``complete``, missing values are mentioned only if training had some."""
        if span.low >= span.high:
            return f"{name} is missing"
        if span.low == -math.inf and span.high == math.inf:
            return f"{name} is not missing"
        low, high = (self.reader.value(span.feature, bound) for bound in (span.low, span.high))
        text = range_text(
            name, low if span.low > -math.inf else None, high if span.high < math.inf else None
        )
        mention = span.takes_other and (complete or bool(self.reader.had_gaps[span.feature]))
        return text + " or missing" * mention

    def _levels(self, among: LevelSet, name: str, complete: bool, most: int | None) -> str:
        """Only a ``complete`` text mentions unseen levels. ``most`` levels are listed."""
        n_allowed = np.count_nonzero(among.allowed)
        negated = n_allowed > max(_SHORT_LIST, len(among.allowed) / 2)
        codes = np.flatnonzero(among.allowed != negated).tolist()
        levels = listing(
            (self.reader.level(among.feature, code) for code in codes[:most]), len(codes)
        )
        if len(codes) == 1:
            text = f"{name} {'!=' if negated else '='} {levels}"
        else:
            text = f"{name} {'not in' if negated else 'in'} {{{levels}}}"
        if complete and negated != among.takes_other:
            return text + (" nor unseen" if negated else " or unseen")
        return text

    def _plane(self, node: int) -> tuple[str, str]:
        """The weighted sum, and its threshold, into which the intercept is moved."""
        if node not in self._planes:
            equation = self.reader.planes.at(node)
            threshold = self.reader.tree.threshold[node] - equation.intercept(equation.origin)[0]
            spread = float(np.abs(equation.coef * equation.scale).sum())
            text = formula(self.reader, equation, 0, _PLANE_TERMS).removeprefix("+ ")
            digits = self.reader.digits and self.reader.digits + 1
            self._planes[node] = re.sub("^- ", "-", text) or "0", number(threshold, digits, spread)
        return self._planes[node]

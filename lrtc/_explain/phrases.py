"""Puts the parts of a model into words: ranges, terms, formulas, branches and rules.

The text, the tables, the plots and the report all take these phrases from here, so that they name a
thing in the same way. ``wording.py`` formats the numbers and lists in them.
"""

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
    """Write ``low < name <= high``. One end may be None, for a side that is open."""
    if high is None:
        return f"{name} > {low}"
    return f"{name} <= {high}" if low is None else f"{low} < {name} <= {high}"


def bins_text(name: str, bins: Bins, codes: Ints, or_missing: bool = False) -> str:
    """Write the condition that a number is in one of the bins ``codes``.

    The intervals among ``codes`` must be adjacent. A special value is named only if the range alone
    would put it on the wrong side.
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
    """Compare a name with one value by the operator ``one``, or with more by ``several``."""
    listed = ", ".join(map(exact_text, values.tolist()))
    return f"{name} {one} {listed}" if len(values) == 1 else f"{name} {several} {{{listed}}}"


def term_name(reader: Reader, terms: Terms, term: int) -> str:
    """Name a term, such as ``age``, ``age is missing`` or ``housing = rent``."""
    feature = terms.feature[term]
    level = terms.level[term]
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
    """Name a slope by its feature and the finite ends of its interval."""
    feature = terms.feature[term]
    name = reader.name(feature)
    start, stop = terms.start[term], terms.stop[term]
    first, last = (reader.knot(feature, end, stop - start) for end in (start, stop))
    if start == -math.inf:
        return name if stop == math.inf else f"{name} up to {last}"
    return f"{name} from {first}" + f" to {last}" * bool(stop < math.inf)


def shared_name(reader: Reader, terms: Terms, sharing: Ints, most: int | None = None) -> str:
    """Name one term, or levels that share a coefficient. At most ``most`` levels are listed."""
    if len(sharing) == 1:
        return term_name(reader, terms, sharing[0])
    feature = terms.feature[sharing[0]]
    codes = np.sort(terms.level[sharing])
    levels = listing((reader.level(feature, code) for code in codes[:most]), len(codes))
    return f"{reader.name(feature)} in {{{levels}}}"


def expression(reader: Reader, equation: Equation, i: int) -> str:
    """Write what coefficient ``i`` of an equation multiplies."""
    if i >= len(equation.low):
        return f"[{term_name(reader, equation.terms, equation.index[i])}]"
    feature = equation.terms.feature[equation.index[i]]
    text = clipped(reader, feature, equation.low[i], equation.high[i])
    return measured_from(text, equation.origin[i])


def clipped(reader: Reader, feature: int, low: float, high: float) -> str:
    """Write ``clip(name, low, high)``, or only the name if both bounds are infinite."""
    if not np.isfinite([low, high]).any():
        return reader.name(feature)
    first, last = (reader.knot(feature, end, (high - low) or math.inf) for end in (low, high))
    return f"clip({reader.name(feature)}, {first}, {last})"


def measured_from(text: str, origin: float) -> str:
    """Write ``(text - origin)``, or only the text if the origin is 0."""
    if not origin:
        return text
    return f"({text} {'-' if origin > 0 else '+'} {number(abs(origin), None)})"


def formula(reader: Reader, equation: Equation, output: int, most: int | None) -> str:
    """Write the ``most`` strongest terms of one output on a line, without the intercept."""
    moving = equation.strongest(None, np.array([output]))
    parts = [
        f"{signed(equation.coef[output, i], reader.digits)} * {expression(reader, equation, i)}"
        for i in moving[:most]
    ]
    if len(parts) < len(moving):
        parts.append(f"+({count(len(moving) - len(parts), 'more term')})")
    return " ".join(f"{part[0]} {part[1:]}" for part in parts)


class Phrases:
    """Writes the tests of branches and the rules of nodes.

    It keeps the text of each plane, because many rules may pass through one.
    """

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._planes: dict[int, tuple[str, str]] = {}

    def subject(self, node: int) -> str:
        """Write what a node tests: a feature, or a weighted sum."""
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
        """Write the test of one branch.

        ``subject`` replaces the name of what is tested. A ``complete`` test also mentions missing
        values and unseen levels that training never had. At most ``most`` levels are listed.
        """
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
        """Write the conditions that a node's rows meet, joined by "and"."""
        return " and ".join(self.conditions(node, most)) or "all rows"

    def conditions(self, node: int, most: int | None, name_planes: bool = False) -> list[str]:
        """List the parts of a node's rule: one for each plane, and then one for each feature."""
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
        """List the kinds of value that training never had and that pass the node's rule."""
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
        """Write an interval. "or missing" is added only if training had gaps or ``complete``."""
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
        """Write a set of levels, or the levels outside it if the set is long and holds most."""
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
        """Write a plane's weighted sum and its threshold. The threshold absorbs the intercept."""
        if node not in self._planes:
            equation = self.reader.planes.at(node)
            threshold = self.reader.tree.threshold[node] - equation.intercept(equation.origin)[0]
            spread = float(np.abs(equation.coef * equation.scale).sum())
            text = formula(self.reader, equation, 0, _PLANE_TERMS).removeprefix("+ ")
            digits = self.reader.digits and self.reader.digits + 1
            self._planes[node] = re.sub("^- ", "-", text) or "0", number(threshold, digits, spread)
        return self._planes[node]

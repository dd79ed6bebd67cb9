"""Lists a scorecard's lines of points and the conditions of its segments, and prints them.

The card's tables, its text and its workbook are all made from one ``CardContents``.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._explain.wording import PAGE_WIDTH, columns, count, percent, printable, width, wrapped
from .._model.view import View
from .._typing import Bools, Floats
from .segments import CardSegment, Part
from .slots import Bin, BinWriter, Slots

EVERYONE = "everyone"
_NOISE = 1e-9  # the share of a count that sums of weights may get wrong
_MOST_LINES = 300
_HEADINGS = ["points", "rows", "bad", "WoE", "feature"]


class CardLine(NamedTuple):
    """One line of the card. The line of a segment's constant has no feature and no slots."""

    segment: int
    feature: int | None
    slots: Bools | None
    bin: Bin
    text: str
    points: int
    rows: float
    event_rate: float
    woe: float = math.nan  # the bin's weight of evidence within its segment
    information_value: float = math.nan  # that of its feature there


class CardCondition(NamedTuple):
    """What a segment requires of one feature, as slots, as a bin and as text."""

    feature: int
    slots: Bools
    bin: Bin
    text: str


class CardContents:
    """The ``lines`` of a card, with the ``conditions`` and ``rules`` of their segments by node.

    ``bad`` is the position of the class whose rows count as events.
    """

    def __init__(self, view: View, slots: dict[int, Slots], parts: list[Part], bad: int) -> None:
        self.encoding = view.encoding
        self.slots = slots
        self._bad = bad
        self._given = view.features_with_given_bins
        self._tree = view.tree
        self._record = view.summary.record
        self._by_node = view.tree.rows[:, None] * view.tree.value
        self._values = {j: BinWriter(view.encoding, j, each) for j, each in slots.items()}
        self._worded: dict[tuple[int, bytes], CardCondition] = {}
        self._in_base = set(parts[0].points.by_feature)
        self.lines = [line for part in parts for line in self._lines(part)]
        listed = {line.segment for line in self.lines}
        self.conditions = {
            segment.node: [self._condition(*each) for each in segment.allowed.items()]
            for segment in (part.segment for part in parts)
            if segment.node in listed
        }
        self.rules = {
            node: " and ".join(condition.text for condition in conditions) or EVERYONE
            for node, conditions in self.conditions.items()
        }

    def name(self, feature: int) -> str:
        return printable(self.encoding.labels[feature])

    def _condition(self, feature: int, allowed: Bools) -> CardCondition:
        """Make a condition, or reuse it, since many segments share one."""
        key = feature, allowed.tobytes()
        if key not in self._worded:
            bin = self._values[feature].bin(allowed)
            text = self._values[feature].rule(bin, self.name(feature))
            self._worded[key] = CardCondition(feature, allowed, bin, text)
        return self._worded[key]

    def _lines(self, part: Part) -> Iterator[CardLine]:
        """Yield a part's constant and then its bins. A change leaves out bins without points."""
        segment = part.segment
        totals = self._totals(part.segment)
        if not part.is_change or not segment.children:
            text = "all of the segment" if segment.allowed else EVERYONE
            bin = Bin(missing=True, others=True)
            points = int(part.points.constant)
            yield CardLine(segment.node, None, None, bin, text, points, *self._outcome(totals))
        by_term = self._counts(segment) if part.points.by_feature else np.empty((0, 2))
        for feature, by_slot in part.points.by_feature.items():
            values = self._values[feature]
            slots = self.slots[feature]
            keys = by_slot if part.is_change else self._kept_apart(feature, by_slot)
            groups = values.groups(keys, segment.slots_allowed(feature, len(slots)))
            counts = np.array([_count(slots, chosen, by_term, totals) for chosen in groups])
            woes, information = weights_of_evidence(counts, self._bad)
            for chosen, own, woe in zip(groups, counts, woes.tolist(), strict=True):
                if (points := int(by_slot[chosen.argmax()])) or not part.is_change:
                    bin = values.bin(chosen)
                    text = values.text(bin, not part.is_change or feature in self._in_base)
                    figures = points, *self._outcome(own), woe, information
                    yield CardLine(segment.node, feature, chosen, bin, text, *figures)

    def _kept_apart(self, feature: int, points: np.ndarray) -> np.ndarray:
        """Return keys to group slots by. The user's bins stay apart even if their points tie."""
        slots = self.slots[feature]
        if feature not in self._given:
            return points
        ranks = np.arange(len(slots))
        if slots.edges is None:
            coef = np.append(self._tree.changes.table[0, 0], np.inf)[slots.term]
            ranks = np.unique(coef, return_inverse=True)[1]
        return points * len(slots) + ranks

    def bins_of(self, feature: int) -> list[Any]:
        """Return the edges, or the groups of levels, that some line or condition tells apart."""
        rules = (each for conditions in self.conditions.values() for each in conditions)
        sets = [line.slots for line in self.lines if line.feature == feature]
        sets += [rule.slots for rule in rules if rule.feature == feature]
        slots = self.slots[feature]
        marks = np.array([np.ones(len(slots), dtype=bool), *sets])
        if slots.edges is not None:
            return slots.edges[np.diff(marks[:, : slots.n_intervals]).any(axis=0)].tolist()
        groups: dict[bytes, list[Any]] = {}
        for level, own in zip(self.encoding.levels[feature] or (), marks.T, strict=False):
            groups.setdefault(own.tobytes(), []).append(level)
        return list(groups.values())

    def _totals(self, segment: CardSegment) -> Floats:
        """Count a segment's training rows by class.

        The rows that stop at a node are those of the node less those of its children.
        """
        own = self._by_node[segment.node]
        if segment.children or not (below := self._tree.children(segment.node)):
            return own
        return _rest(own, self._by_node[below])

    def _counts(self, segment: CardSegment) -> Floats:
        """Return a segment's training rows by term and class, or NaN if the model kept none."""
        if self._record is None or self._record.counts is None:
            return np.full((len(self._tree.terms), 2), np.nan)
        equations = self._tree.equation[[end.node for end in segment.ends()]]
        return self._record.counts[equations].sum(axis=0)

    def _outcome(self, counts: Floats) -> tuple[float, float]:
        """Turn counts by class into the number of rows and the event rate."""
        whole = counts.round()
        counts = np.where(np.abs(counts - whole) < _NOISE * whole, whole, counts)
        rows = float(counts.sum())
        return rows, float(counts[self._bad]) / rows if rows else math.nan


def weights_of_evidence(counts: Floats, bad: int) -> tuple[Floats, float]:
    """Return each bin's weight of evidence, and the information value of them all.

    ``counts`` has a row for each bin and a column for each class. The weight of evidence is the
    logarithm of a bin's share of the good rows over its share of the bad. A bin that lacks a class
    has none, and adds nothing to the information value.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = counts / counts.sum(axis=0)
        woes = np.log(shares[:, 1 - bad] / shares[:, bad])
    woes[~np.isfinite(woes)] = np.nan
    parts = (shares[:, 1 - bad] - shares[:, bad]) * woes
    return woes, math.nan if np.isnan(counts).any() else float(np.nansum(parts))


def _count(slots: Slots, chosen: Bools, by_term: Floats, totals: Floats) -> Floats:
    """Count the training rows of each class in the ``chosen`` slots.

    Ordinary numbers and unseen levels have no indicator, so they get what the other slots leave.
    """
    is_indicated = slots.term >= 0
    if not is_indicated.any():
        return np.full(2, np.nan)
    own = by_term[slots.term[chosen & is_indicated]].sum(axis=0)
    rest = _rest(totals, by_term[slots.term[is_indicated]])
    if slots.is_coded:
        return own + rest if slots.has_unseen and chosen[-1] else own
    return rest if chosen[: slots.n_intervals].any() else own


def _rest(totals: Floats, parts: Floats) -> Floats:
    """Subtract the parts from the totals, and treat a remainder of rounding error as 0."""
    rest = totals - parts.sum(axis=0)
    return np.where(rest < _NOISE * totals.sum(), 0, rest)


def card_text(contents: CardContents, notes: list[str]) -> str:
    """Write the notes and then the card's first lines, segment by segment."""
    lines = contents.lines[:_MOST_LINES]
    # A last column that is never empty keeps the padding of the others.
    cells = [[*each, "|"] for each in (_HEADINGS, *(_cells(contents, line) for line in lines))]
    heading, *starts = (row.removesuffix("|") for row in columns(cells, 4))
    text = [*notes, "", f"  {heading}bin"]
    indent = " " * (width(heading) + 4)
    for segment, own in groupby(zip(lines, starts, strict=True), lambda pair: pair[0].segment):
        text += wrapped(f"Segment {segment}: {contents.rules[segment]}", PAGE_WIDTH, "    ")
        for line, start in own:
            text += wrapped(f"  {start}{line.text}", PAGE_WIDTH, indent)
    if left_out := len(contents.lines) - len(lines):
        text.append(f"... and {count(left_out, 'more row')} in the card's table")
    values = {
        x.feature: x.information_value
        for x in contents.lines
        if not x.segment and x.feature is not None
    }
    listed = [f"{contents.name(j)} {value:.3f}" for j, value in values.items() if value >= 0]
    if listed:
        text += ["", *wrapped(f"Information values: {', '.join(listed)}", PAGE_WIDTH, "    ")]
    return "\n".join(text)


def _cells(contents: CardContents, line: CardLine) -> list[str]:
    return [
        f"{line.points:+d}" if line.points else "0",
        "" if math.isnan(line.rows) else f"{line.rows:,.1f}".removesuffix(".0"),
        "" if math.isnan(line.event_rate) else percent(line.event_rate),
        "" if math.isnan(line.woe) else f"{round(line.woe, 2) + 0.0:+.2f}",
        "" if line.feature is None else contents.name(line.feature),
    ]

"""Writes the notes that end the text of a model.

They say how ranges, missing values and unseen levels are scored. ``text.py`` reports each split and
equation that it prints, so the notes cover only what the reader has seen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._model.tree import STOP
from .._typing import Floats
from .blocks import Block, Item
from .reader import Reader, scored_as_mean
from .wording import PAGE_WIDTH, columns, folded, number, wrapped

_HEADING = "Ranges, missing values and unseen levels"
_EVERYWHERE = ""
# A mean effect that is a smaller share than this of the scores' spread is rounding error.
_ROUNDING = 1e-11
_FAR_RANGES = 20


class _NoteTable:
    """A table of notes, with a row for each subject and a column for each place, such as a leaf."""

    def __init__(self, title: str, blank: str | None = None) -> None:
        """Start an empty table. ``blank`` is the value of a cell that is never set, if any."""
        self.title = title
        self.blank = blank
        self.cells: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, subject: str, place: str, cell: str) -> None:
        self.cells[subject][place] = cell

    def lines(self, places: list[str]) -> Iterator[str]:
        """Write the table. A subject with one value in all places comes first, on a short line."""
        same = []
        varied = {}
        for subject, cells in self.cells.items():
            values = {cells.get(at, self.blank) for at in places} - {None}
            if _EVERYWHERE in cells or len(values) == 1:
                same.append([subject, next(iter(cells.values()))])
            else:
                varied[subject] = cells
        if not self.blank:
            places = [at for at in places if any(at in cells for cells in varied.values())]
        rows = [
            [subject, *(cells.get(at, self.blank or "-") for at in places)]
            for subject, cells in varied.items()
        ]
        if self.cells:
            yield self.title
            yield from (f"  {line}" for line in columns(same))
            parts = folded([["in", *places], *rows], PAGE_WIDTH - 2) if rows else []
            yield from (f"  {line}" for line in parts)


def _neutral_effect(reader: Reader) -> tuple[str, str]:
    """Return the verb for an effect, and the effect that changes nothing."""
    return ("multiplies by", "1") if reader.multiplies else ("adds", "0")


class _EquationNotes:
    """The tables of notes for one kind of equation: either the leaves or the planes."""

    def __init__(self, reader: Reader, where: str) -> None:
        self.reader = reader
        self.has_unknowns = False
        self.places: list[str] = []
        unknown = f"In {where}, a missing number or unseen level that training lacked"
        self.ranges = _NoteTable(f"In {where}, a number beyond its range counts as the nearer end:")
        self.fills = _NoteTable(f"In {where}, a missing or special number counts as:")
        self.means = _NoteTable(f"{unknown} gives the value:")
        verb, neutral = _neutral_effect(reader)
        self.effects = _NoteTable(f"{unknown} {verb}, for all its terms:", neutral)

    def lines(self) -> Iterator[str]:
        """Write the tables. Those for values that training lacked are only for the exact text."""
        for_unknowns = [self.means, self.effects] if self.reader.digits is None else []
        for table in self.ranges, self.fills, *for_unknowns:
            yield from table.lines(self.places)

    def equation(self, block: Block, place: str) -> None:
        """Add the notes for the whole equation of a leaf or a plane."""
        self.places.append(place)
        self.numbers(block, place)
        equation = block.equation
        for item in self._items_with_unknowns(block):
            i = item.positions[0]
            if item.curve:
                own = block.features == item.feature
                parts = equation.coef[:, own] @ (equation.centre - block.origin)[own]
                self._add_effect(block, item.feature, place, parts)
            elif i < len(equation.low):
                room = equation.scale[i] or np.inf
                mean = self.reader.knot(item.feature, equation.stand_in[i], room)
                self.means.add(block.value_of(i), place, mean)
            elif len(self.reader.levels(item.feature)) == 2:
                mean = number(equation.stand_in[i], self.reader.digits)
                self.means.add(block.value_of(i), place, mean)
            else:
                own = block.features == item.feature
                parts = equation.coef[:, own] @ (equation.centre - block.origin)[own]
                self._add_effect(block, item.feature, place, parts)

    def path(self, blocks: list[Block], leaf: int) -> None:
        """Add what unknown values do in a leaf whose score is the sum of these blocks."""
        reader = self.reader
        tree = self.reader.tree
        self.places.append(f"leaf {leaf}")
        total = np.zeros((reader.n_outputs, reader.encoding.n_features))
        centre = tree.leaves.centre[tree.equation[leaf]]
        for block in blocks:
            equation = block.equation
            parts = equation.coef * (centre[equation.index] - block.origin)
            np.add.at(total.T, block.features, parts.T)
        shown = (item.feature for block in blocks for item in self._items_with_unknowns(block))
        for feature in dict.fromkeys(shown):
            self._add_effect(blocks[0], feature, f"leaf {leaf}", total[:, feature])

    def numbers(self, block: Block, place: str = _EVERYWHERE) -> None:
        """Add the ranges of a block's straight lines, and what its missing numbers count as."""
        reader = self.reader
        equation = block.equation
        for item in block.items:
            i = item.positions[0]
            feature = item.feature
            if i >= len(equation.low):
                continue
            if not item.curve and block.is_whole_range(i):
                self._add_range(feature, place, equation.low[i], equation.high[i])
            if not np.isnan(fill := equation.terms.fill[equation.index[i]]):
                codes = (number(x, None) for x in equation.terms.special_values.get(feature, ()))
                for part in wrapped(", ".join(["missing", *codes]), PAGE_WIDTH // 3, ""):
                    subject = f"{reader.name(feature)} {part.rstrip(',').replace(',', ' or')}"
                    self.fills.add(subject, place, self._stand_in(item, fill))

    def _stand_in(self, item: Item, fill: float) -> str:
        """Write the number that replaces a missing one, with more digits if it is near a step."""
        room = np.diff(item.curve.knots).min(initial=np.inf) if item.curve else np.inf
        return self.reader.knot(item.feature, fill, room)

    def _add_range(self, feature: int, place: str, low: float, high: float) -> None:
        values = self.reader.training_values(feature)
        if self.reader.digits is not None and len(values) > 1:
            # A trend may go on so far past the training rows that its end cannot matter.
            reach = _FAR_RANGES * (values[-1] / 2 - values[0] / 2) * 2
            low = -np.inf if low < values[0] - reach else low
            high = np.inf if high > values[-1] + reach else high
        if np.isfinite([low, high]).any():
            ends = (self.reader.value(feature, end) for end in (low, high))
            self.ranges.add(self.reader.name(feature), place, " to ".join(ends))

    def _items_with_unknowns(self, block: Block) -> Iterator[Item]:
        """Yield the items whose feature can have a value that training never had."""
        takes_mean = scored_as_mean(block.equation.terms)[block.equation.index]
        for item in block.items:
            if (bins := self.reader.encoding.bins.get(item.feature)) and bins.has_missing:
                continue
            if takes_mean[item.positions[0]]:
                self.has_unknowns = True
                yield item

    def _add_effect(self, block: Block, feature: int, place: str, effect: Floats) -> None:
        """Note what an unknown value of a feature adds, unless that is only rounding error."""
        reader = self.reader
        size = reader.target_spread / 10 if reader.family.scores_in_target_units else 1.0
        for k in block.outputs[np.abs(effect[block.outputs]) > _ROUNDING * size]:
            subject = reader.name(feature)
            if reader.n_outputs > 1:
                subject += f", for {reader.label(k)}"
            self.effects.add(subject, place, reader.effect(effect[k], size))


class Notes:
    """Collects the notes for the splits and equations that are printed."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.has_splits = False
        self.turns: list[str] = []
        self.leaves = _EquationNotes(reader, "an equation")
        self.planes = _EquationNotes(reader, "a plane")

    def lines(self) -> list[str]:
        """Write all the notes under their heading, or nothing if there are none."""
        lines = [*self._splits(), *self.planes.lines(), *self.leaves.lines()]
        has_unknowns = self.leaves.has_unknowns or self.planes.has_unknowns
        if has_unknowns and self.reader.digits is None:
            effect = " ".join(_neutral_effect(self.reader))
            lines.append(f"A missing number or unseen level that has no rule here {effect}.")
        elif has_unknowns:
            lines.append(
                "A missing number or unseen level that training lacked has the average effect"
            )
            lines.append("of its node's rows (precision=None lists these).")
        return ["", _HEADING, *lines] if lines else []

    def split(self, node: int) -> None:
        """Record a printed split, and where an unknown value goes if not to the largest child."""
        tree = self.reader.tree
        if tree.feature[node] < 0 or tree.fallback[node] == STOP:
            return
        self.has_splits = True
        taken = tree.first_child[node] + tree.fallback[node]
        rivals = [tree.weight[child] for child in tree.children(node) if child != taken]
        is_named = self.reader.had_gaps[tree.feature[node]]
        if not is_named and round(tree.weight[taken], 1) <= round(max(rivals), 1):
            self.turns.append(f"{'node' if tree.n_children[taken] else 'leaf'} {taken}")

    def _splits(self) -> Iterator[str]:
        if self.has_splits:
            yield (
                "At a split, a missing number or unseen level that no branch names follows the "
                "most rows."
            )
        if self.turns:
            yield from wrapped(f"But it turns to {', '.join(self.turns)}.", PAGE_WIDTH, "  ")

"""The rules for ranges, missing values and unseen levels, gathered at the end of the text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._model.tree import STOP
from .._typing import Floats
from .blocks import Block, Item
from .reader import Reader
from .wording import PAGE_WIDTH, columns, folded, number, wrapped

_HEADING = "Ranges, missing values and unseen levels"
_EVERYWHERE = ""
# A mean effect that is a smaller share than this of the scores' spread is rounding error.
_ROUNDING = 1e-11


class _Table:
    """A cell for each subject and place, such as a leaf."""

    def __init__(self, title: str, blank: str | None = None) -> None:
        """``blank`` is what an empty cell means, if it can be needed at all."""
        self.title, self.blank = title, blank
        self.cells: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, subject: str, place: str, cell: str) -> None:
        self.cells[subject][place] = cell

    def lines(self, places: list[str]) -> Iterator[str]:
        """Subjects that are the same everywhere come first."""
        same, varied = [], {}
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


class _Values:
    """What the equations, or the planes, make of odd values."""

    def __init__(self, reader: Reader, where: str) -> None:
        self.reader, self.has_unknowns = reader, False
        self.places: list[str] = []
        unknown = f"In {where}, a missing number or unseen level that training lacked"
        self.ranges = _Table(f"In {where}, a number beyond its range counts as the nearer end:")
        self.fills = _Table(f"In {where}, a missing or special number counts as:")
        self.means = _Table(f"{unknown} gives the value:")
        self.effects = _Table(f"{unknown} adds, for all its terms:", "0")

    def lines(self) -> Iterator[str]:
        for table in self.ranges, self.fills, self.means, self.effects:
            yield from table.lines(self.places)

    def equation(self, block: Block, place: str) -> None:
        """For a leaf's or a plane's whole equation."""
        self.places.append(place)
        self.numbers(block, place)
        equation = block.equation
        for item in self._open_to_unknowns(block):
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

    def path(self, blocks: list[Block], leaf: int) -> None:
        """For a leaf whose score is the sum of these blocks."""
        reader, tree = self.reader, self.reader.tree
        self.places.append(f"leaf {leaf}")
        total = np.zeros((reader.n_outputs, reader.encoding.n_features))
        centre = tree.leaves.centre[tree.equation[leaf]]
        for block in blocks:
            equation = block.equation
            parts = equation.coef * (centre[equation.index] - block.origin)
            np.add.at(total.T, block.features, parts.T)
        shown = (item.feature for block in blocks for item in self._open_to_unknowns(block))
        for feature in dict.fromkeys(shown):
            self._add_effect(blocks[0], feature, f"leaf {leaf}", total[:, feature])

    def numbers(self, block: Block, place: str = _EVERYWHERE) -> None:
        """The ranges of a block's straight lines, and what stands in for its numbers."""
        reader, equation = self.reader, block.equation
        for item in block.items:
            i, feature = item.positions[0], item.feature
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
        """It may lie on a step."""
        room = np.diff(item.curve.knots).min(initial=np.inf) if item.curve else np.inf
        return self.reader.knot(item.feature, fill, room)

    def _add_range(self, feature: int, place: str, low: float, high: float) -> None:
        if np.isfinite([low, high]).any():
            ends = (self.reader.value(feature, end) for end in (low, high))
            self.ranges.add(self.reader.name(feature), place, " to ".join(ends))

    def _open_to_unknowns(self, block: Block) -> Iterator[Item]:
        """The levels, and the numbers that training never missed."""
        equation, terms = block.equation, block.equation.terms
        for item in block.items:
            term = equation.index[item.positions[0]]
            if (bins := self.reader.encoding.bins.get(item.feature)) and bins.has_missing:
                continue
            if terms.level[term] >= 0 or (term < terms.n_slopes and np.isnan(terms.fill[term])):
                self.has_unknowns = True
                yield item

    def _add_effect(self, block: Block, feature: int, place: str, effect: Floats) -> None:
        reader = self.reader
        size = reader.target_spread / 10 if reader.family.scores_in_target_units else 1.0
        for k in block.outputs[np.abs(effect[block.outputs]) > _ROUNDING * size]:
            subject = reader.name(feature)
            if reader.n_outputs > 1:
                subject += f", for {reader.label(k)}"
            self.effects.add(subject, place, reader.effect(effect[k], size))


class Notes:
    """Is told of all that is printed, and gives the rules that it needs."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.has_splits = reader, False
        self.turns: list[str] = []
        self.leaves, self.planes = _Values(reader, "an equation"), _Values(reader, "a plane")

    def lines(self) -> list[str]:
        lines = [*self._splits(), *self.planes.lines(), *self.leaves.lines()]
        if self.leaves.has_unknowns or self.planes.has_unknowns:
            lines.append("A missing number or unseen level that has no rule here adds 0.")
        return ["", _HEADING, *lines] if lines else []

    def split(self, node: int) -> None:
        tree = self.reader.tree
        if tree.feature[node] < 0 or tree.fallback[node] == STOP:
            return
        self.has_splits, taken = True, tree.first_child[node] + tree.fallback[node]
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

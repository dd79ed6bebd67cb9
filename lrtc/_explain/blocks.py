"""Writes one equation as lines of text, for ``text.py``.

The equation is that of a leaf or a plane, the base, or the changes of a node. A ``Block`` groups
its terms into items, chooses the items to show, and aligns them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._model.effects import CurveEffect, EffectSum, round_origin
from .._model.equations import Equation
from .._model.tree import Terms
from .._typing import Bools, Floats, Ints
from .phrases import bins_text, clipped, measured_from, shared_name, term_name
from .reader import Reader
from .wording import PAGE_WIDTH, columns, count, folded, number, width, wrapped

_OTHERS_WIDTH = 40


@dataclass(frozen=True)
class Item:
    """One entry of a printed equation.

    It is a single term, some levels that share a coefficient, the levels that have no coefficient
    ("any other"), adjacent bins with equal coefficients, or all the slopes of a curve.
    """

    feature: int
    positions: Ints  # in the equation
    text: str = ""  # what the coefficient multiplies
    curve: CurveEffect | None = None
    is_other: bool = False
    unit: float = 1.0  # by which ``text`` divides a number, and so the coefficient is multiplied


@dataclass(frozen=True, eq=False)
class Block:
    """An equation, with the choices of how to print it.

    ``outputs`` are the outputs to show, and ``most`` limits the number of items. Each of the
    ``curves`` is shown as a table. The levels marked in ``other`` share one line for each feature.

    If ``ranked`` is given, each feature's items stay together, and the strongest feature is first.
    ``most`` then limits both the features and the items of each feature.
    """

    reader: Reader
    equation: Equation
    outputs: Ints
    most: int | None
    curves: dict[int, CurveEffect] = field(default_factory=dict)
    other: Bools | None = None  # by term
    ranked: Floats | None = None  # by feature, its strength

    @cached_property
    def features(self) -> Ints:
        """The feature of each term of the equation."""
        return self.equation.terms.feature[self.equation.index]

    @cached_property
    def origin(self) -> Floats:
        """The value from which each term is measured.

        In a model with a base, curves and lines take theirs from ``Effects``, as the pictures do.
        """
        equation, effects = self.equation, self.reader.effects
        origin = equation.origin.copy()
        if self.ranked is None:
            return origin
        for i, ends in enumerate(zip(equation.low, equation.high, strict=True)):
            origin[i] = round_origin(float(equation.centre[i]), float(equation.scale[i]), *ends)
        is_shared = np.isin(self.features, [*self.curves, *effects.references])
        origin[is_shared] = effects.origin[equation.index[is_shared]]
        return origin

    def is_whole_range(self, i: int) -> bool:
        """Tell whether slope ``i`` covers the whole range of its feature.

        Such a slope is printed without ``clip``, because the notes give the range. One that stops
        short of some training rows has a cap, which is printed in the term.
        """
        feature, terms = self.features[i], self.equation.terms
        values = self.reader.training_values(feature)
        if self.reader.tree.has_base or self.reader.tree.n_nodes == 1:
            slack = 1e-9 * np.abs(values)
            if (
                (values + slack < self.equation.low[i]) | (values - slack > self.equation.high[i])
            ).any():
                return False
        if self.reader.tree.has_base and terms is self.reader.tree.terms:
            return _is_line(terms, self.equation.index[i])
        first = terms.feature[: terms.n_slopes].searchsorted([feature, feature + 1])
        return bool(first[1] - first[0] == 1)

    def value_of(self, i: int) -> str:
        """Write the value of term ``i``, without its origin."""
        equation = self.equation
        feature = self.features[i]
        if i >= len(equation.low):
            return f"[{term_name(self.reader, equation.terms, equation.index[i])}]"
        if self.is_whole_range(i):
            return self.reader.name(feature)
        return clipped(self.reader, feature, equation.low[i], equation.high[i])

    @cached_property
    def items(self) -> list[Item]:
        """The items that are shown, in the order of printing."""
        shown = self._groups[: self.most]
        if self.ranked is not None:
            shown = [each for own in self._by_feature[: self.most] for each in self._limited(own)]
        return [self._item(positions) for positions in self._with_bins_in_order(shown)]

    def _with_bins_in_order(self, groups: list[Ints]) -> list[Ints]:
        """Move each feature's bins to the place of the first one, and sort them there."""
        firsts: dict[int, int] = {}
        places = []
        for place, positions in enumerate(groups):
            feature = int(self.features[positions[0]])
            is_binned = feature in self.reader.encoding.bins
            places.append((firsts.setdefault(feature, place) if is_binned else place, positions[0]))
        return [groups[i] for i in sorted(range(len(groups)), key=places.__getitem__)]

    def lines(self, constants: list[tuple[Floats, str]], room: int = PAGE_WIDTH) -> list[str]:
        """Write the block as indented lines, wrapped where possible to ``room`` columns.

        The ``constants`` come first. Each is a value for every output, with a remark.
        """
        reader = self.reader
        outputs = self.outputs
        head = [[*map(reader.label, outputs), ""]] if self.equation.coef.shape[0] > 1 else []
        head += [[*self._constants(values), remark] for values, remark in constants]
        groups = [list(self._rows(item)) for item in self.items]
        aligned = iter(columns(head + [row for rows in groups for row in rows], len(outputs)))
        lines = [next(aligned) for _ in head]
        for item, rows in zip(self.items, groups, strict=True):
            own = [next(aligned) for _ in rows]
            if item.curve:
                own[1:1] = self._table(item.curve, room - 2)
            elif len(item.positions) > 1 and not item.is_other:
                own = wrapped(own[0], room - 2, " " * (own[0].index(f"{self._operator} [") + 4))
            lines += own
        if hidden := len(self._groups) - len(self.items):
            lines.append(f"... and {count(hidden, 'weaker term')} (max_terms=None shows all)")
        if reader.only is None and (hidden := self.equation.coef.shape[0] - len(outputs)):
            more = count(hidden, "rarer class", "rarer classes")
            lines.append(f"... and {more} (max_classes=None shows all)")
        return [f"  {line}" for line in lines]

    @cached_property
    def _groups(self) -> list[Ints]:
        """The positions in the equation of each item's terms, with the strongest item first."""
        equation = self.equation
        groups: dict[tuple[int, int], list[int]] = {}
        for sharing in self.reader.shared_terms(equation, equation.strongest(None, self.outputs)):
            i = int(sharing[0])
            feature = int(self.features[i])
            is_slope = i < len(equation.low)
            is_joint = self._is_other(sharing) or (is_slope and feature in self.curves)
            key = feature, -1 if is_joint else self._run_start(i)
            groups.setdefault(key, []).extend(sharing)
        return [np.array(positions) for positions in groups.values()]

    def _is_other(self, positions: Ints) -> bool:
        return self.other is not None and bool(self.other[self.equation.index[positions]].all())

    def _run_start(self, i: int) -> int:
        """Find the first of the adjacent bins that have the same coefficients as term ``i``.

        Returns ``i`` itself if the term is not an interval of a binned feature.
        """
        index = self.equation.index
        coef = self.equation.coef
        bins = self.reader.encoding.bins.get(self.features[i])
        while (
            bins
            and i
            and 0 < self.equation.terms.level[index[i]] < bins.n_intervals
            and index[i - 1] == index[i] - 1
            and (coef[:, i - 1] == coef[:, i]).all()
        ):
            i -= 1
        return i

    @cached_property
    def _by_feature(self) -> list[list[Ints]]:
        """The groups of each feature, with the strongest feature first."""
        assert self.ranked is not None
        ranked = self.ranked
        found: dict[int, list[Ints]] = {}
        for positions in self._groups:
            found.setdefault(int(self.features[positions[0]]), []).append(positions)
        return [found[feature] for feature in sorted(found, key=lambda j: -ranked[j])]

    def _limited(self, groups: list[Ints]) -> list[Ints]:
        """Keep the strongest groups of one feature, and sort them for printing.

        With one output, levels are sorted by their effect. Everything else keeps the order of its
        terms. "Any other" comes last.
        """
        equation = self.equation

        def place(positions: Ints) -> tuple[bool, float]:
            i = positions[0]
            is_level = equation.terms.level[equation.index[i]] >= 0
            is_last = len(positions) > 1 and self._is_other(positions)
            if is_level and len(self.outputs) == 1:
                return is_last, -equation.coef[self.outputs[0], i]
            return is_last, i

        return sorted(groups[: self.most], key=place)

    def _item(self, positions: Ints) -> Item:
        """Make the item for one group of terms."""
        i = positions[0]
        feature = int(self.features[positions[0]])
        if feature in self.curves and i < len(self.equation.low):
            return Item(feature, positions, curve=self.curves[feature])
        if len(positions) > 1 and (bins := self.reader.encoding.bins.get(feature)):
            codes = self.equation.terms.level[self.equation.index[positions]]
            return Item(
                feature, positions, f"[{bins_text(self.reader.name(feature), bins, codes)}]"
            )
        if len(positions) > 1 and self._is_other(positions):
            return Item(
                feature, positions, self._others(feature, np.sort(positions)), is_other=True
            )
        if len(positions) > 1:
            terms = self.equation.terms
            sharing = self.equation.index[positions]
            name = shared_name(self.reader, terms, sharing, self.most)
            return Item(feature, positions, f"[{name}]")
        origin = 0.0 if feature in self.curves else self.origin[i]
        text = measured_from(self.value_of(i), origin)
        if i >= len(self.equation.low) or self._is_plane:
            return Item(feature, positions, text)
        # A ramp that is shorter than a round step would seem to move the score more than it can.
        unit = float(self.reader.units[feature])
        while unit > 1 and unit > self.equation.high[i] - self.equation.low[i]:
            unit /= 10
        if unit != 1:
            text = f"{text} / {number(unit, None)}"
            text = f"({text})" if self.reader.multiplies else text
        return Item(feature, positions, text, unit=unit)

    @property
    def _is_plane(self) -> bool:
        return self.equation.terms is self.reader.tree.planes.terms

    def _others(self, feature: int, positions: Ints) -> str:
        """Write the "any other" indicator, with its levels if they are few, or else their count."""
        codes = self.equation.terms.level[self.equation.index[positions]]
        names = ", ".join(self.reader.level(feature, code) for code in codes[:_OTHERS_WIDTH])
        names = names if width(names) <= _OTHERS_WIDTH else count(len(codes), "level")
        return f"[{self.reader.name(feature)} is any other]  ({names})"

    def _rows(self, item: Item) -> Iterator[list[str]]:
        """Yield an item's rows of cells. A curve has a further row for each sloping tail."""
        reader = self.reader
        curve = item.curve
        if curve is None:
            i = item.positions[0]
            figures = self._figures(
                self.equation.coef[:, i] * item.unit, i < len(self.equation.low)
            )
            yield [*figures, f"{self._operator} {item.text}"]
            return
        joiner = "x" if reader.multiplies else "+"
        yield [*[""] * (len(self.outputs) - 1), joiner, f"curve({reader.name(item.feature)})"]
        first, last = curve.knots[[0, -1]]
        for slope, end, bounds in zip(
            curve.tails.T, (first, last), [(-math.inf, first), (last, math.inf)], strict=True
        ):
            if slope[self.outputs].any():
                origin = float(reader.value(item.feature, end))
                beyond = measured_from(clipped(reader, item.feature, *bounds), origin)
                yield [*self._figures(slope, True), f"{self._operator} {beyond}"]

    def _table(self, curve: CurveEffect, room: int) -> list[str]:
        """Write a curve as a table of its knots and its values there."""
        reader = self.reader
        knots = curve.knots
        values = curve.values[self.outputs]
        gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(gaps[1:], gaps[:-1])
        rows = [["at", *map(reader.knot, [curve.feature] * len(knots), knots, nearest)]]
        size = np.abs(values).max(initial=0 if reader.family.scores_in_target_units else 1)
        verb = "times" if reader.multiplies else "adds"
        for k, row in zip(self.outputs, values, strict=True):
            if row.any() or reader.n_outputs == 1:
                name = reader.label(k) if reader.n_outputs > 1 else verb
                rows.append([name, *(reader.effect(value, size) for value in row)])
        return [f"    {line}" for line in folded(rows, room - 4)]

    def _constants(self, values: Floats) -> list[str]:
        """Write a constant's cells, with the target's digits if it is in the target's units."""
        if self._is_plane or not self.reader.family.scores_in_target_units:
            return self._figures(values)
        return ["+" * bool(values[0] >= 0) + self.reader.target_value(values[0])]

    def _figures(self, values: Floats, is_slope: bool = False) -> list[str]:
        return [self.reader.coefficient(x, is_slope) for x in values[self.outputs].tolist()]

    @property
    def _operator(self) -> str:
        """What joins a coefficient to its term. A multiplier is raised to the term's power."""
        return "^" if self.reader.multiplies else "*"


def plane_block(reader: Reader, node: int, most: int | None) -> Block:
    """Make the block of the weighted sum on which a node splits."""
    return Block(reader, reader.planes.at(node), np.zeros(1, int), most)


def leaf_block(reader: Reader, node: int, outputs: Ints, most: int | None) -> Block:
    """Make the block of the full equation of a node at which rows end."""
    tree = reader.tree
    block = Block(reader, reader.leaves.at(node).times(reader.sign), outputs, most)
    if not tree.has_base:
        return block
    coef = tree.leaves.coef[tree.equation[node]]
    equation = block.equation
    curves = _curves(block, reader.effects.total(node))
    # A curve's mean includes the indicators that this leaf rules out.
    absent = np.isin(equation.terms.feature, list(curves))
    absent[equation.index] = False
    shift = reader.sign * coef[:, absent] @ reader.effects.origin[absent]
    equation = replace(equation, intercept_at_centre=equation.intercept_at_centre + shift)
    other = _other_levels(reader, coef)
    ranked = _strengths(block)
    return replace(block, equation=equation, curves=curves, other=other, ranked=ranked)


def change_block(reader: Reader, node: int, outputs: Ints, most: int | None) -> Block:
    """Make the block of a node's changes, or of the base if the node is the root.

    The base measures levels from their average. A change lists only the levels that it moves.
    """
    equation = reader.changes.at(node, centred=not node).times(reader.sign)
    block = Block(reader, equation, outputs, most)
    return replace(
        block,
        curves=_curves(block, reader.effects.change(node)),
        other=None if node else _other_levels(reader, reader.changes.stored.coef[0]),
        ranked=_strengths(block) if node else reader.importances,
    )


def _strengths(block: Block) -> Floats:
    """Estimate how far each feature moves the score, in order to rank the features."""
    equation = block.equation
    sizes = np.abs(equation.coef).max(axis=0) * equation.scale
    return np.bincount(block.features, sizes).astype(np.float64)


def _curves(block: Block, total: EffectSum) -> dict[int, CurveEffect]:
    """Select the effects that are printed as tables.

    These are the features with several slopes, and those with a step, whose very steep slope would
    tell a reader nothing.
    """
    equation = block.equation
    terms = block.equation.terms
    slopes = equation.index[np.flatnonzero(equation.coef[:, : len(equation.low)].any(axis=0))]
    features = terms.feature[slopes]
    is_curve = (np.bincount(features)[features] > 1) | block.reader.is_step[slopes]
    effects = {j: total.effects.get(j) for j in features[is_curve].tolist()}
    return {j: effect for j, effect in effects.items() if isinstance(effect, CurveEffect)}


def _is_line(terms: Terms, slope: int) -> bool:
    """Tell whether a slope runs over the whole range of its feature."""
    return bool(np.isinf([terms.start[slope], terms.stop[slope]]).all())


def _other_levels(reader: Reader, coef: Floats) -> Bools:
    """Mark the levels without a coefficient, in features that have more than two levels."""
    n_levels = reader.encoding.unbinned.n_levels
    return (n_levels[reader.tree.terms.feature] > 2) & ~coef.any(axis=0)

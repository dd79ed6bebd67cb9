"""One equation as lines of text: a leaf's, a plane's, the base, or a node's changes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._model.effects import CurveEffect, EffectSum
from .._model.equations import Equation
from .._model.tree import Terms
from .._typing import Bools, Floats, Ints
from .phrases import bins_text, clipped, measured_from, shared_name, term_name
from .reader import Reader
from .wording import PAGE_WIDTH, columns, count, folded, signed, width, wrapped

_OTHERS_WIDTH = 40


@dataclass(frozen=True)
class Item:
    """A term, levels that share a coefficient or are "other", a run of equal bins, or a curve."""

    feature: int
    positions: Ints  # in the equation
    text: str = ""  # what the coefficient multiplies
    curve: CurveEffect | None = None
    is_other: bool = False


@dataclass(frozen=True, eq=False)
class Block:
    """``curves`` are shown as tables, and the levels of ``other`` in one line for each feature.

    If ``ranked``, each feature's terms stay together, and a limit counts features and levels.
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
        return self.equation.terms.feature[self.equation.index]

    @cached_property
    def origin(self) -> Floats:
        """What each term is measured from. A curve's table is measured from its mean."""
        equation = self.equation
        origin = (equation.origin if self.ranked is None else _round_means(equation)).copy()
        if self.curves:
            in_curve = np.isin(self.features, list(self.curves))
            origin[in_curve] = self.reader.effects.centre[equation.index[in_curve]]
        return origin

    def is_whole_range(self, i: int) -> bool:
        """Whether a slope's bounds are just the range of its feature, which the notes give."""
        feature, terms = self.features[i], self.equation.terms
        if self.reader.tree.has_base and terms is self.reader.tree.terms:
            return _is_line(terms, self.equation.index[i])
        first = terms.feature[: terms.n_slopes].searchsorted([feature, feature + 1])
        return bool(first[1] - first[0] == 1)

    def value_of(self, i: int) -> str:
        """A term before it is measured from its origin."""
        equation, feature = self.equation, self.features[i]
        if i >= len(equation.low):
            return f"[{term_name(self.reader, equation.terms, equation.index[i])}]"
        if self.is_whole_range(i):
            return self.reader.name(feature)
        return clipped(self.reader, feature, equation.low[i], equation.high[i])

    @cached_property
    def items(self) -> list[Item]:
        """Those that are shown, in order."""
        shown = self._groups[: self.most]
        if self.ranked is not None:
            shown = [each for own in self._by_feature[: self.most] for each in self._limited(own)]
        return [self._item(positions) for positions in self._with_bins_in_order(shown)]

    def _with_bins_in_order(self, groups: list[Ints]) -> list[Ints]:
        """A feature's bins stand together, at the place of the first of them."""
        firsts: dict[int, int] = {}
        places = []
        for place, positions in enumerate(groups):
            feature = int(self.features[positions[0]])
            is_binned = feature in self.reader.encoding.bins
            places.append((firsts.setdefault(feature, place) if is_binned else place, positions[0]))
        return [groups[i] for i in sorted(range(len(groups)), key=places.__getitem__)]

    def lines(self, constants: list[tuple[Floats, str]], room: int = PAGE_WIDTH) -> list[str]:
        """``constants`` come first, each with a remark."""
        reader, outputs = self.reader, self.outputs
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
                own = wrapped(own[0], room - 2, " " * (own[0].index("* [") + 4))
            lines += own
        if hidden := len(self._groups) - len(self.items):
            lines.append(f"... and {count(hidden, 'weaker term')} (max_terms=None shows all)")
        if hidden := self.equation.coef.shape[0] - len(outputs):
            more = count(hidden, "rarer class", "rarer classes")
            lines.append(f"... and {more} (max_classes=None shows all)")
        return [f"  {line}" for line in lines]

    @cached_property
    def _groups(self) -> list[Ints]:
        """The positions of each item, strongest first."""
        equation = self.equation
        groups: dict[tuple[int, int], list[int]] = {}
        for sharing in self.reader.shared_terms(equation, equation.strongest(None, self.outputs)):
            i = int(sharing[0])
            feature, is_slope = int(self.features[i]), i < len(equation.low)
            is_joint = self._is_other(sharing) or (is_slope and feature in self.curves)
            key = feature, -1 if is_joint else self._run_start(i)
            groups.setdefault(key, []).extend(sharing)
        return [np.array(positions) for positions in groups.values()]

    def _is_other(self, positions: Ints) -> bool:
        return self.other is not None and bool(self.other[self.equation.index[positions]].all())

    def _run_start(self, i: int) -> int:
        """The first of the adjacent intervals that add the same as term ``i``; else that term."""
        index, coef = self.equation.index, self.equation.coef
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
        assert self.ranked is not None
        ranked = self.ranked
        found: dict[int, list[Ints]] = {}
        for positions in self._groups:
            found.setdefault(int(self.features[positions[0]]), []).append(positions)
        return [found[feature] for feature in sorted(found, key=lambda j: -ranked[j])]

    def _limited(self, groups: list[Ints]) -> list[Ints]:
        """One feature's strongest: numbers in the order of their terms, and levels by effect."""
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
        i, feature = positions[0], int(self.features[positions[0]])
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
            terms, sharing = self.equation.terms, self.equation.index[positions]
            name = shared_name(self.reader, terms, sharing, self.most)
            return Item(feature, positions, f"[{name}]")
        origin = 0.0 if feature in self.curves else self.origin[i]
        return Item(feature, positions, measured_from(self.value_of(i), origin))

    def _others(self, feature: int, positions: Ints) -> str:
        codes = self.equation.terms.level[self.equation.index[positions]]
        names = ", ".join(self.reader.level(feature, code) for code in codes[:_OTHERS_WIDTH])
        names = names if width(names) <= _OTHERS_WIDTH else count(len(codes), "level")
        return f"[{self.reader.name(feature)} is any other]  ({names})"

    def _rows(self, item: Item) -> Iterator[list[str]]:
        reader, curve = self.reader, item.curve
        if curve is None:
            yield [*self._figures(self.equation.coef[:, item.positions[0]]), f"* {item.text}"]
            return
        yield [*[""] * (len(self.outputs) - 1), "+", f"curve({reader.name(item.feature)})"]
        first, last = curve.knots[[0, -1]]
        for slope, end, bounds in zip(
            curve.tails.T, (first, last), [(-math.inf, first), (last, math.inf)], strict=True
        ):
            if slope[self.outputs].any():
                origin = float(reader.value(item.feature, end))
                beyond = measured_from(clipped(reader, item.feature, *bounds), origin)
                yield [*self._figures(slope), f"* {beyond}"]

    def _table(self, curve: CurveEffect, room: int) -> list[str]:
        reader, knots, values = self.reader, curve.knots, curve.values[self.outputs]
        gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(gaps[1:], gaps[:-1])
        rows = [["at", *map(reader.knot, [curve.feature] * len(knots), knots, nearest)]]
        size = np.abs(values).max(initial=0 if reader.family.scores_in_target_units else 1)
        for k, row in zip(self.outputs, values, strict=True):
            name = reader.label(k) if reader.n_outputs > 1 else "adds"
            rows.append([name, *(reader.effect(value, size) for value in row)])
        return [f"    {line}" for line in folded(rows, room - 4)]

    def _constants(self, values: Floats) -> list[str]:
        is_plane = self.equation.terms is self.reader.tree.planes.terms
        if is_plane or not self.reader.family.scores_in_target_units:
            return self._figures(values)
        return ["+" * bool(values[0] >= 0) + self.reader.target_value(values[0])]

    def _figures(self, values: Floats) -> list[str]:
        return [signed(x, self.reader.digits) if x else "0" for x in values[self.outputs]]


def plane_block(reader: Reader, node: int, most: int | None) -> Block:
    return Block(reader, reader.planes.at(node), np.zeros(1, int), most)


def leaf_block(reader: Reader, node: int, outputs: Ints, most: int | None) -> Block:
    tree = reader.tree
    block = Block(reader, reader.leaves.at(node).times(reader.sign), outputs, most)
    if not tree.has_base:
        return block
    coef, equation = tree.leaves.coef[tree.equation[node]], block.equation
    curves = _curves(block, reader.effects.total(node))
    # A curve's mean includes the indicators that this leaf rules out.
    absent = np.isin(equation.terms.feature, list(curves))
    absent[equation.index] = False
    shift = reader.sign * coef[:, absent] @ reader.effects.centre[absent]
    equation = replace(equation, intercept_at_centre=equation.intercept_at_centre + shift)
    other, ranked = _other_levels(reader, coef), _strengths(block)
    return replace(block, equation=equation, curves=curves, other=other, ranked=ranked)


def change_block(reader: Reader, node: int, outputs: Ints, most: int | None) -> Block:
    """The base's levels are measured from their average. A change names only those it moves."""
    equation = reader.changes.at(node, centred=not node).times(reader.sign)
    block = Block(reader, equation, outputs, most)
    return replace(
        block,
        curves=_curves(block, reader.effects.change(node)),
        other=None if node else _other_levels(reader, reader.changes.stored.coef[0]),
        ranked=_strengths(block) if node else reader.importances,
    )


def _strengths(block: Block) -> Floats:
    """Roughly how far each feature moves the score."""
    equation = block.equation
    sizes = np.abs(equation.coef).max(axis=0) * equation.scale
    return np.bincount(block.features, sizes).astype(np.float64)


def _curves(block: Block, total: EffectSum) -> dict[int, CurveEffect]:
    """The features that are more than one slope, or are a step, whose slope would say nothing."""
    equation, terms = block.equation, block.equation.terms
    slopes = equation.index[np.flatnonzero(equation.coef[:, : len(equation.low)].any(axis=0))]
    features = terms.feature[slopes]
    is_curve = (np.bincount(features)[features] > 1) | block.reader.is_step[slopes]
    effects = {j: total.effects.get(j) for j in features[is_curve].tolist()}
    return {j: effect for j, effect in effects.items() if isinstance(effect, CurveEffect)}


def _is_line(terms: Terms, slope: int) -> bool:
    """Whether it runs over the whole range of its feature."""
    return bool(np.isinf([terms.start[slope], terms.stop[slope]]).all())


def _other_levels(reader: Reader, coef: Floats) -> Bools:
    n_levels = reader.encoding.unbinned.n_levels
    return (n_levels[reader.tree.terms.feature] > 2) & ~coef.any(axis=0)


def _round_means(equation: Equation) -> Floats:
    """A round number near the mean of each number for which 0 is no ordinary value."""
    origin, n = equation.origin.copy(), len(equation.low)
    centre, scale = equation.centre[:n], equation.scale[:n]
    for i in np.flatnonzero((np.abs(centre) > scale) & (scale > 0)):
        origin[i] = round(float(centre[i]), -math.floor(math.log10(scale[i])))
    return origin

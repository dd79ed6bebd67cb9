"""Lists the conditions that make a tree monotone, as sums that must not be negative.

Within a leaf, each slope of a signed feature must have its sign, and its levels must be in order. A
*border* is where raising that feature takes a row from one leaf to another. The score's *jump*
there must have the sign too, for every row that can cross.

The least jump is a sum over the other features, each at its worst value. Which value is worst
depends on the coefficients. So each such feature is a *choice* among *candidates*: all the values
that could be the worst. ``constraints`` turns these conditions into linear inequalities.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.encoding import Encoding
from .._model.records import Order
from .._model.regions import Condition, Interval, LevelSet, Regions
from .._model.terms import term_values
from .._model.tree import LEAF
from .._typing import Bools, Floats, Ints
from .moves import INTERCEPT, Moves

ALONE = -1  # in place of a choice, for a row that must hold by itself

_NO_TERMS = np.empty(0, np.intp)
Region = dict[int, Condition]


class TooManyConditions(ValueError):
    """Raised if a tree has too many conditions to be made monotone in reasonable time."""


class Border(NamedTuple):
    """A place where raising a signed feature takes a row from one leaf to another.

    The rows in ``region`` go from the first leaf of ``pair`` to the second.
    """

    signed: Order
    values: tuple[float, float]  # of the feature on either side: a threshold twice, or two levels
    pair: Ints
    region: Region  # of the other features

    @property
    def signs(self) -> Floats:
        """The sign of each leaf's score in the jump, with shape (2,)."""
        return self.signed.sign * np.array([-1.0, 1.0])


class Conditions:
    """The conditions of one tree, as the rows of a sparse matrix over ``flat_equations``.

    ``choices`` gives each row's choice, or ALONE. ``jumps`` are the rows of the borders. To such a
    row, the least candidate of each of its choices is added; ``jump_of_choice`` says which row that
    is. More than ``most`` rows raise ``TooManyConditions``.
    """

    def __init__(self, moves: Moves, encoding: Encoding, signs: Sequence[Order], most: int) -> None:
        self._moves, self._leaves, self._terms = moves, moves.tree.leaves, moves.tree.leaves.terms
        self._always_seen = {j for j, bins in encoding.bins.items() if bins.has_missing}
        self._count, self._width = 0, len(self._terms) + 1
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._at_codes: dict[int, tuple[Floats, Floats]] = {}  # by feature, for all leaves
        self.choices: list[Ints] = []
        self.jumps: list[int] = []
        self.jump_of_choice: list[int] = []
        regions = Regions(moves.tree, encoding.n_levels)
        for border in (each for signed in signs for each in _borders(regions, signed)):
            self._add_border(border)
            if self._count > most:
                raise TooManyConditions(
                    f"coef_signs puts over {most:,} conditions on the jumps between leaves. Use "
                    "fewer leaves or leaf_features, or segments on features that have no sign."
                )
        for signed in signs:
            self._add_leaves(signed)

    def matrix(self) -> sparse.csr_array:
        """Return the rows, with shape (n_conditions, n_leaves * (1 + n_terms))."""
        row, place, value = map(np.concatenate, zip(*self._entries, strict=True))
        shape = self._count, len(self._leaves.coef) * self._width
        return sparse.csr_array((value, (row, place)), shape)

    def _add(self, places: Ints, values: Floats, choice: int = ALONE) -> None:
        """Add a row for each row of ``values``, with its entries in the columns ``places``."""
        row, column = values.nonzero()
        where = places[column] if places.ndim == 1 else places[row, column]
        self._entries.append((self._count + row, where, values[row, column]))
        self.choices.append(np.full(len(values), choice))
        self._count += len(values)

    def _places(self, leaves: Ints, terms: Ints) -> Ints:
        """Return the columns of these terms in these leaves, as (n_leaves, n_terms)."""
        return np.asarray(1 + self._width * leaves[:, None] + terms)

    @cached_property
    def _own_terms(self) -> dict[int, Ints]:
        """The terms of each feature."""
        by_feature = np.argsort(self._terms.feature, kind="stable")
        features, firsts = np.unique(self._terms.feature[by_feature], return_index=True)
        return dict(zip(features.tolist(), np.split(by_feature, firsts[1:]), strict=False))

    @cached_property
    def _spread(self) -> Floats:
        """A typical change of each term. It scales a condition on a slope to units of score."""
        moves, spread = self._moves, np.zeros(len(self._terms))
        move, term = moves.members
        own = (moves.is_of_term & (moves.size > 0))[move]
        np.maximum.at(spread, term[own], moves.unit / moves.size[move[own]])
        return spread

    @cached_property
    def _deepest_move(self) -> Ints:
        """By leaf and term, 1 plus the last node on the path that can move it; or else 0."""
        moves, deepest = self._moves, np.zeros(self._leaves.centre.shape, np.intp)
        own = moves.is_of_term[moves.move]
        move = moves.move[own]
        np.maximum.at(deepest, (moves.leaf[own], moves.moved_term[own]), moves.node[move] + 1)
        return deepest

    def _is_in_play(self, pair: Ints) -> Bools:
        """Return which terms have a coefficient in each of two leaves, or may get one."""
        return np.asarray((self._leaves.coef[pair, 0] != 0) | (self._deepest_move[pair] > 0))

    def _add_leaves(self, signed: Order) -> None:
        """Add the conditions within each leaf: the signs of slopes, or the order of levels."""
        own = self._own_terms.get(signed.feature, _NO_TERMS)
        every = np.arange(len(self._leaves.coef))
        if signed.levels and len(own):
            places = self._places(every, own[list(signed.levels)])
            pairs = np.stack([places[:, :-1].ravel(), places[:, 1:].ravel()], axis=1)
            self._add(pairs, np.broadcast_to([-signed.sign, signed.sign], pairs.shape))
        else:
            slopes = own[own < self._terms.n_slopes]
            values = np.tile(signed.sign * self._spread[slopes], len(every))
            self._add(self._places(every, slopes).reshape(-1, 1), values[:, None])

    def _add_border(self, border: Border) -> None:
        """Add the jump at a border, and a choice for each other feature that affects it."""
        leaves, pair, n_slopes = self._leaves, border.pair, self._terms.n_slopes
        # Slopes are measured from a point among their values, so that a shift of 1e9 is harmless.
        origin = np.where(np.arange(len(self._terms)) < n_slopes, leaves.centre[pair[0]], 0.0)
        own = self._own_terms.get(border.signed.feature, _NO_TERMS)
        x = np.array(border.values)[:, None]
        values, slopes = np.stack([origin, origin]), own[own < n_slopes]
        values[:, own] = (self._terms.level[own] == x) & bool(border.signed.levels)
        values[:, slopes] = x.clip(leaves.low[pair][:, slopes], leaves.high[pair][:, slopes])
        gains = np.insert((values - leaves.centre[pair]) * self._is_in_play(pair), 0, 1.0, axis=1)
        self.jumps.append(self._count)
        self._add_gain(border, np.arange(INTERCEPT, len(origin)), gains)
        for feature, terms in self._differing(border):
            self.jump_of_choice.append(self.jumps[-1])
            if self._terms.level[terms[0]] >= 0:
                self._add_levels(border, feature, terms, len(self.jump_of_choice) - 1)
            else:
                self._add_numbers(border, feature, terms, origin, len(self.jump_of_choice) - 1)

    def _add_gain(self, border: Border, terms: Ints, values: Floats, choice: int = ALONE) -> None:
        """Add rows for the jump that some values of ``terms`` make at a border.

        The last two axes of ``values`` are the two leaves and the terms.
        """
        rows = (values * border.signs[:, None]).reshape(-1, 2 * len(terms))
        self._add(self._places(border.pair, terms).ravel(), rows, choice)

    def _differing(self, border: Border) -> Iterator[tuple[int, Ints]]:
        """Yield each other feature whose effect may differ between the leaves, with those terms."""
        leaves, terms, (a, b) = self._leaves, self._terms, border.pair
        differs = leaves.coef[a, 0] != leaves.coef[b, 0]
        differs |= self._deepest_move[a] != self._deepest_move[b]
        for bounds in leaves.low, leaves.high:
            differs[: terms.n_slopes] |= bounds[a] != bounds[b]
        # For a gap or a level that training never saw, each leaf takes its own mean.
        differs[: terms.n_slopes] |= np.isnan(terms.fill)
        differs |= terms.level >= 0
        differs &= self._is_in_play(border.pair).any(axis=0)
        for feature in sorted(set(terms.feature[differs].tolist()) - {border.signed.feature}):
            own = self._own_terms[feature]
            yield feature, own[differs[own]]

    def _add_levels(self, border: Border, feature: int, terms: Ints, choice: int) -> None:
        """Add a categorical feature's candidates: each level that can occur, and an unseen one."""
        every, within = self._own_terms[feature], border.region.get(feature)
        allowed = every[within.allowed] if isinstance(within, LevelSet) else every
        differs = np.zeros(len(self._terms), bool)
        differs[terms] = True
        idle = allowed[~differs[allowed]][:1]  # one stands for all that add nothing
        places = self._places(border.pair, np.append(allowed[differs[allowed]], idle)).T
        self._add(places, np.broadcast_to(border.signs, places.shape), choice)
        may_be_unseen = feature not in self._always_seen and (not within or within.takes_other)
        if may_be_unseen or not len(allowed):
            self._add_gain(border, terms, self._leaves.centre[border.pair][:, terms], choice)

    def _add_numbers(
        self, border: Border, feature: int, terms: Ints, origin: Floats, choice: int
    ) -> None:
        """Add a numeric feature's candidates: its knots, the ends of its range, gaps and codes."""
        within = border.region.get(feature, Interval(feature, -np.inf, np.inf, True))
        assert isinstance(within, Interval)
        slopes = terms[terms < self._terms.n_slopes]
        low, high = (side[border.pair][:, slopes] for side in (self._leaves.low, self._leaves.high))
        # The gap between the two leaves is straight from one of these to the next.
        knots = np.concatenate([low, high, origin[slopes]], axis=None).tolist()
        knots += [within.low, within.high] if len(slopes) else [0.0]
        inside = {min(max(knot, within.low), within.high) for knot in knots}
        x = np.array(sorted(filter(math.isfinite, inside)))
        ordinary = np.zeros((len(x), 2, len(terms)))
        ordinary[:, :, : len(slopes)] = x[:, None, None].clip(low, high)
        has_numbers = within.low < within.high
        values = self._gaps_and_codes(border.pair, terms, within)
        if has_numbers:
            values = np.concatenate([ordinary, values])
        self._add_gain(border, terms, values - origin[terms], choice)
        # Where a slope never ends, the jump must not fall along it.
        for end, bounds in (within.low, low), (within.high, high):
            if has_numbers and math.isinf(end) and np.isinf(bounds).any():
                rise = np.isinf(bounds) * np.sign(end) * self._spread[slopes].max()
                self._add_gain(border, slopes, rise)

    def _gaps_and_codes(self, pair: Ints, terms: Ints, within: Interval) -> Floats:
        """Return the terms' values in both leaves, at each code or gap that can be ``within``."""
        feature, leaves = within.feature, self._leaves
        own = self._own_terms[feature]
        if feature not in self._at_codes:
            x = np.append(self._terms.special_values.get(feature, []), np.nan)
            cells = x[:, None].repeat(len(own), axis=1)
            bounds = zip(leaves.low, leaves.high, strict=True)
            values = np.stack([term_values(self._terms, own, cells, *b) for b in bounds], axis=1)
            self._at_codes[feature] = x, np.where(np.isnan(values), leaves.centre[:, own], values)
        x, values = self._at_codes[feature]
        return values[:, pair[:, None], own.searchsorted(terms)][within.holds(x)]


def _borders(regions: Regions, signed: Order) -> Iterator[Border]:
    """Yield every border of a signed feature."""
    tree = regions.tree
    for node in np.flatnonzero(tree.feature == signed.feature).tolist():
        region = regions.of(node)
        own, first = region.pop(signed.feature, None), int(tree.first_child[node])
        for values, sides in _crossings(regions, node, signed, own):
            start = [(first + side) for side in sides]
            for below, shared in _reachable_leaves(
                regions, start[0], region, signed, values[0], False
            ):
                for above, both in _reachable_leaves(
                    regions, start[1], shared, signed, values[1], True
                ):
                    yield Border(signed, values, np.array([below, above]), both)


def breaks_level_order(regions: Regions, signed: Order) -> bool:
    """Return whether any split parts some levels from both lower and higher ones."""
    if not signed.levels:
        return False
    levels = np.array(signed.levels)
    for node in np.flatnonzero(regions.tree.feature == signed.feature).tolist():
        own = regions.of(node).get(signed.feature)
        reaching = levels[own.allowed[levels]] if isinstance(own, LevelSet) else levels
        if np.count_nonzero(np.diff(regions.level_branches(node)[reaching])) > 1:
            return True
    return False


def _crossings(
    regions: Regions, node: int, signed: Order, own: Condition | None
) -> Iterator[tuple[tuple[float, float], tuple[int, int]]]:
    """Yield each pair of neighbouring values that a node separates, with the branch of each."""
    if not signed.levels:
        cut = float(regions.tree.threshold[node])
        low, high = (own.low, own.high) if isinstance(own, Interval) else (-np.inf, np.inf)
        if low < cut < high:
            yield (cut, cut), (0, 1)
        return
    branch = regions.level_branches(node).tolist()
    for lower, higher in pairwise(signed.levels):
        both_come = not isinstance(own, LevelSet) or own.allowed[[lower, higher]].all()
        if both_come and branch[lower] != branch[higher]:
            yield (lower, higher), (branch[lower], branch[higher])


def _reachable_leaves(
    regions: Regions, top: int, region: Region, signed: Order, value: float, just_above: bool
) -> Iterator[tuple[int, Region]]:
    """Yield the leaves below ``top`` that rows of a region reach, each with its part of the region.

    The signed feature is held at ``value``, or ``just_above`` it.
    """
    tree, stack = regions.tree, [(top, region)]
    while stack:
        node, region = stack.pop()
        feature, first = int(tree.feature[node]), int(tree.first_child[node])
        if feature == LEAF:
            yield int(tree.equation[node]), region
        elif feature == signed.feature and signed.levels:
            stack.append((first + int(regions.level_branches(node)[int(value)]), region))
        elif feature == signed.feature:
            cut = tree.threshold[node]
            stack.append((first + int(value >= cut if just_above else value > cut), region))
        else:
            for side in range(tree.n_children[node]):
                condition = regions.branch(node, side)
                condition = region.get(feature, condition) & condition  # type: ignore[operator]
                if _has_room(condition):
                    stack.append((first + side, {**region, feature: condition}))


def _has_room(condition: Condition) -> bool:
    """Return whether any value meets a condition."""
    if isinstance(condition, Interval):
        return condition.takes_other or condition.low < condition.high
    return condition.takes_other or bool(condition.allowed.any())

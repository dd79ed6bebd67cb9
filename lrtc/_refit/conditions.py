"""What makes a tree monotone, as sums over its leaves' equations that must not be negative.

Within a leaf, each slope has the feature's sign and its levels are in order. At a border, the
least that the score can gain is a sum over the other features, each at its worst value. So each of
those is a choice among candidates: every value that could be the worst.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from .._data.encoding import Encoding
from .._model.records import Order
from .._model.regions import Interval, LevelSet, Regions
from .._model.terms import term_values
from .._typing import Bools, Floats, Ints
from .borders import Border, borders
from .moves import INTERCEPT, Moves

ALONE = -1

_NO_TERMS = np.empty(0, np.intp)


class TooManyConditions(ValueError):
    pass


class Conditions:
    """Rows over ``flat_equations``. Each is ALONE, or a candidate of one choice.

    ``jumps`` are the rows of the borders, and each adds the least candidate of each of its choices.
    """

    def __init__(
        self, moves: Moves, encoding: Encoding, orders: Sequence[Order], most: int
    ) -> None:
        self._moves, self._leaves, self._terms = moves, moves.tree.leaves, moves.tree.leaves.terms
        self._always_seen = {j for j, bins in encoding.bins.items() if bins.has_missing}
        self._count, self._width = 0, len(self._terms) + 1
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._at_codes: dict[int, tuple[Floats, Floats]] = {}  # by feature, for all leaves
        self.choices: list[Ints] = []
        self.jumps: list[int] = []
        self.jump_of_choice: list[int] = []
        regions = Regions(moves.tree, encoding.n_levels)
        for border in (each for order in orders for each in borders(regions, order)):
            self._add_border(border)
            if self._count > most:
                raise TooManyConditions(
                    f"coef_signs puts over {most:,} conditions on the jumps between leaves. Use "
                    "fewer leaves or leaf_features, or segments on features that have no sign."
                )
        for order in orders:
            self._add_leaves(order)

    def matrix(self) -> sparse.csr_array:
        row, place, value = map(np.concatenate, zip(*self._entries, strict=True))
        shape = self._count, len(self._leaves.coef) * self._width
        return sparse.csr_array((value, (row, place)), shape)

    def _add(self, places: Ints, values: Floats, choice: int = ALONE) -> None:
        """A row for each of ``values``, whose columns are at ``places``."""
        row, column = values.nonzero()
        where = places[column] if places.ndim == 1 else places[row, column]
        self._entries.append((self._count + row, where, values[row, column]))
        self.choices.append(np.full(len(values), choice))
        self._count += len(values)

    def _places(self, leaves: Ints, terms: Ints) -> Ints:
        return np.asarray(1 + self._width * leaves[:, None] + terms)

    @cached_property
    def _own_terms(self) -> dict[int, Ints]:
        order = np.argsort(self._terms.feature, kind="stable")
        features, firsts = np.unique(self._terms.feature[order], return_index=True)
        return dict(zip(features.tolist(), np.split(order, firsts[1:]), strict=False))

    @cached_property
    def _spread(self) -> Floats:
        """A typical change of each term, which puts a row about its coefficient in scores."""
        moves, spread = self._moves, np.zeros(len(self._terms))
        move, term = moves.members
        own = (moves.is_of_term & (moves.size > 0))[move]
        np.maximum.at(spread, term[own], moves.unit / moves.size[move[own]])
        return spread

    @cached_property
    def _deepest_move(self) -> Ints:
        """By leaf and term, the last node on the way that can move it, plus 1; or 0."""
        moves, deepest = self._moves, np.zeros(self._leaves.centre.shape, np.intp)
        own = moves.is_of_term[moves.move]
        move = moves.move[own]
        np.maximum.at(deepest, (moves.leaf[own], moves.moved_term[own]), moves.node[move] + 1)
        return deepest

    def _is_in_play(self, pair: Ints) -> Bools:
        return np.asarray((self._leaves.coef[pair, 0] != 0) | (self._deepest_move[pair] > 0))

    def _add_leaves(self, order: Order) -> None:
        own, every = (
            self._own_terms.get(order.feature, _NO_TERMS),
            np.arange(len(self._leaves.coef)),
        )
        if order.levels and len(own):
            places = self._places(every, own[list(order.levels)])
            pairs = np.stack([places[:, :-1].ravel(), places[:, 1:].ravel()], axis=1)
            self._add(pairs, np.broadcast_to([-order.sign, order.sign], pairs.shape))
        else:
            slopes = own[own < self._terms.n_slopes]
            values = np.tile(order.sign * self._spread[slopes], len(every))
            self._add(self._places(every, slopes).reshape(-1, 1), values[:, None])

    def _add_border(self, border: Border) -> None:
        leaves, pair, n_slopes = self._leaves, border.pair, self._terms.n_slopes
        # Slopes are measured from a point among their values, so that a shift of 1e9 is harmless.
        origin = np.where(np.arange(len(self._terms)) < n_slopes, leaves.centre[pair[0]], 0.0)
        own, x = self._own_terms.get(border.order.feature, _NO_TERMS), np.c_[list(border.values)]
        values, slopes = np.stack([origin, origin]), own[own < n_slopes]
        values[:, own] = (self._terms.level[own] == x) & bool(border.order.levels)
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
        """The last two axes of ``values`` are the two leaves and the terms."""
        rows = (values * border.signs[:, None]).reshape(-1, 2 * len(terms))
        self._add(self._places(border.pair, terms).ravel(), rows, choice)

    def _differing(self, border: Border) -> Iterator[tuple[int, Ints]]:
        """The other features whose effect may differ between the leaves, and by which terms."""
        leaves, terms, (a, b) = self._leaves, self._terms, border.pair
        differs = leaves.coef[a, 0] != leaves.coef[b, 0]
        differs |= self._deepest_move[a] != self._deepest_move[b]
        for bounds in leaves.low, leaves.high:
            differs[: terms.n_slopes] |= bounds[a] != bounds[b]
        # For a gap or a level that training never saw, each leaf takes its own mean.
        differs[: terms.n_slopes] |= np.isnan(terms.fill)
        differs |= terms.level >= 0
        differs &= self._is_in_play(border.pair).any(axis=0)
        for feature in sorted(set(terms.feature[differs].tolist()) - {border.order.feature}):
            own = self._own_terms[feature]
            yield feature, own[differs[own]]

    def _add_levels(self, border: Border, feature: int, terms: Ints, choice: int) -> None:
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
        values = [*[ordinary] * has_numbers, self._gaps_and_codes(border.pair, terms, within)]
        self._add_gain(border, terms, np.concatenate(values) - origin[terms], choice)
        for end, bounds in (within.low, low), (within.high, high):
            if has_numbers and math.isinf(end) and np.isinf(bounds).any():
                rise = np.isinf(bounds) * np.sign(end) * self._spread[slopes].max()
                self._add_gain(border, slopes, rise)

    def _gaps_and_codes(self, pair: Ints, terms: Ints, within: Interval) -> Floats:
        """The terms' values in both leaves, at each code and at a gap that can be ``within``."""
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

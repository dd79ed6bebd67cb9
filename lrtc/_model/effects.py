"""Each feature's effect on the score, as a curve or as a value for each level.

Text, pictures and the report show these. They are sums of the parts in the ``EffectTable``, with
all the terms of one feature joined.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import Bools, Floats, Ints
from .effect_table import EffectTable
from .pieces import pooled_scale
from .terms import term_values
from .tree import MISSING, SLOPE, Terms, Tree


@dataclass(frozen=True, eq=False)
class CurveEffect:
    """The effect of a numeric feature: straight between the knots, and with the slopes ``tails``
    beyond them.
    """

    feature: int
    knots: Floats  # (n_knots,) finite and ascending; a line without bounds has one, its origin
    values: Floats  # (n_outputs, n_knots)
    tails: Floats  # (n_outputs, 2) the slope below and above the knots; 0 where numbers are held
    missing: Floats | None  # (n_outputs,); None if training had none: the leaf's mean applies
    special: dict[float, Floats]  # each special value's effect, (n_outputs,)

    def at(self, x: Floats) -> Floats:
        """Evaluate the curve at numbers that are neither missing nor special.

        Returns an array of shape (n_outputs, len(x)).
        """
        x = np.asarray(x, dtype=np.float64)
        beyond = np.array([(x - self.knots[0]).clip(max=0), (x - self.knots[-1]).clip(0)])
        return (
            np.array([np.interp(x, self.knots, row) for row in self.values]) + self.tails @ beyond
        )


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """The effect of a categorical feature. An unseen level adds its leaf's mean effect."""

    feature: int
    values: Floats  # (n_outputs, n_levels)
    other: Bools  # (n_levels,) those without a coefficient; they share one value


Effect = CurveEffect | LevelEffects


@dataclass(frozen=True, eq=False)
class EffectSum:
    """``intercept`` plus an effect for each feature that has one, without the class offset.

    Each effect is 0 at its feature's value in ``Effects.references``, or else on average.
    """

    intercept: Floats  # (n_outputs,)
    effects: dict[int, Effect]  # by feature, in order


class _Coefficients(NamedTuple):
    """A list of coefficients, each of which adds ``coef * (value - origin)``.

    A term may appear several times, with different bounds.
    """

    term: Ints  # (n,)
    coef: Floats  # (n_outputs, n)
    low: Floats  # (n,) -inf for an indicator
    high: Floats

    def take(self, which: Ints | Bools) -> _Coefficients:
        return _Coefficients(
            self.term[which], self.coef[:, which], self.low[which], self.high[which]
        )


class Effects:
    """Computes the effects of a tree's base, of each node's changes, and of each node in total.

    A tree without a base has none of its own, so there a node's total is the weighted mean of the
    leaves below it. With ``sign=-1``, the scores of a two-class model are those of its first class.
    """

    def __init__(self, tree: Tree, sign: float = 1.0) -> None:
        self.tree, self.terms, self.sign = tree, tree.terms, sign
        self._table = EffectTable.of_tree(tree)

    @cached_property
    def base(self) -> EffectSum:
        return self.total(0)

    def total(self, node: int) -> EffectSum:
        """Return the sum of the base and of the changes on the path to a node."""
        return self._sum(self._weights(node))

    def change(self, node: int) -> EffectSum:
        """Return what a node adds to its parent's total. For the root, that is the base."""
        if not node:
            return self.base
        return self._sum(self._weights(node) - self._weights(self.tree.parent[node]))

    @cached_property
    def centre(self) -> Floats:
        """Each term's mean over all training rows."""
        centres = self._table.centre
        return centres[0] if self.tree.has_base else self._weights(0) @ centres

    @cached_property
    def references(self) -> dict[int, float]:
        """The value at which a feature's effect is 0, for the features that have a natural one.

        That is the first of two levels, or a round, typical value of a straight line. Curves and
        more levels are measured from their mean over all training rows instead.
        """
        leaves, found = self.tree.leaves, {}
        spread = pooled_scale(self.tree)
        for feature, own in self._terms_of.items():
            slopes = own[own < self.terms.n_slopes]
            if len(own) == 2 and self.terms.level[own[0]] == 0:
                found[feature] = 0.0
            elif len(slopes) == 1:
                j = slopes[0]
                ends = leaves.low[:, j].min(), leaves.high[:, j].max()
                found[feature] = round_origin(float(self.centre[j]), float(spread[j]), *ends)
        return found

    @cached_property
    def origin(self) -> Floats:
        """The value from which each term is measured: that at its reference, or else its mean."""
        origin = self.centre.copy()
        for feature, value in self.references.items():
            level = self.terms.level[own := self._terms_of[feature]]
            origin[own] = np.where(level == SLOPE, value, level == 0)
        return origin

    def _weights(self, node: int) -> Floats:
        """Return the weight of each part of the table in a node's total."""
        tree, shares = self.tree, np.zeros(len(self._table.intercept))
        if tree.has_base:
            shares[tree.path(node)] = 1
            return shares
        leaves, level = [], [node]
        while level:
            leaves += [each for each in level if not tree.n_children[each]]
            level = [child for each in level for child in tree.children(each)]
        shares[tree.equation[leaves]] = tree.weight[leaves] / tree.weight[leaves].sum()
        return shares

    def _sum(self, weights: Floats) -> EffectSum:
        """Add up the table's parts with these weights, and join the terms of each feature."""
        terms, table, rows = self.terms, self._table, np.flatnonzero(weights)
        coef = table.coef[rows] * weights[rows, None, None]
        moved = np.einsum("mkj,mj->k", coef, self.origin - table.centre[rows])
        intercept = weights @ table.intercept + moved
        if self.tree.has_base:  # whose parts share their ranges, so each term needs one entry
            coef, rows = coef.sum(axis=0, keepdims=True), rows[:1]
        room = [(0, 0), (0, len(terms) - terms.n_slopes)]
        low = np.pad(table.low[rows], room, constant_values=-np.inf)
        high = np.pad(table.high[rows], room, constant_values=np.inf)
        row, term = np.nonzero(coef.any(axis=1))
        entries = _Coefficients(
            term, self.sign * coef[row, :, term].T, low[row, term], high[row, term]
        )
        order = np.argsort(terms.feature[term], kind="stable")
        features, starts = np.unique(terms.feature[term[order]], return_index=True)
        groups = zip(features.tolist(), np.split(order, starts[1:]), strict=False)
        effects = {feature: self._effect(feature, entries.take(own)) for feature, own in groups}
        return EffectSum(self.sign * intercept, effects)

    def _effect(self, feature: int, entries: _Coefficients) -> Effect:
        own = self._terms_of[feature]
        if self.terms.level[own[0]] < 0:
            return self._curve(feature, entries)
        coef = np.zeros((len(entries.coef), len(own)))
        np.add.at(coef.T, self.terms.level[entries.term], entries.coef.T)
        other = np.count_nonzero(coef, axis=0) == 0
        return LevelEffects(feature, coef - (coef @ self.origin[own])[:, None], other)

    def _curve(self, feature: int, entries: _Coefficients) -> CurveEffect:
        """Join a numeric feature's coefficients into a curve, with a knot at each finite bound."""
        terms, own = self.terms, self._terms_of[feature]
        slopes = entries.take(terms.level[entries.term] == SLOPE)
        knots = np.unique([slopes.low, slopes.high])
        knots = knots[np.isfinite(knots)]
        if not len(knots):
            knots = self.origin[slopes.term[:1]] if len(slopes.term) else np.zeros(1)
        tails = slopes.coef @ np.isinf([slopes.low, slopes.high]).T
        codes = terms.special_values.get(feature, np.empty(0))
        gaps = _scores(terms, entries, self.origin, np.append(codes, np.nan), True)
        is_known = (terms.level[own] == MISSING).any() or not np.isnan(
            terms.fill[own[own < terms.n_slopes]]
        ).any()
        return CurveEffect(
            feature,
            knots,
            _scores(terms, entries, self.origin, knots, False),
            tails,
            gaps[:, -1] if is_known else None,
            dict(zip(codes.tolist(), gaps.T, strict=False)),
        )

    @cached_property
    def _terms_of(self) -> dict[int, Ints]:
        """The positions of each feature's terms."""
        order = np.argsort(self.terms.feature, kind="stable")
        features, starts = np.unique(self.terms.feature[order], return_index=True)
        return dict(zip(features.tolist(), np.split(order, starts[1:]), strict=False))


def round_origin(mean: float, spread: float, low: float, high: float) -> float:
    """Return 0 if that is a typical value of a term, and else a round number near its mean."""
    is_flag = 0 < mean < 1 and math.isclose(spread**2, mean * (1 - mean), rel_tol=0.2)
    if not spread > 0 or (low <= 0 <= high and (is_flag or abs(mean) <= spread)):
        return 0.0
    rounded = round(mean, -math.floor(math.log10(spread)))
    return rounded if low <= rounded <= high else round(mean, 1 - math.floor(math.log10(spread)))


def _scores(
    terms: Terms, entries: _Coefficients, origin: Floats, x: Floats, are_gaps: bool
) -> Floats:
    """Compute what one feature's coefficients add at each ``x``, with shape (n_outputs, len(x)).

    With ``are_gaps``, the values are missing or special. Otherwise they are read as ordinary
    numbers, even if a knot equals a special value.
    """
    term, is_slope = entries.term, terms.level[entries.term] == SLOPE
    if are_gaps:
        free = np.full(terms.n_slopes, np.inf)
        values = term_values(terms, term, np.tile(x[:, None], len(term)), -free, free)
    else:
        values = np.where(is_slope, x[:, None], 0.0)
    return entries.coef @ np.nan_to_num(values.clip(entries.low, entries.high) - origin[term]).T

"""Each feature's effect on the score: in the base, in a node's changes and in a node's total."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import Bools, Floats, Ints
from .terms import term_values
from .tree import MISSING, SLOPE, Terms, Tree


@dataclass(frozen=True, eq=False)
class Curve:
    """A number's effect: straight between the knots, and going on beyond them at ``tails``."""

    feature: int
    knots: Floats  # (n_knots,) finite and ascending; a line without bounds has one, its mean
    values: Floats  # (n_outputs, n_knots)
    tails: Floats  # (n_outputs, 2) the slope below and above the knots; 0 where numbers are held
    missing: Floats | None  # (n_outputs,); None if training had none: the leaf's mean applies
    special: dict[float, Floats]  # each special value's effect, (n_outputs,)

    def at(self, x: Floats) -> Floats:
        """For ordinary numbers, with shape (n_outputs, len(x))."""
        x = np.asarray(x, dtype=np.float64)
        beyond = np.array([(x - self.knots[0]).clip(max=0), (x - self.knots[-1]).clip(0)])
        return (
            np.array([np.interp(x, self.knots, row) for row in self.values]) + self.tails @ beyond
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical feature's effect. An unseen level adds its leaf's mean."""

    feature: int
    values: Floats  # (n_outputs, n_levels)
    other: Bools  # (n_levels,) those without a coefficient; they share one value


Effect = Curve | Levels


@dataclass(frozen=True, eq=False)
class Sum:
    """``intercept`` plus an effect for each feature that has one, without the class offset.

    Effects are measured from their mean over all training rows.
    """

    intercept: Floats  # (n_outputs,)
    effects: dict[int, Effect]  # by feature, in order


class _Entries(NamedTuple):
    """``coef * (value - centre)`` for each entry. A term may have several, with other bounds."""

    term: Ints  # (n,)
    coef: Floats  # (n_outputs, n)
    low: Floats  # (n,) -inf for an indicator
    high: Floats

    def take(self, which: Ints | Bools) -> _Entries:
        return _Entries(self.term[which], self.coef[:, which], self.low[which], self.high[which])


class Effects:
    """``total(node)`` is the sum of ``change`` along the node's path; the root's is the base.

    In a model that was not grown as changes, a node's total is the weighted mean of its leaves.
    With ``sign=-1``, the score of a two-class model is that of its first class.
    """

    def __init__(self, tree: Tree, sign: float = 1.0) -> None:
        self.tree, self.terms, self.sign = tree, tree.leaves.terms, sign

    @cached_property
    def base(self) -> Sum:
        return self.total(0)

    def total(self, node: int) -> Sum:
        if self.tree.has_base:
            return self._of_changes(self.tree.path(node))
        return self._of_leaves(self._shares(node))

    def change(self, node: int) -> Sum:
        if self.tree.has_base or not node:
            return self._of_changes([node]) if node else self.base
        return self._of_leaves(self._shares(node) - self._shares(self.tree.parent[node]))

    @cached_property
    def centre(self) -> Floats:
        """Each term's mean over all training rows."""
        changes = self.tree.changes
        return changes.centre if changes.has_base else self._shares(0) @ self.tree.leaves.centre

    def _shares(self, node: int) -> Floats:
        """Each equation's share of the rows in the leaves below a node."""
        tree, leaves, level = self.tree, [], [node]
        while level:
            leaves += [each for each in level if not tree.n_children[each]]
            level = [child for each in level for child in tree.children(each)]
        shares = np.zeros(len(tree.leaves.intercept))
        shares[tree.equation[leaves]] = tree.weight[leaves] / tree.weight[leaves].sum()
        return shares

    def _of_changes(self, nodes: list[int]) -> Sum:
        changes = self.tree.changes
        own = np.isin(changes.node, nodes)
        coef = np.zeros((1, *self.tree.leaves.coef.shape[1:]))
        np.add.at(coef[0], (changes.output[own], changes.term[own]), changes.coef[own])
        return self._sum(changes.intercept[nodes].sum(axis=0), coef, np.zeros(1, int))

    def _of_leaves(self, shares: Floats) -> Sum:
        leaves, rows = self.tree.leaves, np.flatnonzero(shares)
        coef = leaves.coef[rows] * shares[rows, None, None]
        moved = np.einsum("mkj,mj->k", coef, self.centre - leaves.centre[rows])
        return self._sum(shares @ leaves.intercept + moved, coef, rows)

    def _sum(self, intercept: Floats, coef: Floats, rows: Ints) -> Sum:
        """``coef`` has a matrix for each equation of ``rows``, whose bounds it takes."""
        terms, leaves = self.terms, self.tree.leaves
        room = [(0, 0), (0, len(terms) - terms.n_slopes)]
        low = np.pad(leaves.low[rows], room, constant_values=-np.inf)
        high = np.pad(leaves.high[rows], room, constant_values=np.inf)
        row, term = np.nonzero(coef.any(axis=1))
        entries = _Entries(term, self.sign * coef[row, :, term].T, low[row, term], high[row, term])
        order = np.argsort(terms.feature[term], kind="stable")
        features, starts = np.unique(terms.feature[term[order]], return_index=True)
        groups = zip(features.tolist(), np.split(order, starts[1:]), strict=False)
        effects = {feature: self._effect(feature, entries.take(own)) for feature, own in groups}
        return Sum(self.sign * intercept, effects)

    def _effect(self, feature: int, entries: _Entries) -> Effect:
        own = self._terms_of[feature]
        if self.terms.level[own[0]] < 0:
            return self._curve(feature, entries)
        coef = np.zeros((len(entries.coef), len(own)))
        np.add.at(coef.T, self.terms.level[entries.term], entries.coef.T)
        other = np.count_nonzero(coef, axis=0) == 0
        return Levels(feature, coef - (coef @ self.centre[own])[:, None], other)

    def _curve(self, feature: int, entries: _Entries) -> Curve:
        terms, own = self.terms, self._terms_of[feature]
        slopes = entries.take(terms.level[entries.term] == SLOPE)
        knots = np.unique([slopes.low, slopes.high])
        knots = knots[np.isfinite(knots)]
        if not len(knots):
            knots = self.centre[slopes.term[:1]] if len(slopes.term) else np.zeros(1)
        tails = slopes.coef @ np.isinf([slopes.low, slopes.high]).T
        codes = terms.special_values.get(feature, np.empty(0))
        gaps = _scores(terms, entries, self.centre, np.append(codes, np.nan), True)
        is_known = (terms.level[own] == MISSING).any() or not np.isnan(
            terms.fill[own[own < terms.n_slopes]]
        ).any()
        return Curve(
            feature,
            knots,
            _scores(terms, entries, self.centre, knots, False),
            tails,
            gaps[:, -1] if is_known else None,
            dict(zip(codes.tolist(), gaps.T, strict=False)),
        )

    @cached_property
    def _terms_of(self) -> dict[int, Ints]:
        order = np.argsort(self.terms.feature, kind="stable")
        features, starts = np.unique(self.terms.feature[order], return_index=True)
        return dict(zip(features.tolist(), np.split(order, starts[1:]), strict=False))


def _scores(terms: Terms, entries: _Entries, centre: Floats, x: Floats, are_gaps: bool) -> Floats:
    """What one feature's entries add at ordinary numbers, or at missing and special ones."""
    term, is_slope = entries.term, terms.level[entries.term] == SLOPE
    if are_gaps:
        free = np.full(terms.n_slopes, np.inf)
        values = term_values(terms, term, np.tile(x[:, None], len(term)), -free, free)
    else:
        values = np.where(is_slope, x[:, None], 0.0)
    return entries.coef @ np.nan_to_num(values.clip(entries.low, entries.high) - centre[term]).T

"""Collect what is shown of a feature: its effect in the base and in segments, and its density.

The effects come from ``_model/effects.py``. This module adds the jumps at the splits on the feature
itself. The effect plots, the grid of coefficients and the bands of ``resample`` read it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._model.effects import CurveEffect, Effect, LevelEffects
from .._model.regions import Condition, Interval, LevelSet
from .._typing import Bools, Floats, Ints
from .reader import Reader
from .wording import largest

_MOST_SEGMENTS = 30  # the most that are drawn for one feature

_TAIL = 0.01  # the share of rows at each end that is outside the bulk
_TYPICAL = np.linspace(0.02, 0.98, 17)
# The summary parts the bulk into up to 32 intervals, at multiples of a power of two. With these
# few bars, each is a whole number of its intervals.
_MOST_BARS = 27
# A summary with fewer values is a histogram only if each value that holds a large share of the
# rows is a short number, as a measured value is and a mean is not.
_FEW_VALUES = 8
_LARGE_SHARE = 0.3


class Bars(NamedTuple):
    """A histogram. Each array has shape (n_bars,)."""

    left: Floats
    right: Floats
    share: Floats


class Density:
    """The distribution of a feature in training, from the summary that the model keeps.

    ``values`` ascend, and are level codes or the means of intervals of ordinary numbers. ``shares``
    are their shares of the rows. Both are empty if the model keeps no summary. ``inner_codes`` are
    the special values that lie among the ordinary numbers.
    """

    def __init__(self, reader: Reader, feature: int) -> None:
        value = share = np.empty(0)
        if record := reader.summary.record:
            start, value, share = record.distributions
            value, share = (each[start[feature] : start[feature + 1]] for each in (value, share))
        self._all, self._has_base = (value, share), reader.tree.has_base
        special = [] if reader.levels(feature) else reader.special.get(feature, [])
        is_ordinary = ~np.isnan(value) & ~np.isin(value, special)
        self.values, self.shares = value[is_ordinary], share[is_ordinary]
        low, high = self.values.min(initial=np.inf), self.values.max(initial=-np.inf)
        self.inner_codes = np.array([code for code in special if low < code < high])

    def spread(self, effects: Floats, limit: Condition | None) -> float:
        """Return the standard deviation of effects at ``values``, within a node's limit."""
        shares = self.shares * (limit.holds(self.values) if isinstance(limit, Interval) else 1)
        if not shares.any():
            return 0.0
        return float(np.sqrt(np.cov(effects, aweights=shares, ddof=0)))

    def share_of(self, code: float) -> float:
        """Return the share of rows that have this level code, special value or NaN."""
        value, share = self._all
        return float(share[np.isnan(value) if np.isnan(code) else value == code].sum())

    @property
    def is_detailed(self) -> bool:
        """Whether the summary has enough values to draw a histogram.

        It never has for a model without a base, or for wide sparse input.
        """
        if not self._has_base:
            return False
        heavy = self.values[self.shares > _LARGE_SHARE]
        are_measured = all(np.isclose(float(f"{x:.5g}"), x, rtol=1e-9, atol=0) for x in heavy)
        return len(self.values) >= _FEW_VALUES or (len(self.values) > 1 and are_measured)

    def bulk(self) -> tuple[float, float]:
        """Return the range without its tails, or the whole range if that leaves one value."""
        low, high = _quantiles(self.values, self.shares, [_TAIL, 1 - _TAIL])
        return (low, high) if low < high else (self.values[0], self.values[-1])

    def typical(self, knots: Floats) -> Floats:
        """Return two or more round numbers that are spread over the rows.

        Without a histogram, they are the curve's knots and the summary's few values instead.
        """
        if not self.is_detailed:
            found = np.unique(np.append(knots[np.isfinite(knots)], self.values))
        else:
            found = np.unique(_quantiles(self.values, self.shares, _TYPICAL))
            if len(found) == 1:
                found = np.unique(self.bulk())
            found = np.unique(found.round(1 - math.floor(math.log10(np.ptp(found))))) + 0.0
        return found if len(found) > 1 else np.append(found, found + 1)

    def quantiles(self, shares: ArrayLike) -> Floats:
        return _quantiles(self.values, self.shares, shares)

    @property
    def is_whole(self) -> bool:
        """Whether most rows are known to hold whole numbers, as those of a count do."""
        return bool(self.shares @ (self.values % 1 == 0) > self.shares.sum() / 2)

    def bars(self) -> Bars:
        """Return the histogram. A bar whose rows all lie at its upper end has no width."""
        if not self.is_detailed:
            return Bars(*np.empty((3, 0)))
        first, last = self.bulk()
        step = 2 ** np.ceil(np.log2((last - first) / _MOST_BARS))
        values = np.append(self.values, self.inner_codes)
        shares = np.append(self.shares, [self.share_of(code) for code in self.inner_codes])
        ends, bar = np.unique(np.ceil(values / step) * step, return_inverse=True)
        share = np.bincount(bar, shares).astype(float)
        is_point = np.bincount(bar, shares * (ends[bar] - values)) <= 1e-6 * step * share
        return Bars(np.where(is_point, ends, ends - step), ends, share)


def _quantiles(values: Floats, shares: Floats, wanted: ArrayLike) -> Floats:
    return np.take(values, (shares.cumsum() / shares.sum()).searchsorted(np.asarray(wanted)))


@dataclass(frozen=True, eq=False)
class EffectLine:
    """A feature's effect among one node's rows.

    The path to the node may split on the feature. ``shift`` is the sum of the jumps in the score at
    those splits, and ``limit`` holds the values that they allow.

    The line describes the rows of ``leaves``: those below the node that no other line does.
    """

    node: int
    leaves: Ints
    effect: Effect | None
    shift: Floats  # (n_outputs,)
    limit: Condition | None = None

    def at(self, x: np.ndarray) -> Floats:
        """Return the effect at ordinary numbers or level codes, of shape (n_outputs, len(x)).

        It is NaN for a value that cannot reach the node.
        """
        values = np.zeros(len(x))
        if isinstance(self.effect, CurveEffect):
            values = self.effect.at(x)
        elif isinstance(self.effect, LevelEffects):
            values = self.effect.values[:, x.astype(int)]
        return np.where(self._holds(x), values + self.shift[:, None], np.nan)

    def at_code(self, code: float) -> Floats:
        """Return the effect of a special value or of NaN, of shape (n_outputs,)."""
        value: Floats | None = None
        if isinstance(self.effect, CurveEffect):
            value = self.effect.missing if np.isnan(code) else self.effect.special.get(code)
        total = self.shift if value is None else self.shift + value
        return np.where(self._holds(np.array([code])), total, np.nan)

    def at_any(self, x: Floats, special: Floats) -> Floats:
        """Return ``at`` for values that may also be missing, or among the ``special`` ones."""
        values = self.at(np.nan_to_num(x))
        for i in np.flatnonzero(np.isnan(x) | np.isin(x, special)):
            values[:, i] = self.at_code(float(x[i]))
        return values

    @property
    def bends(self) -> Floats:
        """The knots of the curve, if there is one."""
        effect = self.effect
        if isinstance(effect, CurveEffect) and (len(effect.knots) > 1 or effect.tails.any()):
            return effect.knots
        return np.empty(0)

    @property
    def knots(self) -> Floats:
        """The numbers at which the line bends, starts or ends."""
        knots = self.bends
        if isinstance(self.limit, Interval):
            ends = np.array([self.limit.low, self.limit.high])
            ends = ends[np.isfinite(ends)]
            knots = np.concatenate([knots, ends, np.nextafter(ends, np.inf)])
        return knots

    def _holds(self, x: Floats) -> Bools:
        if isinstance(self.limit, LevelSet):
            return self.limit.allowed[x.astype(int)]
        return self.limit.holds(x) if self.limit else np.ones(len(x), dtype=bool)


@dataclass(frozen=True, eq=False)
class Profile:
    """All that is drawn of one feature. ``segments`` are the largest of ``n_segments``."""

    feature: int
    base: EffectLine
    segments: list[EffectLine]
    n_segments: int
    density: Density
    special: Floats  # the special values of a number that is not binned

    @property
    def lines(self) -> list[EffectLine]:
        return [self.base, *self.segments]

    def difference(self, line: EffectLine, output: int) -> float:
        """Return a segment's mean distance from the base, over the values that it allows."""
        values, shares = self.density.values, self.density.shares
        gaps = np.abs(line.at(values) - self.base.at(values))[output]
        known = ~np.isnan(gaps)
        return float(np.average(gaps[known], weights=shares[known])) if known.any() else 1.0


class Profiles:
    """Makes the profiles of one model's features, and computes each node's effects only once."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.tree = reader, reader.tree
        self._total = cache(reader.effects.total)
        # A node's own intercept may be that of one child, so a jump is between means over leaves.
        leaves = self.tree.leaves
        moves = np.einsum("mkj,mj->mk", leaves.coef, reader.effects.origin - leaves.centre)
        self._intercept = reader.sign * self.tree.node_means(leaves.intercept + moves)

    def of(self, feature: int, output: int | None, by_leaf: bool = False) -> Profile:
        """Return a feature's profile, with the segments of one output, or none if that is None.

        With ``by_leaf``, every leaf is a segment, whether or not the feature acts otherwise there.
        """
        reader, leaves = self.reader, self.tree.leaf_nodes
        owners = np.zeros_like(leaves) if output is None else self._owners(feature, output)
        owners = leaves if by_leaf else owners
        rows = np.bincount(owners, self.tree.weight[leaves])
        nodes = np.setdiff1d(owners, [0])
        shown = np.sort(nodes[largest(rows[nodes], None if by_leaf else _MOST_SEGMENTS)]).tolist()
        base, *lines = (self._line(node, leaves[owners == node], feature) for node in [0, *shown])
        special = np.array([] if reader.levels(feature) else reader.special.get(feature, []))
        return Profile(feature, base, lines, len(nodes), Density(reader, feature), special)

    def _owners(self, feature: int, output: int) -> Ints:
        """Return, for each leaf, the last node on its path that alters the feature's effect.

        That is the root, whose line is the base, if no other node does.
        """
        tree = self.tree
        alters = tree.feature[tree.parent] == feature
        own = tree.leaves.terms.feature == feature
        if tree.has_base:
            changes = tree.changes
            alters[changes.node[own[changes.term] & (changes.output == output)]] = True
        elif tree.leaves.coef[:, output, own].any():
            alters[tree.leaf_nodes] = True
        last = np.zeros(tree.n_nodes, dtype=int)
        for node in range(1, tree.n_nodes):
            last[node] = node if alters[node] else last[tree.parent[node]]
        return last[tree.leaf_nodes]

    def _line(self, node: int, leaves: Ints, feature: int) -> EffectLine:
        tree, shift = self.tree, np.zeros(self.reader.n_outputs)
        for child in tree.path(node)[1:]:
            if tree.feature[parent := int(tree.parent[child])] == feature:
                shift += self._intercept[child] - self._intercept[parent]
        limit = self.reader.regions.of(node).get(feature)
        return EffectLine(node, leaves, self._total(node).effects.get(feature), shift, limit)


def curve_pieces(reader: Reader) -> dict[int, Ints]:
    """Find the features whose curve has several pieces, in a model with a base.

    Returns the positions of each such feature's slopes in ``reader.pieces.terms``.
    """
    terms = reader.pieces.terms
    sloped = terms.feature[: terms.n_slopes if reader.tree.has_base else 0]
    features, counts = np.unique(sloped, return_counts=True)
    return {j: np.flatnonzero(sloped == j) for j in features[counts > 1].tolist()}

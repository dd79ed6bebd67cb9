"""Chooses the edges of all features' bins: the fewest that lose little of the score.

``BinErrors`` measures what a set of bins loses. ``EdgeOptions`` finds one feature's best edges for
every number of bins, by dynamic programming, and rounds them. ``BinChoice`` hands out bins across
the features. ``bin_model`` calls the last.
"""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import numpy as np

from ..._config import method
from ..._data.bins import Bins
from ..._data.float32 import float32_twin
from ..._typing import Floats, Ints
from .curve import SampledCurve
from .partition import best_partitions, joining_losses

_NOISE = 1e-9  # the share of a loss that rounding error may seem to save
# Where an edge is first tried. Closer in the tails, where a few rows may differ much.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, method.BIN_SLICES + 1)[1:-1])) / 2
_DIGITS = 17  # that tell any two doubles apart
_FLOAT32_ERROR = 2.0**-23


class _Addition(NamedTuple):
    """More intervals for one feature. The best addition sorts first."""

    change: float  # in the loss, for each level that is added
    position: int  # of the feature among the options
    n_intervals: int


class BinChoice:
    """Adds intervals where they save most, until little of the scores' ``variance`` is lost.

    ``n_additions`` is the number of such steps. A budget can stop after any of them.
    """

    def __init__(self, curves: list[SampledCurve], variance: float) -> None:
        allowed = method.BINNING_LOSS * variance
        self._options = [EdgeOptions(curve, allowed) for curve in curves]
        self._fewest = [int(np.isfinite(each.loss).argmax()) for each in self._options]
        self._additions = _allocate_bins(self._options, self._fewest.copy(), allowed)
        self.n_additions = len(self._additions)

    def bins(self, n_additions: int) -> dict[int, Bins]:
        """Return the bins after the first additions, by feature. Too weak a feature gets none."""
        counts = dict(enumerate(self._fewest)) | dict(self._additions[:n_additions])
        return {
            each.curve.feature: Bins(each.edges(count), each.curve.special, each.curve.has_missing)
            for each, count in zip(self._options, counts.values(), strict=True)
            if count
        }


def _allocate_bins(
    options: list[EdgeOptions], counts: list[int], allowed: float
) -> list[tuple[int, int]]:
    """Return the additions in order, each as a feature's position and its new interval count.

    They start from ``counts``, which is overwritten, and end once at most ``allowed`` is left to
    save.
    """
    left = sum(each.loss[k] - each.loss.min() for each, k in zip(options, counts, strict=True))
    candidates = sorted(_best_addition(each, counts[j], j) for j, each in enumerate(options))
    additions = []
    while left > allowed and candidates[0].change < 0:
        _, j, count = candidates[0]
        left -= options[j].loss[counts[j]] - options[j].loss[count]
        counts[j] = count
        additions.append((j, count))
        heapq.heapreplace(candidates, _best_addition(options[j], count, j))
    return additions


def _best_addition(options: EdgeOptions, count: int, position: int) -> _Addition:
    """Return the best way to go on from ``count`` intervals, which may add several at once."""
    savings = options.loss[count] * (1 - _NOISE) - options.loss[count + 1 :]
    if not len(savings):
        return _Addition(0.0, position, count)
    savings /= np.arange(1, len(savings) + 1) + (0 if count else options.curve.n_gaps)
    best = int(savings.argmax())
    return _Addition(-float(savings[best]), position, count + 1 + best)


class EdgeOptions:
    """One feature's best edges, for each number of intervals.

    ``loss[k]`` is the least squared error of k intervals, and 0 intervals drop the feature. A
    *place* is the position, among the curve's numbers, of the first one above an edge. A *slice*
    lies between two places that are tried. ``allowed`` is what all features together may lose.
    """

    def __init__(self, curve: SampledCurve, allowed: float) -> None:
        self.curve, self._errors = curve, BinErrors(curve)
        of_splits = curve.numbers.searchsorted(curve.thresholds, side="right")
        first = np.unique(np.concatenate([[0, len(curve.numbers)], of_splits, _first_tried(curve)]))
        self._places, self._slices = self._refined(first, allowed / method.BIN_SLICES)
        n = len(self._places)
        self._is_split = np.zeros(n + curve.n_gaps, np.uint8)
        self._is_split[self._places.searchsorted(of_splits)] = True
        joined = joining_losses(*self._slices, self._is_split)
        self._joined = np.ascontiguousarray(joined[:n, :n])
        self.loss, self._last_start = best_partitions(self._joined)
        self.loss[0] = np.inf if curve.must_stay else joined[0, -1]

    def _refined(self, places: Ints, tolerance: float) -> tuple[Ints, BinSums]:
        """Halve the slices that lose over ``tolerance``. Return the places and the slices' sums.

        A slice can lose much where a steep leaf holds only a part of it.
        """
        most = len(places) + 4 * method.BIN_SLICES
        while True:
            slices = self._errors.of(self.curve.with_gaps(places[:-1]))
            middles = (places[:-1] + places[1:]) // 2
            is_coarse = (slices.loss[: len(middles)] > tolerance) & (middles > places[:-1])
            if len(places) >= most or not is_coarse.any():
                return places, slices
            places = np.union1d(places, middles[is_coarse])

    def edges(self, count: int) -> Floats:
        """Return the rounded edges of the best ``count`` intervals."""
        if count == 1:
            return np.empty(0)
        bounds = [len(self._places) - 1]
        for k in range(count, 0, -1):
            bounds.insert(0, int(self._last_start[k, bounds[0]]))
        edges = self._rounded(bounds)
        starts = self.curve.with_gaps(self.curve.starts(edges))
        # Rounding takes the bins' means for fixed, but one far number can pull a mean away.
        if self._errors.of(starts).loss.sum() <= self.loss[count] * method.WORST_ROUNDING:
            return edges
        return np.array(
            [self._between(place, place, place) for place in self._places[bounds[1:-1]]]
        )

    def _rounded(self, bounds: list[int]) -> Floats:
        """Return a round edge for each inner bound. A split's edge keeps its place."""
        means = self.curve.means(self.curve.with_gaps(self._places[bounds[:-1]]))
        edges = []
        for i, at in enumerate(bounds[1:-1]):
            span = (int(self._places[at]),) * 3
            if not self._is_split[at]:
                span = self._rounding_range(
                    bounds[i], at, bounds[i + 2], means[:, i], means[:, i + 1]
                )
            edges.append(self._between(*span))
        return np.array(edges)

    def _between(self, first: int, best: int, last: int) -> float:
        """Return the roundest edge whose place is from ``first`` to ``last``, near ``best``."""
        numbers = self.curve.numbers
        edge = roundest(numbers[first - 1], numbers[last], numbers[best - 1])
        above = numbers.searchsorted(edge, side="right")
        if numbers[above] == float32_twin(edge):  # which predict would read as the edge itself
            return roundest(numbers[above - 1], numbers[above], numbers[above - 1])
        return edge

    def _rounding_range(
        self, before: int, at: int, after: int, lower: Floats, upper: Floats
    ) -> tuple[int, int, int]:
        """Return the first, best and last place to which an edge can move at little cost.

        ``lower`` and ``upper`` are the shapes' means in its two bins. It stays in the nearer half
        of each, so edges cannot cross.
        """
        left, place, right = (int(self._places[each]) for each in (before, at, after))
        first, last = (left + place) // 2 + 1, (place + right) // 2
        coef, slices, weight = self._errors.coef, self._slices, self.curve.weight
        shares = slices.weight[before:after].sum(axis=0) / slices.shared[before:after].sum()
        pull = (shares * (coef @ (upper - lower))) @ coef
        # What each number would lose by being in the lower bin.
        costs = 2 * (pull @ self.curve.shapes()[:, first:last]) - pull @ (lower + upper)
        lost = np.concatenate([[0], (weight[first:last] * costs).cumsum()])
        best = int(lost.argmin())
        best = best if lost[best] < lost[place - first] else place - first
        allowed = method.ROUNDING_LOSS * (self._joined[before, at] + self._joined[at, after])
        walls = np.concatenate([[-1], (lost > lost[best] + allowed).nonzero()[0], [len(lost)]])
        above = walls.searchsorted(best)
        return first + walls[above - 1] + 1, first + best, first + walls[above] - 1


def _first_tried(curve: SampledCurve) -> Ints:
    """Return the first places: at quantiles, around a common number, and at each step."""
    numbers = curve.numbers
    if len(numbers) <= method.BIN_SLICES:
        return np.arange(len(numbers))
    reached = curve.weight[: len(numbers)].cumsum()
    at = reached.searchsorted(_SHARES * reached[-1])
    is_heavy = curve.weight[at] * method.BIN_SLICES > reached[-1]
    low, high = curve.ramps
    first = np.asarray(numbers.searchsorted(low, side="right"))
    return np.concatenate([at + 1, at[is_heavy], first[first >= numbers.searchsorted(high)]])


class BinSums(NamedTuple):
    """Sums over the sampled rows in each bin, which is a run of a curve's points.

    Each array has a row for each bin. A matrix has a column for each leaf and output.
    """

    height: Floats  # the mean of the curve
    weight: Floats  # of the leaf's own rows
    excess: Floats  # their weighted sum of the curve less its mean
    shared: Floats  # (n_runs,) the weight of all rows
    loss: Floats  # (n_runs,) their weighted squared error


class BinErrors:
    """Measures what the sampled rows lose when a curve is replaced by its mean in each bin.

    ``coef`` weights the curve's shapes for each leaf and output, in the sample's unit.
    """

    def __init__(self, curve: SampledCurve) -> None:
        self._curve, sample = curve, curve.sample
        coef = curve.on_shapes(curve.tree.leaves.coef) / sample.unit
        n_leaves, n_outputs, n_shapes = coef.shape
        self.coef = coef.reshape(n_leaves * n_outputs, n_shapes)
        at_rows = curve.shapes().take(curve.point_of_row, axis=1)
        self._exact = np.einsum("ikr,ri->ik", coef.take(sample.equation, axis=0), at_rows).ravel()
        self._column = (sample.equation[:, None] * n_outputs + np.arange(n_outputs)).ravel()
        self._point, self._weight = curve.point_of_row.repeat(n_outputs), sample.weight.ravel()

    def of(self, starts: Ints) -> BinSums:
        """Return the sums of the bins whose first points are ``starts``."""
        curve = self._curve
        height = curve.means(starts).T @ self.coef.T
        run = np.arange(len(starts)).repeat(curve.lengths(starts)).take(self._point)
        cell = run * height.shape[1] + self._column
        error = self._exact - height.take(cell)
        weighted = self._weight * error
        weight, excess = (_sums(cell, each, height) for each in (self._weight, weighted))
        shared = np.add.reduceat(curve.weight, starts)
        return BinSums(height, weight, excess, shared, _sums(run, weighted * error, shared))


def _sums(places: Ints, values: Floats, like: Floats) -> Floats:
    return np.asarray(np.bincount(places, values, like.size), np.float64).reshape(like.shape)


def roundest(low: float, high: float, near: float) -> float:
    """Return the number that a person would write for an edge, with ``low <= x < high``.

    Of several that are equally round, it is the closest to ``near``. It is whole if ``low`` and
    ``high`` are.
    """
    low, high, near = float(low), float(high), float(near)
    half_width = high / 2 - low / 2
    if low <= 0 < high:
        return 0.0
    if not half_width:
        return low
    # 0.4 must not part the float32 that stands for 0.4 from the numbers below it.
    is_float32 = not high.is_integer() and float(np.float32(high)) == high
    top = high - is_float32 * min(abs(high) * _FLOAT32_ERROR, half_width / 2)
    coarsest = min(math.floor(math.log10(half_width)) + 2, 308)
    for exponent in range(coarsest, max(coarsest - _DIGITS, -308), -1):
        for step in (10, 5):
            below = math.floor(near / 10.0 ** (exponent - 1) / step)
            found = (float(f"{k * step}e{exponent - 1}") for k in (below, below + 1))
            if inside := [x for x in found if low <= x <= top and x < high]:
                return min(inside, key=lambda x: abs(x - near))
    return low

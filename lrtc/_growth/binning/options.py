"""One feature's best edges, for each number of bins."""

from __future__ import annotations

import numpy as np

from ..._config import method
from ..._data.float32 import float32_twin
from ..._typing import Floats, Ints
from .curve import Curve
from .errors import Errors, Runs
from .partition import best_partitions, joining_losses
from .rounding import roundest

# Where an edge is first tried. Closer in the tails, where a few rows may differ much.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, method.BIN_SLICES + 1)[1:-1])) / 2


class Options:
    """``loss[k]`` is the least squared error of ``k`` intervals; 0 of them drop the feature.

    A place is the position, among the curve's numbers, of the first one above an edge. A slice
    lies between two places that are tried. ``allowed`` is what all features together may lose.
    """

    def __init__(self, curve: Curve, allowed: float) -> None:
        self.curve, self._errors = curve, Errors(curve)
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

    def _refined(self, places: Ints, tolerance: float) -> tuple[Ints, Runs]:
        """Halves the slices that lose much, as where a steep leaf holds only a part of one."""
        most = len(places) + 4 * method.BIN_SLICES
        while True:
            slices = self._errors.of(self.curve.with_gaps(places[:-1]))
            middles = (places[:-1] + places[1:]) // 2
            is_coarse = (slices.loss[: len(middles)] > tolerance) & (middles > places[:-1])
            if len(places) >= most or not is_coarse.any():
                return places, slices
            places = np.union1d(places, middles[is_coarse])

    def edges(self, count: int) -> Floats:
        """Of the best ``count`` intervals, each rounded."""
        if count == 1:
            return np.empty(0)
        bounds = [len(self._places) - 1]
        for k in range(count, 0, -1):
            bounds.insert(0, int(self._last_start[k, bounds[0]]))
        edges = self._rounded(bounds)
        starts = self.curve.with_gaps(self.curve.starts(edges))
        # The leeway takes the bins' means for fixed, but one far number can pull a mean away.
        if self._errors.of(starts).loss.sum() <= self.loss[count] * method.WORST_ROUNDING:
            return edges
        return np.array(
            [self._between(place, place, place) for place in self._places[bounds[1:-1]]]
        )

    def _rounded(self, bounds: list[int]) -> Floats:
        means = self.curve.means(self.curve.with_gaps(self._places[bounds[:-1]]))
        edges = []
        for i, at in enumerate(bounds[1:-1]):
            leeway = (int(self._places[at]),) * 3
            if not self._is_split[at]:
                leeway = self._leeway(bounds[i], at, bounds[i + 2], means[:, i], means[:, i + 1])
            edges.append(self._between(*leeway))
        return np.array(edges)

    def _between(self, first: int, best: int, last: int) -> float:
        numbers = self.curve.numbers
        edge = roundest(numbers[first - 1], numbers[last], numbers[best - 1])
        above = numbers.searchsorted(edge, side="right")
        if numbers[above] == float32_twin(edge):  # which predict would read as the edge itself
            return roundest(numbers[above - 1], numbers[above], numbers[above - 1])
        return edge

    def _leeway(
        self, before: int, at: int, after: int, lower: Floats, upper: Floats
    ) -> tuple[int, int, int]:
        """The first, best and last place to which an edge can move at little cost.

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


def _first_tried(curve: Curve) -> Ints:
    """The places at quantiles, around a heavy number, and at each ramp that is a step."""
    numbers = curve.numbers
    if len(numbers) <= method.BIN_SLICES:
        return np.arange(len(numbers))
    reached = curve.weight[: len(numbers)].cumsum()
    at = reached.searchsorted(_SHARES * reached[-1])
    is_heavy = curve.weight[at] * method.BIN_SLICES > reached[-1]
    low, high = curve.ramps
    first = np.asarray(numbers.searchsorted(low, side="right"))
    return np.concatenate([at + 1, at[is_heavy], first[first >= numbers.searchsorted(high)]])

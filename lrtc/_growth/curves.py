"""Proposes bends and steps for each feature, where a model's residuals show them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

from .._config import method
from .._config.method import HALF, LINE, QUARTER, STEP
from .._solver.bins import Bins
from .._solver.residuals import Residuals
from .._training.terms import Slope
from .._training.training_set import TrainingSet


def bends(
    data: TrainingSet, slopes: list[Slope], residuals: Residuals, caution: float
) -> list[Slope]:
    """Each tail that a line stops short of, and the halves and quarters of lines that bend.

    ``caution`` multiplies the evidence that is needed.
    """
    found, scored = [], []
    for line, bins in _binned_lines(data, slopes, residuals):
        tails = (-math.inf, line.start), (line.stop, math.inf)
        found += [Slope(line.feature, low, high, QUARTER) for low, high in tails if low < high]
        quarters = [
            k if k is not None and line.start < k < line.stop else None for k in bins.quarters()
        ]
        knots = sorted({knot for knot in quarters if knot is not None})
        if knots:
            middle = knots[len(knots) // 2] if quarters[1] is None else quarters[1]
            scores = [_bend_score(bins, line, knot) for knot in knots]
            scored.append((scores, _parts(line, knots, middle)))
    # Among many knots, some seem to bend by chance. One must be clear before any is believed.
    every = [score for scores, _ in scored for score in scores]
    least = caution * method.BEND_SCORE
    if every and max(every) >= least + caution * 2 * math.log(len(every)):
        found += [part for scores, parts in scored if max(scores) >= least for part in parts]
    return found


def steps(
    data: TrainingSet, slopes: list[Slope], residuals: Residuals, caution: float
) -> list[Slope]:
    least, per_output = method.STEP_GAIN
    return [
        Slope(line.feature, start, stop, STEP)
        for line, bins in _binned_lines(data, slopes, residuals)
        for start, stop in bins.steps(caution * (least + per_output * (bins.n_outputs - 1)))
    ]


def merged(slopes: list[Slope], more: list[Slope]) -> list[Slope]:
    """Of two on the same interval, the first stays."""
    found = {slope[:3]: slope for slope in reversed(slopes + more)}
    return sorted(found.values(), key=lambda s: (s.feature, s.detail, s.start, s.stop))


def _binned_lines(
    data: TrainingSet, slopes: list[Slope], residuals: Residuals
) -> Iterator[tuple[Slope, Bins]]:
    """Each line with more than two values, and its residuals, which last until the next line."""
    bins, sample = Bins(residuals), data.sorted_sample
    places = {feature: place for place, feature in enumerate(sample.features.tolist())}
    for line in (slope for slope in slopes if slope.detail == LINE):
        place = places[line.feature]
        weights = None if sample.weights is None else sample.weights[place]
        if bins.sum_up(line.feature, sample.values[place], weights) > 2:
            yield line, bins


def _bend_score(bins: Bins, line: Slope, knot: float) -> float:
    """A squared z-score. A mean over outputs is put on the scale of one."""
    excess = bins.bend(knot, line.start, line.stop) / bins.n_outputs - 1
    return max(1 + excess * math.sqrt(max(bins.n_outputs - 1, 1)), 0)


def _parts(line: Slope, knots: list[float], middle: float) -> list[Slope]:
    """The halves and the outer quarters; the inner quarters follow from those."""
    halves = [(line.start, middle, HALF), (middle, line.stop, HALF)]
    ends = pairwise([line.start, *knots, line.stop])
    quarters = [(low, high, QUARTER) for low, high in ends if middle not in (low, high)]
    return [Slope(line.feature, *part) for part in halves + quarters]

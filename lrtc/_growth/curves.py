"""Proposes bends and steps for each feature, where a model's residuals show them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._config import method
from .._config.method import HALF, QUARTER, STEP
from .._solver.binning import Binning
from .._solver.bins import Bins
from .._solver.residuals import Residuals
from .._training.terms import Slope
from .._training.training_set import TrainingSet


def bends(lines: list[Slope], bins: Bins, caution: float) -> list[Slope]:
    """Each tail that a line stops short of, and the halves and quarters of lines that bend.

    ``caution`` multiplies the evidence that is needed.
    """
    found, scored = [], []
    for line in _summed(lines, bins):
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


def steps(lines: list[Slope], bins: Bins, caution: float) -> list[Slope]:
    least, per_output = method.STEP_GAIN
    return [
        Slope(line.feature, start, stop, STEP)
        for line in _summed(lines, bins)
        for start, stop in bins.steps(caution * (least + per_output * (bins.n_outputs - 1)))
    ]


def merged(slopes: list[Slope], more: list[Slope]) -> list[Slope]:
    """Of two on the same interval, the first stays."""
    found = {slope[:3]: slope for slope in reversed(slopes + more)}
    return sorted(found.values(), key=lambda s: (s.feature, s.detail, s.start, s.stop))


def bin_lines(data: TrainingSet, lines: list[Slope], residuals: Residuals) -> Binning:
    sample = data.sorted_sample
    features = np.array([line.feature for line in lines], np.int32)
    places = sample.features.searchsorted(features)
    weights = None if sample.weights is None else sample.weights[places]
    return Binning(residuals, features, sample.values[places], weights)


def _summed(lines: list[Slope], bins: Bins) -> Iterator[Slope]:
    """Each line with more than two values, with the bins turned to it."""
    return (line for place, line in enumerate(lines) if bins.sum_up(place) > 2)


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

"""Adds bends and steps to a feature's slope, where a straight model's residuals show them."""

from __future__ import annotations

from collections.abc import Iterator

from .._config import method
from .._model.tree import Terms
from .._solver.bins import Bins
from .._solver.residuals import Residuals
from .._training.terms import Slope
from .._training.training_set import TrainingSet

LINE, HALF, QUARTER, STEP = range(4)  # how fine a slope's detail is


def curve_slopes(data: TrainingSet, lines: Terms, residuals: Residuals) -> list[Slope]:
    """Each of the ``lines``, followed by the ramps that may shape it."""
    bins, sample, slopes = Bins(residuals), data.sorted_sample, []
    features = lines.feature[: lines.n_slopes]
    threshold = method.STEP_GAIN[0] + method.STEP_GAIN[1] * (data.targets.n_outputs - 1)
    places = sample.features.searchsorted(features).tolist()
    each = zip(features.tolist(), lines.start.tolist(), lines.stop.tolist(), places, strict=True)
    for index, (feature, start, stop, place) in enumerate(each):
        slopes.append(Slope(feature, start, stop))
        if bins.take_slope(index, sample.values[place]) > 2:
            ramps = {(low, high): detail for low, high, detail in _bends(bins, start, stop)}
            ramps |= dict.fromkeys(bins.steps(threshold), STEP)
            slopes += [Slope(feature, *ends, detail) for ends, detail in ramps.items()]
    return slopes


def _bends(bins: Bins, start: float, stop: float) -> Iterator[tuple[float, float, int]]:
    quarters = [k if k is not None and start < k < stop else None for k in bins.quarters()]
    knots = sorted({knot for knot in quarters if knot is not None})
    scores = [bins.bend(knot, start, stop) for knot in knots]
    if not knots or max(scores) < method.BEND_SCORE:
        return
    middle = knots[len(knots) // 2] if quarters[1] is None else quarters[1]
    yield start, middle, HALF
    yield middle, stop, HALF
    if max(scores) < method.QUARTER_SCORE:
        return
    for low, high in zip([start, *knots], [*knots, stop], strict=True):
        if (low, high) not in ((start, middle), (middle, stop)):
            yield low, high, QUARTER

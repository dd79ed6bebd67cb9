"""Checks a target of counts or amounts, and turns it into rates with their exposures.

A row of exposure e holds the total y of e independent units. So its rate y / e has the variance
``dispersion * mean**power / e``, and is fitted with the *precision* e. For a Poisson loss, that is
the same as an offset of log(e).

An offset o multiplies the mean by exp(o) and says nothing about the variance. That is the same as
dividing the rate by exp(o), and multiplying the precision by exp((2 - power) o).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._typing import Bools, Floats
from .offsets import RowOffsets, refuse_rows
from .targets import as_numbers


class Exposures(NamedTuple):
    """What a Tweedie loss needs beside the rates, with an array entry for each row."""

    exposure: Floats  # what a rate is multiplied by to give the row's total
    precision: Floats
    power: float
    mean_precision: float  # of all training rows
    zero: float = 0.0  # the rate that the loss takes in place of 0

    def take(self, rows: Any) -> Exposures:
        return self._replace(exposure=self.exposure[rows], precision=self.precision[rows])


def weighs_exposure(power: float | None, weight_kind: str) -> bool:
    """Return whether sample weights are exposures: under a Tweedie loss, unless they are counts."""
    return power is not None and weight_kind != "count"


def exposed_rows(
    y: np.ndarray,
    name: str | None,
    power: float,
    exposure: tuple[str, Floats] | None,
    counted: Bools | None,
) -> Bools | None:
    """Check the counts or amounts ``y``, and return the mask of the rows to fit, or None for all.

    ``name`` is the target's, and ``exposure`` holds that column's name and values. Only the
    ``counted`` rows are checked. Of those, rows with neither exposure nor a count are left out.
    """
    target, values = f"The target {name!r}" if name else "The target y", as_numbers(y)
    refuse_rows(np.isnan(values), counted, f"{target} contains NaN")
    refuse_rows(np.isinf(values), counted, f"{target} contains infinity")
    advice = "Counts and amounts must be at least 0."
    refuse_rows(values < 0, counted, f"{target} is negative", advice)
    if exposure and (is_idle := exposure[1] == 0).any():
        fault = f"The exposure {exposure[0]!r} is 0 although the target is not,"
        refuse_rows(is_idle & (values > 0), counted, fault)
        counted = ~is_idle if counted is None else counted & ~is_idle
    if power == 2:
        advice = "loss='gamma' needs amounts above 0. For amounts with zeros, use loss='tweedie'."
        refuse_rows(values == 0, counted, f"{target} is 0", advice)
    return counted


def as_rates(
    y: np.ndarray, offsets: RowOffsets, factor: Floats | None, power: float
) -> tuple[Floats, Floats, Floats]:
    """Return each row's rate, exposure and precision. The rows' exposures must be positive.

    ``factor`` is a further exposure, by which ``y`` has been divided already.
    """
    rates, exposure = as_numbers(y), np.ones(len(y))
    with np.errstate(all="ignore"):
        if offsets.exposure is not None:
            rates, exposure = rates / offsets.exposure, offsets.exposure
        precision = exposure = exposure if factor is None else exposure * factor
        if offsets.offset is not None:
            scale = np.exp(offsets.offset)
            rates, exposure = rates / scale, exposure * scale
            precision = precision * scale ** (2 - power)
        is_finite = np.isfinite(rates @ exposure + exposure.sum() + precision.sum())
    if not (is_finite and exposure.min() > 0):
        raise ValueError(
            "The target is too large for a float once it is divided by its exposure and by "
            "exp(offset). An offset is a logarithm: for years or a number of people, use exposure."
        )
    return rates, exposure, precision


def scatter(
    rates: Floats, means: Floats | float, exposures: Exposures, weights: Floats | None
) -> Floats:
    """Return the weighted sums of the squared Pearson residuals, and of the rows.

    Their ratio is the dispersion. This is the estimate of ``evaluate_tweedie`` in the kernels.
    """
    expected = exposures.precision * means ** (2 - exposures.power)
    share = 2 * expected / (expected + exposures.mean_precision)
    share = share if weights is None else share * weights
    return np.array([(share * expected) @ (rates / means - 1) ** 2, share.sum()])

"""Where a feature's training values lie, from the summary that the model keeps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._explain.reader import Reader
from .._model.regions import Condition, Interval
from .._typing import Floats

_TAIL = 0.01
_TYPICAL = np.linspace(0.02, 0.98, 17)
_LONG, _STUB = 0.45, 0.15  # of the bulk's span: a tail that is cut, and what is left of it
# The summary parts the bulk into up to 32 intervals, at multiples of a power of two. With these
# few bars, each is a whole number of its intervals.
_MOST_BARS = 27
_FEW_VALUES, _HEAVY = 8, 0.3


class Bars(NamedTuple):
    middle: Floats
    width: Floats
    share: Floats


class Density:
    """``values`` ascend, and are level codes or the means of intervals of ordinary numbers.

    They are empty if the model keeps no summary. ``inner_codes`` are the special values that lie
    among them.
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
        """The standard deviation of the effects at ``values``, over those within a limit."""
        shares = self.shares * (limit.holds(self.values) if isinstance(limit, Interval) else 1)
        if not shares.any():
            return 0.0
        return float(np.sqrt(np.cov(effects, aweights=shares, ddof=0)))

    def share_of(self, code: float) -> float:
        """Of a level, a special value or NaN."""
        value, share = self._all
        return float(share[np.isnan(value) if np.isnan(code) else value == code].sum())

    @property
    def is_detailed(self) -> bool:
        """Only a base's summary has histograms, and not one of wide sparse input."""
        if not self._has_base:
            return False
        heavy = self.values[self.shares > _HEAVY]
        are_measured = all(np.isclose(float(f"{x:.5g}"), x, rtol=1e-9, atol=0) for x in heavy)
        return len(self.values) >= _FEW_VALUES or (len(self.values) > 1 and are_measured)

    def bulk(self) -> tuple[float, float]:
        """The range without its tails; all of it, if that leaves one value."""
        low, high = _quantiles(self.values, self.shares, [_TAIL, 1 - _TAIL])
        return (low, high) if low < high else (self.values[0], self.values[-1])

    def typical(self, knots: Floats) -> Floats:
        """Two or more round numbers, spread over the rows; without a histogram, a curve's knots."""
        if not self.is_detailed:
            found = np.unique(np.append(knots[np.isfinite(knots)], self.values))
        else:
            found = np.unique(_quantiles(self.values, self.shares, _TYPICAL))
            if len(found) == 1:
                found = np.unique(self.bulk())
            found = np.unique(found.round(1 - math.floor(math.log10(np.ptp(found))))) + 0.0
        return found if len(found) > 1 else np.append(found, found + 1)

    def without_long_tails(self, low: float, high: float) -> tuple[float, float]:
        if not self.is_detailed:
            return low, high
        first, last = self.bulk()
        span = last - first
        return (
            first - _STUB * span if first - low > _LONG * span else low,
            last + _STUB * span if high - last > _LONG * span else high,
        )

    def share_outside(self, low: float, high: float) -> float:
        return float(self.shares[(self.values < low) | (self.values > high)].sum())

    def bars(self, low: float, high: float) -> Bars:
        """A histogram. A bar whose rows all have the value at its end is narrow, and sits there."""
        if not self.is_detailed:
            return Bars(*np.empty((3, 0)))
        first, last = self.bulk()
        step = 2 ** np.ceil(np.log2((last - first) / _MOST_BARS))
        values = np.append(self.values, self.inner_codes)
        shares = np.append(self.shares, [self.share_of(code) for code in self.inner_codes])
        shown = (low <= values) & (values <= high)
        values, shares = values[shown], shares[shown]
        ends, bar = np.unique(np.ceil(values / step) * step, return_inverse=True)
        share = np.bincount(bar, shares).astype(float)
        is_point = np.bincount(bar, shares * (ends[bar] - values)) <= 1e-6 * step * share
        return Bars(np.where(is_point, ends, ends - step / 2), step / (1 + is_point), share)


def _quantiles(values: Floats, shares: Floats, wanted: ArrayLike) -> Floats:
    return np.take(values, (shares.cumsum() / shares.sum()).searchsorted(np.asarray(wanted)))

"""Computes the lines of ``plot_effects`` on one of its two scales, with any bands.

On the link scale, a line is what a feature adds to the score. On the response scale, it is the
prediction for a typical row as that one feature changes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, PercentFormatter
from scipy.special import expit

from .._explain.implied import implied_distributions
from .._explain.profiles import EffectLine, Profile
from .._explain.reader import Reader
from .._model.regions import LevelSet
from .._typing import Floats
from .._uncertainty.bands import EffectBands
from .._uncertainty.refits import Refit, Refits
from .style import shortened

CONFIDENCE = 0.95
_WIDE_RATIO = 1.7  # the logarithm of the ratio of an axis's ends, past which ticks go by decades
_LARGEST_LOG = 300


class Trace(NamedTuple):
    """A line's height at each point of a panel, which is NaN where the line does not apply."""

    values: Floats
    band: Floats | None = None  # (2, n_points) its lower and upper ends


class LinkScale:
    """What each feature adds to the score of a model that has one output."""

    zero: float | None = 0.0  # where the guide line is drawn

    def __init__(self, reader: Reader, refits: Refits | None) -> None:
        self._reader, self._refits = reader, refits
        self.label = f"effect on {shortened(reader.score_name(), 28)}"
        self.title = f"What each feature adds to the {shortened(reader.score_name(), 40)}"
        if reader.multiplies:
            self.label = "multiplier"
            self.title = f"How each feature multiplies the {shortened(reader.rate_name, 48)}"

    def traces(
        self, profile: Profile, lines: list[tuple[EffectLine, int]], x: Floats
    ) -> list[Trace]:
        """Return the trace of each line and output, at the numbers or level codes ``x``."""
        values = [line.at_any(x, profile.special)[output] for line, output in lines]
        if self._refits is None:
            return list(map(Trace, values))
        bands = EffectBands(self._refits, self._reader, profile.feature, x, 0)
        margins = (bands.margin(line.leaves, CONFIDENCE) for line, _ in lines)
        return [
            Trace(own, own + np.outer([-1, 1], margin))
            for own, margin in zip(values, margins, strict=True)
        ]

    def set_ticks(self, axis: Axis, low: float, high: float) -> None:
        """Put round ticks between ``low`` and ``high``. Those of a log link are multipliers."""
        if not self._reader.multiplies:
            axis.set_ticks(_round_ticks(low, high))
            return
        ends = np.exp(np.clip([low, high], -_LARGEST_LOG, _LARGEST_LOG))
        locator: Locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        if high - low > _WIDE_RATIO:
            steps = (1, 2, 5) if high - low < 3 * _WIDE_RATIO else (1,)
            locator = LogLocator(subs=steps, numticks=6)
        ticks = [x for x in locator.tick_values(*ends) if ends[0] <= x <= ends[1]]
        axis.set_ticks(np.log(ticks), [f"×{x:.6g}" for x in ticks])


class ResponseScale:
    """The probability, rate or prediction of a typical row of each line's segment.

    That row has the median of each number and the commonest level, among those that the segment
    allows, and one unit of exposure.
    """

    zero: float | None = None

    def __init__(self, reader: Reader, refits: Refits | None) -> None:
        self._reader, self._refits = reader, refits
        self._model = Refit(reader.tree, reader.encoding.unbinned)  # which takes the codes of bins
        record = reader.summary.record
        self._distributions = record.distributions if record else implied_distributions(reader)
        self._typical = self._typical_row(0)
        self.label = (
            reader.rate_name if reader.multiplies else reader.summary.target or "prediction"
        )
        if reader.classes:
            shown = "each class" if reader.shows_all_classes else reader.label(reader.positive)
            self.label = f"probability of {shown}"
        self.title = f"The {shortened(self.label, 48)}, for a typical row"
        self.label = "probability" if reader.classes else shortened(self.label, 32)

    def traces(
        self, profile: Profile, lines: list[tuple[EffectLine, int]], x: Floats
    ) -> list[Trace]:
        """Return the trace of each line and output, at the numbers or level codes ``x``."""
        return [self._trace(profile, line, output, x) for line, output in lines]

    def _trace(self, profile: Profile, line: EffectLine, output: int, x: Floats) -> Trace:
        reader, rows = self._reader, np.tile(self._row_of(line), (len(x), 1))
        rows[:, profile.feature] = x
        score = reader.sign * self._model.score_of(rows, output)
        score[np.isnan(line.at_any(x, profile.special)[0])] = np.nan
        mean = expit if reader.classes else np.exp if reader.multiplies else np.asarray
        if self._refits is None or reader.shows_all_classes:
            return Trace(mean(score))
        rows = self._refits.with_numbers_for_bins(rows)
        margin = self._refits.margin(lambda refit: refit.score_of(rows, output), CONFIDENCE)
        return Trace(mean(score), mean(score + np.outer([-1, 1], margin)))

    def _row_of(self, line: EffectLine) -> Floats:
        """Return the typical row of all, or that of the line's largest leaf if it is not in one."""
        if not len(line.leaves) or self._model.ends(self._typical[None])[0] in line.leaves:
            return self._typical
        return self._typical_row(int(line.leaves[self._reader.tree.weight[line.leaves].argmax()]))

    def _typical_row(self, node: int) -> Floats:
        reader, (start, values, shares) = self._reader, self._distributions
        limits, row = reader.regions.of(node), np.zeros(reader.encoding.n_features)
        for j in reader.used_features:
            value, share = values[start[j] : start[j + 1]], shares[start[j] : start[j + 1]]
            if isinstance(limit := limits.get(j), LevelSet):
                share = share * np.append(limit.allowed, limit.takes_other)[value.astype(int)]
            elif limit:
                share = share * limit.holds(value)
            if not reader.is_number(j):
                row[j] = value[share.argmax()]
                continue
            ordinary = share * ~(np.isnan(value) | np.isin(value, reader.special.get(j, [])))
            reached = (ordinary if ordinary.any() else share).cumsum()
            row[j] = value[reached.searchsorted(reached[-1] / 2)]
        return row

    def set_ticks(self, axis: Axis, low: float, high: float) -> None:
        """Put round ticks between ``low`` and ``high``, as percentages for a classifier."""
        axis.set_ticks(_round_ticks(low, high))
        if self._reader.classes:
            axis.set_major_formatter(PercentFormatter(1, decimals=None if high - low < 0.05 else 0))


def _round_ticks(low: float, high: float) -> list[float]:
    locator = MaxNLocator(5 if 0.1 < high - low < 1000 else 3, steps=[1, 2, 5, 10])
    slack = 1e-9 * (high - low)
    return [x for x in locator.tick_values(low, high) if low - slack <= x <= high + slack]

"""Draw one panel of ``plot_effects``: a feature's effects, and where its training rows lie.

There is a class for numbers, one for binned numbers and one for levels. Each names the ``points``
at which it needs the lines. ``effects.py`` has a scale compute them, for the panel to ``draw``.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from .._explain.level_order import natural_order
from .._explain.profiles import Bars, EffectLine, Profile
from .._explain.reader import Reader
from .._explain.wording import count, largest, number
from .._model.effects import LevelEffects
from .._typing import Floats, Ints
from .number_axis import BinAxis, NumberAxis
from .scales import Trace
from .style import INK, MUTED, shortened

DENSITY = "#d9d9d9"
BAND_OPACITY = 0.16
_DENSITY_HEIGHT = 0.17  # as a share of the panel's height
_TALLEST_BAR = 3  # the tallest bar is cut at this many times the next
_MOST_LEVELS = 15  # the most rows of a panel
_FEW_LEVELS = 6  # up to this many levels, each has its own row
_RARE = 1e-4  # added to each share, so that levels which the summary missed can be ranked
_MOST_CODES = 3
_CURVE_POINTS = 32
# These widths are shares of a number's axis.
_CODE_BAR = 0.08  # the bar of a missing or special value
_BAR_GAP = 0.006
_GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.6, "linestyle": ":", "zorder": 1}


class StyledLine(NamedTuple):
    """One output of a line, with the style in which it is drawn."""

    line: EffectLine
    output: int
    colour: Any
    width: float
    order: float
    label: str


class CurvePanel:
    """Draws a numeric feature as curves above a histogram.

    The dots to the right of the curves are for ``codes``: the missing value, and special values
    beyond the axis. A special value within the axis (``inner``) is a dot above or below its curve.
    """

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.profile, self.density = profile, profile.density
        self.axis, self.x = self._axis(reader)
        special, inner = np.array(reader.special.get(profile.feature, [])), self.density.inner_codes
        self.inner = inner[(self.axis.low <= inner) & (inner <= self.axis.high)]
        aside = np.setdiff1d(special, self.inner)
        shares = np.array([self._share_of(code) for code in aside])
        codes = np.sort(aside[largest(shares, _MOST_CODES)]).tolist()
        self.n_hidden = len(aside) - len(codes)
        self.codes = [np.nan] * bool(reader.had_gaps[profile.feature]) + codes
        self.places = 1.2 + 0.24 * np.arange(len(self.codes))
        self.right = self.places[-1] + 0.12 if self.codes else 1.03
        self.ticks: list[tuple[Any, list[str]]] = []

    def _axis(self, reader: Reader) -> tuple[NumberAxis, Floats]:
        """Return the axis, and the numbers through which the lines are drawn."""
        knots, values = np.concatenate([x.knots for x in self.profile.lines]), self.density.values
        if reader.family.scores_in_target_units and self.density.is_detailed:
            # A regressor's last knot may be the far end of a trend, where no row has been.
            reach = np.ptp(values) / 2
            knots = knots[(values[0] - reach <= knots) & (knots <= values[-1] + reach)]
        axis = NumberAxis(*_whole_range(np.append(knots, values)), self.density)
        x = np.unique(
            np.r_[knots, axis.low, axis.high, axis.number(np.linspace(0, 1, _CURVE_POINTS)[1:-1])]
        )
        return axis, np.where(np.isin(x, self.profile.special), np.nextafter(x, np.inf), x)

    def _share_of(self, code: float) -> float:
        return self.density.share_of(code)

    @property
    def points(self) -> Floats:
        """The values at which the lines are needed: ``x``, then ``codes``, and then ``inner``."""
        return np.concatenate([self.x, self.codes, self.inner])

    def effect_axis(self, ax: Axes) -> Axis:
        return ax.yaxis

    def draw(
        self, ax: Axes, drawn: list[tuple[StyledLine, Trace]], ends: Floats, zero: float | None
    ) -> str:
        """Draw the panel between these ``ends`` of the effects. Returns a note on its axis."""
        if zero is not None:
            ax.axhline(zero, **_GUIDE)
        n, x, axis = len(self.x), self.x, self.axis
        axis.apply_to(ax)
        for (styled, trace), shift in zip(drawn, _dodged(len(drawn), 0.12), strict=True):
            style: Any = {"color": styled.colour, "zorder": styled.order}
            ax.plot(x, trace.values[:n], linewidth=styled.width, label=styled.label, **style)
            dots = np.append(axis.number(self.places + shift), self.inner)
            ax.scatter(dots, trace.values[n:], 11 * styled.width, linewidths=0, **style)
            if trace.band is not None:
                style = {"color": styled.colour, "zorder": 1.5}
                ax.fill_between(x, *trace.band[:, :n], alpha=BAND_OPACITY, linewidth=0, **style)
                ax.vlines(dots, *trace.band[:, n:], alpha=2 * BAND_OPACITY, linewidth=2, **style)
        self._draw_density(ax)
        (low, high), span = ends, np.ptp(ends)
        ax.set(
            xlim=axis.number(np.array([-0.04, self.right])),
            ylim=(low - 0.32 * span, high + 0.06 * span),
        )
        self._draw_ticks(ax)
        hidden = f"{count(self.n_hidden, 'special value')} not shown" * (self.n_hidden > 0)
        return "; ".join(filter(None, [self._note(), hidden]))

    def _draw_density(self, ax: Axes) -> None:
        left, right, share = self._bars()
        if not len(share):
            return
        left, right = (self.axis.position(each).clip(0, 1) for each in (left, right))
        is_point, gaps = right == left, np.diff(np.unique(right))
        narrow = min(gaps.min(initial=1) * 0.7, _CODE_BAR)
        width = np.where(is_point, max(narrow, _BAR_GAP), right - left)
        # A bar's area shows its rows. Single values, such as counts, are compared by height.
        usual = np.median(width[~is_point]) if (~is_point).any() else 1
        height = np.where(is_point, share, share * usual / width)
        height = np.append(height, [self._share_of(code) for code in self.codes])
        middle = np.append(left / 2 + right / 2, self.places)
        width = np.append(width, [_CODE_BAR] * len(self.codes))
        top = min(height.max(), _TALLEST_BAR * np.sort(height)[-2:][0]) or 1
        style: Any = {"transform": ax.get_xaxis_transform(), "zorder": 0, "color": DENSITY}
        left, right = self.axis.number(middle - width / 2), self.axis.number(middle + width / 2)
        height = _DENSITY_HEIGHT * np.minimum(height / top, 1)
        ax.bar(left, height, right - left, align="edge", **style)

    def _bars(self) -> Bars:
        return self.density.bars()

    def _draw_ticks(self, ax: Axes) -> None:
        ticks = self.axis.ticks(1 / self.right)
        names = ["missing" if np.isnan(code) else number(code, None) for code in self.codes]
        ax.set_xticks([*ticks, *self.axis.number(self.places)], [*ticks.values(), *names])
        if self.codes:
            ax.axvline(float(self.axis.number(np.array(1.07))), color=DENSITY, linewidth=0.8)

    def _note(self) -> str:
        return "logarithmic axis" * self.axis.is_logarithmic


class StepPanel(CurvePanel):
    """Draws a binned number as steps of equal width, with ticks at the edges of the bins.

    The model sees bins as levels, so the effects and the shares are looked up by level code.
    """

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.bins = reader.encoding.bins[profile.feature]
        super().__init__(reader, profile)

    def _axis(self, reader: Reader) -> tuple[NumberAxis, Floats]:
        """Return the axis, and both ends of each bin."""
        axis = BinAxis(self.bins.edges)
        return axis, axis.bounds.repeat(2)[1:-1]

    def _share_of(self, code: float) -> float:
        return self.density.share_of(self.bins.cut([code])[0])

    @property
    def points(self) -> Floats:
        codes = np.arange(self.bins.n_intervals, dtype=np.float64)
        return np.append(codes.repeat(2), self.bins.cut(self.codes))

    def _bars(self) -> Bars:
        left, right = self.x.reshape(-1, 2).T
        shares = np.array(list(map(self.density.share_of, range(self.bins.n_intervals))))
        return Bars(0.97 * left + 0.03 * right, 0.03 * left + 0.97 * right, shares)

    def _note(self) -> str:
        return "bins, drawn equally wide" if len(self.bins.edges) else "any number"


class LevelPanel:
    """Draws a categorical feature with a row for each level.

    Levels that have an order keep it. Others run from the highest effect down.
    """

    def __init__(self, reader: Reader, profile: Profile, outputs: list[int]) -> None:
        self.reader, self.profile = reader, profile
        codes = np.arange(len(reader.levels(profile.feature)))
        self.shares = np.zeros(len(codes))
        is_known = profile.density.values >= 0
        self.shares[profile.density.values[is_known].astype(int)] = profile.density.shares[is_known]
        values = np.concatenate([line.at(codes)[outputs] for line in profile.lines])
        rank = natural_order(reader, profile.feature)
        groups = list(codes[:, None]) if rank is not None else self._groups(codes, values)
        typical = values[0] if profile.base.effect else _mean(values[len(outputs) :], values[0])
        sizes = [(self.shares[g].sum() + _RARE) * np.nanmax(values[:, g[0]] ** 2) for g in groups]
        shown = [groups[i] for i in largest(np.array(sizes), _MOST_LEVELS)]
        self.groups = sorted(
            shown, key=lambda group: (-typical if rank is None else rank)[group[0]]
        )
        self.n_hidden = len(codes) - sum(map(len, shown))
        self.points = np.array([group[0] for group in self.groups], np.float64)
        self.ticks: list[tuple[Any, list[str]]] = []

    def _groups(self, codes: Ints, values: Floats) -> list[Ints]:
        """Return the level codes of each row.

        Each level has its own row. If there are many, one row is shared by the largest set of
        levels that have no coefficient in the base and that no line tells apart.
        """
        base = self.profile.base.effect
        other = codes[base.other] if isinstance(base, LevelEffects) else codes
        if len(other) > 1:
            columns = np.nan_to_num(values[:, other], nan=np.inf)
            kind = np.unique(columns, axis=1, return_inverse=True)[1].ravel()
            other = other[kind == np.bincount(kind).argmax()]
        if len(other) < 2 or len(codes) <= _FEW_LEVELS:
            return list(codes[:, None])
        return [*np.setdiff1d(codes, other)[:, None], other]

    def effect_axis(self, ax: Axes) -> Axis:
        return ax.xaxis

    def draw(
        self, ax: Axes, drawn: list[tuple[StyledLine, Trace]], ends: Floats, zero: float | None
    ) -> str:
        """Draw the panel between these ``ends`` of the effects. Returns a note on its levels."""
        rows, (low, high) = np.arange(len(self.groups)), ends
        if zero is not None:
            ax.axvline(zero, **_GUIDE)
        ax.hlines(rows[:-1] + 0.5, low, high, color="0.93", linewidth=0.8, zorder=0)
        size = np.clip(75 / (max(len(rows), 5) * len(drawn)), 2.6, 5)
        for (styled, trace), shift in zip(drawn, _dodged(len(drawn), 0.75), strict=True):
            # Beyond the ends, a dot would lie among the shares.
            values = np.where((trace.values < low) | (trace.values > high), np.nan, trace.values)
            style: Any = {"color": styled.colour, "zorder": styled.order, "label": styled.label}
            marker = "s" if styled.colour == INK else "o"
            ax.plot(values, rows + shift, marker, markersize=size, markeredgewidth=0, **style)
            if trace.band is not None:
                style = {"color": styled.colour, "alpha": 2 * BAND_OPACITY, "linewidth": size / 2}
                ax.hlines(rows + shift, *trace.band.clip(low, high), **style)
        self._draw_shares(ax)
        ax.set_xlim(low - 0.06 * (high - low), high + 0.36 * (high - low))
        room = max(5 - len(rows), 0) / 2
        ax.set_ylim(len(rows) - 0.4 + room, -0.6 - room)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        self.ticks = [(ax.yaxis, [self._name(group) for group in self.groups])]
        return f"{count(self.n_hidden, 'level')} not shown" * (self.n_hidden > 0)

    def _draw_shares(self, ax: Axes) -> None:
        """Draw each row's share of the training rows as a bar at the right edge."""
        shares = np.array([self.shares[group].sum() for group in self.groups])
        if not shares.any():
            return
        style: Any = {"transform": ax.get_yaxis_transform()}
        ax.barh(range(len(shares)), -0.2 * shares / shares.max(), 0.6, 1, color=DENSITY, **style)
        for row, share in enumerate(shares):
            ax.text(0.995, row, _whole_percent(share), size=7, ha="right", va="center", **style)

    def _name(self, group: Ints) -> str:
        if len(group) > 1:
            return f"{len(group):,} other levels"
        return shortened(self.reader.level(self.profile.feature, group[0]), 20)


def _dodged(n_lines: int, room: float) -> Floats:
    """Return a shift for each line, so that their dots lie side by side within ``room``."""
    return (np.arange(n_lines) - (n_lines - 1) / 2) * room / max(n_lines, 3)


def _whole_range(values: Floats) -> tuple[float, float]:
    """Return the range of the values, widened if it is a single point."""
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    room = 0 if low < high else max(abs(low), 1) / 2
    return low - room, high + room


def _mean(values: Floats, default: Floats) -> Floats:
    """Average each column without its NaNs. A column of only NaNs gets its ``default``."""
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(n_known, np.nansum(values, axis=0) / np.maximum(n_known, 1), default)


def _whole_percent(share: float) -> str:
    """Write a share in whole percent. It may come from a sample, so more digits would mislead."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"

"""Draw one panel of ``plot_effects``: a feature's effects, and where its training rows lie.

There is a class for numbers, one for binned numbers and one for levels. Each gives the ``values``
of a line, so that ``effects.py`` can choose the scales, and can then ``draw``.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._explain.profiles import Bars, EffectLine, Profile
from .._explain.reader import Reader
from .._explain.wording import count, largest, number
from .._model.effects import LevelEffects
from .._typing import Floats, Ints
from .style import INK, MUTED, shortened

DENSITY = "#d9d9d9"
_BAR = "#4d4d4d"
_DENSITY_HEIGHT = 0.17  # as a share of the panel's height
_TALLEST_BAR = 3  # the tallest bar is cut at this many times the next
_MOST_LEVELS = 15  # the most rows of a panel
_FEW_LEVELS = 6  # up to this many levels, each has its own row
_RARE = 1e-4  # added to each share, so that levels which the summary missed can be ranked
_MOST_CODES = 3
# These widths are shares of a step curve's axis.
_CODE_BAR = 0.1  # the bar of a missing or special value
_BAR_GAP = 0.006
_LETTER = 0.028  # one character of a tick label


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
    beyond the axis. A special value within the axis (``inner``) is a dot joined to its curve.
    """

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.profile, self.density = profile, profile.density
        self.whole, self.x = self._axis()
        self.low, self.high = self.x[[0, -1]]
        special, inner = np.array(reader.special.get(profile.feature, [])), self.density.inner_codes
        self.inner = inner[(self.low <= inner) & (inner <= self.high)]
        aside = np.setdiff1d(special, self.inner)
        shares = np.array([self._share_of(code) for code in aside])
        codes = np.sort(aside[largest(shares, _MOST_CODES)]).tolist()
        self.n_hidden = len(aside) - len(codes)
        self.codes = [np.nan] * bool(reader.had_gaps[profile.feature]) + codes
        self.span = self.high - self.low
        self.places = self.high + self.span * (0.2 + 0.24 * np.arange(len(self.codes)))
        self.ticks: list[tuple[Any, list[str]]] = []

    def _axis(self) -> tuple[tuple[float, float], Floats]:
        """Return the feature's whole range, and the points through which the lines are drawn."""
        knots = np.concatenate([line.knots for line in self.profile.lines])
        whole = _whole_range(np.append(knots, self.density.values))
        return whole, np.unique(
            np.append(knots, whole).clip(*self.density.without_long_tails(*whole))
        )

    def _share_of(self, code: float) -> float:
        return self.density.share_of(code)

    def values(self, styled: StyledLine) -> Floats:
        """Return a line's effects at ``x``, then at ``codes``, and then at ``inner``."""
        coded = [styled.line.at_code(code)[styled.output] for code in [*self.codes, *self.inner]]
        return np.append(styled.line.at(self.x)[styled.output], coded)

    def draw(
        self, ax: Axes, styled_lines: list[StyledLine], low: float, high: float, unit: str
    ) -> None:
        """Draw the panel. ``low`` and ``high`` bound the effects, and ``unit`` labels them."""
        ax.axhline(0, color=MUTED, linewidth=0.6, linestyle=":", zorder=1)
        for styled in styled_lines:
            ends = np.cumsum([len(self.x), len(self.codes)])
            curve, coded, inner = np.split(self.values(styled), ends)
            style: Any = {"color": styled.colour, "zorder": styled.order}
            ax.plot(self.x, curve, linewidth=styled.width, label=styled.label, **style)
            if self.codes:
                ax.scatter(self.places, coded, 14 * styled.width, linewidths=0, **style)
            if len(inner):
                feet = styled.line.at(self.inner)[styled.output]
                ax.vlines(self.inner, feet, inner, linewidth=styled.width / 3, **style)
                ax.scatter(self.inner, inner, 7 * styled.width, linewidths=0, **style)
        self._draw_density(ax)
        right = self.places[-1] + 0.12 * self.span if self.codes else self.high + 0.03 * self.span
        ax.set_xlim(self.low - 0.04 * self.span, right)
        ax.set_ylim(low - 0.32 * (high - low), high + 0.06 * (high - low))
        self._draw_ticks(ax)
        hidden = f"{count(self.n_hidden, 'special value')} not shown" * (self.n_hidden > 0)
        ax.set_xlabel("\n".join(filter(None, [self._tails(), hidden])), size=8, color=MUTED)
        ax.set_ylabel(unit, size=8, color=MUTED)

    def _draw_density(self, ax: Axes) -> None:
        middle, width, share = self._bars()
        if not len(share):
            return
        top = min(share.max(), _TALLEST_BAR * np.sort(share)[-2:][0])
        style: Any = {"transform": ax.get_xaxis_transform(), "zorder": 0}
        ax.bar(middle, _DENSITY_HEIGHT * np.minimum(share / top, 1), width, color=DENSITY, **style)
        if share.max() > top:  # it is cut short, so that the others can be seen
            at = middle[share.argmax()] + width[share.argmax()] / 2
            ax.text(at, 0.13, f" {_whole_percent(share.max())}", size=7, color=MUTED, **style)

    def _bars(self) -> Bars:
        """Return the bars under the curve, and then those under ``codes``."""
        middle, width, share = bars = self.density.bars(self.low, self.high)
        if not len(share):
            return bars
        return Bars(
            np.append(middle, self.places),
            np.append(width, [width.max()] * len(self.codes)),
            np.append(share, [self.density.share_of(code) for code in self.codes]),
        )

    def _tick_values(self) -> Floats:
        is_whole = self.span >= 1 and not (self.density.values % 1).any()
        n_steps = max(5 - len(self.codes) - (len(self._tick_label(self.high)) > 6), 2)
        locator = MaxNLocator(n_steps, steps=[1, 2, 2.5, 5, 10], integer=is_whole)
        ticks = np.asarray(locator.tick_values(self.low, self.high))
        return ticks[np.abs(ticks - ticks.clip(self.low, self.high)) <= 0.02 * self.span]

    def _draw_ticks(self, ax: Axes) -> None:
        ticks = self._tick_values()
        names = ["missing" if np.isnan(code) else number(code, None) for code in self.codes]
        ax.set_xticks([*ticks, *self.places], [*map(self._tick_label, ticks), *names])
        if self.codes:
            ax.axvline(self.high + 0.07 * self.span, color=DENSITY, linewidth=0.8)

    def _tails(self) -> str:
        """Return the note on the rows beyond the axis, or "" if the axis is whole."""
        if self.whole == (self.low, self.high):
            return ""
        share = _whole_percent(self.density.share_outside(self.low, self.high))
        return f"{share} of rows lie beyond the axis"

    def _tick_label(self, value: float) -> str:
        return _with_commas(number(0 if abs(value) < 1e-9 * self.span else value, 3, self.span))


class StepPanel(CurvePanel):
    """Draws a binned number as steps, with ticks at the edges of the bins.

    The model sees bins as levels, so the effects and the shares are looked up by level code.
    """

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.bins = reader.encoding.bins[profile.feature]
        super().__init__(reader, profile)

    def _axis(self) -> tuple[tuple[float, float], Floats]:
        """Return the range, and both ends of each bin. The outer bins get the mean width."""
        edges = self.bins.edges
        if not len(edges):
            return (0.0, 1.0), np.array([0.0, 1.0])
        room = np.ptp(edges) / (len(edges) - 1) if len(edges) > 1 else abs(edges[0]) / 2 or 1
        whole = edges[0] - room, edges[-1] + room
        return whole, np.concatenate([whole[:1], edges.repeat(2), whole[1:]])

    def _share_of(self, code: float) -> float:
        return self.density.share_of(self.bins.cut([code])[0])

    def values(self, styled: StyledLine) -> Floats:
        levels = np.append(np.arange(self.bins.n_intervals).repeat(2), self.bins.cut(self.codes))
        return styled.line.at(levels)[styled.output]

    def _bars(self) -> Bars:
        low, high = self.x.reshape(-1, 2).T
        width = np.maximum(high - low - _BAR_GAP * self.span, _BAR_GAP * self.span)
        levels = np.append(np.arange(self.bins.n_intervals), self.bins.cut(self.codes))
        return Bars(
            np.append(low / 2 + high / 2, self.places),
            np.append(width, [_CODE_BAR * self.span] * len(self.codes)),
            np.array([self.density.share_of(level) for level in levels.tolist()]),
        )

    def _tick_values(self) -> Floats:
        """Return the edges whose labels do not overlap."""
        letter = _LETTER * (np.append(self.high, self.places)[-1] - self.low)
        ticks, free = [], -np.inf
        for edge in self.bins.edges.tolist():
            reach = letter * (len(self._tick_label(edge)) + 1) / 2
            if edge - reach >= free:
                ticks.append(edge)
                free = edge + reach
        return np.array(ticks)

    def _tails(self) -> str:
        return "" if len(self.bins.edges) else "any number"

    def _tick_label(self, value: float) -> str:
        return _with_commas(number(value, None))


class LevelPanel:
    """Draws a categorical feature with a row for each level, from the highest effect down."""

    def __init__(self, reader: Reader, profile: Profile, outputs: list[int]) -> None:
        self.reader, self.profile = reader, profile
        codes = np.arange(len(reader.levels(profile.feature)))
        self.shares = np.zeros(len(codes))
        self.shares[profile.density.values.astype(int)] = profile.density.shares
        values = np.concatenate([line.at(codes)[outputs] for line in profile.lines])
        groups = self._groups(codes, values)
        typical = values[0] if profile.base.effect else _mean(values[len(outputs) :], values[0])
        sizes = [(self.shares[g].sum() + _RARE) * np.nanmax(values[:, g[0]] ** 2) for g in groups]
        shown = [groups[i] for i in largest(np.array(sizes), _MOST_LEVELS)]
        self.groups = sorted(shown, key=lambda group: -typical[group[0]])
        self.n_hidden = len(codes) - sum(map(len, shown))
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

    def values(self, styled: StyledLine) -> Floats:
        """Return a line's effect in each row."""
        return styled.line.at(np.array([group[0] for group in self.groups]))[styled.output]

    def draw(
        self, ax: Axes, styled_lines: list[StyledLine], low: float, high: float, unit: str
    ) -> None:
        """Draw the panel. ``low`` and ``high`` bound the effects, and ``unit`` labels them."""
        rows = np.arange(len(self.groups))
        ax.axvline(0, color=MUTED, linewidth=0.6, linestyle=":", zorder=1)
        ax.hlines(rows, low, high, color="0.93", linewidth=0.8, zorder=0)
        for styled in styled_lines:
            style: Any = {"color": styled.colour, "zorder": styled.order, "label": styled.label}
            values = self.values(styled)
            values[(values < low) | (values > high)] = np.nan  # it would lie among the shares
            if styled.colour == INK:  # the base is a bar, so that no segment's dot can hide it
                ax.barh(rows, values, 0.6, color=_BAR, zorder=1.5)
                style |= {"marker": "|", "markersize": 6, "color": _BAR}
            else:
                style |= {"marker": "o", "markersize": 2.6 + 2.2 * styled.width}
                style |= {
                    "markeredgecolor": "white",
                    "markeredgewidth": 0.4,
                    "zorder": 4 + styled.width,
                }
            ax.plot(values, rows, linestyle="", **style)
        self._draw_shares(ax)
        ax.set_xlim(low - 0.06 * (high - low), high + 0.36 * (high - low))
        ax.set_xticks(
            [
                x
                for x in MaxNLocator(
                    5 if 0.1 < high - low < 1000 else 3, steps=[1, 2, 5, 10]
                ).tick_values(low, high)
                if low <= x <= high
            ]
        )
        room = max(5 - len(rows), 0) / 2
        ax.set_ylim(len(rows) - 0.4 + room, -0.6 - room)
        hidden = f"; {count(self.n_hidden, 'level')} not shown" * (self.n_hidden > 0)
        ax.set_xlabel(unit + hidden, size=8, color=MUTED)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        self.ticks = [(ax.yaxis, [self._name(group) for group in self.groups])]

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


def _with_commas(text: str) -> str:
    """Give a long whole number its commas, and any number a true minus sign."""
    if text.lstrip("-").isdigit() and abs(int(text)) >= 10_000:
        text = f"{int(text):,}"
    return text.replace("-", "−")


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

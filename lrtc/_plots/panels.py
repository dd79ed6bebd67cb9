"""Draws one feature's curve or levels, with its density."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._explain.reader import Reader
from .._explain.wording import count, largest, number
from .._model.effects import LevelEffects
from .._typing import Floats, Ints
from .density import Bars
from .segments import Line, Profile
from .style import INK, MUTED, shortened

DENSITY, _BAR = "#d9d9d9", "#4d4d4d"
_DENSITY_HEIGHT = 0.17  # of the panel
_TOWERING = 3  # times the next bar
_MOST_LEVELS, _FEW_LEVELS = 15, 6
_RARE = 1e-4  # counts for a level that the summary missed
_MOST_CODES = 3
# Shares of a step curve's axis: a code's bar, the gap between bars, and a letter of a tick.
_CODE_BAR, _BAR_GAP, _LETTER = 0.1, 0.006, 0.028


class Stroke(NamedTuple):
    """One output of a line, and how it is drawn."""

    line: Line
    output: int
    colour: Any
    width: float
    order: float
    label: str


class CurvePanel:
    """A special value within the axis is a dot on a stem. The others, and gaps, stand aside."""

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
        """The range of the numbers, and those of them through which the lines are drawn."""
        knots = np.concatenate([line.knots for line in self.profile.lines])
        whole = _whole_range(np.append(knots, self.density.values))
        return whole, np.unique(
            np.append(knots, whole).clip(*self.density.without_long_tails(*whole))
        )

    def _share_of(self, code: float) -> float:
        return self.density.share_of(code)

    def values(self, stroke: Stroke) -> Floats:
        """Along the curve, then at the codes that stand aside, and then at those within it."""
        coded = [stroke.line.at_code(code)[stroke.output] for code in [*self.codes, *self.inner]]
        return np.append(stroke.line.at(self.x)[stroke.output], coded)

    def draw(self, ax: Axes, strokes: list[Stroke], low: float, high: float, unit: str) -> None:
        ax.axhline(0, color=MUTED, linewidth=0.6, linestyle=":", zorder=1)
        for stroke in strokes:
            ends = np.cumsum([len(self.x), len(self.codes)])
            curve, coded, inner = np.split(self.values(stroke), ends)
            style: Any = {"color": stroke.colour, "zorder": stroke.order}
            ax.plot(self.x, curve, linewidth=stroke.width, label=stroke.label, **style)
            if self.codes:
                ax.scatter(self.places, coded, 14 * stroke.width, linewidths=0, **style)
            if len(inner):
                feet = stroke.line.at(self.inner)[stroke.output]
                ax.vlines(self.inner, feet, inner, linewidth=stroke.width / 3, **style)
                ax.scatter(self.inner, inner, 7 * stroke.width, linewidths=0, **style)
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
        top = min(share.max(), _TOWERING * np.sort(share)[-2:][0])
        style: Any = {"transform": ax.get_xaxis_transform(), "zorder": 0}
        ax.bar(middle, _DENSITY_HEIGHT * np.minimum(share / top, 1), width, color=DENSITY, **style)
        if share.max() > top:  # it is cut short, so that the others can be seen
            at = middle[share.argmax()] + width[share.argmax()] / 2
            ax.text(at, 0.13, f" {_rough(share.max())}", size=7, color=MUTED, **style)

    def _bars(self) -> Bars:
        """Under the curve, and then under the codes."""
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
        n_steps = max(5 - len(self.codes) - (len(self._figure(self.high)) > 6), 2)
        locator = MaxNLocator(n_steps, steps=[1, 2, 2.5, 5, 10], integer=is_whole)
        ticks = np.asarray(locator.tick_values(self.low, self.high))
        return ticks[np.abs(ticks - ticks.clip(self.low, self.high)) <= 0.02 * self.span]

    def _draw_ticks(self, ax: Axes) -> None:
        ticks = self._tick_values()
        names = ["missing" if np.isnan(code) else number(code, None) for code in self.codes]
        ax.set_xticks([*ticks, *self.places], [*map(self._figure, ticks), *names])
        if self.codes:
            ax.axvline(self.high + 0.07 * self.span, color=DENSITY, linewidth=0.8)

    def _tails(self) -> str:
        if self.whole == (self.low, self.high):
            return ""
        share = _rough(self.density.share_outside(self.low, self.high))
        return f"{share} of rows lie beyond the axis"

    def _figure(self, value: float) -> str:
        return _with_commas(number(0 if abs(value) < 1e-9 * self.span else value, 3, self.span))


class StepPanel(CurvePanel):
    """A binned number. Its lines and its density are by level, and its ticks are edges."""

    def __init__(self, reader: Reader, profile: Profile) -> None:
        self.bins = reader.encoding.bins[profile.feature]
        super().__init__(reader, profile)

    def _axis(self) -> tuple[tuple[float, float], Floats]:
        """Each interval has two points. The outer ones have no end, and get a mean width."""
        edges = self.bins.edges
        if not len(edges):
            return (0.0, 1.0), np.array([0.0, 1.0])
        room = np.ptp(edges) / (len(edges) - 1) if len(edges) > 1 else abs(edges[0]) / 2 or 1
        whole = edges[0] - room, edges[-1] + room
        return whole, np.concatenate([whole[:1], edges.repeat(2), whole[1:]])

    def _share_of(self, code: float) -> float:
        return self.density.share_of(self.bins.cut([code])[0])

    def values(self, stroke: Stroke) -> Floats:
        levels = np.append(np.arange(self.bins.n_intervals).repeat(2), self.bins.cut(self.codes))
        return stroke.line.at(levels)[stroke.output]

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
        """The edges whose labels have room."""
        letter = _LETTER * (np.append(self.high, self.places)[-1] - self.low)
        ticks, free = [], -np.inf
        for edge in self.bins.edges.tolist():
            reach = letter * (len(self._figure(edge)) + 1) / 2
            if edge - reach >= free:
                ticks.append(edge)
                free = edge + reach
        return np.array(ticks)

    def _tails(self) -> str:
        return "" if len(self.bins.edges) else "any number"

    def _figure(self, value: float) -> str:
        return _with_commas(number(value, None))


class LevelPanel:
    """A row for each level, highest first. Levels that no line tells apart share a row."""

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
        """Of the levels without a coefficient in the base, the largest set that acts alike."""
        base = self.profile.base.effect
        other = codes[base.other] if isinstance(base, LevelEffects) else codes
        if len(other) > 1:
            columns = np.nan_to_num(values[:, other], nan=np.inf)
            kind = np.unique(columns, axis=1, return_inverse=True)[1].ravel()
            other = other[kind == np.bincount(kind).argmax()]
        if len(other) < 2 or len(codes) <= _FEW_LEVELS:
            return list(codes[:, None])
        return [*np.setdiff1d(codes, other)[:, None], other]

    def values(self, stroke: Stroke) -> Floats:
        return stroke.line.at(np.array([group[0] for group in self.groups]))[stroke.output]

    def draw(self, ax: Axes, strokes: list[Stroke], low: float, high: float, unit: str) -> None:
        rows = np.arange(len(self.groups))
        ax.axvline(0, color=MUTED, linewidth=0.6, linestyle=":", zorder=1)
        ax.hlines(rows, low, high, color="0.93", linewidth=0.8, zorder=0)
        for stroke in strokes:
            style: Any = {"color": stroke.colour, "zorder": stroke.order, "label": stroke.label}
            values = self.values(stroke)
            values[(values < low) | (values > high)] = np.nan  # it would lie among the shares
            if stroke.colour == INK:  # the base is a bar, so that no segment's dot can hide it
                ax.barh(rows, values, 0.6, color=_BAR, zorder=1.5)
                style |= {"marker": "|", "markersize": 6, "color": _BAR}
            else:
                style |= {"marker": "o", "markersize": 2.6 + 2.2 * stroke.width}
                style |= {
                    "markeredgecolor": "white",
                    "markeredgewidth": 0.4,
                    "zorder": 4 + stroke.width,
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
        shares = np.array([self.shares[group].sum() for group in self.groups])
        if not shares.any():
            return
        style: Any = {"transform": ax.get_yaxis_transform()}
        ax.barh(range(len(shares)), -0.2 * shares / shares.max(), 0.6, 1, color=DENSITY, **style)
        for row, share in enumerate(shares):
            ax.text(0.995, row, _rough(share), size=7, ha="right", va="center", **style)

    def _name(self, group: Ints) -> str:
        if len(group) > 1:
            return f"{len(group):,} other levels"
        return shortened(self.reader.level(self.profile.feature, group[0]), 20)


def _with_commas(figure: str) -> str:
    if figure.lstrip("-").isdigit() and abs(int(figure)) >= 10_000:
        figure = f"{int(figure):,}"
    return figure.replace("-", "−")


def _whole_range(values: Floats) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    room = 0 if low < high else max(abs(low), 1) / 2
    return low - room, high + room


def _mean(values: Floats, default: Floats) -> Floats:
    """Of each column's known values."""
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(n_known, np.nansum(values, axis=0) / np.maximum(n_known, 1), default)


def _rough(share: float) -> str:
    """A large table's summary is of a sample, which gives no more digits."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"

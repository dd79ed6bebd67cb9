"""Chooses the axis along which a panel of ``plot_effects`` draws a number.

The axis covers the feature's whole range, so that no move of a curve is hidden. If most rows would
then be squeezed into a corner, as amounts are, it is logarithmic away from zero.
"""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._explain.profiles import Density
from .._explain.wording import number
from .._typing import Floats

_LETTER = 0.027  # the width of one character of a tick label, as a share of the panel
_LEAST_SHARE = 0.3  # of a linear axis, that the middle nine tenths of the rows must fill
_SUFFIXES = {1e9: "B", 1e6: "M", 1e3: "k"}


class NumberAxis:
    """Places the numbers from ``low`` to ``high`` at positions from 0 to 1."""

    def __init__(self, low: float, high: float, density: Density | None = None) -> None:
        self.low, self.high, self._unit = low, high, 0.0
        self._is_whole = high - low >= 1 and density is not None and density.is_whole
        if density is not None and density.is_detailed:
            first, middle, last = density.quantiles([0.05, 0.5, 0.95])
            is_squeezed = last / 2 - first / 2 < _LEAST_SHARE * (high / 2 - low / 2)
            if is_squeezed and high > 0 and abs(middle) < (high - low) / 4:
                sizes = np.abs(density.values)
                typical = abs(middle) or sizes[sizes > 0].min()
                self._unit = max(typical / 2, 1e-6 * (high - low))
        self._ends = self._stretched(np.array([low, high]))

    @property
    def is_logarithmic(self) -> bool:
        return bool(self._unit)

    def _stretched(self, x: Floats) -> Floats:
        return np.arcsinh(x / self._unit) if self._unit else x / 2  # so that a span cannot overflow

    def position(self, x: Floats) -> Floats:
        first, last = self._ends
        return (self._stretched(np.asarray(x, np.float64)) - first) / (last - first)

    def number(self, position: Floats) -> Floats:
        """Return the numbers at some positions, which may lie beyond either end."""
        first, last = self._ends
        stretched = first + np.asarray(position, np.float64) * (last - first)
        return self._unit * np.sinh(stretched) if self._unit else 2 * stretched

    def apply_to(self, ax: Axes) -> None:
        """Give an Axes this scale. Its data stay in the feature's units, for the user to add to."""
        if self._unit:
            ax.set_xscale("function", functions=(self.position, self.number))

    def ticks(self, room: float) -> dict[float, str]:
        """Return labels by number. The axis takes the share ``room`` of the panel's width."""
        ticks: dict[float, str] = {}
        places: list[float] = []
        for value in self._round_numbers(room):
            label = self._label(value)
            place = float(self.position(np.array(value)))
            needed = (_LETTER * (len(label + other) / 2 + 1) / room for other in ticks.values())
            is_free = all(abs(place - at) >= gap for at, gap in zip(places, needed, strict=True))
            if is_free and -0.02 <= place <= 1.02:
                ticks[value] = label
                places.append(place)
        return dict(sorted(ticks.items()))

    def _round_numbers(self, room: float) -> list[float]:
        """List candidates for ticks, with the roundest first."""
        if not self._unit:
            locator = MaxNLocator(
                max(round(6 * room), 2), steps=[1, 2, 5, 10], integer=self._is_whole
            )
            return list(locator.tick_values(self.low, self.high))
        largest = max(self.high, -self.low)
        powers = range(math.ceil(math.log10(largest)), math.floor(math.log10(self._unit)) - 1, -1)
        sizes = [digit * 10.0**power for digit in (1, 3) for power in powers]
        sizes = [size for size in sizes if size >= 1 or not self._is_whole]
        return [0.0, *(sign * size for size in sizes for sign in (1, -1))]

    def _label(self, value: float) -> str:
        span = self.high - self.low
        if abs(value) < 1e-12 * span:
            value = 0
        text = number(value, 3, span)
        for size, suffix in _SUFFIXES.items() if 10_000 <= max(self.high, -self.low) < 1e12 else ():
            if abs(value) >= size and not value % (size / 10):
                text = number(value / size, None) + suffix
                break
        return text.replace("-", "−")


class BinAxis(NumberAxis):
    """Gives each bin between some edges the same width. The outer two get made-up ends."""

    def __init__(self, edges: Floats) -> None:
        room = np.ptp(edges) / (len(edges) - 1) if len(edges) > 1 else np.abs(edges).sum() / 2 or 1
        first, last = edges[[0, -1]] if len(edges) else (1, 0)
        self.bounds = np.r_[first - room, edges, last + room]
        super().__init__(*self.bounds[[0, -1]])
        # Two further points carry the scale on, for the margins and the missing values.
        reach = 100 * (len(self.bounds) - 1) * room
        self._numbers = np.r_[self.low - reach, self.bounds, self.high + reach]
        self._positions = np.r_[-100, np.linspace(0, 1, len(self.bounds)), 101]

    def position(self, x: Floats) -> Floats:
        return np.asarray(np.interp(x, self._numbers, self._positions))

    def number(self, position: Floats) -> Floats:
        return np.asarray(np.interp(position, self._positions, self._numbers))

    def apply_to(self, ax: Axes) -> None:
        ax.set_xscale("function", functions=(self.position, self.number))

    def _round_numbers(self, room: float) -> list[float]:
        return self.bounds[1:-1].tolist()

    def _label(self, value: float) -> str:
        text = f"{value:,.0f}" if abs(value) >= 10_000 and not value % 1 else number(value, None)
        return text.replace("-", "−")

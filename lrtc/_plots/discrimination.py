"""Draw the report's ROC, gains, decision and Lorenz curves, from the tables of ``_validation``."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .._typing import Floats
from .._validation.metrics import cutoff_rates
from .._validation.rates import RateTables
from .._validation.tables import ClassTables
from .._validation.tallies import ScoreTally
from .fonts import apply_fonts
from .style import MUTED, add_legend, class_colours

_POINTS = 500
_LEGEND_COLUMNS = 4
# The decision curve ends at the cut-off that flags this share of the rows.
_FEWEST_FLAGGED = 0.01
_GUIDE: dict[str, Any] = {"color": MUTED, "linestyle": ":", "linewidth": 1.2, "zorder": 1}
_FLAG_ALL: dict[str, Any] = {"linestyle": "--", "linewidth": 1}


class DiscriminationCurves:
    """Draws the three charts side by side, with a curve for each class.

    ``tables`` is keyed by the classes' labels. Each class must have both events and other rows.
    """

    def __init__(self, tables: Mapping[str, ClassTables]) -> None:
        self._tables = tables
        self.size = (11.0, 3.9 + 0.2 * math.ceil((len(tables) + 3) / _LEGEND_COLUMNS))

    def fill(self, figure: Figure) -> None:
        figure.set_layout_engine("none")  # automatic layout would draw everything twice
        roc, gains, decision = figure.subplots(1, 3, gridspec_kw=self._margins())
        colours, handles, extents = class_colours(len(self._tables)), [], []
        for tables, colour in zip(self._tables.values(), colours, strict=True):
            steps = tables.overall_at(_POINTS)
            caught = np.r_[0, steps["sensitivity"]]
            handles += roc.plot(np.r_[0, 1 - steps["specificity"]], caught, color=colour)
            gains.plot(np.r_[0, steps["flagged"]], caught, color=colour)
            top = steps["cutoff"][steps["flagged"] >= _FEWEST_FLAGGED].iloc[0]
            extents.append((top, steps["precision"].iloc[-1]))
        top, rate = np.max(extents, axis=0)
        cutoffs = np.linspace(np.clip(top, rate, 0.99), 0, _POINTS)
        for tables, colour in zip(self._tables.values(), colours, strict=True):
            _draw_benefit(decision, tables, cutoffs, colour)
        _frame_shares(roc, "ROC curve", "other rows flagged (1 − specificity)")
        _frame_shares(gains, "Gains curve", "rows flagged, from the highest probability")
        _frame_benefit(decision, cutoffs[0], rate)
        handles += [roc.lines[-1], *decision.plot([], color=MUTED, **_FLAG_ALL), decision.lines[-2]]
        labels = [*self._tables, "chance", "flag every row", "flag none"]
        add_legend(
            figure, handles, labels, loc="lower center", ncols=_LEGEND_COLUMNS, frameon=False
        )
        apply_fonts(figure)

    def _margins(self) -> dict[str, float]:
        """Return the margins as shares of the figure, leaving room for the legend below."""
        top, bottom = 1 - 0.35 / self.size[1], 1 - 3.25 / self.size[1]
        return {"left": 0.07, "right": 0.985, "wspace": 0.32, "top": top, "bottom": bottom}


class RateCurves:
    """Draws a log-link model's Lorenz curve, beside its actual and expected rates by decile."""

    size = (9.0, 3.8)

    def __init__(self, tables: RateTables) -> None:
        self._tables = tables

    def fill(self, figure: Figure) -> None:
        (lorenz, deciles), (blue, orange) = figure.subplots(1, 2), class_colours(2)
        steps = self._tables.overall_at(_POINTS)
        shares = (np.r_[0, steps[name]] for name in ("share_of_exposure", "share_of_actual"))
        lorenz.plot(*shares, color=blue)
        _frame_shares(lorenz, "Lorenz curve", "exposure, from the highest predicted rate")
        lorenz.set_ylabel("share of the actual total")
        bands = self._tables.overall_at(10)[::-1]
        places = np.arange(len(bands)) + 1
        deciles.bar(places, bands["actual"] / bands["exposure"], color=blue, label="actual")
        expected = bands["expected"] / bands["exposure"]
        deciles.plot(places, expected, color=orange, marker="o", label="expected")
        deciles.set(title="Rate by decile", xticks=places, ylabel="rate")
        deciles.set_xlabel("from the lowest predicted rate")
        deciles.legend(frameon=False)
        apply_fonts(figure)


def _draw_benefit(ax: Axes, tables: ClassTables, cutoffs: Floats, colour: Floats) -> None:
    """Draw the net benefit of the model, and that of flagging every row."""
    benefit = tables.overall_at(cutoffs)["net_benefit"].to_numpy()
    rate = benefit[-1]  # at a cut-off of 0 every row is flagged, and a false alarm is free
    ax.plot(cutoffs, benefit, color=colour)
    # A model that gives every row a probability of 1 flags them all, at any cut-off.
    root = np.zeros(1, np.intp)
    certain = ScoreTally(root, np.ones(1), np.array([[rate], [1 - rate]]))
    flag_all = cutoff_rates(certain, cutoffs, root)["net_benefit"].to_numpy()
    ax.plot(cutoffs, flag_all, color=colour, **_FLAG_ALL)


def _frame_shares(ax: Axes, title: str, xlabel: str) -> None:
    """Give the ROC or gains chart its labels, its limits and the diagonal of chance."""
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(title=title, xlabel=xlabel, ylabel="events flagged (sensitivity)")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _frame_benefit(ax: Axes, top: float, rate: float) -> None:
    """Give the decision chart its labels, its limits and the line for flagging no row."""
    ax.axhline(0, color=MUTED, linewidth=1, zorder=1)
    ax.set(title="Decision curve", xlabel="cut-off", ylabel="net benefit per row")
    ax.set(xlim=(0, top), ylim=(-0.15 * rate, 1.05 * rate))

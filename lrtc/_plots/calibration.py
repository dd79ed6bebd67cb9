"""Draws predicted against observed outcomes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibrationDisplay

from .._data.targets import target_name
from .._explain.calibration import Outcomes, binned, read_outcomes
from .._explain.wording import class_text, largest
from .._typing import Table
from .fonts import letter
from .style import MOST_CLASSES, MUTED, add_legend, class_colours, new_figure

if TYPE_CHECKING:
    import pandas as pd

_BAND = 0.5


def plot_calibration(
    model: BaseEstimator,
    X: Table,
    y: Any,
    ax: Axes | None = None,
    *,
    n_bins: int = 10,
    strategy: str = "quantile",
    sample_weight: Any = None,
    true_risk: bool = False,
    target: Any = None,
) -> Axes:
    """Draw :func:`calibration_table`, whose parameters it takes.

    A grey band marks logit differences of up to 0.5. The ten most common classes are shown.
    """
    outcomes = read_outcomes(model, X, y, sample_weight, true_risk)
    table = binned(outcomes, n_bins, strategy, target)
    name = model.summary_.target if hasattr(model, "summary_") else None
    chart = CalibrationChart(outcomes, table, name or target_name(y))
    return chart.draw(new_figure(chart.size).add_subplot() if ax is None else ax)


class CalibrationChart:
    size = (5.2, 5.0)

    def __init__(self, outcomes: Outcomes, table: pd.DataFrame, target: str | None) -> None:
        self.outcomes, self.table, self.target = outcomes, table, target

    def draw(self, ax: Axes) -> Axes:
        if self.outcomes.classes:
            _draw_shares(ax, self.outcomes, self.table, self.target)
        else:
            predicted, observed = self.table["predicted"], self.table["observed"]
            ax.axline((predicted.iloc[0],) * 2, slope=1, color=MUTED, linestyle=":")
            ax.plot(predicted, observed, marker="o", color=class_colours(1)[0])
            ax.set(xlabel="mean prediction", ylabel="observed mean")
        letter(ax)
        return ax


def _draw_shares(ax: Axes, outcomes: Outcomes, table: pd.DataFrame, target: str | None) -> None:
    classes, colours = outcomes.classes, class_colours(len(outcomes.classes))
    totals = np.bincount(outcomes.observed, outcomes.weights, len(classes))
    shown = np.sort(largest(totals, MOST_CLASSES)).tolist()
    if len(classes) == 2:
        shown = [classes.index(table["class"].iloc[0])]
    handles: list[Any] = []
    for k in shown:
        bins = table[table["class"] == classes[k]]
        curve = CalibrationDisplay(bins["observed"], bins["predicted"], outcomes.predicted[:, k])
        curve.plot(ax=ax, name="class", ref_line=False)
        curve.line_.set(color=colours[k], marker="o", markersize=2, linewidth=1, alpha=0.7)
        areas = 4 + 70 * bins["rows"] / table["rows"].max()
        ax.scatter(bins["predicted"], bins["observed"], areas, color=colours[k], zorder=3)
        handles.append(curve.line_)
    # Rare outcomes would be crowded into a corner of the whole square.
    top = min(1.1 * max(np.max(line.get_xydata()) for line in handles), 1) or 1
    shares = np.linspace(0, top, 200)
    low, high = (expit(logit(shares) + shift) for shift in (-_BAND, _BAND))
    handles += ax.plot(shares, shares, color=MUTED, linestyle=":", zorder=1)
    handles.append(ax.fill_between(shares, low, high, color="0.92", zorder=0))
    labels = [class_text(classes[k], target) for k in shown]
    add_legend(ax, handles, [*labels, "perfect", f"logit difference within {_BAND}"], loc="best")
    ax.set_title("Each dot is a bin; its area shows its rows", size=10)
    limits = (-0.03 * top, 1.03 * top)
    ax.set(xlabel="predicted probability", ylabel="observed share", xlim=limits, ylim=limits)

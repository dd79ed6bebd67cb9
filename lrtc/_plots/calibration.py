"""Draw predicted against observed outcomes, for ``plot_calibration`` and the report.

The numbers come from ``_validation/calibration.py``.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibrationDisplay

from .._data.targets import target_name
from .._explain.wording import class_text, largest
from .._model.pipelines import takes_pipelines
from .._typing import Table
from .._validation.calibration import calibration_bins
from .._validation.outcomes import Outcomes, read_outcomes
from .fonts import apply_fonts
from .style import MOST_CLASSES, MUTED, add_legend, class_colours, new_figure

if TYPE_CHECKING:
    import pandas as pd

_BAND = 0.5


@takes_pipelines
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
    """Draw the observed share against the mean prediction, by bin.

    A grey band marks logit differences of up to 0.5. The ten most common classes are shown.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor: any with scikit-learn's interface.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their true classes or numbers.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure of the right size.
    n_bins : int, default=10
        The most bins, and so points of a line.
    strategy : {"quantile", "uniform"}, default="quantile"
        Bins with equal numbers of rows, or of equal width.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.
    true_risk : bool, default=False
        Take out the shift that ``class_weight`` adds to pooled leaves.
    target : class label, default=None
        The class that is shown. None means the second of two, or all of more.

    Returns
    -------
    matplotlib.axes.Axes
        The drawing. Save it with ``ax.figure.savefig``.

    See Also
    --------
    calibration_table : The numbers that are drawn.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(2000)
    >>> model = lrtc.LogisticModelTree().fit(X[:1000], y[:1000])
    >>> ax = lrtc.plot_calibration(model, X[1000:], y[1000:], n_bins=5)
    >>> ax.get_xlabel()
    'predicted probability'
    """
    outcomes = read_outcomes(model, X, y, sample_weight, true_risk)
    table = calibration_bins(outcomes, n_bins, strategy, target)
    name = model.summary_.target if hasattr(model, "summary_") else None
    chart = CalibrationChart(outcomes, table, name or target_name(y))
    return chart.draw(new_figure(chart.size).add_subplot() if ax is None else ax)


class CalibrationChart:
    """Draws a ``calibration_table``. ``target`` is the name of y, if it has one."""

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
        apply_fonts(ax)
        return ax


def _draw_shares(ax: Axes, outcomes: Outcomes, table: pd.DataFrame, target: str | None) -> None:
    """Draw a classifier's curves, with the diagonal and a band around it."""
    classes, colours = outcomes.classes, class_colours(len(outcomes.classes))
    totals = np.bincount(outcomes.observed, outcomes.weights, len(classes))
    shown = np.sort(largest(totals, MOST_CLASSES)).tolist()
    if table["class"].nunique() == 1:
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

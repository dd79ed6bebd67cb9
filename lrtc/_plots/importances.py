"""Draw the features' importances as bars. The effect plots and the report use the same order."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._explain.reader import Reader
from .._explain.wording import check_count, count, largest, percent, width
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._typing import Ints
from .fonts import apply_fonts
from .style import class_colours, new_figure, shortened

NO_FEATURE = "The model uses no feature."


@takes_pipelines
def plot_importances(
    model: FittedModel, ax: Axes | None = None, *, max_features: int = 15, target: Any = None
) -> Axes:
    """Draw ``feature_importances_`` as bars, strongest first.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure of the right size.
    max_features : int, default=15
        The most features that are named. The others that the model uses share one grey bar.
    target : class label, default=None
        One of two classes. The title names it; the bars are the same for both.

    Returns
    -------
    matplotlib.axes.Axes
        The drawing. Save it with ``ax.figure.savefig``.

    See Also
    --------
    plot_effects : Shows how each feature acts.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> lrtc.plot_importances(model).get_title(loc="left")
    'What moves the log-odds of default most'
    """
    check_count(max_features, "max_features", 1)
    reader = Reader(model, target=target)
    ranked = ranked_features(reader)
    names = [shortened(reader.name(feature), 36) for feature in ranked[:max_features]]
    shares, colours = reader.importances[ranked], [tuple(class_colours(1)[0])] * len(names)
    if len(ranked) > max_features:
        names.append(count(len(ranked) - max_features, "other feature"))
        shares = np.append(shares[:max_features], shares[max_features:].sum())
        colours.append((0.7, 0.7, 0.7))
    if ax is None:
        size = 4.6 + 0.075 * max(map(width, names), default=0), 0.9 + 0.26 * max(len(names), 2)
        ax = new_figure(size).add_subplot()
    bars = ax.barh(range(len(names)), shares, 0.7, color=colours)
    ax.bar_label(bars, [percent(share) for share in shares], padding=3, size=8)
    score = shortened(reader.score_name(reader.only or 0), 36)
    score = "logits" if reader.shows_all_classes else score
    score = "rate" if reader.multiplies else score
    ax.set_title(f"What moves the {score} most" if names else NO_FEATURE, size=10, loc="left")
    ax.set(
        xlim=(0, 1.15 * max(shares, default=1)), ylim=(max(len(names), 1) - 0.4, -0.6), xticks=[]
    )
    n_features = reader.encoding.n_features - len(reader.encoding.offsets.roles)
    ax.set_xlabel(_caption(n_features - len(ranked)), size=8, loc="left")
    apply_fonts(ax, ticks=[(ax.yaxis, names)])
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return ax


def ranked_features(reader: Reader) -> Ints:
    """Return the features that have some importance, strongest first."""
    importances = reader.importances
    return largest(importances, int(np.count_nonzero(importances)))


def _caption(n_unused: int) -> str:
    return "share of importance" + f"; {count(n_unused, 'feature')} with none" * (n_unused > 0)

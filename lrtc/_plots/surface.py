"""Draw what a model predicts over a plane of its features, which ``slices.py`` chooses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator

from .._data.doubts import made_up_rows
from .._data.encoding import UNSEEN
from .._explain.reader import Reader
from .._explain.wording import check_count, count, width
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._model.view import labels_of
from .._typing import Floats, Table
from .._validation.outcomes import read_observed
from .fonts import apply_fonts
from .slices import Axis, Slice
from .style import INK, MOST_CLASSES, add_legend, class_colours, new_figure, shortened, tinted

_MOST_CELLS = 100_000_000  # grid points times features or classes
_MOST_OUTLINES = 40
_TICK_ROOM = 24  # characters of level names that fit side by side


@takes_pipelines
def plot_decision_surface(
    model: FittedModel,
    X: Table,
    y: Any = None,
    ax: Any = None,
    *,
    features: Any = None,
    others: Any = (),
    resolution: int = 300,
    target: Any = None,
) -> Any:
    """Draw the predictions over two features, or over the first two principal components.

    Other features are held at their median or most common level. A deeper colour is a surer
    prediction, dark lines part the classes, and white lines part the leaves.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows that set the plane. Up to 2,000 of them are used.
    y : array-like of shape (n_samples,), default=None
        Their true classes or numbers. If given, the rows are drawn as points.
    ax : matplotlib.axes.Axes or a sequence of them, default=None
        Where to draw, with one for each model. None makes a new figure.
    features : two names or indices, default=None
        The default is a PCA plane for more than two numeric features, and else the two most
        important features. One feature gives a curve.
    others : list or dict of fitted estimators, default=()
        Drawn beside ``model`` on the same plane. A dict's keys are their titles.
    resolution : int, default=300
        Grid points along each axis; fewer for very wide data.
    target : class label, default=None
        Draw this class's probability, in place of the predicted class.

    Returns
    -------
    matplotlib.axes.Axes, or ndarray of them of shape (1 + n_others,)
        An array if there are ``others``.

    See Also
    --------
    plot_effects : Draws one feature at a time.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> ax = lrtc.plot_decision_surface(model, X, y, features=["age", "debt (%)"], resolution=50)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('age', 'debt (%)')
    """
    check_count(resolution, "resolution", 2)
    reader = Reader(model)
    surface = _Surface(reader, Slice(reader, X, features), y, resolution, target)
    named = (
        others.items()
        if isinstance(others, Mapping)
        else [(None, each) for each in _listed(others)]
    )
    models = [(None, model), *named]
    predictions = [surface.predict(each) for _, each in models]
    axes = _axes_for(ax, len(models))
    for panel, (title, each), prediction in zip(axes, models, predictions, strict=True):
        surface.draw(panel, each, prediction, Normalize(np.min(predictions), np.max(predictions)))
        panel.set_title(_title(each) if title is None else shortened(title, 48), size=11)
    surface.add_legends(axes)
    bars = [image.colorbar.ax for image in axes[-1].images if image.colorbar]
    apply_fonts(*axes, *bars, ticks=[pair for panel in axes for pair in surface.ticks(panel)])
    return axes if len(models) > 1 else axes[0]


def _listed(others: Any) -> list[Any]:
    return [others] if hasattr(others, "predict") else list(others or ())


def _axes_for(ax: Any, n_models: int) -> np.ndarray:
    """Return an Axes for each model: the user's, or those of a new figure."""
    if ax is None:
        return new_figure((4.6 * n_models + 0.4, 4.3)).subplots(1, n_models, squeeze=False)[0]
    axes = np.ravel(ax)
    if len(axes) != n_models:
        raise ValueError(f"ax must hold {n_models} Axes, one for each model, not {len(axes)}.")
    return axes


def _title(model: BaseEstimator) -> str:
    final = model[-1] if hasattr(model, "steps") else model
    if hasattr(final, "get_n_leaves"):
        return f"{type(final).__name__}, {count(final.get_n_leaves(), 'leaf', 'leaves')}"
    return type(final).__name__


class _Surface:
    """Scores a grid of points on a slice with any model, and draws the result."""

    def __init__(self, reader: Reader, plane: Slice, y: Any, resolution: int, target: Any) -> None:
        self.reader, self.plane, self.classes = reader, plane, reader.classes
        self.colours = class_colours(len(self.classes))
        self.target = None if target is None else reader.class_index(target)
        self.observed = None
        if y is not None:
            self.observed = read_observed(y, plane.n_rows, self.classes)[plane.sample]
        breadth = max(reader.encoding.n_features, 10 * len(self.classes), 20)
        resolution = min(resolution, max(math.isqrt(_MOST_CELLS // breadth), 8))
        self.mesh = np.meshgrid(*(axis.grid(resolution) for axis in plane.axes))

    def predict(self, model: BaseEstimator) -> Floats:
        """Return a regressor's predictions on the grid, or probabilities with the classes last."""
        classes = labels_of(model)
        if classes != self.classes:
            raise ValueError(f"{_title(model)} must be fitted to the same target as model.")
        if not classes:
            return self._over_grid(model.predict)
        if hasattr(model, "predict_proba"):
            return self._over_grid(model.predict_proba)
        return (self._over_grid(model.predict)[..., None] == model.classes_).astype(np.float64)

    def draw(self, ax: Axes, model: BaseEstimator, prediction: Floats, norm: Normalize) -> None:
        """Draw one model's result of ``predict``. ``norm`` is the colour scale of regressors."""
        axes = self.plane.axes
        if len(axes) == 1:
            self._draw_curves(ax, axes[0], prediction)
        else:
            self._draw_plane(ax, model, prediction, norm)
            ax.set(ylabel=axes[1].label, ylim=axes[1].limits())
        ax.set(xlabel=axes[0].label, xlim=axes[0].limits())
        if axes[0].codes is not None and sum(map(width, self.ticks(ax)[0][1])) > _TICK_ROOM:
            ax.tick_params(axis="x", labelrotation=90)

    def add_legends(self, axes: np.ndarray) -> None:
        """Add a legend of the classes, and a colour bar if the colours show a number."""
        if 0 < len(self.classes) <= MOST_CLASSES:
            dots = [Line2D([], [], color=tuple(c), marker="o", linestyle="") for c in self.colours]
            labels = [self.reader.label(k) for k in range(len(dots))]
            add_legend(axes[0], dots, labels, loc="best", handletextpad=0.1)
        if len(self.plane.axes) == 2 and (not self.classes or self.target is not None):
            axes[-1].figure.colorbar(axes[-1].images[-1], ax=axes[-1], label=self._quantity())

    def _quantity(self) -> str:
        if self.target is not None:
            return f"probability of {shortened(self.reader.label(self.target), 30)}"
        if self.reader.multiplies:
            return shortened(self.reader.rate_name, 40)
        return "probability" if self.classes else "prediction"

    def ticks(self, ax: Axes) -> list[tuple[Any, list[str]]]:
        """Pair each categorical axis with its tick labels."""
        return [
            (side, [self._level(axis, code) for code in axis.codes])
            for side, axis in zip((ax.xaxis, ax.yaxis), self.plane.axes, strict=False)
            if axis.codes is not None
        ]

    def _level(self, axis: Axis, code: int) -> str:
        return "unseen" if code == UNSEEN else shortened(self.reader.level(axis.feature, code), 20)

    def _over_grid(self, method: Any) -> np.ndarray:
        """Call a model's method on every point, and return the result in the grid's shape."""
        tables = self.plane.tables([each.ravel() for each in self.mesh])
        with made_up_rows():
            values = np.concatenate([method(table) for table in tables])
        return values.reshape(self.mesh[0].shape + values.shape[1:])

    def _draw_curves(self, ax: Axes, axis: Axis, prediction: Floats) -> None:
        """Draw the predictions along a single axis, with the observed rows."""
        curves = prediction.T if self.classes else [prediction]
        for k, colour in enumerate(class_colours(len(curves))):
            if self.target in (None, k):
                ax.plot(self.mesh[0], curves[k], color=colour)
        ax.set_ylabel(self._quantity())
        if self.observed is not None and self.classes:
            rug = -0.04 - 0.08 * self.observed / len(self.classes)
            ax.scatter(axis.points, rug, c=self.colours[self.observed], marker="|", linewidths=0.6)
        elif self.observed is not None:
            ax.scatter(axis.points, self.observed, s=8, color="0.6", linewidths=0)

    def _draw_plane(
        self, ax: Axes, model: BaseEstimator, prediction: Floats, norm: Normalize
    ) -> None:
        """Draw the predictions as an image, with the boundaries and the observed rows."""
        across, up = self.plane.axes
        image: Any = {
            "extent": (*across.limits(), *up.limits()),
            "origin": "lower",
            "aspect": "auto",
        }
        if self.classes:
            best, chance = prediction.argmax(axis=-1), 1 / max(len(self.classes), 2)
            if self.target is None:
                sureness = np.clip((prediction.max(axis=-1) - chance) / (1 - chance), 0, 1)
                ax.imshow(tinted(self.colours[best], 0.12 + 0.26 * sureness), **image)
            else:
                shades = ListedColormap(tinted(self.colours[self.target], np.linspace(0.05, 0.7)))
                ax.imshow(prediction[..., self.target], cmap=shades, vmin=0, vmax=1, **image)
            self._outline(ax, best, colors=INK, linewidths=1.0, zorder=2)
        else:
            ax.imshow(prediction, norm=norm, cmap="viridis", **image)
        if isinstance(model, FittedModel):
            self._outline(ax, self._over_grid(model.apply), colors="white", linewidths=1, zorder=1)
        if self.observed is not None:
            colours = (
                self.colours[self.observed]
                if self.classes
                else ax.images[-1].to_rgba(self.observed)
            )
            ax.scatter(across.points, up.points, 16, colours, edgecolors="white", linewidths=0.4)

    def _outline(self, ax: Axes, regions: np.ndarray, **style: Any) -> None:
        """Draw the boundaries between the regions of the grid, unless there are too many."""
        present = np.unique(regions)
        for region in present[:-1] if len(present) <= _MOST_OUTLINES else ():
            ax.contour(*self.mesh, (regions == region).astype(float), [0.5], **style)

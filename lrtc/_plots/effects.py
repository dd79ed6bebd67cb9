"""Draw how each feature moves the score, for ``plot_effects`` and the report.

This module chooses the features, the colours and the legend. ``_explain/profiles.py`` finds each
feature's lines, ``scales`` computes them, and ``panels`` draws them.
"""

from __future__ import annotations

import math
import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._config.params import feature_indices
from .._explain.phrases import Phrases
from .._explain.profiles import Profile, Profiles
from .._explain.reader import Reader
from .._explain.wording import check_count, largest, percent
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._typing import Floats
from .._uncertainty.refits import Refits
from .._uncertainty.resamples import Resamples, refits_of
from .fonts import apply_fonts
from .importances import NO_FEATURE, ranked_features
from .panels import BAND_OPACITY, DENSITY, CurvePanel, LevelPanel, StepPanel, StyledLine
from .scales import CONFIDENCE, LinkScale, ResponseScale, Trace
from .style import (
    INK,
    MOST_CLASSES,
    MUTED,
    Inches,
    add_legend,
    class_colours,
    new_figure,
    shortened,
    with_symbols,
)

_PANEL = (3.7, 2.7)
_COLOURS = np.delete(class_colours(9), 6, axis=0)  # a yellow line is too faint
_UNNAMED = "#b0b0b0"
_LETTERS_PER_INCH = 15
_MOST_BANDS = 3  # in the panel of a number

_Drawn = list[tuple[StyledLine, Trace]]


@takes_pipelines
def plot_effects(
    model: FittedModel,
    ax: Any = None,
    *,
    features: Any = None,
    max_features: int = 9,
    target: Any = None,
    scale: str = "link",
    resamples: Resamples | None = None,
) -> np.ndarray:
    """Draw a panel for each feature: its curve or levels, and where the training rows lie.

    The black line is the base. Each segment in which the feature acts otherwise has a line of
    its own, and the eight that matter most are named by their rules.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    ax : matplotlib.axes.Axes or a sequence of them, default=None
        Where to draw, with one for each panel. None makes a new figure that fits the panels.
    features : names or indices, default=None
        The default is the most important features, strongest first.
    max_features : int, default=9
        The most panels, unless ``features`` or ``ax`` says how many.
    target : class label, default=None
        The class that is shown. None means the second of two, or a line for each of more.
    scale : {"link", "response"}, default="link"
        "link" draws what a feature adds to the score, which a log link shows as a multiplier.
        "response" draws the probability, rate or prediction of a typical row as the feature
        changes. That row has the medians and the commonest levels of its segment. More than two
        classes always get probabilities, without segments, since a logit alone says little.
    resamples : Resamples, default=None
        The result of ``resample`` for this model. It adds 95% bands. More than two classes get them
        only for a ``target``.

    Returns
    -------
    ndarray of matplotlib.axes.Axes of shape (n_panels,)
        Each panel's Axes. For the marks, see :doc:`/reading`.

    See Also
    --------
    plot_importances : Ranks the features.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> lrtc.plot_effects(model, features=["age", "purpose"]).shape
    (2,)
    """
    check_count(max_features, "max_features", 1)
    axes = None if ax is None else np.ravel(ax)
    most = max_features if axes is None else len(axes)
    grid = EffectGrid(model, features, most, target, scale, refits_of(model, resamples))
    return grid.fill(new_figure(grid.size)) if axes is None else grid.draw_in(axes)


class EffectGrid:
    """Draws a panel for each feature. ``output`` is None for more than two classes."""

    def __init__(
        self,
        model: FittedModel,
        features: Any = None,
        most: int = 9,
        target: Any = None,
        scale: str = "link",
        refits: Refits | None = None,
    ) -> None:
        if scale not in ("link", "response"):
            raise ValueError(f"scale must be 'link' or 'response', not {scale!r}.")
        self.reader = reader = Reader(model, digits=3, target=target)
        self.output = 0 if reader.n_outputs == 1 else None
        self.outputs = reader.main_outputs(0, MOST_CLASSES).tolist()
        is_link = scale == "link" and reader.n_outputs == 1
        self.scale = (LinkScale if is_link else ResponseScale)(reader, refits)
        self.has_bands = refits is not None and len(self.outputs) == 1
        self.importances = reader.importances
        chosen = ranked_features(reader)[:most] if features is None else _chosen(reader, features)
        self.n_hidden = len(ranked_features(reader)) - len(chosen) if features is None else 0
        profiles = Profiles(reader)
        self.profiles = [profiles.of(int(feature), self.output) for feature in chosen]
        self.colours = dict(zip(self._main_segments(), _COLOURS, strict=False))
        self.n_columns = 2 if len(chosen) == 4 else min(max(len(chosen), 1), 3)
        self.n_rows = max(math.ceil(len(chosen) / self.n_columns), 1)
        self.width = max(_PANEL[0] * self.n_columns, 5.5)
        self.styled_lines = [self._styled_lines(profile) for profile in self.profiles]
        self.legend = self._legend([each for own in self.styled_lines for each in own], self.width)

    @property
    def size(self) -> Inches:
        n_lines = sum(label.count("\n") + 1.25 for label in self.legend) / self._legend_columns
        return self.width, _PANEL[1] * self.n_rows + 0.15 * n_lines + 0.6

    def fill(self, figure: Figure) -> np.ndarray:
        """Draw the panels on an empty figure, with one title and one legend."""
        cells = figure.add_gridspec(self.n_rows, self.n_columns, wspace=0.06, hspace=0.05)
        axes = np.array([figure.add_subplot(cells[i]) for i in range(max(len(self.profiles), 1))])
        ticks = self._draw_panels(axes)
        if self.profiles:
            figure.suptitle(self._title(), size=11, weight="bold")
            self._add_legend(
                figure, self.legend, loc="outside lower left", ncols=self._legend_columns
            )
        apply_fonts(figure, ticks=ticks)
        return axes

    def draw_in(self, axes: np.ndarray) -> np.ndarray:
        """Draw in the user's own axes. Each panel gets a legend, since the figure is not ours."""
        if len(axes) < max(len(self.profiles), 1):
            raise ValueError(
                f"ax must hold {max(len(self.profiles), 1)} Axes, one for each feature, "
                f"not {len(axes)}."
            )
        ticks = self._draw_panels(axes)
        for ax, styled_lines in zip(axes, self.styled_lines, strict=False):
            if len(styled_lines) > 1:
                inches = ax.bbox.width / ax.figure.dpi
                self._add_legend(ax, self._legend(styled_lines, inches), loc="best")
        apply_fonts(*axes, ticks=ticks)
        return axes

    def _draw_panels(self, axes: np.ndarray) -> list[tuple[Any, list[str]]]:
        """Draw the panels, and return the tick labels that ``apply_fonts`` must set."""
        for ax in axes[len(self.profiles) :]:
            ax.set_axis_off()
        if not self.profiles:
            axes[0].text(0.5, 0.5, NO_FEATURE, ha="center", transform=axes[0].transAxes)
            return []
        panels = [self._panel(profile) for profile in self.profiles]
        traces = list(map(self._traces, panels, self.styled_lines))
        for ax, panel, drawn, ends in zip(axes, panels, traces, self._limits(traces), strict=False):
            note = panel.draw(ax, drawn, ends, self.scale.zero)
            self.scale.set_ticks(panel.effect_axis(ax), *ends)
            is_across = panel.effect_axis(ax) is ax.xaxis
            below = "; ".join(filter(None, [self.scale.label * is_across, note]))
            ax.set_xlabel(below, size=8, color=MUTED)
            ax.set_ylabel(self.scale.label * (not is_across), size=8, color=MUTED)
            self._label(ax, panel.profile)
        return [pair for panel in panels for pair in panel.ticks]

    def _traces(self, panel: CurvePanel | LevelPanel, styled_lines: list[StyledLine]) -> _Drawn:
        """Compute a panel's lines. Only the largest keep their bands, which would hide the rest."""
        lines = [(styled.line, styled.output) for styled in styled_lines]
        traces = self.scale.traces(panel.profile, lines, panel.points)
        sizes = np.array([self.reader.tree.weight[line.leaves].sum() for line, _ in lines])
        most = len(lines) if isinstance(panel, LevelPanel) else _MOST_BANDS
        banded = [i for i in largest(sizes, most) if styled_lines[i].colour != _UNNAMED]
        return [
            (styled, trace if i in banded else Trace(trace.values))
            for i, (styled, trace) in enumerate(zip(styled_lines, traces, strict=True))
        ]

    def _limits(self, traces: list[_Drawn]) -> Floats:
        """Return the range of the effects in each panel, of shape (n_panels, 2)."""
        ends = np.array([_ends(drawn, self.scale.zero) for drawn in traces])
        # A weak feature must look weak, yet one strong feature must not flatten the rest.
        spans = np.ptp(ends, axis=1)
        room = (np.median(spans) or spans.max() or 1) - spans
        ends += np.outer(room.clip(0), [-0.5, 0.5])
        if self.scale.zero is None and not self.reader.family.scores_in_target_units:
            ends -= np.minimum(ends[:, :1], 0)
            ends = (ends - np.maximum(ends[:, 1:] - 1, 0)).clip(0) if self.reader.classes else ends
        return ends

    def _panel(self, profile: Profile) -> CurvePanel | LevelPanel:
        if profile.feature in self.reader.encoding.bins:
            return StepPanel(self.reader, profile)
        if self.reader.levels(profile.feature):
            return LevelPanel(self.reader, profile, self.outputs)
        return CurvePanel(self.reader, profile)

    def _label(self, ax: Axes, profile: Profile) -> None:
        """Write a panel's title and notes."""
        reader, feature = self.reader, profile.feature
        ax.set_title(shortened(reader.name(feature), 30), size=10, weight="bold", pad=14)
        notes = [f"importance {percent(self.importances[feature])}"]
        planes = reader.tree.planes
        if planes.coef[:, :, planes.terms.feature == feature].any():
            notes.append("its part in planes is not drawn")
        elif (reader.tree.feature == feature).any():
            notes.append("splits the tree")
        if profile.n_segments > len(profile.segments):
            notes.append(f"{len(profile.segments)} of {profile.n_segments:,} segments")
        style: Any = {"ha": "center", "size": 7.5, "color": MUTED, "transform": ax.transAxes}
        ax.text(0.5, 1.025, "; ".join(notes), **style).set_in_layout(False)
        if self.output is not None and not profile.base.effect and not profile.segments:
            ax.text(0.5, 0.8, self._without_effect(feature), **style).set_in_layout(False)
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(False)

    def _without_effect(self, feature: int) -> str:
        """Say why a feature's panel has no line."""
        if not self.importances[feature]:
            return "not used"
        return "acts only through the tree: see plot_tree"

    def _main_segments(self) -> list[int]:
        """Choose the segments that get a colour and a name, in the order of the tree.

        They are those that differ most from the base, for the most rows.
        """
        tree, sizes = self.reader.tree, defaultdict[int, float](float)
        for profile in self.profiles:
            for line in profile.segments:
                gap = profile.difference(line, self.outputs[0])
                sizes[line.node] += gap * math.sqrt(tree.weight[line.node])
        nodes = np.array(list(sizes), dtype=int)
        main = nodes[largest(np.array(list(sizes.values())), len(_COLOURS))]
        return sorted(main.tolist(), key=tree.path)

    def _styled_lines(self, profile: Profile) -> list[StyledLine]:
        """Give each line of a feature its colour and width."""
        reader, base = self.reader, profile.base
        if self.output is None:
            pairs = zip(self.outputs, class_colours(len(self.outputs)), strict=True)
            return [StyledLine(base, k, tuple(c), 1.5, 3, f"class {k}") for k, c in pairs]
        styled_lines = []
        # A base that every leaf changes is true of no row, so it is not drawn.
        if len(base.leaves) or (base.effect and not reader.tree.has_base):
            styled_lines.append(StyledLine(base, self.output, INK, 2.0, 3, "base"))
        for line in profile.segments:
            styled = StyledLine(line, self.output, _UNNAMED, 0.7, 2, f"node {line.node}")
            if line.node in self.colours:
                styled = styled._replace(
                    colour=tuple(self.colours[line.node]), width=1.5, order=2.5
                )
            styled_lines.append(styled)
        return styled_lines

    def _legend(self, styled_lines: list[StyledLine], inches: float) -> dict[str, Any]:
        """Return the legend's handles by label, with the labels wrapped to this width."""
        legend: dict[str, Any] = {}
        letters = max(int(_LETTERS_PER_INCH * inches) - 8, 24)
        for styled in sorted(styled_lines, key=self._place_in_legend):
            text = shortened(self._describe(styled), 2 * letters - 10)
            label = "\n".join(textwrap.wrap(text, letters, break_on_hyphens=False))
            legend[label] = Line2D([], [], color=styled.colour, linewidth=styled.width + 0.5)
        if self.has_bands:
            label = f"{CONFIDENCE:.0%} interval, from refits on half-samples"
            legend[label] = Patch(color=INK, alpha=BAND_OPACITY, linewidth=0)
        if self._has_density:
            legend["share of training rows"] = Patch(color=DENSITY)
        return legend

    @property
    def _has_density(self) -> bool:
        return any(
            len(each.density.values)
            if self.reader.levels(each.feature)
            else each.density.is_detailed
            for each in self.profiles
        )

    def _place_in_legend(self, styled: StyledLine) -> tuple[bool, list[int]]:
        """Sort the legend in the order of the tree, with the unnamed segments last."""
        return styled.colour == _UNNAMED, self.reader.tree.path(styled.line.node)

    def _describe(self, styled: StyledLine) -> str:
        """Return a line's label in the legend."""
        reader, tree, node = self.reader, self.reader.tree, styled.line.node
        if self.output is None:
            return reader.label(styled.output)
        if not node:
            if tree.n_nodes == 1:
                return "all rows"
            return (
                "the base, which holds where no segment differs"
                if tree.has_base
                else "the leaves' mean"
            )
        if node not in self.colours:
            return "other segments"
        rule = " and ".join(Phrases(reader).conditions(node, 6, name_planes=True))
        kind = "node" if tree.n_children[node] else "leaf"
        share = tree.weight[node] / tree.weight[0]
        return f"{kind} {node}, {percent(share)} of rows: {with_symbols(rule)}"

    @property
    def _legend_columns(self) -> int:
        return 1 if self.colours else min(max(len(self.legend), 1), self.n_columns + 1)

    @staticmethod
    def _add_legend(holder: Axes | Figure, legend: dict[str, Any], **options: Any) -> None:
        options |= {"fontsize": 8, "frameon": isinstance(holder, Axes), "labelspacing": 0.35}
        add_legend(holder, list(legend.values()), list(legend), most=None, **options)

    def _title(self) -> str:
        title = self.scale.title
        n_shown = len(self.profiles)
        if not self.n_hidden:
            return title
        gap = "\n" if self.n_columns < 3 else " "
        return f"{title}{gap}(the strongest {n_shown} of {n_shown + self.n_hidden:,})"


def _chosen(reader: Reader, features: Any) -> list[int]:
    """Return the indices of the features that the user named."""
    listed = [features] if np.ndim(features) == 0 else list(features)
    if not listed:
        raise ValueError("features must hold at least one feature.")
    return feature_indices(listed, reader.encoding.names, reader.encoding.n_features, "features")


def _ends(drawn: _Drawn, zero: float | None) -> tuple[float, float]:
    """Return the range of a panel's lines, including any guide line at ``zero``.

    A band or an unnamed segment may be extreme, so it can widen the range by only half at each end.
    """
    main = [trace.values for styled, trace in drawn if styled.colour != _UNNAMED]
    every = [part.ravel() for _, trace in drawn for part in trace if part is not None]
    guide = [] if zero is None else [zero]
    main_values, values = (np.concatenate([*each, guide]) for each in (main or every, every))
    if np.isnan(main_values).all():
        return 0.0, 0.0
    low, high = np.nanmin(main_values), np.nanmax(main_values)
    reach = (high - low) / 2 or np.inf
    return max(np.nanmin(values), low - reach), min(np.nanmax(values), high + reach)

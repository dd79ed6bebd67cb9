"""Draw the leaves' coefficients as a grid, for ``plot_coefficients`` and the report."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._explain.phrases import Phrases, shared_name, term_name
from .._explain.profiles import Density, curve_pieces
from .._explain.reader import Reader
from .._explain.wording import check_count, largest, width
from .._model.effects import CurveEffect
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._typing import Floats, Ints
from .fonts import apply_fonts
from .style import (
    INK,
    LISTED_LEVELS,
    MOST_CLASSES,
    Inches,
    coefficient_text,
    new_figure,
    shortened,
    with_symbols,
)

_CONDITIONS = 3  # a label shows this many from the end of a rule, where neighbours differ
# The colour scale covers the leaves of this share of the training rows. Otherwise the large
# effects of one small leaf would make all other cells pale.
_WITHIN_SCALE = 0.75


@takes_pipelines
def plot_coefficients(
    model: FittedModel,
    ax: Axes | None = None,
    *,
    max_terms: int = 10,
    max_leaves: int = 12,
    target: Any = None,
) -> Axes:
    """Draw a grid of coefficients, with a row for each leaf and a column for each term.

    A cell's number is in the user's units. Its colour is that number times the term's standard
    deviation in the leaf, on a scale that suits the leaves of most rows. With constant
    leaves, the grid shows the planes of an oblique tree, or else the leaves' intercepts.
    A curve has one column: its mean slope between two typical values.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure of the right size.
    max_terms : int, default=10
        The most columns, for the strongest terms.
    max_leaves : int, default=12
        The most rows, for the largest leaves. With more than two classes, a leaf has a row for
        each of its main classes if there is room.
    target : class label, default=None
        The one class to show.

    Returns
    -------
    matplotlib.axes.Axes
        The drawing. Save it with ``ax.figure.savefig``.

    See Also
    --------
    plot_effects : Draws each curve in full.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
    >>> ax = lrtc.plot_coefficients(model, max_terms=3)
    >>> len(ax.get_yticks()), len(ax.get_xticks())
    (2, 3)
    """
    grid = CoefficientGrid(model, max_terms, max_leaves, target)
    return grid.draw(new_figure(grid.size).add_subplot() if ax is None else ax)


class CoefficientGrid:
    """Draws a grid with a row for each node and output, and a column for each term.

    ``values`` are the numbers in the cells, and ``shades`` the effects of one standard deviation,
    which set the colours. Both have shape (n_rows, n_columns).
    """

    values: Floats
    shades: Floats

    def __init__(
        self, model: FittedModel, max_terms: int = 10, max_leaves: int = 12, target: Any = None
    ) -> None:
        check_count(max_terms, "max_terms", 1)
        check_count(max_leaves, "max_leaves", 1)
        self.reader = reader = Reader(model, digits=3)
        self.phrases, tree = Phrases(reader), reader.tree
        self.target = None if target is None else reader.class_index(target)
        self.of_planes = bool(tree.planes.coef.any() and not tree.leaves.coef.any())
        self.all_nodes = np.flatnonzero(tree.plane >= 0) if self.of_planes else tree.leaf_nodes
        largest_nodes = self.all_nodes[largest(tree.weight[self.all_nodes], max_leaves)]
        self.nodes = sorted(largest_nodes.tolist(), key=tree.path)  # as the tree is drawn
        self.rows = [(node, k) for node in self.nodes for k in self._outputs(node, max_leaves)]
        self.row_labels = [self._row_label(node, k) for node, k in self.rows]
        self._total = cache(reader.effects.total)
        self._fill(max_terms)
        if self.target == 0 and len(reader.classes) == 2 and not self.of_planes:
            self.values, self.shades = -self.values, -self.shades

    @property
    def size(self) -> Inches:
        lines = [label.split("\n") for label in self.row_labels]
        margin = 0.066 * max(width(line) for label in lines for line in label)
        foot = 0.045 * max(map(width, self.column_labels))
        row = 0.2 + 0.15 * max(map(len, lines))
        grid = max(0.8 * len(self.column_labels), 3)
        return margin + grid + 1.3, max(row * len(lines), 1.7) + foot + 0.7

    def draw(self, ax: Axes) -> Axes:
        reach = self._reach()
        image = ax.imshow(self.shades, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        for (i, j), value in np.ndenumerate(self.values):
            colour = "white" if abs(self.shades[i, j]) > 0.6 * reach else INK
            figure = (
                coefficient_text(value, self.reader.multiplies, is_slope=True) if value else "·"
            )
            ax.text(j, i, figure, ha="center", va="center", color=colour, size=8)
        ends = "both" if np.abs(self.shades).max() > reach else "neither"
        bar = ax.figure.colorbar(image, ax=ax, fraction=0.08, pad=0.03, aspect=20, extend=ends)
        meaning = f"effect of one standard\ndeviation in the {'node' if self.of_planes else 'leaf'}"
        bar.set_label(meaning if self.n_terms else "intercept", size=8)
        bar.ax.tick_params(labelsize=8)
        ax.set_title(self._title(), size=10)
        apply_fonts(ax, ticks=[(ax.xaxis, self.column_labels), (ax.yaxis, self.row_labels)])
        ax.tick_params(length=0, labelsize=8)
        if max(map(width, self.column_labels)) > 9:
            for label in ax.get_xticklabels():
                label.set(rotation=35, ha="right", rotation_mode="anchor")
        changes = [
            i - 0.5 for i in range(1, len(self.rows)) if self.rows[i][0] != self.rows[i - 1][0]
        ]
        ax.hlines(changes, -0.5, len(self.column_labels) - 0.5, color="white", linewidth=3)
        ax.spines[:].set_visible(False)
        ax.grid(False)
        return ax

    def _outputs(self, node: int, max_rows: int) -> list[int]:
        """Return the outputs for which a node gets a row."""
        if self.of_planes or self.reader.n_outputs == 1:
            return [0]
        if self.target is not None:
            return [self.target]
        return list(self.reader.main_outputs(node, min(max_rows // len(self.nodes), MOST_CLASSES)))

    def _fill(self, max_terms: int) -> None:
        """Choose the columns, and set their labels, ``values`` and ``shades``."""
        reader, tree = self.reader, self.reader.tree
        equations = reader.planes if self.of_planes else reader.pieces
        by_node = {node: equations.at(node) for node in self.nodes}
        coef, shades = np.zeros((2, len(self.rows), len(equations.terms)))
        for i, (node, k) in enumerate(self.rows):
            equation = by_node[node]
            coef[i, equation.index] = equation.coef[k]
            shades[i, equation.index] = equation.coef[k] * equation.scale
        names = self._join_curves(coef, shades)
        if tree.has_base and not self.of_planes:
            names |= self._join_levels(coef, shades)
        self.n_terms = int(coef.any(axis=0).sum())
        if not self.n_terms:
            scores = [[0 if self.of_planes else reader.constant_score(n)[k]] for n, k in self.rows]
            self.column_labels, self.values, self.shades = ["intercept"], *np.array([scores] * 2)
            return
        weights = tree.weight[[node for node, _ in self.rows]]
        terms = largest(weights @ np.abs(shades), min(max_terms, self.n_terms))
        terms = _grouped(terms, equations.terms.feature[terms])
        self.column_labels = [
            names.get(t) or shortened(term_name(reader, equations.terms, t), 36) for t in terms
        ]
        self.values, self.shades = coef[:, terms], shades[:, terms]

    def _join_levels(self, coef: Floats, shades: Floats) -> dict[int, str]:
        """Join the levels that share a coefficient in every row into the first one's column.

        Changes ``coef`` and ``shades`` in place, and returns the names of the joined columns.
        """
        reader, names = self.reader, {}
        pieces, rows = reader.pieces.stored, reader.tree.equation[[node for node, _ in self.rows]]
        used = np.flatnonzero(coef.any(axis=0))
        for group in (
            used[own] for own in reader.sharing(pieces.terms.feature[used], coef[:, used])
        ):
            if len(group) > 1:
                share = pieces.centre[np.ix_(rows, group)].sum(axis=1).clip(0, 1)
                shades[:, group[0]] = coef[:, group[0]] * np.sqrt(share * (1 - share))
                coef[:, group[1:]] = shades[:, group[1:]] = 0
                name = shared_name(reader, pieces.terms, group, LISTED_LEVELS)
                names[int(group[0])] = shortened(name, 36)
        return names

    def _join_curves(self, coef: Floats, shades: Floats) -> dict[int, str]:
        """Join the pieces of each curve into the column of its first slope.

        Changes ``coef`` and ``shades`` in place, and returns the names of the joined columns.
        """
        names = {}
        for feature, slopes in curve_pieces(self.reader).items():
            name, mean, spread = self._curve(feature, slopes)
            coef[:, slopes] = shades[:, slopes] = 0
            coef[:, slopes[0]], shades[:, slopes[0]] = mean, np.copysign(spread, mean)
            names[int(slopes[0])] = name
        return names

    def _curve(self, feature: int, slopes: Ints) -> tuple[str, Floats, Floats]:
        """Return a curve's label, and in each row its mean slope and the spread of its effect."""
        reader, density = self.reader, Density(self.reader, feature)
        pieces = reader.pieces.stored
        knots = np.unique([pieces.low[0, slopes], pieces.high[0, slopes]])  # all leaves share them
        first, last = density.typical(knots)[[0, -1]]
        x = np.append([first, last], density.values)
        effects = np.zeros((len(self.rows), len(x)))
        for i, (node, output) in enumerate(self.rows):
            curve = self._total(node).effects.get(feature)
            if isinstance(curve, CurveEffect):
                effects[i] = curve.at(x)[output]
        mean = (effects[:, 1] - effects[:, 0]) / (last - first)
        limits = (reader.regions.of(node).get(feature) for node, _ in self.rows)
        ends = " to ".join(reader.value(feature, end) for end in (first, last))
        spread = np.array(list(map(density.spread, effects[:, 2:], limits)))
        return f"{shortened(reader.name(feature), 20)}, mean over {ends}", mean, spread

    def _reach(self) -> float:
        """Return the end of the colour scale, which covers the leaves of most training rows."""
        strongest = np.abs(self.shades).max(axis=1)
        weights = self.reader.tree.weight[[node for node, _ in self.rows]] * (strongest > 0)
        order = strongest.argsort()
        reached = weights[order].cumsum()
        return float(strongest[order[reached.searchsorted(_WITHIN_SCALE * reached[-1])]]) or 1.0

    def _row_label(self, node: int, output: int) -> str:
        """Return a row's label. A node's first row also has the last conditions of its rule."""
        reader = self.reader
        heading = f"{'plane' if self.of_planes else 'leaf'} {node}: {reader.size(node)}"
        if reader.n_outputs > 1 and not self.of_planes:
            heading += f", {shortened(reader.score_name(output), 28)}"
        if not node or (node, output) != next(row for row in self.rows if row[0] == node):
            return heading
        conditions = self.phrases.conditions(node, 3, name_planes=True)
        lines = [shortened(with_symbols(each), 44) for each in conditions[-_CONDITIONS:]]
        if len(conditions) > _CONDITIONS:
            lines[0] = f"… and {lines[0]}"
        return "\n".join([heading, *lines])

    def _title(self) -> str:
        reader, n_shown = self.reader, len(self.column_labels)
        title = "Logits" if reader.n_outputs > 1 else reader.family.score_name.capitalize()
        if self.of_planes:
            title = "Planes"
        elif reader.classes and reader.n_outputs == 1:
            label = reader.label(-1 if self.target is None else self.target)
            title = f"Log-odds of {shortened(label, 24)}"
        cuts = [f"{n_shown} of {self.n_terms:,} terms"] * (n_shown < self.n_terms)
        if len(self.nodes) < len(self.all_nodes):
            cuts.append(f"the {len(self.nodes)} largest of {len(self.all_nodes):,}")
        per_unit = "factor per unit" if reader.multiplies else "change per unit"
        title = "Rate" if reader.multiplies else title
        title += f": {per_unit}" if self.n_terms else " in each leaf"
        return f"{title}\n({'; '.join(cuts)})" if cuts else title


def _grouped(terms: Ints, features: Ints) -> Ints:
    """Put each feature's terms together and in order, at the place of its strongest term."""
    _, first, group = np.unique(features, return_index=True, return_inverse=True)
    return terms[np.lexsort((terms, first[group]))]

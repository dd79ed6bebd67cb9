"""Lay out and draw a tree, for ``plot_tree``, the report and notebooks.

``cards.py`` says what is in each box. This module measures the boxes, and places them so that none
overlap.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from .._explain.reader import Reader
from .._explain.wording import check_count
from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._uncertainty.refits import Refits
from .._uncertainty.resamples import Resamples, refits_of
from .cards import Card, Cards, readable_depth
from .fonts import Fonts
from .style import INK, MUTED, Inches, new_figure

# Lengths are in points, at the drawing's natural size.
_FONT = 9.0
_LINE = 12.0  # the height of a line of text
_PAD = 6.0  # inside a box
_GAP = 10.0  # between neighbouring boxes
_STEM = 12.0  # a straight part of a branch
_SLACK = 1.05  # hinting widens small text
_WIDEST_DOWNWARD = 12 * 72
_LARGEST_INCHES = 80
_LARGEST_ZOOM = 1.4
_WARNING = "#d55e00"
_WORTH_TURNING = 1.3  # change direction only if the text becomes this many times as large


@takes_pipelines
def plot_tree(
    model: FittedModel,
    ax: Axes | None = None,
    *,
    max_depth: int | None = None,
    max_terms: int = 3,
    orientation: str = "auto",
    target: Any = None,
    resamples: Resamples | None = None,
) -> Axes:
    """Draw the splits, and each leaf's size, class shares and main coefficients.

    In a model that is a base and its changes, each box shows what its segment changes.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    ax : matplotlib.axes.Axes, default=None
        The drawing is scaled to fit it. By default, a new figure is sized to fit the drawing.
    max_depth : int, default=None
        Deeper subtrees are drawn as one box. The default shows as much as 32 boxes can end.
    max_terms : int, default=3
        The coefficients in each box, strongest first.
    orientation : {"auto", "down", "right"}, default="auto"
        Which way the tree grows. "auto" draws a broad one to the right.
    target : class label, default=None
        The class that is shown. None means the second of two, or all of more.
    resamples : Resamples, default=None
        The result of ``resample`` for this model. Each split then says how often the refits find
        it, and one that under half of them do gets an orange frame.

    Returns
    -------
    matplotlib.axes.Axes
        The drawing. Save it with ``ax.figure.savefig``.

    See Also
    --------
    export_text : The tree in full, as text.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon("en")
    >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
    >>> ax = lrtc.plot_tree(model)
    >>> any("texture" in text.get_text() for text in ax.texts)
    True
    """
    drawing = TreeDrawing(
        model, max_depth, max_terms, orientation, target, refits_of(model, resamples)
    )
    if ax is not None and orientation == "auto":
        drawing.turn_to_fit(ax)
    return drawing.draw(new_figure(drawing.size).add_subplot() if ax is None else ax)


@dataclass(eq=False)
class Slot:
    """The room that a node takes across its level. ``position`` is its middle."""

    breadth: float
    children: list[Slot] = field(default_factory=list)
    position: float = 0.0

    def walk(self) -> Iterator[Slot]:
        yield self
        for child in self.children:
            yield from child.walk()


def arrange(slot: Slot, gap: float) -> list[tuple[float, float]]:
    """Pack the subtrees side by side, with the parent at 0, midway between its outer children.

    Sets the ``position`` of each descendant, and returns where each level starts and ends.
    """
    outline: list[tuple[float, float]] = []
    for child in slot.children:
        own = arrange(child, gap)
        pairs = list(zip(outline, own, strict=False))
        shift = max((end + gap - start for (_, end), (start, _) in pairs), default=0.0)
        _move(child, shift)
        shared = [(start, end + shift) for (start, _), (_, end) in pairs]
        deeper = [(start + shift, end + shift) for start, end in own[len(shared) :]]
        outline = shared + outline[len(shared) :] + deeper
    middle = (slot.children[0].position + slot.children[-1].position) / 2 if outline else 0.0
    for child in slot.children:
        _move(child, -middle)
    return [(-slot.breadth / 2, slot.breadth / 2), *((a - middle, b - middle) for a, b in outline)]


def _move(slot: Slot, shift: float) -> None:
    for each in slot.walk():
        each.position += shift


class _ScaledText(Text):
    """Text that keeps its size in data units, so that it fits its box at any zoom."""

    def draw(self, renderer: Any) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (_FONT, 0)])
        self.get_fontproperties().set_size(max((right - left) / renderer.points_to_pixels(1), 1))
        super().draw(renderer)


class TreeDrawing:
    """Draws a tree that grows down or to the right.

    One layout serves both directions. It works in distances across a level and along the depth,
    which ``_turn`` converts to x and y.
    """

    def __init__(
        self,
        model: FittedModel,
        max_depth: int | None = None,
        max_terms: int = 3,
        orientation: str = "auto",
        target: Any = None,
        refits: Refits | None = None,
    ) -> None:
        check_count(max_depth, "max_depth", 0, optional=True)
        check_count(max_terms, "max_terms", 0)
        if orientation not in ("auto", "down", "right"):
            raise ValueError(f"orientation must be 'auto', 'down' or 'right', not {orientation!r}.")
        reader = Reader(model, digits=3, target=target)
        depth = readable_depth(reader) if max_depth is None else max_depth
        self.root = Cards(reader, depth, max_terms, refits).subtree()
        self.cards = list(_walk(self.root))
        self.fonts = Fonts(text for card, _ in self.cards for text in _texts(card))
        self._width = cache(self._measure)
        self._lay_out(downward=orientation != "right")
        if orientation == "auto" and self.extent[0] > _WIDEST_DOWNWARD:
            self._lay_out(downward=False)

    @property
    def size(self) -> Inches:
        inches = self.extent / 72 + 0.1
        return tuple(inches * min(_LARGEST_INCHES / inches.max(), 1))

    def turn_to_fit(self, ax: Axes) -> None:
        """Grow the other way if that makes the text much larger in these axes."""
        room = np.array(ax.bbox.size)
        zoom = (room / self.extent).min()
        self._lay_out(not self.downward)
        if (room / self.extent).min() < _WORTH_TURNING * zoom:
            self._lay_out(not self.downward)

    def draw(self, ax: Axes) -> Axes:
        lines = []
        for card, depth in self.cards:
            self._draw_box(ax, card, depth)
            self._draw_test(ax, card, depth)
            lines += self._branches(card, depth)
        ax.add_collection(LineCollection(lines, colors=MUTED, linewidths=0.8, zorder=1))
        points = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        room = np.maximum(self.extent, points / _LARGEST_ZOOM) / 2
        ax.set_xlim(self.middle[0] - room[0], self.middle[0] + room[0])
        ax.set_ylim(self.middle[1] + room[1], self.middle[1] - room[1])
        ax.set_aspect("equal")
        ax.set_axis_off()
        return ax

    def _lay_out(self, downward: bool) -> None:
        """Place every box, and set the ``extent`` and the ``middle`` of the drawing."""
        self.downward = downward
        self.slots: dict[Card, Slot] = {}
        outline = np.array(arrange(self._slot(self.root), _GAP))
        # Each level has a band for its tests, then one for its boxes.
        tests, boxes = np.zeros((2, len(outline)))
        for card, depth in self.cards:
            tests[depth] = max(tests[depth], self._turn(*self._test_size(card))[1])
            boxes[depth] = max(boxes[depth], self._turn(*self._box_size(card))[1])
        tests[1:] += _STEM
        ends = (tests + boxes + _STEM).cumsum() - _STEM
        self.box_start, self.fork = ends - boxes, ends + _STEM
        self.extent = np.array(self._turn(np.ptp(outline), ends[-1])) + 4
        self.middle = self._turn((outline.min() + outline.max()) / 2, ends[-1] / 2)

    def _slot(self, card: Card) -> Slot:
        breadth = max(self._turn(*self._box_size(card))[0], self._turn(*self._test_size(card))[0])
        self.slots[card] = Slot(breadth, [self._slot(child) for child in card.children])
        return self.slots[card]

    def _turn(self, across: float, along: float) -> tuple[float, float]:
        """Convert (across, along) to (x, y). The same call converts back."""
        return (across, along) if self.downward else (along, across)

    def _measure(self, text: str, weight: str = "normal") -> float:
        """Return the width of a text, in points."""
        font = FontProperties(family=self.fonts.families, weight=weight, size=_FONT)
        drawn = self.fonts.drawable(text)
        return _SLACK * text_to_path.get_text_width_height_descent(drawn, font, False)[0]

    def _terms_width(self, card: Card) -> tuple[float, float]:
        """Return the width of a card's column of numbers, and that of numbers plus names."""
        numbers = max((self._width(number) + 4 for number, _ in card.term_lines), default=0)
        return numbers, numbers + max((self._width(name) for _, name in card.term_lines), default=0)

    def _box_size(self, card: Card) -> tuple[float, float]:
        widths = self._width(card.title, "bold"), self._terms_width(card)[1]
        n_lines = 1 + len(card.notes) + len(card.term_lines)
        return max(*widths, *map(self._width, card.notes)) + 2 * _PAD, n_lines * _LINE + _PAD

    def _test_size(self, card: Card) -> tuple[float, float]:
        if not card.test:
            return 0, 0
        return max(map(self._width, card.test)) + 4, len(card.test) * _LINE + 2

    def _centre(self, card: Card, start: float, size: tuple[float, float]) -> tuple[float, float]:
        """Return the (x, y) centre of a box or test that begins at ``start`` along the depth."""
        return self._turn(self.slots[card].position, start + self._turn(*size)[1] / 2)

    def _test_start(self, card: Card, depth: int) -> float:
        return self.box_start[depth] - _STEM / 2 - self._turn(*self._test_size(card))[1]

    def _draw_box(self, ax: Axes, card: Card, depth: int) -> None:
        width, height = size = self._box_size(card)
        x, y = self._centre(card, self.box_start[depth], size)
        box = FancyBboxPatch(
            (x - width / 2, y - height / 2), width, height, "round,pad=0,rounding_size=4"
        )
        box.set(facecolor=tuple(card.colour), edgecolor=MUTED, linewidth=0.8, zorder=2)
        box.set_linestyle("--" if card.dashed else "-")
        if card.is_unstable:
            box.set(edgecolor=_WARNING, linewidth=2)
        ax.add_artist(box)
        baselines = iter(np.arange(y - height / 2 + _LINE, y + height, _LINE))
        self._write(ax, x, next(baselines), card.title, weight="bold")
        for note in card.notes:
            self._write(ax, x, next(baselines), note)
        numbers, both = self._terms_width(card)
        for (number, name), baseline in zip(card.term_lines, baselines, strict=False):
            self._write(ax, x - both / 2 + numbers - 4, baseline, number, "right")
            self._write(ax, x - both / 2 + numbers, baseline, name, "left")

    def _draw_test(self, ax: Axes, card: Card, depth: int) -> None:
        size = self._test_size(card)
        x, y = self._centre(card, self._test_start(card, depth), size)
        for i, line in enumerate(card.test):
            self._write(ax, x, y - size[1] / 2 + (i + 1) * _LINE - 2, line)

    def _branches(self, card: Card, depth: int) -> list[list[tuple[float, float]]]:
        """Return the lines from a box to its children, each with a break for the child's test."""
        middle, fork = self.slots[card].position, self.fork[depth]
        edge = self.box_start[depth] + self._turn(*self._box_size(card))[1]
        lines = []
        for child in card.children:
            at, end = self.slots[child].position, self.box_start[depth + 1]
            test = self._test_start(child, depth + 1)
            lines.append([(middle, edge), (middle, fork), (at, fork), (at, test)])
            lines.append([(at, end - _STEM / 2), (at, end)])
        return [[self._turn(*point) for point in line] for line in lines]

    def _write(
        self,
        ax: Axes,
        x: float,
        y: float,
        words: str,
        align: str = "center",
        weight: str = "normal",
    ) -> None:
        text = _ScaledText(x, y, words, color=INK, ha=align, size=_FONT, weight=weight, zorder=3)
        self.fonts.apply(text)
        ax.add_artist(text).set_in_layout(False)


def _walk(card: Card, depth: int = 0) -> Iterator[tuple[Card, int]]:
    """Yield each card of a subtree with its depth, parents first."""
    yield card, depth
    for child in card.children:
        yield from _walk(child, depth + 1)


def _texts(card: Card) -> list[str]:
    return [card.title, *card.notes, *card.test, *(name for _, name in card.term_lines)]

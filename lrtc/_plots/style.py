"""The colours, axes and legends that the pictures share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .._explain.wording import printable, signed, width
from .._typing import Floats

Inches = tuple[float, float]

INK, MUTED = "#1a1a1a", "#666666"
MOST_CLASSES = 10  # in a legend

# Okabe and Ito's colours, which the colour-blind can tell apart, then three of Paul Tol's.
_PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#f0e442", "#332288", "#999933", "#882255",
)  # fmt: skip


def class_colours(n_classes: int) -> Floats:
    """Red, green and blue for each class."""
    if n_classes <= len(_PALETTE):
        return to_rgba_array(list(_PALETTE))[:n_classes, :3]
    return mpl.colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3]


def tinted(colour: Floats, strength: Any) -> Floats:
    """From white at a strength of 0 to the colour at 1."""
    return 1 - np.asarray(strength)[..., None] * (1 - colour)


def shortened(text: str, most: int) -> str:
    """The middle is cut, since names often differ only at their ends."""
    text = printable(text)
    if width(text) <= most:
        return text
    kept = max(most * len(text) // width(text) - 1, 2)
    return f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"


def figure_text(coefficient: float) -> str:
    return signed(coefficient, 3).replace("-", "−")


def with_symbols(text: str) -> str:
    text = re.sub(r"(^|[=>(] ?|and )-(?=[\d.e+-]+( |\)|$))", r"\1−", text)
    return text.replace("<= ", "≤ ").replace("!= ", "≠ ")


def new_figure(size: Inches, on_screen: bool = True) -> Figure:
    """pyplot knows only of the figures that are ``on_screen``."""
    if not on_screen:
        return Figure(figsize=size, layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def add_legend(
    holder: Axes | Figure,
    handles: Sequence[Any],
    labels: Sequence[str],
    most: int | None = 36,
    **options: Any,
) -> None:
    """The labels are set afterwards, since matplotlib drops those that start with "_"."""
    options.setdefault("fontsize", "small")
    legend = holder.legend(handles, ["label"] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label if most is None else shortened(label, most))

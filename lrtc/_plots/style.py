"""Define the colours, labels, figures and legends that the pictures share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .._explain.wording import factor, printable, signed, width
from .._typing import Floats

Inches = tuple[float, float]

INK, MUTED = "#1a1a1a", "#666666"
MOST_CLASSES = 10  # in a legend
LISTED_LEVELS = 5  # the most levels that one label names

# Okabe and Ito's colours, which the colour-blind can tell apart, then three of Paul Tol's.
_PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#f0e442", "#332288", "#999933", "#882255",
)  # fmt: skip


def class_colours(n_classes: int) -> Floats:
    """Return an RGB colour for each class, of shape (n_classes, 3)."""
    if n_classes <= len(_PALETTE):
        return to_rgba_array(list(_PALETTE))[:n_classes, :3]
    return mpl.colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3]


def tinted(colour: Floats, strength: Any) -> Floats:
    """Mix a colour with white. A strength of 0 gives white, and 1 gives the colour."""
    return 1 - np.asarray(strength)[..., None] * (1 - colour)


def shortened(text: str, most: int) -> str:
    """Cut a text to about ``most`` columns. The middle goes, as names often differ at the end."""
    text = printable(text)
    if width(text) <= most:
        return text
    kept = max(most * len(text) // width(text) - 1, 2)
    return f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"


def coefficient_text(coefficient: float, multiplies: bool = False, is_slope: bool = False) -> str:
    """Write what a term adds to the score, or, if it ``multiplies``, its factor on the rate."""
    if multiplies:
        return f"×{factor(coefficient, 3, is_slope and abs(coefficient) < 0.1)}"
    return signed(coefficient, 3).replace("-", "−")


def with_symbols(text: str) -> str:
    """Write a condition with true minus and comparison signs."""
    text = re.sub(r"(^|[=>(] ?|and )-(?=[\d.e+-]+( |\)|$))", r"\1−", text)
    return text.replace("<= ", "≤ ").replace("!= ", "≠ ")


def new_figure(size: Inches, on_screen: bool = True) -> Figure:
    """Make a figure. Only one that is ``on_screen`` is registered with pyplot."""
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
    """Add a legend whose labels are cut to ``most`` columns, unless that is None.

    The labels are set afterwards, since matplotlib drops those that start with "_".
    """
    options.setdefault("fontsize", "small")
    legend = holder.legend(handles, ["label"] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label if most is None else shortened(label, most))

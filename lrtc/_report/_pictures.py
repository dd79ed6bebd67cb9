"""Pictures as self-contained HTML images."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes

from .._explain._reader import Reader
from .._explain._text import headline
from .._plots._style import Inches, new_figure
from .._plots._tree import TreeDrawing


def picture_html(size: Inches, draw: Callable[[Axes], Any], description: str) -> str:
    """Letters are stored as shapes, so that the reader needs none of the fonts."""
    figure = new_figure(size, on_screen=False)
    draw(figure.add_subplot())
    svg = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "path", "svg.hashsalt": "lrtc", "svg.image_inline": True}):
        figure.savefig(svg, format="svg", metadata={"Date": None}, facecolor="white")
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    # A broad picture shrinks to the page while it stays legible, and then scrolls.
    style = f"max-width:max(100%,{size[0] * 0.7:.1f}in);height:auto"
    image = f'<img alt="{escape(description)}" style="{style}" src="{source}">'
    return f'<div style="overflow-x:auto">{image}</div>'


def tree_html(model: Any) -> str:
    drawing = TreeDrawing(model)
    return picture_html(drawing.size, drawing.draw, headline(Reader(model)))

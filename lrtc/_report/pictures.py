"""Turn the pictures of ``_plots`` into self-contained HTML images, for the report and notebooks.

They are drawn with matplotlib's default settings, so a model always gives the same image.
"""

from __future__ import annotations

import base64
import io
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, Protocol, runtime_checkable

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._explain.reader import Reader
from .._explain.text import headline
from .._model.fitted import FittedModel
from .._plots.style import Inches, new_figure
from .._plots.tree import TreeDrawing
from .._uncertainty.refits import Refits

_RANDOM_ID = re.compile(rb'(?:(?<=id=")|(?<=href="#)|(?<=url\(#))\w*[0-9a-f]{10}(?=[")])')

# matplotlib reads its settings from one global table, and its caches are not safe in threads.
_ONE_AT_A_TIME = threading.RLock()
# These settings concern windows and display, not what a figure looks like.
_NOT_OF_THE_PICTURE = ("backend", "interactive", "toolbar", "webagg.", "figure.max_open_warning")


class Drawing(Protocol):
    """A picture that is drawn in one Axes."""

    @property
    def size(self) -> Inches: ...

    def draw(self, ax: Axes) -> Any: ...


@runtime_checkable
class Panels(Protocol):
    """A picture that fills a figure with its own Axes."""

    @property
    def size(self) -> Inches: ...

    def fill(self, figure: Figure) -> Any: ...


def picture_html(make: Callable[[], Drawing | Panels], description: str) -> str:
    """Draw the picture that ``make`` returns, as an SVG image with this alternative text.

    Letters are stored as shapes, so that the reader needs none of the fonts.
    """
    svg = io.BytesIO()
    with default_settings():
        drawing = make()  # its layout depends on the fonts
        figure = new_figure(drawing.size, on_screen=False)
        if isinstance(drawing, Panels):
            drawing.fill(figure)
        else:
            drawing.draw(figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(_renumbered(svg.getvalue())).decode()
    # A broad picture shrinks to the page while it stays legible, and then scrolls.
    style = f"max-width:max(100%,{drawing.size[0] * 0.7:.1f}in);height:auto"
    image = f'<img alt="{escape(description)}" style="{style}" src="{source}">'
    return f'<div style="overflow-x:auto">{image}</div>'


@contextmanager
def default_settings() -> Iterator[None]:
    """Use matplotlib's default settings within the block, whatever the user's are.

    Only the settings that differ are set and put back, so another thread's other changes last.
    """
    with _ONE_AT_A_TIME:
        theirs = {
            name: mpl.rcParams[name]
            for name in mpl.rcParamsDefault
            if not name.startswith(_NOT_OF_THE_PICTURE)
            and mpl.rcParams[name] != mpl.rcParamsDefault[name]
        }
        try:
            mpl.rcParams.update({name: mpl.rcParamsDefault[name] for name in theirs})
            yield
        finally:
            mpl.rcParams.update(theirs)


def _renumbered(svg: bytes) -> bytes:
    """Replace matplotlib's random ids by serial numbers, so that the bytes are reproducible."""
    ids: dict[bytes, bytes] = {}
    return _RANDOM_ID.sub(lambda found: ids.setdefault(found[0], b"id%d" % len(ids)), svg)


def tree_html(model: FittedModel, target: Any = None, refits: Refits | None = None) -> str:
    """Return the picture of a model's tree as HTML."""
    return picture_html(
        lambda: TreeDrawing(model, target=target, refits=refits), headline(Reader(model))
    )

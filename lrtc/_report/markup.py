"""Write the HTML elements of the report, and the page around them.

Arguments that are text are escaped here, so that a user's names and levels stay text.
"""

from __future__ import annotations

import math
from html import escape
from typing import TYPE_CHECKING

from .._explain.wording import number, printable

if TYPE_CHECKING:
    import pandas as pd

_DIGITS = 4

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 1080px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
h3 { font-size: 1em; margin: 1.8em 0 0 }
h3 + p { margin: 0 }
p { max-width: 52em }
nav a { margin-right: 1em; color: #0063a0; white-space: nowrap }
summary { cursor: pointer; margin: 1em 0 }
pre, .scroll { overflow-x: auto }
img { margin-top: 1em }
table { border-collapse: collapse; margin: .6em 0; font-size: 14px; overflow-wrap: normal }
th, td { padding: .2em .8em; text-align: left; border-bottom: 1px solid #e4e4e4 }
th { border-bottom-color: #888; vertical-align: bottom }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.warning { border-left: 4px solid #d55e00; padding-left: .8em }
.lead { font-size: 1.15em }
.small { font-size: .85em; color: #555 }
@media print {
  body { font-size: 12px; margin: 0 }
  table { font-size: 10px } th, td { padding: .15em .45em } pre { font-size: 9px }
  nav, details { display: none }
  img { max-width: 100% !important; max-height: 23cm; object-fit: contain }
  #effects { break-before: page } h2, h3, h2 + p { break-after: avoid } tr { break-inside: avoid }
}
"""

# The page needs no script and no network, so it allows neither.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def element(tag: str, text: str, kind: str = "") -> str:
    """Return an element that holds this text. ``kind`` is its CSS class."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(printable(text))}</{tag}>"


def folded(summary: str, html: str) -> str:
    """Hide HTML behind a line of text, on which the reader clicks to see it."""
    return f"<details>{element('summary', summary)}{html}</details>"


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def table(frame: pd.DataFrame, aligned: bool = False) -> str:
    """Write a table without its empty columns.

    If ``aligned``, all numbers of a column have the same number of decimals.
    """
    frame = frame.loc[:, (frame.notna() & (frame != "")).any()]
    kinds = ["number" if dtype.kind in "fiu" else "" for dtype in frame.dtypes]
    head = "".join(
        element("th", _heading(name), kind) for name, kind in zip(frame, kinds, strict=True)
    )
    rows = (
        "".join(element("td", text, kind) for text, kind in zip(row, kinds, strict=True))
        for row in zip(*(_cells(column, aligned) for _, column in frame.items()), strict=True)
    )
    body = "\n".join(f"<tr>{row}</tr>" for row in [head, *rows])
    return f'<div class="scroll"><table>{body}</table></div>'


def page(title: str, subtitle: str, sections: dict[str, list[str]]) -> str:
    """Return the whole document. ``sections`` holds the HTML under each of our own headings."""
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = " ".join(f'<a href="#{anchor}">{heading}</a>' for heading, anchor in anchors.items())
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"{element('title', title)}\n<style>{_STYLE}</style>\n</head>\n<body>",
        f"{element('h1', title)}\n{element('p', subtitle)}\n<nav>{links}</nav>",
    ]
    for heading, parts in sections.items():
        lines += [f'<h2 id="{anchors[heading]}">{heading}</h2>', *parts]
    return "\n".join([*lines, "</body>\n</html>\n"])


def _heading(name: str) -> str:
    """Turn a column's name into a heading.

    A name with spaces is kept as it is, because its underscores may be the user's.
    """
    return name if " " in name else name.replace("_", " ")


def _cells(column: pd.Series, aligned: bool) -> list[str]:
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    if not aligned:
        return ["" if math.isnan(value) else number(value, _DIGITS) for value in column]
    decimals = 0
    finite = column[column.abs() < math.inf]
    if (finite % 1).any():
        decimals = max(_DIGITS - 1 - math.floor(math.log10(finite.abs().max())), 0)
    return ["" if math.isnan(value) else f"{value:,.{decimals}f}" for value in column]

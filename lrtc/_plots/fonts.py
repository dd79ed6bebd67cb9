"""Show users' text literally, in a font that has its characters.

matplotlib would read "$" as mathematics, and its default font has no Chinese, Japanese or Korean
(CJK) characters. Every picture passes its text through this module.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text

_CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]")

# Parts of the names of the CJK fonts of Linux, Windows and macOS, best first.
_CJK_FAMILIES = (
    "Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans", "Microsoft YaHei", "PingFang",
    "Hiragino Sans", "Noto Sans CJK", "SimHei", "Heiti", "WenQuanYi", "Arial Unicode",
    "Droid Sans Fallback", "Malgun Gothic", "Yu Gothic", "SimSun", "Songti", "AR PL", "CJK",
)  # fmt: skip

_ADVICE = (
    "No installed font has the Chinese, Japanese or Korean characters of these labels, so they "
    "are drawn as boxes. Install Noto Sans CJK (on Debian and Ubuntu: apt install fonts-noto-cjk)."
)


class Fonts:
    """The fonts of one picture: the user's own, then CJK fonts if the ``texts`` need them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families = list(FontProperties().get_family())
        lacking = set(_CJK.findall("".join(texts)))
        for family in self.families:
            lacking -= _covered(lacking, family)
        for family in _cjk_families() if lacking else ():
            if covered := _covered(lacking, family):
                self.families.append(family)
                lacking -= covered
            if not lacking:
                break
        if lacking:
            warnings.warn(_ADVICE, stacklevel=4)
        # Replace these characters, or matplotlib would warn of each one at every drawing.
        self._boxes = dict.fromkeys(map(ord, lacking), "□")

    def drawable(self, text: str) -> str:
        """Replace each CJK character that no font has by a box."""
        return text.translate(self._boxes)

    def apply(self, text: Text) -> None:
        """Give a text these fonts, and turn off its mathematics and TeX."""
        text.set(parse_math=False, usetex=False, fontfamily=self.families)
        text.set_text(self.drawable(text.get_text()))


def apply_fonts(*artists: Artist, ticks: Iterable[tuple[Any, list[str]]] = ()) -> None:
    """Make the artists' texts literal, and give them fonts that can draw them.

    ``ticks`` pairs an axis with the labels to set at its positions 0, 1, 2 and so on.
    """
    ticks = list(ticks)
    texts = [text for artist in artists for text in artist.findobj(Text)]
    labels = [label for _, labels in ticks for label in labels]
    fonts = Fonts([*labels, *(text.get_text() for text in texts)])
    for text in texts:
        if "$" in text.get_text() or not text.get_text().isascii():
            fonts.apply(text)
    for axis, labels in ticks:
        axis.set_ticks(range(len(labels)), [fonts.drawable(label) for label in labels])
        for text in axis.get_ticklabels():
            fonts.apply(text)


def _covered(characters: set[str], family: str) -> set[str]:
    """Return those of the characters that a font family has."""
    if not characters:
        return characters
    font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
    return {character for character in characters if font.get_char_index(ord(character))}


def _cjk_families() -> Iterator[str]:
    """Yield the installed CJK families. The slow search for new fonts comes last."""
    yield from _listed_cjk_families()
    _list_new_fonts()
    yield from _listed_cjk_families()


def _listed_cjk_families() -> list[str]:
    names = sorted({font.name for font in fontManager.ttflist})
    return [name for part in _CJK_FAMILIES for name in names if part in name]


@cache
def _list_new_fonts() -> None:
    """Add the fonts that were installed after matplotlib cached its list."""
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # a format that it cannot read
            fontManager.addfont(path)

"""Chooses the levels of a training column, by merging spellings of the same value.

``dataset`` calls ``learn_levels``. Cells are then matched to levels by ``_data.levels``, exactly as
a saved model will match them.
"""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._data.conventions import Conventions, Style
from ..._data.levels import Levels, sorted_levels
from ..._data.spelling import BOOLEANS, NULLS, fold, squeeze, without_point
from ..._typing import Ints, Level
from ..console import remarks
from ..files.header import INTEGER
from .column import FULL_WIDTH, HALF_WIDTH, FileColumn

# Short answers whose case means nothing, unlike that of the genotypes Aa and AA.
_SHORT_WORDS = {"y", "n", "no", "ok", "m", "f", "ja", "si"}


class LearntLevels(NamedTuple):
    """A column as a categorical, with the style that a model needs to read it again."""

    values: pd.Categorical
    style: Style
    remark: str  # on spellings that were merged or kept apart


def learn_levels(
    column: FileColumn, match_case: bool, classes: Sequence[str] = (), mark: str | None = None
) -> LearntLevels:
    """Find the levels of a column, and the level of each row.

    A level takes its most common spelling. If all levels are booleans or integers, they take that
    type. ``classes`` are levels even if they are words for missing. ``mark`` is the decimal mark.
    """
    cells, words = _half_width_cells(column), tuple(column.missing_words)
    has_full_width, mark = cells != column.spellings(), "," if mark == "," else ""
    if mark:
        cells = [re.sub(r"^(\s*-?\d+),(?=\d+\s*$)", r"\1.", cell) for cell in cells]
    blanks = Levels([None], Conventions(missing=words), 0).folded.keys() - map(fold, classes)
    by_count = (cells[i] for i in np.argsort(-column.counts, kind="stable").tolist())
    level_of, remark = _merged([cell for cell in by_count if fold(cell) not in blanks], match_case)
    null_level = level_of.get("None")  # which pandas cannot tell from an empty cell
    if null_level is not None and len(NULLS.intersection(cells)) > 1:
        remark = remarks(remark, f"blank cells read as {null_level!r}")
    texts = set(level_of.values())
    typed = None if column.is_declared_text else _typed(texts)
    levels = sorted_levels(typed or texts)
    style = Style(mark, is_text=bool(typed) and column.stays_text, null_level=null_level)
    pairs = zip(column.spellings(), cells, strict=True)
    aliases = {
        squeeze(x): level_of[plain] for x, plain in pairs if x != plain and plain in level_of
    }
    if has_full_width and typed:
        warnings.warn(
            f"Column {column.name!r} has codes in full-width digits. The command reads them, "
            "but Python and the exports do not.",
            stacklevel=1,
        )
    style = style._replace(aliases=() if typed else tuple(sorted(aliases.items())))
    codes = level_codes(column, levels, style)
    null = -1 if null_level is None else levels.index(null_level)
    style = style._replace(blank_share=float(np.isin(codes, [-1, null]).mean()))
    return LearntLevels(pd.Categorical.from_codes(codes, pd.Index(levels)), style, remark)


def level_codes(column: FileColumn, levels: Sequence[Level], style: Style) -> Ints:
    """Return each row's position among the levels, or -1 if it is missing or unseen."""
    conventions = Conventions({0: style}, tuple(column.missing_words), other_columns=())
    return np.array(Levels(levels, conventions, 0).read(_half_width_cells(column, levels)))[
        column.codes
    ]


def _half_width_cells(column: FileColumn, levels: Sequence[Level] | None = None) -> list[str]:
    """Return the distinct cells, with A for Ａ if A is a level (by default, if it is a cell)."""
    cells = column.spellings()
    if not column.has(FULL_WIDTH):
        return cells
    known = {fold(str(each)) for each in (cells if levels is None else levels)}
    return [plain if fold(plain := cell.translate(HALF_WIDTH)) in known else cell for cell in cells]


def with_half_width_levels(column: FileColumn, levels: Sequence[Level]) -> FileColumn:
    """Return the column with A for Ａ, where A is a level and Ａ is not."""
    pairs, known = (
        zip(column.spellings(), _half_width_cells(column, levels), strict=True),
        set(levels),
    )
    texts = pa.array([cell if cell in known else plain for cell, plain in pairs])
    return replace(column, cells=texts.take(column.codes))


def _merged(cells: list[str], match_case: bool) -> tuple[dict[str, str], str]:
    """Return the level of each cell, and a remark. ``cells`` must have the most common first."""
    texts = {cell: _standard(cell) for cell in cells}
    commonest: dict[str, str] = {}
    merged = {cell: commonest.setdefault(fold(text), text) for cell, text in texts.items()}
    pairs = [(texts[cell], level) for cell, level in merged.items() if texts[cell] != level]
    codes = [pair for pair in pairs if match_case or any(map(_case_has_meaning, pair))]
    if codes:
        return texts, "{!r} kept apart from {!r}".format(*codes[0])
    return merged, "{!r} read as {!r}".format(*pairs[0]) if pairs else ""


def _case_has_meaning(text: str) -> bool:
    """Return whether text is a short code, or is spelled like hId, which is no typing slip."""
    if len(text) <= 2:
        return text.lower() not in _SHORT_WORDS
    return text[0].islower() and not text.islower()


def _standard(cell: str) -> str:
    """Return a cell without padding or ".0", with booleans in lower case and accents composed."""
    text = without_point(squeeze(cell))
    if text.lower() in BOOLEANS:
        return text.lower()
    return unicodedata.normalize("NFC", text) if unicodedata.is_normalized("NFD", text) else text


def _typed(texts: set[str]) -> list[Level] | None:
    """Return the texts as booleans or as integers if they all are, and else None."""
    if texts <= BOOLEANS.keys():
        return [BOOLEANS[text] for text in texts]
    return [int(text) for text in texts] if all(map(INTEGER.fullmatch, texts)) else None

"""Reads a column as levels: new ones for training, or a model's own for predicting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Level
from .column import Column
from .spelling import MISSING, level_key, tidy

# Short answers whose case means nothing, unlike that of the genotypes Aa and AA.
_SHORT_WORDS = {"y", "n", "no", "ok", "m", "f", "ja", "si"}


def learn_levels(column: Column, match_case: bool) -> tuple[pd.Categorical, str | None]:
    """The levels, each in its commonest spelling, and a remark if some differ only in case."""
    texts = [_standard(tidy(value)) for value in column.values.to_pylist()]
    missing = column.is_missing(MISSING)
    commonest: dict[str, str] = {}
    merged: list[str | None] = [None] * len(texts)
    for i in np.argsort(-column.counts, kind="stable").tolist():
        if texts[i] and not missing[i]:
            merged[i] = commonest.setdefault(level_key(texts[i]), texts[i])
    pairs = [(a, b) for a, b in zip(texts, merged, strict=True) if b and a != b]
    codes = [pair for pair in pairs if match_case or any(map(_case_has_meaning, pair))]
    if codes:
        levels = [level and text for text, level in zip(texts, merged, strict=True)]
        return _per_row(levels, column), "{!r} kept apart from {!r}".format(*codes[0])
    return _per_row(merged, column), "{!r} read as {!r}".format(*pairs[0]) if pairs else None


def _case_has_meaning(text: str) -> bool:
    """True of short codes, and of spellings such as hId that no slip of typing explains."""
    if len(text) <= 2:
        return text.lower() not in _SHORT_WORDS
    return text[0].islower() and not text.islower()


def _standard(text: str) -> str:
    """Each program spells true and false its own way, and some write 12 as 12.0."""
    key = level_key(text)
    return key if key in ("true", "false") or key.lstrip("-").isdecimal() else text


class LevelMatcher:
    """Finds the training level that each cell stands for, and counts those that have none."""

    def __init__(self, known: Sequence[Level]) -> None:
        levels = [level for level in known if level is not None]
        self._exact = {str(level): level for level in levels}
        keys = Counter(map(level_key, levels))
        self._loose = {level_key(level): level for level in levels if keys[level_key(level)] == 1}
        self._numeric = {level: level for level in levels if not isinstance(level, str)}
        # The library wants even an unseen level to be of the same type as the known ones.
        self._unseen: Any = -np.finfo(float).max if self._numeric else "\ufffe"
        self.n_unseen = 0
        self.first_unseen = ""

    def read(self, column: Column) -> pd.Categorical:
        pairs = zip(column.values.to_pylist(), column.is_missing(MISSING), strict=True)
        levels = [self._match(value, is_missing) for value, is_missing in pairs]
        unseen = np.array([level is self._unseen for level in levels])
        if unseen.any():
            self.n_unseen += int(column.counts[unseen].sum())
            self.first_unseen = self.first_unseen or column.first(unseen)
        return _per_row(levels, column)

    def _match(self, value: str, is_missing: bool) -> Level:
        for text in (value, tidy(value)):
            if text in self._exact:
                return self._exact[text]
        if is_missing:
            return None
        key = level_key(value)
        if key in self._loose or not self._numeric:
            return self._loose.get(key, self._unseen)
        try:
            return self._numeric.get(float(key.replace(",", ".")), self._unseen)
        except ValueError:
            return self._unseen


def _per_row(levels: Sequence[Level], column: Column) -> pd.Categorical:
    codes, distinct = pd.factorize(np.array(levels, dtype=object))
    return pd.Categorical.from_codes(codes[column.codes], pd.Index(distinct, dtype=object))

"""Finds columns that are blank or unseen in every row, which usually means a broken data feed.

``encoding`` records the share of blanks in training, and checks new rows against it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .._native.runtime import Cells
from .._typing import Floats, Level
from .columns import count_blanks, empty_columns
from .conventions import Conventions
from .doubts import warn_of_column
from .levels import UNSEEN, ExactLevels

_SAMPLE_ROWS = 500
# A column of blanks is ordinary if training's share of them gives it at least this chance.
_LEAST_CHANCE = 1e-3


def blank_shares(matrix: Floats, levels: Sequence[Sequence[Level] | None]) -> dict[int, float]:
    """Return the share of blank cells by feature, from a sample of rows. Zeros are left out."""
    step = 1 + len(matrix) // _SAMPLE_ROWS
    codes = [len(each) - 1 if each and each[-1] is None else np.nan for each in levels]
    counts = count_blanks(Cells(matrix), step, np.array(codes, float))
    n_sampled = len(range(0, len(matrix), step))
    return {j: n / n_sampled for j, n in enumerate(counts.tolist()) if n}


class Blanks:
    """Checks encoded rows for features that carry no information."""

    def __init__(
        self, labels: Sequence[str], matchers: Mapping[int, ExactLevels], conventions: Conventions
    ) -> None:
        self._labels, self._conventions = labels, conventions
        # The codes of each categorical feature that say nothing.
        self._codes = np.full((len(labels), 3), np.nan)
        for j, matcher in matchers.items():
            if matcher.known:
                self._codes[j] = UNSEEN, matcher.missing, matcher.null

    def empty_columns(self, matrix: Floats) -> list[int]:
        """Return the features in which every cell is blank or unseen."""
        return empty_columns(Cells(matrix), self._codes)

    def is_surprising(self, feature: int, n_rows: int) -> bool:
        """Return whether training's share of blanks makes this many blank rows unlikely."""
        return self._conventions.style(feature).blank_share ** n_rows < _LEAST_CHANCE

    def warn_of_empty_columns(self, matrix: Floats) -> None:
        for j in self.empty_columns(matrix):
            has_unseen = (matrix[:, j] == UNSEEN).any()
            if has_unseen or self.is_surprising(j, len(matrix)):
                what = "holds no level that training had" if has_unseen else "is blank in every row"
                warn_of_column(self._labels[j], what)

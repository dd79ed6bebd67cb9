"""Notices a column that tells a model nothing, which is how a broken feed looks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .._typing import Floats, Level
from .conventions import Conventions
from .doubts import doubt
from .levels import UNSEEN, ExactLevels

_SAMPLE_ROWS = 500
# A column of blanks is ordinary if training's share of them gives it at least this chance.
_LEAST_CHANCE = 1e-3


def blank_shares(matrix: Floats, levels: Sequence[Sequence[Level] | None]) -> dict[int, float]:
    """Of the features that have blanks in a sample of the rows."""
    sample = matrix[:: 1 + len(matrix) // _SAMPLE_ROWS]
    blank = np.isnan(sample)
    shares = dict(enumerate(blank.mean(axis=0).tolist())) if blank.any() else {}
    for j, each in enumerate(levels):
        if each and each[-1] is None:
            shares[j] = int(np.count_nonzero(sample[:, j] == len(each) - 1)) / len(sample)
    return {j: share for j, share in shares.items() if share}


class Blanks:
    def __init__(
        self, labels: Sequence[str], matchers: Mapping[int, ExactLevels], conventions: Conventions
    ) -> None:
        self._labels, self._conventions = labels, conventions
        # The codes of each categorical feature that say nothing.
        self._codes = {j: (UNSEEN, x.missing, x.null) for j, x in matchers.items() if x.known}

    def empty_columns(self, matrix: Floats) -> list[int]:
        """The features in which every cell is blank or unseen. The first rows clear most."""
        first = matrix[0]
        features = np.isnan(first).nonzero()[0].tolist()
        features += [j for j, codes in self._codes.items() if first.item(j) in codes]
        stages = (matrix[:_SAMPLE_ROWS], matrix)
        return [j for j in features if all(self._is_empty(j, rows[:, j]) for rows in stages)]

    def _is_empty(self, feature: int, cells: Floats) -> bool:
        if feature not in self._codes:
            return bool(np.isnan(cells).all())
        unseen, missing, null = self._codes[feature]
        return bool(((cells == unseen) | (cells == missing) | (cells == null)).all())

    def is_surprising(self, feature: int, n_rows: int) -> bool:
        """Whether so many rows would hardly all be blank by chance."""
        return self._conventions.style(feature).blank_share ** n_rows < _LEAST_CHANCE

    def warn_of_empty_columns(self, matrix: Floats) -> None:
        for j in self.empty_columns(matrix):
            has_unseen = (matrix[:, j] == UNSEEN).any()
            if has_unseen or self.is_surprising(j, len(matrix)):
                what = "holds no level that training had" if has_unseen else "is blank in every row"
                doubt(self._labels[j], what)

"""Notices a column that tells a model nothing, which is how a broken feed looks."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from ._conventions import Conventions
from ._levels import UNSEEN, ExactLevels
from ._typing import Bools, Floats, Ints, Level

_SAMPLE_ROWS = 500
# A column of blanks is ordinary if training's share of them gives it at least this chance.
_LEAST_CHANCE = 1e-3


def blank_shares(matrix: Floats, levels: Sequence[Sequence[Level] | None]) -> dict[int, float]:
    """Of the features that have blanks in a sample of the rows."""
    sample = matrix[:: 1 + len(matrix) // _SAMPLE_ROWS]
    blank = np.isnan(sample)
    for j, each in enumerate(levels):
        if each and each[-1] is None:
            blank[:, j] = sample[:, j] == len(each) - 1
    if not blank.any():
        return {}
    return {j: share for j, share in enumerate(blank.mean(axis=0).tolist()) if share}


class Blanks:
    def __init__(
        self, labels: Sequence[str], matchers: Mapping[int, ExactLevels], conventions: Conventions
    ) -> None:
        self._labels, self._conventions = labels, conventions
        # The codes of each feature that say nothing. NaN equals no cell.
        self._codes = np.full((3, len(labels)), np.nan)
        for j, matcher in matchers.items():
            if matcher.known:
                self._codes[:, j] = UNSEEN, matcher.missing, matcher.null

    def empty_columns(self, matrix: Floats) -> Ints:
        """The features in which every cell is blank or unseen. One row clears most."""
        features = self._are_empty(matrix[:1], self._codes).nonzero()[0]
        for rows in (matrix[:_SAMPLE_ROWS], matrix):
            if len(features):
                features = features[self._are_empty(rows[:, features], self._codes[:, features])]
        return features

    @staticmethod
    def _are_empty(cells: Floats, codes: Floats) -> Bools:
        return ((cells != cells) | (cells == codes[:, None]).any(axis=0)).all(axis=0)

    def is_surprising(self, feature: int, n_rows: int) -> bool:
        """Whether so many rows would hardly all be blank by chance."""
        return self._conventions.style(feature).blank_share ** n_rows < _LEAST_CHANCE

    def warn_of_empty_columns(self, matrix: Floats) -> None:
        for j in self.empty_columns(matrix).tolist():
            has_unseen = (matrix[:, j] == UNSEEN).any()
            if has_unseen or self.is_surprising(j, len(matrix)):
                what = "holds no level that training had" if has_unseen else "is blank in every row"
                warnings.warn(f"Column {self._labels[j]!r} {what}.", stacklevel=5)

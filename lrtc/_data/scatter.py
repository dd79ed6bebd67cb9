"""How unevenly a table's rows fill the cells that its columns span."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._typing import Floats
from .tables import factorize


def scatter(
    columns: Iterable[np.ndarray], cell: np.ndarray, sizes: Floats | None, least_filling: float
) -> float:
    """0 if as evenly as can be, 1 as independent rows do, and about k if they come k at a time.

    It is 1 too if the rows are fewer than ``least_filling`` to a cell.
    """
    total = float(len(cell) if sizes is None else sizes.sum())
    even = random = 1.0
    for column in columns:
        squares = _squared_counts(column, sizes)
        even *= squares / total**2
        random *= max(squares - total, 0) / max(total * (total - 1), 1)
        if even * total < least_filling:
            return 1.0
    least, expected = even * total**2, total + random * total * (total - 1)
    if expected <= least * (1 + 1e-9):  # one column, which says nothing
        return 1.0
    return max(_squared_counts(cell, sizes) - least, 0) / (expected - least)


def _squared_counts(values: np.ndarray, sizes: Floats | None) -> float:
    return float((np.bincount(factorize(values)[0] + 1, sizes) ** 2).sum())

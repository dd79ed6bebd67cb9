"""Ranks a row's reasons in a way that rounding errors cannot change.

Python and the databases round differently, but must give the same reasons.
``_exports/sql_reasons.py`` writes this rule in SQL, so change both.
"""

from __future__ import annotations

import numpy as np

from .._typing import Floats, Ints
from .tree import Tree

# Effects that differ by a smaller share than this are tied.
TIE = 1e-9
# This share of a score may be rounding error.
ROUNDING = 1e-13


def usual_size(tree: Tree) -> float:
    """Return the typical size of the numbers that are added up in a score.

    Rounding errors scale with it, even where the score itself is 0.
    """
    leaves = tree.leaves
    spread = np.einsum("mkj,mj->mk", np.abs(leaves.coef), leaves.scale)
    return float((np.abs(leaves.intercept) + spread).max())


def rounding_error(tree: Tree, scores: Floats) -> Floats:
    """Return, for each score, the size below which an effect may be mere rounding error."""
    return ROUNDING * np.maximum(np.abs(scores), usual_size(tree))


def strongest(effects: Floats, n: int, error: Floats) -> tuple[Ints, Floats]:
    """Pick each row's ``n`` greatest positive effects from ``effects``, of shape (n_rows,
    n_features).

    Returns their columns and their sizes, both of shape (n_rows, n), with -1 and 0 where a row has
    no more. Ties go to the first column, and an effect within the row's ``error`` of 0 does not
    count. For the few reasons that people read, repeated maxima are faster than a partial sort.
    """
    left, rows = np.maximum(effects, 0), np.arange(len(effects))
    columns, sizes = np.full((len(rows), n), -1), np.zeros((len(rows), n))
    for rank in range(n):
        bar = np.maximum(left[rows, left.argmax(axis=1)] * (1 - TIE) - error, error)
        best = (left > bar[:, None]).argmax(axis=1)
        size = left[rows, best]
        if not (found := size > bar).any():
            break
        columns[found, rank], sizes[found, rank] = best[found], size[found]
        left[rows, best] = 0
    return columns, sizes

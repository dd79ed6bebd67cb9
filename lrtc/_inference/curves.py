"""A curve's overlapping ramps are refitted, and reported as the slopes between its knots."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .._model.tree import SPECIAL, Equations, Terms
from .._typing import Bools, Floats, Ints, Matrix
from .refit import independent_columns

_UNDETERMINED = 1e-6  # the part of a contrast, as a share of its largest entry, that rows may miss
_ROUNDING, _MOVED = 1e-12, 1e-6  # changes of score, by ramps that each run from 0 to 1


def straightened(terms: Terms, is_point: Bools) -> Terms:
    """With one endless slope for each feature that has any, and without the points."""
    firsts = np.unique(terms.feature[: terms.n_slopes], return_index=True)[1]
    kept = np.append(firsts, terms.n_slopes + np.flatnonzero(~is_point[terms.n_slopes :]))
    endless, special = (
        np.full(len(firsts), np.inf),
        terms.special[~is_point[terms.level == SPECIAL]],
    )
    return Terms(
        terms.feature[kept], terms.level[kept], -endless, endless, terms.fill[firsts], special
    )


def find_points(leaves: Equations, matrix: Matrix, features: Ints) -> Bools:
    """The terms of these features for special values that are no codes, but points of a curve.

    A point lies within the range of its feature's slopes, and near its other values.
    """
    terms, is_point = leaves.terms, np.zeros(len(leaves.terms), dtype=bool)
    for term in np.flatnonzero((terms.level == SPECIAL) & np.isin(terms.feature, features)):
        feature, value = int(terms.feature[term]), terms.code[term]
        x = matrix[:, [feature]].toarray() if sparse.issparse(matrix) else matrix[:, feature]
        x = x[~(np.isnan(x) | np.isin(x, terms.special_values[feature]))]
        slopes = terms.feature[: terms.n_slopes] == feature
        if len(x) and np.abs(x - value).min() <= np.ptp(x):
            low, high = leaves.low[0, slopes], leaves.high[0, slopes]
        is_point[term] = (low <= value).any() and (value <= high).any()
    return is_point


def has_hinges(terms: Terms) -> bool:
    """Whether the slopes are those of a whole ``n_hinges``, which part each feature's axis."""
    is_knot = terms.start > -np.inf
    follows = np.roll(terms.stop, 1) == np.where(is_knot, terms.start, np.inf)
    return bool(is_knot.any() and follows.all())


def separated(x: Floats, y: Ints, start: Floats, stop: Floats) -> Bools:
    """Rows that these ramps alone can move toward their own class, while they harm no row."""
    classes = np.unique(y)
    if len(classes) < 2:
        return np.zeros(len(y), dtype=bool)
    ramps = np.clip(x[:, None], start, stop) / 2
    ramps -= ramps.min(axis=0)
    largest = ramps.max(axis=0)
    columns = np.column_stack([np.ones(len(x)), ramps[:, largest > 0] / largest[largest > 0]])
    corners = _corners(x, y, np.unique([start, stop]))
    for label in classes[len(classes) == 2 :]:
        signed = np.where(y == label, 1, -1)[:, None] * columns
        # Of more classes, rows that merely lack this one still tell the others apart.
        held = signed[corners[(y[corners] != label) & (len(classes) > 2)]]
        limits = np.concatenate([signed[corners], -held])
        best = linprog(-limits.sum(axis=0), -limits, np.zeros(len(limits)), bounds=(-1, 1))
        harms_none = best.success and (limits @ best.x).min() > -_ROUNDING
        if harms_none and (moved := signed @ best.x > _MOVED).any():
            return moved
    return np.zeros(len(y), dtype=bool)


def _corners(x: Floats, y: Ints, knots: Floats) -> Ints:
    """Each class's first and last row in each piece, which bound a straight line on the rest."""
    group = knots.searchsorted(x) * (y.max() + 1) + y
    order = np.lexsort((x, group))
    ends = np.diff(group[order]) > 0
    return order[np.r_[True, ends] | np.r_[ends, True]]


class Span:
    """What the rows can tell about a curve, from its ramps' centred columns."""

    def __init__(self, columns: Floats, weights: Floats) -> None:
        self.independent = independent_columns(columns, weights)
        kept, rest = columns[:, self.independent], columns[:, ~self.independent]
        self._aliases = np.linalg.lstsq(kept, rest, rcond=None)[0]

    def determines(self, contrast: Floats) -> bool:
        """Whether it is the same, whichever of the dependent ramps are left out of the fit."""
        missed = contrast[~self.independent] - contrast[self.independent] @ self._aliases
        return bool((np.abs(missed) <= _UNDETERMINED * np.abs(contrast).max()).all())

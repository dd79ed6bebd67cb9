"""What a term is worth in a row, and what a level adds to a score."""

from __future__ import annotations

import numpy as np

from .._typing import Bools, Floats, Ints
from .tree import MISSING, SLOPE, Equations, Terms


def used_terms(equations: Equations) -> Bools:
    return np.asarray(equations.coef.any(axis=(0, 1)))


def term_values(terms: Terms, index: Ints, cells: Floats, low: Floats, high: Floats) -> Floats:
    """``cells`` has a column for each term of ``index``, which holds that term's feature.

    ``low`` and ``high`` bound all the slopes. A gap that has no ``fill`` stays NaN.
    """
    level = terms.level[index]
    values = 1.0 * np.where(level == MISSING, np.isnan(cells), cells == terms.code[index])
    slopes, numbers = index[level == SLOPE], cells[:, level == SLOPE]
    is_gap, features = np.isnan(numbers), terms.feature[slopes]
    for feature in terms.special_values.keys() & features.tolist():
        own = features == feature
        is_gap[:, own] |= np.isin(numbers[:, own], terms.special_values[feature])
    filled = np.where(is_gap, terms.fill[slopes], numbers)
    values[:, level == SLOPE] = filled.clip(low[slopes], high[slopes])
    return values


def stand_ins(equations: Equations, row: int) -> Floats:
    """A slope's value for a missing or special number, and a level's for one never seen."""
    fill = equations.terms.fill.clip(equations.low[row], equations.high[row])
    values = equations.centre[row].copy()
    np.copyto(values[: len(fill)], fill, where=~np.isnan(fill))
    return values


def level_effects(equations: Equations) -> dict[int, Floats]:
    """By categorical feature that matters, what each level adds to the average level's score.

    The effects have shape (n_equations, n_outputs, n_levels). An unseen level adds 0.
    """
    terms, effects = equations.terms, {}
    firsts = np.flatnonzero(terms.level == 0).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(terms)], strict=False):
        coef = equations.coef[:, :, first:stop]
        if coef.any():
            mean = np.einsum("mkj,mj->mk", coef, equations.centre[:, first:stop])
            effects[int(terms.feature[first])] = coef - mean[:, :, None]
    return effects

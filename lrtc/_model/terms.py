"""Evaluates terms in NumPy, by the rule that ``Equations`` states.

This is for readers that need the values of a few terms. Predictions come from the compiled scorer,
which follows the same rule.
"""

from __future__ import annotations

import numpy as np

from .._typing import Bools, Floats, Ints
from .tree import MISSING, SLOPE, Equations, Terms, Tree


def used_terms(equations: Equations) -> Bools:
    """Mark the terms that have a non-zero coefficient in any equation."""
    return np.asarray(equations.coef.any(axis=(0, 1)))


def used_features(tree: Tree) -> Ints:
    """Return the features that a split or a non-zero coefficient reads, in order."""
    weighed = (each.terms.feature[used_terms(each)] for each in (tree.leaves, tree.planes))
    return np.unique(np.concatenate([tree.feature[tree.feature >= 0], *weighed]))


def term_values(terms: Terms, index: Ints, cells: Floats, low: Floats, high: Floats) -> Floats:
    """Compute the values of the terms ``index``, before they are centred.

    ``cells`` has shape (n_rows, len(index)), and each column holds the feature of its term. ``low``
    and ``high`` have shape (n_slopes,). The result has the shape of ``cells``, with NaN for a
    missing number that has no ``fill``.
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
    """Return the value that each term of one equation takes for a missing or special number, or for
    an unseen level.
    """
    fill = equations.terms.fill.clip(equations.low[row], equations.high[row])
    values = equations.centre[row].copy()
    np.copyto(values[: len(fill)], fill, where=~np.isnan(fill))
    return values


def level_effects(equations: Equations) -> dict[int, Floats]:
    """Compute what each level adds, compared with the equation's average level.

    Returns an array of shape (n_equations, n_outputs, n_levels) for each categorical feature that
    has a coefficient. An unseen level adds 0.
    """
    terms, effects = equations.terms, {}
    firsts = np.flatnonzero(terms.level == 0).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(terms)], strict=False):
        coef = equations.coef[:, :, first:stop]
        if coef.any():
            mean = np.einsum("mkj,mj->mk", coef, equations.centre[:, first:stop])
            effects[int(terms.feature[first])] = coef - mean[:, :, None]
    return effects

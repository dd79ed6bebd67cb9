"""Seeded random models of every kind that a base with changes can express.

Any node changes any slope, ramps overlap, a feature may lack a line, interior values have terms of
their own, levels share coefficients, and a node may change nothing. Only the splits are fitted.
"""

import copy
from dataclasses import replace

import numpy as np

from lrtc._config.settings import resolve
from lrtc._growth.summarising import summarise
from lrtc._model.tree import MISSING, SLOPE, SPECIAL, Changes, Terms, TermStatistics
from lrtc._refit.new_rows import new_rows


def with_random_changes(model, X, y, seed=0):
    """A copy of a fitted model, with its splits and with random terms and coefficients."""
    rng = np.random.default_rng(seed)
    matrix, old = np.asarray(model.encoding_.transform(X), dtype=float), model.tree_
    terms = _random_terms(matrix, model.encoding_.n_levels, rng)
    values, low, high = _term_values(matrix, terms)
    table = _random_table(old, terms, values.std(axis=0), rng)
    intercept = rng.normal(size=table.shape[:2])
    for first in old.first_child[old.first_child >= 0]:
        intercept[first + rng.integers(2)] = 0
    table[old.n_nodes - 1 : 0 : -old.n_nodes] = 0  # the last node, unless it is the root
    intercept[old.n_nodes - 1 : 0 : -old.n_nodes] = 0
    changes = Changes(True, values.mean(axis=0), intercept, table)

    ends = model.apply(X)
    own = [values[ends == leaf] for leaf in old.leaf_nodes]
    centre = np.array([each.mean(axis=0) for each in own])
    scale = np.array([each.std(axis=0) * (np.ptp(each, axis=0) > 0) for each in own])
    bounds = (np.tile(each, (len(own), 1)) for each in (low, high))
    statistics = TermStatistics(centre, scale, *bounds)

    new = copy.copy(model)
    new.tree_ = replace(old, terms=terms, changes=changes, statistics=statistics)
    new.summary_ = summarise(new_rows(model, X, y, None), y, new.tree_, resolve(vars(model)))
    return new


def _random_terms(matrix, n_levels, rng):
    slopes, gaps, special, levels = [], [], [], []
    for feature, column in enumerate(matrix.T):
        if n_levels[feature] >= 0:
            levels += [(feature, level) for level in range(n_levels[feature])]
            continue
        is_gap = np.isnan(column)
        distinct, codes = np.unique(column[~is_gap]), []
        if len(distinct) < 50:
            codes = np.sort(rng.choice(distinct[1:-1], len(distinct) // 3 - 1, replace=False))
        ordinary = column[~is_gap & ~np.isin(column, codes)]
        fill = np.median(ordinary) if is_gap.any() or len(codes) else np.nan
        slopes += [(feature, *ends, fill) for ends in _random_ramps(ordinary, rng)]
        gaps += [(feature, MISSING)] * int(is_gap.any())
        special += [(feature, code) for code in codes]
    rows = [(each[0], SLOPE) for each in slopes] + gaps
    rows += [(feature, SPECIAL) for feature, _ in special] + levels
    feature, level = np.array(rows, np.int32).T.copy()
    start, stop, fill = np.array(slopes).T[1:].copy()
    return Terms(feature, level, start, stop, fill, np.array([code for _, code in special]))


def _random_ramps(numbers, rng):
    """Some of a line, a line that stops short, two tails, two bends and a step."""
    distinct = np.unique(numbers)
    knots = np.quantile(numbers, [0.02, 0.2, 0.35, 0.6, 0.8, 0.98], method="lower")
    step = rng.integers(len(distinct) // 4, 3 * len(distinct) // 4)
    ramps = [
        (-np.inf, np.inf),
        (knots[0], knots[5]),
        (-np.inf, knots[1]),
        (knots[4], np.inf),
        (knots[1], knots[3]),
        (knots[2], knots[4]),
        (distinct[step], distinct[step + 1]),
    ]
    # A feature of few values may be left with nothing but its special ones.
    n_ramps = rng.choice([1, 2, 4, 7] if len(distinct) > 20 else [0, 1])
    return sorted({ramps[i] for i in rng.permutation(len(ramps))[:n_ramps]})


def _term_values(matrix, terms):
    """Each row's value of each term, and the two ends of each slope."""
    values = matrix[:, terms.feature]
    low, high = terms.start.copy(), terms.stop.copy()
    for term, column in enumerate(values.T):
        if term >= terms.n_slopes:
            is_gap = terms.level[term] == MISSING
            column[:] = np.isnan(column) if is_gap else column == terms.code[term]
            continue
        codes = terms.special_values.get(terms.feature[term], [])
        column[np.isnan(column) | np.isin(column, codes)] = terms.fill[term]
        column[:] = column.clip(low[term], high[term])
        low[term], high[term] = column.min(), column.max()
    return values, low, high


def _random_table(tree, terms, spread, rng):
    """Coefficients by node, output and term."""
    shape = tree.n_nodes, len(tree.class_offset), len(terms)
    table = rng.normal(size=shape) / 2
    table[:, :, : terms.n_slopes] /= 2 * spread[: terms.n_slopes]
    table[0] *= rng.random(shape[1:]) < 0.6
    table[1:] *= rng.random((shape[0] - 1, *shape[1:])) < 0.15 / shape[1]
    for feature in np.unique(terms.feature[terms.level == 2]):
        own = np.flatnonzero(terms.feature == feature)
        for coef in table.reshape(-1, len(terms)):
            choices = np.append(0, rng.normal(size=3) / 2)
            coef[own] = rng.choice(choices, len(own)) * coef[own].any()
    for feature in np.setdiff1d(terms.feature[terms.level == 1], terms.feature[terms.level == 2]):
        table[:, :, np.flatnonzero(terms.feature == feature)[rng.integers(2)]] = 0
    return table + 0.0

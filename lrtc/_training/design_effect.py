"""Measures how much evidence is lost because rows depend on each other.

The *design effect* is the variance of a slope's score, over the variance that independent rows
would give. At a design effect of 3, three rows tell as much as one independent row. ``dependence``
calls these functions for the copies, units and runs that it has found.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from .._config import method, tuning
from .._typing import Floats, Ints
from .dataset import first_rows, slope_scores, squares_of_runs, totals_by_code
from .training_set import TrainingSet
from .units import RowUnits


def effect_of_copies(data: TrainingSet, units: RowUnits, sizes: Floats | None) -> float:
    """Return the design effect of exact copies, which needs no model.

    It is their mean number, where a row counts by its squared residual about the class shares. So
    the copies of an oversampled class count for most.
    """
    squares = np.ones(data.cells.n_rows) if sizes is None else sizes
    if data.targets.n_classes > 1:
        misses = 1 - data.family.shares(data.totals)
        squares = squares * misses[data.targets.values.astype(np.intp)] ** 2
    n_copies = totals_by_code(units.of_row, sizes)
    return float(n_copies @ totals_by_code(units.of_row, squares) / squares.sum())


def effect_of_units(
    data: TrainingSet, units: RowUnits, residuals: Floats, sizes: Floats | None
) -> float:
    """Return how many rows of a unit hold one row's worth of evidence.

    ``residuals`` is (n_rows, n_outputs), and ``sizes`` how many rows each stands for.
    """
    rows, rate = data.rows, tuning.ROWS_MEASURED / data.cells.n_rows
    if rate < 0.5:
        drawn = rows[data.draw(units.of_row.astype(np.int32), rate)]
        rows = drawn if len(drawn) > tuning.ROWS_MEASURED / 4 else rows
    weights = np.ones(len(rows)) if sizes is None else sizes[rows]
    scores = _scores(data, rows, residuals, weights)
    unit = units.of_row[rows]
    totals = totals_by_code(unit, weights)
    sums = (totals_by_code(unit, weights * score) for score in scores)
    of_units = [float(each @ each) for each in sums]
    of_rows = (scores**2 @ weights).tolist()
    return _variance_ratio(of_units, of_rows, float(totals @ totals), totals.sum())


def effect_of_runs(
    data: TrainingSet, rows: Ints, residuals: Floats, features: Sequence[int] = ()
) -> float:
    """Return the design effect of runs of ``rows``, at the length of run where it is largest.

    It is for the slopes of ``features``, if any are given.
    """
    most = tuning.CELLS_AT_ONCE // tuning.FEATURES_MEASURED
    if len(rows) > most:
        # One stretch shows the short runs. Every k-th row shows a k-th of the long ones' excess.
        step = math.ceil(len(rows) / most)
        of_short = effect_of_runs(data, rows[-tuning.ROWS_MEASURED :], residuals, features)
        of_long = effect_of_runs(data, rows[::step], residuals, features)
        return max(of_short, 1 + step * (of_long - 1))
    scores = _scores(data, rows, residuals, np.ones(len(rows)), features)
    of_rows, *longer = squares_of_runs(scores, method.FEWEST_RUNS).tolist()
    effects = (
        _variance_ratio(of_runs, of_rows, 2**doublings * len(rows), len(rows))
        for doublings, of_runs in enumerate(longer, start=1)
    )
    return max(effects, default=1.0)


def _scores(
    data: TrainingSet, rows: Ints, residuals: Floats, weights: Floats, features: Sequence[int] = ()
) -> Floats:
    """Return each row's part in the score of some slopes, with shape (n_slopes, n_rows)."""
    n_columns = data.cells.n_columns
    features = features or range(0, n_columns, 1 + n_columns // tuning.FEATURES_MEASURED)
    strata = data.family.strata(data.targets.values.take(rows)).astype(np.int32)
    errors = np.ascontiguousarray(residuals.take(rows, axis=0).T)
    return slope_scores(data.cells, np.ascontiguousarray(rows), features, errors, weights, strata)


def _variance_ratio(
    of_groups: list[float], of_rows: list[float], n_pairs: float, n_rows: float
) -> float:
    """Return the squares of the scores' sums by group, over those of the rows' own scores.

    Both lists have a sum of squares for each slope. ``n_pairs`` is the sum of the groups' squared
    sizes. An excess that chance could give is dropped, and a clear one kept nearly whole.
    """
    ratios = sorted([a / b for a, b in zip(of_groups, of_rows, strict=True) if b > 0])
    if not ratios:
        return 1.0
    # What a group shares biases no slope whose feature varies freely within it.
    upper_half = ratios[len(ratios) // 2 :]
    excess = sum(upper_half) / len(upper_half) - 1
    chance = method.CONFIRMING_ERRORS**2 * 2 * max(n_pairs - n_rows, 0) / n_rows**2
    return 1 + excess - chance / excess if excess > math.sqrt(chance) else 1.0


def have_own_effects(
    data: TrainingSet, units: RowUnits, residuals: Floats, sizes: Floats | None
) -> bool:
    """Return whether a unit's residuals share something that the nearest other unit's lack.

    What that unit has too is a pattern in the key's columns, which new rows will also show.
    """
    unit, weights = units.of_row, np.ones(len(residuals)) if sizes is None else sizes
    totals = totals_by_code(unit, sizes)
    sums = np.column_stack([totals_by_code(unit, weights * errors) for errors in residuals.T])
    squares = totals_by_code(unit, weights * np.einsum("ik,ik->i", residuals, residuals))
    within = ((sums**2).sum(axis=1) - squares) / np.maximum(totals - 1, 1)
    if not _is_positive(within):
        return False
    first = first_rows(unit)
    features = units.key or range(data.cells.n_columns)
    points = np.column_stack([_ranks(data.column(feature, first)) for feature in features])
    order = np.lexsort(points.T)  # so that ties do not go by the order of the rows
    chosen = order[totals[order] > 1]
    chosen = chosen[:: 1 + len(chosen) // tuning.UNITS_COMPARED]
    tree = KDTree(points[order], balanced_tree=False, compact_nodes=False)
    pairs = order[tree.query(points[chosen], k=2, eps=1)[1]]
    nearest = np.where(pairs[:, 0] == chosen, pairs[:, 1], pairs[:, 0])
    between = (sums[chosen] * sums[nearest]).sum(axis=1) / totals[nearest]
    is_pattern = between.sum() > method.PATTERN_SHARE * within[chosen].sum()
    return _is_positive(within[chosen] - between) and not is_pattern


def _is_positive(parts: Floats) -> bool:
    """Return whether a sum is further above zero than chance would put it."""
    return bool(parts.sum() > method.CONFIRMING_ERRORS * math.sqrt(parts @ parts))


def _ranks(values: Floats) -> Floats:
    """Return the rank of each value. Ties share the lowest."""
    order, ranks = values.argsort(), np.empty(len(values))
    ordered = values[order]
    ranks[order] = ordered.searchsorted(ordered)  # far quicker for sorted keys
    return ranks

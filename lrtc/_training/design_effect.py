"""How many rows of one unit hold one row's worth of evidence."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from .._config import method, tuning
from .._native.team import map_calls
from .._typing import Floats, Ints
from .chance import Units, belief_from
from .numbering import first_rows, totals_by_code
from .quantiles import sort_rows
from .spacing import sorted_quantiles
from .training_set import TrainingSet

_HALF = np.array([0.5])


def correlation_within(
    data: TrainingSet, unit_of_row: Ints, residuals: Floats, sizes: Floats | None
) -> float:
    """The correlation, between two rows of a unit, of what they say of a slope.

    A unit's own level biases no slope whose feature varies freely within it, so this is the mean
    over the half of the features that vary least.
    """
    rate = tuning.ROWS_MEASURED / len(unit_of_row)
    rows = data.rows[data.draw(unit_of_row.astype(np.int32), rate)] if rate < 0.5 else data.rows
    rows = rows if len(rows) > tuning.ROWS_MEASURED / 4 else data.rows
    unit = np.unique(unit_of_row[rows], return_inverse=True)[1]
    weights = np.ones(len(rows)) if sizes is None else sizes[rows]
    labels = data.family.strata(data.targets.values[rows])
    totals: Floats = np.bincount(unit, weights).astype(np.float64)
    freedom = (weights.sum() - 1) / max(weights.sum() - len(totals), 1e-300)
    found, columns = [], np.ascontiguousarray(residuals[rows].T)
    for feature in range(
        0, data.cells.n_columns, 1 + data.cells.n_columns // tuning.FEATURES_MEASURED
    ):
        half = _upper_half(data, feature, rows, weights)
        half -= weights @ half / weights.sum()
        whole = between = 0.0
        for errors in columns:
            scores = _centred(errors * half, labels, weights)
            whole += float(weights @ scores**2)
            between += (np.bincount(unit, weights * scores) ** 2 / totals).sum()
        if whole > 0:
            found.append(1 - freedom * (1 - between / whole))
    mean = float(np.mean(sorted(found)[len(found) // 2 :])) if found else 0.0
    # Less what chance gives, which matters little once the correlation is clear.
    chance = method.CONFIRMING_ERRORS**2 * 2 / max(float(totals @ (totals - 1)), 1e-300)
    return min(mean - chance / mean, 1.0) if mean > 0 and mean**2 > chance else 0.0


def belief_in_own_levels(
    data: TrainingSet, units: Units, residuals: Floats, sizes: Floats | None
) -> float:
    """From 0 to 1, that a unit's residuals share something which the nearest other unit lacks.

    What that has too is a pattern in the columns, which new rows will also show.
    """
    unit, weights = units.of_row, np.ones(len(residuals)) if sizes is None else sizes
    totals = totals_by_code(unit, sizes)
    sums = np.column_stack([totals_by_code(unit, weights * errors) for errors in residuals.T])
    chosen = np.flatnonzero(totals > 1 + 1e-9)
    squares = totals_by_code(unit, weights * np.einsum("ik,ik->i", residuals, residuals))[chosen]
    within = ((sums[chosen] ** 2).sum(axis=1) - squares) / (totals[chosen] - 1)
    sure = method.SURE_OF_A_KEY if units.key else method.SURE_OF_COPIES
    if not _belief_in_sum(within, sure):
        return 0.0
    step = 1 + len(chosen) // tuning.UNITS_COMPARED
    chosen, within, first = chosen[::step], within[::step], first_rows(unit)
    features = units.key or range(data.cells.n_columns)
    place = partial(_place, data, rows=first)
    points = np.column_stack(map_calls(place, features, lambda _: 100 * len(first)))
    found = KDTree(points, balanced_tree=False, compact_nodes=False).query(
        points[chosen], k=2, eps=1
    )[1]
    nearest = np.where(found[:, 0] == chosen, found[:, 1], found[:, 0])
    own = within - (sums[chosen] * sums[nearest] / totals[nearest, None]).sum(axis=1)
    return _belief_in_sum(own, sure) * belief_from(own.sum() / max(within.sum(), 1e-300))


def _belief_in_sum(parts: Floats, sure: float) -> float:
    """That a sum is above zero: 1 from ``sure`` standard errors, and 0 up to half as many."""
    return min(max(2 * float(parts.sum() / np.sqrt(parts @ parts + 1e-300)) / sure - 1, 0.0), 1.0)


def _place(data: TrainingSet, feature: int, rows: Ints) -> np.ndarray:
    """A feature as the share of the rows that lie below it."""
    values = data.column(feature, rows)
    order, places = values.argsort(), np.empty(len(values))
    ordered = values[order]
    places[order] = ordered.searchsorted(ordered) / len(values)  # far quicker for sorted keys
    return places


def _upper_half(data: TrainingSet, feature: int, rows: Ints, weights: Floats) -> np.ndarray:
    """A feature as 0 or 1, whatever its units: above its median, or at its commonest level."""
    values = data.column(feature, rows)
    if data.encoding.n_levels[feature] > 0:
        return (values == np.bincount(values.astype(np.intp), weights).argmax()) * 1.0
    median = sorted_quantiles(*sort_rows(values[None].copy(), weights), _HALF).item()
    above = values > median
    return (above if above.any() else values == median) * 1.0


def _centred(values: Floats, labels: Ints, weights: Floats) -> np.ndarray:
    """Within each class, so that a table that is sorted by class shows nothing."""
    means = np.bincount(labels, weights * values) / (np.bincount(labels, weights) + 1e-300)
    return values - means[labels]

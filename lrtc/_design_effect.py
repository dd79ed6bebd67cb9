"""How many rows of one unit hold one row's worth of evidence."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, softmax

from ._chance import Units, belief_from, first_rows
from ._design import Design
from ._leaf import Settings, Solver
from ._leaf_models import ROOT_RIDGES, ROUGH_TOL
from ._order import CONFIRMING_ERRORS
from ._quantiles import sort_rows
from ._scorer import Layout, Scorer
from ._terms import build_terms
from ._training import TrainingSet
from ._typing import Bools, Floats, Ints

_ROWS_FITTED, _MOST_STEPS = 5_000, 8
_ROWS_MEASURED = 20_000
_FEATURES_MEASURED = 16
_CLASSES_MEASURED = 3
_UNITS_COMPARED = 1_000
_SURE_OF_COPIES, _SURE_OF_A_KEY = 3.0, 5.0  # in standard errors; a key is the best of many
_HALF = np.array([0.5])


def root_residuals(data: TrainingSet, used: Bools) -> Floats:
    """Every row's residuals under one plain regression, for the commonest classes first."""
    table, targets = build_terms(data, used, finds_codes=True), data.targets
    ridge, intercept_ridge = ROOT_RIDGES
    settings = Settings(
        pooled=True,
        adaptive=True,
        ridge=ridge,
        intercept_ridge=intercept_ridge,
        tol=ROUGH_TOL,
        max_iter=_MOST_STEPS,
    )
    design = Design(table, targets, data.sketch(data.rows, _ROWS_FITTED), False)
    model = Solver(design, settings).solve()
    terms = table.terms
    scorer = Scorer(Layout(terms), model.intercept, model.coef, model.centre, model.low, model.high)
    scores, y = scorer.score_rows(data.cells, data.rows), targets.values[:, None]
    if targets.n_outputs == 1:
        return y - (expit(scores) if targets.n_classes else scores)
    classes = np.argsort(-data.class_totals, kind="stable")[:_CLASSES_MEASURED]
    return (y == classes) - softmax(scores, axis=1)[:, classes]


def correlation_within(
    data: TrainingSet, unit_of_row: Ints, residuals: Floats, sizes: Floats | None
) -> float:
    """The correlation, between two rows of a unit, of what they say of a slope.

    A unit's own level biases no slope whose feature varies freely within it, so this is the mean
    over the half of the features that vary least.
    """
    rate = _ROWS_MEASURED / len(unit_of_row)
    rows = data.rows[data.draw(unit_of_row.astype(np.int32), rate)] if rate < 0.5 else data.rows
    rows = rows if len(rows) > _ROWS_MEASURED / 4 else data.rows
    unit = np.unique(unit_of_row[rows], return_inverse=True)[1]
    weights = np.ones(len(rows)) if sizes is None else sizes[rows]
    labels = data.targets.values[rows].astype(np.intp) if data.targets.n_classes else 0 * unit
    totals: Floats = np.bincount(unit, weights).astype(np.float64)
    freedom = (weights.sum() - 1) / max(weights.sum() - len(totals), 1e-300)
    found = []
    for feature in range(0, data.cells.n_columns, 1 + data.cells.n_columns // _FEATURES_MEASURED):
        half = _upper_half(data, feature, rows, weights)
        half -= weights @ half / weights.sum()
        whole = between = 0.0
        for errors in residuals[rows].T:
            scores = _centred(errors * half, labels, weights)
            whole += float(weights @ scores**2)
            between += (np.bincount(unit, weights * scores) ** 2 / totals).sum()
        if whole > 0:
            found.append(1 - freedom * (1 - between / whole))
    mean = float(np.mean(sorted(found)[len(found) // 2 :])) if found else 0.0
    # Less what chance gives, which matters little once the correlation is clear.
    chance = CONFIRMING_ERRORS**2 * 2 / max(float(totals @ (totals - 1)), 1e-300)
    return min(mean - chance / mean, 1.0) if mean > 0 and mean**2 > chance else 0.0


def belief_in_own_levels(
    data: TrainingSet, units: Units, residuals: Floats, sizes: Floats | None
) -> float:
    """From 0 to 1, that a unit's residuals share something which the nearest other unit lacks.

    What that has too is a pattern in the columns, which new rows will also show.
    """
    unit, weights = units.of_row, np.ones(len(residuals)) if sizes is None else sizes
    totals = np.bincount(unit, weights)
    sums = np.column_stack([np.bincount(unit, weights * errors) for errors in residuals.T])
    chosen = np.flatnonzero(totals > 1 + 1e-9)
    squares = np.bincount(unit, weights * (residuals**2).sum(axis=1))[chosen]
    within = ((sums[chosen] ** 2).sum(axis=1) - squares) / (totals[chosen] - 1)
    sure = _SURE_OF_A_KEY if units.key else _SURE_OF_COPIES
    if not _belief_in_sum(within, sure):
        return 0.0
    step = 1 + len(chosen) // _UNITS_COMPARED
    chosen, within, first = chosen[::step], within[::step], first_rows(unit)
    features = units.key or range(data.cells.n_columns)
    points = np.column_stack([_place(data, feature, first) for feature in features])
    found = KDTree(points).query(points[chosen], k=2, eps=1)[1]
    nearest = np.where(found[:, 0] == chosen, found[:, 1], found[:, 0])
    own = within - (sums[chosen] * sums[nearest] / totals[nearest, None]).sum(axis=1)
    return _belief_in_sum(own, sure) * belief_from(own.sum() / max(within.sum(), 1e-300))


def _belief_in_sum(parts: Floats, sure: float) -> float:
    """That a sum is above zero: 1 from ``sure`` standard errors, and 0 up to half as many."""
    return min(max(2 * float(parts.sum() / np.sqrt(parts @ parts + 1e-300)) / sure - 1, 0.0), 1.0)


def _place(data: TrainingSet, feature: int, rows: Ints) -> np.ndarray:
    """A feature as the share of the rows that lie below it."""
    values = data.column(feature, rows)
    return np.sort(values).searchsorted(values).astype(np.float64) / len(values)


def _upper_half(data: TrainingSet, feature: int, rows: Ints, weights: Floats) -> Floats:
    """A feature as 0 or 1, whatever its units: above its median, or at its commonest level."""
    values = data.column(feature, rows)
    if data.encoding.n_levels[feature] > 0:
        return (values == np.bincount(values.astype(np.intp), weights).argmax()) * 1.0
    median = sort_rows(values[None].copy(), weights).quantiles(_HALF).item()
    above = values > median
    return (above if above.any() else values == median) * 1.0


def _centred(values: Floats, labels: Ints, weights: Floats) -> np.ndarray:
    """Within each class, so that a table that is sorted by class shows nothing."""
    means = np.bincount(labels, weights * values) / (np.bincount(labels, weights) + 1e-300)
    return values - means[labels]

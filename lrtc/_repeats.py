"""Rows that are not independent evidence: copies, and rows of one group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._agreement import hash_rows
from ._tables import factorize
from ._training import TrainingSet
from ._typing import Floats, Ints

# Repeats are taken for copies if the table has this many distinct rows, and if at most
# this share of the repeats disagree with their first on the target.
_FEWEST_DISTINCT_ROWS = 50
_MOST_DISAGREEMENT = 0.05

_FEATURES_MEASURED = 16
_LEAST_REDUNDANCY = 1.3


class Repeats(NamedTuple):
    unit_of_row: Ints | None = None  # rows with the same code belong together
    redundancy: float = 1.0  # how many rows hold one row's worth of evidence


def find_repeats(data: TrainingSet, groups: np.ndarray | None) -> Repeats:
    if groups is None:
        return _copies(data)
    codes, distinct = factorize(groups)
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    if len(distinct) < 2:
        raise ValueError("groups has one distinct value, but cross-validation needs two or more.")
    redundancy = min(_design_effect(data, codes), float(np.median(np.bincount(codes))))
    return Repeats(codes, redundancy if redundancy >= _LEAST_REDUNDANCY else 1.0)


def one_per_unit(values: np.ndarray, unit_of_row: Ints) -> np.ndarray:
    by_unit = np.empty(unit_of_row.max() + 1, dtype=values.dtype)
    by_unit[unit_of_row] = values
    return by_unit


def _copies(data: TrainingSet) -> Repeats:
    """Rows that merely coincide, as in a table of a few categories, often differ in the target."""
    hashes = hash_rows(data.cells)
    ordered = np.sort(hashes)
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    if n_repeats <= len(hashes) // 1000 or len(hashes) - n_repeats < _FEWEST_DISTINCT_ROWS:
        return Repeats()
    codes, y = factorize(hashes)[0], data.targets.values
    if np.count_nonzero(y != one_per_unit(y, codes)[codes]) > _MOST_DISAGREEMENT * n_repeats:
        return Repeats()
    # Rows that coincide by chance leave many single; a table that was copied leaves few.
    sizes = np.sort(np.bincount(codes))
    return Repeats(codes, float(sizes[len(sizes) // 10]))


def _design_effect(data: TrainingSet, codes: Ints) -> float:
    """How much more a slope's score varies between groups than independent rows' would."""
    y = data.targets.values
    if data.targets.n_classes:
        y = (y == data.class_totals.argmax()) * 1.0
    effects = []
    for feature in range(0, data.cells.n_columns, 1 + data.cells.n_columns // _FEATURES_MEASURED):
        score = _centred(_centred(y) * _centred(_upper_half(data, feature)))
        if score.any():
            effects.append((np.bincount(codes, score) ** 2).sum() / (score**2).sum())
    return float(np.median(effects)) if effects else 1.0


def _upper_half(data: TrainingSet, feature: int) -> Floats:
    """A feature as 0 or 1, whatever its units: above its median, or at its commonest level."""
    column = data.cells.matrix[:, [feature]]
    values = (column.toarray() if data.cells.is_sparse else column)[:, 0]
    if data.encoding.n_levels[feature] > 0:
        return (values == np.bincount(values.astype(np.intp)).argmax()) * 1.0
    present = values[values == values]
    return (
        values > np.quantile(present, 0.5, method="lower") if len(present) else values > 0
    ) * 1.0


def _centred(values: Floats) -> Floats:
    return values - values.mean()

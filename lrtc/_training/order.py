"""Whether a table's rows come in an order, of time or of people, that ties them together."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._config import method, tuning
from .._data.columns import hash_rows
from .._typing import Floats, Ints
from .dataset import find_sort, number_rows, persistence
from .design_effect import effect_of_runs, have_own_levels
from .training_set import TrainingSet
from .units import Units, largest_unit

_NUMERIC = np.full(1, -1, np.int32)


class Order(IntEnum):
    NONE = 0
    RUNS = 1  # short ones, such as a person's visits
    PERIODS = 2  # long ones, so that one part of the table may differ from another


class _Sort(NamedTuple):
    throughout: list[int]  # the features that are sorted from the first row to the last
    others: list[int]  # those that vary, and are not even sorted among ties
    is_by_target: bool
    is_nested: bool  # whether the ties are sorted by a further feature


def find_order(
    data: TrainingSet, rows: Ints, residuals: Callable[[], Floats]
) -> tuple[Order, float]:
    """Return the order of ``rows``, and its design effect. None of them is a copy of another.

    Neighbours must be alike in their columns, by which a tree could learn them, and in their
    residuals. What a mere sort of the table explains does not count.
    """
    independent = Order.NONE, 1.0
    if data.cells.is_sparse:
        return independent
    matrix, n_levels = data.cells.matrix, data.encoding.n_levels
    alike = persistence(matrix, n_levels, rows, len(rows) // 2, tuning.ORDER_TRIALS)
    if alike.max() < method.ORDER_ERRORS:
        return independent
    sort = _find_sort(data, rows)
    if not sort.others or (sort.is_by_target and data.family.classes is None):
        return independent
    if any(_names_groups(data, feature, sort, residuals) for feature in sort.throughout):
        return independent
    # A sort makes rows that are a little apart as alike as neighbours; time and people do not.
    lag = math.isqrt(len(rows)) // 2 + 1
    briefly = persistence(matrix, n_levels, rows, lag, tuning.ORDER_TRIALS)
    is_sorted = sort.is_by_target or sort.throughout
    if is_sorted and not any(_is_clock(data, feature, rows) for feature in sort.throughout):
        errors = np.ascontiguousarray(residuals()[:, :1])
        of_errors = persistence(errors, _NUMERIC, rows, lag, tuning.ORDER_TRIALS)[0]
        if max(briefly[sort.others].max(), of_errors) < method.ORDER_ERRORS:
            return independent
    effect = effect_of_runs(data, rows, residuals())
    if times := [feature for feature in sort.throughout if n_levels[feature] < 0]:
        # By a time a tree could learn every period, even if no other feature drifts.
        effect = max(effect, effect_of_runs(data, rows, residuals(), times))
    if effect < method.LEAST_DESIGN_EFFECT:
        return independent
    return Order.PERIODS if (alike - briefly).max() > method.ORDER_ERRORS else Order.RUNS, effect


def _find_sort(data: TrainingSet, rows: Ints) -> _Sort:
    cells, targets = data.cells, data.targets
    n_levels = np.array([*data.encoding.n_levels.tolist(), targets.n_classes], np.int32)
    throughout, others, is_nested = find_sort(cells.matrix, targets.values, n_levels, rows)
    target = cells.n_columns
    return _Sort(
        [feature for feature in throughout if feature != target],
        [feature for feature in others if feature != target],
        target in throughout,
        is_nested,
    )


def _names_groups(
    data: TrainingSet, feature: int, sort: _Sort, residuals: Callable[[], Floats]
) -> bool:
    """Return whether a sorted feature names groups, such as states, that new rows will share.

    Levels do if their runs are short, or are each sorted in turn, as by year. Numbers do if they
    are few, and each has an effect that the next one lacks. Others may be people's ids, or a time.
    """
    n_rows, n_levels = data.cells.n_rows, data.encoding.n_levels[feature]
    if n_levels >= 0:
        is_panel = sort.is_nested and n_levels >= method.FEWEST_TICKS
        return bool(is_panel or n_levels * largest_unit(n_rows) > n_rows)
    if not sort.is_nested:
        return False
    key = np.array([feature], np.int32)
    codes, n_codes = number_rows(hash_rows(data.cells, key))
    if not method.LARGEST_UNIT <= n_codes < 2 * math.sqrt(n_rows):
        return False
    signs = np.sign(residuals())  # so that a few far groups do not hide the rest
    return have_own_levels(data, Units(codes, (feature,)), signs - signs.mean(axis=0), None)


def _is_clock(data: TrainingSet, feature: int, rows: Ints) -> bool:
    """A sorted sample has gaps and ties of any size; a clock's steps are nearly all alike."""
    if data.encoding.n_levels[feature] >= 0:
        return False
    halves = data.column(feature, rows) / 2  # whose differences cannot overflow
    ticks = (halves[1:] != halves[:-1]).nonzero()[0] + 1
    if len(ticks) < method.FEWEST_TICKS:
        return False
    times = halves[ticks]
    lengths, steps = ticks[1:] - ticks[:-1], times[1:] - times[:-1]
    usual = _median(steps)
    is_even = (np.abs(steps - usual) <= 0.05 * abs(usual)) & (lengths == _median(lengths))
    return bool(np.count_nonzero(is_even) > len(is_even) / 2)


def _median(values: np.ndarray) -> float:
    """As ``np.median``, which takes ten times as long on a small table."""
    ordered = np.sort(values)
    if np.isnan(ordered[-1]):
        return math.nan
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)

"""Finds how the rows depend on each other, so that the evidence and the folds can allow for it.

Rows may be copies, belong to one *unit* such as a person, or come in an order such as time.
``fit_table`` calls ``find_dependence`` once. It relies on ``units`` to propose sets of rows, and on
``design_effect`` to test them by the residuals of a plain regression. ``docs/method.md`` has the
method.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._config import method, tuning
from .._data.columns import hash_rows
from .._data.table_columns import factorize
from .._typing import Bools, Floats, Ints
from .dataset import find_sort, first_rows, number_rows, persistence
from .design_effect import effect_of_copies, effect_of_runs, effect_of_units, have_own_effects
from .training_set import TrainingSet
from .units import RowUnits, UnitSearch, largest_unit

_NUMERIC = np.full(1, -1, np.int32)


class RowOrder(IntEnum):
    """Whether neighbouring rows of a table are alike, and over what distance."""

    NONE = 0
    RUNS = 1  # short ones, such as a person's visits
    PERIODS = 2  # long ones, so that one part of the table may differ from another


class Dependence(NamedTuple):
    """What was found. The defaults stand for independent rows.

    ``find_units`` returns the sets of rows that must stay in one fold, or None. It is a function
    because only a fit with folds needs them.
    """

    find_units: Callable[[], RowUnits | None] = lambda: None
    order: RowOrder = RowOrder.NONE
    copies: float = 1.0  # how many rows repeat one observation
    redundancy: float = 1.0  # the design effect: rows per row's worth of evidence, with copies
    unevenness: float = 1.0  # the factor of ``redundancy`` due to unequal numbers of copies
    key: tuple[int, ...] = ()  # the columns on which the rows of a unit agree, unless that is all

    @property
    def units(self) -> RowUnits | None:
        """The sets of rows that must stay in one fold, if there are any."""
        return self.find_units()


def find_dependence(
    data: TrainingSet,
    sizes: Floats | None,
    groups: Ints | None,
    residuals: Callable[[Bools], Floats],
    searches: bool,
    is_series: bool,
) -> Dependence:
    """Find copies and, unless ``groups`` are given, perhaps keys and order.

    ``sizes`` is how many rows each stands for, or None for one. ``residuals`` returns those of a
    plain regression on a mask of features. Keys and order are sought if ``searches``, and order
    also if the user has said that the table ``is_series``.
    """
    search = UnitSearch(data, sizes)
    fits = _ResidualCache(data, residuals)
    find_units, order, copies, redundancy, unevenness, key = _find_copies(search, fits)
    if data.weighs_means:
        copies = max(copies, search.total / data.cells.n_rows)
        redundancy = max(redundancy, copies)

    if groups is not None:
        units = RowUnits(groups)
        effect = effect_of_units(data, units, fits.without_levels_of(units), sizes)
        return Dependence(lambda: units, order, copies, max(redundancy, effect), unevenness)

    by_key = search.by_key() if searches else None
    if by_key and have_own_effects(data, by_key, fits.of_all(), sizes):
        effect = effect_of_units(data, by_key, fits.of_all(), sizes)
        if effect > method.LEAST_DESIGN_EFFECT * redundancy:
            find_units, redundancy, key = lambda: by_key, effect, by_key.key

    if searches or is_series:
        order, effect = find_order(data, search.distinct_rows, fits.of_all)
        redundancy = max(redundancy, copies * effect)
    return Dependence(find_units, order, copies, redundancy, unevenness, key)


def _find_copies(search: UnitSearch, fits: _ResidualCache) -> Dependence:
    """Return the dependence that equal rows alone make."""
    units, data, sizes = search.equal_rows(), search.data, search.sizes
    if units is None:
        return Dependence()
    copies, y = search.total / units.n_units, data.targets.values
    if (y == y.take(first_rows(units.of_row)).take(units.of_row)).all():
        if not search.proves_copies:
            return Dependence()  # a target that the columns fix cannot confirm anything
        effect = max(copies, effect_of_copies(data, units, sizes))
        return Dependence(lambda: units, RowOrder.NONE, copies, effect, effect / copies)
    if copies < method.LEAST_DESIGN_EFFECT:  # too few to be worth a regression
        return Dependence(lambda: units if search.allows_copies else None)
    if not search.allows_copies:
        return Dependence()
    if not search.proves_copies and not have_own_effects(data, units, fits.of_all(), sizes):
        return Dependence()
    effect = effect_of_units(data, units, fits.of_all(), sizes)
    return Dependence(lambda: units, RowOrder.NONE, min(copies, effect), effect)


def read_groups(groups: np.ndarray, needs_two: bool) -> Ints:
    """Return the user's groups as codes from 0."""
    codes = factorize(groups)[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    if needs_two and not codes.any():
        raise ValueError("groups has one distinct value, but sizing the tree needs two or more.")
    return codes


class _ResidualCache:
    """The residuals of plain regressions, each fitted only if it is needed, and only once."""

    def __init__(self, data: TrainingSet, fit: Callable[[Bools], Floats]) -> None:
        self._n_levels = data.encoding.n_levels
        self._fit = fit
        self._found: dict[bytes, Floats] = {}

    def of_all(self) -> Floats:
        """Return the residuals on all features, with shape (n_rows, n_outputs)."""
        return self._of_features(math.inf)

    def without_levels_of(self, groups: RowUnits) -> Floats:
        """Return the residuals without the features whose levels could name these groups.

        A term for each group would absorb what its rows share, and a new group has no such term.
        """
        return self._of_features(max(groups.n_units / 2, 3))

    def _of_features(self, too_many_levels: float) -> Floats:
        used = self._n_levels < too_many_levels
        if used.tobytes() not in self._found:
            self._found[used.tobytes()] = self._fit(used)
        return self._found[used.tobytes()]


class _TableSort(NamedTuple):
    """The columns by which a table is sorted."""

    throughout: list[int]  # the features that are sorted from the first row to the last
    others: list[int]  # those that vary, and are not even sorted among ties
    is_by_target: bool
    is_nested: bool  # whether the ties are sorted by a further feature


def find_order(
    data: TrainingSet, rows: Ints, residuals: Callable[[], Floats]
) -> tuple[RowOrder, float]:
    """Return the order of ``rows``, and its design effect. None of them is a copy of another.

    Neighbours must be alike in their columns, by which a tree could learn them, and in their
    residuals. What a mere sort of the table explains does not count.
    """
    independent = RowOrder.NONE, 1.0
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
    return RowOrder.PERIODS if (
        alike - briefly
    ).max() > method.ORDER_ERRORS else RowOrder.RUNS, effect


def _find_sort(data: TrainingSet, rows: Ints) -> _TableSort:
    cells, targets = data.cells, data.targets
    n_levels = np.array([*data.encoding.n_levels.tolist(), targets.n_classes], np.int32)
    throughout, others, is_nested = find_sort(cells.matrix, targets.values, n_levels, rows)
    target = cells.n_columns
    return _TableSort(
        [feature for feature in throughout if feature != target],
        [feature for feature in others if feature != target],
        target in throughout,
        is_nested,
    )


def _names_groups(
    data: TrainingSet, feature: int, sort: _TableSort, residuals: Callable[[], Floats]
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
    return have_own_effects(data, RowUnits(codes, (feature,)), signs - signs.mean(axis=0), None)


def _is_clock(data: TrainingSet, feature: int, rows: Ints) -> bool:
    """Return whether a sorted feature rises in even steps, as a time does.

    A sorted sample, in contrast, has gaps and ties of any size.
    """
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
    """Return ``np.median(values)``, which itself takes ten times as long on a small table."""
    ordered = np.sort(values)
    if np.isnan(ordered[-1]):
        return math.nan
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)

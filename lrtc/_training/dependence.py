"""Finds how rows depend on each other, so that evidence and folds can respect it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._config import method
from .._data.table_columns import factorize
from .._typing import Bools, Floats, Ints
from .dataset import first_rows
from .design_effect import effect_of_copies, effect_of_units, have_own_levels
from .order import Order, find_order
from .training_set import TrainingSet
from .units import Units, UnitSearch


class Dependence(NamedTuple):
    find_units: Callable[[], Units | None] = lambda: None
    order: Order = Order.NONE
    copies: float = 1.0  # how many rows repeat one observation
    redundancy: float = 1.0  # how many hold one row's worth of evidence, copies included
    unevenness: float = 1.0  # the factor of that which is due to copies being unequal in number
    key: tuple[int, ...] = ()  # the columns on which the rows of a unit agree, unless that is all

    @property
    def units(self) -> Units | None:
        """The rows that stay in one fold. A fit without folds need not find them."""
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
    search, fits = UnitSearch(data, sizes), _Residuals(data, residuals)
    find_units, order, copies, redundancy, unevenness, key = _find_copies(search, fits)
    if data.weighs_means:
        copies = max(copies, search.total / data.cells.n_rows)
        redundancy = max(redundancy, copies)
    if groups is not None:
        units = Units(groups)
        effect = effect_of_units(data, units, fits.without_levels_of(units), sizes)
        return Dependence(lambda: units, order, copies, max(redundancy, effect), unevenness)
    keyed = search.keyed() if searches else None
    if keyed and have_own_levels(data, keyed, fits.of_all(), sizes):
        effect = effect_of_units(data, keyed, fits.of_all(), sizes)
        if effect > method.LEAST_DESIGN_EFFECT * redundancy:
            find_units, redundancy, key = lambda: keyed, effect, keyed.key
    if searches or is_series:
        order, effect = find_order(data, search.distinct_rows, fits.of_all)
        redundancy = max(redundancy, copies * effect)
    return Dependence(find_units, order, copies, redundancy, unevenness, key)


def _find_copies(search: UnitSearch, fits: _Residuals) -> Dependence:
    """Return the dependence that equal rows alone make."""
    units, data, sizes = search.equal_rows(), search.data, search.sizes
    if units is None:
        return Dependence()
    copies, y = search.total / units.n_units, data.targets.values
    if (y == y.take(first_rows(units.of_row)).take(units.of_row)).all():
        if not search.proves_copies:
            return Dependence()  # a target that the columns fix cannot confirm anything
        effect = max(copies, effect_of_copies(data, units, sizes))
        return Dependence(lambda: units, Order.NONE, copies, effect, effect / copies)
    if copies < method.LEAST_DESIGN_EFFECT:  # too few to be worth a regression
        return Dependence(lambda: units if search.allows_copies else None)
    if not search.allows_copies:
        return Dependence()
    if not search.proves_copies and not have_own_levels(data, units, fits.of_all(), sizes):
        return Dependence()
    effect = effect_of_units(data, units, fits.of_all(), sizes)
    return Dependence(lambda: units, Order.NONE, min(copies, effect), effect)


def read_groups(groups: np.ndarray, sizes_tree: bool) -> Ints:
    """Return the user's groups as codes from 0."""
    codes = factorize(groups)[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    if sizes_tree and not codes.any():
        raise ValueError("groups has one distinct value, but sizing the tree needs two or more.")
    return codes


class _Residuals:
    """Those of plain regressions, each fitted only if it is needed, and only once."""

    def __init__(self, data: TrainingSet, fit: Callable[[Bools], Floats]) -> None:
        self._n_levels = data.encoding.n_levels
        self._fit = fit
        self._found: dict[bytes, Floats] = {}

    def of_all(self) -> Floats:
        return self._of_features(math.inf)

    def without_levels_of(self, groups: Units) -> Floats:
        """A term for each group would absorb what its rows share, which a new group lacks."""
        return self._of_features(max(groups.n_units / 2, 3))

    def _of_features(self, too_many_levels: float) -> Floats:
        used = self._n_levels < too_many_levels
        if used.tobytes() not in self._found:
            self._found[used.tobytes()] = self._fit(used)
        return self._found[used.tobytes()]

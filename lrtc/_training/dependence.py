"""Finds how rows depend on each other, so that folds and evidence can respect it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._config import method
from .._data.tables import factorize
from .._typing import Bools, Floats, Ints
from .chance import Agreement, Units
from .design_effect import belief_in_own_levels, correlation_within
from .numbering import are_mixed
from .order import Order, find_order
from .training_set import TrainingSet


class Dependence(NamedTuple):
    units: Units | None = None  # the rows that stay in one fold
    order: Order = Order.NONE
    copies: float = 1.0  # how many rows repeat one observation
    redundancy: float = 1.0  # how many hold one row's worth of evidence, copies included


def find_dependence(
    data: TrainingSet,
    sizes: Floats | None,
    groups: Ints | None,
    residuals: Callable[[Bools], Floats],
    searches: bool,
    is_series: bool,
) -> Dependence:
    """``sizes`` is how many rows each stands for. Without ``searches``, only copies are sought,
    and order too if the user has said that the table ``is_series``.

    ``residuals`` are those of a plain regression on some features.
    """
    agreement = Agreement(data, sizes)
    measure = _Measure(data, sizes, agreement.total, residuals)
    units, copies, order = None, 1.0, Order.NONE
    if found := agreement.copies():
        units, copies = measure.of_copies(*found)
    redundancy = copies
    if groups is not None:
        units = Units(groups, 1.0)
        redundancy = max(redundancy, measure.of_units(units))
    elif searches or is_series:
        if searches and (keyed := agreement.keyed()) and (keyed := measure.confirmed(keyed)):
            effect = measure.of_units(keyed)
            units, redundancy = (keyed, effect) if effect > redundancy else (units, redundancy)
        changing = _changing_rows(data.rows, agreement.hashes)
        if order := find_order(data, changing, measure.residuals):
            runs = data.rows // math.isqrt(len(data.rows))
            redundancy = max(redundancy, measure.of_units(Units(runs, 1.0)))
    return Dependence(units, order, copies, redundancy)


def _changing_rows(rows: Ints, hashes: np.ndarray) -> Ints:
    """Those that differ from the one before."""
    repeats = (hashes[1:] == hashes[:-1]).nonzero()[0]
    return np.delete(rows, repeats + 1) if len(repeats) else rows


def read_groups(groups: np.ndarray, for_folds: bool) -> Ints:
    codes = factorize(groups)[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    if for_folds and not codes.any():
        raise ValueError("groups has one distinct value, but cross-validation needs two or more.")
    return codes


class _Measure:
    """Kish's design effect: 1 + (rows per unit - 1) times the correlation within a unit."""

    def __init__(
        self,
        data: TrainingSet,
        sizes: Floats | None,
        total: float,
        residuals: Callable[[Bools], Floats],
    ) -> None:
        self.data, self.sizes, self.total, self._fit = data, sizes, total, residuals
        self._residuals: dict[bytes, Floats] = {}

    def of_copies(self, sure: Units, suspicion: float) -> tuple[Units | None, float]:
        y, units = self.data.targets.values, sure
        suspected = suspicion > sure.belief and self.confirmed(sure._replace(belief=suspicion))
        if suspected and suspected.belief > sure.belief:
            units = suspected
        if not units.belief:
            return None, 1.0
        are_exact = not are_mixed(units.of_row, y).any()
        return units, 1 + self._mates(units) if are_exact else self.of_units(units)

    def of_units(self, units: Units) -> float:
        mates = self._mates(units)
        if mates < method.NEGLIGIBLE_MATES:
            return 1.0
        residuals = self._residuals_for(units)
        return 1 + mates * correlation_within(self.data, units.of_row, residuals, self.sizes)

    def confirmed(self, units: Units) -> Units | None:
        """Units on a key, as far as each has something of its own."""
        own = belief_in_own_levels(self.data, units, self._residuals_for(units), self.sizes)
        belief = units.belief * own
        return units._replace(belief=belief) if belief else None

    def residuals(self, most_levels: float = math.inf) -> Floats:
        used = self.data.encoding.n_levels < most_levels
        if used.tobytes() not in self._residuals:
            self._residuals[used.tobytes()] = self._fit(used)
        return self._residuals[used.tobytes()]

    def _residuals_for(self, units: Units) -> Floats:
        """A term per unit would absorb what its rows share."""
        return self.residuals(max((units.of_row.max() + 1) / 2, 3))

    def _mates(self, units: Units) -> float:
        return units.belief * max(self.total / float(units.of_row.max() + 1) - 1, 0)

"""Finds how rows depend on each other, so that folds and evidence can respect it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ._chance import Agreement, Units, follow_first
from ._design_effect import belief_in_own_levels, correlation_within, root_residuals
from ._order import Order, find_order
from ._tables import factorize
from ._training import TrainingSet
from ._typing import Floats, Ints

# Evidence that is overstated by less than this is not worth a regression to measure.
_NEGLIGIBLE = 0.1


class Dependence(NamedTuple):
    units: Units | None = None  # the rows that stay in one fold
    order: Order = Order.NONE
    copies: float = 1.0  # how many rows repeat one observation
    redundancy: float = 1.0  # how many hold one row's worth of evidence, copies included


def find_dependence(
    data: TrainingSet, sizes: Floats | None, groups: Ints | None, searches: bool
) -> Dependence:
    """``sizes`` is how many rows each stands for. Without ``searches``, only copies are sought."""
    agreement = Agreement(data, sizes)
    measure = _Measure(data, sizes, agreement.total)
    units, copies, order = None, 1.0, Order.NONE
    if found := agreement.copies():
        units, copies = measure.of_copies(*found)
    redundancy = copies
    if groups is not None:
        units = Units(groups, 1.0)
        redundancy = max(redundancy, measure.of_units(units))
    elif searches:
        if (keyed := agreement.keyed()) and (keyed := measure.confirmed(keyed)):
            effect = measure.of_units(keyed)
            units, redundancy = (keyed, effect) if effect > redundancy else (units, redundancy)
        hashes = agreement.hashes
        changing = data.rows[np.concatenate([[True], hashes[1:] != hashes[:-1]])]
        if order := find_order(data, changing, measure.residuals):
            runs = data.rows // math.isqrt(len(hashes))
            redundancy = max(redundancy, measure.of_units(Units(runs, 1.0)))
    return Dependence(units, order, copies, redundancy)


def read_groups(groups: np.ndarray) -> Ints:
    codes = factorize(groups)[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    return codes


class _Measure:
    """Kish's design effect: 1 + (rows per unit - 1) times the correlation within a unit."""

    def __init__(self, data: TrainingSet, sizes: Floats | None, total: float) -> None:
        self.data, self.sizes, self.total = data, sizes, total
        self._residuals: dict[bytes, Floats] = {}

    def of_copies(self, sure: Units, suspicion: float) -> tuple[Units | None, float]:
        y, units = self.data.targets.values, sure
        suspected = suspicion > sure.belief and self.confirmed(sure._replace(belief=suspicion))
        if suspected and suspected.belief > sure.belief:
            units = suspected
        if not units.belief:
            return None, 1.0
        are_exact = (y == follow_first(y, units.of_row)).all()
        return units, 1 + self._mates(units) if are_exact else self.of_units(units)

    def of_units(self, units: Units) -> float:
        mates = self._mates(units)
        if mates < _NEGLIGIBLE:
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
            self._residuals[used.tobytes()] = root_residuals(self.data, used)
        return self._residuals[used.tobytes()]

    def _residuals_for(self, units: Units) -> Floats:
        """A term per unit would absorb what its rows share."""
        return self.residuals(max((units.of_row.max() + 1) / 2, 3))

    def _mates(self, units: Units) -> float:
        return units.belief * max(self.total / float(units.of_row.max() + 1) - 1, 0)

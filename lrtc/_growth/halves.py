"""Draws half-samples of a training table, and fits each with the settings of the whole.

``resample`` uses this. The table is read once, so all fits share its encoding. A bootstrap would
not do: the fit takes repeated rows for evidence, and so finds splits that are not there.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._config import method
from .._config.settings import FitSettings
from .._data.weighing import Weighing
from .._training.dependence import Dependence, read_groups
from .._training.units import RowUnits
from .._typing import Floats, Ints
from .fitting import Fitted, RuleOf, fit_rows, read_table

_ATTEMPTS = 100


class Half(NamedTuple):
    """Some rows of the training set, and the share of its weight that each brings."""

    rows: Ints
    shares: Floats | None = None  # None for all of it


class HalfSamples:
    """Divides one table in two at random, again and again.

    Rows that belong together stay together: the user's groups, the copies or units that the fit
    finds, or runs of neighbours that are alike. The counts of a frequency table are divided, as its
    repeated rows would be. ``table`` is X, y, the weights and the groups.
    """

    def __init__(self, settings: FitSettings, classify: bool, rule_of: RuleOf, *table: Any) -> None:
        self.given, self._dependence, settings = read_table(settings, classify, *table)
        if settings.size.splits is not None and not hasattr(settings.size.splits, "split"):
            settings = replace(
                settings, size=replace(settings.size, splits=[*settings.size.splits])
            )
        leaves = replace(settings.leaves, drop_factor=method.HALF_DROP)
        self._settings = replace(settings, leaves=leaves, verbose=0, price_factor=method.HALF_PRICE)
        self._rule_of = rule_of
        self.data = self.given.data
        self.positions = np.arange(len(self.given.y))[self.given.kept]  # in the user's table
        self._units, self._seed = self._dependence.units, self.data.seed
        self._unit_of_row = self._kept_together()
        self._pieces = None if self._unit_of_row is not None else self._divisible_counts()

    @property
    def n_units(self) -> int:
        """The number of independent parts that are dealt to the halves."""
        if self._unit_of_row is not None:
            return int(self._unit_of_row.max()) + 1
        return self.data.cells.n_rows if self._pieces is None else int(self._pieces.sum())

    def _kept_together(self) -> Ints | None:
        """Return a code for each row that is equal for rows which stay together, or None."""
        given, n_rows = self.given, self.data.cells.n_rows
        if given.groups is not None:
            return read_groups(given.groups[given.kept], needs_two=False)
        # Rows that are equal by chance are independent, though a fit keeps them in one fold.
        codes = self._units.of_row if self._units and self._dependence.redundancy > 1 else None
        if not self._dependence.order:
            return codes
        codes = np.arange(n_rows) if codes is None else codes.astype(np.int64)
        return np.unique(codes * method.HALVED_RUNS // (codes.max() + 1), return_inverse=True)[1]

    def _divisible_counts(self) -> Ints | None:
        """Return into how many pieces each row's weight may be cut, or None for one."""
        weighing = self.given.weighing
        if weighing and self._settings.weight_kind == "count":
            return np.maximum(weighing.given.round(), 1).astype(np.int64)
        return weighing.pieces if weighing else None

    def pair(self, index: int) -> tuple[Half, Half]:
        """Return two halves that make up the table. They depend only on the seed and ``index``.

        They are not stratified, or the overall rate would seem to be known exactly. A division is
        drawn again only if it leaves a half with nothing to learn.
        """
        rng = np.random.default_rng([self._seed, index])
        for _ in range(_ATTEMPTS):
            halves = self._divided(rng)
            if all(map(self._can_fit, halves)):
                return halves
        raise ValueError(
            "The rows cannot be parted into halves that each have two classes, or an event. "
            "resample needs more rows, or more groups, with the rare outcome."
        )

    def _divided(self, rng: np.random.Generator) -> tuple[Half, Half]:
        if (pieces := self._pieces) is not None:
            shares = rng.binomial(pieces, 0.5) / pieces
            first, second = (Half(np.flatnonzero(x), x[x > 0]) for x in (shares, 1 - shares))
            return first, second
        is_first = rng.permutation(self.n_units) % 2 == 0
        is_first = is_first if self._unit_of_row is None else is_first[self._unit_of_row]
        return Half(np.flatnonzero(is_first)), Half(np.flatnonzero(~is_first))

    def _can_fit(self, half: Half) -> bool:
        targets = self.data.targets
        values = targets.values[half.rows]
        if not len(values):
            return False
        return bool(np.ptp(values) if targets.n_classes else values.any() or not targets.exposures)

    def fit(self, half: Half) -> Fitted:
        """Fit a half. How its rows depend on each other is taken from the whole table."""
        kept = np.zeros(len(self.given.y), dtype=bool)
        kept[self.positions[half.rows]] = True
        given = self.given._replace(
            data=self.data.subset(*half), weighing=_part_of(self.given.weighing, half), kept=kept
        )
        return fit_rows(self._settings, given, self._dependence_of(half), self._rule_of)

    def _dependence_of(self, half: Half) -> Dependence:
        def find_units() -> RowUnits | None:
            if self._units is None:
                return None
            return RowUnits(read_groups(self._units.of_row[half.rows], needs_two=False))

        return self._dependence._replace(find_units=find_units)


def _part_of(weighing: Weighing | None, half: Half) -> Weighing | None:
    if weighing is None:
        return None
    shares = 1.0 if half.shares is None else half.shares
    return weighing._replace(given=weighing.given[half.rows] * shares)

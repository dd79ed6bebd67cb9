"""What one fit reads: the encoded rows, and a seeded source of chance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._config import method, tuning
from .._config.limits import MAX_ROWS
from .._config.params import is_whole, select_features
from .._data.encoding import Encoding
from .._native.runtime import Cells
from .._typing import Bools, Floats, Ints
from .dataset import Targets, are_drawn, column_extremes, drawn_rows, far_values, weights_of_values
from .family import Family
from .quantiles import SortedSample, quantiles, sort_columns, with_true_ends

_EITHER_SIDE_OF_HALF = np.array([0.5, 0.5 + 1e-11])


@dataclass(eq=False)
class TrainingSet:
    cells: Cells
    encoding: Encoding
    targets: Targets
    family: Family
    has_gaps: Bools  # by feature
    random_state: Any
    scale: float = 1.0  # what the user's weights, or ones, have been divided by
    overlap: float = 1.0  # the part of that which is for units and order, and not for copies
    row_weight: float = 1.0  # what one row of a leaf minimum weighs
    weighs_means: bool = False  # a row's count may be of the rows whose mean its target is
    given_codes: Mapping[int, Floats] = field(default_factory=dict)  # the user's special values
    no_codes: frozenset[tuple[int, float]] = frozenset()  # far values that are quantities

    def reweighted(self, weights: Floats, **changes: Any) -> TrainingSet:
        old = self.targets
        targets = Targets(old.values, old.n_classes, weights, old.class_weights)
        return replace(self, targets=targets, **changes)

    def discounted(self, scale: float, overlap: float, row_weight: float) -> TrainingSet:
        """The same rows, each counting for less."""
        weights = self.targets.weights
        weights = (np.ones(self.cells.n_rows) if weights is None else weights) / scale
        new = self.reweighted(weights, scale=scale, overlap=overlap, row_weight=row_weight)
        # What does not depend on the weights' scale is kept.
        kept = vars(self).keys() & {"seed", "extremes", "sorted_sample"}
        vars(new).update({name: vars(self)[name] for name in kept})
        return new

    def counting_rows(self, scale: float) -> TrainingSet:
        """As in scikit-learn, minimums count rows. The user's weights are ``scale`` times these."""
        old = self.targets
        targets = Targets(old.values, old.n_classes, old.weights, old.class_weights, True)
        return replace(self, targets=targets, scale=scale)

    def parts_of(self, rows: Ints, shares: Floats) -> TrainingSet:
        """A row for each of ``rows``, with that share of its weight."""
        old = self.targets
        weights = shares * (1 if old.weights is None else old.weights[rows])
        targets = Targets(old.values[rows], old.n_classes, weights, old.class_weights)
        new = replace(self, cells=Cells(self.cells.matrix[rows]), targets=targets)
        vars(new)["seed"] = self.seed
        return new

    def penalty(self, alpha: float) -> float:
        """A numeric ``alpha`` weighs against the user's own weights, as in scikit-learn."""
        return alpha / self.scale if self.targets.counts_rows else alpha

    def sketch(self, rows: Ints, size: int = tuning.SKETCH_ROWS) -> Ints:
        """A sample that is large enough to hold some of a rare class."""
        rate = size / len(rows)
        if rate < 1 and self.targets.n_classes > 1:
            totals = self.totals if rows is self.rows else self.targets.totals(rows)
            n_rare = len(rows) * (1 - self.family.shares(totals).max())
            rate = max(rate, tuning.SKETCH_MINORITY / (n_rare + 1))
        return rows if rate >= 1 else self.sample(rows, rate)

    def column(self, feature: int, rows: Ints) -> Floats:
        if self.cells.is_sparse:
            return self.cells.matrix[:, [feature]].toarray()[rows, 0]
        return self.cells.matrix[rows, feature]

    def select(self, selection: Any, parameter: str) -> Bools:
        """The mask of the features in a parameter's list."""
        return select_features(selection, self.encoding.names, self.encoding.n_features, parameter)

    @property
    def is_large(self) -> bool:
        """Whether samples and single precision save enough to be worth their slight inexactness."""
        return self.cells.n_rows * (self.cells.n_columns + 8) >= tuning.LARGE_CELLS

    @cached_property
    def rows(self) -> Ints:
        return np.arange(self.cells.n_rows, dtype=np.int32)

    @cached_property
    def extremes(self) -> Floats:
        """The least and the greatest number of each column of a dense table, as two rows."""
        return column_extremes(self.cells)

    @cached_property
    def sorted_sample(self) -> SortedSample:
        """The numeric columns of up to 5,000 rows, with the table's own extremes at their ends.

        It has no columns if the table is sparse. The codes that the user gave count as missing.
        """
        numeric = ((self.encoding.n_levels < 0) & (not self.cells.is_sparse)).nonzero()[0]
        weights, codes = self.targets.weights, self.given_codes
        sample = sort_columns(self.cells, weights, numeric, tuning.SORTED_ROWS, codes)
        has_ends = self.cells.n_rows <= tuning.SORTED_ROWS or not len(numeric)
        return sample if has_ends else with_true_ends(sample, self.extremes)

    @cached_property
    def far_codes(self) -> dict[int, Floats]:
        """By feature, the values that several rows share far from all others, such as -999."""
        found = far_values(self.sorted_sample.values)
        if not found:
            return {}
        places, values = map(np.array, zip(*found, strict=True))
        features = self.sorted_sample.features[places].astype(np.int32)
        weights = weights_of_values(self.cells, self.targets.weights, features, values)
        is_code = weights > method.FEWEST_ROWS_OF_A_CODE
        codes: dict[int, set[float]] = {}
        for feature, value in zip(features[is_code].tolist(), values[is_code], strict=True):
            if (feature, value) not in self.no_codes:
                codes.setdefault(feature, set()).add(value)
        return {feature: np.array(sorted(each)) for feature, each in codes.items()}

    def codes(self, with_found: bool) -> dict[int, Floats]:
        """By ascending feature, the user's special values, and perhaps the far ones too."""
        codes = dict(self.far_codes) if with_found else {}
        for feature, given in self.given_codes.items():
            codes[feature] = np.union1d(given, codes.get(feature, given))
        return dict(sorted(codes.items()))

    def quantiles(
        self, features: Ints, shares: Floats, codes: Mapping[int, Floats], max_rows: int = MAX_ROWS
    ) -> Floats:
        """Of the values that are neither missing nor ``codes``, as (n_shares, n_features)."""
        return quantiles(self.cells, self.targets.weights, features, shares, max_rows, codes)

    def medians(self, features: Ints, codes: Mapping[int, Floats]) -> Floats:
        """Of the same values. Of very many rows a sample is read, unless it has none."""
        n_rows, most = self.cells.n_rows, tuning.ROWS_FOR_KNOTS
        if n_rows <= tuning.SORTED_ROWS and not self.cells.is_sparse:
            sides = self.sampled_quantiles(features, _EITHER_SIDE_OF_HALF, codes)
        else:
            sides = self.quantiles(features, _EITHER_SIDE_OF_HALF, codes, most)
        if n_rows > most and (lacking := np.isnan(sides[0])).any():
            sides[:, lacking] = self.quantiles(features[lacking], _EITHER_SIDE_OF_HALF, codes)
        return sides[0] / 2 + sides[1] / 2

    def sampled_quantiles(
        self, features: Ints, shares: Floats, codes: Mapping[int, Floats]
    ) -> Floats:
        """As ``quantiles``, from the sorted sample."""
        sample = self.sorted_sample
        found = sample.quantiles(shares).take(sample.features.searchsorted(features), axis=1)
        if codes and (coded := [i for i, j in enumerate(features.tolist()) if j in codes]):
            found[:, coded] = self.quantiles(features[coded], shares, codes, tuning.SORTED_ROWS)
        return found

    @cached_property
    def total_weight(self) -> float:
        weights = self.targets.weights
        return float(self.cells.n_rows if weights is None else weights.sum())

    @cached_property
    def totals(self) -> Floats:
        return self.targets.totals(self.rows)

    @cached_property
    def is_minority(self) -> Bools:
        """The rows outside the largest class; for regression, all."""
        if self.targets.n_classes < 2:
            return np.ones(self.cells.n_rows, dtype=bool)
        return self.targets.values != float(self.family.shares(self.totals).argmax())

    @cached_property
    def loss_weight(self) -> float:
        """The total weight with class weights, which a gain is measured against."""
        costs = self.targets.class_weights
        return self.total_weight if costs is None else float(self.totals @ costs)

    def minimum_weight(self, value: float, trivial: int = 1) -> float:
        """A minimum that is given as a count or as a fraction. A ``trivial`` count allows all."""
        if not is_whole(value):
            return value * self.total_weight
        if value == trivial and self.scale != 1 and not self.targets.counts_rows:
            return value / self.scale
        return (
            max(value / self.overlap, min(value, method.FEWEST_INDEPENDENT_ROWS)) * self.row_weight
        )

    @cached_property
    def seed(self) -> int:
        return drawn_seed(self.random_state)

    def draw(self, rows: Ints, rate: float | Floats) -> Bools:
        """Which rows fall in a sample at this rate. A row's luck is fixed, so threads agree."""
        return are_drawn(rows, np.array(rate, np.float64, ndmin=1), self.seed)

    def sample(self, rows: Ints, rate: float | Floats) -> Ints:
        """The rows that ``draw`` picks at one rate, or at a rate for each class."""
        rates = np.array(rate, np.float64, ndmin=1)
        return drawn_rows(rows, rates, self.targets.values, self.seed)


def drawn_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    # None follows NumPy's global state, as in scikit-learn.
    return int(np.random.randint(2**31) if random_state is None else random_state)  # noqa: NPY002

"""The encoded rows of one fit, and what is computed from them once.

``arguments`` makes the ``TrainingSet``, and every later step of a fit reads it. It also draws all
samples, from one seed.
"""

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
from .._model.scorer import Output
from .._model.tree import Tree
from .._native.runtime import Cells
from .._typing import Bools, Floats, Ints
from .dataset import Targets, are_drawn, column_extremes, drawn_rows, far_values, weights_of_values
from .family import TrainingFamily
from .quantiles import SortedSample, sort_columns, with_true_ends

_EITHER_SIDE_OF_HALF = np.array([0.5, 0.5 + 1e-11])


@dataclass(eq=False)
class TrainingSet:
    """The encoded table, its target and weights, and cached facts about them.

    It is never changed: methods such as ``reweighted`` return a new set that shares the cells. A
    *gap* is a missing number. A *code* is a number such as -999, which is no amount and gets an
    indicator.
    """

    cells: Cells
    encoding: Encoding
    targets: Targets
    family: TrainingFamily
    has_gaps: Bools  # by feature
    random_state: Any
    scale: float = 1.0  # what the user's weights, or ones, have been divided by
    overlap: float = 1.0  # the factor of ``scale`` that is due to units and order, not copies
    row_weight: float = 1.0  # what one row of a leaf minimum weighs
    weighs_means: bool = False  # whether a target may be the mean of as many rows as its weight
    given_codes: Mapping[int, Floats] = field(default_factory=dict)  # the user's special values
    not_codes: frozenset[tuple[int, float]] = frozenset()  # (feature, far value) that is an amount

    def reweighted(self, weights: Floats, **changes: Any) -> TrainingSet:
        """Return the same rows with other weights, and with ``changes`` to any other fields."""
        targets = self.targets.reweighted(weights, self.targets.class_weights)
        return replace(self, targets=targets, **changes)

    def discounted(self, scale: float, overlap: float, row_weight: float) -> TrainingSet:
        """Return the same rows with their weights divided by ``scale``, to allow for dependence."""
        weights = self.weights_of(self.rows) / scale
        new = self.reweighted(weights, scale=scale, overlap=overlap, row_weight=row_weight)
        # What does not depend on the weights' scale is kept.
        kept = vars(self).keys() & {"seed", "extremes", "sorted_sample"}
        vars(new).update({name: vars(self)[name] for name in kept})
        return new

    def counting_rows(self, scale: float) -> TrainingSet:
        """Return the same rows, with minimums that count rows and not weight, as in scikit-learn.

        The user's weights are ``scale`` times those of this set.
        """
        targets = self.targets.reweighted(self.targets.weights, self.targets.class_weights, True)
        return replace(self, targets=targets, scale=scale)

    def subset(self, rows: Ints, shares: Floats | None) -> TrainingSet:
        """Return a set of these ``rows``, which may repeat, each with that share of its weight.

        None stands for all of it.
        """
        targets = self.targets.take(rows)
        if shares is not None:
            weights = shares * self.weights_of(rows)
            targets = targets.reweighted(weights, targets.class_weights, targets.counts_rows)
        new = replace(self, cells=Cells(self.cells.matrix[rows]), targets=targets)
        vars(new)["seed"] = self.seed
        return new

    def penalty(self, alpha: float) -> float:
        """Return the ridge for a numeric ``alpha``.

        As in scikit-learn, ``alpha`` is relative to the user's own weights, and not to the scaled
        ones.
        """
        alpha /= self.family.penalty_unit
        return alpha / self.scale if self.targets.counts_rows else alpha

    def scores_of(self, tree: Tree, cells: Cells | None = None) -> Floats:
        """Return a tree's scores for these rows or for other ``cells``, as (n_rows, n_outputs).

        They are in the units of the fit, and without the offset of class weights.
        """
        cells, units = cells or self.cells, self.family.units
        scores = np.empty((cells.n_rows, len(tree.class_offset)))
        tree.predictor.run(Output.SCORES, cells, scores)
        scores -= tree.class_offset + units.origin
        scores /= units.unit
        return scores

    def sketch(self, rows: Ints, size: int = tuning.SKETCH_ROWS) -> Ints:
        """Return about ``size`` of the rows, or more if a rare class would have too few."""
        rate = size / len(rows)
        if rate < 1 and self.targets.n_classes > 1:
            totals = self.totals if rows is self.rows else self.targets.totals(rows)
            n_rare = len(rows) * (1 - self.family.shares(totals).max())
            rate = max(rate, tuning.SKETCH_MINORITY / (n_rare + 1))
        return rows if rate >= 1 else self.sample(rows, rate)

    def weights_of(self, rows: Ints) -> Floats:
        """Return the weights of some rows, which are ones if the fit has none."""
        weights = self.targets.weights
        return np.ones(len(rows)) if weights is None else weights[rows]

    def column(self, feature: int, rows: Ints) -> Floats:
        """Return the encoded values of one feature in some rows, as a dense vector."""
        if self.cells.is_sparse:
            return self.cells.matrix[:, [feature]].toarray()[rows, 0]
        return self.cells.matrix[rows, feature]

    def select(self, selection: Any, parameter: str) -> Bools:
        """Return the mask of the features that a parameter lists. No offset is a feature."""
        encoding = self.encoding
        mask = select_features(selection, encoding.names, encoding.n_features, parameter)
        for column in encoding.offsets.roles:
            mask[column] = False
        return mask

    @property
    def is_large(self) -> bool:
        """Whether samples and single precision save enough to be worth their slight inexactness."""
        n_features = self.cells.n_columns - len(self.encoding.offsets.roles)
        return self.cells.n_rows * (n_features + 8) >= tuning.LARGE_CELLS

    @cached_property
    def rows(self) -> Ints:
        """The indices of all rows."""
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
            if (feature, value) not in self.not_codes:
                codes.setdefault(feature, set()).add(value)
        return {feature: np.array(sorted(each)) for feature, each in codes.items()}

    def codes(self, with_found: bool) -> dict[int, Floats]:
        """Return the user's codes by ascending feature; if ``with_found``, also ``far_codes``."""
        codes = dict(self.far_codes) if with_found else {}
        for feature, given in self.given_codes.items():
            codes[feature] = np.union1d(given, codes.get(feature, given))
        return dict(sorted(codes.items()))

    def quantiles(
        self, features: Ints, shares: Floats, codes: Mapping[int, Floats], max_rows: int = MAX_ROWS
    ) -> Floats:
        """Return quantiles of the values that are neither missing nor ``codes``.

        The shape is (n_shares, n_features). At most ``max_rows`` evenly spaced rows are read.
        """
        # A few columns are sorted at a time, to bound the memory.
        width = max(tuning.CELLS_AT_ONCE // min(self.cells.n_rows, max_rows), 1)
        parts = []
        for first in range(0, len(features), width):
            block = features[first : first + width]
            sample = sort_columns(self.cells, self.targets.weights, block, max_rows, codes)
            parts.append(sample.quantiles(shares))
        return np.concatenate(parts, axis=1)

    def medians(self, features: Ints, codes: Mapping[int, Floats]) -> Floats:
        """Return each feature's median, without missing values and ``codes``.

        A tall table is sampled. A feature that has no value in the sample is then read in full.
        """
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
        """Return rough ``quantiles`` quickly, from the cached ``sorted_sample``."""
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
        """The sums of the target over all rows, as ``Targets.totals`` gives them."""
        return self.targets.totals(self.rows)

    @cached_property
    def is_minority(self) -> Bools:
        """The mask of the rows outside the largest class; for regression, of all rows."""
        if self.targets.n_classes < 2:
            return np.ones(self.cells.n_rows, dtype=bool)
        return self.targets.values != float(self.family.shares(self.totals).argmax())

    @cached_property
    def loss_weight(self) -> float:
        """The total weight with class weights, which a gain is measured against."""
        costs = self.targets.class_weights
        return self.total_weight if costs is None else float(self.totals @ costs)

    def minimum_weight(self, value: float, trivial: int = 1) -> float:
        """Return the weight that ``min_samples_leaf`` or ``min_samples_split`` stands for.

        ``value`` is a count or a fraction. The count ``trivial`` is the one that is meant to allow
        every split, and still does so after the weights have been discounted.
        """
        if not is_whole(value):
            return value * self.total_weight
        if value == trivial and self.scale != 1 and not self.targets.counts_rows:
            return value / self.scale
        n_rows = max(value / self.overlap, min(value, method.FEWEST_INDEPENDENT_ROWS))
        return n_rows * self.row_weight

    @cached_property
    def seed(self) -> int:
        return draw_seed(self.random_state)

    def draw(self, rows: Ints, rate: float | Floats) -> Bools:
        """Return a mask of the ``rows`` that fall in a sample at this rate, or at a rate for each.

        A row's random number depends only on its index and the seed, so all threads agree.
        """
        return are_drawn(rows, np.array(rate, np.float64, ndmin=1), self.seed)

    def sample(self, rows: Ints, rate: float | Floats) -> Ints:
        """Return the rows that ``draw`` picks at one rate, or at a rate for each stratum."""
        return drawn_rows(rows, np.array(rate, np.float64, ndmin=1), self._strata, self.seed)

    @cached_property
    def _strata(self) -> Floats:
        """Each row's class, or for rates whether it has an event."""
        values = self.targets.values
        return (values > 0).astype(np.float64) if self.family.stored.tweedie_power else values


def draw_seed(random_state: Any) -> int:
    """Return an integer seed for any ``random_state``."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    # None follows NumPy's global state, as in scikit-learn.
    return int(np.random.randint(2**31) if random_state is None else random_state)  # noqa: NPY002

"""Decides which features and which rows the search for a split reads.

The joint model and the split rules both use this. The search itself is the compiled
``best_splits``.
"""

from __future__ import annotations

import copy
from typing import TypeVar

import numpy as np
from scipy import sparse

from .._config import method, tuning
from .._config.settings import GrowthSettings
from .._splitter import SortedColumns
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

Space = TypeVar("Space", bound="SplitSpace")


class SplitSpace:
    """The splits that the user allows.

    ``features`` lists the features to search, and ``used`` is their mask. ``min_leaf`` is the least
    weight of a leaf, and ``least_to_split`` that of a node to be split. With ``screens``, features
    whose many levels are only noise are left out.
    """

    def __init__(self, data: TrainingSet, growth: GrowthSettings, screens: bool) -> None:
        self.data, self.criterion = data, growth.criterion
        self.min_leaf, self.min_gain = data.minimum_weight(growth.min_leaf), growth.min_gain
        least = max(data.minimum_weight(growth.min_split, trivial=2), 2 * self.min_leaf)
        self.least_to_split = least * (1 - 1e-12)
        self.used = data.select(growth.features, "split_features") & (data.encoding.n_levels != 0)
        if screens:
            # CART's rules would spend their splits on such a column, for pruning to remove.
            for feature in (self.used & (data.encoding.n_levels > 0)).nonzero()[0].tolist():
                self.used[feature] = not _is_noise(data, feature)
        self.features: Ints = self.used.nonzero()[0].astype(np.int32)

    def only_on(self: Space, feature: int) -> Space:
        """Return a copy that searches one feature, whatever ``split_features`` allows."""
        space = copy.copy(self)
        space.used = np.arange(len(self.used)) == feature
        space.features = np.array([feature], np.int32)
        return space

    def sort(self, rows: Ints) -> SortedColumns:
        """Return these rows, sorted by each feature that is to be searched."""
        features = self.features
        if self.data.cells.is_sparse:
            features = _promising_features(self.data, rows, features)
        return SortedColumns(self.data.cells, rows, features, self.data.encoding.n_levels)

    def can_inherit(self, columns: SortedColumns) -> bool:
        """Return whether children can reuse these columns.

        They cannot in a wide sparse table, where each node chooses its own features.
        """
        return len(columns.features) == len(self.features)


def _promising_features(data: TrainingSet, rows: Ints, features: Ints) -> Ints:
    """Return the features of a wide sparse table whose "zero or not" splits the rows best."""
    n_kept = max(tuning.CELLS_SEARCHED // len(rows), tuning.FEWEST_FEATURES)
    if len(features) <= n_kept:
        return features
    table = data.cells.matrix[rows]
    table.data = (table.data != 0).astype(np.float64)
    weights = data.weights_of(rows)
    responses = data.family.responses(data.targets.take(rows))
    sums = (responses.T @ table).toarray()
    size, total = weights @ table, weights.sum()
    excess = sums - responses.sum(axis=0)[:, None] * (size / total)
    # A feature with no zeros can only be judged by a search.
    score = np.where(size < total, (excess**2).sum(axis=0) / (size * (total - size) + 1), np.inf)
    return np.sort(features[np.argsort(-score[features], kind="stable")[:n_kept]])


def _is_noise(data: TrainingSet, feature: int) -> bool:
    """Return whether a feature has many levels that fail a chi-square test against the target."""
    n_levels = int(data.encoding.n_levels[feature])
    if n_levels < method.NOISE_LEVELS:
        return False
    y, weights = data.targets.values, data.weights_of(data.rows)
    codes = data.cells.matrix[:, feature].astype(np.intp)
    sizes, responses = np.bincount(codes, weights), data.family.responses(data.targets)
    members = sparse.csr_array((np.ones(len(y)), (codes, np.arange(len(y)))))
    chi_square = data.family.chi_square((members @ responses).tocoo(), sizes, data.totals)
    dof = (n_levels - 1) * max(responses.shape[1] - 1, 1)
    return bool(chi_square < dof + method.NOISE_ERRORS * np.sqrt(2 * dof))


def sample_rows(data: TrainingSet, rows: Ints) -> tuple[Ints, Floats | None]:
    """Return the rows of a node to search, and each stratum's factor on their weights.

    A small node gets ``rows`` itself back. In a sample, rare classes or rare events are kept whole.
    The factors, called the *boost*, restore their shares. They are scaled so that the sample claims
    as much evidence as it holds, and are None if all rows were drawn at one rate.
    """
    n_rows = len(rows)
    size = max(tuning.SAMPLE_ROWS, n_rows // tuning.ROWS_PER_SAMPLED_ROW)
    size = min(size, tuning.MOST_SAMPLE_ROWS)
    if n_rows <= 1.25 * size or not data.is_large:
        return rows, None
    shares = data.family.sampled_shares(data.targets.totals(rows))
    if np.count_nonzero(shares) == 1:
        return data.sample(rows, size / n_rows), None
    rate = np.minimum(_quota(shares, size / n_rows) / np.maximum(shares, 1e-300), 1)
    # Wherever its rows are drawn at this rate, a class's residuals are 1 / rate times as noisy.
    variance = shares * (1 - shares) ** 2
    boost = variance.sum() / (variance / rate).sum() / rate
    return data.sample(rows, rate), boost


def sampled_leaf_minimum(min_leaf: float, share: float) -> float:
    """Return the least weight of a leaf in a sample that holds ``share`` of a node's weight."""
    return max(min_leaf * share, min(min_leaf, tuning.FEWEST_SAMPLED))


def _quota(shares: Floats, budget: float) -> float:
    """Return the cap on each class's share at which the capped shares sum to ``budget``."""
    for n_left, share in zip(range(len(shares), 0, -1), sorted(shares.tolist()), strict=True):
        if share * n_left >= budget:
            break
        budget -= share
    return budget / n_left

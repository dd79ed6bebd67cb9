"""The sample of a large node on which splits are compared."""

from __future__ import annotations

import numpy as np

from .._config import tuning
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints


def sample_rows(data: TrainingSet, rows: Ints) -> tuple[Ints, Floats | None]:
    """The rows to search, and each class's factor on their weights.

    Rare classes are kept whole. The factors restore the class shares, and are scaled so that
    the sample claims as much evidence as it holds.
    """
    n_rows = len(rows)
    size = min(
        max(tuning.SAMPLE_ROWS, n_rows // tuning.ROWS_PER_SAMPLED_ROW), tuning.MOST_SAMPLE_ROWS
    )
    if n_rows <= 1.25 * size or not data.is_large:
        return rows, None
    shares = data.family.shares(data.targets.totals(rows))
    if np.count_nonzero(shares) == 1:
        return data.sample(rows, size / n_rows), None
    rate = np.minimum(_quota(shares, size / n_rows) / np.maximum(shares, 1e-300), 1)
    # Wherever its rows are drawn at this rate, a class's residuals are 1 / rate times as noisy.
    variance = shares * (1 - shares) ** 2
    boost = variance.sum() / (variance / rate).sum() / rate
    return data.sample(rows, rate), boost


def sampled_leaf_minimum(min_leaf: float, share: float) -> float:
    """The least weight of a leaf in a sample that holds ``share`` of a node's weight."""
    return max(min_leaf * share, min(min_leaf, tuning.FEWEST_SAMPLED))


def _quota(shares: Floats, budget: float) -> float:
    """The cap on each class's share at which the capped shares sum to the budget."""
    for n_left, share in zip(range(len(shares), 0, -1), sorted(shares.tolist()), strict=True):
        if share * n_left >= budget:
            break
        budget -= share
    return budget / n_left

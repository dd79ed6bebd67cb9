"""The sample of a large node on which splits are compared."""

from __future__ import annotations

import numpy as np

from .._config import tuning
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints
from .node import Node


def sample_rows(data: TrainingSet, node: Node) -> tuple[Ints, Floats | None]:
    """The rows to search, and each class's factor on their weights.

    Rare classes are kept whole. The factors restore the class shares, and are scaled so that
    the sample claims as much evidence as it holds.
    """
    n_rows = len(node.rows)
    size = min(
        max(tuning.SAMPLE_ROWS, n_rows // tuning.ROWS_PER_SAMPLED_ROW), tuning.MOST_SAMPLE_ROWS
    )
    if n_rows <= 1.25 * size or not data.is_large:
        return node.rows, None
    shares = data.family.shares(node.totals)
    if len(shares) == 1:
        return data.sample(node.rows, size / n_rows), None
    rate = np.minimum(_quota(shares, size / n_rows) / np.maximum(shares, 1e-300), 1)
    # Wherever its rows are drawn at this rate, a class's residuals are 1 / rate times as noisy.
    variance = shares * (1 - shares) ** 2
    boost = variance.sum() / (variance / rate).sum() / rate
    return data.sample(node.rows, rate), boost


def _quota(shares: Floats, budget: float) -> float:
    """The cap on each class's share at which the capped shares sum to the budget."""
    for n_left, share in zip(range(len(shares), 0, -1), sorted(shares.tolist()), strict=True):
        if share * n_left >= budget:
            break
        budget -= share
    return budget / n_left

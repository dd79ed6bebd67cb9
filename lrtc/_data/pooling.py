"""Combines the means and standard deviations of two parts of a table, such as partitions."""

from __future__ import annotations

from typing import Any

import numpy as np


def pooled(share: Any, first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    """Return the (mean, standard deviation) of two sets of rows together, given those of each.

    ``share`` is the second set's fraction of the total weight.
    """
    distance = second[0] - first[0]
    within = np.hypot(np.sqrt(1 - share) * first[1], np.sqrt(share) * second[1])
    return first[0] + share * distance, np.hypot(within, np.sqrt(share * (1 - share)) * distance)

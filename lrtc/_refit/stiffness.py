"""How firmly a refit holds to the old coefficients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .._config import method
from .._typing import Bools, Floats


def likeliest_ridges(
    evidence: Callable[[Floats], float], ridge: Floats, groups: Sequence[Bools], most: float
) -> Floats:
    """A ridge is the inverse variance of the drift, and the gradient shows how much there was.

    ``evidence`` gives twice the log of the marginal likelihood of some ridges. Each of the
    ``groups`` starts at the ``most``, and is loosened in its turn, at most to ``ridge``, if that
    clearly rises. So a small sample of the old population moves little, and one that has drifted
    moves freely.
    """
    tried = [(group, _factors(most / ridge[group].min())) for group in groups if group.any()]
    best = ridge.copy()
    for group, factors in tried:
        best[group] *= factors[0]
    for group, factors in tried:
        highest = evidence(best)
        needed = highest + 2  # Akaike's charge, for the variance that is estimated
        for factor in factors[1:]:
            looser = np.where(group, factor * ridge, best)
            if not (found := evidence(looser)) > highest:
                break
            highest = found
            if found > needed:
                best = looser
    return best


def _factors(most: float) -> list[float]:
    """From ``most`` down to 1."""
    factors = [max(most, 1.0)]
    while factors[-1] > 1:
        factors.append(max(factors[-1] / method.STIFFNESS_STEP, 1.0))
    return factors

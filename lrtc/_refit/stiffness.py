"""How firmly a refit holds to the old coefficients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._config import method
from .._typing import Bools, Floats
from .loss import Point
from .programme import factorised


def likeliest_ridges(
    start: Point, n_noisy: float, ridge: Floats, groups: Sequence[Bools]
) -> Floats:
    """A ridge is the inverse variance of the drift, and the gradient shows how much there was.

    Each of the ``groups`` starts as stiff as allowed, and is loosened in its turn, at most to
    ``ridge``, if the marginal likelihood clearly rises. So a small sample of the old population
    moves little, and one that has drifted moves freely.
    """
    assert start.hessian is not None
    noise = start.noise(n_noisy)
    most = method.MOST_STIFFNESS * (method.REGRESSION_FACTOR / noise if n_noisy else 1)
    hessian, gradient = start.hessian / noise, start.gradient / noise
    rounding = 1e-6 * hessian.diagonal()

    def evidence(ridges: Floats) -> float:
        """Twice the log of the marginal likelihood, on the quadratic model."""
        both = factorised(sparse.csc_array(hessian + sparse.diags_array(ridges + rounding)))
        volume = np.log(np.abs(both.U.diagonal())).sum() - np.log(ridges).sum()
        return float(gradient @ both.solve(gradient) - volume)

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

"""A curve's overlapping ramps are refitted, and reported as the slopes between its knots."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._model.tree import Terms
from .._typing import Bools, Floats
from .refit import independent_columns

_UNDETERMINED = 1e-6  # the part of a contrast, as a share of its largest entry, that rows may miss


def straightened(terms: Terms) -> Terms:
    """With one endless slope for each feature that has any."""
    firsts = np.unique(terms.feature[: terms.n_slopes], return_index=True)[1]
    kept, endless = np.r_[firsts, terms.n_slopes : len(terms)], np.full(len(firsts), np.inf)
    fill = terms.fill[firsts]
    return Terms(terms.feature[kept], terms.level[kept], -endless, endless, fill, terms.special)


def has_hinges(terms: Terms) -> bool:
    """Whether the slopes are those of a whole ``n_hinges``, which part each feature's axis."""
    is_knot = terms.start > -np.inf
    follows = np.roll(terms.stop, 1) == np.where(is_knot, terms.start, np.inf)
    return bool(is_knot.any() and follows.all())


def pieces(start: Floats, stop: Floats) -> Iterator[tuple[float, float, Bools]]:
    """Each interval between the ramps' knots, with the ramps whose slopes add up to its own."""
    for low, high in pairwise(np.unique([start, stop]).tolist()):
        if (covering := (start <= low) & (high <= stop)).any():
            yield low, high, covering


def stretches(start: Floats, stop: Floats) -> Iterator[tuple[float, float]]:
    """Open intervals in which one ramp, or two, can move the score and leave the rest alone."""
    for low, high in zip(start.tolist(), stop.tolist(), strict=True):
        if high < np.inf:
            yield -np.inf, high
        if low > -np.inf:
            yield low, stop[start >= high].min(initial=np.inf)


class Span:
    """What the rows can tell about a curve, from its ramps' centred columns."""

    def __init__(self, columns: Floats, weights: Floats) -> None:
        self.independent = independent_columns(columns, weights)
        kept, rest = columns[:, self.independent], columns[:, ~self.independent]
        self._aliases = np.linalg.lstsq(kept, rest, rcond=None)[0]

    def determines(self, contrast: Floats) -> bool:
        """Whether it is the same, whichever of the dependent ramps are left out of the fit."""
        missed = contrast[~self.independent] - contrast[self.independent] @ self._aliases
        return bool((np.abs(missed) <= _UNDETERMINED * np.abs(contrast).max()).all())

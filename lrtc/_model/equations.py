"""A node's equation in the form that people read: ``intercept + sum(coefficient * value)``.

The text, the leaf tables and the pictures of coefficients get these from a ``View``. They give the
same scores as ``Tree.leaves``, but omit the terms that cannot matter at the node, and measure
levels from a reference that a reader can name.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Bools, Floats, Ints
from .effect_table import EffectTable
from .pieces import pooled_scale
from .regions import LevelSet, Regions
from .terms import level_effects, stand_ins
from .tree import SLOPE, SPECIAL, Equations, Terms, Tree

# A value this many standard deviations from 0 is shown from an origin, as in (year - 2010),
# so that rounding its coefficient does no harm.
_FAR_FROM_ZERO = 20


@dataclass(frozen=True, eq=False)
class Equation:
    """The terms that can matter to a row at one node.

    Of two levels, the second is relative to the first. Of more, each is relative to the average
    level: that of all training rows in a model with a base, and else that of the node.
    """

    terms: Terms
    index: Ints  # (n,) positions in terms; slopes come first
    intercept_at_centre: Floats  # (n_outputs,)
    coef: Floats  # (n_outputs, n)
    centre: Floats  # (n,)
    scale: Floats  # (n,)
    stand_in: Floats  # (n,) the value for a missing or special number, or a level never seen
    low: Floats  # (n_slopes,)
    high: Floats  # (n_slopes,)

    def __len__(self) -> int:
        return len(self.index)

    def times(self, sign: float) -> Equation:
        """Return the equation multiplied by 1 or -1, to show the other one of two classes."""
        intercept, coef = (sign * each + 0.0 for each in (self.intercept_at_centre, self.coef))
        return replace(self, intercept_at_centre=intercept, coef=coef)

    def intercept(self, origin: Floats | float = 0.0) -> Floats:
        """Return the intercept that goes with values measured from ``origin``, one per output."""
        return self.intercept_at_centre - self.coef @ (self.centre - origin)

    @cached_property
    def origin(self) -> Floats:
        """For each term, a round number near its values if they are far from 0, and else 0."""
        spread = np.where(self.scale > 0, self.scale, np.abs(self.centre))[: len(self.low)]
        spread = np.where(self.low < self.high, np.minimum(spread, self.high - self.low), spread)
        origin = np.zeros(len(self))
        for i in np.flatnonzero(np.abs(self.centre[: len(spread)]) / _FAR_FROM_ZERO > spread):
            origin[i] = round(float(self.centre[i]), -math.floor(math.log10(spread[i])) - 1)
        return origin

    def strongest(self, most: int | None, outputs: Ints | slice = slice(None)) -> Ints:
        """Return the positions of the ``most`` terms that move the score most, strongest first."""
        coef = np.abs(self.coef[outputs]).max(axis=0)
        moving = np.flatnonzero(coef)
        return moving[np.argsort(-(coef * self.scale)[moving], kind="stable")[:most]]


class NodeEquations:
    """Makes the readable ``Equation`` of any node, without the class offset.

    ``stored`` holds the equations of the leaves, of the planes or of the changes, and ``rows``
    gives each node's row in it. ``shares`` has each term's mean over all training rows, if levels
    are to be measured from that average.
    """

    def __init__(
        self, stored: Equations, rows: Ints, regions: Regions, shares: Floats | None = None
    ) -> None:
        self._shares = shares
        self.stored, self.terms, self._rows, self._regions = stored, stored.terms, rows, regions
        self._n_levels = regions.n_levels[self.terms.feature]

    def at(self, node: int, centred: bool = True) -> Equation:
        """Return a node's equation.

        If ``centred``, levels are measured from the average level. If not, they keep their
        own coefficients, and terms whose coefficient is 0 are left out.
        """
        stored, terms, row = self.stored, self.terms, self._rows[node]
        coef, centre, scale = (x[row].copy() for x in (stored.coef, stored.centre, stored.scale))
        stand_in, levels = stand_ins(stored, row), self._n_levels > 2
        # Training leaves out the commonest level, but against the average it has an effect too.
        scale[levels] = np.sqrt((centre[levels] * (1 - centre[levels])).clip(0))
        if centred:
            if self._shares is None:  # then an unseen level, which has the node's mean, adds 0
                centre[levels] = stand_in[levels] = 0
            positions, effects = self._effects
            coef[:, positions] = effects[row]
        is_reference = (self._n_levels == 2) & (terms.level == 0)
        _refer_to_first_level(np.flatnonzero(is_reference), coef, scale)
        matters = coef.any(axis=0)
        if centred:
            matters |= (scale > 0) | (terms.level == SPECIAL)
            matters &= ~self._ruled_out(node, centre)
        index = np.flatnonzero(matters & ~is_reference)
        slopes = index[index < terms.n_slopes]
        per_term = (each[..., index] for each in (coef, centre, scale, stand_in))
        bounds = (each[row, slopes] for each in (stored.low, stored.high))
        return Equation(terms, index, stored.intercept[row], *per_term, *bounds)

    @cached_property
    def _effects(self) -> tuple[Ints, Floats]:
        """The terms of the features with more than two levels, and their centred coefficients."""
        stored = self.stored
        if self._shares is not None:
            stored = replace(stored, centre=np.broadcast_to(self._shares, stored.centre.shape))
        effects = {j: x for j, x in level_effects(stored).items() if x.shape[2] > 2}
        positions = np.flatnonzero(np.isin(self.terms.feature, list(effects)))
        return positions, np.concatenate([self.stored.coef[:, :, :0], *effects.values()], axis=2)

    def _ruled_out(self, node: int, centre: Floats) -> Bools:
        """Mark the indicators that the splits above a node hold constant, so that they add
        nothing.
        """
        terms, out = self.terms, np.zeros(len(self.terms), dtype=bool)
        for feature, condition in self._regions.of(node).items() if len(terms) else ():
            own = np.flatnonzero((terms.feature == feature) & (terms.level != SLOPE))
            if not isinstance(condition, LevelSet):
                out[own] = (centre[own] == 0) & ~condition.holds(terms.code[own])
            elif len(own) == 2 and condition.allowed.sum() == 1:
                out[own] = np.isclose(centre[own], condition.allowed, rtol=0, atol=1e-12)
            elif len(own) > 2:
                out[own] = ~condition.allowed
        return out


def change_equations(tree: Tree) -> Equations:
    """Return the base and each node's changes as equations, for a tree that has a base."""
    table = EffectTable.of_tree(tree)
    scale = np.broadcast_to(pooled_scale(tree), table.centre.shape)
    return Equations(
        tree.terms, table.intercept, table.coef, table.centre, scale, table.low, table.high
    )


def _refer_to_first_level(firsts: Ints, coef: Floats, scale: Floats) -> None:
    """Rewrite two-level features, in place, so that the first level is the reference.

    Training may fit either level, but readers should see the same one in every leaf.
    """
    coef[:, firsts + 1] -= coef[:, firsts]
    scale[firsts + 1] = np.maximum(scale[firsts], scale[firsts + 1])

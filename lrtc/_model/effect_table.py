"""The table of effects: what each term adds to a score, in the base and in each change.

The curves in text and pictures (``effects.py``) and all three exports are made from this table. It
settles what a missing number, a special value, an unseen level and a number out of range count
for, so an export only has to spell the three kinds of input below. It is derived from a ``Tree``.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.levels import UNSEEN
from .._typing import Bools, Floats, Ints
from .terms import term_values
from .tree import SLOPE, SPECIAL, Equations, Terms, Tree

# An export loses digits that show if products above this size cancel to under this share of it.
_LARGE_PRODUCT = 1e4
_CANCELLED = 1e-4


@dataclass(frozen=True)
class ClippedNumber:
    """The input ``clip(x, low, high) - centre``. A missing or special ``x`` is ``stand_in``."""

    feature: int
    special: tuple[float, ...]
    stand_in: float
    low: float  # may be -inf
    high: float  # may be +inf
    centre: float


@dataclass(frozen=True)
class NumberIs:
    """The input that is 1 if a number equals ``value``, and else 0. None stands for missing."""

    feature: int
    value: float | None


@dataclass(frozen=True)
class LevelIs:
    """The input that is 1 if a level has this code, which may be UNSEEN, and else 0."""

    feature: int
    code: int


TermInput = ClippedNumber | NumberIs | LevelIs


@dataclass(frozen=True, eq=False)
class EffectTable:
    """Equations as sums of parts, so that what they share is listed once.

    A part is the base, one node's changes, or a whole independent equation. It adds its
    ``constant``, and a coefficient times an input for each of its ``entries``. An equation is the
    sum of the parts in its lineage, plus its ``unknown`` effects.
    """

    equations: Equations  # what the parts add up to
    own: Ints  # (n_equations,) the last part of each equation
    parent: Ints  # (n_parts,) -1 if there is none
    intercept: Floats  # (n_parts, n_outputs) what a part adds if every term is at its centre
    coef: Floats  # (n_parts, n_outputs, n_terms)
    centre: Floats  # (n_parts, n_terms)
    low: Floats  # (n_parts, n_slopes)
    high: Floats  # (n_parts, n_slopes)

    @classmethod
    def of_equations(cls, equations: Equations) -> EffectTable:
        """Make the table of equations that share nothing, such as a tree's planes."""
        own = np.arange(len(equations.intercept))
        weights = equations.intercept, equations.coef, equations.centre
        return cls(equations, own, np.full(len(own), -1), *weights, equations.low, equations.high)

    @classmethod
    def of_tree(cls, tree: Tree) -> EffectTable:
        """Make the table of a tree's leaves. With a base, the parts are numbered as the nodes."""
        changes, leaves = tree.changes, tree.leaves
        if not tree.has_base:
            return cls.of_equations(leaves)
        shared = changes.centre, leaves.low[0], leaves.high[0]
        by_node = (np.broadcast_to(row, (tree.n_nodes, len(row))) for row in shared)
        return cls(leaves, tree.leaf_nodes, tree.parent, changes.intercept, changes.table, *by_node)

    @classmethod
    def for_export(cls, tree: Tree) -> EffectTable:
        """Make the table from which another program gets the model's final scores.

        It includes the class offset. A slope that a change undoes is moved to the leaves, because
        the program adds the parts up for each row, and large products would not cancel exactly.
        """
        table = cls.of_tree(tree)
        intercept = table.intercept + np.outer(table.parent < 0, tree.class_offset)
        coef = table.coef
        if tree.has_base:
            coef = coef.copy()
            for slope in np.flatnonzero(_cancelling_slopes(tree)).tolist():
                coef[:, :, slope] = 0
                coef[table.own, :, slope] = tree.leaves.coef[:, :, slope]
        return replace(table, intercept=intercept, coef=coef)

    @property
    def terms(self) -> Terms:
        return self.equations.terms

    @cached_property
    def constant(self) -> Floats:
        """What each part adds if all its inputs are 0, with shape (n_parts, n_outputs)."""
        n = self.terms.n_slopes
        return self.intercept - np.einsum("mkj,mj->mk", self.coef[:, :, n:], self.centre[:, n:])

    @cached_property
    def stand_in(self) -> Floats:
        """What each slope reads for a missing or special number, with shape (n_parts, n_slopes)."""
        fill = self.terms.fill
        return np.where(np.isnan(fill), self.centre[:, : len(fill)], fill)

    @cached_property
    def unknown(self) -> dict[int, Floats]:
        """By feature, what a value that training never had adds: (n_equations, n_outputs).

        Such a value is scored as the mean of the row's own leaf. The parts score a missing number
        at their centre and an unseen level as 0, and this is the difference.
        """
        equations, terms, n = self.equations, self.terms, self.terms.n_slopes
        bounds = equations.low, equations.high
        shift = equations.centre * (terms.level >= 0)
        moves = equations.centre[:, :n].clip(*bounds) - self.centre[self.own, :n].clip(*bounds)
        shift[:, :n] = np.where(np.isnan(terms.fill), moves, 0)
        effects: dict[int, Floats] = {}
        for term in np.flatnonzero(shift.any(axis=0)).tolist():
            feature = int(terms.feature[term])
            effect = equations.coef[..., term] * shift[:, [term]]
            effects[feature] = effects.get(feature, 0) + effect
        return {feature: effect for feature, effect in effects.items() if effect.any()}

    def unknown_input(self, feature: int) -> NumberIs | LevelIs:
        """Return the input that is 1 in the rows to which ``unknown[feature]`` applies."""
        return LevelIs(feature, UNSEEN) if feature in self._categorical else NumberIs(feature, None)

    @cached_property
    def _categorical(self) -> set[int]:
        return set(self.terms.feature[self.terms.level == 0].tolist())

    def lineages(self) -> list[list[int]]:
        """List the parts of each equation, from the base down to its own."""
        found: list[list[int]] = []
        for part, parent in enumerate(self.parent.tolist()):
            found.append([*(found[parent] if parent >= 0 else ()), part])
        return [found[part] for part in self.own.tolist()]

    def entries(
        self, part: int, output: int, among: Ints | None = None
    ) -> Iterator[tuple[float, TermInput]]:
        """Yield a part's non-zero coefficients with their inputs, for all terms or ``among``
        some.
        """
        coef = self.coef[part, output]
        used = np.flatnonzero(coef) if among is None else among[coef[among] != 0]
        for term in used.tolist():
            yield float(coef[term]), self._input(part, term)

    def _input(self, part: int, term: int) -> TermInput:
        terms = self.terms
        feature, level = int(terms.feature[term]), int(terms.level[term])
        if level >= 0:
            return LevelIs(feature, level)
        if level != SLOPE:
            return NumberIs(feature, float(terms.code[term]) if level == SPECIAL else None)
        special = tuple(map(float, terms.special_values.get(feature, ())))
        numbers = self.stand_in, self.low, self.high, self.centre
        return ClippedNumber(feature, special, *(float(each[part, term]) for each in numbers))

    def mean_effect(self, part: int, output: int, own: Ints, value: Floats, share: Floats) -> float:
        """Average what one feature's terms, ``own``, add to a part.

        The feature takes each ``value`` with that ``share``. ``unknown`` is left out.
        """
        own = own[self.coef[part, output, own] != 0]
        coef, level = self.coef[part, output, own], self.terms.level[own]
        if level[0] >= 0:
            is_seen = value >= 0
            shares = np.bincount(value[is_seen].astype(int), share[is_seen], level[-1] + 1)
            return float(coef @ shares[level])
        low, high, slopes = self.low[part], self.high[part], own[level == SLOPE]
        inputs = term_values(self.terms, own, value[:, None].repeat(len(own), 1), low, high)
        numbers = inputs[:, : len(slopes)]
        stand_in = self.stand_in[part, slopes].clip(low[slopes], high[slopes])
        np.copyto(numbers, stand_in, where=np.isnan(numbers))
        numbers -= self.centre[part, slopes]
        return float(share @ inputs @ coef)


def _cancelling_slopes(tree: Tree) -> Bools:
    """Mark the slopes that some leaf's changes undo, and whose value may be far from the centre."""
    leaves, slopes = tree.leaves, slice(tree.terms.n_slopes)
    sizes = tree.path_sums(np.abs(tree.changes.table[:, :, slopes]))
    undone = np.where(np.abs(leaves.coef[:, :, slopes]) < _CANCELLED * sizes, sizes, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # a range may be endless
        return undone.max(axis=(0, 1)) * (leaves.high[0] - leaves.low[0]) > _LARGE_PRODUCT

"""The region of a node: the conditions on the path to it, merged by feature.

The text and pictures use these to state a node's rule, and monotone fits to find which leaves are
neighbours.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._typing import Bools, Floats, Ints
from .tree import STOP, Tree


@dataclass(frozen=True)
class Interval:
    """The condition ``low < x <= high`` on a number.

    A missing ``x`` meets it if ``takes_other``.
    """

    feature: int
    low: float
    high: float
    takes_other: bool

    def __and__(self, other: Interval) -> Interval:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(self.feature, low, high, self.takes_other and other.takes_other)

    def holds(self, x: Floats) -> Bools:
        """Mark the numbers that meet the condition."""
        return np.where(np.isnan(x), self.takes_other, (self.low < x) & (x <= self.high))


@dataclass(frozen=True, eq=False)
class LevelSet:
    """The condition that a level is among the ``allowed``.

    An unseen level meets it if ``takes_other``.
    """

    feature: int
    allowed: Bools
    takes_other: bool

    def __and__(self, other: LevelSet) -> LevelSet:
        takes_other = self.takes_other and other.takes_other
        return LevelSet(self.feature, self.allowed & other.allowed, takes_other)


Condition = Interval | LevelSet


def interval(tree: Tree, node: int, branch: int) -> Interval:
    """Return the condition that sends a row down a branch of a split on a number."""
    threshold = float(tree.threshold[node])
    low, high = (threshold, math.inf) if branch else (-math.inf, threshold)
    return Interval(int(tree.feature[node]), low, high, bool(tree.fallback[node] == branch))


@dataclass(frozen=True, eq=False)
class Regions:
    """Finds the conditions of a tree's branches and nodes. ``n_levels`` is that of the encoding."""

    tree: Tree
    n_levels: Ints

    def level_branches(self, node: int) -> Ints:
        """Return the branch, or STOP, of each level at a split on a categorical feature."""
        tree = self.tree
        return tree.level_branch[tree.level_start[node] :][: self.n_levels[tree.feature[node]]]

    def branch(self, node: int, branch: int) -> Condition:
        """Return the condition that sends a row down a branch, which may be STOP.

        The split must not be a plane.
        """
        tree = self.tree
        if tree.level_start[node] < 0:
            return interval(tree, node, branch)
        allowed = self.level_branches(node) == branch
        return LevelSet(int(tree.feature[node]), allowed, bool(tree.fallback[node] == branch))

    def stop(self, node: int) -> LevelSet | None:
        """Return the condition that ends a row at an inner node, or None if no row can end
        there.
        """
        if self.tree.level_start[node] < 0:
            return None
        condition = self.branch(node, STOP)
        assert isinstance(condition, LevelSet)
        return condition if condition.takes_other or condition.allowed.any() else None

    def steps(self, node: int) -> list[tuple[int, int]]:
        """List the splits above a node from the root down, each with the branch taken."""
        path, first = self.tree.path(node), self.tree.first_child
        return [(at, path[i + 1] - int(first[at])) for i, at in enumerate(path[:-1])]

    def of(self, node: int) -> dict[int, Condition]:
        """Return one condition for each feature that is split on above a node.

        Planes are left out.
        """
        merged: dict[int, Condition] = {}
        for at, branch in self.steps(node):
            if self.tree.plane[at] < 0:
                condition = self.branch(at, branch)
                earlier = merged.get(condition.feature, condition)
                merged[condition.feature] = earlier & condition  # type: ignore[operator]
        return merged

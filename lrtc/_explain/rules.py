"""The conditions on the way to a node, merged by feature."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._model.tree import STOP
from .._typing import Bools
from .reader import Reader
from .wording import listing

# Up to this many levels read better as a list than as an exception to the rest.
_SHORT_LIST = 4


@dataclass(frozen=True)
class Interval:
    """``low < x <= high``, or a missing ``x`` if ``takes_other``."""

    feature: int
    low: float
    high: float
    takes_other: bool

    def __and__(self, other: Interval) -> Interval:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(self.feature, low, high, self.takes_other and other.takes_other)

    def text(self, reader: Reader, name: str, complete: bool, most: int | None) -> str:
        """Unless ``complete``, missing values are mentioned only if training had some."""
        if self.low >= self.high:
            return f"{name} is missing"
        if self.low == -math.inf and self.high == math.inf:
            return f"{name} is not missing"
        low, high = (reader.value(self.feature, bound) for bound in (self.low, self.high))
        if self.high == math.inf:
            text = f"{name} > {low}"
        else:
            text = f"{name} <= {high}" if self.low == -math.inf else f"{low} < {name} <= {high}"
        mention = self.takes_other and (complete or bool(reader.had_gaps[self.feature]))
        return text + " or missing" * mention


@dataclass(frozen=True, eq=False)
class LevelSet:
    """One of the ``allowed`` levels, or an unseen one if ``takes_other``."""

    feature: int
    allowed: Bools
    takes_other: bool

    def __and__(self, other: LevelSet) -> LevelSet:
        takes_other = self.takes_other and other.takes_other
        return LevelSet(self.feature, self.allowed & other.allowed, takes_other)

    def text(self, reader: Reader, name: str, complete: bool, most: int | None) -> str:
        """Only a ``complete`` text mentions unseen levels. ``most`` levels are listed."""
        n_allowed = np.count_nonzero(self.allowed)
        negated = n_allowed > max(_SHORT_LIST, len(self.allowed) / 2)
        codes = np.flatnonzero(self.allowed != negated).tolist()
        levels = listing((reader.level(self.feature, code) for code in codes[:most]), len(codes))
        if len(codes) == 1:
            text = f"{name} {'!=' if negated else '='} {levels}"
        else:
            text = f"{name} {'not in' if negated else 'in'} {{{levels}}}"
        if complete and negated != self.takes_other:
            return text + (" nor unseen" if negated else " or unseen")
        return text


Condition = Interval | LevelSet


def branch_condition(reader: Reader, node: int, branch: int) -> Condition:
    """What sends a row down a branch, which may be STOP, of a split on one feature."""
    tree = reader.tree
    feature, takes_other = int(tree.feature[node]), bool(tree.fallback[node] == branch)
    if tree.level_start[node] >= 0:
        table = tree.level_branch[tree.level_start[node] :][: reader.encoding.n_levels[feature]]
        return LevelSet(feature, table == branch, takes_other)
    threshold = float(tree.threshold[node])
    low, high = (threshold, math.inf) if branch else (-math.inf, threshold)
    return Interval(feature, low, high, takes_other)


def stop_condition(reader: Reader, node: int) -> LevelSet | None:
    """What ends a row at an inner node, if anything can."""
    if reader.tree.level_start[node] < 0:
        return None
    condition = branch_condition(reader, node, STOP)
    assert isinstance(condition, LevelSet)
    return condition if condition.takes_other or condition.allowed.any() else None


def steps(reader: Reader, node: int) -> list[tuple[int, int]]:
    """Each split above a node, with the branch taken."""
    tree = reader.tree
    path = tree.path(node)
    return [(at, path[i + 1] - int(tree.first_child[at])) for i, at in enumerate(path[:-1])]


def merged_conditions(reader: Reader, node: int) -> dict[int, Condition]:
    """One condition for each feature that is split on above a node. Planes are left out."""
    merged: dict[int, Condition] = {}
    for at, branch in steps(reader, node):
        if reader.tree.plane[at] < 0:
            condition = branch_condition(reader, at, branch)
            earlier = merged.get(condition.feature, condition)
            merged[condition.feature] = earlier & condition  # type: ignore[operator]
    return merged

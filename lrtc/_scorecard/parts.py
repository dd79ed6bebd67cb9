"""What each segment adds to a score, as the card lists it and as a ``Tree`` computes it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._model.tree import MISSING, SPECIAL, Changes, Terms, TermStatistics, Tree
from .._typing import Floats
from .segments import Points, Segment
from .slots import Slots


@dataclass(frozen=True, eq=False)
class Part:
    """A row's score is the sum over the parts whose segment it is in."""

    segment: Segment
    points: Points
    is_change: bool  # it adds to a base, so its slots without points need not be listed


def parts_of(root: Segment, has_base: bool) -> list[Part]:
    """Only the base and the ends have a constant, which spares the others a row."""
    if not has_base:
        return [Part(end, _tidied(end.whole, end), False) for end in root.ends()]
    base = _tidied(root.whole, root)
    parts, given = {root: Part(root, base, False)}, {root: base}
    for parent in root.walk():
        for child in parent.children:
            own = _tidied(child.whole - given[parent], child)
            owed = own.constant if child.children else 0.0
            parts[child] = Part(child, Points(own.constant - owed, own.by_feature), True)
            given[child] = child.whole - Points(owed)
    return [parts[segment] for segment in root.walk()]


def _tidied(points: Points, segment: Segment) -> Points:
    """Without points for slots outside the segment, or for features that give all the same."""
    tidy = Points(points.constant)
    for feature, each in sorted(points.by_feature.items()):
        allowed = segment.slots_allowed(feature, len(each))
        if np.ptp(each[allowed]):
            tidy.by_feature[feature] = np.where(allowed, each, 0.0)
        else:
            tidy.constant += each[allowed][0]
    return tidy


def points_tree(tree: Tree, parts: list[Part], slots: dict[int, Slots]) -> Tree:
    """The model's splits, with equations whose every number is whole and whose centre is 0."""
    features = sorted({j for part in parts for j in part.points.by_feature})
    terms, slot = _indicators({j: slots[j] for j in features})
    own = {j: np.flatnonzero(terms.feature == j) for j in features}
    intercept, coef = np.zeros((tree.n_nodes, 1)), np.zeros((tree.n_nodes, 1, len(terms)))
    for part in parts:
        node = part.segment.node
        intercept[node] = part.points.constant
        for j, points in part.points.by_feature.items():
            plain = _without_indicator(points, slots[j], part.segment, j)
            intercept[node] += plain
            coef[node, 0, own[j]] = points[slot[own[j]]] - plain
    ends = tree.equation >= 0
    if tree.has_base:
        changes = Changes(True, np.zeros(len(terms)), intercept, coef)
    else:
        changes = Changes.at_leaves(intercept[ends], coef[ends])
    zeros, no_slopes = np.zeros((ends.sum(), len(terms))), np.empty((ends.sum(), 0))
    statistics = TermStatistics(zeros, zeros, no_slopes, no_slopes)
    return replace(
        tree, terms=terms, changes=changes, statistics=statistics, class_offset=np.zeros(1)
    )


def _without_indicator(points: Floats, slots: Slots, segment: Segment, feature: int) -> float:
    """The points of an unseen level, or of a number that is neither binned nor special."""
    if slots.is_coded:
        return points[-1] if slots.has_unseen else 0.0
    is_plain = segment.slots_allowed(feature, len(slots))[: slots.n_intervals]
    return points[is_plain.argmax()]


def _indicators(slots: dict[int, Slots]) -> tuple[Terms, np.ndarray]:
    """The terms, and the slot of each."""
    numbers = [(j, each) for j, each in slots.items() if not each.is_coded]
    found = [(j, MISSING, len(each) - 1) for j, each in numbers]
    for j, each in numbers:
        found += [(j, SPECIAL, slot) for slot in range(each.n_intervals, len(each) - 1)]
    for j, each in slots.items():
        if each.is_coded:
            found += [(j, code, code) for code in range(len(each) - each.has_unseen)]
    feature, level, slot = np.array(found, np.int32).reshape(-1, 3).T.copy()
    special = np.concatenate([np.empty(0), *(each.special for _, each in numbers)])
    return Terms(feature, level, np.empty(0), np.empty(0), np.empty(0), special), slot

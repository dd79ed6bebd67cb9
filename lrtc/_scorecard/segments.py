"""A model as segments, each with its score in points before any rounding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .._model.tree import MISSING, SPECIAL, STOP, Changes, Terms, TermStatistics, Tree
from .._model.view import View
from .._typing import Bools, Floats
from .slots import Slots

_DECIMALS = 9  # of log-odds, within which two slots' effects are the same


@dataclass
class Points:
    """A constant, and by feature the points of each slot."""

    constant: float = 0.0
    by_feature: dict[int, Floats] = field(default_factory=dict)

    def __sub__(self, other: Points) -> Points:
        features = sorted(self.by_feature.keys() | other.by_feature.keys())
        differences = {j: self.of(j) - other.of(j) for j in features}
        return Points(self.constant - other.constant, differences)

    def of(self, feature: int) -> Floats:
        return self.by_feature.get(feature, np.zeros(1))

    def extremes(self, allowed: dict[int, Bools]) -> tuple[float, float]:
        """The least and the greatest sum among the rows in these slots."""
        values = [each[allowed.get(j, slice(None))] for j, each in self.by_feature.items()]
        least, greatest = sum(x.min() for x in values), sum(x.max() for x in values)
        return self.constant + least, self.constant + greatest


@dataclass(eq=False)
class CardSegment:
    """The rows of a node, or those that stop at one. Its points include its ancestors'."""

    node: int
    allowed: dict[int, Bools]  # the slots of each feature that is split on above it
    children: list[CardSegment] = field(default_factory=list)
    exact: Points = field(default_factory=Points)
    whole: Points = field(default_factory=Points)
    shares: dict[int, Floats] = field(default_factory=dict)  # of its training rows, by slot

    def walk(self) -> Iterator[CardSegment]:
        """Itself and all below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (segment := waiting.pop())
            waiting += reversed(segment.children)

    def ends(self) -> list[CardSegment]:
        return [segment for segment in self.walk() if not segment.children]

    def slots_allowed(self, feature: int, n_slots: int) -> Bools:
        return self.allowed[feature] if feature in self.allowed else np.ones(n_slots, dtype=bool)

    def errors(self) -> tuple[float, float]:
        """The least and the most that rounding adds to a row's score."""
        return (self.whole - self.exact).extremes(self.allowed)

    def mean_error(self) -> float:
        errors = self.whole - self.exact
        means = (float(errors.of(j) @ shares) for j, shares in self.shares.items())
        return errors.constant + sum(means)


def segments_of(view: View, slots: dict[int, Slots], origin: float, factor: float) -> CardSegment:
    """The root. A score is ``origin + factor * logit``."""
    tree, root = view.tree, CardSegment(0, {})
    _divide(root, view, slots)
    origin += factor * float(tree.class_offset[0])
    (_add_changes if tree.has_base else _add_equations)(root, view, slots, origin, factor)
    centres = {end: tree.leaves.centre[tree.equation[end.node]] for end in root.ends()}
    for segment, centre in ({root: tree.changes.centre} | centres).items():
        segment.shares = {j: slots[j].shares(centre) for j in segment.exact.by_feature}
    return root


def _divide(root: CardSegment, view: View, slots: dict[int, Slots]) -> None:
    tree, waiting = view.tree, [root]
    while waiting:
        parent = waiting.pop()
        node, feature = parent.node, int(tree.feature[parent.node])
        branches = list(enumerate(tree.children(node)))
        if view.regions.stop(node):
            branches.append((STOP, node))
        for branch, child in branches:
            allowed = slots[feature].allowed_by(view.regions.branch(node, branch))
            allowed = allowed & parent.allowed.get(feature, True)
            if allowed.any():
                parent.children.append(CardSegment(child, {**parent.allowed, feature: allowed}))
        waiting += [child for child in parent.children if child.node != node]


def _effects(
    view: View, slots: dict[int, Slots], coef: Floats, centre: Floats
) -> dict[int, Floats]:
    features = set(view.tree.terms.feature[coef != 0].tolist()) & slots.keys()
    return {j: slots[j].effects(coef, centre) for j in sorted(features)}


def _add_equations(
    root: CardSegment, view: View, slots: dict[int, Slots], origin: float, factor: float
) -> None:
    leaves = view.tree.leaves
    for end in root.ends():
        row = view.tree.equation[end.node]
        effects = _effects(view, slots, leaves.coef[row, 0], leaves.centre[row])
        points = {j: factor * each for j, each in effects.items()}
        end.exact = Points(origin + factor * leaves.intercept[row, 0], points)


def _add_changes(
    root: CardSegment, view: View, slots: dict[int, Slots], origin: float, factor: float
) -> None:
    """A change is measured from its commonest value, so that most slots need no row."""
    changes, coef = view.tree.changes, view.tree.changes.table[:, 0]
    base = _effects(view, slots, coef[0], changes.centre)
    points = {j: factor * each for j, each in base.items()}
    root.exact = Points(origin + factor * changes.intercept[0, 0], points)
    for parent in root.walk():
        for child in parent.children:
            constant, points = changes.intercept[child.node, 0], dict(parent.exact.by_feature)
            for j, effects in _effects(view, slots, coef[child.node], changes.centre).items():
                is_seen = slots[j].is_seen
                usual = _commonest(effects[child.slots_allowed(j, len(effects)) & is_seen])
                constant += usual
                points[j] = parent.exact.of(j) + factor * (effects - usual) * is_seen
            child.exact = Points(parent.exact.constant + factor * constant, points)
    for end in root.ends():
        _average_unseen(end, view, slots, factor)


def _average_unseen(end: CardSegment, view: View, slots: dict[int, Slots], factor: float) -> None:
    """An unseen level is the average one of its leaf, so no inner node has points for it."""
    leaves, row, points = view.tree.leaves, view.tree.equation[end.node], end.exact.by_feature
    for j in points:
        if slots[j].has_unseen:
            first = slots[j].effects(leaves.coef[row, 0], leaves.centre[row])[0]
            points[j] = np.append(points[j][:-1], points[j][0] - factor * first)


def _commonest(effects: Floats) -> float:
    """Of several, the one nearest to the average row's."""
    if not len(effects):
        return 0.0
    _, first, counts = np.unique(effects.round(_DECIMALS), return_index=True, return_counts=True)
    return float(min(effects[first[counts == counts.max()]], key=abs))


@dataclass(frozen=True, eq=False)
class Part:
    """A row's score is the sum over the parts whose segment it is in."""

    segment: CardSegment
    points: Points
    is_change: bool  # it adds to a base, so its slots without points need not be listed


def parts_of(root: CardSegment, has_base: bool) -> list[Part]:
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


def _tidied(points: Points, segment: CardSegment) -> Points:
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


def _without_indicator(points: Floats, slots: Slots, segment: CardSegment, feature: int) -> float:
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

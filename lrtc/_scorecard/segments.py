"""Computes the points of each segment of a scorecard.

``segments_of`` turns the tree into segments with exact points. After ``rounding.py`` has made them
whole, ``parts_of`` finds what each segment adds, as the card lists it, and ``points_tree`` builds
the ``Tree`` that computes the same sums.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .._model.effect_table import EffectTable
from .._model.tree import MISSING, SPECIAL, STOP, Changes, Terms, TermStatistics, Tree
from .._model.view import View
from .._typing import Bools, Floats
from .slots import Slots

_DECIMALS = 9  # effects in log-odds that agree to this many decimals count as equal


@dataclass
class Points:
    """A constant, and the points of each slot of each feature."""

    constant: float = 0.0
    by_feature: dict[int, Floats] = field(default_factory=dict)

    def __sub__(self, other: Points) -> Points:
        features = sorted(self.by_feature.keys() | other.by_feature.keys())
        differences = {j: self.of(j) - other.of(j) for j in features}
        return Points(self.constant - other.constant, differences)

    def of(self, feature: int) -> Floats:
        """Return a feature's points by slot, or a single 0 if it has none."""
        return self.by_feature.get(feature, np.zeros(1))

    def extremes(self, allowed: dict[int, Bools]) -> tuple[float, float]:
        """Return the least and the greatest total that a row in the ``allowed`` slots can get."""
        values = [each[allowed.get(j, slice(None))] for j, each in self.by_feature.items()]
        least, greatest = sum(x.min() for x in values), sum(x.max() for x in values)
        return self.constant + least, self.constant + greatest


@dataclass(eq=False)
class CardSegment:
    """The rows that reach a node, or those that stop at one.

    ``exact`` holds its points before rounding, and ``whole`` after. Both include the points of the
    segments above it.
    """

    node: int
    allowed: dict[int, Bools]  # the slots of each feature that is split on above it
    children: list[CardSegment] = field(default_factory=list)
    exact: Points = field(default_factory=Points)
    whole: Points = field(default_factory=Points)
    shares: dict[int, Floats] = field(default_factory=dict)  # each slot's share of the rows

    def walk(self) -> Iterator[CardSegment]:
        """Yield this segment and all below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (segment := waiting.pop())
            waiting += reversed(segment.children)

    def ends(self) -> list[CardSegment]:
        """List the segments at or below this one that have no children."""
        return [segment for segment in self.walk() if not segment.children]

    def slots_allowed(self, feature: int, n_slots: int) -> Bools:
        return self.allowed[feature] if feature in self.allowed else np.ones(n_slots, dtype=bool)

    def errors(self) -> tuple[float, float]:
        """Return the least and the most that rounding adds to a row's score."""
        return (self.whole - self.exact).extremes(self.allowed)

    def mean_error(self) -> float:
        """Return what rounding adds to the score of the segment's average training row."""
        errors = self.whole - self.exact
        means = (float(errors.of(j) @ shares) for j, shares in self.shares.items())
        return errors.constant + sum(means)


def segments_of(view: View, slots: dict[int, Slots], origin: float, factor: float) -> CardSegment:
    """Build the segments with their exact points, and return the root.

    A score is ``origin + factor * logit``.
    """
    tree = view.tree
    root = CardSegment(0, {})
    _divide(root, view, slots)
    origin += factor * float(tree.class_offset[0])
    (_add_changes if tree.has_base else _add_equations)(root, view, slots, origin, factor)
    centres = {end: tree.leaves.centre[tree.equation[end.node]] for end in root.ends()}
    for segment, centre in ({root: tree.changes.centre} | centres).items():
        segment.shares = {j: slots[j].shares(centre) for j in segment.exact.by_feature}
    return root


def _divide(root: CardSegment, view: View, slots: dict[int, Slots]) -> None:
    """Add a segment below ``root`` for each branch of the tree that some slot can take."""
    tree = view.tree
    waiting = [root]
    while waiting:
        parent = waiting.pop()
        node = parent.node
        feature = int(tree.feature[parent.node])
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
    """Compute the effect of each slot, for each feature that has a coefficient in ``coef``."""
    features = set(view.tree.terms.feature[coef != 0].tolist()) & slots.keys()
    return {j: slots[j].effects(coef, centre) for j in sorted(features)}


def _add_equations(
    root: CardSegment, view: View, slots: dict[int, Slots], origin: float, factor: float
) -> None:
    """Set the exact points of each end from its own equation, in a tree without a base."""
    leaves = view.tree.leaves
    for end in root.ends():
        row = view.tree.equation[end.node]
        effects = _effects(view, slots, leaves.coef[row, 0], leaves.centre[row])
        points = {j: factor * each for j, each in effects.items()}
        end.exact = Points(origin + factor * leaves.intercept[row, 0], points)


def _add_changes(
    root: CardSegment, view: View, slots: dict[int, Slots], origin: float, factor: float
) -> None:
    """Set the exact points of every segment from the base and the changes.

    A change is measured from its commonest value, so that most slots need no line on the card.
    """
    changes = view.tree.changes
    coef = view.tree.changes.table[:, 0]
    base = _effects(view, slots, coef[0], changes.centre)
    points = {j: factor * each for j, each in base.items()}
    root.exact = Points(origin + factor * changes.intercept[0, 0], points)
    for parent in root.walk():
        for child in parent.children:
            constant = changes.intercept[child.node, 0]
            points = dict(parent.exact.by_feature)
            for j, effects in _effects(view, slots, coef[child.node], changes.centre).items():
                is_seen = slots[j].is_seen
                usual = _commonest(effects[child.slots_allowed(j, len(effects)) & is_seen])
                constant += usual
                points[j] = parent.exact.of(j) + factor * (effects - usual) * is_seen
            child.exact = Points(parent.exact.constant + factor * constant, points)
    table = EffectTable.of_tree(view.tree)
    for end in root.ends():
        _average_unseen(end, table, view.tree.equation[end.node], slots, factor)


def _average_unseen(
    end: CardSegment, table: EffectTable, row: int, slots: dict[int, Slots], factor: float
) -> None:
    """Set an end's points for unseen levels, from equation ``row`` of the table of effects.

    An unseen level counts as its leaf's average level, so the changes alone do not give it.
    """
    points = end.exact.by_feature
    for j in points:
        if slots[j].has_unseen:
            unseen = table.unknown[j][row, 0] if j in table.unknown else 0.0
            above_first = unseen - table.equations.coef[row, 0, slots[j].term[0]]
            points[j] = np.append(points[j][:-1], points[j][0] + factor * above_first)


def _commonest(effects: Floats) -> float:
    """Return the commonest effect. A tie goes to the one nearest 0, which is the average row's."""
    if not len(effects):
        return 0.0
    _, first, counts = np.unique(effects.round(_DECIMALS), return_index=True, return_counts=True)
    return float(min(effects[first[counts == counts.max()]], key=abs))


@dataclass(frozen=True, eq=False)
class Part:
    """The points that one segment adds. A row's score is the sum of the parts of its segments."""

    segment: CardSegment
    points: Points
    is_change: bool  # it adds to a base, so its slots without points need not be listed


def parts_of(root: CardSegment, has_base: bool) -> list[Part]:
    """List what each segment adds to the rounded score, with parents before their children.

    Only the base and the ends have a constant, which saves a line in every other segment.
    """
    if not has_base:
        return [Part(end, _tidied(end.whole, end), False) for end in root.ends()]
    base = _tidied(root.whole, root)
    parts = {root: Part(root, base, False)}
    given = {root: base}
    for parent in root.walk():
        for child in parent.children:
            own = _tidied(child.whole - given[parent], child)
            owed = own.constant if child.children else 0.0
            parts[child] = Part(child, Points(own.constant - owed, own.by_feature), True)
            given[child] = child.whole - Points(owed)
    return [parts[segment] for segment in root.walk()]


def _tidied(points: Points, segment: CardSegment) -> Points:
    """Drop the points of slots outside the segment, and move uniform points to the constant."""
    tidy = Points(points.constant)
    for feature, each in sorted(points.by_feature.items()):
        allowed = segment.slots_allowed(feature, len(each))
        if np.ptp(each[allowed]):
            tidy.by_feature[feature] = np.where(allowed, each, 0.0)
        else:
            tidy.constant += each[allowed][0]
    return tidy


def points_tree(tree: Tree, parts: list[Part], slots: dict[int, Slots]) -> Tree:
    """Build a tree with the model's splits, whose scores are the whole points."""
    features = sorted({j for part in parts for j in part.points.by_feature})
    terms, slot = _indicators({j: slots[j] for j in features})
    own = {j: np.flatnonzero(terms.feature == j) for j in features}
    intercept = np.zeros((tree.n_nodes, 1))
    coef = np.zeros((tree.n_nodes, 1, len(terms)))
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
    zeros = np.zeros((ends.sum(), len(terms)))
    no_slopes = np.empty((ends.sum(), 0))
    statistics = TermStatistics(zeros, zeros, no_slopes, no_slopes)
    return replace(
        tree, terms=terms, changes=changes, statistics=statistics, class_offset=np.zeros(1)
    )


def _without_indicator(points: Floats, slots: Slots, segment: CardSegment, feature: int) -> float:
    """Return the points of a row in which all of a feature's indicators are 0.

    That row has an unseen level, or a number that is not binned, missing or special.
    """
    if slots.is_coded:
        return points[-1] if slots.has_unseen else 0.0
    is_plain = segment.slots_allowed(feature, len(slots))[: slots.n_intervals]
    return points[is_plain.argmax()]


def _indicators(slots: dict[int, Slots]) -> tuple[Terms, np.ndarray]:
    """Make the indicator terms for these slots, and return them with the slot of each."""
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

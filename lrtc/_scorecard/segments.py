"""A model as segments, each with its score in points before any rounding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._model.tree import STOP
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
class Segment:
    """The rows of a node, or those that stop at one. Its points include its ancestors'."""

    node: int
    allowed: dict[int, Bools]  # the slots of each feature that is split on above it
    children: list[Segment] = field(default_factory=list)
    exact: Points = field(default_factory=Points)
    whole: Points = field(default_factory=Points)
    shares: dict[int, Floats] = field(default_factory=dict)  # of its training rows, by slot

    def walk(self) -> Iterator[Segment]:
        """Itself and all below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (segment := waiting.pop())
            waiting += reversed(segment.children)

    def ends(self) -> list[Segment]:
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


def segments_of(view: View, slots: dict[int, Slots], origin: float, factor: float) -> Segment:
    """The root. A score is ``origin + factor * logit``."""
    tree, root = view.tree, Segment(0, {})
    _divide(root, view, slots)
    origin += factor * float(tree.class_offset[0])
    (_add_changes if tree.has_base else _add_equations)(root, view, slots, origin, factor)
    centres = {end: tree.leaves.centre[tree.equation[end.node]] for end in root.ends()}
    for segment, centre in ({root: tree.changes.centre} | centres).items():
        segment.shares = {j: slots[j].shares(centre) for j in segment.exact.by_feature}
    return root


def _divide(root: Segment, view: View, slots: dict[int, Slots]) -> None:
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
                parent.children.append(Segment(child, {**parent.allowed, feature: allowed}))
        waiting += [child for child in parent.children if child.node != node]


def _effects(
    view: View, slots: dict[int, Slots], coef: Floats, centre: Floats
) -> dict[int, Floats]:
    features = set(view.tree.leaves.terms.feature[coef != 0].tolist()) & slots.keys()
    return {j: slots[j].effects(coef, centre) for j in sorted(features)}


def _add_equations(
    root: Segment, view: View, slots: dict[int, Slots], origin: float, factor: float
) -> None:
    leaves = view.tree.leaves
    for end in root.ends():
        row = view.tree.equation[end.node]
        effects = _effects(view, slots, leaves.coef[row, 0], leaves.centre[row])
        points = {j: factor * each for j, each in effects.items()}
        end.exact = Points(origin + factor * leaves.intercept[row, 0], points)


def _add_changes(
    root: Segment, view: View, slots: dict[int, Slots], origin: float, factor: float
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


def _average_unseen(end: Segment, view: View, slots: dict[int, Slots], factor: float) -> None:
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

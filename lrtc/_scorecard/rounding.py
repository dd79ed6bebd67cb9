"""Rounds points to whole numbers without breaking an order that the model holds.

A segment's total for each slot is rounded, and not each change on the way to it, so every order
inside a segment survives. Across a split the errors of several features can add up to a step the
wrong way. The least shift that removes it is then made, from the leaves up.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._model.records import Order
from .._model.tree import Tree
from .._typing import Bools
from .segments import CardSegment, Points
from .slots import Slots

_TIE = 0.5  # in points: where the model itself falls by this much, so may the card


class _Move(NamedTuple):
    """A step from slot ``low`` of a feature to slot ``high``, on which points must not fall."""

    feature: int
    low: int
    high: int


def round_points(
    root: CardSegment, tree: Tree, slots: dict[int, Slots], orders: list[Order], factor: float
) -> None:
    """Set each segment's ``whole``. Points are ``factor`` times the score that ``orders`` hold."""
    segments = list(root.walk())
    for segment in segments:
        _round(segment)
    if not any(segment.exact.by_feature for segment in segments):
        return  # constants keep their order
    chains = {
        order.feature: _rising(order, slots[order.feature], factor)
        for order in orders
        if order.feature in slots
    }
    seen = {j: each.is_seen for j, each in slots.items()}
    for segment in reversed(segments):
        feature = int(tree.feature[segment.node])
        is_held = segment.children and feature in chains
        if is_held and _hold_order(segment, feature, chains[feature], seen):
            _cancel_mean_error(segment, tree)


def _round(segment: CardSegment) -> None:
    """Round one segment's points.

    The constant is chosen to cancel the mean error, as far as it can while no row's error exceeds
    half a point for each feature and half a point for the constant.
    """
    points = {j: np.rint(each) for j, each in segment.exact.by_feature.items()}
    segment.whole = Points(0.0, points)
    (least, most), room = segment.errors(), (len(points) + 1) / 2
    unbiased = round(-segment.mean_error())
    segment.whole.constant = min(max(unbiased, math.ceil(-room - least)), math.floor(room - most))


def _rising(order: Order, slots: Slots, factor: float) -> list[int]:
    """List the slots in the order along which the points must not fall."""
    chain = list(range(slots.n_intervals) or order.levels)
    return chain if order.sign * factor > 0 else chain[::-1]


def _hold_order(
    parent: CardSegment, feature: int, chain: list[int], seen: dict[int, Bools]
) -> bool:
    """Raise points wherever rounding made them fall across a split, and tell whether any moved."""
    branch = np.full(len(parent.children[0].allowed[feature]), -1)
    for position, child in enumerate(parent.children):
        branch[child.allowed[feature]] = position
    has_moved = False
    for step, (low, high) in enumerate(pairwise(branch[chain].tolist())):
        if low == high or min(low, high) < 0:
            continue
        move = _Move(feature, chain[step], chain[step + 1])
        pairs = _adjacent_ends(parent.children[low], parent.children[high], move)
        if fall := max((_fall(*pair, move, seen) for pair in pairs), default=0):
            for child in parent.children:
                _lift(child, feature, chain[: step + 1], chain[step + 1 :], fall)
            has_moved = True
    return has_moved


def _cancel_mean_error(top: CardSegment, tree: Tree) -> None:
    """Shift all the points below ``top`` by a whole number, to bring their mean error near 0."""
    ends = top.ends()
    weights = np.array([tree.weight[end.node] * (not tree.n_children[end.node]) for end in ends])
    if weights.any():
        _shift(top, -round(np.average([end.mean_error() for end in ends], weights=weights)))


def _fall(
    before: CardSegment,
    after: CardSegment,
    shared: dict[int, Bools],
    move: _Move,
    seen: dict[int, Bools],
) -> float:
    """Return the most points that rounding alone makes a row lose by the move.

    The model's own order need not hold where another feature has an unseen level. Such rows are
    left out if the exact points fall there too.
    """

    def loss(first: Points, second: Points) -> Points:
        return _at(first, move.feature, move.low) - _at(second, move.feature, move.high)

    whole = loss(before.whole, after.whole)
    if whole.extremes(shared)[1] <= 0:
        return 0
    exact = loss(before.exact, after.exact)
    for rows in (shared, {j: each & shared.get(j, True) for j, each in seen.items()}):
        if all(each.any() for each in rows.values()) and exact.extremes(rows)[1] < _TIE:
            return max(whole.extremes(rows)[1], 0)
    return 0


def _at(points: Points, feature: int, slot: int) -> Points:
    """Return the points of the rows in one slot of a feature, with that slot's in the constant."""
    others = dict(points.by_feature)
    own = others.pop(feature)[slot] if feature in others else 0
    return Points(points.constant + own, others)


def _adjacent_ends(
    lower: CardSegment, higher: CardSegment, move: _Move
) -> Iterator[tuple[CardSegment, CardSegment, dict[int, Bools]]]:
    """Yield the pairs of ends between which the move takes rows, with those rows' other slots."""
    (feature, low, high), waiting = move, [(lower, higher)]
    while waiting:
        before, after = waiting.pop()
        shared = {j: each & after.allowed.get(j, True) for j, each in before.allowed.items()}
        del shared[feature]
        is_beside = before.allowed[feature][low] and after.allowed[feature][high]
        if not is_beside or not all(each.any() for each in shared.values()):
            continue
        if before.children:
            waiting += [(child, after) for child in before.children]
        elif after.children:
            waiting += [(before, child) for child in after.children]
        else:
            yield before, after, after.allowed | shared


def _lift(
    top: CardSegment, feature: int, below: list[int], above: list[int], amount: float
) -> None:
    """Add ``amount`` to the slots ``above``, as a constant if the segment has none ``below``."""
    allowed = top.allowed[feature]
    if not allowed[above].any():
        return
    if not allowed[below].any():
        _shift(top, amount)
        return
    step = np.zeros(len(allowed))
    step[above] = amount
    for segment in top.walk():
        segment.whole.by_feature[feature] = segment.whole.of(feature) + step


def _shift(top: CardSegment, amount: float) -> None:
    for segment in top.walk():
        segment.whole.constant += amount

"""Tells a signed feature's cap, such as 90 days late, from a code that is outside its order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._config import method
from .._config.warning import warn_caller
from .._model.records import Order
from .._model.tree import Tree
from .._training.training_set import TrainingSet
from .._typing import Bools

_CODE = re.compile(r"-[1-9]|-?(?:9+[6-9](?:\.9+)?|([78])\1+)")  # such as -1, 98, -999 and 8888


def is_spelled_like_a_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def with_caps_in_order(data: TrainingSet, orders: Sequence[Order]) -> TrainingSet:
    """A code escapes the sign, so a far value must be spelled like one, or its rows refute it."""
    caps = frozenset(
        (order.feature, value)
        for order in orders
        for value in data.far_codes.get(order.feature, np.empty(0)).tolist()
        if not (is_spelled_like_a_code(value) or _refutes(data, order, value))
    )
    return replace(data, no_codes=data.no_codes | caps) if caps else data


def warn_of_found_codes(tree: Tree, data: TrainingSet, orders: Sequence[Order]) -> None:
    for feature, *_ in orders:
        codes = tree.leaves.terms.special_values.get(feature, ())
        if len(found := np.setdiff1d(codes, data.given_codes.get(feature, ()))):
            warn_caller(
                f"In {data.encoding.labels[feature]!r}, these far values are taken for codes, "
                f"outside the order of coef_signs: {', '.join(f'{x:.15g}' for x in found)}. Name "
                "them in special_values to confirm this, or clip the column if they are amounts."
            )


def _refutes(data: TrainingSet, order: Order, value: float) -> bool:
    """Whether its rows' outcome is on the wrong side of that of the nearest ordinary rows."""
    x, codes = data.column(order.feature, data.rows), data.codes(True)
    is_own, is_ordinary = x == value, ~(np.isnan(x) | np.isin(x, codes[order.feature]))
    if not is_ordinary.any():
        return False
    side = 1 if value > x[is_ordinary][0] else -1
    shares = np.sort(0.5 + side * (0.5 - np.array(method.NEAREST_SHARES)))
    own, n_own, _ = _moments(data, is_own)
    for edge in data.quantiles(np.array([order.feature]), shares, codes)[:, 0]:
        is_near = is_ordinary & (side * x > side * edge)  # past any heavy value, such as 0
        is_near = is_near if is_near.any() else side * x == (side * x)[is_ordinary].max()
        near, n_near, _ = _moments(data, is_near)
        variance = _moments(data, is_near | is_own)[2] * (1 / n_own + 1 / n_near)
        if order.sign * side * (near - own) > method.REFUTING_ERRORS * np.sqrt(variance):
            return True
    return False


def _moments(data: TrainingSet, chosen: Bools) -> tuple[float, float, float]:
    """The target's mean, weight and variance."""
    y, weights = data.targets.values[chosen], data.targets.weights
    weights = np.ones(len(y)) if weights is None else weights[chosen]
    mean = np.average(y, weights=weights)
    return mean, weights.sum(), np.average((y - mean) ** 2, weights=weights)

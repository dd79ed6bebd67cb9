"""Stores what a model keeps of its fit: its summary, its pruning and its folds.

The classes are in ``_model/records.py``, and ``form.py`` calls these functions.
"""

from __future__ import annotations

from types import NoneType
from typing import Any

import numpy as np

from .._data.encoding import UNSEEN, Encoding
from .._model.records import KINDS, Distributions, FoldRecord, Order, Pruning, Record, Summary
from .._model.tree import Tree
from .._typing import Floats, Ints
from .values import ArrayReader, encode_array, entry, list_of, require

_WEIGHT_KINDS = ("auto", "count", "relative")


def encode_summary(summary: Summary) -> dict[str, Any]:
    return {"target": summary.target, "record": summary.record and _encode_record(summary.record)}


def _encode_record(record: Record) -> dict[str, Any]:
    stored: dict[str, Any] = {
        **{name: encode_array(array) for name, array in record.distributions._asdict().items()},
        "gaps": encode_array(record.gaps.astype(np.int32)),
        "fingerprint": encode_array(np.array(record.fingerprint)),
        "class_weights": encode_array(record.class_weights),
        "weight_kind": record.weight_kind,
        "lasso": record.lasso,
    }
    for name in ("orders", "level_orders"):
        if orders := getattr(record, name):
            stored[name] = list(map(_encode_order, orders))
    if record.counts is not None:
        stored["counts"] = encode_array(record.counts)
    return stored


def _encode_order(order: Order) -> dict[str, Any]:
    levels = list(map(int, order.levels))
    return {"feature": int(order.feature), "sign": int(order.sign), "levels": levels}


def decode_summary(arrays: ArrayReader, fitted: Any, tree: Tree, encoding: Encoding) -> Summary:
    """Read the ``summary`` of a ``fitted`` section, and check it against the tree and the
    encoding.
    """
    stored = entry(fitted, "summary", dict)
    target, record = entry(stored, "target", str, NoneType), entry(stored, "record", dict, NoneType)
    if record is not None:
        record = _decode_record(arrays, record, tree, encoding)
    return Summary(target, record)


def _decode_record(arrays: ArrayReader, stored: Any, tree: Tree, encoding: Encoding) -> Record:
    value = arrays.read(stored, "value", float, None)
    distributions = Distributions(
        arrays.read(stored, "start", np.int32, encoding.n_features + 1),
        value,
        arrays.read(stored, "share", float, len(value)),
    )
    _check_distributions(distributions, encoding.n_levels)
    gaps = arrays.read(stored, "gaps", np.int32, None)
    require(
        np.array_equal(gaps, np.intersect1d(gaps, np.flatnonzero(encoding.n_levels < 0))),
        "'gaps' does not list numeric features in order",
    )
    fingerprint = arrays.read(stored, "fingerprint", float, 4)
    require(np.isfinite(fingerprint).all(), "'fingerprint' is not finite")
    costs = arrays.read(stored, "class_weights", float, None)
    require(
        len(costs) in (0, tree.value.shape[1]) and ((costs > 0) & (costs < np.inf)).all(),
        "'class_weights' does not hold a weight for each class",
    )
    weight_kind = entry(stored, "weight_kind", str)
    require(weight_kind in _WEIGHT_KINDS, "'weight_kind' is unknown")
    lasso = entry(stored, "lasso", bool)
    orders, ranks = (
        _decode_orders(stored, x, encoding.n_levels) for x in ("orders", "level_orders")
    )
    marks = tuple(fingerprint.tolist())
    counts = _decode_counts(arrays, stored, tree) if "counts" in stored else None
    return Record(distributions, gaps, marks, costs, weight_kind, lasso, orders, counts, ranks)


def _decode_counts(arrays: ArrayReader, stored: Any, tree: Tree) -> Floats:
    counts = arrays.read(stored, "counts", float, *tree.leaves.centre.shape, 2)
    require(((counts >= 0) & (counts < np.inf)).all(), "'counts' is negative or not finite")
    return counts


def _decode_orders(stored: Any, name: str, n_levels: Ints) -> tuple[Order, ...]:
    listed = list_of(stored.get(name, []), name, dict)
    orders = tuple(_decode_order(order, n_levels) for order in listed)
    require(len({order.feature for order in orders}) == len(orders), f"{name!r} repeats a feature")
    return orders


def _decode_order(stored: Any, n_levels: Ints) -> Order:
    feature, sign = entry(stored, "feature", int), entry(stored, "sign", int)
    levels = list_of(entry(stored, "levels", list), "levels", int)
    require(0 <= feature < len(n_levels), "'orders' names an unknown feature")
    require(sign in (1, -1), "'orders' holds a sign that is neither 1 nor -1")
    require(
        len(set(levels)) == len(levels) and all(0 <= code < n_levels[feature] for code in levels),
        "'orders' holds a level that is unknown or repeated",
    )
    return Order(feature, sign, tuple(levels))


def _check_distributions(distributions: Distributions, n_levels: Ints) -> None:
    """Check the training distributions.

    Compiled code uses their starts and level codes as indices.
    """
    start, value, share = distributions
    require(
        start[0] == 0 and start[-1] == len(value) and (start[1:] > start[:-1]).all(),
        "a feature has no distribution",
    )
    require(
        ((share > 0) & (share < 2)).all()
        and np.allclose(np.add.reduceat(share, start[:-1]), 1, rtol=0, atol=1e-6),
        "a feature's shares do not sum to 1",
    )
    limit = n_levels.repeat(np.diff(start))
    is_code = (value == value.clip(UNSEEN, limit - 1).round()) & (value >= UNSEEN)
    require(
        np.where(limit < 0, ~np.isinf(value), is_code).all(),
        "a distribution holds a value that its feature cannot take",
    )


def decode_pruning(arrays: ArrayReader, stored: Any) -> Pruning | None:
    """Read the results of cross-validation, or return None if the fit had no folds."""
    if stored is None:
        return None
    multipliers, shares = (arrays.read(stored, n, float, None) for n in ("multipliers", "shares"))
    return Pruning(
        arrays.read_number(stored, "multiplier"),
        arrays.read_number(stored, "share"),
        multipliers,
        shares,
        arrays.read(stored, "loss", float, len(multipliers), len(shares)),
    )


def decode_folds(stored: Any) -> FoldRecord | None:
    """Read what the fit found of dependence between rows, or return None if nothing was stored."""
    if stored is None:
        return None
    kind, key = entry(stored, "kind", str), list_of(entry(stored, "key", list), "key", str)
    sizes = [entry(stored, name, float) for name in ("copies", "redundancy")]
    require(kind in KINDS and all(0 < size < np.inf for size in sizes), "'folds' is impossible")
    return FoldRecord(kind, tuple(key), *sizes)

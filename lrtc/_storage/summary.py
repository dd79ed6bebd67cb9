"""A model's summary of its training table as plain values."""

from __future__ import annotations

from types import NoneType
from typing import Any

import numpy as np

from .._data.encoding import UNSEEN, Encoding
from .._model.records import Distributions, Record, Summary
from .._model.tree import Tree
from .._typing import Ints
from .arrays import ArrayReader, encode_array
from .plain import entry, require

_WEIGHT_KINDS = ("auto", "count", "relative")


def encode_summary(summary: Summary) -> dict[str, Any]:
    return {"target": summary.target, "record": summary.record and _encode_record(summary.record)}


def _encode_record(record: Record) -> dict[str, Any]:
    return {
        **{name: encode_array(array) for name, array in record.distributions._asdict().items()},
        "gaps": encode_array(record.gaps.astype(np.int32)),
        "fingerprint": encode_array(np.array(record.fingerprint)),
        "class_weights": encode_array(record.class_weights),
        "weight_kind": record.weight_kind,
        "lasso": record.lasso,
    }


def decode_summary(arrays: ArrayReader, fitted: Any, tree: Tree, encoding: Encoding) -> Summary:
    if arrays.version == 1:
        return Summary(None)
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
    return Record(distributions, gaps, tuple(fingerprint.tolist()), costs, weight_kind, lasso)


def _check_distributions(distributions: Distributions, n_levels: Ints) -> None:
    """Compiled code takes the starts and the level codes as indices."""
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

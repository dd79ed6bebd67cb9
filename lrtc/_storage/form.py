"""An estimator's fitted state as a versioned dict of plain values; see ``docs/file-format.md``."""

from __future__ import annotations

import dataclasses
import platform
from types import NoneType
from typing import Any

import numpy as np
import scipy
import sklearn
from sklearn.base import ClassifierMixin

from .._config import __version__
from .._model.fitted import FittedModel, with_twins_of
from .._model.records import KINDS, FoldRecord, Pruning
from .._model.tree import CRITERIA, NO_CHANGES, Changes, Equations, Terms, Tree
from .arrays import ArrayReader, encode_array
from .checks import check_logits, check_tree
from .encoding import decode_encoding, encode_encoding
from .labels import decode_labels, encode_labels
from .plain import entry, list_of, require
from .summary import decode_summary, encode_summary

FORMAT, VERSION = "lrtc", 2

_NODE_INDICES = (
    "first_child", "n_children", "feature", "fallback", "level_start", "plane", "equation",
)  # fmt: skip


def encode_model(model: FittedModel) -> dict[str, Any]:
    """``classes`` is None for a regressor, and for labels that are not plain values."""
    stored: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "libraries": {
            "lrtc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
            "scikit-learn": sklearn.__version__,
        },
        "fitted": None,
    }
    if "tree_" in vars(model):
        stored["fitted"] = {
            **encode_encoding(model.encoding_),
            "classes": encode_labels(model.classes_) if "classes_" in vars(model) else None,
            "tree": _encode_fields(model.tree_),
            "pruning": model.pruning_ and _encode_fields(model.pruning_),
            "folds": model.folds_ and {**vars(model.folds_), "key": list(model.folds_.key)},
            "summary": encode_summary(model.summary_),
        }
    return stored


def _encode_fields(value: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(value):
        return encode_array(np.asarray(value))
    return {f.name: _encode_fields(getattr(value, f.name)) for f in dataclasses.fields(value)}


def check_format(stored: Any) -> None:
    if type(stored) is not dict or stored.get("format") != FORMAT:
        raise ValueError("This is not an lrtc model.")
    version = entry(stored, "version", int)
    if version > VERSION:
        raise ValueError(
            f"The model is stored in format version {version}, but lrtc {__version__} reads "
            f"only up to version {VERSION}. Upgrade lrtc."
        )
    require(version >= 1, "its version is below 1")


def restore_model(model: FittedModel, fitted: Any, version: int) -> None:
    """Check the fitted state and give it to ``model``, whose own ``classes_`` stand in for None."""
    encoding = decode_encoding(fitted, version)
    n_classes = 0
    if isinstance(model, ClassifierMixin):
        if "classes_" not in vars(model) or fitted.get("classes") is not None:
            model.classes_ = decode_labels(entry(fitted, "classes", dict))
        n_classes = len(model.classes_)
    else:
        entry(fitted, "classes", NoneType)
    arrays = ArrayReader(version)
    try:
        tree = _decode_tree(arrays, entry(fitted, "tree", dict), n_classes, encoding.n_features)
        pruning = _decode_pruning(arrays, entry(fitted, "pruning", dict, NoneType))
        check_tree(tree, encoding.n_levels)
        if n_classes:
            check_logits(tree)
        folds = _decode_folds(entry(fitted, "folds", dict, NoneType) if version > 1 else None)
        model.folds_, model.summary_ = folds, decode_summary(arrays, fitted, tree, encoding)
    except OverflowError:
        require(False, "a number is too large")
    model.tree_, model.encoding_, model.pruning_ = tree, with_twins_of(tree, encoding), pruning


def _decode_tree(arrays: ArrayReader, stored: Any, n_classes: int, n_features: int) -> Tree:
    weight = arrays.read(stored, "weight", float, None)
    n_nodes, n_outputs = len(weight), n_classes if n_classes > 2 else 1
    scores = arrays.read(stored, "attribute_scores", float, n_nodes, None, None)
    require(
        scores.shape[1:] in ((0, 0), (n_features, len(CRITERIA))),
        "'attribute_scores' has the wrong shape",
    )
    leaves = _decode_equations(arrays, entry(stored, "leaves", dict), n_outputs)
    return Tree(
        **{name: arrays.read(stored, name, np.int32, n_nodes) for name in _NODE_INDICES},
        threshold=arrays.read(stored, "threshold", float, n_nodes),
        level_branch=arrays.read(stored, "level_branch", np.int32, None),
        leaves=leaves,
        planes=_decode_equations(arrays, entry(stored, "planes", dict), 1),
        class_offset=arrays.read(stored, "class_offset", float, n_outputs),
        weight=weight,
        value=arrays.read(stored, "value", float, n_nodes, max(n_classes, 1)),
        gain=arrays.read(stored, "gain", float, n_nodes),
        converged=arrays.read(stored, "converged", bool, n_nodes),
        history=arrays.read(stored, "history", float, None, 3),
        attribute_scores=scores,
        changes=_decode_changes(arrays, stored) if arrays.version > 1 else NO_CHANGES,
    )


def _decode_changes(arrays: ArrayReader, tree: Any) -> Changes:
    stored = entry(tree, "changes", dict)
    coef = arrays.read(stored, "coef", float, None)
    return Changes(
        centre=arrays.read(stored, "centre", float, None),
        intercept=arrays.read(stored, "intercept", float, None, None),
        coef=coef,
        **{n: arrays.read(stored, n, np.int32, len(coef)) for n in ("node", "output", "term")},
    )


def _decode_equations(arrays: ArrayReader, stored: Any, n_outputs: int) -> Equations:
    terms = _decode_terms(arrays, entry(stored, "terms", dict))
    intercept = arrays.read(stored, "intercept", float, None, n_outputs)
    count = len(intercept)
    return Equations(
        terms,
        intercept,
        arrays.read(stored, "coef", float, count, n_outputs, len(terms)),
        *(arrays.read(stored, name, float, count, len(terms)) for name in ("centre", "scale")),
        *(arrays.read(stored, name, float, count, terms.n_slopes) for name in ("low", "high")),
    )


def _decode_terms(arrays: ArrayReader, stored: Any) -> Terms:
    feature = arrays.read(stored, "feature", np.int32, None)
    start = arrays.read(stored, "start", float, None)
    return Terms(
        feature,
        arrays.read(stored, "level", np.int32, len(feature)),
        start,
        arrays.read(stored, "stop", float, len(start)),
        arrays.read(stored, "fill", float, len(start)),
        arrays.read(stored, "special", float, None) if arrays.version > 1 else np.empty(0),
    )


def _decode_pruning(arrays: ArrayReader, stored: Any) -> Pruning | None:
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


def _decode_folds(stored: Any) -> FoldRecord | None:
    if stored is None:
        return None
    kind, key = entry(stored, "kind", str), list_of(entry(stored, "key", list), "key", str)
    sizes = [entry(stored, name, float) for name in ("copies", "redundancy")]
    require(kind in KINDS and all(0 < size < np.inf for size in sizes), "'folds' is impossible")
    return FoldRecord(kind, tuple(key), *sizes)

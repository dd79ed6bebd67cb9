"""Turns a fitted estimator into a dict of plain values with a format version, and back.

JSON files and pickles both hold this dict. ``docs/file-format.md`` describes it.
"""

from __future__ import annotations

import platform
from types import NoneType
from typing import Any

import numpy as np
import scipy
import sklearn
from sklearn.base import ClassifierMixin

from .._config import __version__
from .._model.fitted import FittedModel, with_twins_of
from .checks import check_offsets
from .encoding import decode_encoding, encode_encoding
from .migrations import migrate
from .records import decode_folds, decode_pruning, decode_summary, encode_summary
from .tree import decode_tree
from .values import (
    ArrayReader,
    decode_labels,
    encode_fields,
    encode_labels,
    entry,
    require,
)

FORMAT, VERSION = "lrtc", 3


def encode_model(model: FittedModel) -> dict[str, Any]:
    """Return the stored form of a model, without its parameters.

    ``fitted`` is None before ``fit``. Its ``classes`` is None for a regressor, and for labels that
    JSON cannot hold.
    """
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
            "tree": encode_fields(model.tree_),
            "pruning": model.pruning_ and encode_fields(model.pruning_),
            "folds": model.folds_ and {**vars(model.folds_), "key": list(model.folds_.key)},
            "summary": encode_summary(model.summary_),
        }
    return stored


def check_format(stored: Any) -> None:
    """Raise ``ValueError`` unless ``stored`` is an lrtc model in a version that this release
    reads.
    """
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
    """Check the ``fitted`` section of any format version, and set the model's fitted attributes.

    A pickle holds labels that are not plain values as an attribute, so a classifier may already
    have its ``classes_``.
    """
    stored_classes = entry(fitted, "classes", dict, NoneType)
    try:
        if not isinstance(model, ClassifierMixin):
            require(stored_classes is None, "a regressor has 'classes'")
        elif stored_classes is not None or "classes_" not in vars(model):
            model.classes_ = decode_labels(entry(fitted, "classes", dict))
        n_classes = len(getattr(model, "classes_", ()))
        fitted, arrays = migrate(fitted, version, n_classes), ArrayReader()
        encoding = decode_encoding(fitted)
        tree = decode_tree(arrays, entry(fitted, "tree", dict), n_classes, encoding.n_levels)
        check_offsets(tree, encoding.offsets)
        model.pruning_ = decode_pruning(arrays, entry(fitted, "pruning", dict, NoneType))
        model.folds_ = decode_folds(entry(fitted, "folds", dict, NoneType))
        model.summary_ = decode_summary(arrays, fitted, tree, encoding)
    except OverflowError:
        require(False, "a number is too large")
    model.tree_, model.encoding_ = tree, with_twins_of(tree, encoding)

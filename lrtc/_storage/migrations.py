"""Converts a model from an earlier format version to the current one, as it is loaded.

This is the only module that knows the earlier versions. Each step takes the plain values of one
version and returns those of the next, and leaves its argument unchanged. Nothing vouches for a
step's input, so it reads with ``entry`` and an ``ArrayReader``. ``docs/file-format.md`` describes
the versions, and ``tests/stored`` holds files of each.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._config.limits import check_limit
from .._model.family import Gaussian, family_of_classes
from .._model.tree import Changes, Tree
from .._typing import Floats
from .encoding import decode_encoding
from .tree import decode_tree
from .values import MAX_NUMBERS, ArrayReader, encode_array, encode_fields, entry, require

_ROUNDING = 1e-10  # as a share of the sizes of the numbers that are added


def default_parameters(estimator: type[Any], version: int) -> dict[str, Any]:
    """Return the value of each parameter that a stored model lacks.

    It is today's default, unless the release that wrote ``version`` behaved otherwise.
    """
    defaults = dict(estimator.__init__.__kwdefaults__ or {})
    if version == 1 and "select_terms" in defaults:
        defaults["select_terms"] = False
    return defaults


def migrate(fitted: Any, version: int, n_classes: int) -> Any:
    """Return the ``fitted`` section in the current version. ``n_classes`` is 0 for a regressor."""
    if version < 2:
        fitted = _from_version_1(fitted)
    if version < 3:
        fitted = _from_version_2(fitted, n_classes)
    return fitted


def _from_version_1(fitted: Any) -> dict[str, Any]:
    """Add, in their empty forms, the sections that version 1 lacked."""
    tree, empty = dict(entry(fitted, "tree", dict)), encode_array(np.empty(0))
    for name in ("leaves", "planes"):
        equations = entry(tree, name, dict)
        tree[name] = equations | {"terms": entry(equations, "terms", dict) | {"special": empty}}
    tree["changes"] = dict.fromkeys(("centre", "node", "output", "term", "coef"), empty)
    tree["changes"]["intercept"] = encode_array(np.empty((0, 0)))
    summary = {"target": None, "record": None}
    return fitted | {
        "tree": tree,
        "bins": [],
        "conventions": None,
        "folds": None,
        "summary": summary,
    }


def _from_version_2(fitted: Any, n_classes: int) -> dict[str, Any]:
    """Name the family, say that there are no offsets, and keep each coefficient once.

    Version 2 stored the leaves' equations. For a model with a base it also stored the changes, as
    a list of entries, and those are now the model.
    """
    fitted = fitted | {"exposure": None, "offset": None}
    old = entry(fitted, "tree", dict)
    leaves, arrays = entry(old, "leaves", dict), ArrayReader()
    intercept = arrays.read(leaves, "intercept", float, None, None)
    coef = arrays.read(leaves, "coef", float, *intercept.shape, None)
    changes = _changes_of_entries(arrays, entry(old, "changes", dict), coef.shape[1:])
    tree = old | {
        "family": encode_fields(family_of_classes(n_classes) if n_classes else Gaussian()),
        "terms": entry(leaves, "terms", dict),
        "changes": encode_fields(
            Changes.at_leaves(intercept, coef) if changes is None else changes
        ),
        "statistics": leaves,
        "is_imposed": encode_array(np.zeros(len(arrays.read(old, "weight", float, None)), bool)),
    }
    if changes is not None:
        decoded = decode_tree(ArrayReader(), tree, n_classes, decode_encoding(fitted).n_levels)
        require(
            _adds_up(decoded, intercept, coef), "'changes' do not add up to the leaves' equations"
        )
    return fitted | {"tree": tree}


def _changes_of_entries(
    arrays: ArrayReader, stored: Any, row_shape: tuple[int, ...]
) -> Changes | None:
    """Read version 2's changes, or return None if it has none.

    ``row_shape`` is (n_outputs, n_terms).
    """
    centre, coef = (arrays.read(stored, name, float, None) for name in ("centre", "coef"))
    intercept = arrays.read(stored, "intercept", float, None, None)
    places = tuple(arrays.read(stored, k, np.int32, len(coef)) for k in ("node", "output", "term"))
    if not (len(intercept) or len(coef) or len(centre)):
        return None
    shape = (len(intercept), *row_shape)
    check_limit(math.prod(shape), MAX_NUMBERS, "numbers in a stored model")
    require(
        all(((each >= 0) & (each < n)).all() for each, n in zip(places, shape, strict=True)),
        "'changes' do not fit the tree",
    )
    require(
        not len(coef) or (np.diff(np.ravel_multi_index(places, shape)) > 0).all(),
        "'changes' are out of order",
    )
    require(coef.all(), "'changes' hold a coefficient of 0")
    table = np.zeros(shape)
    table[places] = coef
    return Changes(True, centre, intercept, table)


def _adds_up(tree: Tree, intercept: Floats, coef: Floats) -> bool:
    """Tell whether the tree's derived leaves are, within rounding, those that were stored."""
    changes, leaves = tree.changes, tree.leaves

    def agree(derived: Floats, stored: Floats, size: Floats) -> bool:
        return bool((np.abs(derived - stored) <= _ROUNDING * size).all())

    with np.errstate(over="ignore", invalid="ignore"):
        moves = np.abs(leaves.coef * (leaves.centre - changes.centre)[:, None]).sum(axis=2)
        return (
            coef.shape == leaves.coef.shape
            and agree(leaves.coef, coef, tree.path_sums(np.abs(changes.table)))
            and agree(
                leaves.intercept, intercept, tree.path_sums(np.abs(changes.intercept)) + moves
            )
        )

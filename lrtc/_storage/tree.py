"""Decodes the stored arrays of a ``Tree``.

``form.py`` calls this for every loaded model. Each array is read with the shape that the others
imply, and ``checks.py`` then checks the values.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .._model.family import FAMILIES, Family, Tweedie, family_of_classes
from .._model.tree import CRITERIA, Changes, Equations, Terms, TermStatistics, Tree
from .._typing import Floats, Ints
from .checks import check_tree
from .values import ArrayReader, entry, require

_NODE_INDICES = (
    "first_child", "n_children", "feature", "fallback", "level_start", "plane", "equation",
)  # fmt: skip


def decode_tree(arrays: ArrayReader, stored: Any, n_classes: int, n_levels: Ints) -> Tree:
    """Read and check a tree. ``n_classes`` is 0 for a regressor; ``n_levels`` is the encoding's."""
    weight = arrays.read(stored, "weight", float, None)
    n_nodes, n_outputs = len(weight), n_classes if n_classes > 2 else 1
    scores = arrays.read(stored, "attribute_scores", float, n_nodes, None, None)
    require(
        scores.shape[1:] in ((0, 0), (len(n_levels), len(CRITERIA))),
        "'attribute_scores' has the wrong shape",
    )
    terms = _decode_terms(arrays, entry(stored, "terms", dict))
    tree = Tree(
        **{name: arrays.read(stored, name, np.int32, n_nodes) for name in _NODE_INDICES},
        threshold=arrays.read(stored, "threshold", float, n_nodes),
        level_branch=arrays.read(stored, "level_branch", np.int32, None),
        family=_decode_family(entry(stored, "family", dict), n_classes),
        terms=terms,
        changes=_decode_changes(arrays, entry(stored, "changes", dict), n_outputs, len(terms)),
        statistics=TermStatistics(*_statistics(arrays, entry(stored, "statistics", dict), terms)),
        planes=_decode_planes(arrays, entry(stored, "planes", dict)),
        class_offset=arrays.read(stored, "class_offset", float, n_outputs),
        weight=weight,
        value=arrays.read(stored, "value", float, n_nodes, max(n_classes, 1)),
        gain=arrays.read(stored, "gain", float, n_nodes),
        is_imposed=arrays.read(stored, "is_imposed", bool, n_nodes),
        converged=arrays.read(stored, "converged", bool, n_nodes),
        history=arrays.read(stored, "history", float, None, 3),
        attribute_scores=scores,
    )
    check_tree(tree, n_levels)
    return tree


def _decode_family(stored: Any, n_classes: int) -> Family:
    kind = FAMILIES.get(entry(stored, "name", str))
    require(kind and kind.link == entry(stored, "link", str), "its family or link is unknown")
    assert kind is not None
    family = kind(**{f.name: entry(stored, f.name, float) for f in dataclasses.fields(kind)})
    fits = family == family_of_classes(n_classes) if n_classes else not family.has_classes
    require(fits, "its family does not fit its 'classes'")
    if isinstance(family, Tweedie):
        is_possible = 1 <= family.power <= 2 and 0 < family.dispersion < np.inf
        require(is_possible, "its family's power or dispersion is impossible")
    return family


def _decode_terms(arrays: ArrayReader, stored: Any) -> Terms:
    feature = arrays.read(stored, "feature", np.int32, None)
    start = arrays.read(stored, "start", float, None)
    return Terms(
        feature,
        arrays.read(stored, "level", np.int32, len(feature)),
        start,
        arrays.read(stored, "stop", float, len(start)),
        arrays.read(stored, "fill", float, len(start)),
        arrays.read(stored, "special", float, None),
    )


def _decode_changes(arrays: ArrayReader, stored: Any, n_outputs: int, n_terms: int) -> Changes:
    has_base = entry(stored, "has_base", bool)
    centre = arrays.read(stored, "centre", float, n_terms if has_base else 0)
    intercept = arrays.read(stored, "intercept", float, None, n_outputs)
    table = arrays.read(stored, "table", float, len(intercept), n_outputs, n_terms)
    return Changes(has_base, centre, intercept, table)


def _decode_planes(arrays: ArrayReader, stored: Any) -> Equations:
    terms = _decode_terms(arrays, entry(stored, "terms", dict))
    statistics = _statistics(arrays, stored, terms)
    n_planes = len(statistics[0])
    intercept = arrays.read(stored, "intercept", float, n_planes, 1)
    coef = arrays.read(stored, "coef", float, n_planes, 1, len(terms))
    return Equations(terms, intercept, coef, *statistics)


def _statistics(arrays: ArrayReader, stored: Any, terms: Terms) -> list[Floats]:
    """Read ``centre``, ``scale``, ``low`` and ``high``, which have a row for each equation."""
    centre = arrays.read(stored, "centre", float, None, len(terms))
    widths = {"scale": len(terms), "low": terms.n_slopes, "high": terms.n_slopes}
    return [centre, *(arrays.read(stored, k, float, len(centre), n) for k, n in widths.items())]

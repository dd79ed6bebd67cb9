"""Checks the estimators' parameters, each by itself.

``RULES`` says what each parameter allows. The estimators call ``check_params`` at the start of
``fit``, and ``settings`` then checks the combinations. The module also has the small readers of
numbers, lists and feature names that several parameters share.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._typing import Bools
from .limits import MAX_DEPTH, MAX_HINGES


class Rule(NamedTuple):
    """What a parameter allows: the ``words`` for the error message, and the test itself.

    ``a | b`` allows what either rule allows.
    """

    words: str
    allows: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(f"{self.words} or {other.words}", lambda x: self.allows(x) or other.allows(x))


def is_whole(value: Any) -> bool:
    """Return whether a value is a Python or NumPy integer. A bool is not."""
    return type(value) is int or isinstance(value, np.integer)


def _is_number(value: Any) -> bool:
    return is_whole(value) or isinstance(value, (float, np.floating))


def as_number(value: Any) -> float | None:
    """Return a finite number as a float, and None for anything else."""
    is_real = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    try:
        return float(value) + 0.0 if is_real and math.isfinite(value) else None
    except OverflowError:
        return None


def as_items(value: Any) -> list[Any]:
    """Return a collection's items as a list, or a list of the one value."""
    return list(value) if is_collection(value) else [value]


def is_collection(value: Any) -> bool:
    """Return whether a value holds several items. Text and dicts count as single values."""
    is_sized = isinstance(value, Collection) and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str | bytes | Mapping)


def whole(least: int, most: float = math.inf) -> Rule:
    """Return a rule that allows the integers from ``least`` to ``most``."""
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Rule(f"an integer {bounds}", lambda x: is_whole(x) and least <= x <= most)


def one_of(*choices: str) -> Rule:
    """Return a rule that allows only these strings."""
    return Rule(" or ".join(map(repr, choices)), lambda x: isinstance(x, str) and x in choices)


_NONE = Rule("None", lambda x: x is None)
_BOOL = Rule("True or False", lambda x: isinstance(x, (bool, np.bool_)))
_AMOUNT = Rule("a finite number of at least 0", lambda x: _is_number(x) and 0 <= x < math.inf)
_FRACTION = Rule("a fraction in (0, 1]", lambda x: _is_number(x) and not is_whole(x) and 0 < x <= 1)
_DICT = Rule("a dict", lambda x: x is not None and isinstance(x, Mapping))
_LIST = Rule(
    "a list of names, indices or booleans",
    lambda x: hasattr(x, "__iter__") and not isinstance(x, (str, Mapping)),
)
_COLUMN = Rule("the name or index of a column of X", lambda x: isinstance(x, str) or is_whole(x))
_SEGMENTS = Rule(
    "a list of features and (feature, cuts or levels) pairs",
    lambda x: is_collection(x) and not isinstance(x, set | frozenset),  # which have no order
)
_SPLITS = Rule(
    "a splitter or a list of (train, test) indices",
    lambda x: not isinstance(x, str) and (hasattr(x, "split") or isinstance(x, Iterable)),
)

RULES: dict[str, Rule] = {
    "loss": one_of("squared_error", "poisson", "gamma", "tweedie"),
    "power": Rule("a number from 1 to 2", lambda x: _is_number(x) and 1 <= x <= 2),
    "exposure": _COLUMN | _NONE,
    "offset": _COLUMN | _NONE,
    "leaf_model": one_of("pooled", "independent", "constant"),
    "alpha": one_of("auto") | _AMOUNT,
    "l1_ratio": Rule("a number from 0 to 1", lambda x: _is_number(x) and 0 <= x <= 1),
    "n_hinges": one_of("auto") | whole(0, MAX_HINGES),
    "select_terms": one_of("auto") | _BOOL,
    "max_coefficients": whole(1) | _NONE,
    "binned": _BOOL,
    "clip": _BOOL,
    "smoothing": _AMOUNT,
    "prune": one_of("auto", "cv")
    | Rule("a number of at least 0", lambda x: _is_number(x) and x >= 0)
    | _NONE,
    "cv": whole(2) | _SPLITS | _NONE,
    "max_depth": whole(0, MAX_DEPTH) | _NONE,
    "max_leaf_nodes": whole(1) | _NONE,
    "min_samples_split": whole(2) | _FRACTION,
    "min_samples_leaf": whole(1) | _FRACTION,
    "min_impurity_decrease": _AMOUNT,
    "categorical_features": one_of("from_dtype") | _LIST | _NONE,
    "split_features": _LIST | _NONE,
    "leaf_features": _LIST | _NONE,
    "bins": Rule("a dict from feature to knots, edges or groups", _DICT.allows) | _NONE,
    "change_features": _LIST | _NONE,
    "coef_signs": _DICT | Rule("a sign per feature", _LIST.allows) | _NONE,
    "segments": _SEGMENTS | _NONE,
    "special_values": Rule("a dict from feature to codes", _DICT.allows) | _NONE,
    "class_weight": one_of("balanced") | _DICT | _NONE,
    "weight_kind": one_of("auto", "count", "relative"),
    "max_iter": whole(1, 10**9),
    "tol": one_of("auto") | _AMOUNT,
    "n_jobs": Rule("an integer other than 0", lambda x: is_whole(x) and x != 0) | _NONE,
    "random_state": whole(0, 2**32 - 1)
    | Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))
    | _NONE,
    "verbose": whole(0) | _BOOL,
    "max_features": whole(1) | _FRACTION | one_of("sqrt", "log2") | _NONE,
    "node_classes": one_of("best", "majority", "pair"),
    "cut": one_of("search", "half"),
}


def check_params(estimator: Any, own_rules: Mapping[str, Rule]) -> None:
    """Raise a ``ValueError`` for the first parameter whose value is not allowed.

    The estimator's ``own_rules`` take the place of those in ``RULES``.
    """
    for name, value in vars(estimator).items():
        rule = own_rules.get(name) or RULES.get(name)
        if rule is not None and not rule.allows(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rule.words}. "
                f"Got {value!r} instead."
            )


def select_features(
    selection: Any, names: Sequence[str] | None, n_features: int, parameter: str
) -> Bools:
    """Return the mask, of shape (n_features,), that a list of features stands for.

    ``selection`` holds names, indices or booleans, and None selects all features. ``parameter`` is
    its name, for error messages.
    """
    if selection is None:
        return np.ones(n_features, dtype=bool)
    items = list(selection)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_features:
            raise ValueError(
                f"{parameter} is a mask of length {len(items)}, but X has {n_features} features."
            )
        return np.array(items, dtype=bool)
    mask = np.zeros(n_features, dtype=bool)
    mask[feature_indices(items, names, n_features, parameter)] = True
    return mask


def feature_indices(
    items: Iterable[Any], names: Sequence[str] | None, n_features: int, parameter: str
) -> list[int]:
    """Return the index of each item, which is a column's name or a possibly negative index."""
    index_of = {name: j for j, name in enumerate(names or ())}
    indices = []
    for item in items:
        if isinstance(item, str) and item in index_of:
            indices.append(index_of[item])
        elif is_whole(item) and -n_features <= item < n_features:
            indices.append(int(item) % n_features)
        elif isinstance(item, str):
            why = "which is not a column of X" if names else "but X has no column names"
            raise ValueError(f"{parameter} names {item!r}, {why}.")
        else:
            raise ValueError(
                f"{parameter} holds {item!r}, which is neither a column name nor an index "
                f"below {n_features}."
            )
    return indices

"""Reads ``coef_signs``: the features in which the score may only rise, or only fall.

Each such *signed* feature becomes an ``Order``: its index, its sign, and the order of any levels.
This module also decides whether a far value of a signed feature is a code, which escapes the sign,
or a cap such as 90 days late, which does not. ``_growth.monotone`` grows a tree that keeps the
signs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from .._config import method
from .._config.params import feature_indices
from .._config.warning import warn_caller
from .._data.encoding import Encoding
from .._data.levels import as_new_level
from .._data.tables import Source, is_lazy
from .._model.records import Order
from .._model.tree import SLOPE, Terms, Tree
from .._typing import Bools, Floats, Table
from .training_set import TrainingSet

_CODE = re.compile(r"-[1-9]|-?(?:9+[6-9](?:\.9+)?|([78])\1+)")  # such as -1, 98, -999 and 8888


def read_signs(coef_signs: Any, data: TrainingSet, X: Table) -> tuple[Order, ...]:
    """Check ``coef_signs``, and return an ``Order`` for each signed feature, by ascending index.

    ``X`` is the table as the user passed it, whose dtypes declare the order of levels.
    """
    if coef_signs is None:
        return ()
    encoding, is_keyed = data.encoding, hasattr(coef_signs, "items")
    pairs = dict(coef_signs.items() if is_keyed else enumerate(coef_signs))
    if not is_keyed and len(pairs) != encoding.n_features:
        raise ValueError(
            f"coef_signs has {len(pairs)} signs, but X has {encoding.n_features} features."
        )
    features = feature_indices(pairs, encoding.names, encoding.n_features, "coef_signs")
    sign_of = dict(zip(features, pairs.values(), strict=True))
    for feature, sign in sign_of.items():
        if sign not in (-1, 0, 1):
            name = encoding.labels[feature]
            raise ValueError(f"coef_signs gives {name!r} the sign {sign!r}; use -1, 0 or 1.")
    sign_of = {j: int(sign) for j, sign in sorted(sign_of.items()) if sign}
    if sign_of and data.targets.n_classes > 2:
        raise ValueError(
            f"coef_signs needs two classes or a numeric target, but y has "
            f"{data.targets.n_classes} classes, each with its own coefficients."
        )
    signs = (Order(j, sign, _ordered_levels(encoding, j, X)) for j, sign in sign_of.items())
    return tuple(
        signed
        for signed in signs
        if encoding.levels[signed.feature] is None or len(signed.levels) > 1
    )


def signs_after_binning(signs: Sequence[Order], encoding: Encoding) -> tuple[Order, ...]:
    """Return the same signs for a binned model, in which a number's intervals are its levels."""
    intervals = {j: tuple(range(bins.n_intervals)) for j, bins in encoding.bins.items()}
    return tuple(
        signed._replace(levels=intervals.get(signed.feature, signed.levels)) for signed in signs
    )


def term_signs(signs: Sequence[Order], encoding: Encoding, terms: Terms) -> Floats | None:
    """Return the sign that each term's coefficient must have, or None if all are free.

    The shape is (n_terms,), and 0 is free. Only slopes and features with two levels get a sign
    here. The order of more levels is no sign of one coefficient, and is restored after growth.
    """
    sign_of = np.zeros(len(terms))
    for feature, sign, levels in signs:
        own = terms.feature == feature
        if not levels:
            sign_of[own & (terms.level == SLOPE)] = sign
        elif encoding.n_levels[feature] == 2:
            sign_of[own] = np.where(terms.level[own] == levels[1], sign, -sign)
    return sign_of if sign_of.any() else None


def level_orders(encoding: Encoding, X: Table) -> tuple[Order, ...]:
    """Return the order of each of X's ordered categories, for the pictures."""
    features = np.flatnonzero(encoding.unbinned.n_levels > 1).tolist()
    declared = _declared_orders(X, features) if features else {}
    return tuple(Order(j, 1, _as_codes(encoding, j, levels)) for j, levels in declared.items())


def _as_codes(encoding: Encoding, feature: int, levels: list[Any]) -> tuple[int, ...]:
    codes = {level: code for code, level in enumerate(encoding.levels[feature] or ())}
    codes.pop(None, None)
    return tuple(dict.fromkeys(codes[x] for x in map(as_new_level, levels) if x in codes))


def _ordered_levels(encoding: Encoding, feature: int, X: Table) -> tuple[int, ...]:
    """Return a feature's level codes from lowest to highest, without that of missing values."""
    codes = [code for code, level in enumerate(encoding.levels[feature] or ()) if level is not None]
    if len(codes) > 1 and (declared := _declared_orders(X, [feature])):
        return _as_codes(encoding, feature, declared[feature])
    if len(codes) > 2:
        raise ValueError(
            f"coef_signs names {encoding.labels[feature]!r}, which is categorical and has no "
            "order. Give it one, as in pandas.Categorical(values, categories, ordered=True)."
        )
    return tuple(codes)


def _declared_orders(X: Table, features: list[int]) -> dict[int, list[Any]]:
    """Return the categories of those of these columns that are ordered categoricals."""
    table = X if hasattr(X, "iloc") or is_lazy(X) else Source(X).data
    if hasattr(table, "iloc"):
        dtypes = table.dtypes.tolist()
        ordered = (j for j in features if getattr(dtypes[j], "ordered", False))
        return {j: dtypes[j].categories.tolist() for j in ordered}
    columns = {j: table[:, j] for j in features} if isinstance(table, nw.DataFrame) else {}
    return {j: _categories(x) for j, x in columns.items() if nw.is_ordered_categorical(x)}


def _categories(column: nw.Series[Any]) -> list[Any]:
    if isinstance(kind := column.dtype, nw.Enum):
        return list(kind.categories)
    return column.cat.get_categories().to_list()


def is_spelled_like_a_code(value: float) -> bool:
    """Return whether people use this number to mean "unknown", as they do -1 or 999."""
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def with_caps_as_amounts(data: TrainingSet, signs: Sequence[Order]) -> TrainingSet:
    """Return the same rows, with the caps of signed features no longer taken for codes.

    A code escapes the sign. So a far value stays a code only if it is spelled like one, or if its
    rows contradict the sign.
    """
    caps = frozenset(
        (signed.feature, value)
        for signed in signs
        for value in data.far_codes.get(signed.feature, np.empty(0)).tolist()
        if not (is_spelled_like_a_code(value) or _refutes(data, signed, value))
    )
    return replace(data, not_codes=data.not_codes | caps) if caps else data


def warn_of_found_codes(tree: Tree, data: TrainingSet, signs: Sequence[Order]) -> None:
    """Warn of each code in a signed feature that the user did not name."""
    for feature, *_ in signs:
        codes = tree.leaves.terms.special_values.get(feature, ())
        if len(found := np.setdiff1d(codes, data.given_codes.get(feature, ()))):
            warn_caller(
                f"In {data.encoding.labels[feature]!r}, these far values are taken for codes, "
                f"outside the order of coef_signs: {', '.join(f'{x:.15g}' for x in found)}. Name "
                "them in special_values to confirm this, or clip the column if they are amounts."
            )


def _refutes(data: TrainingSet, signed: Order, value: float) -> bool:
    """Return whether the rows with a far ``value`` clearly contradict the feature's sign.

    Their mean outcome is compared with that of the nearest ordinary rows.
    """
    x = data.column(signed.feature, data.rows)
    codes = data.codes(with_found=True)
    is_own = x == value
    is_ordinary = ~(np.isnan(x) | np.isin(x, codes[signed.feature]))
    if not is_ordinary.any():
        return False
    side = 1 if value > x[is_ordinary][0] else -1
    shares = np.sort(0.5 + side * (0.5 - np.array(method.NEAREST_SHARES)))
    own, n_own, _ = _target_moments(data, is_own)
    for edge in data.quantiles(np.array([signed.feature]), shares, codes)[:, 0]:
        is_near = is_ordinary & (side * x > side * edge)  # past any heavy value, such as 0
        is_near = is_near if is_near.any() else side * x == (side * x)[is_ordinary].max()
        near, n_near, _ = _target_moments(data, is_near)
        variance = _target_moments(data, is_near | is_own)[2] * (1 / n_own + 1 / n_near)
        if signed.sign * side * (near - own) > method.REFUTING_ERRORS * np.sqrt(variance):
            return True
    return False


def _target_moments(data: TrainingSet, chosen: Bools) -> tuple[float, float, float]:
    """Return the target's mean, total weight and variance in the ``chosen`` rows."""
    y = data.targets.values[chosen]
    weights = data.weights_of(data.rows[chosen])
    mean = np.average(y, weights=weights)
    return mean, weights.sum(), np.average((y - mean) ** 2, weights=weights)

"""Choose the terms that ``leaf_inference`` refits.

An interval is honest only if its rows did not choose its terms. Held-out rows get all the terms
of the model. The training rows get straight lines in place of curves, or they are refused.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._config.params import feature_indices
from .._config.warning import warn_caller
from .._explain.reader import Reader
from .._explain.training_rows import are_training_rows
from .._explain.wording import listing
from .._model.tree import SLOPE, SPECIAL, Terms
from .._typing import Bools, Floats, Matrix


def used_lasso(reader: Reader) -> bool:
    """Tell whether the fit used a lasso. Format version 1 has this only as a parameter."""
    record = reader.summary.record
    return record.lasso if record else bool(reader.model.l1_ratio)


def terms_to_refit(reader: Reader, matrix: Matrix, y: np.ndarray, weights: Floats | None) -> Terms:
    """Return terms that these rows did not choose, or raise ValueError if there are none.

    The selection of terms does no harm, since the terms that the model held at zero are
    refitted too.
    """
    terms, choice = reader.tree.leaves.terms, _chosen_by_rows(reader)
    is_point = _find_points(reader, matrix)
    has_knots = np.isfinite([terms.start, terms.stop]).any() or is_point.any()
    if not (choice or has_knots) or not are_training_rows(reader, matrix, y, weights):
        return terms
    if choice:
        raise ValueError(
            f"These are the rows that chose the {choice}, so their intervals and p-values "
            "would be too optimistic. Pass rows that were held out of fit."
        )
    features, counts = np.unique(
        terms.feature[(terms.level == SLOPE) | is_point], return_counts=True
    )
    if names := [reader.name(feature) for feature in features[counts > 1]]:
        warn_caller(
            f"These are the rows that chose the curves of {listing(names[:5], len(names))}, so "
            "each is refitted as a straight line. For its pieces, pass rows held out of fit.",
        )
    return _straighten(terms, is_point)


def _chosen_by_rows(reader: Reader) -> str:
    """Name what the training rows chose and a refit cannot leave out. It is "" if nothing."""
    if reader.tree.n_nodes > 1:
        return "splits"
    if reader.encoding.bins:
        return "bins"
    if used_lasso(reader):
        return "terms that the lasso kept"
    return "knots" if _has_hinges(reader.tree.leaves.terms) else ""


def _straighten(terms: Terms, is_point: Bools) -> Terms:
    """Return the terms with one unbounded slope in place of each curve, and without the points."""
    firsts = np.unique(terms.feature[: terms.n_slopes], return_index=True)[1]
    kept = np.append(firsts, terms.n_slopes + np.flatnonzero(~is_point[terms.n_slopes :]))
    unbounded = np.full(len(firsts), np.inf)
    special = terms.special[~is_point[terms.level == SPECIAL]]
    return Terms(
        terms.feature[kept], terms.level[kept], -unbounded, unbounded, terms.fill[firsts], special
    )


def _find_points(reader: Reader, matrix: Matrix) -> Bools:
    """Mark the terms that give one ordinary value of a curve an effect of its own.

    The target chose these points, as it chose the knots. They are stored as special values, and
    only the joint model has them. Unlike a code, a point is not named in ``special_values``, is
    near the feature's other values, and lies within the range of its slopes.
    """
    leaves, encoding = reader.tree.leaves, reader.encoding
    terms, is_point = leaves.terms, np.zeros(len(leaves.terms), dtype=bool)
    if not reader.tree.has_base:
        return is_point
    given = getattr(reader.model, "special_values", None) or ()
    named = feature_indices(given, encoding.names, encoding.n_features, "special_values")
    for term in np.flatnonzero((terms.level == SPECIAL) & ~np.isin(terms.feature, named)):
        feature, value = int(terms.feature[term]), terms.code[term]
        x = matrix[:, [feature]].toarray() if sparse.issparse(matrix) else matrix[:, feature]
        x = x[~(np.isnan(x) | np.isin(x, terms.special_values[feature]))]
        if len(x) and np.abs(x - value).min() <= np.ptp(x):
            slopes = terms.feature[: terms.n_slopes] == feature
            low, high = leaves.low[0, slopes], leaves.high[0, slopes]
            is_point[term] = (low <= value).any() and (value <= high).any()
    return is_point


def _has_hinges(terms: Terms) -> bool:
    """Tell whether the slopes come from an integer ``n_hinges``: each starts where one stops."""
    is_knot = terms.start > -np.inf
    follows = np.roll(terms.stop, 1) == np.where(is_knot, terms.start, np.inf)
    return bool(is_knot.any() and follows.all())

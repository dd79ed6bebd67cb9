"""Find out whether the rows of ``leaf_inference`` helped to choose the model.

An interval is honest only if its rows did not choose its term. Held-out rows are always fine. The
training rows are refused if they chose something that affects every term, such as a split. If they
chose only curves, all terms are still refitted, and the lines of those curves get a note.
"""

from __future__ import annotations

import numpy as np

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


def terms_chosen_by(reader: Reader, matrix: Matrix, y: np.ndarray, weights: Floats | None) -> Bools:
    """Mark the terms that these rows chose, or raise ValueError if they chose the whole model.

    The selection of terms does no harm, since the terms that the model held at zero are
    refitted too.
    """
    terms, choice = reader.tree.terms, _chosen_by_rows(reader)
    is_chosen = _found_terms(reader)
    if not (choice or is_chosen.any()) or not are_training_rows(reader, matrix, y, weights):
        return np.zeros(len(terms), dtype=bool)
    if choice:
        raise ValueError(
            f"These are the rows that chose the {choice}, so their intervals and p-values "
            "would be too optimistic. Pass rows that were held out of fit, or use resample."
        )
    names = [reader.name(feature) for feature in np.unique(terms.feature[is_chosen])]
    warn_caller(
        f"These are the rows that chose the curves of {listing(names[:5], len(names))}, so the "
        "intervals of those lines are too narrow. For those, pass rows held out of fit, or use "
        "resample.",
    )
    return is_chosen


def _found_terms(reader: Reader) -> Bools:
    """Mark the slopes of curves, and the special values that the joint model chose itself."""
    terms, encoding = reader.tree.terms, reader.encoding
    n_slopes = np.bincount(terms.feature[: terms.n_slopes], minlength=encoding.n_features)
    given = getattr(reader.model, "special_values", None) or ()
    named = feature_indices(given, encoding.names, encoding.n_features, "special_values")
    is_found = (terms.level == SPECIAL) & ~np.isin(terms.feature, named) & reader.tree.has_base
    is_curve = (terms.level == SLOPE) & (n_slopes[terms.feature] > 1)
    return is_found | is_curve & ~np.isin(terms.feature, reader.features_with_given_bins)


def _has_found_splits(reader: Reader) -> bool:
    """Tell whether the rows chose a split, or the place of a cut that the user asked for."""
    tree, encoding = reader.tree, reader.encoding
    if not tree.is_imposed[tree.n_children > 0].all():
        return True
    entries = getattr(reader.model, "segments", None) if tree.n_nodes > 1 else None
    bare = [x for x in (() if entries is None else entries) if not isinstance(x, tuple | list)]
    return any(
        map(reader.is_number, feature_indices(bare, encoding.names, encoding.n_features, ""))
    )


def _chosen_by_rows(reader: Reader) -> str:
    """Name what the training rows chose and a refit cannot leave out. It is "" if nothing."""
    if _has_found_splits(reader):
        return "splits"
    if reader.encoding.bins:
        return "bins"
    if used_lasso(reader):
        return "terms that the lasso kept"
    return "knots" if _has_hinges(reader.tree.leaves.terms, reader.features_with_given_bins) else ""


def _has_hinges(terms: Terms, given: list[int]) -> bool:
    """Tell whether the slopes come from an integer ``n_hinges``: each starts where one stops."""
    is_knot = terms.start > -np.inf
    follows = np.roll(terms.stop, 1) == np.where(is_knot, terms.start, np.inf)
    is_chosen = is_knot & ~np.isin(terms.feature[: terms.n_slopes], given)
    return bool(is_chosen.any() and follows.all())

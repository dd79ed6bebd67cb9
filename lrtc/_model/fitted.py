"""The attributes that every fitted estimator has.

The estimators inherit from ``FittedModel``. Readers, exports and storage use only what it lists, so
they need not import the estimators.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    from .._data.encoding import Encoding
    from .records import FoldRecord, Pruning, Summary
    from .tree import Tree

ESTIMATORS = (
    "LinearModelTree",
    "LogisticModelTree",
    "MultiwayLogisticTree",
    "ObliqueLinearTree",
    "ObliqueLogisticTree",
)


class FittedModel(BaseEstimator):
    """The state of a fitted estimator, from which all its other fitted attributes are derived.

    Only a classifier has ``classes_``.
    """

    tree_: Tree
    encoding_: Encoding
    pruning_: Pruning | None
    folds_: FoldRecord | None
    summary_: Summary
    classes_: np.ndarray
    n_jobs: int | None


def fitted_tree(model: FittedModel) -> Tree:
    """Return the model's tree, or raise ``NotFittedError``."""
    if "tree_" not in vars(model):  # check_is_fitted takes longer than scoring a row
        check_is_fitted(model, "tree_")
    return model.tree_


def check_estimator_type(model: object, function: str | None) -> None:
    """Raise ``TypeError`` unless ``model`` is an lrtc estimator.

    The message names the calling ``function``.
    """
    if isinstance(model, FittedModel):
        return
    name = type(model).__name__
    if hasattr(model, "steps") and isinstance(model.steps[-1][1], FittedModel):
        raise TypeError(
            f"{function or 'This'} takes an lrtc estimator, not a {name}. lrtc's trees take raw "
            "columns, with text and gaps, so fit one without earlier steps. Or pass model[-1], and "
            "give it the output of model[:-1]. To store a whole Pipeline, use pickle or joblib."
        )
    if hasattr(model, "best_estimator_"):
        raise TypeError(f"{function or 'This'} takes the search's best_estimator_, not a {name}.")
    if function is None:
        raise TypeError(f"Expected one of lrtc's trees, not {name}.")
    raise TypeError(f"{function} takes an lrtc estimator, not a {name}.")


def shallow_copy(model: FittedModel) -> FittedModel:
    """Return a model that shares every attribute. ``copy.copy`` would go by the stored form."""
    other = object.__new__(type(model))
    other.__dict__.update(vars(model))
    return other


def are_alike(first: FittedModel, second: FittedModel) -> bool:
    """Tell whether two fitted models have the same splits, coefficients and levels."""

    def arrays(tree: Tree) -> list[np.ndarray]:
        splits = [tree.feature, tree.threshold, tree.fallback, tree.level_branch]
        return [*splits, tree.leaves.intercept, tree.leaves.coef, tree.class_offset]

    is_equal = all(map(np.array_equal, arrays(first.tree_), arrays(second.tree_)))
    return is_equal and first.encoding_.levels == second.encoding_.levels


def with_twins_of(tree: Tree, encoding: Encoding) -> Encoding:
    """Return the encoding, set to read the float32 form of a threshold or special value as that
    number.

    See ``_data/float32.py``. These pairs are derived from the tree, and are not stored.
    """
    is_cut = (tree.feature >= 0) & (tree.level_start < 0)
    cuts: dict[int, set[float]] = {}
    for feature, cut in zip(
        tree.feature[is_cut].tolist(), tree.threshold[is_cut].tolist(), strict=True
    ):
        cuts.setdefault(feature, set()).add(cut)
    codes = {**tree.planes.terms.special_values, **tree.leaves.terms.special_values}
    return encoding.with_twins(cuts, codes)

"""Turns a fitted model's curves into steps, and its numeric features into levels."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..._config.limits import OverBudgetError
from ..._model.terms import used_terms
from ..._model.tree import Tree
from ..._native.runtime import Cells
from ..._training.training_set import TrainingSet
from .choice import Choice
from .conversion import in_steps
from .curve import Curve
from .landmarks import find_landmarks
from .sample import leaves_of, weighed_sample


def refuse_sparse(data: TrainingSet) -> None:
    if data.cells.is_sparse:
        raise ValueError(
            "binned=True cannot take a wide sparse matrix, because its bins would fill every "
            "cell. Pass fewer columns, or X.toarray()."
        )


def bin_model(
    tree: Tree, data: TrainingSet, segments: Any = None, max_coefficients: int | None = None
) -> tuple[Tree, TrainingSet]:
    """The tree with steps for curves, and the training set in its encoding."""
    landmarks, equation = find_landmarks(tree, data, segments), leaves_of(tree, data.cells)
    sample = weighed_sample(tree, data, equation)
    curves = [
        Curve(tree, data, j, sample, landmarks.get(j, np.empty(0))) for j in _features(tree, data)
    ]
    choice = Choice(curves, sample.variance)

    def after(n_additions: int) -> tuple[Tree, TrainingSet]:
        encoding = data.encoding.with_bins(choice.bins(n_additions))
        cells = Cells(encoding.cut(data.cells.matrix))
        has_gaps = data.has_gaps & (encoding.n_levels < 0)
        binned = replace(data, cells=cells, encoding=encoding, has_gaps=has_gaps)
        return in_steps(tree, curves, binned, equation), binned

    if max_coefficients is None:
        return after(choice.n_additions)
    size = cache(lambda n_additions: after(n_additions)[0].n_coefficients)
    n_affordable = bisect_right(range(choice.n_additions + 1), max_coefficients, key=size)
    if not n_affordable:
        raise OverBudgetError(
            f"max_coefficients is {max_coefficients}, but with binned=True the bins of the splits "
            f"and of special_values need {size(0)}. Raise it, or lower max_leaf_nodes."
        )
    return after(n_affordable - 1)


def _features(tree: Tree, data: TrainingSet) -> list[int]:
    """The numeric ones that the tree uses, or whose special values the user has named."""
    terms = tree.leaves.terms
    matters = used_terms(tree.leaves) | np.isin(terms.feature, list(data.given_codes))
    features = np.union1d(tree.feature[tree.feature >= 0], terms.feature[matters])
    return features[data.encoding.n_levels[features] < 0].tolist()

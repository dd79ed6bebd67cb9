"""Turns a fitted model's curves into steps, and its numeric features into levels.

``fitting`` calls ``bin_model`` if ``binned=True``. It evaluates each feature's ``curve`` on a
sample, chooses the ``edges`` that lose least of the score, and leaves the new tree to
``conversion``.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..._config.limits import OverBudgetError
from ..._data.bins import Bins
from ..._model.terms import used_terms
from ..._model.tree import Tree
from ..._native.runtime import Cells
from ..._training.training_set import TrainingSet
from ..._typing import Floats
from .conversion import in_steps
from .curve import SampledCurve, draw_binning_sample, leaves_of, threshold_neighbours
from .edges import BinChoice


def refuse_sparse(data: TrainingSet, setting: str) -> None:
    """Refuse a wide sparse table, which cannot be binned."""
    if data.cells.is_sparse:
        raise ValueError(
            f"{setting} cannot take a wide sparse matrix, because its bins would fill every "
            "cell. Pass fewer columns, or X.toarray()."
        )


def bin_model(
    tree: Tree,
    data: TrainingSet,
    segments: Any = None,
    max_coefficients: int | None = None,
    given: Mapping[int, tuple[Floats, Floats]] | None = None,
) -> tuple[Tree, TrainingSet]:
    """Return the tree with steps for curves, and the training set in its encoding.

    Cuts that ``segments`` imposes are not rounded. ``given`` has the user's own edges for some
    features, each with a number from every bin. Raises ``OverBudgetError`` if even the fewest bins
    need more than ``max_coefficients``.
    """
    neighbours = threshold_neighbours(tree, data, segments)
    given = given or {}
    neighbours |= {j: numbers for j, (_, numbers) in given.items()}
    equation = leaves_of(tree, data.cells)
    sample = draw_binning_sample(tree, data, equation)
    curves = [
        SampledCurve(tree, data, j, sample, neighbours.get(j, np.empty(0)))
        for j in _features_to_bin(tree, data, list(given))
    ]
    choice = BinChoice([each for each in curves if each.feature not in given], sample.variance)
    fixed = {
        each.feature: Bins(given[each.feature][0], each.special, each.has_missing)
        for each in curves
        if each.feature in given
    }

    def binned_after(n_additions: int) -> tuple[Tree, TrainingSet]:
        encoding = data.encoding.with_bins(dict(sorted((choice.bins(n_additions) | fixed).items())))
        cells = Cells(encoding.cut(data.cells.matrix))
        has_gaps = data.has_gaps & (encoding.n_levels < 0)
        binned = replace(data, cells=cells, encoding=encoding, has_gaps=has_gaps)
        return in_steps(tree, curves, binned, equation), binned

    if max_coefficients is None:
        return binned_after(choice.n_additions)
    # Bins were added in the order of their worth, so take as many as the budget allows.
    size = cache(lambda n_additions: binned_after(n_additions)[0].n_coefficients)
    n_affordable = bisect_right(range(choice.n_additions + 1), max_coefficients, key=size)
    if not n_affordable:
        raise OverBudgetError(
            f"max_coefficients is {max_coefficients}, but with binned=True the bins of the splits "
            f"and of special_values need {size(0)}. Raise it, or lower max_leaf_nodes."
        )
    return binned_after(n_affordable - 1)


def _features_to_bin(tree: Tree, data: TrainingSet, given: list[int]) -> list[int]:
    """Return the numeric features that the tree uses, or whose codes or edges the user named."""
    terms = tree.leaves.terms
    matters = used_terms(tree.leaves) | np.isin(terms.feature, [*data.given_codes, *given])
    features = np.union1d(tree.feature[tree.feature >= 0], terms.feature[matters])
    return features[data.encoding.n_levels[features] < 0].tolist()

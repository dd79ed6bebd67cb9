"""Makes a log-link model's predictions add up to the observed total, and records its dispersion.

A gamma or Tweedie fit does not do that by itself, and neither do penalised intercepts or bins. A
fit in memory ends with ``balanced``, and so does one on Dask, where the sums of all partitions are
added up.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._config.settings import LeafSettings
from .._data.rates import scatter
from .._model.changes import shifted
from .._model.family import Tweedie
from .._model.tree import Tree
from .._training.family import LEAST_DISPERSION
from .._training.training_set import TrainingSet
from .._typing import Floats


def rate_sums(tree: Tree, data: TrainingSet) -> Floats:
    """Return the observed and the predicted total of some rows, and then their ``scatter``."""
    targets = data.targets
    assert targets.exposures is not None
    means = tree.family.mean(data.scores_of(tree)[:, 0])
    exposure = targets.exposures.exposure
    exposure = exposure if targets.weights is None else exposure * targets.weights
    spread = scatter(targets.values, means, targets.exposures, targets.weights)
    return np.array([exposure @ targets.values, exposure @ means, *spread])


def balanced(tree: Tree, sums: Floats, data: TrainingSet, settings: LeafSettings) -> Tree:
    """Return the tree with its dispersion, and with its level moved to match the observed total.

    ``sums`` are the ``rate_sums`` of all rows. A plain regression, which is one leaf with a numeric
    ``alpha``, keeps the intercept that other libraries give it.
    """
    observed, predicted, squares, n_rows = sums.tolist()
    assert isinstance(tree.family, Tweedie)
    freedom = max(n_rows - tree.n_coefficients, n_rows / 2)
    dispersion = max(squares / freedom, LEAST_DISPERSION) * data.family.loss_unit
    tree = replace(tree, family=replace(tree.family, dispersion=float(dispersion)))
    if tree.n_nodes == 1 and not (settings.is_adaptive or settings.binned):
        return tree
    return shifted(tree, np.array([math.log(observed / predicted)]))

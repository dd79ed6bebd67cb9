"""Caps the long tails of numeric features, where a few rows would otherwise set the slope."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._config import method
from .._model.tree import Terms
from .._solver.extension import TailTest
from .._solver.node_model import NodeModel
from .._training.dataset import TermTable
from .._training.spacing import without_long_tails
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

_DECILES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9 + 1e-11, 1])


def cap_long_tails(data: TrainingSet, terms: Terms) -> Terms:
    """The terms with slopes stopped where a long tail begins; the same object if none does."""
    if not terms.n_slopes or data.cells.is_sparse:
        return terms
    features = terms.feature[: terms.n_slopes]
    deciles = data.sampled_quantiles(features, _DECILES, terms.special_values)
    capped = without_long_tails(deciles, terms.start, terms.stop)
    return terms if capped is None else replace(terms, start=capped[0], stop=capped[1])


def lift_needless_caps(
    data: TrainingSet, plain: Terms, table: TermTable, model: NodeModel, rows: Ints, scores: Floats
) -> Terms:
    """Remove each cap of ``table`` without which its ``model`` would fit better."""
    capped = table.terms
    test = TailTest(table, data.targets, model, rows, scores)
    start, stop = capped.start.copy(), capped.stop.copy()
    for slope in np.flatnonzero(start != plain.start).tolist():
        if test.gain(slope, -np.inf, stop[slope]) > -method.CAP_EVIDENCE:
            start[slope] = -np.inf
    for slope in np.flatnonzero(stop != plain.stop).tolist():
        if test.gain(slope, capped.start[slope], np.inf) > -method.CAP_EVIDENCE:
            stop[slope] = np.inf
    return replace(capped, start=start, stop=stop)

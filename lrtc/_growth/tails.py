"""Caps the long tails of numeric features, where a few rows would otherwise set the slope."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._config import method
from .._model.tree import Terms
from .._solver.extension import TailTest
from .._solver.node_model import NodeModel
from .._training.dataset import TermTable
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

_DECILES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9 + 1e-11, 1])


def cap_long_tails(data: TrainingSet, terms: Terms) -> Terms:
    """The terms with slopes stopped where a long tail begins; the same object if none does."""
    if not terms.n_slopes or data.cells.is_sparse:
        return terms
    features = terms.feature[: terms.n_slopes]
    deciles = data.sampled_quantiles(features, _DECILES, terms.special_values)
    least, low, high, most = deciles[0], deciles[1], deciles[-2], deciles[-1]
    is_coarse = (deciles[2:-1] > deciles[1:-2]).sum(axis=0) < method.FEWEST_STEPS
    # In eighths, which cannot overflow.
    reach = np.where(is_coarse, method.LONG_COARSE_TAIL, method.LONG_TAIL) * (high / 8 - low / 8)
    has_body = (reach > 0) & (terms.start < high) & (terms.stop > low)
    cap_low = has_body & (low / 8 - least / 8 > reach) & (terms.start == -np.inf)
    cap_high = has_body & (most / 8 - high / 8 > reach) & (terms.stop == np.inf)
    if not (cap_low.any() or cap_high.any()):
        return terms
    start, stop = np.where(cap_low, low, terms.start), np.where(cap_high, high, terms.stop)
    return replace(terms, start=start, stop=stop)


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

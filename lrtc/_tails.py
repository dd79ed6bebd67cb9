"""Caps the long tails of numeric features, where a few rows would otherwise set the slope."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ._dataset import TermTable
from ._extension import TailTest
from ._node_model import NodeModel
from ._scorer import Layout, Scorer
from ._training import TrainingSet
from ._tree import Terms
from ._typing import Floats, Ints

# A tail is long if it reaches this many times the width of the rest: 5 sigma, were it normal.
LONG_TAIL = 1.5
# The deciles of a small count understate its width, so its tail must be longer.
LONG_COARSE_TAIL = 4.0
_FEWEST_STEPS = 5
_DECILES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9 + 1e-11, 1])
LEAST_EVIDENCE = 1.0  # in nats, by which a cap must fit better than the plain slope


def cap_long_tails(data: TrainingSet, terms: Terms) -> Terms:
    """The terms with slopes stopped where a long tail begins; the same object if none does."""
    if not terms.n_slopes or data.cells.is_sparse:
        return terms
    features = terms.feature[: terms.n_slopes]
    deciles = data.sampled_quantiles(features, _DECILES, terms.special_values)
    least, low, high, most = deciles[0], deciles[1], deciles[-2], deciles[-1]
    is_coarse = (deciles[2:-1] > deciles[1:-2]).sum(axis=0) < _FEWEST_STEPS
    # In eighths, which cannot overflow.
    reach = np.where(is_coarse, LONG_COARSE_TAIL, LONG_TAIL) * (high / 8 - low / 8)
    has_body = (reach > 0) & (terms.start < high) & (terms.stop > low)
    cap_low = has_body & (low / 8 - least / 8 > reach) & (terms.start == -np.inf)
    cap_high = has_body & (most / 8 - high / 8 > reach) & (terms.stop == np.inf)
    if not (cap_low.any() or cap_high.any()):
        return terms
    start, stop = np.where(cap_low, low, terms.start), np.where(cap_high, high, terms.stop)
    return replace(terms, start=start, stop=stop)


def lift_needless_caps(
    data: TrainingSet, plain: Terms, table: TermTable, model: NodeModel, rows: Ints
) -> Terms:
    """Remove each cap of ``table`` without which its ``model`` would fit better."""
    capped = table.terms
    scores = unclipped_scores(Layout(capped), capped, model, data, rows)
    test = TailTest(table, data.targets, model, rows, scores)
    start, stop = capped.start.copy(), capped.stop.copy()
    for slope in np.flatnonzero(start != plain.start).tolist():
        if test.gain(slope, -np.inf, stop[slope]) > -LEAST_EVIDENCE:
            start[slope] = -np.inf
    for slope in np.flatnonzero(stop != plain.stop).tolist():
        if test.gain(slope, capped.start[slope], np.inf) > -LEAST_EVIDENCE:
            stop[slope] = np.inf
    return replace(capped, start=start, stop=stop)


def unclipped_scores(
    layout: Layout, terms: Terms, model: NodeModel, data: TrainingSet, rows: Ints
) -> Floats:
    scorer = Scorer(layout, model.intercept, model.coef, model.centre, terms.start, terms.stop)
    return scorer.score_rows(data.cells, rows)

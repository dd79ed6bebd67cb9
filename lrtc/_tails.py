"""Caps the long tails of numeric features, where a few rows would otherwise set the slope."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ._held_out import blended_losses
from ._node_model import NodeModel
from ._quantiles import quantiles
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
LEAST_EVIDENCE = 4.0  # in nats, for a slope to go on through a tail
_ROWS_FOR_QUANTILES = 5_000


def cap_long_tails(data: TrainingSet, terms: Terms) -> Terms:
    """The terms with slopes stopped where a long tail begins; the same object if none does."""
    if not terms.n_slopes or data.cells.is_sparse:
        return terms
    features = terms.feature[: terms.n_slopes]
    deciles = quantiles(data, features, _DECILES, _ROWS_FOR_QUANTILES)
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
    data: TrainingSet, plain: Terms, capped: Terms, model: NodeModel, rows: Ints
) -> Terms:
    """Remove each cap past which ``model``, fitted with the caps, would do better to go on."""
    scorer = Scorer(
        Layout(capped), model.intercept, model.coef, model.centre, capped.start, capped.stop
    )
    scores = scorer.score_rows(data.cells, rows)
    coef = model.coef.reshape(scores.shape[1], -1)
    bounds = []
    for cap, free, is_past in (
        (capped.start, plain.start, np.less),
        (capped.stop, plain.stop, np.greater),
    ):
        slopes = (cap != free).nonzero()[0]
        values = data.cells.matrix[rows[:, None], capped.feature[slopes]]
        place, column = is_past(values, cap[slopes]).nonzero()
        slope = slopes[column]
        with np.errstate(over="ignore", invalid="ignore"):
            change = (values[place, column] - cap[slope])[:, None] * coef.T[slope]
        gain = _drop_in_loss(data, rows[place], scores[place], change)
        bounds.append(np.where(np.bincount(slope, gain, len(cap)) > LEAST_EVIDENCE, free, cap))
    return replace(capped, start=bounds[0], stop=bounds[1])


def _drop_in_loss(data: TrainingSet, rows: Ints, scores: Floats, change: Floats) -> Floats:
    changed = np.ascontiguousarray(scores + change)
    before, after = blended_losses(data.targets, rows, scores, changed, np.array([0.0, 1.0]))
    return (before - after) * (1 if data.targets.weights is None else data.targets.weights[rows])

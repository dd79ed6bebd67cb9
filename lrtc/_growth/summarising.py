"""Sums up the training table for the readers of a model, without keeping any row.

The estimators call ``summarise`` after ``fit`` and ``refit``. Explanations, plots and exports later
read the features' distributions from the result. Each feature is counted between *knots*, placed
wherever the model's effect of it can change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._config.settings import FitSettings
from .._data.targets import target_name
from .._model.counting import count_bins, has_bins
from .._model.records import Distributions, Order, Record, Summary
from .._model.summaries import FeatureTally, fingerprint, histogram_knots
from .._model.tree import SPECIAL, Equations, Terms, Tree
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints

# A larger table is sampled: this many rows, and a share of the rest, up to a limit.
_ALL_ROWS, _SHARE_OF_REST, _MOST_ROWS = 4_000, 0.02, 50_000
# Closer in the tails, where a few rows may be all that cross a plane.
_PLANE_SHARES = (1 - np.cos(np.linspace(0, np.pi, 41)[1:-1])) / 2
# Pictures get a histogram: intervals over the bulk, and more of them into each tail.
_BULK_AND_ENDS = np.array([0, 0.01, 0.99, 1])
_EITHER_SIDE_OF_ZERO = np.array([np.nextafter(0, -1), 0])


def summarise(
    data: TrainingSet,
    y: Any,
    tree: Tree,
    settings: FitSettings,
    signs: tuple[Order, ...] = (),
    counts: Floats | None = None,
) -> Summary:
    """Return the summary that a fitted model keeps of its training rows.

    ``y`` is as the user passed it. If ``data`` is a sample, ``counts`` are the bin counts of all
    rows.
    """
    if counts is None and has_bins(tree):
        counts = count_bins(tree, data.cells, data.targets.values, data.targets.weights)
        counts = data.scale * counts
    record = Record(
        _distributions(data, tree),
        data.has_gaps.nonzero()[0],
        fingerprint(data.cells, data.targets.values, data.targets.weights),
        np.empty(0) if data.targets.class_weights is None else data.targets.class_weights,
        str(settings.weight_kind),
        bool(settings.leaves.l1_ratio),
        tuple(signs),
        counts if has_bins(tree) else None,
    )
    return Summary(target_name(y), record)


def _distributions(data: TrainingSet, tree: Tree) -> Distributions:
    """Count each feature's levels, or its intervals between knots, in a sample of the rows."""
    n_rows = data.cells.n_rows
    n_sampled = min(n_rows, _ALL_ROWS + int(_SHARE_OF_REST * (n_rows - _ALL_ROWS)), _MOST_ROWS)
    features, knots = zip(*_knots(data, tree), strict=True)
    tally = FeatureTally(
        data.encoding.n_levels, np.concatenate(features, dtype=np.int32), np.concatenate(knots)
    )
    tally.add(data.cells, data.targets.weights, n_sampled)
    return Distributions(*tally.result())


def _knots(data: TrainingSet, tree: Tree) -> Iterator[tuple[Ints, Floats]]:
    """Yield pairs of equally long arrays: features, and values at which their intervals end."""
    splits = tree.feature >= 0
    yield tree.feature[splits], tree.threshold[splits]
    yield from _bends(tree.leaves)
    if tree.has_base and not data.cells.is_sparse:  # other fits are too quick to afford them
        yield _histograms(data, tree)
    if len(tree.planes.intercept):
        yield from _bends(tree.planes)
        yield _crossings(data, tree.planes.terms)


def _bends(equations: Equations) -> Iterator[tuple[Ints, Floats]]:
    """Yield the knots at the ends of each slope, and on either side of each code."""
    terms = equations.terms
    features = terms.feature[: terms.n_slopes].repeat(len(equations.low))
    yield features, equations.low.T.ravel()
    yield features, equations.high.T.ravel()
    if len(terms.special):
        features = terms.feature[terms.level == SPECIAL]
        yield features, terms.special
        yield features, np.nextafter(terms.special, -np.inf)


def _histograms(data: TrainingSet, tree: Tree) -> tuple[Ints, Floats]:
    """Return the knots of a histogram, for each numeric feature that the model uses."""
    used = tree.feature[tree.feature >= 0], tree.leaves.terms.feature[tree.changes.term]
    counts = np.bincount(np.concatenate(used), minlength=data.encoding.n_features)
    features = (counts * (data.encoding.n_levels < 0)).nonzero()[0]
    if not len(features):
        return features, np.empty(0)
    codes = tree.leaves.terms.special_values
    places, knots = histogram_knots(data.sampled_quantiles(features, _BULK_AND_ENDS, codes))
    return features[places], knots


def _crossings(data: TrainingSet, terms: Terms) -> tuple[Ints, Floats]:
    """Return knots at quantiles of the features in planes, which can be crossed anywhere.

    A value at two of the quantiles is common, and gets an interval to itself.
    """
    features = np.unique(terms.feature[: terms.n_slopes])
    if data.cells.is_sparse or not len(features):
        return features.repeat(2), np.tile(_EITHER_SIDE_OF_ZERO, len(features))
    knots = data.sampled_quantiles(features, _PLANE_SHARES, terms.special_values)
    knots[:-1] = np.where(knots[:-1] == knots[1:], np.nextafter(knots[1:], -np.inf), knots[:-1])
    return features.repeat(len(knots)), knots.T.ravel()

"""Count the score, the leaves and each feature of two tables in the same bins.

The bins come from the earlier table. ``stability`` computes the PSI from these counts.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.bins import Bins
from .._data.encoding import UNSEEN, Encoding
from .._explain.reader import Reader
from .._explain.wording import level_text, number
from .._native.threads import team_for
from .._typing import Floats, Ints, Matrix, Table
from .histograms import count_rows, interval_names, quantile_edges, sampled_columns
from .outcomes import Weights, predict_with_leaves, read_weights

_NO_VALUES = np.empty(0)


class Population(NamedTuple):
    """The rows of one table, encoded and scored."""

    features: Matrix  # numbers before any binning, and level codes with one for missing
    scores: Floats  # (n_samples, n_scores)
    ends: Ints  # (n_samples,) the node at which each row ends
    weights: Weights

    @property
    def size(self) -> float:
        """The effective number of rows, which is Kish's for relative weights."""
        values = self.weights.values
        if values is None:
            return len(self.ends)
        return values.sum() ** 2 / (values @ values) if self.weights.are_relative else values.sum()


class Comparison(NamedTuple):
    """The counts of one score, of the leaves or of one feature, in both tables."""

    kind: str  # "score", "leaves" or "feature"
    name: str
    is_used: bool  # whether the model uses it
    counts: np.ndarray  # (2, n_bins) then and now
    bin_names: list[str]


def read_population(reader: Reader, X: Table, sample_weight: Any, shown: list[int]) -> Population:
    """Encode and score a table. The scores are those of the classes at the positions ``shown``."""
    encoding = reader.encoding
    with team_for(reader.model.n_jobs, X):
        features = with_missing_levels(encoding).transform(X, type(reader.model).__name__)
        matrix = _as_the_model_reads(encoding, features)
    if reader.multiplies:  # whose score is the rate
        matrix = encoding.offsets.neutralised(matrix, in_place=False)
    predicted, ends = predict_with_leaves(reader, matrix)
    scores = predicted[:, shown] if reader.classes else np.nan_to_num(predicted[:, None])
    weights = read_weights(reader.model, sample_weight, len(ends), matrix, None)
    return Population(features, scores, ends, weights)


def with_missing_levels(encoding: Encoding) -> Encoding:
    """Return an encoding without bins, in which every categorical feature has a missing level.

    If training had no missing value in a feature, the model reads one as an unseen level. This
    encoding tells the two apart.
    """
    plain = encoding.unbinned
    levels = ((*each, None) if each and each[-1] is not None else each for each in plain.levels)
    return replace(plain, levels=tuple(levels))


def _as_the_model_reads(encoding: Encoding, features: Matrix) -> Matrix:
    """Convert rows from the encoding of ``with_missing_levels`` to the model's own."""
    matrix = features
    for j in encoding.matchers:
        if (is_new_gap := features[:, j] == encoding.n_levels[j]).any():
            matrix = features.copy() if matrix is features else matrix
            matrix[is_new_gap, j] = UNSEEN
    return encoding.cut(matrix) if encoding.bins else matrix


def compare_scores(
    reader: Reader, pair: list[Population], shown: list[int], n_bins: int
) -> Iterator[Comparison]:
    """Count each score in its quantile bins. ``pair`` is the earlier table and the later one."""
    names = [f"probability of {reader.label(k)}" for k in shown] or ["prediction"]
    columns = sampled_columns(pair[0].scores, pair[0].weights.values)
    bins = {j: _quantile_bins(*column, _NO_VALUES, n_bins) for j, column in enumerate(columns)}
    sizes = [each.missing + 1 for each in bins.values()]
    found = [count_rows(each.scores, each.weights.values, bins, sizes) for each in pair]
    for name, each, *counts in zip(names, bins.values(), *found, strict=True):
        yield Comparison("score", name, True, np.array(counts), _bin_names(each))


def compare_leaves(reader: Reader, pair: list[Population]) -> Comparison:
    n_nodes = reader.tree.n_nodes
    counts = np.array([np.bincount(each.ends, each.weights.values, n_nodes) for each in pair])
    return Comparison("leaves", "leaf", True, counts, list(map(str, range(n_nodes))))


def compare_features(reader: Reader, pair: list[Population], n_bins: int) -> Iterator[Comparison]:
    """Count each feature by level or in bins. Columns of identifiers are left out."""
    encoding, used = with_missing_levels(reader.encoding), set(reader.needed_columns)
    bins = dict(_feature_bins(reader, pair[0], n_bins))
    sizes = [
        bins[j].missing + 1 if levels is None else len(levels)
        for j, levels in enumerate(encoding.levels)
    ]
    found = [count_rows(each.features, each.weights.values, bins, sizes) for each in pair]
    for j, counts in enumerate(zip(*found, strict=True)):
        if sizes[j]:  # an identifier has no levels
            names = _feature_bin_names(reader, encoding, bins, j)
            yield Comparison("feature", encoding.labels[j], j in used, np.array(counts), names)


def _feature_bins(reader: Reader, then: Population, n_bins: int) -> Iterator[tuple[int, Bins]]:
    """Yield each numeric feature with its bins: the model's own, or else at quantiles."""
    encoding = reader.encoding
    for j, column in enumerate(sampled_columns(then.features, then.weights.values)):
        if j in encoding.bins:
            yield j, replace(encoding.bins[j], has_missing=True)
        elif encoding.levels[j] is None:
            yield j, _quantile_bins(*column, np.array(reader.special.get(j, [])), n_bins)


def _quantile_bins(values: Floats, weights: Floats | None, special: Floats, n_bins: int) -> Bins:
    return Bins(quantile_edges(values, weights, special, n_bins), special)


def _bin_names(bins: Bins) -> list[str]:
    special = [number(value, None) for value in bins.special]
    return [*interval_names(bins.edges), *special, level_text(None), "(unseen)"]


def _feature_bin_names(
    reader: Reader, encoding: Encoding, bins: Mapping[int, Bins], feature: int
) -> list[str]:
    if feature in reader.encoding.bins:
        return [*map(str, bins[feature].labels[:-1]), level_text(None), "(unseen)"]
    if feature in bins:
        return _bin_names(bins[feature])
    return [*map(level_text, encoding.levels[feature] or ()), "(unseen)"]

"""The numbers on either side of each threshold, between which its edge may be rounded."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._config.limits import check_limit
from ..._config.params import feature_indices
from ..._data.encoding import Encoding
from ..._model.tree import Tree
from ..._training.divisions import Bands, read_divisions
from ..._training.training_set import TrainingSet
from ..._typing import Floats
from .partition import extremes_between

# Every leaf gets a coefficient for every bin.
MAX_THRESHOLDS, MAX_THRESHOLDS_BY_LEAVES = 1_000, 10_000_000


def find_landmarks(tree: Tree, data: TrainingSet, segments: Any) -> dict[int, Floats]:
    """By numeric feature that is split on. A cut that the user has imposed is given no room."""
    features = np.unique(tree.feature[(tree.feature >= 0) & (tree.level_start < 0)]).tolist()
    if not features:
        return {}
    thresholds = {j: np.unique(tree.threshold[tree.feature == j]) for j in features}
    _check_size(tree, [len(each) for each in thresholds.values()])
    found = extremes_between(data.cells, thresholds, tree.leaves.terms.special_values)
    for bands in imposed_bands(segments, data.encoding):
        if (j := bands.feature) in found:
            made = np.intersect1d(bands.cuts[bands.cuts < np.finfo(np.float64).max], thresholds[j])
            found[j] = np.concatenate([found[j], made, np.nextafter(made, np.inf)])
    return found


def _check_size(tree: Tree, counts: list[int]) -> None:
    check_limit(max(counts), MAX_THRESHOLDS, "thresholds of one binned feature")
    size = len(tree.leaves.coef) * len(tree.class_offset) * sum(counts)
    check_limit(size, MAX_THRESHOLDS_BY_LEAVES, "thresholds times leaves times classes to bin")


def imposed_bands(segments: Any, encoding: Encoding) -> list[Bands]:
    """Groups of levels are not read again, since that could repeat a warning."""
    pairs = [x for x in (() if segments is None else segments) if isinstance(x, tuple | list) and x]
    features = (
        feature_indices([x[0]], encoding.names, encoding.n_features, "segments") for x in pairs
    )
    of_numbers = [x for x, (j,) in zip(pairs, features, strict=True) if encoding.n_levels[j] < 0]
    return [each for each in read_divisions(of_numbers, encoding) if isinstance(each, Bands)]

"""From the arguments of ``fit`` to a training set, with its weights read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._config.limits import MAX_ROWS, MAX_TERMS, check_limit
from .._config.settings import FitSettings
from .._data.columns import extent
from .._data.encoding import find_gaps, learn_encoding
from .._data.tables import Source
from .._data.targets import (
    as_vector,
    checked_weights,
    encode_labels,
    read_class_weights,
    standardise_target,
)
from .._data.weighing import Weighing
from .._native.runtime import Cells
from .._typing import Bools, Floats, Matrix, Table
from .codes import read_codes
from .dataset import Targets
from .family import Classes, Family, Numbers
from .training_set import TrainingSet

_CELLS_PER_MOVE = 1 << 16


class Intake(NamedTuple):
    data: TrainingSet  # without the rows of weight zero
    weighing: Weighing | None
    kept: Bools | slice
    y: np.ndarray  # of all rows, as are the groups
    groups: np.ndarray | None


def take_in(
    settings: FitSettings, classify: bool, X: Table, y: Any, sample_weight: Any, groups: Any
) -> Intake:
    source = Source(X)
    n_rows = source.shape[0]
    check_limit(n_rows, MAX_ROWS, "rows")
    check_limit(source.shape[1], MAX_TERMS, "terms (features, hinges and levels)")
    y = as_vector(y, n_rows, "y")
    groups = None if groups is None else as_vector(groups, n_rows, "groups")
    given = checked_weights(sample_weight, n_rows)
    kept = slice(None) if given is None or given.all() else given > 0
    weighing = None
    if given is not None and (given[kept] != 1).any():
        weighing = Weighing.read(given[kept], settings.weight_kind, not settings.leaves.is_adaptive)
    read_target = _read_classes if classify else _read_numbers
    targets, family = read_target(settings, y[kept], weighing and weighing.weights)
    are_repeats = weighing and weighing.belief and extent(weighing.given)[-1]
    repeats = given if given is None or are_repeats else np.sign(given)
    encoding, matrix = learn_encoding(source, settings.categorical_features, repeats)
    cells = Cells(matrix if isinstance(kept, slice) else _only(kept, matrix, source))
    gaps = find_gaps(cells, encoding)
    data = TrainingSet(cells, encoding, targets, family, gaps, settings.random_state)
    if settings.leaves.special_values:
        data = replace(data, given_codes=read_codes(settings.leaves.special_values, data))
    if weighing and weighing.scale is not None:
        data = data.counting_rows(weighing.scale)
    elif weighing:
        weighing = weighing.seeing(cells, targets.values, classify)
        if weighing.of_table:
            data = data.reweighted(weighing.weights)
        elif weighing.belief and not classify and settings.weight_kind == "auto":
            data = replace(data, weighs_means=True)
    return Intake(data, weighing, kept, y, groups)


def _only(kept: Bools, matrix: Matrix, source: Source) -> Matrix:
    """The kept rows. A matrix that is a copy already is not copied again."""
    if not isinstance(matrix, np.ndarray) or matrix is source.data or not matrix.flags.owndata:
        return matrix[kept]
    rows, step = kept.nonzero()[0], 1 + _CELLS_PER_MOVE // matrix.shape[1]
    front = matrix[: len(rows)]
    for start in range(0, len(rows), step):
        front[start : start + step] = matrix.take(rows[start : start + step], axis=0)
    return front


def _read_numbers(_: FitSettings, y: np.ndarray, weights: Floats | None) -> tuple[Targets, Family]:
    values, units = standardise_target(y, weights)
    return Targets(values, 0, weights), Numbers(units)


def _read_classes(
    settings: FitSettings, y: np.ndarray, weights: Floats | None
) -> tuple[Targets, Family]:
    """Class weights shift the logits of pooled leaves, and weight the loss of all others."""
    classes, codes = encode_labels(y)
    targets = Targets(codes, len(classes), weights)
    offset = np.zeros(targets.n_outputs)
    if settings.class_weight is not None:
        totals = targets.totals(np.arange(len(codes), dtype=np.int32))
        costs = read_class_weights(settings.class_weight, classes, totals)
        if settings.leaves.is_pooled:
            logs = np.log(costs)
            offset = logs if len(logs) > 2 else logs[-1:] - logs[0]
        else:
            targets = Targets(codes, len(classes), weights, costs)
    return targets, Classes(classes, offset)

"""Checks the arguments of ``fit``, and turns them into a ``TrainingSet``.

This is the first step of ``_growth.fitting.fit_table``. It relies on ``_data`` to encode the table,
the target and the weights.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._config.limits import MAX_ROWS, MAX_TERMS, check_limit
from .._config.params import as_items, as_number, feature_indices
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
from .dataset import Targets
from .family import Classes, Numbers, TrainingFamily
from .training_set import TrainingSet

_CELLS_PER_MOVE = 1 << 16


class FitInput(NamedTuple):
    """The training set of a fit, with the arguments that are needed again for its folds."""

    data: TrainingSet  # without the rows of weight zero
    weighing: Weighing | None  # how the weights were read; None if all are 1
    kept: Bools | slice  # which of the user's rows are in ``data``
    X: Table  # as the user passed it
    y: np.ndarray  # (n_all_rows,)
    groups: np.ndarray | None  # (n_all_rows,)


def read_arguments(
    settings: FitSettings, classify: bool, X: Table, y: Any, sample_weight: Any, groups: Any
) -> FitInput:
    """Check and encode the arguments of ``fit``. Rows of weight zero are left out."""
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

    # Whole counts act as repeated rows in the encoding. Other weights only say which rows exist.
    are_repeats = weighing and weighing.belief and extent(weighing.given)[-1]
    repeats = given if given is None or are_repeats else np.sign(given)
    encoding, matrix = learn_encoding(source, settings.categorical_features, repeats)
    cells = Cells(matrix if isinstance(kept, slice) else _keep_rows(kept, matrix, source))
    gaps = find_gaps(cells, encoding)
    data = TrainingSet(cells, encoding, targets, family, gaps, settings.random_state)
    if settings.leaves.special_values:
        data = replace(data, given_codes=_read_codes(settings.leaves.special_values, data))

    if weighing and weighing.scale is not None:
        data = data.counting_rows(weighing.scale)
    elif weighing:
        # Only the encoded rows can show that the weights are the counts of a frequency table.
        weighing = weighing.seeing(cells, targets.values, classify)
        if weighing.of_table:
            data = data.reweighted(weighing.weights)
        elif weighing.belief and not classify and settings.weight_kind == "auto":
            data = replace(data, weighs_means=True)
    return FitInput(data, weighing, kept, X, y, groups)


def _keep_rows(kept: Bools, matrix: Matrix, source: Source) -> Matrix:
    """Return the kept rows of an encoded matrix.

    If the matrix is our own copy, they are moved to its front in place, to save a second copy.
    """
    if not isinstance(matrix, np.ndarray) or matrix is source.data or not matrix.flags.owndata:
        return matrix[kept]
    rows, step = kept.nonzero()[0], 1 + _CELLS_PER_MOVE // matrix.shape[1]
    front = matrix[: len(rows)]
    for start in range(0, len(rows), step):
        front[start : start + step] = matrix.take(rows[start : start + step], axis=0)
    return front


def _read_numbers(
    _: FitSettings, y: np.ndarray, weights: Floats | None
) -> tuple[Targets, TrainingFamily]:
    """Return a numeric target, standardised, and its family."""
    values, units = standardise_target(y, weights)
    return Targets(values, 0, weights), Numbers(units)


def _read_classes(
    settings: FitSettings, y: np.ndarray, weights: Floats | None
) -> tuple[Targets, TrainingFamily]:
    """Return the class codes and their family.

    Class weights become an offset to the logits of pooled leaves. For all other leaves they weight
    the loss.
    """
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


def _read_codes(special_values: Any, data: TrainingSet) -> dict[int, Floats]:
    """Return the codes that ``special_values`` names, such as -999, sorted and by feature."""
    encoding = data.encoding
    found: dict[int, set[float]] = {}
    features = feature_indices(
        special_values, encoding.names, encoding.n_features, "special_values"
    )
    for feature, given in zip(features, special_values.values(), strict=True):
        name = encoding.labels[feature]
        for value in as_items(given):
            code = _checked_code(value, name, int(encoding.n_levels[feature]))
            found.setdefault(feature, set()).add(_as_stored(code, feature, data))
    return {feature: np.array(sorted(found[feature])) for feature in sorted(found)}


def _checked_code(value: Any, name: str, n_levels: int) -> float:
    """Return a code as a float. Refuse one that is no number, or whose feature is not numeric."""
    if not n_levels:
        raise ValueError(f"special_values names {name!r}, which is left out as an identifier.")
    if n_levels > 0:
        raise ValueError(
            f"special_values names {name!r}, which is categorical, so each of its values has a "
            "term already."
        )
    code = as_number(value)
    if code is None:
        raise ValueError(
            f"special_values gives {name!r} the code {value!r}, but a code is a finite number. "
            "Missing values have a term already."
        )
    return code


def _as_stored(code: float, feature: int, data: TrainingSet) -> float:
    """Return a code as its column holds it: in float32, 99.9 is 99.90000152587891."""
    with np.errstate(over="ignore"):
        rounded = float(np.float32(code))
        if rounded == code:
            return code
        column = data.column(feature, data.rows)
        was_single = np.array_equal(column.astype(np.float32), column, equal_nan=True)
    return rounded if was_single and rounded in column else code

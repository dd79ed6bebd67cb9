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
from .._data.offsets import OffsetColumns, RowOffsets
from .._data.rates import weighs_exposure
from .._data.rows import checked_rows, rows_to_use
from .._data.tables import Source
from .._data.targets import (
    as_vector,
    encode_labels,
    read_class_weights,
)
from .._data.weighing import Weighing
from .._native.runtime import Cells
from .._typing import Bools, Floats, Matrix, Table
from .dataset import Targets
from .family import Classes, Numbers, Rates, TrainingFamily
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
    """Check and encode the arguments of ``fit``. Rows of no weight or exposure are left out."""
    source = Source(X)
    n_rows = source.shape[0]
    check_limit(n_rows, MAX_ROWS, "rows")
    check_limit(source.shape[1], MAX_TERMS, "terms (features, hinges and levels)")
    target = settings.target
    columns = OffsetColumns.named(target.exposure, target.offset, source.names, source.shape[1])
    _refuse_offsets_as_features(columns, settings, source)
    groups = None if groups is None else as_vector(groups, n_rows, "groups")
    y, given, offsets, counted = checked_rows(source, columns, target.power, y, sample_weight)

    kept = rows_to_use(counted)
    given = given if given is None else given[kept]
    weighing, are_exposures = None, weighs_exposure(target.power, settings.weight_kind)
    if given is not None and (given != 1).any() and not are_exposures:
        weighing = Weighing.read(given, settings.weight_kind, not settings.leaves.is_adaptive)
    rows = y[kept], given if are_exposures else weighing and weighing.weights, offsets.take(kept)
    family: TrainingFamily
    if classify:
        targets, family = _read_classes(settings, *rows)
    elif target.power is None:
        targets, family = Numbers.learn(*rows)
    else:
        targets, family = Rates.learn(
            *rows, target.power, are_exposures, settings.leaves.is_adaptive
        )

    # Whole counts act as repeated rows in the encoding. Other weights only say which rows exist.
    repeats = None
    if counted is not None or weighing:
        are_repeats = weighing and weighing.belief and extent(weighing.given)[-1]
        repeats = np.zeros(n_rows)
        repeats[kept] = given if are_repeats else 1
    encoding, matrix = learn_encoding(source, settings.categorical_features, repeats, columns)
    matrix = matrix if counted is None else _keep_rows(counted, matrix, source)
    is_own = isinstance(matrix, np.ndarray) and not source.may_share(matrix)
    cells = Cells(columns.neutralised(matrix, in_place=is_own))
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


def _refuse_offsets_as_features(
    columns: OffsetColumns, settings: FitSettings, source: Source
) -> None:
    for parameter, keys in settings.keyed_features.items() if columns.roles else ():
        for feature in feature_indices(keys, source.names, source.shape[1], parameter):
            if role := columns.roles.get(feature):
                raise ValueError(
                    f"{parameter} names {source.labels[feature]!r}, which is the {role} and so no "
                    "feature. To use it as both, add a copy of the column to X."
                )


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


def _read_classes(
    settings: FitSettings, y: np.ndarray, weights: Floats | None, offsets: RowOffsets
) -> tuple[Targets, TrainingFamily]:
    """Return the class codes and their family.

    Class weights become an offset to the logits of pooled leaves. For all other leaves they weight
    the loss.
    """
    classes, codes = encode_labels(y)
    mean_offset = 0.0
    if offsets.offset is not None:
        if len(classes) != 2:
            raise ValueError(
                f"offset is added to the log-odds of two classes, but y has {len(classes)}."
            )
        if settings.leaves.is_constant:
            raise ValueError(
                "offset needs a regression, but leaf_model='constant' has class shares."
            )
        mean_offset = float(np.average(offsets.offset, weights=weights))
    family = Classes(classes, np.zeros(len(classes) if len(classes) > 2 else 1), mean_offset)
    targets = family.targets_of_codes(codes, weights, offsets)
    if settings.class_weight is not None:
        totals = targets.totals(np.arange(len(codes), dtype=np.int32))
        costs = read_class_weights(settings.class_weight, classes, totals)
        if settings.leaves.is_pooled:
            logs = np.log(costs)
            family.class_offset = logs if len(logs) > 2 else logs[-1:] - logs[0]
        else:
            targets = targets.reweighted(weights, costs)
    return targets, family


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

"""Sample weights as evidence for a standard error."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.targets import checked_weights
from .._data.weighing import Weighing
from .._model.fitted import FittedModel
from .._native.cells import Cells
from .._typing import Floats, Matrix


class Weights(NamedTuple):
    """Counts as they were given, or relative weights brought near 1, so that they square."""

    values: Floats | None = None  # None if every row counts once
    are_relative: bool = False
    unit: float = 1.0  # what a value of 1 was in the weights given


def read_weights(
    model: Any, sample_weight: Any, n_rows: int, matrix: Matrix | None, labels: np.ndarray | None
) -> Weights:
    """As ``fit`` would read them. The rows and their ``labels`` can show a frequency table.

    Labels are class codes if they are integers, and else a numeric target.
    """
    given = checked_weights(sample_weight, n_rows)
    if given is None:
        return Weights()
    kept = slice(None) if given.all() else given > 0
    kind = _weight_kind(model)
    if kind == "auto" and labels is not None and _go_by_class(given[kept], labels[kept]):
        kind = "relative"
    weighing = Weighing.read(given[kept], kind)
    if weighing.may_be_table and weighing.belief < 1 and matrix is not None:
        are_classes = labels is not None and labels.dtype.kind != "f"
        target = None if labels is None else labels[kept]
        weighing = weighing.seeing(Cells(matrix[kept]), target, are_classes)
    if weighing.belief >= 0.5 or (given[kept] == 1).all():
        return Weights(given)
    unit = math.ldexp(0.5, math.frexp(weighing.mean)[1])  # a power of two rounds nothing
    return Weights(given / unit, True, unit)


def check_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, float | np.floating) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")


def _go_by_class(weights: Floats, labels: np.ndarray) -> bool:
    """Such weights undo a sample that was drawn by class, and add no evidence."""
    if labels.dtype.kind not in "iu" or not np.ptp(weights):
        return False
    of_class = np.zeros(labels.max() + 1)
    of_class[labels] = weights
    return bool((of_class[labels] == weights).all())


def _weight_kind(model: Any) -> str:
    """That of the fit. A model of format version 1 has only its parameters."""
    if not isinstance(model, FittedModel):
        return "auto"
    record = model.summary_.record
    return record.weight_kind if record else model.get_params()["weight_kind"]

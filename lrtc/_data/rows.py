"""Checks what comes with each row beside its features: its target, weight, exposure and offset.

Fits, refits, the passes over Dask partitions and the validation of rates all start here, so that
they refuse the same rows with the same words.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._typing import Bools, Floats
from .offsets import OffsetColumns, RowOffsets
from .rates import exposed_rows
from .tables import Source
from .targets import as_vector, checked_weights, refuse_survival_target, target_name


class CheckedRows(NamedTuple):
    """What a fit or a refit is given for each of the user's rows, beside the features."""

    y: np.ndarray
    weights: Floats | None
    offsets: RowOffsets
    counted: Bools | None  # the rows that have both weight and exposure; None if all have


def checked_rows(
    source: Source, columns: OffsetColumns, power: float | None, y: Any, sample_weight: Any
) -> CheckedRows:
    """Check the target, the weights and the offsets. ``power`` is that of any Tweedie loss."""
    refuse_survival_target(y)
    name, y = target_name(y), as_vector(y, source.shape[0], "y")
    weights = checked_weights(sample_weight, len(y))
    counted = None if weights is None or weights.all() else weights > 0
    offsets = columns.read(source.numbers, source.labels, counted)
    if power is not None:
        exposure = None
        if columns.exposure is not None and offsets.exposure is not None:
            exposure = source.labels[columns.exposure], offsets.exposure
        counted = exposed_rows(y, name, power, exposure, counted)
    return CheckedRows(y, weights, offsets, counted)


def rows_to_use(counted: Bools | None) -> Bools | slice:
    """Return an index for the ``counted`` rows, or raise an error if there are none."""
    if counted is None:
        return slice(None)
    if not counted.any():
        raise ValueError("No row has both a weight and an exposure above 0.")
    return counted

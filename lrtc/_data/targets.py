"""Checks and encodes y and the weights."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array, column_or_1d

from .._config.limits import MAX_CLASSES, check_limit
from .._typing import Floats
from .tables import as_array, factorize

_LARGEST_TOTAL_WEIGHT = 1e15
# Keeps the logit of a class that is given no weight finite.
_LEAST_CLASS_WEIGHT = 1e-15


def as_vector(values: Any, n_rows: int, name: str) -> np.ndarray:
    vector = as_array(values)
    if vector.ndim != 1 and name != "y":
        raise ValueError(f"{name} must have one value per row, but has shape {vector.shape}.")
    if vector.ndim != 1:
        vector = column_or_1d(values, warn=True)
    if len(vector) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but {name} has {len(vector)}."
        )
    return vector


def target_name(y: Any) -> str | None:
    """That of a Series, or of a table's one column."""
    is_table = len(getattr(y, "shape", ())) == 2 and hasattr(y, "columns")
    name = y.columns[0] if is_table else getattr(y, "name", None)
    return str(name) if isinstance(name, str) and name else None


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, Floats]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if y.dtype.kind in "bi" and 0 <= y.min() <= y.max() < MAX_CLASSES:  # the usual case, quickly
        labels = y.astype(np.intp, copy=False)
        is_class = np.bincount(labels) > 0
        return is_class.nonzero()[0].astype(y.dtype), (is_class.cumsum() - 1.0)[labels]
    codes, classes = factorize(y)
    if codes.min() < 0:
        raise ValueError(f"Input y contains NaN: the label of row {codes.argmin()} is missing.")
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in classes):
        if any(isinstance(label, str) for label in classes):
            raise ValueError("Unknown label type: y mixes text and other values.")
        classes = np.array([float(c) if isinstance(c, Decimal) else c for c in classes])
    elif y.dtype.kind != "O":
        classes = classes.astype(y.dtype)
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("Input y contains infinity.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs classes; "
            "to predict a number, use LinearModelTree."
        )
    check_limit(len(classes), MAX_CLASSES, "classes (to predict a number, use LinearModelTree)")
    order = np.argsort(classes)
    return classes[order], np.argsort(order).astype(np.float64)[codes]


def read_class_weights(class_weight: Any, classes: np.ndarray, totals: Floats) -> Floats:
    """``totals`` is each class's sample weight."""
    if not isinstance(class_weight, Mapping):
        return totals.sum() / (len(classes) * totals)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # As in scikit-learn, spare keys are fine once every class has one: a fold may lack a class.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    weights = np.array([class_weight.get(label, 1) for label in labels], dtype=np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("class_weight must be finite, not negative, and not all zero.")
    if not 1 / _LARGEST_TOTAL_WEIGHT <= weights.max() <= _LARGEST_TOTAL_WEIGHT:
        raise ValueError(f"class_weight is as far from 1 as {weights.max():g}; rescale it.")
    return np.maximum(weights, _LEAST_CLASS_WEIGHT * weights.max())


class Units(NamedTuple):
    """A regression target is fitted as ``(y - origin) / unit``."""

    origin: float = 0.0
    unit: float = 1.0

    @property
    def squared(self) -> float:
        """The unit of a squared error, held to where sums of them stay finite."""
        return min(max(self.unit, 1e-140), 1e140) ** 2

    def of_equation(self, intercept: Floats, coef: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            coef = self.unit * coef
        if not np.isfinite(coef).all():
            raise ValueError("A slope is too large for a float in these units. Rescale X or y.")
        return self.origin + self.unit * intercept, coef


def standardise_target(y: np.ndarray, weights: Floats | None) -> tuple[Floats, Units]:
    if y.dtype.kind in "Mm":
        raise TypeError(f"y must hold numbers, not {y.dtype}.")
    values = y if y.dtype.kind in "biuf" else check_array(y, ensure_2d=False, input_name="y")
    values = values.astype(np.float64)
    low, high = float(values.min()), float(values.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"Input y contains {'NaN' if np.isnan(low) else 'infinity'}.")
    half = (high / 2 - low / 2) or 1.0
    middle = low / 2 + high / 2
    values = (values - middle) / half  # now the moments cannot overflow
    mean = float(np.average(values, weights=weights))
    deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) or 1.0
    return (values - mean) / deviation, Units(middle + half * mean, half * deviation)

"""Checks and encodes the target, the sample weights and the class weights.

Fits, refits and the validation tables all take these arguments through this module.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array, column_or_1d

from .._config.limits import MAX_CLASSES, check_limit
from .._typing import Floats
from .columns import codes_present, extent, interleave, moments, recode, rescale
from .spelling import decoded
from .table_columns import factorize
from .tables import as_array

_LARGEST_TOTAL_WEIGHT = 1e15
# Keeps the logit of a class that is given no weight finite.
_LEAST_CLASS_WEIGHT = 1e-15


def as_vector(values: Any, n_rows: int, name: str) -> np.ndarray:
    """Return the argument called ``name`` as an array of shape (n_rows,), or raise."""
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


def refuse_survival_target(y: Any) -> None:
    """Refuse a target that holds both an event and a time, and say how to model it."""
    n_fields = len(getattr(getattr(y, "dtype", None), "names", None) or ())
    if n_fields == 2 or (getattr(y, "ndim", 1) == 2 and y.shape[1] == 2):
        raise ValueError(
            "y should be a 1d array, but has two values for each row. If they are an event and its "
            "time, fit LinearModelTree(loss='poisson') to the events, with the time at risk as its "
            "exposure. See 'Time to an event' in the manual's page on counts and rates (rates.md)."
        )


def target_name(y: Any) -> str | None:
    """Return the name of a Series or of a table's one column, or None."""
    is_table = len(getattr(y, "shape", ())) == 2 and hasattr(y, "columns")
    name = y.columns[0] if is_table else getattr(y, "name", None)
    name = decoded(name)
    return str(name) if isinstance(name, str) and name else None


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return the weights as floats of shape (n_rows,), or None if there are none."""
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
    """Return the sorted classes, and each row's position among them as a float."""
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if y.dtype.kind in "biuf" and (found := _encode_small_wholes(y)):
        return found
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
    return classes[order], _as_floats(codes, np.append(np.nan, np.argsort(order)))


def _encode_small_wholes(y: np.ndarray) -> tuple[np.ndarray, Floats] | None:
    """Encode labels such as 0 and 1 without hashing. Return None for any others."""
    codes = _as_floats(y)
    least, largest, has_gaps, are_whole = extent(codes)
    if has_gaps or not (are_whole and 0 <= least <= largest < MAX_CLASSES):
        return None
    is_class = codes_present(codes, int(largest) + 1)
    classes = is_class.nonzero()[0].astype(y.dtype)
    if len(classes) < len(is_class):
        recode(codes, is_class.cumsum() - 1.0)
    return classes, codes


def _as_floats(values: np.ndarray, slot_codes: Floats | None = None) -> Floats:
    """Return a float64 copy, or ``slot_codes[values + 1]`` if that table is given."""
    return interleave([(values, slot_codes)], len(values)).ravel()


def read_class_weights(class_weight: Any, classes: np.ndarray, totals: Floats) -> Floats:
    """Return the weight of each class. ``totals`` is each class's sum of sample weights."""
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
        raise ValueError(
            f"The largest class_weight, {weights.max():g}, is too far from 1; rescale it."
        )
    return np.maximum(weights, _LEAST_CLASS_WEIGHT * weights.max())


class Units(NamedTuple):
    """A score is fitted as ``(score - origin) / unit``, and so is a target of squared error."""

    origin: float = 0.0
    unit: float = 1.0

    @property
    def squared(self) -> float:
        """The unit of a squared error, held to where sums of them stay finite."""
        return min(max(self.unit, 1e-140), 1e140) ** 2

    def fitted(self, y: np.ndarray) -> Floats:
        """Return y in the units in which it is fitted."""
        return (_numbers(y)[0] - self.origin) / self.unit

    def of_equation(self, intercept: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """Convert a fitted intercept and coefficients to the user's units."""
        with np.errstate(over="ignore"):
            coef = self.unit * coef
        if not np.isfinite(coef).all():
            raise ValueError("A slope is too large for a float in these units. Rescale X or y.")
        return self.origin + self.unit * intercept, coef


def as_numbers(y: np.ndarray) -> Floats:
    """Return a float64 copy of a numeric target, which may hold NaN."""
    if y.dtype.kind in "Mm":
        raise TypeError(f"y must hold numbers, not {y.dtype}.")
    if y.dtype.kind not in "biuf":
        y = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
    return _as_floats(y if y.dtype.kind in "biuf" else y.astype(np.float64))


def _numbers(y: np.ndarray) -> tuple[Floats, float, float]:
    """Return a float64 copy of y with its minimum and maximum. Refuse NaN and infinity."""
    values = as_numbers(y)
    low, high, has_gaps, _ = extent(values)
    if has_gaps or math.isinf(low) or math.isinf(high):
        raise ValueError(f"Input y contains {'NaN' if has_gaps else 'infinity'}.")
    return values, low, high


def standardise_target(y: np.ndarray, weights: Floats | None) -> tuple[Floats, Units]:
    """Return y with weighted mean 0 and variance 1, and the units that undo this."""
    values, low, high = _numbers(y)
    half = (high / 2 - low / 2) or 1.0
    middle = low / 2 + high / 2
    rescale(values, middle, half)  # now the moments cannot overflow
    mean = moments(values, weights, 0.0)[0]
    deviation = math.sqrt(moments(values, weights, mean)[1]) or 1.0
    rescale(values, mean, deviation)
    return values, Units(middle + half * mean, half * deviation)

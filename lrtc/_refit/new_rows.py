"""Reads new rows into a ``TrainingSet``, with the encoding and the classes of a fitted model.

``refit`` calls ``new_rows`` for a table in memory. Each partition of a Dask collection is read by a
``RowReader``, so that all are read alike.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._config.limits import MAX_ROWS, check_limit
from .._data.encoding import Encoding, find_gaps
from .._data.targets import as_vector, checked_weights, encode_labels, standardise_target
from .._data.weighing import Weighing
from .._model.fitted import FittedModel
from .._native.runtime import Cells
from .._training.dataset import Targets
from .._training.family import Classes, Numbers, TrainingFamily
from .._training.training_set import TrainingSet
from .._typing import Floats, Table


class RowReader(NamedTuple):
    """Reads any part of one table. Every row's weight is multiplied by ``weight_factor``."""

    encoding: Encoding
    family: TrainingFamily
    class_weights: Floats | None
    weight_factor: float = 1.0

    def rows(self, X: Table, y: Any, sample_weight: Any) -> TrainingSet:
        """Encode some rows, none of which may have a weight of zero."""
        cells, classes = Cells(self.encoding.transform(X)), self.family.classes
        y, weights = as_vector(y, cells.n_rows, "y"), checked_weights(sample_weight, cells.n_rows)
        if self.weight_factor != 1:
            weights = self.weight_factor * (np.ones(len(y)) if weights is None else weights)
        values = self.family.units.fitted(y) if classes is None else _class_codes(y, classes)
        return self.training_set(cells, values, weights)

    def training_set(self, cells: Cells, values: Floats, weights: Floats | None) -> TrainingSet:
        """Return the training set of rows that are encoded already."""
        n_classes = 0 if self.family.classes is None else len(self.family.classes)
        targets = Targets(values, n_classes, weights, self.class_weights)
        has_gaps = find_gaps(cells, self.encoding)
        return TrainingSet(cells, self.encoding, targets, self.family, has_gaps, random_state=0)


def new_rows(model: FittedModel, X: Table, y: Any, sample_weight: Any) -> TrainingSet:
    """Check and encode the arguments of ``refit``.

    Rows of weight zero are left out, and the weights are read as ``fit`` reads them.
    """
    matrix, record = model.encoding_.transform(X, type(model).__name__), model.summary_.record
    check_limit(matrix.shape[0], MAX_ROWS, "rows")
    y, given = as_vector(y, matrix.shape[0], "y"), checked_weights(sample_weight, matrix.shape[0])
    if given is not None and not given.all():
        matrix, y, given = matrix[given > 0], y[given > 0], given[given > 0]
    cells, classes = Cells(matrix), getattr(model, "classes_", None)
    family: TrainingFamily
    if classes is None:
        values, units = standardise_target(y, given)
        family = Numbers(units)
    else:
        values, family = _class_codes(y, classes), Classes(classes, model.tree_.class_offset)
    if given is not None:
        weighing = Weighing.read(given, record.weight_kind if record else "auto")
        given = weighing.seeing(cells, values, classes is not None).weights
    costs = record.class_weights if record and len(record.class_weights) else None
    return RowReader(model.encoding_, family, costs).training_set(cells, values, given)


def _class_codes(y: np.ndarray, classes: np.ndarray) -> Floats:
    """Return each label's position among the model's ``classes``, and refuse a new one."""
    found, codes = encode_labels(y)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in position]:
        raise ValueError(
            f"y holds the class {unknown[0]!r}, but the model's classes are {list(position)}. "
            "Fit a new model to add one."
        )
    recoded = np.array([position[label] for label in found.tolist()], np.float64)
    return codes if (recoded == np.arange(len(found))).all() else recoded[codes.astype(np.intp)]

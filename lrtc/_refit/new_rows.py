"""Reads new rows into a ``TrainingSet``, with the encoding and the classes of a fitted model.

``refit`` calls ``new_rows`` for a table in memory. Each partition of a Dask collection is read by a
``RowReader``, so that all are read alike.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .._config.limits import MAX_ROWS, check_limit
from .._data.encoding import Encoding, find_gaps
from .._data.rates import weighs_exposure
from .._data.rows import checked_rows, rows_to_use
from .._data.tables import NamedTable, Source
from .._data.weighing import Weighing
from .._model.family import Tweedie
from .._model.fitted import FittedModel
from .._native.runtime import Cells
from .._training.dataset import Targets
from .._training.family import Classes, Numbers, Rates, TrainingFamily
from .._training.training_set import TrainingSet
from .._typing import Floats, Table


class RowReader(NamedTuple):
    """Reads any part of one table. Every row's weight is multiplied by ``weight_factor``."""

    encoding: Encoding
    family: TrainingFamily
    class_weights: Floats | None
    weight_factor: float = 1.0

    def rows(self, X: Table, y: Any, sample_weight: Any) -> TrainingSet:
        """Encode some rows, of which at least one must have a weight and an exposure."""
        cells, *given = _encoded(
            self.encoding, self.family.stored.tweedie_power, X, y, sample_weight
        )
        data = self.training_set(cells, self.family.targets(*given))
        if self.weight_factor == 1:
            return data
        return data.reweighted(self.weight_factor * data.weights_of(data.rows))

    def training_set(self, cells: Cells, targets: Targets) -> TrainingSet:
        """Return the training set of rows that are encoded already."""
        targets = targets.reweighted(targets.weights, self.class_weights)
        has_gaps = find_gaps(cells, self.encoding)
        return TrainingSet(cells, self.encoding, targets, self.family, has_gaps, random_state=0)


def new_rows(model: FittedModel, X: Table, y: Any, sample_weight: Any) -> TrainingSet:
    """Check and encode the arguments of ``refit``.

    Rows of no weight or exposure are left out, and the weights are read as ``fit`` reads them.
    """
    tree, record, stored = model.tree_, model.summary_.record, model.tree_.family
    owner, kind = type(model).__name__, record.weight_kind if record else "auto"
    cells, *given = _encoded(model.encoding_, stored.tweedie_power, X, y, sample_weight, owner)
    family: TrainingFamily
    if isinstance(stored, Tweedie):
        mean_rate = float(stored.mean(tree.mean_score[0])[0])
        family = Rates.of_model(stored, mean_rate, weighs_exposure(stored.power, kind))
        targets = family.targets(*given)
    elif stored.has_classes:
        family = Classes(model.classes_, tree.class_offset)
        targets = family.targets(*given)
    else:
        targets, family = Numbers.learn(*given)
    if targets.weights is not None:
        weighing = Weighing.read(targets.weights, kind)
        weights = weighing.seeing(cells, targets.values, stored.has_classes).weights
        targets = targets.reweighted(weights, None)
    costs = record.class_weights if record and len(record.class_weights) else None
    return RowReader(model.encoding_, family, costs).training_set(cells, targets)


def _encoded(
    encoding: Encoding,
    power: float | None,
    X: Table,
    y: Any,
    sample_weight: Any,
    owner: str = "The model",
) -> tuple[Cells, Any, Any, Any]:
    """Return the cells, target, weights and offsets of the rows that have weight and exposure."""
    matrix = encoding.transform(X, owner)
    check_limit(matrix.shape[0], MAX_ROWS, "rows")
    source = Source(NamedTable(matrix, tuple(encoding.labels)))
    y, weights, offsets, counted = checked_rows(source, encoding.offsets, power, y, sample_weight)
    if counted is not None:
        kept = rows_to_use(counted)
        matrix, y, offsets = matrix[kept], y[kept], offsets.take(kept)
        weights = None if weights is None else weights[kept]
    cells = Cells(encoding.offsets.neutralised(matrix, in_place=counted is not None))
    return cells, y, weights, offsets

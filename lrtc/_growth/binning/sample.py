"""The rows from which bins are chosen, each weighed by what an error in its score would cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ..._config import method, tuning
from ..._model.scorer import Output
from ..._model.tree import Tree
from ..._native.runtime import Cells
from ..._training.training_set import TrainingSet
from ..._typing import Floats, Ints


class Sample(NamedTuple):
    matrix: Floats
    equation: Ints  # (n_rows,)
    weight: Floats  # (n_rows, n_outputs) sums to 1
    variance: float  # of the scores, by that weight and in that unit
    unit: float  # of the scores


def leaves_of(tree: Tree, cells: Cells) -> Ints:
    """The equation of each row."""
    nodes = np.empty(cells.n_rows, np.int32)
    tree.predictor.run(Output.NODES, cells, nodes)
    return tree.equation[nodes]


def weighed_sample(tree: Tree, data: TrainingSet, equation: Ints) -> Sample:
    rows, counts = _drawn(data, equation) if data.is_large else (slice(None), 1.0)
    matrix = data.cells.matrix[rows]
    scores, unit = np.empty((len(matrix), len(tree.class_offset))), data.family.units.unit
    tree.predictor.run(Output.SCORES, Cells(matrix), scores)
    scores = (scores - tree.class_offset) / unit
    weight = np.ones_like(scores) if data.family.classes is None else _curvature(scores)
    if data.targets.weights is not None:
        counts = counts * data.targets.weights[rows]
    weight *= np.reshape(counts, (-1, 1))
    weight /= weight.sum()
    deviations = scores - np.average(scores, axis=0, weights=weight)
    return Sample(matrix, equation[rows], weight, float((weight * deviations**2).sum()), unit)


def _drawn(data: TrainingSet, equation: Ints) -> tuple[Ints, Floats]:
    """Some rows, and how many each stands for. Every leaf has some, or its bins could be wild."""
    rate = len(data.sketch(data.rows, tuning.BINNING_ROWS)) / len(equation)
    by_leaf = tuning.BINNING_ROWS_OF_A_LEAF / np.bincount(equation).clip(1)
    rates = by_leaf.clip(rate, 1)[equation]
    rows = np.flatnonzero(data.draw(data.rows, rates))
    return rows, 1 / rates[rows]


def _curvature(scores: Floats) -> Floats:
    """Of the log loss. Rows that are beyond doubt still count a little."""
    chances = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    return chances * (1 - chances) + method.LEAST_BIN_CURVATURE

"""Finds the features whose values move each row's score most.

``explain`` puts these reasons into words, and the command writes them beside its predictions. The
effects come from the compiled ``Redraw``, and ``_model/ranking.py`` orders them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._model.fitted import FittedModel
from .._model.prediction import predict_cells
from .._model.ranking import rounding_error, strongest
from .._model.scorer import Output
from .._model.summaries import Redraw
from .._native.runtime import Cells
from .._typing import Floats, Ints, Matrix, Table
from .implied import implied_distributions
from .reader import Reader
from .wording import check_count

_CELLS_AT_ONCE = 1 << 22


class Reasons(NamedTuple):
    """The features that push each row's score up most, and down most, strongest first.

    A classifier's score is the log-odds of class ``target`` against class ``rival``, which are
    positions in ``classes_``; a regressor's is its prediction, or the logarithm of that. A
    feature's effect is the score less its mean, were that feature alone drawn from its training
    distribution. An exposure or an offset is no reason, and is left out of the baseline. Features
    are column positions; a row that runs out of reasons has the feature -1 and the effect 0.
    """

    target: Ints  # (n_samples,)
    rival: Ints  # (n_samples,)
    baseline: Floats  # (n_samples,) the mean score of the training rows
    score: Floats  # (n_samples,)
    features_for: Ints  # (n_samples, n_reasons)
    effects_for: Floats  # positive
    features_against: Ints
    effects_against: Floats  # negative


def top_reasons(model: FittedModel, X: Table, n_reasons: int = 3, target: Any = None) -> Reasons:
    """Find up to ``n_reasons`` reasons for, and against, a class in each row.

    The class is ``target``, or else the row's prediction. Its rival is the most probable other
    class. Rows are taken in batches, to limit the memory for their effects.
    """
    check_count(n_reasons, "n_reasons", 1)
    reader = Reader(model)
    chosen = None if target is None else reader.class_index(target)
    matrix = reader.encoding.transform(X, type(model).__name__)
    record = reader.summary.record
    redraw = Redraw(reader.tree, record.distributions if record else implied_distributions(reader))
    n_rows, n_features = matrix.shape
    step = max(_CELLS_AT_ONCE // max(n_features, reader.n_outputs), 1)
    parts = [
        _reasons(reader, redraw, matrix[start : start + step], min(n_reasons, n_features), chosen)
        for start in range(0, n_rows, step)
    ]
    return Reasons(*map(np.concatenate, zip(*parts, strict=True)))


def _reasons(
    reader: Reader, redraw: Redraw, matrix: Matrix, n_reasons: int, chosen: int | None
) -> Reasons:
    """Find the reasons of one batch of encoded rows."""
    cells = Cells(matrix)
    rows = np.arange(matrix.shape[0])
    scores = predict_cells(reader.model, cells, Output.SCORES)
    target = rival = np.zeros_like(rows)
    plus, minus = target, rival - 1
    if len(reader.classes) > 1:
        target, rival = _target_and_rival(
            predict_cells(reader.model, cells, Output.PROBABILITIES), chosen
        )
        # Of two classes, the first has no output of its own.
        plus, minus = (each - (reader.n_outputs == 1) for each in (target, rival))
    effects = redraw.effects(cells, plus.astype(np.int32), minus.astype(np.int32))
    means, scores = np.append(reader.baseline, 0), np.pad(scores, [(0, 0), (0, 1)])
    baseline = means[plus] - means[minus]
    score = scores[rows, plus] - scores[rows, minus]
    error = rounding_error(reader.tree, np.nan_to_num(score, neginf=0))  # as for no exposure
    features_for, effects_for = strongest(effects, n_reasons, error)
    features_against, sizes = strongest(-effects, n_reasons, error)
    return Reasons(
        target, rival, baseline, score, features_for, effects_for, features_against, 0.0 - sizes
    )


def _target_and_rival(probabilities: Floats, chosen: int | None) -> tuple[Ints, Ints]:
    """Return each row's target class and its rival. This overwrites ``probabilities``."""
    target = probabilities.argmax(axis=1) if chosen is None else np.full(len(probabilities), chosen)
    probabilities[np.arange(len(target)), target] = -1
    return target, probabilities.argmax(axis=1)

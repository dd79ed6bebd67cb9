"""What each feature adds to each row's score, and the strongest of those."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._prediction import fitted_tree, predict
from .._predictor import Output
from .._tables import Source
from .._typing import Floats, Ints, Table
from ._reader import Reader
from ._wording import check_count

_CELLS_AT_ONCE = 1 << 22


class Contributions(NamedTuple):
    """``baseline + values.sum(axis=1)`` is each row's score.

    ``values`` has shape (n_samples, n_features). With more than two classes, both parts have a
    last axis of classes.
    """

    baseline: Any
    values: Floats


class Reasons(NamedTuple):
    """The features that push each row's score up most, and down most, strongest first.

    A classifier's score is the log-odds of class ``target`` against class ``rival``, which are
    positions in ``classes_``; a regressor's is its prediction. Features are column positions;
    a row that runs out of reasons has the feature -1 and the effect 0.
    """

    target: Ints  # (n_samples,)
    rival: Ints  # (n_samples,)
    baseline: Floats  # (n_samples,)
    score: Floats  # (n_samples,)
    features_for: Ints  # (n_samples, n_reasons)
    effects_for: Floats  # positive
    features_against: Ints
    effects_against: Floats  # negative


def contributions(model: Any, X: Table) -> Contributions:
    values, baseline = predict(model, X, Output.CONTRIBUTIONS), _baseline(model)
    if len(baseline) == 1:
        return Contributions(float(baseline[0]), values[:, :, 0])
    return Contributions(baseline, values)


def top_reasons(model: Any, X: Table, n_reasons: int = 3, target: Any = None) -> Reasons:
    """Up to ``n_reasons`` for and against the class ``target``, or else each row's prediction.

    The rival is the most probable other class. Memory is bounded, whatever the number of rows.
    """
    check_count(n_reasons, "n_reasons", 1)
    reader, source = Reader(model), Source(X)
    chosen = None if target is None else reader.class_index(target)
    n_rows, n_features = source.shape
    rows: Any = getattr(source.data, "iloc", source.data)
    step = max(_CELLS_AT_ONCE // (n_features * reader.n_outputs), 1)
    parts = [
        _reasons(reader, rows[start : start + step], min(n_reasons, n_features), chosen)
        for start in range(0, n_rows, step)
    ]
    return Reasons(*map(np.concatenate, zip(*parts, strict=True)))


def _baseline(model: Any) -> Floats:
    tree = fitted_tree(model)
    return tree.mean_score[0] + tree.class_offset


def _reasons(reader: Reader, X: Table, n_reasons: int, chosen: int | None) -> Reasons:
    values, baseline = predict(reader.model, X, Output.CONTRIBUTIONS), _baseline(reader.model)
    rows: Ints = np.arange(len(values))
    if len(reader.classes) < 2:
        target = rival = np.zeros_like(rows)
        effects, start = values[:, :, 0], baseline[target]
    else:
        target, rival = _contest(reader.model.predict_proba(X), chosen)
        start = reader.logits(baseline)[target] - reader.logits(baseline)[rival]
        if reader.n_outputs == 1:
            effects = values[:, :, 0] * (target - rival)[:, None]
        else:
            effects = values[rows, :, target] - values[rows, :, rival]
    features_for, effects_for = _most_positive(effects, n_reasons)
    features_against, sizes = _most_positive(-effects, n_reasons)
    score = start + effects.sum(axis=1)
    return Reasons(
        target, rival, start, score, features_for, effects_for, features_against, 0.0 - sizes
    )


def _contest(probabilities: Floats, chosen: int | None) -> tuple[Ints, Ints]:
    target = probabilities.argmax(axis=1) if chosen is None else np.full(len(probabilities), chosen)
    probabilities[np.arange(len(target)), target] = -1
    return target, probabilities.argmax(axis=1)


def _most_positive(effects: Floats, n: int) -> tuple[Ints, Floats]:
    """For the few reasons that people read, repeated maxima beat a partial sort."""
    left, rows = np.maximum(effects, 0), np.arange(len(effects))
    features, sizes = np.full((len(rows), n), -1), np.zeros((len(rows), n))
    for rank in range(n):
        best = left.argmax(axis=1)
        size = left[rows, best]
        if not size.any():
            break
        features[:, rank], sizes[:, rank] = np.where(size > 0, best, -1), size
        left[rows, best] = 0
    return features, sizes

"""``lrtc predict``: score a file one batch at a time, so that memory does not grow with it.

``columns.features`` encodes each batch once. The functions here take that matrix X, of shape
(n_rows, n_features), and yield the name and values of each output column.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

import lrtc

from .._model.fitted import FittedModel
from .._model.ranking import rounding_error, strongest
from .._model.view import labels_of
from .._typing import Floats, Ints
from .columns.features import AlreadyEncoded, FeatureReader
from .columns.table import FileTable
from .console import tell
from .options import asked_reasons, card_if_asked, find_class
from .outputs import TABLES, check_output, write_batches
from .rows import read_rows, taking_rows

_Results = Iterator[tuple[str, Any]]


def predict(options: Namespace) -> None:
    """Run ``lrtc predict``."""
    inputs = [options.file, options.model, *filter(None, [options.background])]
    check_output(options.output, TABLES, inputs)
    model = lrtc.load(options.model)
    n_reasons, explained = asked_reasons(labels_of(model), options)
    shown = find_class(labels_of(model), options.odds_of, "--odds-of")
    background = _read_background(model, options)
    table = FileTable(options, model.encoding_.columns)
    kept = table.find_all(options.keep)
    encoding = model.encoding_
    features = FeatureReader(encoding, table)
    model.encoding_ = AlreadyEncoded(
        encoding.names,
        encoding.levels,
        encoding.conventions,
        encoding.bins,
        offsets=encoding.offsets,
    )
    card = card_if_asked(model, options)

    def batches() -> Iterator[pa.RecordBatch]:
        for columns in map(table.columns, table.batches("Predicting")):
            X = features.read(columns)
            results = dict(_predictions(model, X))
            if card is not None:
                results["points"] = card.score(X)
            if n_reasons:
                results.update(_reasons(model, X, n_reasons, explained))
            if background is not None:
                results.update(_contributions(model, X, background, shown))
            copies = {_free_name(columns[j].name, results): columns[j].text for j in kept}
            yield pa.RecordBatch.from_pydict(copies | results)

    write_batches(batches(), options.output)
    for message in [*table.remarks(), *features.problems()]:
        tell(f"warning: {message}")


def _read_background(model: FittedModel, options: Namespace) -> Floats | None:
    """Return the encoded rows of ``--background``, or None if it was not given."""
    if options.background is None:
        if options.odds_of is not None:
            raise ValueError("--odds-of needs --background. For reasons, see --reasons-for.")
        return None
    return taking_rows(model).encoding_.transform(read_rows(model, options.background, options).X)


def _predictions(model: FittedModel, X: Floats) -> _Results:
    if not is_classifier(model):
        yield "prediction", model.predict(X)
        return
    probabilities, labels = model.predict_proba(X), labels_of(model)
    yield "prediction", _chosen(labels, probabilities.argmax(axis=1))
    for label, column in zip(labels, probabilities.T, strict=True):
        yield f"probability_{label}", column


def _reasons(model: FittedModel, X: Floats, n_reasons: int, explained: Any) -> _Results:
    """Yield ``reason_1``, ``effect_1`` and so on, for ``explained`` or the predicted class."""
    from .._explain import top_reasons

    reasons = top_reasons(model, X, n_reasons, explained)
    features, effects = reasons.features_for, reasons.effects_for
    if not is_classifier(model):  # for a quantity, the largest effects of either sign
        effects = np.hstack([effects, reasons.effects_against])
        error = rounding_error(model.tree_, np.nan_to_num(reasons.score, neginf=0))
        order, _ = strongest(np.abs(effects), features.shape[1], error)  # -1 finds an empty place
        features = np.take_along_axis(np.hstack([features, reasons.features_against]), order, 1)
        effects = np.take_along_axis(effects, order, 1)
    family = model.tree_.family
    if family.link == "log":
        effects = family.mean(effects)
    for rank, (feature, effect) in enumerate(zip(features.T, effects.T, strict=True), 1):
        yield f"reason_{rank}", _chosen(model.encoding_.labels, feature)
        yield f"{family.effect_name}_{rank}", pa.array(effect, mask=feature < 0)


def _contributions(model: Any, X: Floats, background: Floats, shown: Any) -> _Results:
    """Yield the baseline and each feature's Shapley values, for the class ``shown`` or for all."""
    labels = labels_of(model)
    baseline, values = model.contributions(X, background, target=shown)
    if len(labels) > 2 and shown is None:
        parts = [(f"_{label}", baseline[k], values[:, :, k]) for k, label in enumerate(labels)]
    else:
        parts = [(f"_{shown}" * (len(labels) > 2), baseline, values)]
    for label, baseline, amounts in parts:
        yield f"baseline{label}", np.full(len(X), baseline)
        for name, column in zip(model.encoding_.labels, amounts.T, strict=True):
            yield f"contribution{label}_{name}", column


def _chosen(choices: Sequence[Any], positions: Ints) -> pa.DictionaryArray:
    """Return ``choices[positions]`` as an Arrow array, with null for a negative position."""
    return pa.DictionaryArray.from_arrays(pa.array(positions, mask=positions < 0), list(choices))


def _free_name(name: str, taken: dict[str, Any]) -> str:
    """Return the name for a copied column, with a prefix if a result has that name."""
    return f"input_{name}" if name in taken else name

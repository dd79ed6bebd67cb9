"""An estimator's pickled state: the stored form, beside its other attributes as they are."""

from __future__ import annotations

from typing import Any

from .._model.fitted import FittedModel
from .form import check_format, encode_model, restore_model
from .migrations import default_parameters
from .values import entry


def pickled_state(model: FittedModel) -> dict[str, Any]:
    stored, attributes = encode_model(model), vars(model).copy()
    if stored["fitted"]:
        for name in ("tree_", "encoding_", "pruning_", "folds_", "summary_"):
            del attributes[name]
        if stored["fitted"]["classes"]:
            del attributes["classes_"]
    return {**stored, "attributes": attributes}


def unpickle(model: FittedModel, state: Any) -> None:
    check_format(state)
    model.__dict__.update(default_parameters(type(model), state["version"]))
    model.__dict__.update(entry(state, "attributes", dict))
    if state.get("fitted") is not None:
        restore_model(model, state["fitted"], state["version"])

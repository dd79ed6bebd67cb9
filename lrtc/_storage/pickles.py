"""An estimator's pickled state: the stored form, beside its other attributes as they are."""

from __future__ import annotations

from typing import Any

from .._model.fitted import FittedModel
from .form import check_format, encode_model, restore_model
from .plain import entry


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
    # A parameter that is newer than the pickle takes its default.
    model.__dict__.update(type(model).__init__.__kwdefaults__ or {})
    model.__dict__.update(entry(state, "attributes", dict))
    if state.get("fitted") is not None:
        restore_model(model, state["fitted"], state["version"])

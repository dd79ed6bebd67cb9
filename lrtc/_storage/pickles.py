"""The state that an estimator gives to pickle, and takes back.

It holds the stored form of ``form.py``, so a pickle names no private class and opens in later
releases.
"""

from __future__ import annotations

from typing import Any

from .._model.fitted import FittedModel
from .form import check_format, encode_model, restore_model
from .migrations import default_parameters
from .values import entry


def pickled_state(model: FittedModel) -> dict[str, Any]:
    """Return the stored form, with the parameters and any other attributes under ``attributes``."""
    stored, attributes = encode_model(model), vars(model).copy()
    if stored["fitted"]:
        for name in ("tree_", "encoding_", "pruning_", "folds_", "summary_"):
            del attributes[name]
        if stored["fitted"]["classes"]:
            del attributes["classes_"]
    return {**stored, "attributes": attributes}


def unpickle(model: FittedModel, state: Any) -> None:
    """Check a pickled state of any format version, and set the model's attributes from it."""
    check_format(state)
    model.__dict__.update(default_parameters(type(model), state["version"]))
    model.__dict__.update(entry(state, "attributes", dict))
    if state.get("fitted") is not None:
        restore_model(model, state["fitted"], state["version"])

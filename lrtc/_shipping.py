"""The estimators' methods for review and storage."""

from __future__ import annotations

from typing import Any

ESTIMATORS = (
    "LinearModelTree",
    "LogisticModelTree",
    "MultiwayLogisticTree",
    "ObliqueLinearTree",
    "ObliqueLogisticTree",
)


class ShippingMixin:
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__name__ in ESTIMATORS and cls.__module__.startswith("lrtc._"):
            cls.__module__ = "lrtc"  # pickles hold this name, so private modules may move

    def __getstate__(self) -> dict[str, Any]:
        from ._storage._pickles import pickled_state

        return pickled_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from ._storage._pickles import unpickle

        unpickle(self, state)


def check_estimator_type(model: Any, function: str) -> None:
    if not isinstance(model, ShippingMixin):
        raise TypeError(
            f"{function} takes an lrtc estimator, not a {type(model).__name__}. "
            "From a search, pass its best_estimator_."
        )

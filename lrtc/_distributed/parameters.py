"""What can be told of the parameters before any partition is read."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._config.params import feature_indices, select_features
from .._config.settings import FitSettings
from .._data.spelling import decoded
from .._typing import Bools


def check_early(settings: FitSettings, X: Any) -> None:
    _refuse_row_numbers(settings.size.splits)
    _check_names(settings, X)
    _refuse_objects_as_text(X, marked_columns(settings, X))


def _refuse_objects_as_text(X: Any, marked: Bools) -> None:
    """``from_pandas`` makes text of all objects, so an amount would pass for a level or an id."""
    if not hasattr(X, "expr"):
        return
    import pandas as pd

    kinds = X.dtypes[~marked].items()
    texts = {name for name, dtype in kinds if isinstance(dtype, pd.StringDtype)}
    for step in (step for step in X.expr.walk() if type(step).__name__ == "FromPandas"):
        original = step.operand("frame").to_frame() if step.ndim == 1 else step.operand("frame")
        for name, column in original.items():
            if name in texts and column.dtype == object:
                kind = pd.api.types.infer_dtype(column, skipna=True)
                if kind not in ("string", "bytes", "empty"):
                    raise TypeError(
                        f"Cannot use column {name!r}: Dask has made text of its {kind} values. "
                        "Convert it before from_pandas, as with astype(float), or list it in "
                        "categorical_features."
                    )


def _refuse_row_numbers(splits: Any) -> None:
    if splits is not None and (not hasattr(splits, "split") or hasattr(splits, "test_fold")):
        raise ValueError(
            "cv lists rows by number, but on a Dask collection the tree is sized on a sample. Pass "
            "a number of folds, or a splitter such as TimeSeriesSplit or GroupKFold."
        )


def _check_names(settings: FitSettings, X: Any) -> None:
    """A misspelt column should not cost two passes."""
    leaves, growth = settings.leaves, settings.growth
    for parameter, given in ("split_features", growth.features), ("leaf_features", leaves.features):
        select_features(given, _names(X), X.shape[1], parameter)
    segments = () if growth.segments is None else growth.segments
    keyed = {
        "coef_signs": leaves.signs.keys() if hasattr(leaves.signs, "keys") else (),
        "special_values": leaves.special_values or (),
        "segments": [
            each[0] if isinstance(each, tuple | list) and each else each for each in segments
        ],
    }
    for parameter, keys in keyed.items():
        feature_indices(
            [key for key in keys if isinstance(key, str)], _names(X), X.shape[1], parameter
        )


def marked_columns(settings: FitSettings, X: Any) -> Bools:
    chosen = settings.categorical_features
    if chosen is None or isinstance(chosen, str):
        return np.zeros(X.shape[1], dtype=bool)
    return select_features(chosen, _names(X), X.shape[1], "categorical_features")


def _names(X: Any) -> list[str] | None:
    return list(map(decoded, X.columns)) if hasattr(X, "columns") else None

"""The contenders that several suites share, and the input that each gets."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from lrtc import LinearModelTree, LogisticModelTree, export_text

from .measuring import Model
from .protocol import Fold


def transformed(fold: Fold, transformer: Any) -> Fold:
    X = transformer.fit_transform(fold.X, fold.y)
    return replace(fold, X=X, X_test=transformer.transform(fold.X_test))


def encoder(of_levels: Any, of_numbers: Any = "passthrough", **params: Any) -> Any:
    levels = make_column_selector(dtype_exclude="number")
    return make_column_transformer((of_levels, levels), remainder=of_numbers, **params)


def one_hot_encoder(sparse_threshold: float = 0.0) -> Any:
    return encoder(
        OneHotEncoder(handle_unknown="ignore"),
        SimpleImputer(strategy="median"),
        sparse_threshold=sparse_threshold,
    )


def one_hot(fold: Fold, sparse_threshold: float = 0.0) -> Fold:
    """A DataFrame as a one-hot, median-imputed matrix. A matrix stays as it is."""
    if not isinstance(fold.X, pd.DataFrame):
        return fold
    return transformed(fold, one_hot_encoder(sparse_threshold))


def leaves(estimator: Any, X: Any) -> float:
    return estimator.get_n_leaves()


def coefficients(estimator: Any, X: Any) -> float:
    return estimator.get_n_coefficients()


def text_lines(estimator: Any, X: Any) -> float:
    return len(export_text(estimator).splitlines())


def predict_proba(estimator: Any, X: Any) -> np.ndarray:
    return estimator.predict_proba(X)


def model_tree(fold: Fold, n_jobs: int | None = 1, **params: Any) -> Any:
    return (LogisticModelTree if fold.n_classes else LinearModelTree)(n_jobs=n_jobs, **params)


def ours(name: str, **params: Any) -> Model:
    """LogisticModelTree or LinearModelTree, as the set requires."""
    return Model(name, partial(model_tree, **params), facts=(leaves, coefficients))


def _construct(kind: type, params: dict[str, Any], fold: Fold) -> Any:
    return kind(**params)


def tree(name: str, kind: type, **params: Any) -> Model:
    return Model(name, partial(_construct, kind, params), facts=(leaves,))


def boosting(fold: Fold) -> Any:
    kind = HistGradientBoostingClassifier if fold.n_classes else HistGradientBoostingRegressor
    # Early stopping takes a stratified sample, which a class of one row makes impossible.
    has_lone_row = fold.n_classes and (np.bincount(fold.y) == 1).any()
    early_stopping = False if has_lone_row else "auto"
    return kind(l2_regularization=1, early_stopping=early_stopping, random_state=0)


BOOSTING = Model("boosting", boosting)

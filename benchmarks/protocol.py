"""Data sets, their folds, and the measures of quality."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import KFold, StratifiedKFold

LARGE_ROWS = 5_000
LEAST_PROBABILITY = 1e-6
LOSS_OFFSET = 0.01  # keeps a loss near zero from deciding a ratio
FORWARD_SHARE = 0.8


@dataclass(frozen=True)
class Fold:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int  # of the whole set; 0 for regression


@dataclass(frozen=True)
class DataSet:
    name: str
    folds: list[Fold]

    @property
    def n_classes(self) -> int:
        return self.folds[0].n_classes

    @property
    def size(self) -> str:
        n_rows = len(self.folds[0].y) + len(self.folds[0].y_test)
        return "small" if n_rows < LARGE_ROWS else "large"


def read_set(path: Path, forward: bool = False) -> DataSet:
    """A float target means regression. ``forward`` holds out the last rows, unshuffled."""
    X = pd.read_parquet(path)
    target = X.pop("target")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    if pd.api.types.is_float_dtype(target):
        y, n_classes = target.to_numpy(), 0
    else:
        classes, y = np.unique(target.astype(str), return_inverse=True)
        n_classes = len(classes)
    splits = _forward_split(len(y)) if forward else _shuffled_splits(y, n_classes)
    folds = [Fold(X.iloc[a], y[a], X.iloc[b], y[b], n_classes) for a, b in splits]
    return DataSet(f"{path.stem} (forward)" if forward else path.stem, folds)


def _shuffled_splits(y: np.ndarray, n_classes: int) -> list[Any]:
    splitter = (StratifiedKFold if n_classes else KFold)(5, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter.split(y, y))
    splits = splits if len(y) < LARGE_ROWS else splits[:1]
    # As train_test_split does, so that no model sees the order of the rows.
    return [(np.random.default_rng(0).permutation(train), test) for train, test in splits]


def _forward_split(n_rows: int) -> list[Any]:
    return [np.split(np.arange(n_rows), [int(FORWARD_SHARE * n_rows)])]


def quality(estimator: Any, fold: Fold) -> dict[str, float]:
    predicted = np.ravel(estimator.predict(fold.X_test))  # CatBoost may give a column
    if not fold.n_classes:
        return {"rmse": np.sqrt(np.mean((predicted - fold.y_test) ** 2))}
    probabilities = np.zeros((len(fold.y_test), fold.n_classes))
    classes = getattr(estimator, "classes_", np.unique(fold.y))
    probabilities[:, classes] = estimator.predict_proba(fold.X_test)
    return {
        "accuracy": 100 * np.mean(predicted == fold.y_test),
        "log_loss": log_loss(fold.y_test, probabilities),
    }


def log_loss(y: np.ndarray, probabilities: np.ndarray) -> float:
    of_truth = probabilities[np.arange(len(y)), y]
    return float(-np.log(np.maximum(of_truth, LEAST_PROBABILITY)).mean())


def geometric_mean(values: pd.Series) -> float:
    known = values.dropna()
    return float(gmean(known)) if len(known) else np.nan


def log_loss_ratio(loss: pd.Series, reference: pd.Series) -> float:
    return geometric_mean((loss + LOSS_OFFSET) / (reference + LOSS_OFFSET))

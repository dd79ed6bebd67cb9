"""Seeded data. Most has slopes that change from region to region, so that a tree has work to do."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from .protocol import Fold

_LEVELS = np.array(["north", "east", "south", "west", "centre"])


def signal(X: np.ndarray, seed: int = 0) -> np.ndarray:
    """Four regions with their own slopes on ten columns, a wave and a product."""
    slopes = np.random.default_rng(seed).normal(scale=0.6, size=(4, 10))
    region = 2 * (X[:, 0] > 0) + (X[:, 1] > 0.5)
    linear = (X[:, :10] @ slopes.T)[np.arange(len(X)), region]
    return linear + np.sin(2 * X[:, 2]) + 0.5 * X[:, 3] * X[:, 4]


def noisy(score: np.ndarray) -> np.ndarray:
    """Its sign is a label whose logit is ``score``."""
    return score + np.random.default_rng(1).logistic(size=len(score))


def with_test_rows(n_rows: int) -> int:
    return n_rows + min(n_rows // 4, 50_000)


def hold_out(X: Any, y: np.ndarray, n_rows: int) -> Fold:
    """Train on the first ``n_rows``. A float ``y`` means regression."""
    if y.dtype.kind == "f":
        return Fold(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], 0)
    classes, y = np.unique(y, return_inverse=True)
    return Fold(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], len(classes))


def normal(n_rows: int, n_columns: int) -> np.ndarray:
    return np.random.default_rng(2).standard_normal((with_test_rows(n_rows), n_columns))


def numbers(n_rows: int, n_columns: int, classify: bool = True) -> Fold:
    X = normal(n_rows, n_columns)
    y = noisy(signal(X))
    return hold_out(X, y > 0 if classify else y, n_rows)


def classification(n_rows: int, n_columns: int) -> Fold:
    X, y = make_classification(with_test_rows(n_rows), n_columns, random_state=0)
    return hold_out(np.ascontiguousarray(X), y, n_rows)


def frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def many_levels(n_rows: int, n_levels: int) -> Fold:
    X, rng = normal(n_rows, 10), np.random.default_rng(0)
    level = rng.integers(n_levels, size=len(X))
    y = noisy(signal(X) + rng.normal(size=n_levels)[level]) > 0
    return hold_out(frame(X).assign(postcode=pd.Categorical(level.astype(str))), y, n_rows)


def mixed_table(n_rows: int, classify: bool) -> Fold:
    """Ten numeric columns, one with missing values, and two category columns."""
    X = normal(n_rows, 10)
    rng = np.random.default_rng(3)
    home, work = rng.integers(len(_LEVELS), size=(2, len(X)))
    y = noisy(signal(X) + home % 2 - 0.5 * (work == 0))
    X[rng.random(len(X)) < 0.05, 9] = np.nan
    table = frame(X).assign(home=pd.Categorical(_LEVELS[home]), work=pd.Categorical(_LEVELS[work]))
    return hold_out(table, y > 0 if classify else y, n_rows)

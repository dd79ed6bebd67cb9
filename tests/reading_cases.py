"""Models of every shape, and rows that reach their corners, for the tests of reading them."""

from functools import cache

import numpy as np
import pandas as pd
from conftest import mixed_data
from sklearn.base import is_classifier

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    ObliqueLinearTree,
    ObliqueLogisticTree,
)

GROWN = {"prune": None, "max_depth": 3, "min_samples_leaf": 25}
LEVELS_ONLY = {"split_features": ["region", "owner"]}
MODELS = {
    "pooled": (LogisticModelTree(**GROWN), 2),
    "default": (LogisticModelTree(), 2),
    "one leaf": (LogisticModelTree(max_depth=0), 2),
    "split on levels": (LogisticModelTree(criterion="gini", **GROWN, **LEVELS_ONLY), 2),
    "hinges": (LogisticModelTree(n_hinges=2, **GROWN), 2),
    "unclipped lasso": (LogisticModelTree(clip=False, l1_ratio=0.5, **GROWN), 2),
    "class weights": (LogisticModelTree(class_weight={0: 1, 1: 3, 2: 2}, **GROWN), 3),
    "independent": (LogisticModelTree(leaf_model="independent", alpha=1.0, **GROWN), 3),
    "oblique": (ObliqueLogisticTree(**GROWN), 3),
    "oblique models": (ObliqueLogisticTree(leaf_model="pooled", **GROWN), 2),
    "multiway": (MultiwayLogisticTree(max_depth=3, **LEVELS_ONLY), 2),
    "regression": (LinearModelTree(**GROWN), 0),
    "oblique regression": (ObliqueLinearTree(**GROWN), 0),
    "codes": (LogisticModelTree(n_hinges=1, **GROWN), 2),
    "oblique codes": (ObliqueLogisticTree(leaf_model="pooled", **GROWN), 2),
}


@cache
def fitted(name):
    """A model, its training rows and their target."""
    model, n_classes = MODELS[name]
    X, y = mixed_data(model, n_classes=n_classes)
    X["year"] = np.random.default_rng(0).integers(2000, 2020, len(X))
    if "codes" in name:
        X.loc[::9, "income"], X.loc[1::13, "income"], X.loc[::11, "debt"] = -999, 99999999, -999
    return model.fit(X, y), X, y


def awkward_rows(X, n_rows=60, seed=0):
    """Training rows with extreme values, unseen levels and new gaps."""
    rng = np.random.default_rng(seed)
    rows = X.sample(n_rows, random_state=seed).reset_index(drop=True)
    for name in rows:
        is_number = pd.api.types.is_numeric_dtype(rows[name])
        odd = 5 * rows[name] - 4 * rows[name].mean() if is_number else "new"
        rows[name] = rows[name].mask(rng.random(n_rows) < 0.2, odd).mask(rng.random(n_rows) < 0.15)
    return rows


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


HOSTILE = ["<script>alert(1)</script>", "$x^{2$ & 100%", '_"quoted"\nline']


def hostile_data():
    """Column names, levels and labels that mean something to HTML or to matplotlib."""
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 300)
    X = pd.DataFrame(
        dict(zip(HOSTILE, [np.take(HOSTILE, level), *rng.normal(size=(2, 300))], strict=True))
    )
    return X, np.take(HOSTILE, np.where(X[HOSTILE[1]] + rng.normal(size=300) > 1, 0, level))

"""Models of every shape, and rows that reach their corners, for the tests of reading them."""

import re
from functools import cache

import numpy as np
import pandas as pd
from conftest import mixed_data, target_for
from joint_cases import with_random_changes
from sklearn.base import is_classifier

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    ObliqueLinearTree,
    ObliqueLogisticTree,
)

GROWN = {"prune": None, "max_depth": 3, "min_samples_leaf": 25}
# CART's splits fill every level, and do not depend on the leaves, which are then replaced.
CART = {"criterion": "gini", **GROWN}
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
    "curves": (LogisticModelTree(**GROWN), 2),
    "curves in one leaf": (LogisticModelTree(max_depth=0), 2),
    "curves and weights": (LogisticModelTree(class_weight={0: 1, 1: 3}, **GROWN), 2),
    "curves of three classes": (LogisticModelTree(**GROWN), 3),
    "curves with codes": (LinearModelTree(**GROWN), 0),
    "curves unclipped": (LinearModelTree(clip=False, **GROWN), 0),
    "curves unselected": (LogisticModelTree(select_terms=False, **GROWN), 2),
    "random changes": (LogisticModelTree(**CART), 2),
    "random changes of three classes": (LogisticModelTree(**CART), 3),
    "random changes of a number": (LinearModelTree(**CART | {"criterion": "squared_error"}), 0),
    "binned codes": (LogisticModelTree(binned=True, **GROWN), 2),
    "binned regression": (LinearModelTree(binned=True, max_depth=0), 0),
    "binned leaves": (LogisticModelTree(binned=True, alpha=1.0, **GROWN | {"max_depth": 1}), 3),
    "lines": (LogisticModelTree(n_hinges=0, select_terms=False, **GROWN), 2),
    "full hinges": (LogisticModelTree(n_hinges=2, alpha=1.0, **GROWN), 2),
}
CURVED = [name for name in MODELS if name.startswith("curves")]
RANDOM = [name for name in MODELS if name.startswith("random")]


def curved_data(model, n_classes, n_rows=1500):
    """Two regimes, with bends, steps, and levels of which only two matter."""
    rng = np.random.default_rng(0)
    age, income, debt = rng.normal(size=(3, n_rows))
    hours, job = rng.integers(20, 60, n_rows), rng.choice(list("abcdefghij"), n_rows)
    owner, is_missing = rng.random(n_rows) < 0.3, rng.random(n_rows) < 0.15
    signal = np.where(age > 0, 1 + 1.5 * income + 2 * (job == "c"), -1 - income) + owner
    signal += 3 * (hours > 33) - np.abs(hours - 40) / 5 + 2 * (job == "a")
    signal += np.where(is_missing, -2, 2 * np.abs(debt) - 3 * (debt > 0.3))
    X = pd.DataFrame(
        {
            "age": age,
            "income": income,
            "debt": np.where(is_missing, np.nan, debt),
            "hours": hours,
            "job": job.astype(object),
            "owner": np.where(owner, "yes", "no"),
        }
    )
    return X, target_for(model, signal, n_classes=n_classes)


@cache
def fitted(name):
    """A model, its training rows and their target."""
    model, n_classes = MODELS[name]
    X, y = (curved_data if name in CURVED + RANDOM else mixed_data)(model, n_classes=n_classes)
    X["year"] = np.random.default_rng(0).integers(2000, 2020, len(X))
    if "codes" in name:
        X.loc[::9, "income"], X.loc[1::13, "income"], X.loc[::11, "debt"] = -999, 99999999, -999
    model.fit(X, y)
    if name in RANDOM:
        model = with_random_changes(model, X, y, seed=RANDOM.index(name))
    return model, X, y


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


NUMBER = r"[-+]?(?:inf|\d[\d.e+-]*)"


class Person:
    """Knows the row and which levels training had."""

    def __init__(self, X, row):
        self.row = dict(row)
        self.training = X

    @staticmethod
    def level(value):
        return "(missing)" if pd.isna(value) else value

    def is_among(self, name, numbers):
        return self.row[name] in map(float, numbers.strip("{}").split(", "))

    def is_unseen(self, name):
        return self.level(self.row[name]) not in map(self.level, self.training[name].unique())

    def passes(self, test):
        listed = rf"({NUMBER}|\{{[-\d.e+, ]+\}})"
        if match := re.fullmatch(rf"(.+) or (\w+) (?:=|in) {listed}( or missing)?", test):
            return self.is_among(match[2], match[3]) or self.passes(match[1] + (match[4] or ""))
        if match := re.fullmatch(rf"(.+) but not (?:in )?{listed}( or missing)?", test):
            is_left_out = self.is_among(re.search("[a-z]{2,}", test)[0], match[2])
            return not is_left_out and self.passes(match[1] + (match[3] or ""))
        if match := re.fullmatch(r"(.+) is (missing|not missing|unseen)", test):
            name, state = match.groups()
            is_missing = pd.isna(self.row[name])
            return self.is_unseen(name) if state == "unseen" else is_missing == (state == "missing")
        if match := re.fullmatch(rf"(?:({NUMBER}) < )?(.+) (<=|>) ({NUMBER})( or missing)?", test):
            low, name, sign, bound, takes_missing = match.groups()
            if pd.isna(value := self.row[name]):
                return bool(takes_missing)
            return value > float(low or "-inf") and (value <= float(bound)) == (sign == "<=")
        if match := re.fullmatch(rf"(\w+) = ({NUMBER})", test):
            return self.row[match[1]] == float(match[2])
        pattern = r"(\w+) (=|in|!=|not in) (.+?)( or unseen)?"
        name, verb, levels, unseen = re.fullmatch(pattern, test).groups()
        if self.is_unseen(name):
            return bool(unseen)
        is_listed = self.level(self.row[name]) in levels.strip("{}").split(", ")
        return is_listed == (verb in ("=", "in"))


HOSTILE = ["<script>alert(1)</script>", "$x^{2$ & 100%", '_"quoted"\nline']


def hostile_data():
    """Column names, levels and labels that mean something to HTML or to matplotlib."""
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 300)
    X = pd.DataFrame(
        dict(zip(HOSTILE, [np.take(HOSTILE, level), *rng.normal(size=(2, 300))], strict=True))
    )
    return X, np.take(HOSTILE, np.where(X[HOSTILE[1]] + rng.normal(size=300) > 1, 0, level))

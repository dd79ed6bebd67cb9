"""Recipe mode against CART with a scaled logistic regression in each leaf."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from ..bench import Bench
from ..made_up import classification
from ..models import one_hot, ours, predict_proba, tree
from ..summary import Pair, by_set, versus

_SIZES = [(200_000, 50), (1_000_000, 20)]
_TREE = {"criterion": "gini", "max_depth": 4, "min_samples_leaf": 40}


class Recipe:
    """What scikit-learn users write by hand."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Recipe:
        self._tree = DecisionTreeClassifier(**_TREE, random_state=0).fit(X, y)
        self.classes_ = self._tree.classes_
        self._leaves = {leaf: _fit_leaf(X[rows], y[rows]) for leaf, rows in self._parts(X)}
        return self

    def _parts(self, X: np.ndarray) -> list[tuple[int, np.ndarray]]:
        leaf_of_row = self._tree.apply(X)
        return [(leaf, np.flatnonzero(leaf_of_row == leaf)) for leaf in np.unique(leaf_of_row)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(X), len(self.classes_)))
        for leaf, rows in self._parts(X):
            model = self._leaves[leaf]
            columns = self.classes_.searchsorted(model.classes_)
            probabilities[np.ix_(rows, columns)] = model.predict_proba(X[rows])
        return probabilities

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def get_n_leaves(self) -> int:
        return len(self._leaves)


def _fit_leaf(X: np.ndarray, y: np.ndarray) -> Any:
    if (y == y[0]).all():
        return DummyClassifier().fit(X, y)
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(X, y)


def one_row(estimator: Any, X: np.ndarray) -> np.ndarray:
    return estimator.predict_proba(X[:1])


_MODELS = [
    ours("lrtc", **_TREE, leaf_model="independent", alpha=1.0, clip=False, prune=None),
    replace(tree("recipe", Recipe), encode=one_hot),
]


def run(bench: Bench) -> None:
    _on_sets(bench)
    _on_made_up(bench)


def _on_sets(bench: Bench) -> None:
    models = [replace(model, calls=(predict_proba,)) for model in _MODELS]
    rows = bench.compare(bench.sets(lambda data: data.n_classes > 0), models)
    bench.table("Sets", versus(rows, ["lrtc"], ["recipe"], ("all", "small", "large")))
    pair = Pair(rows, "lrtc", "recipe")
    bench.at_least("fit speed-up, sets", pair.speedup(), 15)
    bench.at_least("fit speed-up, worst set", pair.speedups().min(), 4)
    bench.at_least("predict_proba speed-up, sets", pair.speedup("predict_proba_s"), 8)


def _on_made_up(bench: Bench) -> None:
    models = [replace(model, calls=(predict_proba, one_row), memory=True) for model in _MODELS]
    makers: dict[str, Any] = {
        f"{n_rows}x{n_columns}": partial(classification, bench.scaled(n_rows), n_columns)
        for n_rows, n_columns in _SIZES
    }
    rows = bench.compare(bench.made_up(makers), models)
    bench.table("make_classification", by_set(rows))
    pair = Pair(rows, "lrtc", "recipe")
    for name in pair.sets:
        for work, bound in {"fit": 10, "predict_proba": 8, "one_row": 15}.items():
            bench.at_least(f"{work} speed-up, {name}", pair.speedups(f"{work}_s")[name], bound)
        bench.at_most(f"peak memory over X's bytes, {name}", pair.ours("peak_over_x")[name], 2)

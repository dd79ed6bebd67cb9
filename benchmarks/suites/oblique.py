"""ObliqueLogisticTree against a pruned CART and other oblique trees, on all-numeric sets."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from lrtc import ObliqueLogisticTree

from ..bench import Bench
from ..measuring import Model
from ..models import one_hot, transformed, tree
from ..protocol import DataSet, Fold
from ..summary import Pair, versus

_N_ALPHAS = 10


class PrunedCart(GridSearchCV):
    """Cross-validates ``ccp_alpha`` over the range in which it changes the tree."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> PrunedCart:
        alphas = self.estimator.cost_complexity_pruning_path(X, y).ccp_alphas
        alphas = alphas[alphas > 0]
        # Strongest first, so that a tie goes to the smaller tree.
        self.param_grid = {"ccp_alpha": np.geomspace(alphas.max(), alphas.min() / 2, _N_ALPHAS)}
        return super().fit(X, y)

    def apply(self, X: np.ndarray) -> np.ndarray:
        return self.best_estimator_.apply(X)


def _cart(fold: Fold) -> Any:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return PrunedCart(DecisionTreeClassifier(random_state=0), {}, cv=folds)


def _stree(fold: Fold) -> Any:
    from stree import Stree

    return Stree(random_state=0)


def _obliquetree(fold: Fold) -> Any:
    from obliquetree import Classifier

    class Reseeded(Classifier):
        """Its generator runs on between fits, so the tree would depend on the timing's repeats."""

        def fit(self, X: np.ndarray, y: np.ndarray) -> Any:
            super().__init__(random_state=0)
            return super().fit(X, y)

    return Reseeded()


def _mlinsights(fold: Fold) -> Any:
    from mlinsights.mlmodel import DecisionTreeLogisticRegression

    return DecisionTreeLogisticRegression()


def leaves(estimator: Any, X: np.ndarray) -> float:
    if hasattr(estimator, "get_leaves"):  # STree
        return estimator.get_leaves()
    if hasattr(estimator, "get_leaves_index"):  # mlinsights
        return len(estimator.get_leaves_index())
    return len(np.unique(estimator.apply(X)))


def _standardised(fold: Fold) -> Fold:
    return transformed(one_hot(fold), StandardScaler())


def _has_two_classes(data: DataSet) -> bool:
    return data.n_classes == 2


def _is_numeric_classification(data: DataSet) -> bool:
    return data.n_classes > 0 and data.folds[0].X.select_dtypes("category").empty


CART = Model("cart", _cart, one_hot, facts=(leaves,), time_limited=False)
PEERS = [
    Model("stree", _stree, _standardised, facts=(leaves,)),
    Model("obliquetree", _obliquetree, _standardised, facts=(leaves,)),
    Model("mlinsights", _mlinsights, _standardised, facts=(leaves,), takes=_has_two_classes),
]


def run(bench: Bench) -> None:
    models = [tree("lrtc", ObliqueLogisticTree, n_jobs=1), CART, *PEERS]
    rows = bench.compare(bench.sets(_is_numeric_classification), models)
    peers = [model.name for model in PEERS]
    bench.table("On the sets that both finished", versus(rows, ["lrtc"], ["cart", *peers]))
    cart = Pair(rows, "lrtc", "cart")
    bench.at_least("accuracy over CART's", cart.accuracy_gains().mean(), 3)
    bench.at_most("leaves over CART's", cart.ratio("leaves"), 0.5)
    # The peers finish different sets, so the best is the one that we lead by least.
    pairs = [pair for peer in peers if len((pair := Pair(rows, "lrtc", peer)).sets)]
    if pairs:
        best = min(pairs, key=lambda pair: pair.accuracy_gains().mean())
        bench.at_least(f"accuracy over the best peer, {best.peer}", best.accuracy_gains().mean(), 0)
        bench.at_least(f"speed-up over {best.peer}", best.speedup(), 5)

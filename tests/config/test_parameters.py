"""Every choice of parameters works, or is refused at fit with the reason."""

import os

import numpy as np
import pytest
from conftest import ESTIMATORS, mixed_data, numeric_data, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

from lrtc import LogisticModelTree

WRONG = {
    "change_features": ["age", ["nowhere"], [99]],
    "bins": [[1, 2], {"nowhere": [1]}, {"age": ["old"]}, {"region": ["east"]}],
    "loss": ["huber", None],
    "power": [0.5, 3, "1"],
    "exposure": ["nowhere", 99, 1.5],
    "offset": ["nowhere", 99, 1.5],
    "criterion": ["entropy", None],
    "leaf_model": ["linear"],
    "alpha": [-1, np.nan, np.inf, "high", None, True],
    "l1_ratio": [-0.1, 1.1],
    "n_hinges": [-1, 1.5, "many"],
    "select_terms": ["yes", None],
    "max_coefficients": [0, 2.5, "few"],
    "binned": ["yes"],
    "clip": ["yes"],
    "smoothing": [-1],
    "prune": ["oob", -1, np.nan, True],
    "cv": [1, 2.5, "five"],
    "max_depth": [-1, 2.0],
    "max_leaf_nodes": [0],
    "min_samples_split": [1, 1.5],
    "min_samples_leaf": [0, 0.0, 2.5],
    "min_impurity_decrease": [-1],
    "categorical_features": ["age", ["wage"], [5], [True]],
    "split_features": ["age", ["wage"], [-6], [0.5], 3],
    "leaf_features": ["age", ["wage"], [True, False]],
    "coef_signs": [1, "positive"],
    "segments": ["age", {"age": 1}, ["wage"], [("age",)], [("age", "old")], ("age", 1)],
    "special_values": [[-999], {"wage": [1]}, {"age": ["?"]}, {"region": [1]}],
    "class_weight": ["even", [1, 2]],
    "weight_kind": ["frequency"],
    "max_iter": [0],
    "tol": [-1],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed"],
    "verbose": [-1],
    "max_features": [0, 1.5, "all"],
    "node_classes": ["all"],
    "cut": [0.5],
}

CHOICES = {
    "leaf_model": ["pooled", "independent", "constant"],
    "alpha": ["auto", 0, 1e-6, 1.0, 1e12],
    "l1_ratio": [0, 0.5, 1],
    "n_hinges": [0, 1, 5],
    "clip": [True, False],
    "smoothing": [0, 0.01, 1e6],
    "prune": ["cv", None, 0, 1.0, np.inf],
    "cv": [2, 7, KFold(2)],
    "max_depth": [None, 0, 1, 4],
    "max_leaf_nodes": [1, 2, 6],
    "min_samples_split": [30, 0.5, 1.0],
    "min_samples_leaf": [1, 2, 0.1, 1000],
    "min_impurity_decrease": [1e-3, 10],
    "categorical_features": [None, [0], []],
    "split_features": [[], [0], [2, 3, 4]],
    "leaf_features": [[], [1], [2, 3, 4]],
    "coef_signs": [{1: 1}, {1: -1, 2: 1}, {}],
    "class_weight": ["balanced", {0: 100}, {0: 0, 1: 1, 2: 1}],
    "weight_kind": ["count", "relative"],
    "max_iter": [1, 3, 300],
    "tol": [0, 1e-4, 100],
    "n_jobs": [2, -1],
    "random_state": [None, 5],
    "max_features": [1, 0.5, "sqrt", 99],
    "node_classes": ["majority", "pair"],
    "cut": ["half"],
}

CRITERIA = {
    "LogisticModelTree": ["model", "model", "gini", "log_loss"],
    "LinearModelTree": ["model", "model", "squared_error"],
    "ObliqueLogisticTree": ["gini", "log_loss"],
    "ObliqueLinearTree": ["squared_error"],
    "MultiwayLogisticTree": ["logistic", "information_gain", "gain_ratio", "gini"],
}

# The only combinations that may be refused.
REASONS = (
    "leaf_model='constant' has none",
    "coef_signs needs two classes",
    "coef_signs keeps its features out of the planes",
    "n_hinges must be 0 for a wide sparse matrix",
)


def test_every_wrong_value_is_refused_by_name(estimator):
    X, y = mixed_data(estimator, 60)
    for name in estimator.get_params():
        for value in WRONG[name]:
            with pytest.raises(ValueError, match=name):
                type(estimator)(**{name: value}).fit(X, y)


def test_constant_leaves_take_signs_but_nothing_that_shapes_slopes():
    model = LogisticModelTree(leaf_model="constant", coef_signs={"age": 1})
    X, y = mixed_data(model, 60)
    model.fit(X, y > 0)
    for shaping in {"l1_ratio": 0.5}, {"n_hinges": 2}:
        with pytest.raises(ValueError, match="has none"):
            LogisticModelTree(leaf_model="constant", **shaping).fit(X, y)


def draw_model(make, rng):
    choices = CHOICES | {"criterion": CRITERIA[make.__name__]}
    names = [name for name in make().get_params() if name in choices]
    often = {"criterion", "leaf_model", "prune", "alpha"}
    chosen = [name for name in names if rng.random() < (0.7 if name in often else 0.2)]
    return make(**{name: choices[name][rng.integers(len(choices[name]))] for name in chosen})


def draw_data(model, rng):
    n_rows, seed = rng.choice([8, 25, 150]), rng.integers(1000)
    n_classes = rng.choice([2, 2, 3, 6])
    if rng.random() < 0.7:
        X, y = mixed_data(model, n_rows, seed, n_classes)
        X["age"] = X.age.round()
    else:
        X, y = numeric_data(model, n_rows, seed, n_classes, n_features=5)
        X = np.where(rng.random(X.shape) < 0.1, np.nan, X.round())
        X = sparse.hstack([sparse.csr_array(X), sparse.eye(n_rows, 260)])
    weights = [None, rng.integers(1, 4, n_rows), rng.lognormal(0, 3, n_rows)][rng.integers(3)]
    return X, y, weights


def fit_unless_refused(model, *data):
    try:
        return model.fit(*data)
    except ValueError as error:
        if not any(reason in str(error) for reason in REASONS):
            raise
        return None


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Column .* has a level per row")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(int(os.getenv("LRTC_TEST_DRAWS", "60"))))
@pytest.mark.parametrize("make", ESTIMATORS)
def test_random_combinations(make, seed):
    rng = np.random.default_rng([seed, ESTIMATORS.index(make)])
    model = draw_model(make, rng)
    X, y, weights = draw_data(model, rng)
    if fit_unless_refused(model, X, y, weights) is None:
        return
    result, tree = output(model, X), model.tree_
    assert np.isfinite(result).all()
    assert np.isfinite(tree.leaves.coef).all()
    assert np.isfinite(tree.history).all()
    assert model.feature_importances_.sum().round(9) in (0, 1)
    assert_array_equal(np.unique(model.apply(X)), tree.leaf_nodes)
    assert model.get_n_leaves() <= (model.max_leaf_nodes or len(y))
    if is_classifier(model):
        assert (result > 0).all()
        assert_allclose(result.sum(axis=1), 1)


def test_verbose_shows_progress_and_changes_nothing(estimator, capsys):
    X, y = mixed_data(estimator)
    quiet = output(estimator.fit(X, y), X)
    assert_array_equal(output(estimator.set_params(verbose=1).fit(X, y), X), quiet)
    assert "Growing" in capsys.readouterr().err


def test_a_refused_fit_leaves_the_fitted_model_whole():
    model = LogisticModelTree()
    X, y = mixed_data(model)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X[["age"]].assign(age=np.inf), y + 5)
    assert_array_equal(model.predict(X), expected)

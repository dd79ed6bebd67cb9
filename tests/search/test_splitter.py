"""The split search against brute force and against scikit-learn's trees."""

from itertools import combinations

import numpy as np
import pytest
from conftest import assert_same_partition, numeric_data, recipe
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from lrtc import LinearModelTree, LogisticModelTree

PROBLEMS = [("gini", 2), ("gini", 5), ("log_loss", 2), ("log_loss", 11), ("squared_error", 0)]


def cart(criterion, **params):
    make = LinearModelTree if criterion == "squared_error" else LogisticModelTree
    return make(criterion=criterion, leaf_model="constant", prune=None, **params)


def impurity(criterion, y, weights):
    """The rows' impurity times their weight."""
    if criterion == "squared_error":
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    return weights.sum() * (1 - shares @ shares if criterion == "gini" else entropy(shares, base=2))


def gain(criterion, y, weights, left):
    sides = sum(impurity(criterion, y[side], weights[side]) for side in (left, ~left))
    return impurity(criterion, y, weights) - sides


def all_cuts(column, is_categorical):
    """The left side of every way to cut a column. Missing values may go to either side."""
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if is_categorical:
        sets = (each for size in range(len(values) + 1) for each in combinations(values, size))
        return [np.isin(column, each) for each in sets]
    cuts = [column <= value for value in values]
    return cuts + ([cut | missing for cut in cuts] if missing.any() else [])


def best_gain(criterion, X, y, weights, categorical, min_leaf, costs=1):
    return max(
        gain(criterion, y, weights * costs, left)
        for j, column in enumerate(X.T)
        for left in all_cuts(column, j in categorical)
        if min(weights[left].sum(), weights[~left].sum()) >= min_leaf
    )


def assert_every_split_is_best(model, X, y, weights, categorical=(), costs=None):
    costs = np.ones(len(y)) if costs is None else costs
    passes = model.decision_path(X).toarray().astype(bool)
    inner = np.flatnonzero(model.tree_.n_children)
    assert len(inner)
    for node in inner:
        rows = passes[:, node]
        left = passes[rows, model.tree_.first_child[node]]
        found = gain(model.criterion, y[rows], (weights * costs)[rows], left)
        best = best_gain(
            model.criterion,
            X[rows],
            y[rows],
            weights[rows],
            categorical,
            model.min_samples_leaf,
            costs[rows],
        )
        assert found == pytest.approx(best, rel=1e-8, abs=1e-9)
        assert model.tree_.weight[node] == pytest.approx(weights[rows].sum())


def random_target(rng, n_rows, n_classes):
    return rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), PROBLEMS)
def test_splits_are_those_of_brute_force(criterion, n_classes, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(60, 2)).round(1), rng.integers(4, size=(60, 2))])
    X[:, 1:][rng.random((60, 3)) < 0.2] = np.nan
    y = random_target(rng, 60, n_classes)
    weights = rng.uniform(0.2, 3, 60) if seed % 2 else np.ones(60)
    model = cart(
        criterion,
        max_depth=3,
        min_samples_leaf=1 + 2 * seed,
        categorical_features=[3],
        weight_kind="count",
    )
    assert_every_split_is_best(model.fit(X, y, weights), X, y, weights, categorical=[3])


@pytest.mark.parametrize(("criterion", "n_classes"), PROBLEMS)
def test_sets_of_levels_are_those_of_brute_force(criterion, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(7, size=(200, 1)).astype(float), random_target(rng, 200, n_classes)
    weights = rng.integers(1, 4, 200).astype(float)
    model = cart(criterion, max_depth=2, categorical_features=[0]).fit(X, y, weights)
    assert_every_split_is_best(model, X, y, weights, categorical=[0])


@pytest.mark.parametrize(("criterion", "n_classes"), [p for p in PROBLEMS if p[1] <= 2])
def test_many_levels_are_split_exactly_for_one_output(criterion, n_classes):
    """The best set is then a prefix of the levels in order of their mean (Breiman, 1984)."""
    rng = np.random.default_rng(0)
    codes, y = rng.integers(40, size=800), random_target(rng, 800, n_classes)
    model = cart(criterion, max_depth=1, min_samples_leaf=1, categorical_features=[0])
    model.fit(codes[:, None], y)
    means = (np.bincount(codes, y) / np.bincount(codes))[codes]
    best = best_gain(criterion, means[:, None], y, np.ones(800), [], 1)
    assert gain(criterion, y, np.ones(800), model.apply(codes[:, None]) == 1) == pytest.approx(best)


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
def test_class_weights_enter_the_impurity_but_not_the_leaf_minimum(criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 2)), rng.integers(3, size=80)
    costs = np.array([0.1, 1, 20])
    model = cart(criterion, max_depth=2, min_samples_leaf=12, class_weight=dict(enumerate(costs)))
    assert_every_split_is_best(model.fit(X, y), X, y, np.ones(80), costs=costs[y])


def test_values_that_differ_only_in_their_last_bits_are_sorted_exactly():
    rng = np.random.default_rng(0)
    steps = rng.integers(-20, 20, size=(100, 2))
    X = np.array([1.0, -3.0]) + steps * np.spacing(3.0)
    y = rng.integers(2, size=100)
    model = cart("gini", max_depth=3, min_samples_leaf=1).fit(X, y)
    assert_every_split_is_best(model, X, y, np.ones(100))


def test_the_two_zeros_are_one_value():
    X, y = np.repeat([[-0.0], [0.0]], 20, axis=0), np.repeat([0, 1], 20)
    assert cart("gini").fit(X, y).get_n_leaves() == 1


def test_threshold_is_the_midpoint():
    X, y = np.repeat([[1.0], [2.0], [6.0]], 10, axis=0), np.repeat([0, 0, 1], 10)
    assert cart("gini").fit(X, y).tree_.threshold[0] == 4


def test_missing_alone_can_be_a_split():
    X = np.concatenate([np.arange(30.0), np.full(20, np.nan)])[:, None]
    model = cart("gini").fit(X, np.isnan(X[:, 0]))
    assert model.get_n_leaves() == 2
    assert model.predict([[1e300], [-1e300], [np.nan]]).tolist() == [False, False, True]


def test_a_cut_that_gains_nothing_opens_the_way_to_exclusive_or():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 10, axis=0)
    y = X[:, 0] ^ X[:, 1]
    assert cart("gini").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_recipe_has_the_leaves_of_a_decision_tree(criterion, n_classes):
    model = recipe(criterion=criterion)
    X, y = numeric_data(model, 2000, n_classes=n_classes)
    X = X.astype(np.float32)
    peer = DecisionTreeClassifier(criterion=criterion, max_depth=4, min_samples_leaf=40).fit(X, y)
    assert_same_partition(model.fit(X, y).apply(X), peer.apply(X))


@pytest.mark.parametrize("criterion", ["gini", "log_loss", "squared_error"])
@pytest.mark.parametrize(
    "stop",
    [
        {"max_depth": 2},
        {"max_leaf_nodes": 7},
        {"max_leaf_nodes": 7, "max_depth": 3},
        {"min_samples_split": 200},
        {"min_samples_split": 0.3},
        {"min_samples_leaf": 90},
        {"min_samples_leaf": 0.11},
        {"min_impurity_decrease": 0.01},
    ],
    ids=str,
)
def test_stopping_rules_and_importances_are_scikit_learns(criterion, stop):
    stop = {"min_samples_leaf": 40, "max_depth": None} | stop
    model = cart(criterion, **stop)
    X, y = numeric_data(model, 1001, n_classes=3)
    X = X.astype(np.float32)
    make = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    peer = make(criterion=criterion, random_state=0, **stop).fit(X, y)
    model.fit(X, y)
    assert_same_partition(model.apply(X), peer.apply(X))
    assert (model.get_n_leaves(), model.get_depth()) == (peer.get_n_leaves(), peer.get_depth())
    assert_allclose(model.feature_importances_, peer.feature_importances_, atol=1e-9)

"""The defaults on data whose right answer is known."""

import numpy as np
import pytest
from conftest import held_out_loss, output, self_sizing, target_for
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

from lrtc import LinearModelTree, LogisticModelTree

MODEL_TREES = [LogisticModelTree, LinearModelTree]


def normal(n_rows, n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features))


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("n_rows", [300, 2000, 10_000])
def test_linear_data_gives_one_leaf(make, n_rows):
    sizes = []
    for seed in range(5):
        X = normal(n_rows, 5, seed)
        model = make().fit(X, target_for(make(), X @ [1.5, -1, 0.5, 0, 0], seed))
        sizes.append(model.get_n_leaves())
    assert sizes.count(1) >= 4


@pytest.mark.parametrize("make", MODEL_TREES)
def test_the_leaf_has_the_true_equation_in_the_users_units(make):
    X = normal(20_000, 3) * [10, 0.1, 1] + [50, 0, -3]
    slopes = np.array([0.1, -10, 0.5])
    model = make(max_depth=0).fit(X, target_for(make(), 0.5 + (X - X.mean(axis=0)) @ slopes))
    assert_allclose(model.tree_.leaves.coef.ravel(), slopes, rtol=0.1)
    assert_allclose(model.tree_.leaves.centre.ravel(), X.mean(axis=0))
    assert model.tree_.leaves.intercept.item() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("n_rows", [2000, 20_000])
def test_opposite_slopes_give_the_split_that_gini_cannot_see(make, n_rows):
    X = normal(n_rows, 6)
    # Several slopes turn at once, so only column 3 parts the regimes.
    y = target_for(make(), np.where(X[:, 3] > 0, 2, -2) * (X[:, 0] + X[:, 1] - X[:, 2]))
    tree = make().fit(X, y).tree_
    assert tree.feature[0] == 3
    assert tree.threshold[0] == pytest.approx(0, abs=0.1)
    criterion = "gini" if make is LogisticModelTree else "squared_error"
    assert make(criterion=criterion, max_depth=1, prune=None).fit(X, y).score(X, y) < 0.6


@pytest.mark.parametrize("n_rows", [2000, 20_000])
def test_two_regimes_give_two_leaves(n_rows):
    """A threshold that is a little off would need slivers of leaves to mend it."""
    sizes = []
    for seed in range(5):
        X = normal(n_rows, 6, seed)
        signal = np.where(X[:, 3] > 0, 2, -2) * (X[:, 0] + X[:, 1] - X[:, 2])
        model = LogisticModelTree()
        sizes.append(model.fit(X, target_for(model, signal, seed)).get_n_leaves())
    assert sizes.count(2) >= 3


@pytest.mark.parametrize("make", MODEL_TREES)
def test_opposite_slopes_are_found_across_a_set_of_levels(make):
    X = np.column_stack([normal(2000, 2), np.arange(2000) % 6])
    y = target_for(make(), np.where(np.isin(X[:, 2], [0, 3, 4]), 2, -2) * X[:, 0])
    tree = make(categorical_features=[2]).fit(X, y).tree_
    assert tree.level_branch.tolist() in ([0, 1, 1, 0, 0, 1], [1, 0, 0, 1, 1, 0])


def test_pure_noise_gives_the_prior(estimator):
    errors, sizes = [], []
    for seed in range(5):
        X = normal(1000, 8, seed)
        y = target_for(self_sizing(estimator), np.full(1000, -1), seed)
        fresh = output(estimator.fit(X, y), normal(1000, 8, 100)).reshape(1000, -1)[:, -1]
        errors.append(np.abs(fresh - y.mean()).mean() / y.std())
        sizes.append(estimator.get_n_leaves())
    assert sizes.count(1) >= 4
    assert np.mean(errors) < 0.1


def test_moons_beat_cart_and_logistic_regression():
    X, y = make_moons(6000, noise=0.25, random_state=0)
    ours, *peers = (
        model.fit(X[:1000], y[:1000])
        for model in (
            LogisticModelTree(),
            DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
            LogisticRegression(),
        )
    )
    X, y = X[1000:], y[1000:]
    for peer in peers:
        assert ours.score(X, y) > peer.score(X, y)
        assert roc_auc_score(y, output(ours, X)[:, 1]) > roc_auc_score(y, output(peer, X)[:, 1])


@pytest.mark.parametrize("make", MODEL_TREES)
def test_hinges_fit_curves_with_fewer_leaves(make):
    X = normal(6000, 3)
    y = target_for(make(), 3 * (np.abs(X) - 0.8).sum(axis=1))
    plain, hinged = (make(n_hinges=n).fit(X[:2000], y[:2000]) for n in (0, 3))
    assert hinged.get_n_leaves() < plain.get_n_leaves()
    ours, theirs = (held_out_loss(model, X[2000:], y[2000:]) for model in (hinged, plain))
    assert ours < 1.01 * theirs


def loss_with_copies(model, make_copies, pass_groups=False):
    """The held-out loss after fitting copies of each row, over that after fitting single rows."""
    losses = []
    for seed in range(4):
        X = normal(5000, 10, seed)
        y = target_for(self_sizing(model), np.abs(X[:, 0]) - 1 + X[:, 1] + X[:, 2] / 2, seed)
        (X, X_test), (y, y_test) = np.split(X, [1000]), np.split(y, [1000])
        copies = make_copies(X)
        groups = np.arange(len(copies)) % len(X)
        losses.append(held_out_loss(model.fit(X, y), X_test, y_test))
        model.fit(copies, y[groups], groups=groups if pass_groups else None)
        losses.append(held_out_loss(model, X_test, y_test))
    return sum(losses[1::2]) / sum(losses[::2])


def test_every_row_twice(estimator):
    assert loss_with_copies(estimator, lambda X: np.tile(X, (2, 1))) < 1.05


def test_several_rows_per_customer(estimator):
    def visits(X):
        return np.tile(X, (4, 1)) + 0.001 * normal(4 * len(X), X.shape[1], 50)

    assert loss_with_copies(estimator, visits, pass_groups=True) < 1.05


def test_a_real_split_is_found_among_100_positives_in_100_000_rows():
    X = normal(300_000, 6)
    y = target_for(LogisticModelTree(), -8.4 + np.where(X[:, 0] > 0, 1.2, -1.2) * X[:, 1:3].sum(1))
    assert 80 < y[:100_000].sum() < 120
    model = LogisticModelTree().fit(X[:100_000], y[:100_000])
    assert 0 in model.tree_.feature
    one_leaf = LogisticModelTree(max_depth=0).fit(X[:100_000], y[:100_000])
    X, y = X[100_000:], y[100_000:]
    ours, flat = (roc_auc_score(y, each.decision_function(X)) for each in (model, one_leaf))
    assert ours > flat + 0.1


def test_time_ordered_folds_resist_patterns_that_do_not_last():
    X = np.column_stack([np.arange(5000), normal(5000, 2)])
    mood = 2.5 * normal(50, 1, 1).repeat(100)
    y = target_for(LogisticModelTree(), X[:, 1] + mood)
    shuffled = LogisticModelTree(leaf_features=[1, 2], cv=KFold(5, shuffle=True, random_state=0))
    ordered = clone(shuffled).set_params(cv=TimeSeriesSplit(5)).fit(X[:4000], y[:4000])
    shuffled.fit(X[:4000], y[:4000])
    assert ordered.get_n_leaves() < shuffled.get_n_leaves() / 3
    assert held_out_loss(ordered, X[4000:], y[4000:]) < held_out_loss(shuffled, X[4000:], y[4000:])


def test_wide_noise_gives_nearly_the_class_prior():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 600)), rng.integers(2, size=800)
    model = LogisticModelTree().fit(X[:300], y[:300])
    assert held_out_loss(model, X[300:], y[300:]) < 1.03 * np.log(2)

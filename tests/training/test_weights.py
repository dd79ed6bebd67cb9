"""Sample weights as counts or as relative weights, and class weights."""

import numpy as np
import pytest
from conftest import (
    assert_identical,
    assert_same_model,
    mixed_data,
    numeric_data,
    output,
    recipe,
    without_ties,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree, ObliqueLogisticTree


def assert_counts_are_repeats(model, X, y, counts, explicit_folds):
    rows = np.arange(len(y)).repeat(counts)
    weighted, repeated = clone(model), clone(model)
    for each, fold in ((weighted, np.arange(len(y)) % 3), (repeated, rows % 3)):
        splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
        each.set_params(prune="cv" if explicit_folds else 0.5, cv=splits)
    weighted.fit(X, y, counts)
    repeated.fit(X.iloc[rows], y[rows])
    assert weighted.get_n_leaves() > 1
    assert_same_model(weighted, X, repeated, X)
    assert_array_equal(weighted.tree_.weight, repeated.tree_.weight)


@pytest.mark.parametrize("explicit_folds", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_counts_are_repeated_rows(estimator, n_classes, explicit_folds):
    X, y = mixed_data(without_ties(estimator), 1200, n_classes=n_classes)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    assert_counts_are_repeats(estimator, X, y, counts, explicit_folds)


@pytest.mark.parametrize(
    "model",
    [
        LogisticModelTree(n_hinges=3),
        LogisticModelTree(l1_ratio=0.5, class_weight="balanced"),
        LinearModelTree(n_hinges=2, leaf_model="independent"),
        recipe(class_weight="balanced"),
    ],
    ids=["hinges", "lasso", "independent", "recipe"],
)
def test_counts_are_repeated_rows_with_other_leaves(model):
    X, y = mixed_data(model)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    assert_counts_are_repeats(without_ties(clone(model)), X, y, counts, explicit_folds=False)


def test_rows_of_no_weight_are_removed(estimator):
    X, y = mixed_data(estimator)
    kept = np.arange(len(y)) % 5 > 0
    X.loc[~kept, "region"], X.loc[~kept, "income"] = "nowhere", np.nan
    weighted = clone(estimator).fit(X, y, kept * 1.0)
    assert_identical(weighted.tree_, estimator.fit(X[kept], y[kept]).tree_)
    assert weighted.encoding_.levels == estimator.encoding_.levels


def test_a_class_of_no_weight_is_removed(classifier):
    X, y = mixed_data(classifier, n_classes=3)
    weighted = clone(classifier).fit(X, y, (y != 1) * 1.0)
    assert weighted.classes_.tolist() == [0, 2]
    assert_identical(weighted.tree_, classifier.fit(X[y != 1], y[y != 1]).tree_)


@pytest.mark.parametrize("factor", [1e-300, 1 / 500, 4000, 1e300])
def test_the_scale_of_relative_weights_changes_nothing(estimator, factor):
    X, y = mixed_data(without_ties(estimator))
    weights = np.random.default_rng(1).integers(500, 3000, len(y)).astype(float)
    at_mean_one = weights / weights.mean()
    expected = clone(estimator).set_params(weight_kind="relative").fit(X, y, at_mean_one)
    assert expected.tree_.weight[0] == pytest.approx(len(y))
    assert_same_model(estimator.fit(X, y, at_mean_one * factor), X, expected, X)
    assert_same_model(estimator.fit(X, y, weights), X, expected, X)


@pytest.mark.parametrize(
    ("params", "weight", "total"),
    [
        ({}, 3, 150),
        ({}, 100, 50),
        ({}, 101, 50),
        ({}, 2.5, 50),
        ({"alpha": 1.0}, 2.5, 125),
        ({"weight_kind": "count"}, 2.5, 125),
        ({"weight_kind": "relative"}, 2, 50),
        ({"weight_kind": "relative", "alpha": 1.0}, 2, 50),
    ],
)
def test_weight_kind(params, weight, total):
    model = LogisticModelTree(**params)
    assert model.fit(*numeric_data(model, 50), np.full(50, weight)).tree_.weight[0] == total


def test_weights_of_wildly_different_sizes(estimator):
    X, y = mixed_data(estimator)
    weights = np.where(np.arange(len(y)) % 2, 1e-200, 1.0)
    light = clone(estimator).set_params(prune=1.0, weight_kind="count").fit(X, y, weights)
    plain = clone(light).fit(X[::2], y[::2])
    assert np.isfinite(output(light, X)).all()
    assert light.score(X[::2], y[::2]) == pytest.approx(plain.score(X[::2], y[::2]), abs=0.05)


@pytest.mark.parametrize(
    ("weights", "reason"),
    [
        ([1, -1, 1], "Negative"),
        ([1, np.nan, 1], "NaN"),
        ([1, np.inf, 1], "infinity"),
        ([0, 0, 0], "non-zero"),
        ([1, 1], "shape"),
    ],
)
def test_bad_weights_are_refused(estimator, weights, reason):
    with pytest.raises(ValueError, match=reason):
        estimator.fit(np.eye(3), [0, 1, 0], weights)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_shift_the_logits_of_pooled_leaves(n_classes):
    X, y = mixed_data(LogisticModelTree(), n_classes=n_classes)
    plain = LogisticModelTree().fit(X, y)
    weighted = LogisticModelTree(class_weight={0: 5.0}).fit(X, y)
    expected = plain.predict_proba(X) * [5, 1, 1][:n_classes]
    assert_allclose(weighted.predict_proba(X), expected / expected.sum(axis=1, keepdims=True))
    assert_identical(weighted.tree_.leaves, plain.tree_.leaves)


def test_balanced_is_the_inverse_of_the_weighted_shares(classifier):
    X, y = mixed_data(classifier)
    weights = 1.0 + 3 * y
    costs = weights.sum() / (2 * np.bincount(y, weights))
    by_hand = clone(classifier).set_params(class_weight=dict(enumerate(costs))).fit(X, y, weights)
    classifier.set_params(class_weight="balanced").fit(X, y, weights)
    assert_identical(classifier.tree_, by_hand.tree_)


@pytest.mark.parametrize("make", [LogisticModelTree, recipe, ObliqueLogisticTree])
def test_a_costly_class_is_predicted_more_often(make):
    X, y = numeric_data(make(), 1000)
    plain, costly = (make(class_weight=each).fit(X, y).predict(X) for each in (None, {1: 10}))
    assert costly.mean() > plain.mean() + 0.1


@pytest.mark.parametrize("make", [LogisticModelTree, recipe, ObliqueLogisticTree])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_weight_of_zero_is_never_favoured(make, n_classes):
    X, y = numeric_data(make(), n_classes=n_classes)
    probabilities = make(class_weight={1: 0}).fit(X, y).predict_proba(X)
    assert probabilities[:, 1].max() < 0.5 + 1e-9  # a leaf of it alone has only the smoothing
    assert (probabilities > 0).all()


@pytest.mark.parametrize("make", [recipe, MultiwayLogisticTree])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_pure_leaf_has_weighted_laplace_shares(make, factor):
    X, y = np.arange(100.0)[:, None], np.repeat([0, 1], 50)
    own = 50 * factor + min(factor, 1)
    shares = make(class_weight={0: factor}).fit(X, y).predict_proba(X[:1])[0]
    assert shares == pytest.approx([own / (own + 1), 1 / (own + 1)])


@pytest.mark.parametrize("class_weight", [{"yes": 2}, {0: -1}, {0: np.nan}, {0: 0, 1: 0}], ids=str)
def test_bad_class_weights_are_refused(classifier, class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        classifier.set_params(class_weight=class_weight).fit(np.eye(4), [0, 1, 0, 1])

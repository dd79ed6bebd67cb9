"""Labels and targets of every type, and rare or absent classes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss, numeric_data, recipe, self_sizing, target_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from lrtc import LogisticModelTree, MultiwayLogisticTree, ObliqueLogisticTree


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["bad", "good"]),
        np.array(["bad", "good"], dtype=object),
        np.array([False, True]),
        np.array([0.0, 1.0]),
        np.array([0, 1], dtype=np.float16),
        np.array([-7, 100], dtype=np.int8),
        np.array([2**63, 2**63 + 1], dtype=np.uint64),
        np.array([3, 4], dtype=">i4"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(classifier, labels):
    X, y = numeric_data(classifier, 100)
    expected = labels[clone(classifier).fit(X, y).predict(X)]
    predicted = classifier.fit(X, labels[y]).predict(X)
    assert_array_equal(predicted, expected)
    assert_array_equal(classifier.classes_, labels)
    assert predicted.dtype.kind == classifier.classes_.dtype.kind == labels.dtype.kind


@pytest.mark.parametrize("dtype", ["category", "Int64", "boolean", "string", object])
def test_labels_in_a_series(classifier, dtype):
    X, y = np.arange(60.0)[:, None], pd.Series([1] * 30 + [0] * 30).astype(dtype)
    assert classifier.fit(X, y).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("y", [[0, np.nan], ["a", None], ["a", np.nan], [1, "a"]], ids=str)
def test_missing_or_mixed_labels_are_refused(classifier, y):
    with pytest.raises(ValueError, match=r"missing|mixes"):
        classifier.fit(np.eye(20), y * 10)


@pytest.mark.parametrize("number", [float, Decimal])
def test_a_continuous_target_points_to_the_regressor(classifier, number):
    with pytest.raises(ValueError, match="LinearModelTree"):
        classifier.fit(np.eye(20), [number(i) / 8 for i in range(20)])


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, "text"], ids=repr)
def test_a_target_that_is_no_number_is_refused(regressor, bad):
    with pytest.raises(ValueError, match=r"NaN|infinity|string"):
        regressor.fit(np.eye(3), np.array([1.0, 2.0, bad], dtype=object))


def test_a_constant_target_is_predicted(regressor):
    X, _ = numeric_data(regressor)
    assert_array_equal(regressor.fit(X, np.full(len(X), 0.1)).predict(X), 0.1)


def test_a_single_class(classifier):
    X, _ = numeric_data(classifier, 50)
    classifier.fit(X, ["only"] * 50)
    assert classifier.predict(X).tolist() == ["only"] * 50
    assert_array_equal(classifier.predict_proba(X), np.ones((50, 1)))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        LogisticModelTree(),
        LogisticModelTree(leaf_model="independent"),
        LogisticModelTree(alpha=0.0, criterion="gini", prune=None),
        recipe(),
        recipe(max_depth=1),
        recipe(max_depth=0, alpha=0.0),
        recipe(leaf_model="constant", smoothing=0.0),
        ObliqueLogisticTree(),
        MultiwayLogisticTree(),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
def test_separable_classes_give_finite_models(model, n_classes):
    X = np.column_stack([np.arange(240.0), np.random.default_rng(0).normal(size=240)])
    y = np.arange(240) * n_classes // 240
    model = clone(model).fit(X, y)
    probabilities = model.predict_proba(X)
    assert np.isfinite(model.tree_.leaves.coef).all()
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("n_rare", [1, 2])
def test_a_class_with_one_or_two_rows(classifier, n_rare):
    X, y = numeric_data(self_sizing(classifier))
    y[:n_rare] = 2
    probabilities = classifier.fit(X, y).predict_proba(X)
    assert classifier.classes_.tolist() == [0, 1, 2]
    assert 0 < probabilities[:, 2].mean() < 0.06
    assert classifier.score(X, y) > 0.75


def test_one_positive(classifier):
    X, _ = numeric_data(self_sizing(classifier))
    assert classifier.fit(X, np.arange(len(X)) == 7).predict_proba(X)[:, 1].mean() < 0.02


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4])
def test_fewer_rows_than_folds(estimator, n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) // 2
    estimator.set_params(prune="cv", min_samples_leaf=1).fit(X, y)
    assert estimator.tree_.weight[0] == n_rows
    assert (np.abs(estimator.predict(X) - y.mean()) <= y.max() + 1e-12).all()


def test_rows_sorted_by_the_target_do_as_well_as_shuffled_rows(estimator):
    X = np.random.default_rng(0).normal(size=(14_000, 3))
    y = target_for(self_sizing(estimator), 2 * np.tanh(2 * X[:, 0]) + X[:, 1] / 2)
    order = y[:9000].argsort(kind="stable")
    shuffled = held_out_loss(estimator.fit(X[:9000], y[:9000]), X[9000:], y[9000:])
    assert held_out_loss(estimator.fit(X[order], y[order]), X[9000:], y[9000:]) < 1.05 * shuffled


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tied_probabilities_go_to_the_first_class(classifier, n_classes):
    X, y = np.zeros((60, 1)), np.arange(60) % n_classes
    probabilities = classifier.fit(X, y).predict_proba(X)
    assert_allclose(probabilities, 1 / n_classes)
    assert_array_equal(classifier.predict(X), probabilities.argmax(axis=1))


def test_a_hundred_classes(classifier):
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 100
    X = 6 * rng.normal(size=(100, 6))[y] + rng.normal(size=(1500, 6))
    assert classifier.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.75

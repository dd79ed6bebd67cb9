"""Sparse tables of more than 256 columns, which are never made dense."""

import tracemalloc

import numpy as np
import pytest
from conftest import assert_same_model, output, recipe, target_for, without_ties
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree


def wide_data(model, n_rows=400, n_classes=2):
    """A dense array that is mostly zeros, with a few fuller columns that matter."""
    rng = np.random.default_rng(0)
    density = np.r_[[0.6] * 3, [0.03] * 297]
    X = rng.normal(1, 1, (n_rows, 300)) * (rng.random((n_rows, 300)) < density) + 0.0
    signal = np.where(X[:, 0] > 0.5, 3 * X[:, 1], -3 * X[:, 2])
    return X, target_for(model, signal, n_classes=n_classes)


@pytest.mark.parametrize("with_gaps", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (recipe(max_depth=2), 2),
        (recipe(max_depth=2, clip=True), 3),
        (recipe(max_depth=1, l1_ratio=0.5, alpha=10.0, tol=1e-13), 2),
        (recipe(max_depth=2, leaf_model="pooled", leaf_features=range(1, 300, 2)), 2),
        (LinearModelTree(criterion="squared_error", alpha=5.0, prune=None, max_depth=2), 0),
    ],
    ids=["binary", "multiclass", "lasso", "pooled", "regression"],
)
def test_fixed_penalties_give_the_model_of_the_dense_table(model, n_classes, with_gaps):
    X, y = wide_data(model, n_classes=n_classes)
    if with_gaps:
        X[::7, 1] = X[::11, 0] = X[:, 9] = np.nan
    weights = np.arange(len(y)) % 3
    table = sparse.csr_array(X)
    dense, model = clone(model).fit(X, y, weights), clone(model).fit(table, y, weights)
    assert_same_model(dense, X, model, table, atol=1e-4)


def test_defaults_do_as_well_as_on_the_dense_table(estimator):
    X, y = wide_data(without_ties(estimator), 1600)
    dense = clone(estimator).fit(X[:800], y[:800]).score(X[800:], y[800:])
    table = sparse.csr_array(X)
    assert estimator.fit(table[:800], y[:800]).score(table[800:], y[800:]) > dense - 0.02


@pytest.mark.parametrize("fit_form", [np.array, sparse.csr_array])
def test_either_form_is_scored_alike(estimator, fit_form):
    X, y = wide_data(estimator, n_classes=3)
    X[::7, 1] = np.nan
    estimator.fit(fit_form(X), y)
    X[::5, 2] = np.nan
    assert_array_equal(estimator.apply(sparse.csc_matrix(X)), estimator.apply(X))
    assert_allclose(output(estimator, sparse.csc_matrix(X)), output(estimator, X), atol=1e-10)


def test_a_model_with_hinges_scores_sparse_rows():
    model = LogisticModelTree(n_hinges=2, max_depth=1)
    X, y = wide_data(model)
    assert_allclose(output(model.fit(X, y), sparse.csr_array(X)), output(model, X), atol=1e-10)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e300, 0), (1, 1e5), (1, 1e9)])
def test_units_change_nothing(factor, shift):
    """A column of timestamps beside a bag of words is such a shift."""
    model = recipe(max_depth=0)
    X, y = wide_data(model)
    changed = X.copy()
    changed[:, 1] = X[:, 1] * factor + shift
    table = sparse.csr_array(changed)
    assert_same_model(clone(model).fit(X, y), X, model.fit(table, y), table, atol=1e-5)


def test_unsorted_repeated_and_stored_zero_entries_are_read_and_left_alone():
    model = recipe(max_depth=2)
    X, y = wide_data(model)
    tidy = sparse.csr_array(X)
    tidy.data[::10] = 0
    backwards = tidy[::-1]
    halves, columns = backwards.data[::-1].repeat(2) / 2, backwards.indices[::-1].repeat(2)
    messy = sparse.csr_array((halves, columns.astype(np.int64), 2 * tidy.indptr), X.shape)
    before = messy.data.copy(), messy.indices.copy()
    X = tidy.toarray()
    assert_same_model(clone(model).fit(X, y), X, model.fit(messy, y), messy, atol=1e-5)
    assert_array_equal(messy.data, before[0])
    assert_array_equal(messy.indices, before[1])


def test_a_table_of_zeros_gives_the_prior(estimator):
    table, y = sparse.csr_array((200, 300)), (np.arange(200) < 50).astype(int)
    assert_allclose(output(estimator.fit(table, y), table).reshape(200, -1)[:, -1], 0.25, atol=0.01)


def test_a_bag_of_words_is_never_made_dense(estimator):
    rng = np.random.default_rng(0)
    n_rows, n_words = 4000, 30_000
    y = np.arange(n_rows) % 2
    words = rng.integers(2, n_words, (n_rows, 10))
    words[:, 0] = y
    places = np.arange(n_rows).repeat(10), words.ravel()
    table = sparse.csr_array((np.ones(words.size), places), (n_rows, n_words))
    tracemalloc.start()
    try:
        predicted = estimator.fit(table[:3000], y[:3000]).predict(table[3000:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3000 * n_words * 8 / 5
    assert np.mean(predicted.round() == y[3000:]) > 0.95


def test_a_deep_multiway_tree_is_smaller_than_the_dense_table():
    n_rows, n_columns = 60, 5000
    model = MultiwayLogisticTree().fit(sparse.eye(n_rows, n_columns), np.arange(n_rows) % 2)
    assert model.get_depth() == n_rows / 2
    assert model.tree_.attribute_scores.nbytes < 8 * n_rows * n_columns

"""Seeded checks that what should not matter does not."""

import numpy as np
import pytest
from conftest import assert_same_model, mixed_data, output, without_ties
from numpy.testing import assert_allclose
from sklearn.base import clone

N_ROWS = 600


@pytest.fixture(params=range(4))
def case(request, estimator):
    """A model with fixed folds and drawn options, its data, and a source of chance."""
    seed = request.param
    rng = np.random.default_rng(seed)
    options = [{}, {}, {"n_hinges": 2}, {"leaf_model": "independent", "alpha": 2.0}][seed]
    if options and "n_hinges" in estimator.get_params():
        estimator.set_params(**{"leaf_model": "pooled"} | options)
    X, y = mixed_data(estimator, N_ROWS, seed, n_classes=2 + seed % 2)
    without_ties(estimator).set_params(prune="cv", cv=folds_of(np.arange(N_ROWS)))
    return estimator, X, y, rng


def folds_of(rows):
    return [(np.flatnonzero(rows % 3 != k), np.flatnonzero(rows % 3 == k)) for k in range(3)]


def test_row_order(case):
    model, X, y, rng = case
    order = rng.permutation(N_ROWS)
    shuffled = clone(model).set_params(cv=folds_of(order)).fit(X.iloc[order], y[order])
    assert_same_model(model.fit(X, y), X, shuffled, X)


def test_column_order(case):
    model, X, y, rng = case
    order = rng.permutation(X.shape[1])
    moved = clone(model).fit(X.iloc[:, order], y)
    assert_same_model(model.fit(X, y), X, moved, X.iloc[:, order])
    assert_allclose(moved.feature_importances_, model.feature_importances_[order], atol=1e-6)


def test_rescaling(case):
    model, X, y, rng = case
    changed = X.copy()
    for name in ("age", "income", "debt"):
        changed[name] = (X[name] + 100 * rng.normal()) * 10 ** rng.uniform(-12, 12)
    rescaled = clone(model).fit(changed, y)
    assert_same_model(model.fit(X, y), X, rescaled, changed)
    assert_allclose(rescaled.feature_importances_, model.feature_importances_, atol=1e-6)


def test_renamed_levels(case):
    model, X, y, rng = case
    names = dict(
        zip(["north", "south", "east", "west"], rng.permutation(list("abcd")), strict=True)
    )
    renamed = X.assign(
        region=X.region.map(names).fillna("-"), owner=X.owner.map({"yes": "a", "no": "b"})
    )
    assert_same_model(clone(model).fit(X, y), X, model.fit(renamed, y), renamed)


def test_reversed_target(case):
    model, X, y, _ = case
    expected = output(clone(model).fit(X, y), X)
    reverse = output(model.fit(X, -y), X)
    assert_allclose(reverse[:, ::-1] if reverse.ndim == 2 else -reverse, expected, atol=1e-6)

"""Features with extreme scales, gaps, and degenerate shapes."""

import numpy as np
import pandas as pd
import pytest
from conftest import (
    assert_same_model,
    held_out_loss,
    mixed_data,
    numeric_data,
    output,
    recipe,
    self_sizing,
    target_for,
    without_ties,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree

CHANGES_OF_UNITS = {
    "tiny": (1e-9, 0),
    "huge": (1e9, 0),
    "shifted": (1, 1e9),
    "mixed": ([1e-9, 1e9, 1, 1e-3], [0, 0, -1e9, 5]),
    "near the largest double": (3e307, 0),
    "near the smallest double": (1e-250, 0),
}


@pytest.mark.parametrize("change", CHANGES_OF_UNITS)
def test_units_of_the_features_change_nothing(estimator, change):
    X, y = numeric_data(without_ties(estimator))
    X = (X * 2**20).round() / 2**20  # so that adding 1e9 loses no digit
    factor, shift = CHANGES_OF_UNITS[change]
    changed = X * factor + shift
    assert_same_model(clone(estimator).fit(X, y), X, estimator.fit(changed, y), changed, 1e-5)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e300, 0)])
def test_units_of_the_target_change_nothing(regressor, factor, shift):
    X, y = numeric_data(regressor)
    plain, changed = clone(regressor).fit(X, y), regressor.fit(X, y * factor + shift)
    assert_array_equal(plain.apply(X), changed.apply(X))
    assert_allclose((changed.predict(X) - shift) / factor, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "pair",
    [
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(-1.0, -2), -1.0),
        (1.0, 1 + 1e-10),
        (1.6e308, 1.7e308),
        (-1.7e308, 1.7e308),
        (np.nextafter(np.finfo(float).max, 0), np.finfo(float).max),
    ],
    ids=str,
)
def test_close_or_huge_values_are_told_apart(estimator, pair):
    X, y = np.repeat(pair, 50)[:, None], np.repeat([0, 1], 50)
    assert_allclose(estimator.fit(X, y).predict(X), y, atol=0.05)


@pytest.mark.parametrize("pair", [(1.0, np.nextafter(1.0, 2)), (0.0, 5e-324), (1.6e308, 1.7e308)])
def test_the_threshold_lies_between_them(pair):
    X, y = np.repeat(pair, 50)[:, None], np.repeat([0, 1], 50)
    assert pair[0] <= recipe().fit(X, y).tree_.threshold[0] < pair[1]


def test_a_gap_that_tells_the_target_is_used(estimator):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = (np.arange(200) % 3 == 0).astype(int)
    X[y == 1, 0] = np.nan
    assert_allclose(estimator.fit(X, y).predict(X), y, atol=0.05)


@pytest.mark.parametrize("make", [recipe, MultiwayLogisticTree])
@pytest.mark.parametrize("n_low", [50, 100])
def test_a_gap_first_seen_at_predict_follows_the_heavier_child(make, n_low):
    X = np.arange(150.0)[:, None]
    model = make().fit(X, X[:, 0] < n_low)
    assert model.predict([[np.nan]])[0] == (n_low > 75)


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_gap_first_seen_at_predict_counts_as_the_leafs_mean(make):
    model = make(max_depth=0)
    X, y = numeric_data(model)
    gappy, filled = X.copy(), X.copy()
    gappy[:, 1], filled[:, 1] = np.nan, X[:, 1].mean()
    assert_allclose(output(model.fit(X, y), gappy), output(model, filled), atol=1e-12)


@pytest.mark.parametrize("filler", [np.nan, None, 0.0, 1e9, "same"], ids=repr)
def test_an_empty_or_constant_column_changes_nothing(estimator, filler):
    X, y = mixed_data(estimator)
    wider = X.copy()
    wider.insert(1, "filler", filler)
    assert_same_model(clone(estimator).fit(X, y), X, estimator.fit(wider, y), wider)
    assert estimator.feature_importances_[1] == 0


def test_only_useless_columns_give_the_prior(estimator):
    X = np.column_stack([np.full(400, np.nan), np.ones(400)])
    y = (np.arange(400) < 100).astype(int)
    assert estimator.fit(X, y).get_n_leaves() == 1
    assert_allclose(output(estimator, X).reshape(400, -1)[:, -1], 0.25, atol=0.005)
    assert not estimator.feature_importances_.any()


def test_repeated_columns_do_no_harm(estimator):
    X, y = numeric_data(self_sizing(estimator), 3000)
    plain = held_out_loss(estimator.fit(X[:1000], y[:1000]), X[1000:], y[1000:])
    X = np.tile(X, 3)
    assert held_out_loss(estimator.fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 1.1 * plain


def test_more_columns_than_rows(estimator):
    rng = np.random.default_rng(0)
    y = np.arange(260) % 2
    X = rng.normal(size=(260, 400))
    X[:, :40] += 3 * y[:, None]
    predicted = estimator.fit(X[:60], y[:60]).predict(X[60:])
    assert np.mean(predicted.round() == y[60:]) > 0.85


@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_infinity_is_refused_by_name(estimator, value, n_rows):
    X, y = mixed_data(estimator, 300)
    spoilt = X.copy()
    spoilt.loc[299, "income"] = value
    with pytest.raises(ValueError, match="'income' contains infinity"):
        estimator.fit(spoilt, y)
    with pytest.raises(ValueError, match="'income' contains infinity"):
        estimator.fit(X, y).predict(spoilt[-n_rows:])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_infinity_in_an_array_is_refused_by_position(form):
    X = np.eye(300)
    X[5, 280] = np.inf
    with pytest.raises(ValueError, match="'x280' contains infinity"):
        LogisticModelTree().fit(form(X), np.arange(300) % 2)


@pytest.mark.parametrize("columns", [["region", "owner"], ["age"], ["region"]], ids=str)
@pytest.mark.parametrize("max_depth", [0, 3])
def test_every_method_works_on_the_smallest_tables_and_trees(estimator, columns, max_depth):
    X, y = mixed_data(estimator)
    X = X[columns]
    estimator.set_params(max_depth=max_depth).fit(X, y)
    paths = estimator.decision_path(X).toarray()
    assert_array_equal(paths.sum(axis=0), estimator.tree_.weight)
    assert paths[np.arange(len(X)), estimator.apply(X)].all()
    assert estimator.get_depth() == paths.sum(axis=1).max() - 1 <= max_depth
    assert estimator.feature_importances_.sum().round(9) in (0, 1)
    assert estimator.convergence_.converged.all()
    assert estimator.cv_results_.chosen.sum() == (len(estimator.cv_results_) > 0)
    mean = output(estimator, X).reshape(len(X), -1)[:, -1].mean()
    assert mean == pytest.approx(y.mean(), abs=0.03)


def test_a_row_far_outside_the_training_range_has_a_bounded_score(estimator):
    X, y = numeric_data(estimator)
    estimator.fit(X, y)
    score = estimator.decision_function if is_classifier(estimator) else estimator.predict
    directions = np.random.default_rng(0).choice([-1, 1], (50, 4))
    far, furthest = (score(distance * directions) for distance in (1e12, 1.7e308))
    assert (far == furthest).all()
    assert np.abs(far).max() < (40 if is_classifier(estimator) else 400)


def test_without_clipping_a_line_goes_on():
    X = np.linspace(0, 1, 100)[:, None]
    model = LinearModelTree(max_depth=0, alpha=1e-6).fit(X, 2 * X[:, 0])
    assert model.predict([[10.0]]) == pytest.approx(2, rel=1e-3)
    model.set_params(clip=False).fit(X, 2 * X[:, 0])
    assert model.predict([[10.0]]) == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_clipping_far_rows_still_get_probabilities(n_classes):
    X, y = numeric_data(recipe(), n_classes=n_classes)
    far = 1.7e308 * np.random.default_rng(0).choice([-1, 1], (50, 4))
    probabilities = recipe().fit(X / 10, y).predict_proba(far)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_one_wild_value_does_not_spoil_the_rest():
    """Such as 999999 typed for "unknown"."""
    model = LogisticModelTree()
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = target_for(model, 3 * X[:, 0])
    plain = held_out_loss(model.fit(X[:1000], y[:1000]), X[1000:], y[1000:])
    X[0, 0] = 999_999
    assert held_out_loss(model.fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 1.15 * plain


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020-01-01", periods=40),
        pd.to_timedelta(np.arange(40), "D"),
        np.arange(40) * 1j,
        [[1, 2]] * 40,
        [1, "two"] * 20,
    ],
    ids=["dates", "durations", "complex", "lists", "numbers and text"],
)
@pytest.mark.parametrize("n_rows", [1, 40])
def test_an_unusable_column_is_refused_by_name(column, n_rows):
    X, y = pd.DataFrame({"fine": np.arange(40.0), "odd": column}), np.arange(40) % 2
    with pytest.raises((TypeError, ValueError), match="'odd'"):
        LogisticModelTree().fit(X, y)
    model = LogisticModelTree().fit(X.assign(odd=1.0), y)
    with pytest.raises((TypeError, ValueError), match="'odd'"):
        model.predict(X[-n_rows:])

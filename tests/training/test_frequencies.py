"""Weights that count the rows of a frequency table, and weights that do not."""

import itertools

import numpy as np
import pandas as pd
import pytest
from conftest import assert_same_model, assert_same_partition, recipe, target_for
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from lrtc import LinearModelTree, LogisticModelTree

TRIAL = pd.DataFrame({"arm": ["drug", "drug", "placebo", "placebo"]}), [1, 0, 1, 0]


def risks(weights):
    return LogisticModelTree().fit(*TRIAL, weights).predict_proba(TRIAL[0])[::2, 1]


@pytest.mark.parametrize("factor", [1, 1.005, 1000])
def test_a_frequency_table_gives_its_own_risks(factor):
    assert risks(factor * np.array([100, 900, 300, 700])) == pytest.approx([0.1, 0.3], abs=0.002)


def test_no_jump_as_a_count_grows():
    found = np.array([risks([10, count, 30, 70]) for count in range(60, 140)])
    assert np.abs(np.diff(found, axis=0)).max() < 0.006


def test_a_frequency_table_gives_intervals_from_its_counts():
    counts = np.array([100, 900, 300, 700])
    table = LogisticModelTree().fit(*TRIAL, counts).leaf_inference(*TRIAL, counts)
    assert table["standard_error"].iloc[-1] == pytest.approx(np.sqrt((1 / counts).sum()))  # Woolf


@pytest.mark.parametrize("noise", [0, 1])
def test_a_frequency_table_gives_the_interactions_of_its_rows(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20_000, 4))
    y = 2 * (X[:, 0] ^ X[:, 1]) - 1 + noise * rng.logistic(size=20_000) > 0
    table, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    model = LogisticModelTree().fit(table[:, :-1], table[:, -1], counts)
    expected = LogisticModelTree().fit(X, y).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).max() < 0.04
    assert model.tree_.weight[0] == 20_000


def cell_means(most_rows, seed):
    """Of pure noise, in every cell of three factors."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(itertools.product("abcd", repeat=3), columns=["district", "car", "age"])
    counts = rng.integers(1, most_rows, 64)
    return X, rng.normal(size=64) / np.sqrt(counts), counts


@pytest.mark.parametrize("most_rows", [8, 20, 3000])
def test_counts_of_the_rows_in_a_mean_are_no_repeats(most_rows):
    X, y, counts = cell_means(most_rows, 0)
    model = LinearModelTree().fit(X, y, counts)
    relative = LinearModelTree(weight_kind="relative").fit(X, y, counts)
    assert model.get_n_leaves() == 1
    assert model.score(X, y, counts) < relative.score(X, y, counts) + 0.03 < 0.3


def test_intervals_take_the_means_of_cells_for_one_row_each():
    X, y, counts = cell_means(3000, 0)
    X["size"] = np.arange(64) % 4
    X, y = X.drop(columns="age"), y + X["size"]
    errors = [
        LinearModelTree(weight_kind=kind).fit(X, y, counts).leaf_inference(X, y, counts)
        for kind in ("auto", "relative")
    ]
    np.testing.assert_allclose(*(table["standard_error"] for table in errors))


def test_a_frequency_table_of_a_numeric_target_counts_its_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(20_000, 2))
    table, counts = np.unique(np.c_[X, rng.poisson(1 + X[:, 0])], axis=0, return_counts=True)
    model = LinearModelTree().fit(table[:, :-1], table[:, -1], counts)
    assert (model.tree_.weight[0], model.folds_.redundancy) == (pytest.approx(20_000), 1)
    assert model.predict([[0, 1], [2, 1]]) == pytest.approx([1, 3], abs=0.05)


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
@pytest.mark.parametrize("n_values", [2, 4, 10, 40])
def test_whole_survey_weights_on_few_cells_are_relative(make, n_values):
    rng = np.random.default_rng(n_values)
    X, weights = rng.integers(n_values, size=(1500, 3)), rng.integers(500, 3000, 1500)
    y = target_for(make(), X[:, 0] / n_values)
    expected = make(weight_kind="relative").fit(X, y, weights)
    assert_same_model(make().fit(X, y, weights), X, expected, X)


@pytest.mark.parametrize("total", [1e-3, 1, 3000.5])
def test_recipe_mode_reads_fractional_weights_as_scikit_learn_does(total):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 4)), rng.lognormal(size=2000)
    y, weights = X[:, 0] * X[:, 1] + rng.normal(size=2000) > 0, weights * total / weights.sum()
    peer = DecisionTreeClassifier(max_depth=4, min_samples_leaf=40).fit(X, y, weights)
    model = recipe().fit(X, y, weights)
    assert_same_partition(model.apply(X), peer.apply(X))
    assert model.tree_.weight[0] == pytest.approx(total)
    X -= np.average(X, 0, weights)
    X /= np.sqrt(np.average(X**2, 0, weights))
    line = LogisticRegression(tol=1e-12).fit(X, y, weights)
    ours = recipe(max_depth=0).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(ours, line.predict_proba(X), atol=1e-5)


def test_recipe_mode_can_be_boosted():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = (X**2).sum(axis=1) > 1.4
    boosted = AdaBoostClassifier(recipe(max_depth=2), n_estimators=20, random_state=0).fit(X, y)
    assert boosted.estimators_[0].get_n_leaves() > 1
    assert boosted.score(X, y) > 0.95

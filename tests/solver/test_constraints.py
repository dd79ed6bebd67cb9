"""What limits the leaves and splits: signs, the lasso, and lists of features."""

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss, mixed_data, numeric_data, output, target_for
from numpy.testing import assert_array_equal
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree, ObliqueLinearTree, ObliqueLogisticTree
from lrtc._model.tree import SLOPE

MODEL_TREES = [LogisticModelTree, LinearModelTree]


def slopes(model, feature):
    leaves = model.tree_.leaves
    return leaves.coef[:, 0, (leaves.terms.feature == feature) & (leaves.terms.level == SLOPE)]


@pytest.mark.parametrize("make", [*MODEL_TREES, ObliqueLogisticTree, ObliqueLinearTree])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_hinges": 3},
        {"l1_ratio": 0.5},
        {"alpha": 1.0, "prune": None, "max_depth": 3},
        {"leaf_model": "independent", "n_hinges": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("sign", [-1, 1])
def test_signs_hold_in_every_leaf(make, params, sign):
    model = make(**{"leaf_model": "pooled", "coef_signs": {"income": sign, "debt": -1}} | params)
    model.fit(*mixed_data(model, 600))
    assert (sign * slopes(model, 1) >= 0).all()
    assert (slopes(model, 2) <= 0).all()
    assert model.tree_.leaves.coef.any()


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("n_hinges", [0, 2])
def test_signs_hold_after_blending(make, n_hinges, monkeypatch):
    monkeypatch.setattr("lrtc._config.method.SHARES", (0.5, 0.25))
    model = make(alpha=1.0, coef_signs={1: 1}, n_hinges=n_hinges, split_features=[0])
    model.fit(*numeric_data(model, 1000))
    assert model.get_n_leaves() > 1
    assert model.pruning_.share > 0
    assert (slopes(model, 1) >= 0).all()


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("n_rows", [800, 9000])
def test_a_signed_feature_that_is_never_split_on_is_monotone(make, n_rows):
    model = make(coef_signs={1: 1}, split_features=[0, 2, 3], n_hinges=3)
    X, y = numeric_data(model, n_rows)
    model.fit(X, y)
    grid = np.repeat(X[:40], 50, axis=0)
    grid[:, 1] = np.tile(np.linspace(-5, 5, 50), 40)
    steps = np.diff(output(model, grid).reshape(40, 50, -1)[:, :, -1])
    assert steps.min() >= 0
    assert steps.max() > 0


def test_signs_in_a_series_go_by_name():
    model = LinearModelTree(max_depth=0, coef_signs=pd.Series({"b": -1, "a": 1}))
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    assert model.fit(X, X.a - X.b).score(X, X.a - X.b) > 0.99


@pytest.mark.parametrize(
    ("coef_signs", "n_classes", "reason"),
    [
        ({"income": 1}, 3, "two classes"),
        ({"region": 1}, 2, "'region', which is categorical"),
        ({"income": 2}, 2, "use -1, 0 or 1"),
        ({"wage": 1}, 2, "'wage', which is not a column"),
        ([1, 0], 2, "2 signs, but X has 5"),
    ],
)
def test_impossible_signs_are_refused(coef_signs, n_classes, reason):
    model = LogisticModelTree(coef_signs=coef_signs)
    with pytest.raises(ValueError, match=reason):
        model.fit(*mixed_data(model, 60, n_classes=n_classes))


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("leaf_model", ["pooled", "independent"])
def test_the_lasso_leaves_exact_zeros_in_what_the_reader_sees(make, leaf_model):
    model = make(l1_ratio=1.0, leaf_model=leaf_model)
    X, y = numeric_data(model, 3000, n_features=20)
    coef = model.fit(X[:1500], y[:1500]).tree_.leaves.coef
    assert model.get_n_leaves() > 1
    assert (coef[:, :, 3:] == 0).mean() > 0.85
    assert coef[model.tree_.equation[model.apply(X)], 0, 1].astype(bool).mean() > 0.9
    ridge = clone(model).set_params(l1_ratio=0.0).fit(X[:1500], y[:1500])
    # Which side of a threshold the few rows beside the true one fall on is luck.
    held_out = (np.arange(3000) >= 1500) & (np.abs(X[:, 0]) > 0.02)
    X, y = X[held_out], y[held_out]
    assert held_out_loss(model, X, y) < 1.15 * held_out_loss(ridge, X, y)


@pytest.mark.parametrize("make", MODEL_TREES)
def test_a_huge_lasso_leaves_no_slope(make):
    model = make(alpha=1e6, l1_ratio=1.0, prune=None, max_depth=2)
    assert not model.fit(*mixed_data(model)).tree_.leaves.coef.any()


@pytest.mark.parametrize(
    "selection", [["age", "region"], [0, 3], [0, -2], [True, False, False, True, False]], ids=str
)
def test_split_features(estimator, selection):
    X, y = mixed_data(estimator)
    estimator.set_params(split_features=selection, prune=None, max_depth=3).fit(X, y)
    assert estimator.get_n_leaves() > 1
    others = X.assign(income=0.0, debt=np.nan, owner="no")
    assert_array_equal(estimator.apply(others), estimator.apply(X))


def test_no_split_features_gives_one_leaf(estimator):
    assert estimator.set_params(split_features=[]).fit(*mixed_data(estimator)).get_n_leaves() == 1


@pytest.mark.parametrize("make", MODEL_TREES)
def test_a_feature_in_neither_list_has_no_effect(make):
    model = make(split_features=["age"], leaf_features=["income", "region"])
    X, y = mixed_data(model)
    model.fit(X, y)
    assert set(model.tree_.leaves.terms.feature) == {1, 3}
    assert_array_equal(output(model, X.assign(debt=9.0, owner="no")), output(model, X))
    assert (model.feature_importances_ > 0).tolist() == [True, True, False, True, False]


@pytest.mark.parametrize("make", MODEL_TREES)
def test_no_leaf_features_gives_one_value_per_leaf(make):
    model = make(leaf_features=[])
    X = np.random.default_rng(0).normal(size=(500, 2))
    model.fit(X, target_for(model, 3 * np.sign(X[:, 0])))
    assert len(np.unique(output(model, X), axis=0)) == model.get_n_leaves() > 1

"""Categorical columns, and the names of columns."""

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
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree

REGIONS = ["west", "unused", "south", "north", "east"]


@pytest.mark.parametrize("n_rows", [1, 500])
@pytest.mark.parametrize(
    "dtype", [object, "string", "category", pd.CategoricalDtype(REGIONS, ordered=True)], ids=str
)
def test_levels_are_matched_by_value(estimator, dtype, n_rows):
    X, y = mixed_data(estimator)
    recoded = X.astype({"region": dtype})
    expected = output(clone(estimator).fit(X, y), X)[:n_rows]
    assert_allclose(output(estimator.fit(recoded, y), X[:n_rows]), expected, atol=1e-12)
    assert_allclose(output(estimator.fit(X, y), recoded[:n_rows]), expected, atol=1e-12)


def test_marked_numbers_are_levels_and_not_ordered_codes(estimator):
    X, y = mixed_data(estimator)
    coded = X.assign(region=X.region.map({"east": 10, "north": 20, "south": 35, "west": 99}))
    marked = clone(estimator).set_params(categorical_features=["region"]).fit(coded, y)
    assert_same_model(estimator.fit(X, y), X, marked, coded)
    assert_array_equal(output(marked, coded.astype({"region": "Int64"})), output(marked, coded))


def test_numbers_for_text_levels_are_refused():
    X = pd.DataFrame({"grade": ["1", "2"] * 20})
    model = LogisticModelTree().fit(X, [0, 1] * 20)
    with pytest.raises(TypeError, match="'grade'"):
        model.predict(X.astype(int))


def test_intervals_are_levels():
    X = pd.DataFrame({"band": pd.cut(np.arange(90), 3)})
    y = np.repeat([0, 1, 0], 30)
    model = LogisticModelTree().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.predict(X[40:41]) == [1]


@pytest.mark.parametrize("heavier", ["a", "z"])
@pytest.mark.parametrize("stranger", ["new", None])
def test_an_unseen_level_follows_the_heavier_child(heavier, stranger):
    X = pd.DataFrame({"kind": [heavier] * 100 + ["m"] * 50})
    model = recipe().fit(X, X.kind == heavier)
    leaves = model.apply(pd.DataFrame({"kind": [stranger, heavier, "m"]}))
    assert leaves[0] == leaves[1] != leaves[2]


@pytest.mark.filterwarnings("ignore:Column .* holds no level")
@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
@pytest.mark.parametrize("column", ["region", "owner"])
def test_an_unseen_level_gets_the_leafs_mean_effect(make, column):
    model = make(split_features=["age"], prune=None, max_depth=1)
    X, y = mixed_data(model)
    model.fit(X, y)
    score = getattr(model, "decision_function", model.predict)
    for _, rows in X.groupby(model.apply(X)):
        alike = rows.assign(**rows.iloc[0].drop(column).to_dict())
        unseen = score(alike.assign(**{column: "new"}))
        assert_allclose(unseen, score(alike).mean(), atol=1e-10)


@pytest.mark.filterwarnings("ignore:Column .* holds no level")
def test_an_unseen_level_stops_at_a_multiway_node():
    X = pd.DataFrame({"kind": list("aaaaaabbbc")})
    model = MultiwayLogisticTree().fit(X, [0] * 6 + [1] * 4)
    new = pd.DataFrame({"kind": ["new", None]})
    assert model.apply(new).tolist() == [0, 0]
    assert_allclose(model.predict_proba(new), [[7 / 12, 5 / 12]] * 2)


@pytest.mark.parametrize("n_rows", [1, 100])
def test_wrong_columns_are_named(estimator, n_rows):
    X, y = mixed_data(estimator, 100)
    estimator.fit(X, y)
    X = X[:n_rows]
    with pytest.raises(ValueError, match=r"(?s)same order.*income.*age"):
        estimator.predict(X[["income", "age", "debt", "region", "owner"]])
    with pytest.raises(ValueError, match=r"(?s)missing.*debt"):
        estimator.predict(X.drop(columns="debt"))
    with pytest.raises(ValueError, match=r"(?s)unseen.*extra"):
        estimator.predict(X.assign(extra=1))


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="'a' is repeated"):
        LogisticModelTree().fit(pd.DataFrame(np.eye(3), columns=list("aba")), [0, 1, 0])


def test_odd_text_is_kept_as_it_is(estimator):
    levels = ['"', "$x$", "<b>", "100%", "a\nb", "西瓜", "", " ", "nan", "None"]
    X = pd.DataFrame({"it's 名": levels * 20})
    y = np.arange(len(X)) % 2
    estimator.fit(X, y)
    assert estimator.encoding_.levels == (tuple(sorted(levels)),)
    assert_allclose(estimator.predict(X), y, atol=0.1)


@pytest.mark.filterwarnings("ignore:Column 'id'")
def test_an_identifier_is_left_out(estimator):
    X, y = mixed_data(estimator)
    with_id = X.assign(id=[f"row {i}" for i in range(len(X))])
    assert_same_model(clone(estimator).fit(X, y), X, estimator.fit(with_id, y), with_id)
    assert estimator.ignored_features_ == ["id"]
    assert estimator.encoding_.levels[-1] == ()


def test_an_identifier_may_pass_the_limit_on_levels():
    X = pd.DataFrame({"id": np.arange(150_000).astype(str), "x": np.arange(150_000) % 2})
    assert LogisticModelTree(max_depth=0).fit(X, X.x).ignored_features_ == ["id"]


def cost_of_a_noise_column(model, n_levels):
    """The held-out loss with the column, over the loss without it."""
    losses = []
    for seed in range(3):
        X, y = numeric_data(model, 8000, seed)
        X = pd.DataFrame(X, columns=list("abcd"))
        postcode = np.random.default_rng(seed + 9).integers(n_levels, size=len(X)).astype(str)
        for table in (X, X.assign(postcode=postcode)):
            losses.append(held_out_loss(model.fit(table[:3000], y[:3000]), table[3000:], y[3000:]))
    return sum(losses[1::2]) / sum(losses[::2])


def test_a_noise_column_with_many_levels_does_no_harm(estimator):
    assert cost_of_a_noise_column(self_sizing(estimator), 200) < 1.05


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_near_identifier_such_as_a_surname_is_not_memorised(make):
    assert cost_of_a_noise_column(make(), 1500) < 1.15


@pytest.mark.filterwarnings("ignore:Column .* holds no level")
def test_a_real_column_with_many_levels_is_used(estimator):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(200, size=6000), 2 * rng.normal(size=200)
    X, y = pd.DataFrame({"postcode": codes.astype(str)}), target_for(estimator, effects[codes])
    blind = held_out_loss(clone(estimator).fit(X.assign(postcode="")[:4000], y[:4000]), X, y)
    assert held_out_loss(estimator.fit(X[:4000], y[:4000]), X[4000:], y[4000:]) < 0.85 * blind

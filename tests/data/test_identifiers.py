"""Columns that only tell rows apart, by one rule in Python and in the command."""

import numpy as np
import pandas as pd
import pytest
from command_cases import read, run_fixture  # noqa: F401
from export_engines import assert_agrees, engine_fixture, engines_fixture, everywhere  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import lrtc

N_ROWS = 200
COUNT = np.arange(N_ROWS)


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        *((name, COUNT + 1, True) for name in ["编号", "Id", "Unnamed: 0", "row.names", "Sl No"]),
        ("customer_id", COUNT[::-1] * 977, True),
        ("index", np.random.default_rng(0).permutation(300)[:N_ROWS], True),
        ("index", COUNT * 37, False),
        ("store_id", COUNT // 40, False),
        *((name, COUNT, False) for name in ["day", "t", "x0", "paid", "year"]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_numbers_are_labels_only_by_their_name(run, name, values, is_left_out):
    X = pd.DataFrame({name: values, "price": np.sin(COUNT)})
    X.assign(y=COUNT / 3).to_csv("data.csv", index=False)
    assert lrtc.LinearModelTree().fit(X, COUNT / 3).ignored_features_ == [name] * is_left_out
    assert (name not in read("data.csv").X) == is_left_out


def test_only_the_command_leaves_out_a_repeated_id(run):
    """It groups the folds there; in Python, ``groups`` does."""
    X = pd.DataFrame({"customer_id": COUNT // 4, "price": np.sin(COUNT)})
    X.assign(y=COUNT / 3).to_csv("data.csv", index=False)
    assert lrtc.LinearModelTree().fit(X, COUNT / 3).ignored_features_ == []
    assert "customer_id" not in read("data.csv").X


def test_ways_to_keep_a_column_that_is_named_like_an_id(run):
    X = pd.DataFrame({"id": COUNT})
    for kept in (X.astype(float), X.to_numpy()):
        assert_allclose(
            lrtc.LinearModelTree().fit(kept, COUNT / 3).predict(kept), COUNT / 3, atol=1
        )
    X.assign(y=COUNT / 3).to_csv("data.csv", index=False)
    run("fit", "data.csv", "--keep=id", "-o", "model.json")
    assert_allclose(lrtc.load("model.json").predict(X), COUNT / 3, atol=1)


@pytest.mark.parametrize("ids", [COUNT, COUNT.astype(str)], ids=["numbers", "text"])
@pytest.mark.parametrize("times", [1, 3])
def test_count_weights_act_as_repeated_rows(ids, times):
    X, weights = pd.DataFrame({"id": ids, "x": COUNT % 7}), times * (COUNT % 5 > 0)
    model = lrtc.LinearModelTree(max_depth=0, weight_kind="count")
    weighted = model.fit(X, COUNT, weights).encoding_.levels
    assert (
        weighted == model.fit(X.take(COUNT.repeat(weights)), COUNT.repeat(weights)).encoding_.levels
    )
    assert (weighted[0] == ()) == (times == 1)


@everywhere
def test_the_watermelons_number_is_left_out(engine):
    X, y = lrtc.datasets.load_watermelon()
    numbered = X.assign(编号=range(1, 18))[["编号", *X]]
    with pytest.warns(UserWarning, match="编号"):
        model = lrtc.MultiwayLogisticTree().fit(numbered, y)
    assert model.ignored_features_ == ["编号"]
    assert_agrees(engine.score(model, numbered), lrtc.MultiwayLogisticTree().fit(X, y), X)


@everywhere
@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.parametrize("blank", [None, ""])
def test_whether_a_ticket_is_filled_in_stays_a_feature(run, engine, by_command, blank):
    has_ticket = COUNT % 10 < 3
    X = pd.DataFrame({"ticket": np.where(has_ticket, [f"T{i}" for i in COUNT], blank)})
    model = lrtc.LogisticModelTree().fit(X, has_ticket)
    if by_command:
        X.assign(y=has_ticket).to_csv("data.csv", index=False)
        assert "filled in or not" in run("fit", "data.csv", "-o", "model.json").out
        model = lrtc.load("model.json")
    assert not model.ignored_features_
    new = pd.DataFrame({"ticket": ["unseen", None, " ", "T0", "NA"]})
    assert_array_equal(model.predict(new), [True, False, False, True, False])
    assert_agrees(engine.score(model, new), model, new)


@everywhere
def test_a_ticket_that_is_a_number(run, engine):
    tickets = pd.Series(COUNT * 13, dtype="Int64").where(COUNT % 10 < 3)
    pd.DataFrame({"ticket_id": tickets, "y": tickets.notna()}).to_csv("data.csv", index=False)
    run("fit", "data.csv", "-o", "model.json")
    new = pd.DataFrame({"ticket_id": [5.0, np.nan]})
    assert engine.score(lrtc.load("model.json"), new)["prediction"].tolist() == [True, False]
    assert lrtc.load("model.json").predict(new).tolist() == [True, False]


def test_an_identifier_with_a_few_gaps_is_still_left_out():
    X = pd.DataFrame({"name": np.where(COUNT < 2, None, COUNT.astype(str)), "x": COUNT % 3})
    assert lrtc.LinearModelTree().fit(X, COUNT).ignored_features_ == ["name"]


@pytest.mark.parametrize("name", ["n", "case", "obs", "Record"])
def test_a_name_that_may_be_a_quantity_is_left_out_with_a_warning(name):
    with pytest.warns(UserWarning, match=f"'{name}' is left out.*floats"):
        lrtc.LinearModelTree().fit(pd.DataFrame({name: COUNT, "x": COUNT % 3}), COUNT / 3)

"""--weight gives what the library gives with sample_weight, and a leak is named."""

import re

import numpy as np
import pandas as pd
import pytest
from command_cases import customers, run_fixture  # noqa: F401
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import lrtc

TABLE = customers(300)
X, Y = TABLE.drop(columns="churn"), TABLE["churn"]
W = np.random.default_rng(1).integers(0, 4, 300) * np.where(Y == "no", 2.5, 1)
WEIGHT = ["--weight", "w"]
PLACES = [[], ["--memory", "1kB"]]


@pytest.fixture
def model(run):
    TABLE.assign(w=W).to_csv("data.csv", index=False, sep=";", decimal=",")
    model = lrtc.LogisticModelTree(weight_kind="relative").fit(X, Y, sample_weight=W)
    lrtc.save(model, "model.json")
    return model


def test_fit_and_compare_score_with_the_weights(run, model):
    options = "data.csv", *WEIGHT, "--weight-kind", "relative"
    result = run("fit", *options, "-o", "new.json")
    assert (result.status, result.err) == (0, "")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    settings = {"cv": folds, "method": "predict_proba", "params": {"sample_weight": W}}
    loss = f"{log_loss(Y, cross_val_predict(model, X, Y, **settings), sample_weight=W):.3f}"
    assert re.search(f"weighted.*log loss {loss}", result.out)
    compared = run("compare", *options).out
    assert re.search(rf"logistic model tree +\S+ +{loss}", compared)
    assert "CART" in compared
    X.to_csv("new.csv", index=False)
    assert_allclose(
        run("predict", "new.json", "new.csv").table().iloc[:, 1:], model.predict_proba(X)
    )
    assert_allclose(lrtc.load("new.json").predict_proba(TABLE.assign(w=W)), model.predict_proba(X))


@pytest.mark.parametrize("place", PLACES)
def test_fit_refit_and_validate_in_memory_and_in_pieces(run, model, place):
    if place:
        pytest.importorskip("distributed")
    options = "data.csv", *WEIGHT, *place
    run("fit", *options, "--weight-kind=relative", "--no-score", "-o", "fit.json")
    assert_allclose(lrtc.load("fit.json").predict_proba(X), model.predict_proba(X), atol=1e-6)
    run("refit", "model.json", *options, "-o", "refit.json")
    expected = model.refit(X, Y, W).predict_proba(X)
    assert_allclose(lrtc.load("refit.json").predict_proba(X), expected, atol=1e-3)
    run("validate", "model.json", *options, "-o", "t.csv")
    assert pd.read_csv("t.csv")["observed"][0] == pytest.approx(np.average(Y == "yes", weights=W))


def test_stability_weighs_both_files(run, model):
    TABLE.assign(w=W[::-1]).to_csv("then.csv", index=False)
    run("stability", "model.json", "then.csv", "data.csv", *WEIGHT, "-o", "psi.csv")
    expected = lrtc.stability_table(model, X, X, sample_weight_then=W[::-1], sample_weight_now=W)
    assert_allclose(pd.read_csv("psi.csv")["psi"], expected["psi"])
    shown = run("validate", "model.json", "data.csv", "--then", "then.csv", *WEIGHT).out
    assert f"{expected['psi'].max():.4f}" in shown


@pytest.mark.parametrize("cell", [-1, np.nan])
@pytest.mark.parametrize("command", [["fit"], ["validate", "model.json"]])
def test_a_bad_weight_is_placed(run, model, command, cell):
    TABLE.assign(w=[1, 2, cell, *W[3:]]).to_csv("data.csv", index=False)
    run(*command, "data.csv", *WEIGHT).assert_refused("--weight", "row 4")
    run(*command, "data.csv", "--target=w", *WEIGHT).assert_refused("both the target")


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("churn", np.where(Y == "yes", 1, 20)),
        ("churn", np.where(Y == "yes", "left", np.where(X["age"] > 40, "old", None))),
        ("churn", np.where(Y == "yes", X["income"], np.nan)),
        ("income", np.log(X["income"]).round(4)),
    ],
)
def test_a_column_that_predicts_perfectly_is_named(run, target, leak):
    TABLE.assign(leak=leak).to_csv("data.csv", index=False)
    options = "fit", "data.csv", "--target", target, "--no-score"
    assert "perfectly: 'leak'." in run(*options).err
    assert "perfectly" not in run(*options, "--drop", "leak").err


def test_a_rare_class_with_values_of_its_own_is_no_leak(run):
    TABLE.assign(churn=["yes"] * 2 + ["no"] * 298).to_csv("data.csv", index=False)
    assert "perfectly" not in run("fit", "data.csv", "--no-score").err

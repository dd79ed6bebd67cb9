"""The user's own knots, edges and groups, and a card's weights of evidence."""

import shlex
from functools import cache

import numpy as np
import pandas as pd
import pytest
from command_cases import run_fixture  # noqa: F401
from dask_cases import in_parts
from export_engines import engine_fixture, engines_fixture, in_pmml  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from rate_cases import frequency, policies
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LinearRegression

import lrtc
from lrtc import LinearModelTree, LogisticModelTree
from lrtc._config import tuning

BINS = {"age": [25, 40, 60], "debt (%)": [20.5], "purpose": [["car", "business"]]}


@cache
def loans():
    return lrtc.datasets.make_loans(4000)


def by_value(model, X, name, values):
    """The scores of some rows, of shape (len(values), n_rows), as one feature changes."""
    score = getattr(model, "decision_function", model.predict)
    return np.array([score(X[:60].assign(**{name: value})) for value in values])


def test_knots_give_the_regression_on_those_hinges():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 5000)
    y = np.sin(x) + rng.normal(size=5000) / 10
    hinges = np.c_[x, (x - 2).clip(0), (x - 7.5).clip(0)]
    model = LinearModelTree(bins={0: [7.5, 2, 99]}).fit(x[:, None], y)
    assert_allclose(
        model.predict(x[:, None]), LinearRegression().fit(hinges, y).predict(hinges), atol=0.01
    )
    straight = LinearModelTree(bins={0: []}).fit(x[:, None], y).predict(np.arange(1.0, 9)[:, None])
    assert_allclose(np.diff(straight, 2), 0, atol=1e-12)


def test_edges_give_the_mean_of_each_bin():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, 5000)
    y = np.sin(x / 10) + rng.normal(size=5000) / 10
    model = LinearModelTree(binned=True, bins={0: [10, 35.5, 80]}).fit(x[:, None], y)
    means = pd.Series(y).groupby(np.searchsorted([10, 35.5, 80], x)).transform("mean")
    assert_allclose(model.predict(x[:, None]), means, atol=0.01)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"coef_signs": {"age": -1}},
        {"segments": ["housing"]},
        {"prune": "cv"},
        {"max_coefficients": 14},
    ],
    ids=str,
)
def test_nothing_parts_a_bin_or_a_group(params):
    X, y = loans()
    model = LogisticModelTree(binned=True, bins=BINS, **params).fit(X, y)
    for each in (model, model.refit(*lrtc.datasets.make_loans(1500, random_state=1))):
        scores = by_value(each, X, "age", np.arange(10, 90))
        assert set(np.flatnonzero(np.diff(scores, axis=0).any(axis=1)) + 10) <= {25, 40, 60}
        assert_allclose(*by_value(each, X, "purpose", ["car", "business"]), atol=1e-12)
        if "coef_signs" in params:
            assert (np.diff(scores, axis=0) <= 1e-9).all()
    assert model.encoding_.bins[0].edges.tolist() == BINS["age"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx((y == "default").mean(), abs=0.01)


def test_bins_without_evidence_stay_on_the_card():
    X, y = loans()
    rng = np.random.default_rng(0)
    X = X.assign(noise=rng.uniform(size=4000), colour=rng.choice(list("abcde"), 4000))
    bins = {"noise": [0.25, 0.5, 0.75], "colour": [["a", "b"], ["c"], ["d", "e"]]}
    card = lrtc.scorecard(LogisticModelTree(binned=True, bins=bins).fit(X, y))
    assert {name: card.bins[name] for name in bins} == bins
    lines = card.table.query("segment == 0 and feature == 'colour' and rows > 0")
    assert sorted(lines["rows"]) == sorted(X["colour"].replace({"b": "a", "e": "d"}).value_counts())


def test_a_cut_of_segments_a_code_and_an_empty_bin_join_the_edges():
    X, y = loans()
    X = X.assign(age=X["age"].where(X.index % 9 > 0, -1))
    params = {"segments": [("age", 33)], "special_values": {"age": [-1]}}
    model = LogisticModelTree(binned=True, bins={"age": [25, 40.2, 40.7, 200]}, **params).fit(X, y)
    bins = model.encoding_.bins[0]
    assert (bins.edges.tolist(), bins.special.tolist()) == ([25, 33, 40.2, 40.7, 200], [-1])
    assert_array_equal(
        model.apply(X) == model.apply(X.assign(age=X["age"].clip(upper=33))), X["age"] <= 33
    )
    assert np.isfinite(by_value(model, X, "age", [40.5, 500])).all()


def test_ordered_groups_keep_a_sign_and_rates_and_partitions_take_bins(monkeypatch):
    X, claims, _ = policies(8000)
    order = ["city", "country", "town", "suburb"]
    X = X.assign(area=pd.Categorical(X["area"], order, ordered=True))
    model = frequency(bins={"area": [["country", "town"]], "age": [30]}, coef_signs={"area": -1})
    monkeypatch.setattr(tuning, "MOST_SAMPLED", 4000)
    for table in ((X, claims), in_parts(3, X, claims.to_numpy())):
        rates = by_value(model.fit(*table), X, "area", order)
        assert (np.diff(rates, axis=0) <= 1e-9).all()
        assert_allclose(rates[1], rates[2])
    with pytest.raises(ValueError, match="not neighbours"):
        model.set_params(bins={"area": [["city", "town"]]}).fit(X, claims)


def test_wrong_bins_are_named():
    X, y = loans()
    with pytest.raises(ValueError, match="bins puts 'car' of 'purpose' in two groups"):
        LogisticModelTree(bins={"purpose": [["car"], ["car", "other"]]}).fit(X, y)
    with pytest.raises(ValueError, match="bins needs alpha='auto'"):
        LogisticModelTree(bins=BINS, alpha=1.0).fit(X, y)
    with pytest.warns(UserWarning, match=r"no use of \['boat'\]"):
        LogisticModelTree(bins={"purpose": [["car", "boat"]]}, max_depth=0).fit(X, y)


def test_a_cards_bins_can_be_passed_back():
    X, y = loans()
    first = LogisticModelTree(binned=True).fit(X, y)
    bins = lrtc.scorecard(first).bins
    again = LogisticModelTree(binned=True, bins=bins).fit(X, y)
    assert lrtc.scorecard(again).bins == bins
    # The second model chooses its changes anew, so it is close to the first, and not the same.
    assert np.corrcoef(first.decision_function(X), again.decision_function(X))[0, 1] > 0.97


def test_weights_of_evidence_are_those_of_the_rows():
    X, y = loans()
    model = LogisticModelTree(binned=True, bins=BINS, max_depth=0).fit(X, y)
    card = lrtc.scorecard(model)
    lines = card.table.query("feature == 'age' and rows > 0")
    shares = pd.crosstab(np.searchsorted(BINS["age"], X["age"]), y, normalize="columns")
    woe = np.log(shares["current"] / shares["default"])
    value = (shares["current"] - shares["default"]) @ woe
    assert_allclose(lines["woe"], woe)
    assert_allclose(lines["information_value"], value)
    assert f"age {value:.3f}" in repr(card)
    assert_allclose(lrtc.scorecard(model, target="current").table["woe"], -card.table["woe"])


def test_weights_of_evidence_are_optbinnings():
    """The figures are those of optbinning 1.0, with these edges as fixed ``user_splits``."""
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    bins = {"mean radius": [11.4255, 13.0955, 15.0455]}
    model = LogisticModelTree(binned=True, max_depth=0, bins=bins).fit(X[[*bins]], y)
    lines = lrtc.scorecard(model).table.query("feature == 'mean radius' and rows > 0")
    assert_allclose(lines["woe"], [-3.12517033, -2.09624633, -0.38455912, 3.20465860])
    assert_allclose(lines["information_value"], 4.03535540)


@in_pmml
def test_pmml_gives_the_points_of_the_card(engine):
    X, y = loans()
    model = LogisticModelTree(binned=True).fit(X, y)
    card = lrtc.scorecard(model, pdo=40)
    assert model.get_n_leaves() > 1
    assert_array_equal(engine.score(model, X[:200], points=card)["points"], card.score(X[:200]))


def test_the_command_reads_bins_out_and_takes_them_back(run):
    X, y = loans()
    X.assign(status=y).to_csv("a.csv", index=False)
    fit = ["fit", "a.csv", "--binned", "--no-score", "--max-depth", 0, "-o", "m.json"]
    run(*fit, "--bins", "age=25,40", "--bins", "purpose=car,business/other")
    bins = lrtc.scorecard(lrtc.load("m.json")).bins
    assert bins["age"] == [25, 40]
    assert ["business", "car"] in bins["purpose"]
    run(*fit, *shlex.split(run("scorecard", "m.json", "--as-options").out))
    assert lrtc.scorecard(lrtc.load("m.json")).bins == bins
    assert "Information values: " in run("scorecard", "m.json").out
    assert 'name="points"' in run("export", "m.json", "--format", "pmml", "--points").out

"""What reads, measures, stores and exports a model of rates agrees with its predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from command_cases import run_fixture  # noqa: F401
from export_engines import (  # noqa: F401
    assert_agrees,
    engine_fixture,
    engines_fixture,
    everywhere,
    in_databases,
)
from numpy.testing import assert_allclose
from rate_cases import YEARS, frequency, policies, rating_plan
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance, roc_auc_score

import lrtc


def rates_by_hand(model, X):
    """Follow the rating table as its documentation says."""
    table, rates = lrtc.rating_table(model), np.ones(len(X))
    for (node, feature), lines in table.groupby(["node", "feature"]):
        kind, factors = lines["kind"].iloc[0], lines["multiplier"].to_numpy()
        if kind == "knot":
            knots = lines["value"].to_numpy(float)
            x = X[feature].to_numpy().clip(knots[0])
            at = knots.searchsorted(x, "right") - 1
            factors = factors[at] * lines["per_unit"].to_numpy()[at] ** (x - knots[at])
        elif kind == "level":
            factors = X[feature].map(dict(zip(lines["value"], factors, strict=True))).fillna(1)
        elif kind == "bin":
            j = X.columns.get_loc(feature)
            labels = pd.Series(model.encoding_.levels[j])[model.encoding_.bins[j].cut(X[feature])]
            factors = labels.map(dict(zip(lines["value"], factors, strict=True))).fillna(1)
        is_within = [node in model.tree_.path(leaf) for leaf in model.apply(X)]
        rates *= np.where(is_within, factors, 1)
    return rates


@pytest.mark.parametrize(
    "params",
    [{}, {"binned": True}, {"segments": ["use"]}, {"alpha": 1.0, "segments": [("age", 30)]}],
    ids=str,
)
def test_the_rating_table_gives_the_predictions(params):
    X, claims, _ = policies()
    model = frequency(**params).fit(X, claims) if params else rating_plan()
    new = policies(500, seed=1)[0]
    assert_allclose(rates_by_hand(model, new) * new[YEARS], model.predict(new), rtol=1e-9)


def test_only_a_log_link_has_a_rating_table():
    X, claims, _ = policies(500)
    with pytest.raises(ValueError, match="loss='poisson'"):
        lrtc.rating_table(lrtc.LinearModelTree().fit(X, claims))


def test_the_text_shows_the_rating_tables_multipliers():
    text, table = lrtc.export_text(rating_plan()), lrtc.rating_table(rating_plan())
    assert f"claims per unit of {YEARS} =" in text
    assert f"Multiply by {YEARS} last." in text
    for multiplier in table.query("node == 0 and feature in ('', 'area', 'use')")["multiplier"]:
        assert multiplier == 1 or f"x {multiplier:.4g}" in text


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5)])
def test_the_validation_table_against_scikit_learn(loss, power):
    model = frequency(loss=loss, segments=["use"]).fit(*policies()[:2])
    X, claims, _ = policies(seed=1)
    table, years = lrtc.validation_table(model, X, claims).set_index("leaf"), X[YEARS]
    rates = model.predict(X.assign(**{YEARS: 1.0}))
    for leaf, line in table.iterrows():
        own = np.full(len(X), True) if leaf == "all" else model.apply(X) == leaf
        pair, weights = ((claims / years)[own], rates[own]), {"sample_weight": years[own]}
        explained = d2_tweedie_score(*pair, power=power, **weights)
        assert line["deviance"] == pytest.approx(
            mean_tweedie_deviance(*pair, power=power, **weights)
        )
        assert line["deviance_explained"] == pytest.approx(explained)
        ratio = claims[own].sum() / model.predict(X[own]).sum()
        assert line["actual_over_expected"] == pytest.approx(ratio)
        is_claim, sizes = np.repeat([1, 0], own.sum()), np.r_[claims[own], years[own]]
        area = roc_auc_score(is_claim, np.tile(rates[own], 2), sample_weight=sizes)
        assert line["gini"] == pytest.approx(2 * area - 1)
    deciles = lrtc.validation_table(model, X, claims, cutoffs=10).query("leaf == 'all'")
    assert_allclose(deciles["exposure"], years.sum() / 10, rtol=0.15)
    for line in deciles.itertuples():
        assert line.share_of_actual == pytest.approx(
            claims[rates >= line.cutoff].sum() / claims.sum()
        )


def test_stability_compares_rates_and_not_exposures():
    X = policies()[0]
    table = lrtc.stability_table(rating_plan(), X, X.assign(**{YEARS: X[YEARS] / 9}))
    assert table.query("psi > 0")["name"].tolist() == [YEARS]


def test_the_report_and_the_pictures_speak_of_multipliers(tmp_path, off_screen):
    model, (X, claims, _) = rating_plan(), policies(seed=1)
    page = lrtc.report(model, X, claims, tmp_path / "page.html").read_text("utf-8")
    for words in ("deviance explained", "Gini", "Lorenz curve", "actual / expected", "By leaf"):
        assert words in page
    ax = lrtc.plot_effects(model, features=["age"])[0]
    labels = [float(label.get_text().removeprefix("×")) for label in ax.get_yticklabels()]
    assert_allclose(np.exp(ax.get_yticks()), labels)
    assert any("multiplies the rate" in text.get_text() for text in lrtc.plot_tree(model).texts)
    assert lrtc.plot_decision_surface(model, X, resolution=20).images


def test_a_saved_and_a_pickled_model_keep_the_loss_and_the_exposure(tmp_path):
    X, _, cost = policies(2000)
    model = frequency(loss="tweedie", power=1.3).fit(X, cost)
    lrtc.save(model, tmp_path / "model.json")
    for copy in (lrtc.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(X).tolist() == model.predict(X).tolist()
        assert copy.tree_.family == model.tree_.family
        assert copy.get_params() == model.get_params()


def models_with_offsets():
    X, claims, _ = policies(3000)
    X = X.assign(load=np.linspace(-0.5, 0.5, len(X)))
    yield X, frequency(offset="load", segments=["use"]).fit(X, claims)
    yield X, frequency(exposure=None, max_depth=0).fit(X, claims)
    yield X, frequency(max_depth=0, leaf_features=[]).fit(X, claims)
    yield X, lrtc.LogisticModelTree(offset="load").fit(X, claims > 0)
    yield X, lrtc.LinearModelTree(offset="load").fit(X, claims)


@everywhere
def test_every_engine_applies_the_exposure_and_the_offset(engine):
    for X, model in models_with_offsets():
        rows = X[::40].copy()
        rows.loc[rows.index[:2], YEARS] = 0, 1e-300
        assert_agrees(engine.score(model, rows), model, rows)


@everywhere
@pytest.mark.parametrize("years", [-1.0, np.nan])
def test_no_engine_scores_a_row_without_a_valid_exposure(engine, years):
    rows = policies()[0][:3].assign(**{YEARS: [1.0, years, 1.0]})
    with pytest.raises(Exception, match="is missing or negative"):
        engine.score(rating_plan(), rows)


@in_databases
def test_reasons_in_sql_are_the_multipliers_of_the_command(engine, run):
    model, rows = rating_plan(), policies(seed=1)[0][:60]
    lrtc.save(model, "model.json")
    rows.to_csv("rows.csv", index=False)
    assert run("predict", "model.json", "rows.csv", "--reasons", 2, "-o", "out.csv").status == 0
    written = pd.read_csv("out.csv")
    engine.create(rows)
    query = lrtc.to_sql(model, "rows_", engine.dialect, keep=["row_id"], reasons=2)
    cursor = engine.connection.execute(query)
    found = pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])
    found = found.sort_values("row_id", ignore_index=True)[list(written)]
    pd.testing.assert_frame_equal(found, written, check_dtype=False)
    assert_allclose(written["prediction"], model.predict(rows))
    assert written["multiplier_1"].min() < 1 < written["multiplier_1"].max()


def test_the_command_fits_rates_and_validates_and_refits_them(run):
    X, claims, _ = policies(3000)
    X.assign(claims=claims)[[*X.columns[:-1], "claims", YEARS]].to_csv("a.csv", index=False)
    fitting = ["fit", "a.csv", "--loss", "poisson", "--exposure", YEARS]
    result = run(*fitting, "-o", "m.json", "--report", "m.html")
    assert "mean deviance" in result.out, result.err
    model = frequency(random_state=0).fit(X, claims)
    assert_allclose(lrtc.load("m.json").predict(X), model.predict(X))
    assert "deviance_explained" in run("validate", "m.json", "a.csv").out
    assert "base rate" in run("rating", "m.json").out
    run("rating", "m.json", "-o", "plan.csv")
    assert_allclose(pd.read_csv("plan.csv")["multiplier"], lrtc.rating_table(model)["multiplier"])
    assert "The mean rate" in run("refit", "m.json", "a.csv", "-o", "n.json").out
    assert run(*fitting, "--memory", "50kB", "--no-score").status == 0


def test_points_cannot_hold_an_offset():
    X, claims, _ = policies(1000)
    with pytest.raises(ValueError, match="offset"):
        lrtc.scorecard(lrtc.LogisticModelTree(binned=True, offset=YEARS).fit(X, claims > 0))

"""``resample`` against textbook errors and simulated truths, and what shows its results."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from command_cases import run_fixture  # noqa: F401
from conftest import mixed_data
from numpy.testing import assert_allclose, assert_array_equal
from rate_cases import YEARS, frequency, policies
from scipy import sparse
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.model_selection import KFold

import lrtc
from lrtc import LinearModelTree, LogisticModelTree, resample
from lrtc._config import method
from lrtc._uncertainty.performance import measures
from lrtc._validation.outcomes import Outcomes

PLAIN = {"max_depth": 0, "alpha": 1e-6, "clip": False}


def noisy_line(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return X, X @ [1, -0.5] + rng.normal(size=n_rows)


def widths(result, X):
    return np.diff(result.interval(X))[:, 0]


@cache
def loans():
    X, y = lrtc.datasets.make_loans(4000)
    model = LogisticModelTree().fit(X, y)
    return model, X, y, resample(model, X, y, 30)


def test_a_plain_regression_gets_the_intervals_of_least_squares():
    X, y = noisy_line()
    result, fit = resample(LinearModelTree(**PLAIN), X, y, 300), sm.OLS(y, sm.add_constant(X)).fit()
    expected = fit.get_prediction(sm.add_constant(X[:20])).conf_int()
    assert_allclose(result.interval(X[:20]).mean(axis=1), expected.mean(axis=1), atol=1e-5)
    assert_allclose(widths(result, X[:20]), np.diff(expected)[:, 0], rtol=0.25)
    assert (np.diff(result.interval(X[:5], 0.5))[:, 0] < widths(result, X[:5]) / 2).all()
    slope = result.effect(0).query("value != 0").eval("(upper - effect) / abs(value)")
    assert_allclose(slope, 1.96 * fit.bse[1], rtol=0.25)


@pytest.mark.parametrize("form", ["rows", "counts"])
def test_a_share_gets_its_binomial_interval_from_rows_or_from_counts(form):
    X, y, counts = (
        np.array([[0.0], [0], [1], [1]]),
        np.array([0, 1, 0, 1]),
        np.array([450, 50, 300, 200]),
    )
    table = (X.repeat(counts, axis=0), y.repeat(counts)) if form == "rows" else (X, y)
    weights = None if form == "rows" else counts
    result = resample(LogisticModelTree(max_depth=0), *table, 200, sample_weight=weights)
    errors = np.sqrt([1 / 450 + 1 / 50, 1 / 300 + 1 / 200])
    assert_allclose(np.diff(logit(result.interval(X[1:3])))[:, 0], 2 * 1.96 * errors, rtol=0.2)


@pytest.mark.parametrize("told", [True, False], ids=["groups", "copies"])
def test_rows_that_belong_together_stay_in_one_half(told):
    X, y = noisy_line(200)
    alone = widths(resample(LinearModelTree(max_depth=0), X, y), X)
    groups = np.arange(1000) // 5
    jitter = told * np.random.default_rng(0).normal(size=(1000, 2)) / 100
    model = LinearModelTree(max_depth=0)
    result = resample(model, X[groups] + jitter, y[groups], groups=groups if told else None)
    assert widths(result, X).mean() == pytest.approx(alone.mean(), rel=0.25)


def test_neighbours_that_are_alike_widen_the_intervals():
    rng = np.random.default_rng(0)
    *columns, noise = (np.convolve(x, np.ones(40), "valid") / 6 for x in rng.normal(size=(3, 2039)))
    X, y = np.transpose(columns), columns[0] + noise
    order, model = rng.permutation(2000), LinearModelTree(max_depth=0)
    in_order, shuffled = resample(model, X, y, 40), resample(model, X[order], y[order], 40)
    assert widths(in_order, [[0, 0]]) > 2.5 * widths(shuffled, [[0, 0]])


def test_intervals_and_performance_cover_the_truth_of_a_chosen_model():
    def draw(rng, n_rows):
        X = rng.normal(size=(n_rows, 4))
        truth = expit(np.abs(X[:, 0]) - 1 + X[:, 1] * (X[:, 2] > 0))
        return X, rng.random(n_rows) < truth, truth

    rng, errors, margins, figures = np.random.default_rng(0), [], [], []
    X_new, y_new, truth = draw(rng, 20_000)
    for _ in range(8):
        result = resample(LogisticModelTree(), *draw(rng, 1500)[:2], 40)
        ends = logit(result.interval(X_new[:300]))
        errors.append(np.abs(ends.mean(axis=1) - logit(truth[:300])))
        margins.append(np.ptp(ends, axis=1) / 2)
        p, table = result.model.predict_proba(X_new)[:, 1], result.performance.set_index("metric")
        fresh = {"auc": metrics.roc_auc_score(y_new, p), "log_loss": metrics.log_loss(y_new, p)}
        figures += [table["lower"][name] < x < table["upper"][name] for name, x in fresh.items()]
    assert np.less(errors, margins).mean() > 0.9
    # Eight fits are too few to bound the coverage from above, so the width is bounded.
    assert np.mean(margins) < 2 * np.quantile(errors, 0.95)
    assert np.mean(figures) > 0.85


def test_the_calibration_line_is_statsmodels():
    rng = np.random.default_rng(0)
    score, weights = rng.normal(size=500), rng.integers(1, 4, 500) * 1.0
    y, p = (rng.random(500) < expit(0.3 + 0.6 * score)).astype(int), expit(score)
    found = measures(Outcomes([0, 1], np.c_[1 - p, p], y, weights))
    options = {"family": sm.families.Binomial(), "freq_weights": weights}
    slope = sm.GLM(y, sm.add_constant(score), **options).fit().params[1]
    intercept = sm.GLM(y, np.ones(500), offset=score, **options).fit().params[0]
    assert_allclose(
        [found["calibration_slope"], found["calibration_intercept"]], [slope, intercept], 1e-5
    )


def test_performance_is_held_out():
    rng = np.random.default_rng(0)
    model = LogisticModelTree(leaf_model="constant", criterion="gini", prune=None)
    result = resample(model, rng.normal(size=(400, 5)), rng.integers(2, size=400), 20)
    auc = result.performance.set_index("metric").loc["auc"]
    assert auc["training"] > 0.75
    assert auc["estimate"] == pytest.approx(0.5, abs=0.05)


def test_the_result_is_the_same_on_any_number_of_threads():
    X, y = lrtc.datasets.make_loans(2000)
    one, two = (resample(LogisticModelTree(n_jobs=n), X, y, 8) for n in (1, 2))
    assert_array_equal(one.interval(X), two.interval(X))
    pd.testing.assert_frame_equal(one.performance, two.performance, check_exact=True)


def test_every_estimator_is_resampled(estimator):
    X, y = mixed_data(estimator, 300)
    result = resample(estimator, X, y, 4, sample_weight=np.arange(300) % 3)
    lower, upper = result.interval(X).T
    own = (
        result.model.predict_proba(X)[:, 1]
        if hasattr(estimator, "predict_proba")
        else result.model.predict(X)
    )
    assert ((lower <= own + 1e-12) & (own <= upper + 1e-12)).all()
    assert set(result.effect("region")["node"]) <= set(result.model.tree_.leaf_nodes)
    assert result.stability["share"].between(0, 1).all()


@pytest.mark.parametrize(
    "params",
    [
        {"binned": True, "bins": {"age": [30, 50]}, "class_weight": "balanced"},
        {"cv": list(KFold(3).split(np.arange(1200)))},
        {"segments": [("age", 40)], "split_features": [], "coef_signs": {"debt (%)": -1}},
        {"offset": "late payments", "leaf_features": ["age", "debt (%)"]},
    ],
    ids=["bins", "folds", "segments", "offset"],
)
def test_the_settings_carry_over(params, off_screen):
    X, y = lrtc.datasets.make_loans(1200)
    result = resample(LogisticModelTree(**params), X, y, 6)
    lower, upper = result.interval(X).T
    assert_allclose(
        logit(lower) / 2 + logit(upper) / 2, result.model.decision_function(X), atol=1e-6
    )
    for scale in ("link", "response"):
        assert lrtc.plot_effects(result.model, features="age", scale=scale, resamples=result)[
            0
        ].collections
    if "segments" in params:
        [split] = result.stability.query("kind == 'split'").itertuples()
        assert (split.share, split.threshold_lower, split.threshold_upper) == (1, 40, 40)
        assert not result.effect("debt (%)")[["lower", "upper"]].to_numpy().any()


def test_rates_more_classes_and_sparse_rows():
    X, claims, _ = policies(3000)
    result = resample(frequency(), X, claims, 10)
    assert_allclose(result.interval(X.assign(**{YEARS: 2 * X[YEARS]})), 2 * result.interval(X))
    assert "multiplier_lower" in result.effect("area")
    assert result.performance["metric"][0] == "deviance"
    X, y = mixed_data(LogisticModelTree(), 400, n_classes=3)
    result = resample(LogisticModelTree(), X, y, 10)
    lower, upper = result.interval(X, target=2).T
    assert_allclose(expit(logit(lower) / 2 + logit(upper) / 2), result.model.predict_proba(X)[:, 2])
    assert len(result.effect("age", target=2))
    with pytest.raises(ValueError, match="Name one as target"):
        result.interval(X)
    wide = sparse.random(300, 400, 0.05, format="csr", random_state=0)
    result = resample(LinearModelTree(max_depth=0), wide, wide[:, [3]].toarray()[:, 0], 4)
    assert result.interval(wide).shape == (300, 2)
    assert result.effect(3)["effect"].any()


def test_a_real_split_recurs_and_an_accident_is_marked(off_screen):
    model, X, y, result = loans()
    [split] = result.stability.query("kind == 'split' and in_model").itertuples()
    assert (split.feature, split.share > 0.9) == ("housing", True)
    assert result.stability.query("kind == 'bend' and feature == 'age'")["share"].item() == 1
    assert "unstable" not in str(
        [x.get_text() for x in lrtc.plot_tree(model, resamples=result).texts]
    )
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 12)), rng.integers(2, size=500)
    model = LogisticModelTree(leaf_model="constant", criterion="gini", prune=None, max_depth=1).fit(
        X, y
    )
    ax = lrtc.plot_tree(model, resamples=resample(model, X, y, 20))
    assert any(text.get_text().startswith("unstable") for text in ax.texts)


def test_the_bands_of_the_picture_are_the_intervals_of_the_table(off_screen):
    model, _, _, result = loans()
    [ax] = lrtc.plot_effects(model, features="purpose", resamples=result)
    drawn = np.array([line[:, 0] for line in ax.collections[-1].get_segments()])
    table = result.effect("purpose").groupby("value")[["lower", "upper"]].mean()
    assert_allclose(drawn, table.loc[[x.get_text() for x in ax.get_yticklabels()]], atol=0.03)
    with pytest.raises(ValueError, match="another model"):
        lrtc.plot_effects(LogisticModelTree().fit(*lrtc.datasets.make_loans(300)), resamples=result)


def test_lower_prices_let_half_the_rows_find_a_real_split(monkeypatch):
    X, y = trial(2, differs=True)

    def share():
        table = resample(LogisticModelTree(change_features=["treated"]), X, y, 30).stability
        return table.query("kind == 'split' and feature == 'age'")["share"].max()

    usual = share()
    monkeypatch.setattr(method, "HALF_PRICE", 1.0)
    assert usual > share()


def test_refits_keep_a_weak_term_that_the_model_drops(monkeypatch):
    X, y = noisy_line(300)
    X = np.c_[X, np.random.default_rng(1).normal(size=(300, 8))]

    def width():
        result = resample(LinearModelTree(max_depth=0, n_hinges=0), X, y, 40)
        return sum(result.effect(j).eval("upper - lower").mean() for j in range(2, 10))

    usual = width()
    monkeypatch.setattr(method, "HALF_DROP", 1.0)
    assert usual > 1.05 * width()


def test_other_rows_get_a_model_of_their_own_and_bad_input_is_named():
    model, X, y, _ = loans()
    with pytest.warns(UserWarning, match="not the model's training rows"):
        assert resample(model, X[:300], y[:300], 2).model.tree_.weight[0] == 300
    with pytest.raises(ValueError, match="n_resamples"):
        resample(model, X, y, 1)
    with pytest.raises(ValueError, match="Too many refits"):
        resample(model, X, y, 10**6)
    with pytest.raises(ValueError, match="4 independent rows or groups, not 2"):
        resample(model, X, y, groups=np.arange(len(y)) % 2)
    with pytest.raises(ValueError, match="more rows, or more groups, with the rare outcome"):
        resample(LogisticModelTree(), X[:50], np.arange(50) == 0)


def trial(seed, differs):
    """A treatment with a log odds ratio of 0.8 up to age 35, or of 0.4 for all."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(4000, 3))).add_prefix("x")
    X["age"], X["treated"] = rng.integers(18, 71, 4000), rng.integers(2, size=4000)
    effect = np.where(X["age"] <= 35, 0.8, 0) if differs else 0.4
    return X, rng.random(4000) < expit(0.6 * X["x0"] - 0.5 + effect * X["treated"])


def test_change_features_finds_where_a_treatment_works_and_invents_no_difference():
    def n_found(differs, **params):
        trees = [LogisticModelTree(**params).fit(*trial(seed, differs)).tree_ for seed in range(30)]
        return sum(tree.feature[0] == 3 if differs else tree.n_nodes > 1 for tree in trees)

    assert n_found(True, change_features=["treated"]) >= 27 > n_found(True)
    assert n_found(False, change_features=["treated"]) <= 3


def test_the_effect_of_a_treatment_is_given_by_segment():
    X, y = trial(3, differs=True)
    result = resample(LogisticModelTree(change_features=["treated"]), X, y)
    young, old = result.effect("treated").query("value == 1").itertuples()
    assert young.lower < 0.8 < young.upper
    assert old.lower < 0 < old.upper
    X_old, y_old = X[X["age"] > 35], y[X["age"] > 35]
    alone = sm.Logit(y_old * 1.0, sm.add_constant(X_old[["treated", "x0"]])).fit(disp=0)
    assert old.upper - old.effect == pytest.approx(1.96 * alone.bse["treated"], rel=0.4)
    assert old.effect != 0
    assert young.difference == pytest.approx(young.effect - old.effect)
    assert young.odds_ratio == pytest.approx(np.exp(young.effect))


@pytest.mark.parametrize(
    "params",
    [{}, {"select_terms": False}, {"binned": True}, {"segments": ["purpose"]}, {"prune": "cv"}],
    ids=str,
)
def test_a_segment_changes_only_the_change_features(params):
    X, y = lrtc.datasets.make_loans(3000)
    model = LogisticModelTree(change_features=["debt (%)"], **params).fit(X, y)
    for tree in (model.tree_, model.refit(*lrtc.datasets.make_loans(1000, random_state=1)).tree_):
        changed = tree.terms.feature[tree.changes.term[tree.changes.node > 0]]
        assert set(X.columns[changed]) == {"debt (%)"}


def test_a_treatment_with_levels_is_not_split_on():
    X, y = lrtc.datasets.make_loans(3000)
    assert 4 in LogisticModelTree(change_features=["debt (%)"]).fit(X, y).tree_.feature
    assert (
        4 not in LogisticModelTree(change_features=["debt (%)", "housing"]).fit(X, y).tree_.feature
    )
    with pytest.raises(ValueError, match="change_features needs alpha='auto'"):
        LogisticModelTree(change_features=["age"], alpha=1.0).fit(X, y)


def test_the_command_draws_bands_by_default_and_writes_no_training_rows(run):
    X, y = lrtc.datasets.make_loans(300)
    X.assign(age=X["age"] + 0.123456789, status=y).to_csv("a.csv", index=False)
    run("fit", "a.csv", "--changes", "age", "--report", "a.html", "-o", "a.json", "--no-score")
    run("fit", "a.csv", "--report", "b.html", "--resamples", 0, "--no-score")
    assert 'id="refits"' in Path("a.html").read_text("utf-8")
    assert 'id="refits"' not in Path("b.html").read_text("utf-8")
    assert Path("a.html").read_text("utf-8").count(".123456789") < 10
    assert lrtc.load("a.json").change_features == ["age"]

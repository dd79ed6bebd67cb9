"""Poisson, gamma and Tweedie fits, against scikit-learn, statsmodels and simulated truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dask_cases import in_parts
from numpy.testing import assert_allclose
from rate_cases import YEARS, frequency, policies, rating_plan
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_poisson_deviance

import lrtc
from lrtc import LinearModelTree, LogisticModelTree
from lrtc._config import tuning

POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
every_loss = pytest.mark.parametrize("loss", POWERS)
SLOPES = np.array([0.4, -0.3, 0.0])


def log_linear(loss, n_rows=1500, seed=0):
    """Standardised features, exposures, and totals whose rate is log-linear."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.normal(size=(n_rows, 3)), rng.uniform(0.2, 2, n_rows)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    means = exposure * np.exp(X @ SLOPES)
    if loss == "gamma":
        return X, exposure, rng.gamma(3, means / 3)
    counts = rng.poisson(means)
    return X, exposure, counts * 1.0 if loss == "poisson" else rng.gamma(2 * counts, 0.5)


@every_loss
def test_one_leaf_with_a_numeric_alpha_is_scikit_learns_regressor(loss):
    X, _, y = log_linear(loss)
    ours = LinearModelTree(loss=loss, alpha=30.0, max_depth=0, tol=1e-10).fit(X, y)
    theirs = TweedieRegressor(power=POWERS[loss], link="log", alpha=30 / len(y), tol=1e-10)
    assert_allclose(ours.predict(X), theirs.fit(X, y).predict(X), rtol=1e-5)


@every_loss
def test_leaf_inference_is_statsmodels_glm(loss):
    X, exposure, y = log_linear(loss)
    exposure = np.ones(len(y)) if loss == "gamma" else exposure
    model = LinearModelTree(loss=loss, exposure=3, max_depth=0, n_hinges=0, clip=False)
    rows = np.column_stack([X, exposure])
    table = model.fit(rows, y).leaf_inference(rows, y)
    family = sm.families.Tweedie(sm.families.links.Log(), var_power=POWERS[loss])
    glm = sm.GLM(y / exposure, sm.add_constant(X), family, var_weights=exposure)
    result = glm.fit(scale=1.0 if loss == "poisson" else None, tol=1e-12)
    if table["robust"].any():
        result = glm.fit(cov_type="HC0", tol=1e-12)
    assert_allclose(table["coefficient"], result.params, atol=1e-6)
    assert_allclose(table["standard_error"], result.bse, rtol=1e-5)
    assert_allclose(table["multiplier"], np.exp(result.params), rtol=1e-5)


def test_overdispersed_counts_get_robust_errors():
    X, _, _ = log_linear("poisson")
    y = np.random.default_rng(1).negative_binomial(1, 1 / (1 + 3 * np.exp(X @ SLOPES)))
    model = LinearModelTree(loss="poisson", max_depth=0, n_hinges=0, clip=False).fit(X, y)
    result = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(cov_type="HC0")
    assert_allclose(model.leaf_inference(X, y)["standard_error"], result.bse, rtol=1e-5)


@every_loss
def test_a_rate_with_its_exposure_as_the_weight_gives_the_same_model(loss):
    X, exposure, y = log_linear(loss)
    X[:, 0] = np.abs(X[:, 0] - 0.5)
    rows = np.column_stack([X, exposure])
    by_column = LinearModelTree(loss=loss, exposure=3).fit(rows, y)
    by_weight = LinearModelTree(loss=loss).fit(X, y / exposure, exposure)
    assert_allclose(by_column.predict(rows), exposure * by_weight.predict(X), rtol=1e-5)


def test_a_poisson_offset_is_the_logarithm_of_an_exposure():
    X, claims, _ = policies()
    logged = X.assign(**{YEARS: np.log(X[YEARS])})
    by_offset = frequency(exposure=None, offset=YEARS).fit(logged, claims)
    assert_allclose(by_offset.predict(logged), frequency().fit(X, claims).predict(X), rtol=1e-5)


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_an_offset_has_the_coefficient_one(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    score = X[:, 0] + 2 * X[:, 1]
    y = rng.random(4000) < expit(score) if make is LogisticModelTree else score
    X[:, 1] *= 2
    model = make(offset=1, max_depth=0, alpha=1e-6, tol=1e-10).fit(X, y)
    family = sm.families.Binomial() if make is LogisticModelTree else sm.families.Gaussian()
    result = sm.GLM(y * 1.0, sm.add_constant(X[:, 0]), family, offset=X[:, 1]).fit()
    found = model.predict_proba(X)[:, 1] if make is LogisticModelTree else model.predict(X)
    assert_allclose(found, result.fittedvalues, atol=1e-5)
    assert model.feature_importances_[1] == 0


def test_the_default_finds_the_curve_and_the_segment_and_beats_a_glm():
    X, claims, _ = policies(40_000)
    X_new, claims_new, _ = policies(40_000, seed=1)
    model, glm = rating_plan(), frequency(alpha=1.0, max_depth=0).fit(X, claims)
    assert X.columns[model.tree_.feature[0]] == "age"
    ours, theirs = (mean_poisson_deviance(claims_new, m.predict(X_new)) for m in (model, glm))
    assert ours < 0.99 * theirs


def test_a_sampled_split_search_keeps_the_rare_events():
    """A plain sample of these rows holds too few claims to show the segment."""
    for seed in range(4):
        tree = frequency().fit(*policies(40_000, seed)[:2]).tree_
        assert any(tree.feature == 0)
        assert any(abs(tree.threshold - 29.5) < 2)


def test_overdispersion_buys_few_false_curves_or_splits():
    n_false = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1500, 3))
        y = rng.negative_binomial(0.7, 0.7 / (0.7 + 4 * np.exp(X @ SLOPES)))
        model = LinearModelTree(loss="poisson").fit(X, y)
        n_false += model.get_n_leaves() > 1 or "curve(" in lrtc.export_text(model)
    assert n_false <= 4


SETTINGS = [{}, {"binned": True}, {"segments": ["use"]}, {"coef_signs": {"car age": -1}}]
SETTINGS += [{"prune": "cv"}, {"leaf_model": "constant"}, {"leaf_model": "independent"}]


@pytest.mark.parametrize("params", SETTINGS, ids=str)
@every_loss
def test_predictions_add_up_to_the_total_and_stay_positive_far_away(loss, params):
    X, claims, cost = policies(3000)
    y = {"poisson": claims, "tweedie": cost, "gamma": cost + 50}[loss]
    model = frequency(loss=loss, **params).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    for far in (-1e300, 1e300):
        predicted = model.predict(X.assign(age=far, **{"power (kW)": -far}))
        assert np.isfinite(predicted).all()
        assert (predicted > 0).all()


def test_a_sign_holds_against_the_data():
    X, claims, _ = policies()
    model = frequency(coef_signs={"age": 1}).fit(X, claims)
    by_age = [model.predict(X[:50].assign(age=age)) for age in range(18, 80, 4)]
    assert (np.diff(by_age, axis=0) >= -1e-12).all()


@pytest.mark.parametrize("parts", ["equations", "intercepts"])
def test_a_refit_follows_a_doubled_rate(parts):
    X, claims, _ = policies(20_000, seed=2)
    new = rating_plan().refit(X.assign(**{YEARS: X[YEARS] / 2}), claims, parts=parts)
    assert new.predict(X).sum() == pytest.approx(2 * claims.sum(), rel=1e-3)
    assert (new.apply(X) == rating_plan().apply(X)).all()


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_partitions_give_the_totals_and_the_tables_of_all_rows(loss, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SAMPLED", 10_000)
    X, claims, cost = policies(20_000)
    y = claims if loss == "poisson" else cost
    parts = in_parts(3, X, y.to_numpy())
    model = frequency(loss=loss).fit(*parts)
    assert model.predict(parts[0]).sum().compute() == pytest.approx(y.sum(), rel=1e-3)
    whole = frequency(loss=loss).fit(X, y).predict(X)
    assert np.corrcoef(np.log(model.predict(X)), np.log(whole))[0, 1] > 0.95
    refitted = model.refit(*parts).predict(X)
    assert_allclose(refitted, model.refit(X, y).predict(X), rtol=2e-3)
    for cutoffs in (None, [0.1, 0.2]):
        lazy = lrtc.validation_table(model, *parts, cutoffs=cutoffs)
        table = lrtc.validation_table(model, X, y, cutoffs=cutoffs)
        pd.testing.assert_frame_equal(lazy, table, atol=1e-3)


def test_a_sparse_matrix_gives_the_dense_model():
    X, exposure, y = log_linear("poisson")
    rows = np.column_stack([np.where(X > 0, X, 0), exposure])
    model = LinearModelTree(loss="poisson", exposure=3)
    expected = model.fit(rows, y).predict(rows)
    assert_allclose(model.fit(sparse.csr_array(rows), y).predict(rows), expected, rtol=1e-6)


def changed(column, row, value):
    column = column.astype(float)
    column.iloc[row] = value
    return column


@pytest.mark.parametrize(
    ("years", "count", "message"),
    [
        (1, -1, "target 'claims' is negative in row 7"),
        (np.nan, 1, "exposure 'years insured' is missing in row 7"),
        (-1, 1, "exposure 'years insured' is negative in row 7"),
        (0, 1, "exposure 'years insured' is 0 although the target is not, in row 7"),
    ],
)
def test_a_wrong_row_is_named_with_its_column(years, count, message):
    X, claims, _ = policies(500)
    with pytest.raises(ValueError, match=message):
        frequency().fit(X.assign(**{YEARS: changed(X[YEARS], 7, years)}), changed(claims, 7, count))


def test_gamma_refuses_a_zero():
    X, _, cost = policies(500)
    with pytest.raises(ValueError, match=r"target 'cost' is 0 in row 7.*loss='tweedie'"):
        frequency(loss="gamma").fit(X, changed(cost + 1, 7, 0))


def test_rows_with_neither_exposure_nor_claims_are_left_out():
    X, claims, _ = policies(3000)
    idle = X[:200].assign(age=99, **{YEARS: 0.0})
    model = frequency().fit(pd.concat([idle, X]), np.r_[np.zeros(200), claims])
    assert_allclose(model.predict(X), frequency().fit(X, claims).predict(X))
    assert not model.predict(idle).any()


def test_a_survival_target_points_to_the_worked_page():
    y = np.array([(True, 3.0), (False, 5.0)] * 10, dtype=[("event", bool), ("time", float)])
    with pytest.raises(ValueError, match=r"Time to an event.*rates\.md"):
        LogisticModelTree().fit(np.arange(20.0)[:, None], y)

"""With coef_signs, no row's score moves the wrong way, whatever the rest of the row holds."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import held_out_loss, target_for
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.base import clone, is_classifier
from sklearn.isotonic import IsotonicRegression

from lrtc import LinearModelTree, LogisticModelTree, ObliqueLinearTree, ObliqueLogisticTree
from lrtc._refit import programme
from lrtc._refit.programme import minimise_quadratic

pytestmark = pytest.mark.filterwarnings("ignore:.*(never|unseen|blank|missing).*:UserWarning")

MODEL_TREES = [LogisticModelTree, LinearModelTree]
GRADES = ["poor", "fair", "good", "best"]
SIGNS = {"age": 1, "debt": -1, "grade": 1, "owner": -1}


def table(model, n_rows=1500, seed=0):
    """The truth breaks every sign somewhere, and has regimes on either side of age 0."""
    rng = np.random.default_rng(seed)
    age, income, debt = rng.normal(size=(3, n_rows))
    income += age
    grade, region, owner = rng.integers(4, size=n_rows), rng.integers(3, size=n_rows), age > 0.7
    region = np.where(rng.random(n_rows) < 0.5, age > 0, region)
    signal = np.where(age > 0, 1.5 + 2 * income - debt, -1.5 - income + 0.5 * debt) + np.sin(
        3 * age
    )
    signal += np.array([-1, 0.7, 0, 1])[grade] * (1 + (debt > 0)) - 1.5 * region + 0.5 * owner
    debt[rng.random(n_rows) < 0.1], debt[rng.random(n_rows) < 0.05] = np.nan, -999
    grade[rng.random(n_rows) < 0.05] = -1
    X = pd.DataFrame(
        {
            "age": age,
            "income": income,
            "debt": debt,
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "region": np.array(["north", "south", "east"])[region],
            "owner": np.where(owner, "yes", "no"),
        }
    )
    return X, target_for(model, signal, seed)


def strangers(X, n_rows=150):
    """Values that never came together, far ones, gaps and unseen levels."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({name: X[name].to_numpy()[rng.integers(len(X), size=n_rows)] for name in X})
    for name in "age", "income", "debt":
        rows[name] *= rng.choice([1, 1, 1, 3, 1000, np.nan], n_rows)
    for name in "grade", "region", "owner":
        rows[name] = rows[name].astype(object).mask(rng.random(n_rows) < 0.2, "other")
    return rows


def score(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def worst_step(model, rows, name, sign):
    """Along a grid that holds both sides of every threshold."""
    grid = {"grade": GRADES, "owner": ["no", "yes"]}.get(name)
    if grid is None:
        cuts = model.tree_.threshold[np.isfinite(model.tree_.threshold)]
        grid = np.unique([*np.linspace(-4, 4, 33), -900, 1e4, *cuts, *np.nextafter(cuts, np.inf)])
        grid = grid[grid > -999]
    swept = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
    return (sign * np.diff(score(model, swept).reshape(len(rows), -1))).min()


def assert_monotone(model, X, signs=SIGNS, rounding=1e-12):
    rows = strangers(X)
    worst = {name: worst_step(model, rows, name, sign) for name, sign in signs.items()}
    assert min(worst.values()) > -rounding, worst
    again = pickle.loads(pickle.dumps(model))  # which checks that the changes add up
    np.testing.assert_array_equal(score(again, rows), score(model, rows))


MODES = [
    {},
    {"clip": False},
    {"binned": True},
    {"n_hinges": 2},
    {"max_coefficients": 40},
    {"alpha": 1.0, "prune": None, "max_depth": 3},
    {"alpha": 1.0, "prune": None, "max_depth": 2, "clip": False, "leaf_model": "independent"},
    {"leaf_model": "constant", "prune": None, "max_depth": 4},
]


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("params", MODES, ids=str)
def test_imposed_splits_on_signed_features_are_monotone(make, params):
    model = make(coef_signs=SIGNS, segments=[("age", 0), ("grade", ["poor", "fair"])], **params)
    X, y = table(model)
    assert_monotone(model.fit(X, y), X)
    assert model.get_n_coefficients() <= params.get("max_coefficients", np.inf)
    free = clone(model).set_params(coef_signs=None).fit(X, y)
    assert worst_step(free, strangers(X), "age", 1) < -0.1


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(MODEL_TREES),
    st.sampled_from(MODES),
    st.dictionaries(st.sampled_from([*SIGNS, "income"]), st.sampled_from([-1, 1]), min_size=1),
    st.integers(0, 1000),
)
def test_any_signs_hold_in_any_fit_and_refit(make, params, signs, seed):
    model = make(coef_signs=signs, **params)
    X, y = table(model, 700, seed)
    assert_monotone(model.fit(X, y), X, signs)
    X, y = table(model, 400, seed + 1)
    assert_monotone(model.refit(X, y[::-1], parts=["equations", "intercepts"][seed % 2]), X, signs)


@pytest.mark.parametrize("make", MODEL_TREES)
def test_a_split_that_doubles_back_on_the_order(make):
    model = make(coef_signs=SIGNS, segments=[("grade", ["poor", "good"]), ("age", 0)], max_depth=2)
    X, y = table(model)
    assert_monotone(model.fit(X, y), X, rounding=1e-7)


@pytest.mark.parametrize("make", [ObliqueLogisticTree, ObliqueLinearTree])
def test_planes_leave_signed_features_to_the_leaves(make):
    model = make(coef_signs=SIGNS, leaf_model="pooled")
    X, y = table(model)
    assert model.fit(X, y).get_n_leaves() > 1
    assert_monotone(model, X)
    with pytest.raises(ValueError, match="out of the planes"):
        make(coef_signs=SIGNS).fit(X, y)


@pytest.mark.parametrize("make", MODEL_TREES)
def test_a_monotone_interaction_of_signed_features_is_kept(make):
    X = np.random.default_rng(0).random((8000, 3))
    y = target_for(make(), 6 * (X[:, 0] > 0.5) * X[:, 1] + X[:, 0] - 2)
    signed, additive, free = (
        held_out_loss(make(**params).fit(X[:4000], y[:4000]), X[4000:], y[4000:])
        for params in ({"coef_signs": [1, 1, 0]}, {"max_depth": 0}, {})
    )
    assert signed < min(1.02 * free, 0.97 * additive)


def test_splits_that_the_signs_would_undo_give_way_to_others():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    signal = np.where(X[:, 0] > 0, 3, -3) * X[:, 1] + 2 * np.abs(X[:, 2])
    model = LinearModelTree(coef_signs={0: 1}, n_hinges=0, max_depth=1, split_features=[0, 2])
    assert model.fit(X, target_for(model, signal)).tree_.feature[0] == 2


def test_constant_leaves_are_the_isotonic_regression():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=20_000).astype(float)
    y = np.array([0, 2, 1, 1.5, 4, 3, 2.5, 6])[x.astype(int)] + rng.normal(size=len(x))
    model = LinearModelTree(leaf_model="constant", prune=None, coef_signs=[1]).fit(x[:, None], y)
    expected = IsotonicRegression().fit(x, y).predict(np.arange(8))
    np.testing.assert_allclose(model.predict(np.arange(8)[:, None]), expected, atol=0.005)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_levels_are_pooled_where_they_break_the_order(library):
    codes = np.repeat(np.arange(4), [4000, 2000, 6000, 4000])
    y = np.concatenate(
        [
            np.arange(n) < n * rate
            for n, rate in [(4000, 0.1), (2000, 0.5), (6000, 0.3), (4000, 0.6)]
        ]
    )
    order = np.random.default_rng(0).permutation(len(y))
    cells = np.array(GRADES)[codes[order]]
    X = pd.DataFrame({"grade": pd.Categorical(cells, GRADES, ordered=True)})
    if library == "polars":
        X = pl.DataFrame({"grade": pl.Series(cells.tolist(), dtype=pl.Enum(GRADES))})
    # Selection may let levels with near rates share one, and the rates here are those of each.
    model = LogisticModelTree(coef_signs={"grade": 1}, max_depth=0, select_terms=False)
    model.fit(X, y[order])
    rates = model.predict_proba(pd.DataFrame({"grade": GRADES}))[:, 1]
    np.testing.assert_allclose(rates, [0.1, 0.35, 0.35, 0.6], atol=0.004)


@pytest.mark.parametrize(("ordered", "effect"), [(False, 2), (True, 0)])
def test_two_levels_go_by_their_declared_or_sorted_order(ordered, effect):
    flags = np.random.default_rng(0).random(500) < 0.3
    X = pd.DataFrame({"a": pd.Categorical(np.where(flags, "yes", "no"), ["yes", "no"], ordered)})
    model = LinearModelTree(coef_signs={"a": 1}, max_depth=0)
    model.fit(X, target_for(model, 2 * flags))
    no, yes = model.predict(pd.DataFrame({"a": ["no", "yes"]}))
    assert yes - no == pytest.approx(effect, rel=0.1)


def test_a_wide_sparse_table():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 400), density=0.02, format="lil", random_state=rng)
    X[:, :2] = rng.normal(size=(2000, 2))
    X, first = X.tocsr(), X[:, :2].toarray()
    model = LinearModelTree(coef_signs={0: 1}, segments=[(0, 0.0)], max_depth=1)
    model.fit(X, target_for(model, np.where(first[:, 0] > 0, 1 + first[:, 1], -first[:, 1])))
    rows = X[:300].toarray()
    left, right = (
        model.predict(np.column_stack([np.full(300, x), rows[:, 1:]])) for x in (0, 1e-12)
    )
    assert (right >= left).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_programme_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(12, 6)), rng.normal(size=(9, 6))
    hessian, gradient, slack = root.T @ root, 10 * rng.normal(size=6), rng.random(9) - rows[:, 0]
    found = minimise_quadratic(sparse.csc_array(hessian), gradient, sparse.csr_array(rows), slack)
    expected = optimize.minimize(
        lambda x: x @ hessian @ x / 2 + gradient @ x,
        np.eye(6)[0],
        constraints={"type": "ineq", "fun": lambda x: rows @ x + slack},
        tol=1e-12,
    )
    np.testing.assert_allclose(found, expected.x, atol=1e-5)


@pytest.mark.parametrize(("depth", "leaf_model"), [(6, "constant"), (2, "independent")])
def test_a_tree_with_too_many_borders_is_grown_smaller(monkeypatch, depth, leaf_model):
    model = LinearModelTree(
        leaf_model=leaf_model, prune=None, max_depth=depth, coef_signs={"age": 1, "income": 1}
    )
    X, y = table(model)
    n_borders = np.isin(model.fit(X, y).tree_.feature, [0, 1]).sum()
    monkeypatch.setattr("lrtc._config.method.MOST_CONDITIONS", 30 if depth > 2 else 1)
    assert np.isin(model.fit(X, y).tree_.feature, [0, 1]).sum() < n_borders
    assert_monotone(model, X, model.coef_signs)
    monkeypatch.setattr("lrtc._config.method.MOST_CONDITIONS", 0)
    with pytest.raises(ValueError, match="conditions on the jumps"):
        model.set_params(segments=[("age", 0)]).fit(X, y)


def late_payers(model, at_90):
    rng = np.random.default_rng(0)
    days = np.where(rng.random(4000) < 0.04, 90, rng.poisson(2, 4000))
    y = target_for(model, np.where(days == 90, at_90, 0.5 * days.clip(0, 6) - 2))
    return pd.DataFrame({"days": days}), y


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_far_value_that_agrees_with_the_sign_stays_in_the_order(make, binned):
    X, y = late_payers(make(), 1.2)
    assert make().fit(X, y).special_values_
    model = make(coef_signs={"days": 1}, binned=binned).fit(X, y)
    scores = score(model, pd.DataFrame({"days": np.arange(100)}))
    assert np.diff(scores).min() >= 0
    assert not model.special_values_


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_far_value_that_refutes_the_sign_is_a_code(make):
    X, y = late_payers(make(), -2.0)
    with pytest.warns(UserWarning, match="coef_signs: 90"):
        model = make(coef_signs={"days": 1}).fit(X, y)
    assert np.diff(score(model, pd.DataFrame({"days": [5, 90]})))[0] < -1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.set_params(special_values={"days": [90]}).fit(X, y)


def test_a_code_is_found_in_a_count_that_is_mostly_zero():
    rng = np.random.default_rng(0)
    late = rng.choice([0, 1, 3, 5, 60], 8000, p=[0.9, 0.02, 0.02, 0.02, 0.04])
    y = target_for(LogisticModelTree(), np.where(late == 60, -2.2, 0.8 * late - 3))
    with pytest.warns(UserWarning, match="coef_signs: 60"):
        model = LogisticModelTree(coef_signs=[1]).fit(late[:, None], y)
    assert model.predict_proba([[5]])[0, 1] > 0.6


def test_a_tree_is_not_grown_smaller_than_its_segments(monkeypatch):
    cuts = np.linspace(-1.5, 1.5, 17).tolist()
    model = LinearModelTree(coef_signs={"age": 1}, segments=[("age", cuts)], min_samples_leaf=5)
    monkeypatch.setattr("lrtc._config.method.MOST_CONDITIONS", 0)
    with pytest.raises(ValueError, match="conditions on the jumps"):
        model.fit(*table(model))


@pytest.mark.parametrize("seed", range(30))
def test_a_very_skewed_feature_with_large_counts(seed):
    rng = np.random.default_rng(seed)
    log_size, b, c = rng.normal(size=(3, 600))
    X = pd.DataFrame({"size": np.exp(5 * log_size), "b": b, "c": c})
    model = MODEL_TREES[seed % 3 > 0](coef_signs={"size": 1})
    y = target_for(model, np.sin(5 * log_size) + b * (log_size > 0) + c, seed)
    model.fit(X, y, sample_weight=rng.integers(1, 5000, 600))
    grid = np.sort(X["size"])[::4]
    swept = X.loc[X.index[:10].repeat(len(grid))].assign(size=np.tile(grid, 10))
    assert np.diff(score(model, swept).reshape(10, -1)).min() > -1e-9


def test_ties_of_any_scale_may_repeat():
    rows = sparse.csr_array([[1e6, 2e6, 0], [1e6, 2e6, 0], [0, 0, 1e-3], [0, 0, 0]])
    x = programme.least_norm_solution(rows, np.array([5e6, 5e6, 1e-3, 0]))
    np.testing.assert_allclose(x, [-1, -2, -1])


def test_the_work_for_a_grid_of_segments_grows_about_as_its_leaves(monkeypatch):
    """Work is counted in the entries of the factors, which no other load on the machine alters."""
    sizes, factorised = [], programme.factorised

    def counted(*arguments):
        factor = factorised(*arguments)
        sizes.append(factor.nnz)
        return factor

    monkeypatch.setattr(programme, "factorised", counted)
    X = np.random.default_rng(0).random((40_000, 4))
    signal = 2 * X[:, 0] - 2 * X[:, 1] + X[:, 2] + np.sin(6 * X[:, 3]) * X[:, 0] - 1
    y, per_leaf = target_for(LogisticModelTree(), signal), []
    for n_bands in 10, 20:
        cuts = list(np.arange(1, n_bands) / n_bands)
        model = LogisticModelTree(
            segments=[(0, cuts), (1, cuts)], coef_signs={0: 1, 1: -1}, split_features=[]
        )
        sizes.clear()
        model.set_params(max_depth=20).fit(X, y)
        per_leaf.append(max(sizes, default=0) / model.get_n_leaves())
        assert len(sizes) < 100
    assert per_leaf[1] <= 2 * per_leaf[0]


def test_a_refit_converges_under_signs_on_many_correlated_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 300)) + rng.normal(size=(3000, 1))
    signal = X @ rng.normal(size=300) / 10
    model = LogisticModelTree(alpha=1.0, max_depth=0, coef_signs=dict.fromkeys(range(30), 1))
    new = model.fit(X, target_for(model, signal)).refit(X, target_for(model, -signal, 1))
    assert new.tree_.converged.all()
    assert new.n_iter_ < 20
    assert new.tree_.leaves.coef[0, 0, :30].min() == 0

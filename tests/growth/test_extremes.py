"""Long tails, trends, far codes and rare levels, where a few rows could decide too much."""

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss, recipe, target_for
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge

import lrtc
from lrtc import LinearModelTree, LogisticModelTree, ObliqueLogisticTree

MODEL_TREES = [LogisticModelTree, LinearModelTree]


def amounts(seed, risk, n_rows=10_000):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(np.log(100), 1, n_rows), rng.normal(size=n_rows)])
    return X, (rng.random(n_rows) < expit(risk(X[:, 0]) + X[:, 1] / 2)).astype(int)


def losses_by_clip(risk, n_rows, n_hinges="auto"):
    losses, at_600 = [], []
    for seed in range(10):
        X, y = amounts(seed, risk)
        models = [
            LogisticModelTree(clip=clip, max_depth=0, n_hinges=n_hinges) for clip in (True, False)
        ]
        models = [model.fit(X[:n_rows], y[:n_rows]) for model in models]
        losses.append([held_out_loss(model, X[n_rows:], y[n_rows:]) for model in models])
        at_600.append(models[0].predict_proba([[600, 0]])[0, 1])
    return (*np.mean(losses, axis=0), np.mean(at_600))


@pytest.mark.parametrize("n_rows", [300, 1000])
def test_a_straight_risk_goes_on_through_a_long_tail(n_rows):
    ours, unclipped, at_600 = losses_by_clip(lambda x: -2 + 0.0074 * x, n_rows)
    assert ours < 1.01 * unclipped
    assert at_600 == pytest.approx(0.92, abs=0.04)


def test_a_risk_that_levels_off_keeps_its_cap():
    ours, unclipped, _ = losses_by_clip(lambda x: -2 + 0.008 * np.minimum(x, 300), 1000, 0)
    assert ours < 0.98 * unclipped


@pytest.mark.parametrize("n_rows", [100, 2000])
@pytest.mark.parametrize("kind", ["trend", "lognormal"])
def test_a_regressor_follows_a_straight_line_past_its_range(kind, n_rows):
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = np.arange(3 * n_rows)[:, None] * 10 / n_rows
        X = X if kind == "trend" else rng.lognormal(0, 1.5, (20_000, 3))
        y = X.sum(axis=1) + rng.normal(size=len(X))
        models = [model.fit(X[:n_rows], y[:n_rows]) for model in (LinearModelTree(), Ridge())]
        errors.append([held_out_loss(model, X[n_rows:], y[n_rows:]) ** 0.5 for model in models])
    ours, ridge = np.mean(errors, axis=0)
    assert ours < 1.1 * ridge


def test_a_piece_of_a_curve_is_not_followed_to_a_typing_error():
    rng = np.random.default_rng(0)
    X = rng.uniform(4, 9, (5000, 1)) + 0.05 * rng.normal(size=(5000, 3))
    y = X.prod(axis=1) + rng.normal(size=5000)
    clipped, free = (LinearModelTree(clip=c).fit(X, y).predict([[8, 59, 8]]) for c in (True, False))
    assert 512 < clipped < 800 < 2000 < free


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("codes", [[99999999], [-999], [-998, -999, 1e8]], ids=str)
@pytest.mark.parametrize("n_rows", [2000, 12_000])
@pytest.mark.filterwarnings("ignore:.*taken for codes")
def test_a_far_code_gets_a_term_of_its_own(make, codes, n_rows):
    rng = np.random.default_rng(0)
    income, unknown = rng.gamma(4, 30, n_rows).round(), rng.random(n_rows) < 0.15
    y = target_for(make(), np.where(unknown, 1, 1 - income / 60))
    X = pd.DataFrame({"income": np.where(unknown, rng.choice(codes, n_rows), income)})
    model = make(coef_signs={"income": -1}, max_depth=0, clip=False).fit(X, y)
    assert model.special_values_ == {"income": sorted(codes)}
    assert model.tree_.leaves.coef[0, 0, 0] == pytest.approx(-1 / 60, rel=0.15)
    score = model.decision_function if make is LogisticModelTree else model.predict
    assert score(pd.DataFrame({"income": codes})) == pytest.approx(1, abs=0.45)
    assert f"[income = {codes[0]}]" in lrtc.export_text(model, precision=None).replace(",", "")


def test_a_code_that_the_sample_misses_is_found():
    X = np.random.default_rng(0).normal(size=(60_000, 1))
    X[[1, 2, 3, 4]] = 9999
    assert LinearModelTree(max_depth=0).fit(X, X[:, 0] > 0).special_values_ == {"x0": [9999]}


def test_a_code_of_zero_scores_the_same_in_a_sparse_table():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 300)) < 0.01) * 1.0
    X[:, 0] = np.where(rng.random(2000) < 0.3, 0, rng.normal(1000, 1, 2000))
    model = LinearModelTree(max_depth=0).fit(X, np.where(X[:, 0] > 0, X[:, 0] - 1000, 3))
    assert model.special_values_ == {"x0": [0]}
    np.testing.assert_allclose(model.predict(sparse.csr_array(X)), model.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    "values",
    [[0, 1], [1, 10, 100, 1000], [0] * 500 + list(range(1000, 9000, 10)), np.arange(30) ** 3],
    ids=["flag", "doses", "often zero", "cubes"],
)
def test_ordinary_values_are_no_codes(values):
    X = np.random.default_rng(0).choice(values, (2000, 1))
    assert LinearModelTree(max_depth=0).fit(X, np.arange(2000) % 7).special_values_ == {}


def test_recipe_mode_finds_no_codes():
    X = np.r_[np.arange(100), [-999] * 20][:, None]
    assert recipe().fit(X, np.arange(120) % 2).special_values_ == {}


@pytest.mark.parametrize("as_flag", [False, True])
@pytest.mark.parametrize("flip", [0, 1])
def test_one_odd_row_cannot_give_a_rare_level_a_huge_effect(as_flag, flip):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"gain": rng.uniform(-6, 6, 8000), "school": rng.choice(list("abcd"), 8000)})
    y = target_for(LogisticModelTree(), 2 * X["gain"] - 5)
    X.loc[:41, "school"], X.loc[:41, "gain"], X.loc[0, "gain"], y[:42] = "none", -3, 6, 0
    X = pd.get_dummies(X) if as_flag else X
    model = LogisticModelTree(max_depth=0).fit(X, y ^ flip)
    assert np.abs(model.tree_.leaves.coef[0, 0, -1]) < 3


def test_a_rare_level_that_holds_the_rare_class_keeps_its_effect():
    X = np.column_stack([np.arange(50_000) < 42, np.random.default_rng(0).normal(size=50_000)])
    y = target_for(LogisticModelTree(), X[:, 1] - 7) | (X[:, 0] > 0)
    assert LogisticModelTree().fit(X, y).predict_proba([[1, 0]])[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_17_rows_cannot_prune_a_split_that_pays_its_charge(seed):
    X, y = lrtc.datasets.load_watermelon()
    assert ObliqueLogisticTree(random_state=seed).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize("seed", range(8))
def test_a_missing_number_follows_the_heavier_child_of_the_final_tree(seed):
    X = np.random.default_rng(seed).normal(size=(9000, 3))
    signal = np.where(X[:, 0] > 0, 3, -3) * X[:, 1] * (np.sign(X[:, 2]) + 0.3) - 2
    tree = LogisticModelTree().fit(X, target_for(LogisticModelTree(), signal, seed)).tree_
    inner = np.flatnonzero(tree.n_children)
    taken = tree.first_child[inner] + tree.fallback[inner]
    other = tree.first_child[inner] + 1 - tree.fallback[inner]
    assert len(inner)
    assert (tree.weight[taken] >= tree.weight[other]).all()


def test_feature_names_can_be_taken_off_a_copy_as_shap_does():
    X = pd.DataFrame({"a": np.arange(50.0), "b": np.arange(50) % 7})
    model = LinearModelTree().fit(X, X["a"])
    expected, model.feature_names_in_ = model.predict(X), None
    assert not hasattr(model, "feature_names_in_")
    assert (model.predict(X.to_numpy()) == expected).all()


@pytest.mark.parametrize("make", MODEL_TREES)
def test_one_strong_level_among_many_keeps_its_effect(make):
    effects = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.integers(50, size=5000), rng.normal(size=5000)])
        y = target_for(make(), X[:, 1] - 2 + 2 * (X[:, 0] == 3), seed)
        coef = make(categorical_features=[0], max_depth=0).fit(X, y).tree_.leaves.coef[0, 0, 1:]
        effects.append((coef[3] - np.median(coef), np.delete(coef, 3).std()))
    strong, others = np.mean(effects, axis=0)
    assert strong == pytest.approx(2, abs=0.3)
    assert others < 0.1


def test_held_out_rows_see_the_risks_of_a_very_rare_class():
    X = np.random.default_rng(0).normal(size=(500_000, 3))
    y = target_for(LogisticModelTree(), -11 + np.where(X[:, 0] > 0, 1.2, -1.2) * X[:, 1:].sum(1))
    loss = LogisticModelTree(prune="cv").fit(X, y).cv_results_["held_out_loss"]
    # With a floor of 0.001 on both classes, an event could cost at most 6.9.
    assert loss[0] + np.log(1.001) > 8.5 * y.mean()


def test_a_segment_with_a_sliver_of_a_feature_does_not_extrapolate_its_noise():
    worst = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.arange(600) < 12, rng.normal(size=(600, 3))])
        X[:12, 1:] *= 0.01
        y = X[:, 1] + rng.normal(size=600) * np.where(X[:, 0], 4, 1)
        model = LinearModelTree(segments=[0], max_depth=1).fit(X, y)
        worst.append(np.abs(model.predict([[1, 1, 1, 1], [1, -1, 1, -1]])).max())
    assert max(worst) < 25

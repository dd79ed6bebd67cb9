"""Shapley values against their definition, worked out with the public ``decision_function``."""

import itertools
import math
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import reading_cases
import scorecard_cases
from conftest import ESTIMATORS, numeric_data
from scipy import sparse
from shipping_cases import fitted, hard_rows, random_model

import lrtc
from lrtc._explain import shapley, summands


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def brute_force(model, rows, background, players=None):
    """Scores every mix of each row with each background row. Other columns must agree."""
    names = getattr(rows, "columns", None)
    rows, background = np.asarray(rows), np.asarray(background)
    players = list(range(rows.shape[1]) if players is None else players)
    members = np.zeros((2 ** len(players), rows.shape[1]), dtype=bool)
    members[:, players] = list(itertools.product([False, True], repeat=len(players)))
    mixes = np.where(members[:, None, None], rows[:, None], background).reshape(-1, rows.shape[1])
    found = scores(model, mixes if names is None else pd.DataFrame(mixes, columns=names))
    worth = found.reshape(len(members), len(rows), len(background), -1).mean(axis=2)
    values = np.zeros((*rows.shape, worth.shape[2]))
    chance = np.array([1 / math.comb(len(players) - 1, n) for n in range(len(players))])
    for place, player in enumerate(players):
        without = np.flatnonzero(~members[:, player])
        gain = worth[without + 2 ** (len(players) - 1 - place)] - worth[without]
        values[:, player] = np.tensordot(chance[members[without].sum(axis=1)], gain, 1)
    return (values if found.ndim > 1 else values[:, :, 0]) / len(players)


def assert_exact(model, rows, background, players=None):
    baseline, values = model.contributions(rows, background=background)
    expected = brute_force(model, rows, background, players)
    np.testing.assert_allclose(baseline, scores(model, background).mean(axis=0), 1e-12, 1e-12)
    np.testing.assert_allclose(values, expected, 0, 1e-11 * max(np.abs(expected).max(), 1))


def some_hard_rows(model, X, seed, *counts):
    """Each cell comes from any row, so a row has several gaps, unseen levels or values on a cut."""
    rng, hard = np.random.default_rng(seed), hard_rows(model, X).astype(object)
    hard = hard[~hard.isin([1e12, -1e12]).any(axis=1)].iloc[len(X) - 30 :]
    return [hard.apply(lambda x, n=n: rng.choice(x.to_numpy(), n)).astype(object) for n in counts]


@pytest.mark.parametrize("seed", range(20))
def test_random_models_match_brute_force(seed):
    model, X = random_model(seed)
    assert_exact(model, *some_hard_rows(model, X, seed, 5, 6))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("make", [lrtc.LogisticModelTree, lrtc.LinearModelTree])
def test_curves_special_codes_and_far_values(make, n_classes):
    X, _ = numeric_data(make(), 3000)
    X[::9, 2], X[1::9, 2] = -999, np.nan
    signal = np.where(X[:, 0] > 0, 3, -2) * X[:, 1] + 3 * np.abs(X[:, 3]) + 3 * (X[:, 2] == -999)
    y = signal if make is lrtc.LinearModelTree else np.digitize(signal, [2, 4][: n_classes - 1])
    model = make().fit(X, y)
    terms = model.tree_.leaves.terms
    assert model.get_n_leaves() > 1
    assert len(terms.special)
    assert terms.n_slopes > 4
    X[2, 0], X[3, 1], X[4, 3], X[5, 1], X[205, 3] = np.nan, 1e12, -1e300, np.nan, np.nan
    assert_exact(model, X[:120], X[195:215])


def test_a_far_value_costs_the_leaves_that_ignore_it_no_digits():
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = lrtc.LinearModelTree(clip=False).fit(X, np.where(X[:, 0] > 0, 5, X[:, 0] + X[:, 1]))
    assert_exact(model, np.array([[1e9, 1.0], [-1, 1]]), X[:9])


@pytest.mark.parametrize("name", ["class weights", "independent", "cut numbers"])
def test_bins_and_levels(name):
    model, X, _ = scorecard_cases.fitted(name)
    rows = scorecard_cases.corner_rows(lrtc.scorecard(model), X, 30)
    assert_exact(model, rows[:20], rows[20:])


def test_rows_that_stop_at_a_multiway_node():
    model, X = fitted(lrtc.MultiwayLogisticTree, 3)
    rows, background = some_hard_rows(model, X, 0, 20, 5)
    assert model.tree_.n_children[model.apply(rows)].any()
    assert_exact(model, rows, background)


def test_a_path_of_more_features_than_a_word_has_bits():
    X = np.vstack([np.eye(80), np.zeros((30, 80))])
    model = lrtc.MultiwayLogisticTree(criterion="gini").fit(X, X.any(axis=1))
    assert model.get_depth() > 70
    players = model.tree_.feature[model.tree_.feature >= 0][[0, 30, 62, 63, 64, 65, 70]]
    rows = np.zeros((40, 80))
    rows[:, players] = np.random.default_rng(0).random((40, len(players))) < 0.25
    assert_exact(model, rows[:20], rows[20:], players)


def test_little_memory_changes_nothing(monkeypatch):
    model, X = fitted(lrtc.LogisticModelTree, 3)
    expected = model.contributions(X, X[:21]).values
    monkeypatch.setattr(summands, "BACKGROUND_ROOM", 1)
    monkeypatch.setattr(shapley, "BACKGROUND_ROOM", 1)
    monkeypatch.setattr(summands, "_WEIGHTS_ROOM", 1)
    np.testing.assert_allclose(model.contributions(X, X[:21]).values, expected, atol=1e-12)


def test_a_large_background_is_the_mean_of_its_parts_on_any_threads():
    model = lrtc.LogisticModelTree(prune=None, max_depth=5, n_jobs=1)
    X, y = numeric_data(model, 20_000)
    whole = model.fit(X[:2000], y[:2000]).contributions(X, X)
    halves = [model.contributions(X, half).values for half in np.split(X, 2)]
    np.testing.assert_allclose(whole.values, np.mean(halves, axis=0), atol=1e-10)
    np.testing.assert_allclose(whole.baseline + whole.values.sum(1), scores(model, X), atol=1e-10)
    threaded = model.set_params(n_jobs=3).contributions(X, X)
    np.testing.assert_array_equal(threaded.values, whole.values)


def test_one_leaf(estimator):
    X, y = numeric_data(estimator, 60)
    model = estimator.set_params(min_samples_split=1000).fit(X, y)
    assert_exact(model, X[:3], X[3:8])


def test_the_target_turns_the_signs():
    model, X = fitted(lrtc.LogisticModelTree)
    usual = model.contributions(X, X[:5])
    turned = model.contributions(X, X[:5], target=model.classes_[0])
    assert turned.baseline == -usual.baseline
    np.testing.assert_array_equal(turned.values, -usual.values)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (lrtc.LogisticModelTree(prune=None, max_depth=2), 2),
        (lrtc.LogisticModelTree(prune=None, max_depth=2), 3),
        (lrtc.ObliqueLogisticTree(prune=None, max_depth=2, max_features=2), 2),
    ],
)
def test_wide_sparse_rows_give_sparse_values(model, n_classes):
    X, y = numeric_data(model, 300, n_classes=n_classes)
    X = np.hstack([X * (np.abs(X) > 0.4), sparse.random(300, 296, 0.02, random_state=0).toarray()])
    model.fit(sparse.csr_array(X), y)
    X[:, 6:] = 0
    for background in (sparse.csr_array(X[6:10]), X[6:10]):
        _, values = model.contributions(sparse.csr_array(X[:6]), background)
        each = values if n_classes > 2 else [values]
        assert all(one.format == "csr" and one.nnz <= 36 for one in each)
        found = np.stack([one.toarray() for one in each], axis=2).squeeze()
        np.testing.assert_allclose(found, brute_force(model, X[:6], X[6:10], range(6)), atol=1e-10)


def test_planes_of_many_features_are_refused_unless_each_has_one():
    X = np.random.default_rng(0).normal(size=(600, 30))
    model = lrtc.ObliqueLinearTree(prune=None, max_depth=6).fit(X, X.sum(axis=1))
    with pytest.raises(ValueError, match="at most 16, and this one uses 30"):
        model.contributions(X, X)
    model.set_params(max_features=1).fit(X, X.sum(axis=1))
    assert np.count_nonzero(model.feature_importances_) > 16
    players = np.argsort(-model.feature_importances_)[:7]
    rows = np.tile(X[0], (10, 1))
    rows[:, players] = X[:10, players]
    assert_exact(model, rows[:5], rows[5:], players)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_file_of_format_version_1(make):
    model = lrtc.load(Path(__file__).parents[1] / "stored" / "version-1" / f"{make.__name__}.json")
    rng, encoding = np.random.default_rng(0), model.encoding_
    columns = [
        rng.choice(np.array(x, object), 7) if x else rng.normal(size=7) for x in encoding.levels
    ]
    X = pd.DataFrame(dict(zip(encoding.columns, columns, strict=True))).astype(object)
    assert_exact(model, X[:3], X[3:])


@pytest.mark.parametrize(
    ("background", "message"),
    [
        (np.zeros((0, 4)), "background.*0 sample"),
        (np.zeros((2, 3)), "background.*3 features"),
        (np.full((2, 4), np.inf), "background.*infinity"),
        (100, "background must be a table"),
    ],
)
def test_a_bad_background_is_named(background, message):
    X, y = numeric_data(lrtc.LinearModelTree(), 50)
    model = lrtc.LinearModelTree().fit(X, y)
    with pytest.raises((TypeError, ValueError), match=message):
        model.contributions(X, background)
    with pytest.raises(ValueError, match=r"^Column 'x0' contains infinity"):
        model.contributions(np.full((1, 4), np.inf), X)


@pytest.mark.filterwarnings("ignore:::shap")
def test_the_manual_hands_the_values_to_shap(monkeypatch):
    """The manual's other blocks must run without shap, so this one has a fence of its own."""
    pytest.importorskip("shap")
    page = (Path(__file__).parents[2] / "docs" / "reading.md").read_text(encoding="utf-8")
    X, y = numeric_data(lrtc.LogisticModelTree())
    baseline, values = lrtc.LogisticModelTree().fit(X, y).contributions(X[:20], X)
    rows = pd.DataFrame(X[:20]).add_prefix("x")
    names = {"np": np, "baseline": baseline, "values": values, "X_test": rows}
    plt.switch_backend("agg")
    drawn = []
    monkeypatch.setattr(plt, "show", lambda: drawn.append(plt.gcf().axes[0].has_data()))
    try:
        exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
        assert drawn == [True, True]
    finally:
        plt.close("all")


@pytest.mark.filterwarnings("ignore:::shap")
def test_the_benchmark_runs(tmp_path):
    pytest.importorskip("shap")
    pytest.importorskip("pebble")
    from benchmarks.cli import main

    pd.DataFrame({"target": [0]}).to_parquet(tmp_path / "unread.parquet")
    main(["shapley", str(tmp_path), "--sets", "levels", "--scale", "0", "--out", str(tmp_path)])
    assert "time over a fit's, levels" in (tmp_path / "shapley.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", reading_cases.RANDOM)
def test_any_changes_match_brute_force(name):
    model, X, _ = reading_cases.fitted(name)
    assert_exact(model, *(reading_cases.awkward_rows(X, 6, seed) for seed in (0, 1)))

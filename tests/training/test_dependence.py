"""Rows that depend on each other are found, and rows that merely coincide are left alone."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import held_out_loss, target_for
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

import lrtc
from lrtc import LinearModelTree, LogisticModelTree
from lrtc._native.runtime import Cells
from lrtc._training.dataset import Probes

MODEL_TREES = [LogisticModelTree, LinearModelTree]


def is_independent(model):
    return model.folds_.kind == "shuffled" and model.folds_.redundancy < 1.05


def panel(model, n_people, seed, n_visits=5):
    """Each person has a level of their own, which a tree could learn from their date of birth."""
    rng = np.random.default_rng(seed)
    person = np.arange(n_people).repeat(rng.integers(1, 2 * n_visits, n_people))
    X = pd.DataFrame(
        {
            "age": (rng.integers(7000, 29000, n_people) / 365.25)[person],
            "sex": rng.choice(["f", "m"], n_people)[person],
            "height": rng.integers(150, 200, n_people)[person],
            "dose": rng.normal(size=len(person)),
        }
    )
    signal = (X["age"] - 50) / 20 + X["dose"] / 2 + 2.5 * rng.normal(size=n_people)[person]
    return X, target_for(model, signal, seed), person


def series(n_rows, seed):
    """Columns that wander, and a level that wanders unseen."""
    rng = np.random.default_rng(seed)
    *columns, unseen = lfilter([0.14], [1, -0.99], rng.normal(size=(4, n_rows)))
    return np.column_stack(columns), columns[0] + 1.5 * unseen


@pytest.mark.parametrize("n_rows", [20_000, 200_000])
def test_rows_that_coincide_keep_their_odds_ratio(n_rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(18, 80, n_rows), rng.random((n_rows, 2)) < [0.5, 0.25]])
    y = rng.random(n_rows) < expit(np.log(1000 / n_rows) - 2.2 + X @ [0.035, 0.2, 1])
    model, peer = LogisticModelTree().fit(X, y), LogisticRegression(max_iter=1000).fit(X, y)
    assert is_independent(model)
    effect = np.diff(model.decision_function([[50, 0, 0], [50, 0, 1]]))[0]
    assert np.exp(effect) == pytest.approx(np.exp(peer.coef_[0, 2]), 0.05)


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize("n_rows", [3000, 20_000])
def test_an_exact_rule_is_learnt_exactly(n_rows, related):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 7)) + related * rng.normal(size=(n_rows, 1)) > 0
    y = (X[:, 0] ^ X[:, 1]) & (X[:, 2] | X[:, 3]) | X[:, 4:].all(axis=1)
    assert LogisticModelTree().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("form", ["numbers", "indicators", "nested", "in runs"])
def test_a_price_list_is_learnt_exactly(form):
    rng = np.random.default_rng(0)
    product = rng.integers(100, size=20_000)
    if form == "in runs":
        product = rng.permutation(100)[np.sort(product)]
    X = pd.DataFrame({"kind": product // 10, "size": product if form == "nested" else product % 10})
    X = {"indicators": pd.get_dummies(X.astype(str)), "nested": X.astype(str)}.get(form, X)
    y = rng.uniform(0, 20, 100)[product]
    assert np.std(LinearModelTree(max_depth=None).fit(X, y).predict(X) - y) < 0.05


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_panel_is_fitted_as_if_its_groups_were_given(make, shuffled):
    losses = []
    for seed in range(4):
        X, y, person = panel(make(), 300, seed)
        order = np.random.default_rng(seed).permutation(len(y)) if shuffled else np.arange(len(y))
        found, told = make().fit(X.iloc[order], y[order]), make().fit(X, y, groups=person)
        naive = make(cv=KFold(5, shuffle=True, random_state=0)).fit(X, y)
        assert found.folds_.kind == ("key" if shuffled else "adjacent")
        assert "age" in found.folds_.key
        assert "dose" not in found.folds_.key
        assert (told.folds_.kind, naive.folds_.kind) == ("groups", "given")
        assert found.tree_.weight[0] == len(y)
        new = panel(make(), 2000, 100)[:2]
        losses.append([held_out_loss(model, *new) for model in (found, told, naive)])
    found, told, naive = np.mean(losses, axis=0)
    assert found < 1.03 * told < 0.95 * naive


@pytest.mark.parametrize("make", [lrtc.ObliqueLogisticTree, partial(LogisticModelTree, prune="cv")])
@pytest.mark.parametrize("shuffled", [False, True])
def test_folds_keep_the_people_of_a_panel_apart(make, shuffled):
    X, y, _ = panel(LogisticModelTree(), 300, 0, n_visits=8)
    order = np.random.default_rng(0).permutation(len(y)) if shuffled else np.arange(len(y))
    model, naive = make(), make(cv=KFold(5, shuffle=True, random_state=0))
    new = panel(LogisticModelTree(), 2000, 100)[:2]
    losses = [held_out_loss(each.fit(X.iloc[order], y[order]), *new) for each in (model, naive)]
    assert losses[0] < 0.95 * losses[1]


@pytest.mark.parametrize("make", MODEL_TREES)
def test_a_series_does_no_worse_than_one_leaf(make):
    losses = []
    for seed in range(4):
        X, signal = series(9000, seed)
        y = target_for(make(), signal, seed)
        naive = make(cv=KFold(5, shuffle=True, random_state=0))
        models = [model.fit(X[:5000], y[:5000]) for model in (make(), make(max_depth=0), naive)]
        assert models[0].folds_.kind == "adjacent"
        assert models[0].folds_.redundancy > 5
        losses.append([held_out_loss(model, X[5000:], y[5000:]) for model in models])
    ours, one_leaf, naive = np.mean(losses, axis=0)
    assert ours < min(1.03 * one_leaf, naive)


def test_forward_folds_discount_the_evidence_for_curves_too():
    X, signal = series(5000, 0)
    y = target_for(LogisticModelTree(), signal)
    own, forward = (LogisticModelTree(cv=cv).fit(X, y) for cv in (5, TimeSeriesSplit()))
    assert forward.folds_.kind == "given"
    assert forward.folds_.redundancy == own.folds_.redundancy > 5


def test_a_pattern_that_lasts_is_still_found_in_a_series():
    X, _ = series(9000, 0)
    y = target_for(LinearModelTree(), 4 * np.abs(X[:, 0]) + series(9000, 1)[1] / 4)
    line = LinearModelTree(max_depth=0, n_hinges=0).fit(X[:6000], y[:6000])
    for n_hinges in (0, "auto"):  # by a split, and by a curve
        model = LinearModelTree(n_hinges=n_hinges).fit(X[:6000], y[:6000])
        assert model.folds_.kind == "adjacent"
        ours, straight = (held_out_loss(m, X[6000:], y[6000:]) for m in (model, line))
        assert ours < 0.3 * straight


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("by", ["y", "x", "age", "region", ["region", "age"], ["y", "x"]], ids=str)
def test_a_sort_of_independent_rows_is_no_dependence(make, by):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "age": rng.integers(18, 80, 3000)})
    X = X.assign(region=rng.choice(list("abcde"), 3000), other=X["x"] + rng.normal(size=3000))
    X["y"] = target_for(make(), 2 * np.sin(2 * X["x"]) + np.abs(X["age"] - 50) / 10 - 1.5)
    X = X.sort_values(by, ascending=False)
    assert is_independent(make().fit(X.drop(columns="y"), X["y"]))


def test_a_sort_by_a_price_that_like_rows_share_is_no_order():
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(1500, 3))
    X = kinds[rng.integers(1500, size=6000)]
    y = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2)
    X += 0.05 * rng.normal(size=X.shape)
    by_price = np.argsort(y)
    assert LinearModelTree().fit(X[by_price], y[by_price]).folds_.kind != "adjacent"


def test_a_grid_or_a_curve_in_order_is_no_dependence():
    line = np.linspace(0, 6, 300)[:, None]
    grid = np.array(list(itertools.product(range(4), range(5), range(6), range(7))))
    for X in (line, np.hstack([line, line**3]), grid):
        assert is_independent(LinearModelTree().fit(X, np.sin(3 * X).sum(axis=1)))


def test_columns_that_follow_from_each_other_are_no_key():
    rng = np.random.default_rng(0)
    height, width = rng.integers(1, 30, (2, 3000))
    X = np.column_stack([height, width, height * width, height / width, rng.normal(size=3000)])
    y = np.sin(height / 4) * np.sqrt(width) + 0.1 * rng.normal(size=3000)
    assert is_independent(LinearModelTree().fit(X, y))


def states(n_states=50, n_years=24):
    """Each state has a level of its own, and a shock that fades over the years."""
    rng = np.random.default_rng(0)
    shocks = rng.normal(size=(2, n_states, n_years))
    income, shock = lfilter([0.45], [1, -0.9], shocks).reshape(2, -1)
    state, year = np.divmod(np.arange(n_states * n_years), n_years)
    names = rng.permutation([f"s{k}" for k in range(n_states)])
    X = pd.DataFrame({"state": names[state], "year": year, "income": income})
    return X, 5 * rng.normal(size=n_states)[state] + 2 * np.abs(income) + year / 10 + shock / 2


@pytest.mark.parametrize("holdout", ["random rows", "later years"])
@pytest.mark.parametrize("form", ["names", "long series", "numeric codes"])
def test_a_table_sorted_by_state_is_fitted_as_if_shuffled(form, holdout):
    X, y = states(12, 150) if form == "long series" else states(48, 40)
    if form == "numeric codes":
        X["state"] = pd.factorize(X["state"])[0]
    is_later = X["year"] > X["year"].quantile(0.85)
    is_new = is_later if holdout == "later years" else np.arange(len(y)) % 7 == 2
    rows, new = np.flatnonzero(~is_new), (X[is_new], y[is_new])
    shuffled = np.random.default_rng(0).permutation(rows)
    model, peer = (LinearModelTree().fit(X.iloc[each], y[each]) for each in (rows, shuffled))
    assert is_independent(model)
    assert held_out_loss(model, *new) < 1.1 * held_out_loss(peer, *new)
    assert model.score(*new) > 0.7


@pytest.mark.parametrize("numbered", ["people", "days"])
def test_a_sorted_number_of_a_person_or_a_day_names_no_groups(numbered):
    if numbered == "people":
        X, y = states(400, 5)
        X["state"] = pd.factorize(X["state"])[0]
    else:
        X, y = series(1920, 0)
        X = np.column_stack([*np.divmod(np.arange(1920), 40), X])
    assert LinearModelTree().fit(X, y).folds_.kind == "adjacent"


def test_the_state_of_each_city_is_no_key():
    rng = np.random.default_rng(0)
    city, x = rng.integers(300, size=6000), rng.normal(size=6000)
    X = pd.DataFrame({"city": city.astype(str), "state": (city // 10).astype(str), "x": x})
    y = 2 * rng.normal(size=300)[city] + x * rng.normal(1, 0.5, 300)[city] + rng.normal(size=6000)
    errors = []
    for columns in ["city", "x"], ["city", "state", "x"]:
        model = LinearModelTree().fit(X[columns][:3000], y[:3000])
        assert is_independent(model)
        errors.append(np.std(model.predict(X[columns][3000:]) - y[3000:]))
    assert errors[1] < 1.03 * errors[0]


def test_a_date_of_birth_alone_is_a_key():
    X, y, _ = panel(LinearModelTree(), 300, 0)
    order = np.random.default_rng(0).permutation(len(y))
    assert LinearModelTree().fit(X[["age", "dose"]].iloc[order], y[order]).folds_.key == ("age",)


@pytest.mark.parametrize("seed", range(4))
def test_related_flags_are_no_key(seed):
    rng = np.random.default_rng(seed)
    flags = np.tile(rng.random((3000, 6)) < 0.5, 4) ^ (rng.random((3000, 24)) < 0.05)
    X, y = np.column_stack([flags, rng.normal(size=3000)]), flags[:, :6].sum(axis=1) % 2
    assert is_independent(LogisticModelTree(max_depth=0).fit(X, y))


@pytest.mark.parametrize("table", ["panel", "copies", "series", "states"])
def test_what_is_found_does_not_depend_on_a_shuffle_or_on_units(table):
    X, y = states() if table == "states" else panel(LinearModelTree(), 200, 0)[:2]
    if table == "copies":
        rows = np.random.default_rng(0).integers(len(y), size=2000)
        X, y = X.iloc[rows], y[rows] + (rows % 7 == 0) * np.arange(2000) % 3
    elif table == "series":
        columns, y = series(1500, 0)
        X = pd.DataFrame(columns.round(1), columns=["dose", "b", "c"])
    found = []
    for seed in range(6):
        order = np.random.default_rng(seed).permutation(len(y))
        scaled = X.apply(lambda x, seed=seed: x if x.name in ("sex", "state") else x * 8.0**seed)
        found.append(LinearModelTree(max_depth=0).fit(scaled.iloc[order], y[order]).folds_)
    assert {(each.kind, each.key) for each in found} == {(found[0].kind, found[0].key)}
    assert [each.redundancy for each in found] == pytest.approx([found[0].redundancy] * 6, 1e-6)
    assert (found[0].redundancy == 1) == (table in ("series", "states"))


@pytest.mark.parametrize("n_visits", [3, 10])
def test_the_design_effect_of_groups_is_kish_s(n_visits):
    rng, person = np.random.default_rng(0), np.arange(1500).repeat(n_visits)
    X = rng.normal(size=(1500, 4))[person] + 0.01 * rng.normal(size=(len(person), 4))
    y = X[:, 0] + rng.normal(size=1500)[person] + rng.normal(size=len(person))
    found = LinearModelTree(max_depth=0).fit(X, y, groups=person).folds_.redundancy
    assert found == pytest.approx(1 + (n_visits - 1) / 2, rel=0.1)


def test_a_slow_drift_is_measured_in_long_periods():
    """Columns and errors that keep 0.998 of their value have a design effect in the hundreds."""
    noise = np.random.default_rng(0).normal(size=(4, 10_000))
    *columns, errors = lfilter([1], [1, -0.998], noise)
    model = LinearModelTree(max_depth=0).fit(np.column_stack(columns), columns[0] + errors)
    assert model.folds_.redundancy > 150  # runs of the root of all rows could show only 100


@pytest.mark.parametrize(("keep", "expected"), [(0.8, 3.3), (0.995, 120)])
def test_the_design_effect_of_a_huge_table_is_found_in_samples(keep, expected, monkeypatch):
    noise = np.random.default_rng(0).normal(size=(4, 120_000))
    *columns, errors = lfilter([1], [1, -keep], noise)
    X, y, found = np.column_stack(columns), columns[0] + errors, []
    for cells in 4_000_000, 400_000:
        monkeypatch.setattr("lrtc._config.tuning.CELLS_AT_ONCE", cells)
        found.append(LinearModelTree(max_depth=0).fit(X, y).folds_.redundancy)
    assert found[0] != found[1]
    assert expected < min(found) < max(found) < 2 * expected


def test_an_oversampled_class_gives_no_more_evidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(22_000, 6))
    y = target_for(LogisticModelTree(), X[:, 0] - 3.3)
    rows = rng.permutation(np.arange(2000).repeat(np.where(y[:2000], 16, 1)))
    model = LogisticModelTree().fit(X[rows], y[rows])
    assert model.folds_.redundancy > 4 * model.folds_.copies
    assert model.get_n_leaves() == 1


def test_people_who_share_a_site_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))[rng.integers(400, size=4000)]
    model = LogisticModelTree().fit(X, target_for(LogisticModelTree(), X[:, 0] - 3))
    assert model.folds_.redundancy < 1.4  # of 10 rows to a site


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cv", [5, StratifiedKFold(5, shuffle=True, random_state=0)], ids=repr)
def test_copies_count_once_and_stay_together(cv, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5600, 300 if form is sparse.csr_array else 6))
    X[:, 6:] *= rng.random(X[:, 6:].shape) < 0.01
    y = target_for(LogisticModelTree(), X[:, 0] - X[:, 1])
    rows = rng.permutation(np.arange(600).repeat(4))
    single = LogisticModelTree().fit(form(X[:600]), y[:600])
    model = LogisticModelTree(cv=cv).fit(form(X[rows]), y[rows])
    assert model.folds_.copies == pytest.approx(4)
    new = form(X[600:]), y[600:]
    assert held_out_loss(model, *new) < 1.03 * held_out_loss(single, *new)


def test_no_jump_as_copies_begin_to_disagree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    rows, luck = rng.permutation(np.arange(500).repeat(4)), rng.random(2000)
    y = target_for(LogisticModelTree(), X[:, 0])[rows]
    found = [
        LogisticModelTree(max_depth=0).fit(X[rows], y ^ (luck < share)).folds_.redundancy
        for share in np.arange(0, 0.5, 0.02)
    ]
    assert found[0] == pytest.approx(4)
    assert found[-1] < 1.1
    assert np.abs(np.diff(found)).max() < 0.45


def test_a_search_routes_groups_to_the_tree_unasked():
    X, y, person = panel(LogisticModelTree(), 100, 0)
    search = GridSearchCV(LogisticModelTree(), {"max_depth": [3]}, cv=GroupKFold(3))
    assert search.fit(X, y, groups=person).best_estimator_.folds_.kind == "adjacent"
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, y, groups=person).best_estimator_.folds_.kind == "groups"


def test_what_was_found_is_said_and_stored(tmp_path):
    model = LogisticModelTree().fit(*panel(LogisticModelTree(), 300, 0)[:2])
    assert "'age'" in lrtc.export_text(model).split("\n\n")[0]
    lrtc.save(model, tmp_path / "model.json")
    assert lrtc.load(tmp_path / "model.json").folds_ == model.folds_
    assert pickle.loads(pickle.dumps(model)).folds_ == model.folds_


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(1, 6))
def test_probes_count_what_brute_force_does(seed, n_rows, width):
    rng = np.random.default_rng(seed)
    X = rng.choice([0.0, -0.0, 1.5, 1e300, np.nan], (n_rows, width))
    rows, chosen = np.arange(n_rows, dtype=np.int32), rng.integers(n_rows, size=32, dtype=np.int32)
    same = (X[chosen, None] == X) | (np.isnan(X[chosen, None]) & np.isnan(X))
    probes = Probes(Cells(X), rows, chosen)
    np.testing.assert_array_equal(probes.frequencies(), same.sum(axis=1))
    n_same = same.sum(axis=2) * (chosen[:, None] != rows)
    closest = probes.closest(np.ones((32, width)))
    found = np.where(closest < 0, 0, n_same[np.arange(32), closest])
    np.testing.assert_array_equal(found, n_same.max(axis=1))


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_uneven_survey_weights_buy_no_curves_or_splits(make):
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3000, 5))
        y = X @ [1, -0.5, 0.5, 0.2, 0] + rng.logistic(size=3000)
        model = make().fit(X, y > 0 if make is LogisticModelTree else y, rng.lognormal(size=3000))
        sizes.append(model.get_n_coefficients())
    assert sum(size > 6 for size in sizes) <= 1

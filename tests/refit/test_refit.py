"""A refit keeps the splits and terms, and follows the new rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import (
    assert_identical,
    held_out_loss,
    mixed_data,
    numeric_data,
    output,
    recipe,
    target_for,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

import lrtc
from lrtc import LinearModelTree, LogisticModelTree

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

MODEL_TREES = [LogisticModelTree, LinearModelTree]
PARTS = ["equations", "intercepts"]


def drifted(model, n_rows=1500, n_classes=2):
    """Another outcome, with a level and gaps that training lacked."""
    X, _ = mixed_data(model, n_rows, seed=1)
    y = target_for(model, 1 + X.age - X.income + (X.region == "west"), 1, n_classes)
    X.loc[::7, "region"], X.loc[::11, "income"], X.loc[::13, "owner"] = "abroad", np.nan, "unsure"
    return X, y


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_leaf_with_enough_rows_predicts_its_observed_rate(estimator, parts, n_classes):
    model = estimator.set_params(max_depth=3).fit(*mixed_data(estimator, 900, 0, n_classes))
    X, y = drifted(model, n_classes=n_classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    new = model.refit(X, y, weights, parts)
    leaves, predicted = new.apply(X), output(new, X)
    observed = np.eye(n_classes)[y] if is_classifier(model) else y
    assert_array_equal(leaves, model.apply(X))
    is_full = np.bincount(leaves, weights) >= 60
    for k in range(n_classes * is_classifier(model)):  # fewer of a class cannot set its rate
        is_full &= np.bincount(leaves, weights * (y == k)) >= 10
    full = np.flatnonzero(is_full)
    assert len(full)
    for leaf in full:
        own = leaves == leaf
        means = [
            np.average(each[own], axis=0, weights=weights[own]) for each in (predicted, observed)
        ]
        assert_allclose(*means, atol=1e-6)
        if not model.tree_.n_children[leaf]:
            assert new.tree_.weight[leaf] == pytest.approx(weights[own].sum())
            assert_allclose(new.tree_.value[leaf], means[1])
    assert_array_equal(output(pickle.loads(pickle.dumps(new)), X), predicted)


@pytest.mark.parametrize("make", MODEL_TREES)
def test_intercepts_move_each_leaf_as_a_whole(make):
    model = make().fit(*numeric_data(make(), 1000))
    X, _ = numeric_data(model, 800, seed=1)
    before = pickle.dumps(model)
    new = model.refit(X, target_for(model, 1 + X[:, 3]), parts="intercepts")
    assert pickle.dumps(model) == before
    assert_allclose(new.tree_.leaves.coef, model.tree_.leaves.coef, rtol=1e-12)
    shifts = pd.Series(new._scores(X) - model._scores(X)).groupby(model.apply(X))
    assert shifts.std().max() < 1e-12 < shifts.mean().abs().min()


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_equations_are_each_leafs_regression_on_the_new_rows(n_classes):
    model = recipe(max_depth=1)
    if not n_classes:
        model = LinearModelTree(alpha=1.0, clip=False, prune=None, max_depth=1)
    model.fit(*numeric_data(model, 1000, 0, n_classes))
    X = np.random.default_rng(1).normal(size=(40_000, 4))
    y = target_for(model, X[:, 3] - X[:, 1] * np.sign(X[:, 0]), 1, n_classes)
    new = model.refit(X, y)
    for leaf in model.tree_.leaf_nodes:
        own = model.apply(X) == leaf
        peer = LogisticRegression(C=1e6, tol=1e-8) if n_classes else LinearRegression()
        assert_allclose(output(new, X[own]), output(peer.fit(X[own], y[own]), X[own]), atol=0.01)


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize(
    "params", [{}, {"binned": True}, {"n_hinges": 2, "select_terms": False}], ids=str
)
def test_the_terms_stay_and_the_loss_falls(make, params, tmp_path):
    model = make(**params).fit(*mixed_data(make(), 1500))
    X, y = drifted(model, 3000)
    new = model.refit(X[:1500], y[:1500])
    for name in "node", "output", "term":
        assert_array_equal(getattr(new.tree_.changes, name), getattr(model.tree_.changes, name))
    assert_array_equal(new.tree_.leaves.coef != 0, model.tree_.leaves.coef != 0)
    losses = [
        held_out_loss(each, X[1500:], y[1500:])
        for each in (new, model.refit(X[:1500], y[:1500], parts="intercepts"), model)
    ]
    assert losses[0] < 0.8 * losses[1] < 0.8 * losses[2]
    lrtc.save(new, tmp_path / "model.json")
    assert_array_equal(output(lrtc.load(tmp_path / "model.json"), X), output(new, X))
    baseline, values = new.contributions(X)
    assert_allclose(baseline + values.sum(axis=1), new._scores(X), atol=1e-9)
    assert baseline == pytest.approx(new._scores(X[:1500]).mean(), abs=0.01)


@pytest.mark.parametrize("make", MODEL_TREES)
@pytest.mark.parametrize("parts", PARTS)
def test_a_leaf_without_new_rows_follows_the_others(make, parts):
    X, y = numeric_data(make(), 2000)
    model = make(segments=[(0, 0.0)], max_depth=1).fit(X, y)
    left = X[X[:, 0] <= 0]
    new = model.refit(left, target_for(model, model._scores(left) + 1.5), parts=parts)
    right = X[X[:, 0] > 0]
    assert np.median(new._scores(right) - model._scores(right)) == pytest.approx(1.5, abs=0.45)
    assert "e-" not in lrtc.export_text(new)
    assert_identical(pickle.loads(pickle.dumps(new)).tree_, new.tree_)


@pytest.mark.parametrize("make", MODEL_TREES)
def test_few_rows_move_a_model_only_if_they_show_drift(make):
    X = np.random.default_rng(0).normal(size=(20_100, 30))
    signal = X.sum(axis=1) / 3
    y = target_for(make(), signal)
    model = make(max_depth=0).fit(X[:10_000], y[:10_000])
    new, test = slice(10_000, 10_100), slice(10_100, None)
    old_loss = held_out_loss(model, X[test], y[test])
    assert held_out_loss(model.refit(X[new], y[new]), X[test], y[test]) < 1.2 * old_loss
    turned = target_for(model, -signal)
    assert np.corrcoef(model.refit(X[new], turned[new])._scores(X), signal)[0, 1] < -0.5


def rare_events(n_rows, seed, shift=0.0):
    """At a rate of about 3%."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, target_for(LogisticModelTree(), X[:, 1] - X[:, 2] / 2 - 4 + shift, seed)


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("segments", [None, [(0, [-0.5, 0.5])]])
@pytest.mark.parametrize("n_events", [0, 1, 3])
def test_a_few_events_more_or_less_barely_move_a_model(parts, segments, n_events):
    model = LogisticModelTree(segments=segments).fit(*rare_events(10_000, 0))
    X, y = rare_events(5000, 1)
    rows = np.append(np.flatnonzero(y)[:n_events], np.flatnonzero(y == 0)[n_events:40])
    new = model.refit(X[rows], y[rows], parts=parts)
    assert output(new, X)[:, 1].mean() == pytest.approx(output(model, X)[:, 1].mean(), rel=0.1)
    assert held_out_loss(new, X, y) < 1.01 * held_out_loss(model, X, y)


@pytest.mark.parametrize("parts", PARTS)
def test_many_rows_without_an_event_do_lower_the_risk(parts):
    model = LogisticModelTree().fit(*rare_events(10_000, 0))
    X, y = rare_events(1000, 1, shift=-20)
    assert 1e-4 < output(model.refit(X, y, parts=parts), X)[:, 1].mean() < 0.005


@pytest.mark.parametrize("binned", [False, True])
def test_intercepts_move_gaps_and_unseen_levels_with_the_other_rows(binned):
    X, y = lrtc.datasets.make_loans(4000)
    model = LogisticModelTree(binned=binned, max_depth=0).fit(X, y)
    new = model.refit(X[X["age"] < 35], y[X["age"] < 35], parts="intercepts")
    rows = pd.concat([X[:5], X[:5].assign(age=np.nan), X[:5].assign(housing="a boat")])
    assert np.ptp(new.decision_function(rows) - model.decision_function(rows)) < 1e-12


@pytest.mark.parametrize("parts", PARTS)
def test_a_gap_that_training_lacked_leaves_a_curve_readable(parts):
    X, y = lrtc.datasets.make_loans(8000)
    model = LogisticModelTree().fit(X, y)
    new = model.refit(X.assign(age=X["age"].mask(X.index == 0)), y, parts=parts)
    assert "age" in lrtc.export_text(new)
    assert_allclose(new.feature_importances_, model.feature_importances_, atol=0.03)


@pytest.mark.parametrize("parts", PARTS)
def test_a_class_that_the_new_rows_lack_keeps_a_chance(parts):
    X, y = numeric_data(LogisticModelTree(), 2000, 0, 4)
    new = (
        LogisticModelTree(max_depth=0).fit(X, y).refit(X[y > 0][:100], y[y > 0][:100], parts=parts)
    )
    assert 1e-4 < new.predict_proba(X)[:, 0].mean() < 0.05


def test_a_refitted_card_counts_the_rows_of_a_new_level():
    X, y = lrtc.datasets.make_loans(4000)
    model = LogisticModelTree(binned=True, max_depth=0).fit(X, y)
    new = model.refit(X.assign(purpose=X["purpose"].astype(str).mask(X.index < 600, "a boat")), y)
    lines = lrtc.scorecard(new, target="default").table.query("feature == 'purpose'")
    assert lines["rows"].sum() == len(X)


def test_a_tree_refitted_on_one_class_can_be_drawn():
    X, y = lrtc.datasets.make_loans(2000)
    model = LogisticModelTree(segments=["housing"]).fit(X, y)
    axes = lrtc.plot_tree(model.refit(X[y != "default"], y[y != "default"]))
    assert len(axes.texts) > model.get_n_leaves()


def test_rows_of_one_class_and_a_single_row(classifier):
    X, y = numeric_data(classifier, 300, n_classes=3)
    model = classifier.fit(X, y)
    for rows in y == 1, np.arange(300) == 0:
        new = model.refit(X[rows], y[rows])
        assert_array_equal(new.classes_, [0, 1, 2])
        assert np.isfinite(new.decision_function(X)).all()
        assert held_out_loss(new, X[rows], y[rows]) <= held_out_loss(model, X[rows], y[rows]) + 1e-9


def test_counts_are_repeated_rows_and_threads_change_nothing():
    model = LogisticModelTree().fit(*mixed_data(LogisticModelTree(), 1000))
    X, y = drifted(model, 30_000)
    one, two = (model.set_params(n_jobs=n).refit(X, y) for n in (1, 2))
    assert_identical(one.tree_, two.tree_)
    counts = np.random.default_rng(0).integers(1, 4, 500)
    repeated = np.arange(500).repeat(counts)
    weighted = model.refit(X[:500], y[:500], counts)
    assert_allclose(
        output(weighted, X), output(model.refit(X.iloc[repeated], y[repeated]), X), atol=1e-8
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    (X, y), (later, _) = (numeric_data(LinearModelTree(), 600, seed) for seed in (0, 1))
    target = target_for(LinearModelTree(), later[:, 1] + 30)
    plain, moved = (
        LinearModelTree(max_depth=1).fit(a * X + b, a * y + b).refit(a * later + b, a * target + b)
        for a, b in ((1, 0), (scale, shift))
    )
    assert_allclose((moved.predict(scale * X + shift) - shift) / scale, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize(("n_columns", "atol"), [(300, 1e-3), (2000, 0.1)])
def test_sparse_rows_refit_as_dense_ones_do(n_columns, atol):
    """The wider has no Hessian, and more columns than rows, so its optimum is very flat."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((1200, n_columns), density=0.03, format="csr", random_state=rng)
    X.data[::50] = np.nan
    y = target_for(LogisticModelTree(), 3 * np.nan_to_num(X[:, :30].toarray()).sum(axis=1) - 1)
    model = LogisticModelTree(alpha=1.0, max_depth=0).fit(X[:600], y[:600])
    new = model.refit(X[600:], 1 - y[600:])
    assert_allclose(
        output(new, X), output(model.refit(X[600:].toarray(), 1 - y[600:]), X), atol=atol
    )
    assert held_out_loss(new, X[600:], 1 - y[600:]) < 0.5 * held_out_loss(
        model, X[600:], 1 - y[600:]
    )


@pytest.mark.parametrize("leaf_model", ["pooled", "independent"])
def test_class_weights_still_apply(leaf_model):
    X, y = numeric_data(LogisticModelTree(), 5000)
    model = LogisticModelTree(leaf_model=leaf_model, class_weight={0: 1, 1: 5}, max_depth=0).fit(
        X, y
    )
    assert_allclose(
        output(model.refit(X, y), X).mean(axis=0), output(model, X).mean(axis=0), atol=0.003
    )


def test_what_cannot_be_refitted_is_named():
    X, y = mixed_data(LogisticModelTree(), 200)
    with pytest.raises(NotFittedError):
        LogisticModelTree().refit(X, y)
    model = LogisticModelTree().fit(X, y)
    for arguments, cause in [
        ((X, y, None, "slopes"), "parts must be"),
        ((X, y + 1), "the class 2"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X.drop(columns="age"), y), "age"),
        ((X.assign(age=np.inf), y), "'age' contains infinity"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.refit(*arguments)


def test_a_refitted_card_counts_the_new_rows():
    X, y = numeric_data(LogisticModelTree(), 2000)
    model = LogisticModelTree(segments=[(0, 0.0)], max_depth=1, binned=True).fit(X, y)
    left = X[:, 0] <= 0
    table = lrtc.scorecard(model.refit(X[left], y[left])).table
    assert table["rows"].max() == pytest.approx(left.sum())
    empty = table[table["segment"] == 2]
    assert len(empty)
    assert (empty["rows"] == 0).all()
    assert empty["event_rate"].isna().all()


def test_a_model_of_format_version_1_is_refitted_unless_it_had_signs(estimator):
    stem = Path(__file__).parents[1] / "stored" / "version-1" / type(estimator).__name__
    model = lrtc.load(f"{stem}.json")
    rows = json.loads(Path(f"{stem}.expected.json").read_bytes())["rows"]
    X = pd.DataFrame(rows, columns=model.feature_names_in_)
    y = model.predict(X)[::-1]
    if getattr(model, "coef_signs", None) is None:
        new = pickle.loads(pickle.dumps(model.refit(X, y)))
        assert held_out_loss(new, X, y) < held_out_loss(model, X, y)
    model.coef_signs = {0: 1}
    with pytest.raises(ValueError, match="only within each leaf"):
        model.refit(X, y)


def test_huge_counts_end_at_the_rounding_of_the_loss():
    X, y = numeric_data(LogisticModelTree(), 30_000, 0, 4)
    model = LogisticModelTree(max_depth=1, weight_kind="count").fit(X[:2000], y[:2000])
    new = model.refit(X, y, np.full(len(y), 10**9))
    assert new.n_iter_ < 10
    assert_allclose(output(new, X).mean(axis=0), np.bincount(y) / len(y), atol=1e-9)

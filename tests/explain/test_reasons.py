"""contributions, top_reasons and explain."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import numeric_data
from reading_cases import CURVED, GROWN, MODELS, RANDOM, awkward_rows, fitted, scores
from scipy import sparse
from sklearn.base import clone, is_classifier

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree, ObliqueLinearTree, load
from lrtc._cli import main
from lrtc._explain import reasons as reasons_module
from lrtc._explain import top_reasons
from lrtc._model.records import Summary
from lrtc.datasets import load_watermelon


@pytest.mark.parametrize("name", MODELS)
def test_contributions_sum_to_the_score(name):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 300)
    baseline, values = model.contributions(rows)
    expected = scores(model, rows)
    assert values.shape == rows.shape + expected.shape[1:]
    np.testing.assert_allclose(baseline + values.sum(axis=1), expected, rtol=0, atol=1e-9)


def test_one_leaf_contributes_slope_times_distance_from_the_mean():
    model = LinearModelTree(max_depth=0, alpha=1e-9, leaf_model="independent")
    X, y = numeric_data(model)
    slopes = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=None)[0]
    baseline, values = model.fit(X, y).contributions(X)
    assert baseline == pytest.approx(y.mean())
    np.testing.assert_allclose(values, slopes * (X - X.mean(axis=0)), atol=1e-6)


def test_a_split_contributes_to_the_feature_that_was_split_on():
    model = LinearModelTree(leaf_model="constant", prune=None, max_depth=1)
    X, _ = numeric_data(model)
    y = 10.0 * (X[:, 2] > 0.5)
    values = model.fit(X, y).contributions(X).values
    np.testing.assert_allclose(values[:, 2], y - y.mean(), atol=1e-9)
    assert not values[:, [0, 1, 3]].any()


def effects_of(model, rows, target=None):
    """Every feature's effect in every row, as top_reasons gives them."""
    reasons = top_reasons(model, rows, rows.shape[1], target)
    effects = np.zeros((rows.shape[0], rows.shape[1] + 1))
    np.put_along_axis(effects, reasons.features_for, reasons.effects_for, 1)
    np.put_along_axis(effects, reasons.features_against, reasons.effects_against, 1)
    return effects[:, :-1]


def redrawn(model, X, rows, target=None):
    """The same by brute force: each training value in turn takes the place of the row's."""
    X, rows = pd.DataFrame(X), pd.DataFrame(rows)
    own = scores(model, rows).reshape(len(rows), -1)
    effects = np.zeros((*rows.shape, own.shape[1]))
    for j, name in enumerate(X):
        copies = rows.iloc[np.arange(len(rows)).repeat(len(X))].copy()
        copies[name] = np.tile(X[name].to_numpy(), len(rows))
        effects[:, j] = own - scores(model, copies).reshape(len(rows), len(X), -1).mean(axis=1)
    if not is_classifier(model):
        return effects[:, :, 0]
    if own.shape[1] == 1:
        effects = np.concatenate([0 * effects, effects], axis=2)
    p, each = model.predict_proba(rows), np.arange(len(rows))
    k = p.argmax(axis=1) if target is None else np.full(len(rows), target)
    p[each, k] = -1
    return effects[each, :, k] - effects[each, :, p.argmax(axis=1)]


@pytest.mark.parametrize("name", MODELS)
def test_an_effect_is_the_mean_move_when_the_feature_is_drawn_afresh(name):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 40)
    for target in [None, 0, 1] if is_classifier(model) else [None]:
        expected = redrawn(model, X, rows, target)
        atol = 0.04 * np.abs(expected).max() if "oblique" in name else 1e-9
        np.testing.assert_allclose(effects_of(model, rows, target), expected, rtol=0, atol=atol)


def test_effects_through_a_plane_are_exact_for_features_of_few_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 4, (600, 3)), columns=list("abc"))
    X["kind"] = rng.choice(list("xyz"), 600)
    y = X["a"] + X["b"] * X["c"] / 2 + 2 * (X["kind"] == "x") + rng.normal(size=600)
    model = ObliqueLinearTree(leaf_model="pooled", **GROWN).fit(X, y)
    np.testing.assert_allclose(effects_of(model, X[:50]), redrawn(model, X, X[:50]), atol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e200, 0), (1, 1e9)])
def test_effects_do_not_depend_on_units(scale, shift):
    model = LogisticModelTree(**GROWN)
    X, y = numeric_data(model)
    plain, moved = effects_of(model.fit(X, y), X), X * scale + shift
    np.testing.assert_allclose(effects_of(model.fit(moved, y), moved), plain, atol=1e-4)


def test_a_constant_feature_is_no_reason():
    model = LogisticModelTree(**GROWN, clip=False)
    X, y = numeric_data(model)
    X[:, 3] = 0.1
    assert not effects_of(model.fit(X, y), X)[:, 3].any()


def test_count_weights_are_repeated_rows_in_the_draw():
    model, X, y = fitted("pooled")
    counts = np.where(X["income"] > 0, 4, np.arange(len(X)) % 2)
    model = clone(model).set_params(weight_kind="count").fit(X, y, counts)
    expected = redrawn(model, X.loc[X.index.repeat(counts)], X[:20])
    np.testing.assert_allclose(effects_of(model, X[:20]), expected, atol=1e-9)


def test_the_sample_of_a_large_table_is_blind_to_its_order():
    n_rows = 60_000
    X = np.column_stack([np.arange(n_rows) % 12 == 0, np.arange(n_rows) / n_rows])
    model = LinearModelTree(max_depth=0).fit(X, X.sum(axis=1))
    np.testing.assert_allclose(effects_of(model, X[:2]), X[:2] - X.mean(axis=0), atol=0.01)


@pytest.mark.parametrize(
    "name", [n for n in MODELS if "codes" not in n and n not in CURVED + RANDOM]
)
def test_a_model_with_no_record_of_its_training_rows_gives_much_the_same_effects(name):
    model, X, y = fitted(name)
    if model.get_params().get("n_hinges") == "auto":  # files without a record have no curves
        model = clone(model).set_params(n_hinges=0, select_terms=False).fit(X, y)
    old = copy.deepcopy(model)
    old.summary_ = Summary(None)
    exact = effects_of(model, X)
    np.testing.assert_array_equal(effects_of(copy.deepcopy(model), X), exact)
    error = effects_of(copy.deepcopy(old), X) - exact
    assert error.std() < (1e-9 if name == "one leaf" else 0.2 * exact.std())


@pytest.mark.parametrize("name", ["pooled", "class weights", "oblique"])
def test_top_reasons_are_sorted_and_of_the_log_odds_against_the_rival(name):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 30)
    reasons, effects = top_reasons(model, rows, 2), np.sort(effects_of(model, rows))
    logs = np.sort(model.predict_log_proba(rows))
    np.testing.assert_allclose(reasons.score, logs[:, -1] - logs[:, -2], atol=1e-6)
    np.testing.assert_allclose(reasons.effects_for, effects[:, :-3:-1].clip(0))
    np.testing.assert_allclose(reasons.effects_against, effects[:, :2].clip(None, 0))
    np.testing.assert_array_equal(reasons.features_for < 0, reasons.effects_for == 0)


def wide_data(model, n_classes=2):
    X = sparse.random(600, 300, 0.02, format="lil", random_state=0)
    X[:, :3] = numeric_data(model, 600)[0][:, :3] * (np.arange(600) % 5 > 0)[:, None]
    return sparse.csr_array(X), numeric_data(model, 600, n_classes=n_classes)[1]


def test_effects_in_a_wide_sparse_table():
    model = LinearModelTree(**GROWN)
    X, y = wide_data(model)
    expected = redrawn(model.fit(X, y), X.toarray(), X[:2].toarray())
    np.testing.assert_allclose(effects_of(model, X[:2]), expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_contributions_sum_to_the_score(estimator, n_classes):
    X, y = wide_data(estimator, n_classes)
    X.data[::50] = np.nan
    estimator.set_params(**GROWN).fit(X, y)
    X = sparse.vstack([X, sparse.csr_array((1, 300))], format="csr")
    baseline, values = estimator.contributions(X)
    expected = scores(estimator, X)
    matrices = values if expected.ndim == 2 else [values]
    assert all(each.shape == X.shape and each.nnz <= X.nnz + 3 * 601 for each in matrices)
    sums = np.column_stack([each.sum(axis=1) for each in matrices])
    np.testing.assert_allclose((baseline + sums).reshape(expected.shape), expected, atol=1e-9)


def test_a_huge_sparse_table_contributes_slope_times_value():
    model = LinearModelTree(max_depth=0, clip=False, select_terms=False)  # a column has one row
    rng = np.random.default_rng(0)
    places = np.arange(50_000), rng.integers(0, 100_000, 50_000)
    X = sparse.csr_array((rng.normal(size=50_000), places), shape=(50_000, 100_000))
    values = model.fit(X[:2000], X[:2000].sum(axis=1)).contributions(X).values
    at_zero = model.predict(sparse.csr_array((1, 100_000)))
    np.testing.assert_allclose(values[places], model.predict(X) - at_zero, atol=1e-9)
    assert 0 < values.nnz <= X.nnz


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array, np.array])
def test_top_reasons_do_not_depend_on_how_the_rows_are_parted(container, monkeypatch):
    model = LogisticModelTree(**GROWN)
    X, y = numeric_data(model, n_rows=100)
    X = container(X)
    whole = top_reasons(model.fit(X, y), X)
    monkeypatch.setattr(reasons_module, "_CELLS_AT_ONCE", 4 * 7)
    for ours, theirs in zip(top_reasons(model, X), whole, strict=True):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("name", MODELS)
def test_an_explanation_holds_the_rows_reasons(name):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 4)
    for i, (leaf, prediction) in enumerate(
        zip(model.apply(rows), model.predict(rows), strict=True)
    ):
        why = model.explain(rows.iloc[i], n_reasons=99)
        assert (why.leaf, why.prediction) == (leaf, pytest.approx(prediction))
        assert len(why.path) >= model.tree_.depth[leaf]
        reasons = why.reasons_for + why.reasons_against
        effects = dict(zip(rows, effects_of(model, rows)[i], strict=True))
        assert len(reasons) == np.count_nonzero(list(effects.values()))
        for feature, value, effect in reasons:
            assert effect == pytest.approx(effects[feature])
            assert feature in str(why)
            assert pd.isna(value) or value == rows[feature][i]


def test_a_melon_is_explained_in_its_own_words():
    X, y = load_watermelon("en")
    model = MultiwayLogisticTree().fit(X, y)
    why = model.explain(X.iloc[0])
    assert why.path == ["texture = clear", "density > 0.3815  (density = 0.697)"]
    assert (why.target, why.rival, why.probability) == ("yes", "no", pytest.approx(8 / 9))
    assert [reason.feature for reason in why.reasons_for] == ["texture", "density"]
    assert (
        model.explain(X.iloc[0], target="no").reasons_against[0].effect
        == -why.reasons_for[0].effect
    )
    unseen = model.explain({**X.iloc[0], "texture": "striped"})
    assert unseen.path == ["no branch for texture = striped, unseen in training"]
    missing = model.explain({**X.iloc[0], "density": None})
    assert missing.path[-1] == "density > 0.3815 or missing  (density is missing)"


def test_a_row_may_come_in_any_form():
    X, y = load_watermelon()
    model, row = MultiwayLogisticTree().fit(X, y), X.iloc[6]
    forms = [row, row[::-1], dict(row), X[6:7], pl.DataFrame([dict(row)])]
    assert len({str(model.explain(form)) for form in forms}) == 1
    X, y = numeric_data(model := LogisticModelTree(**GROWN))
    forms = [X[0], X[:1], list(X[0]), sparse.csr_array(X[:1]), pd.Series(X[0]), pl.Series(X[0])]
    assert len({str(model.fit(X, y).explain(form)) for form in forms}) == 1


def test_bad_rows_and_targets_are_named():
    model, X, _ = fitted("pooled")
    with pytest.raises(ValueError, match="one row, not 2"):
        model.explain(X[:2])
    with pytest.raises(ValueError, match="target is 'bad', but the classes are 0, 1"):
        model.explain(X[:1], target="bad")
    with pytest.raises(ValueError, match="now missing:\n- age"):
        model.explain(X.iloc[0].drop("age"))
    with pytest.raises(ValueError, match="'age' contains infinity"):
        model.contributions(X.assign(age=np.inf))
    with pytest.raises(ValueError, match="a regressor has no classes"):
        fitted("regression")[0].explain(X[:1], target=1)


def test_a_raw_row_of_the_commands_file_is_explained_by_its_own_cells(tmp_path):
    x = np.arange(200) % 20
    table = pd.DataFrame({"y": np.where(x < 8, "a", "b"), "debt": np.where(x < 3, "?", x)})
    table.to_csv(tmp_path / "data.csv", index=False)
    main(["fit", str(tmp_path / "data.csv"), "--target", "y", "-o", str(tmp_path / "model.json")])
    why = load(tmp_path / "model.json").explain(table.iloc[0])
    assert why.reasons_for[0][:2] == ("debt", "?")
    assert str(why).splitlines()[-3].endswith("debt is missing")

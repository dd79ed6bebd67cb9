"""contributions, top_reasons and explain."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import numeric_data
from reading_cases import GROWN, MODELS, awkward_rows, fitted, scores
from scipy import sparse

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree
from lrtc._explain import _reasons, top_reasons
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


@pytest.mark.parametrize("name", ["pooled", "class weights", "oblique"])
@pytest.mark.parametrize("target", [None, 0, 1])
def test_top_reasons_are_the_sorted_log_odds_against_the_rival(name, target):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 30)
    reasons, values = top_reasons(model, rows, 2, target), model.contributions(rows).values
    if values.ndim == 2:
        values = np.stack([0 * values, values], axis=-1)
    for i, p in enumerate(model.predict_proba(rows)):
        k = p.argmax() if target is None else target
        rival = max((other for other in range(len(p)) if other != k), key=p.__getitem__)
        effects = values[i, :, k] - values[i, :, rival]
        assert reasons.score[i] == pytest.approx(np.log(p[k] / p[rival]), abs=1e-6)
        for sign, features, sizes in [
            (1, reasons.features_for, reasons.effects_for),
            (-1, reasons.features_against, reasons.effects_against),
        ]:
            best = [
                j for j in np.argsort(-sign * effects, kind="stable")[:2] if sign * effects[j] > 0
            ]
            assert features[i].tolist() == [*best, -1, -1][:2]
            np.testing.assert_allclose(sizes[i], [*effects[best], 0, 0][:2])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array, np.array])
def test_top_reasons_do_not_depend_on_how_the_rows_are_parted(container, monkeypatch):
    model = LogisticModelTree(**GROWN)
    X, y = numeric_data(model, n_rows=100)
    X = container(X)
    whole = top_reasons(model.fit(X, y), X)
    monkeypatch.setattr(_reasons, "_CELLS_AT_ONCE", 4 * 7)
    for ours, theirs in zip(top_reasons(model, X), whole, strict=True):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("name", MODELS)
def test_an_explanation_adds_up_to_its_prediction(name):
    model, X, _ = fitted(name)
    rows = awkward_rows(X, 4)
    for i, (leaf, prediction) in enumerate(
        zip(model.apply(rows), model.predict(rows), strict=True)
    ):
        why = model.explain(rows.iloc[i], n_reasons=99)
        assert (why.leaf, why.prediction) == (leaf, pytest.approx(prediction))
        assert len(why.path) >= model.tree_.depth[leaf]
        reasons = why.reasons_for + why.reasons_against
        assert why.baseline + sum(reason.effect for reason in reasons) == pytest.approx(why.score)
        for feature, value, _ in reasons:
            assert feature in str(why)
            assert pd.isna(value) or value == rows[feature][i]


def test_a_melon_is_explained_in_its_own_words():
    X, y = load_watermelon("en")
    model = MultiwayLogisticTree().fit(X, y)
    why = model.explain(X.iloc[0])
    assert why.path == ["texture = clear", "density > 0.3815  (density = 0.697)"]
    assert (why.target, why.rival, why.probability) == ("yes", "no", pytest.approx(8 / 9))
    assert [reason.feature for reason in why.reasons_for] == ["density", "texture"]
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

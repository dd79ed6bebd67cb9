"""Points and reasons from real databases, against the scorecard, ``explain`` and the command."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scorecard_cases
from conftest import ESTIMATORS, numeric_data, recipe
from export_engines import assert_agrees, engine_fixture, engines_fixture, in_databases  # noqa: F401
from shipping_cases import fitted, hard_rows, random_model

import lrtc
from lrtc._cli.predict import _reasons as reasons_of_the_command

pytest.importorskip("sqlglot")


def run(engine, model, X, **options):
    engine.create(X)
    query = lrtc.to_sql(model, "rows_", engine.dialect, keep=["row_id"], **options)
    cursor = engine.connection.execute(query)
    result = pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])
    return result.set_index("row_id").sort_index()


def assert_same_reasons(engine, model, X, count=3, target=None):
    result = run(engine, model, X, reasons=count, target=target)
    expected = dict(reasons_of_the_command(model, X, count, target))
    scores = getattr(model, "decision_function", model.predict)(X).reshape(len(X), -1)
    error = 1e-10 + 1e-14 * np.abs(scores).max(axis=1)
    assert list(result)[-len(expected) :] == list(expected)
    assert_agrees(result.iloc[:, : -len(expected)], model, X)
    for name, column in expected.items():
        if name.startswith("reason"):
            found = [None if pd.isna(each) else each for each in result[name]]
            assert found == column.to_pylist()
        else:
            sizes = column.to_numpy(zero_copy_only=False)
            found = result[name].astype(float).to_numpy()
            assert ((abs(found - sizes) <= error) | (np.isnan(found) & np.isnan(sizes))).all()
    return result


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


def mostly_in_sqlite(name, cases, elsewhere):
    """The other engines are slower to plan a query."""
    pairs = [("sqlite", case) for case in cases]
    pairs += itertools.product(["duckdb", "postgres"], elsewhere)
    return pytest.mark.parametrize(("engine", name), pairs, indirect=["engine"])


@mostly_in_sqlite("seed", range(10), [1, 2, 3])
def test_reasons_of_random_models(engine, seed):
    model, X = random_model(seed)
    rows = hard_rows(model, X)[len(X) - 40 :].sample(40, random_state=0)
    target = model.classes_[0] if seed % 2 and hasattr(model, "classes_") else None
    assert_same_reasons(engine, model, rows, target=target)


@in_databases
@pytest.mark.parametrize("n_classes", [2, 3])
def test_curves_codes_and_changes_give_what_explain_gives(engine, n_classes):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    X[::9, 2], X[1::9, 2], X[2::11, 0], X[3::11, 0] = -999, np.nan, -999, np.nan
    signal = np.where(X[:, 0] > 0, 3, -2) * X[:, 1] + 3 * np.abs(X[:, 3]) + 3 * (X[:, 2] == -999)
    model = lrtc.LogisticModelTree().fit(frame(X), np.digitize(signal, [2, 4][: n_classes - 1]))
    assert model.tree_.has_base
    assert len(model.tree_.leaves.terms.special)
    X[4:7, 3], X[6:9, 1] = np.nan, np.nan
    result = assert_same_reasons(engine, model, frame(X[:40]), 9, target=1)
    for row in range(5):
        why = model.explain(frame(X).iloc[row], 4, target=1).reasons_for
        assert result.filter(like="reason").iloc[row].dropna().tolist() == [x.feature for x in why]


@in_databases
@pytest.mark.parametrize(
    "model",
    [
        lrtc.LogisticModelTree(max_depth=0, alpha=1.0, tol=1e-12),
        lrtc.MultiwayLogisticTree(),
    ],
    ids=["logit", "multiway"],
)
def test_ties_go_to_the_first_feature(engine, model):
    """The features play the same part, so only rounding could tell their effects apart."""
    X = frame(list(itertools.product([0.1, 0.4, 0.7], repeat=4)))
    total = X.sum(axis=1).round(1)
    model.fit(X, total > 1.7)
    result = assert_same_reasons(engine, model, X, 4)
    if not isinstance(model, lrtc.MultiwayLogisticTree):
        assert result.filter(like="reason").iloc[-1].tolist() == list(X)


@in_databases
def test_a_regressors_ties_go_to_rises_and_then_to_the_first_feature(engine):
    X = frame(list(itertools.product([0.1, 0.4, 0.7], repeat=4)))
    model = lrtc.LinearModelTree(max_depth=0, alpha=1.0).fit(X, X.sum(axis=1))
    result = run(engine, model, X, reasons=4)
    for row, (_, found) in zip(X.to_numpy(), result.filter(like="reason").iterrows(), strict=True):
        assert found.dropna().tolist() == [*X.columns[row == 0.7], *X.columns[row == 0.1]]


@in_databases
def test_a_model_without_features_has_no_reasons(engine):
    X = frame(np.zeros((9, 2)))
    for y in ([0] * 9, [0, 1, 2] * 3):
        result = assert_same_reasons(engine, lrtc.LogisticModelTree().fit(X, y), X)
        assert result.iloc[:, -4:].isna().all(axis=None)


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
@pytest.mark.parametrize("make", ESTIMATORS)
def test_reasons_of_a_file_of_format_version_1(engine, make):
    model = lrtc.load(Path(__file__).parents[1] / "stored" / "version-1" / f"{make.__name__}.json")
    rng, encoding = np.random.default_rng(0), model.encoding_
    columns = [
        rng.choice(np.array(x, object), 30) if x else rng.normal(size=30) for x in encoding.levels
    ]
    assert_same_reasons(
        engine, model, pd.DataFrame(dict(zip(encoding.columns, columns, strict=True)))
    )


@in_databases
def test_rows_that_agree_on_all_that_is_kept_stay_apart(engine):
    model, X = fitted(lrtc.LogisticModelTree)
    engine.create(X.iloc[[0, 0, 0, 1]])
    query = lrtc.to_sql(model, "rows_", engine.dialect, reasons=1)
    effects = sorted(row[-1] for row in engine.connection.execute(query).fetchall())
    expected = [model.explain(X.iloc[row]).reasons_for[0].effect for row in (0, 0, 0, 1)]
    np.testing.assert_allclose(effects, sorted(expected), atol=1e-10)


def test_the_query_stays_in_proportion_to_the_model():
    X, y = numeric_data(lrtc.LogisticModelTree(), 2000, n_features=40)
    model = recipe(max_depth=7, min_samples_leaf=10).fit(X, y)
    assert model.get_n_leaves() > 20
    assert len(set(model.tree_.feature)) > 10
    assert len(lrtc.to_sql(model, "t", reasons=4)) < 3.5 * len(lrtc.to_sql(model, "t"))


@mostly_in_sqlite("name", scorecard_cases.MODELS, ["class weights", "multiway"])
def test_points_are_the_cards(engine, name):
    model, X, _ = scorecard_cases.fitted(name)
    card = lrtc.scorecard(model, pdo=35, base_score=-100, target="fine")
    rows = scorecard_cases.corner_rows(card, X, 80)
    result = run(engine, model, rows, points=card)
    assert result["points"].dtype == np.int64
    np.testing.assert_array_equal(result.pop("points"), card.score(rows))
    assert_agrees(result, model, rows)


@in_databases
def test_default_points_beside_reasons_of_a_binned_model(engine):
    model, X, _ = scorecard_cases.fitted("binned")
    rows = scorecard_cases.corner_rows(lrtc.scorecard(model), X, 60)
    for target in (None, "fine"):
        result = run(engine, model, rows, points=True, reasons=3, target=target)
        expected = lrtc.scorecard(model, target=target).score(rows)
        np.testing.assert_array_equal(result.pop("points"), expected)
    pd.testing.assert_frame_equal(result, assert_same_reasons(engine, model, rows, 3, "fine"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasons": -1}, "reasons must be an integer"),
        ({"reasons": True}, "reasons must be an integer"),
        ({"reasons": 2, "target": "other"}, "the classes are"),
        ({"target": "好"}, "target"),
        ({"target": "it's"}, "target has no use"),
        ({"points": 20}, "points must be"),
        ({"points": True}, "Points cannot express"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lrtc.to_sql(fitted(lrtc.LogisticModelTree)[0], "t", **options)


def test_the_card_of_another_model_is_refused():
    card = lrtc.scorecard(scorecard_cases.fitted("one leaf")[0])
    with pytest.raises(ValueError, match="another model"):
        lrtc.to_sql(scorecard_cases.fitted("binned")[0], "t", points=card)

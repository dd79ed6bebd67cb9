"""Every export agrees with the model, on real engines."""

import datetime
import sys
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from conftest import ESTIMATORS
from export_engines import (  # noqa: F401
    assert_agrees,
    engine_fixture,
    engines_fixture,
    everywhere,
    in_databases,
    in_onnx,
    quote,
)
from shipping_cases import TOWN, fitted, hard_rows, make_table, make_target, random_model
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import lrtc
from lrtc._model.tree import Changes


def check(engine, model, X):
    assert_agrees(engine.score(model, X), model, X)


def memoriser(X, y):
    return lrtc.MultiwayLogisticTree().fit(X, y)


@everywhere
@pytest.mark.parametrize("seed", range(15))
def test_random_models_agree_on_hard_rows(engine, seed):
    model, X = random_model(seed)
    check(engine, model, hard_rows(model, X))


@everywhere
@pytest.mark.parametrize("clip", [True, False])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_base_and_its_changes_agree_on_hard_rows(engine, n_classes, clip):
    X, score = make_table(n_classes, 1500)
    score += X["x1"] ** 2 + 3 * (X["leaf"] > 1e9 + 0.5)
    model = (lrtc.LogisticModelTree if n_classes else lrtc.LinearModelTree)(prune=None, clip=clip)
    model.set_params(max_depth=4, **({"class_weight": "balanced"} if n_classes else {}))
    tree = model.fit(X, make_target(model, score, n_classes)).tree_
    assert tree.has_base
    assert model.get_depth() > 2
    assert tree.leaves.terms.n_slopes > 5
    unknown = X[:200].assign(x1=np.nan, leaf=np.nan, **{TOWN: "nowhere"})
    check(engine, model, pd.concat([hard_rows(model, X)[1300:], unknown]))


@everywhere
def test_a_step_between_neighbouring_doubles(engine):
    rng, after = np.random.default_rng(0), np.nextafter(0.7, 1)
    X = pd.DataFrame({"x": rng.choice([0, 0.1, 0.3, 0.7, after, 0.9, 2], 2000)})
    X["a"], X["b"] = rng.normal(size=(2, 2000))
    y = 5 * (X["x"] > 0.7) + X["a"] * np.sign(X["b"]) + rng.normal(size=2000) / 10
    model = lrtc.LinearModelTree(max_depth=2, split_features=["b"]).fit(X, y)
    assert np.abs(model.tree_.changes.coef).max() > 1e15
    check(engine, model, pd.concat([X[:100], X[:20].assign(x=np.nan)]))


@everywhere
def test_a_slope_that_a_change_undoes_ignores_far_values(engine):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    model = lrtc.LinearModelTree(max_depth=1, n_hinges=0, clip=False, split_features=["b"])
    tree = model.fit(X, X["a"] * (X["b"] > 0)).tree_
    intercept, table = (
        np.array([[0.1], [0.2], [0.3]]),
        np.array([[[0.7, 0]], [[-0.7, 0]], [[0, 0]]]),
    )
    changes = Changes(True, np.zeros(2), intercept, table)
    statistics = replace(tree.statistics, centre=np.zeros((2, 2)))
    model.tree_ = replace(tree, changes=changes, statistics=statistics)
    check(engine, model, X[:20].assign(a=1e15))


@pytest.mark.parametrize(
    ("library", "size_of"),
    [
        ("sqlglot", lambda model: len(lrtc.to_sql(model, "t"))),
        ("onnx", lambda model: lrtc.to_onnx(model).ByteSize()),
        ("xml", lambda model: len(lrtc.to_pmml(model))),
    ],
    ids=["sql", "onnx", "pmml"],
)
def test_a_leaf_costs_its_changes_and_not_the_base(library, size_of):
    pytest.importorskip(library)
    rng = np.random.default_rng(0)
    level, a, b = rng.integers(800, size=8000), *rng.normal(size=(2, 8000))
    y = rng.normal(size=800)[level] * 3 + a * np.sin(2 * b) + rng.normal(size=8000) / 3
    model = lrtc.LinearModelTree(categorical_features=[0], split_features=[2], prune=None)
    sizes, counts = [], []
    for depth in (0, 4):
        model.set_params(max_depth=depth).fit(np.column_stack([level, a, b]), y)
        sizes.append(size_of(model))
        counts.append(model.get_n_coefficients())
    assert np.count_nonzero(model.tree_.leaves.coef) > 4 * counts[1]
    assert sizes[1] / counts[1] < 1.5 * sizes[0] / counts[0]


@everywhere
def test_thresholds_part_neighbouring_doubles_of_any_size(engine):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300) * 10.0 ** rng.integers(-307, 308, 300)
    x = np.concatenate([x, [0, 5e-324, 0.1, 1e22, 1.7e308]])
    X = pd.DataFrame({"x": np.unique([x, np.nextafter(x, np.inf)])})
    model = lrtc.LinearModelTree(
        criterion="squared_error",
        leaf_model="constant",
        prune=None,
        max_depth=None,
        min_samples_leaf=1,
    ).fit(X, np.arange(len(X)))
    assert model.get_n_leaves() == len(X)
    check(engine, model, X)


@everywhere
def test_a_very_deep_tree(engine):
    X = pd.DataFrame({"x": np.arange(150.0)})
    model = lrtc.MultiwayLogisticTree(criterion="gini").fit(X, np.arange(150) % 2)
    assert model.get_depth() > 100
    check(engine, model, X)


@everywhere
def test_thousands_of_nodes_and_levels(engine):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.arange(3600) // 3, "b": np.arange(3600) % 2}).astype(str)
    model = memoriser(X, rng.integers(2, size=len(X)))
    assert model.tree_.n_nodes > 2000
    check(engine, model, pd.concat([X[::7], pd.DataFrame({"a": ["5", "new"], "b": ["new", "0"]})]))


@everywhere
def test_more_terms_than_an_expression_may_be_deep(engine):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 1100))).add_prefix("f")
    model = lrtc.LinearModelTree(max_depth=0, alpha=1.0, clip=False).fit(X, X["f0"])
    if engine.dialect == "postgres":  # whose rows hold at most 8 kB
        X = X.astype(np.float32)
        engine.create(X.astype(float), types=dict.fromkeys(X, "REAL"))
        assert_agrees(engine.query(model), model, X)
    else:
        check(engine, model, X)


@everywhere
def test_more_classes_than_a_function_takes_arguments(engine):
    X = pd.DataFrame({"x": np.arange(300.0)})
    model = lrtc.LogisticModelTree(max_depth=0).fit(X, np.arange(300) // 2)
    check(engine, model, X[::10])


@everywhere
@pytest.mark.parametrize("n_classes", [2, 3])
def test_extreme_logits(engine, n_classes):
    X = pd.DataFrame({"x": np.linspace(-1, 1, 60)})
    model = lrtc.LogisticModelTree(max_depth=0, clip=False).fit(X, np.arange(60) * n_classes // 60)
    far = pd.DataFrame({"x": [-1e300, -1e9, -300, -120, 120, 300, 1e9, 1e300]})
    result = engine.score(model, far)
    assert_agrees(result, model, far)
    assert (result.iloc[:, 1:-1].to_numpy() > 0).all()


@everywhere
@pytest.mark.parametrize("labels", [[False, True], [0.0, 1.0], [-7, 2**62], ["a", "A"], ["only"]])
def test_label_types(engine, labels):
    X = pd.DataFrame({"x": np.arange(20.0)})
    check(engine, memoriser(X, np.repeat(labels, 20 // len(labels))), X)


@everywhere
def test_a_model_that_reads_no_column_and_ties(engine):
    X = pd.DataFrame({"id": list("abcdefghijkl"), "x": 1.0})
    model = lrtc.LogisticModelTree(leaf_model="constant").fit(X, [2, 1, 0] * 4)
    result = engine.score(model, X)
    assert_agrees(result, model, X)
    assert set(result["prediction"]) == {0}


@everywhere
def test_integer_levels_too_large_for_doubles(engine):
    X = pd.DataFrame({"code": [2**60, 2**60 + 1] * 5})
    model = lrtc.MultiwayLogisticTree(categorical_features=["code"]).fit(X, [0, 1] * 5)
    check(engine, model, pd.DataFrame({"code": 2**60 + np.arange(3)}))


@everywhere
def test_missing_is_a_numeric_level_and_a_side_of_its_own(engine):
    X = pd.DataFrame({"code": [1, 2, np.nan, np.nan] * 5, "x": [np.nan, 1, 2, np.nan] * 5})
    X = X.astype(float)
    for features in (["code"], ["x"]):
        model = lrtc.MultiwayLogisticTree(categorical_features=["code"], split_features=features)
        check(engine, model.fit(X, X[features[0]].isna()), X)


@everywhere
@pytest.mark.parametrize("n_hinges", [0, 2])
@pytest.mark.parametrize(
    "estimator", [lrtc.LogisticModelTree, lrtc.LinearModelTree, lrtc.ObliqueLogisticTree]
)
def test_special_values(engine, estimator, n_hinges):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc"))
    X["kind"], luck = rng.choice(["u", "v"], 900), rng.random((3, 900))
    score = X["a"] * np.sign(X["b"]) + X["c"] + (X["kind"] == "u") + 2 * (luck[0] < 0.1)
    X["a"] = np.select([luck[0] < 0.1, luck[0] > 0.9], [-999, 99999999], X["a"])
    X["c"] = np.select([luck[1] < 0.1, luck[1] > 0.9], [-9999.5, np.nan], X["c"])
    model = estimator(max_depth=2, prune=None, leaf_model="pooled", n_hinges=n_hinges)
    model.fit(X, score > luck[2])
    assert model.tree_.leaves.terms.special.tolist() == [-999, 99999999, -9999.5]
    check(engine, model, pd.concat([hard_rows(model, X), X[:3].assign(b=-999, c=-999, a=-9999.5)]))


@in_databases
def test_result_columns(engine):
    X = pd.DataFrame({"x": [0.0, 1.0], "leaf": [5, 6]})
    engine.create(X)
    result = engine.query(memoriser(X, ["no", "yes"]), keep=["leaf", "row_id"])
    assert list(result) == ["leaf", "prediction", "probability_no", "probability_yes", "leaf_"]
    assert result["leaf"].tolist() == [5, 6]
    alike = ["a" * 70 + "b", "a" * 70 + "B"]
    assert list(engine.query(memoriser(X, alike), keep=())) == [
        "prediction", "probability_0", "probability_1", "leaf",
    ]  # fmt: skip


@in_databases
@pytest.mark.parametrize("table", ['"my ""odd"" table; --"', "lrtc_inputs", "Loans"])
def test_table_names(engine, table):
    X = pd.DataFrame({"x0": [0.0, 1.0]})
    model = memoriser(X.to_numpy(), [0, 1])
    engine.create(X, table)
    schema = {"sqlite": "main", "duckdb": "main", "postgres": "public"}[engine.dialect]
    for name in (table, f"{schema}.{table}"):
        assert_agrees(engine.query(model, name), model, X.to_numpy())


@in_databases
@pytest.mark.parametrize(
    "name", ["select", "New loans", "t; DROP TABLE t", "t --", "(SELECT 1)", 'a"']
)
def test_any_other_text_is_one_table_name(engine, name):
    X = pd.DataFrame({"x": [0.0, 1.0]})
    model = memoriser(X, [0, 1])
    engine.create(X, quote(name))
    assert_agrees(engine.query(model, name), model, X)


@in_databases
def test_a_part_of_a_table_name_may_be_a_keyword(engine):
    X = pd.DataFrame({"x": [0.0, 1.0]})
    model = memoriser(X, [0, 1])
    make = "ATTACH ':memory:' AS risk" if engine.dialect == "sqlite" else "CREATE SCHEMA risk"
    engine.connection.execute(make)
    for name in ("order", "select", "table"):
        engine.create(X, f'risk."{name}"')
        assert_agrees(engine.query(model, f"risk.{name}"), model, X)


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_backslashes_whatever_postgres_makes_of_them(engine):
    X = pd.DataFrame({"path": ["c:\\", "a\\nb", "a\nb", "\\'", None], "x": ["1"] * 5})
    model = memoriser(X, ["\\a", "b", "c", "d", "e"])
    X = pd.concat([X, pd.DataFrame({"path": [" C:\\", "\\N", " ?"], "x": "1"})])
    engine.create(X)
    engine.connection.execute("SET standard_conforming_strings = off")
    try:
        assert_agrees(engine.query(model), model, X)
    finally:
        engine.connection.execute("RESET standard_conforming_strings")


@in_databases
def test_a_query_survives_a_change_of_line_ends(engine):
    X = pd.DataFrame({"note": ["a\nb", "a\r\nb", "a\rb", "a b"]})
    model = memoriser(X, ["w\n", "x", "y", "z"])
    engine.create(X)
    query = lrtc.to_sql(model, "rows_", engine.dialect, keep=["row_id"])
    for changed in (query.replace("\n", "\r\n"), query.replace("\r", "\n")):
        rows = sorted(engine.connection.execute(changed).fetchall())
        assert [row[1] for row in rows] == ["w\n", "x", "y", "z"]


@in_databases
@pytest.mark.parametrize("kind", ["DECIMAL(5, 2)", "REAL", "DOUBLE PRECISION", "TEXT"])
@pytest.mark.parametrize("held_as", [Decimal, np.float32, float])
def test_levels_that_are_fractions(engine, kind, held_as):
    texts = ["0.10", "1.50", "2.00", "7.37"]
    X = pd.DataFrame({"dose": [held_as(text) for text in texts]})
    model = lrtc.MultiwayLogisticTree(categorical_features=["dose"]).fit(X, list("abcd"))
    engine.create(pd.DataFrame({"dose": texts}), types={"dose": kind})
    assert engine.query(model)["prediction"].tolist() == list("abcd")


@in_databases
def test_padded_character_columns(engine):
    X = pd.DataFrame({"kind": ["a", "A", "long one"]})
    engine.create(X.map("{:10}".format), types={"kind": "CHAR(10)"})
    assert engine.query(memoriser(X, [0, 1, 2]))["prediction"].tolist() == [0, 1, 2]


@in_databases
def test_a_column_that_the_table_lacks_is_an_error(engine):
    engine.create(pd.DataFrame({"other": [1.0]}))
    with pytest.raises(Exception, match="income"):
        engine.query(memoriser(pd.DataFrame({"income": [0.0, 1.0]}), [0, 1]))


@in_databases
def test_nan_is_missing(engine):
    model, X = fitted(lrtc.LogisticModelTree)
    engine.create(X)
    gap = "''" if engine.dialect == "sqlite" else "'NaN'"  # SQLite has no NaN
    engine.connection.execute(f"UPDATE rows_ SET x0 = {gap} WHERE x0 IS NULL")
    assert_agrees(engine.query(model), model, X)


@in_databases
@pytest.mark.parametrize("kind", ["SMALLINT", "NUMERIC(10, 2)", "REAL"])
@pytest.mark.parametrize("top", [1, 9])
def test_numeric_column_types(engine, kind, top):
    X = pd.DataFrame({"x": np.arange(40) % (top + 1)})
    model = lrtc.LinearModelTree(max_depth=0).fit(X, X["x"] / 3)
    if kind == "REAL":
        X = (X / 10).astype(np.float32).astype(float)
    engine.create(X, types={"x": kind})
    assert_agrees(engine.query(model), model, X)


@in_databases
def test_case_matters_whatever_the_collation(engine):
    model, X = fitted(lrtc.MultiwayLogisticTree)
    if engine.dialect == "postgres":
        if not engine.connection.execute(
            "SELECT 1 FROM pg_collation WHERE collprovider = 'i'"
        ).rowcount:
            pytest.skip("this PostgreSQL was built without ICU")
        engine.connection.execute(
            "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', "
            "deterministic = false)"
        )
    X = hard_rows(model, X)
    engine.create(X, types={TOWN: "TEXT COLLATE nocase"})
    assert_agrees(engine.query(model), model, X)


def test_spark_gets_its_own_quoting_and_no_variables():
    pytest.importorskip("sqlglot")
    model = memoriser(pd.DataFrame({"a`b": ["${x}", "c:\\'"]}), [0, 1])
    query = lrtc.to_sql(model, "db.t", "spark")
    for part in ("source.`a``b`", "CONCAT('$', '{x}')", r"'c:\\\''", "FROM `db`.`t`"):
        assert part in query


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        (["a", "b"], {"dialect": "oracle"}, "dialect must be"),
        (["a", "b"], {"table": ""}, "cannot quote"),
        (["a", "b"], {"keep": ["k", "k"]}, "one name"),
        (["a", "A"], {}, "one name to sqlite"),
        (["a" * 63 + "1", "a" * 63 + "2"], {"dialect": "postgres"}, "one name to postgres"),
        (["a\0", "b"], {}, "NUL"),
        (["", "b"], {}, "cannot quote"),
        (["${a}", "b"], {"dialect": "spark"}, "cannot quote"),
        (["a", "b"], {"keep": [f"k{j}" for j in range(2000)]}, "Too many columns"),
    ],
)
def test_sql_refuses(columns, arguments, message):
    pytest.importorskip("sqlglot")
    model = memoriser(pd.DataFrame([[0, 0], [1, 0]], columns=columns), [0, 1])
    with pytest.raises(ValueError, match=message):
        lrtc.to_sql(model, **{"table": "t", **arguments})


def test_sql_has_a_limit_on_coefficients():
    pytest.importorskip("sqlglot")
    X = np.random.default_rng(0).normal(size=(220, 1900))
    model = lrtc.LogisticModelTree(max_depth=0, tol=1e9, n_hinges=0, select_terms=False).fit(
        X, np.arange(220) // 2
    )
    with pytest.raises(ValueError, match="Too many coefficients"):
        lrtc.to_sql(model, "t")


@everywhere
@pytest.mark.parametrize(
    ("levels", "labels", "message"),
    [
        ([1, "a"], [0, 1], "mix text and numbers"),
        (["a\0b", "c"], [0, 1], "NUL"),
        ([2**70, 1], [0, 1], "64-bit"),
        (["a", "b"], [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], "labels such as"),
    ],
)
def test_what_cannot_be_expressed_is_refused(engine, levels, labels, message):
    X = pd.DataFrame({"x": pd.Series(levels, dtype=object)})
    model = lrtc.MultiwayLogisticTree(categorical_features=["x"]).fit(X, labels)
    with pytest.raises(ValueError, match=message):
        engine.score(model, pd.DataFrame({"x": ["a"]}))


@in_onnx
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("categorical", [None, [2]])
def test_onnx_takes_one_matrix_for_a_model_fitted_on_an_array(engine, estimator, categorical):
    X = np.random.default_rng(0).normal(size=(100, 3)).round()
    model = estimator(categorical_features=categorical).fit(X, X[:, 0] * X[:, 2] > 0)
    session = engine.session(model)
    prediction, leaf = session.run(["prediction", "leaf"], {"X": X})
    np.testing.assert_allclose(prediction, model.predict(X), atol=1e-12)
    np.testing.assert_array_equal(leaf, model.apply(X))
    assert session.run(["prediction"], {"X": X[:0]})[0].shape == (0,)


@in_onnx
def test_onnx_needs_a_marker_that_is_no_level(engine):
    X = pd.DataFrame({"x": pd.Series(["", "a", None] * 3, dtype=object)})
    model = memoriser(X, [0, 1, 2] * 3)
    with pytest.raises(ValueError, match="Pass another text as missing"):
        lrtc.to_onnx(model)
    assert_agrees(engine.score(model, X, missing="<NA>"), model, X)


@pytest.mark.parametrize(
    ("export", "library"),
    [(lambda model: lrtc.to_sql(model, "t"), "sqlglot"), (lrtc.to_onnx, "onnx")],
)
def test_what_an_export_needs(export, library, monkeypatch):
    model, _ = fitted(lrtc.LogisticModelTree)
    with pytest.raises(NotFittedError):
        export(lrtc.LogisticModelTree())
    with pytest.raises(TypeError, match="not a Pipeline"):
        export(make_pipeline(model))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        export(model)


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_constants_of_a_view_and_domains(engine):
    X = pd.DataFrame({"code": ["007", "7"] * 50, "amount": np.arange(100.0)})
    X["flag"] = np.arange(100) % 3 == 0
    model = lrtc.LinearModelTree().fit(X, X["amount"] + 9 * (X["code"] == "7") + 5 * X["flag"])
    run = engine.connection.execute
    run("CREATE DOMAIN words AS text; CREATE DOMAIN more_words AS words")
    run("CREATE DOMAIN yes_or_no AS boolean")
    run("CREATE VIEW fixed AS SELECT '007' AS code, 'NA' AS amount, 'true' AS flag, 0 AS row_id")
    row = pd.DataFrame({"code": ["007"], "amount": np.nan, "flag": True})
    assert_agrees(engine.query(model, "fixed"), model, row)
    types = {"code": "more_words", "amount": "words", "flag": "yes_or_no"}
    engine.create(row.assign(amount="NA"), "typed", types)
    assert_agrees(engine.query(model, "typed"), model, row)

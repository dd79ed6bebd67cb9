"""What is particular to PMML. The cases that all exports share are in test_exports.py."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import ESTIMATORS, mixed_data, recipe
from export_engines import (  # noqa: F401
    assert_agrees,
    assert_valid_pmml,
    engine_fixture,
    engines_fixture,
    in_pmml,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from shipping_cases import fitted
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import lrtc

pytestmark = pytest.mark.filterwarnings("ignore:Column")


def check(engine, model, X):
    assert_agrees(engine.score(model, X), model, X)


def memoriser(X, y, **params):
    return lrtc.MultiwayLogisticTree(**params).fit(X, y)


def texts(**columns):
    return pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})


def field_types(model):
    fields = ElementTree.fromstring(lrtc.to_pmml(model)).iterfind(".//{*}DataField")
    return {field.get("name"): field.get("dataType") for field in fields}


@in_pmml
@pytest.mark.parametrize("estimator", [lrtc.LogisticModelTree, lrtc.LinearModelTree])
def test_a_binned_model_on_every_edge(engine, estimator):
    model = estimator(binned=True, special_values={"income": [-9, 0]})
    X, y = mixed_data(model, 1500)
    X.loc[::9, "income"], X.loc[::11, "income"], X["flag"] = -9, 0, (y > 0) ^ (X.index % 3 == 0)
    bins, rows = model.fit(X, y).encoding_.bins, [X[:40]]
    assert len(bins) == 4
    for feature, each in bins.items():
        around = [np.nextafter(each.edges, side) for side in (-np.inf, np.inf)]
        numbers = np.concatenate([each.edges, *around, [-9, -0.0, np.nan, 1e300, -1e300]])
        rows.append(X[: len(numbers)].assign(**{X.columns[feature]: numbers}))
    result = pd.concat([engine.score(model, part) for part in rows])
    assert_agrees(result, model, pd.concat(rows).astype({"flag": float}))


@in_pmml
def test_levels_that_xml_would_change_or_cannot_hold(engine):
    levels = [
        "a\x01",
        "a\x02",
        "a%01",
        "a%2501",
        "\ufffe",
        "<a>&amp;]]>",
        "😀",
        "",
        " ",
        "x" * 20000,
    ]
    levels += ["a\r\nb", "a\nb", "a\rb", "a\tb", "a b", " a b", "a\x85", None]
    model = memoriser(texts(x=levels * 2), np.arange(2 * len(levels)) % len(levels))
    assert model.get_n_leaves() == len(levels)
    check(engine, model, texts(x=[*levels, " A\x01", "a\x03", "A%01", "a", "x" * 19999]))


@in_pmml
def test_any_names_levels_and_labels(engine):
    any_text = st.text(st.sampled_from("iIİıΣσςßKk\u212a\x01\x1f\uffff%01 \xa0\u2028"), max_size=3)
    xml_text = st.text(st.sampled_from("aA &<>\"'[]\\$%\t\r\n\x85é名😀"), min_size=1, max_size=6)

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(
        xml_text.filter(str.strip),
        st.lists(any_text | xml_text, min_size=3, max_size=3, unique=True),
        st.lists(xml_text, min_size=3, max_size=3, unique=True),
    )
    def agree(name, levels, labels):
        model = memoriser(texts(**{name: levels * 2}), np.array(labels * 2, object))
        check(engine, model, texts(**{name: [*levels, *map(str.upper, levels), *labels, None]}))

    agree()


@in_pmml
def test_a_split_between_thousands_of_levels(engine):
    X = pd.DataFrame({"x": np.arange(12000) % 6000})
    model = lrtc.LinearModelTree(criterion="squared_error", leaf_model="constant", prune=None)
    model.set_params(max_depth=1, categorical_features=["x"]).fit(X, X["x"] % 2)
    assert model.get_n_leaves() == 2
    check(engine, model, pd.DataFrame({"x": [-0.0, 1, 2, 3, 3001, 5998, 5999, 6000]}))


@in_pmml
def test_no_field_takes_a_columns_name(engine):
    names = ["leaf", "prediction", "probability_1", "target", "node", "score(1)", "centred(leaf)"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 7)), columns=names)
    model = recipe(max_depth=1, min_samples_leaf=20).fit(X, np.arange(60) % 2)
    result = engine.score(model, X)
    assert list(result) == ["prediction_", "probability_0", "probability_1_", "leaf_"]
    assert_agrees(result, model, X)


@in_pmml
def test_the_first_of_many_classes_wins_a_tie(engine):
    X = pd.DataFrame({"x": np.repeat(np.arange(12), 12 - np.arange(12))})
    y = np.concatenate([np.arange(first, 12) for first in range(12)])
    model = memoriser(X, y, categorical_features=["x"])
    assert engine.score(model, X.drop_duplicates())["prediction"].tolist() == list(range(12))


@in_pmml
def test_a_model_of_a_sparse_matrix_takes_its_columns_by_name(engine):
    X = sparse.random(200, 300, density=0.05, format="csr", random_state=0)
    model = lrtc.LinearModelTree(l1_ratio=1.0).fit(X, X[:, 7].toarray().ravel())
    rows = X[X[:, 7].nonzero()[0][:2]]
    scored = engine.score(model, pd.DataFrame(rows.toarray()).add_prefix("x"))
    np.testing.assert_allclose(scored["prediction"], model.predict(rows), 0, 1e-12)


@in_pmml
@pytest.mark.parametrize("name", ["command", "python"])
def test_a_model_of_format_version_1(engine, name):
    folder = Path(__file__).parents[1] / "stored" / "spellings-1"
    model = lrtc.load(folder / f"{name}.json")
    X = pd.read_csv(folder / "new.csv", dtype=str)[model.feature_names_in_]
    numbers = [column for column, kind in field_types(model).items() if kind == "double"]
    X = X.assign(rate=0.1).astype(dict.fromkeys(numbers, float))
    check(engine, model, X)


@in_pmml
@pytest.mark.parametrize("cells", [[False, True], [0, 1], [0.0, 1.0], ["FALSE", " true"]])
def test_a_flag_however_it_is_held(engine, cells):
    X = pd.DataFrame(
        {"flag": [False, True] * 20, "level": pd.Categorical([False] * 20 + [True] * 20)}
    )
    model = lrtc.LinearModelTree(max_depth=0).fit(X, X["flag"] + 2.0 * (X.index >= 20))
    assert_agrees(engine.score(model, texts(flag=cells, level=cells)), model, X.iloc[[0, -1]])


@pytest.mark.parametrize("model", [recipe(), *(estimator() for estimator in ESTIMATORS)], ids=repr)
def test_only_text_and_flags_are_strings(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"share": rng.random(400), "count": rng.integers(3, size=400)})
    X["flag"], X["town"] = rng.random(400) < 0.3, rng.choice(["a", "b"], 400)
    score = 3 * X["share"] + X["count"] + 2 * X["flag"] + 2 * (X["town"] == "a")
    y = (score + rng.normal(size=400) > 4).rename("late")
    types = field_types(model.fit(X, y))
    assert list(types) == [*X, "late"]
    assert [types[name] for name in X] == ["double", "double", "string", "string"]


def test_a_leaf_without_terms_costs_a_line_and_not_a_model():
    X = pd.DataFrame({"x": np.arange(500)})
    model = memoriser(X, X["x"] % 2, categorical_features=["x"])
    assert lrtc.to_pmml(model).count("<RegressionModel") == 2


def test_the_document_is_ascii_and_repeats():
    model, _ = fitted(lrtc.ObliqueLogisticTree, 3)
    document = lrtc.to_pmml(model)
    assert document.isascii()
    assert "\r" not in document
    assert document == lrtc.to_pmml(model)


def test_the_schema_tells_a_bad_document():
    document = lrtc.to_pmml(fitted(lrtc.LogisticModelTree)[0])
    assert_valid_pmml(document)
    for old, new in [("simplemax", "max"), ('"modelChain"', '"x-multiModelChain"')]:
        with pytest.raises(Exception, match="enumeration"):
            assert_valid_pmml(document.replace(old, new))


@pytest.mark.parametrize(
    ("name", "levels", "labels", "message"),
    [
        ("a\x01", ["u", "v"], [0, 1], r"column 'a\\x01': XML cannot hold"),
        ("", ["u", "v"], [0, 1], "name is empty"),
        ("town", ["u", "v"], ["no", "y\x1b"], r"label 'y\\x1b': XML cannot hold"),
        ("town", ["u\0", "v"], [0, 1], "NUL.*column 'town'"),
        ("town", ["u", 1], [0, 1], "column 'town'"),
    ],
)
def test_what_pmml_cannot_hold_is_named(name, levels, labels, message):
    model = memoriser(texts(**{name: levels}), labels, categorical_features=[0])
    with pytest.raises(ValueError, match=message):
        lrtc.to_pmml(model)


def test_what_is_no_model_or_too_large_is_refused(monkeypatch):
    model, _ = fitted(lrtc.LogisticModelTree)
    with pytest.raises(NotFittedError):
        lrtc.to_pmml(lrtc.LogisticModelTree())
    with pytest.raises(TypeError, match="not a Pipeline"):
        lrtc.to_pmml(make_pipeline(model))
    monkeypatch.setattr("lrtc._exports.pmml.MAX_PMML_COEFFICIENTS", 3)
    with pytest.raises(ValueError, match="Too many coefficients"):
        lrtc.to_pmml(model)


def test_only_the_columns_in_use_are_inputs():
    X = pd.DataFrame({"flat": 1.0, "x": np.arange(50.0), "town": "Rome"})
    document = lrtc.to_pmml(lrtc.LinearModelTree().fit(X, X["x"]))
    assert [name for name in X if f'name="{name}"' in document] == ["x"]

"""export_dict and leaf_table, checked by working predictions out from them."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data, recipe, run_python
from reading_cases import CURVED, GROWN, MODELS, Person, awkward_rows, fitted, hostile_data, scores
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    calibration_table,
    export_dict,
    export_text,
)
from lrtc.datasets import load_watermelon


@pytest.mark.parametrize("common", ["a", "b"])
def test_either_of_two_levels_may_be_the_common_one(common):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"plan": np.where(rng.random(400) < 0.8, common, "b" if common == "a" else "a")}
    )
    model = LinearModelTree(max_depth=0).fit(X, 3.0 * (X["plan"] == "b") + rng.normal(size=400))
    term = model.leaf_table().iloc[1]
    assert (term["term"], term["relative_to"]) == ("plan = b", "plan = a")
    assert term["coefficient"] == pytest.approx(3, abs=0.3)
    assert term["standardised"] == pytest.approx(3 * 0.4, abs=0.2)


def value_in_table(person, term, table):
    if not term.feature:
        return 1
    value = person.row[term.feature]
    if term.relative_to == "one unit less":
        is_gap = pd.isna(value) or f"{term.feature} = {value:.15g}" in set(table["term"])
        return term.if_missing if is_gap else np.clip(value, term.low, term.high)
    if pd.isna(value) and not np.isnan(term.if_missing):
        return term.if_missing
    is_unseen = not np.isnan(term.if_unseen) and person.is_unseen(term.feature)
    return term.if_unseen if is_unseen else person.passes(term.term)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "multiway"])
def test_a_score_can_be_worked_out_from_the_leaf_table(name):
    model, X, _ = fitted(name)
    rows, table = awkward_rows(X, 30, seed=1), model.leaf_table()
    assert table["leaf"].nunique() == model.get_n_leaves()
    for i, (leaf, expected) in enumerate(zip(model.apply(rows), scores(model, rows), strict=True)):
        person, terms = Person(X, rows.iloc[i]), table[table["leaf"] == leaf]
        parts = terms["coefficient"] * [
            float(value_in_table(person, t, terms)) for t in terms.itertuples()
        ]
        totals = parts.groupby(terms.get("class", terms["leaf"])).sum()
        np.testing.assert_allclose(totals, expected, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["pooled", "split on levels", "multiway", "regression", "binned codes"]
)
def test_each_training_row_passes_the_rule_of_its_leaf_alone(name):
    model, X, _ = fitted(name)
    leaves = model.leaf_table().drop_duplicates("leaf").set_index("leaf")
    np.testing.assert_array_equal(leaves["rows"], np.bincount(model.apply(X))[leaves.index])
    for (_, row), leaf in zip(X[:60].iterrows(), model.apply(X), strict=False):
        person = Person(X, row)
        passed = [
            node
            for node, rule in leaves["rule"].items()
            if all(person.passes(re.sub(r"^\((.*)\)$", r"\1", t)) for t in rule.split(" and "))
        ]
        assert passed == [leaf]


def test_conditions_on_one_feature_are_merged():
    X = pd.DataFrame({"age": [29, 31, 44, 46] * 10})
    model = MultiwayLogisticTree().fit(X, X["age"].between(30, 45))
    table = model.leaf_table()
    assert set(table["rule"]) == {"age <= 30", "30 < age <= 45", "age > 45"}
    [takes_missing] = table.loc[table["also_takes"] == "missing age", "leaf"]
    assert takes_missing == model.apply(pd.DataFrame({"age": [np.nan]}))[0]


def test_a_split_may_part_missing_values_from_numbers():
    X = pd.DataFrame({"debt": [1, 2, 3, np.nan] * 10})
    model = MultiwayLogisticTree().fit(X, X["debt"].isna())
    assert export_dict(model) == {"debt": {"is not missing": False, "is missing": True}}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_leaf_has_the_coefficients_of_scikit_learn(n_classes):
    model = recipe(max_depth=0)
    X, y = numeric_data(model, n_classes=n_classes)
    X = X * [1, 10, 100, 0.1] + 5
    reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(X, y)
    slopes = model.fit(X, y).leaf_table().query("term != 'intercept'")
    expected = reference[-1].coef_
    np.testing.assert_allclose(slopes["standardised"], expected.ravel(), atol=1e-5)
    np.testing.assert_allclose(slopes["coefficient"], (expected / X.std(axis=0)).ravel(), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("term", "relative_to", "before", "after"),
    [("income", "one unit less", 0.0, 1.0), ("owner = yes", "owner = no", "no", "yes")],
)
def test_an_odds_ratio_is_what_it_says(n_classes, term, relative_to, before, after):
    model = LogisticModelTree(max_depth=0, n_hinges=0)
    X, y = mixed_data(model, n_classes=n_classes)
    table = model.fit(X, y).leaf_table().query(f"term == '{term}'")
    assert len(table) == (n_classes if n_classes > 2 else 1)
    for _, row in table.iterrows():
        p = model.predict_proba(X.iloc[[0, 0]].assign(**{row["feature"]: [before, after]}))
        odds = p[:, row["class"]] / p[:, row["against_class"]]
        assert (row["odds_ratio"], row["relative_to"]) == (
            pytest.approx(odds[1] / odds[0]),
            relative_to,
        )


def test_levels_are_relative_to_the_average_level():
    model, X, _ = fitted("one leaf")
    levels = model.leaf_table().query("feature == 'region'").set_index("term")
    shares = ("region = " + X["region"].fillna("(missing)")).value_counts(normalize=True)
    assert set(levels["relative_to"]) == {"the leaf's average level"}
    assert (levels["coefficient"] * shares).sum() == pytest.approx(0, abs=1e-12)


def test_the_watermelon_dict_is_the_books():
    X, y = load_watermelon()
    assert export_dict(MultiwayLogisticTree().fit(X, y)) == {
        "纹理": {
            "清晰": {"密度": {"<= 0.3815": "否", "> 0.3815": "是"}},
            "稍糊": {"触感": {"硬滑": "否", "软粘": "是"}},
            "模糊": "否",
        }
    }
    # No melon at this node is light, so that value takes the node's majority.
    tree = export_dict(MultiwayLogisticTree(criterion="information_gain").fit(X.iloc[:, :6], y))
    assert tree["纹理"]["清晰"]["根蒂"]["稍蜷"]["色泽"]["浅白"] == "是"


def test_the_dict_of_a_model_tree_holds_equations_that_predict():
    model = LinearModelTree(**GROWN)
    X, y = numeric_data(model)
    X = pd.DataFrame(X, columns=list("abcd"))
    tree = export_dict(model.fit(X, y))
    for row, expected in zip(X[:30].to_dict("records"), model.predict(X), strict=False):
        node = tree
        while isinstance(node, dict):
            [(name, branches)] = node.items()
            [node] = [child for test, child in branches.items() if eval(f"{name} {test}", {}, row)]
        value = eval(node.removeprefix("prediction = "), {"clip": np.clip}, row)
        assert value == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["oblique", "oblique regression", "split on levels"])
def test_the_dict_has_an_entry_for_each_leaf(name):
    def n_ends(node):
        return sum(map(n_ends, node.values())) if isinstance(node, dict) else 1

    model = fitted(name)[0]
    assert n_ends(export_dict(model)) == model.get_n_leaves()


def test_limits_say_what_they_leave_out():
    model = fitted("independent")[0]
    text = export_text(model, max_terms=2, max_classes=2)
    assert text.count("* ") <= 2 * model.get_n_leaves()
    assert "weaker terms" in text
    assert "1 rarer class" in text
    assert export_text(model, max_depth=0).endswith("; splits further\n")
    assert model.leaf_table(max_terms=2).groupby(["leaf", "class"]).size().max() == 3


def test_many_levels_make_a_short_text():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2000, 8000)
    X = pd.DataFrame({"postcode": codes.astype(str)})
    model = LinearModelTree(criterion="squared_error", prune=None, max_depth=1).fit(X, codes % 2)
    assert len(export_text(model)) < 10_000
    assert model.leaf_table()["rule"].str.len().max() < 1_000


def test_a_single_class_is_predicted_without_odds():
    model = LogisticModelTree().fit([[0], [1]], ["yes", "yes"])
    assert export_dict(model) == "yes"
    assert "odds" not in export_text(model) + str(model.explain([0]))


def test_a_line_break_in_a_name_stays_on_its_line():
    X, y = hostile_data()
    text = export_text(LogisticModelTree(**GROWN).fit(X, y))
    assert '_"quoted"\\nline' in text
    assert "\nline" not in text


def test_bad_arguments_are_named():
    with pytest.raises(NotFittedError):
        export_text(LogisticModelTree())
    with pytest.raises(NotFittedError):
        export_dict(make_pipeline(LogisticModelTree()))
    with pytest.raises(ValueError, match="max_terms must be an integer"):
        export_text(fitted("pooled")[0], max_terms=-1)


def test_text_and_reasons_need_no_matplotlib():
    code = """
        import sys, lrtc
        X, y = lrtc.datasets.load_watermelon()
        model = lrtc.MultiwayLogisticTree().fit(X, y)
        lrtc.export_text(model), model.leaf_table(), model.explain(X[:1])
        print("matplotlib" in sys.modules)
    """
    assert run_python(code).strip() == "False"


@pytest.mark.parametrize("name", CURVED)
def test_the_pieces_of_a_curve_are_disjoint_and_say_what_they_add(name):
    model, X, _ = fitted(name)
    table = model.leaf_table().query("feature == 'hours'").dropna(subset="low")
    for _, pieces in table.groupby([c for c in ("leaf", "class") if c in table]):
        assert pieces["term"].is_unique
        assert (pieces["low"].to_numpy()[1:] >= pieces["high"].to_numpy()[:-1]).all()
    pieces = table.dropna(subset="low_to_high").drop_duplicates(["leaf", "term"])
    assert len(pieces) > 2
    checked = 0
    for piece in pieces.itertuples():
        rows = X[model.apply(X) == piece.leaf].iloc[[0, 0]].assign(hours=[piece.low, piece.high])
        if (model.apply(rows) == piece.leaf).all():
            before, after = scores(model, rows).reshape(2, -1)[:, 0]
            assert piece.low_to_high == pytest.approx(after - before, abs=1e-9)
            checked += 1
    assert checked > 2


@pytest.mark.parametrize("name", ["curves", "curves and weights", "oblique models"])
def test_the_first_class_has_the_opposite_coefficients(name):
    model, X, y = fitted(name)
    usual, first = model.leaf_table(), model.leaf_table(target=0)
    pd.testing.assert_frame_equal(model.leaf_table(target=1), usual)
    assert (set(first["class"]), set(first["against_class"])) == ({0}, {1})
    np.testing.assert_allclose(first["coefficient"], -usual["coefficient"])
    np.testing.assert_allclose(
        first["odds_ratio"], np.exp(-usual["coefficient"]).where(usual["term"] != "intercept")
    )
    baseline, values = model.contributions(X, target=0)
    np.testing.assert_allclose(expit(baseline + values.sum(axis=1)), model.predict_proba(X)[:, 0])
    [overall] = calibration_table(model, X, y, n_bins=1, target=0).to_dict("records")
    assert (overall["class"], overall["observed"]) == (0, pytest.approx(np.mean(y == 0)))
    assert overall["predicted"] == pytest.approx(model.predict_proba(X)[:, 0].mean())


def test_the_dict_gives_the_odds_of_the_target():
    model = LogisticModelTree(max_depth=0, class_weight={0: 3, 1: 1})
    X, y = numeric_data(model)
    X = pd.DataFrame(X, columns=list("abcd"))
    name, formula = export_dict(model.fit(X, y), target=0).split(" = ")
    assert name == "log-odds of class 0"
    chances = expit(eval(formula, {"clip": np.clip}, dict(X.items())))
    np.testing.assert_allclose(chances, model.predict_proba(X)[:, 0], atol=0.01)


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("pooled", "bad", "the classes are 0, 1"),
        ("independent", 7, "the classes are 0, 1, 2"),
        ("regression", 1, "a regressor has no classes"),
    ],
)
def test_a_target_must_be_one_of_the_classes(name, target, message):
    model, X, y = fitted(name)
    for read in (
        partial(export_text, model),
        partial(export_dict, model),
        model.leaf_table,
        partial(model.contributions, X),
        partial(calibration_table, model, X, y),
    ):
        with pytest.raises(ValueError, match=message):
            read(target=target)

"""export_text, export_dict and leaf_table, checked by working predictions out from them."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data, output, recipe, run_python
from reading_cases import GROWN, MODELS, awkward_rows, fitted, hostile_data, scores
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    export_dict,
    export_text,
)
from lrtc.datasets import load_watermelon

NUMBER = r"[-+]?(?:inf|\d[\d.e+-]*)"


class Person:
    """Knows the printed text, the row, and which levels training had."""

    def __init__(self, X, row):
        self.row = dict(row)
        self.known = {name: {self.level(each) for each in X[name].unique()} for name in X}

    @staticmethod
    def level(value):
        return "(missing)" if pd.isna(value) else value

    def is_unseen(self, name):
        return self.level(self.row[name]) not in self.known[name]

    def passes(self, test):
        if match := re.fullmatch(r"(.+) is (missing|not missing|unseen)", test):
            name, state = match.groups()
            is_missing = pd.isna(self.row[name])
            return self.is_unseen(name) if state == "unseen" else is_missing == (state == "missing")
        if match := re.fullmatch(rf"(?:({NUMBER}) < )?(.+) (<=|>) ({NUMBER})( or missing)?", test):
            low, name, sign, bound, takes_missing = match.groups()
            if pd.isna(value := self.row[name]):
                return bool(takes_missing)
            return value > float(low or "-inf") and (value <= float(bound)) == (sign == "<=")
        if match := re.fullmatch(rf"(\w+) = ({NUMBER})", test):
            return self.row[match[1]] == float(match[2])
        name, levels, unseen = re.fullmatch(r"(\w+) (?:=|in) (.+?)( or unseen)?", test).groups()
        if self.is_unseen(name):
            return bool(unseen)
        return self.level(self.row[name]) in levels.strip("{}").split(", ")

    def value(self, expression, gaps, stand_in):
        if expression.startswith("["):
            name = expression[1:].split()[0]
            is_unseen = " = " in expression and self.is_unseen(name)
            return float(stand_in or 0) if is_unseen else self.passes(expression[1:-1])
        codes = [float(code) for code in gaps.split(" or ")[1:]]
        row = {k: float(stand_in) if pd.isna(x) or x in codes else x for k, x in self.row.items()}
        return eval(expression, {"clip": np.clip, "inf": math.inf}, row)

    def total(self, lines):
        total = 0
        for line in lines:
            pattern = (
                rf" *((?:{NUMBER} *)+)(?:\(class weights\)|\* (.+?)(?:  +(.+) counts as (.+))?)?"
            )
            figures, expression, gaps, stand_in = re.fullmatch(pattern, line).groups()
            factor = self.value(expression, gaps, stand_in) if expression else 1
            total = total + factor * np.array(figures.split(), dtype=float)
        return total

    def follow(self, lines):
        """The node at which the row ends, and its probabilities or prediction."""
        starts = [i for i, line in enumerate(lines) if line.startswith("|--- ")]
        if not starts:
            return int(re.search(r"\d+", lines[0]).group()), self.answer(lines[1], lines[2:])
        if starts[0]:
            self.row[lines[0].removesuffix(" =")] = self.total(lines[1 : starts[0]])[0]
        spans = zip(starts, [*starts[1:], None], strict=True)
        [(start, stop)] = [span for span in spans if self.passes(lines[span[0]][5:])]
        return self.follow([line[5:] for line in lines[start + 1 : stop]])

    def answer(self, heading, lines):
        if heading.startswith("predicts"):
            return np.array(re.findall(r"= ([^,]+)", heading) or heading.split()[1], dtype=float)
        if heading == "logits =":
            return softmax(self.total(lines[1:]))
        [score] = self.total(lines)
        return expit([-score, score]) if heading.startswith("log-odds") else score


def assert_text_gives_predictions(model, X, rows, atol, **options):
    lines = export_text(model, **options).split("\n\n")[1].splitlines()
    ends, answers = zip(*(Person(X, row).follow(lines) for _, row in rows.iterrows()), strict=True)
    np.testing.assert_array_equal(ends, model.apply(rows))
    np.testing.assert_allclose(answers, output(model, rows), rtol=0, atol=atol)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("precision", "atol"), [(4, 0.01), (None, 1e-9)])
def test_a_prediction_can_be_worked_out_from_the_text(name, precision, atol):
    model, X, _ = fitted(name)
    assert_text_gives_predictions(model, X, awkward_rows(X, 40), atol, precision=precision)


@pytest.mark.parametrize("leaf_model", ["pooled", "constant"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e9, 0)])
def test_the_text_keeps_the_digits_that_the_units_need(leaf_model, scale, shift):
    model = LogisticModelTree(leaf_model=leaf_model, **GROWN)
    X, y = numeric_data(model)
    X = pd.DataFrame(X * scale + shift, columns=list("abcd"))
    assert_text_gives_predictions(model.fit(X, y), X, X[:30], 0.01)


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
    assert_text_gives_predictions(model, X, awkward_rows(X, 20), 0.01)


def value_in_table(person, term, table):
    if not term.feature:
        return 1
    value = person.row[term.feature]
    if term.relative_to == "one unit less":
        is_gap = pd.isna(value) or f"{term.feature} = {value:.15g}" in set(table["term"])
        return term.if_missing if is_gap else np.clip(value, term.low, term.high)
    is_unseen = " = " in term.term and person.is_unseen(term.feature)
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


@pytest.mark.parametrize("name", ["pooled", "split on levels", "multiway", "regression"])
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


def test_a_special_value_is_shown_and_named():
    model, X, _ = fitted("codes")
    text = export_text(model)
    assert "* [income = -999]" in text
    assert "missing or -999 or 99999999 counts as" in text
    assert "income = 99999999, a special value" in str(model.explain(X.iloc[1], n_reasons=9))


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
    model = LogisticModelTree(max_depth=0)
    X, y = mixed_data(model, n_classes=n_classes)
    for _, row in model.fit(X, y).leaf_table().query(f"term == '{term}'").iterrows():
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
    with pytest.raises(TypeError, match=r"model\[-1\]"):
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

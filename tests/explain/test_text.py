"""export_text, checked by working predictions out from the printed text alone."""

import math
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from conftest import numeric_data, output, recipe
from reading_cases import CURVED, GROWN, MODELS, NUMBER, Person, awkward_rows, fitted
from scipy.special import expit, softmax
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree, export_text

NOTES = "Ranges, missing values and unseen levels"
TITLES = {
    "beyond its range": "range",
    "counts as:": "fill",
    "gives the value": "mean",
    "adds, for all": "adds",
}


def cells(line):
    return re.split(r"  +", line.strip())


class Notes:
    """The tables at the end of the text."""

    def __init__(self, text):
        self.tables, places = defaultdict(lambda: defaultdict(dict)), None
        turns = re.search(r"But it turns to ([^.]+)", text)
        self.turns = set(map(int, re.findall(r"\d+", turns[1]))) if turns else set()
        for line in text.splitlines():
            if not line.startswith(" "):
                kind = next((kind for words, kind in TITLES.items() if words in line), None)
                kind, places = kind and (kind, "In a plane" in line), [None]
            elif kind and cells(line)[0] == "in":
                places = cells(line)[1:]
            elif kind:
                subject, *values = cells(line)
                self.tables[kind][subject] |= dict(zip(places, values, strict=True))

    def table(self, kind, place):
        return self.tables[kind, place.startswith("plane")]

    def get(self, kind, subject, place):
        found = self.table(kind, place).get(subject, {})
        cell = found.get(place, found.get(None, "-"))
        return None if cell == "-" else cell

    def adds(self, place):
        """Each feature, the position of a class, and the amount."""
        for subject in self.table("adds", place):
            name, _, k = subject.partition(", for class ")
            yield name, int(k or 0), float(self.get("adds", subject, place) or 0)


class Analyst(Person):
    def __init__(self, X, row, text):
        super().__init__(X, row)
        text, _, notes = text.partition("\n\n" + NOTES)
        text = re.sub(r",\n[| ]+", ", ", text.split("\n\n", 1)[1])
        self.lines = re.sub(r"\n\nChanges to .*", "", text).splitlines()
        self.notes, self.numbers = Notes(notes), set(X.select_dtypes("number"))

    def answer(self):
        """The node at which the row ends, and its probabilities or prediction."""
        place, lines = self.follow(self.lines)
        node, heading = int(place.split()[1]), lines[0]
        if heading.startswith("predicts"):
            figures = re.findall(r"= ([^,]+)", heading) or heading.split()[1]
            return node, np.array(figures, dtype=float)
        score = self.total([line for line in lines if line.startswith(" ")], place)
        if heading == "logits =":
            return node, softmax(score)
        [score] = -score if heading == "log-odds of class 0 =" else score
        return node, expit([-score, score]) if heading.startswith("log-odds") else score

    def follow(self, lines):
        """Where the row ends, and the equations on its way."""
        starts = [i for i, line in enumerate(lines) if line.startswith("|--- ")]
        if not starts:
            return re.search(r"(leaf|node) \d+", lines[0]).group(), lines[1:]
        own = lines[1 : starts[0]]
        if own and own[0].startswith("plane"):
            plane = own[0].removesuffix(" =")
            self.row[plane], own = self.total(own[1:], plane)[0], []
        spans = zip(starts, [*starts[1:], None], strict=True)
        branches = {lines[a][5:]: [line[5:] for line in lines[a + 1 : b]] for a, b in spans}
        passed = [below for test, below in branches.items() if self.passes(test)]
        [below] = passed or [max(branches.values(), key=self.preference)]
        place, later = self.follow(below)
        return place, own + later

    def preference(self, lines):
        node, rows = re.search(r"(\d+): ([\d,.]+) row", lines[0]).groups()
        return int(node) in self.notes.turns, float(rows.replace(",", ""))

    def is_unknown(self, name, place):
        if name not in self.numbers:
            return self.is_unseen(name)
        return pd.isna(self.number(name, place))

    def number(self, name, place):
        value = self.row[name]
        for subject in self.notes.table("fill", place):
            feature, *codes = subject.replace(" or ", " ").replace("missing", "nan").split()
            if feature == name and (pd.isna(value) or value in map(float, codes)):
                return float(self.notes.get("fill", subject, place))
        return value

    def total(self, lines, place):
        total, tables, listed = 0, defaultdict(lambda: defaultdict(list)), defaultdict(list)
        for line in lines:
            if match := re.fullmatch(r" *\+  curve\((\w+)\)", line):
                table = tables[match[1], len(tables)]
            elif re.match(r" +(at|adds|class \d)  +[-+\d]", line):
                table[cells(line)[0]] += map(float, cells(line)[1:])
            elif not re.fullmatch(r"( +class \d)+", line):
                pattern = rf" *((?:{NUMBER} *)+)(?:\(class weights\)|\* (.+?)(?:  \(.+\))?)?"
                figures, term = re.fullmatch(pattern, line).groups()
                factor = self.value(term, place, listed) if term else 1
                total = total + factor * np.array(figures.split(), dtype=float)
        for (name, _), table in tables.items():
            knots = table.pop("at")
            assert (np.diff(knots) > 0).all()
            if not self.is_unknown(name, place):
                x = self.number(name, place)
                adds = np.zeros(np.shape(total))
                for row, y in table.items():  # a class to which the curve adds nothing has no row
                    adds[0 if row == "adds" else int(row.split()[1])] = np.interp(x, knots, y)
                total = total + adds
        for name, k, effect in self.notes.adds(place):
            total[k] += effect * self.is_unknown(name, place)
        return total

    def value(self, term, place, listed):
        if term.startswith("["):
            name = re.sub(rf"^{NUMBER} < ", "", term[1:]).split()[0]
            if name not in self.numbers and self.is_unseen(name):
                return float(self.notes.get("mean", term, place) or 0)
            if pd.isna(self.row[name]) and (mean := self.notes.get("mean", term, place)):
                return float(mean)
            if term.endswith(" is any other]"):
                return not any(listed[name])
            listed[name].append(self.passes(term[1:-1]))
            return listed[name][-1]
        inner, name = re.search(r"(clip\((\w+),.+?\)|[a-z]+)", term).groups()
        name = name or inner
        x = self.number(name, place)
        if pd.isna(x):
            mean = self.notes.get("mean", inner, place)
            return eval(term.replace(inner, mean, 1)) if mean else 0
        if name == inner and (span := self.notes.get("range", name, place)):
            x = np.clip(x, *map(float, span.split(" to ")))
        return eval(term, {"clip": np.clip, "inf": math.inf, name: x})


def assert_text_gives_predictions(model, X, rows, atol, **options):
    text = export_text(model, **options)
    if options.get("precision", 4) is not None:  # only the exact text lists what training lacked
        is_number = rows.notna() & rows.columns.isin(X.select_dtypes("number").columns)
        is_known = rows.apply(lambda x: x.isin(X[x.name]) | x.isna() & X[x.name].isna().any())
        rows = rows[(is_number | is_known).all(axis=1)]
    ends, answers = zip(
        *(Analyst(X, row, text).answer() for _, row in rows.iterrows()), strict=True
    )
    np.testing.assert_array_equal(ends, model.apply(rows))
    np.testing.assert_allclose(answers, output(model, rows), rtol=0, atol=atol)


def forms(model):
    return ["full", "changes"] if model.tree_.has_base else ["full"]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("precision", "atol"), [(4, 0.01), (None, 1e-9)])
def test_a_prediction_can_be_worked_out_from_the_text(name, precision, atol):
    model, X, _ = fitted(name)
    for form in forms(model):
        rows = awkward_rows(X, 40)
        assert_text_gives_predictions(model, X, rows, atol, form=form, precision=precision)


@pytest.mark.parametrize("name", ["curves and weights", "codes", "lines", "oblique models"])
def test_the_text_may_give_the_odds_of_the_first_class(name):
    model, X, _ = fitted(name)
    for form in forms(model):
        text = export_text(model, form=form, target=0)
        assert "The probability of class 0" in text
        assert "log-odds of class 1" not in text
        rows = awkward_rows(X, 20)
        assert_text_gives_predictions(model, X, rows, 1e-9, form=form, target=0, precision=None)


@pytest.mark.parametrize("name", CURVED)
def test_rounding_leaves_the_rows_at_a_step_on_their_side(name):
    model, X, _ = fitted(name)
    pieces = model.leaf_table().groupby("feature")
    knots = {name: [*own["low"].dropna(), *own["high"].dropna()] for name, own in pieces}
    on_knots = X.isin(knots)
    rows = pd.concat([X[on_knots["debt"]], X[on_knots["hours"]][:20]])
    assert len(rows) > 2
    assert_text_gives_predictions(model, X, rows, 0.01)


@pytest.mark.parametrize("leaf_model", ["pooled", "constant"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e9, 0)])
def test_the_text_keeps_the_digits_that_the_units_need(leaf_model, scale, shift):
    model = LogisticModelTree(leaf_model=leaf_model, **GROWN)
    X, y = numeric_data(model)
    X = pd.DataFrame(X * scale + shift, columns=list("abcd"))
    assert_text_gives_predictions(model.fit(X, y), X, X[:30], 0.01)


@pytest.mark.parametrize("unit", [1e-9, 1e200])
def test_curves_read_the_same_in_any_units(unit):
    model, X, y = fitted("curves")
    X = X.assign(hours=X["hours"] * unit, debt=X["debt"] * unit)
    model = clone(model).fit(X, y)
    assert np.isfinite(model.leaf_table().query("term != 'intercept'")["standardised"]).all()
    for form in forms(model):
        assert_text_gives_predictions(model, X, X[:20], 0.01, form=form)


@pytest.mark.parametrize("common", ["a", "b"])
def test_either_of_two_levels_may_be_the_common_one(common):
    rng = np.random.default_rng(0)
    rare, x = "b" if common == "a" else "a", rng.normal(size=800)
    X = pd.DataFrame({"plan": np.where(rng.random(800) < 0.8, common, rare), "x": x})
    y = 3.0 * (X["plan"] == "b") * (1 + (x > 0)) + rng.normal(size=800)
    model = LinearModelTree(split_features=["x"]).fit(X, y)
    for form in forms(model):
        text = export_text(model, form=form)
        assert (text.count("* [plan = b]") > 1, "[plan = a]" in text) == (True, False)
        assert_text_gives_predictions(model, X, awkward_rows(X, 20), 0.01, form=form)


def test_a_line_that_stops_short_of_a_tail_has_its_features_name():
    rng = np.random.default_rng(0)
    x = rng.lognormal(sigma=1.5, size=3000)
    y = np.minimum(x, 12) / 2 + rng.logistic(size=3000) > 1
    model = LogisticModelTree(max_depth=0, n_hinges=0).fit(x[:, None], y)
    table = model.leaf_table().set_index("term")
    assert table.index.tolist() == ["intercept", "x0"]
    assert table.loc["x0", "high"] < x.max() / 2
    assert "clip(x0, " in export_text(model)


def test_only_the_exact_text_lists_what_unknown_values_add():
    model = fitted("curves")[0]
    assert "for all its terms" in export_text(model, precision=None)
    assert "for all its terms" not in export_text(model)
    assert "has the average effect" in export_text(model)


def test_a_special_value_is_shown_and_named():
    model, X, y = fitted("codes")
    model = clone(model).fit(X, y | X["income"].isin([-999, 99999999]))  # so that they matter
    text = export_text(model)
    assert "* [income = -999]" in text
    assert "income missing or -999 or 99999999" in text.split(NOTES)[1]
    assert "income = 99999999, a special value" in str(model.explain(X.iloc[1], n_reasons=9))


def test_the_base_is_printed_once_and_a_node_shows_only_its_changes():
    model = fitted("curves")[0]
    text, changes = export_text(model), model.tree_.changes
    base, tree = text.split(NOTES)[0].split("\nChanges to the log-odds of class 1\n")
    assert text == export_text(model, form="changes")
    assert f"{model.tree_.n_coefficients} coefficients" in text.splitlines()[0]
    assert base.count("curve(hours)") == base.count("[job is any other]") == 1
    assert 0 < tree.count("* ") + tree.count("curve(") <= np.count_nonzero(changes.node)
    assert export_text(model, form="full").count("curve(hours)") == model.get_n_leaves()


def test_a_straight_line_is_a_slope():
    X = pd.DataFrame({"size": np.arange(400) % 41 + 30})
    y = 2 * X["size"] + np.random.default_rng(0).normal(size=400) / 100
    text = export_text(LinearModelTree().fit(X, y), precision=2)
    assert "+20  * (size - 50) / 10" in text
    assert (
        NOTES not in text or "beyond its range" not in text
    )  # the trend goes on too far to matter
    assert "curve" not in text


@pytest.mark.parametrize("name", ["curves", "curves of three classes", "lines"])
def test_the_rules_for_odd_values_stay_at_the_end_and_lines_fit_a_page(name):
    model = fitted(name)[0]
    for form in forms(model):
        text = export_text(model, form=form)
        assert not re.search(
            "unseen|counts as|(age|income|hours) .* or missing", text.split(NOTES)[0]
        )
        assert max(map(len, text.splitlines())) < 100


def test_a_long_condition_is_wrapped():
    codes = np.arange(1200) % 30
    X = pd.DataFrame({"town": [f"a_long_name_{code}" for code in codes]})
    model = LinearModelTree(leaf_model="constant", max_depth=1).fit(X, codes % 2)
    assert max(map(len, export_text(model).splitlines())) < 100
    assert_text_gives_predictions(model, X, awkward_rows(X, 20), 1e-9)


def test_limits_on_the_base_say_what_they_leave_out():
    model = fitted("curves of three classes")[0]
    text = export_text(model, max_terms=2, max_classes=2, max_depth=0).split(NOTES)[0]
    assert len(set(re.findall(r"(?:curve\(|\* [(\[]?(?:clip\()?)(\w+)", text))) == 2
    for words in ("weaker terms", "1 rarer class", "splits further"):
        assert words in text
    assert "|---" not in text


def test_the_form_is_full_unless_terms_were_selected():
    model = fitted("curves unselected")[0]
    assert export_text(model) == export_text(model, form="full")
    with pytest.raises(ValueError, match="form must be 'changes', 'full' or None"):
        export_text(model, form="short")
    with pytest.raises(ValueError, match="has no base and changes"):
        export_text(recipe().fit(*numeric_data(recipe())), form="changes")

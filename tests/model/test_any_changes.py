"""Every reader and export of a model in which any node changes any term.

The text, rules, tables and reasons of such models are checked with the other ``reading_cases``.
"""

import copy
import pickle
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from conftest import assert_identical, held_out_loss, output
from export_engines import assert_agrees, engine_fixture, engines_fixture, everywhere  # noqa: F401
from joint_cases import with_random_changes
from numpy.testing import assert_allclose, assert_array_equal
from reading_cases import RANDOM, awkward_rows, fitted, scores
from scipy.special import expit
from sklearn.base import clone

import lrtc
from lrtc._config import tuning
from lrtc._config.settings import resolve
from lrtc._growth.binning import bin_model
from lrtc._growth.summarising import summarise
from lrtc._model.effects import Effects
from lrtc._model.records import Order
from lrtc._refit.monotone import make_monotone
from lrtc._refit.new_rows import new_rows

each_model = pytest.mark.parametrize("name", RANDOM)
TWO_CLASSES, _, NUMBERS = RANDOM

pytestmark = pytest.mark.usefixtures("off_screen")


@cache
def of_depth(name, depth, seed):
    model, X, y = fitted(name)
    return with_random_changes(clone(model).set_params(max_depth=depth).fit(X, y), X, y, seed), X, y


def varied(row, name, values):
    return row.iloc[[0] * len(values)].assign(**{name: values})


def shared_levels(model):
    """The levels of ``job`` that have each coefficient of each node and output."""
    changes, terms = model.tree_.changes, model.tree_.leaves.terms
    entries = pd.DataFrame({key: getattr(changes, key) for key in ("node", "output", "coef")})
    entries["level"] = terms.level[changes.term]
    groups = entries[terms.feature[changes.term] == 4].groupby(["node", "output", "coef"])["level"]
    return sorted((node, k, "".join("abcdefghij"[i] for i in own)) for (node, k, _), own in groups)


@each_model
def test_a_shared_coefficient_counts_once(name):
    model = fitted(name)[0]
    changes = model.tree_.changes
    repeats = sum(len(levels) - 1 for _, _, levels in shared_levels(model))
    written = len(changes.coef) + np.count_nonzero(changes.intercept)
    assert repeats > 20
    assert model.get_n_coefficients() == written - repeats


@pytest.mark.parametrize(("module", "export"), [("sql_query", "SQL"), ("pmml", "PMML")])
def test_the_limits_of_exports_count_each_level(module, export, monkeypatch):
    model = fitted(NUMBERS)[0]
    limit = f"lrtc._exports.{module}.MAX_{export}_COEFFICIENTS"
    monkeypatch.setattr(limit, model.get_n_coefficients())
    with pytest.raises(ValueError, match="coefficients for"):
        lrtc.to_sql(model, "t") if export == "SQL" else lrtc.to_pmml(model)


def test_levels_that_share_a_coefficient_are_one_term():
    model, _, _ = fitted(TWO_CLASSES)
    groups = [(node, ", ".join(own)) for node, _, own in shared_levels(model) if len(own) > 1]
    picture = "\n".join(each.get_text() for each in lrtc.plot_tree(model, max_terms=99).texts)
    text = lrtc.export_text(model)
    assert len({node for node, _ in groups}) > 5
    for node, levels in groups:
        assert f"* [job in {{{levels}}}]" in text
        assert not node or f"if job in {{{levels[:10]}" in picture
    assert text.count("[job ") == len(shared_levels(model)) + text.count("[job is any other]")


def test_levels_that_share_a_coefficient_are_one_column():
    model = of_depth(NUMBERS, 0, 0)[0]
    labels = [
        each.get_text() for each in lrtc.plot_coefficients(model, max_terms=99).get_xticklabels()
    ]
    groups = [", ".join(own) for _, _, own in shared_levels(model) if len(own) > 1]
    assert groups
    assert {f"job in {{{levels}}}" for levels in groups} <= set(labels)


def test_a_child_that_changes_nothing_says_so():
    model = fitted(TWO_CLASSES)[0]
    assert re.search(r"leaf 14: .*\n[| ]+no changes\n", lrtc.export_text(model))
    picture = "\n".join(each.get_text() for each in lrtc.plot_tree(model).texts)
    assert "no changes" in picture
    assert "only the constant" not in picture


@pytest.mark.parametrize("seed", range(12))
def test_a_slope_holds_wherever_its_words_say(seed):
    """A bend must not pass for a line, or for a ramp that has no end."""
    model, X, _ = of_depth(NUMBERS, 0, seed)
    text = lrtc.export_text(model, precision=None)
    claims = [(c, name, None, None) for c, name in re.findall(r"(\S+)  \* \(?(\w+)[ \n]", text)]
    for piece in model.leaf_table().dropna(subset="low").itertuples():
        low, high = (re.search(rf"{word} (\S+)", piece.term) for word in ("from", "to"))
        if piece.term == piece.feature:  # its only slope, whose range the table gives beside it
            low = high = True
        claims.append((piece.coefficient, piece.feature, low and piece.low, high and piece.high))
    for coef, name, low, high in claims:
        numbers = X[name].dropna()
        low, high = numbers.min() if low is None else low, numbers.max() if high is None else high
        x = np.linspace(low, high, 9)[1:-1] + 1e-7
        assert_allclose(
            np.diff(model.predict(varied(X, name, x))) / np.diff(x), float(coef), 1e-6, 1e-6
        )


@each_model
@pytest.mark.parametrize("seed", range(4))
def test_a_feature_counts_by_the_spread_of_its_effect(name, seed):
    model, X, _ = of_depth(name, 0, seed)
    spread = [scores(model, varied(X, j, X[j].to_numpy())).std(axis=0).mean() for j in X]
    assert_allclose(model.feature_importances_, spread / np.sum(spread), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["hours", "year"])
def test_a_special_value_within_a_curve_is_drawn_at_its_place(name, seed):
    model, X, _ = of_depth(NUMBERS, 0, seed)
    [ax] = lrtc.plot_effects(model, features=name)
    x, drawn = ax.collections[-1].get_offsets().T
    reference = Effects(model.tree_).references.get(X.columns.get_loc(name))
    origin = X[name].to_numpy() if reference is None else [reference]
    mean = model.predict(varied(X, name, origin)).mean()
    assert_array_equal(x, model.tree_.leaves.terms.special_values[X.columns.get_loc(name)])
    assert_allclose(drawn, model.predict(varied(X, name, x)) - mean, atol=1e-9)
    assert ax.get_xlim()[0] > X[name].min() - 2
    assert not ax.get_xlabel()


@pytest.mark.parametrize("name", [TWO_CLASSES, NUMBERS])
def test_a_segments_line_has_the_bends_of_its_rows(name):
    model, X, _ = fitted(name)
    [ax] = lrtc.plot_effects(model, features="income")
    lines = {line.get_label(): line.get_data() for line in ax.lines}
    grid = np.linspace(*X["income"][X["income"] > -999].quantile([0.01, 0.99]), 200)
    for leaf in model.tree_.leaf_nodes:
        labels = ["base", *(f"node {node}" for node in model.tree_.path(leaf))]
        x, drawn = lines[[label for label in labels if label in lines][-1]]
        rows = varied(X[model.apply(X) == leaf], "income", grid)
        rows = rows[model.apply(rows) == leaf]
        assert np.ptp(scores(model, rows) - np.interp(rows["income"], x, drawn)) < 1e-9


def test_a_jump_is_drawn_alike_whichever_child_has_the_intercept():
    model = fitted(TWO_CLASSES)[0]
    other, intercept = copy.copy(model), model.tree_.changes.intercept.copy()
    intercept[1] += 3
    intercept[model.tree_.children(1)] -= 3
    other.tree_ = replace(model.tree_, changes=replace(model.tree_.changes, intercept=intercept))
    first, second = (lrtc.plot_effects(each, features="age")[0].lines for each in (model, other))
    for one, two in zip(first, second, strict=True):
        assert_allclose(one.get_ydata(), two.get_ydata(), atol=1e-9)


@everywhere
@each_model
def test_exports_score_alike(name, engine):
    model, X, _ = fitted(name)
    rows = pd.concat([X[:100], awkward_rows(X, 100)], ignore_index=True)
    assert_agrees(engine.score(model, rows), model, rows)


@each_model
def test_a_stored_model_is_the_same(name, tmp_path):
    model = fitted(name)[0]
    lrtc.save(model, tmp_path / "model.json")
    for again in lrtc.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_identical(again.tree_, model.tree_)
        assert lrtc.export_text(again) == lrtc.export_text(model)


@pytest.mark.parametrize("seed", range(3))
def test_bins_follow_the_curves_and_the_card_follows_the_bins(seed):
    model, X, y = of_depth(TWO_CLASSES, 2, seed)
    binned = copy.copy(model)
    binned.tree_, data = bin_model(model.tree_, new_rows(model, X, y, None))
    binned.encoding_ = data.encoding
    binned.summary_ = summarise(data, y, binned.tree_, resolve(vars(model)))
    binned = pickle.loads(pickle.dumps(binned))  # which checks that the changes add up
    assert_array_equal(binned.apply(X), model.apply(X))
    assert np.var(scores(binned, X) - scores(model, X)) < 0.06 * np.var(scores(model, X))
    assert_array_equal(binned.tree_.changes.intercept[[-1]], 0)
    card, rows = lrtc.scorecard(binned, pdo=10_000), awkward_rows(X)
    assert abs(np.corrcoef(card.score(rows), scores(binned, rows))[0, 1]) > 1 - 1e-7
    assert "job in {" in lrtc.export_text(binned)
    assert len(lrtc.plot_tree(binned).texts) > binned.get_n_leaves()
    assert len(lrtc.plot_effects(binned)) > 4


@each_model
@pytest.mark.parametrize("parts", ["equations", "intercepts"])
def test_a_refit_keeps_shared_levels_and_the_count(name, parts):
    model, X, y = fitted(name)
    X = X.assign(job=X["job"].mask(X.index % 20 == 0, "new"))
    new = pickle.loads(pickle.dumps(model.refit(X, y, parts=parts)))
    assert shared_levels(new) == shared_levels(model)
    pairs = model.tree_.changes.intercept[1:].reshape(-1, 2, len(model.tree_.class_offset))
    n_without_intercepts = np.count_nonzero(~pairs.any(axis=1))  # such siblings now get one
    assert new.get_n_coefficients() == model.get_n_coefficients() + n_without_intercepts
    assert held_out_loss(new, X, y) < 0.9 * held_out_loss(model, X, y)


@pytest.mark.parametrize("name", [TWO_CLASSES, NUMBERS])
def test_mending_a_sign_keeps_shared_levels(name):
    model, X, y = fitted(name)
    model = clone(model).set_params(max_depth=2, segments=[("age", 0)]).fit(X, y)
    model = with_random_changes(model, X, y)  # only a tree that splits on the feature is mended
    data, settings = new_rows(model, X, y, None), resolve(vars(model)).leaves
    new = copy.copy(model)
    new.tree_ = make_monotone(model.tree_, data, [Order(0, 1, ())], settings, 10_000)
    grid = np.linspace(-4, 4, 200)
    falls = [
        min(np.diff(scores(each, varied(X.dropna()[i:], "age", grid))).min() for i in range(30))
        for each in (model, pickle.loads(pickle.dumps(new)))
    ]
    assert falls[0] < -1e-3 < -1e-9 < falls[1]
    assert set(shared_levels(new)) <= set(shared_levels(model))


def many_rows(model, X, n_rows):
    """Of a truth that has the model's terms, and other coefficients."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(X[name].to_numpy(), n_rows) for name in X})
    return rows, 0.3 + 0.7 * scores(model, rows)


def test_a_refit_finds_a_truth_that_has_its_terms():
    model, X, _ = fitted(NUMBERS)
    rows, truth = many_rows(model, X, 20_000)
    y = truth + np.random.default_rng(1).normal(size=len(rows)) / 100
    assert np.std(model.refit(rows, y).predict(rows) - truth) < 0.002


def test_partitions_keep_shared_levels(monkeypatch):
    frames = pytest.importorskip("dask.dataframe")
    model, X, _ = of_depth(TWO_CLASSES, 2, 0)
    rows, truth = many_rows(model, X, 30_000)
    y = pd.Series(np.random.default_rng(1).random(len(rows)) < expit(truth)).astype(int)
    monkeypatch.setattr(tuning, "SAMPLE_CELLS", 1)
    monkeypatch.setattr(tuning, "LEAST_SAMPLE_ROWS", 5000)
    new = model.refit(frames.from_pandas(rows, 3), frames.from_pandas(y, 3))
    assert shared_levels(new) == shared_levels(model)
    assert 0 < np.abs(output(new, X) - output(model.refit(rows, y), X)).mean() < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_inference_on_new_rows_finds_each_leafs_equation(seed):
    model, X, y = fitted(NUMBERS)
    # A split on a feature of few values would leave its terms aliased, and so not comparable.
    model = clone(model).set_params(max_depth=1, split_features=["age"]).fit(X, y)
    model = with_random_changes(model, X, y, seed)
    rows, _ = many_rows(model, X, 6000)
    y = model.predict(rows) + np.random.default_rng(1).normal(size=len(rows)) / 1000
    found = model.leaf_inference(rows, y).query("note == '' and term != 'intercept'")
    both = found.merge(model.leaf_table(), on=["leaf", "term"])
    assert len(both) > 0.9 * len(found) > 40
    errors = (both["coefficient_x"] - both["coefficient_y"]) / both["standard_error"]
    assert errors.abs().max() < 5

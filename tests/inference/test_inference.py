"""``leaf_inference`` against statsmodels, and against the truth of a simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import mixed_data, numeric_data
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._model.records import Summary
from lrtc._model.tree import SLOPE, Changes, Terms, TermStatistics

NUMBERS = ["coefficient", "standard_error", "lower", "upper", "p_value"]
STRAIGHT = {"n_hinges": 0, "clip": False}  # so that a reference knows the terms
pytestmark = pytest.mark.filterwarnings("ignore:These are the rows that chose the curves")
both = pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])


def assert_matches(table, result, alpha=0.05):
    if table["robust"].any() and isinstance(result.model, sm.OLS):
        result = result.get_robustcov_results("HC3", use_t=True)
    interval = np.reshape(result.conf_int(alpha), (-1, 2)).T
    columns = [np.ravel(np.transpose(x)) for x in (result.params, result.bse, result.pvalues)]
    expected = np.column_stack([*columns[:2], *interval, columns[2]])
    np.testing.assert_allclose(table.loc[table["note"] == "", NUMBERS], expected, 1e-6, 1e-9)


def reference_fit(model, y, X):
    design = sm.add_constant(np.asarray(X, dtype=float))
    return sm.MNLogit(y, design).fit(disp=0) if is_classifier(model) else sm.OLS(y, design).fit()


def notes(table):
    return dict(zip(table["term"], table["note"], strict=True))


@pytest.mark.parametrize(
    ("make", "n_classes"), [(LogisticModelTree, 2), (LogisticModelTree, 3), (LinearModelTree, 0)]
)
def test_each_leaf_agrees_with_statsmodels(make, n_classes):
    model = make(max_depth=1, prune=None, split_features=["age"], **STRAIGHT)
    model.fit(*mixed_data(model, n_classes=n_classes))
    X, y = mixed_data(model, 3000, seed=1, n_classes=n_classes)
    table = model.leaf_inference(X, y, confidence=0.9)
    trained = mixed_data(model, n_classes=n_classes)[0]
    design = X[["age", "income"]].assign(
        debt=X["debt"].fillna(trained["debt"].median()), gap=X["debt"].isna()
    )
    levels, terms = ["east", "north", "south", "west", "?"], model.leaf_table()
    assert set(table["leaf"]) == {1, 2}
    for leaf, part in table.groupby("leaf"):
        rows = model.apply(X) == leaf
        shares = trained["region"].fillna("?").value_counts(normalize=True)
        for left_out in ("east", "west"):  # each coding gives all levels but one
            coded = against_average(X["region"].fillna("?"), shares[levels], left_out)
            columns = np.column_stack([design, coded, X["owner"] == "yes"])
            result = reference_fit(model, y[rows], columns[rows])
            assert_matches(part[part["term"] != f"region = {left_out}"], result, alpha=0.1)
        assert (part["rows"] == rows.sum()).all()
        assert set(part["term"][part["note"] == "reference"]) == {"owner = no"}
    assert_same_references(table, terms)


def against_average(values, shares, left_out):
    """Weighted effect coding: the coefficients of all levels have a weighted mean of zero."""
    others = shares.drop(left_out)
    indicators = np.asarray(values)[:, None] == others.index.to_numpy()
    return indicators - np.outer(values == left_out, others / shares[left_out])


def assert_same_references(table, terms):
    pairs = table.query("note == ''").merge(terms, on=["leaf", "term"])
    assert len(pairs)
    assert pairs["relative_to_x"].tolist() == pairs["relative_to_y"].tolist()


def test_the_odds_ratio_of_a_two_by_two_table_has_woolfs_interval():
    X = pd.DataFrame({"smokes": ["yes", "yes", "no", "no"]}).loc[
        np.repeat(range(4), [30, 70, 10, 90])
    ]
    y = np.repeat([1, 0, 1, 0], [30, 70, 10, 90])
    model = LogisticModelTree(max_depth=0).fit(X, y)
    margin = 1.959964 * np.sqrt(1 / 30 + 1 / 70 + 1 / 10 + 1 / 90)
    for target, ratio in [(1, 27 / 7), (0, 7 / 27)]:
        ratios = model.leaf_inference(X, y, target=target).filter(like="odds_ratio").to_numpy()
        np.testing.assert_allclose(ratios[2], ratio * np.exp([0, -margin, margin]), rtol=1e-6)
        assert np.isnan(ratios[:2]).all()
    assert "odds_ratio" not in LinearModelTree(max_depth=0).fit(X, y).leaf_inference(X, y)


def test_levels_without_numbers_are_left_out_of_the_average():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"job": rng.choice(list("abcd"), 600, p=[0.1, 0.2, 0.3, 0.4])})
    X["twin"], y = X["job"], rng.integers(2, size=600)
    model, rows = LogisticModelTree(max_depth=0).fit(X, y), X["job"] != "a"
    table = model.leaf_inference(X[rows], y[rows])
    assert table["note"].tolist() == ["", "constant", "", "", "", "constant"] + ["aliased"] * 3
    assert table["relative_to"][2] == "the leaf's average level, of those with numbers"
    coded = against_average(X["job"][rows], X["job"][rows].value_counts().sort_index(), "b")
    assert_matches(table.drop(index=2), reference_fit(model, y[rows], coded))


@both
def test_a_binned_model_refuses_the_rows_that_chose_its_bins_and_takes_others(make):
    X, y = bent_data(make(), 0)
    model = make(max_depth=0, binned=True).fit(X[["x"]], y)
    with pytest.raises(ValueError, match="rows that chose the bins"):
        model.leaf_inference(X[["x"]][::-1], y[::-1])
    X_new, y_new = bent_data(model, 1)
    table = model.leaf_inference(X_new[["x"]], y_new)
    then, now = (model.encoding_.bins[0].edges.searchsorted(each["x"]) for each in (X, X_new))
    coded = against_average(now, pd.Series(np.bincount(then)), 0)
    assert_matches(table.drop(index=1), reference_fit(model, y_new, coded))
    assert table["term"].tolist() == model.leaf_table()["term"].tolist()
    assert_same_references(table, model.leaf_table())


@both
def test_intervals_cover_the_truth_95_times_in_100(make):
    rng, model = np.random.default_rng(0), make(max_depth=1, prune=None, split_features=[0])
    model.set_params(**STRAIGHT)
    truth = np.array([[-0.5, 1.0, 0.0], [0.5, -1.0, 0.5]])

    def draw():
        X = np.column_stack([rng.integers(2, size=600), rng.normal(size=(600, 2))])
        score = (truth[X[:, 0].astype(int)] * sm.add_constant(X[:, 1:])).sum(axis=1)
        if is_classifier(model):
            return X, rng.random(600) < expit(score)
        return X, score + rng.normal(size=600)

    model.fit(*draw())
    tables = pd.concat([model.leaf_inference(*draw()) for _ in range(200)]).query("note == ''")
    expected = np.tile(truth.ravel(), 200)
    assert 0.93 < ((tables["lower"] < expected) & (expected < tables["upper"])).mean() < 0.97


def test_every_estimator_refuses_its_training_rows_and_takes_others(estimator):
    X, y = mixed_data(estimator)
    with pytest.raises(NotFittedError):
        estimator.leaf_inference(X, y)
    model = estimator.set_params(max_depth=2, prune=None).fit(X, y)
    with pytest.raises(ValueError, match="rows that chose the splits"):
        model.leaf_inference(X[::-1], y[::-1])
    table = model.leaf_inference(*mixed_data(model, 2000, seed=1))
    assert set(table["leaf"]) == set(model.tree_.leaf_nodes)
    assert (table["coefficient"].isna() == ~table["note"].isin(["", "nearly separable"])).all()


def test_a_constant_leaf_gives_the_textbook_log_odds():
    X, y = np.zeros((40, 1)), np.arange(40) < 10
    line = LogisticModelTree(leaf_model="constant").fit(X, y).leaf_inference(X, y).iloc[0]
    assert line["coefficient"] == pytest.approx(np.log(10 / 30))
    assert line["standard_error"] == pytest.approx(np.sqrt(1 / 10 + 1 / 30))
    assert line[["class", "against_class", "term"]].tolist() == [True, False, "intercept"]


@both
def test_count_weights_are_repeated_rows(make):
    model = make(max_depth=0)
    X, y = numeric_data(model, 200)
    counts = np.arange(200) % 4
    weighted = model.fit(X, y).leaf_inference(X, y, counts)
    pd.testing.assert_frame_equal(
        weighted, model.leaf_inference(X.repeat(counts, 0), y.repeat(counts))
    )


@both
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_relative_weights_give_sandwich_errors(make):
    model = make(max_depth=0, **STRAIGHT)
    X, y = numeric_data(model)
    weights, design = np.random.default_rng(0).uniform(500, 5000, len(y)), sm.add_constant(X)
    if is_classifier(model):
        result = sm.GLM(y, design, sm.families.Binomial(), var_weights=weights).fit(cov_type="HC0")
    else:
        result = sm.WLS(y, design, weights).fit(cov_type="HC1", use_t=True)
    assert_matches(model.fit(X, y).leaf_inference(X, y, weights), result)


@both
def test_constant_and_aliased_terms_say_so(make):
    model = make(max_depth=0, **STRAIGHT)
    X, y = numeric_data(model)
    wide = np.column_stack([X, X[:, 0] - 2 * X[:, 1] + 1, np.full(len(X), 0.1)])
    table = model.fit(wide, y).leaf_inference(wide, y)
    assert table["note"].tolist() == [""] * 5 + ["aliased", "constant"]
    assert_matches(table, reference_fit(model, y, X))


@both
@pytest.mark.parametrize(("factor", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_do_not_change_p_values(make, factor, shift):
    model = make(max_depth=0)
    X, y = numeric_data(model)
    plain = model.fit(X, y).leaf_inference(X, y)
    X = X * factor + shift
    moved = model.fit(X, y).leaf_inference(X, y)
    np.testing.assert_allclose(moved["p_value"][1:], plain["p_value"][1:], rtol=1e-4)
    np.testing.assert_allclose(moved["lower"][1:] * factor, plain["lower"][1:], rtol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_separable_means_that_a_plane_parts_the_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, size=(30, 3)) if seed % 2 else rng.normal(size=(30, 3))
    y = 3 * X.sum(axis=1) + rng.logistic(size=30) > 0
    margins = sm.add_constant(X) * np.where(y, 1, -1)[:, None]
    best = linprog(-margins.sum(axis=0), -margins, np.zeros(30), bounds=(-1, 1))
    table = LogisticModelTree(max_depth=0).fit(X, y).leaf_inference(X, y)
    assert (set(table["note"]) == {"separable"}) == (best.fun < -1e-7)


def test_a_level_of_one_class_spoils_only_its_own_term():
    model = LogisticModelTree(max_depth=0, **STRAIGHT)
    numbers, y = numeric_data(model)
    rare = (np.arange(len(y)) < 20) & (y == 1)
    X = pd.DataFrame(numbers).add_prefix("x").assign(kind=np.where(rare, "rare", "usual"))
    table = model.fit(X, y).leaf_inference(X, y)
    assert notes(table)["kind = rare"] == "separable"
    assert_matches(table, reference_fit(model, y[~rare], numbers[~rare]))


def test_leaves_without_an_estimate_say_why():
    model = LogisticModelTree(max_depth=1, prune=None, **STRAIGHT)
    X, y = numeric_data(model)
    model.fit(X, y)
    assert model.leaf_inference(X[:1], y[:1])["note"].tolist() == ["too few rows"] * 2
    assert model.leaf_inference(X[:20], y[:20])["note"].tolist() == ["too few rows"] * 2
    assert model.leaf_inference(X, 0 * y)["note"].tolist() == ["separable"] * 2
    wide = sparse.random(50, 3000, 0.01, format="csr", random_state=0)
    model.set_params(max_depth=0).fit(wide, y[:50])
    assert notes(model.leaf_inference(wide, y[:50])) == {"(all)": "too many terms"}


def test_an_absent_class_is_named_and_the_next_is_the_base():
    model = LogisticModelTree(max_depth=0, **STRAIGHT)
    X, y = numeric_data(model, n_classes=3)
    table = model.fit(X, y).leaf_inference(X[y > 0], y[y > 0])
    assert table.iloc[0][["class", "against_class", "note"]].tolist() == [0, 1, "class absent"]
    assert_matches(table, reference_fit(model, y[y > 0], X[y > 0]))


def test_rows_that_no_term_describes_are_left_out():
    model = LinearModelTree(max_depth=0)
    X, y = mixed_data(model)
    model.fit(X, y)
    X.loc[0, "age"], X.loc[1, "region"] = np.nan, "new"
    pd.testing.assert_frame_equal(model.leaf_inference(X, y), model.leaf_inference(X[2:], y[2:]))


def test_hinges_are_refitted_as_the_slope_of_each_interval():
    x = np.linspace(-1, 1, 101)[:, None]
    model = LinearModelTree(max_depth=0, n_hinges=1).fit(x, abs(x[:, 0]))
    table = model.leaf_inference(2 * x, abs(2 * x[:, 0]))
    np.testing.assert_allclose(table["coefficient"], [0, -1, 1], atol=1e-12)


@both
@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize(
    ("params", "choice"), [({"l1_ratio": 1.0, "alpha": 3.0}, "terms"), ({"n_hinges": 2}, "knots")]
)
def test_rows_that_chose_terms_or_knots_are_refused(make, params, choice, has_record):
    model, y = make(max_depth=0, **params), np.arange(400) % 2
    X, X_new = np.random.default_rng(0).normal(size=(2, 400, 10))
    model.fit(X, y)
    if has_record:
        model.set_params(l1_ratio=0.0, n_hinges=0)
    else:
        model.summary_ = Summary(None)
    with pytest.raises(ValueError, match=f"rows that chose the {choice}"):
        model.leaf_inference(X[::-1], y[::-1])
    assert model.leaf_inference(X_new, y)["coefficient"].notna().all()


def test_training_rows_are_known_without_their_weights_and_in_single_precision():
    model = LinearModelTree(max_depth=1, prune=None, **STRAIGHT)
    X, y = numeric_data(model)
    model.fit(X, y, np.random.default_rng(0).uniform(1, 9, len(y)))
    with pytest.raises(ValueError, match="rows that chose the splits"):
        model.leaf_inference(X.astype(np.float32), y)
    assert len(model.leaf_inference(X, y[::-1])) == 10


def test_later_parameters_change_nothing():
    model = LogisticModelTree(max_depth=0, l1_ratio=1.0, alpha=10.0, weight_kind="count")
    model.fit(*numeric_data(model, n_features=12))
    X, y = numeric_data(model, seed=1, n_features=12)
    weights = np.linspace(1, 5, len(y))
    before = model.leaf_inference(X, y, weights)
    model.set_params(l1_ratio=0.0, weight_kind="relative")
    assert len(before) < 13
    pd.testing.assert_frame_equal(model.leaf_inference(X, y, weights), before)


def test_wild_coefficients_never_come_without_a_note():
    rng, seen = np.random.default_rng(0), set()
    for n_rows in [70, 90, 2000] * 15:
        X = rng.normal(size=(n_rows, 12))
        y = X.sum(axis=1) + rng.logistic(size=n_rows) > 0
        table = LogisticModelTree(max_depth=0, **STRAIGHT).fit(X, y).leaf_inference(X, y)
        seen |= set(table["note"])
        assert not (table.query("note == ''")["coefficient"].abs() > 3).any()
        assert n_rows < 2000 or set(table["note"]) == {""}
    assert "nearly separable" in seen


@both
def test_a_special_value_is_refitted_as_a_term_of_its_own(make):
    model = make(max_depth=0, special_values={1: [-999]}, **STRAIGHT)
    (X, y), (X_new, y_new) = numeric_data(model), numeric_data(model, seed=1)
    X[::7, 1] = X_new[::7, 1] = -999
    table = model.fit(X, y).leaf_inference(X_new, y_new)
    is_code = X_new[:, 1] == -999
    X_new[is_code, 1] = np.median(X[X[:, 1] > -999, 1])
    assert table["term"].iloc[-1] == "x1 = -999"
    assert_matches(table, reference_fit(model, y_new, np.column_stack([X_new, is_code])))


def test_a_lasso_leaf_is_refitted_on_the_terms_that_it_kept():
    X = sparse.random(400, 3000, 0.1, format="csr", random_state=0)
    y = 5 * X[:, [7]].toarray()[:, 0] + np.random.default_rng(0).normal(size=400) / 10
    model = LinearModelTree(max_depth=0, l1_ratio=1.0, alpha=50.0).fit(X[:200], y[:200])
    table = model.leaf_inference(X[200:], y[200:])
    assert table["term"].tolist() == ["intercept", "x7"]
    assert_matches(table, reference_fit(model, y[200:], X[200:, [7]].toarray()))


def test_bad_arguments():
    model = LogisticModelTree(max_depth=0)
    X, y = numeric_data(model)
    model.fit(X, y)
    with pytest.raises(ValueError, match="confidence"):
        model.leaf_inference(X, y, confidence=95)
    with pytest.raises(ValueError, match="y holds 2"):
        model.leaf_inference(X, y + 1)
    with pytest.raises(ValueError, match="inconsistent"):
        model.leaf_inference(X, y[1:])


def bent_data(model, seed, n_rows=3000):
    """A V in ``x``, a jump at one ``grade``, and a weak line in ``z``."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.integers(-4, 5, n_rows), "grade": rng.integers(10, size=n_rows)})
    X["z"] = rng.normal(size=n_rows)
    score = X["x"].abs() / 2 + 2 * (X["grade"] == 6) + X["z"] / 50 - 1
    noise = rng.logistic(size=n_rows)
    return X, (score + noise > 0 if is_classifier(model) else score + noise).to_numpy()


def with_ramps(model, X, y, ramps):
    """A fitted model whose slopes are these (feature, start, stop), whatever the engine found."""
    tree = model.set_params(max_depth=0, **STRAIGHT).fit(X, y).tree_
    feature, start, stop = map(np.array, zip(*ramps, strict=True))
    level, fill = np.full(len(ramps), SLOPE, np.int32), np.full(len(ramps), np.nan)
    terms = Terms(feature.astype(np.int32), level, start, stop, fill, np.empty(0))
    zeros = np.zeros((1, len(ramps)))
    coef, ranges = np.zeros((*tree.leaves.intercept.shape, len(ramps))), (start[None], stop[None])
    changes = Changes.at_leaves(tree.leaves.intercept, coef)
    statistics = TermStatistics(zeros, zeros + 1, *ranges)
    model.tree_ = replace(tree, terms=terms, changes=changes, statistics=statistics)
    return model


# A line and both its halves, which are dependent; a line with a step up and a step down; a line.
RAMPS = [(0, -np.inf, np.inf), (0, -np.inf, 0), (0, 0, np.inf)]
RAMPS += [(1, -np.inf, np.inf), (1, 5, 6), (1, 6, 7), (2, -np.inf, np.inf)]


@both
def test_dependent_ramps_come_out_as_the_slopes_between_knots(make):
    model = with_ramps(make(), *bent_data(make(), 0), RAMPS)
    X, y = bent_data(model, 1)
    table = model.leaf_inference(X, y)
    assert table["term"].tolist() == [
        "intercept", "x up to 0", "x from 0",
        "grade up to 5", "grade from 5 to 6", "grade from 6 to 7", "grade from 7", "z",
    ]  # fmt: skip
    x, grade = X["x"], X["grade"]
    ends = grade.clip(upper=5) + grade.clip(7)  # the two outer pieces share the line's slope
    design = np.column_stack([x.clip(upper=0), x.clip(0), ends, grade.clip(5, 6), grade.clip(6, 7)])
    result = reference_fit(model, y, np.column_stack([design, X["z"]]))
    assert_matches(table.drop(index=6), result)
    np.testing.assert_allclose(table[NUMBERS].loc[6], table[NUMBERS].loc[3])


@both
def test_the_pieces_of_a_fitted_curve_cover_the_truth(make):
    model = make(max_depth=0).fit(*bent_data(make(), 0))
    tables = pd.concat([model.leaf_inference(*bent_data(model, seed)) for seed in range(1, 121)])
    assert set(tables["note"]) == {""}
    assert set(tables["term"]) >= set(model.leaf_table()["term"])
    tables = tables[tables["term"].str.startswith(("x ", "z")) & (tables["note"] == "")]
    is_left = tables["term"].str.contains(r"x up to (?:-|0$)|x from -")
    truth = np.select([is_left, tables["term"].str.startswith("x")], [-0.5, 0.5], 0.02)
    assert set(truth) == {-0.5, 0.5, 0.02}
    assert 0.92 < ((tables["lower"] < truth) & (truth < tables["upper"])).mean() < 0.98


@both
def test_rows_that_chose_curves_refit_them_and_say_so(make):
    X, y = bent_data(make(), 0)
    model = make(max_depth=0).fit(X, y)
    with pytest.warns(UserWarning, match="chose the curves of x, grade"):
        table = model.set_params(n_hinges=2).leaf_inference(X[::-1], y[::-1])
    assert table["term"].tolist() == model.leaf_inference(*bent_data(model, 1))["term"].tolist()
    assert notes(table)["x up to 0"] == notes(table)["grade = 6"] == "chosen by these rows"
    assert notes(table)["intercept"] == ""


def test_a_curve_still_adjusts_for_a_confounder_on_the_training_rows():
    """The young and the old are at risk and are treated more. A line in age cannot see that."""
    rng = np.random.default_rng(0)
    age = rng.uniform(-2, 2, 6000)
    treated = rng.random(6000) < expit(2 * np.abs(age) - 2)
    y = rng.random(6000) < expit(1.5 * np.abs(age) - 1.5 - 0.5 * treated)
    X = pd.DataFrame({"age": age, "treated": treated * 1.0})
    table = LogisticModelTree(max_depth=0).fit(X, y).leaf_inference(X, y).set_index("term")
    assert reference_fit(LogisticModelTree(), y, X).params[2, 0] > 0
    assert table.loc["treated", "lower"] < -0.5 < table.loc["treated", "upper"] < 0
    assert table.loc["treated", "note"] == ""


@both
def test_segments_that_the_user_chose_get_statsmodels_figures_on_the_training_rows(make):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=800), "gender": rng.choice(["f", "m"], 800)})
    model = make(segments=["gender"], split_features=[], **STRAIGHT)
    y = X["x"] + rng.logistic(size=800)
    y = (y > 0 if is_classifier(model) else y).to_numpy()
    table = model.fit(X, y).leaf_inference(X, y)
    for leaf, part in table.groupby("leaf"):
        rows = model.apply(X) == leaf
        assert_matches(part, reference_fit(model, y[rows], X[["x"]][rows]))
    with pytest.raises(ValueError, match="chose the splits"):
        model.set_params(segments=["x"]).fit(X, y).leaf_inference(X, y)


def test_intervals_cover_the_truth_under_uneven_noise():
    rng = np.random.default_rng(0)

    def draw():
        x = rng.normal(size=(300, 1))
        return x, x[:, 0] + x[:, 0] ** 2 * rng.normal(size=300)

    model = LinearModelTree(max_depth=0, **STRAIGHT).fit(*draw())
    slopes = pd.concat([model.leaf_inference(*draw())[1:] for _ in range(300)])
    assert slopes["robust"].all()
    assert ((slopes["lower"] < 1) & (slopes["upper"] > 1)).mean() >= 0.93


def test_a_piece_without_rows_or_of_one_class_spoils_only_itself():
    model = with_ramps(LogisticModelTree(), *bent_data(LogisticModelTree(), 0), RAMPS)
    X, y = bent_data(model, 1)
    rest = X["grade"] != 6
    absent, pure = model.leaf_inference(X[rest], y[rest]), model.leaf_inference(X, y | ~rest)
    assert absent["note"].tolist() == [""] * 4 + ["too few rows"] * 2 + [""] * 2
    assert pure["note"].tolist() == [""] * 4 + ["separable"] * 2 + [""] * 2
    X, y = X[rest], y[rest]
    design = [X["x"].clip(upper=0), X["x"].clip(0), X["grade"], X["z"], X["grade"] > 6]
    expected = np.ravel(reference_fit(model, y, np.column_stack(design)).params)[1:5]
    for table in (absent, pure):
        np.testing.assert_allclose(table["coefficient"][[1, 2, 3, 7]], expected, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_line_and_a_step_that_together_separate_a_few_rows(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([0.0, 9.0], 600), rng.normal(size=600)])
    y = rng.integers(n_classes, size=600)
    X[:3, 0], y[:3] = [1, 2, 3], 0
    ramps = [(0, -np.inf, np.inf), (0, 3, 9), (1, -np.inf, np.inf)]
    model = with_ramps(LogisticModelTree(), X[1:], y[1:], ramps)
    table = model.leaf_inference(X, y)
    assert notes(table)["x0 up to 3"] == "separable"
    expected = reference_fit(model, y[3:], X[3:]).params[-1]
    np.testing.assert_allclose(table.query("term == 'x1'")["coefficient"], expected, rtol=1e-6)


def test_a_step_between_neighbouring_doubles_keeps_its_height():
    rng, after = np.random.default_rng(0), np.nextafter(1, 2)
    x = rng.choice([0, 0.5, 1, after, 2], (2, 500, 1))
    y = x[..., 0] + 3 * (x[..., 0] > 1) + rng.normal(size=(2, 500))
    model = with_ramps(LinearModelTree(), x[0], y[0], [(0, -np.inf, np.inf), (0, 1, after)])
    step = model.leaf_inference(x[1], y[1]).iloc[2]
    result = reference_fit(model, y[1], np.column_stack([x[1], x[1] > 1]))
    found = step[["coefficient", "standard_error"]].to_numpy(float) * (after - 1)
    np.testing.assert_allclose(found, [result.params[2], result.bse[2]], rtol=1e-6)


def test_target_chooses_whose_odds_are_given():
    model = LogisticModelTree(max_depth=0, **STRAIGHT)
    X, y = numeric_data(model)
    labels = np.array(["bad", "good"])[y]
    table = model.fit(X, labels).leaf_inference(X, labels, target="bad")
    assert set(zip(table["class"], table["against_class"], strict=True)) == {("bad", "good")}
    assert_matches(table, reference_fit(model, 1 - y, X))
    assert_matches(model.leaf_inference(X, labels, target="good"), reference_fit(model, y, X))
    with pytest.raises(ValueError, match="target is 'ugly'"):
        model.leaf_inference(X, labels, target="ugly")


def test_a_far_code_that_the_fit_found_gets_a_line():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(1200) < 0.1, -999.0, rng.normal(size=1200))
    y = np.where(x == -999, 3.0, x) + rng.normal(size=1200) / 4
    X = pd.DataFrame({"x": x})
    model = LinearModelTree(max_depth=0).fit(X[:600], y[:600])
    assert model.special_values_ == {"x": [-999.0]}
    for rows in slice(600), slice(600, None):
        table = model.leaf_inference(X[rows], y[rows])
        code = table[table["term"].str.contains("-999")]
        assert code["coefficient"].item() == pytest.approx(3, abs=0.2)

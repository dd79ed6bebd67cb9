"""Imposed splits stay at the top, whatever else is set, and the tree goes on below them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import assert_identical, assert_same_partition, mixed_data, output, recipe
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import lrtc
from lrtc import LinearModelTree, LogisticModelTree

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def noise(n_rows=400, seed=0):
    """No split has any evidence."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "region": rng.choice(["east", "north", "south", "west", "zeta"], n_rows),
            "age": rng.integers(18, 80, n_rows).astype(float),
            "income": rng.normal(size=n_rows),
        }
    )
    return X, (rng.random(n_rows) < 0.4).astype(int)


def only(segments, make=LogisticModelTree, **params):
    return make(segments=segments, split_features=[], **params)


def assert_within_segments(model, X, segment):
    """No leaf holds rows of two segments."""
    leaves = model.apply(X)
    assert len(set(zip(leaves, segment, strict=True))) == len(set(leaves))


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"prune": np.inf},
        {"prune": 3.0},
        {"prune": None, "max_leaf_nodes": 12},
        {"max_leaf_nodes": 10},
        {"max_coefficients": 19},
        {"min_samples_leaf": 1000},
        {"min_impurity_decrease": 10},
        {"max_depth": 4},
        {"leaf_model": "constant"},
        {"leaf_model": "independent", "alpha": 1.0},
        {"l1_ratio": 0.5, "n_hinges": 2},
    ],
    ids=str,
)
def test_nothing_prunes_segments(make, params):
    X, y = noise()
    model = make(segments=["region", ("age", 30.1)], **params).fit(X, y)
    assert_within_segments(model, X, zip(X.region, X.age <= 30.1, strict=True))
    assert model.tree_.feature[0] == 0
    assert np.count_nonzero(model.tree_.threshold == 30.1) == 5
    assert model.get_depth() <= model.max_depth
    assert model.get_n_leaves() <= (model.max_leaf_nodes or 12)
    assert model.get_n_coefficients() <= (model.max_coefficients or np.inf)


@pytest.mark.parametrize(
    ("entry", "segment"),
    [
        ("region", lambda X: X.region.fillna("none")),
        (("region", "north"), lambda X: X.region == "north"),
        (("region", ["north", None]), lambda X: X.region.isna() | (X.region == "north")),
        (
            ("region", [["west"], {"east", "zeta"}]),
            lambda X: (X.region == "west") + 2 * X.region.isin(["east", "zeta"]),
        ),
        ((1, np.int64(30)), lambda X: X.age.fillna(50) <= 30),
        (("age", 70), lambda X: X.age.fillna(50) <= 70),
        (["age", np.array([70, 25, 25])], lambda X: np.digitize(X.age.fillna(50), [25, 70], True)),
        (("age", np.nan), lambda X: X.age.isna()),
        (("age", [30, 40, np.nan]), lambda X: np.digitize(X.age.fillna(99), [30, 40, 90], True)),
    ],
)
def test_each_kind_of_entry(entry, segment):
    X, y = noise()
    X.loc[::9, "age"], X.loc[::11, "region"] = np.nan, None
    assert_same_partition(only([entry]).fit(X, y).apply(X), segment(X))


def test_an_unseen_level_goes_with_the_rest_even_if_that_is_lighter():
    X, y = noise()
    model = only([("region", ["east", "north", "south", "west"])]).fit(X, y)
    assert_array_equal(*model.apply(X[:2].assign(region=["new", "zeta"])))


@pytest.mark.parametrize("n_rows", [1500, 9000], ids=["several folds", "one fold"])
@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_real_splits_are_grown_below_segments_of_unequal_depth(make, n_rows):
    X, y = mixed_data(make(), n_rows)
    model = make(segments=[("debt", [-0.5, 0.5])]).fit(X, y)
    tree = model.tree_
    below = [child for node in np.flatnonzero(tree.feature == 2) for child in tree.children(node)]
    first = [node for node in below if abs(tree.threshold[node]) != 0.5]
    assert tree.feature[first].tolist() == [0, 0, 0]
    assert_allclose(tree.threshold[first], 0, atol=0.2)


def test_segments_of_one_row_survive_the_fold_that_is_kept():
    X, y = noise(9000)
    X.loc[:11, "region"] = list("abcdefghijkl")
    model = LogisticModelTree(segments=["region"]).fit(X, y)
    assert_same_partition(model.apply(X), X.region)
    assert model.tree_.weight[0] == len(X)


def test_folds_may_hold_out_whole_segments():
    X, y = noise()
    model = LogisticModelTree(segments=["region"], cv=GroupKFold(5)).fit(X, y, groups=X.region)
    assert_within_segments(model, X, X.region)
    assert np.isfinite(model.cv_results_.held_out_loss).all()


def test_independent_leaves_are_a_regression_for_each_segment():
    X, y = noise()
    numbers = ["age", "income"]
    model = only(["region"], leaf_model="independent", alpha=1.0, leaf_features=numbers).fit(X, y)
    for _, rows in X.groupby("region"):
        scaled = StandardScaler().fit_transform(rows[numbers])
        expected = LogisticRegression(tol=1e-10).fit(scaled, y[rows.index]).predict_proba(scaled)
        assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
def test_a_number_alone_is_cut_as_cart_cuts_it_in_each_segment(criterion):
    X, y = noise()
    model = only(["region", "income"], criterion=criterion).fit(X, y)
    for _, rows in X.groupby("region"):
        stump = DecisionTreeClassifier(criterion=criterion, max_depth=1, min_samples_leaf=10)
        stump.fit(rows[["income"]], y[rows.index])
        assert_same_partition(model.apply(rows), stump.apply(rows[["income"]]))


def test_a_number_alone_is_cut_where_each_segments_slope_turns():
    X, _ = noise(3000)
    turn = np.where(X.region == "north", 30, 60)
    y = np.where(X.age <= turn, 2, -2) * X.income + np.random.default_rng(1).normal(size=len(X))
    model = only([("region", "north"), "age"], LinearModelTree).fit(X, y)
    assert model.tree_.threshold[1:3].tolist() == [30.5, 60.5]


def test_a_number_is_cut_evenly_where_the_criterion_has_no_cut():
    X = np.arange(6.0)[:, None]
    assert_same_partition(only([0]).fit(X, np.zeros(6)).apply(X), X[:, 0] < 3)


@pytest.mark.parametrize(
    "model",
    [
        recipe(criterion="gini", class_weight={0: 1, 1: 3, 2: 2}),
        recipe(criterion="log_loss"),
        LinearModelTree(criterion="squared_error"),
        LinearModelTree(select_terms=False, n_hinges=0),
    ],
    ids=["gini", "log_loss", "squared_error", "model"],
)
def test_imposing_the_split_that_would_be_found_changes_nothing(model):
    X, y = mixed_data(model, n_classes=3)
    found = clone(model).set_params(max_depth=1, prune=None, split_features=["age"]).fit(X, y)
    imposed = clone(found).set_params(segments=[("age", found.tree_.threshold[0])]).fit(X, y)
    assert_allclose(imposed.tree_.gain, found.tree_.gain, rtol=1e-4)
    assert_allclose(output(imposed, X), output(found, X), atol=1e-2)


def with_splits(make, n_rows, seed=0, own_split=False):
    """Two splits hold in every region. With ``own_split``, a third holds only in the north."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    X["region"] = rng.choice(["east", "north", "south", "west", "zeta"], n_rows)
    score = X.a + np.where(X.b > 0.3, 2 * X.c, np.where(X.d > 0, 2 * X.e - 1, 0))
    score += own_split * ((X.region == "north") & (X.a > 0)) * (3 * X.f + 2)
    if make is LinearModelTree:
        return X, score + rng.normal(size=n_rows)
    return X, np.digitize(score + rng.logistic(size=n_rows) / 2, [-1, 1])


def held_out_loss(model, X, y):
    if isinstance(model, LinearModelTree):
        return np.sqrt(np.mean((model.predict(X) - y) ** 2))
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("prune", ["auto", "cv", 1.0])
@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_segments_that_do_not_differ_cost_next_to_nothing(make, prune):
    train, test = with_splits(make, 1000), with_splits(make, 10_000, seed=1)
    plain = make(prune=prune).fit(*train)
    model = make(prune=prune, segments=["region"]).fit(*train)
    assert held_out_loss(model, *test) < 1.01 * held_out_loss(plain, *test)
    assert_within_segments(model, test[0], test[0].region)
    assert model.tree_.feature[0] == 6


def test_segments_that_share_a_tree_still_get_their_own_slopes():
    X, y = with_splits(LinearModelTree, 1000)
    numbers = list("abcdef")
    model = LinearModelTree(segments=["region"], split_features=numbers, leaf_features=numbers)
    model.fit(X, y + (X.region == "north") * X.f)
    slopes = model.predict(X.assign(f=1)) - model.predict(X.assign(f=0))
    assert_allclose(slopes, X.region == "north", atol=0.25)
    assert np.unique(model.tree_.threshold[model.tree_.feature == 1], return_counts=True)[1] == [5]


def test_a_split_that_is_real_in_one_segment_is_found_there():
    train = with_splits(LinearModelTree, 4000, own_split=True)
    model = LinearModelTree(segments=["region"]).fit(*train)
    X, _ = with_splits(LinearModelTree, 2000, seed=1)
    slopes = model.predict(X.assign(f=1)) - model.predict(X.assign(f=0))
    is_right = np.abs(slopes - 3 * ((X.region == "north") & (X.a > 0))) < 0.5
    assert is_right[X.region == "north"].mean() > 0.95
    assert is_right[X.region != "north"].mean() > 0.99


def test_a_shared_split_that_the_segments_make_is_not_repeated():
    X, y = with_splits(LinearModelTree, 1000)
    X["b"] = X.b > 0.3
    plain = LinearModelTree().fit(X, y)
    model = LinearModelTree(segments=["region", "b"]).fit(X, y)
    assert_allclose(model.predict(X), plain.predict(X))
    assert np.count_nonzero(model.tree_.feature == 1) == 5
    assert_allclose(*(each.tree_.gain[each.tree_.feature == 1].sum() for each in (model, plain)))


@pytest.mark.parametrize(
    "params",
    [
        {"min_samples_leaf": 65},
        {"min_samples_split": 125},
        {"max_depth": 4},
        {"max_leaf_nodes": 14},
        {"max_coefficients": 15},
        {"coef_signs": {"a": 1, "b": 1}},
    ],
    ids=str,
)
def test_a_shared_tree_keeps_the_limits(params):
    X, y = with_splits(LinearModelTree, 1000)
    model = LinearModelTree(segments=["region"], **params).fit(X, y)
    tree = model.tree_
    assert_within_segments(model, X, X.region)
    assert np.bincount(model.apply(X))[tree.leaf_nodes].min() >= model.min_samples_leaf
    assert tree.weight[tree.n_children > 0].min() >= model.min_samples_split
    assert model.get_depth() <= model.max_depth
    assert 5 < model.get_n_leaves() <= (model.max_leaf_nodes or np.inf)
    assert model.get_n_coefficients() <= (model.max_coefficients or np.inf)
    for feature in model.coef_signs or ():
        raised = X.assign(**{feature: X[feature] + 0.5})
        assert (model.predict(raised) >= model.predict(X) - 1e-9).all()


def test_a_jump_below_the_segments_is_not_taken_for_a_curve():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = np.where(X[:, 0] > 0, 3 + 2 * X[:, 1], -3 - 2 * X[:, 1]) + rng.normal(size=3000) / 4
    model = LinearModelTree(segments=[(2, 0.0)]).fit(X, y)
    assert model.tree_.leaves.terms.n_slopes == 3
    assert model.get_n_leaves() == 4


def test_a_threshold_lies_at_the_jump_to_within_a_row():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3000, 3))
        side = X[:, 0] > -0.5
        y = np.where(side, 1, -1) * (2 + X[:, 1] / 2) + X[:, 2] / 2 + rng.normal(size=3000) / 2
        tree = LinearModelTree().fit(X, y).tree_
        assert tree.feature[0] == 0
        assert ((X[:, 0] > tree.threshold[0]) == side).all()


def test_an_empty_side_is_left_out_and_a_cut_made_nowhere_is_reported():
    X, y = noise()
    X.loc[X.region == "north", "age"] = 20
    with pytest.warns(UserWarning, match=r"no cut of 'age' at 300\.0, since") as caught:
        model = only([("region", "north"), ("age", [30, 300])]).fit(X, y)
    assert model.get_n_leaves() == 3
    with pytest.warns(UserWarning, match="'nroth'.*lacks") as more:
        only([("region", ["east", "nroth"])]).fit(X, y)
    assert {each.filename for each in (*caught, *more)} == {__file__}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"segments": ["region"], "max_depth": 2}, "deeper tree than max_depth=2"),
        ({"segments": ["age"], "max_depth": 0}, "deeper tree than max_depth=0"),
        ({"segments": ["region"], "max_leaf_nodes": 4}, "5 leaves, but max_leaf_nodes is 4"),
        # One for the base, and one for each of four splits.
        ({"segments": ["region"], "max_coefficients": 4}, "segments needs 5 intercepts"),
        ({"segments": [("region", ["nroth", 3])]}, "'nroth'.*begin.*'east'"),
        ({"segments": [("region", [["east"], ["east"]])]}, "in two groups"),
        ({"segments": [("age", np.inf)]}, "not a finite number"),
        ({"segments": [("age", [])]}, "neither a feature nor a pair"),
        ({"segments": [("age", 30, 40)]}, "neither a feature nor a pair"),
        ({"segments": ("age", 1)}, r"write \[\('age', 1\)\]"),
    ],
)
def test_contradictions_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        LogisticModelTree(**params).fit(*noise())


def test_no_segments_are_no_change():
    X, y = mixed_data(LogisticModelTree())
    assert_identical(*(LogisticModelTree(segments=each).fit(X, y).tree_ for each in (None, [])))


def test_count_weights_act_as_repeated_rows():
    X, y = noise(200)
    X.loc[::7, "age"] = np.nan
    counts = np.where(X.age < 30, 9, np.arange(200) % 2)
    model = only([("age", 30), "income"], prune=None, alpha=1.0, weight_kind="count")
    repeated = clone(model).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_allclose(output(model.fit(X, y, counts), X), output(repeated, X), atol=1e-6)


def test_wide_sparse_input():
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 400), density=0.1, format="csr", random_state=rng)
    model = only([(7, 0.0), 9]).fit(X, np.arange(300) % 2)
    assert model.tree_.feature[:3].tolist() == [7, 9, 9]
    assert_within_segments(model, X, X[:, [7]].toarray()[:, 0] > 0)


def test_parameters_survive_clone_pickle_and_a_file(tmp_path):
    X, y = noise()
    segments = [("region", [["east"], ("north", "west")]), "income", ["age", [30, 40.5]]]
    model = LogisticModelTree(segments=segments, special_values={"age": [18, 99], 2: -1}).fit(X, y)
    lrtc.save(model, tmp_path / "model.json")
    for copy in clone(model), pickle.loads(pickle.dumps(model)), lrtc.load(tmp_path / "model.json"):
        assert copy.get_params() == model.get_params()
        assert_identical(copy.fit(X, y).tree_, model.tree_)


@pytest.mark.filterwarnings("ignore:segments makes no")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_scikit_learns_checks(make):
    check_estimator(make(segments=[(0, 0.5), 0], special_values={0: [0, 1]}))


@pytest.mark.filterwarnings("ignore:segments makes no")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_fits_keep_their_segments(seed, tmp_path):
    rng = np.random.default_rng(seed)
    make, cart = [(LogisticModelTree, "gini"), (LinearModelTree, "squared_error")][seed % 2]
    choices = {
        "criterion": ["model", cart],
        "leaf_model": ["pooled", "pooled", "independent", "constant"],
        "alpha": ["auto", "auto", 1.0],
        "prune": ["cv", "cv", None, 1.0],
        "max_leaf_nodes": [None, None, 40],
    }
    params = {name: each[rng.integers(len(each))] for name, each in choices.items()}
    model = make(segments=["region", ("age", [-1, 0.25]), "debt"], **params)
    X, y = mixed_data(model, rng.choice([2, 8, 40, 300]), seed, rng.choice([2, 4]))
    model.fit(X, y, [None, rng.integers(1, 4, len(y))][rng.integers(2)])
    assert_within_segments(
        model, X, zip(X.region.fillna(""), X.age > -1, X.age > 0.25, strict=True)
    )
    assert_array_equal(np.unique(model.apply(X)), model.tree_.leaf_nodes)
    assert np.isfinite(output(model, X)).all()
    lrtc.save(model, tmp_path / "model.json")
    assert_identical(lrtc.load(tmp_path / "model.json").tree_, model.tree_)
    assert lrtc.export_text(model)

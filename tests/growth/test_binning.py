"""binned=True: steps that follow the curves, at few and round edges."""

import itertools

import numpy as np
import pandas as pd
import pytest
from conftest import assert_identical, assert_same_model, mixed_data, numeric_data, recipe
from reading_cases import GROWN, curved_data, scores
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._config import method
from lrtc._data.bins import Bins
from lrtc._data.doubts import made_up_rows
from lrtc._growth.binning.edges import roundest
from lrtc._growth.binning.partition import best_partitions, joining_losses
from lrtc._storage.checks import check_tree

KINDS = {
    "changes": (LogisticModelTree(**GROWN), 2),
    "three classes": (LogisticModelTree(class_weight="balanced", **GROWN), 3),
    "regression": (LinearModelTree(**GROWN), 0),
    "equations": (recipe(max_depth=2, clip=True, n_hinges=2), 2),
    "constants": (LinearModelTree(leaf_model="constant", **GROWN), 0),
}


def both(model, X, y, **options):
    """The ordinary model and the binned one."""
    return [clone(model).set_params(binned=flag).fit(X, y, **options) for flag in (False, True)]


def edges_of(model, feature=0):
    return model.encoding_.bins[feature].edges.tolist()


def line(x, seed=0):
    return x + np.random.default_rng([seed, 99]).normal(size=len(x)) * x.std() / 10


@pytest.mark.parametrize("kind", KINDS)
def test_rows_keep_their_leaves_and_nearly_their_scores(kind):
    model, n_classes = KINDS[kind]
    X, y = curved_data(model, n_classes, 800)
    X.loc[::9, "income"] = -999
    smooth, binned = both(model, X, y)
    tree = binned.tree_
    check_tree(tree, binned.encoding_.n_levels)
    assert (tree.leaves.terms.level >= 0).all()
    assert (tree.level_start[tree.feature >= 0] >= 0).all()
    assert tree.has_base == smooth.tree_.has_base
    np.testing.assert_array_equal(binned.apply(X), smooth.apply(X))
    before, after = scores(smooth, X), scores(binned, X)
    assert np.mean((before - after) ** 2) < 0.08 * before.var()
    np.testing.assert_allclose(
        after.mean(axis=0), tree.mean_score[0] + tree.class_offset, atol=1e-9
    )
    np.testing.assert_allclose(binned.feature_importances_, smooth.feature_importances_, atol=0.05)


@pytest.mark.parametrize("model", [LinearModelTree(max_depth=0), LogisticModelTree(max_depth=0)])
def test_a_bin_has_the_mean_of_the_curve_by_weight_and_curvature(model):
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(600, 1)), rng.integers(1, 4, 600)
    y = 2 * x[:, 0] + rng.logistic(size=600)
    is_logistic = isinstance(model, LogisticModelTree)
    smooth, binned = both(model, x, y > 0 if is_logistic else y, sample_weight=counts)
    curve, code = scores(smooth, x), np.searchsorted(edges_of(binned), x[:, 0])
    curvature = expit(curve) * expit(-curve) + method.LEAST_BIN_CURVATURE
    weights = counts * (curvature if is_logistic else 1)
    means = np.bincount(code, weights * curve) / np.bincount(code, weights)
    np.testing.assert_allclose(scores(binned, x), means[code], atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_partitions_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    curves, leaf, weight = (
        rng.normal(size=(7, 4, 3)),
        rng.integers(3, size=(7, 4)),
        rng.random((7, 4)),
    )
    own = weight[..., None] * (leaf[..., None] == np.arange(3))  # by slice, row and leaf

    def mean(a, b):
        return np.average(curves[a:b].reshape(-1, 3), axis=0, weights=weight[a:b].ravel())

    def loss(a, b):
        return (own[a:b] * (curves[a:b] - mean(a, b)) ** 2).sum()

    height, alone = (np.array([f(a, a + 1) for a in range(7)]) for f in (mean, loss))
    excess = (own * (curves - height[:, None])).sum(axis=1)
    slices = height, own.sum(axis=1), excess, weight.sum(axis=1), alone
    must_start = (np.arange(7) == seed + 1).astype(np.uint8)
    least, _ = best_partitions(joining_losses(*slices, must_start))
    assert np.isinf(least[1])
    for k in range(2, 8):
        cuts = (c for c in itertools.combinations(range(1, 7), k - 1) if seed + 1 in c)
        totals = (sum(itertools.starmap(loss, itertools.pairwise([0, *c, 7]))) for c in cuts)
        assert least[k] == pytest.approx(min(totals), abs=1e-12)


def test_a_line_gets_the_fewest_equal_bins_that_lose_little():
    """Of a uniform variable, k equal bins lose 1 / k^2 of the variance."""
    x = np.linspace(0, 700, 3000)
    model = LinearModelTree(binned=True, max_depth=0).fit(x[:, None], line(x))
    assert 1 / 7**2 < method.BINNING_LOSS < 1 / 6**2
    assert edges_of(model) == [100, 200, 300, 400, 500, 600]


def test_bins_go_to_strong_features_and_a_weak_one_drops_out():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 3))
    smooth, binned = both(LinearModelTree(max_depth=0), X, line(X @ [10, 3, 0.3]))
    assert smooth.feature_importances_[2] > 0
    assert len(edges_of(binned, 0)) > 2 * len(edges_of(binned, 1)) > 0
    assert binned.encoding_.levels[2] is None
    assert binned.feature_importances_[2] == 0
    assert binned.ignored_features_ == []
    assert binned.predict(X).mean() == pytest.approx(smooth.predict(X).mean())


def test_a_step_is_met_exactly():
    x = np.random.default_rng(0).integers(200, size=2000)
    model = LinearModelTree(binned=True, max_depth=0).fit(x[:, None], line(5.0 * (x > 73)))
    assert edges_of(model) == [73]


@pytest.mark.parametrize(
    ("n_rows", "n_steep", "at"), [(3000, 40, 503), (3000, 40, -900), (100_000, 6, -900)]
)
def test_a_small_steep_leaf_does_not_share_a_bin_with_far_numbers(n_rows, n_steep, at):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(0, 1000, (2, n_rows))
    is_steep = rng.permutation(n_rows) < n_steep
    x[is_steep] = rng.uniform(at, at + 1, n_steep)
    X, y = np.column_stack([is_steep, x, other]), other / 100 + is_steep * 3 * (x - at)
    model = LinearModelTree(segments=[(0, 0.5)], split_features=[], alpha=1e-6, clip=False)
    smooth, binned = (
        each.predict(X) for each in both(model.set_params(leaf_model="independent"), X, y)
    )
    assert np.mean((smooth - binned) ** 2) < 2 * method.BINNING_LOSS * y.var()


def test_whole_numbers_get_whole_edges_at_splits_too():
    model = LinearModelTree(binned=True, **GROWN)
    X, y = curved_data(model, 0)
    model.fit((X[["age", "income", "hours"]] * 3).round(), y)
    assert model.get_n_leaves() > 2
    assert not any((bins.edges % 1).any() for bins in model.encoding_.bins.values())


@pytest.mark.parametrize(
    ("low", "high", "near", "expected"),
    [
        (30, 31, 30, 30),
        (-1, 0, -1, -1),
        (-0.3, 7, 5, 0),
        (43, 48, 43, 45),
        (46, 49, 47.2, 47),
        (870, 1340, 1300, 1000),
        (0.1234, 0.1239, 0.1234, 0.1235),
        (np.float32(0.3), np.float32(0.4), 0.3, 0.35),
        (1e9 + 0.21, 1e9 + 0.34, 1e9 + 0.21, 1000000000.3),
        (0.7, np.nextafter(0.7, 1), 0.7, 0.7),
        (5e-324, 1e-323, 5e-324, 5e-324),
        (-1.7e308, 1.7e308, -1.7e308, 0),
        (1.2e308, 1.7e308, 1.2e308, 1.5e308),
    ],
)
def test_the_roundest_number(low, high, near, expected):
    assert roundest(low, high, near) == expected


@pytest.mark.parametrize("seed", range(6))
def test_a_monotone_model_stays_monotone_across_splits(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 3))
    X[:, 0] = np.exp(X[:, 0])
    y = X[:, 0] * (X[:, 1] > 0) + np.sin(2 * X[:, 0]) + X[:, 2] * np.sign(X[:, 0] - 1)
    model = LinearModelTree(binned=True, coef_signs=[1, 0, 0], segments=[(0, [0.5, 1, 2])])
    model.set_params(alpha=["auto", 1.0][seed % 2], max_depth=3, prune=None).fit(X, line(y, seed))
    others = np.where(rng.random((60, 3)) < 0.1, np.nan, 2 * rng.normal(size=(60, 3)))
    rows = np.tile(others[:, None], (1, 200, 1))
    rows[..., 0] = np.linspace(-1, 9, 200)
    rises = np.diff(model.predict(rows.reshape(-1, 3)).reshape(60, 200))
    assert rises.min() >= -1e-9
    assert rises.max() > 0.1


def test_a_change_has_coefficients_only_where_it_acts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    X.loc[::5, "c"] = np.nan
    y = 3 * X["a"] + X["c"].fillna(0) * 3 + 4 * X["c"].isna() * np.sign(X["b"])
    model = LinearModelTree(binned=True, max_depth=1, segments=[("b", 0)]).fit(X, line(y))
    tree = model.tree_
    below = tree.changes.term[tree.changes.node > 0]
    below = below[tree.leaves.terms.feature[below] == 2]
    assert len(edges_of(model, 2)) > 2
    assert tree.leaves.terms.level[below].tolist() == [model.encoding_.bins[2].missing] * 2


def test_special_values_and_gaps_have_levels_of_their_own():
    x = np.random.default_rng(0).uniform(0, 10, 900).round(1)
    y = line(x)
    x[:100], x[100:200], y[:100], y[100:200] = -999, np.nan, 20, -7
    X = pd.DataFrame({"x": x, "weak": np.arange(900) % 7})
    smooth, binned = both(LinearModelTree(special_values={"weak": [3, 99]}, max_depth=0), X, y)
    assert binned.special_values_ == smooth.special_values_ == {"x": [-999], "weak": [3, 99]}
    assert binned.encoding_.levels[0][-2:] == ("-999", None)
    np.testing.assert_allclose(binned.predict(X[:200]), smooth.predict(X[:200]), atol=0.05)
    assert binned.predict(X[:1].assign(x=-998)) < 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_gap_that_training_lacked_takes_the_same_way_and_about_the_same_score(kind):
    model, n_classes = KINDS[kind]
    X, y = mixed_data(model, n_classes=n_classes)
    smooth, binned = both(clone(model).set_params(max_depth=1), X, y)
    for name in ("age", "income"):
        rows = X.assign(**{name: np.nan})
        with pytest.warns(UserWarning, match=f"'{name}' is blank in every row"):
            leaves, after = binned.apply(rows), scores(binned, rows)
        with made_up_rows():
            np.testing.assert_array_equal(leaves, smooth.apply(rows))
            assert np.abs(after - scores(smooth, rows)).mean() < 0.2 * scores(smooth, X).std()


def test_leaves_that_share_a_base_share_what_a_new_gap_adds():
    X, y = numeric_data(LinearModelTree())
    X[:, 3] += 2 * X[:, 0]
    model = LinearModelTree(binned=True, max_depth=1, split_features=[0]).fit(X, y + 2 * X[:, 3])
    rows = np.tile(X.mean(axis=0), (2, 1))
    rows[:, 0] = -1, 1
    gaps = rows * [1, 1, 1, np.nan]
    assert len(set(model.apply(rows))) == 2
    with made_up_rows():
        assert np.ptp(model.predict(gaps) - model.predict(rows)) < 1e-9
    assert "missing" not in model.leaf_table()["rule"].sum()


def test_the_cuts_of_segments_stay_as_they_were_given():
    X = pd.DataFrame({"age": np.arange(600) % 60 + 10.0, "x": np.arange(600) % 7})
    model = LinearModelTree(binned=True, segments=[("age", [30.25, 52.5])], split_features=[])
    assert {30.25, 52.5} <= set(edges_of(model.fit(X, line(X["age"]))))


@pytest.mark.parametrize("most", [1, 10, 12])
def test_max_coefficients_counts_the_bins(most):
    model = LogisticModelTree(binned=True, max_coefficients=most)
    assert most - 2 <= model.fit(*numeric_data(model)).get_n_coefficients() <= most


@pytest.mark.parametrize("most", range(2, 7))
def test_a_budget_leaves_room_for_the_bins_of_special_values(most):
    x = np.arange(200.0)[:, None]
    model = LinearModelTree(binned=True, max_coefficients=most, special_values={0: [1, 2, 3, 4]})
    assert model.fit(x, x[:, 0] ** 2).get_n_coefficients() <= most


def test_a_budget_must_hold_an_intercept_for_each_segment():
    x = np.arange(200.0)[:, None]
    model = LinearModelTree(binned=True, max_coefficients=4, segments=[(0, [50, 100, 150])])
    assert model.fit(x, x[:, 0] ** 2).get_n_coefficients() == 4
    with pytest.raises(ValueError, match="max_coefficients is 3, but segments needs 4"):
        model.set_params(max_coefficients=3).fit(x, x[:, 0] ** 2)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e300, 0)])
def test_units_do_not_change_the_steps(scale, shift):
    model = LinearModelTree(binned=True, max_depth=1)
    X, y = numeric_data(model)
    moved = X * scale + shift
    assert_same_model(clone(model).fit(X, y), X, model.fit(moved, y), moved, atol=1e-4)


def test_counts_act_as_repeated_rows():
    model = LogisticModelTree(binned=True, prune=None, max_depth=1, weight_kind="count", alpha=1.0)
    X, y = numeric_data(model, 300)
    counts = np.arange(300) % 3
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_model(model.fit(X, y, sample_weight=counts), X, repeated, X)


def test_a_large_table_gives_one_model_on_any_threads_and_is_left_alone():
    X, y = numeric_data(LinearModelTree(), 60_000)
    X.setflags(write=False)
    copy = X.copy()
    one, two = (
        LinearModelTree(binned=True, max_depth=1, prune=None, n_jobs=n).fit(copy, y) for n in (1, 2)
    )
    assert_identical(one.tree_, two.tree_)
    for table in copy, X, pd.DataFrame(copy, copy=False), np.asfortranarray(X):
        np.testing.assert_array_equal(two.predict(table), one.predict(X))
    np.testing.assert_array_equal(copy, X)
    np.testing.assert_array_equal(np.bincount(one.apply(X))[1:], one.tree_.weight[1:])


@pytest.mark.parametrize(
    "column", [[1.0] * 40, [np.nan] * 40, [1, np.nan] * 20, ["a", "b"] * 20, [True, False] * 20]
)
@pytest.mark.parametrize("y", [[0, 1] * 20, [1] * 40])
def test_tables_with_nothing_to_lose(column, y):
    X = pd.DataFrame({"x": column})
    smooth, binned = both(LogisticModelTree(), X, y)
    np.testing.assert_allclose(binned.predict_proba(X), smooth.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("n_edges", [0, 1, 4, 5, 33])
def test_the_cut_is_searchsorted(n_edges):
    edges = np.sort(np.random.default_rng(0).normal(size=n_edges))
    x = np.concatenate([edges, np.nextafter(edges, 9), np.linspace(-3, 3, 50)])
    bins = Bins(edges, [-999, 7])
    np.testing.assert_array_equal(bins.cut(x), edges.searchsorted(x))
    np.testing.assert_array_equal(bins.cut([-999, 7, np.nan]), n_edges + np.array([1, 2, 3]))
    np.testing.assert_array_equal(bins.cut(bins.examples), np.arange(len(bins.labels)))


@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize("name", ["age", "unused"])
def test_infinity_is_refused(name, n_rows):
    X, y = mixed_data(LogisticModelTree())
    model = LogisticModelTree(binned=True).fit(X.assign(unused=0.0), y)
    with pytest.raises(ValueError, match=f"'{name}' contains infinity"):
        model.predict(X[:n_rows].assign(**{"unused": 0.0, name: -np.inf}))


def test_wide_sparse_input_is_refused_in_fit_but_can_be_scored():
    X = sparse.random(200, 300, 0.05, format="csr", random_state=0)
    y = line(X[:, :3].toarray().sum(axis=1))
    model = LinearModelTree(binned=True, max_depth=0, n_hinges=0)
    with pytest.raises(ValueError, match="binned=True cannot take a wide sparse matrix"):
        model.fit(X, y)
    assert model.fit(X.toarray(), y).encoding_.bins
    np.testing.assert_array_equal(model.predict(X), model.predict(X.toarray()))


def test_a_tree_with_too_many_thresholds_is_refused():
    x = np.arange(1100.0)
    model = LinearModelTree(binned=True, leaf_model="constant", criterion="squared_error")
    model.set_params(prune=None, max_depth=None, min_samples_leaf=1)
    with pytest.raises(ValueError, match="Too many thresholds of one binned feature"):
        model.fit(x[:, None], x)

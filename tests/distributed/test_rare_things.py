"""Whatever is rare, or is held by one partition, reaches the model."""

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data, target_for
from dask_cases import (  # noqa: F401
    N_ROWS,
    assert_describes,
    from_frames,
    in_parts,
    small_samples,
)
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._distributed import summary
from lrtc._distributed.partitions import Partitions, TableRows
from lrtc._distributed.sampling import take_sample


def test_a_rare_class_still_shapes_the_tree():
    X = np.random.default_rng(0).normal(size=(100_000, 4))
    signal = np.where(X[:, 0] > 0, 2, -2) * X[:, 1] - 8.5
    y = target_for(LogisticModelTree(), signal)
    model = LogisticModelTree().fit(*in_parts(3, X, y))
    assert roc_auc_score(y, model.decision_function(X)) > roc_auc_score(y, signal) - 0.03
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.02)
    assert model.n_iter_ <= 5  # since it starts from the true rates, and not the sample's


def test_a_class_of_one_row_survives():
    X, y = numeric_data(LogisticModelTree(), N_ROWS)
    y[-1] = 2
    model = LogisticModelTree().fit(*in_parts(3, X, y))
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X)[:, 2].sum() == pytest.approx(1, abs=0.5)


def test_rare_levels_get_their_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=60_000), "shop": pd.Categorical(["a"] * 60_000, [*"abcd"])}
    )
    X.loc[59_940:, "shop"] = [*"bcd"] * 20
    y = X["x"].to_numpy() + 1.5 * (X["shop"] != "a").to_numpy() + rng.normal(size=len(X))
    model = LinearModelTree().fit(*in_parts(3, X, y))
    errors = pd.Series(y - model.predict(X)).groupby(X["shop"], observed=True).mean()
    assert errors.abs().max() < 0.3
    sample = take_sample(Partitions(TableRows(*in_parts(3, X, y))), False, np.zeros(2, bool), 0)
    assert (sample.rows.X["shop"] != "a").sum() == 60
    assert (1 / sample.chance).sum() == pytest.approx(len(X), rel=0.08)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_code", [True, False])
def test_a_few_far_rows_do_not_bend_a_slope(seed, is_code):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60_000, 3))
    signal = np.where(X[:, 0] > 0, 1.5, -1) * X[:, 1] + X[:, 2]
    far = rng.choice(len(X), 8, replace=False)
    X[far, 2] = 99_999 if is_code else rng.uniform(5e4, 1e5, 8)
    model = LinearModelTree().fit(*in_parts(3, X, signal + rng.normal(size=len(X))))
    assert np.delete((model.predict(X) - signal) ** 2, far).mean() < 0.1
    assert bool(model.special_values_) == is_code


def test_an_identifier_adds_nothing_to_the_sample():
    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    X["ticket"] = [f"t{i}" for i in range(N_ROWS)]
    sample = take_sample(
        Partitions(TableRows(*in_parts(3, X, y))), True, np.zeros(X.shape[1], bool), 0
    )
    assert sample.share < 0.35
    assert list(LogisticModelTree().fit(*in_parts(3, X, y)).ignored_features_) == ["ticket"]


@pytest.mark.parametrize("leaf_model", ["independent", "constant"])
def test_class_weights_do_not_count_a_rare_class_twice(leaf_model):
    X = np.random.default_rng(0).normal(size=(150_000, 3))
    model = LogisticModelTree(leaf_model=leaf_model, class_weight="balanced")
    y = target_for(model, np.where(X[:, 0] > 0, 2, -2) * X[:, 1] - 8)
    losses = []
    for rows in in_parts(3, X, y), (X, y):
        own = -np.log(model.fit(*rows).predict_proba(X)[np.arange(len(y)), y])
        losses.append(own[y == 0].mean() + own[y == 1].mean())
    assert losses[0] < 1.25 * losses[1]


def test_a_splitters_sizes_count_the_tables_rows():
    X, y = numeric_data(LogisticModelTree(), N_ROWS)
    splitter = TimeSeriesSplit(3, test_size=N_ROWS // 5, gap=100)
    model = LogisticModelTree(cv=splitter).fit(*in_parts(3, X, y))
    assert model.get_n_leaves() > 1
    assert splitter.test_size == N_ROWS // 5


def test_every_level_is_known_though_most_are_too_rare_to_sample():
    rng = np.random.default_rng(0)
    shops = [*rng.choice(["a", "b"], N_ROWS - 600), *(f"shop {i // 2}" for i in range(600))]
    X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "shop": shops})
    model = LinearModelTree(max_depth=0).fit(*in_parts(3, X, X["x"] + rng.normal(size=N_ROWS)))
    assert set(model.encoding_.levels[1]) == set(shops)


def test_the_range_and_the_gaps_are_those_of_all_rows():
    X = np.random.default_rng(0).uniform(-1, 1, size=(N_ROWS, 2))
    X[[10, 5000], 0] = -3, 4
    y = X.sum(axis=1)
    X[3000, 1] = np.nan
    model = LinearModelTree(max_depth=0, alpha=1e-6).fit(*in_parts(3, X, y))
    assert_allclose(model.predict([[-3, 0], [4, 0], [9, 0]]), [-3, 4, 4], atol=0.01)
    assert model.predict(X[[3000]]) == pytest.approx(y[3000], abs=0.01)


@pytest.mark.parametrize(
    "dtype", ["object", "string", "category", "numeric category", "marked", "boolean", "Int64"]
)
def test_each_kind_of_column_is_read_as_in_memory(dtype):
    rng = np.random.default_rng(0)
    # Sorted, so that each partition has levels of its own, and the last has only gaps.
    codes = np.repeat([0, 1, 2, np.nan], N_ROWS // 4)
    column = pd.Series(codes)
    if dtype in ("object", "string", "category"):
        column = column.map({0: "c", 1: "a", 2: "b"}).astype(object)
    column = column.clip(0, 1) if dtype == "boolean" else column
    y = np.nan_to_num(codes == 1) * 2 - np.isnan(codes) + rng.normal(size=N_ROWS)
    frame = pd.DataFrame({"x": rng.normal(size=N_ROWS), "kind": column, "y": y})
    dtypes = {"kind": {"numeric category": "category", "marked": float}.get(dtype, dtype)}
    table = from_frames([frame[i : i + 1500].astype(dtypes) for i in range(0, N_ROWS, 1500)])
    params = {"categorical_features": ["kind"]} if dtype == "marked" else {}
    X = frame.astype(dtypes)[["x", "kind"]]
    model = LinearModelTree(cv=3, **params).fit(table[["x", "kind"]], table["y"])
    expected = LinearModelTree(cv=3, **params).fit(X, y)
    assert model.encoding_.levels == expected.encoding_.levels
    assert np.abs(model.predict(X) - expected.predict(X)).mean() < 0.05


def test_categories_may_be_unknown_in_advance():
    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    order = X["region"].fillna("~").argsort().to_numpy()
    lazy_X, lazy_y = in_parts(5, X := X.iloc[order], y := y[order])
    lazy_X = lazy_X.astype({"region": "category"})
    assert not lazy_X["region"].cat.known
    model = LogisticModelTree().fit(lazy_X, lazy_y)
    assert set(model.encoding_.levels[3]) == {"north", "south", "east", "west", None}
    assert_describes(model, X, y)


def test_signs_hold_in_numbers_and_ordered_categories():
    rng = np.random.default_rng(0)
    grades, codes = ["low", "fair", "good", "best"], rng.integers(4, size=N_ROWS)
    grade = pd.Categorical.from_codes(codes, grades, ordered=True)
    X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "grade": grade})
    model = LogisticModelTree(coef_signs={"x": 1, "grade": 1})
    model.fit(*in_parts(3, X, target_for(model, np.sin(2 * X["x"]) + np.r_[0, 1, 0.7, 2][codes])))
    grid = pd.DataFrame({"x": np.linspace(-3, 3, 50).repeat(4), "grade": grades * 50})
    scores = model.decision_function(grid).reshape(50, 4)
    assert min(np.diff(scores, axis=0).min(), np.diff(scores, axis=1).min()) > -1e-9
    assert (scores[:, 3] - scores[:, 0]).mean() > 1.5


def test_identifiers_are_left_out_as_in_memory(monkeypatch):
    monkeypatch.setattr(summary, "MAX_LEVELS", 1000)  # or a row of each ticket is drawn
    X, y = mixed_data(LogisticModelTree(), n_rows := 12_000)
    numbers = np.arange(n_rows)
    X = X.assign(ticket=[f"t{i}" for i in numbers], customer_id=7 * numbers, row=numbers)
    model = LogisticModelTree(max_depth=1).fit(*in_parts(3, X, y))
    assert model.ignored_features_ == ["ticket", "customer_id", "row"]
    assert_describes(model, X, y)


def test_a_level_that_is_rare_in_the_sample_is_no_identifier():
    rng = np.random.default_rng(0)
    codes = rng.integers(5000, size=60_000)
    X = pd.DataFrame({"x": rng.normal(size=len(codes)), "postcode": [f"p{i}" for i in codes]})
    y = X["x"].to_numpy() + rng.normal(size=len(X))
    assert LinearModelTree(max_depth=0).fit(*in_parts(2, X, y)).ignored_features_ == []


def test_the_leaf_minimum_counts_the_rows_of_the_table():
    X, y = numeric_data(LogisticModelTree(), N_ROWS)
    tree = LogisticModelTree(min_samples_leaf=1000).fit(*in_parts(3, X, y)).tree_
    assert len(tree.leaf_nodes) > 1
    assert tree.weight[tree.leaf_nodes].min() >= 900


def test_the_penalties_of_the_sample_still_hold_noise_back():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(60, size=(2 * N_ROWS, 3)).astype(str)).add_prefix("noise")
    X["x"] = rng.normal(size=len(X))
    model = LogisticModelTree(max_depth=0, select_terms=False)
    y = target_for(model, X["x"])
    model.fit(*in_parts(3, X[:N_ROWS], y[:N_ROWS]))
    assert model.decision_function(X.assign(x=0.0)).std() < 0.15

"""A tree is grown on a sample of the partitions, and its equations are those of all rows."""

from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import assert_identical, mixed_data, numeric_data, output, target_for
from dask_cases import N_ROWS, assert_describes, from_frames, in_parts, small_samples  # noqa: F401
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import lrtc
from lrtc import LinearModelTree, LogisticModelTree
from lrtc._distributed.partitions import Partitions, TableRows
from lrtc._distributed.sampling import take_sample

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
KINDS = [(LogisticModelTree, 2), (LogisticModelTree, 3), (LinearModelTree, 2)]


@pytest.mark.parametrize(("make", "n_classes"), KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_one_leaf_is_scikit_learns_model_of_all_rows(make, n_classes, weighted):
    model = make(max_depth=0, alpha=200.0, clip=False, random_state=0)
    X, y = numeric_data(model, N_ROWS, n_classes=n_classes)
    weights = np.random.default_rng(0).integers(0, 4, N_ROWS) if weighted else np.ones(N_ROWS)
    model.fit(*in_parts(4, X, y, weights)[: 2 + weighted])
    scaled = StandardScaler().fit(X, sample_weight=weights).transform(X)
    peer = Ridge(200.0) if make is LinearModelTree else LogisticRegression(C=1 / 200, tol=1e-10)
    # A regressor's ridge is carried over from the sample in units of the sample's noise, which is
    # a few per cent off that of all rows. It acts only on the small move from the sample's fit,
    # and shifts a prediction by about 1e-4 of the target's deviation, which is 3.
    atol = 5e-4 if make is LinearModelTree else 1e-4
    assert_allclose(output(model, X), output(peer.fit(scaled, y, weights), scaled), atol=atol)


@pytest.mark.parametrize(("make", "n_classes"), KINDS)
@pytest.mark.parametrize("data", [numeric_data, mixed_data])
def test_leaves_describe_all_rows_and_predict_as_in_memory(make, n_classes, data):
    X, y = data(make(), N_ROWS, 0, n_classes)
    model, new = make().fit(*in_parts(3, X, y)), data(make(), N_ROWS, 1)[0]
    assert model.get_n_leaves() > 1
    assert model.tree_.weight[0] == pytest.approx(N_ROWS)
    assert_describes(model, X, y)
    assert np.abs(output(model, new) - output(make().fit(X, y), new)).mean() < 0.05


@pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])
def test_a_table_that_is_its_own_sample_gives_the_model_in_memory(make):
    X, y = mixed_data(make(), 1000)
    weights, groups = np.arange(1000) % 3, np.arange(1000) // 4
    model = make().fit(*in_parts([0, 1, 400], X, y, weights, groups))
    assert_identical(model.tree_, make().fit(X, y, weights, groups).tree_)


@pytest.mark.parametrize("kind", ["counts", "survey", "shares"])
def test_weights_are_read_as_in_memory(kind):
    X, y = numeric_data(LogisticModelTree(), N_ROWS)
    weights = np.random.default_rng(0).integers(0, 4, N_ROWS) * (1 + y)
    weights = weights * {"counts": 1, "survey": 1234.5, "shares": 1e-4}[kind]
    weights[:500] = 0
    model = LogisticModelTree().fit(*in_parts([500, 3000], X, y, weights))
    assert_describes(model, X, y, weights)
    expected = LogisticModelTree(max_depth=0).fit(X, y, weights).tree_.weight[0]
    assert model.tree_.weight[0] == pytest.approx(expected, rel=0.05)


def test_rows_of_no_weight_are_as_if_absent():
    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    kept = np.arange(N_ROWS) % 5 > 0
    X.loc[~kept, ["age", "region"]], y[~kept] = [1e9, "nowhere"], 7
    model = LogisticModelTree().fit(*in_parts(3, X, y, kept * 1.0))
    without = LogisticModelTree().fit(*in_parts(3, X[kept], y[kept]))
    assert_allclose(output(model, X[kept]), output(without, X[kept]), atol=1e-6)


def test_partitions_may_be_sorted_by_class_empty_or_of_one_row():
    X, y = mixed_data(LogisticModelTree(), N_ROWS, n_classes=3)
    order = y.argsort(kind="stable")
    X, y = X.iloc[order], np.array(["high", "low", "mid"], dtype=object)[y[order]]
    model = LogisticModelTree().fit(*in_parts([0, 1, 2000, 2000, 4000, 5999, 6000], X, y))
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_describes(model, X, y)
    assert model.score(X, y) > LogisticModelTree().fit(X, y).score(X, y) - 0.02


def test_the_order_of_the_sums_does_not_depend_on_the_threads():
    lazy = in_parts(10, *numeric_data(LogisticModelTree(), N_ROWS))
    alone = LogisticModelTree().fit(*lazy)
    with dask.config.set(scheduler="threads", num_workers=4):
        assert_identical(LogisticModelTree().fit(*lazy).tree_, alone.tree_)


@pytest.mark.parametrize("separable", [False, True])
def test_a_partition_is_read_at_most_twelve_times(separable):
    def read(frame):
        reads[frame.index[0]] += 1
        return frame

    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    frame, reads = X.assign(y=X["income"] > 0 if separable else y, w=2), Counter()
    table = from_frames([frame[:3000], frame[3000:]], read)
    LogisticModelTree().fit(table.drop(columns=["y", "w"]), table["y"], table["w"])
    assert 3 <= reads[0] == reads[3000] <= 12


@pytest.mark.parametrize(("kind", "apart"), [("parquet", False), ("parquet", True), ("csv", True)])
def test_files_give_the_model_of_their_rows(kind, apart, tmp_path):
    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    for i in range(4):
        write = getattr(X.assign(y=y)[1500 * i : 1500 * (i + 1)], f"to_{kind}")
        write(tmp_path / f"{i}.{kind}", index=False)
    read, files = getattr(dd, f"read_{kind}"), str(tmp_path / f"*.{kind}")
    only_y = {"columns" if kind == "parquet" else "usecols": ["y"]}
    table = read(files)
    model = LogisticModelTree().fit(
        table[list(X)], (read(files, **only_y) if apart else table)["y"]
    )
    expected = LogisticModelTree().fit(*in_parts(2, X, y))
    assert_allclose(output(model, X), output(expected, X), atol=1e-6)


def test_arrays_of_unknown_sizes_may_be_mixed_with_frames():
    X, y = numeric_data(LinearModelTree(), N_ROWS)
    frame, series = in_parts(3, pd.DataFrame(X), y)
    for lazy in [(frame, series.to_dask_array()), (frame.to_dask_array(), series)]:
        assert_describes(LinearModelTree(max_depth=1).fit(*lazy), X, y)


def test_an_array_may_be_chunked_by_column_with_its_target_in_memory():
    X, y = numeric_data(LinearModelTree(), N_ROWS)
    assert_describes(LinearModelTree().fit(in_parts(3, X)[0].rechunk({1: 2}), y), X, y)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 5}])
@pytest.mark.parametrize("leaf_model", ["pooled", "independent"])
def test_class_weights_act_as_in_memory(class_weight, leaf_model):
    X = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    model = LogisticModelTree(max_depth=0, class_weight=class_weight, leaf_model=leaf_model)
    y = target_for(model, X[:, 0] - 4.5)
    expected = clone(model).fit(X, y)
    model.fit(*in_parts(3, X, y))
    assert_allclose(model.tree_.class_offset, expected.tree_.class_offset)
    assert np.abs(output(model, X) - output(expected, X)).mean() < 0.03


def test_segments_and_special_values_hold():
    X, y = mixed_data(LinearModelTree(), N_ROWS)
    X.loc[::20, "income"], y[::20] = -1.0, y[::20] + 5
    model = LinearModelTree(segments=["owner"], special_values={"income": [-1]})
    model.fit(*in_parts(3, X, y))
    assert model.tree_.feature[0] == X.columns.get_loc("owner")
    assert model.special_values_ == {"income": [-1]}
    assert (y - model.predict(X))[::20].mean() == pytest.approx(0, abs=0.05)
    assert_describes(model, X, y)


def test_a_scorecard_counts_all_rows():
    X, y = mixed_data(LogisticModelTree(), N_ROWS)
    model = LogisticModelTree(binned=True, max_depth=0).fit(*in_parts(3, X, y))
    lines = (
        lrtc.scorecard(model)
        .table.query("feature == 'owner' and rows > 0")
        .set_index("bin")
        .sort_index()
    )
    by_owner = pd.Series(y).groupby(X["owner"])
    assert_allclose(lines["rows"], by_owner.size())
    assert_allclose(lines["event_rate"], by_owner.mean())


def test_the_model_is_saved_and_exported_as_any_other(tmp_path):
    import sqlite3
    from contextlib import closing

    X, y = mixed_data(LinearModelTree(), N_ROWS)
    model = LinearModelTree().fit(*in_parts(3, X, y))
    lrtc.save(model, tmp_path / "model.json")
    assert_identical(lrtc.load(tmp_path / "model.json").tree_, model.tree_)
    assert "income" in lrtc.export_text(model)
    with closing(sqlite3.connect(":memory:")) as database:
        X[:200].to_sql("loans", database, index=False)
        found = pd.read_sql(lrtc.to_sql(model, "loans", dialect="sqlite"), database)
    assert_allclose(found["prediction"], model.predict(X[:200]), atol=1e-9)


def test_a_refit_is_that_in_memory(estimator):
    parts = "intercepts" if isinstance(estimator, lrtc.ObliqueLinearTree) else "equations"
    model = estimator.set_params(max_depth=2).fit(*mixed_data(estimator, 600, 1))
    X, y = mixed_data(model, N_ROWS, 2)
    X, weights = X.assign(income=X["income"] / 2), np.arange(N_ROWS) % 3
    found = model.refit(*in_parts([0, 1, 3000], X, y, weights), parts=parts)
    expected = model.refit(X, y, weights, parts=parts)
    assert_allclose(found.tree_.weight, expected.tree_.weight)
    assert np.abs(output(found, X) - output(expected, X)).mean() < 0.003


@pytest.mark.parametrize(("make", "n_classes"), KINDS)
def test_a_refit_to_the_opposite_truth_needs_few_passes(make, n_classes):
    def read(frame):
        reads[frame.index[0]] += 1
        return frame

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(N_ROWS, 3)), columns=[*"abc"])
    signal, reads = 3 * X["a"] - 2 * X["b"], Counter()
    model = make(max_depth=0).fit(X, target_for(make(), signal, 0, n_classes))
    y = target_for(model, -signal, 1, n_classes)
    table = from_frames([X.assign(y=y)[:3000], X.assign(y=y)[3000:]], read)
    found = model.refit(table[list(X)], table["y"])
    assert reads[0] <= 9
    assert_allclose(output(found, X), output(model.refit(X, y), X), atol=0.01)


def test_a_table_simulated_from_the_fits_own_seed_is_sampled_fairly():
    X = np.random.default_rng(0).random((N_ROWS, 1))
    y = X[:, 0]
    sample = take_sample(Partitions(TableRows(*in_parts(3, X, y))), False, np.zeros(1, bool), 0)
    assert sample.rows.X.mean() == pytest.approx(0.5, abs=0.03)

"""What cannot be done on partitions is refused before one is read, with the reason."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data
from dask_cases import N_ROWS, from_frames, in_parts, small_samples, unreadable  # noqa: F401
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit

import lrtc
from lrtc import LinearModelTree, LogisticModelTree

X, y = mixed_data(LogisticModelTree())


@pytest.fixture(scope="module")
def model():
    return LogisticModelTree(binned=True).fit(X, y)


@pytest.mark.parametrize(
    "name", ["MultiwayLogisticTree", "ObliqueLogisticTree", "ObliqueLinearTree"]
)
def test_other_trees_name_those_that_can(name):
    with pytest.raises(TypeError, match="Use LogisticModelTree"):
        getattr(lrtc, name)().fit(*unreadable(X, y))


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"cv": [(np.arange(9), np.arange(9, 20))]}, "by number"),
        ({"cv": PredefinedSplit(y)}, "by number"),
        ({"max_depth": -1}, "max_depth"),
        ({"categorical_features": ["absent"]}, "absent"),
        ({"split_features": ["absent"]}, "absent"),
        ({"leaf_features": ["absent"]}, "absent"),
        ({"coef_signs": {"absent": 1}}, "absent"),
        ({"special_values": {"absent": [1]}}, "absent"),
        ({"segments": ["absent"]}, "absent"),
    ],
)
def test_bad_parameters(params, reason):
    with pytest.raises(ValueError, match=reason):
        LogisticModelTree(**params).fit(*unreadable(X, y))


def test_arguments_that_cannot_be_matched():
    fit, (frame, series) = LogisticModelTree().fit, unreadable(X, y)
    array, vector = unreadable(*numeric_data(LogisticModelTree()))
    thin = array.map_blocks(sparse.csr_matrix, meta=sparse.csr_matrix((0, 0)))
    for arguments, reason in [
        ((frame, y), "y is in memory"),
        ((frame, series, np.ones(len(y))), "sample_weight is in memory"),
        ((frame, series.repartition(npartitions=2)), "3 partitions, but y has 2"),
        ((frame, frame), "one value per row"),
        ((frame, None), "requires y"),
        ((series, series), "two-dimensional"),
        ((array, vector[1:]), "500 rows, but y has 499"),
        ((thin, vector), "must be NumPy arrays"),
    ]:
        with pytest.raises((TypeError, ValueError), match=reason):
            fit(*arguments)


def test_scoring_checks_the_model_and_the_columns(model):
    frame, series = unreadable(X, y)
    with pytest.raises(NotFittedError):
        LogisticModelTree().predict(frame)
    for method in (model.score, model.refit, lambda rows, _: model.predict(rows)):
        with pytest.raises(ValueError, match="debt"):
            method(frame.drop(columns="debt"), series)
    for method in (model.score, model.refit, lambda *rows: lrtc.validation_table(model, *rows)):
        with pytest.raises(ValueError, match="y is None"):
            method(frame, None)


GATHERERS = {
    "decision_path": lambda m, X, y: m.decision_path(X),
    "contributions": lambda m, X, y: m.contributions(X),
    "explain": lambda m, X, y: m.explain(X),
    "leaf_inference": lambda m, X, y: m.leaf_inference(X, y),
    "scorecard": lambda m, X, y: lrtc.scorecard(m).score(X),
    "stability_table": lambda m, X, y: lrtc.stability_table(m, X, X),
    "calibration_table": lrtc.calibration_table,
    "plot_calibration": lrtc.plot_calibration,
    "plot_decision_surface": lrtc.plot_decision_surface,
    "report": lrtc.report,
}


@pytest.mark.parametrize("name", GATHERERS)
def test_nothing_else_computes_a_table(model, name):
    with pytest.raises(TypeError, match="Dask collection"):
        GATHERERS[name](model, *unreadable(X, y))


def test_faults_in_the_rows_are_named():
    rows, target = numeric_data(LinearModelTree(), N_ROWS)
    with pytest.raises(ValueError, match="no rows"):
        LinearModelTree().fit(*in_parts(3, rows, target, np.zeros(N_ROWS)))
    with pytest.raises(ValueError, match="LinearModelTree"):
        LogisticModelTree().fit(*in_parts(3, rows, target))
    with pytest.raises(ValueError, match="NaN"):
        LinearModelTree().fit(*in_parts(3, rows, np.r_[target[1:], np.nan]))
    with pytest.raises(ValueError, match="Negative"):
        LinearModelTree().fit(*in_parts(3, rows, target, np.r_[np.ones(N_ROWS - 1), -1]))
    with pytest.raises(ValueError, match=r"Partition . has .00 rows in X, but .00 in y"):
        LogisticModelTree().fit(in_parts([100], X)[0], in_parts([200], X, y)[1])
    with pytest.raises(ValueError, match="debt"):
        LogisticModelTree().fit(*in_parts(3, X.fillna({"debt": np.inf}), y))


def test_too_many_levels_are_refused_though_the_sample_has_fewer(monkeypatch):
    monkeypatch.setattr("lrtc._distributed.summary.MAX_LEVELS", 100)
    rows, target = mixed_data(LinearModelTree(), N_ROWS)
    rows["shop"] = [f"shop {i % 200}" for i in range(N_ROWS)]
    with pytest.raises(ValueError, match="levels in column 'shop'"):
        LinearModelTree(max_depth=0).fit(*in_parts(3, rows, target))


def test_a_table_that_changes_between_passes():
    sizes = iter(range(400, 0, -1))
    table = from_frames([X.assign(y=y)], lambda frame: frame[: next(sizes)])
    with pytest.raises(ValueError, match="in one pass and"):
        LogisticModelTree().fit(table[list(X)], table["y"])


def test_a_target_whose_rows_are_in_another_order():
    rows, target = in_parts(3, X, y)
    with pytest.raises(ValueError, match="in another order in y"):
        LogisticModelTree().fit(rows, target.map_partitions(lambda part: part[::-1]))


def test_arrays_from_separate_runs_of_a_shuffle():
    rows, target = numeric_data(LogisticModelTree(), 1200)
    frame = pd.DataFrame(rows).add_prefix("x").assign(key=np.arange(1200) % 70, y=target)
    table = dd.from_pandas(frame, npartitions=4).shuffle("key", shuffle_method="disk")
    features = table.drop(columns=["key", "y"])
    with pytest.raises(ValueError, match="same run of a shuffle"):
        LogisticModelTree().fit(features.to_dask_array(), table["y"])
    held, whole = table.persist(), table.to_dask_array()
    expected = LogisticModelTree().fit(rows, target).score(rows, target)
    for own, labels in [
        (held.drop(columns=["key", "y"]).to_dask_array(), held["y"]),
        (whole[:, :-2], whole[:, -1]),
    ]:
        assert LogisticModelTree().fit(own, labels).score(rows, target) > expected - 0.03


def test_frames_from_separate_merges(model):
    keyed = X.assign(key=np.arange(len(y)))
    left = dd.from_pandas(keyed, npartitions=3)
    right = dd.from_pandas(keyed[["key"]].assign(y=y, w=1.0), npartitions=3)
    one, other = left.merge(right, on="key"), right.merge(left, on="key")
    rows, fit = one[list(X)], LogisticModelTree().fit
    for name, call in [
        ("y", lambda: fit(rows, other["y"])),
        ("sample_weight", lambda: fit(rows, one["y"], other["w"])),
        ("groups", lambda: fit(rows, one["y"], groups=other["key"])),
        ("y", lambda: model.refit(rows, other["y"])),
        ("y", lambda: model.score(rows, other["y"])),
        ("y", lambda: lrtc.validation_table(model, rows, other["y"])),
    ]:
        with pytest.raises(ValueError, match=f"X and {name} do not come from the same run"):
            call()
    assert model.score(rows, one["y"], one["w"]) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("cells", [[Decimal("1.50"), Decimal(7)], [True, None]], ids=str)
def test_objects_that_dask_makes_text(cells):
    frame = pd.DataFrame({"odd": cells * 50, "town": ["1", "2"] * 50, "y": [0, 1] * 50})
    table = dd.from_pandas(frame, npartitions=2)
    with pytest.raises(TypeError, match="'odd': Dask has made text"):
        LogisticModelTree().fit(table[["odd", "town"]], table["y"])
    for model, names in [
        (LogisticModelTree(), ["town"]),
        (LogisticModelTree(categorical_features=["odd"]), ["odd"]),
    ]:
        assert model.fit(table[names], table["y"]).score(table[names], table["y"]) == 1

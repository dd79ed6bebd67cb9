"""``validation_table`` of a Dask collection, against that of the same rows in memory."""

import pickle
from functools import cache

import dask
import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data
from dask_cases import in_parts, small_samples, unreadable  # noqa: F401
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree, validation_table
from lrtc._distributed.partitions import Partitions
from lrtc._validation import partitioned

N_ROWS, CUTS = 4000, [0, 1, 300, 2500]
RANKING = ["auc", "auc_standard_error", "auc_lower", "auc_upper", "gini", "ks", "ks_cutoff"]


@cache
def case(name):
    model, n_classes = {
        "two classes": (LogisticModelTree(class_weight={0: 1, 1: 3}), 2),
        "three classes": (LogisticModelTree(), 3),
        "multiway": (MultiwayLogisticTree(max_depth=2), 2),
        "regressor": (LinearModelTree(), 2),
        "challenger": (LogisticRegression(), 2),
    }[name]
    make = numeric_data if name == "challenger" else mixed_data
    return model.fit(*make(model, 800, 1, n_classes)), *make(model, N_ROWS, 2, n_classes)


def weights_of(kind):
    """One partition has none, and the survey's look like counts in another."""
    weights = np.random.default_rng(0).integers(0, 4, N_ROWS).astype(float)
    weights[1:300] = 0
    weights[2500:] *= 1000.5 if kind == "survey" else 1
    return weights


def both_tables(name, kind, **options):
    model, X, y = case(name)
    weights = weights_of(kind)
    *lazy, lazy_weights = in_parts(CUTS, X, y, weights)
    return (
        validation_table(model, *lazy, sample_weight=lazy_weights if kind else None, **options),
        validation_table(model, X, y, sample_weight=weights if kind else None, **options),
    )


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("two classes", None, {"true_risk": True, "target": 0}),
        ("two classes", "counts", {"cutoffs": 10}),
        ("three classes", "survey", {}),
        ("multiway", None, {"cutoffs": [0.2, 0.5]}),
        ("regressor", "survey", {}),
        ("challenger", "counts", {}),
    ],
)
def test_a_small_table_is_that_in_memory(name, kind, options):
    assert_frame_equal(*both_tables(name, kind, **options), rtol=1e-9)


def test_a_frequency_table_is_known_across_partitions():
    X, y = pd.DataFrame({"drug": [1, 1, 0, 0]}), np.array([1, 0, 1, 0])
    counts = np.array([100, 900, 300, 700])
    model = LogisticModelTree().fit(X, y, counts)
    *lazy, weights = in_parts(4, X, y, counts)
    found = validation_table(model, *lazy, sample_weight=weights)
    assert_frame_equal(
        found, validation_table(model, X.loc[X.index.repeat(counts)], y.repeat(counts))
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("two classes", "counts"), ("three classes", "survey"), ("challenger", None)]
)
def test_bands_move_only_the_ranking_and_by_little(name, kind, monkeypatch):
    monkeypatch.setattr(partitioned, "MAX_SAMPLE_ROWS", 1000)
    found, expected = both_tables(name, kind)
    assert_frame_equal(found.drop(columns=RANKING), expected.drop(columns=RANKING), rtol=1e-9)
    error = (found[RANKING] - expected[RANKING]).abs().max()
    assert 0 < error["auc"] < 0.004
    assert error["auc_standard_error"] < 0.001
    assert error["ks"] < 0.03


def test_cutoffs_stay_exact_in_bands(monkeypatch):
    monkeypatch.setattr(partitioned, "MAX_SAMPLE_ROWS", 500)
    model, X, _ = case("two classes")
    cutoffs = [0, 0.3, 1, *model.predict_proba(X[:3])[:, 1]]
    assert_frame_equal(*both_tables("two classes", "survey", cutoffs=cutoffs), rtol=1e-9)
    found = both_tables("two classes", "counts", cutoffs=5)[0]
    at_those = both_tables("two classes", "counts", cutoffs=found["cutoff"].unique())[1]
    assert_frame_equal(found, at_those, rtol=1e-9)
    excess = found.query("leaf == 'all'")["flagged"] - np.arange(1, 6) / 5
    assert excess.between(-1e-9, 0.02).all()


def test_a_small_leaf_is_drawn_whole(monkeypatch):
    monkeypatch.setattr(partitioned, "MAX_SAMPLE_ROWS", 500)
    model, X, y = case("two classes")
    leaves = model.apply(X)
    kept = (leaves != leaves[0]) | ((leaves == leaves[0]).cumsum() <= 40)
    found, expected = (
        validation_table(model, *rows).set_index("leaf").loc[leaves[0], "auc"]
        for rows in (in_parts(3, X[kept], y[kept]), (X[kept], y[kept]))
    )
    assert found == pytest.approx(expected, abs=1e-12)


def test_what_is_sent_depends_on_neither_the_rows_nor_the_workers(monkeypatch):
    def measured(*arguments):
        sizes.append(len(pickle.dumps(result := total(*arguments))))
        return result

    sizes, total, model = [], Partitions.total, case("two classes")[0]
    monkeypatch.setattr(partitioned, "MAX_SAMPLE_ROWS", 500)
    monkeypatch.setattr(Partitions, "total", measured)
    for n_rows in (3000, 30_000):
        table = validation_table(model, *(lazy := in_parts(10, *mixed_data(model, n_rows))))
    assert sum(sizes[2:]) < 1.2 * sum(sizes[:2])
    with dask.config.set(scheduler="threads", num_workers=3):
        assert_frame_equal(validation_table(model, *lazy), table, check_exact=True)


def test_bad_arguments_are_refused_before_any_pass():
    model, X, y = case("two classes")
    lazy_X, lazy_y = unreadable(X, y)
    with pytest.raises(ValueError, match="nothing"):
        validation_table(model, lazy_X, lazy_y, target="nothing")
    with pytest.raises(ValueError, match="age"):
        validation_table(model, lazy_X.drop(columns="age"), lazy_y)
    with pytest.raises(ValueError, match="regressor"):
        validation_table(case("regressor")[0], lazy_X, lazy_y, cutoffs=3)

"""A local Dask cluster gives the answers that one process gives."""

import dask.dataframe as dd
import joblib
import pandas as pd
import pytest
from conftest import assert_identical, mixed_data, output
from dask.distributed import Client, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from lrtc import LogisticModelTree


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    """Over TCP, so that models and rows are serialised as they are between machines."""
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, processes=False, **local):
        yield


def test_a_search_on_the_cluster_finds_the_same_model():
    def accuracy_on_a_worker(model, X, y):
        get_worker()  # raises anywhere else
        return model.score(X, y)

    X, y = mixed_data(LogisticModelTree())
    here = GridSearchCV(LogisticModelTree(), {"max_depth": [0, 1, 3]}, cv=3, error_score="raise")
    there = clone(here).set_params(scoring=accuracy_on_a_worker, n_jobs=-1)
    here.fit(X, y)
    with joblib.parallel_config(backend="dask"):
        there.fit(X, y)
    assert_array_equal(there.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])
    assert_identical(there.best_estimator_.tree_, here.best_estimator_.tree_)


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_partitions_score_as_the_whole_table_does(estimator, dtype):
    def score(rows, model):
        return pd.DataFrame(output(model, rows.astype({"region": dtype})), index=rows.index)

    X, y = mixed_data(estimator)
    model = estimator.fit(X, y)
    # Sorted, each partition has its own few levels, and the last has only missing ones.
    X = X.sort_values("region", ignore_index=True)
    table = dd.from_pandas(X, npartitions=20)
    expected = pd.DataFrame(output(model, X))
    scores = table.map_partitions(score, model, meta=expected[:0])
    assert_allclose(scores.compute(), expected, rtol=0, atol=1e-12)

"""Dask collections with partitions of any sizes, for the tests in distributed/."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import output

from lrtc._config import tuning

N_ROWS, N_SAMPLED = 6000, 1500


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Imported by a test file, it makes a small table take the path of a huge one."""
    monkeypatch.setattr(tuning, "MOST_SAMPLED", N_SAMPLED)
    with dask.config.set(scheduler="synchronous"):
        yield


def in_parts(cuts, X, *vectors):
    """X and each vector, cut at these rows, or into this many even partitions."""
    n_rows = len(X)
    ends = np.linspace(0, n_rows, cuts + 1).astype(int) if np.isscalar(cuts) else [0, *cuts, n_rows]
    if isinstance(X, np.ndarray):
        sizes = tuple(np.diff(ends).tolist())
        return [da.from_array(each, (sizes, *each.shape[1:])) for each in (X, *vectors)]
    names = [f"vector {i}" for i in range(len(vectors))]
    whole = X.assign(**dict(zip(names, vectors, strict=True)))
    table = from_frames([whole.iloc[a:b] for a, b in pairwise(ends)])
    return [table[list(X.columns)], *(table[name] for name in names)]


def from_frames(frames, read=pd.DataFrame.copy):
    return dd.from_map(read, frames, meta=frames[0].iloc[:0], enforce_metadata=False)


def unreadable(X, *vectors):
    """Collections that fail the test if a partition is computed."""

    def fail(_):
        raise AssertionError("A partition was read.")

    if isinstance(X, np.ndarray):
        return [each.map_blocks(fail, meta=each._meta) for each in in_parts(3, X, *vectors)]
    return [each.map_partitions(fail, meta=each._meta) for each in in_parts(3, X, *vectors)]


def assert_describes(model, X, y, weights=None, atol=2e-3):
    """Each leaf has the weight and the rates of all its rows, and predicts those on average."""
    weights = np.ones(len(y)) if weights is None else weights
    observed = y[:, None] == model.classes_ if hasattr(model, "classes_") else y[:, None]
    tree, leaves, predicted = model.tree_, model.apply(X), output(model, X).reshape(len(y), -1)
    for leaf in tree.leaf_nodes:
        own = weights * (leaves == leaf)
        rates = own @ observed / own.sum()
        assert tree.weight[leaf] / tree.weight[0] == pytest.approx(own.sum() / weights.sum())
        assert tree.value[leaf] == pytest.approx(rates)
        # Its intercept has a weak prior, which may hold a small leaf back by part of a row.
        allowed = atol + 0.5 / np.count_nonzero(own)
        assert own @ predicted / own.sum() == pytest.approx(rates, abs=allowed)

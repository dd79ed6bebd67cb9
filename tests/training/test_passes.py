"""The compiled passes before growth, against plain NumPy, at sizes that threads share."""

import numpy as np
import pandas as pd
import pytest

from lrtc import LinearModelTree
from lrtc._data.columns import hash_rows
from lrtc._native.runtime import Cells
from lrtc._native.team import Team
from lrtc._training.dataset import (
    Probes,
    are_drawn,
    column_extremes,
    deal_in_chunks,
    deal_in_runs,
    dissolved,
    drawn_rows,
    find_sort,
    first_rows,
    gather_columns,
    number_rows,
    part_rows,
    slope_scores,
    squares_of_runs,
    weights_of_values,
)

N = 300_001


@pytest.fixture(params=[1, 3], autouse=True)
def team(request):
    with Team(request.param):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n_rows", [1, 7, N])
@pytest.mark.parametrize("n_values", [1, 3, 60, 10_000])
def test_equal_rows_get_one_code_in_order_of_appearance(rng, n_rows, n_values):
    X = rng.integers(n_values, size=(n_rows, 3))
    expected, distinct = pd.factorize(X @ n_values ** np.arange(3))
    codes, count = number_rows(hash_rows(Cells(X - 1.0)))
    assert count == len(distinct)
    np.testing.assert_array_equal(codes, expected)
    np.testing.assert_array_equal(first_rows(codes), np.unique(expected, return_index=True)[1])


def test_large_codes_are_dissolved(rng):
    codes = pd.factorize(rng.integers(300, size=900))[0]
    is_large = np.bincount(codes) > 3
    expected = pd.factorize(np.where(is_large[codes], -1 - np.arange(900), codes))[0]
    np.testing.assert_array_equal(dissolved(codes, is_large), expected)


def test_a_large_table_is_dealt_evenly_and_by_its_seed(rng):
    strata = rng.choice(3, N, p=[0.7, 0.2999, 0.0001])
    fold = deal_in_chunks(strata, 0, 5)
    counts = pd.crosstab(strata, fold).to_numpy()
    assert np.ptp(counts, axis=1).max() <= 1
    for other in deal_in_chunks(strata, 1, 5), np.roll(fold, 1), np.roll(fold, 5):
        assert np.mean(fold == other) == pytest.approx(0.2, abs=0.01)
    with Team(1):
        np.testing.assert_array_equal(fold, deal_in_chunks(strata, 0, 5))
    train, test = part_rows(fold, 2, counts[:, 2].sum())
    np.testing.assert_array_equal(train, np.flatnonzero(fold != 2))
    np.testing.assert_array_equal(test, np.flatnonzero(fold == 2))


def test_runs_are_dealt_from_the_latest(rng):
    strata = rng.integers(3, size=N)
    later = pd.Series(strata).groupby(strata).cumcount(ascending=False)
    np.testing.assert_array_equal(deal_in_runs(strata, 5), later * 5 // np.bincount(strata)[strata])


@pytest.mark.parametrize("rates", [[0.1], [1.5], [0.01, 1.0, 0.3]])
def test_a_sample_has_its_rates(rng, rates):
    strata, rows = rng.integers(len(rates), size=2 * N), np.arange(0, 2 * N, 2, dtype=np.int32)
    sample = drawn_rows(rows, np.array(rates), strata * 1.0, 7)
    found = np.bincount(strata[sample]) / np.bincount(strata[rows])
    np.testing.assert_allclose(found, np.minimum(rates, 1), rtol=0.1)
    np.testing.assert_array_equal(sample, rows[are_drawn(rows, np.take(rates, strata[rows]), 7)])


def test_columns_are_scanned(rng):
    X, weights = rng.normal(size=(N, 5)).round(2), rng.uniform(size=N)
    X[rng.uniform(size=X.shape) < 0.1] = np.nan
    cells, features, values = Cells(X), np.array([3, 1], np.int32), np.array([0.5, -1])
    np.testing.assert_array_equal(column_extremes(cells), [np.nanmin(X, 0), np.nanmax(X, 0)])
    np.testing.assert_array_equal(gather_columns(cells, features, 7), X[::7, features].T)
    found = weights_of_values(cells, weights, features, values)
    np.testing.assert_allclose(found, weights @ (X[:, features] == values))


def test_probes_find_the_closest_row_of_a_large_table(rng):
    X, rows = rng.integers(9, size=(N // 3, 10)) * 1.0, np.arange(N // 3, dtype=np.int32)
    chosen, worth = rows[: 32 * 999 : 999].copy(), rng.uniform(1, 2, (32, 10))
    same, probes = X[chosen, None] == X, Probes(Cells(X), rows, chosen)
    closeness = np.einsum("pij,pj->pi", same, worth) * (chosen[:, None] != rows)
    found = closeness[np.arange(32), probes.closest(worth)]
    np.testing.assert_allclose(found, closeness.max(axis=1), rtol=1e-3)
    np.testing.assert_array_equal(probes.frequencies(), same.sum(axis=1))


def test_scores_of_slopes_and_their_runs_match_numpy(rng):
    X, residuals = rng.normal(size=(101, 3)), rng.normal(size=(2, 101))
    weights, strata = rng.uniform(1, 2, 101), rng.integers(3, size=101, dtype=np.int32)
    halves = (np.median(X, axis=0) < X).T[[2, 0]]
    halves = halves - np.average(halves, axis=1, weights=weights)[:, None]
    expected = (halves[:, None] * residuals).reshape(4, 101)
    for own in strata == np.arange(3)[:, None]:
        expected[:, own] -= np.average(expected[:, own], axis=1, weights=weights[own])[:, None]
    rows = np.arange(101, dtype=np.int32)
    scores = slope_scores(Cells(X), rows, [2, 0], residuals, weights, strata)
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    runs = [np.add.reduceat(expected, rows[::length], axis=1) for length in (1, 2, 4, 8)]
    np.testing.assert_allclose(squares_of_runs(scores, 10), [(r**2).sum(axis=1) for r in runs])


def test_a_sort_is_found_throughout_and_among_ties(rng):
    year, state = np.tile(np.arange(20.0), 10), np.arange(10.0).repeat(20)
    X, y = np.column_stack([year, rng.normal(size=200), state, np.ones(200)]), rng.normal(size=200)
    n_levels, rows = np.array([-1, -1, 10, -1, 0], np.int32), np.arange(200, dtype=np.int32)
    assert find_sort(X, y, n_levels, rows) == ([2], [1, 4], True)


def test_a_large_table_keeps_a_feature_that_its_sample_lacks(rng):
    X = np.column_stack([rng.normal(size=150_000), np.full(150_000, np.nan)])
    X[1:2000:2, 1] = np.arange(1000)
    terms = LinearModelTree(max_depth=0, n_hinges=0).fit(X, X[:, 0]).tree_.leaves.terms
    assert terms.fill[1] == 499.5

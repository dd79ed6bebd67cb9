"""The scorer of one equation, and threads in prediction."""

import numpy as np
import pytest
from conftest import mixed_data, output
from numpy.testing import assert_allclose, assert_array_equal

from lrtc import LogisticModelTree
from lrtc._model.scorer import Layout, Scorer
from lrtc._model.tree import MISSING, SLOPE, SPECIAL, Terms
from lrtc._native.runtime import Cells
from lrtc._native.team import Team

CODES = [-99.0, 99.0]


def case(n_rows, n_outputs, n_ramps):
    """Columns: a number with gaps and codes, a level, a number with no fill, a plain number."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    X[:, 0] = np.where(rng.random(n_rows) < 0.2, rng.choice([np.nan, *CODES], n_rows), X[:, 0])
    X[:, 1], X[::37, 2] = rng.integers(-1, 3, n_rows), np.nan
    sloped = np.repeat([0, 2, 3], n_ramps)
    low = rng.normal(size=len(sloped)) - 1
    high, fill = low + 2, np.where(sloped == 0, 0.3, np.nan)
    feature = np.array([*sloped, 0, 0, 0, 1, 1, 1], np.int32)
    level = np.array([*[SLOPE] * len(sloped), MISSING, SPECIAL, SPECIAL, 0, 1, 2], np.int32)
    coef, centre = rng.normal(size=(n_outputs, len(level))), rng.random(len(level))
    coef[:, 1] = 0
    intercept = rng.normal(size=n_outputs)

    filled = np.where(np.isnan(X[:, sloped]) | np.isin(X[:, sloped], CODES), fill, X[:, sloped])
    levels = np.where(X[:, [1]] < 0, np.nan, X[:, [1]] == [0, 1, 2])
    values = np.column_stack(
        [filled.clip(low, high), np.isnan(X[:, 0]), X[:, [0]] == CODES, levels]
    )
    layout = Layout(Terms(feature, level, low, high, fill, np.array(CODES)))
    scorer = Scorer(layout, intercept, coef, centre, low, high)
    return scorer, Cells(X), intercept + np.nan_to_num(values - centre) @ coef.T


@pytest.mark.parametrize("n_outputs", [1, 3, 8, 11, 26, 41])
@pytest.mark.parametrize("n_ramps", [1, 4])
def test_ramps_gaps_codes_and_levels(n_outputs, n_ramps):
    scorer, cells, expected = case(700, n_outputs, n_ramps)
    for rows in np.arange(700), np.arange(3, 700, 5), np.array([699]), np.arange(0):
        assert_allclose(scorer.score_rows(cells, rows.astype(np.int32)), expected[rows], atol=1e-12)


@pytest.mark.parametrize(("n_outputs", "n_ramps"), [(1, 1), (1, 4), (5, 4)])
def test_threads_share_the_rows(n_outputs, n_ramps):
    scorer, cells, expected = case(100_003, n_outputs, n_ramps)
    rows = np.arange(cells.n_rows, dtype=np.int32)
    with Team(3):
        shared = scorer.score_rows(cells, rows)
    assert_allclose(shared, expected, atol=1e-12)
    assert_array_equal(shared, scorer.score_rows(cells, rows))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_threads_predict_what_small_batches_do(estimator, n_classes):
    X, y = mixed_data(estimator, n_classes=n_classes)
    estimator.set_params(n_jobs=3).fit(X, y)
    rows = np.arange(60_001) % len(X)
    assert_array_equal(output(estimator, X.iloc[rows]), output(estimator, X)[rows])
    assert_array_equal(
        estimator.contributions(X.iloc[rows]).values, estimator.contributions(X).values[rows]
    )


def test_any_thread_may_meet_infinity():
    X = np.random.default_rng(0).normal(size=(200_000, 3))
    model = LogisticModelTree(n_jobs=3).fit(X[:200], X[:200, 0] > 0)
    X[-1, 2] = np.inf
    with pytest.raises(ValueError, match="'x2' contains infinity"):
        model.predict(X)

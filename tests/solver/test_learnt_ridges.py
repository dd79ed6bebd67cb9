"""Independent leaves with alpha="auto", on tables where one ridge or a plain line would fail."""

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from lrtc import LinearModelTree, LogisticModelTree, ObliqueLinearTree


def one_leaf(make=LogisticModelTree, **params):
    return make(leaf_model="independent", max_depth=0, **params)


def loss_after(model, X, y, n_rows):
    """Fit the first rows, and score the rest."""
    return held_out_loss(model.fit(X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:])


def draw_labels(rng, logits):
    return (rng.random(len(logits)) < expit(logits)).astype(int)


@pytest.mark.parametrize("shared", [0, 1], ids=["unrelated", "correlated"])
def test_more_columns_than_rows_are_near_the_best_single_ridge(shared):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3300, 400))
    X += shared * rng.normal(size=(3300, 4)) @ rng.normal(size=(4, 400))
    y = draw_labels(rng, X @ rng.normal(size=400) / 10)
    best = min(loss_after(LogisticRegression(C=C), X, y, 300) for C in (1e-3, 3e-3, 1e-2, 3e-2))
    assert loss_after(one_leaf(), X, y, 300) < 1.2 * best  # which was chosen on the scored rows


def test_many_levels_of_noise_cost_next_to_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "noise": rng.integers(150, size=4000)})
    X, y = X.astype({"noise": "category"}), draw_labels(rng, X["x"].to_numpy())
    assert loss_after(one_leaf(), X, y, 1000) < 1.005 * loss_after(one_leaf(), X[["x"]], y, 1000)


def test_a_long_tail_does_not_set_the_slope_of_all_rows():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (6000, 1))
    y = draw_labels(rng, -2 + 0.15 * np.minimum(X[:, 0], 25))
    clipped, free = (loss_after(one_leaf(clip=clip), X, y, 2000) for clip in (True, False))
    assert clipped < 0.95 * free


@pytest.mark.parametrize("make", [LinearModelTree, ObliqueLinearTree])
def test_a_regressor_follows_a_trend_past_its_range(make):
    X = np.arange(900.0)[:, None] / 30
    y = X[:, 0] + np.random.default_rng(0).normal(size=900)
    assert loss_after(one_leaf(make), X, y, 300) < 1.1 * loss_after(Ridge(), X, y, 300)


def test_a_line_through_a_curve_stops_at_its_range():
    X = np.linspace(0, 3, 500)[:, None]
    y = np.exp(X[:, 0]) + np.random.default_rng(0).normal(size=500) / 10
    at_end, far_off = one_leaf(LinearModelTree).fit(X, y).predict([[3], [30]])
    assert far_off == pytest.approx(at_end, rel=0.5)

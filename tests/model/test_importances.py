"""``feature_importances_`` against the spread of each feature's effect over the rows."""

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data
from reading_cases import CURVED, fitted, scores
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._model.view import View


@pytest.mark.parametrize(
    "params", [{"n_hinges": 0}, {"n_hinges": 3}, {"n_hinges": 2, "clip": False}], ids=str
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_feature_counts_by_the_spread_of_its_summed_effect(params, n_classes):
    model = LogisticModelTree(max_depth=0, **params)
    X, y = mixed_data(model, n_classes=n_classes)
    X.loc[::9, "debt"] = -999
    values = model.fit(X, y).contributions(X).values
    spread = values.std(axis=0).reshape(X.shape[1], -1).mean(axis=1)
    np.testing.assert_allclose(model.feature_importances_, spread / spread.sum(), atol=1e-9)


@pytest.mark.parametrize("name", CURVED)
def test_a_curve_counts_by_the_spread_of_its_values(name):
    model, X, y = fitted(name)
    model = clone(model).set_params(max_depth=0).fit(X, y)
    spread = []
    for column in X:
        rows = X.iloc[[0] * len(X)].assign(**{column: X[column].to_numpy()})
        spread.append(scores(model, rows).std(axis=0).mean())
    # Ramps that overlap have more pieces than moments, so the rest come from a summary of the rows.
    np.testing.assert_allclose(View(model).importances, spread / np.sum(spread), atol=1e-6)
    np.testing.assert_allclose(model.feature_importances_, spread / np.sum(spread), atol=0.01)


@pytest.mark.parametrize("name", CURVED)
def test_the_pieces_of_curves_have_about_the_spread_of_each_leafs_rows(name):
    model, X, _ = fitted(name)
    cells, ends, pieces = model.encoding_.transform(X), model.apply(X), View(model).pieces
    errors = []
    for leaf in np.unique(ends):
        equation = pieces.at(leaf)
        own = np.flatnonzero(equation.terms.feature[equation.index] == X.columns.get_loc("hours"))
        held = cells[ends == leaf, 3:4].clip(equation.low[own], equation.high[own])
        errors.append(np.abs(held.std(axis=0) - equation.scale[own]).max() / X["hours"].std())
    assert np.average(errors, weights=model.tree_.weight[np.unique(ends)]) < 0.02


@pytest.mark.parametrize("unit", [1, 1e200])
def test_many_levels_do_not_outrank_a_stronger_number(unit):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=6000), rng.integers(0, 40, 6000)
    y = 2 * x + np.where(level % 2, 1, -1) + rng.normal(size=6000)
    X = pd.DataFrame({"x": x, "level": level.astype(str)})
    importances = LinearModelTree(max_depth=0).fit(X, unit * y).feature_importances_
    np.testing.assert_allclose(importances, [2 / 3, 1 / 3], atol=0.02)

"""The one-pass gradient of a tree's moves is that of the loss of its predictions."""

import numpy as np
import pytest
from conftest import mixed_data, target_for
from numpy.testing import assert_allclose
from scipy import sparse, special

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._refit.intake import new_rows
from lrtc._refit.moves import Moves
from lrtc._refit.tree_rows import TreeRows

FORMS = [{}, {"n_hinges": 0, "select_terms": False}, {"binned": True}]


def loss_of(tree, data):
    scores, y = TreeRows(tree, data).scores(tree), data.targets.values
    if data.family.classes is None:
        return data.targets.weights @ (scores[:, 0] - y) ** 2 / 2
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    logs = special.log_softmax(scores, axis=1)[np.arange(len(y)), y.astype(int)]
    return -data.targets.weights @ logs


def assert_matches_differences(model, X, y):
    rng = np.random.default_rng(0)
    data = new_rows(model, X, y, rng.uniform(0.5, 2, len(y)))
    moves = Moves.of(model.tree_, data.family.units.unit)
    x = rng.normal(0, 0.05, len(moves))
    moved = moves.made(x)
    point = TreeRows(model.tree_, data).sums(moves, x)
    assert point.loss == pytest.approx(loss_of(moved, data), rel=1e-9)
    for step in 1e-5 * rng.standard_normal((4, len(moves))):
        rise = loss_of(moves.made(x + step), data) - loss_of(moves.made(x - step), data)
        assert_allclose(point.gradient @ step, rise / 2, rtol=1e-5)


def tree_for(n_classes, **params):
    return (LogisticModelTree if n_classes else LinearModelTree)(**params)


@pytest.mark.parametrize("form", FORMS, ids=["changes", "full", "binned"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_with_levels_and_gaps_that_training_lacked(n_classes, form):
    model = tree_for(n_classes, max_depth=2, prune=None, **form)
    model.fit(*mixed_data(model, 900, 0, n_classes))
    X, y = mixed_data(model, 700, 1, n_classes)
    X.loc[::7, "region"], X.loc[::11, "income"], X.loc[::13, "owner"] = "abroad", np.nan, "unsure"
    assert_matches_differences(model, X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("scale", [1.0, 1e150])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_with_wide_rows_in_any_units(n_classes, scale, is_sparse):
    X = sparse.random_array((600, 400), density=0.03, format="csr", random_state=0)
    model = tree_for(n_classes, max_depth=1, prune=None)
    y = target_for(model, 6 * X[:, :40].sum(axis=1) - 3, 0, n_classes)
    X = scale * (X if is_sparse else X.toarray())
    assert_matches_differences(model.fit(X, y), X, y)

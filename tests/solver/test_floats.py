"""A large table's designs are held as floats, and give the model that doubles give."""

import numpy as np
import pytest
from conftest import assert_same_model, numeric_data, output
from numpy.testing import assert_allclose
from sklearn.base import clone

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._config import tuning

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

N_ROWS, N_FEATURES = 6500, 8

every_leaf = pytest.mark.parametrize("leaf_model", ["pooled", "independent"])
every_target = pytest.mark.parametrize(
    ("make", "n_classes"), [(LinearModelTree, 0), (LogisticModelTree, 2), (LogisticModelTree, 3)]
)

COLUMNS = {
    "plain": lambda X: X,
    "shifted": lambda X: X + 1e9,
    "huge and tiny": lambda X: X * np.resize([1e60, 1e-60], N_FEATURES),  # beyond any float
    "duplicates": lambda X: X[:, [0, 1, 2, 1, 1, 2, 3, 3]],
}


def in_doubles(model, *data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "TOL_FOR_FLOATS", np.inf)
        return clone(model).fit(*data)


def assert_floats_suffice(model, X, y, weights=None, tolerance=1e-4):
    model.fit(X, y, weights)
    exact = in_doubles(model, X, y, weights)
    assert (output(model, X) != output(exact, X)).any(), "the table is too small for floats"
    assert_same_model(model, X, exact, X, atol=tolerance * output(exact, X).std())


@every_leaf
@every_target
@pytest.mark.parametrize("columns", COLUMNS)
def test_any_columns(make, n_classes, columns, leaf_model):
    X, y = numeric_data(make(), N_ROWS, n_classes=n_classes, n_features=N_FEATURES)
    # Equal columns tie in selection, where rounding decides which of them is shrunk first.
    tolerance = 1e-2 if columns == "duplicates" and leaf_model == "pooled" else 1e-4
    model = make(max_depth=2, leaf_model=leaf_model)
    assert_floats_suffice(model, COLUMNS[columns](X), y, tolerance=tolerance)


@every_leaf
@every_target
@pytest.mark.parametrize("powers", [(-6, 6), (-60, -59), (59, 60)], ids=str)
def test_extreme_weights(make, n_classes, powers, leaf_model):
    X, y = numeric_data(make(), N_ROWS, n_classes=n_classes, n_features=N_FEATURES)
    weights = 10 ** np.random.default_rng(1).uniform(*powers, N_ROWS)
    assert_floats_suffice(make(max_depth=1, leaf_model=leaf_model), X, y, weights)


@pytest.mark.parametrize("columns", COLUMNS)
def test_an_exactly_linear_target_is_one_exact_leaf(columns):
    X = np.random.default_rng(0).normal(size=(N_ROWS, N_FEATURES))
    X, y = COLUMNS[columns](X), 3 + X[:, :3] @ [1, -2, 0.01]
    model = LinearModelTree()
    assert_floats_suffice(model, X, y)
    assert model.get_n_leaves() == 1
    assert_allclose(model.predict(X), y, rtol=0, atol=1e-4)


def test_a_tight_tolerance_keeps_the_doubles():
    model = LogisticModelTree(max_depth=1, tol=1e-8)
    X, y = numeric_data(model, N_ROWS, n_features=N_FEATURES)
    assert_same_model(model.fit(X, y), X, in_doubles(model, X, y), X, atol=0)

"""What the solver sums for a tree's moves agrees with the tree's own predictions."""

import numpy as np
import pytest
from conftest import mixed_data, target_for
from numpy.testing import assert_allclose
from scipy import sparse, special

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._joint.solver import step_matrix
from lrtc._model.terms import term_values
from lrtc._model.tree import SLOPE
from lrtc._refit.moves import Moves
from lrtc._refit.new_rows import new_rows
from lrtc._refit.optimiser import RefitOptimiser, StoppingRule
from lrtc._refit.tree_rows import TreeRows

FORMS = [{}, {"n_hinges": 0, "select_terms": False}, {"binned": True}]


def loss_of(tree, data):
    scores, y = data.scores_of(tree), data.targets.values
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


@pytest.mark.parametrize("form", FORMS[:2], ids=["changes", "full"])
def test_with_unseen_ones_among_many_levels(form):
    def table(seed, n_levels):
        X, _ = mixed_data(model, 3000, seed)
        shop = np.random.default_rng(seed).integers(n_levels, size=len(X))
        signal = shop % 3 + np.where(shop < 15, 2, -2) * X["age"]
        return X.assign(shop=shop.astype(str)), target_for(model, signal, seed)

    model = LinearModelTree(max_depth=2, **form)
    assert model.fit(*table(0, 30)).get_n_leaves() > 1
    assert_matches_differences(model, *table(1, 36))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_matrix_of_a_step_is_the_change_of_the_gradient(n_classes, monkeypatch):
    model = tree_for(n_classes, max_depth=2)
    X, y = mixed_data(model, 900, 0, n_classes)
    tree, data = model.fit(X, y).tree_, new_rows(model, X, y, None)
    moves, found = Moves.of(tree, data.family.units.unit), []

    def first_matrix(optimiser, *_):
        found.append(step_matrix(optimiser._posterior).toarray() - np.diag(optimiser.ridge))
        found[0] *= optimiser._priors.dispersion

    monkeypatch.setattr(RefitOptimiser, "amend_step", first_matrix)
    RefitOptimiser(moves, TreeRows(tree, data), moves.ridge, None, StoppingRule(0)).run()
    rows, steps = TreeRows(tree, data), 1e-5 * np.eye(len(moves))
    rises = [rows.sums(moves, step).gradient - rows.sums(moves, -step).gradient for step in steps]
    assert_allclose(found[0], np.array(rises) / 2e-5, atol=1e-4)


@pytest.mark.parametrize("params", [{}, {"alpha": 1.0, "prune": None}], ids=str)
@pytest.mark.parametrize("is_refitted", [False, True])
def test_a_leaf_has_the_mean_and_deviation_of_each_term(params, is_refitted):
    model = LinearModelTree(max_depth=2, special_values={"income": [-9]}, **params)
    X, y = mixed_data(model, 3000)
    X["grade"], X.loc[::9, "income"] = np.arange(len(X)) % 7, -9
    model.fit(X, y := y + 3 * (X["grade"] == 4))
    if is_refitted:
        model = model.refit(X := X[:1000], y[:1000])
    leaves, cells = model.tree_.leaves, model.encoding_.transform(X)
    terms, is_slope = leaves.terms, leaves.terms.level == SLOPE
    for leaf, node in enumerate(model.tree_.leaf_nodes):
        own = cells[model.apply(X) == node][:, terms.feature]
        values = term_values(terms, np.arange(len(terms)), own, leaves.low[leaf], leaves.high[leaf])
        assert_allclose(leaves.centre[leaf], values.mean(axis=0), atol=1e-9)
        assert_allclose(leaves.scale[leaf, is_slope], values.std(axis=0)[is_slope], atol=1e-7)

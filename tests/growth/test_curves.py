"""The base's curves, the selection of terms, and the budget, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from conftest import held_out_loss, mixed_data, numeric_data, output, target_for
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_digits

from lrtc import LinearModelTree, LogisticModelTree

pytestmark = pytest.mark.parametrize("make", [LogisticModelTree, LinearModelTree])


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def curve_of_first(model, grid):
    X = np.zeros((len(grid), model.n_features_in_))
    X[:, 0] = grid
    return scores(model, X)


def draw(make, shape, n_rows=8000, seed=0, n_features=3):
    X = np.random.default_rng(seed).uniform(-2, 2, (n_rows, n_features))
    return X, target_for(make(), shape(X[:, 0]) + X[:, 1] / 2, seed)


def has_curve(model):
    terms = model.tree_.leaves.terms
    return terms.n_slopes > len(set(terms.feature[: terms.n_slopes]))


def test_straight_lines_stay_lines_in_one_leaf(make):
    models = [make().fit(*draw(make, lambda x: x, 1000, seed, 8)) for seed in range(30)]
    assert sum(map(has_curve, models)) <= 3
    assert sum(model.get_n_leaves() > 1 for model in models) <= 1


def test_a_bend_is_a_curve_and_not_a_split(make):
    model = make().fit(*draw(make, lambda x: 1.5 * np.abs(x) - 1.5))
    grid = np.linspace(-1.8, 1.8, 9)
    assert model.get_n_leaves() == 1
    assert_allclose(curve_of_first(model, grid), 1.5 * np.abs(grid) - 1.5, atol=0.25)


def test_a_step_is_placed_between_the_values(make):
    X, _ = draw(make, np.sign)
    X[:, 0] = X[:, 0].round(1)
    model = make().fit(X, target_for(make(), np.where(X[:, 0] > 0.35, 1.5, -1.5)))
    assert model.get_n_leaves() == 1
    assert_allclose(curve_of_first(model, [-1, 0.3, 0.4, 1]), [-1.5, -1.5, 1.5, 1.5], atol=0.35)


def test_one_value_can_stand_out(make):
    X, _ = draw(make, np.sign)
    X[:, 0] = (5 * X[:, 0]).round()
    model = make().fit(X, target_for(make(), 2.0 * (X[:, 0] == 3) - 1))
    assert_allclose(curve_of_first(model, [2, 3, 4]), [-1, 1, -1], atol=0.35)


def test_a_smooth_wave_is_no_staircase(make):
    model = make(max_depth=0).fit(*draw(make, lambda x: 2 * np.sin(4 * x), 12_000))
    terms = model.tree_.leaves.terms
    widths = (terms.stop - terms.start)[terms.feature == 0]
    assert (widths < 0.02).sum() < (widths > 0.2).sum()
    grid = np.linspace(-1.9, 1.9, 200)
    assert np.std(curve_of_first(model, grid) - 2 * np.sin(4 * grid)) < 0.3


def test_a_jump_between_two_segments_leaves_no_curve(make):
    for seed in range(3):
        model = make().fit(*numeric_data(make(), 2000, seed))
        assert model.get_n_leaves() == 2
        assert not has_curve(model)


def test_copies_give_no_evidence_for_a_curve(make):
    curved = 0
    for seed in range(8):
        X, y = draw(make, lambda x: x, 400, seed)
        curved += has_curve(make().fit(X.repeat(8, axis=0), y.repeat(8)))
    assert curved <= 1


def test_a_segment_changes_little_but_what_differs(make):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(8000) < 0.5, rng.normal(size=(8000, 12))])
    y = target_for(make(), X[:, 1:].sum(axis=1) / 5 + np.where(X[:, 0], 0.5, -0.5) * X[:, 1])
    model, full = make().fit(X, y), make(select_terms=False).fit(X, y)
    changes = model.tree_.changes
    changed = model.tree_.leaves.terms.feature[changes.term[changes.node > 0]]
    assert model.get_n_leaves() == 2
    assert (changed == 1).sum() == 2
    assert len(changed) <= 8
    assert model.get_n_coefficients() < full.get_n_coefficients() / 2


def test_levels_without_evidence_get_no_coefficient(make):
    level = np.random.default_rng(0).integers(12, size=6000)
    X = pd.DataFrame({"level": level.astype(str)})
    model = make().fit(X, target_for(make(), 2.0 * (level == 0) - 1))
    effects = scores(model, pd.DataFrame({"level": np.arange(12).astype(str)}))
    assert effects[0] - np.median(effects) == pytest.approx(2, abs=0.3)
    assert len(np.unique(effects.round(12))) <= 7


def test_a_wide_sparse_table_is_selected_too(make):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 2000), density=0.01, format="csr", random_state=rng)
    y = target_for(make(), 8 * (X[:, :20].sum(axis=1)) - 1)
    model = make().fit(X, y)
    assert model.get_n_coefficients() < make(select_terms=False).fit(X, y).get_n_coefficients() / 2


def test_the_count_is_of_the_intercepts_and_the_changes(make):
    model = make().fit(*mixed_data(make(), 2000))
    changes = model.tree_.changes
    assert changes.coef.all()
    n_intercepts = np.count_nonzero(changes.intercept)
    assert model.get_n_leaves() <= n_intercepts <= model.tree_.n_nodes
    assert model.get_n_coefficients() == n_intercepts + len(changes.coef)


def test_a_budget_is_kept_and_spent_on_what_matters(make):
    X, y = mixed_data(make(), 6000)
    budgets = (1, 3, 5, 7, None)
    models = [make(max_coefficients=most).fit(X[:3000], y[:3000]) for most in budgets]
    counts = [model.get_n_coefficients() for model in models]
    losses = [held_out_loss(model, X[3000:], y[3000:]) for model in models]
    assert all(count <= most for count, most in zip(counts, budgets[:-1], strict=False))
    assert counts[-1] > 7
    assert losses[0] > losses[1] > losses[3]
    assert losses[3] - losses[4] < 0.2 * (losses[0] - losses[4])


def test_a_budget_is_used_up_among_many_correlated_columns(make):
    X, y = load_digits(return_X_y=True)
    model = make(max_coefficients=60).fit(X[::2], y[::2])
    assert 50 <= model.get_n_coefficients() <= 60
    assert model.score(X[1::2], y[1::2]) > (0.85 if is_classifier(model) else 0.55)


def test_a_budget_that_is_not_reached_changes_nothing(make):
    X, y = mixed_data(make(), 1000)
    free, limited = make().fit(X, y), make(max_coefficients=10_000).fit(X, y)
    assert (output(free, X) == output(limited, X)).all()


@pytest.mark.parametrize("params", [{"alpha": 1.0}, {"select_terms": False}])
def test_a_budget_needs_selection(make, params):
    with pytest.raises(ValueError, match="max_coefficients needs select_terms"):
        make(max_coefficients=5, **params).fit(*numeric_data(make()))

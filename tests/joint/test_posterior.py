"""The elimination of a deep tree, selection and the learning of priors, against direct solves."""

import numpy as np
import pytest
import reference_joint as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from twin_models import KINDS, Twin, random_model, random_table

from lrtc._joint.solver import Solver

DESCRIPTION = ["curvature", "slope", "precision"]


def deep_twin(kind, seed=0, n_towns=6):
    """A third of its coefficients are candidates."""
    rng = np.random.default_rng(seed)
    table = random_table(kind, rng, n_rows=500, n_towns=n_towns)
    twin = Twin(random_model(table, rng, depth=7, n_changes=3, share_used=0.65))
    assert max(segment.depth for segment in twin.root.walk()) >= 6
    return twin


def solvers(twin, tops=None):
    tops = tops or [twin.model.root]
    engine = Solver(twin.matrix, [twin.of[top] for top in tops], twin.priors)
    return engine, reference.Solver(twin.model, tops)


@pytest.mark.parametrize("kind", KINDS)
def test_each_curvature_and_slope_allows_for_all_other_coefficients(kind):
    twin = deep_twin(kind)
    engine, dense = solvers(twin)
    engine.describe()
    dense.posterior().describe_all()
    twin.assert_same(DESCRIPTION)


@pytest.mark.parametrize("kind", KINDS)
def test_selection_and_its_foreseen_gain(kind):
    twin = deep_twin(kind, seed=1)
    was_in = np.array([own.variance > 0 for own in twin.unknowns()])
    engine, dense = solvers(twin)
    assert engine.predicted_gain() == pytest.approx(dense.predicted_gain(), rel=1e-8)
    twin.assert_same(["variance", *DESCRIPTION])
    is_in = np.array([own.variance > 0 for own in twin.unknowns()])
    assert (was_in & ~is_in).any()
    assert (is_in & ~was_in).any()


@pytest.mark.parametrize("kind", KINDS)
def test_the_weakest_coefficients_are_dropped_one_at_a_time(kind):
    twin = deep_twin(kind, seed=2)
    n_before = sum(segment.n_used for segment in twin.root.walk())
    engine, dense = solvers(twin)
    engine.describe(1.5)
    dense.posterior().drop(1.5)
    twin.assert_same(["variance", *DESCRIPTION])
    assert 0 < sum(segment.n_used for segment in twin.root.walk()) < n_before


@pytest.mark.parametrize("n_towns", [6, 17], ids=["few levels", "many levels"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_learns_the_priors_between_its_steps(kind, n_towns):
    twin = deep_twin(kind, seed=3, n_towns=n_towns)
    engine, dense = solvers(twin)
    engine.fit(2, 0.01, 100)
    dense.fit(2, 0.01, selects=True)
    twin.assert_same(["slab", "variance", "value"])
    np.testing.assert_allclose(twin.priors.variances, list(twin.model.priors.variance.values()))
    assert twin.priors.dispersion == pytest.approx(twin.model.dispersion)


@pytest.mark.parametrize("kind", KINDS)
def test_steps_from_sure_and_wrong_scores_are_damped_and_shortened(kind):
    rng = np.random.default_rng(4)
    model = random_model(random_table(kind, rng), rng, depth=2)
    for segment in model.root.walk():
        for own in segment.coefficients:
            own.value, own.variance = 20 * own.value, 100 * own.variance
    twin = Twin(model)
    engine, dense = solvers(twin)
    engine.fit(0, 1.0, 100, selects=False)
    dense.fit(0, 1.0, selects=False)
    twin.assert_same(["value"])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 40), st.floats(0.01, 10), st.integers(0, 2**16))
def test_a_coefficient_keeps_one_less_price_over_t_of_its_ridge_estimate(price, slab, seed):
    rng = np.random.default_rng(seed)
    table = random_table("numbers", rng, n_rows=100)
    line = table.curves[seed % 4].line
    model = random_model(table, rng, depth=0, base=[table.terms[0], line])
    own = model.root.coefficients[1]
    own.price, own.slab, own.variance, own.value = price, slab, 0, 0
    twin = Twin(model)
    Solver(twin.matrix, [twin.root], twin.priors).fit(0, 1e-9, 100)

    # The line is centred, so the intercept has no say in it.
    x, weights = model.column(model.root, own), table.weights / model.dispersion
    precision = weights @ x**2 + 1 / slab
    estimate = weights @ (x * table.Y[:, 0]) / precision
    kept = max(1 - price / (estimate**2 * precision), 0) * estimate
    assert twin.root.coefficients["value"][1] == pytest.approx(kept, abs=1e-9)

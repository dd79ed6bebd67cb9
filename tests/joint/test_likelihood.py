"""The passes over the rows: the loss, gradient, Hessian and its products, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_joint import Segment
from twin_models import KINDS, Twin, random_model, random_table

from lrtc._config import tuning
from lrtc._joint.score_tests import TermSums
from lrtc._joint.solver import Likelihood, Posterior, Solver, log_evidence, step_matrix, sums_at


class Dense:
    """The loss and its derivatives at ``values``. ``ties`` maps unknowns to coefficients."""

    def __init__(self, twin, values, tops=None, offset=0, ties=None):
        model, table, own = twin.model, twin.model.table, twin.unknowns(tops)
        ties = np.eye(len(own)) if ties is None else ties
        columns = [model.column(s, c) for s in twin.segments(tops) for c in s.coefficients]
        design, self.outputs = np.column_stack(columns), np.array([each.output for each in own])
        move = ties @ values - [each.value for each in own]
        self.scores = (
            model.scores() + offset + design * move @ np.eye(table.n_outputs)[self.outputs]
        )
        rows = np.any([segment.rows for segment in twin.segments(tops)], axis=0)
        self.loss = table.losses(self.scores)[rows].sum()
        residuals = table.residuals(self.scores)[0][:, self.outputs]
        self.gradient = -(design * residuals).sum(axis=0) @ ties
        self.hessian = ties.T @ table.hessian(design, self.outputs, self.scores) @ ties
        self.precisions = np.array([1 / own[first].variance for first in ties.argmax(axis=0)])

    def evidence(self, matrix):
        """Twice the log marginal likelihood, if ``matrix`` is the Hessian plus the precisions."""
        volume = np.linalg.slogdet(matrix)[1] - np.log(self.precisions).sum()
        return self.gradient @ np.linalg.solve(matrix, self.gradient) - volume


def assert_close(actual, expected, tol=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * np.abs(expected).max())


def measured(likelihood, values):
    """The loss, the gradient, the Hessian plus the prior precisions, and the log evidence."""
    loss, gradient, _ = sums_at(likelihood, values, True)
    posterior = Posterior(likelihood)
    evidence = log_evidence(posterior, 1.0, gradient)
    return loss, gradient, step_matrix(posterior).toarray(), evidence


def assert_matches(likelihood, values, dense, is_measured=True, tol=1e-10):
    loss, gradient, matrix, evidence = measured(likelihood, values)
    expected = dense.hessian * is_measured + np.diag(dense.precisions)
    assert_close(loss, dense.loss, tol)
    assert_close(gradient, dense.gradient, tol)
    assert_close(matrix, expected, tol)
    assert_close(evidence, dense.evidence(expected), 100 * tol)


LAYOUTS = {
    "dense": {"listed": ()},
    "listed levels": {"listed": ("region", "town")},
    "listed numbers": {"listed": ("zeros", "town")},
    "sparse cells": {"listed": ("zeros",), "is_sparse": True},
}


@pytest.mark.parametrize("is_single", [False, True], ids=["double", "single"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_loss_gradient_and_hessian_of_a_tree(kind, layout, is_single):
    rng = np.random.default_rng(0)
    model = random_model(random_table(kind, rng, is_weighted=layout != "dense"), rng, depth=3)
    twin = Twin(model, is_single=is_single, **LAYOUTS[layout])
    values = rng.normal(size=len(twin.unknowns())) / 5
    likelihood, tol = Likelihood(twin.matrix, [twin.root]), 1e-5 if is_single else 1e-10
    dense = Dense(twin, values)
    assert_matches(likelihood, values, dense, tol=tol)
    assert_close(twin.matrix.scores.T, dense.scores[twin.matrix.order], tol)
    for segment, own in twin.of.items():
        assert_close(own.loss, model.table.losses(dense.scores)[segment.rows].sum(), tol)


@pytest.mark.parametrize("layout", ["dense", "listed levels"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_term_that_is_constant_in_a_leaf_is_summed_as_its_intercept(kind, layout):
    rng = np.random.default_rng(0)
    model = random_model(random_table(kind, rng), rng, depth=0)
    is_left = (model.table.features[4] < 2) & (model.table.features[2] == 3)
    model.root.children = tuple(Segment(rows, model.root) for rows in (is_left, ~is_left))
    twin = Twin(model, **LAYOUTS[layout])
    left = twin.root.children[0]
    TermSums(twin.matrix, left, np.arange(len(twin.terms), dtype=np.int32), with_residuals=True)
    columns = [model.table.column(term)[is_left] for term in twin.terms]
    assert list(left.constant_terms)[1:] == [np.ptp(column) == 0 for column in columns[1:]]
    assert sum(left.constant_terms) >= 3

    values = rng.normal(size=len(twin.unknowns())) / 5
    assert_matches(Likelihood(twin.matrix, [twin.root]), values, Dense(twin, values))


def test_an_offset_is_added_to_each_rows_logit():
    rng = np.random.default_rng(1)
    model = random_model(random_table("two classes", rng), rng, depth=2)
    offset = rng.normal(size=model.table.Y.shape)
    twin = Twin(model, offset=offset[:, 0].copy())
    values = rng.normal(size=len(twin.unknowns())) / 5
    dense = Dense(twin, values, offset=offset)
    assert_matches(Likelihood(twin.matrix, [twin.root]), values, dense)
    twin.matrix.reset_scores()  # now that the rows are in the order of the leaves
    assert_matches(Likelihood(twin.matrix, [twin.root], unscored=True), values, dense)


@pytest.mark.parametrize("kind", KINDS)
def test_segments_above_and_beside_the_tops_are_an_offset(kind):
    rng = np.random.default_rng(2)
    model = random_model(random_table(kind, rng), rng, depth=4)
    twin, (left, right) = Twin(model), model.root.children
    tops = [left.children[1], right]
    values = rng.normal(size=len(twin.unknowns(tops))) / 5
    dense = Dense(twin, values, tops)
    assert_matches(Likelihood(twin.matrix, [twin.of[top] for top in tops]), values, dense)
    assert_close(twin.matrix.scores.T, dense.scores[twin.matrix.order])


@pytest.mark.parametrize("kind", ["numbers", "two classes"])
def test_levels_that_share_a_coefficient_are_one_unknown(kind):
    rng = np.random.default_rng(3)
    twin = Twin(random_model(random_table(kind, rng), rng, depth=2))
    base, leaders = twin.root.coefficients, np.arange(len(twin.unknowns()))
    features = twin.matrix.terms["feature"][base["term"]]
    for group in (features == 4).nonzero()[0][:2], (features == 5).nonzero()[0][3:7]:
        base["leader"][group[1:]], leaders[group] = base["term"][group[0]], group[0]
    ties = np.equal.outer(leaders, np.unique(leaders)) * 1.0
    values = rng.normal(size=ties.shape[1]) / 5
    twin.matrix.reset_scores()
    likelihood = Likelihood(twin.matrix, [twin.root], unscored=True)
    assert_matches(likelihood, values, Dense(twin, values, ties=ties))


def with_blocks_by_class():
    rng = np.random.default_rng(4)
    twin = Twin(random_model(random_table("seven classes", rng), rng, depth=2))
    outputs = np.array([own.output for own in twin.unknowns()])
    assert twin.root.n_coefficients > tuning.MOST_TIED
    return twin, np.equal.outer(outputs, outputs)


def with_diagonal_unknowns(kind="two classes"):
    """The base's block has no room for the last of many levels."""
    rng, n_rows = np.random.default_rng(5), 600
    twin = Twin(random_model(random_table(kind, rng, n_rows, n_towns=150), rng, depth=2))
    n_outputs = twin.matrix.n_outputs
    room = max(
        np.cbrt(tuning.FACTOR_WORK / n_outputs), np.sqrt(tuning.FACTOR_WORK_PER_ROW * n_rows)
    )
    outputs = np.array([own.output for own in twin.unknowns()])
    places = np.arange(len(outputs))
    in_block = (places < (int(room) + 1) * n_outputs) | (places >= twin.root.n_coefficients)
    assert not in_block.all()
    is_measured = np.outer(in_block, in_block) & np.equal.outer(outputs, outputs)
    return twin, is_measured | np.eye(len(outputs), dtype=bool)


PARTIAL_HESSIANS = {
    "blocks by class": with_blocks_by_class,
    "diagonal": with_diagonal_unknowns,
    "diagonal in regression": lambda: with_diagonal_unknowns("numbers"),
    "both": lambda: with_diagonal_unknowns("three classes"),
}


@pytest.mark.parametrize("case", PARTIAL_HESSIANS)
def test_a_large_hessian_is_measured_in_part(case):
    twin, is_measured = PARTIAL_HESSIANS[case]()
    values = np.random.default_rng(6).normal(size=len(is_measured)) / 5
    assert_matches(Likelihood(twin.matrix, [twin.root]), values, Dense(twin, values), is_measured)


def test_the_blocks_between_many_classes_are_measured_on_request():
    twin, _ = with_blocks_by_class()
    values = np.random.default_rng(7).normal(size=len(twin.unknowns())) / 5
    likelihood = Likelihood(twin.matrix, [twin.root], ties_outputs=True)
    assert_matches(likelihood, values, Dense(twin, values))


class FirstStep:
    """A guide that records the solver's first step, and stops it."""

    def amend_sums(self, values, gradient, loss):
        return loss

    def start(self, gradient):
        pass

    def amend_step(self, values, gradient, step):
        self.step = step.copy()
        return False


def conjugate_gradients(matrix, preconditioner, residual):
    direction, step = np.linalg.solve(preconditioner, residual), 0
    size = first = residual @ direction
    for _ in range(tuning.MOST_PRODUCTS):
        length = size / (direction @ matrix @ direction)
        step, residual = step + length * direction, residual - length * matrix @ direction
        solved = np.linalg.solve(preconditioner, residual)
        previous, size = size, residual @ solved
        if size <= tuning.FORCING * first:
            break
        direction = solved + size / previous * direction
    return step


@pytest.mark.parametrize("case", PARTIAL_HESSIANS)
def test_steps_multiply_by_the_whole_hessian_where_only_part_is_measured(case):
    twin, is_measured = PARTIAL_HESSIANS[case]()
    values, guide = np.array([own.value for own in twin.unknowns()]), FirstStep()
    Solver(twin.matrix, [twin.root], twin.priors).fit_with(guide)

    dense, dispersion = Dense(twin, values), twin.model.dispersion
    damping = (np.abs(dense.gradient) / tuning.LONGEST_STEP - np.diag(dense.hessian)).clip(0)
    ridge = np.diag(dense.precisions + damping * (not twin.model.table.is_regression))
    hessian, descent = dense.hessian / dispersion, -dense.gradient / dispersion
    descent -= dense.precisions * values
    expected = conjugate_gradients(hessian + ridge, hessian * is_measured + ridge, descent)
    assert_close(guide.step, expected, 1e-8)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(KINDS), st.integers(30, 300), st.integers(0, 4), st.integers(0, 2**16))
def test_any_number_of_rows_and_shape_of_tree(kind, n_rows, depth, seed):
    rng = np.random.default_rng(seed)
    twin = Twin(random_model(random_table(kind, rng, n_rows), rng, depth), listed=("zeros", "town"))
    values = rng.normal(size=len(twin.unknowns())) / 5
    likelihood = Likelihood(twin.matrix, [twin.root], ties_outputs=True)
    assert_matches(likelihood, values, Dense(twin, values))

"""Fit unpenalised linear and logistic regressions, with the covariance of their coefficients.

``table`` calls these for each leaf. The Newton steps are those of the joint model's solver.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import log_softmax

from .._joint.solver import (
    COEFFICIENT,
    TERM,
    Priors,
    Role,
    Segment,
    Solver,
    TermKind,
    TermMatrix,
    step_matrix,
)
from .._native.runtime import Cells
from .._training.dataset import Targets
from .._typing import Bools, Floats, Ints

_ALIASED = 1e-10  # the share of a column's variance that earlier columns may leave unexplained
_MAX_STEPS = 60
_STEP_TOLERANCE = 1e-8
_FLAT = 1e-13  # the least curvature, as a share of the greatest, that rounding cannot explain


class Estimate(NamedTuple):
    """A fitted regression. A classifier has an equation for each class after the first."""

    coef: Floats  # (n_equations, n_columns)
    covariance: Floats  # (n_equations, n_columns, n_columns)
    degrees_of_freedom: float = np.inf
    # The number of rows at even odds that would hold as much information, for the weakest class.
    effective_rows: float = np.inf


def independent_columns(design: Floats, weights: Floats) -> Bools:
    """Mark the columns that are not linear combinations of earlier ones.

    This is a Cholesky factorisation that skips each column whose pivot is about zero.
    """
    gram = design.T @ (design * weights[:, None])
    factor, kept = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        kept[j] = rest[0] > _ALIASED * gram[j, j]
        if kept[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return kept


def fit_linear(design: Floats, y: Floats, weights: Floats, robust: bool) -> Estimate:
    """Fit by weighted least squares.

    ``design`` has shape (n_rows, n_columns), and its first column is all ones. With ``robust``,
    the covariance is the sandwich estimate. Without it, the weights are counts of rows.
    """
    coef, _, hessian = _maximum_likelihood(design, y, weights, 0)
    inverse, residual = linalg.inv(hessian), y - design @ coef[0]
    freedom = (len(y) if robust else weights.sum()) - design.shape[1]
    if robust:
        covariance = _covariance(design, (weights * residual)[:, None], inverse, robust)
        return Estimate(coef, covariance * len(y) / freedom, freedom)
    return Estimate(coef, inverse[None] * (weights @ residual**2 / freedom), freedom)


def fit_logistic(design: Floats, y: Ints, weights: Floats, robust: bool) -> Estimate | None:
    """Fit a logistic regression to the class codes ``y``, or return None if they are separable.

    The other arguments are those of ``fit_linear``. Newton's steps shrink fast near a maximum.
    Separable classes have no maximum, so the steps keep their length until the likelihood is flat.
    """
    coef, converged, hessian = _maximum_likelihood(design, y, weights, int(y.max()) + 1)
    if not converged:
        return None
    curvature, directions = linalg.eigh(hessian)
    if curvature[0] <= _FLAT * curvature[-1]:
        return None
    logs = log_softmax(np.column_stack([np.zeros(len(design)), design @ coef.T]), axis=1)
    is_class = y[:, None] == np.arange(y.max() + 1)
    residual = (weights[:, None] * np.where(is_class, -np.expm1(logs), -np.exp(logs)))[:, 1:]
    covariance = _covariance(design, residual, directions / curvature @ directions.T, robust)
    information = 4 * weights @ (np.exp(logs) * -np.expm1(logs))
    return Estimate(coef, covariance, effective_rows=float(information.min()))


def _maximum_likelihood(
    design: Floats, y: np.ndarray, weights: Floats, n_classes: int
) -> tuple[Floats, bool, Floats]:
    """Run the solver with infinite prior variances. ``n_classes`` is 0 for a numeric target.

    Returns the coefficients by equation, whether they converged, and the Hessian there.
    """
    n_rows, size = design.shape
    terms = np.zeros(size, TERM)
    terms["high"], terms["floor"], terms["ceiling"] = 1, -np.inf, np.inf
    terms["kind"][1:], terms["column"][1:] = TermKind.LINE, np.arange(size - 1)
    targets = Targets(y.astype(np.float64), n_classes, weights)
    cells, columns = Cells(np.ascontiguousarray(design)), np.arange(1, size, dtype=np.int32)
    matrix = TermMatrix(cells, targets, False, terms, columns, {}, None, False)

    outputs = np.arange(1, n_classes) if n_classes > 2 else np.zeros(1)
    own = np.zeros(len(outputs) * size, COEFFICIENT)
    own["term"], own["output"] = np.arange(len(own)) % size, outputs.repeat(size)
    own["scale"], own["variance"], own["slab"] = 1, np.inf, np.inf
    own["role"], own["leader"] = Role.FIXED, -1
    root, callbacks = Segment(0, n_rows), _UntilConverged()
    root.coefficients = own
    solver = Solver(matrix, [root], Priors(1.0, weights.sum(), 1), ties_outputs=True)
    solver.fit_with(callbacks)
    hessian = step_matrix(solver.posterior).toarray()
    return callbacks.coef.reshape(-1, size), callbacks.converged, hessian


class _UntilConverged:
    """The callbacks for ``Solver.fit_with``. Plain Newton steps run until they are tiny."""

    skips_line_search, refreshes_hessian = False, True

    def start(self, gradient: Floats) -> None:
        self._n_steps = 0

    def amend_sums(self, values: Floats, gradient: Floats, loss: float) -> float:
        return loss

    def amend_step(self, values: Floats, gradient: Floats, step: Floats) -> bool:
        self.coef, length = values + step, np.abs(step).max()
        self.converged = bool(length < _STEP_TOLERANCE * max(1, np.abs(values).max()))
        self._n_steps += 1
        return bool(np.isfinite(length)) and not self.converged and self._n_steps < _MAX_STEPS


def _covariance(design: Floats, residual: Floats, inverse: Floats, robust: bool) -> Floats:
    """Return each equation's covariance, of shape (n_equations, n_columns, n_columns).

    ``inverse`` is that of the Hessian, and ``residual`` has shape (n_rows, n_equations).
    """
    n_equations, size = residual.shape[1], design.shape[1]
    if robust:
        scores = (residual[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        inverse = inverse @ (scores.T @ scores) @ inverse
    return np.einsum("kikj->kij", inverse.reshape(n_equations, size, n_equations, size))

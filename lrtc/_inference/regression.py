"""Fit unpenalised linear, logistic and Tweedie regressions, with their covariances.

``table`` calls these for each leaf. The Newton steps are those of the joint model's solver.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import log_softmax, ndtri

from .._data.rates import Exposures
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
_UNEVEN_BY_CHANCE = 0.02  # how often even noise may be taken for uneven
_STEP_TOLERANCE = 1e-8
_FLAT = 1e-13  # the least curvature, as a share of the greatest, that rounding cannot explain


class Estimate(NamedTuple):
    """A fitted regression. A classifier has an equation for each class after the first."""

    coef: Floats  # (n_equations, n_columns)
    covariance: Floats  # (n_equations, n_columns, n_columns)
    degrees_of_freedom: float = np.inf
    # The number of rows at even odds that would hold as much information, for the weakest class.
    effective_rows: float = np.inf
    is_uneven: bool = False  # whether the noise was found to need the sandwich covariance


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
    the weights are relative, and the covariance is the sandwich estimate. Without it, they are
    counts of rows, and the sandwich (HC3) is used only if the noise is clearly uneven.
    """
    coef, _, hessian = _maximum_likelihood(design, Targets(y, 0, weights))
    inverse, residual = linalg.inv(hessian), y - design @ coef[0]
    freedom = (len(y) if robust else weights.sum()) - design.shape[1]
    if robust:
        covariance = _covariance(design, (weights * residual)[:, None], inverse, robust)
        return Estimate(coef, covariance * len(y) / freedom, freedom)
    influence = design @ inverse
    if not _is_uneven(influence**2, residual**2, weights):
        return Estimate(coef, inverse[None] * (weights @ residual**2 / freedom), freedom)
    left_out = residual / np.maximum(1 - (influence * design).sum(axis=1), _ALIASED)
    covariance = _covariance(design, (np.sqrt(weights) * left_out)[:, None], inverse, True)
    return Estimate(coef, covariance, freedom, is_uneven=True)


def fit_rates(
    design: Floats, y: Floats, weights: Floats, precision: Floats, power: float
) -> Estimate | None:
    """Fit a Tweedie regression with a log link, or return None if it has no maximum.

    The ``weights`` are counts of rows. The dispersion is 1 for a power of 1, and else Pearson's
    estimate. If the noise is clearly not what that implies, the covariance is the sandwich (HC0).
    """
    mean = np.average(y, weights=weights * precision)
    exposures = Exposures(precision, precision / precision.mean(), power, 1.0)
    targets = Targets(y / mean, 0, weights, exposures=exposures)
    coef, converged, _ = _maximum_likelihood(design, targets)
    if not converged:
        return None
    coef[0, 0] += np.log(mean)
    means = np.exp(design @ coef[0])
    information, errors = precision * means ** (2 - power), y / means - 1
    inverse = linalg.inv(design.T @ (design * (weights * information)[:, None]))
    squares, freedom = information * errors**2, weights.sum() - design.shape[1]
    dispersion = weights @ squares / freedom
    is_uneven = _is_uneven((design @ inverse) ** 2 * information[:, None], squares, weights)
    if power == 1:
        # Under a Poisson law, a squared Pearson residual has the variance 2 + 1 / mean.
        chance = np.sqrt(weights @ (2 + 1 / information)) / freedom
        is_uneven |= bool(abs(dispersion - 1) > -ndtri(_UNEVEN_BY_CHANCE) * chance)
        dispersion = 1.0
    if not is_uneven:
        return Estimate(coef, inverse[None] * dispersion)
    scores = (np.sqrt(weights) * information * errors)[:, None]
    observed = weights * information * (1 + (power - 1) * errors)
    inverse = linalg.inv(design.T @ (design * observed[:, None]))
    return Estimate(coef, _covariance(design, scores, inverse, True), is_uneven=True)


def _is_uneven(influence: Floats, squares: Floats, weights: Floats) -> bool:
    """Tell whether the rows that decide some coefficient are noisier than the others.

    ``influence`` has each row's share in each coefficient's variance, up to a factor, and
    ``squares`` the squared residuals. This is Koenker's test of their correlation.
    """
    shares = weights / weights.sum()
    influence, squares = influence - shares @ influence, squares - shares @ squares
    spreads = np.sqrt(shares @ influence**2) * np.sqrt(shares @ squares**2)
    least = -ndtri(_UNEVEN_BY_CHANCE / influence.shape[1]) / np.sqrt(weights.sum())
    return bool(((shares * squares) @ influence > least * spreads + _FLAT * spreads.max()).any())


def fit_logistic(
    design: Floats, y: Ints, weights: Floats, robust: bool, offset: Floats | None
) -> Estimate | None:
    """Fit a logistic regression to the class codes ``y``, or return None if they are separable.

    Two classes may have an ``offset``. The other arguments are those of ``fit_linear``. Newton's
    steps shrink fast near a maximum. Separable classes have no maximum, so the steps keep their
    length until the likelihood is flat.
    """
    targets = Targets(y.astype(np.float64), int(y.max()) + 1, weights, offset=offset)
    coef, converged, hessian = _maximum_likelihood(design, targets)
    if not converged:
        return None
    curvature, directions = linalg.eigh(hessian)
    if curvature[0] <= _FLAT * curvature[-1]:
        return None
    logits = design @ coef.T + (0 if offset is None else offset[:, None])
    logs = log_softmax(np.column_stack([np.zeros(len(design)), logits]), axis=1)
    is_class = y[:, None] == np.arange(y.max() + 1)
    residual = (weights[:, None] * np.where(is_class, -np.expm1(logs), -np.exp(logs)))[:, 1:]
    covariance = _covariance(design, residual, directions / curvature @ directions.T, robust)
    information = 4 * weights @ (np.exp(logs) * -np.expm1(logs))
    return Estimate(coef, covariance, effective_rows=float(information.min()))


def _maximum_likelihood(design: Floats, targets: Targets) -> tuple[Floats, bool, Floats]:
    """Run the solver with infinite prior variances.

    Returns the coefficients by equation, whether they converged, and the Hessian there.
    """
    n_rows, size = design.shape
    terms = np.zeros(size, TERM)
    terms["high"], terms["floor"], terms["ceiling"] = 1, -np.inf, np.inf
    terms["kind"][1:], terms["column"][1:] = TermKind.LINE, np.arange(size - 1)
    cells, columns = Cells(np.ascontiguousarray(design)), np.arange(1, size, dtype=np.int32)
    matrix = TermMatrix(cells, targets, False, terms, columns, {}, None, False)

    outputs = np.arange(1, targets.n_classes) if targets.n_classes > 2 else np.zeros(1)
    own = np.zeros(len(outputs) * size, COEFFICIENT)
    own["term"], own["output"] = np.arange(len(own)) % size, outputs.repeat(size)
    own["scale"], own["variance"], own["slab"] = 1, np.inf, np.inf
    own["role"], own["leader"] = Role.FIXED, -1
    root, callbacks = Segment(0, n_rows), _UntilConverged()
    root.coefficients = own
    solver = Solver(matrix, [root], Priors(1.0, n_rows, 1), ties_outputs=True)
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

"""Minimises a sparse quadratic under linear inequalities, by Mehrotra's interior-point method.

``constraints`` calls this for each step of a monotone tree. It knows nothing of trees.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from .._typing import Floats

_MOST_STEPS = 80
_GAP, _INFEASIBLE = 1e-10, 1e-8
_TOWARD_THE_EDGE = 0.9995
# These keep the system solvable without pivoting. They damp the steps, and do not move the answer.
_FREE_DAMPING, _DUAL_DAMPING, _TIE_DAMPING = 1e-3, 1e-9, 1e-8


def factorised(matrix: sparse.csc_array, ordering: str = "NATURAL") -> SuperLU:
    """Return the sparse LU factor of a symmetric matrix that needs no pivoting."""
    return splu(matrix, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})


def minimise_quadratic(
    hessian: sparse.csc_array, gradient: Floats, rows: sparse.csr_array, slack: Floats
) -> Floats:
    """Return the x that minimises ``x @ hessian @ x / 2 + gradient @ x``.

    It must meet ``rows @ x + slack >= 0``. ``rows`` may have more columns than x has entries. The
    first ones are then of free variables, which cost nothing and are not returned.
    """
    m, n = rows.shape
    n_free = n - len(gradient)
    damped = sparse.block_diag([_FREE_DAMPING * sparse.eye_array(n_free), hessian], "csr")
    columns = rows.T.tocsr()
    # Conditions tie neighbouring leaves, which the tree's order puts far apart. An order of least
    # degree keeps the factor about as sparse as the system, and serves every step.
    order = factorised(_pattern(damped, rows), "MMD_AT_PLUS_A").perm_c.argsort()
    ordered, step = columns[order], np.empty(n)
    system = _NewtonSystem(damped[order][:, order], ordered)

    x = np.zeros(n)
    margin = np.maximum(np.abs(slack), 0.1)  # by which each inequality is taken to hold
    dual = np.full(m, np.sqrt(hessian.diagonal().max()))  # its Lagrange multiplier
    worst = np.inf
    for _ in range(_MOST_STEPS):
        primal_residual = rows @ x + slack - margin
        dual_residual = -(columns @ dual)
        dual_residual[n_free:] += hessian @ x[n_free:] + gradient
        gap = margin @ dual / m
        before, worst = worst, np.abs(primal_residual).max()
        if gap < _GAP and not _INFEASIBLE < worst < before / 2:  # near ties stall the last digits
            break
        weights, target = 1 / (margin / dual + _DUAL_DAMPING), np.zeros(m)
        solve = factorised(system.at(weights)).solve
        for is_corrector in False, True:
            wanted = target / dual - margin - primal_residual
            step[order] = solve(ordered @ (weights * wanted) - dual_residual[order])
            dual_step = weights * (wanted - rows @ step)
            margin_step = (target - margin * (dual + dual_step)) / dual
            length = min(_longest_step(margin, margin_step), _longest_step(dual, dual_step))
            if not is_corrector:
                predicted_gap = (margin + length * margin_step) @ (dual + length * dual_step) / m
                target = gap * (predicted_gap / gap) ** 3 - margin_step * dual_step
        length *= _TOWARD_THE_EDGE
        x = x + length * step
        margin = margin + length * margin_step
        dual = dual + length * dual_step
    return x[n_free:]


class _NewtonSystem:
    """Builds ``fixed + columns @ diag(weights) @ columns.T`` in one product."""

    def __init__(self, fixed: sparse.csr_array, columns: sparse.csr_array) -> None:
        self._left = sparse.hstack([columns, fixed], format="csc")
        self._right = sparse.vstack([columns.T, sparse.eye_array(fixed.shape[0])], format="csc")
        self._counts = np.diff(self._left.indptr[: columns.shape[1] + 1])
        self._entries = self._left.data[: self._counts.sum()].copy()

    def at(self, weights: Floats) -> sparse.csc_array:
        self._left.data[: len(self._entries)] = self._entries * weights.repeat(self._counts)
        return self._left @ self._right


def _pattern(damped: sparse.csr_array, rows: sparse.csr_array) -> sparse.csc_array:
    """Return a matrix with the entries of the systems of all steps, and a dominant diagonal."""
    entries = (abs(damped) + abs(rows).T @ abs(rows)).sign()
    return sparse.csc_array(entries + len(entries.indptr) * sparse.eye_array(entries.shape[0]))


def least_norm_solution(rows: sparse.csr_array, values: Floats) -> Floats:
    """Return the shortest x with ``rows @ x + values == 0``, to rounding. Rows may repeat."""
    # Rows are scaled to length 1, so that the damping is not lost in the rounding of a long one.
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    lengths[lengths == 0] = 1
    rows = sparse.csr_array(sparse.diags_array(1 / lengths) @ rows)
    values = values / lengths
    # Many rows hold a coefficient of the base, so their products with each other would be dense.
    products = rows.T @ rows + _TIE_DAMPING * sparse.eye_array(rows.shape[1])
    solve = factorised(sparse.csc_array(products), "MMD_AT_PLUS_A").solve
    x = np.zeros(rows.shape[1])
    for _ in range(3):
        x -= solve(rows.T @ (rows @ x + values))
    return x


def _longest_step(positive: Floats, step: Floats) -> float:
    """Return the largest share of a step, up to 1, after which no entry is negative."""
    return 1 / max(float((-step / positive).max()), 1.0)

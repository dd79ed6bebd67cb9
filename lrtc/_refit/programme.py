"""The least of a quadratic under linear inequalities, by Mehrotra's interior-point method."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from .._typing import Floats

_MOST_STEPS = 80
_GAP, _INFEASIBLE = 1e-10, 1e-8
_TOWARD_THE_EDGE = 0.9995
# These keep the system solvable without pivoting. They damp the steps, and do not move the answer.
_FREE_DAMPING, _PRICE_DAMPING, _TIE_DAMPING = 1e-3, 1e-9, 1e-8


def factorised(matrix: sparse.csc_array, ordering: str = "NATURAL") -> SuperLU:
    """Of a symmetric matrix that needs no pivoting."""
    return splu(matrix, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})


def least_within(
    hessian: sparse.csc_array, gradient: Floats, rows: sparse.csr_array, slack: Floats
) -> Floats:
    """Minimises ``x @ hessian @ x / 2 + gradient @ x``, with ``rows @ x + slack >= 0``.

    The first columns of ``rows`` may be of free variables, which cost nothing and are left out.
    """
    (m, n), n_free = rows.shape, rows.shape[1] - len(gradient)
    damped = sparse.block_diag([_FREE_DAMPING * sparse.eye_array(n_free), hessian], "csr")
    columns, x, room = rows.T.tocsr(), np.zeros(n), np.maximum(np.abs(slack), 0.1)
    # Conditions tie neighbouring leaves, which the tree's order puts far apart. An order of least
    # degree keeps the factor about as sparse as the system, and serves every step.
    order = factorised(_pattern(damped, rows), "MMD_AT_PLUS_A").perm_c.argsort()
    ordered, step = columns[order], np.empty(n)
    system = _System(damped[order][:, order], ordered)
    price, worst = np.full(m, np.sqrt(hessian.diagonal().max())), np.inf
    for _ in range(_MOST_STEPS):
        pull, excess = -(columns @ price), rows @ x + slack - room
        pull[n_free:] += hessian @ x[n_free:] + gradient
        gap = room @ price / m
        before, worst = worst, np.abs(excess).max()
        if gap < _GAP and not _INFEASIBLE < worst < before / 2:  # near ties stall the last digits
            break
        stiffness, aim = 1 / (room / price + _PRICE_DAMPING), np.zeros(m)
        solve = factorised(system.at(stiffness)).solve
        for is_corrector in False, True:
            wanted = aim / price - room - excess
            step[order] = solve(ordered @ (stiffness * wanted) - pull[order])
            to_price = stiffness * (wanted - rows @ step)
            to_room = (aim - room * (price + to_price)) / price
            length = min(_longest(room, to_room), _longest(price, to_price))
            if not is_corrector:
                hoped = (room + length * to_room) @ (price + length * to_price) / m
                aim = gap * (hoped / gap) ** 3 - to_room * to_price
        length *= _TOWARD_THE_EDGE
        x, room, price = x + length * step, room + length * to_room, price + length * to_price
    return x[n_free:]


class _System:
    """``fixed + columns @ diag(stiffness) @ columns.T``, as a product of two kept matrices."""

    def __init__(self, fixed: sparse.csr_array, columns: sparse.csr_array) -> None:
        self._left = sparse.hstack([columns, fixed], format="csc")
        self._right = sparse.vstack([columns.T, sparse.eye_array(fixed.shape[0])], format="csc")
        self._counts = np.diff(self._left.indptr[: columns.shape[1] + 1])
        self._entries = self._left.data[: self._counts.sum()].copy()

    def at(self, stiffness: Floats) -> sparse.csc_array:
        self._left.data[: len(self._entries)] = self._entries * stiffness.repeat(self._counts)
        return self._left @ self._right


def _pattern(damped: sparse.csr_array, rows: sparse.csr_array) -> sparse.csc_array:
    """A matrix with the entries of every step's system, and a diagonal that outweighs them."""
    entries = (abs(damped) + abs(rows).T @ abs(rows)).sign()
    return sparse.csc_array(entries + len(entries.indptr) * sparse.eye_array(entries.shape[0]))


def least_to_zero(rows: sparse.csr_array, values: Floats) -> Floats:
    """The shortest ``x`` with ``rows @ x + values == 0``, to rounding. Rows may repeat."""
    rows, values = _of_unit_length(rows, values)
    # Many rows hold a coefficient of the base, so their products with each other would be dense.
    products = rows.T @ rows + _TIE_DAMPING * sparse.eye_array(rows.shape[1])
    solve = factorised(sparse.csc_array(products), "MMD_AT_PLUS_A").solve
    x = np.zeros(rows.shape[1])
    for _ in range(3):
        x -= solve(rows.T @ (rows @ x + values))
    return x


def _of_unit_length(rows: sparse.csr_array, values: Floats) -> tuple[sparse.csr_array, Floats]:
    """The same conditions, scaled so that the damping is not lost in the rounding of a long row."""
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    lengths[lengths == 0] = 1
    return sparse.csr_array(sparse.diags_array(1 / lengths) @ rows), values / lengths


def _longest(positive: Floats, step: Floats) -> float:
    return 1 / max(float((-step / positive).max()), 1.0)

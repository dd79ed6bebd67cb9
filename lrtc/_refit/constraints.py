"""The conditions of a monotone tree, as linear inequalities on its moves."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from .._config.limits import MAX_CONDITIONS
from .._data.encoding import Encoding
from .._model.records import Order
from .._model.regions import Regions
from .._typing import Bools, Floats
from .borders import doubles_back
from .conditions import ALONE, Conditions
from .moves import Moves, flat_equations
from .programme import least_to_zero, least_within

# A jump is kept this far above zero, so that rounding cannot turn it round.
_MARGIN = 1e-5
_NEARLY_ZERO = 1e-7  # within the precision of an interior point
_ROUNDING = 1e-13
_DAMPING = 1e-6  # of the Hessian's diagonal, so that it can be factored without pivoting


class Constraints:
    def __init__(
        self, moves: Moves, encoding: Encoding, orders: Sequence[Order], most: int = MAX_CONDITIONS
    ) -> None:
        conditions, regions = (
            Conditions(moves, encoding, orders, most),
            Regions(moves.tree, encoding.n_levels),
        )
        matrix = conditions.matrix() / moves.unit
        self._moves, self._start = moves, matrix @ flat_equations(moves.tree)
        self._matrix = sparse.csr_array(matrix @ moves.to_equations)
        self._matrix.data[np.abs(self._matrix.data) < _ROUNDING] = 0  # what two leaves share
        self._matrix.eliminate_zeros()
        self._jumps, self._choice = conditions.jumps, np.concatenate(conditions.choices)
        self._jump_of_choice = np.array(conditions.jump_of_choice, np.intp)
        self._is_alone = self._choice == ALONE
        # Equal leaves may be all that can meet the order of such a split.
        self._margin = 0.0 if any(doubles_back(regions, order) for order in orders) else _MARGIN

    def allow(self, x: Floats) -> bool:
        values = self._start + self._matrix @ x
        worsts = np.full(len(self._jump_of_choice), np.inf)
        np.minimum.at(worsts, self._choice[~self._is_alone], values[~self._is_alone])
        np.add.at(values, self._jump_of_choice, worsts)
        return bool(values[self._is_alone].min(initial=0) >= -_ROUNDING)

    def best_step(self, x: Floats, hessian: sparse.csc_array, gradient: Floats) -> Floats:
        """From ``x`` to the least of that quadratic among the monotone trees."""
        slack, (rows, can_move) = self._start + self._matrix @ x, self._lifted
        slack[self._jumps] -= self._margin
        hessian = hessian + sparse.diags_array(_DAMPING * hessian.diagonal())
        step = least_within(hessian, gradient, rows, slack[can_move]) if rows.nnz else 0 * x
        return step + self._to_exact_zeros(x + step)

    @cached_property
    def _lifted(self) -> tuple[sparse.csr_array, Bools]:
        """A free variable stands for each worst, and is held under all its candidates."""
        candidates, n = np.flatnonzero(~self._is_alone), len(self._jump_of_choice)
        row = np.append(candidates, self._jump_of_choice)
        column = np.append(self._choice[candidates], np.arange(n))
        signs = np.append(-np.ones(len(candidates)), np.ones(n))
        worsts = sparse.csr_array((signs, (row, column)), (len(self._start), n))
        rows = sparse.hstack([worsts, self._matrix], format="csr")
        can_move = np.diff(rows.indptr) > 0
        return rows[can_move], can_move

    def _to_exact_zeros(self, x: Floats) -> Floats:
        """Flat slopes, tied levels and changes that are gone become so to the last digit."""
        is_sign = self._is_alone.copy()
        is_sign[self._jumps] = False
        moves, values = self._moves, self._start + self._matrix @ x
        ties = np.flatnonzero(is_sign & (values < _NEARLY_ZERO))
        gone = np.flatnonzero(moves.is_of_term & (np.abs(moves.start + x) < _NEARLY_ZERO))
        if not len(ties) + len(gone):
            return 0 * x
        rows = sparse.vstack([self._matrix[ties], sparse.eye_array(len(x), format="csr")[gone]])
        return least_to_zero(rows, np.append(values[ties], (moves.start + x)[gone]))

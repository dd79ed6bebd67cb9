"""Keeps the steps of a refit within the monotone trees.

The ``conditions`` on a tree's equations become linear inequalities on its moves. The optimiser asks
whether a Newton step meets them, and otherwise takes the best step that does, which is a quadratic
``programme``.
"""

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
from .conditions import ALONE, Conditions, breaks_level_order
from .moves import Moves, flat_equations
from .programme import least_norm_solution, minimise_quadratic

# A jump is kept this far above zero, so that rounding cannot turn it round.
_MARGIN = 1e-5
_NEARLY_ZERO = 1e-7  # within the precision of an interior point
_ROUNDING = 1e-13
_DAMPING = 1e-6  # of the Hessian's diagonal, so that it can be factored without pivoting


class Constraints:
    """The inequalities that the moves x of a tree must meet for it to keep its ``signs``."""

    def __init__(
        self, moves: Moves, encoding: Encoding, signs: Sequence[Order], most: int = MAX_CONDITIONS
    ) -> None:
        conditions = Conditions(moves, encoding, signs, most)
        matrix = conditions.matrix() / moves.unit
        self._moves, self._start = moves, matrix @ flat_equations(moves.tree)
        self._matrix = sparse.csr_array(matrix @ moves.to_equations)
        self._matrix.data[np.abs(self._matrix.data) < _ROUNDING] = 0  # what two leaves share
        self._matrix.eliminate_zeros()
        self._jumps, self._choice = conditions.jumps, np.concatenate(conditions.choices)
        self._jump_of_choice = np.array(conditions.jump_of_choice, np.intp)
        self._is_alone = self._choice == ALONE
        regions = Regions(moves.tree, encoding.n_levels)
        # Equal leaves may be all that can meet the order of such a split.
        self._margin = (
            0.0 if any(breaks_level_order(regions, signed) for signed in signs) else _MARGIN
        )

    def allow(self, x: Floats) -> bool:
        """Return whether the tree is monotone after the moves ``x``."""
        values = self._start + self._matrix @ x
        worsts = np.full(len(self._jump_of_choice), np.inf)
        np.minimum.at(worsts, self._choice[~self._is_alone], values[~self._is_alone])
        np.add.at(values, self._jump_of_choice, worsts)
        return bool(values[self._is_alone].min(initial=0) >= -_ROUNDING)

    def best_step(self, x: Floats, hessian: sparse.csc_array, gradient: Floats) -> Floats:
        """Return the step from ``x`` that minimises a quadratic among the monotone trees."""
        rows, can_move = self._inequalities
        slack = self._start + self._matrix @ x
        slack[self._jumps] -= self._margin
        hessian = hessian + sparse.diags_array(_DAMPING * hessian.diagonal())
        step = minimise_quadratic(hessian, gradient, rows, slack[can_move]) if rows.nnz else 0 * x
        return step + self._to_exact_zeros(x + step)

    @cached_property
    def _inequalities(self) -> tuple[sparse.csr_array, Bools]:
        """The rows of the quadratic programme, and the mask of the conditions that they stand for.

        A minimum is not linear. So each choice gets a free variable, which is held under all its
        candidates. Conditions that no variable affects are left out.
        """
        candidates, n = np.flatnonzero(~self._is_alone), len(self._jump_of_choice)
        row = np.append(candidates, self._jump_of_choice)
        column = np.append(self._choice[candidates], np.arange(n))
        signs = np.append(-np.ones(len(candidates)), np.ones(n))
        worsts = sparse.csr_array((signs, (row, column)), (len(self._start), n))
        rows = sparse.hstack([worsts, self._matrix], format="csr")
        can_move = np.diff(rows.indptr) > 0
        return rows[can_move], can_move

    def _to_exact_zeros(self, x: Floats) -> Floats:
        """Return a tiny step that makes nearly flat slopes, ties and vanished changes exact.

        An interior-point method only comes close to them, and users would read what is left.
        """
        is_sign = self._is_alone.copy()
        is_sign[self._jumps] = False
        moves, values = self._moves, self._start + self._matrix @ x
        ties = np.flatnonzero(is_sign & (values < _NEARLY_ZERO))
        gone = np.flatnonzero(moves.is_of_term & (np.abs(moves.start + x) < _NEARLY_ZERO))
        if not len(ties) + len(gone):
            return 0 * x
        rows = sparse.vstack([self._matrix[ties], sparse.eye_array(len(x), format="csr")[gone]])
        return least_norm_solution(rows, np.append(values[ties], (moves.start + x)[gone]))

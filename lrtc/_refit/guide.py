"""Leads the solver through a tree's moves: to the sums of all rows, and within its constraints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._config import method
from .._joint.solver import Priors, Solver, log_evidence, replace_hessians, step_matrix
from .._typing import Bools, Floats
from .constraints import Constraints
from .moves import Moves
from .stiffness import likeliest_ridges
from .tree_rows import Sums, TreeRows

# A Newton decrement over the one before, past which the Hessian is stale, and passes gain slowly.
_STALE, _SLOW = 0.01, 0.3
# A Newton decrement over the loss: one that rounding can cause, and one that needs several steps.
_ROUNDING, _FAR = 1e-12, 0.1


class Limits(NamedTuple):
    tol: float  # of the Newton decrement, times the root of the number of moves
    passes: int = method.MOST_REFIT_PASSES
    share: float = 0.0  # of the loss: a decrement under it is not worth passes that gain slowly


class _OutOfPasses(Exception):
    pass


@dataclass(eq=False)
class Guide:
    """Minimises the loss in nats, plus ``ridge @ x**2 / 2``. Its hooks are for ``Solver.fit_with``.

    With ``all_rows``, which gives the sums at any x, ``rows`` are a sample that supplies only the
    Hessian. ``tilt`` is taken off the gradient; None takes that of the start, so that only the
    constraints move it. The first pass may raise the ridges of each group in ``may_stiffen``.
    """

    moves: Moves
    rows: TreeRows
    ridge: Floats
    constraints: Constraints | None
    limits: Limits
    all_rows: Callable[[Floats], Sums] | None = None
    tilt: Floats | float | None = 0.0
    may_stiffen: Sequence[Bools] = ()
    # After ``run``: the penalised loss and the norm of its gradient at each step.
    history: list[tuple[float, float]] = field(default_factory=list)
    converged: bool = False

    def run(self) -> Floats:
        """Return the best moves."""
        self._problem = problem = self.rows.problem(self.moves)
        self._priors = Priors(1.0, self.rows.data.total_weight, 1)
        solver = Solver(
            problem.matrix, [problem.root], self._priors, ties_outputs=not self.moves.descend
        )
        self._posterior, self._n_passes, self._decrement = solver.posterior, 0, np.inf
        self._x = np.zeros(len(self.moves))
        self.skips_line_search = self.constraints is not None and not self.constraints.allow(
            self._x
        )
        with suppress(_OutOfPasses):
            solver.fit_with(self)
        self.history = solver.history
        return self._x

    def amend_sums(self, x: Floats, gradient: Floats, loss: float) -> float:
        if self._n_passes >= max(self.limits.passes, 1):
            raise _OutOfPasses
        self._n_passes += 1
        if self.all_rows:
            sums = self.all_rows(x.copy())
            loss, gradient[:] = sums.loss, sums.gradient
            if sums.hessians is not None:
                replace_hessians(self._posterior, sums.hessians)
        if self.tilt is None:
            self.tilt = gradient.copy()
        gradient -= self.tilt
        self._loss = loss
        return loss - float(np.sum(self.tilt * x))

    def start(self, gradient: Floats) -> None:
        def evidence(ridge: Floats) -> float:
            self._set_variances(ridge)
            return log_evidence(self._posterior, dispersion, gradient)

        dispersion, family = self._priors.dispersion, self.rows.data.family
        most: float = method.MOST_STIFFNESS
        most *= method.REGRESSION_FACTOR / dispersion if family.has_dispersion else 1
        self.ridge = likeliest_ridges(evidence, self.ridge, self.may_stiffen, most)
        self._set_variances(self.ridge)

    def _set_variances(self, ridge: Floats) -> None:
        self._problem.records["variance"][self._problem.places] = 1 / ridge

    def amend_step(self, x: Floats, gradient: Floats, step: Floats) -> bool:
        """Replace a step that breaks the constraints. Return whether it is worth another pass."""
        dispersion, limits = self._priors.dispersion, self.limits
        slopes = gradient / dispersion + self.ridge * x
        if self.constraints and not self.constraints.allow(x + step):
            step[:] = self.constraints.best_step(x, step_matrix(self._posterior), slopes)
        self.skips_line_search &= self._n_passes == 1  # only the start can break the constraints
        if self.skips_line_search:
            self._x, self.refreshes_hessian = x + step, False
            return True
        before, self._decrement = self._decrement, float(-slopes @ step)
        share = self._decrement * dispersion / max(self._loss, 1e-300)
        if self._decrement < limits.tol * len(x) ** 0.5 or share < _ROUNDING:
            self._x, self.converged = x + step, True
            return False
        if self.all_rows and self._n_passes == 1 and share > _FAR:
            far = self._best_for_sample()
            if -slopes @ far > self._decrement / 2:  # or else the sample lacks the rows that pull
                step[:] = far
        self._x = x.copy()
        self.converged = share < max(limits.share, self._problem.matrix.rounding)
        is_cheap = self.all_rows is not None or not self.moves.is_of_term.any()
        self.refreshes_hessian = is_cheap or self._decrement > _STALE * before
        return not (self.converged and self._decrement > _SLOW * before)

    def _best_for_sample(self) -> Floats:
        """The best moves for the sample alone, whose steps cost no pass over all rows."""
        rows = TreeRows(self.rows.tree, self.rows.data)
        limits = Limits(self.limits.tol)
        return replace(self, rows=rows, limits=limits, all_rows=None, may_stiffen=()).run()

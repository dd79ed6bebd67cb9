"""Finds the best coefficients of a finished tree, by steering the joint model's solver.

``Solver.fit_with`` takes Newton steps, and calls back into ``RefitOptimiser`` at each one. That is
how the sums of all partitions replace those of a sample, how a step is kept within the constraints
of a monotone tree, and how a refit chooses its ridges.
"""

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
from .tree_rows import Sums, TreeRows

# Ratios of a Newton decrement to the one before.
_STALE = 0.01  # above it, the Hessian is measured again
_SLOW = 0.3  # above it, further passes gain little
# Ratios of a Newton decrement to the loss.
_ROUNDING = 1e-12  # below it, rounding error may be all that is left
_FAR = 0.1  # above it, the optimum is several steps away


class StoppingRule(NamedTuple):
    """When the Newton steps end: at a small decrement, or when the passes are used up."""

    tol: float  # of the Newton decrement, times the root of the number of moves
    passes: int = method.MOST_REFIT_PASSES
    share: float = 0.0  # of the loss: a decrement under it is not worth passes that gain slowly


class _OutOfPasses(Exception):
    """Raised inside the solver to stop it, and caught by ``RefitOptimiser.run``."""


@dataclass(eq=False)
class RefitOptimiser:
    """Minimises the loss in nats plus ``ridge @ x**2 / 2``, where x are the tree's ``moves``.

    - ``all_rows`` returns the sums of all rows at any x. If it is given, ``rows`` are a sample that
      supplies only the Hessian.
    - ``gradient_offset`` is taken off the gradient, which adds a linear penalty. None stands for
      the gradient at the start. The tree then counts as the best fit, and only the constraints move
      it.
    - ``ridge_groups`` are masks of moves. After the first pass, the ridges of each group are raised
      as far as the evidence favours.

    Call ``run``. The other public methods, ``skips_line_search`` and ``refreshes_hessian`` are for
    ``Solver.fit_with``.
    """

    moves: Moves
    rows: TreeRows
    ridge: Floats
    constraints: Constraints | None
    stopping: StoppingRule
    all_rows: Callable[[Floats], Sums] | None = None
    gradient_offset: Floats | float | None = 0.0
    ridge_groups: Sequence[Bools] = ()
    # After ``run``: the penalised loss and the norm of its gradient at each step.
    history: list[tuple[float, float]] = field(default_factory=list)
    converged: bool = False

    def run(self) -> Floats:
        """Return the best x, with shape (n_moves,)."""
        self._problem = problem = self.rows.problem(self.moves)
        self._priors = Priors(1.0, self.rows.data.total_weight, 1)
        solver = Solver(
            problem.matrix, [problem.root], self._priors, ties_outputs=not self.moves.descend
        )
        self._posterior = solver.posterior
        self._n_passes = 0
        self._decrement = np.inf
        self._x = np.zeros(len(self.moves))
        is_allowed = self.constraints is None or self.constraints.allow(self._x)
        self.skips_line_search = not is_allowed
        with suppress(_OutOfPasses):
            solver.fit_with(self)
        self.history = solver.history
        return self._x

    def amend_sums(self, x: Floats, gradient: Floats, loss: float) -> float:
        """Count a pass, overwrite its gradient with the one to use, and return the loss to use."""
        if self._n_passes >= max(self.stopping.passes, 1):
            raise _OutOfPasses
        self._n_passes += 1
        if self.all_rows:
            sums = self.all_rows(x.copy())
            loss, gradient[:] = sums.loss, sums.gradient
            if sums.hessians is not None:
                replace_hessians(self._posterior, sums.hessians)
        if self.gradient_offset is None:
            self.gradient_offset = gradient.copy()
        gradient -= self.gradient_offset
        self._loss = loss
        return loss - float(np.sum(self.gradient_offset * x))

    def start(self, gradient: Floats) -> None:
        """Choose the ridges, given the gradient of the first pass."""

        def evidence(ridge: Floats) -> float:
            self._set_variances(ridge)
            return log_evidence(self._posterior, dispersion, gradient)

        dispersion, family = self._priors.dispersion, self.rows.data.family
        most: float = method.MOST_STIFFNESS
        if family.stored.scores_in_target_units:
            most *= method.REGRESSION_FACTOR / dispersion
        self.ridge = _likeliest_ridges(evidence, self.ridge, self.ridge_groups, most)
        self._set_variances(self.ridge)

    def _set_variances(self, ridge: Floats) -> None:
        self._problem.records["variance"][self._problem.places] = 1 / ridge

    def amend_step(self, x: Floats, gradient: Floats, step: Floats) -> bool:
        """Replace a step that breaks the constraints. Return whether it is worth another pass."""
        dispersion, stopping = self._priors.dispersion, self.stopping
        slopes = gradient / dispersion + self.ridge * x
        if self.constraints and not self.constraints.allow(x + step):
            step[:] = self.constraints.best_step(x, step_matrix(self._posterior), slopes)

        self.skips_line_search &= self._n_passes == 1  # only the start can break the constraints
        if self.skips_line_search:
            self._x, self.refreshes_hessian = x + step, False
            return True

        before, self._decrement = self._decrement, float(-slopes @ step)
        share = self._decrement * dispersion / max(self._loss, 1e-300)
        if self._decrement < stopping.tol * len(x) ** 0.5 or share < _ROUNDING:
            self._x, self.converged = x + step, True
            return False
        if self.all_rows and self._n_passes == 1 and share > _FAR:
            far = self._best_for_sample()
            if -slopes @ far > self._decrement / 2:  # or else the sample lacks the rows that pull
                step[:] = far

        self._x = x.copy()
        self.converged = share < max(stopping.share, self._problem.matrix.rounding)
        is_cheap = self.all_rows is not None or not self.moves.is_of_term.any()
        self.refreshes_hessian = is_cheap or self._decrement > _STALE * before
        return not (self.converged and self._decrement > _SLOW * before)

    def _best_for_sample(self) -> Floats:
        """Return the best x for the sample alone, whose steps cost no pass over all rows."""
        rows = TreeRows(self.rows.tree, self.rows.data)
        stopping = StoppingRule(self.stopping.tol)
        return replace(self, rows=rows, stopping=stopping, all_rows=None, ridge_groups=()).run()


def _likeliest_ridges(
    evidence: Callable[[Floats], float], ridge: Floats, groups: Sequence[Bools], most: float
) -> Floats:
    """Return the ridges under which the new rows are most likely.

    A ridge is the inverse variance of a coefficient's drift. ``evidence`` returns twice the log of
    the marginal likelihood of some ridges. Each of the ``groups`` starts at the ridge ``most``. It
    is then lowered, at most to ``ridge``, if that clearly raises the evidence. So a small sample of
    the old population moves the model little, and one that has drifted moves it freely.
    """
    tried = [(group, _ridge_factors(most / ridge[group].min())) for group in groups if group.any()]
    best = ridge.copy()
    for group, factors in tried:
        best[group] *= factors[0]
    for group, factors in tried:
        highest = evidence(best)
        needed = highest + 2  # Akaike's charge, for the variance that is estimated
        for factor in factors[1:]:
            looser = np.where(group, factor * ridge, best)
            if not (found := evidence(looser)) > highest:
                break
            highest = found
            if found > needed:
                best = looser
    return best


def _ridge_factors(most: float) -> list[float]:
    """Return the factors to try on a ridge, from ``most`` down to 1."""
    factors = [max(most, 1.0)]
    while factors[-1] > 1:
        factors.append(max(factors[-1] / method.STIFFNESS_STEP, 1.0))
    return factors

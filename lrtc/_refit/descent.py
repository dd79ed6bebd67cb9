"""Newton's method on all of a tree's moves. It sees the rows only as sums, wherever they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._config import method
from .._typing import Bools, Floats
from .constraints import Constraints
from .loss import Point
from .programme import factorised
from .stiffness import likeliest_ridges

_SHORTEST_STEP = 1e-3
_TURNS_KEPT = 20
_SLOW = 0.3


class Limits(NamedTuple):
    tol: float  # of the Newton decrement, times the root of the number of moves
    passes: int = method.MOST_REFIT_PASSES
    share: float = 0.0  # of the loss: a decrement under it is not worth passes that gain slowly


@dataclass(eq=False)
class Descent:
    """Minimises the loss plus ``ridge @ x**2 / 2``, which for a regression is per unit of noise.

    ``tilt`` is taken off the gradient: with that of the start, only the constraints move it.
    The first pass may raise the ridges of each group in ``may_stiffen``.
    """

    loss_at: Callable[[Floats, bool], Point]
    ridge: Floats
    constraints: Constraints | None
    n_noisy: float  # the weight of a regression's rows; 0 for classes
    limits: Limits
    tilt: Floats | float = 0.0
    may_stiffen: Sequence[Bools] = ()
    history: list[tuple[Floats, float]] = field(default_factory=list)  # losses and gradient norm
    converged: bool = False

    def run(self) -> Floats:
        x, hoped = np.zeros(len(self.ridge)), np.inf
        self._n_passes, self._turns, self._measured_at = 0, [], x
        point = self._pass(x, True)
        if self.may_stiffen:
            self.ridge = likeliest_ridges(point, self.n_noisy, self.ridge, self.may_stiffen)
        is_allowed = self.constraints is None or self.constraints.allow(x)
        while True:
            gradient = self._gradient(x, point)
            self.history.append((point.losses, float(np.linalg.norm(gradient))))
            step = self._direction(x, point, gradient)
            hoped, before = float(-gradient @ step), hoped
            if is_allowed and hoped < self.limits.tol * len(x) ** 0.5 * point.noise(self.n_noisy):
                self.converged = True
                return x + step
            self.converged = is_allowed and bool(hoped < self.limits.share * point.losses.sum())
            if self._n_passes >= self.limits.passes or (self.converged and hoped > _SLOW * before):
                return x if is_allowed else x + step
            found = self._search(x, point, step) if is_allowed else self._step(x, step)
            if found is None:  # which is down to rounding, unless the passes have run out
                self.converged |= self._n_passes < self.limits.passes
                return x
            self._turns.append((found[0] - x, found[1].gradient - point.gradient))
            (x, point), is_allowed = found, True

    def _gradient(self, x: Floats, point: Point) -> Floats:
        return point.gradient - self.tilt + point.noise(self.n_noisy) * self.ridge * x

    def _pass(self, x: Floats, with_hessian: bool) -> Point:
        self._n_passes += 1
        return self.loss_at(x, with_hessian)

    def _step(self, x: Floats, step: Floats) -> tuple[Floats, Point]:
        has_drifted = np.abs(x + step - self._measured_at).max() > method.MOVE_TO_REMEASURE
        return x + step, self._pass(x + step, bool(has_drifted and not self.n_noisy))

    def _search(self, x: Floats, point: Point, step: Floats) -> tuple[Floats, Point] | None:
        """The loss is convex, so a slope that still falls proves a gain that rounding may hide."""
        ridge, length = point.noise(self.n_noisy) * self.ridge, 1.0
        while length > _SHORTEST_STEP and self._n_passes < self.limits.passes:
            moved, reached = self._step(x, length * step)
            rise = (reached.losses - point.losses).sum()
            rise += (ridge * (moved + x) / 2 - self.tilt) @ (moved - x)
            if rise < 0 or (reached.gradient - self.tilt + ridge * moved) @ step < 0:
                return moved, reached
            length /= 3
        return None

    def _direction(self, x: Floats, point: Point, gradient: Floats) -> Floats:
        ridge = point.noise(self.n_noisy) * self.ridge
        if point.hessian is not None:
            self._hessian, self._measured_at = point.hessian, x
            self._turns = [] if point.is_whole else self._turns[-_TURNS_KEPT:]
        if point.hessian is not None or self.n_noisy:
            # A leaf that is sure and wrong has no curvature, and floats round what there is.
            floor = 0 if self.n_noisy else np.abs(gradient) / method.LONGEST_MOVE
            diagonal = self._hessian.diagonal()
            more = ridge + np.maximum(floor - diagonal, 1e-6 * diagonal * (self.ridge > 1e-6))
            self._metric = sparse.csc_array(self._hessian + sparse.diags_array(more))
            self._solve = factorised(self._metric).solve
        step = -self._through_turns(gradient, ridge, point.is_whole)
        if self.constraints is None or self.constraints.allow(x + step):
            return step
        noise = point.noise(self.n_noisy)
        return self.constraints.best_step(x, self._metric / noise, gradient / noise)

    def _through_turns(self, gradient: Floats, ridge: Floats, is_whole: bool) -> Floats:
        """L-BFGS: the steps so far supply what the Hessian lacks, such as ties between classes."""
        turns = [(step, change + ridge * step) for step, change in self._turns]
        turns = [(step, change) for step, change in turns if step @ change > 0]
        shares = []
        for step, change in reversed(turns):
            shares.append(step @ gradient / (step @ change))
            gradient = gradient - shares[-1] * change
        direction = self._solve(gradient)
        if turns and not is_whole:  # such a Hessian is off in its scale too
            step, change = turns[-1]
            direction *= step @ change / (change @ self._solve(change))
        for (step, change), share in zip(turns, reversed(shares), strict=True):
            direction += (share - change @ direction / (step @ change)) * step
        return direction

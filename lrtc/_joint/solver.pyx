"""Fits the coefficients of the joint model by Newton steps, with their selection between them.

The model is a tree of `Segment`s over a `TermMatrix`. `Solver` puts the included parts together,
for `_growth/joint` and `_refit`. `_leaf` uses the same Newton steps and priors for a single node.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, cbrt, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, for_blocks, ints_of, optional_doubles, plan, run,
)
from lrtc._native.team cimport BLOCK_WORK, n_seats, note_work, share as share_tasks
from lrtc._simd.table cimport (
    SQUARED, TILE_ROWS, Entries, Kernels, Precision, Ramp, Scatter, Tile, beats, best_kernels, intp,
    round_up,
)
from lrtc._training.dataset cimport Targets

import numpy as np
from scipy import sparse

from lrtc._config import method, tuning

cnp.import_array()
cdef const Kernels* simd = best_kernels()

include "matrix.pxi"
include "priors.pxi"
include "newton.pxi"
include "likelihood.pxi"
include "posterior.pxi"
include "derivatives.pxi"


cdef double HESSIAN_DRIFT = tuning.HESSIAN_DRIFT
cdef double LONGEST_MOVE = tuning.LONGEST_STEP
cdef double FORCING = tuning.FORCING
cdef intp MOST_PRODUCTS = tuning.MOST_PRODUCTS
cdef double NEAR_DECREMENT = tuning.NEAR_DECREMENT
cdef double NEAR_SHARE = tuning.NEAR_SHARE


cdef enum:
    MOST_EFFORT = 8


@cython.final
cdef class Solver(Newton):
    """Fits the coefficients of the segments `tops` and of all segments below them.

    All other coefficients stay as they are. The solver keeps the matrix's scores up to date. At the
    start, the scores must include the values of the fitted coefficients, or none of them if
    `unscored` is true. `ties_outputs` keeps the Hessian's entries between classes at any cost.

    After a fit, `history` has the penalised loss and the norm of its gradient at each step, and
    `converged` says whether the tolerance was met.
    """

    cdef Likelihood likelihood
    cdef readonly Posterior posterior
    cdef object guide
    cdef Priors priors
    cdef Unknowns unknowns
    cdef Scatter other_scatter  # of the rows outside these segments
    cdef double drift  # how far a typical score has moved since the Hessian was measured
    cdef intp n_other  # the number of coefficients in use outside these segments
    cdef intp effort  # multiplies the work of conjugate gradients
    cdef bint is_whole, has_begun, has_new_groups

    def __init__(self, TermMatrix matrix, tops, Priors priors, bint unscored=False,
                 bint ties_outputs=False):
        cdef intp j
        self.likelihood = Likelihood(matrix, tops, unscored, ties_outputs)
        self.priors = priors
        self.posterior = Posterior(self.likelihood)
        self.effort = 1
        self.allocate(self.likelihood.n_unknowns, False)
        self.damping = self.posterior.damping
        self.rounding = matrix.rounding
        self.is_quadratic = matrix.loss == SQUARED
        self.is_exact = self.likelihood.is_exact
        self.is_whole = (<Segment>tops[0]).parent is None
        for j in range(self.n):
            self.values[j] = self.likelihood.coefficient[j].value
        self.unknowns = Unknowns(self.n, self.likelihood.coefficient, matrix.term,
                                 self.is_quadratic)
        self.has_new_groups = priors.give_slabs(self.unknowns)

    def fit(self, intp n_updates, double tol, intp max_steps, bint selects=True,
            double share=0):
        """Take at most `max_steps` Newton steps, and write the values to the coefficients.

        The fit has converged when the Newton decrement is under `tol` nats plus `share` times the
        objective. If `selects` is true, the first step selects coefficients under the present
        slabs. Near the optimum, each of `n_updates` steps learns the slabs and selects again.
        """
        cdef intp n_steps = 0
        cdef double decrement = INFINITY, previous, length, start, enough
        cdef bint is_near = False, is_last
        self.n_records = 0
        self.converged = False
        with nogil:
            self._begin()
            while not self.converged and n_steps < max_steps:
                self._record()
                if selects and not n_steps:
                    self._select(learns=False)
                elif n_updates and is_near:
                    self._select(learns=True)
                    n_updates -= 1
                previous = decrement
                decrement = self._find_step()
                # Between strongly tied classes, conjugate gradients stop too soon to make headway.
                if not n_updates and previous / 2 < decrement < NEAR_DECREMENT:
                    self.effort = min(2 * self.effort, MOST_EFFORT)
                    # A few scores can move far while the typical one stays, so renew the Hessian.
                    self.drift = 0 if self.is_quadratic else INFINITY
                start = self.objective(self.values)
                enough = tol + share * start
                is_last = not n_updates and (decrement < enough or self._is_solved())
                length = self._take_step(start, is_last or n_steps + 1 == max_steps)
                is_near = self._is_solved() or decrement < max(NEAR_DECREMENT, NEAR_SHARE * start)
                self.converged = is_last and (length == 1 or decrement < enough)
                if self.priors.dispersion < self.dispersion / 2:  # the priors now weigh too much
                    self.converged = False
                    n_updates = max(n_updates, <intp>selects)
                n_steps += 1
            self._record()
            self._end()
        self.likelihood.copy_out(self.values)

    def rescore(self):
        """Bring the scores, the segments' losses and the dispersion up to date, without a step."""
        with nogil:
            self.evaluate(self.values, False)
            self._update_dispersion()

    def fit_with(self, guide):
        """Take Newton steps without selection, and let `guide` amend or stop each one.

        The guide works on views of the solver's own arrays, and has these members:

        - `amend_sums(values, gradient, loss)` is called after each pass over the rows. It returns
          the loss to use, and may overwrite the gradient.
        - `start(gradient)` is called once, after the first pass. It may set the prior variances.
        - `amend_step(values, gradient, step)` may overwrite the step. It returns True to take the
          step, or False to end the fit.
        - `skips_line_search` says to take the step in full.
        - `refreshes_hessian` says to measure the Hessian again after the step.

        The values are not written to the coefficients' records.
        """
        cdef double start
        values = self._view(self.values)
        gradient = self._view(self.gradient)
        step = self._view(self.step)
        self.guide = guide
        self.n_records = 0
        with nogil:
            self._begin()
        guide.start(gradient)
        while True:
            self._record()
            with nogil:
                self._find_step()
            if not guide.amend_step(values, gradient, step):
                return
            start = INFINITY if guide.skips_line_search else self.objective(self.values)
            if guide.refreshes_hessian and not self.is_quadratic:
                self.drift = INFINITY
            with nogil:
                self.likelihood.multiply_blocks(self.step, self.product)
                self._take_step(start, False)

    cdef object _view(self, const double* vector):
        return np.asarray(<double[:self.n]>vector)

    def describe(self, double least_z=0):
        """Record each coefficient's curvature and slope, and drop the weak coefficients.

        A coefficient is weak if its squared z-score is under `least_z`. No value moves, so `fit`
        must follow if any were dropped.
        """
        with nogil:
            self._begin()
            if self.drift > HESSIAN_DRIFT:
                self.evaluate(self.values, True)
            self.posterior.factorise(self.priors.dispersion, self.values, self.gradient)
            self.posterior.visit(DROP if least_z else DESCRIBE, least_z)

    def predicted_gain(self):
        """Select coefficients on the quadratic approximation, and return the loss's drop in nats.

        The drop is that of one Newton step, which is not taken. The selected coefficients keep
        their new variances, and the shared `Priors` are only read.
        """
        cdef double gain = 0
        cdef intp j
        with nogil:
            self.likelihood.evaluate(self.values, self.gradient, True)
            self.posterior.factorise(self.priors.dispersion, self.values, self.gradient)
            self.posterior.visit(SELECT, self.priors.least_price)
            self._find_step()
            for j in range(self.n):
                gain -= self.step[j] * (self.gradient[j] + self.product[j] / 2)
        return gain / self.priors.dispersion

    cdef int _begin(self) except -1 nogil:
        """Make the first pass over the rows, unless it has been made already."""
        if self.has_begun:
            return 0
        self.has_begun = True
        self.evaluate(self.values, True)
        if not self.is_whole:
            self.other_scatter.squares = self.priors.scatter.squares - self._scatter().squares
            self.other_scatter.n_rows = self.priors.scatter.n_rows - self._scatter().n_rows
            self.n_other = self.priors.n_used - self._count_used()
        self._update_dispersion()
        return 0

    cdef int _end(self) except -1 nogil:
        """Bring the scores up to date, with the coefficients that are left out at exactly 0."""
        cdef intp j
        for j in range(self.n):
            if self.values[j] and not self.likelihood.coefficient[j].variance:
                self.values[j] = 0
                self.is_summed = False
        if not self.is_summed:
            self.evaluate(self.values, False)
        self._update_dispersion()
        return 0

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil:
        """Set the loss and its gradient at `values`, as amended by the guide if there is one."""
        self.likelihood.evaluate(values, self.gradient, with_hessian)
        self.loss = self.likelihood.loss
        if self.guide is not None:
            with gil:
                self.loss = self.guide.amend_sums(self._view(values), self._view(self.gradient),
                                                  self.loss)
        if with_hessian:
            self.drift = 0
            self.total_curvature = self.likelihood.total_curvature
        return 0

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        return self.likelihood.multiply(direction, product)

    cdef int factorise(self) except -1 nogil:
        """Set the damping, and factor the Hessian unless the last factor is still valid.

        Where predictions are confident and wrong, the loss is nearly straight and a Newton step is
        far too long. Damping adds curvature until |gradient| / curvature is at most LONGEST_MOVE.
        """
        cdef intp j
        cdef double damping
        cdef bint is_current = self.posterior.is_current(self.dispersion) and self.guide is None
        if not self.is_quadratic:
            for j in range(self.n):
                damping = fabs(self.gradient[j]) / LONGEST_MOVE - self.likelihood.diagonal[j]
                damping = max(damping, 0) / self.dispersion
                if damping + self.damping[j] > 0 and not self.is_held[j]:
                    is_current = False
                self.damping[j] = damping
        return 0 if is_current else self.posterior.factorise(self.dispersion, NULL, NULL)

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        self.posterior.solve(right, out)

    cdef void _read_priors(self) noexcept nogil:
        """Set the penalty from the coefficients' variances."""
        cdef intp j
        cdef double variance
        self.dispersion = self.priors.dispersion
        for j in range(self.n):
            variance = self.likelihood.coefficient[j].variance
            self.is_held[j] = not variance
            self.precision[j] = 1 / variance if variance else 0

    cdef int _record(self) except -1 nogil:
        self._read_priors()
        return self.record()

    cdef inline bint _is_solved(self) noexcept nogil:
        """Return whether one step reaches the optimum."""
        return self.is_quadratic and self.is_exact

    cdef intp _count_used(self) noexcept nogil:
        cdef intp j, count = 0
        for j in range(self.n):
            count += self.likelihood.coefficient[j].variance > 0
        return count

    cdef Scatter _scatter(self) noexcept nogil:
        """Return the scatter of these segments' rows.

        That of squared errors follows from the loss, which may have moved since the last pass.
        """
        if self.is_quadratic:
            return Scatter(2 * self.loss, self.priors.total_weight if self.is_whole else 0)
        return self.likelihood.scatter

    cdef void _update_dispersion(self) noexcept nogil:
        """Give the priors the whole model's scatter and size, and update any dispersion."""
        self.priors.scatter = joined(self.other_scatter, self._scatter())
        self.priors.n_used = self.n_other + self._count_used()
        if self.likelihood.matrix.has_dispersion:
            self.priors.update_dispersion()

    cdef int _select(self, bint learns) except -1 nogil:
        """Set each prior variance by the selection rule. If `learns`, update the slabs first."""
        self.posterior.factorise(self.priors.dispersion, self.values, self.gradient)
        if learns:
            self.posterior.visit(DESCRIBE, 0)
            self.priors.learn(self.unknowns)
        elif self.has_new_groups:  # under the usual slab, so many terms would fit anything
            self.posterior.visit(DESCRIBE, 0)
            self.priors.learn_of_many(self.unknowns)
        return self.posterior.visit(SELECT, self.priors.least_price)

    cdef double _find_step(self) except? -1 nogil:
        """Set the Newton step, and return its decrement.

        A coefficient that would get a forbidden sign is left out, and the step is found again.
        """
        cdef intp j
        cdef Coefficient* coef
        cdef double moved, decrement = 0
        cdef bint has_crossed = True
        while has_crossed:
            self._read_priors()
            self.find_descent()
            self.estimate_decrement()
            decrement = self.find_step(FORCING / self.effort**3, MOST_PRODUCTS * self.effort)
            has_crossed = False
            for j in range(self.n):
                coef = self.likelihood.coefficient[j]
                moved = self.values[j] + self.step[j]
                if moved * self.likelihood.matrix.term[coef.term].sign < 0:
                    coef.variance = 0
                    has_crossed = True
                    self.posterior.can_solve = False
        return decrement

    cdef double _take_step(self, double start, bint is_last) except? -1 nogil:
        """Take the step with a line search, and return the share of it that was taken.

        `start` is the objective before the step. The objective may rise only by the prices of the
        coefficients that are being left out. The Hessian is measured again if the step had to be
        shortened, or if the scores have moved far and this is not the last step.
        """
        cdef intp j
        cdef const Coefficient* coef
        cdef double length = 1
        cdef double allowed = INFINITY
        cdef bint is_foreseeable = self.is_quadratic and self.guide is None
        if not is_foreseeable:
            allowed = start
            for j in range(self.n):
                coef = self.likelihood.coefficient[j]
                if self.values[j] and not coef.variance:
                    allowed += max(coef.price, self.priors.least_price, 1)
        if is_last or not (is_foreseeable and self.step_without_rows()):
            self.drift += self.typical_move(simd.dot(self.step, self.product, self.n))
            length = self.search_line(allowed, not is_last and self.drift > HESSIAN_DRIFT)
            if length < 1:
                # Set dropped coefficients to 0 now. Otherwise their prices would let the objective
                # rise again at every step.
                for j in range(self.n):
                    self.values[j] *= self.likelihood.coefficient[j].variance > 0
                self.evaluate(self.values, True)
        self._update_dispersion()
        return length

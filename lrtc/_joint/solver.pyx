"""Newton's method on the coefficients of some segments, with their selection between its steps."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from lrtc._joint.likelihood cimport Likelihood
from lrtc._joint.matrix cimport FIXED, Coefficient, Segment, TermMatrix
from lrtc._joint.posterior cimport DESCRIBE, DROP, SELECT, Posterior
from lrtc._joint.priors cimport Priors
from lrtc._native.workspace cimport Workspace, fill
from lrtc._simd.table cimport SQUARED, Kernels, best_kernels, intp

import numpy as np

from lrtc._config import tuning


cdef const Kernels* simd = best_kernels()

cdef double HESSIAN_DRIFT = tuning.HESSIAN_DRIFT
cdef double LONGEST_MOVE = tuning.LONGEST_STEP
cdef double FORCING = tuning.FORCING
cdef intp MOST_PRODUCTS = tuning.MOST_PRODUCTS
cdef double NEAR_DECREMENT = tuning.NEAR_DECREMENT, NEAR_SHARE = tuning.NEAR_SHARE
cdef double SHORTEST_STEP = 1e-8


@cython.final
cdef class Solver(Workspace):
    """Moves the coefficients of `tops` and of the segments below them; all others stay as they are.

    The matrix's scores follow. They must include these coefficients' values, unless they are
    `unscored`. After a method returns, `history` has the penalised loss and the norm of its
    gradient at each step, and `converged` says whether the steps ended by themselves.
    """

    cdef Likelihood likelihood
    cdef readonly Posterior posterior
    cdef object guide
    cdef Priors priors
    cdef intp n
    cdef double* values
    cdef double* gradient  # of the loss, before its division by the dispersion
    cdef double* step
    cdef double* product  # of the Hessian and the step
    cdef double* scratch
    cdef double loss, other_loss, drift
    cdef intp n_other
    cdef bint is_whole, is_quadratic, has_begun, is_scored, has_new_groups
    cdef readonly list history
    cdef readonly bint converged

    def __init__(self, TermMatrix matrix, tops, Priors priors, bint unscored=False,
                 bint ties_outputs=False):
        cdef intp j
        self.likelihood, self.priors = Likelihood(matrix, tops, unscored, ties_outputs), priors
        self.posterior = Posterior(self.likelihood)
        self.n, self.is_whole = self.likelihood.n_unknowns, (<Segment>tops[0]).parent is None
        self.is_quadratic = matrix.loss == SQUARED
        self.values, self.gradient = self.doubles(self.n), self.doubles(self.n)
        self.step, self.product = self.doubles(self.n), self.doubles(self.n)
        self.scratch = self.doubles(4 * self.n)
        for j in range(self.n):
            self.values[j] = self.likelihood.coefficient[j].value
        self.has_new_groups = priors.give_slabs(self.likelihood)

    def fit(self, intp n_updates, double tol, intp max_steps, bint selects=True):
        """Take steps until the Newton decrement is under `tol`, in nats.

        If it `selects`, the first step does so with the slabs as they are. Then, near the optimum,
        `n_updates` steps learn the slabs and select again.
        """
        cdef intp n_steps = 0
        cdef double decrement, length, start
        cdef bint is_near = False, is_last
        self.history, self.converged = [], False
        with nogil:
            self._begin()
        while not self.converged and n_steps < max_steps:
            self._record()
            with nogil:
                if selects and not n_steps:
                    self._select(learns=False)
                elif n_updates and is_near:
                    self._select(learns=True)
                    n_updates -= 1
                decrement = self._find_step()
                is_last = not n_updates and (decrement < tol or self._is_solved())
                start = self._objective(0)
                length = self._take_step(start, is_last or n_steps + 1 == max_steps)
                is_near = self._is_solved() or decrement < max(NEAR_DECREMENT, NEAR_SHARE * start)
                self.converged = is_last and (length == 1 or decrement < tol)
                n_steps += 1
        self._record()
        with nogil:
            self._end()
        self.likelihood.copy_out(self.values)

    def follow(self, guide):
        """Take steps without selection, as `guide` amends them, until it stops them.

        After each pass, `guide.amend_sums(values, gradient, loss)` returns the loss to use, and
        may overwrite the gradient. `guide.start(gradient)` may then set the variances, once.
        `guide.amend_step(values, gradient, step)` may overwrite a step, and returns whether to
        take it. It is taken in full if `guide.insists`, and the Hessian is measured after it if
        `guide.remeasures`. The coefficients' records keep their values.
        """
        cdef double start
        values, gradient = self._view(self.values), self._view(self.gradient)
        step = self._view(self.step)
        self.guide, self.history = guide, []
        with nogil:
            self._begin()
        guide.start(gradient)
        while True:
            self._record()
            with nogil:
                self._find_step()
            if not guide.amend_step(values, gradient, step):
                return
            start = INFINITY if guide.insists else self._objective(0)
            if guide.remeasures and not self.is_quadratic:
                self.drift = INFINITY
            with nogil:
                self.likelihood.multiply_blocks(self.step, self.product)
                self._take_step(start, False)

    cdef object _view(self, const double* vector):
        return np.asarray(<double[:self.n]>vector)

    def describe(self, double least_z=0):
        """Record each coefficient's curvature and slope, and leave out those under a squared z-score.

        Values do not move, so `fit` must follow if any were left out.
        """
        with nogil:
            self._begin()
            if self.drift:
                self._evaluate(self.values, True)
            self.posterior.factorise(self.priors.dispersion, self.values, self.gradient)
            self.posterior.visit(DROP if least_z else DESCRIBE, least_z)

    def foresee(self):
        """Select among candidates on the quadratic model, and return what they would gain, in nats.

        Nothing moves, and the shared priors are only read. The selected ones keep their variances.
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
        if self.has_begun:
            return 0
        self.has_begun = True
        self._evaluate(self.values, True)
        if not self.is_whole:
            self.other_loss = self.priors.loss - self.loss
            self.n_other = self.priors.n_used - self._count_used()
        self._update_dispersion()
        return 0

    cdef int _end(self) except -1 nogil:
        """Bring the scores up to date, with the coefficients that are left out at exactly 0."""
        cdef intp j
        for j in range(self.n):
            if self.values[j] and not self.likelihood.coefficient[j].variance:
                self.values[j], self.is_scored = 0, False
        if not self.is_scored:
            self._evaluate(self.values, False)
        self._update_dispersion()
        return 0

    cdef int _evaluate(self, const double* values, bint with_hessian) except -1 nogil:
        self.likelihood.evaluate(values, self.gradient, with_hessian)
        self.loss, self.is_scored = self.likelihood.loss, True
        if self.guide is not None:
            with gil:
                self.loss = self.guide.amend_sums(self._view(values), self._view(self.gradient),
                                                  self.loss)
        if with_hessian:
            self.drift = 0
        return 0

    cdef inline bint _is_solved(self) noexcept nogil:
        """Whether one step reaches the optimum."""
        return self.is_quadratic and self.likelihood.is_exact

    cdef intp _count_used(self) noexcept nogil:
        cdef intp j, count = 0
        for j in range(self.n):
            count += self.likelihood.coefficient[j].variance > 0
        return count

    cdef void _update_dispersion(self) noexcept nogil:
        self.priors.loss = self.other_loss + self.loss
        self.priors.n_used = self.n_other + self._count_used()
        if self.likelihood.matrix.has_dispersion:
            self.priors.update_dispersion()

    cdef int _select(self, bint learns) except -1 nogil:
        self.posterior.factorise(self.priors.dispersion, self.values, self.gradient)
        if learns:
            self.posterior.visit(DESCRIBE, 0)
            self.priors.learn(self.likelihood)
        elif self.has_new_groups:  # under the usual slab, so many terms would fit anything
            self.posterior.visit(DESCRIBE, 0)
            self.priors.learn_of_many(self.likelihood)
        return self.posterior.visit(SELECT, self.priors.least_price)

    cdef double _find_step(self) except? -1 nogil:
        """Set the Newton step, and return its decrement. It gives no coefficient a wrong sign."""
        cdef intp j
        cdef Coefficient* own
        cdef double decrement = 0
        cdef bint has_crossed = True
        while has_crossed:
            self._solve_for_step()
            has_crossed = False
            for j in range(self.n):
                own = self.likelihood.coefficient[j]
                if (self.values[j] + self.step[j]) * self.likelihood.matrix.term[own.term].sign < 0:
                    own.variance, has_crossed = 0, True
        for j in range(self.n):
            own = self.likelihood.coefficient[j]
            decrement += self.step[j] * self.product[j] / self.priors.dispersion
            decrement += self.step[j] ** 2 / own.variance if own.variance else 0
        return decrement

    cdef int _solve_for_step(self) except -1 nogil:
        """Conjugate gradients, which need one step where the factor is exact.

        Coefficients that are left out go to 0, and the others make up for them.
        """
        cdef intp _, j, n = self.n
        cdef double* residual = self.scratch
        cdef double* solved = self.scratch + n
        cdef double* direction = self.scratch + 2 * n
        cdef double* image = self.scratch + 3 * n
        cdef double variance, size, first, curvature, length, previous = 0
        cdef double over_dispersion = 1 / self.priors.dispersion
        cdef double* damping = self.posterior.damping
        # Where rows are sure and wrong the loss is nearly straight, and a full step overshoots.
        for j in range(0 if self.is_quadratic else n):
            damping[j] = max(fabs(self.gradient[j]) / LONGEST_MOVE - self.likelihood.diagonal[j], 0)
        self.posterior.factorise(self.priors.dispersion, NULL, NULL)
        for j in range(n):
            self.step[j] = 0 if self.likelihood.coefficient[j].variance else -self.values[j]
            self.product[j] = direction[j] = 0
        if simd.dot(self.step, self.step, n):
            self.likelihood.multiply(self.step, self.product)
        for j in range(n):
            variance = self.likelihood.coefficient[j].variance
            residual[j] = -(self.gradient[j] + self.product[j]) * over_dispersion
            residual[j] = residual[j] - self.values[j] / variance if variance else 0

        for _ in range(1 if self.likelihood.is_exact else MOST_PRODUCTS):
            self.posterior.solve(residual, solved)
            size = simd.dot(residual, solved, n)
            first = first if previous else size
            if size <= FORCING * first or size < 1e-200:
                break
            for j in range(n):
                direction[j] = solved[j] + (size / previous * direction[j] if previous else 0)
            self.likelihood.multiply(direction, image)
            for j in range(n):
                variance = self.likelihood.coefficient[j].variance
                solved[j] = 0
                if variance:
                    solved[j] = (image[j] * over_dispersion
                                 + direction[j] * (1 / variance + damping[j]))
            curvature = simd.dot(direction, solved, n)
            if not curvature > 0:
                break
            length, previous = 1 if self.likelihood.is_exact else size / curvature, size
            for j in range(n):
                self.step[j] += length * direction[j]
                self.product[j] += length * image[j]
                residual[j] -= length * solved[j]
        return 0

    cdef double _objective(self, double length) noexcept nogil:
        """The last loss, plus the penalty after that much of the step, in nats."""
        cdef intp j
        cdef double variance, total = self.loss / self.priors.dispersion
        for j in range(self.n):
            variance = self.likelihood.coefficient[j].variance
            if variance:
                total += (self.values[j] + length * self.step[j]) ** 2 / (2 * variance)
        return total

    cdef double _take_step(self, double start, bint is_last) except? -1 nogil:
        """Take the step, shortened until it does no harm, and return its length.

        `start` is the objective before it. Leaving a coefficient out may cost its price. The
        Hessian is measured again once the scores have moved.
        """
        cdef intp j
        cdef const Coefficient* own
        cdef double* moved = self.scratch
        cdef double length = 1, prices = 0, excess
        cdef bint is_foreseeable = self.is_quadratic and self.guide is None
        cdef double squared_move = max(simd.dot(self.step, self.product, self.n), 0)
        cdef double foreseen = self.loss + simd.dot(self.step, self.gradient, self.n)
        foreseen += squared_move / 2
        for j in range(self.n):
            own = self.likelihood.coefficient[j]
            if self.values[j] and not own.variance:
                prices += max(own.price, self.priors.least_price, 1)
        cdef double allowed = start * (1 + self.likelihood.matrix.rounding) + prices
        if not self.is_quadratic:
            self.drift += sqrt(squared_move / (self.likelihood.total_curvature + 1e-300))

        # A loss that falls a hundredfold has lost its digits, and must be summed again.
        if is_foreseeable and not is_last and foreseen > self.likelihood.loss / 100:
            self.loss, self.is_scored = foreseen, False
            for j in range(self.n):
                self.gradient[j] += self.product[j]
        else:
            while True:
                for j in range(self.n):
                    moved[j] = self.values[j] + length * self.step[j]
                self._evaluate(moved, length < 1 or not is_last and self.drift > HESSIAN_DRIFT)
                excess = self._objective(length) - allowed
                if is_foreseeable or excess <= 0 or length < SHORTEST_STEP:
                    break
                length *= 0.5 if excess < start else 0.2
        for j in range(self.n):
            self.values[j] += length * self.step[j]
        self._update_dispersion()
        return length

    cdef int _record(self) except -1:
        cdef intp j
        cdef double variance, squares = 0, penalised = self.loss
        for j in range(self.n):
            variance = self.likelihood.coefficient[j].variance / self.priors.dispersion
            if variance:
                penalised += self.values[j] ** 2 / (2 * variance)
                squares += (self.gradient[j] + self.values[j] / variance) ** 2
        self.history.append((penalised, sqrt(squares)))
        return 0

"""The steps of a Newton method for

    loss(w) + sum(ridge (w - prior)^2) / 2 + sum(cost_up max(w, 0) + cost_down max(-w, 0)).

The last sum is the lasso penalty; an infinite cost is a sign constraint. With it, each step stays
in one orthant: a coefficient that reaches zero is held there until its gradient outweighs the cost.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport SOFTMAX, SQUARED, Kernels, best_kernels


cdef const Kernels* simd = best_kernels()

cdef enum:
    MAX_HALVINGS = 40


@cython.final
cdef class Newton(Workspace):

    cdef int prepare(self, bint kinked, bint tight) except -1 nogil:
        cdef intp n = self.objective.size
        self.curvature.prepare(tight)
        self.size = n
        self.coef, self.prior, self.ridge = self.zeros(n), self.zeros(n), self.doubles(n)
        self.gradient, self.descent = self.doubles(n), self.doubles(n)
        self.direction, self.scratch = self.doubles(n), self.doubles(4 * n)
        self.damped = self.doubles(n) if kinked else self.ridge
        if kinked:
            self.cost_up, self.cost_down = self.zeros(n), self.zeros(n)
            self.held = <char*>self.take(n)
        elif self.objective.loss == SOFTMAX and not self.curvature.is_exact:
            self.share = self.doubles(n + self.objective.design.n_columns)
        return 0

    cdef int begin(self, bint is_flat) except -1 nogil:
        """Call once `coef`, `prior`, `ridge` and the costs are set."""
        self.ridge_changed()
        self._evaluate()
        return self.curvature.measure(is_flat)

    cdef int remeasure(self) except -1 nogil:
        self.drift, self.factor_is_current = 0, False
        return self.curvature.measure(False)

    cdef void ridge_changed(self) noexcept nogil:
        """Adding the same to all classes' logits changes no probability: spend that on penalty."""
        cdef intp j, k, p = self.objective.design.n_columns
        cdef double* total = self.scratch
        self.factor_is_current = False
        if not self.share:
            return
        fill(total, p, 0)
        for k from 0 <= k < self.size by p:
            for j in range(p):
                total[j] += self.ridge[k + j]
        for k from 0 <= k < self.size by p:
            for j in range(p):
                self.share[k + j] = self.ridge[k + j] / total[j]
                self.coef[k + j] -= self.prior[k + j]
        self._remove_shift(self.coef)
        for j in range(self.size):
            self.coef[j] += self.prior[j]

    cdef void _remove_shift(self, double* change) noexcept nogil:
        cdef intp j, k, p = self.objective.design.n_columns
        cdef double* shift = self.share + self.size
        fill(shift, p, 0)
        for k in range(self.objective.n_outputs):
            for j in range(p):
                shift[j] += self.share[k * p + j] * change[k * p + j]
        for k in range(self.objective.n_outputs):
            for j in range(p):
                change[k * p + j] -= shift[j]

    cdef double penalty(self, const double* coef) noexcept nogil:
        cdef double total = 0
        cdef intp j
        for j in range(self.size):
            total += self.ridge[j] * (coef[j] - self.prior[j]) * (coef[j] - self.prior[j]) / 2
        if self.held:
            for j in range(self.size):
                if coef[j]:
                    total += fabs(coef[j]) * (self.cost_up[j] if coef[j] > 0 else self.cost_down[j])
        return total

    cdef double find_descent(self) noexcept nogil:
        """Set `descent` to minus the penalised gradient, and return its norm."""
        cdef double slope
        cdef intp j
        for j in range(self.size):
            self.descent[j] = self.ridge[j] * (self.prior[j] - self.coef[j]) - self.gradient[j]
        if self.held:
            for j in range(self.size):
                slope, self.held[j] = self.descent[j], False
                if self.coef[j] > 0 or self.coef[j] == 0 and slope >= self.cost_up[j]:
                    self.descent[j] -= self.cost_up[j]
                elif self.coef[j] < 0 or -slope >= self.cost_down[j]:
                    self.descent[j] += self.cost_down[j]
                else:
                    self.descent[j], self.held[j] = 0, True
        return sqrt(simd.dot(self.descent, self.descent, self.size))

    cdef double estimate_decrement(self) except? -1 nogil:
        """g' inverse(H) g, twice the drop in loss that a step promises, by the cheap Hessian."""
        cdef double damping
        cdef intp j
        if self.held:
            # A pure lasso has flat directions; damping that fades with the gradient bounds steps.
            damping = 1e-9 + 0.1 * sqrt(simd.dot(self.descent, self.descent, self.size) / self.size)
            for j in range(self.size):
                self.damped[j] = max(self.ridge[j], min(damping, 1.0))
        if self.held or not self.factor_is_current:
            self.curvature.factorise(self.damped, self.held)
            self.factor_is_current = True
        self._precondition(self.descent, self.direction)
        self.estimate = simd.dot(self.descent, self.direction, self.size)
        return self.estimate

    cdef void _precondition(self, const double* residual, double* out) noexcept nogil:
        self.curvature.solve(residual, out)
        if self.share:
            self._remove_shift(out)

    cdef double find_direction(self, double forcing, intp max_steps) except? -1 nogil:
        """Solve H d = -g by conjugate gradients, until r . z falls to `forcing` of its start.

        Follows `estimate_decrement`. Returns the decrement along d.
        """
        cdef intp n = self.size, j, _
        cdef double* residual = self.scratch
        cdef double* search = self.scratch + n
        cdef double* product = self.scratch + 2 * n
        cdef double* preconditioned = self.scratch + 3 * n
        cdef double length, previous, size = self.estimate
        if self.curvature.is_exact:
            return self.estimate
        memcpy(residual, self.descent, n * sizeof(double))
        memcpy(search, self.direction, n * sizeof(double))
        fill(self.direction, n, 0)
        for _ in range(max_steps):
            self.objective.multiply(search, product)
            for j in range(n):
                product[j] += self.damped[j] * search[j]
            length = size / simd.dot(search, product, n)
            if not 0 < length < INFINITY:
                break
            for j in range(n):
                self.direction[j] += length * search[j]
                residual[j] -= length * product[j]
            self._precondition(residual, preconditioned)
            previous, size = size, simd.dot(residual, preconditioned, n)
            if size <= forcing * self.estimate:
                break
            previous = size / previous
            for j in range(n):
                search[j] = preconditioned[j] + previous * search[j]
        return simd.dot(self.descent, self.direction, n)

    cdef bint take_step(self, double decrement) except -1 nogil:
        """Halve the step until it lowers the objective. False if none does."""
        cdef double* start = self.scratch
        cdef double before = self.loss + self.penalty(self.coef), length = 1, promised
        cdef intp _
        memcpy(start, self.coef, self.size * sizeof(double))
        for _ in range(MAX_HALVINGS):
            promised = self._move(start, length)
            # The slack lets the last steps through, whose gain is below the rounding of the loss.
            if self._evaluate() <= before * (1 + 1e-13) - 1e-4 * promised:
                if length == 1 and not self.held:
                    length = self._extend(start, decrement)
                self.drift += self._drift_of(length * length * decrement)
                return True
            length /= 2
        memcpy(self.coef, start, self.size * sizeof(double))
        self._evaluate()
        return False

    cdef bint step_without_rows(self) noexcept nogil:
        """Take a step of least squares by the Hessian alone. False if it needs a pass instead."""
        cdef double loss = self.loss
        cdef intp j
        if self.held or self.objective.loss != SQUARED or not self.curvature.is_exact:
            return False
        for j in range(self.size):  # the step solves the model, so H d = descent - ridge d
            self.scratch[j] = self.descent[j] - self.ridge[j] * self.direction[j]
            loss += self.direction[j] * (self.gradient[j] + self.scratch[j] / 2)
        if not loss > 1e-3 * self.evaluated_loss:  # or the subtraction would lose it
            return False
        for j in range(self.size):
            self.coef[j] += self.direction[j]
            self.gradient[j] += self.scratch[j]
        self.loss = loss
        return True

    cdef double _evaluate(self) except? -1 nogil:
        self.evaluated_loss = self.loss = self.objective.evaluate(self.coef, self.gradient)
        return self.loss + self.penalty(self.coef)

    cdef double _extend(self, const double* start, double decrement) except? -1 nogil:
        """Nearly separable classes flatten the loss, so a full step falls short. Go further."""
        cdef double reached = self.loss + self.penalty(self.coef), length
        if not decrement > 1:
            return 1
        self.find_descent()
        length = simd.dot(self.descent, self.direction, self.size) / decrement
        if length < 0.15:
            return 1
        length = 1 + 3 * min(length, 0.5)
        self._move(start, length)
        if self._evaluate() < reached:
            return length
        self._move(start, 1)
        self._evaluate()
        return 1

    cdef double _drift_of(self, double squared_step) noexcept nogil:
        """The typical change of a logit. `drift` adds these up since the curvature was measured."""
        cdef double information = 0
        cdef intp k
        for k in range(self.objective.n_outputs):
            information += self.curvature.total[k]
        return 0 if self.objective.loss == SQUARED else sqrt(max(squared_step, 0) / information)

    cdef double _move(self, const double* start, double length) noexcept nogil:
        """Step from `start`, stopping at kinks. Returns the drop that the gradient promises."""
        cdef double side, promised = 0
        cdef intp j
        for j in range(self.size):
            self.coef[j] = start[j] + length * self.direction[j]
        if not self.held:
            return length * simd.dot(self.descent, self.direction, self.size)
        for j in range(self.size):
            side = start[j] if start[j] else self.descent[j]
            if self.coef[j] * side <= 0 and (self.cost_up[j] or self.cost_down[j]):
                self.coef[j] = 0
            promised += self.descent[j] * (self.coef[j] - start[j])
        return max(promised, 0)

# Newton's method for a penalised loss: the steps by which every model here is fitted.
#
# The objective, in nats, is
#
#     loss(w) / dispersion + sum(precision (w - mean)^2) / 2
#                          + sum(cost_up max(w, 0) + cost_down max(-w, 0)).
#
# The last sum is the lasso penalty, in which an infinite cost is a bound on the sign. With it, a
# step stops each coefficient at 0, where it is held until its gradient outweighs the cost.


cdef double SHORTEST_STEP = 1e-8


cdef enum:
    RECORDS_AT_ONCE = 32


cdef class Newton(Workspace):
    """A subclass supplies the loss, by the first four methods, and decides when to stop.

    A step is `record`, `estimate_decrement` and `find_step`, and then `step_without_rows` or
    `search_line`. `is_exact` says that `solve` inverts the Hessian, and does not just approximate
    that. `rounding` is the relative error of the loss, and `total_curvature` the Hessian's sum
    over the intercepts.
    """

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil:
        """Set `loss` and its `gradient` at `values`, and measure the Hessian there if asked."""
        with gil:
            raise NotImplementedError

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Multiply by the Hessian of the loss."""
        with gil:
            raise NotImplementedError

    cdef int factorise(self) except -1 nogil:
        """Prepare `solve` for the present penalty. This may set the `damping`."""
        with gil:
            raise NotImplementedError

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        """Apply the inverse Hessian of the objective. Coefficients that are held get 0."""

    cdef int allocate(self, intp n, bint has_costs) except -1 nogil:
        """Make room for `n` coefficients, which start at 0 without any penalty."""
        self.n, self.dispersion = n, 1
        self.values, self.gradient, self.descent = self.zeros(n), self.doubles(n), self.doubles(n)
        self.step, self.product = self.doubles(n), self.doubles(n)
        self.mean, self.precision, self.damping = self.zeros(n), self.zeros(n), self.zeros(n)
        self.scratch = self.doubles(4 * n)
        self.is_held = <char*>memset(self.take(n), 0, n)
        if has_costs:
            self.cost_up, self.cost_down = self.zeros(n), self.zeros(n)
        return 0

    cdef int evaluate(self, const double* values, bint with_hessian) except -1 nogil:
        """Pass over the rows."""
        self.sum_rows(values, with_hessian)
        self.summed_loss, self.is_summed = self.loss, True
        return 0

    cdef double objective(self, const double* values) noexcept nogil:
        """The last loss, plus the penalty of `values`."""
        cdef intp j
        cdef double total = 0
        for j in range(self.n):
            total += self.precision[j] * (values[j] - self.mean[j]) * (values[j] - self.mean[j])
        total /= 2
        for j in range(self.n if self.cost_up else 0):
            if values[j]:
                total += fabs(values[j]) * (self.cost_up[j] if values[j] > 0 else self.cost_down[j])
        return self.loss / self.dispersion + total

    cdef double find_descent(self) noexcept nogil:
        """Set `descent`, and return its norm. With costs, this decides what is held."""
        cdef intp j
        cdef double slope, over_dispersion = 1 / self.dispersion
        cdef double* descent = self.descent
        for j in range(self.n):
            slope = self.precision[j] * (self.mean[j] - self.values[j])
            slope -= self.gradient[j] * over_dispersion
            descent[j] = 0 if self.is_held[j] and not self.cost_up else slope
        for j in range(self.n if self.cost_up else 0):
            slope, self.is_held[j] = descent[j], False
            if self.values[j] > 0 or self.values[j] == 0 and slope >= self.cost_up[j]:
                descent[j] -= self.cost_up[j]
            elif self.values[j] < 0 or -slope >= self.cost_down[j]:
                descent[j] += self.cost_down[j]
            else:
                descent[j], self.is_held[j] = 0, True
        return sqrt(simd.dot(descent, descent, self.n))

    cdef int record(self) except -1 nogil:
        """Find the descent, and add the present state to the history."""
        cdef double* larger
        cdef intp n = self.n_records
        if n % RECORDS_AT_ONCE == 0 and not n & (n - 1):  # it is full at each power of two
            larger = self.doubles(4 * n + 2 * RECORDS_AT_ONCE)
            if n:
                memcpy(larger, self.records, 2 * n * sizeof(double))
            self.records = larger
        self.records[2 * n] = self.objective(self.values) * self.dispersion
        self.records[2 * n + 1] = self.find_descent() * self.dispersion
        self.n_records += 1
        return 0

    @property
    def history(self):
        """The penalised loss and the norm of its gradient, before each step and after the last."""
        return [(self.records[2 * i], self.records[2 * i + 1]) for i in range(self.n_records)]

    cdef double estimate_decrement(self) except? -1 nogil:
        """Begin a step from the `descent`. Return twice the gain that the factor promises.

        Coefficients that are held go to 0, and the others make up for them.
        """
        cdef intp j, n = self.n
        cdef double* residual = self.scratch
        cdef double* solved = self.scratch + n
        self.factorise()
        for j in range(n):
            self.step[j] = -self.values[j] if self.is_held[j] else 0
            self.product[j], residual[j] = 0, self.descent[j]
        if simd.dot(self.step, self.step, n):
            self.multiply(self.step, self.product)
            for j in range(n):
                residual[j] -= self.product[j] / self.dispersion
        self.solve(residual, solved)
        self.estimate = simd.dot(residual, solved, n)
        return self.estimate

    cdef double find_step(self, double forcing, intp most_products) except? -1 nogil:
        """Finish the `step` by conjugate gradients, and return its Newton decrement.

        They stop once `forcing` of the estimate is left. An exact factor needs only one round.
        """
        cdef intp i, j, n = self.n
        cdef double* residual = self.scratch
        cdef double* solved = self.scratch + n
        cdef double* direction = self.scratch + 2 * n
        cdef double* image = self.scratch + 3 * n
        cdef double* step = self.step
        cdef double* product = self.product
        cdef double length, previous, size = self.estimate, over_dispersion = 1 / self.dispersion
        memcpy(direction, solved, n * sizeof(double))
        for i in range(most_products if size > 1e-200 else 0):
            self.multiply(direction, image)
            for j in range(n):
                solved[j] = (image[j] * over_dispersion
                             + direction[j] * (self.precision[j] + self.damping[j]))
            length = 1 if self.is_exact else size / simd.dot(direction, solved, n)
            if not 0 < length < INFINITY:
                break
            for j in range(n):
                step[j] += length * direction[j]
                product[j] += length * image[j]
                residual[j] -= length * solved[j]
            if self.is_exact or i + 1 == most_products:
                break
            self.solve(residual, solved)
            previous, size = size, simd.dot(residual, solved, n)
            if size <= forcing * self.estimate:
                break
            length = size / previous
            for j in range(n):
                direction[j] = solved[j] + length * direction[j]

        for j in range(n):
            solved[j] = product[j] * over_dispersion + step[j] * self.precision[j]
        return simd.dot(step, solved, n)

    cdef double typical_move(self, double decrement) noexcept nogil:
        """How far a step with this decrement moves a typical score, and so ages the Hessian."""
        if self.is_quadratic:
            return 0
        return sqrt(max(decrement, 0) / (self.total_curvature + 1e-300))

    cdef bint step_without_rows(self) noexcept nogil:
        """Take the step of a quadratic loss by its Hessian alone. False if it needs a pass."""
        cdef intp j
        cdef double* values = self.values
        cdef double* gradient = self.gradient
        if not self.is_quadratic or self.cost_up:
            return False
        cdef double loss = (self.loss + simd.dot(self.step, gradient, self.n)
                            + max(simd.dot(self.step, self.product, self.n), 0) / 2)
        # A loss that falls a hundredfold has lost its digits, and must be summed again.
        if not loss > self.summed_loss / 100:
            return False
        self.loss, self.is_summed = loss, False
        for j in range(self.n):
            values[j] += self.step[j]
            gradient[j] += self.product[j]
        return True

    cdef double search_line(self, double allowed, bint with_hessian) except? -1 nogil:
        """Take the step, halved until the objective is at most `allowed`. Return its length.

        The Hessian is measured, if that is asked, only after the whole step.
        """
        cdef double* moved = self.scratch
        cdef double length = 1
        while True:
            self._move(length, moved)
            self.evaluate(moved, with_hessian and length == 1)
            if self.objective(moved) <= allowed * (1 + self.rounding) or length < SHORTEST_STEP:
                break
            length /= 2
        memcpy(self.values, moved, self.n * sizeof(double))
        return length

    cdef double extend_step(self, double decrement) except? -1 nogil:
        """After a whole step, go on if the objective still falls steeply. Return the new length.

        Nearly separable classes flatten the loss, so that every Newton step falls short.
        """
        cdef double* moved = self.scratch
        if self.cost_up or not decrement > 1:
            return 1
        self.find_descent()
        cdef double slope_left = simd.dot(self.descent, self.step, self.n) / decrement
        if slope_left < 0.15:
            return 1
        cdef double reached = self.objective(self.values), more = 3 * min(slope_left, 0.5)
        self._move(more, moved)
        self.evaluate(moved, False)
        if self.objective(moved) < reached:
            memcpy(self.values, moved, self.n * sizeof(double))
            return 1 + more
        self.evaluate(self.values, False)
        return 1

    cdef void _move(self, double length, double* out) noexcept nogil:
        """Write the values after that much of the step. Any with a cost stops at 0."""
        cdef intp j
        cdef double side
        for j in range(self.n):
            out[j] = self.values[j] + length * self.step[j]
        for j in range(self.n if self.cost_up else 0):
            side = self.values[j] if self.values[j] else self.descent[j]
            if out[j] * side <= 0 and (self.cost_up[j] or self.cost_down[j]):
                out[j] = 0

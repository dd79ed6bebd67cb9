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
    """Takes Newton steps on a loss that a subclass supplies. The subclass decides when to stop.

    A subclass implements `sum_rows`, `multiply`, `factorise` and `solve`. For each step it calls
    `record`, `estimate_decrement` and `find_step`, and then `step_without_rows` or `search_line`.
    It also sets these attributes:

    - `is_quadratic` says that the Hessian never changes.
    - `is_exact` says that `solve` inverts the Hessian itself, and not an approximation.
    - `rounding` is the relative error of the loss.
    - `total_curvature` is the sum of the Hessian's diagonal over the intercepts.
    """

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil:
        """Set `loss` and its `gradient` at `values`, and measure the Hessian there if asked."""
        with gil:
            raise NotImplementedError

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Write the Hessian of the loss times `direction` to `product`."""
        with gil:
            raise NotImplementedError

    cdef int factorise(self) except -1 nogil:
        """Prepare `solve` for the present penalty. This may set the `damping`."""
        with gil:
            raise NotImplementedError

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        """Write the objective's inverse Hessian times `right` to `out`. Held entries get 0."""

    cdef int allocate(self, intp n, bint has_costs) except -1 nogil:
        """Make room for `n` coefficients, which start at 0 without any penalty."""
        self.n = n
        self.dispersion = 1
        self.values = self.zeros(n)
        self.gradient = self.doubles(n)
        self.descent = self.doubles(n)
        self.step = self.doubles(n)
        self.product = self.doubles(n)
        self.mean = self.zeros(n)
        self.precision = self.zeros(n)
        self.damping = self.zeros(n)
        self.scratch = self.doubles(4 * n)
        self.is_held = <char*>memset(self.take(n), 0, n)
        if has_costs:
            self.cost_up, self.cost_down = self.zeros(n), self.zeros(n)
        return 0

    cdef int evaluate(self, const double* values, bint with_hessian) except -1 nogil:
        """Call `sum_rows`, and note that the loss now comes from the rows."""
        self.sum_rows(values, with_hessian)
        self.summed_loss = self.loss
        self.is_summed = True
        return 0

    cdef double objective(self, const double* values) noexcept nogil:
        """Return the last computed loss over the dispersion, plus the penalty of `values`."""
        cdef intp j
        cdef double cost, total = 0
        for j in range(self.n):
            total += self.precision[j] * (values[j] - self.mean[j]) * (values[j] - self.mean[j])
        total /= 2
        if self.cost_up:
            for j in range(self.n):
                if values[j]:
                    cost = self.cost_up[j] if values[j] > 0 else self.cost_down[j]
                    total += fabs(values[j]) * cost
        return self.loss / self.dispersion + total

    cdef double find_descent(self) noexcept nogil:
        """Set `descent` to minus the gradient of the objective, and return its norm.

        With lasso costs, this also holds each coefficient at 0 whose slope is under its cost.
        """
        cdef intp j
        cdef double slope, over_dispersion = 1 / self.dispersion
        cdef double* descent = self.descent
        for j in range(self.n):
            slope = self.precision[j] * (self.mean[j] - self.values[j])
            slope -= self.gradient[j] * over_dispersion
            descent[j] = 0 if self.is_held[j] and not self.cost_up else slope
        if self.cost_up:
            for j in range(self.n):
                slope = descent[j]
                self.is_held[j] = False
                if self.values[j] > 0 or self.values[j] == 0 and slope >= self.cost_up[j]:
                    descent[j] -= self.cost_up[j]
                elif self.values[j] < 0 or -slope >= self.cost_down[j]:
                    descent[j] += self.cost_down[j]
                else:
                    descent[j] = 0
                    self.is_held[j] = True
        return sqrt(simd.dot(descent, descent, self.n))

    cdef int record(self) except -1 nogil:
        """Call `find_descent`, and add the penalised loss and its gradient's norm to `history`."""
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
        """Start a step, and return d' M^-1 d for the `descent` d and the factored matrix M.

        That estimates the Newton decrement, which is twice the gain of the step. The step moves
        held coefficients to 0, so d first allows for that move. `find_step` continues from the
        vectors that this leaves in `scratch`.
        """
        cdef intp j, n = self.n
        cdef double* residual = self.scratch
        cdef double* solved = self.scratch + n
        self.factorise()
        for j in range(n):
            self.step[j] = -self.values[j] if self.is_held[j] else 0
            self.product[j] = 0
            residual[j] = self.descent[j]
        if simd.dot(self.step, self.step, n):
            self.multiply(self.step, self.product)
            for j in range(n):
                residual[j] -= self.product[j] / self.dispersion
        self.solve(residual, solved)
        self.estimate = simd.dot(residual, solved, n)
        return self.estimate

    cdef double find_step(self, double forcing, intp most_products) except? -1 nogil:
        """Finish `step` by preconditioned conjugate gradients, and return its Newton decrement.

        The iterations stop after `most_products` products with the Hessian, or when the decrement
        left to gain is at most `forcing` times the first estimate. An exact factor needs one
        iteration. This also sets `product` to the Hessian of the loss times the step.
        """
        cdef intp i, j, n = self.n
        cdef double* residual = self.scratch
        cdef double* solved = self.scratch + n
        cdef double* direction = self.scratch + 2 * n
        cdef double* image = self.scratch + 3 * n
        cdef double* step = self.step
        cdef double* product = self.product
        cdef double length, previous
        cdef double size = self.estimate
        cdef double over_dispersion = 1 / self.dispersion
        memcpy(direction, solved, n * sizeof(double))
        if size > 1e-200:
            for i in range(most_products):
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
                previous = size
                size = simd.dot(residual, solved, n)
                if size <= forcing * self.estimate:
                    break
                length = size / previous
                for j in range(n):
                    direction[j] = solved[j] + length * direction[j]

        for j in range(n):
            solved[j] = product[j] * over_dispersion + step[j] * self.precision[j]
        return simd.dot(step, solved, n)

    cdef double typical_move(self, double decrement) noexcept nogil:
        """Return the root mean square change of the scores in a step with this decrement.

        Callers use it to tell when the Hessian is out of date, so it is 0 for a quadratic loss.
        """
        if self.is_quadratic:
            return 0
        return sqrt(max(decrement, 0) / (self.total_curvature + 1e-300))

    cdef bint step_without_rows(self) noexcept nogil:
        """Try to take the step without a pass over the rows, and return whether it was taken.

        For a quadratic loss without lasso costs, the Hessian gives the new loss and gradient.
        """
        cdef intp j
        cdef double* values = self.values
        cdef double* gradient = self.gradient
        if not self.is_quadratic or self.cost_up:
            return False
        cdef double loss = (self.loss + simd.dot(self.step, gradient, self.n)
                            + max(simd.dot(self.step, self.product, self.n), 0) / 2)
        # After a hundredfold fall, cancellation makes this loss inaccurate, so it is summed again.
        if not loss > self.summed_loss / 100:
            return False
        self.loss = loss
        self.is_summed = False
        for j in range(self.n):
            values[j] += self.step[j]
            gradient[j] += self.product[j]
        return True

    cdef double search_line(self, double allowed, bint with_hessian) except? -1 nogil:
        """Take the step, halved until the objective is at most `allowed`.

        Returns the share of the step that was taken. `with_hessian` measures the Hessian at the end
        of the whole step, and not at a shorter one.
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
        """Lengthen a whole step that was just taken, if the objective still falls steeply.

        Returns the total length, which is 1 if the step stays as it was. Nearly separable classes
        flatten the loss, so that every Newton step falls short.
        """
        cdef double* moved = self.scratch
        if self.cost_up or not decrement > 1:
            return 1
        self.find_descent()
        cdef double slope_left = simd.dot(self.descent, self.step, self.n) / decrement
        if slope_left < 0.15:
            return 1
        cdef double reached = self.objective(self.values)
        cdef double more = 3 * min(slope_left, 0.5)
        self._move(more, moved)
        self.evaluate(moved, False)
        if self.objective(moved) < reached:
            memcpy(self.values, moved, self.n * sizeof(double))
            return 1 + more
        self.evaluate(self.values, False)
        return 1

    cdef void _move(self, double length, double* out) noexcept nogil:
        """Write `values + length * step` to `out`. A coefficient with a cost stops at 0."""
        cdef intp j
        cdef double side
        for j in range(self.n):
            out[j] = self.values[j] + length * self.step[j]
        if self.cost_up:
            for j in range(self.n):
                side = self.values[j] if self.values[j] else self.descent[j]
                if out[j] * side <= 0 and (self.cost_up[j] or self.cost_down[j]):
                    out[j] = 0

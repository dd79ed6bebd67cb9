"""Lets a node's rows set its penalties, by the evidence that they give for each."""

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt

from lrtc._simd.table cimport SQUARED
from lrtc._solver.levels cimport (
    Excess, add_level, chance_deviance, level_variance, shared_variance,
)

from lrtc._config import method


cdef double NODE_PULL = method.NODE_PULL, FEATURE_PULL = method.FEATURE_PULL
cdef double TERM_PULL = method.TERM_PULL
cdef double LEAST_RIDGE = method.LEAST_RIDGE, MOST_RIDGE = method.MOST_RIDGE
cdef double ALWAYS_SUPPORTED = method.ALWAYS_SUPPORTED, ROWS_PER_LOGIT = method.ROWS_PER_LOGIT
cdef intp MANY_LEVELS = method.MANY_LEVELS, MANY_TERMS = method.MANY_TERMS
cdef double LEAST_DISPERSION = 1e-12  # of a target with variance 1


@cython.final
cdef class Evidence(Workspace):
    """`gamma` is each coefficient's share of a degree of freedom, and `dof` their sum."""

    cdef int prepare(self, double dispersion) except -1 nogil:
        self.gamma = self.doubles(self.newton.size)
        self.dispersion = self.prior_dispersion = dispersion
        return 0

    cdef void tighten_start(self) noexcept nogil:
        """Many terms, or many levels, would fit anything at the usual starting ridge, from where
        the evidence does not recover. They start higher.
        """
        cdef intp j, k, last, first = 1, p = self.design.n_columns
        cdef double own, width = 0
        cdef double* ridge = self.newton.ridge
        for j in range(self.design.table.n_terms):
            if self.design.spread[j]:
                width += (self.design.scale[j] / self.design.spread[j]) ** 2
        cdef double factor = min(max(width / MANY_TERMS, 1) ** 3, max(2 * width, 1))
        while first < p:
            last, own = self.design.end_of_feature(first), factor
            if self.design.term[first] >= self.design.table.n_slopes:
                own *= max(<double>(last - first) / MANY_LEVELS, 1)
            for k in range(self.objective.n_outputs):
                for j in range(first, last):
                    ridge[k * p + j] *= own
            first = last

    cdef void count_freedom(self) noexcept nogil:
        cdef intp j, n = self.objective.n_outputs
        self.newton.curvature.freedom(self.newton.damped, self.gamma)
        self.dof = 0
        for j in range(self.objective.size):
            self.dof += self.gamma[j]
        if self.newton.curvature.n_blocks > 1:  # which overlook that only differences matter
            self.dof *= (n - 1.0) / n

    cdef void update_dispersion(self) noexcept nogil:
        """The residual variance, with the parent's counted as two more rows."""
        cdef double squares = 2 * self.newton.loss
        if self.objective.loss == SQUARED:
            squares += 2 * min(self.prior_dispersion, squares)
            self.dispersion = max(squares / (max(self.design.total_count - self.dof, 0) + 2),
                                  LEAST_DISPERSION)

    cdef int update_ridge(self, double first_ridge, bint holds_flags) except -1 nogil:
        """MacKay's update. Each variance is drawn toward its feature's, and that to the node's."""
        cdef intp j, k, at, first = 1, last, p = self.design.n_columns
        cdef double common = self._pooled_variance(1, p, NODE_PULL, 1 / first_ridge)
        cdef double variance, ridge, chance = 0
        cdef bint has_many
        while first < p:
            last, variance = self.design.end_of_feature(first), common
            has_many = last - first > MANY_LEVELS
            if has_many:
                variance = self._excess_variance(first, last, variance)
                chance = chance_deviance(last - first)
            else:
                variance = self._pooled_variance(first, last, FEATURE_PULL, variance)
            for k in range(self.objective.n_outputs):
                for j in range(first, last):
                    at = k * p + j
                    if has_many:
                        ridge = 1 / level_variance(
                            self.gamma[at], self.newton.ridge[at], self._square(at), variance,
                            chance, 0 if self.objective.loss == SQUARED else self.design.factor[j],
                        )
                    else:
                        ridge = (self.gamma[at] + TERM_PULL) / (self._square(at) + TERM_PULL * variance)
                    if holds_flags and ridge < MOST_RIDGE:
                        ridge = max(ridge, self._holding_ridge(j))
                    self.newton.ridge[at] = min(max(ridge, LEAST_RIDGE), MOST_RIDGE)
            first = last
        self.newton.ridge_changed()
        return 0

    cdef double _holding_ridge(self, intp j) except? -1 nogil:
        """The ridge that holds a level or flag whose rows lack a class to what they support.

        The likelihood sets no bound there, so one odd row could drive the effect to any size.
        """
        cdef intp term = self.design.term[j]
        cdef bint is_slope = term < self.design.table.n_slopes
        cdef double low = self.design.low[term] if is_slope else 0
        cdef double step = (self.design.high[term] if is_slope else 1) - low
        cdef double share = (self.design.centre[term] - low) / step
        cdef double size = step * self.design.factor[j] * (1 if share <= 0.5 else -1)
        cdef double effect = size * self.newton.coef[j], prior = size * self.newton.prior[j]
        if (fabs(effect) < ALWAYS_SUPPORTED / 2 or (effect - prior) * effect <= 0
                or (self.design.scale[term] / step) ** 2 < share * (1 - share) * (1 - 1e-9)):
            return 0
        if not self.event_sums:
            self.event_sums = self.doubles(self.design.n_columns)
            self.design.sum_classes(self.design.classes, 1, self.event_sums)
        share = min(share, 1 - share)
        cdef double total = self.design.total_count, events = self.event_sums[0]
        cdef double rows = share * total, lacking = share * events + self.event_sums[j] / size
        if effect > 0:
            lacking, events = rows - lacking, total - events
        if lacking > (1e-4 if self.design.is_single else 1e-7) * rows:
            return 0
        cdef double bound = rows * events / total / ROWS_PER_LOGIT
        bound = max(bound + log(max(events / (total - events), 1)), ALWAYS_SUPPORTED)
        bound = bound if effect > 0 else -bound
        return self.newton.ridge[j] * (effect - prior) / bound / max(1 - prior / bound, 1e-3)

    cdef double _square(self, intp j) noexcept nogil:
        cdef double change = self.newton.coef[j] - self.newton.prior[j]
        return change * change / self.dispersion

    cdef double _pooled_variance(self, intp first, intp last, double strength,
                                 double guess) noexcept nogil:
        """The variance of a range of columns' coefficients, with a guess worth `strength` more."""
        cdef double freedom = strength, size = strength * guess
        cdef intp j, k
        for k from 0 <= k < self.objective.size by self.design.n_columns:
            for j in range(k + first, k + last):
                freedom += self.gamma[j]
                size += self._square(j)
        return size / freedom

    cdef double _excess_variance(self, intp first, intp last, double guess) noexcept nogil:
        cdef Excess excess = Excess(0, 0)
        cdef intp j, k
        for k from 0 <= k < self.objective.size by self.design.n_columns:
            for j in range(k + first, k + last):
                add_level(&excess, self.gamma[j], self.newton.ridge[j], self._square(j))
        return shared_variance(&excess, guess)

    cdef void scale_lasso(self, double lasso) noexcept nogil:
        """Put the lasso in units of a noise term's gradient, which shrinks as the fit improves."""
        cdef intp j, k, p = self.design.n_columns
        cdef double cost
        if lasso:
            for k in range(self.objective.n_outputs):
                cost = lasso * sqrt(self.newton.curvature.total[k] * self.dispersion)
                for j in range(k * p + 1, (k + 1) * p):
                    if self.newton.cost_up[j] < INFINITY:
                        self.newton.cost_up[j] = cost
                    if self.newton.cost_down[j] < INFINITY:
                        self.newton.cost_down[j] = cost

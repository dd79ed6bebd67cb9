"""Lets a node's rows set its penalties, by the evidence that they give for each."""

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt

from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport SQUARED

from lrtc._config import method


cdef double NODE_PULL = method.NODE_PULL, FEATURE_PULL = method.FEATURE_PULL
cdef double TERM_PULL = method.TERM_PULL
cdef double LEAST_RIDGE = method.LEAST_RIDGE, MOST_RIDGE = method.MOST_RIDGE
cdef double ALWAYS_SUPPORTED = method.ALWAYS_SUPPORTED, ROWS_PER_LOGIT = method.ROWS_PER_LOGIT
cdef intp MANY_LEVELS = method.MANY_LEVELS, MANY_TERMS = method.MANY_TERMS
cdef double LEAST_DISPERSION = 1e-12  # of a target with variance 1

cdef enum:
    N_DETAILS = 4


@cython.final
cdef class Evidence(Workspace):
    """`gamma` is each coefficient's share of a degree of freedom, and `dof` their sum."""

    cdef int prepare(self, Newton newton, double dispersion) except -1:
        self.newton, self.objective, self.design = newton, newton.objective, newton.objective.design
        self.gamma = self.doubles(newton.size)
        self.event_sums = self.doubles(self.design.n_columns)
        self.dispersion = self.prior_dispersion = dispersion
        return 0

    cdef void tighten_start(self) noexcept nogil:
        """Many terms, or many levels, would fit anything at the usual starting ridge, from where
        the evidence does not recover. They start higher. This sets the first output's ridges.
        """
        cdef intp j, last, first = self.design.n_dense
        cdef double width = 0
        for j in range(1, self.design.n_columns):
            width += self.design.deviation(j) ** 2
        cdef double factor = min(max(width / MANY_TERMS, 1) ** 3, max(2 * width, 1))
        for j in range(1, self.design.n_columns):
            self.newton.ridge[j] = self.newton.ridge[j] * factor
        while first < self.design.n_columns:
            last = self.design.end_of_feature(first)
            fill(self.newton.ridge + first, last - first,
                 self.newton.ridge[first] * max(<double>(last - first) / MANY_LEVELS, 1))
            first = last

    cdef void count_freedom(self) noexcept nogil:
        cdef intp j, n = self.objective.n_outputs
        self.newton.curvature.freedom(self.newton.damped, self.gamma)
        self.dof = 0
        for j in range(self.objective.size):
            self.dof += self.gamma[j]
        if n > 1:
            self.dof *= (n - 1.0) / n

    cdef void update_dispersion(self) noexcept nogil:
        """The residual variance, with the parent's counted as two more rows."""
        cdef double squares = 2 * self.newton.loss
        if self.objective.loss == SQUARED:
            squares += 2 * min(self.prior_dispersion, squares)
            self.dispersion = max(squares / (max(self.design.total_count - self.dof, 0) + 2),
                                  LEAST_DISPERSION)

    cdef void update_ridge(self, double first_ridge, bint holds_flags,
                           const char* is_weak) noexcept nogil:
        """MacKay's update. Each variance is drawn toward its feature's, and that to the node's.

        A coefficient that `is_weak` is held at its prior.
        """
        cdef intp j, k, first = 1, last, p = self.design.n_columns
        cdef double[N_DETAILS] common
        cdef double variance, ridge
        cdef bint has_many
        self._node_variances(1 / first_ridge, common)
        while first < p:
            last, variance = self.design.end_of_feature(first), common[self._detail(first)]
            has_many = last - first > MANY_LEVELS and not self._detail(first)
            if has_many:
                variance = self._excess_variance(first, last, variance)
            else:
                variance = self._pooled_variance(first, last, FEATURE_PULL, variance)
            for k from 0 <= k < self.objective.size by p:
                for j in range(k + first, k + last):
                    ridge = (self.gamma[j] + TERM_PULL) / (self._square(j) + TERM_PULL * variance)
                    if has_many:
                        ridge = 1 / self._level_variance(j, j - k, variance, last - first)
                    if holds_flags:
                        ridge = max(ridge, self._holding_ridge(j))
                    if is_weak and is_weak[j]:
                        ridge = MOST_RIDGE
                    self.newton.ridge[j] = min(max(ridge, LEAST_RIDGE), MOST_RIDGE)
            first = last
        self.newton.ridge_changed()

    cdef inline intp _detail(self, intp column) noexcept nogil:
        return self.design.table.detail_of(self.design.term[column])

    cdef void _node_variances(self, double guess, double* variance) noexcept nogil:
        """Of the coefficients of each detail."""
        cdef double[N_DETAILS] freedom
        cdef intp j, k, detail
        for detail in range(N_DETAILS):
            freedom[detail], variance[detail] = NODE_PULL, NODE_PULL * guess
        for k from 0 <= k < self.objective.size by self.design.n_columns:
            for j in range(1, self.design.n_columns):
                freedom[self._detail(j)] += self.gamma[k + j]
                variance[self._detail(j)] += self._square(k + j)
        for detail in range(N_DETAILS):
            variance[detail] /= freedom[detail]

    cdef double _level_variance(self, intp j, intp column, double shared,
                                intp n_levels) noexcept nogil:
        """The levels' shared variance, unless this one stands out more than any would by chance."""
        cdef double gamma = min(self.gamma[j], 1 - 1e-9)
        if gamma < 1e-9:
            return shared
        cdef double information = self.newton.ridge[j] * gamma / (1 - gamma)
        cdef double square = self._square(j) / (gamma * gamma), deviance = information * square
        cdef double chance = (2 * log(n_levels) + 4) * (1 + information * shared), effect
        if deviance > chance and self.objective.loss != SQUARED:  # a few events are not normal
            effect = sqrt(square) * self.design.factor[column]
            deviance *= 2 * ((1 + effect) * log(1 + effect) - effect) / (effect * effect)
        return shared + square * (1 - chance / deviance) if deviance > chance else shared

    cdef double _holding_ridge(self, intp j) noexcept nogil:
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
        self._sum_events()
        share = min(share, 1 - share)
        cdef double total = self.design.total_count, events = self.event_sums[0]
        cdef double rows = share * total, lacking = share * events + self.event_sums[j] / size
        if effect > 0:
            lacking, events = rows - lacking, total - events
        if lacking > 1e-7 * rows:
            return 0
        cdef double bound = rows * events / total / ROWS_PER_LOGIT
        bound = max(bound + log(max(events / (total - events), 1)), ALWAYS_SUPPORTED)
        bound = bound if effect > 0 else -bound
        return self.newton.ridge[j] * (effect - prior) / bound / max(1 - prior / bound, 1e-3)

    cdef void _sum_events(self) noexcept nogil:
        cdef intp t, i, first
        if self.has_event_sums:
            return
        for t in range(self.design.n_tiles):
            first = t * self.design.stride
            for i in range(self.design.stride):
                self.objective.scratch[i] = (self.design.count[first + i] * (
                    self.design.target[first + i] == self.objective.classes[0]
                ))
            self.design.add_sums(t, self.objective.scratch, 1, self.objective.raw_sums)
        self.design.from_raw(self.objective.raw_sums, 1, self.event_sums)
        self.has_event_sums = True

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
        """What many levels' effects vary beyond their noise, by one step of Fisher scoring.

        MacKay's update would need dozens of steps to switch off a column of noise.
        """
        cdef double precision, excess = 0, total = 1e-300
        cdef intp j, k
        for k from 0 <= k < self.objective.size by self.design.n_columns:
            for j in range(k + first, k + last):
                precision = self.gamma[j] * self.newton.ridge[j]
                excess += (self.newton.ridge[j] * self.newton.ridge[j] * self._square(j)
                           - precision * (1 - self.gamma[j]))
                total += precision * precision
        # One standard error is taken off; the floor is one from which the next step can rise.
        cdef double error = sqrt(2 / total)
        return max(excess / total - error, min(guess, 0.03 * error))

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

"""Finds the coefficients whose rows give no evidence for leaving their prior."""

cimport cython

from lrtc._config import method


cdef double MOST_RIDGE = method.MOST_RIDGE, STEP_SCORE = method.STEP_SCORE
cdef intp STEP = method.STEP


cdef inline double squared_z(double change, double ridge, double gamma) noexcept nogil:
    """Without the coefficient's own ridge, so that a held one has it too."""
    gamma = min(gamma, 1 - 1e-12)
    return change * change * ridge / (gamma * (1 - gamma)) if gamma > 0 else 0


@cython.final
cdef class Selection(Workspace):

    cdef int prepare(self, Newton newton, Design design, double full_score) except -1:
        cdef intp j, n = newton.curvature.n_core
        self.demand = self.doubles(newton.curvature.n_columns)
        for j in range(newton.curvature.n_columns):
            self.demand[j] = 1
            if j and design.table.detail_of(design.term[j]) == STEP:
                self.demand[j] = max(STEP_SCORE / full_score, 1)
        self.newton, self.is_weak = newton, <char*>self.take(newton.size)
        self.linked, self.change = self.ints(n), self.doubles(n)
        self.covariance = self.doubles(n * n)
        return 0

    cdef void find_weak(self, const double* gamma, double least) noexcept nogil:
        """Mark those whose squared z-score is under `least`.

        Terms that stand in for each other all look weak, so those are dropped one at a time.
        """
        cdef intp j, k, at, n_linked, p = self.newton.curvature.n_columns
        cdef double change, needed
        for k in range(self.newton.curvature.n_outputs):
            n_linked = 0
            for j in range(p):
                at = k * p + j
                change = self.newton.coef[at] - self.newton.prior[at]
                needed = least * self.demand[j]
                self.is_weak[at] = squared_z(change, self.newton.ridge[at], gamma[at]) < needed
                if (self.is_weak[at] and 0 < j < self.newton.curvature.n_core
                        and change * change * self.newton.curvature.diagonal(k, j) > needed):
                    self.linked[n_linked], self.change[n_linked] = j, change
                    self.is_weak[at], n_linked = False, n_linked + 1
            self._eliminate(k, n_linked, least)

    cdef void _eliminate(self, intp output, intp n, double least) noexcept nogil:
        """Drop the weakest, let the others take up its part, and look again."""
        cdef intp a, b, weakest, first = output * self.newton.curvature.n_columns
        cdef double* covariance = self.covariance
        cdef double ridge, score, lowest, share
        for a in range(n):
            for b in range(a + 1):
                covariance[a * n + b] = covariance[b * n + a] = self.newton.curvature.covariance(
                    output, self.linked[a], self.linked[b]
                )
        while True:
            weakest, lowest = -1, least
            for a in range(n):
                ridge = self.newton.ridge[first + self.linked[a]]
                score = squared_z(self.change[a], ridge, 1 - ridge * covariance[a * n + a])
                score /= self.demand[self.linked[a]]
                if score < lowest * (1 - 1e-9) and not self.is_weak[first + self.linked[a]]:
                    weakest, lowest = a, score
            if weakest < 0:
                return
            self.is_weak[first + self.linked[weakest]] = True
            for a in range(n):
                if not self.is_weak[first + self.linked[a]]:
                    share = covariance[weakest * n + a] / (covariance[weakest * (n + 1)] + 1e-300)
                    self.change[a] -= share * self.change[weakest]
                    for b in range(n):
                        covariance[a * n + b] -= share * covariance[weakest * n + b]

    cdef void settle(self) noexcept nogil:
        """Put each held coefficient exactly at its prior."""
        cdef intp j
        for j in range(self.newton.size):
            if self.newton.ridge[j] >= MOST_RIDGE:
                self.newton.coef[j] = self.newton.prior[j]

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

    cdef int prepare(self, double full_score) except -1 nogil:
        cdef intp j, k, n = self.curvature.n_core, p = self.curvature.n_columns
        cdef double demand
        self.demand = self.zeros(self.newton.size)  # so that an intercept is never weak
        for j in range(1, p):
            demand = 1
            if self.curvature.design.table.detail_of(self.curvature.design.term[j]) == STEP:
                demand = max(STEP_SCORE / full_score, 1)
            for k from j <= k < self.newton.size by p:
                self.demand[k] = demand
        self.is_weak = <char*>self.take(self.newton.size)
        self.linked, self.change = self.ints(n), self.doubles(n)
        self.covariance = self.doubles(n * n)
        return 0

    cdef void find_weak(self, const double* gamma, double least) noexcept nogil:
        """Mark those whose squared z-score is under `least`.

        Terms that stand in for each other all look weak, so those are dropped one at a time.
        """
        cdef intp b, i, at, n_linked
        cdef double change, alone
        for at in range(self.newton.size):
            change = self.newton.coef[at] - self.newton.prior[at]
            self.is_weak[at] = (squared_z(change, self.newton.ridge[at], gamma[at])
                                < least * self.demand[at])
        for b in range(self.curvature.n_blocks):
            n_linked = 0
            for i in range(self.curvature.n_core):
                at = self.curvature.place(b, i)
                change = self.newton.coef[at] - self.newton.prior[at]
                alone = change * change * self.curvature.diagonal(b, i)
                if self.is_weak[at] and alone > least * self.demand[at]:
                    self.linked[n_linked], self.change[n_linked] = i, change
                    self.is_weak[at], n_linked = False, n_linked + 1
            self._eliminate(b, n_linked, least)

    cdef void _eliminate(self, intp block, intp n, double least) noexcept nogil:
        """Drop the weakest, let the others take up its part, and look again."""
        cdef intp a, b, at, weakest
        cdef double* covariance = self.covariance
        cdef double ridge, score, lowest, share
        for a in range(n):
            for b in range(a + 1):
                covariance[a * n + b] = covariance[b * n + a] = self.curvature.covariance(
                    block, self.linked[a], self.linked[b]
                )
        for a in range(n):
            self.linked[a] = self.curvature.place(block, self.linked[a])
        while True:
            weakest, lowest = -1, least
            for a in range(n):
                at = self.linked[a]
                if not self.is_weak[at]:
                    ridge = self.newton.ridge[at]
                    score = squared_z(self.change[a], ridge, 1 - ridge * covariance[a * n + a])
                    if score < lowest * self.demand[at] * (1 - 1e-9):
                        weakest, lowest = a, score / self.demand[at]
            if weakest < 0:
                return
            self.is_weak[self.linked[weakest]] = True
            for a in range(n):
                if not self.is_weak[self.linked[a]]:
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

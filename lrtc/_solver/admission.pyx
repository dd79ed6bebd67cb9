"""Picks the few coefficients that a node may change, by a score test at its parent's model."""

cimport cython

from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport SQUARED, beats
from lrtc._solver.levels cimport (
    Excess, add_level, chance_deviance, level_variance, shared_variance,
)

from lrtc._config import method


cdef double LEAST_SCORE = method.ADMISSION_SCORE
cdef intp MOST = method.MOST_ADMITTED
cdef intp MANY_LEVELS = method.MANY_LEVELS
cdef double LEVEL_GAIN = method.LEVEL_GAIN


@cython.final
cdef class Admission(Workspace):

    cdef int decide(self, double ridge, double dispersion) except -1 nogil:
        """Measures the rows, whose outputs are chosen. `ridge` is the starting one."""
        cdef intp j, k, first = 0, end, n_out = self.measures.n_outputs
        cdef intp n_terms = self.measures.table.n_terms
        cdef bint has_room = n_terms * n_out <= self.fewest
        self.measures.measure(not has_room)
        self.dispersion, self.terms = dispersion, self.ints(n_terms)
        self.score, self.fixed_ridge = self.doubles(n_terms * n_out), self.zeros(n_terms * n_out)
        for j in range(n_terms):
            fill(self.score + j * n_out, n_out, 0 if self.measures.spread[j] else -1)
        if not has_room:
            while first < n_terms:
                end = max(self.measures.table.n_slopes, first)
                end = self.measures.table.end_of_levels(first) if end == first else end
                self._score(first, end, ridge)
                first = end
            self._keep_best()
        for j in range(n_terms):
            for k in range(n_out):
                if self.admits(k, j):
                    self.terms[self.n_terms] = j
                    self.n_terms += 1
                    break
        return 0

    cdef void _score(self, intp first, intp end, double ridge) noexcept nogil:
        """Twice what each coefficient would gain on its own: of all slopes, or of one feature."""
        cdef intp j, k, n_levels = 0
        cdef double slope, curvature, own
        for j in range(max(first, self.measures.table.n_slopes), end):
            n_levels += self.measures.spread[j] > 0
        if n_levels > MANY_LEVELS:
            self._shrink_levels(first, end, n_levels, ridge)
        for j in range(first, end):
            for k in range(self.measures.n_outputs if self.measures.spread[j] else 0):
                slope, curvature = self.measures.score_of(k, j)
                own = self.fixed_ridge[self.place(k, j)]
                self.score[self.place(k, j)] = slope * slope / self.dispersion / (
                    max(curvature + ridge, (curvature + own) / LEVEL_GAIN)
                )

    cdef void _shrink_levels(self, intp first, intp end, intp n_levels,
                             double ridge) noexcept nogil:
        """Their ridges are set here, since the admitted levels alone would all look strong."""
        cdef double start = ridge * n_levels / MANY_LEVELS, chance = chance_deviance(n_levels)
        cdef double slope, curvature, own, logits, shared = 0
        cdef Excess excess
        cdef intp j, k, step
        for step in range(3):  # two steps for the shared variance, and one to apply it
            excess = Excess(0, 0)
            for j in range(first, end):
                for k in range(self.measures.n_outputs if self.measures.spread[j] else 0):
                    slope, curvature = self.measures.score_of(k, j)
                    slope, own = slope * slope / self.dispersion, start
                    if step:  # a level that stands out then hardly counts toward the shared one
                        logits = 0 if self.measures.loss == SQUARED else 1 / self.measures.spread[j]
                        own = self.fixed_ridge[self.place(k, j)] = 1 / level_variance(
                            curvature / (curvature + own), own, slope / (curvature + own) ** 2,
                            shared, chance, logits,
                        )
                        own = min(own, 1e6)
                    add_level(&excess, curvature / (curvature + own), own,
                              slope / (curvature + own) ** 2)
            shared = shared_variance(&excess, 1 / ridge)

    cdef int _keep_best(self) except -1 nogil:
        """A few get in without evidence, as related ones may show theirs only together.

        Slopes are related, and so are the coefficients of several classes.
        """
        cdef intp i, n_kept = 0, n_out = self.measures.n_outputs
        cdef intp size = self.measures.table.n_terms * n_out
        cdef intp n_related = size if n_out > 1 else self.measures.table.n_slopes
        cdef double* best = self.doubles(MOST)
        cdef double least = self._least_of_best(size, MOST, LEAST_SCORE, best)
        cdef double of_related = min(self._least_of_best(n_related, self.fewest, 0, best), least)
        for i in range(size):
            if beats(of_related if i < n_related else least, self.score[i]) or n_kept > 2 * MOST:
                self.has_refused |= self.score[i] >= 0
                self.score[i] = -1  # the count can only run out among many equal columns
            n_kept += self.score[i] >= 0
        if self.partners:
            self._add_partners(least)
        return 0

    cdef void _add_partners(self, double least) noexcept nogil:
        cdef intp j, k, other
        for j in range(self.measures.table.n_slopes):
            other = self.partners[j]
            if other >= 0 and self.measures.spread[other]:
                for k in range(self.measures.n_outputs):
                    if self.score[self.place(k, j)] > least:
                        self.score[self.place(k, other)] = max(self.score[self.place(k, other)], 0)

    cdef double _least_of_best(self, intp size, intp n_best, double least,
                               double* best) noexcept nogil:
        """The last of the `n_best` highest among the first scores, or `least` if that is higher."""
        cdef intp i, place, n = 0
        for i in range(size):
            if self.score[i] > least:
                place, n = min(n, n_best - 1), min(n + 1, n_best)
                while place and best[place - 1] < self.score[i]:
                    best[place], place = best[place - 1], place - 1
                best[place] = self.score[i]
                least = best[n - 1] if n == n_best else least
        return least

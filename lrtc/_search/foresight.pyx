"""What one Newton step in a split's children would gain, from the sums of a complete score test.

That takes a Hessian of the smaller side alone, and no solver.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from lrtc._native.cells cimport doubles_of, ints_of
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace, fill
from lrtc._search.statistics cimport ScoreTest
from lrtc._simd.table cimport Kernels, best_kernels, intp, offsets_of, round_up


cdef const Kernels* simd = best_kernels()

cdef enum:
    RUN = 112  # rows that are multiplied at once


def best_foreseen(list splits, ScoreTest test):
    """The first split that gains most, but for rounding, and the branches of the test's rows."""
    cdef Foresight foresight = Foresight(test)
    cdef double gain, most = 0
    best = None
    for split in splits:
        branch = split.route(test.residuals.table.cells, test.residuals.rows)
        gain = foresight.gain(ints_of(branch)) - split.luck
        if best is None or gain > most + 1e-8 * (fabs(most) + 1):
            best, most = (split, branch), gain
    return best


@cython.final
cdef class Foresight(Workspace):
    """Sums are a matrix: r, then h times each column, by each column. The first column is 1."""

    cdef ScoreTest test
    cdef intp size, n_listed
    cdef int32_t* listed
    cdef const double* scale
    cdef double* whole
    cdef double* factor
    cdef double* vectors

    def __init__(self, ScoreTest test):
        cdef intp i, n = test.residuals.n_rows
        self.test, self.size, self.listed, self.n_listed = test, test.n_terms + 1, self.ints(n), n
        self.scale = doubles_of(test.residuals.model.scale)
        self.factor = self.doubles(self.size * round_up(2 * self.size + simd.width, 8))
        self.vectors = self.doubles(2 * self.size)
        with nogil:
            for i in range(n):
                self.listed[i] = i
            self.whole = self._add_up()

    cdef double gain(self, const int32_t* side) except? -1:
        """The drop in penalised loss, less half the degrees of freedom, in nats."""
        cdef intp i, n = self.test.residuals.n_rows, n_right = 0
        cdef double* sums
        cdef double total
        with nogil:
            for i in range(n):
                n_right += side[i]
            self.n_listed = 0
            for i in range(n):
                self.listed[self.n_listed] = i
                self.n_listed += side[i] == (2 * n_right < n)
            sums = self._add_up()
            total = self._gain_of(sums)
            for i in range((self.size + 1) * self.size):
                sums[i] = self.whole[i] - sums[i]
            total += self._gain_of(sums)
        return total

    cdef double* _add_up(self) except NULL nogil:
        cdef Sweep sweep
        plan(&sweep, self, (self.n_listed + RUN - 1) // RUN,
             self.n_listed * self.size * (self.size / 2.0 + 8), (self.size + 1) * self.size,
             (2 * self.size + 2) * RUN)
        run(&sweep, add_runs, <void*>self)
        return sweep.sums

    cdef void _add_run(self, intp first, double* sums, double* columns) noexcept nogil:
        cdef intp i, j, n = min(<intp>RUN, self.n_listed - first), size = self.size
        cdef intp padded = round_up(n, 2 * simd.width)
        cdef double* factors = columns + size * RUN  # r, and then h times the columns
        cdef double* h = factors + (size + 1) * RUN
        cdef const double* own
        at = offsets_of(&self.test.tally, simd.width)
        for i in range(padded):
            own = self.test.tally.values + self.listed[first + min(i, n - 1)] * at.ha
            columns[i], factors[i], h[i] = 1, own[0] * (i < n), own[at.h] * (i < n)
            for j in range(1, size):
                columns[j * RUN + i] = own[at.ra + j - 1]
        simd.doubles.multiply_rows(factors + RUN, columns, h, size, RUN, padded)
        simd.doubles.add_inner(sums, size, factors, 1, columns, size, RUN, padded, False)
        simd.doubles.add_inner(sums + size, size, factors + RUN, size, columns, size, RUN, padded,
                               True)

    cdef double _gain_of(self, const double* sums) noexcept nogil:
        """With the terms centred on one side's rows, and their ridges in its own units."""
        cdef intp i, j, n = self.size - 1, size = self.size
        cdef intp stride = round_up(2 * size + simd.width, 8)
        cdef const double* hessian = sums + size
        cdef double* slope = self.vectors
        cdef double* ridge = self.vectors + size
        cdef double* row
        cdef double along, mean, total = max(hessian[0], 1e-100)
        cdef double gain = (sums[0] * sums[0] - total) / (total + self.test.tally.ridge) - n
        fill(self.factor, n * stride, 0)
        for i in range(n):
            row, mean = self.factor + i * stride, hessian[i + 1] / total
            slope[i] = sums[i + 1] - mean * sums[0]
            for j in range(i, n):
                row[j] = hessian[(i + 1) * size + j + 1] - mean * hessian[j + 1]
            ridge[i] = self.test.tally.slope_ridge * self._narrowing(i, row[i] / total)
            row[i] += ridge[i]
            row[n + i] = 1
        simd.invert_cholesky(self.factor, stride, n)
        for i in range(n):
            along = 0
            for j in range(i + 1):
                along += self.factor[i * stride + n + j] * slope[j]
                gain += ridge[j] * self.factor[i * stride + n + j] ** 2
            gain += along * along
        return gain / 2

    cdef double _narrowing(self, intp i, double variance) noexcept nogil:
        """A side's variance of a term over the node's, if the term is scaled by its deviation."""
        cdef intp term = self.test.terms[i], size = self.size
        cdef const double* hessian = self.whole + size
        if fabs(self.scale[term] / self.test.spread[term] - 1) > 1e-9:
            return 1
        cdef double total = max(hessian[0], 1e-100), mean = hessian[i + 1] / total
        return max(variance / max(hessian[(i + 1) * (size + 1)] / total - mean * mean, 1e-6), 1e-4)


cdef void add_runs(void* foresight, intp first, intp end, double* sums,
                   double* scratch) noexcept nogil:
    cdef intp index
    for index in range(first, end):
        (<Foresight>foresight)._add_run(index * RUN, sums, scratch)

cimport cython
from libc.stdint cimport int32_t

from lrtc._solver.objective cimport Objective
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Curvature(Workspace):
    cdef Objective objective
    cdef intp n_outputs, n_columns, n_core, factor_stride
    cdef bint is_exact
    cdef double* block
    cdef double* factors
    cdef double* total
    cdef double* total_squares
    cdef double* mean
    cdef double* variance
    cdef double* inverse
    cdef double* weighted
    cdef int32_t* kept_rows
    cdef double* cross
    cdef double* vector
    cdef double* squared_entries
    cdef double* raw_squares

    cdef int prepare(self, Objective objective, bint tight) except -1
    cdef int measure(self, bint is_flat) except -1 nogil
    cdef void _add_up_curvatures(self) noexcept nogil
    cdef void _add_core(self, intp t, intp k, double* h) noexcept nogil
    cdef void _add_sparse_core(self, intp t, intp k, const double* h, const int32_t* rows,
                               intp n_rows) noexcept nogil
    cdef void _finish_sparse_core(self, intp k) noexcept nogil
    cdef void _add_tail(self, intp t) noexcept nogil
    cdef void _finish_tail(self) noexcept nogil
    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil
    cdef void solve(self, const double* residual, double* out) noexcept nogil
    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil
    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil

    cdef inline double* factor(self, intp output) noexcept nogil:
        return self.factors + output * (self.n_core + 1) * self.factor_stride

    cdef inline double diagonal(self, intp output, intp j) noexcept nogil:
        """Of a core column, without the ridge."""
        return self.block[(output * self.n_core + j) * self.n_core + j]

    cdef inline double covariance(self, intp output, intp i, intp j) noexcept nogil:
        """An entry of the inverse, between core columns."""
        cdef const double* row
        cdef double total = 0
        cdef intp r
        for r in range(max(i, j), self.n_core):
            row = self.factor(output) + r * self.factor_stride + self.n_core
            total += row[i] * row[j]
        return total

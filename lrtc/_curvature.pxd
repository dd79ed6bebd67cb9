cimport cython

from lrtc._objective cimport Objective
from lrtc._simd.table cimport intp
from lrtc._workspace cimport Workspace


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
    cdef double* vector
    cdef double* squared_entries
    cdef double* raw_squares

    cdef int prepare(self, Objective objective) except -1
    cdef int measure(self) except -1 nogil
    cdef void _add_tail(self, intp t) noexcept nogil
    cdef void _finish_tail(self) noexcept nogil
    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil
    cdef void solve(self, const double* residual, double* out) noexcept nogil
    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil
    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil

    cdef inline double* factor(self, intp output) noexcept nogil:
        return self.factors + output * (self.n_core + 1) * self.factor_stride

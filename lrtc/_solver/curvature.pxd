from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.design cimport Design
from lrtc._solver.objective cimport Objective


cdef class Curvature(Workspace):
    cdef Objective objective
    cdef Design design
    cdef intp n_blocks, n_columns, n_core, factor_stride
    cdef bint is_exact
    cdef double* block
    cdef double* factors
    cdef double* total  # each output's curvature in its intercept
    cdef double* vector
    # For the columns outside the core.
    cdef bint has_tail
    cdef double* total_squares
    cdef double* mean
    cdef double* variance
    cdef double* inverse

    cdef int prepare(self, bint tight) except -1 nogil
    cdef int measure(self, bint is_flat) except -1 nogil
    cdef int _make_room(self, intp n_blocks, intp n_core) except -1 nogil
    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil
    cdef void _factorise_block(self, intp b, const double* ridge, const char* held) noexcept nogil
    cdef void solve(self, const double* residual, double* out) noexcept nogil
    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil
    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil

    cdef inline intp place(self, intp b, intp i) noexcept nogil:
        """Of a block's i-th coefficient, among all."""
        return b * self.n_columns + i

    cdef inline double* factor(self, intp b) noexcept nogil:
        return self.factors + b * (self.n_core + 1) * self.factor_stride

cimport cython
from libc.stdint cimport int32_t

from lrtc._native.sweep cimport Sweep
from lrtc._native.workspace cimport Workspace
from lrtc._nodes.design cimport Design
from lrtc._nodes.loss cimport NodeLoss
from lrtc._simd.table cimport intp


cdef struct Scratch:  # one thread's
    double* h
    int32_t* kept
    void* weighted
    # Rows that wait until there are enough for a product.
    void* gathered
    double* gathered_h
    intp n_gathered


@cython.final
cdef class BlockHessian(Workspace):
    cdef NodeLoss likelihood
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
    # For measuring.
    cdef intp n_dense, n_measured, n_raw, cross_size, wide_stride
    cdef intp cross_at, tail_at, squares_at, total_squares_at  # in the sums of a pass
    cdef bint thins
    cdef Sweep sweep, totals_sweep

    cdef int prepare(self, bint tight) except -1 nogil
    cdef double measure(self, bint is_flat) except? -1 nogil
    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil
    cdef void _factorise_block(self, intp b, const double* ridge, const char* held) noexcept nogil
    cdef void solve(self, const double* residual, double* out) noexcept nogil
    cdef void multiply(self, const double* direction, double* product) noexcept nogil
    cdef void read_diagonal(self, double* out) noexcept nogil
    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil
    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil
    cdef intp _core_size(self, bint tight) noexcept nogil
    cdef void _add_tiles(self, intp first, intp end, double* sums, double* memory) noexcept nogil
    cdef void _add_core(self, intp t, intp k, double* sums, Scratch* scratch) noexcept nogil
    cdef void _gather(self, intp t, intp n_kept, double* block, Scratch* scratch) noexcept nogil
    cdef void _add_gathered(self, double* block, Scratch* scratch) noexcept nogil
    cdef void _add_products(self, double* block, const void* columns, double* h, intp stride,
                            intp n, void* weighted) noexcept nogil
    cdef void _add_sparse_pairs(self, intp t, double* block, const double* h, const int32_t* rows,
                                intp n_rows) noexcept nogil
    cdef void _finish_sparse_core(self, intp k) noexcept nogil
    cdef void _add_tail(self, intp t, double* sums, double* h) noexcept nogil
    cdef void _finish_tail(self) noexcept nogil

    cdef inline intp place(self, intp b, intp i) noexcept nogil:
        """Of a block's i-th coefficient, among all."""
        return b * self.n_columns + i

    cdef inline double* factor(self, intp b) noexcept nogil:
        return self.factors + b * (self.n_core + 1) * self.factor_stride

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


cdef class Newton(Workspace):
    cdef intp n
    cdef double* values
    cdef double* gradient  # of the loss, before its division by the dispersion
    cdef double* step
    cdef double* product  # of the loss's Hessian and the step
    cdef double* descent  # minus the gradient of the objective
    cdef double* scratch
    # The penalty, by coefficient.
    cdef double* mean
    cdef double* precision
    cdef double* cost_up  # NULL if there is no lasso and no bound
    cdef double* cost_down
    cdef char* is_held  # at 0
    cdef double* damping  # more curvature, which only shortens steps
    # The loss.
    cdef double loss, summed_loss, dispersion, rounding, total_curvature
    cdef bint is_quadratic, is_exact, is_summed
    cdef double estimate
    cdef double* records
    cdef intp n_records
    cdef readonly bint converged

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil
    cdef int factorise(self) except -1 nogil
    cdef void solve(self, const double* right, double* out) noexcept nogil

    cdef int allocate(self, intp n, bint has_costs) except -1 nogil
    cdef int evaluate(self, const double* values, bint with_hessian) except -1 nogil
    cdef double objective(self, const double* values) noexcept nogil
    cdef double find_descent(self) noexcept nogil
    cdef int record(self) except -1 nogil
    cdef double estimate_decrement(self) except? -1 nogil
    cdef double find_step(self, double forcing, intp most_products) except? -1 nogil
    cdef double typical_move(self, double decrement) noexcept nogil
    cdef bint step_without_rows(self) noexcept nogil
    cdef double search_line(self, double allowed, bint with_hessian) except? -1 nogil
    cdef double extend_step(self, double decrement) except? -1 nogil
    cdef void _move(self, double length, double* out) noexcept nogil

cimport cython

from lrtc._solver.curvature cimport Curvature
from lrtc._solver.objective cimport Objective
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Newton(Workspace):
    cdef Objective objective
    cdef Curvature curvature
    cdef intp size
    cdef double* coef
    cdef double* prior
    cdef double* ridge
    cdef double* cost_up
    cdef double* cost_down
    cdef double loss, estimate, drift
    cdef bint factor_is_current
    cdef double evaluated_loss
    cdef double* gradient
    cdef double* descent
    cdef double* direction
    cdef double* share
    cdef double* damped
    cdef char* held
    cdef double* scratch

    cdef int prepare(self, bint kinked, bint tight) except -1 nogil
    cdef int begin(self, bint is_flat) except -1 nogil
    cdef void ridge_changed(self) noexcept nogil
    cdef double penalty(self, const double* coef) noexcept nogil
    cdef double find_descent(self) noexcept nogil
    cdef double estimate_decrement(self) except? -1 nogil
    cdef int remeasure(self) except -1 nogil
    cdef double find_direction(self, double forcing, intp max_steps) except? -1 nogil
    cdef bint take_step(self, double decrement) except -1 nogil
    cdef bint step_without_rows(self) noexcept nogil
    cdef void _precondition(self, const double* residual, double* out) noexcept nogil
    cdef void _remove_shift(self, double* change) noexcept nogil
    cdef double _evaluate(self) except? -1 nogil
    cdef double _extend(self, const double* start, double decrement) except? -1 nogil
    cdef double _drift_of(self, double squared_step) noexcept nogil
    cdef double _move(self, const double* start, double length) noexcept nogil

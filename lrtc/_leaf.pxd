cimport cython

from lrtc._solver.design cimport Design
from lrtc._solver.evidence cimport Evidence
from lrtc._solver.newton cimport Newton
from lrtc._solver.node_model cimport Equation, NodeModel
from lrtc._solver.objective cimport Objective
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Settings:
    cdef readonly bint constant, pooled, adaptive, is_tight, is_single
    cdef readonly double ridge, intercept_ridge, lasso, smoothing, tol
    cdef readonly intp max_iter, n_updates
    cdef object sign_array
    cdef const double* signs


@cython.final
cdef class Solver(Workspace):
    cdef readonly Design design
    cdef Settings settings
    cdef NodeModel parent
    cdef Objective objective
    cdef Newton newton
    cdef Evidence evidence
    cdef Equation above, start
    cdef bint is_constant, has_begun, converged
    cdef double* history
    cdef intp n_history

    cdef int _begin(self) except -1 nogil
    cdef int _hold_columns(self) except -1 nogil
    cdef void _load(self, const Equation* equation, double* coef) noexcept nogil
    cdef void _load_constant(self, double* coef) noexcept nogil
    cdef double _smoothed(self, intp label) noexcept nogil
    cdef void _set_penalty(self) noexcept nogil
    cdef double try_step(self) except? -1 nogil
    cdef void _record(self, double gradient_norm) noexcept nogil
    cdef int _iterate(self) except -1 nogil
    cdef bint _step(self, double decrement) except -1 nogil
    cdef double _tol(self) noexcept nogil
    cdef double _aim(self, double estimate) except? -1 nogil
    cdef bint _is_near(self, double decrement) noexcept nogil
    cdef int _weigh_evidence(self) except -1 nogil
    cdef NodeModel _export(self)

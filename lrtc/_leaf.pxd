cimport cython

from lrtc._solver.design cimport Design
from lrtc._solver.evidence cimport Evidence
from lrtc._solver.newton cimport Newton
from lrtc._solver.node_model cimport NodeModel
from lrtc._solver.objective cimport Objective
from lrtc._solver.selection cimport Selection
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Settings:
    cdef readonly bint constant, pooled, adaptive, is_tight
    cdef readonly double ridge, intercept_ridge, lasso, smoothing, tol
    cdef readonly intp max_iter, n_updates
    cdef readonly object signs, least_scores


@cython.final
cdef class Solver(Workspace):
    cdef readonly Design design
    cdef Settings settings
    cdef NodeModel parent
    cdef Objective objective
    cdef Newton newton
    cdef Evidence evidence
    cdef Selection selection
    cdef object present
    cdef intp n_present, reference
    cdef bint is_constant, starts_flat, has_begun, converged
    cdef double* history
    cdef const double* least_scores
    cdef intp n_history, n_skipped

    cdef int _count_classes(self) except -1
    cdef int _choose_outputs(self) except -1
    cdef int _load(self, NodeModel model, double* coef) except -1
    cdef int _load_constant(self, double* coef) except -1
    cdef double _smoothed(self, intp label) except -1
    cdef int _set_penalty(self) except -1
    cdef int _begin(self) except -1 nogil
    cdef void _record(self, double gradient_norm) noexcept nogil
    cdef int _iterate(self) except -1 nogil
    cdef double _survey(self) except? -1 nogil
    cdef double _tol(self) noexcept nogil
    cdef double _aim(self, double estimate) except? -1 nogil
    cdef bint _is_near(self, double decrement) noexcept nogil
    cdef void _weigh_evidence(self, intp n_before) noexcept nogil
    cdef NodeModel _export(self)
    cdef object _ridges(self)
    cdef int _resume(self, NodeModel start) except -1

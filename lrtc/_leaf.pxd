cimport cython

from lrtc._joint.newton cimport Newton
from lrtc._joint.priors cimport Priors, Unknowns
from lrtc._nodes.design cimport Design
from lrtc._nodes.hessian cimport BlockHessian
from lrtc._nodes.loss cimport NodeLoss
from lrtc._nodes.model cimport Equation, NodeModel
from lrtc._simd.table cimport intp


@cython.final
cdef class NodeSettings:
    cdef bint constant, pooled, adaptive, is_tight, is_single
    cdef double ridge, intercept_ridge, lasso, smoothing, tol
    cdef intp max_iter
    cdef object sign_array
    cdef const double* signs


@cython.final
cdef class NodeSolver(Newton):
    cdef Design design
    cdef NodeSettings settings
    cdef NodeModel parent
    cdef NodeLoss likelihood
    cdef BlockHessian hessian
    cdef Priors priors
    cdef Unknowns unknowns
    cdef Equation above, start
    cdef bint is_constant, has_begun, needs_factor
    cdef double noise, dof, drift
    cdef double* factored  # each coefficient's precision plus its damping
    cdef double* freedom  # each coefficient's share of a degree of freedom
    cdef double* shares  # of a common shift of all classes' coefficients; NULL if there is none

    cdef double try_step(self) except? -1 nogil
    cdef int _begin(self) except -1 nogil
    cdef void _load(self, const Equation* equation, double* coef) noexcept nogil
    cdef void _load_constant(self, double* coef) noexcept nogil
    cdef double _smoothed(self, intp label) noexcept nogil
    cdef void _set_penalty(self) noexcept nogil
    cdef void _note_new_ridges(self) noexcept nogil
    cdef void _remove_shift(self, double* change) noexcept nogil
    cdef int _iterate(self) except -1 nogil
    cdef int _measure_hessian(self, bint is_flat) except -1 nogil
    cdef double _tol(self) noexcept nogil
    cdef double _step(self) except? -1 nogil
    cdef void _count_freedom(self) noexcept nogil
    cdef void _update_noise(self) noexcept nogil
    cdef int _list_unknowns(self) except -1 nogil
    cdef void _learn_ridges(self, bint is_start) noexcept nogil
    cdef NodeModel _export(self)

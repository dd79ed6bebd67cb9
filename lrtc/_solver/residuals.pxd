cimport cython

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.design cimport Design
from lrtc._solver.objective cimport Objective


@cython.final
cdef class Residuals(Workspace):
    cdef readonly Design design
    cdef intp n_outputs
    cdef Objective _objective
    cdef const double* _coef
    cdef double _over_noise
    cdef double* _scratch

    @staticmethod
    cdef Residuals of(object owner, Objective objective, const double* coef, double dispersion)
    cdef void read(self, intp tile, intp output, double* r, double* h, intp step) noexcept nogil
    cdef void add_uncertainties(self, double* by_output) noexcept nogil
    cdef double effect(self, intp output, intp column) noexcept nogil

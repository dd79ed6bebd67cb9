cimport cython

from lrtc._solver.design cimport Design
from lrtc._solver.newton cimport Newton
from lrtc._solver.objective cimport Objective
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Evidence(Workspace):
    cdef Newton newton
    cdef Objective objective
    cdef Design design
    cdef double* gamma
    cdef double* event_sums  # of each column over the second class, once they are needed
    cdef double dispersion, prior_dispersion, dof

    cdef int prepare(self, double dispersion) except -1 nogil
    cdef void tighten_start(self) noexcept nogil
    cdef void count_freedom(self) noexcept nogil
    cdef void update_dispersion(self) noexcept nogil
    cdef int update_ridge(self, double first_ridge, bint holds_flags) except -1 nogil
    cdef void scale_lasso(self, double lasso) noexcept nogil
    cdef double _holding_ridge(self, intp j) except? -1 nogil
    cdef double _square(self, intp j) noexcept nogil
    cdef double _pooled_variance(self, intp first, intp last, double strength,
                                 double guess) noexcept nogil
    cdef double _excess_variance(self, intp first, intp last, double guess) noexcept nogil

cimport cython
from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Parts(Workspace):
    cdef intp n_terms, n_slopes, n_outputs
    cdef const int32_t* order
    cdef const int32_t* first
    cdef const int32_t* level
    cdef const double* fill
    cdef const double* special
    cdef const double* coef
    cdef const double* centre
    cdef const double* low
    cdef const double* high

    cdef double part(self, intp equation, intp feature, double x, intp output) noexcept nogil

    cdef inline bint reads(self, intp feature) noexcept nogil:
        return self.first[feature] < self.first[feature + 1]

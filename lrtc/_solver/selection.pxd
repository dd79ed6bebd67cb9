cimport cython
from libc.stdint cimport int32_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.curvature cimport Curvature
from lrtc._solver.newton cimport Newton


@cython.final
cdef class Selection(Workspace):
    cdef Newton newton
    cdef Curvature curvature
    cdef char* is_weak
    cdef int32_t* linked
    cdef double* demand  # by coefficient, the multiple of the least score that it must reach
    cdef double* change
    cdef double* covariance

    cdef int prepare(self, double full_score) except -1 nogil
    cdef void find_weak(self, const double* gamma, double least) noexcept nogil
    cdef void _eliminate(self, intp block, intp n, double least) noexcept nogil
    cdef void settle(self) noexcept nogil

cimport cython
from libc.stdint cimport int32_t

from lrtc._native.sweep cimport Sweep
from lrtc._simd.table cimport intp
from lrtc._solver.admission cimport Admission
from lrtc._solver.curvature cimport Curvature


@cython.final
cdef class Joint(Curvature):
    cdef Admission admission
    cdef int32_t* first  # of each output's coefficients in the block
    cdef Sweep sweep

    cdef void _add_tile(self, intp t, double* block, double* scratch) noexcept nogil
    cdef void _weigh(self, intp t, intp k, double* factor, char* out) noexcept nogil

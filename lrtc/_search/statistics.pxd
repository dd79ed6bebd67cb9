from lrtc._simd.table cimport Tally, intp
from lrtc._native.workspace cimport Workspace


cdef class Statistic(Workspace):
    cdef Tally tally
    cdef intp stride
    cdef double* total
    cdef double base, gain_unit, spacing
    cdef readonly double chance_gain
    cdef bint is_exact

    cdef int _add_up(self, intp n_rows) except -1
    cdef double level_vector(self, const double* sums, double* out) noexcept nogil

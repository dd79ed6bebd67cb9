from lrtc._native.runtime cimport Workspace
from lrtc._simd.table cimport Tally, intp


cdef class Split:
    cdef public intp feature, n_branches, fallback, n_levels
    cdef public double threshold, gain, n_cuts
    cdef public object level_branch


cdef class Statistic(Workspace):
    cdef Tally tally
    cdef intp stride
    cdef double* total
    cdef double base, gain_unit, spacing
    cdef readonly double chance_gain
    cdef bint is_exact

    cdef int _add_up(self, intp n_rows) except -1
    cdef double level_vector(self, const double* sums, double* out) noexcept nogil

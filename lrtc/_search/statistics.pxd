cimport cython
from libc.stdint cimport int32_t

from lrtc._native.workspace cimport Workspace
from lrtc._nodes.residuals cimport Residuals
from lrtc._simd.table cimport Tally, intp


cdef class Statistic(Workspace):
    cdef Tally tally
    cdef intp stride
    cdef double* total
    cdef double base, gain_unit, spacing
    cdef readonly double chance_gain
    cdef bint is_exact

    cdef int _add_up(self, intp n_rows) except -1
    cdef double level_vector(self, const double* sums, double* out) noexcept nogil


@cython.final
cdef class ScoreTest(Statistic):
    cdef Residuals residuals
    cdef intp n_terms
    cdef int32_t* outputs
    cdef int32_t* terms  # by output
    cdef const double* centre
    cdef const double* spread

    cdef intp _count_terms(self, intp end) noexcept
    cdef int _list_one_output(self) except -1
    cdef int _choose(self) except -1
    cdef int _list_outputs(self) except -1
    cdef void _list_tile(self, intp t) noexcept nogil
    cdef void _list_terms(self, intp t, double* out, intp step) noexcept nogil

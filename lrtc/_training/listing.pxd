cimport cython
from libc.stdint cimport int32_t, int64_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


cdef struct Source:  # a flag, or all levels of one feature
    intp feature, first_term
    bint is_flag
    double value  # that a flag indicates; or the commonest level, which is not listed


@cython.final
cdef class Listing(Workspace):
    cdef int64_t* start  # by row
    cdef int32_t* term
    cdef int32_t* implied  # by term
    cdef char* is_reference
    cdef Source* sources
    cdef intp n_sources, n_rows, width
    cdef const double* cells

    cdef void _choose_implied(self, Source* source, intp n_levels, double* count) noexcept nogil
    cdef inline intp _list_row(self, intp row, int32_t* out) noexcept nogil

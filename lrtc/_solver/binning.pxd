cimport cython
from libc.stdint cimport int32_t, uint16_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.rows cimport Rows


cdef struct Intervals:  # of one feature; none is empty
    intp n_bins
    uint16_t* of_row  # `n_bins` for a missing value
    double* weight
    double* low
    double* high


@cython.final
cdef class Binning(Workspace):
    cdef Rows rows
    cdef const int32_t* feature
    cdef const double* sample
    cdef const double* sample_weights
    cdef intp n_sampled
    cdef Intervals* intervals

    cdef void _cut(self, intp place, double* edge) noexcept nogil
    cdef void _place_rows(self, intp feature, Intervals* own, const double* edge,
                          intp top) noexcept nogil

cimport cython

from lrtc._simd.table cimport intp
from lrtc._solver.node_model cimport NodeModel
from lrtc._solver.rows cimport Rows


@cython.final
cdef class Residuals(Rows):
    cdef NodeModel model
    cdef double* values  # by row: r for each output, then h for each
    cdef double* uncertainty  # each output's sum of h
    cdef double over_noise
    cdef readonly double total_loss

    cdef void _list_tile(self, intp t, double* sums, double* scratch) noexcept nogil

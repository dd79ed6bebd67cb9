cimport cython

from lrtc._nodes.model cimport NodeModel
from lrtc._nodes.rows cimport Rows
from lrtc._simd.table cimport intp


@cython.final
cdef class Residuals(Rows):
    cdef NodeModel model
    cdef const double* score  # by row, then output
    cdef double* values  # by row: r for each output, then h for each
    cdef double* uncertainty  # each output's sum of h
    cdef double over_noise

    cdef void _list_tile(self, intp t, double* sums, double* scratch) noexcept nogil

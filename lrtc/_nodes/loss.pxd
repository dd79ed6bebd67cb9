cimport cython

from lrtc._native.sweep cimport Sweep
from lrtc._native.workspace cimport Workspace
from lrtc._nodes.design cimport Design
from lrtc._simd.table cimport Loss, Tile, intp


@cython.final
cdef class NodeLoss(Workspace):
    cdef Design design
    cdef Loss loss
    cdef intp n_outputs, size
    cdef double* fitted
    cdef double* raw_coef
    cdef intp n_raw
    cdef Sweep sweep

    cdef int prepare(self) except -1 nogil
    cdef double evaluate(self, const double* coef, double* gradient) except? -1 nogil
    cdef void _evaluate_tile(self, intp t, double* sums, double* scratch) noexcept nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil
    cdef void _multiply_tile(self, intp t, double* sums, double* scratch) noexcept nogil

    cdef inline Tile tile(self, intp t) noexcept nogil:
        return self.design.tile(t, self.fitted + t * self.design.stride * self.n_outputs)

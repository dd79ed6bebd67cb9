cimport cython

from lrtc._solver.design cimport Design
from lrtc._simd.table cimport Loss, Tile, intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Objective(Workspace):
    cdef Design design
    cdef Loss loss
    cdef intp n_outputs, size
    cdef double* classes
    cdef double* fitted
    cdef double* scratch
    cdef double* raw_coef
    cdef double* raw_sums

    cdef int prepare(self, Design design, Loss loss, double* classes, intp n_outputs) except -1
    cdef Tile tile(self, intp index) noexcept nogil
    cdef double evaluate(self, const double* coef, double* gradient) except? -1 nogil
    cdef void _add_offsets(self, intp t, Tile* tile) noexcept nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil

    cdef inline intp output(self, intp k) noexcept nogil:
        """Which of the whole model's outputs this one's k-th is."""
        return <intp>self.classes[k] if self.design.targets.n_outputs > 1 else 0

cimport cython
from libc.stdint cimport int32_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.measures cimport Measures


@cython.final
cdef class Admission(Workspace):
    cdef Measures measures
    cdef const int32_t* partners
    cdef double dispersion
    cdef intp fewest
    cdef bint has_refused
    cdef intp n_terms  # that some output may change
    cdef int32_t* terms
    # By term of the table, then output.
    cdef double* score  # negative if the coefficient is not admitted
    cdef double* fixed_ridge  # of one of many levels, and else 0

    cdef int decide(self, double ridge, double dispersion) except -1 nogil
    cdef void _score(self, intp first, intp end, double ridge) noexcept nogil
    cdef void _shrink_levels(self, intp first, intp end, intp n_levels,
                             double ridge) noexcept nogil
    cdef int _keep_best(self) except -1 nogil
    cdef void _add_partners(self, double least) noexcept nogil
    cdef double _least_of_best(self, intp size, intp n_best, double least,
                               double* best) noexcept nogil

    cdef inline intp place(self, intp output, intp term) noexcept nogil:
        return term * self.measures.n_outputs + output

    cdef inline bint admits(self, intp output, intp term) noexcept nogil:
        return self.score[self.place(output, term)] >= 0

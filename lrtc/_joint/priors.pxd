cimport cython

from lrtc._joint.likelihood cimport Likelihood
from lrtc._joint.matrix cimport FIXED
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


@cython.final
cdef class Priors(Workspace):
    cdef double[FIXED] variance  # by role
    cdef double[FIXED] start  # what those are drawn toward
    cdef readonly double unit, total_weight
    cdef public double dispersion, least_price, design_effect
    cdef double loss  # of the whole model
    cdef intp n_used, n_groups
    cdef double* sums

    cdef void update_dispersion(self) noexcept nogil
    cdef bint give_slabs(self, Likelihood likelihood) noexcept nogil
    cdef void learn(self, Likelihood likelihood) noexcept nogil
    cdef void learn_of_many(self, Likelihood likelihood) noexcept nogil

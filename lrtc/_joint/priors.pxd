cimport cython

from lrtc._joint.matrix cimport FIXED, Coefficient, Term
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


cdef struct Unknowns:  # the coefficients that are being fitted
    intp n
    Coefficient** coefficient
    const Term* term
    bint has_dispersion


@cython.final
cdef class Priors(Workspace):
    cdef double[FIXED] variance  # by role
    cdef double[FIXED] start  # what those are drawn toward
    cdef readonly double unit, total_weight
    cdef public double dispersion, least_price, price_factor
    cdef double loss  # of the whole model
    cdef intp n_groups
    cdef readonly intp n_used  # coefficients in the whole model
    cdef double* shared  # by group of many terms: their variance
    cdef double* sums

    cdef void update_dispersion(self) noexcept nogil
    cdef bint give_slabs(self, Unknowns unknowns) noexcept nogil
    cdef void learn(self, Unknowns unknowns) noexcept nogil
    cdef void learn_of_many(self, Unknowns unknowns) noexcept nogil

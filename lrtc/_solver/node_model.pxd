cimport cython

from lrtc._solver.design cimport Design
from lrtc._simd.table cimport intp


@cython.final
cdef class NodeModel:
    cdef readonly object intercept, coef, centre, scale, low, high, present, offset, ridge
    cdef readonly NodeModel curved
    cdef readonly list history
    cdef readonly double loss, dof, dispersion
    cdef readonly bint converged

    cdef NodeModel _copy(self)
    cdef int start_from(self, Design design, NodeModel parent) except -1
    cdef double score_at(self, intp output, const double* centre) except? -1
    cdef int add_to(self, Design design, intp output, double sign, double* coef) except -1
    cdef int set_from(self, Design design, intp output, double share, const double* coef) except -1

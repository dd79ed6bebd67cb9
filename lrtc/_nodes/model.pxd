cimport cython

from lrtc._nodes.design cimport Design
from lrtc._nodes.measures cimport Measures
from lrtc._simd.table cimport intp


cdef struct Equation:  # a model's arrays, for code without the GIL; all NULL for no model
    intp n_terms
    const double* intercept
    const double* coef
    const double* centre
    const double* present
    double dispersion


@cython.final
cdef class NodeModel:
    cdef readonly object intercept, coef, centre, scale, spread, low, high, present
    cdef readonly list history
    cdef readonly double loss, dof, dispersion
    cdef readonly bint converged

    cdef NodeModel _copy(self)
    cdef int start_from(self, Measures measures, NodeModel parent) except -1
    cdef int set_from(self, Design design, intp output, double share, const double* coef) except -1


cdef Equation equation_of(NodeModel model) except *
cdef object copy_of(const double* values, intp n)


cdef inline double score_at(const Equation* own, intp output, const double* centre) noexcept nogil:
    cdef const double* coef = own.coef + output * own.n_terms
    cdef double score = own.intercept[output]
    cdef intp j
    for j in range(own.n_terms):
        score += coef[j] * (centre[j] - own.centre[j])
    return score


cdef inline void add_to(const Equation* own, Design design, intp output, double sign,
                        double* coef) noexcept nogil:
    """Add one output's equation to coefficients of the design's columns."""
    cdef intp j
    coef[0] += sign * score_at(own, output, design.centre)
    for j in range(1, design.n_columns):
        coef[j] += sign * own.coef[output * own.n_terms + design.term[j]] / design.factor[j]

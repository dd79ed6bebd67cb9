# What other compiled modules use to route and score rows. scorer.pyx describes the classes.

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t

from lrtc._native.runtime cimport Cells, Workspace, fill
from lrtc._simd.packed cimport Packed
from lrtc._simd.table cimport intp


cdef inline int32_t branch_of(double x, double threshold, const int32_t* level_branch,
                              int32_t fallback) noexcept nogil:
    """Return the branch of a split that the value x takes.

    A split on levels looks x up in `level_branch`. If that is NULL, the branch is 1 above the
    threshold, and else 0. A missing number or unseen level takes `fallback`, which is -1 if the row
    stops at the node.
    """
    if level_branch:
        return level_branch[<intp>x] if x >= 0 else fallback
    return fallback if x != x else x > threshold


@cython.final
cdef class Codes(Workspace):
    cdef intp count, first_term
    cdef const double* value
    cdef int32_t* start  # by feature, into `value`

    cdef inline bint any_of(self, intp feature) noexcept nogil:
        return self.count and self.start[feature] < self.start[feature + 1]

    cdef inline intp count_of(self, intp feature) noexcept nogil:
        return self.start[feature + 1] - self.start[feature] if self.count else 0

    cdef inline intp term_of(self, intp feature, double x) noexcept nogil:
        """Return the term that indicates x as a special value of the feature, or -1."""
        cdef intp i
        if self.count:
            for i in range(self.start[feature], self.start[feature + 1]):
                if self.value[i] == x:
                    return self.first_term + i
        return -1

    cdef inline double ordinary(self, intp feature, double x) noexcept nogil:
        """Return x, or NaN for a special value, which a slope treats as missing."""
        return x if self.term_of(feature, x) < 0 else NAN


cdef enum:
    BLOCK_ROWS = 128


@cython.final
cdef class Layout(Workspace):
    cdef intp n_terms, n_slopes, n_missing, n_categorical, n_features
    cdef bint has_ramps  # whether any feature has several slopes
    cdef Codes codes
    cdef const int32_t* feature
    cdef const double* fill
    cdef int32_t* first_level  # each categorical feature's first term, and then `n_terms`
    cdef int32_t* first_slope  # by feature; -1 if it has none
    cdef int32_t* missing_term  # by feature; -1 if it has none


@cython.final
cdef class Scorer(Workspace):
    cdef Layout layout
    cdef readonly intp n_outputs
    cdef intp n_equations
    cdef const double* intercept
    cdef const double* coef
    cdef const double* centre
    cdef const double* low
    cdef const double* high
    cdef Packed packed  # for dense rows
    cdef double* at_zero  # for sparse rows

    cdef int prepare_for(self, Cells cells) except -1
    cdef int _pack(self, intp n_features) except -1
    cdef bint _uses(self, intp first, intp end) noexcept
    cdef int32_t* _choose_inputs(self, intp n_features) except NULL
    cdef int _list_codes(self, const int32_t* term, intp n) except -1
    cdef int32_t* _choose_categorical(self) except NULL
    cdef void _pack_input(self, intp equation, intp term, intp place, double* own) noexcept
    cdef void _pack_levels(self, intp equation, intp column, double* vectors) noexcept
    cdef int _score_zeros(self) except -1
    cdef intp scratch_size(self) noexcept nogil
    cdef double work_per_row(self, Cells cells) noexcept nogil
    cdef void score(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                    double* scratch, double* out, bint were_found_finite=*) noexcept nogil
    cdef void _score_by_first(self, Cells cells, const int32_t* rows, intp n, double* scratch,
                              double* out) noexcept nogil
    cdef void _score_sparse(self, Cells cells, intp row, intp equation, double* out) noexcept nogil
    cdef void by_feature(self, Cells cells, intp row, intp equation, double* scratch,
                         double* out) noexcept nogil

    cdef inline double deviation(self, intp equation, intp slope, double x) noexcept nogil:
        """Return a slope's filled and clipped value minus its centre, or 0 if it has no value."""
        cdef intp bound = equation * self.layout.n_slopes + slope
        x = self.layout.codes.ordinary(self.layout.feature[slope], x)
        x = self.layout.fill[slope] if x != x else x
        if x != x:
            return 0
        x = min(max(x, self.low[bound]), self.high[bound])
        return x - self.centre[equation * self.layout.n_terms + slope]

    cdef inline double flag(self, intp equation, intp term, double x) noexcept nogil:
        """Return the indicator of a missing number or special value, minus its centre."""
        cdef double centre = self.centre[equation * self.layout.n_terms + term]
        if term < self.layout.n_slopes + self.layout.n_missing:
            return (x != x) - centre
        return (x == self.layout.codes.value[term - self.layout.codes.first_term]) - centre

    cdef inline void add_special(self, intp equation, intp feature, double x, double sign,
                                 double* out) noexcept nogil:
        """If x is a special value, add `sign` times its coefficients to `out[output]`."""
        cdef intp term = self.layout.codes.term_of(feature, x)
        if term >= 0:
            self.add_term(equation, term, sign, out)

    cdef inline void add_term(self, intp equation, intp term, double value,
                              double* out) noexcept nogil:
        """Add `value` times a term's coefficients to `out[output]`."""
        cdef intp k, n_terms = self.layout.n_terms
        for k in range(self.n_outputs):
            out[k] += value * self.coef[(equation * self.n_outputs + k) * n_terms + term]


cdef void to_probabilities(const double* scores, intp n, intp n_outputs, double* scratch,
                           double* out) noexcept nogil

cdef Scorer scorer_of(equations, intercept)

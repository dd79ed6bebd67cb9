cimport cython
from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells
from lrtc._model.codes cimport Codes
from lrtc._simd.table cimport CENTRES, COEFS, HIGHS, LOWS, intp
from lrtc._native.workspace cimport Workspace


cdef enum:
    BLOCK_ROWS = 128


@cython.final
cdef class Layout(Workspace):
    cdef intp n_terms, n_slopes, n_missing, n_categorical, n_features, padded
    cdef bint reads_in_order
    cdef Codes codes
    cdef const int32_t* feature
    cdef const double* fill
    cdef int32_t* first_level
    cdef int32_t* first_slope
    cdef int32_t* missing_term


@cython.final
cdef class Scorer(Workspace):
    cdef Layout layout
    cdef readonly intp n_outputs
    cdef intp n_equations
    cdef const double* coef
    cdef const double* centre
    cdef double* packed
    cdef double* base
    cdef double* mean_effect
    cdef double* at_zero

    cdef int _pack(self, const double* low, const double* high) except -1
    cdef int _fold_indicators(self, const double* intercept) except -1
    cdef int prepare_for(self, Cells cells) except -1
    cdef intp scratch_size(self) noexcept nogil
    cdef void score(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                    double* scratch, double* out) noexcept nogil
    cdef void _add_slopes(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                          double* scratch, double* out) noexcept nogil
    cdef void _add_indicators(self, const double* x, intp equation, double* out) noexcept nogil
    cdef void _score_sparse(self, Cells cells, intp row, intp equation, double* out) noexcept nogil
    cdef void add_by_feature(self, const double* x, intp equation, double* out) noexcept nogil

    cdef inline double deviation(self, intp equation, intp slope, double x) noexcept nogil:
        """A slope's value minus its centre."""
        cdef intp padded = self.layout.padded
        cdef const double* own = self.packed + equation * (COEFS + self.n_outputs) * padded + slope
        x = self.layout.codes.ordinary(self.layout.feature[slope], x)
        x = self.layout.fill[slope] if x != x else x
        if x != x:
            return 0
        return min(max(x, own[LOWS * padded]), own[HIGHS * padded]) - own[CENTRES * padded]

    cdef inline bint flag(self, intp term, double x) noexcept nogil:
        """The value of an indicator of a missing number or of a special value."""
        if term < self.layout.n_slopes + self.layout.n_missing:
            return x != x
        return x == self.layout.codes.value[term - self.layout.codes.first_term]

    cdef inline void add_special(self, intp equation, intp feature, double x, double sign,
                                 double* out) noexcept nogil:
        cdef intp term = self.layout.codes.term_of(feature, x)
        if term >= 0:
            self.add_term(equation, term, sign, out)

    cdef inline void add_term(self, intp equation, intp term, double value,
                              double* out) noexcept nogil:
        cdef intp k, n_terms = self.layout.n_terms
        for k in range(self.n_outputs):
            out[k] += value * self.coef[(equation * self.n_outputs + k) * n_terms + term]


cdef void to_probabilities(const double* scores, intp n, intp n_outputs, double* scratch,
                           double* out) noexcept nogil

"""The part of an equation's score that one value of one feature gives."""

cimport cython

from lrtc._native.cells cimport doubles_of, ints_of

import numpy as np

from lrtc._model.tree import SPECIAL


cdef enum:
    SLOPE = -2
    MISSING = -1


@cython.final
cdef class Parts(Workspace):
    """Sums a feature's terms, as `Equations` defines them, but for a constant.

    So only the difference between the parts of two values has a meaning.
    """

    def __init__(self, equations, intp n_features):
        terms = equations.terms
        order = np.argsort(terms.feature, kind="stable").astype(np.int32)
        first = terms.feature[order].searchsorted(np.arange(n_features + 1)).astype(np.int32)
        special = np.full(len(terms), np.nan)
        special[terms.level == SPECIAL] = terms.special
        self.keep((equations, order, first, special))
        self.order, self.first, self.level = ints_of(order), ints_of(first), ints_of(terms.level)
        self.fill, self.special = doubles_of(terms.fill), doubles_of(special)
        self.coef, self.centre = doubles_of(equations.coef), doubles_of(equations.centre)
        self.low, self.high = doubles_of(equations.low), doubles_of(equations.high)
        self.n_terms, self.n_slopes = len(terms), terms.n_slopes
        self.n_outputs = equations.coef.shape[1]

    cdef double part(self, intp equation, intp feature, double x, intp output) noexcept nogil:
        cdef const double* coef = self.coef + (equation * self.n_outputs + output) * self.n_terms
        cdef const double* centre = self.centre + equation * self.n_terms
        cdef intp i, t, bound, start = self.first[feature], stop = self.first[feature + 1]
        cdef double value, total = 0
        cdef bint is_filled = x != x
        if start < stop and self.level[self.order[start]] == 0 and x >= 0:
            return coef[self.order[start] + <intp>x]
        # Backwards, so that the special values are met before the slopes.
        for i in reversed(range(start, stop)):
            t = self.order[i]
            if self.level[t] == SLOPE:
                value, bound = self.fill[t] if is_filled else x, equation * self.n_slopes + t
                if value == value:
                    value = min(max(value, self.low[bound]), self.high[bound])
                    total += coef[t] * (value - centre[t])
            elif self.level[t] >= 0:
                total += coef[t] * centre[t]
            elif x != x if self.level[t] == MISSING else x == self.special[t]:
                total += coef[t]
                is_filled = True
        return total

    def of(self, const int32_t[::1] equation, const int32_t[::1] feature, const double[::1] x):
        """Shape (len(x), n_outputs)."""
        result = np.empty((len(x), self.n_outputs))
        cdef double[:, ::1] out = result
        cdef intp i, k
        with nogil:
            for i in range(x.shape[0]):
                for k in range(self.n_outputs):
                    out[i, k] = self.part(equation[i], feature[i], x[i], k)
        return result

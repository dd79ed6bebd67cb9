"""Evaluates linear equations on rows, as `Equations` defines them."""

cimport cython
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from lrtc._native.cells cimport doubles_of, ints_of
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport CENTRES, COEFS, HIGHS, LOWS, Kernels, best_kernels, round_up

import numpy as np


cdef const Kernels* simd = best_kernels()

cdef enum:
    MISSING = -1


@cython.final
cdef class Layout(Workspace):
    """Where each feature's terms are."""

    def __init__(self, terms):
        cdef const int32_t* level = ints_of(terms.level)
        cdef intp j
        self.keep(terms)
        self.feature, self.fill = ints_of(terms.feature), doubles_of(terms.fill)
        self.n_terms, self.n_slopes = len(terms), terms.n_slopes
        self.padded = round_up(self.n_slopes, simd.width)
        self.first_level = self.ints(self.n_terms - self.n_slopes + 1)
        self.codes = Codes(terms)
        self.reads_in_order = not self.codes.count
        for j in range(self.n_terms):
            self.n_features = max(self.n_features, self.feature[j] + 1)
            if j < self.n_slopes:
                self.reads_in_order &= self.feature[j] == j
            elif level[j] < 0:
                self.n_missing += level[j] == MISSING
            elif level[j] == 0:
                self.first_level[self.n_categorical] = j
                self.n_categorical += 1
        self.first_level[self.n_categorical] = self.n_terms
        self.first_slope = self.ints(2 * self.n_features)
        self.missing_term = self.first_slope + self.n_features
        memset(self.first_slope, -1, 2 * self.n_features * sizeof(int32_t))
        for j in reversed(range(self.n_slopes + self.n_missing)):
            (self.first_slope if j < self.n_slopes else self.missing_term)[self.feature[j]] = j


@cython.final
cdef class Scorer(Workspace):
    """The arrays are those of `Equations`, or one equation's."""

    def __init__(self, Layout layout, intercept, coef, centre, low, high):
        self.layout = layout
        self.keep((coef, centre))
        self.n_equations = len(intercept) if intercept.ndim == 2 else 1
        self.n_outputs = intercept.shape[intercept.ndim - 1]
        self.coef, self.centre = doubles_of(coef), doubles_of(centre)
        self._pack(doubles_of(low), doubles_of(high))
        self._fold_indicators(doubles_of(intercept))

    cdef int _pack(self, const double* low, const double* high) except -1:
        cdef intp m, k, n = self.layout.n_slopes, padded = self.layout.padded
        cdef intp n_terms = self.layout.n_terms, size = n * sizeof(double)
        cdef double* own
        self.packed = self.zeros(self.n_equations * (COEFS + self.n_outputs) * padded)
        for m in range(self.n_equations):
            own = self.packed + m * (COEFS + self.n_outputs) * padded
            memcpy(own + LOWS * padded, low + m * n, size)
            memcpy(own + HIGHS * padded, high + m * n, size)
            memcpy(own + CENTRES * padded, self.centre + m * n_terms, size)
            for k in range(self.n_outputs):
                memcpy(own + (COEFS + k) * padded, self.coef + (m * self.n_outputs + k) * n_terms,
                       size)
        return 0

    cdef int _fold_indicators(self, const double* intercept) except -1:
        """Move the indicators' centres into `base`, so that a row reads only its own levels."""
        cdef intp m, j, c, k, n_out = self.n_outputs, n_columns = self.layout.n_categorical
        cdef const double* centre
        cdef double* effect
        self.base = self.doubles(self.n_equations * n_out)
        self.mean_effect = self.zeros(self.n_equations * n_columns * n_out)
        memcpy(self.base, intercept, self.n_equations * n_out * sizeof(double))
        for m in range(self.n_equations):
            centre = self.centre + m * self.layout.n_terms
            for j in range(self.layout.n_slopes, self.layout.first_level[0]):
                self.add_term(m, j, -centre[j], self.base + m * n_out)
            for c in range(n_columns):
                effect = self.mean_effect + (m * n_columns + c) * n_out
                for j in range(self.layout.first_level[c], self.layout.first_level[c + 1]):
                    self.add_term(m, j, centre[j], effect)
                for k in range(n_out):
                    self.base[m * n_out + k] -= effect[k]
        return 0

    cdef int prepare_for(self, Cells cells) except -1:
        """A sparse row is scored as the row of zeros plus what its entries change."""
        if self.at_zero or not cells.is_sparse:
            return 0
        cdef intp m, j, n_out = self.n_outputs
        cdef double* at_zero = self.doubles(self.n_equations * n_out)
        memcpy(at_zero, self.base, self.n_equations * n_out * sizeof(double))
        for m in range(self.n_equations):
            for j in range(self.layout.n_slopes):
                self.add_term(m, j, self.deviation(m, j, 0), at_zero + m * n_out)
            for j in range(self.layout.n_slopes, self.layout.first_level[0]):
                self.add_term(m, j, self.flag(j, 0), at_zero + m * n_out)
        self.at_zero = at_zero
        return 0

    cdef intp scratch_size(self) noexcept nogil:
        return self.layout.padded

    cdef void score(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                    double* scratch, double* out) noexcept nogil:
        """Score a block of ascending rows, each by its own equation. `scratch` starts at zero."""
        cdef intp i, k, n_out = self.n_outputs
        if cells.is_sparse:
            for i in range(n):
                self._score_sparse(cells, rows[i], equation[i], out + i * n_out)
            return
        for k in range(n_out):
            for i in range(n):
                out[i * n_out + k] = self.base[equation[i] * n_out + k]
        if self.layout.n_slopes:
            self._add_slopes(cells, rows, equation, n, scratch, out)
        if self.layout.n_terms > self.layout.n_slopes:
            for i in range(n):
                self._add_indicators(cells.data + rows[i] * cells.n_columns, equation[i],
                                     out + i * n_out)

    cdef void _add_slopes(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                          double* scratch, double* out) noexcept nogil:
        cdef intp i, j, width = cells.n_columns, padded = self.layout.padded
        cdef const double* x = cells.data + rows[0] * width
        cdef double value
        cdef bint has_codes = self.layout.codes.count
        # In place if the rows are consecutive, complete, and not so late that padding overruns.
        if (self.layout.reads_in_order and rows[n - 1] - rows[0] == n - 1
                and rows[n - 1] * width + padded <= cells.n_rows * width
                and simd.all_finite(x, n * width)):
            simd.score_slopes(out, x, width, self.packed, padded, equation, n, self.n_outputs)
            return
        for i in range(n):
            for j in range(0, min(width, 64), 8):
                cells.fetch(rows[min(i + 8, n - 1)], j)
            x = cells.data + rows[i] * width
            for j in range(self.layout.n_slopes):
                value = x[self.layout.feature[j]]
                if has_codes:
                    value = self.layout.codes.ordinary(self.layout.feature[j], value)
                if value != value:
                    value = self.layout.fill[j]
                    if value != value:
                        value = self.centre[equation[i] * self.layout.n_terms + j]
                scratch[j] = value
            simd.score_slopes(out + i * self.n_outputs, scratch, 0, self.packed, padded,
                              equation + i, 1, self.n_outputs)

    cdef void _add_indicators(self, const double* x, intp equation, double* out) noexcept nogil:
        cdef intp j, c, k, first, n_columns = self.layout.n_categorical
        cdef double code
        for j in range(self.layout.n_slopes, self.layout.first_level[0]):
            self.add_term(equation, j, self.flag(j, x[self.layout.feature[j]]), out)
        for c in range(n_columns):
            first = self.layout.first_level[c]
            code = x[self.layout.feature[first]]
            if code >= 0:
                self.add_term(equation, first + <intp>code, 1, out)
                continue
            for k in range(self.n_outputs):
                out[k] += self.mean_effect[(equation * n_columns + c) * self.n_outputs + k]

    cdef void _score_sparse(self, Cells cells, intp row, intp equation, double* out) noexcept nogil:
        cdef intp e, j, feature
        cdef double x
        memcpy(out, self.at_zero + equation * self.n_outputs, self.n_outputs * sizeof(double))
        for e in range(cells.indptr[row], cells.indptr[row + 1]):
            feature, x = cells.indices[e], cells.data[e]
            if feature >= self.layout.n_features:
                break
            j = self.layout.first_slope[feature]
            while 0 <= j < self.layout.n_slopes and self.layout.feature[j] == feature:
                self.add_term(equation, j,
                              self.deviation(equation, j, x) - self.deviation(equation, j, 0), out)
                j += 1
            if x != x and self.layout.missing_term[feature] >= 0:
                self.add_term(equation, self.layout.missing_term[feature], 1, out)
            self.add_special(equation, feature, x, 1, out)
            self.add_special(equation, feature, 0, -1, out)

    cdef void add_by_feature(self, const double* x, intp equation, double* out) noexcept nogil:
        """Add coef * (value - centre) of each term to out[feature, output]."""
        cdef const int32_t* feature = self.layout.feature
        cdef const double* centre = self.centre + equation * self.layout.n_terms
        cdef intp j, c, k, n_out = self.n_outputs, n_columns = self.layout.n_categorical
        for j in range(self.layout.n_slopes):
            self.add_term(equation, j, self.deviation(equation, j, x[feature[j]]),
                          out + feature[j] * n_out)
        for j in range(self.layout.n_slopes, self.layout.first_level[0]):
            self.add_term(equation, j, self.flag(j, x[feature[j]]) - centre[j],
                          out + feature[j] * n_out)
        for c in range(n_columns):
            j = self.layout.first_level[c]
            if x[feature[j]] >= 0:
                self.add_term(equation, j + <intp>x[feature[j]], 1, out + feature[j] * n_out)
                for k in range(n_out):
                    out[feature[j] * n_out + k] -= (
                        self.mean_effect[(equation * n_columns + c) * n_out + k]
                    )

    def score_rows(self, Cells cells, rows):
        """The first equation's scores of ascending rows, with shape (n_rows, n_outputs)."""
        cdef const int32_t* row = ints_of(rows)
        cdef intp first, n = len(rows)
        cdef Workspace space = Workspace()
        cdef double* scratch = space.zeros(self.scratch_size())
        cdef const int32_t* equation = <int32_t*>space.zeros(BLOCK_ROWS)
        result = np.empty((n, self.n_outputs))
        cdef double* out = <double*>doubles_of(result)
        self.prepare_for(cells)
        with nogil:
            for first from 0 <= first < n by BLOCK_ROWS:
                self.score(cells, row + first, equation, min(BLOCK_ROWS, n - first), scratch,
                           out + first * self.n_outputs)
                note_work(BLOCK_ROWS * (16.0 + self.layout.n_slopes * self.n_outputs))
        return result


cdef void to_probabilities(const double* scores, intp n, intp n_outputs, double* scratch,
                           double* out) noexcept nogil:
    """A sigmoid or softmax per row. `scratch` holds n * n_outputs values, padded to 8."""
    cdef intp i, k, size = n * n_outputs
    cdef double top, total
    if n_outputs == 1:
        for i in range(n):
            scratch[i] = -fabs(scores[i])
    else:
        for i from 0 <= i < size by n_outputs:
            top = scores[i]
            for k in range(i + 1, i + n_outputs):
                top = max(top, scores[k])
            for k in range(i, i + n_outputs):
                scratch[k] = scores[k] - top if scores[k] < top else 0
    fill(scratch + size, round_up(size, simd.width) - size, 0)
    simd.exponentiate(scratch, round_up(size, simd.width))
    if n_outputs == 1:
        for i in range(n):
            total = 1 / (1 + scratch[i])
            out[2 * i] = total * (scratch[i] if scores[i] > 0 else 1)
            out[2 * i + 1] = total * (1 if scores[i] > 0 else scratch[i])
        return
    for i from 0 <= i < size by n_outputs:
        total = 0
        for k in range(i, i + n_outputs):
            total += scratch[k]
        total = 1 / total
        for k in range(i, i + n_outputs):
            out[k] = scratch[k] * total

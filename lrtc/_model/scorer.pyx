"""Evaluates linear equations on rows, as `Equations` defines them."""

cimport cython
from libc.math cimport NAN, fabs
from libc.string cimport memcpy, memset

from lrtc._native.cells cimport doubles_of, ints_of
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport fill
from lrtc._simd.packed cimport CENTRES, COEFS, HIGHS, IF_CODE, IF_MISSING, LOWS, Rows
from lrtc._simd.table cimport Kernels, best_kernels, round_up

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
        self.first_level = self.ints(self.n_terms - self.n_slopes + 1)
        self.codes = Codes(terms)
        for j in range(self.n_terms):
            self.n_features = max(self.n_features, self.feature[j] + 1)
            self.has_ramps |= 0 < j < self.n_slopes and self.feature[j] == self.feature[j - 1]
            self.n_missing += level[j] == MISSING
            if level[j] == 0:
                self.first_level[self.n_categorical] = j
                self.n_categorical += 1
        self.first_level[self.n_categorical] = self.n_terms
        self.first_slope = self.ints(2 * self.n_features)
        self.missing_term = self.first_slope + self.n_features
        memset(self.first_slope, -1, 2 * self.n_features * sizeof(int32_t))
        for j in reversed(range(self.n_slopes + self.n_missing)):
            (self.first_slope if j < self.n_slopes else self.missing_term)[self.feature[j]] = j


cdef struct Scoring:
    void* scorer
    void* cells
    const int32_t* rows
    double* out


@cython.final
cdef class Scorer(Workspace):
    """The arrays are those of `Equations`, or one equation's."""

    def __init__(self, Layout layout, intercept, coef, centre, low, high):
        self.layout = layout
        self.keep((intercept, coef, centre, low, high))
        self.n_equations = len(intercept) if intercept.ndim == 2 else 1
        self.n_outputs = intercept.shape[intercept.ndim - 1]
        self.intercept, self.coef = doubles_of(intercept), doubles_of(coef)
        self.centre, self.low, self.high = doubles_of(centre), doubles_of(low), doubles_of(high)

    cdef int prepare_for(self, Cells cells) except -1:
        """Comes before any scoring. It keeps the GIL, so threads may share a scorer."""
        if cells.is_sparse:
            return 0 if self.at_zero else self._score_zeros()
        return 0 if self.packed.equations else self._pack(cells.n_columns)

    cdef int _pack(self, intp n_features) except -1:
        cdef Packed* packed = &self.packed
        cdef intp m, i, n_out = self.n_outputs
        cdef double* own
        packed.n_outputs, packed.stride = n_out, round_up(n_out, simd.width) if n_out > 1 else 1
        cdef const int32_t* term = self._choose_inputs(n_features)
        cdef const int32_t* column = self._choose_categorical()
        self._list_codes(term, packed.first_input[n_features])
        packed.equations = self.zeros(self.n_equations * packed.size)
        for m in range(self.n_equations):
            own = packed.equations + m * packed.size
            for i in range(packed.first_input[n_features]):
                self._pack_input(m, term[i], i, own)
            own += COEFS * packed.n_inputs
            memcpy(own + packed.n_inputs * packed.stride, self.intercept + m * n_out,
                   n_out * sizeof(double))
            for i in range(packed.n_categorical):
                self._pack_levels(m, column[i], own + packed.first_level[i] * packed.stride)
        return 0

    cdef bint _uses(self, intp first, intp end) noexcept:
        """Whether any of these terms has a coefficient."""
        cdef intp i, j
        for i in range(self.n_equations * self.n_outputs):
            for j in range(first, end):
                if self.coef[i * self.layout.n_terms + j] != 0:
                    return True
        return False

    cdef int32_t* _choose_inputs(self, intp n_features) except NULL:
        """Returns the term of each. They are in order of feature.

        Without ramps all are kept, so that a plane scores to the same bits alone as among others.
        """
        cdef Packed* packed = &self.packed
        cdef const int32_t* feature = self.layout.feature
        cdef intp j, n = 0, n_candidates = self.layout.first_level[0]
        cdef int32_t* used = self.ints(n_candidates)
        cdef int32_t* term = self.ints(n_candidates)
        cdef int32_t* first = <int32_t*>self.zeros(n_features // 2 + 1)
        for j in range(n_candidates):
            if not self.layout.has_ramps or self._uses(j, j + 1):
                used[n], n = j, n + 1
                first[feature[j]] += 1
        for j in range(n_features):
            first[j + 1] += first[j]
        packed.first_input, packed.n_inputs = first, round_up(n, simd.width)
        packed.feature = <int32_t*>self.zeros(packed.n_inputs // 2 + 1)
        for j in reversed(range(n)):
            first[feature[used[j]]] -= 1
            term[first[feature[used[j]]]] = used[j]
        packed.n_in_place = 0
        for j in range(n):
            packed.feature[j] = feature[term[j]]
            packed.n_in_place += packed.n_in_place == j == packed.feature[j]
        packed.n_in_place -= packed.n_in_place % simd.width
        return term

    cdef int _list_codes(self, const int32_t* term, intp n) except -1:
        """A slope heeds all its feature's special values, and an indicator only its own."""
        cdef Packed* packed = &self.packed
        cdef Codes codes = self.layout.codes
        cdef intp i, c, first, size = packed.n_inputs
        if not codes.count:
            return 0
        for i in range(n):
            packed.n_code_rows = max(packed.n_code_rows, codes.count_of(packed.feature[i]))
        packed.codes = self.doubles(packed.n_code_rows * size)
        fill(packed.codes, packed.n_code_rows * size, NAN)
        for i in range(n):
            if term[i] >= codes.first_term:
                packed.codes[i] = codes.value[term[i] - codes.first_term]
            elif term[i] < self.layout.n_slopes:
                first = codes.start[packed.feature[i]]
                for c in range(codes.count_of(packed.feature[i])):
                    packed.codes[c * size + i] = codes.value[first + c]
        return 0

    cdef int32_t* _choose_categorical(self) except NULL:
        """Returns the place of each among the layout's. The inputs must have been chosen."""
        cdef Packed* packed = &self.packed
        cdef const int32_t* first = self.layout.first_level
        cdef intp c, n = 0, most = self.layout.n_categorical, n_vectors = packed.n_inputs + 1
        cdef int32_t* column = self.ints(3 * most)
        packed.categorical, packed.first_level = column + most, column + 2 * most
        for c in range(most):
            if self._uses(first[c], first[c + 1]):
                column[n], packed.categorical[n] = c, self.layout.feature[first[c]]
                packed.first_level[n] = n_vectors + 1
                n, n_vectors = n + 1, n_vectors + 1 + first[c + 1] - first[c]
        packed.n_categorical = n
        packed.size = round_up(COEFS * packed.n_inputs + n_vectors * packed.stride, simd.width)
        return column

    cdef void _pack_input(self, intp equation, intp term, intp place, double* own) noexcept:
        """An indicator is a slope that is held to 0, but for the value that it indicates."""
        cdef intp n = self.packed.n_inputs, n_slopes = self.layout.n_slopes
        cdef double centre = self.centre[equation * self.layout.n_terms + term]
        self.add_term(equation, term, 1, own + COEFS * n + place * self.packed.stride)
        own += place
        own[CENTRES * n] = centre
        if term < n_slopes:
            own[LOWS * n] = self.low[equation * n_slopes + term]
            own[HIGHS * n] = self.high[equation * n_slopes + term]
            own[IF_MISSING * n] = own[IF_CODE * n] = self.deviation(equation, term, NAN)
        else:
            own[IF_MISSING * n], own[IF_CODE * n] = self.flag(equation, term, NAN), 1 - centre

    cdef void _pack_levels(self, intp equation, intp column, double* vectors) noexcept:
        """Each level's effect less the mean effect, so that a row reads only its own level."""
        cdef intp j, k, n_terms = self.layout.n_terms, first = self.layout.first_level[column]
        cdef intp n = self.layout.first_level[column + 1] - first
        cdef const double* centre = self.centre + equation * n_terms + first
        cdef const double* coef
        cdef double mean
        for k in range(self.n_outputs):
            coef, mean = self.coef + (equation * self.n_outputs + k) * n_terms + first, 0
            for j in range(n):
                mean += coef[j] * centre[j]
            for j in range(n):
                vectors[j * self.packed.stride + k] = coef[j] - mean

    cdef int _score_zeros(self) except -1:
        """A sparse row is scored as the row of zeros plus what its entries change."""
        cdef intp m, j, n_out = self.n_outputs
        cdef double* at_zero = self.doubles(self.n_equations * n_out)
        memcpy(at_zero, self.intercept, self.n_equations * n_out * sizeof(double))
        for m in range(self.n_equations):
            for j in range(self.layout.n_slopes):
                self.add_term(m, j, self.deviation(m, j, 0), at_zero + m * n_out)
            for j in range(self.layout.n_slopes, self.layout.first_level[0]):
                self.add_term(m, j, self.flag(m, j, 0), at_zero + m * n_out)
        self.at_zero = at_zero
        return 0

    cdef intp scratch_size(self) noexcept nogil:
        return round_up(self.layout.first_level[0], simd.width)

    cdef double work_per_row(self, Cells cells) noexcept nogil:
        if cells.is_sparse:
            return (20.0 + self.n_outputs) * (1 + cells.indptr[cells.n_rows] // (cells.n_rows + 1))
        return (6.0 + self.n_outputs) * (4 + self.packed.n_inputs + self.packed.n_categorical)

    cdef void score(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                    double* scratch, double* out, bint were_found_finite=False) noexcept nogil:
        """Score some rows, each by its own equation."""
        cdef Rows dense = Rows(cells.data, cells.n_columns, rows, n, were_found_finite)
        cdef intp i
        if not cells.is_sparse:
            simd.score_rows(out, &self.packed, &dense, equation, scratch)
            return
        for i in range(n):
            self._score_sparse(cells, rows[i], equation[i], out + i * self.n_outputs)

    cdef void _score_by_first(self, Cells cells, const int32_t* rows, intp n, double* scratch,
                              double* out) noexcept nogil:
        cdef Rows dense = Rows(cells.data, cells.n_columns, rows, n, False)
        cdef int32_t equation[BLOCK_ROWS]
        cdef intp first
        if self.layout.has_ramps and self.n_outputs == 1 and not cells.is_sparse:
            simd.score_ramps(out, &self.packed, &dense)
            return
        memset(equation, 0, sizeof(equation))
        for first from 0 <= first < n by BLOCK_ROWS:
            self.score(cells, rows + first, equation, min(BLOCK_ROWS, n - first), scratch,
                       out + first * self.n_outputs)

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

    cdef void by_feature(self, Cells cells, intp row, intp equation, double* scratch,
                         double* out) noexcept nogil:
        """out[feature, output] is the sum of coef * (value - centre), for a dense row."""
        simd.score_by_feature(out, &self.packed, cells.data + row * cells.n_columns,
                              cells.n_columns, equation, scratch)

    def score_rows(self, Cells cells, rows):
        """The first equation's scores of some rows, with shape (n_rows, n_outputs)."""
        cdef intp n = len(rows)
        result = np.empty((n, self.n_outputs))
        cdef Scoring job = Scoring(<void*>self, <void*>cells, ints_of(rows),
                                   <double*>doubles_of(result))
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        self.prepare_for(cells)
        plan(&sweep, space, n, n * self.work_per_row(cells), 0, self.scratch_size())
        with nogil:
            run(&sweep, score_block, &job)
        return result


cdef void score_block(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef Scoring* job = <Scoring*>context
    (<Scorer>job.scorer)._score_by_first(<Cells>job.cells, job.rows + first, end - first, scratch,
                                         job.out + first * (<Scorer>job.scorer).n_outputs)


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

"""What each row adds to the sums from which a cut is scored."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from lrtc._native.cells cimport ints_of
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport (
    ENTROPY, ERRORS, GINI, ONE_OUTPUT, SCORE_TEST, Entries, Kernels, Kind, Offsets, beats,
    best_kernels, offsets_of, round_up,
)
from lrtc._solver.design cimport Design
from lrtc._solver.residuals cimport Residuals
from lrtc._training.dataset cimport Targets


cdef const Kernels* simd = best_kernels()


cdef class Statistic(Workspace):
    """A cut gains `gain_unit * (score - base)`, and `chance_gain` per parameter by luck."""

    cdef int _add_up(self, intp n_rows) except -1:
        self.stride = self.tally.width + simd.width
        self.total = self.zeros(2 * self.stride)
        with nogil:
            simd.add_rows(&self.tally, self.total, NULL, n_rows)
            self.base = simd.score_cut(&self.tally, self.total + self.stride, self.total)
        return 0

    cdef double level_vector(self, const double* sums, double* out) noexcept nogil:
        """Copy the numerators of a level's mean response, and return their denominator."""
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp i
        cdef double size = self.tally.ridge
        fill(out, self.tally.width, 0)
        if self.tally.kind == ONE_OUTPUT:
            out[0] = sums[0]
            return size + sums[1]
        for i in range(self.tally.n_outputs):
            out[i] = sums[i]
            size += sums[at.h + i] if self.tally.kind == SCORE_TEST else sums[i]
        memcpy(out + at.h, sums + at.ra, (at.ha - at.ra) * sizeof(double))
        return size


@cython.final
cdef class Impurity(Statistic):
    """CART's criteria. The gain is the drop in weight times gini, entropy in bits ("log_loss"),
    error rate ("accuracy") or, for regression, variance.
    """

    def __init__(self, Targets targets, rows, str criterion="gini"):
        cdef const int32_t* row = ints_of(rows)
        cdef Kind kind = (
            ENTROPY if criterion == "log_loss" else ERRORS if criterion == "accuracy" else GINI
        )
        cdef intp i, n = len(rows)
        cdef double* count = self.doubles(n) if targets.weight and not targets.counts_rows else NULL
        cdef double* weight = count
        if targets.class_weight or targets.weight and targets.counts_rows:
            weight = self.doubles(n)
        with nogil:
            if weight:
                for i in range(n):
                    weight[i] = targets.count(row[i], NULL) * targets.cost(row[i])
                    if count:
                        count[i] = targets.count(row[i], NULL)
        self.tally.count, self.tally.weight = count, weight
        self.tally.n_outputs = targets.n_classes
        if targets.n_classes > 2 or kind != GINI:
            self._list_classes(targets, row, n, kind)
        else:
            self._list_values(targets, row, n)
        self.is_exact = True

    cdef int _list_classes(self, Targets targets, const int32_t* row, intp n,
                           Kind kind) except -1:
        cdef intp i, width = round_up(targets.n_classes, simd.width)
        cdef double* one_hot = self.zeros(targets.n_classes * width)
        cdef int32_t* label = self.ints(n)
        cdef double weight = 0
        for i in range(targets.n_classes):
            one_hot[i * width + i] = 1
        for i in range(n):
            label[i] = <int32_t>targets.value[row[i]]
        self.tally.kind, self.tally.width = kind, width
        self.tally.values, self.tally.label = one_hot, label
        self._add_up(n)
        for i in range(width):
            weight += self.total[i]
        self.gain_unit = 1.4426950408889634 if kind == ENTROPY else 1
        self.chance_gain = 0.72 if kind == ENTROPY else 1 - self.base / weight
        return 0

    cdef int _list_values(self, Targets targets, const int32_t* row, intp n) except -1:
        """With two classes, gini is twice the variance of the label."""
        cdef double* values = self.doubles(n)
        cdef const double* weight = self.tally.weight
        cdef double mean = 0, total = 0, squares = 0
        cdef intp i
        with nogil:
            for i in range(n):
                values[i] = targets.value[row[i]]
                mean += values[i] * weight[i] if weight else values[i]
                total += weight[i] if weight else 1
            mean /= total
            for i in range(n):
                values[i] -= mean
                squares += values[i] * values[i] * (weight[i] if weight else 1)
                values[i] *= weight[i] if weight else 1
        self.tally.kind, self.tally.width = ONE_OUTPUT, round_up(2, simd.width)
        self.tally.values = values
        self.gain_unit = 2 if targets.n_classes else 1
        self.chance_gain = self.gain_unit * squares / total
        return self._add_up(n)


cdef intp take_largest(double* size, intp n) noexcept nogil:
    """The index of the largest size that is not negative, which is then struck out; or -1."""
    cdef intp i, best = -1
    for i in range(n):
        if size[i] >= 0 and (best < 0 or beats(size[i], size[best])):
            best = i
    if best >= 0:
        size[best] = -1
    return best


@cython.final
cdef class ScoreTest(Statistic):
    """The score statistic for giving each side its own intercept, under the model.

    With `max_slopes`, also for its own slopes: those that matter most in that model. Where
    cuts are dear to score, `max_cuts` evenly spaced ones are tried, then those near the best.
    """

    def __init__(self, Residuals model, double ridge, double slope_ridge=1, intp max_slopes=0,
                 intp max_cuts=0):
        cdef Design design = model.design
        cdef intp n_outputs = model.n_outputs, n_terms = 0
        self.keep(design)
        if max_slopes:
            n_outputs = min(n_outputs, max_slopes // 8)
            n_terms = min(design.n_columns - 1, max_slopes // n_outputs // 8 * 8)
            n_terms = min(n_terms, max(design.n_dense + 7, max_slopes // 2))  # levels add less
        if max_cuts and (n_terms or n_outputs > 1):
            self.spacing = design.total_count / (max_cuts + 1) * (1 - 1e-9)
        self.tally.n_outputs, self.tally.n_terms = n_outputs, round_up(n_terms, simd.width)
        self.tally.ridge, self.tally.slope_ridge = ridge, slope_ridge
        self.tally.count = design.count
        self.gain_unit = self.chance_gain = 1
        if n_outputs == 1 and not n_terms:
            self._list_one_output(model)
        else:
            self._list_outputs(model, n_terms)
        self._add_up(design.n_rows)

    cdef int _list_one_output(self, Residuals model) except -1:
        cdef double* r = self.doubles(model.design.n_rows)
        cdef double* h = self.doubles(model.design.n_rows)
        cdef intp t, stride = model.design.stride
        for t in range(model.design.n_tiles):
            model.read(t, 0, r + t * stride, h + t * stride, 1)
        self.tally.kind, self.tally.width = ONE_OUTPUT, round_up(2, simd.width)
        self.tally.values, self.tally.weight = r, h
        return 0

    cdef int _list_outputs(self, Residuals model, intp n_terms) except -1:
        cdef Design design = model.design
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp t, k, n_outputs = self.tally.n_outputs, width = at.end
        cdef double* values = self.doubles(design.n_rows * width)
        cdef int32_t* outputs = self.ints(n_outputs)
        cdef int32_t* columns = self.ints(n_outputs * n_terms)
        cdef double* scratch = self.zeros(max(design.n_columns, model.n_outputs))
        cdef double* own
        self.tally.kind, self.tally.width, self.tally.values = SCORE_TEST, width, values
        with nogil:
            self._choose(model, n_terms, outputs, columns, scratch)
            fill(scratch, design.n_columns, 0)
            for t in range(design.n_tiles):
                own = values + t * design.stride * width
                fill(own, design.tile_rows(t) * width, 0)
                for k in range(n_outputs):
                    model.read(t, outputs[k], own + k, own + at.h + k, width)
                if n_terms:
                    self._add_slopes(design, t, columns, n_terms, own, scratch)
                self.tick(4 * design.stride * width)
        return 0

    cdef void _choose(self, Residuals model, intp n_terms, int32_t* outputs, int32_t* columns,
                      double* size) noexcept nogil:
        """The least certain outputs and, for each, the columns with the largest effects."""
        cdef intp j, k, p = model.design.n_columns, n_all = model.n_outputs
        fill(size, n_all, 0)
        if self.tally.n_outputs < n_all:
            model.add_uncertainties(size)
        for k in range(self.tally.n_outputs):
            outputs[k] = take_largest(size, n_all) if self.tally.n_outputs < n_all else k
        for k in range(self.tally.n_outputs):
            if n_terms < p - 1:
                for j in range(1, p):
                    size[j - 1] = model.effect(outputs[k], j)
            for j in range(n_terms):
                columns[k * n_terms + j] = 1 + (take_largest(size, p - 1) if n_terms < p - 1 else j)

    cdef void _add_slopes(self, Design design, intp t, const int32_t* columns, intp n_terms,
                          double* values, double* row) noexcept nogil:
        """`row` is scratch for one row's sparse entries, and is left at zero."""
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp i, j, k, column, s
        cdef const double* dense = design.tile(t)
        cdef double* own
        cdef double* out
        cdef double a
        for i in range(design.tile_rows(t)):
            own = values + i * self.tally.width
            spread_entries(design, t, i, row, 1)
            for k in range(self.tally.n_outputs):
                out = own + k * self.tally.n_terms
                for j in range(n_terms):
                    column = columns[k * n_terms + j]
                    s = column - design.n_dense
                    if s < 0:
                        a = dense[column * design.stride + i]
                    else:
                        a = (row[s] - design.origin[s]) * design.entry_factor[s]
                    out[at.ra + j] = own[k] * a
                    out[at.ha + j] = own[at.h + k] * a
                    out[at.haa + j] = own[at.h + k] * a * a
            spread_entries(design, t, i, row, 0)


cdef inline void spread_entries(Design design, intp t, intp i, double* row,
                                double factor) noexcept nogil:
    """Write a row's sparse entries, times `factor`, into a dense array by slot."""
    if not design.n_sparse:
        return
    cdef Entries entries = design.entries(t)
    cdef int64_t e
    for e in range(entries.start[i], entries.start[i + 1]):
        row[entries.slot[e]] = factor * entries.value[e]
        if design.implied[entries.slot[e]] >= 0:
            row[design.implied[entries.slot[e]]] = -factor

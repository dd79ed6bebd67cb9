# The criteria of the split search: what each row adds to the sums from which a cut is scored.
#
# This file is part of `_splitter.pyx`. A `Statistic` lays out the rows' values in a `Tally`, which
# the kernels of `_simd` add up and score.


cdef class Statistic(Workspace):
    """Holds what each of a node's rows adds to the score of a cut.

    A cut gains `gain_unit * (score - base)`, where `base` is the score of the unsplit node. Each
    parameter gains about `chance_gain` by chance. One set of sums takes `stride` doubles. A scan
    tries cuts that are a count of `spacing` apart, or all cuts if that is 0.
    """

    cdef int _add_up(self, intp n_rows) except -1:
        """Sum all rows into `total`, and set `base`. Call this once the tally is complete."""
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
    """Scores cuts by CART's criteria.

    The gain is the drop in weight times impurity. The impurity is gini, entropy in bits
    ("log_loss") or, for regression, the variance. A rate is weighted by its precision.
    """

    def __init__(self, Targets targets, rows, str criterion="gini"):
        cdef const int32_t* row = ints_of(rows)
        cdef Kind kind = ENTROPY if criterion == "log_loss" else GINI
        cdef intp i, n = len(rows)
        cdef double* count = self.doubles(n) if targets.weight and not targets.counts_rows else NULL
        cdef double* weight = count
        if targets.class_weight or targets.exposure or targets.weight and targets.counts_rows:
            weight = self.doubles(n)
        with nogil:
            if weight:
                for i in range(n):
                    weight[i] = targets.count(row[i], NULL) * targets.cost(row[i])
                    if targets.exposure:
                        weight[i] *= targets.known[row[i]]
                    if count:
                        count[i] = targets.count(row[i], NULL)
        self.tally.count = count
        self.tally.weight = weight
        self.tally.n_outputs = targets.n_classes
        if targets.n_classes > 2 or kind != GINI:
            self._list_classes(targets, row, n, kind)
        else:
            self._list_values(targets, row, n)
        self.is_exact = True

    cdef int _list_classes(self, Targets targets, const int32_t* row, intp n,
                           Kind kind) except -1:
        """Set up the tally to sum the weight of each class."""
        cdef intp i, width = round_up(targets.n_classes, simd.width)
        cdef double* one_hot = self.zeros(targets.n_classes * width)
        cdef int32_t* label = self.ints(n)
        cdef double weight = 0
        for i in range(targets.n_classes):
            one_hot[i * width + i] = 1
        for i in range(n):
            label[i] = <int32_t>targets.value[row[i]]
        self.tally.kind = kind
        self.tally.width = width
        self.tally.values = one_hot
        self.tally.label = label
        self._add_up(n)
        for i in range(width):
            weight += self.total[i]
        self.gain_unit = 1.4426950408889634 if kind == ENTROPY else 1
        self.chance_gain = 0.72 if kind == ENTROPY else 1 - self.base / weight
        return 0

    cdef int _list_values(self, Targets targets, const int32_t* row, intp n) except -1:
        """Set up the tally to sum the weights and the weighted, centred targets.

        This also serves two classes, since their gini is twice the variance of the label.
        """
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
        self.tally.kind = ONE_OUTPUT
        self.tally.width = round_up(2, simd.width)
        self.tally.values = values
        self.gain_unit = 2 if targets.n_classes else 1
        self.chance_gain = self.gain_unit * squares / total
        return self._add_up(n)


cdef void list_largest(const double* size, intp n, int32_t* found, intp count) noexcept nogil:
    """Write the indices of the `count` largest of `n` sizes to `found`, largest first.

    Ties go to the earlier index.
    """
    cdef intp i, place, n_found = 0
    for i in range(n):
        if n_found < count or beats(size[i], size[found[count - 1]]):
            place, n_found = min(n_found, count - 1), min(n_found + 1, count)
            while place and beats(size[i], size[found[place - 1]]):
                found[place], place = found[place - 1], place - 1
            found[place] = i


@cython.final
cdef class NodeCutTest(Statistic):
    """Scores cuts by the score test for giving each side its own intercept and slopes.

    With residuals r, curvatures h and standardised terms a, let R = sum(r), S = sum(h) + ridge and
    c = sum(h a) / S. For each output, a side scores R^2 / S for its intercept. The statistic of a
    slope is

        (sum(r a) - c R)^2 / (sum(h a^2) - c^2 S + slope_ridge).

    Up to `max_slopes` slopes are tested: those with the largest effects in the node's model. If
    there are slopes or several outputs, a cut is slow to score. Then `max_cuts` evenly spaced cuts
    are tried first, followed by those near the best. 0 tries all cuts.
    """

    cdef Residuals residuals
    cdef intp n_terms
    cdef int32_t* outputs
    cdef int32_t* terms  # by output
    cdef const double* centre
    cdef const double* spread

    def __init__(self, Residuals residuals, double ridge, double slope_ridge=1, intp max_slopes=0,
                 intp max_cuts=0):
        cdef intp n_varying, n_outputs = residuals.n_outputs
        self.residuals = residuals
        self.centre = doubles_of(residuals.model.centre)
        self.spread = doubles_of(residuals.model.spread)
        if max_slopes:
            n_outputs = min(n_outputs, max_slopes // 8)
            n_varying = self._count_terms(residuals.table.n_terms)
            self.n_terms = min(n_varying, max_slopes // n_outputs // 8 * 8)
            if self.n_terms > max_slopes // 2:  # levels add less than numbers do
                self.n_terms = min(self.n_terms, max(self._count_terms(residuals.table.n_dense) + 8,
                                                     max_slopes // 2))
        if max_cuts and (self.n_terms or n_outputs > 1):
            self.spacing = residuals.total_count / (max_cuts + 1) * (1 - 1e-9)
        self.tally.n_outputs = n_outputs
        self.tally.n_terms = round_up(self.n_terms, simd.width)
        self.tally.ridge = ridge
        self.tally.slope_ridge = slope_ridge
        self.tally.count = residuals.count if residuals.is_weighted else NULL
        self.gain_unit = self.chance_gain = 1
        if n_outputs == 1 and not self.n_terms:
            self._list_one_output()
        else:
            self._choose()
            self._list_outputs()
        self._add_up(residuals.n_rows)

    cdef intp _count_terms(self, intp end) noexcept:
        """Return how many of the terms before `end` vary in the node."""
        cdef intp j, n = 0
        for j in range(end):
            n += self.spread[j] > 0
        return n

    cdef int _list_one_output(self) except -1:
        """Set up the tally for one output without slopes, which needs only r and h."""
        cdef intp i, n = self.residuals.n_rows
        cdef double* r = self.doubles(n)
        cdef double* h = self.doubles(n)
        for i in range(n):
            r[i], h[i] = self.residuals.values[2 * i], self.residuals.values[2 * i + 1]
        self.tally.kind = ONE_OUTPUT
        self.tally.width = round_up(2, simd.width)
        self.tally.values = r
        self.tally.weight = h
        return 0

    cdef int _choose(self) except -1:
        """Choose the outputs with the most curvature, and for each the terms of largest effect."""
        cdef intp p = self.residuals.table.n_terms
        cdef intp n_all = self.residuals.n_outputs
        cdef intp j, k
        cdef const double* scale = doubles_of(self.residuals.model.scale)
        cdef const double* coef
        cdef double* size = self.doubles(max(p, n_all))
        self.outputs = self.ints(self.tally.n_outputs)
        self.terms = self.ints(self.tally.n_outputs * self.n_terms)
        for k in range(n_all):
            size[k] = self.residuals.uncertainty[k] if self.tally.n_outputs < n_all else 1
        list_largest(size, n_all, self.outputs, self.tally.n_outputs)
        for k in range(self.tally.n_outputs if self.n_terms else 0):
            coef = doubles_of(self.residuals.model.coef)
            coef += self.residuals.output(self.outputs[k]) * p
            for j in range(p):
                size[j] = fabs(coef[j]) * scale[j] if self.spread[j] else -1
            list_largest(size, p, self.terms + k * self.n_terms, self.n_terms)
        return 0

    cdef int _list_outputs(self) except -1:
        """Set up the tally for the general test. A row holds its r, its h, and then its terms."""
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        self.tally.kind = SCORE_TEST
        self.tally.width = at.end
        self.tally.values = self.doubles(self.residuals.n_rows * at.ha)
        with nogil:
            for_blocks(list_tiles, <void*>self, self.residuals.n_tiles,
                       8.0 * self.residuals.n_rows * at.ha)
        return 0

    cdef void _list_tile(self, intp t) noexcept nogil:
        """Write the tally's values for the rows of tile `t`."""
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp first = t * self.residuals.stride
        cdef intp n = self.residuals.tile_rows(t)
        cdef intp i, k
        cdef intp n_all = self.residuals.n_outputs
        cdef const double* given = self.residuals.values + 2 * n_all * first
        cdef double* values = <double*>self.tally.values + first * at.ha
        fill(values, n * at.ha, 0)
        for k in range(self.tally.n_outputs):
            for i in range(n):
                values[i * at.ha + k] = given[2 * n_all * i + self.outputs[k]]
                values[i * at.ha + at.h + k] = given[2 * n_all * i + n_all + self.outputs[k]]
        if self.n_terms:
            self._list_terms(t, values + at.ra, at.ha)

    cdef void _list_terms(self, intp t, double* out, intp step) noexcept nogil:
        """Write the chosen terms of tile `t`, standardised, to rows of `out` `step` apart."""
        cdef intp i, j, k, term, n = self.residuals.tile_rows(t)
        cdef double[TILE_ROWS] column
        cdef Scaling scaling
        cdef TileReader reader
        move_to(&reader, self.residuals, t, self.n_terms)
        for k in range(self.tally.n_outputs):
            for j in range(self.n_terms):
                term = self.terms[k * self.n_terms + j]
                scaling = scaling_of(self.residuals.table, term, self.centre[term],
                                     1 / self.spread[term])
                simd.doubles.standardise(column, read_term(&reader, self.residuals.table, term),
                                         reader.n, &scaling)
                for i in range(n):
                    out[i * step + k * self.tally.n_terms + j] = column[i]


cdef void list_tiles(void* test, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<NodeCutTest>test)._list_tile(t)

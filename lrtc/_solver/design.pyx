"""The standardised terms of one node's rows: the matrix A of its linear model.

Column 0 is the intercept, and terms that are constant in the node have no column. Dense columns
are stored in tiles of rows that fit the cache. Sparse columns are never centred in memory:
`to_raw` and `from_raw` move the centring to the coefficients.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from lrtc._native.cells cimport doubles_of, ints_of, new_doubles, optional_doubles
from lrtc._native.workspace cimport fill, prefetch
from lrtc._simd.table cimport TILE_ROWS, Kernels, best_kernels, round_up

from lrtc._config import method


cdef const Kernels* simd = best_kernels()

cdef enum:
    ROWS_AHEAD = 16

# What `_measure_sparse` records for each term.
cdef enum:
    N_ENTRIES
    SUM
    SQUARES
    LEAST
    MOST
    N_MEASURES

cdef double RARE = method.RARE
cdef double[4] DETAIL_SCALES = method.DETAIL_SCALES

# The coefficient of a narrower term could overflow in the user's units.
cdef double NARROWEST = 1e-280


cdef inline intp lanes_for(intp n_out) noexcept nogil:
    return 1 if n_out == 1 else round_up(n_out, simd.width)


@cython.final
cdef class Design(Workspace):
    """`boost` multiplies each class's weights, for a sample that was drawn by class.
    `row_offsets` is added to the scores, and has a row for each of the whole table's.

    Terms are divided by their standard deviation. Unless `by_deviation`, a term that has two
    values, or is mostly at one end of its range, is divided by half its typical step from there
    instead, so that a rare level or word cannot take a huge effect.
    """

    def __init__(self, TermTable table, Targets targets, rows, bint by_deviation, boost=None,
                 row_offsets=None):
        self.row_offsets = row_offsets
        self.table, self.targets, self.rows, self.boost = table, targets, rows, boost
        self.n_rows = len(rows)
        self.n_tiles = (self.n_rows + TILE_ROWS - 1) // TILE_ROWS
        self.stride = min(round_up(self.n_rows, simd.width), TILE_ROWS)
        self.centre, self.scale = self.zeros(table.n_terms), self.zeros(table.n_terms)
        self.low, self.high = self.zeros(table.n_slopes), self.zeros(table.n_slopes)
        self.term, self.factor = self.ints(table.n_terms + 1), self.doubles(table.n_terms + 1)
        self.dense = self.doubles(self.n_tiles * (table.n_dense + 1) * self.stride)
        cdef const int32_t* row = ints_of(rows)
        cdef double* moments = self.zeros(2 * table.n_dense)
        self.by_deviation = by_deviation
        self._read_targets(row)
        if row_offsets is not None:
            self._read_offsets(row)
        with nogil:
            self._gather_dense(row)
            self._measure_dense(moments)
            self._standardise_dense()
        if table.n_terms > table.n_dense:
            self._build_sparse(row)
        self.n_columns = self.n_dense + self.n_sparse

    cdef int _read_targets(self, const int32_t* rows) except -1:
        """Rows that pad the last tile have no weight."""
        cdef const double* boost = optional_doubles(self.boost)
        cdef intp i, n = self.n_tiles * self.stride
        cdef double total = 0
        self.target, self.count = self.doubles(n), self.doubles(n)
        self.weight = self.doubles(n) if self.targets.class_weight else self.count
        with nogil:
            for i in range(self.n_rows):
                prefetch(self.targets.value + rows[min(i + 2 * ROWS_AHEAD, self.n_rows - 1)])
                self.target[i] = self.targets.label(rows[i])
                self.count[i] = self.targets.count(rows[i], boost)
                total += self.count[i]
            if self.targets.class_weight:
                for i in range(self.n_rows):
                    self.weight[i] = self.count[i] * self.targets.cost(rows[i])
            for i in range(self.n_rows, n):
                self.target[i] = self.count[i] = self.weight[i] = 0
        self.total_count = total
        return 0

    cdef int _read_offsets(self, const int32_t* rows) except -1:
        cdef const double* given = doubles_of(self.row_offsets)
        cdef intp i, k, n_outputs = self.targets.n_outputs, n = self.n_tiles * self.stride
        self.offset = self.zeros(n * n_outputs)
        with nogil:
            for i in range(self.n_rows):
                for k in range(n_outputs):
                    self.offset[k * n + i] = given[rows[i] * n_outputs + k]
        return 0

    cdef int _gather_dense(self, const int32_t* rows) except -1 nogil:
        cdef intp t, i, j, n, first, p = self.table.n_dense, stride = self.stride
        cdef intp width = self.table.cells.n_columns, last = self.n_rows - 1
        cdef const int32_t* feature = self.table.feature
        cdef const double* data = self.table.cells.data
        cdef const double* x
        cdef double* tile
        fill(self.low, p, INFINITY)
        fill(self.high, p, -INFINITY)
        for t in range(self.n_tiles):
            tile, first, n = self.tile(t), t * stride, round_up(self.tile_rows(t), simd.width)
            fill(tile, n, 1)
            if p:
                for i in range(n):
                    x = data + rows[min(first + i + ROWS_AHEAD, last)] * width
                    for j in range(0, min(width + 7, 64), 8):
                        prefetch(x + j)
                    x = data + rows[min(first + i, last)] * width
                    for j in range(p):
                        tile[(j + 1) * stride + i] = x[feature[j]]
            for j in range(p):
                if self.table.codes.any_of(feature[j]):
                    for i in range((j + 1) * stride, (j + 1) * stride + n):
                        tile[i] = self.table.codes.ordinary(feature[j], tile[i])
                simd.clip_column(tile + (j + 1) * stride, n, self.table.fill[j],
                                 self.table.start[j], self.table.stop[j], self.low + j,
                                 self.high + j)
            self.tick(8 * n * p)
        return 0

    cdef int _measure_dense(self, double* moments) except -1 nogil:
        """Moments are taken of the values mapped to [-1, 1], which cannot overflow."""
        cdef intp t, j, n
        cdef double half, mean, variance, spread, centre
        for j in range(self.table.n_dense):
            half = self.high[j] / 2 - self.low[j] / 2
            self.centre[j] = self.low[j] + half
            self.scale[j] = half if half > NARROWEST else 0
        for t in range(self.n_tiles):
            n = round_up(self.tile_rows(t), simd.width)
            for j in range(self.table.n_dense):
                if self.scale[j]:
                    simd.add_moments(moments + 2 * j, self.tile(t) + (j + 1) * self.stride,
                                     self.count + t * self.stride, n, self.centre[j],
                                     1 / self.scale[j])
            self.tick(4 * n * self.table.n_dense)
        for j in range(self.table.n_dense):
            half, mean = self.scale[j], moments[2 * j] / self.total_count
            variance = max(moments[2 * j + 1] / self.total_count - mean * mean, 1e-14)
            self.scale[j] *= sqrt(variance)
            spread = half * self._spread(-1, 1, mean, variance)
            if self.table.least_spread and not self.by_deviation:
                spread = max(spread, self.table.least_spread[j])
            self.factor[j + 1] = DETAIL_SCALES[self.table.detail_of(j)] / spread if half else 0
            centre = min(max(self.centre[j] + half * mean, self.low[j]), self.high[j])
            if self.high[j] - centre < INFINITY and centre - self.low[j] < INFINITY:
                self.centre[j] = centre
        return 0

    cdef double _spread(self, double low, double high, double mean, double variance) noexcept nogil:
        """What to divide a term by. Only one with two values has the most variance possible."""
        cdef double off_edge = max(min(high - mean, mean - low), 1e-300)
        if self.by_deviation:
            return sqrt(variance)
        if variance >= (high - mean) * (mean - low) * (1 - 1e-9):
            return (high - low) / 2
        if variance > RARE * off_edge * off_edge:
            return min(variance / off_edge, high - low) / 2
        return sqrt(variance)

    cdef int _standardise_dense(self) except -1 nogil:
        cdef intp t, j, n
        self.n_dense, self.term[0], self.factor[0] = 1, -1, 1
        for j in range(self.table.n_dense):
            if self.scale[j]:
                self.term[self.n_dense], self.factor[self.n_dense] = j, self.factor[j + 1]
                self.n_dense += 1
        for t in range(self.n_tiles):
            n = round_up(self.tile_rows(t), simd.width)
            for j in range(1, self.n_dense):
                simd.rescale(self.tile(t) + j * self.stride,
                             self.tile(t) + (self.term[j] + 1) * self.stride, n,
                             self.centre[self.term[j]], self.factor[j])
            self.tick(4 * n * self.n_dense)
        return 0

    cdef int _build_sparse(self, const int32_t* rows) except -1:
        cdef intp i, n_terms = self.table.n_terms, n_entries = 1
        for i in range(self.n_rows):
            n_entries += self.table.entry_start[rows[i] + 1] - self.table.entry_start[rows[i]]
        self.entry_start = <int64_t*>self.take((self.n_rows + 1) * sizeof(int64_t))
        self.entry_row, self.entry_slot = self.ints(n_entries), self.ints(n_entries)
        self.entry_value = self.doubles(n_entries)
        self.origin, self.entry_factor = self.doubles(n_terms), self.doubles(n_terms)
        self.implied = self.ints(n_terms)
        cdef Workspace scratch = Workspace()
        cdef double* seen = scratch.zeros(N_MEASURES * n_terms)
        cdef int32_t* slot = scratch.ints(n_terms)
        with nogil:
            self._measure_sparse(rows, seen)
            self._choose_sparse(seen, slot)
            self._copy_entries(rows, slot)
        return 0

    cdef int _measure_sparse(self, const int32_t* rows, double* seen) except -1 nogil:
        cdef const int64_t* start = self.table.entry_start
        cdef const double* value = self.table.entry_value
        cdef double* own
        cdef intp i, j, implied
        cdef int64_t e
        for i in range(self.n_rows):
            for e in range(start[rows[i]], start[rows[i] + 1]):
                own = seen + N_MEASURES * self.table.entry_term[e]
                if value:
                    own[LEAST] = min(own[LEAST], value[e]) if own[N_ENTRIES] else value[e]
                    own[MOST] = max(own[MOST], value[e]) if own[N_ENTRIES] else value[e]
                    own[SQUARES] += self.count[i] * value[e] * value[e]
                own[SUM] += self.count[i] * value[e] if value else self.count[i]
                own[N_ENTRIES] += 1
        for j in range(self.table.n_dense, self.table.n_terms):
            implied = self.table.implied[j]
            if implied >= 0:
                own = seen + N_MEASURES * implied
                own[N_ENTRIES] += self.n_rows if j == implied else 0
                own[SUM] += self.total_count if j == implied else 0
                own[N_ENTRIES] -= 0 if j == implied else seen[N_MEASURES * j + N_ENTRIES]
                own[SUM] -= 0 if j == implied else seen[N_MEASURES * j + SUM]
        return self.tick(16 * self.n_rows)

    cdef void _choose_sparse(self, const double* seen, int32_t* slot) noexcept nogil:
        """Give a column to each sparse term that varies; `slot` maps terms to them, or to -1."""
        cdef const double* own
        cdef double mean, variance, unit
        cdef intp j, s
        cdef bint varies, is_slope
        for j in range(self.table.n_dense, self.table.n_terms):
            own, is_slope = seen + N_MEASURES * j, j < self.table.n_slopes
            mean = own[SUM] / self.total_count if own[N_ENTRIES] else 0
            unit = self.table.unit[j] if is_slope else 1
            varies = 0 < own[N_ENTRIES] < self.n_rows
            variance = mean * (1 - mean)
            if is_slope:
                self.low[j] = unit * (min(own[LEAST], 0) if varies else own[LEAST])
                self.high[j] = unit * (max(own[MOST], 0) if varies else own[MOST])
                variance = own[SQUARES] / self.total_count - mean * mean
                varies = self.high[j] > self.low[j] + NARROWEST and variance > 1e-12 * mean * mean
            self.centre[j], slot[j] = unit * mean, -1
            if is_slope:
                self.centre[j] = min(max(self.centre[j], self.low[j]), self.high[j])
            if varies and variance > 0 and not self.table.is_reference[j]:
                s = slot[j] = self.n_sparse
                self.n_sparse += 1
                self.scale[j] = unit * sqrt(variance)
                self.origin[s] = mean - (self.table.implied[j] == j)
                self.entry_factor[s] = 1 / (
                    self._spread(self.low[j] / unit, self.high[j] / unit, mean, variance)
                    if is_slope else self._spread(0, 1, mean, variance)
                )
                self.term[self.n_dense + s] = j
                self.factor[self.n_dense + s] = self.entry_factor[s] / unit
        if self.table.shift:
            for j in range(self.table.n_slopes):
                self.centre[j] += self.table.shift[j]
                self.low[j] += self.table.shift[j]
                self.high[j] += self.table.shift[j]
        for s in range(self.n_sparse):
            j = self.table.implied[self.term[self.n_dense + s]]
            self.implied[s] = slot[j] if j >= 0 else -1
            j = self.term[self.n_dense + s]
            # As if the node's rarer levels were the stored ones, which no ordering can change.
            mean = self.centre[j] if j >= self.table.n_slopes else 0
            self.entries_per_row += min(mean, 1 - mean) * (0.8 if self.implied[s] >= 0 else 1)
            if j < self.table.n_slopes:
                self.entries_per_row += seen[N_MEASURES * j + N_ENTRIES] / self.n_rows

    cdef int _copy_entries(self, const int32_t* rows, const int32_t* slot) except -1 nogil:
        cdef const int64_t* start = self.table.entry_start
        cdef const double* value = self.table.entry_value
        cdef int64_t e, n = 0
        cdef intp t, i, row
        for t in range(self.n_tiles):
            for i in range(self.tile_rows(t)):
                row = rows[t * self.stride + i]
                self.entry_start[t * self.stride + i] = n
                for e in range(start[row], start[row + 1]):
                    self.entry_row[n], self.entry_slot[n] = i, slot[self.table.entry_term[e]]
                    self.entry_value[n] = value[e] if value else 1
                    n += self.entry_slot[n] >= 0
            self.tick(64 * self.stride)
        self.entry_start[self.n_rows] = n
        return 0

    def class_sums(self):
        """Each class's weighted sum of each column, with shape (n_classes, n_columns)."""
        cdef intp t, i, first, n_classes = self.targets.n_classes
        cdef Workspace scratch = Workspace()
        cdef double* member = scratch.doubles(n_classes * self.stride)
        cdef double* raw = scratch.zeros(self.raw_size(n_classes))
        result = new_doubles(n_classes * self.n_columns)
        cdef double* sums = <double*>doubles_of(result)
        with nogil:
            for t in range(self.n_tiles):
                first = t * self.stride
                fill(member, n_classes * self.stride, 0)
                for i in range(self.tile_rows(t)):
                    member[<intp>self.target[first + i] * self.stride + i] = self.weight[first + i]
                self.add_sums(t, member, n_classes, raw)
            self.from_raw(raw, n_classes, sums)
        return result.reshape(n_classes, self.n_columns)

    cdef Entries entries(self, intp tile) noexcept nogil:
        return Entries(self.tile_rows(tile), self.entry_start + tile * self.stride,
                       self.entry_row, self.entry_slot, self.entry_value)

    cdef intp raw_size(self, intp n_out) noexcept nogil:
        """Raw values are the dense columns' by output, then the sparse ones' by column."""
        return round_up(n_out * self.n_dense, 8) + self.n_sparse * lanes_for(n_out)

    cdef void to_raw(self, const double* coef, intp n_out, double* raw) noexcept nogil:
        """From coefficients of the columns, by output, to those of the stored values."""
        cdef double* by_slot = raw + round_up(n_out * self.n_dense, 8)
        cdef intp k, s, other, step = lanes_for(n_out)
        cdef const double* own
        cdef double value, shift
        for k in range(n_out):
            memcpy(raw + k * self.n_dense, coef + k * self.n_columns, self.n_dense * sizeof(double))
            own, shift = coef + k * self.n_columns + self.n_dense, 0
            for s in range(self.n_sparse):
                value, other = own[s] * self.entry_factor[s], self.implied[s]
                shift += value * self.origin[s]
                if other >= 0:
                    value -= own[other] * self.entry_factor[other]
                by_slot[s * step + k] = value
            raw[k * self.n_dense] -= shift

    cdef void from_raw(self, double* raw, intp n_out, double* sums) noexcept nogil:
        """The transpose of `to_raw`, for what `add_sums` gathered. Leaves `raw` at zero."""
        cdef double* by_slot = raw + round_up(n_out * self.n_dense, 8)
        cdef intp k, s, other, step = lanes_for(n_out)
        cdef double* own
        cdef double total
        for s in range(self.n_sparse):
            other = self.implied[s]
            if other >= 0 and other != s:
                for k in range(n_out):
                    by_slot[other * step + k] -= by_slot[s * step + k]
        for k in range(n_out):
            memcpy(sums + k * self.n_columns, raw + k * self.n_dense, self.n_dense * sizeof(double))
            own, total = sums + k * self.n_columns + self.n_dense, raw[k * self.n_dense]
            for s in range(self.n_sparse):
                own[s] = (by_slot[s * step + k] - self.origin[s] * total) * self.entry_factor[s]
        memset(raw, 0, self.raw_size(n_out) * sizeof(double))

    cdef void scores(self, intp tile, const double* raw, intp n_out, double* out) noexcept nogil:
        """A w for the rows of one tile."""
        simd.combine(out, self.stride, n_out, raw, self.n_dense, 1, self.tile(tile), self.stride,
                     self.n_dense, round_up(self.tile_rows(tile), simd.width))
        cdef Entries entries
        if self.n_sparse:
            entries = self.entries(tile)
            simd.add_sparse_scores(out, self.stride, n_out,
                                   raw + round_up(n_out * self.n_dense, 8), &entries)

    cdef void add_sums(self, intp tile, const double* factor, intp n_out,
                       double* raw) noexcept nogil:
        """One tile's part of A' factor."""
        simd.add_inner(raw, self.n_dense, factor, n_out, self.tile(tile), self.n_dense,
                       self.stride, round_up(self.tile_rows(tile), simd.width), False)
        cdef Entries entries
        if self.n_sparse:
            entries = self.entries(tile)
            simd.add_sparse_sums(raw + round_up(n_out * self.n_dense, 8), factor, self.stride,
                                 n_out, &entries)

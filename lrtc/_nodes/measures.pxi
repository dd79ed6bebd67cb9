# Each term's centre, spread and range in a node's rows.
#
# This file is part of `linear_model.pyx`. `NodeDesign` uses these to standardise its columns.


cdef double RARE = method.RARE
# A term with a smaller range counts as constant, since its coefficient could overflow.
cdef double LEAST_RANGE = 1e-280


# A sparse term's record counts its entries, and sums their weighted values and squares.
cdef enum:
    N_ENTRIES
    COUNT
    SQUARES  # only where the values are not all 1
    RECORD_SIZE


cdef class Measures(Rows):
    """Finds the centre of each term in a node, and the `spread` to divide it by.

    The spread is usually the standard deviation. But take a term that has two values, or is mostly
    at one end of its range. Its spread is half its typical step from that end, so that a rare level
    or word cannot take a huge effect. `by_deviation` turns this exception off.
    """

    def __init__(self, TermTable table, Targets targets, rows, bint by_deviation=False, boost=None):
        self.by_deviation = by_deviation
        self.point_at(table, targets, rows, boost)

    cdef int measure(self) except -1 nogil:
        """Set each term's `centre`, `scale` and `spread`, and each slope's `low` and `high`."""
        cdef intp n_terms = self.table.n_terms
        cdef intp p = self.table.n_dense
        cdef intp j
        cdef Sweep sweep
        self.read()
        self.record_size = round_up(RECORD_SIZE if self.table.entry_value else SQUARES, simd.width)
        self.scalings = <Scaling*>self.take(p * sizeof(Scaling))
        self.tile_entries = <int64_t*>self.take(self.n_tiles * sizeof(int64_t))
        # Moments are taken about the first row's values, so that the variance keeps its precision.
        for j in range(p):
            self.scalings[j] = scaling_of(self.table, j, 0, 1)
            self.scalings[j].origin = min(max(self.table.filled(self.row[0], j),
                                              self.table.start[j]), self.table.stop[j])
        plan(&sweep, self, self.n_tiles,
             self.n_rows * (8.0 * p + 10 * (self.table.entries_per_row + 2)),
             self._lay_out(NULL, &self.sums), self.stride * self.record_size,
             2 * self.table.n_slopes)
        self._lay_out(sweep.sums, &self.sums)
        run(&sweep, sum_tiles, <void*>self)
        if self._fit_units_to_ranges():
            run(&sweep, sum_tiles, <void*>self)
        self.centre, self.scale = self.doubles(n_terms), self.zeros(n_terms)
        self.low, self.high = self.doubles(self.table.n_slopes), self.doubles(self.table.n_slopes)
        self.spread, self.share = self.zeros(n_terms), self.doubles(n_terms)
        for j in range(p):
            self._describe_dense(j)
        self._complete_implied()
        for j in range(p, n_terms):
            self._describe_sparse(j)
        return 0

    cdef intp _lay_out(self, double* memory, MeasureSums* sums) noexcept nogil:
        """Point `sums` into the memory, if there is any. Returns the size that they need."""
        cdef intp p = self.table.n_dense
        cdef intp head = round_up(2 * self.table.n_slopes + 2 * p, 8)
        if memory:
            sums.ends = memory
            sums.moments = memory + 2 * self.table.n_slopes
            sums.records = memory + head - p * self.record_size
        return head + (self.table.n_terms - p) * self.record_size

    cdef bint _fit_units_to_ranges(self) noexcept nogil:
        """Rescale to [-1, 1] each slope whose squares would overflow or underflow.

        Returns whether there was any, in which case the rows must be summed again.
        """
        cdef bint found = False
        cdef double half
        cdef intp j
        for j in range(self.table.n_dense):
            half = -self.sums.ends[2 * j + 1] / 2 - self.sums.ends[2 * j] / 2
            if half > 1e100 or LEAST_RANGE < half < 1e-100:
                self.scalings[j].origin = self.sums.ends[2 * j] + half
                self.scalings[j].factor = 1 / half
                found = True
        return found

    cdef void _add_tile(self, intp t, double* memory, double* scratch) noexcept nogil:
        cdef MeasureSums sums
        self._lay_out(memory, &sums)
        if self.table.n_dense:
            self._add_dense(t, &sums)
        if self.table.entry_start:
            self._add_entries(t, &sums, scratch)

    cdef void _add_dense(self, intp t, MeasureSums* sums) noexcept nogil:
        """Add tile `t` to the extremes and the first two moments of each dense term."""
        cdef intp j
        cdef TileReader reader
        move_to(&reader, self, t, self.table.n_dense)
        for j in range(self.table.n_dense):
            simd.measure_column(read_term(&reader, self.table, j), self.counts(t), reader.n,
                                self.scalings + j, sums.ends + 2 * j, sums.moments + 2 * j)

    cdef void _add_entries(self, intp t, MeasureSums* sums, double* vectors) noexcept nogil:
        """Add tile `t` to the records of the sparse terms. `vectors` is scratch."""
        cdef const int32_t* rows = self.row + t * self.stride
        cdef const int64_t* start = self.table.entry_start
        cdef const double* count = self.counts(t)
        cdef intp n = self.tile_rows(t)
        cdef intp size = self.record_size
        cdef intp i
        cdef int64_t n_entries = 0
        for i in range(n):
            n_entries += start[rows[i] + 1] - start[rows[i]]
        self.tile_entries[t] = n_entries
        if self.table.entry_value:
            for i in range(n):
                self._add_values(rows[i], count[i], sums)
            return
        fill(vectors, n * size, 0)
        for i in range(n):
            vectors[i * size + N_ENTRIES] = 1
            vectors[i * size + COUNT] = count[i]
        simd.add_by_term(sums.records + self.table.n_dense * size, vectors, size, rows, n, start,
                         self.table.entry_term)

    cdef void _add_values(self, intp row, double count, MeasureSums* sums) noexcept nogil:
        """Add one row of a sparse table, of weight `count`, to the records and the extremes."""
        cdef intp j
        cdef double* own
        cdef double value
        cdef int64_t e
        for e in range(self.table.entry_start[row], self.table.entry_start[row + 1]):
            j, value = self.table.entry_term[e], self.table.entry_value[e]
            own = sums.records + j * self.record_size
            own[N_ENTRIES] += 1
            own[COUNT] += count * value
            own[SQUARES] += count * value * value
            if j < self.table.n_slopes:
                sums.ends[2 * j] = min(sums.ends[2 * j], value)
                sums.ends[2 * j + 1] = min(sums.ends[2 * j + 1], -value)

    cdef void _describe_dense(self, intp j) noexcept nogil:
        """Set dense term j's range, centre, scale and spread from its sums."""
        cdef double low = self.sums.ends[2 * j]
        cdef double high = -self.sums.ends[2 * j + 1]
        cdef double half = high / 2 - low / 2
        cdef double origin = self.scalings[j].origin
        self.low[j] = low
        self.high[j] = high
        self.centre[j] = low + half
        if not half > LEAST_RANGE:
            return
        # From here on, the range is [-1, 1].
        cdef double unit = half * self.scalings[j].factor
        cdef double mean = self.sums.moments[2 * j] / self.total_count / unit
        cdef double variance = self.sums.moments[2 * j + 1] / self.total_count / unit / unit
        cdef double centre = min(max(origin + half * mean, low), high)
        variance = max(variance - mean * mean, 1e-14)
        mean += (origin - low) / half - 1
        cdef double spread = half * self._spread(-1, 1, mean, variance)
        if self.table.least_spread and not self.by_deviation:
            spread = max(spread, self.table.least_spread[j])
        self.scale[j] = half * sqrt(variance)
        self.spread[j] = min(spread, 1.7e308)
        if high - centre < INFINITY and centre - low < INFINITY:
            self.centre[j] = centre

    cdef void _complete_implied(self) noexcept nogil:
        """Fill in the record of each implied level, as the totals minus the other levels."""
        cdef intp j, k, size = self.record_size
        cdef double* own
        for j in range(self.table.n_slopes, self.table.n_terms):
            if self.table.implied[j] < 0:
                continue
            own = self.sums.records + self.table.implied[j] * size
            if self.table.implied[j] != j:
                for k in range(size):
                    own[k] -= self.sums.records[j * size + k]
                continue
            own[N_ENTRIES] += self.n_rows
            own[COUNT] += self.total_count

    cdef void _describe_sparse(self, intp j) noexcept nogil:
        """Set sparse term j's centre, scale and spread, and a slope's range, from its record."""
        cdef const double* own = self.sums.records + j * self.record_size
        cdef double mean = own[COUNT] / self.total_count if own[N_ENTRIES] else 0
        cdef double variance = mean * (1 - mean)
        cdef double unit = self._entry_unit(j)
        cdef double low = 0
        cdef double high = 1
        cdef bint varies = 0 < own[N_ENTRIES] < self.n_rows
        # Count entries as if the node's rarer levels were the stored ones, so that the count does
        # not depend on which level the table leaves out.
        cdef double density = min(mean, 1 - mean) * (0.8 if self.table.implied[j] >= 0 else 1)
        self.centre[j] = self.share[j] = mean
        if j < self.table.n_slopes:
            low, high = self.sums.ends[2 * j], -self.sums.ends[2 * j + 1]
            if own[N_ENTRIES] < self.n_rows:
                low = min(low, 0)
                high = max(high, 0)
            variance = own[SQUARES] / self.total_count - mean * mean
            varies = unit * high > unit * low + LEAST_RANGE and variance > 1e-12 * mean * mean
            self.centre[j] = unit * min(max(mean, low), high) + self.table.shift[j]
            self.low[j] = unit * low + self.table.shift[j]
            self.high[j] = unit * high + self.table.shift[j]
            density = own[N_ENTRIES] / self.n_rows
        if varies and variance > 0 and not self.table.is_reference[j]:
            self.scale[j] = unit * sqrt(variance)
            self.spread[j] = unit * self._spread(low, high, mean, variance)
            self.own_entries_per_row += density

    cdef double _entry_unit(self, intp j) noexcept nogil:
        """Return the size of an entry of 1, in the user's units."""
        return self.table.unit[j] if j < self.table.n_slopes else 1

    cdef double _spread(self, double low, double high, double mean, double variance) noexcept nogil:
        """Return what to divide a term by, given its range, mean and variance.

        The variance reaches (high - mean) (mean - low) only if the term has two values. If a term
        is mostly at one end, at a distance d from its mean, its typical step is variance / d.
        """
        cdef double off_edge = max(min(high - mean, mean - low), 1e-300)
        if self.by_deviation:
            return sqrt(variance)
        if variance >= (high - mean) * (mean - low) * (1 - 1e-9):
            return (high - low) / 2
        if variance > RARE * off_edge * off_edge:
            return min(variance / off_edge, high - low) / 2
        return sqrt(variance)


cdef void sum_tiles(void* measures, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Measures>measures)._add_tile(t, sums, scratch)

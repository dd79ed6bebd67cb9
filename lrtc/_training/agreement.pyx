"""Passes that compare the rows of a dense table: with their neighbours, and with a few probes."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from lrtc._data.hashing cimport bits_of
from lrtc._native.cells cimport Cells, doubles_of, ints_of, new_doubles
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np

from lrtc._training.scans import column_extremes


cdef enum:
    PROBES = 32
    SLOTS = PROBES + 1
    WORDS = 16  # that hold an int32 for each probe
    TABLE_BITS = 10
    TABLE_SIZE = 1 << TABLE_BITS
    MOST_POINTS = 1 << 20  # of closeness, so that a double holds it together with a row's index

MOST_PROBES = PROBES


def persistence(matrix, n_levels, rows, intp lag, intp n_trials):
    """Return by column, in standard errors, how much more a row is like the next than one `lag` on.

    Two numbers are unlike if a third row's lies between them, so units do not matter.
    """
    cdef const double* data = doubles_of(matrix)
    cdef const int32_t* levels = ints_of(n_levels)
    cdef const int32_t* row = ints_of(rows)
    cdef intp t, i, j, n = len(rows), width = matrix.shape[1]
    cdef const double* own
    cdef const double* near
    cdef const double* later
    cdef const double* third
    cdef const double* far
    counts = np.zeros((2, width))
    cdef double* excess = <double*>doubles_of(counts)
    cdef double* variance = excess + width
    n_trials = min(n_trials, n)
    with nogil:
        for t in range(n_trials):
            i = t * n // n_trials
            own, near = data + row[i] * width, data + row[(i + 1) % n] * width
            later = data + row[(i + lag) % n] * width
            third = data + row[(t * 2654435761ULL + 1) % n] * width
            far = data + row[(t * 2246822519ULL + n // 2) % n] * width
            for j in range(width):
                excess[j] += (unlike(own[j], later[j], third[j], levels[j])
                              - unlike(own[j], near[j], third[j], levels[j]))
                variance[j] += unlike(own[j], far[j], third[j], levels[j])
    return counts[0] / np.sqrt(counts[1] + 4)


cdef inline int unlike(double a, double b, double third, intp n_levels) noexcept nogil:
    return a != b if n_levels >= 0 else (a > third) != (b > third)


def rises_and_falls(matrix, earlier_rows, later_rows):
    """Count, by column, the pairs of rows in which the later value is greater, and less."""
    cdef const double* data = doubles_of(matrix)
    cdef const int32_t* earlier = ints_of(earlier_rows)
    cdef const int32_t* later = ints_of(later_rows)
    cdef intp i, j, n = len(earlier_rows), width = matrix.shape[1]
    cdef const double* before
    cdef const double* after
    counts = np.zeros((2, width))
    cdef double* rises = <double*>doubles_of(counts)
    cdef double* falls = rises + width
    with nogil:
        for i in range(n):
            before, after = data + earlier[i] * width, data + later[i] * width
            for j in range(width):
                rises[j] += after[j] > before[j]
                falls[j] += after[j] < before[j]
    return counts


def projections(Cells cells, rows):
    """Return a number for each of `rows`, which sorts them by their values, in any units."""
    extremes, result = column_extremes(cells), new_doubles(len(rows))
    cdef const double* low = doubles_of(extremes)
    cdef const double* high = low + cells.n_columns
    cdef const int32_t* row = ints_of(rows)
    cdef double* out = <double*>doubles_of(result)
    cdef intp i, j, n = len(rows)
    cdef double x, total
    factors = new_doubles(cells.n_columns)
    cdef double* factor = <double*>doubles_of(factors)
    for j in range(cells.n_columns):
        if high[j] / 2 - low[j] / 2 > 1e-300:  # halves cannot overflow
            factor[j] = sqrt(j + 1.1) / (high[j] / 2 - low[j] / 2)
    for i in range(n):
        total = 0
        for j in range(cells.n_columns):
            x = cells.data[row[i] * cells.n_columns + j]
            total += factor[j] * (x / 2 - low[j] / 2) if x == x else -sqrt(j + 1.2)
        out[i] = total
    return result


cdef struct Column:  # a hash table of the probes' values, each of which has a slot from 1 up
    uint8_t table[TABLE_SIZE]
    uint64_t bits[SLOTS]


cdef inline uint8_t* entry_of(Column* column, uint64_t bits) noexcept nogil:
    """Return the entry that holds a value's slot, or the 0 where it would go."""
    cdef intp at = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - TABLE_BITS)
    while (column.table[at] != 0) & (column.bits[column.table[at]] != bits):
        at = (at + 1) % TABLE_SIZE
    return column.table + at


@cython.final
cdef class Probes(Workspace):
    """Compares each of up to `MOST_PROBES` rows, the `probes`, with all of `rows`."""

    cdef const double* x
    cdef const int32_t* row
    cdef const int32_t* probe
    cdef intp n_rows, n_probes, width
    cdef Column* columns
    cdef uint8_t* slots  # by cell of `rows`; 0 for a value that no probe has
    cdef const double* counts  # by column and slot
    cdef int32_t* points  # by column, slot and probe, what agreeing adds to closeness

    def __init__(self, Cells cells, rows, probes):
        cdef intp j, k
        cdef uint8_t* entry
        cdef Sweep sweep
        self.keep((cells, rows, probes))
        self.x, self.row, self.probe = cells.data, ints_of(rows), ints_of(probes)
        self.n_rows, self.n_probes = len(rows), min(len(probes), PROBES)
        self.width = cells.n_columns
        self.slots = <uint8_t*>self.take(self.n_rows * self.width)
        self.columns = <Column*>self.take(self.width * sizeof(Column))
        memset(self.columns, 0, self.width * sizeof(Column))
        for j in range(self.width):
            for k in range(self.n_probes):
                entry = self._entry(k, j)
                entry[0] = entry[0] or k + 1
                self.columns[j].bits[entry[0]] = bits_of(cells.at(self.probe[k], j))
        with nogil:
            plan(&sweep, self, self.n_rows, 8.0 * self.n_rows * self.width, self.width * SLOTS, 0)
            run(&sweep, look_up, <void*>self)
        self.counts = sweep.sums

    cdef inline uint8_t* _entry(self, intp k, intp j) noexcept nogil:
        return entry_of(self.columns + j, bits_of(self.x[self.probe[k] * self.width + j]))

    def frequencies(self):
        """Count the rows that have each probe's value, as (n_probes, n_columns)."""
        result = np.empty((self.n_probes, self.width))
        cdef double* out = <double*>doubles_of(result)
        cdef intp j, k
        for k in range(self.n_probes):
            for j in range(self.width):
                out[k * self.width + j] = self.counts[j * SLOTS + self._entry(k, j)[0]]
        return result

    def closest(self, worth):
        """Return the other row that is closest to each probe, or -1 if none agrees on anything.

        Closeness is the sum of `worth`, (n_probes, n_columns), over the columns that agree.
        """
        cdef Sweep sweep
        cdef intp j, k, place
        cdef const double* value = doubles_of(worth)
        cdef double scale = MOST_POINTS / (worth.sum(axis=1).max() + 1)
        self.points = <int32_t*>self.zeros(self.width * SLOTS * PROBES // 2)
        for k in range(self.n_probes):
            for j in range(self.width):
                place = (j * SLOTS + self._entry(k, j)[0]) * PROBES + k
                # The column breaks ties, which would otherwise go by the order of the rows.
                self.points[place] = <int32_t>(value[k * self.width + j] * scale) + j * j % 61
        with nogil:
            plan(&sweep, self, self.n_rows, 4.0 * self.n_rows * self.width, PROBES, 0, PROBES)
            run(&sweep, find_closest, <void*>self)
        result = np.full(self.n_probes, -1, np.int32)
        cdef int32_t* closest = <int32_t*>ints_of(result)
        for k in range(self.n_probes):
            if sweep.sums[k] < 0:
                closest[k] = <int64_t>sweep.sums[k] & 0xFFFFFFFFLL
        return result


cdef void look_up(void* own, intp first, intp end, double* counts, double* scratch) noexcept nogil:
    cdef intp i, j, slot, width = (<Probes>own).width
    cdef Column* columns = (<Probes>own).columns
    cdef uint8_t* slots = (<Probes>own).slots
    cdef const double* x
    for i in range(first, end):
        x = (<Probes>own).x + (<Probes>own).row[i] * width
        for j in range(width):
            slot = entry_of(columns + j, bits_of(x[j]))[0]
            slots[i * width + j] = slot
            counts[j * SLOTS + slot] += 1


cdef void find_closest(void* own, intp first, intp end, double* best,
                       double* scratch) noexcept nogil:
    """`best` is a row less 2^32 times its closeness, so that the least is the closest."""
    cdef intp i, k, row, width = (<Probes>own).width
    cdef int32_t[PROBES] score
    cdef int32_t[PROBES] record
    cdef int32_t improves
    memset(record, 0, sizeof(record))
    for i in range(first, end):
        add_points((<Probes>own).points, (<Probes>own).slots + i * width, width, score)
        row, improves = (<Probes>own).row[i], 0
        for k in range(PROBES):
            improves |= score[k] > record[k]
        for k in range((<Probes>own).n_probes if improves else 0):
            if score[k] > record[k] and row != (<Probes>own).probe[k]:
                record[k] = score[k]
                best[k] = row - 4294967296.0 * score[k]


cdef inline void add_points(const int32_t* points, const uint8_t* slots, intp width,
                            int32_t* score) noexcept nogil:
    """Two probes to a word, which neither overflows. Compilers do not vectorise the plain loop."""
    cdef uint64_t[WORDS] total
    cdef uint64_t word
    cdef intp j, k
    memset(total, 0, sizeof(total))
    for j in range(width):
        for k in range(WORDS):
            memcpy(&word, points + (j * SLOTS + slots[j]) * PROBES + 2 * k, 8)
            total[k] += word
    memcpy(score, total, sizeof(total))

"""The loops that find rows which agree with each other."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from lrtc._data.hashing cimport bits_of
from lrtc._native.cells cimport Cells, doubles_of, ints_of, optional_doubles
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np

cnp.import_array()


cdef enum:
    ANCHORS = 32  # a bit each
    SLOTS = ANCHORS + 1  # slot 0 is for the values that no anchor has
    HASH_BITS = 10
    WORDS = 8  # that hold a short for each anchor

MOST_ANCHORS = ANCHORS


def persistence(matrix, n_levels, rows, intp lag, intp n_trials):
    """By column, in standard errors: how much more a row is like the next than one `lag` on.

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


cdef struct Column:  # a perfect hash table of the anchors' values
    uint64_t multiplier
    uint64_t bits[SLOTS]
    uint32_t anchors[SLOTS]  # those that have the value
    uint8_t slot[1 << HASH_BITS]


cdef inline uint8_t* slot_for(Column* column, uint64_t bits) noexcept nogil:
    return column.slot + ((bits ^ bits >> 32) * column.multiplier >> (64 - HASH_BITS))


@cython.final
cdef class Anchors(Workspace):
    """Compares a few rows of a dense table with all rows, at one look-up per cell."""

    cdef intp n_rows, width, count
    cdef const int32_t* row
    cdef const double* weight
    cdef Column* columns
    cdef const double* x
    cdef uint8_t* slots  # by cell
    cdef const double* totals  # by column and slot, the weight of its rows
    cdef short* points  # by column, slot and anchor, what agreeing adds to closeness
    cdef short[ANCHORS] whole  # an anchor's closeness to itself
    cdef const int32_t* key
    cdef intp n_key

    def __init__(self, Cells cells, rows, weights=None):
        cdef intp j
        cdef Sweep sweep
        self.keep((cells, rows, weights))
        self.n_rows, self.width, self.count = cells.n_rows, cells.n_columns, min(len(rows), ANCHORS)
        self.x, self.row, self.weight = cells.data, ints_of(rows), optional_doubles(weights)
        self.columns = <Column*>self.take(self.width * sizeof(Column))
        self.slots = <uint8_t*>self.take(self.n_rows * self.width)
        with nogil:
            for j in range(self.width):
                self._list_values(cells, j, self.columns + j)
            plan(&sweep, self, self.n_rows, 8.0 * self.n_rows * self.width, self.width * SLOTS, 0)
            run(&sweep, look_up, <void*>self)
        self.totals = sweep.sums

    cdef void _list_values(self, Cells cells, intp j, Column* column) noexcept nogil:
        cdef uint64_t bits, multiplier = 1
        cdef uint8_t* slot
        cdef intp a = 0
        while a < self.count:
            if a == 0:
                memset(column, 0, sizeof(Column))
                multiplier *= 0x9E3779B97F4A7C15ULL
                column.multiplier = multiplier
            bits = bits_of(cells.at(self.row[a], j))
            slot = slot_for(column, bits)
            if not slot[0]:
                slot[0], column.bits[a + 1] = a + 1, bits
            column.anchors[slot[0]] |= <uint32_t>1 << a
            a = a + 1 if column.bits[slot[0]] == bits else 0  # two values collide: start again

    cdef void _look_up(self, intp first, intp end, double* totals) noexcept nogil:
        cdef intp i, j, slot, width = self.width
        cdef Column* columns = self.columns
        cdef const double* x
        cdef uint8_t* slots
        cdef uint64_t bits
        cdef double weight
        for i in range(first, end):
            weight = self.weight[i] if self.weight else 1
            x, slots = self.x + i * width, self.slots + i * width
            for j in range(width):
                bits = bits_of(x[j])
                slot = slot_for(columns + j, bits)[0]
                slot &= -<intp>(columns[j].bits[slot] == bits)
                slots[j] = slot
                totals[j * SLOTS + slot] += weight

    def frequencies(self):
        """The weight of the rows that have each anchor's value, as (n_anchors, n_columns)."""
        result = np.empty((self.count, self.width))
        cdef double* out = <double*>doubles_of(result)
        cdef intp a, j
        for a in range(self.count):
            for j in range(self.width):
                out[a * self.width + j] = self.totals[j * SLOTS + self._own(a, j)]
        return result

    cdef inline uint8_t _own(self, intp a, intp j) noexcept nogil:
        return self.slots[self.row[a] * self.width + j]

    def closest(self, surprise):
        """The columns in which each anchor agrees with its closest row that is no copy of it.

        Closeness is the sum of `surprise` over those columns, which has the result's shape.
        """
        cdef intp a, j, best, width = self.width
        cdef Sweep sweep
        self._award_points(doubles_of(surprise))
        with nogil:
            plan(&sweep, self, self.n_rows, 3.0 * self.n_rows * width, ANCHORS, 0, ANCHORS)
            run(&sweep, find_closest, <void*>self)
        result = np.zeros((self.count, width), dtype=bool)
        cdef uint8_t* agrees = <uint8_t*>cnp.PyArray_DATA(result)
        for a in range(self.count):
            if sweep.sums[a] < 0:
                best = <int64_t>sweep.sums[a] & 0xFFFFFFFFLL
                for j in range(width):
                    agrees[a * width + j] = self.slots[best * width + j] == self._own(a, j)
        return result

    cdef int _award_points(self, const double* surprise) except -1:
        cdef intp a, j, width = self.width
        cdef double total, most = 0
        cdef short points
        self.points = <short*>self.zeros(width * SLOTS * ANCHORS // 4)
        memset(self.whole, 0, sizeof(self.whole))
        for a in range(self.count):
            total = 0
            for j in range(width):
                total += surprise[a * width + j]
            most = max(most, total)
        for a in range(self.count):
            for j in range(width):
                points = <short>(surprise[a * width + j] / ((most + 1) / 30_000))
                self.points[(j * SLOTS + self._own(a, j)) * ANCHORS + a] = points
                self.whole[a] += points
        return 0

    cdef void _find_closest(self, intp first, intp end, double* best) noexcept nogil:
        """`best` is the row less 2^32 times its closeness, so the least is the first closest."""
        cdef short[ANCHORS] score
        cdef short[ANCHORS] record
        cdef intp i, a
        cdef short improves
        memset(record, 0, sizeof(record))
        for i in range(first, end):
            self._add_points(self.slots + i * self.width, score)
            improves = 0
            for a in range(ANCHORS):
                improves |= (score[a] > record[a]) & (score[a] < self.whole[a])
            if improves:
                for a in range(ANCHORS):
                    if record[a] < score[a] < self.whole[a]:
                        record[a], best[a] = score[a], i - 4294967296.0 * score[a]

    cdef inline void _add_points(self, const uint8_t* slots, short* score) noexcept nogil:
        """Four to a word, which none overflows. Compilers do not vectorise the plain loop."""
        cdef uint64_t[WORDS] total
        cdef uint64_t word
        cdef intp j, k
        memset(total, 0, sizeof(total))
        for j in range(self.width):
            for k in range(WORDS):
                memcpy(&word, self.points + (j * SLOTS + slots[j]) * ANCHORS + 4 * k, 8)
                total[k] += word
        memcpy(score, total, sizeof(total))

    def neighbours(self, key):
        """For each anchor, the weight of the rows that differ from it in just one of the `key`
        columns, by column; and last, of those that differ in none.
        """
        cdef intp i, size = self.count * (len(key) + 1)
        cdef Sweep sweep
        self.key, self.n_key = ints_of(key), len(key)
        with nogil:
            plan(&sweep, self, self.n_rows, 4.0 * self.n_rows * self.n_key, size, 0)
            run(&sweep, count_neighbours, <void*>self)
        result = np.empty((self.count, self.n_key + 1))
        cdef double* out = <double*>doubles_of(result)
        for i in range(size):
            out[i] = sweep.sums[i]
        return result

    cdef void _count_neighbours(self, intp first, intp end, double* sums) noexcept nogil:
        cdef intp i, k, n = self.n_key
        cdef uint32_t none, one, agree, every = (1ULL << self.count) - 1
        for i in range(first, end):
            none, one = every, 0
            for k in range(n):
                agree = self._agreeing(i, self.key[k])
                none, one = none & agree, one & agree | none & ~agree
                if k % 8 == 7 and not none | one:  # seldom, as it is hard to predict
                    break
            if none | one:
                self._credit(none | one, i, sums)

    cdef inline uint32_t _agreeing(self, intp row, intp j) noexcept nogil:
        return self.columns[j].anchors[self.slots[row * self.width + j]]

    cdef inline void _credit(self, uint32_t anchors, intp row, double* sums) noexcept nogil:
        """Count a row for anchors from which it differs in one column at most."""
        cdef intp a, k, place, n = self.n_key
        while anchors:
            a, place = lowest_bit(anchors), n
            for k in range(n):
                place -= (n - k) * (~self._agreeing(row, self.key[k]) >> a & 1)
            sums[a * (n + 1) + place] += self.weight[row] if self.weight else 1
            anchors &= anchors - 1


cdef inline intp lowest_bit(uint32_t word) noexcept nogil:
    """Its place, which is the exponent of its value."""
    return <intp>(bits_of(word & ~(word - 1)) >> 52) - 1023


cdef void look_up(void* own, intp first, intp end, double* sums, double* scratch) noexcept nogil:
    (<Anchors>own)._look_up(first, end, sums)


cdef void find_closest(void* own, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    (<Anchors>own)._find_closest(first, end, sums)


cdef void count_neighbours(void* own, intp first, intp end, double* sums,
                           double* scratch) noexcept nogil:
    (<Anchors>own)._count_neighbours(first, end, sums)

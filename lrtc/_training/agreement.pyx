"""The loops that find rows which agree with each other."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from lrtc._data.hashing cimport bits_of
from lrtc._native.cells cimport Cells, doubles_of, ints_of, optional_doubles
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np


cdef enum:
    ANCHORS = 32  # a bit each
    SLOTS = ANCHORS + 1  # slot 0 is for the values that no anchor has
    HASH_BITS = 10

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
    double weight[SLOTS]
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
    cdef uint8_t* slots  # by cell

    def __init__(self, Cells cells, rows, weights=None):
        cdef intp j
        self.keep((rows, weights))
        self.n_rows, self.width, self.count = cells.n_rows, cells.n_columns, min(len(rows), ANCHORS)
        self.row, self.weight = ints_of(rows), optional_doubles(weights)
        self.columns = <Column*>self.take(self.width * sizeof(Column))
        self.slots = <uint8_t*>self.take(self.n_rows * self.width)
        with nogil:
            for j in range(self.width):
                self._list_values(cells, j, self.columns + j)
            self._look_up(cells)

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

    cdef int _look_up(self, Cells cells) except -1 nogil:
        cdef intp i, j, width = self.width
        cdef Column* columns = self.columns
        cdef const double* x = cells.data
        cdef uint8_t* slots = self.slots
        cdef uint64_t bits
        cdef uint8_t slot
        cdef double weight
        for i in range(self.n_rows):
            weight = self.weight[i] if self.weight else 1
            for j in range(width):
                bits = bits_of(x[i * width + j])
                slot = slot_for(columns + j, bits)[0]
                slot *= columns[j].bits[slot] == bits
                slots[i * width + j] = slot
                columns[j].weight[slot] += weight
            note_work(8 * width)
        return 0

    def frequencies(self):
        """The weight of the rows that have each anchor's value, as (n_anchors, n_columns)."""
        result = np.empty((self.count, self.width))
        cdef double* out = <double*>doubles_of(result)
        cdef intp a, j
        for a in range(self.count):
            for j in range(self.width):
                out[a * self.width + j] = self.columns[j].weight[self._own(a, j)]
        return result

    cdef inline uint8_t _own(self, intp a, intp j) noexcept nogil:
        return self.slots[self.row[a] * self.width + j]

    def closest(self, surprise):
        """The columns in which each anchor agrees with its closest row that is no copy of it.

        Closeness is the sum of `surprise` over those columns, which has the result's shape.
        """
        cdef const double* size = doubles_of(surprise)
        cdef double unit = (surprise.sum(axis=1).max() + 1) / 30_000
        cdef intp a, j, width = self.width
        cdef short* points = <short*>self.zeros(width * SLOTS * ANCHORS // 4)
        cdef short[ANCHORS] whole
        cdef intp[ANCHORS] best
        for a in range(ANCHORS):
            whole[a], best[a] = 0, -1
        for a in range(self.count):
            for j in range(width):
                points[(j * SLOTS + self._own(a, j)) * ANCHORS + a] = <short>(
                    size[a * width + j] / unit
                )
                whole[a] += <short>(size[a * width + j] / unit)
        with nogil:
            self._find_closest(points, whole, best)
        result = np.zeros((self.count, width), dtype=bool)
        cdef uint8_t[:, ::1] agrees = result.view(np.uint8)
        for a in range(self.count):
            if best[a] >= 0:
                for j in range(width):
                    agrees[a, j] = self.slots[best[a] * width + j] == self._own(a, j)
        return result

    cdef int _find_closest(self, const short* points, const short* whole,
                           intp* best) except -1 nogil:
        cdef short[ANCHORS] score
        cdef short[ANCHORS] record
        cdef const short* own
        cdef intp i, j, a
        cdef short improves
        memset(record, 0, sizeof(record))
        for i in range(self.n_rows):
            memset(score, 0, sizeof(score))
            for j in range(self.width):
                own = points + (j * SLOTS + self.slots[i * self.width + j]) * ANCHORS
                for a in range(ANCHORS):
                    score[a] += own[a]
            improves = 0
            for a in range(ANCHORS):
                improves |= (score[a] > record[a]) & (score[a] < whole[a])
            if improves:
                for a in range(ANCHORS):
                    if record[a] < score[a] < whole[a]:
                        record[a], best[a] = score[a], i
            note_work(16 * self.width)
        return 0

    def neighbours(self, key):
        """For each anchor, the weight of the rows that differ from it in just one of the `key`
        columns, by column; and last, of those that differ in none.
        """
        cdef const int32_t* feature = ints_of(key)
        cdef intp i, k, n = len(key)
        cdef uint32_t none, one, agree
        result = np.zeros((self.count, n + 1))
        cdef double* out = <double*>doubles_of(result)
        with nogil:
            for i in range(self.n_rows):
                none, one = <uint32_t>-1, 0
                for k in range(n):
                    agree = self._agreeing(i, feature[k])
                    none, one = none & agree, one & agree | none & ~agree
                    if not none | one:
                        break
                self._credit(none, i, out + n, n + 1)
                if one:
                    for k in range(n):
                        self._credit(one & ~self._agreeing(i, feature[k]), i, out + k, n + 1)
                note_work(4 * n)
        return result

    cdef inline uint32_t _agreeing(self, intp row, intp j) noexcept nogil:
        return self.columns[j].anchors[self.slots[row * self.width + j]]

    cdef inline void _credit(self, uint32_t anchors, intp row, double* out,
                             intp step) noexcept nogil:
        cdef intp a
        if anchors:
            for a in range(self.count):
                out[a * step] += (anchors >> a & 1) * (self.weight[row] if self.weight else 1)

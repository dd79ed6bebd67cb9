"""Cuts each numeric feature into intervals, and finds that of each row."""

cimport cython
from libc.math cimport INFINITY

from lrtc._native.cells cimport doubles_of, ints_of, optional_doubles
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport fill
from lrtc._solver.reader cimport Reader, move_to, read_numbers

from lrtc._config import tuning


cdef intp MOST_BINS = tuning.MOST_BINS


@cython.final
cdef class Binning(Workspace):
    """The `sample` has a sorted row for each of the `features`, which sets its intervals."""

    def __init__(self, Rows rows, features, sample, weights):
        cdef intp j, n = len(features), room = min(2 * MOST_BINS + 2, sample.shape[1]) + 2
        cdef Sweep sweep
        self.keep((features, sample, weights))
        self.rows, self.feature, self.n_sampled = rows, ints_of(features), sample.shape[1]
        self.sample, self.sample_weights = doubles_of(sample), optional_doubles(weights)
        self.intervals = <Intervals*>self.take(n * sizeof(Intervals))
        for j in range(n):
            self.intervals[j] = Intervals(0, <uint16_t*>self.take(2 * rows.n_rows),
                                          self.zeros(room), self.doubles(room), self.doubles(room))
        with nogil:
            plan(&sweep, self, n, 64.0 * n * rows.n_rows, 0, 2 * room)
            run(&sweep, cut_features, <void*>self)

    cdef void _cut(self, intp place, double* edge) noexcept nogil:
        cdef Intervals* own = self.intervals + place
        cdef intp top = 1, first = place * self.n_sampled
        own.n_bins = place_edges(self.sample + first,
                                 self.sample_weights + first if self.sample_weights else NULL,
                                 self.n_sampled, edge)
        while top < own.n_bins:
            top *= 2
        fill(edge + own.n_bins - 1, top - own.n_bins + 1, INFINITY)
        fill(own.low, own.n_bins + 1, INFINITY)
        fill(own.high, own.n_bins + 1, -INFINITY)
        self._place_rows(self.feature[place], own, edge, top)
        drop_empty(own, self.rows.n_rows, <uint16_t*>edge)

    cdef void _place_rows(self, intp feature, Intervals* own, const double* edge,
                          intp top) noexcept nogil:
        """A tile's rows take each step of the search together, since one step waits on the last."""
        cdef intp t, i, n, step, at
        cdef const double* x
        cdef const double* count
        cdef uint16_t* found
        cdef Reader reader
        for t in range(self.rows.n_tiles):
            n, count = self.rows.tile_rows(t), self.rows.counts(t)
            move_to(&reader, self.rows, t, 1)
            x = read_numbers(&reader, self.rows.table, feature)
            found, step = own.of_row + t * self.rows.stride, top >> 1
            for i in range(n):
                found[i] = step * (edge[max(step - 1, 0)] <= x[i])
            while step > 1:
                step >>= 1
                for i in range(n):
                    found[i] += step & -<intp>(edge[found[i] + step - 1] <= x[i])
            for i in range(n):
                at = found[i] = found[i] if x[i] == x[i] else own.n_bins
                own.weight[at] += count[i]
                own.low[at], own.high[at] = min(own.low[at], x[i]), max(own.high[at], x[i])


cdef void cut_features(void* binning, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    cdef intp place
    for place in range(first, end):
        (<Binning>binning)._cut(place, scratch)


cdef intp place_edges(const double* values, const double* weight, intp n,
                      double* edge) noexcept nogil:
    """The least value of each bin but the first. Returns the number of bins.

    Each value has a bin if there is room, and a heavy one always.
    """
    cdef intp i, n_distinct = 0, n_bins = 1
    cdef double quota, total = 0, filled = 0, own = 0
    while n and values[n - 1] != values[n - 1]:
        n -= 1
    for i in range(n):
        n_distinct += i == 0 or values[i] != values[i - 1]
        total += weight[i] if weight else 1
    quota = 0 if n_distinct <= MOST_BINS else 2 * total / MOST_BINS * (1 + 1e-9)
    for i in range(n):
        own += weight[i] if weight else 1
        if i + 1 == n or values[i + 1] != values[i]:
            if filled and max(filled, own) > quota:
                edge[n_bins - 1], filled = values[i], 0
                n_bins += 1
            filled, own = filled + own, 0
    return n_bins


cdef void drop_empty(Intervals* own, intp n_rows, uint16_t* moved) noexcept nogil:
    cdef intp i, n = 0
    for i in range(own.n_bins + 1):
        moved[i] = n
        own.weight[n], own.low[n], own.high[n] = own.weight[i], own.low[i], own.high[i]
        n += own.weight[i] > 0 and i < own.n_bins
    for i in range(n_rows if n < own.n_bins else 0):
        own.of_row[i] = moved[own.of_row[i]]
    own.n_bins = n

"""How the values of a numeric column are spaced."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from lrtc._native.cells cimport doubles_of, optional_doubles
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np

from lrtc._config import method


cdef double FAR = method.FAR_GAP
cdef intp GAPS_BEFORE = method.GAPS_BEFORE, MOST_CODES = method.MOST_CODES
cdef intp WINDOW = method.OCCUPANCY_WINDOW


def sorted_quantiles(ordered, weights, shares):
    """The least value of each sorted row that reaches each share of its weight, by share."""
    cdef intp j, k, n, place, n_rows = len(ordered), width = ordered.shape[1]
    cdef const double* values = doubles_of(ordered)
    cdef const double* weight = optional_doubles(weights)
    cdef const double* share = doubles_of(shares)
    result = np.empty((len(shares), n_rows))
    cdef double* out = <double*>doubles_of(result)
    cdef Workspace space = Workspace()
    cdef double* reach = space.doubles(width if weight else 0)
    cdef double part, total
    for j in range(n_rows):
        n, total = count_under(values + j * width, width, INFINITY), 0  # gaps come last
        for k in range(n if weight else 0):
            reach[k] = total = total + weight[j * width + k]
        for k in range(len(shares)):
            part = share[k] * (1 - 1e-12)
            place = count_under(reach, n, part * total) if weight else <intp>(part * n)
            out[k * n_rows + j] = values[j * width + place]
    return result


cdef intp count_under(const double* ordered, intp n, double limit) noexcept nogil:
    cdef intp middle, low = 0
    while low < n:
        middle = (low + n) // 2
        low, n = (middle + 1, n) if ordered[middle] < limit else (low, middle)
    return low


cdef intp list_distinct(const double* ordered, intp n, double* distinct,
                        int32_t* place) noexcept nogil:
    """The distinct numbers, and where each first is. Returns how many there are."""
    cdef intp i, count = 0
    cdef double previous = INFINITY
    for i in range(n):
        distinct[count], place[count] = ordered[i], i
        count += (ordered[i] != previous) & (ordered[i] == ordered[i])
        previous = ordered[i]
    return count


cdef inline double half_gap(double a, double b) noexcept nogil:
    """Halved, so that it cannot overflow."""
    return abs(a / 2 - b / 2)


cdef intp count_far(const double* end, intp inward, intp n) noexcept nogil:
    """How many of `n` distinct values, from one `end` on, lie beyond a far gap."""
    cdef intp count, n_rest, n_gaps
    cdef const double* rest
    cdef double gap, usual
    for count in range(min(MOST_CODES, (n - 1) // 2), 0, -1):
        rest, n_rest = end + count * inward, n - count
        n_gaps = min(GAPS_BEFORE, n_rest // 2)
        gap = half_gap(rest[-inward], rest[0])
        usual = half_gap(rest[0], rest[n_gaps * inward]) / n_gaps
        if gap / FAR > usual:
            return count
    return 0


def far_values(ordered):
    """The (row, value) pairs of sorted rows that lie beyond a gap far wider than those before."""
    cdef intp j, i, n, width = ordered.shape[1]
    cdef const double* values = doubles_of(ordered)
    cdef Workspace space = Workspace()
    cdef double* distinct = space.doubles(width + 1)
    cdef int32_t* place = space.ints(width + 1)
    found = []
    for j in range(len(ordered)):
        n = list_distinct(values + j * width, width, distinct, place)
        for i in range(count_far(distinct, 1, n)):
            found.append((j, distinct[i]))
        for i in range(n - count_far(distinct + n - 1, -1, n), n):
            found.append((j, distinct[i]))
    return found


def occupancy(ordered):
    """For each sorted row, the share of the values that its precision allows that it has.

    It is 1 for ages in whole years, and small for ages to the day, whose ties are no accident.
    """
    cdef intp j, i, first, n, width = ordered.shape[1]
    cdef const double* values = doubles_of(ordered)
    cdef Workspace space = Workspace()
    cdef double* distinct = space.doubles(width + 1)
    cdef int32_t* place = space.ints(width + 1)
    cdef double least, total
    result = np.ones(len(ordered))
    for j in range(len(ordered)):
        n, total = list_distinct(values + j * width, width, distinct, place), 0
        for first in range(0, n - WINDOW, WINDOW):
            least = INFINITY
            for i in range(first, first + WINDOW):
                least = min(least, half_gap(distinct[i], distinct[i + 1]))
            total += (least / half_gap(distinct[first], distinct[first + WINDOW]) * WINDOW
                      * (place[first + WINDOW] - place[first]))
        if total > 0:
            result[j] = total / place[(n - 1) // WINDOW * WINDOW]
    return result

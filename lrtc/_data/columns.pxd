# Two inline helpers that columns.pyx shares with other compiled modules.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lrtc._simd.table cimport intp


cdef inline intp count_below(const double* edges, intp n, double x) noexcept nogil:
    """Return how many of `n` ascending edges are less than x.

    This binary search has no jump that depends on x, so the processor mispredicts none.
    """
    cdef intp half, first = 0
    while n > 4:
        half = n >> 1
        first += half * (edges[first + half - 1] < x)
        n -= half
    edges += first
    for half in range(n):
        first += edges[half] < x
    return first


cdef inline uint64_t bits_of(double x) noexcept nogil:
    """Return the bits of x for hashing. Both zeros give the same word, as do all NaNs."""
    cdef uint64_t word
    x += 0.0
    memcpy(&word, &x, 8)
    return word if x == x else 1

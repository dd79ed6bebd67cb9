from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lrtc._simd.table cimport intp


cdef inline intp count_below(const double* edges, intp n, double x) noexcept nogil:
    """Of ascending edges. No jump depends on x, so none is mispredicted."""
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
    """The same for both zeros, and for every NaN."""
    cdef uint64_t word
    x += 0.0
    memcpy(&word, &x, 8)
    return word if x == x else 1

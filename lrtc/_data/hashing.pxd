from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline uint64_t bits_of(double x) noexcept nogil:
    """The same for both zeros, and for every NaN."""
    cdef uint64_t word
    x += 0.0
    memcpy(&word, &x, 8)
    return word if x == x else 1

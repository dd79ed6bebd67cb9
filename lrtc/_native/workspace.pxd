from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp


cdef struct Chunk:
    Chunk* previous
    char* start
    intp size


cdef class Workspace:
    cdef object kept
    cdef Chunk* chunks
    cdef char* cursor
    cdef intp room
    cdef double work

    cdef int keep(self, object owner) except -1
    cdef int _add_chunk(self, intp n_bytes) except -1
    cdef void* take(self, intp n_bytes) except NULL
    cdef double* doubles(self, intp n) except NULL
    cdef double* zeros(self, intp n) except NULL
    cdef int32_t* ints(self, intp n) except NULL
    cdef int tick(self, double work) except -1 nogil


cdef inline void fill(double* x, intp n, double value) noexcept nogil:
    cdef intp i
    for i in range(n):
        x[i] = value


cdef extern from *:
    """
    #if defined(__GNUC__)
      #define lrtc_prefetch(address) __builtin_prefetch(address)
    #else
      #define lrtc_prefetch(address)
    #endif
    """
    void prefetch "lrtc_prefetch"(const void* address) noexcept nogil

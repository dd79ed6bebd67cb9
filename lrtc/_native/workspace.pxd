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
    cdef void* host  # a workspace that owns this one, and whose memory it uses; or NULL

    cdef int keep(self, object owner) except -1
    cdef int _add_chunk(self, intp n_bytes) except -1 nogil
    cdef void* _take_huge(self, intp n_bytes) except NULL with gil
    cdef void* take(self, intp n_bytes) except NULL nogil
    cdef double* doubles(self, intp n) except NULL nogil
    cdef double* zeros(self, intp n) except NULL nogil
    cdef int32_t* ints(self, intp n) except NULL nogil


cdef inline void fill(double* x, intp n, double value) noexcept nogil:
    cdef intp i
    for i in range(n):
        x[i] = value

cimport cython
from libc.stdint cimport int32_t, uint16_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


@cython.final
cdef class Buckets(Workspace):
    cdef const uint16_t* keys
    cdef intp stride, mask, n_rows, n_keys, n_chunks, padded
    cdef int32_t* places  # by chunk and key, where its next row goes
    cdef int32_t* start  # by key, and one more

    cdef int count(self, const uint16_t* keys, intp stride, intp n_rows, intp n_keys,
                   intp n_chunks) except -1 nogil

    cdef inline intp key(self, intp row) noexcept nogil:
        return self.keys[row * self.stride] & self.mask

    cdef inline intp first_row(self, intp chunk) noexcept nogil:
        return self.n_rows * chunk // self.n_chunks

    cdef inline int32_t* places_of(self, intp chunk) noexcept nogil:
        return self.places + chunk * self.padded

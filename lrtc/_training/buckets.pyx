"""The first half of a counting sort, after which threads can place chunks of rows on their own."""

cimport cython
from libc.string cimport memset

from lrtc._native.team cimport share
from lrtc._simd.table cimport round_up


@cython.final
cdef class Buckets(Workspace):
    cdef int count(self, const uint16_t* keys, intp stride, intp n_rows, intp n_keys,
                   intp n_chunks) except -1 nogil:
        """A row's key is as many of the low bits of `keys[row * stride]` as `n_keys` needs."""
        cdef intp key, chunk, size, total = 0
        self.keys, self.stride, self.n_rows, self.n_keys = keys, stride, n_rows, n_keys
        self.n_chunks, self.padded, self.mask = n_chunks, round_up(n_keys, 32), 0
        while self.mask < n_keys - 1:
            self.mask = 2 * self.mask + 1
        self.places, self.start = self.ints(n_chunks * self.padded), self.ints(n_keys + 1)
        share(count_chunk, <void*>self, n_chunks, 8.0 * n_rows)
        for key in range(n_keys):
            self.start[key] = total
            for chunk in range(n_chunks):
                size, self.places_of(chunk)[key] = self.places_of(chunk)[key], total
                total += size
        self.start[n_keys] = total
        return 0


cdef void count_chunk(void* own, intp chunk, intp seat) noexcept nogil:
    cdef int32_t* counts = (<Buckets>own).places_of(chunk)
    cdef intp row
    memset(counts, 0, (<Buckets>own).n_keys * sizeof(int32_t))
    for row in range((<Buckets>own).first_row(chunk), (<Buckets>own).first_row(chunk + 1)):
        counts[(<Buckets>own).key(row)] += 1

# What compiled modules use for memory, arrays and passes over rows. runtime.pyx describes them.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from lrtc._simd.table cimport intp, prefetch


# The header of one allocation, which offers `size` bytes from `start`.
cdef struct Chunk:
    Chunk* previous
    char* start
    intp size


cdef class Workspace:
    cdef object kept
    cdef Chunk* chunks
    cdef char* cursor  # the first free byte of the chunk that small arrays share
    cdef intp room  # the free bytes from there on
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


@cython.final
cdef class Cells:
    cdef readonly object matrix
    cdef readonly intp n_rows, n_columns
    cdef readonly bint is_sparse
    cdef dict listings  # cached lists of indicator entries, which sets of terms share
    cdef const double* data
    cdef const int32_t* indices
    cdef const int32_t* indptr

    cdef inline void fetch(self, intp row, intp column) noexcept nogil:
        """Start loading a cell that is needed soon. A deep node's rows lie far apart."""
        if not self.is_sparse:
            prefetch(self.data + row * self.n_columns + column)

    cdef inline double at(self, intp row, intp column) noexcept nogil:
        """Return one cell. In a sparse table, this takes a binary search within the row."""
        if not self.is_sparse:
            return self.data[row * self.n_columns + column]
        cdef intp middle, low = self.indptr[row], high = self.indptr[row + 1]
        while low < high:
            middle = (low + high) >> 1
            if self.indices[middle] == column:
                return self.data[middle]
            if self.indices[middle] < column:
                low = middle + 1
            else:
                high = middle
        return 0


cdef const double* doubles_of(object array) except NULL
cdef const int32_t* ints_of(object array) except NULL
cdef const int64_t* longs_of(object array) except NULL
cdef const uint8_t* flags_of(object array) except NULL
cdef object new_doubles(intp n)
cdef object new_ints(intp n)


cdef inline const double* optional_doubles(object array) except? NULL:
    if array is None:
        return NULL
    return doubles_of(array)


# Handles the items from `first` up to `end`, and adds its results to `sums`. `sums` belongs to the
# block, and starts at 0 (infinity for a minimum). `scratch` belongs to the thread, and is not
# cleared.
ctypedef void (*Block)(void* context, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil


# A pass over items in blocks. `plan` fills it in, and `run` leaves the totals in `sums`.
cdef struct Sweep:
    intp n_items, n_blocks, n_seats
    intp n_sums, n_least, n_scratch
    double work
    double* sums
    double* scratch
    Block block
    void* context


cdef int plan(Sweep* sweep, Workspace space, intp n_items, double work, intp n_sums,
              intp n_scratch, intp n_least=*) except -1 nogil
cdef int run(Sweep* sweep, Block block, void* context) except -1 nogil
cdef int for_blocks(Block block, void* context, intp n_items, double work) except -1 nogil

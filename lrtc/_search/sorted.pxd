cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from lrtc._native.cells cimport Cells
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class SortedColumns(Workspace):
    cdef readonly Cells cells
    cdef readonly object rows, features, n_levels
    cdef intp n_rows, n_columns
    cdef const int32_t* row
    cdef const int32_t* feature
    cdef const int32_t* levels_of
    cdef uint32_t* entries
    cdef int32_t* n_present

    cdef int _allocate(self, Cells cells, rows, features, n_levels) except -1
    cdef void _read_keys(self, intp first, intp n_columns, uint64_t* keys,
                         uint64_t* seen) noexcept nogil
    cdef void _finish(self, intp column, uint64_t* keys, bint lossless) noexcept nogil
    cdef void _order_run(self, intp column, uint64_t* keys, intp n, uint32_t* out) noexcept nogil
    cdef void _deal(self, intp column, const int32_t* side, const uint32_t* move,
                    SortedColumns left, SortedColumns right) noexcept nogil
    cdef SortedColumns _part(self, rows)

    cdef inline uint32_t* column(self, intp column) noexcept nogil:
        return self.entries + column * self.n_rows

    cdef inline double value(self, intp column, intp index) noexcept nogil:
        return self.cells.at(self.row[self.column(column)[index] >> 1], self.feature[column])

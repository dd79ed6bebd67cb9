cimport cython
from libc.stdint cimport int32_t, int64_t

from lrtc._training.dataset cimport Targets, TermTable
from lrtc._simd.table cimport Entries, intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Design(Workspace):
    cdef readonly TermTable table
    cdef readonly Targets targets
    cdef readonly object rows, boost, row_offsets
    cdef readonly intp n_rows
    cdef readonly double total_count
    cdef double entries_per_row
    cdef bint by_deviation
    cdef intp stride, n_tiles
    cdef intp n_dense, n_sparse, n_columns
    cdef double* dense
    cdef double* target
    cdef double* weight
    cdef double* count
    cdef double* offset  # by output, then by row; or NULL
    # By term, in the user's units.
    cdef double* centre
    cdef double* scale
    cdef double* low
    cdef double* high
    # By column: it holds (the term's value - its centre) * factor.
    cdef int32_t* term
    cdef double* factor
    # By sparse column: it holds (entry - origin) * entry_factor.
    cdef double* origin
    cdef double* entry_factor
    cdef int32_t* implied
    cdef int64_t* entry_start
    cdef int32_t* entry_row
    cdef int32_t* entry_slot
    cdef double* entry_value

    cdef int _read_targets(self, const int32_t* rows) except -1
    cdef int _read_offsets(self, const int32_t* rows) except -1
    cdef int _gather_dense(self, const int32_t* rows) except -1 nogil
    cdef int _measure_dense(self, double* moments) except -1 nogil
    cdef int _standardise_dense(self) except -1 nogil
    cdef int _build_sparse(self, const int32_t* rows) except -1
    cdef int _measure_sparse(self, const int32_t* rows, double* seen) except -1 nogil
    cdef void _choose_sparse(self, const double* seen, int32_t* slot) noexcept nogil
    cdef int _copy_entries(self, const int32_t* rows, const int32_t* slot) except -1 nogil
    cdef double _spread(self, double low, double high, double mean, double variance) noexcept nogil
    cdef Entries entries(self, intp tile) noexcept nogil
    cdef void to_raw(self, const double* coef, intp n_out, double* raw) noexcept nogil
    cdef void from_raw(self, double* raw, intp n_out, double* sums) noexcept nogil
    cdef void scores(self, intp tile, const double* raw, intp n_out, double* out) noexcept nogil
    cdef void add_sums(self, intp tile, const double* factor, intp n_out,
                       double* raw) noexcept nogil
    cdef intp raw_size(self, intp n_out) noexcept nogil

    cdef inline double* tile(self, intp tile) noexcept nogil:
        return self.dense + tile * (self.table.n_dense + 1) * self.stride

    cdef inline intp tile_rows(self, intp tile) noexcept nogil:
        return min(self.stride, self.n_rows - tile * self.stride)

    cdef inline intp end_of_feature(self, intp column) noexcept nogil:
        """The end of the run of one feature's slopes of one detail, or of its indicators."""
        cdef int32_t feature = self.table.feature[self.term[column]]
        cdef intp end = self.table.n_slopes, detail = self.table.detail_of(self.term[column])
        if self.term[column] >= end:
            end = self.table.n_terms
        while (column < self.n_columns and self.term[column] < end
               and self.table.feature[self.term[column]] == feature
               and self.table.detail_of(self.term[column]) == detail):
            column += 1
        return column

    cdef inline double deviation(self, intp column) noexcept nogil:
        return self.scale[self.term[column]] * self.factor[column]

    cdef inline double tile_work(self) noexcept nogil:
        """Roughly the multiplications in one pass over a tile, for one output."""
        cdef double n_entries = self.entry_start[self.n_rows] if self.n_sparse else 0
        return self.stride * (self.n_dense + 8) + 8 * n_entries / self.n_tiles

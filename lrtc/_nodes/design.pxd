cimport cython
from libc.stdint cimport int32_t, int64_t

from lrtc._nodes.measures cimport Measures
from lrtc._simd.table cimport Entries, Precision, intp


@cython.final
cdef class Design(Measures):
    cdef const Precision* precision
    cdef bint is_single
    cdef intp n_dense, n_sparse, n_columns
    cdef char* dense
    # By column: it holds (the term's value - its centre) * factor.
    cdef int32_t* term
    cdef double* factor
    # By sparse column: it holds (entry - origin) * entry_factor.
    cdef double* origin
    cdef double* entry_factor
    cdef int32_t* implied
    cdef int32_t* slot  # by term: its sparse column, or -1
    cdef int64_t* first_entry  # by tile
    cdef int32_t* entry_start
    cdef int32_t* entry_row
    cdef int32_t* entry_slot
    cdef char* entry_value

    cdef int hold_all(self, bint is_single) except -1 nogil
    cdef bint _lists_pay(self) noexcept nogil
    cdef int _add_columns(self, intp n_terms) except -1 nogil
    cdef int _add_sparse_columns(self) except -1 nogil
    cdef int _fill(self, bint is_single) except -1 nogil
    cdef void _fill_dense(self, intp t) noexcept nogil
    cdef void _fill_sparse(self, intp t) noexcept nogil
    cdef Entries entries(self, intp t) noexcept nogil
    cdef intp raw_size(self, intp n_out) noexcept nogil
    cdef void to_raw(self, const double* coef, intp n_out, double* raw) noexcept nogil
    cdef void from_raw(self, double* raw, intp n_out, double* sums) noexcept nogil
    cdef void scores(self, intp t, const double* raw, intp n_out, double* out) noexcept nogil
    cdef void add_sums(self, intp t, double* factor, intp n_out, double* raw) noexcept nogil

    cdef inline char* column(self, intp t, intp column) noexcept nogil:
        return self.dense + (t * self.n_dense + column) * self.stride * self.precision.item_size

    cdef inline double value_of(self, const Entries* entries, intp e) noexcept nogil:
        return (<float*>entries.value)[e] if self.is_single else (<double*>entries.value)[e]

    cdef inline intp end_of_feature(self, intp column) noexcept nogil:
        """The end of the run of one feature's slopes, or of its indicators."""
        cdef int32_t feature = self.table.feature[self.term[column]]
        cdef intp end = self.table.n_slopes
        if self.term[column] >= end:
            end = self.table.n_terms
        while (column < self.n_columns and self.term[column] < end
               and self.table.feature[self.term[column]] == feature):
            column += 1
        return column

    cdef inline double deviation(self, intp column) noexcept nogil:
        return self.scale[self.term[column]] * self.factor[column]

    cdef inline double pass_work(self, intp n_out) noexcept nogil:
        """Roughly the multiplications in one pass over the rows."""
        cdef double n_entries = self.table.entries_per_row if self.n_sparse else 0
        return self.n_rows * (n_out * (self.n_dense + 24.0) + n_entries * (12 + 2 * n_out))

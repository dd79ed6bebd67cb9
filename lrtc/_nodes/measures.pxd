from libc.stdint cimport int64_t

from lrtc._nodes.rows cimport Rows
from lrtc._simd.table cimport Scaling, intp


cdef struct Sums:  # where each kind is, in the sums of a pass
    double* ends  # by slope: its least value, and minus its greatest
    double* moments  # by dense slope
    double* records  # by sparse term


cdef class Measures(Rows):
    cdef bint by_deviation
    # By term, in the user's units. A term is divided by its `spread`, which is 0 if constant.
    cdef double* centre
    cdef double* scale
    cdef double* spread
    cdef double* low
    cdef double* high
    cdef double* share  # by sparse term: the mean of its entries
    cdef double own_entries_per_row
    cdef int64_t* tile_entries  # how many the table lists for each tile's rows
    cdef intp record_size
    cdef Scaling* scalings
    cdef Sums sums

    cdef int measure(self) except -1 nogil
    cdef intp _lay_out(self, double* memory, Sums* sums) noexcept nogil
    cdef bint _fit_units_to_ranges(self) noexcept nogil
    cdef void _add_tile(self, intp t, double* sums, double* scratch) noexcept nogil
    cdef void _add_dense(self, intp t, Sums* sums) noexcept nogil
    cdef void _add_entries(self, intp t, Sums* sums, double* vectors) noexcept nogil
    cdef void _add_values(self, intp row, double count, Sums* sums) noexcept nogil
    cdef void _describe_dense(self, intp j) noexcept nogil
    cdef void _complete_implied(self) noexcept nogil
    cdef void _describe_sparse(self, intp j) noexcept nogil
    cdef double _spread(self, double low, double high, double mean, double variance) noexcept nogil
    cdef double _entry_unit(self, intp j) noexcept nogil

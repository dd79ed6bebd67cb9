cimport cython
from libc.stdint cimport int32_t, uint32_t

from lrtc._native.workspace cimport Workspace
from lrtc._search.sorted cimport SortedColumns
from lrtc._simd.table cimport intp
from lrtc._training.dataset cimport Targets


cdef enum:  # as in CRITERIA
    LOGISTIC
    INFORMATION_GAIN
    GAIN_RATIO
    GINI
    N_CRITERIA


cdef struct Part:  # a node's rows, and their columns laid out as in SortedColumns
    intp n_rows
    const int32_t* row
    const uint32_t* entries


cdef struct Purity:  # summed over branches, in each of which class k weighs w_k and all weigh w
    double right  # the largest w_k
    double classes  # w_k log w_k
    double sizes  # w log w
    double squares  # w_k^2 / w


cdef struct Cut:
    double merit
    Purity purity
    intp index  # in the sorted column, of the first row on the right; -1 if there is no cut
    double count  # to its left
    bint missing_left


cdef struct Attribute:
    double shown[N_CRITERIA]  # each criterion's score of its own best cut
    double scores[N_CRITERIA]  # of the division that the deciding criterion would make
    bint is_scored, is_allowed
    Cut cut
    intp n_cuts, n_present


cdef struct Division:
    intp column, feature, n_branches, n_levels  # the last is negative for a number
    int32_t fallback
    bint has_gaps
    double threshold, gain, n_cuts


cdef struct Scratch:
    double* sums
    int32_t* slot_of_code


@cython.final
cdef class AttributeSearch(Workspace):
    cdef SortedColumns columns
    cdef Targets targets
    cdef double min_leaf
    cdef intp criterion
    cdef const double* x_log_xs  # of each whole number, if every row weighs 1
    cdef Attribute* attributes
    cdef Scratch* scratch  # by seat

    # Of the node in hand. Its classes are numbered among those that it has.
    cdef Part part
    cdef intp n_classes
    cdef int32_t* label
    cdef int32_t* label_of_class
    cdef double* weight  # with class weights; NULL if all are 1
    cdef double* count  # for leaf minimums; NULL if all are 1
    cdef double* total
    cdef double total_weight, total_count
    cdef Purity whole

    cdef int _make_scratch(self) except -1
    cdef intp levels_of(self, intp column) noexcept nogil
    cdef int divide(self, Part part, double* table, Division* division) except -1 nogil
    cdef void list_branches(self, Division* division, int32_t* level_branch) noexcept nogil
    cdef void _read_labels(self) noexcept nogil
    cdef double _value(self, intp column, intp index) noexcept nogil
    cdef intp _count_present(self, intp column) noexcept nogil
    cdef void _score_numbers(self, intp column, Attribute* attribute,
                             double* sums) noexcept nogil
    cdef void _score_levels(self, intp column, Attribute* attribute,
                            Scratch* scratch) noexcept nogil
    cdef void _describe(self, Purity purity, double* scores) noexcept nogil
    cdef void _place_threshold(self, Division* division) noexcept nogil

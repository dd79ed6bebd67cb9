"""A split on one feature, while the tree grows."""

from libc.stdint cimport int32_t

from lrtc._model.branch cimport branch_of
from lrtc._native.cells cimport Cells, ints_of, new_ints
from lrtc._native.sweep cimport for_blocks


cdef struct Routing:
    void* split
    void* cells
    const int32_t* row
    const int32_t* table
    int32_t* branch


cdef class Split:
    """The fields that route rows are those of `Tree`.

    `n_levels` counts the levels that the node had, and `n_cuts` the cuts that were searched.
    """

    def __init__(self, feature, threshold=0.0, fallback=0, level_branch=None, n_branches=2,
                 gain=0.0):
        self.feature, self.threshold, self.fallback = feature, threshold, fallback
        self.level_branch, self.n_branches, self.gain = level_branch, n_branches, gain
        self.n_cuts = 1

    @property
    def luck(self):
        """The nats that the best division of that many levels gains by chance."""
        return max(self.n_levels - 2, 0) / 2.0

    def is_like(self, Split other):
        if (self.feature, self.threshold, self.fallback) != (other.feature, other.threshold,
                                                             other.fallback):
            return False
        return self.level_branch is None or self.level_branch.data == other.level_branch.data

    def route(self, Cells cells, rows):
        """Each row's branch."""
        result = new_ints(len(rows))
        cdef Routing routing = Routing(<void*>self, <void*>cells, ints_of(rows), NULL,
                                       <int32_t*>ints_of(result))
        cdef intp n = len(rows)
        if self.level_branch is not None:
            routing.table = ints_of(self.level_branch)
        with nogil:
            for_blocks(route_rows, &routing, n, 16.0 * n)
        return result


cdef void route_rows(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Routing own = (<Routing*>context)[0]
    cdef intp i, feature = (<Split>own.split).feature, fallback = (<Split>own.split).fallback
    cdef double threshold = (<Split>own.split).threshold
    for i in range(first, end):
        (<Cells>own.cells).fetch(own.row[min(i + 32, end - 1)], feature)
        own.branch[i] = branch_of((<Cells>own.cells).at(own.row[i], feature), threshold, own.table,
                                  fallback)

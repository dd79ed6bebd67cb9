"""A split on one feature, while the tree grows."""

from libc.stdint cimport int32_t

from lrtc._model.branch cimport branch_of
from lrtc._native.cells cimport Cells, ints_of, new_ints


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
        cdef const int32_t* row = ints_of(rows)
        cdef const int32_t* table = NULL
        cdef intp i, n = len(rows)
        result = new_ints(n)
        cdef int32_t* out = <int32_t*>ints_of(result)
        if self.level_branch is not None:
            table = ints_of(self.level_branch)
        with nogil:
            for i in range(n):
                cells.fetch(row[min(i + 32, n - 1)], self.feature)
                out[i] = branch_of(cells.at(row[i], self.feature), self.threshold, table,
                                   self.fallback)
        return result

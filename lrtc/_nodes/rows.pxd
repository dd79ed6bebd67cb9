from libc.stdint cimport int32_t

from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport Loss, Tile, intp
from lrtc._training.dataset cimport Targets, TermTable


cdef class Rows(Workspace):
    cdef readonly TermTable table
    cdef readonly Targets targets
    cdef readonly object rows, boost
    cdef readonly intp n_rows
    cdef const int32_t* row
    cdef const double* boosts
    cdef bint is_weighted
    cdef intp stride, n_tiles, padding
    # Once they are read.
    cdef readonly double total_count
    cdef double* target
    cdef double* count
    cdef double* weight
    cdef double* present  # each class's weight; for regression, the weight and the weighted sum
    cdef intp n_present
    # Once they are chosen.
    cdef Loss loss
    cdef intp n_outputs, reference
    cdef double* classes

    cdef int point_at(self, TermTable table, Targets targets, rows, boost) except -1
    cdef int read(self) except -1 nogil
    cdef void _read_tile(self, intp t) noexcept nogil
    cdef void _add_up_classes(self, intp t, double* sums) noexcept nogil
    cdef int choose_outputs(self, bint keeps_all, const double* inherited,
                            bint may_pair) except -1 nogil

    cdef inline intp tile_rows(self, intp t) noexcept nogil:
        return min(self.stride, self.n_rows - t * self.stride)

    cdef inline intp padded_rows(self, intp t) noexcept nogil:
        return (self.tile_rows(t) + self.padding - 1) & -self.padding

    cdef inline double* counts(self, intp t) noexcept nogil:
        """Without weights, all tiles but the last share one row of ones."""
        cdef intp place = t if self.is_weighted else <intp>(t < self.n_tiles - 1)
        return self.count + place * self.stride

    cdef inline double* weights(self, intp t) noexcept nogil:
        return self.weight + t * self.stride if self.weight else self.counts(t)

    cdef inline intp output(self, intp k) noexcept nogil:
        """Which of the whole model's outputs the k-th here is."""
        return <intp>self.classes[k] if self.targets.n_outputs > 1 else 0

    cdef inline Tile tile(self, intp t, double* fitted) noexcept nogil:
        return Tile(self.loss, self.padded_rows(t), self.stride, self.n_outputs, self.classes,
                    self.target + t * self.stride, self.weights(t),
                    not (self.is_weighted or self.weight), fitted)

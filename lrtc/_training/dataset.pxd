# Declares the classes of `dataset.pyx` for other compiled modules, with their inline helpers.


cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from lrtc._model.scorer cimport Codes
from lrtc._native.runtime cimport Cells, Workspace, fill
from lrtc._simd.table cimport Loss, TweedieShape, intp


cdef enum:
    MISSING = -1


@cython.final
cdef class Targets:
    cdef readonly object values, weights, class_weights, offset, exposures
    cdef Loss loss
    cdef TweedieShape shape
    cdef const double* known  # by row: what `Tile.known` holds
    cdef const double* exposure
    cdef readonly intp n_classes, n_outputs
    cdef const double* value
    cdef const double* weight
    cdef const double* class_weight
    cdef readonly bint counts_rows
    cdef object sides
    cdef const double* side

    cdef void _add_totals(self, const int32_t* row, intp n, double* total) noexcept nogil
    cdef void _add_rates(self, const int32_t* row, intp n, double* total) noexcept nogil

    cdef inline double label(self, intp row) noexcept nogil:
        """Return a row's target, or its class's side if the targets are `two_sided`."""
        return self.side[<intp>self.value[row]] if self.side else self.value[row]

    cdef inline double count(self, intp row, const double* boost) noexcept nogil:
        """Return a row's sample weight, times its stratum's `boost` if that is given.

        The strata are the classes, or for rates the rows without and with an event.
        """
        cdef double weight = self.weight[row] if self.weight else 1
        if not boost:
            return weight
        return weight * boost[<intp>self.value[row] if self.n_classes else self.value[row] > 0]

    cdef inline double cost(self, intp row) noexcept nogil:
        return self.class_weight[<intp>self.value[row]] if self.class_weight else 1


@cython.final
cdef class TermTable(Workspace):
    cdef readonly Cells cells
    cdef readonly object terms
    cdef readonly intp n_terms, n_slopes
    cdef intp n_dense
    cdef bint is_tall  # the table is too large for the cache
    cdef double entries_per_row
    cdef Codes codes
    cdef const int32_t* feature
    cdef const int32_t* level
    cdef const double* start
    cdef const double* stop
    cdef const double* fill
    cdef const int64_t* entry_start
    cdef const int32_t* entry_term
    cdef const double* entry_value
    cdef const double* least_spread
    cdef const double* unit
    cdef const double* shift
    cdef int32_t* implied
    cdef char* is_reference

    cdef inline double filled(self, intp row, intp slope) noexcept nogil:
        """Return the value of a slope's feature, or its fill if that is missing or special."""
        cdef intp feature = self.feature[slope]
        cdef double x = self.codes.ordinary(feature, self.cells.at(row, feature))
        return x if x == x else self.fill[slope]

    cdef inline double indicated(self, intp term) noexcept nogil:
        """Return the cell value for which an indicator is 1: a level, NaN or a special value."""
        if self.level[term] >= 0:
            return self.level[term]
        if self.level[term] == MISSING:
            return NAN
        return self.codes.value[term - self.codes.first_term]

    cdef int _point_at(self, terms) except -1
    cdef int _list_indicators(self) except -1

"""The training data as compiled code reads it, and the passes over its rows and columns.

`Targets` and `TermTable` are the input of the node solver and of the split search. The included
files serve the Python files of `_training`: they describe columns, draw samples, assign folds, and
find rows that depend on each other.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, exp, fabs, isnan, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memmove, memset

from lrtc._data.columns cimport bits_of, count_below
from lrtc._model.scorer cimport Codes
from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, flags_of, for_blocks, ints_of, longs_of, new_doubles,
    new_ints, optional_doubles, plan, run,
)
from lrtc._native.team cimport BLOCK_WORK, share
from lrtc._simd.table cimport (
    LOGISTIC, SOFTMAX, SQUARED, TWEEDIE, TweedieShape, intp, prefetch, round_up,
)

import numpy as np

from lrtc._config import method, tuning

cnp.import_array()

include "listing.pxi"
include "columns.pxi"
include "samples.pxi"
include "folds.pxi"
include "groups.pxi"
include "dependence.pxi"


cdef enum:
    CELLS_IN_CACHE = 1 << 18


cdef struct Listed:
    void* targets
    const int32_t* row


@cython.final
cdef class Targets:
    """Holds each row's class code or number as float64, with optional weights.

    `n_classes` is 0 for regression. With `counts_rows`, CART's leaf minimums count rows, whatever
    their weights. Two classes may have an `offset`, which is added to each row's logit. With
    `exposures`, the numbers are rates, and have a Tweedie loss.
    """

    def __init__(self, values, intp n_classes, weights=None, class_weights=None,
                 bint counts_rows=False, offset=None, exposures=None):
        self.counts_rows = counts_rows
        self.values = values
        self.weights = weights
        self.class_weights = class_weights
        self.n_classes = n_classes
        self.n_outputs = n_classes if n_classes > 2 else 1
        self.value = doubles_of(values)
        self.weight, self.class_weight = optional_doubles(weights), optional_doubles(class_weights)
        self.offset, self.exposures = offset, exposures
        self.loss = SOFTMAX if n_classes > 2 else LOGISTIC if n_classes else SQUARED
        self.known = optional_doubles(offset)
        if exposures is not None:
            self.loss = TWEEDIE
            self.shape = TweedieShape(exposures.power, exposures.mean_precision, exposures.zero)
            self.known = doubles_of(exposures.precision)
            self.exposure = doubles_of(exposures.exposure)

    def reweighted(self, weights, class_weights, bint counts_rows=False):
        """Return the same rows with other weights, either of which may be None."""
        return Targets(self.values, self.n_classes, weights, class_weights, counts_rows,
                       self.offset, self.exposures)

    def take(self, rows):
        """Return the targets of some rows, which may repeat."""
        return Targets(
            self.values[rows], self.n_classes, None if self.weights is None else self.weights[rows],
            self.class_weights, self.counts_rows,
            None if self.offset is None else self.offset[rows],
            self.exposures and self.exposures.take(rows),
        )

    def two_sided(self, sides):
        """Return a two-class view for the node solver. `sides` has 0.0 or 1.0 for each class."""
        cdef Targets view = Targets(self.values, 2, self.weights, self.class_weights)
        view.sides = sides
        view.side = doubles_of(sides)
        return view

    def totals(self, rows):
        """Return the weight of `rows` in each class, or the sums of w, w y and w y^2 for a number.

        For rates with the exposures e, the sums are those of w, w e y, w e y^2, w e and w [y > 0].
        """
        cdef Listed listed = Listed(<void*>self, ints_of(rows))
        cdef intp n = len(rows)
        cdef intp size = self.n_classes or (5 if self.exposure else 3)
        cdef intp k
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        with nogil:
            plan(&sweep, space, n, 8.0 * n, max(size, 3), 0)
            run(&sweep, add_totals, &listed)
        result = new_doubles(size)
        for k in range(size):
            (<double*>doubles_of(result))[k] = sweep.sums[k]
        return result

    cdef void _add_totals(self, const int32_t* row, intp n, double* total) noexcept nogil:
        cdef double weight, y, first = 0, second = 0, squares = 0
        cdef intp i
        for i in range(n):
            prefetch(self.value + row[min(i + 32, n - 1)])
            weight = self.count(row[i], NULL)
            y = self.value[row[i]]
            if self.n_classes > 2:
                total[<intp>y] += weight
            else:
                first += weight * (1 - y if self.n_classes else 1)
                second += weight * y
                squares += weight * y * y
        if self.n_classes <= 2:
            total[0] = first
            total[1] = second
            total[2] = squares

    cdef void _add_rates(self, const int32_t* row, intp n, double* total) noexcept nogil:
        cdef double[5] sums = [0, 0, 0, 0, 0]
        cdef double weight, exposure, y
        cdef intp i
        for i in range(n):
            weight, y = self.count(row[i], NULL), self.value[row[i]]
            exposure = weight * self.exposure[row[i]]
            sums[0] += weight
            sums[1] += exposure * y
            sums[2] += exposure * y * y
            sums[3] += exposure
            sums[4] += weight * (y > 0)
        memcpy(total, sums, sizeof(sums))


cdef void add_totals(void* listed, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Listed* own = <Listed*>listed
    if (<Targets>own.targets).exposure:
        (<Targets>own.targets)._add_rates(own.row + first, end - first, sums)
    else:
        (<Targets>own.targets)._add_totals(own.row + first, end - first, sums)


@cython.final
cdef class TermTable(Workspace):
    """Tells compiled code where to read each term's values.

    The slopes of a dense table are read from `cells`. All other terms are stored as lists of their
    non-zero entries, by row, and are numbered there from the first such term. A feature's commonest
    level has no entries, since it is `implied` by the others.

    For a sparse table, `entries` is (start, term, value, unit, shift). The first three are the
    lists, with each value stored as (value - shift) / unit. The last two have an entry for each
    term. `least_spread` has the least that each slope may be divided by.
    """

    def __init__(self, Cells cells, terms, entries=None, least_spread=None):
        self.keep(least_spread)
        self.least_spread = optional_doubles(least_spread)
        self.cells = cells
        self.codes = Codes(terms)
        self._point_at(terms)
        self.n_terms = len(terms)
        self.n_slopes = terms.n_slopes
        self.n_dense = 0 if cells.is_sparse else self.n_slopes
        self.implied = self.ints(self.n_terms)
        memset(self.implied, -1, self.n_terms * sizeof(int32_t))
        self.is_reference = <char*>memset(self.take(self.n_terms), 0, self.n_terms)
        if entries is not None:
            self.keep(entries)
            self.entry_start, self.entry_term = longs_of(entries[0]), ints_of(entries[1])
            self.entry_value, self.unit = doubles_of(entries[2]), doubles_of(entries[3])
            self.shift = doubles_of(entries[4])
        elif self.n_terms > self.n_dense:
            self._list_indicators()
        self.is_tall = not cells.is_sparse and cells.n_rows * cells.n_columns > CELLS_IN_CACHE
        if self.entry_start:
            self.entries_per_row = <double>self.entry_start[cells.n_rows] / cells.n_rows

    cdef int _point_at(self, terms) except -1:
        self.terms = terms
        self.feature = ints_of(terms.feature)
        self.fill = doubles_of(terms.fill)
        self.level = ints_of(terms.level)
        self.start, self.stop = doubles_of(terms.start), doubles_of(terms.stop)
        return 0

    def with_bounds(self, terms):
        """Return this dense table with the starts and stops of `terms`. The lists are shared."""
        cdef TermTable other = TermTable.__new__(TermTable)
        other.keep(self)
        other._point_at(terms)
        other.cells = self.cells
        other.codes = self.codes
        other.least_spread = self.least_spread
        other.n_terms = self.n_terms
        other.n_slopes = self.n_slopes
        other.n_dense = self.n_dense
        other.entry_start, other.entry_term = self.entry_start, self.entry_term
        other.is_tall = self.is_tall
        other.entries_per_row = self.entries_per_row
        other.implied = self.implied
        other.is_reference = self.is_reference
        return other

    cdef int _list_indicators(self) except -1:
        """List each row's indicators, or reuse the lists that `cells` has cached for them."""
        cdef intp j, n_dense = self.n_dense
        terms = self.terms
        key = tuple([a.tobytes() for a in (terms.feature[n_dense:], terms.level[n_dense:],
                                           terms.special)])
        if key not in self.cells.listings:
            self.cells.listings[key] = Listing(self.cells, terms)
        cdef Listing listing = self.cells.listings[key]
        self.entry_start, self.entry_term = listing.start, listing.term
        for j in range(self.n_terms - n_dense):
            self.is_reference[n_dense + j] = listing.is_reference[j]
            if listing.implied[j] >= 0:
                self.implied[n_dense + j] = n_dense + listing.implied[j]
        return 0

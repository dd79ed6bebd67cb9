"""Passes over the columns of a table, which is dense unless they say otherwise."""

from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells, doubles_of, ints_of, new_doubles, optional_doubles
from lrtc._native.sweep cimport Sweep, for_blocks, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np


cdef enum:
    TILE = 8  # rows, whose values fill a cache line of a column
    AHEAD = 16


cdef struct Scan:
    const double* x
    intp stride  # from row to row
    const int32_t* feature
    intp n_features
    const double* weight
    const double* value
    double* out
    intp n_out


cdef Scan scan_of(Cells cells) noexcept:
    return Scan(cells.data, cells.n_columns, NULL, cells.n_columns, NULL, NULL, NULL, 0)


cdef void find_extremes(void* context, intp first, intp end, double* low,
                        double* scratch) noexcept nogil:
    """The greatest is found as the least of the negatives."""
    cdef Scan scan = (<Scan*>context)[0]
    cdef double* minus_high = low + scan.stride
    cdef const double* x
    cdef intp i, j
    for i in range(first, end):
        x = scan.x + i * scan.stride
        for j in range(scan.stride):
            low[j] = x[j] if x[j] < low[j] else low[j]
            minus_high[j] = -x[j] if -x[j] < minus_high[j] else minus_high[j]


def column_extremes(Cells cells):
    """The least and the greatest number of each column, as two rows."""
    cdef Scan scan = scan_of(cells)
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp j, width = cells.n_columns
    with nogil:
        plan(&sweep, space, cells.n_rows, 4.0 * cells.n_rows * width, 2 * width, 0, 2 * width)
        run(&sweep, find_extremes, &scan)
    result = np.empty((2, width))
    cdef double* out = <double*>doubles_of(result)
    for j in range(width):
        out[j], out[width + j] = sweep.sums[j], -sweep.sums[width + j]
    return result


cdef void weigh_values(void* context, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    cdef Scan scan = (<Scan*>context)[0]
    cdef intp i, k
    for i in range(first, end):
        for k in range(scan.n_features):
            if scan.x[i * scan.stride + scan.feature[k]] == scan.value[k]:
                sums[k] += scan.weight[i] if scan.weight else 1


def weights_of_values(Cells cells, weights, features, values):
    """For each pair of a feature and a value, the weight of the rows that have it."""
    cdef Scan scan = scan_of(cells)
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp k, n = len(features)
    scan.feature, scan.n_features = ints_of(features), n
    scan.weight, scan.value = optional_doubles(weights), doubles_of(values)
    with nogil:
        plan(&sweep, space, cells.n_rows, cells.n_rows * (16.0 + 4 * n), n, 0)
        run(&sweep, weigh_values, &scan)
    result = new_doubles(n)
    for k in range(n):
        (<double*>doubles_of(result))[k] = sweep.sums[k]
    return result


cdef void gather(void* context, intp first, intp end, double* sums,
                 double* scratch) noexcept nogil:
    cdef Scan scan = (<Scan*>context)[0]
    cdef intp tile, i, k
    for tile from first <= tile < end by TILE:
        for k in range(scan.n_features):
            for i in range(tile, min(tile + TILE, end)):
                scan.out[k * scan.n_out + i] = scan.x[i * scan.stride + scan.feature[k]]


def gather_columns(Cells cells, features, intp step):
    """A row for each feature, of its values in every `step`-th row of the table."""
    cdef Scan scan = scan_of(cells)
    scan.feature, scan.n_features = ints_of(features), len(features)
    scan.stride, scan.n_out = step * scan.stride, 1 + (cells.n_rows - 1) // step
    result = np.empty((scan.n_features, scan.n_out))
    scan.out = <double*>doubles_of(result)
    with nogil:
        for_blocks(gather, &scan, scan.n_out, scan.n_out * (16.0 + 4 * scan.n_features))
    return result


def has_gap(Cells cells, intp feature, rows):
    """Whether one of the rows lacks the feature. The table may be sparse."""
    cdef const int32_t* row = ints_of(rows)
    cdef intp i, n = len(rows)
    cdef double x
    for i in range(n):
        cells.fetch(row[min(i + AHEAD, n - 1)], feature)
        x = cells.at(row[i], feature)
        if x != x:
            return True
    return False

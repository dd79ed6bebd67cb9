"""The compiled loops of binning: the best partition of a feature into bins, and sums by bin.

The Python files of `_growth/binning` call them to turn a fitted model's curves into steps.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from lrtc._data.columns cimport count_below
from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, flags_of, ints_of, longs_of, optional_doubles, plan,
    run,
)
from lrtc._simd.table cimport intp

import numpy as np


# The best ways to join a feature's narrow slices into few bins, by dynamic programming.


cdef double TIE = 1e-9


def joining_losses(heights, weights, excesses, all_shared, all_alone, must_start):
    """Return the squared error of every possible bin, with shape (n_slices + 1, n_slices + 1).

    Entry [a, b] is for one bin of the slices `a` to `b - 1`. It is infinite if the bin is empty, or
    if `must_start` marks any of its slices after the first.

    `heights`, `weights` and `excesses` have shape (n_slices, n_curves), and the other arguments
    have shape (n_slices,). In each curve, a bin's height is the mean of its slices' heights,
    weighted by `all_shared`. A slice whose height is d above that adds weight d^2 + 2 excess d to
    the error. It also adds its `all_alone`, which is its error as a bin by itself.
    """
    cdef const double* height = doubles_of(heights)
    cdef const double* weight = doubles_of(weights)
    cdef const double* excess = doubles_of(excesses)
    cdef const double* shared = doubles_of(all_shared)
    cdef const double* alone = doubles_of(all_alone)
    cdef const uint8_t* starts_bin = flags_of(must_start.view(np.bool_))
    cdef intp a, b, c, at
    cdef intp n = heights.shape[0]
    cdef intp n_curves = heights.shape[1]
    result = np.full((n + 1, n + 1), INFINITY)
    cdef double* loss = <double*>doubles_of(result)
    cdef Workspace space = Workspace()
    cdef double* all_sums = space.doubles(3 * n_curves)
    cdef double* sums  # the three of one curve
    cdef double total, squares, saved, rise, mean
    with nogil:
        for a in range(n):
            fill(all_sums, 3 * n_curves, 0)
            total = squares = 0
            for b in range(a, n):
                if b > a and starts_bin[b]:
                    break
                total = total + shared[b]
                squares = squares + alone[b]
                saved = 0
                for c in range(n_curves):
                    at = b * n_curves + c
                    sums = all_sums + 3 * c
                    rise = height[at] - height[a * n_curves + c]
                    sums[0] += shared[b] * rise
                    sums[1] += weight[at] * rise + excess[at]
                    sums[2] += weight[at]
                    squares += (weight[at] * rise + 2 * excess[at]) * rise
                    mean = sums[0] / total
                    saved += mean * (2 * sums[1] - mean * sums[2])
                loss[a * (n + 1) + b + 1] = max(squares - saved, 0)
    return result


def best_partitions(losses):
    """Find the best partition of the slices into each number of bins, by dynamic programming.

    `losses` is the result of `joining_losses`. Returns (least, start). `least[k]` is the least loss
    of `k` bins. In the best `k` bins of the slices before `b`, the last bin begins at `start[k,
    b]`.
    """
    cdef intp a, b, k, size = len(losses)
    least = np.full((size, size), INFINITY)
    starts = np.zeros((size, size), np.int64)
    cdef const double* loss = doubles_of(losses)
    cdef double* best = <double*>doubles_of(least)
    cdef int64_t* start = <int64_t*>longs_of(starts)
    cdef double total
    best[0] = 0
    with nogil:
        for k in range(1, size):
            for a in range(k - 1, size - 1):
                for b in range(a + 1, size):
                    if loss[a * size + b] == INFINITY:
                        break
                    total = best[(k - 1) * size + a] + loss[a * size + b]
                    if total * (1 + TIE) < best[k * size + b]:
                        best[k * size + b] = total
                        start[k * size + b] = a
    return least[:, size - 1], starts


# Statistics that binning needs from all rows, and not just from a sample.


cdef enum:
    CELL_WORK = 8


cdef struct CutFeature:
    intp feature, n_thresholds, n_special, first
    const double* thresholds
    const double* special


cdef struct ExtremesJob:
    const double* data
    intp width, n_features, n_parts
    CutFeature* features


def extremes_between(Cells cells, dict thresholds, special):
    """Return the least and greatest number in each interval between a feature's thresholds.

    `thresholds` and `special` map features to arrays. Missing numbers and special values are
    ignored. The result maps each feature to [least, greatest, least, ...], without empty intervals.
    """
    cdef Workspace space = Workspace()
    cdef ExtremesJob job = ExtremesJob(
        cells.data, cells.n_columns, len(thresholds), 0,
        <CutFeature*>space.take(len(thresholds) * sizeof(CutFeature)),
    )
    cdef intp i
    for i, (feature, own) in enumerate(thresholds.items()):
        job.features[i] = CutFeature(feature, len(own), 0, job.n_parts, doubles_of(own), NULL)
        if feature in special:
            job.features[i].n_special = len(special[feature])
            job.features[i].special = doubles_of(special[feature])
        job.n_parts += len(own) + 1
    cdef Sweep sweep
    plan(&sweep, space, cells.n_rows, <double>CELL_WORK * cells.n_rows * job.n_features,
         2 * job.n_parts, 0, 2 * job.n_parts)
    with nogil:
        run(&sweep, update_extremes, &job)
    ends = np.array([sweep.sums[i] for i in range(2 * job.n_parts)]).reshape(-1, 2) * (1, -1)
    parts = np.split(ends, [job.features[i].first for i in range(1, job.n_features)])
    return {feature: own[own[:, 0] < INFINITY].ravel() for feature, own in zip(thresholds, parts)}


cdef void update_extremes(void* context, intp first, intp end, double* least,
                          double* scratch) noexcept nogil:
    """Update each interval's extremes with the rows `first` to `end - 1`.

    The greatest number is stored negated, so that blocks of rows can be combined by a minimum.
    """
    cdef const ExtremesJob* job = <ExtremesJob*>context
    cdef const CutFeature* each
    cdef intp i, j, k, at
    cdef double x
    cdef bint is_ordinary
    for i in range(first, end):
        for j in range(job.n_features):
            each = job.features + j
            x = job.data[i * job.width + each.feature]
            is_ordinary = x == x
            for k in range(each.n_special):
                is_ordinary &= x != each.special[k]
            if is_ordinary:
                at = 2 * (each.first + count_below(each.thresholds, each.n_thresholds, x))
                least[at], least[at + 1] = min(least[at], x), min(least[at + 1], -x)


cdef struct LevelWeightsJob:
    const double* codes
    const double* weight
    const int32_t* equation
    const int32_t* feature
    const int32_t* first_level
    intp width, n_features, n_levels


def level_weights(Cells cells, weights, equation, intp n_equations, features, first_level):
    """Return the weight of each level in each equation's rows, as (n_equations, n_levels).

    `equation` gives each row's equation. The levels of `features[j]` start at the column
    `first_level[j]`, and the last item of `first_level` is n_levels. No cell may hold an unseen
    level.
    """
    cdef LevelWeightsJob job = LevelWeightsJob(cells.data, optional_doubles(weights),
                                               ints_of(equation), ints_of(features),
                                               ints_of(first_level), cells.n_columns, len(features),
                                               first_level[len(features)])
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp size = n_equations * job.n_levels
    plan(&sweep, space, cells.n_rows, <double>CELL_WORK * cells.n_rows * job.n_features, size, 0)
    with nogil:
        run(&sweep, count_rows, &job)
    result = np.empty((n_equations, job.n_levels))
    memcpy(<double*>doubles_of(result), sweep.sums, size * sizeof(double))
    return result


cdef void count_rows(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    """Add the weights of the rows `first` to `end - 1` to `sums`, by equation and level."""
    cdef LevelWeightsJob job = (<LevelWeightsJob*>context)[0]
    cdef intp i, j
    cdef double* own
    cdef double weight
    for i in range(first, end):
        own = sums + job.equation[i] * job.n_levels
        weight = job.weight[i] if job.weight else 1
        for j in range(job.n_features):
            own[job.first_level[j] + <intp>job.codes[i * job.width + job.feature[j]]] += weight

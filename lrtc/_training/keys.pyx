"""Weighs the anchors' agreements with other rows against chance."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t

from lrtc._native.cells cimport doubles_of, ints_of, new_doubles
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np

from lrtc._config import method

cnp.import_array()

cdef double SPARE_NATS = method.SPARE_NATS


cdef object ranked_columns(const uint8_t* agree, const double* size, intp n_anchors, intp width):
    """By how many anchors agree, and then by surprise."""
    sums = new_doubles(2 * width)
    cdef double* total = <double*>doubles_of(sums)
    cdef intp a, j
    for a in range(n_anchors):
        for j in range(width):
            total[j] -= size[a * width + j]
            total[width + j] -= agree[a * width + j]
    return np.lexsort(sums.reshape(2, width)).astype(np.int32)


def best_key(agrees, surprise, double least):
    """The columns on which most anchors agree with their closest rows, by more surprise than
    `least`; and the share of the anchors that do.
    """
    cdef const uint8_t* agree = <const uint8_t*>cnp.PyArray_DATA(agrees)
    cdef const double* size = doubles_of(surprise)
    cdef intp a, k, best = 0, n_anchors = len(surprise), width = surprise.shape[1]
    order = ranked_columns(agree, size, n_anchors, width)
    cdef const int32_t* column = ints_of(order)
    cdef Workspace space = Workspace()
    cdef double* merit = space.zeros(width)
    cdef double* n_beyond = space.zeros(width)
    cdef double total
    for a in range(n_anchors):
        total = 0
        for k in range(width):
            if not agree[a * width + column[k]]:
                break
            total += size[a * width + column[k]]
            if total > least:
                merit[k] += sqrt(min(total - least, SPARE_NATS))
                n_beyond[k] += 1
    for k in range(width):
        best = k if merit[k] >= merit[best] else best
    return order[:best + 1], n_beyond[best] / n_anchors


def expected_strangers(neighbours, chances, key, double total):
    """By anchor, how many rows chance would give its key. By column of the key, whether it varies
    among rows that agree on the rest.

    Strangers are expected from the columns' frequencies, or from the rows that miss by one column
    if those promise more: columns are seldom independent.
    """
    cdef const int32_t* column = ints_of(key)
    cdef const double* misses = doubles_of(neighbours)
    cdef const double* chance = doubles_of(chances)
    cdef intp a, k, n = len(key), width = chances.shape[1]
    strangers, changes = new_doubles(len(chances)), np.zeros(n, bool)
    cdef double* expected = <double*>doubles_of(strangers)
    cdef uint8_t* varies = <uint8_t*>cnp.PyArray_DATA(changes)
    cdef double independent
    for a in range(len(chances)):
        independent = 1
        for k in range(n):
            independent *= chance[column[k]]
        expected[a] = independent = total * independent
        for k in range(n):
            expected[a] = max(expected[a], misses[k] * chance[column[k]])
            varies[k] |= misses[n] > 1 and misses[k] > 0 and independent < chance[column[k]]
        misses, chance = misses + n + 1, chance + width
    return strangers, changes

"""Scores the held-out rows of cross-validation."""

from libc.math cimport log
from libc.stdint cimport int32_t

from lrtc._model.scorer cimport BLOCK_ROWS, to_probabilities
from lrtc._native.cells cimport doubles_of, ints_of, optional_doubles
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._training.dataset cimport Targets

import numpy as np


def blended_losses(Targets targets, rows, own, parent, shares, floors):
    """Each row's loss under each blend of two score arrays, with shape (n_shares, n_rows).

    The loss is the squared error, or the log loss with each class's floor added to its probability,
    or without `floors` the Brier score.
    """
    cdef const int32_t* row = ints_of(rows)
    cdef const double* first = doubles_of(own)
    cdef const double* second = doubles_of(parent)
    cdef const double* share = doubles_of(shares)
    cdef const double* floor = optional_doubles(floors)
    cdef intp n = len(rows), n_shares = len(shares), n_out = targets.n_outputs
    cdef intp size = min(n, BLOCK_ROWS) * n_out + 8, s, start, i, n_block
    result = np.empty((n_shares, n))
    cdef double* out = <double*>doubles_of(result)
    cdef Workspace space = Workspace()
    cdef double* scores = space.doubles(4 * size)
    with nogil:
        for s in range(n_shares):
            for start from 0 <= start < n by BLOCK_ROWS:
                n_block = min(BLOCK_ROWS, n - start)
                for i in range(n_block * n_out):
                    scores[i] = ((1 - share[s]) * first[start * n_out + i]
                                 + share[s] * second[start * n_out + i])
                block_losses(targets, row + start, n_block, scores, size, floor,
                             out + s * n + start)
                note_work(16 * size)
    return result


cdef void block_losses(Targets targets, const int32_t* rows, intp n, double* scores, intp size,
                       const double* floor, double* out) noexcept nogil:
    cdef double* probabilities = scores + 2 * size
    cdef double own
    cdef intp i, k, width = max(targets.n_outputs, 2)
    if not targets.n_classes:
        for i in range(n):
            out[i] = (scores[i] - targets.value[rows[i]]) ** 2
        return
    to_probabilities(scores, n, targets.n_outputs, scores + size, probabilities)
    for i in range(n):
        own = probabilities[i * width + <intp>targets.value[rows[i]]]
        out[i] = -log(own + floor[<intp>targets.value[rows[i]]]) if floor else 1 - 2 * own
        if not floor:
            for k in range(width):
                out[i] += probabilities[i * width + k] ** 2

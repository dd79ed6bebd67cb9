"""The loops of cross-validation: spotting copied rows, and scoring held-out ones."""

from libc.math cimport log
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from lrtc._cells cimport Cells, doubles_of, ints_of
from lrtc._dataset cimport Targets
from lrtc._scorer cimport BLOCK_ROWS, to_probabilities
from lrtc._simd.table cimport intp
from lrtc._workspace cimport Workspace

import numpy as np


# Added to a probability, so that one confident mistake cannot decide the size of the tree.
cdef double PROBABILITY_FLOOR = 0.001


cdef inline uint64_t hash_cell(double x, uint64_t column) noexcept nogil:
    cdef uint64_t word
    x = 1e308 if x != x else x
    memcpy(&word, &x, 8)
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL + column * 0xD1B54A32D192ED03ULL
    word = (word ^ word >> 29) * 0xBF58476D1CE4E5B9ULL
    return 0 if x == 0 else word ^ word >> 32


def hash_rows(Cells cells):
    """A 64-bit hash of each row."""
    result = np.zeros(cells.n_rows, dtype=np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef uint64_t total
    cdef intp i, j
    cdef Workspace watch = Workspace()
    with nogil:
        for i in range(cells.n_rows):
            total = 0
            if cells.is_sparse:
                for j in range(cells.indptr[i], cells.indptr[i + 1]):
                    total += hash_cell(cells.data[j], cells.indices[j])
            else:
                for j in range(cells.n_columns):
                    total += hash_cell(cells.data[i * cells.n_columns + j], j)
            hashes[i] = total
            watch.tick(64)
    return result


def blended_losses(Targets targets, rows, own, parent, shares, bint brier=False):
    """Each row's loss under each blend of two score arrays, with shape (n_shares, n_rows).

    The loss is the squared error, the log loss or, if asked, the Brier score.
    """
    cdef const int32_t* row = ints_of(rows)
    cdef const double* first = doubles_of(own)
    cdef const double* second = doubles_of(parent)
    cdef const double* share = doubles_of(shares)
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
                block_losses(targets, row + start, n_block, scores, size, brier,
                             out + s * n + start)
                space.tick(16 * size)
    return result


cdef void block_losses(Targets targets, const int32_t* rows, intp n, double* scores, intp size,
                       bint brier, double* out) noexcept nogil:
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
        out[i] = 1 - 2 * own if brier else -log(own + PROBABILITY_FLOOR)
        for k in range(width if brier else 0):
            out[i] += probabilities[i * width + k] ** 2

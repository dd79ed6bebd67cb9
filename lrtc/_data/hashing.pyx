"""Tells equal rows from others."""

from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells, ints_of
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np


cdef inline uint64_t hash_cell(double x, uint64_t column) noexcept nogil:
    cdef uint64_t word = bits_of(x)
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL + column * 0xD1B54A32D192ED03ULL
    word = (word ^ word >> 29) * 0xBF58476D1CE4E5B9ULL
    return 0 if x == 0 else word ^ word >> 32


def hash_rows(Cells cells, features=None):
    """A 64-bit hash of each row, or of some features of a dense table."""
    result = np.zeros(cells.n_rows, dtype=np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef const int32_t* feature = NULL
    cdef uint64_t total
    cdef intp i, j, width = cells.n_columns
    cdef Workspace watch = Workspace()
    if features is not None:
        feature, width = ints_of(features), len(features)
    with nogil:
        for i in range(cells.n_rows):
            total = 0
            if cells.is_sparse:
                for j in range(cells.indptr[i], cells.indptr[i + 1]):
                    total += hash_cell(cells.data[j], cells.indices[j])
            else:
                for j in range(width):
                    total += hash_cell(cells.at(i, feature[j] if feature else j), j)
            hashes[i] = total
            note_work(64)
    return result

"""Tells equal rows from others."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells, ints_of
from lrtc._native.sweep cimport for_blocks
from lrtc._simd.table cimport intp

import numpy as np

cnp.import_array()


cdef enum:
    ABREAST = 4  # rows, since each step of a hash waits for the last


cdef struct Hashing:
    void* cells
    const int32_t* feature
    intp width
    uint64_t* hashes


cdef inline uint64_t stirred(uint64_t word) noexcept nogil:
    return (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL


cdef void hash_dense(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Hashing job = (<Hashing*>context)[0]
    cdef const double* x[ABREAST]
    cdef uint64_t state[ABREAST]
    cdef intp i, j, k
    for i from first <= i < end by ABREAST:
        for k in range(ABREAST):
            x[k] = (<Cells>job.cells).data + min(i + k, end - 1) * (<Cells>job.cells).n_columns
            state[k] = 1
        for j in range(job.width):
            for k in range(ABREAST):
                state[k] = stirred(state[k] + bits_of(x[k][job.feature[j]]))
        for k in range(ABREAST):
            job.hashes[min(i + k, end - 1)] = finished(state[k])


cdef void hash_sparse(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef Hashing job = (<Hashing*>context)[0]
    cdef const int32_t* start = (<Cells>job.cells).indptr
    cdef const int32_t* column = (<Cells>job.cells).indices
    cdef const double* x = (<Cells>job.cells).data
    cdef uint64_t state
    cdef intp i, j
    for i in range(first, end):
        state = 1
        for j in range(start[i], start[i + 1]):
            if x[j] != 0:
                state = stirred(stirred(state + column[j]) + bits_of(x[j]))
        job.hashes[i] = finished(state)


cdef inline uint64_t finished(uint64_t state) noexcept nogil:
    """So that the low bits are as random as the high ones."""
    state = stirred(state)
    return state ^ state >> 32


def hash_rows(Cells cells, features=None):
    """A 64-bit hash of each row, or of some features of a dense table."""
    result = np.empty(cells.n_rows, dtype=np.uint64)
    cdef Hashing job = Hashing(<void*>cells, NULL, 0, <uint64_t*>cnp.PyArray_DATA(result))
    if cells.is_sparse:
        with nogil:
            for_blocks(hash_sparse, &job, cells.n_rows, 16.0 * cells.indptr[cells.n_rows])
        return result
    features = np.arange(cells.n_columns, dtype=np.int32) if features is None else features
    job.feature, job.width = ints_of(features), len(features)
    with nogil:
        for_blocks(hash_dense, &job, cells.n_rows, 6.0 * cells.n_rows * job.width)
    return result

"""The loops that turn a table's columns into an encoded matrix."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from lrtc._native.cells cimport doubles_of, new_doubles, optional_doubles
from lrtc._simd.table cimport intp
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport Workspace

import numpy as np


cdef enum:
    BLOCK_CELLS = 4096


cdef struct Column:
    const char* data
    intp step
    intp code_bytes  # 0 for a column of float64
    const double* table


cdef Column read_column(values, bint has_codes) except *:
    cdef const int8_t[:] bytes_1
    cdef const int16_t[:] bytes_2
    cdef const int32_t[:] bytes_4
    cdef const int64_t[:] bytes_8
    cdef const double[:] numbers
    cdef intp size = values.itemsize if has_codes else 0
    if size == 0:
        numbers = values
        return Column(<const char*>&numbers[0], numbers.strides[0], 0, NULL)
    if size == 1:
        bytes_1 = values
        return Column(<const char*>&bytes_1[0], bytes_1.strides[0], 1, NULL)
    if size == 2:
        bytes_2 = values
        return Column(<const char*>&bytes_2[0], bytes_2.strides[0], 2, NULL)
    if size == 4:
        bytes_4 = values
        return Column(<const char*>&bytes_4[0], bytes_4.strides[0], 4, NULL)
    bytes_8 = values
    return Column(<const char*>&bytes_8[0], bytes_8.strides[0], 8, NULL)


cdef inline intp slot_at(const Column* column, intp row) noexcept nogil:
    """A position plus one, so that slot 0 is for missing."""
    cdef const char* cell = column.data + row * column.step
    if column.code_bytes == 1:
        return (<const int8_t*>cell)[0] + 1
    if column.code_bytes == 2:
        return (<const int16_t*>cell)[0] + 1
    return ((<const int32_t*>cell)[0] if column.code_bytes == 4 else (<const int64_t*>cell)[0]) + 1


def count_slots(positions, intp n_values, repeats):
    """How often a column is missing, then how often it has each value."""
    cdef Column column = read_column(positions, True)
    cdef const double* weight = optional_doubles(repeats)
    cdef intp i, n = len(positions), size = n_values + 1
    # Four tallies in turn, so that a run of one level does not wait on its own additions.
    tallies = new_doubles(4 * size)
    cdef double* count = <double*>doubles_of(tallies)
    with nogil:
        for i in range(n):
            count[(i & 3) * size + slot_at(&column, i)] += weight[i] if weight else 1
    return [count[i] + count[size + i] + count[2 * size + i] + count[3 * size + i]
            for i in range(size)]


def interleave(columns, intp n_rows):
    """Each column is (numbers, None), or (positions, the code of each slot)."""
    cdef intp first, i, j, width = len(columns), block = max(BLOCK_CELLS // width, 8)
    cdef Workspace space = Workspace()
    cdef Column* sources = <Column*>space.take(width * sizeof(Column))
    cdef Column column
    for j, (values, table) in enumerate(columns):
        sources[j] = read_column(values, table is not None)
        sources[j].table = optional_doubles(table)
    result = np.empty((n_rows, width))
    cdef double* out = <double*>doubles_of(result)
    with nogil:
        for first from 0 <= first < n_rows by block:
            for j in range(width):
                column = sources[j]
                for i in range(first, min(first + block, n_rows)):
                    if column.table:
                        out[i * width + j] = column.table[slot_at(&column, i)]
                    else:
                        out[i * width + j] = (<const double*>(column.data + i * column.step))[0]
            note_work(8 * block * width)
    return result

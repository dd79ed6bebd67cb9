"""The loops that turn a table's columns into an encoded matrix."""

cimport numpy as cnp
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from lrtc._native.cells cimport doubles_of, optional_doubles
from lrtc._native.sweep cimport Sweep, for_blocks, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp

import numpy as np

cnp.import_array()


cdef enum:
    BLOCK_CELLS = 4096
    CELL_WORK = 8
    FEW_SLOTS = 256


ctypedef fused position:
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


ctypedef void (*Reader)(const void* cells, intp step, const double* table, intp n, double* out,
                        intp stride) noexcept nogil

cdef struct Column:
    const char* data
    intp step  # in bytes
    const double* table  # by slot: a position plus one, so that slot 0 is for missing
    Reader read


cdef void convert(const number* cells, intp step, const double* table, intp n, double* out,
                  intp stride) noexcept nogil:
    cdef intp i
    for i in range(n):
        out[i * stride] = (<const number*>(<const char*>cells + i * step))[0]


cdef void look_up(const position* cells, intp step, const double* table, intp n, double* out,
                  intp stride) noexcept nogil:
    cdef intp i
    for i in range(n):
        out[i * stride] = table[(<const position*>(<const char*>cells + i * step))[0] + 1]


cdef Reader converter(char kind, intp size) noexcept:
    """NULL for a type that C lacks."""
    if kind == b"f" and size == 8:
        return <Reader>convert[double]
    if kind == b"f":
        return <Reader>convert[float] if size == 4 else NULL
    cdef bint is_signed = kind == b"i"
    if size == 1:
        return <Reader>convert[int8_t] if is_signed else <Reader>convert[uint8_t]
    if size == 2:
        return <Reader>convert[int16_t] if is_signed else <Reader>convert[uint16_t]
    if size == 4:
        return <Reader>convert[int32_t] if is_signed else <Reader>convert[uint32_t]
    return <Reader>convert[int64_t] if is_signed else <Reader>convert[uint64_t]


cdef Reader finder(intp size) noexcept:
    if size <= 2:
        return <Reader>look_up[int8_t] if size == 1 else <Reader>look_up[int16_t]
    return <Reader>look_up[int32_t] if size == 4 else <Reader>look_up[int64_t]


cdef Column column_of(cnp.ndarray values, intp n_rows, const double* table,
                      Workspace space) except *:
    cdef char kind = values.descr.kind
    cdef intp size = cnp.PyArray_ITEMSIZE(values)
    if values.ndim != 1 or values.shape[0] != n_rows or kind not in b"biuf":
        raise TypeError(f"Expected a vector of {n_rows} numbers.")
    if table and kind != b"i":
        raise TypeError("Expected positions to be signed integers.")
    cdef Reader read = finder(size) if table else converter(kind, size)
    if read and cnp.PyArray_ISBEHAVED_RO(values):
        return Column(cnp.PyArray_BYTES(values), cnp.PyArray_STRIDE(values, 0), table, read)
    values = values.astype(np.int64 if table else np.float64)
    space.keep(values)
    return column_of(values, n_rows, table, space)


cdef inline void read_part(const Column* column, intp first, intp n, double* out,
                           intp stride) noexcept nogil:
    column.read(column.data + first * column.step, column.step, column.table, n, out, stride)


cdef struct Interleaving:
    Column* columns
    intp width
    double* out


def interleave(columns, intp n_rows):
    """Each column is (numbers of any type, None), or (positions, the code of each slot)."""
    cdef intp j, width = len(columns)
    cdef Workspace space = Workspace()
    cdef Column* sources = <Column*>space.take(width * sizeof(Column))
    for j, (values, table) in enumerate(columns):
        sources[j] = column_of(values, n_rows, optional_doubles(table), space)
    result = np.empty((n_rows, width))
    cdef Interleaving job = Interleaving(sources, width, <double*>doubles_of(result))
    with nogil:
        for_blocks(interleave_rows, &job, n_rows, <double>CELL_WORK * n_rows * width)
    return result


cdef void interleave_rows(void* context, intp first, intp end, double* sums,
                          double* scratch) noexcept nogil:
    cdef Interleaving* job = <Interleaving*>context
    cdef intp j, n
    while first < end:
        n = min(max(BLOCK_CELLS // job.width, 8), end - first)
        for j in range(job.width):
            read_part(job.columns + j, first, n, job.out + first * job.width + j, job.width)
        first += n


cdef struct Counting:
    Column positions
    const double* weight
    intp n_slots, n_tallies


def count_slots(positions, intp n_values, repeats):
    """How often a column is missing, then how often it has each value."""
    cdef intp i, t, n = len(positions), size = n_values + 1
    cdef Workspace space = Workspace()
    # Four tallies in turn, so that a run of one level does not wait on its own additions.
    cdef Counting job = Counting(column_of(positions, n, NULL, space), optional_doubles(repeats),
                                 size, 4 if size < FEW_SLOTS else 1)
    cdef Sweep sweep
    plan(&sweep, space, n, <double>CELL_WORK * n, job.n_tallies * size, 0)
    with nogil:
        run(&sweep, count_rows, &job)
    for t in range(1, job.n_tallies):
        for i in range(size):
            sweep.sums[i] += sweep.sums[t * size + i]
    return [sweep.sums[i] for i in range(size)]


cdef void count_rows(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Counting job = (<Counting*>context)[0]
    cdef double positions[512]
    cdef intp i, n, slot
    while first < end:
        n = min(512, end - first)
        read_part(&job.positions, first, n, positions, 1)
        for i in range(n):
            slot = (i & (job.n_tallies - 1)) * job.n_slots + <intp>positions[i] + 1
            sums[slot] += job.weight[first + i] if job.weight else 1
        first += n

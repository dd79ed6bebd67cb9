"""Turns binned numbers into the codes of their bins, and float32 twins into their numbers."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from lrtc._native.cells cimport doubles_of
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport Kernels, best_kernels, intp

import numpy as np


cdef const Kernels* simd = best_kernels()

cdef enum:
    BLOCK_ROWS = 128
    FEW_EDGES = 24  # with which comparing to all beats a search
    CELL_WORK = 12


cdef struct Column:
    intp feature, n_edges, n_special
    const double* edges
    const double* special
    double missing


cdef struct Cutting:
    const Column* columns
    intp n_columns, width
    const double* numbers
    double* out


@cython.final
cdef class Cutter(Workspace):
    """`bins` maps features, of a table that has `width`, to their `Bins`."""

    cdef Column* columns
    cdef intp n_columns, width

    def __init__(self, bins, intp width):
        cdef intp i
        self.keep(list(bins.values()))
        self.n_columns, self.width = len(bins), width
        self.columns = <Column*>self.take(len(bins) * sizeof(Column))
        for i, (feature, each) in enumerate(bins.items()):
            self.columns[i] = Column(feature, len(each.edges), len(each.special),
                                     doubles_of(each.edges), doubles_of(each.special),
                                     each.missing)

    def cut(self, numbers, out):
        """Fill `out`, which may be `numbers`. Returns False if it left an infinity uncut."""
        cdef intp n_rows = len(numbers)
        if not numbers.shape == out.shape == (n_rows, self.width):
            raise ValueError(f"Expected two matrices of {self.width} columns.")
        cdef Cutting job = Cutting(self.columns, self.n_columns, self.width, doubles_of(numbers),
                                   <double*>doubles_of(out))
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        plan(&sweep, space, n_rows, <double>n_rows * (CELL_WORK * self.n_columns + self.width), 1,
             0)
        with nogil:
            run(&sweep, cut_rows, &job)
        return sweep.sums[0] == 0


cdef void cut_rows(void* context, intp first, intp end, double* n_infinite,
                   double* scratch) noexcept nogil:
    cdef const Cutting* job = <Cutting*>context
    cdef intp j, n, width = job.width
    while first < end:
        n = min(BLOCK_ROWS, end - first)
        if job.out != job.numbers:
            memcpy(job.out + first * width, job.numbers + first * width, n * width * sizeof(double))
        for j in range(job.n_columns):
            n_infinite[0] += cut_column(job.columns[j], job.out + first * width, n, width)
        first += n


cdef intp cut_column(Column column, double* rows, intp n, intp width) noexcept nogil:
    """Returns the number of infinities. The cells are gathered, so that the loops vectorise."""
    cdef double x[BLOCK_ROWS]
    cdef double code[BLOCK_ROWS]
    cdef double* cells = rows + column.feature
    cdef double mark, level
    cdef intp i, k, n_infinite = 0
    for i in range(n):
        x[i] = cells[i * width]
    count_edges_below(column.edges, column.n_edges, x, n, code)
    for k in range(column.n_special):
        mark, level = column.special[k], column.n_edges + 1 + k
        for i in range(n):
            code[i] = level if x[i] == mark else code[i]
    if not simd.all_finite(x, n):
        for i in range(n):
            code[i] = column.missing if x[i] != x[i] else code[i]
        for i in range(n):
            if fabs(x[i]) == INFINITY:
                code[i], n_infinite = x[i], n_infinite + 1
    for i in range(n):
        cells[i * width] = code[i]
    return n_infinite


cdef inline void count_edges_below(const double* edges, intp n_edges, const double* x, intp n,
                                   double* counts) noexcept nogil:
    cdef intp i, k
    cdef double first, second
    if n_edges > FEW_EDGES:
        for i in range(n):
            counts[i] = count_below(edges, n_edges, x[i])
        return
    first = edges[n_edges - 1] if n_edges % 2 else INFINITY
    for i in range(n):
        counts[i] = 1.0 if x[i] > first else 0.0
    for k from 1 <= k < n_edges by 2:
        first, second = edges[k - 1], edges[k]
        for i in range(n):
            counts[i] += (1.0 if x[i] > first else 0.0) + (1.0 if x[i] > second else 0.0)


cdef struct TwinColumn:
    intp feature, n_twins
    const double* twins  # ascending
    const double* numbers
    bint are_single  # whether float32 holds every twin, so that other cells need no search


cdef struct Swapping:
    const TwinColumn* columns
    intp n_columns, width
    double* cells
    bint writes


@cython.final
cdef class TwinReader(Workspace):
    """`twins` is that of an `Encoding` with `width` features."""

    cdef TwinColumn* columns
    cdef intp n_columns, width

    def __init__(self, twins, intp width):
        cdef intp i
        self.n_columns, self.width = len(twins), width
        self.columns = <TwinColumn*>self.take(len(twins) * sizeof(TwinColumn))
        for i, (feature, own) in enumerate(twins.items()):
            keys, numbers = np.array([*own]), np.array([*own.values()])
            self.keep((keys, numbers))
            self.columns[i] = TwinColumn(feature, len(own), doubles_of(keys), doubles_of(numbers),
                                         (keys.astype(np.float32) == keys).all())

    def read(self, matrix):
        """The matrix itself if it holds no twin, and else a copy with their numbers."""
        if matrix.shape[1] != self.width:
            raise ValueError(f"Expected a matrix of {self.width} columns.")
        if self._visit(matrix, False):
            matrix = matrix.copy()
            self._visit(matrix, True)
        return matrix

    cdef bint _visit(self, matrix, bint writes) except -1:
        """Returns whether it met a twin."""
        cdef intp n_rows = len(matrix)
        cdef Swapping job = Swapping(self.columns, self.n_columns, self.width,
                                     <double*>doubles_of(matrix), writes)
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        plan(&sweep, space, n_rows, <double>n_rows * CELL_WORK * self.n_columns, 1, 0)
        with nogil:
            run(&sweep, swap_twins, &job)
        return sweep.sums[0] > 0


cdef void swap_twins(void* context, intp first, intp end, double* n_found,
                     double* scratch) noexcept nogil:
    cdef Swapping job = (<Swapping*>context)[0]
    cdef const TwinColumn* column
    cdef double* cell
    cdef intp i, j, k
    for i in range(first, end):
        for j in range(job.n_columns):
            column = job.columns + j
            cell = job.cells + i * job.width + column.feature
            if column.are_single and <float>cell[0] != cell[0]:
                continue
            k = count_below(column.twins, column.n_twins, cell[0])
            if k < column.n_twins and column.twins[k] == cell[0]:
                n_found[0] += 1
                if job.writes:
                    cell[0] = column.numbers[k]

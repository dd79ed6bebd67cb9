"""Passes over all the cells of a table, and over all of y or of the weights."""

from libc.math cimport INFINITY, fabs

from lrtc._native.cells cimport Cells, doubles_of, new_doubles, optional_doubles
from lrtc._native.sweep cimport Block, Sweep, for_blocks, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport best_kernels, intp


cdef enum:
    BLOCK_CELLS = 2048
    CELL_WORK = 8

cdef double ALL_WHOLE = 4503599627370496.0  # 2^52, from which on floats have no fractions


cdef struct Pass:
    double* x
    intp width
    const double* other
    double origin, unit


cdef object sums_of(Block block, Pass* job, intp n, intp n_sums, intp n_least=0):
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp i
    plan(&sweep, space, n, <double>CELL_WORK * n * job.width, n_sums, 0, n_least)
    with nogil:
        run(&sweep, block, job)
    result = new_doubles(n_sums)
    cdef double* out = <double*>doubles_of(result)
    for i in range(n_sums):
        out[i] = sweep.sums[i]
    return result


cdef int change(Block block, Pass* job, intp n) except -1:
    with nogil:
        return for_blocks(block, job, n, <double>CELL_WORK * n)


cdef Pass over(values, other=None, double origin=0, double unit=1) except *:
    return Pass(<double*>doubles_of(values), 1, optional_doubles(other), origin, unit)


def gaps_and_infinity(Cells cells):
    """Which columns of a dense table have NaN, and whether any cell is infinite."""
    cdef Pass job = Pass(<double*>cells.data, cells.n_columns, NULL, 0, 1)
    counts = sums_of(count_odd_cells, &job, cells.n_rows, job.width + 1)
    return counts[:job.width] > 0, counts.item(job.width) > 0


cdef void count_odd_cells(void* context, intp first, intp end, double* sums,
                          double* scratch) noexcept nogil:
    cdef intp i, j, n, n_infinite = 0, width = (<Pass*>context).width
    cdef const double* x
    while first < end:
        x, n = (<Pass*>context).x + first * width, min(BLOCK_CELLS // width + 1, end - first)
        first += n
        if best_kernels().all_finite(x, n * width):
            continue
        for i from 0 <= i < n * width by width:
            for j in range(width):
                sums[j] += 1.0 if x[i + j] != x[i + j] else 0.0
        for i in range(n * width):
            n_infinite += fabs(x[i]) == INFINITY
    sums[width] += n_infinite


def count_blanks(Cells cells, intp step, missing_codes):
    """By column of a dense table, the cells of every step-th row that are NaN or its code."""
    cdef const double* code = doubles_of(missing_codes)
    cdef const double* x
    cdef intp i, j
    result = new_doubles(cells.n_columns)
    cdef double* count = <double*>doubles_of(result)
    for i from 0 <= i < cells.n_rows by step:
        x = cells.data + i * cells.n_columns
        for j in range(cells.n_columns):
            count[j] += 1.0 if (x[j] != x[j]) | (x[j] == code[j]) else 0.0
    return result


def empty_columns(Cells cells, blank_codes):
    """Those of a dense table in which every cell is NaN or one of the column's three codes."""
    cdef const double* code = doubles_of(blank_codes)
    cdef intp j
    return [j for j in range(cells.n_columns) if is_empty(cells, j, code + 3 * j)]


cdef bint is_empty(Cells cells, intp column, const double* code) noexcept:
    cdef intp i
    cdef double x
    for i in range(cells.n_rows):
        x = cells.data[i * cells.n_columns + column]
        if x == x and x != code[0] and x != code[1] and x != code[2]:
            return False
    return True


def extent(values):
    """The least and the largest number, whether any is NaN, and whether all others are whole."""
    cdef Pass job = over(values)
    least, minus_largest, n_gaps, fractions = sums_of(find_extent, &job, len(values), 4, 2).tolist()
    return least, -minus_largest, n_gaps > 0, fractions == 0


cdef void find_extent(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef const double* x = (<Pass*>context).x
    cdef double size, least = INFINITY, largest = -INFINITY
    cdef intp i, n_gaps = 0, n_fractions = 0
    for i in range(first, end):
        least, largest = x[i] if x[i] < least else least, x[i] if x[i] > largest else largest
        size = fabs(x[i]) if fabs(x[i]) < ALL_WHOLE else 0
        n_gaps += x[i] != x[i]
        n_fractions += <double><long long>size != size
    sums[0], sums[1], sums[2], sums[3] = least, -largest, n_gaps, n_fractions


def codes_present(codes, intp n_codes):
    """Whether each occurs. They must be whole numbers in [0, n_codes)."""
    cdef Pass job = over(codes)
    return sums_of(mark_codes, &job, len(codes), n_codes) > 0


cdef void mark_codes(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef const double* x = (<Pass*>context).x
    cdef intp i
    for i in range(first, end):
        sums[<intp>x[i]] = 1


def recode(codes, table):
    """Replace each code by its entry in the table."""
    cdef Pass job = over(codes, table)
    change(replace_codes, &job, len(codes))


cdef void replace_codes(void* context, intp first, intp end, double* sums,
                        double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef intp i
    for i in range(first, end):
        job.x[i] = job.other[<intp>job.x[i]]


def rescale(values, double origin, double unit):
    """Replace each value by (value - origin) / unit."""
    cdef Pass job = over(values, None, origin, unit)
    change(rescale_values, &job, len(values))


cdef void rescale_values(void* context, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef intp i
    for i in range(first, end):
        job.x[i] = (job.x[i] - job.origin) / job.unit


def moments(values, weights, double origin):
    """The weighted means of value - origin and of its square."""
    cdef Pass job = over(values, weights, origin)
    total, first, second = sums_of(add_moments, &job, len(values), 3).tolist()
    return first / total, second / total


cdef void add_moments(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef double u, weight, total = 0, of_u = 0, of_square = 0
    cdef intp i
    for i in range(first, end):
        u, weight = job.x[i] - job.origin, job.other[i] if job.other else 1
        total, of_u, of_square = total + weight, of_u + weight * u, of_square + weight * u * u
    sums[0], sums[1], sums[2] = total, of_u, of_square

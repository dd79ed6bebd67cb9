"""The compiled loops over the columns of a user's table, target and weights.

The Python files of `_data` call them to build the encoded matrix, to cut binned numbers, to hash
rows, and to check and rescale values.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from lrtc._native.runtime cimport (
    Block, Cells, Sweep, Workspace, doubles_of, for_blocks, ints_of, new_doubles, optional_doubles,
    plan, run,
)
from lrtc._simd.table cimport Kernels, best_kernels, intp

import numpy as np

cnp.import_array()
cdef const Kernels* simd = best_kernels()


# The loops that turn a table's columns into an encoded matrix.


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


# Reads `n` cells that lie `step` bytes apart, and writes them as doubles to `out[i * stride]`.
ctypedef void (*ConvertCells)(const void* cells, intp step, const double* table, intp n,
                              double* out, intp stride) noexcept nogil


cdef struct Column:
    const char* data
    intp step  # in bytes
    const double* table  # by slot: a position plus one, so that slot 0 is for missing
    ConvertCells read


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


cdef ConvertCells number_reader(char kind, intp size) noexcept:
    """Return the reader for numbers of a NumPy kind and item size, or NULL if there is none."""
    if kind == b"f" and size == 8:
        return <ConvertCells>convert[double]
    if kind == b"f":
        return <ConvertCells>convert[float] if size == 4 else NULL
    cdef bint is_signed = kind == b"i"
    if size == 1:
        return <ConvertCells>convert[int8_t] if is_signed else <ConvertCells>convert[uint8_t]
    if size == 2:
        return <ConvertCells>convert[int16_t] if is_signed else <ConvertCells>convert[uint16_t]
    if size == 4:
        return <ConvertCells>convert[int32_t] if is_signed else <ConvertCells>convert[uint32_t]
    return <ConvertCells>convert[int64_t] if is_signed else <ConvertCells>convert[uint64_t]


cdef ConvertCells lookup_reader(intp size) noexcept:
    """Return the reader that looks up signed integers of `size` bytes in a table."""
    if size <= 2:
        return <ConvertCells>look_up[int8_t] if size == 1 else <ConvertCells>look_up[int16_t]
    return <ConvertCells>look_up[int32_t] if size == 4 else <ConvertCells>look_up[int64_t]


cdef Column column_of(cnp.ndarray values, intp n_rows, const double* table,
                      Workspace space) except *:
    """Return a `Column` that reads `values`, through `table` unless that is NULL.

    An array that cannot be read in place is converted to a copy, which `space` keeps alive.
    """
    cdef char kind = values.descr.kind
    cdef intp size = cnp.PyArray_ITEMSIZE(values)
    if values.ndim != 1 or values.shape[0] != n_rows or kind not in b"biuf":
        raise TypeError(f"Expected a vector of {n_rows} numbers.")
    if table and kind != b"i":
        raise TypeError("Expected positions to be signed integers.")
    cdef ConvertCells read = lookup_reader(size) if table else number_reader(kind, size)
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
    """Return a C-ordered matrix of doubles, with shape (n_rows, len(columns)).

    A column is either (numbers of any type, None), or (positions, table). The second gives
    `table[position + 1]`, since a missing value has the position -1.
    """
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
    """Fill some rows of the matrix, in pieces that stay in the cache."""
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
    """Return a list of how often `positions` is -1 (missing), 0, 1, and so on below `n_values`.

    `repeats` gives each row's count, or is None.
    """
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


# Turns binned numbers into the codes of their bins, and float32 twins into their numbers.


cdef enum:
    BLOCK_ROWS = 128
    FEW_EDGES = 24  # with which comparing to all beats a search
    CUT_WORK = 12


cdef struct BinnedColumn:
    intp feature, n_edges, n_special
    const double* edges
    const double* special
    double missing


cdef struct Cutting:
    const BinnedColumn* columns
    intp n_columns, width
    const double* numbers
    double* out


@cython.final
cdef class Cutter(Workspace):
    """Replaces binned numbers by the codes of their bins.

    `bins` maps features to their `Bins`, and `width` is the number of features in the table.
    """

    cdef BinnedColumn* columns
    cdef intp n_columns, width

    def __init__(self, bins, intp width):
        cdef intp i
        self.keep(list(bins.values()))
        self.n_columns = len(bins)
        self.width = width
        self.columns = <BinnedColumn*>self.take(len(bins) * sizeof(BinnedColumn))
        for i, (feature, each) in enumerate(bins.items()):
            self.columns[i] = BinnedColumn(feature, len(each.edges), len(each.special),
                                           doubles_of(each.edges), doubles_of(each.special),
                                           each.missing)

    def cut(self, numbers, out):
        """Write `numbers` to `out` with the binned columns cut. The two may be the same matrix.

        Returns False if a binned column has an infinity, which is left as it is.
        """
        cdef intp n_rows = len(numbers)
        if not numbers.shape == out.shape == (n_rows, self.width):
            raise ValueError(f"Expected two matrices of {self.width} columns.")
        cdef Cutting job = Cutting(self.columns, self.n_columns, self.width, doubles_of(numbers),
                                   <double*>doubles_of(out))
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        plan(&sweep, space, n_rows, <double>n_rows * (CUT_WORK * self.n_columns + self.width), 1,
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


cdef intp cut_column(BinnedColumn column, double* rows, intp n, intp width) noexcept nogil:
    """Cut one column of up to BLOCK_ROWS rows in place, and return the number of infinities.

    The cells are first copied side by side, so that the loops vectorise.
    """
    cdef double x[BLOCK_ROWS]
    cdef double code[BLOCK_ROWS]
    cdef double* cells = rows + column.feature
    cdef double mark, level
    cdef intp i, k, n_infinite = 0
    for i in range(n):
        x[i] = cells[i * width]
    count_edges_below(column.edges, column.n_edges, x, n, code)
    for k in range(column.n_special):
        mark = column.special[k]
        level = column.n_edges + 1 + k
        for i in range(n):
            code[i] = level if x[i] == mark else code[i]
    if not simd.all_finite(x, n):
        for i in range(n):
            code[i] = column.missing if x[i] != x[i] else code[i]
        for i in range(n):
            if fabs(x[i]) == INFINITY:
                code[i] = x[i]
                n_infinite += 1
    for i in range(n):
        cells[i * width] = code[i]
    return n_infinite


cdef inline void count_edges_below(const double* edges, intp n_edges, const double* x, intp n,
                                   double* counts) noexcept nogil:
    """Set counts[i] to the number of ascending edges that are less than x[i]."""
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
        first = edges[k - 1]
        second = edges[k]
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
    """Replaces the float32 twin of a cut or special value by that number itself.

    `twins` comes from an `Encoding` with `width` features. It maps a feature to {twin: number},
    with the twins in ascending order.
    """

    cdef TwinColumn* columns
    cdef intp n_columns, width

    def __init__(self, twins, intp width):
        cdef intp i
        self.n_columns = len(twins)
        self.width = width
        self.columns = <TwinColumn*>self.take(len(twins) * sizeof(TwinColumn))
        for i, (feature, own) in enumerate(twins.items()):
            keys = np.array([*own])
            numbers = np.array([*own.values()])
            self.keep((keys, numbers))
            self.columns[i] = TwinColumn(feature, len(own), doubles_of(keys), doubles_of(numbers),
                                         (keys.astype(np.float32) == keys).all())

    def read(self, matrix):
        """Return the matrix itself if it holds no twin, and else a copy with the twins replaced."""
        if matrix.shape[1] != self.width:
            raise ValueError(f"Expected a matrix of {self.width} columns.")
        if self._visit(matrix, False):
            matrix = matrix.copy()
            self._visit(matrix, True)
        return matrix

    cdef bint _visit(self, matrix, bint writes) except -1:
        """Return whether the matrix holds a twin. With `writes`, also replace them in place."""
        cdef intp n_rows = len(matrix)
        cdef Swapping job = Swapping(self.columns, self.n_columns, self.width,
                                     <double*>doubles_of(matrix), writes)
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        plan(&sweep, space, n_rows, <double>n_rows * CUT_WORK * self.n_columns, 1, 0)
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


# Hashes of rows, by which equal rows are found.


cdef enum:
    BATCH_ROWS = 4  # rows, since each step of a hash waits for the last


cdef struct Hashing:
    void* cells
    const int32_t* feature
    intp width
    uint64_t* hashes


cdef inline uint64_t mix_bits(uint64_t word) noexcept nogil:
    return (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL


cdef void hash_dense(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Hashing job = (<Hashing*>context)[0]
    cdef const double* x[BATCH_ROWS]
    cdef uint64_t state[BATCH_ROWS]
    cdef intp i, j, k
    for i from first <= i < end by BATCH_ROWS:
        for k in range(BATCH_ROWS):
            x[k] = (<Cells>job.cells).data + min(i + k, end - 1) * (<Cells>job.cells).n_columns
            state[k] = 1
        for j in range(job.width):
            for k in range(BATCH_ROWS):
                state[k] = mix_bits(state[k] + bits_of(x[k][job.feature[j]]))
        for k in range(BATCH_ROWS):
            job.hashes[min(i + k, end - 1)] = finish_hash(state[k])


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
                state = mix_bits(mix_bits(state + column[j]) + bits_of(x[j]))
        job.hashes[i] = finish_hash(state)


cdef inline uint64_t finish_hash(uint64_t state) noexcept nogil:
    """Mix the state once more, so that its low bits are as random as its high ones."""
    state = mix_bits(state)
    return state ^ state >> 32


def hash_rows(Cells cells, features=None):
    """Return a 64-bit hash of each row. For a dense table, `features` may list the columns to use.
    """
    result = np.empty(cells.n_rows, dtype=np.uint64)
    cdef Hashing job = Hashing(<void*>cells, NULL, 0, <uint64_t*>cnp.PyArray_DATA(result))
    if cells.is_sparse:
        with nogil:
            for_blocks(hash_sparse, &job, cells.n_rows, 16.0 * cells.indptr[cells.n_rows])
        return result
    features = np.arange(cells.n_columns, dtype=np.int32) if features is None else features
    job.feature = ints_of(features)
    job.width = len(features)
    with nogil:
        for_blocks(hash_dense, &job, cells.n_rows, 6.0 * cells.n_rows * job.width)
    return result


# Passes over all the cells of a table, and over all of y or of the weights.


cdef enum:
    CHECK_CELLS = 2048

cdef double ALL_WHOLE = 4503599627370496.0  # 2^52, from which on floats have no fractions


# The arguments of the passes below. `other` holds weights or a lookup table, or is NULL.
cdef struct Pass:
    double* x
    intp width
    const double* other
    double origin, unit


cdef object sums_of(Block block, Pass* job, intp n, intp n_sums, intp n_least=0):
    """Run a pass over `n` rows, and return its sums. The first `n_least` of them are minimums."""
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
    """Run a pass that changes `n` values in place."""
    with nogil:
        return for_blocks(block, job, n, <double>CELL_WORK * n)


cdef Pass pass_over(values, other=None, double origin=0, double unit=1) except *:
    return Pass(<double*>doubles_of(values), 1, optional_doubles(other), origin, unit)


def gaps_and_infinity(Cells cells):
    """Return a mask of the columns of a dense table that have NaN, and whether any cell is
    infinite.
    """
    cdef Pass job = Pass(<double*>cells.data, cells.n_columns, NULL, 0, 1)
    counts = sums_of(count_non_finite, &job, cells.n_rows, job.width + 1)
    return counts[:job.width] > 0, counts.item(job.width) > 0


cdef void count_non_finite(void* context, intp first, intp end, double* sums,
                           double* scratch) noexcept nogil:
    """Count the NaNs of column j in sums[j], and all infinities in sums[width]."""
    cdef intp i, j, n, n_infinite = 0, width = (<Pass*>context).width
    cdef const double* x
    while first < end:
        x = (<Pass*>context).x + first * width
        n = min(CHECK_CELLS // width + 1, end - first)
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
    """Return how many cells of each column are NaN or `missing_codes[column]`.

    The table must be dense. Only every step-th row is read.
    """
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
    """Return the columns of a dense table in which every cell is NaN or a blank code.

    `blank_codes` has shape (n_columns, 3).
    """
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
    """Return the least and largest value, whether any is NaN, and whether all others are whole."""
    cdef Pass job = pass_over(values)
    least, minus_largest, n_gaps, fractions = sums_of(find_extent, &job, len(values), 4, 2).tolist()
    return least, -minus_largest, n_gaps > 0, fractions == 0


cdef void find_extent(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef const double* x = (<Pass*>context).x
    cdef double size, least = INFINITY, largest = -INFINITY
    cdef intp i, n_gaps = 0, n_fractions = 0
    for i in range(first, end):
        least = x[i] if x[i] < least else least
        largest = x[i] if x[i] > largest else largest
        size = fabs(x[i]) if fabs(x[i]) < ALL_WHOLE else 0
        n_gaps += x[i] != x[i]
        n_fractions += <double><long long>size != size
    sums[0] = least
    sums[1] = -largest
    sums[2] = n_gaps
    sums[3] = n_fractions


def codes_present(codes, intp n_codes):
    """Return a mask of the codes that occur. All must be whole numbers in [0, n_codes)."""
    cdef Pass job = pass_over(codes)
    return sums_of(mark_codes, &job, len(codes), n_codes) > 0


cdef void mark_codes(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef const double* x = (<Pass*>context).x
    cdef intp i
    for i in range(first, end):
        sums[<intp>x[i]] = 1


def recode(codes, table):
    """Replace each code, in place, by its entry in the table."""
    cdef Pass job = pass_over(codes, table)
    change(replace_codes, &job, len(codes))


cdef void replace_codes(void* context, intp first, intp end, double* sums,
                        double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef intp i
    for i in range(first, end):
        job.x[i] = job.other[<intp>job.x[i]]


def rescale(values, double origin, double unit):
    """Replace each value by (value - origin) / unit."""
    cdef Pass job = pass_over(values, None, origin, unit)
    change(rescale_values, &job, len(values))


cdef void rescale_values(void* context, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef intp i
    for i in range(first, end):
        job.x[i] = (job.x[i] - job.origin) / job.unit


def moments(values, weights, double origin):
    """Return the weighted means of value - origin and of its square. `weights` may be None."""
    cdef Pass job = pass_over(values, weights, origin)
    total, first, second = sums_of(add_moments, &job, len(values), 3).tolist()
    return first / total, second / total


cdef void add_moments(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef Pass job = (<Pass*>context)[0]
    cdef double u, weight, total = 0, of_u = 0, of_square = 0
    cdef intp i
    for i in range(first, end):
        u = job.x[i] - job.origin
        weight = job.other[i] if job.other else 1
        total += weight
        of_u = of_u + weight * u
        of_square = of_square + weight * u * u
    sums[0] = total
    sums[1] = of_u
    sums[2] = of_square

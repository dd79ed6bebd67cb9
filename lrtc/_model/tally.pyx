"""Single passes over a table, from which its `Summary` is made."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, nextafter
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from lrtc._native.cells cimport Cells, doubles_of, ints_of, new_doubles, new_ints, optional_doubles
from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


cdef enum:
    UNSEEN = -1
    HASHED_COLUMNS = 4
    AHEAD = 16


cdef struct Piece:
    double share
    double moment  # the share times the mean


# The first piece is for a missing number or an unseen level. Then comes one for each level, or
# for each interval that ends with a knot. The last knot is infinity.
cdef struct Column:
    Piece* pieces
    double* knots
    int32_t n_knots  # 0 for levels
    int32_t n_pieces


@cython.final
cdef class Tally(Workspace):
    """The share and the mean of each piece of each column. A knot ends a piece of its feature."""

    cdef Column* columns
    cdef intp n_columns

    def __init__(self, n_levels, knot_features, knots):
        cdef const int32_t* levels = ints_of(n_levels)
        cdef Column* column
        cdef intp j, n_pieces = 0
        self.n_columns = len(n_levels)
        self.columns = <Column*>self.take(self.n_columns * sizeof(Column))
        memset(self.columns, 0, self.n_columns * sizeof(Column))
        self._deal(ints_of(knot_features), doubles_of(knots), len(knots))
        for j in range(self.n_columns):
            column = self.columns + j
            column.n_knots = sort_distinct(column.knots, column.n_knots) if levels[j] < 0 else 0
            column.n_pieces = 1 + max(column.n_knots, levels[j])
            n_pieces += column.n_pieces
        cdef Piece* pieces = <Piece*>self.zeros(2 * n_pieces)
        for j in range(self.n_columns):
            self.columns[j].pieces = pieces
            pieces += self.columns[j].n_pieces

    cdef int _deal(self, const int32_t* feature, const double* knots, intp n) except -1:
        cdef double* room = self.doubles(n + self.n_columns)
        cdef Column* column
        cdef intp i
        for i in range(n):
            self.columns[feature[i]].n_knots += 1
        for i in range(self.n_columns):
            column = self.columns + i
            column.knots, room[0] = room, INFINITY
            room += column.n_knots + 1
            column.n_knots = 1
        for i in range(n):
            if fabs(knots[i]) < INFINITY:
                column = self.columns + feature[i]
                column.knots[column.n_knots] = knots[i]
                column.n_knots += 1
        return 0

    def add(self, Cells cells, weights, intp n_sampled):
        """Count this many rows, spread over the table."""
        cdef const double* weight = optional_doubles(weights)
        cdef intp i, j, row, ahead, n_rows = cells.n_rows
        cdef const double* x
        cdef double share, total = 0 if weight else n_sampled
        with nogil:
            if weight:
                for i in range(n_sampled):
                    total += weight[sampled_row(i, n_sampled, n_rows)]
            for i in range(n_sampled):
                row = sampled_row(i, n_sampled, n_rows)
                share = (weight[row] if weight else 1) / total
                ahead = sampled_row(min(i + AHEAD, n_sampled - 1), n_sampled, n_rows)
                for j in range(0, min(self.n_columns, 64), 8):
                    cells.fetch(ahead, j)
                if cells.is_sparse:
                    for j in range(cells.indptr[row], cells.indptr[row + 1]):
                        count(self.columns + cells.indices[j], cells.data[j], share)
                else:
                    x = cells.data + row * self.n_columns
                    for j in range(self.n_columns):
                        count(self.columns + j, x[j], share)
            if cells.is_sparse:
                for j in range(self.n_columns):
                    count_zeros(self.columns + j)

    def result(self):
        """The arrays of `Distributions`."""
        cdef intp i, j, n = 0
        cdef Column* column
        for j in range(self.n_columns):
            for i in range(self.columns[j].n_pieces):
                n += self.columns[j].pieces[i].share > 0
        starts, values, shares = new_ints(self.n_columns + 1), new_doubles(n), new_doubles(n)
        cdef int32_t* start = <int32_t*>ints_of(starts)
        cdef double* value = <double*>doubles_of(values)
        cdef double* share = <double*>doubles_of(shares)
        start[0] = n = 0
        for j in range(self.n_columns):
            column = self.columns + j
            for i in range(column.n_pieces):
                if column.pieces[i].share > 0:
                    value[n], share[n] = mean_of(column, i), column.pieces[i].share
                    n += 1
            start[j + 1] = n
        return starts, values, shares


cdef inline intp sampled_row(intp i, intp n_sampled, intp n_rows) noexcept nogil:
    """One row of each stretch, placed by the golden ratio so that no period in the rows shows."""
    if n_sampled == n_rows:
        return i
    cdef uint64_t offset = <uint32_t>(i * 0x9E3779B9U) * <uint64_t>n_rows >> 32
    return (i * <uint64_t>n_rows + offset) // n_sampled


cdef inline void count(Column* column, double x, double share) noexcept nogil:
    cdef intp half, at = 0, n = column.n_knots
    if not n or x != x:
        column.pieces[0 if n else <intp>x + 1].share += share
        return
    while n > 1:
        half = n >> 1
        at += half * (column.knots[at + half - 1] < x)
        n -= half
    column.pieces[at + 1].share += share
    column.pieces[at + 1].moment += share * x


cdef void count_zeros(Column* column) noexcept nogil:
    cdef double rest = 1
    cdef intp i
    for i in range(column.n_pieces):
        rest -= column.pieces[i].share
    if rest > 1e-9:  # more than rounding leaves of a full column
        count(column, 0, rest)


cdef double mean_of(const Column* column, intp i) noexcept nogil:
    """Rounding must not take it out of its piece, which may hold a single value."""
    if not column.n_knots:
        return UNSEEN + i
    if not i:
        return NAN
    cdef double mean = column.pieces[i].moment / column.pieces[i].share
    cdef double low = column.knots[i - 2] if i > 1 else -INFINITY
    return min(mean, column.knots[i - 1], DBL_MAX) if mean > low else nextafter(low, INFINITY)


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)


cdef intp sort_distinct(double* values, intp n) noexcept nogil:
    cdef intp i, n_kept = 1
    if n > 3:
        qsort(values, n, sizeof(double), compare)
    if n <= 3:  # the usual case in a wide table, where qsort is slow
        for i in range(3):
            if i % 2 + 1 < n and values[i % 2] > values[i % 2 + 1]:
                values[i % 2], values[i % 2 + 1] = values[i % 2 + 1], values[i % 2]
    for i in range(1, n):
        values[n_kept] = values[i]
        n_kept += values[i] > values[n_kept - 1]
    return n_kept


def fingerprint(Cells cells, target, weights):
    """The number of rows, and three means that tie a hash of each row to its target and weight.

    They do not depend on the order of the rows, or on the units of the target and the weights.
    """
    cdef const double* y = doubles_of(target)
    cdef const double* weight = optional_doubles(weights)
    cdef double low = INFINITY, high = -INFINITY, plain = 0, tied = 0, weighted = 0, total = 0
    cdef double mark, scale
    cdef intp i, n = cells.n_rows
    with nogil:
        for i in range(n):
            low, high = min(low, y[i] / 2), max(high, y[i] / 2)
        scale = 1 / (high - low) if high - low > 1e-300 else 0
        for i in range(n):
            cells.fetch(min(i + AHEAD, n - 1), 0)
            mark = mark_of(cells, i)
            plain += mark
            mark *= 1 + (y[i] / 2 - low) * scale
            tied += mark
            weighted += mark * (weight[i] if weight else 1)
            total += weight[i] if weight else 1
    return float(n), plain / n, tied / n, weighted / total


cdef inline double mark_of(Cells cells, intp row) noexcept nogil:
    """A hash between 0 and 1 of a few cells, in single precision, which survives a text file."""
    cdef intp start = cells.indptr[row] if cells.is_sparse else row * cells.n_columns
    cdef intp n = cells.indptr[row + 1] - start if cells.is_sparse else cells.n_columns
    cdef intp i = start, step = 1 + (n - 1) // HASHED_COLUMNS
    cdef uint64_t state = 1
    cdef uint32_t bits
    cdef float x
    while i < start + n:
        x = <float>cells.data[i] + <float>0
        memcpy(&bits, &x, sizeof(bits))
        state = (state + (bits if x == x else 1)) * 0x9E3779B97F4A7C15ULL
        state += cells.indices[i] if cells.is_sparse else 0
        i += step
    state = (state ^ state >> 31) * 0xBF58476D1CE4E5B9ULL
    return <uint32_t>(state >> 32) / 4294967296.0

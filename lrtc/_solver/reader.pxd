# Reads the terms of a tile of rows from the table, a column at a time.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from lrtc._simd.table cimport TILE_ROWS, Scaling, intp, prefetch
from lrtc._training.dataset cimport TermTable


cdef struct Reader:
    intp n  # padded, by repeating the last row
    intp feature  # whose cells are held
    intp place[TILE_ROWS]  # each row's first cell; in a sparse table, its number
    double cells[TILE_ROWS]
    double values[TILE_ROWS]


cdef inline void move_to(Reader* reader, TermTable table, const int32_t* rows, intp n_rows,
                         intp n_padded, bint reads_many) noexcept nogil:
    cdef intp i, j, width = 1 if table.cells.is_sparse else table.cells.n_columns
    reader.n, reader.feature = n_padded, -1
    for i in range(n_padded):
        reader.place[i] = rows[min(i, n_rows - 1)] * width
    if table.is_tall and reads_many:
        for i in range(n_rows):
            for j in range(0, min(width + 7, 32), 8):
                prefetch(table.cells.data + reader.place[i] + j)


cdef inline void read_feature(Reader* reader, TermTable table, intp feature) noexcept nogil:
    cdef const double* column = table.cells.data + feature
    cdef intp i
    if feature == reader.feature:
        return
    reader.feature = feature
    if table.cells.is_sparse:
        for i in range(reader.n):
            reader.cells[i] = table.cells.at(reader.place[i], feature)
    else:
        for i in range(reader.n):
            reader.cells[i] = column[reader.place[i]]


cdef inline const double* read_numbers(Reader* reader, TermTable table,
                                       intp feature) noexcept nogil:
    """A special value becomes a missing one."""
    cdef intp i
    read_feature(reader, table, feature)
    if not table.codes.any_of(feature):
        return reader.cells
    for i in range(reader.n):
        reader.values[i] = table.codes.ordinary(feature, reader.cells[i])
    return reader.values


cdef inline const double* read_term(Reader* reader, TermTable table, intp term) noexcept nogil:
    """An indicator's ones and zeros, or a slope's values as `scaling_of` expects them."""
    cdef intp i
    if term < table.n_slopes:
        return read_numbers(reader, table, table.feature[term])
    cdef double wanted = table.indicated(term)
    read_feature(reader, table, table.feature[term])
    if wanted == wanted:
        for i in range(reader.n):
            reader.values[i] = 1.0 if reader.cells[i] == wanted else 0.0
    else:
        for i in range(reader.n):
            reader.values[i] = 1.0 if reader.cells[i] != reader.cells[i] else 0.0
    return reader.values


cdef inline Scaling scaling_of(TermTable table, intp term, double origin,
                               double factor) noexcept nogil:
    if term >= table.n_slopes:
        return Scaling(0, -INFINITY, INFINITY, origin, factor)
    return Scaling(table.fill[term], table.start[term], table.stop[term], origin, factor)

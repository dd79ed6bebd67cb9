# Reads the terms of a tile of rows from the table, a column at a time.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from lrtc._nodes.rows cimport Rows
from lrtc._simd.table cimport TILE_ROWS, Scaling, intp, prefetch
from lrtc._training.dataset cimport TermTable


cdef enum:
    RUN = 16  # rows that are read between two fetches
    FETCHED_CELLS = 40  # of a row; the processor follows longer ones by itself


cdef struct Reader:
    intp n  # padded, by repeating the last row
    intp feature  # whose cells are held
    # The rows of the next tile, which are fetched from memory a few at a time while this is read.
    const int32_t* ahead
    const int32_t* end
    intp rows_per_fetch
    intp place[TILE_ROWS]  # each row's first cell; in a sparse table, its number
    double cells[TILE_ROWS]
    double values[TILE_ROWS]


cdef inline void move_to(Reader* reader, Rows rows, intp t, intp n_features) noexcept nogil:
    """Turn to a tile, of which about that many features will be read."""
    cdef intp i, n = rows.tile_rows(t)
    cdef intp width = 1 if rows.table.cells.is_sparse else rows.table.cells.n_columns
    cdef const int32_t* row = rows.row + t * rows.stride
    reader.n, reader.feature = rows.padded_rows(t), -1
    for i in range(reader.n):
        reader.place[i] = row[min(i, n - 1)] * width
    reader.ahead = reader.end = row + n
    if rows.table.is_tall and n_features > 1 and t + 1 < rows.n_tiles:
        reader.end += rows.tile_rows(t + 1)
        reader.rows_per_fetch = RUN // min(n_features, width) + 1


cdef inline void fetch_ahead(Reader* reader, TermTable table) noexcept nogil:
    cdef intp _, j, width = table.cells.n_columns
    cdef const double* cells
    for _ in range(min(reader.rows_per_fetch, reader.end - reader.ahead)):
        cells = table.cells.data + reader.ahead[0] * width
        reader.ahead += 1
        for j in range(0, min(width, FETCHED_CELLS), 8):
            prefetch(cells + j)
        prefetch(cells + min(width, FETCHED_CELLS) - 1)


cdef inline void read_feature(Reader* reader, TermTable table, intp feature) noexcept nogil:
    cdef const double* column = table.cells.data + feature
    cdef intp i, b, first = 0
    if feature == reader.feature:
        return
    reader.feature = feature
    if table.cells.is_sparse:
        for i in range(reader.n):
            reader.cells[i] = table.cells.at(reader.place[i], feature)
        return
    while reader.ahead < reader.end and first + RUN <= reader.n:
        fetch_ahead(reader, table)
        for b in range(RUN):
            reader.cells[first + b] = column[reader.place[first + b]]
        first += RUN
    for i from first <= i < reader.n by 2:
        for b in range(2):
            reader.cells[i + b] = column[reader.place[i + b]]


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

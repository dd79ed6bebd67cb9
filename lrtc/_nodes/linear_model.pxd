# Declares the classes of `linear_model.pyx` for other compiled modules, with their inline
# helpers.
#
# The classes are described where they are defined, in the `.pxi` files of this folder.


cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from lrtc._native.runtime cimport Sweep, Workspace
from lrtc._simd.table cimport (
    TILE_ROWS, Entries, Loss, Precision, Scaling, Scatter, Tile, intp, prefetch,
)
from lrtc._training.dataset cimport Targets, TermTable


cdef class Rows(Workspace):
    cdef readonly TermTable table
    cdef readonly Targets targets
    cdef readonly object rows, boost
    cdef readonly intp n_rows
    cdef const int32_t* row
    cdef const double* boosts
    cdef bint is_weighted
    cdef intp stride, n_tiles, padding
    # Set by `read`.
    cdef readonly double total_count
    cdef double* target
    cdef double* count
    cdef double* weight
    cdef double* known  # as in `Tile`
    # Each class's weight. For regression, the weight and the weighted sum, both with any precision.
    cdef double* present
    cdef intp n_present
    # Set by `choose_outputs`.
    cdef Loss loss
    cdef intp n_outputs, reference
    cdef double* classes

    cdef int point_at(self, TermTable table, Targets targets, rows, boost) except -1
    cdef int read(self) except -1 nogil
    cdef void _read_tile(self, intp t) noexcept nogil
    cdef void _add_up_classes(self, intp t, double* sums) noexcept nogil
    cdef int choose_outputs(self, bint keeps_all, const double* inherited,
                            bint may_pair) except -1 nogil

    cdef inline intp tile_rows(self, intp t) noexcept nogil:
        return min(self.stride, self.n_rows - t * self.stride)

    cdef inline intp padded_rows(self, intp t) noexcept nogil:
        """Return the number of rows in tile `t`, rounded up to a multiple of `padding`."""
        return (self.tile_rows(t) + self.padding - 1) & -self.padding

    cdef inline double* counts(self, intp t) noexcept nogil:
        """Return the counts of tile `t`. Without weights, all tiles but the last share theirs."""
        cdef intp place = t if self.is_weighted else <intp>(t < self.n_tiles - 1)
        return self.count + place * self.stride

    cdef inline double* weights(self, intp t) noexcept nogil:
        return self.weight + t * self.stride if self.weight else self.counts(t)

    cdef inline intp output(self, intp k) noexcept nogil:
        """Return the index, in the whole model, of this node's k-th output."""
        return <intp>self.classes[k] if self.targets.n_outputs > 1 else 0

    cdef inline Tile tile(self, intp t, double* fitted) noexcept nogil:
        cdef const double* known = NULL
        if self.known:
            known = self.known + t * self.stride
        return Tile(self.loss, self.padded_rows(t), self.stride, self.n_outputs, self.classes,
                    self.target + t * self.stride, self.weights(t),
                    not (self.is_weighted or self.weight), fitted, known, self.targets.shape, NULL)


# Reads the terms of a tile of rows from the table, a column at a time.
cdef enum:
    RUN = 16  # rows that are read between two fetches
    FETCHED_CELLS = 40  # of a row; the processor follows longer ones by itself


cdef struct TileReader:
    intp n  # padded, by repeating the last row
    intp feature  # the feature that `cells` holds
    # The rows of the next tile, which are fetched from memory a few at a time while this is read.
    const int32_t* ahead
    const int32_t* end
    intp rows_per_fetch
    intp place[TILE_ROWS]  # each row's first cell; in a sparse table, its number
    double cells[TILE_ROWS]
    double values[TILE_ROWS]


cdef inline void move_to(TileReader* reader, Rows rows, intp t, intp n_features) noexcept nogil:
    """Point the reader at tile `t`, of which about `n_features` features will be read."""
    cdef intp i, n = rows.tile_rows(t)
    cdef intp width = 1 if rows.table.cells.is_sparse else rows.table.cells.n_columns
    cdef const int32_t* row = rows.row + t * rows.stride
    reader.n = rows.padded_rows(t)
    reader.feature = -1
    for i in range(reader.n):
        reader.place[i] = row[min(i, n - 1)] * width
    reader.ahead = reader.end = row + n
    if rows.table.is_tall and n_features > 1 and t + 1 < rows.n_tiles:
        reader.end += rows.tile_rows(t + 1)
        reader.rows_per_fetch = RUN // min(n_features, width) + 1


cdef inline void fetch_ahead(TileReader* reader, TermTable table) noexcept nogil:
    """Prefetch the next few rows of the following tile."""
    cdef intp _, j, width = table.cells.n_columns
    cdef const double* cells
    for _ in range(min(reader.rows_per_fetch, reader.end - reader.ahead)):
        cells = table.cells.data + reader.ahead[0] * width
        reader.ahead += 1
        for j in range(0, min(width, FETCHED_CELLS), 8):
            prefetch(cells + j)
        prefetch(cells + min(width, FETCHED_CELLS) - 1)


cdef inline void read_feature(TileReader* reader, TermTable table, intp feature) noexcept nogil:
    """Load one feature of the tile into `reader.cells`, unless it is there already."""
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


cdef inline const double* read_numbers(TileReader* reader, TermTable table,
                                       intp feature) noexcept nogil:
    """Return a feature's values in the tile, with NaN in place of special values."""
    cdef intp i
    read_feature(reader, table, feature)
    if not table.codes.any_of(feature):
        return reader.cells
    for i in range(reader.n):
        reader.values[i] = table.codes.ordinary(feature, reader.cells[i])
    return reader.values


cdef inline const double* read_term(TileReader* reader, TermTable table, intp term) noexcept nogil:
    """Return a term's values in the tile.

    An indicator gives ones and zeros. A slope gives its feature's numbers, which are still to be
    filled and clipped by its `scaling_of`.
    """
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
    """Return how to fill and clip a term, and map it to (value - origin) * factor."""
    if term >= table.n_slopes:
        return Scaling(0, -INFINITY, INFINITY, origin, factor)
    return Scaling(table.fill[term], table.start[term], table.stop[term], origin, factor)


cdef struct MeasureSums:  # pointers into the sums of a pass of `Measures`
    double* ends  # by slope: its least value, and minus its greatest
    double* moments  # by dense slope
    double* records  # by sparse term


cdef class Measures(Rows):
    cdef bint by_deviation
    # By term, in the user's units. A term is divided by its `spread`, which is 0 if constant.
    cdef double* centre
    cdef double* scale
    cdef double* spread
    cdef double* low
    cdef double* high
    cdef double* share  # by sparse term: the mean of its entries
    cdef double own_entries_per_row
    cdef int64_t* tile_entries  # how many the table lists for each tile's rows
    cdef intp record_size
    cdef Scaling* scalings
    cdef MeasureSums sums

    cdef int measure(self) except -1 nogil
    cdef intp _lay_out(self, double* memory, MeasureSums* sums) noexcept nogil
    cdef bint _fit_units_to_ranges(self) noexcept nogil
    cdef void _add_tile(self, intp t, double* sums, double* scratch) noexcept nogil
    cdef void _add_dense(self, intp t, MeasureSums* sums) noexcept nogil
    cdef void _add_entries(self, intp t, MeasureSums* sums, double* vectors) noexcept nogil
    cdef void _add_values(self, intp row, double count, MeasureSums* sums) noexcept nogil
    cdef void _describe_dense(self, intp j) noexcept nogil
    cdef void _complete_implied(self) noexcept nogil
    cdef void _describe_sparse(self, intp j) noexcept nogil
    cdef double _spread(self, double low, double high, double mean, double variance) noexcept nogil
    cdef double _entry_unit(self, intp j) noexcept nogil


@cython.final
cdef class NodeDesign(Measures):
    cdef const Precision* precision
    cdef bint is_single
    cdef intp n_dense, n_sparse, n_columns
    cdef char* dense
    # By column: it holds (the term's value - its centre) * factor.
    cdef int32_t* term
    cdef double* factor
    # By sparse column: it holds (entry - origin) * entry_factor.
    cdef double* origin
    cdef double* entry_factor
    cdef int32_t* implied
    cdef int32_t* slot  # by term: its sparse column, or -1
    cdef int64_t* first_entry  # by tile
    cdef int32_t* entry_start
    cdef int32_t* entry_row
    cdef int32_t* entry_slot
    cdef char* entry_value

    cdef int build(self, bint is_single) except -1 nogil
    cdef bint _prefers_sparse(self) noexcept nogil
    cdef int _add_columns(self, intp n_terms) except -1 nogil
    cdef int _add_sparse_columns(self) except -1 nogil
    cdef int _fill(self, bint is_single) except -1 nogil
    cdef void _fill_dense(self, intp t) noexcept nogil
    cdef void _fill_sparse(self, intp t) noexcept nogil
    cdef Entries entries(self, intp t) noexcept nogil
    cdef intp raw_size(self, intp n_out) noexcept nogil
    cdef void to_raw(self, const double* coef, intp n_out, double* raw) noexcept nogil
    cdef void from_raw(self, double* raw, intp n_out, double* sums) noexcept nogil
    cdef void scores(self, intp t, const double* raw, intp n_out, double* out) noexcept nogil
    cdef void add_sums(self, intp t, double* factor, intp n_out, double* raw) noexcept nogil

    cdef inline char* column(self, intp t, intp column) noexcept nogil:
        return self.dense + (t * self.n_dense + column) * self.stride * self.precision.item_size

    cdef inline double value_of(self, const Entries* entries, intp e) noexcept nogil:
        return (<float*>entries.value)[e] if self.is_single else (<double*>entries.value)[e]

    cdef inline intp end_of_feature(self, intp column) noexcept nogil:
        """Return the column after the run of one feature's slopes, or of its indicators."""
        cdef int32_t feature = self.table.feature[self.term[column]]
        cdef intp end = self.table.n_slopes
        if self.term[column] >= end:
            end = self.table.n_terms
        while (column < self.n_columns and self.term[column] < end
               and self.table.feature[self.term[column]] == feature):
            column += 1
        return column

    cdef inline double deviation(self, intp column) noexcept nogil:
        return self.scale[self.term[column]] * self.factor[column]

    cdef inline double pass_work(self, intp n_out) noexcept nogil:
        """Return roughly the number of multiplications in one pass over the rows."""
        cdef double n_entries = self.table.entries_per_row if self.n_sparse else 0
        return self.n_rows * (n_out * (self.n_dense + 24.0) + n_entries * (12 + 2 * n_out))


@cython.final
cdef class NodeLoss(Workspace):
    cdef NodeDesign design
    cdef Loss loss
    cdef intp n_outputs, size
    cdef double* fitted
    cdef double* raw_coef
    cdef intp n_raw
    cdef Scatter scatter  # of the last pass, if the loss is Tweedie's
    cdef Sweep sweep

    cdef int prepare(self) except -1 nogil
    cdef double evaluate(self, const double* coef, double* gradient) except? -1 nogil
    cdef void _evaluate_tile(self, intp t, double* sums, double* scratch) noexcept nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil
    cdef void _multiply_tile(self, intp t, double* sums, double* scratch) noexcept nogil

    cdef inline Tile tile(self, intp t) noexcept nogil:
        return self.design.tile(t, self.fitted + t * self.design.stride * self.n_outputs)


cdef struct CoreScratch:  # one thread's
    double* h
    int32_t* kept
    void* weighted
    # Rows that wait until there are enough for a product.
    void* gathered
    double* gathered_h
    intp n_gathered


@cython.final
cdef class BlockHessian(Workspace):
    cdef NodeLoss likelihood
    cdef NodeDesign design
    cdef intp n_blocks, n_columns, n_core, factor_stride
    cdef bint is_exact
    cdef double* block
    cdef double* factors
    cdef double* total  # each output's curvature in its intercept
    cdef double* vector
    # For the columns outside the core.
    cdef bint has_tail
    cdef double* total_squares
    cdef double* mean
    cdef double* variance
    cdef double* inverse
    # For measuring.
    cdef intp n_dense, n_measured, n_raw, cross_size, wide_stride
    cdef intp cross_at, tail_at, squares_at, total_squares_at  # in the sums of a pass
    cdef bint thins
    cdef Sweep sweep, totals_sweep

    cdef int prepare(self, bint tight) except -1 nogil
    cdef double measure(self, bint is_flat) except? -1 nogil
    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil
    cdef void _factorise_block(self, intp b, const double* ridge, const char* held) noexcept nogil
    cdef void solve(self, const double* residual, double* out) noexcept nogil
    cdef void multiply(self, const double* direction, double* product) noexcept nogil
    cdef void read_diagonal(self, double* out) noexcept nogil
    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil
    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil
    cdef intp _core_size(self, bint tight) noexcept nogil
    cdef void _add_tiles(self, intp first, intp end, double* sums, double* memory) noexcept nogil
    cdef void _add_core(self, intp t, intp k, double* sums, CoreScratch* scratch) noexcept nogil
    cdef void _gather(self, intp t, intp n_kept, double* block, CoreScratch* scratch) noexcept nogil
    cdef void _add_gathered(self, double* block, CoreScratch* scratch) noexcept nogil
    cdef void _add_products(self, double* block, const void* columns, double* h, intp stride,
                            intp n, void* weighted) noexcept nogil
    cdef void _add_sparse_pairs(self, intp t, double* block, const double* h, const int32_t* rows,
                                intp n_rows) noexcept nogil
    cdef void _finish_sparse_core(self, intp k) noexcept nogil
    cdef void _add_tail(self, intp t, double* sums, double* h) noexcept nogil
    cdef void _finish_tail(self) noexcept nogil

    cdef inline intp place(self, intp b, intp i) noexcept nogil:
        """Return the index, among all coefficients, of block b's i-th one."""
        return b * self.n_columns + i

    cdef inline double* factor(self, intp b) noexcept nogil:
        return self.factors + b * (self.n_core + 1) * self.factor_stride


cdef struct ModelArrays:  # a model's arrays, for code without the GIL; all NULL for no model
    intp n_terms
    const double* intercept
    const double* coef
    const double* centre
    const double* present
    double dispersion


@cython.final
cdef class NodeModel:
    cdef readonly object intercept, coef, centre, scale, spread, low, high, present
    cdef readonly list history
    cdef readonly double loss, dof, dispersion
    cdef readonly bint converged

    cdef NodeModel _copy(self)
    cdef int start_from(self, Measures measures, NodeModel parent) except -1
    cdef int set_from(self, NodeDesign design, intp output, double share,
                      const double* coef) except -1


cdef ModelArrays equation_of(NodeModel model) except *
cdef object copy_of(const double* values, intp n)


cdef inline double score_at(const ModelArrays* own, intp output,
                            const double* centre) noexcept nogil:
    """Return one output's score at the point where the terms equal `centre`."""
    cdef const double* coef = own.coef + output * own.n_terms
    cdef double score = own.intercept[output]
    cdef intp j
    for j in range(own.n_terms):
        score += coef[j] * (centre[j] - own.centre[j])
    return score


cdef inline void add_to(const ModelArrays* own, NodeDesign design, intp output, double sign,
                        double* coef) noexcept nogil:
    """Add one output's equation to coefficients of the design's columns."""
    cdef intp j
    coef[0] += sign * score_at(own, output, design.centre)
    for j in range(1, design.n_columns):
        coef[j] += sign * own.coef[output * own.n_terms + design.term[j]] / design.factor[j]


@cython.final
cdef class Residuals(Rows):
    cdef NodeModel model
    cdef const double* score  # by row, then output
    cdef double* values  # by row: r for each output, then h for each
    cdef double* uncertainty  # each output's sum of h
    cdef double over_noise

    cdef void _list_tile(self, intp t, double* sums, double* scratch) noexcept nogil

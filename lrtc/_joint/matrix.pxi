# The data and the tree of a joint model, as the solver sees them.
#
# A `TermMatrix` holds the training rows by column, and a `Segment` is a node of the tree with its
# coefficients. A split reorders the rows of its segment, so that every segment's rows are
# contiguous and every pass reads memory in order.
#
# These words are used in all files of this folder:
#
# - An output is one of a row's scores. There is one per class with more than two classes, and
#   otherwise just one.
# - A position is a row's present index in the matrix. Its source row is its index in the input.
# - A tile is a run of at most TILE_ROWS rows, which the kernels process together.
# - A dense term is computed from a stored column. A listed term is stored as sparse entries by row.
# - A candidate is a coefficient with a prior variance of 0, which is not in the model.


TERM = np.dtype(
    [(name, np.float64) for name in ("low", "high", "floor", "ceiling", "fill")]
    + [(name, np.int32) for name in ("feature", "kind", "column", "group")]
    + [(name, np.int32) for name in ("is_one_of_many", "sign")]
)
COEFFICIENT = np.dtype(
    [(name, np.float64) for name in ("value", "centre", "scale", "variance", "slab", "price")]
    + [(name, np.float64) for name in ("curvature", "slope", "precision")]
    + [(name, np.int32) for name in ("term", "output", "role", "leader")]
)


cdef object enlarged(object array, intp n_used):
    """Return a longer array that starts with the first `n_used` records of `array`."""
    larger = np.empty(2 * n_used + 32, array.dtype)
    memcpy(cnp.PyArray_DATA(larger), cnp.PyArray_DATA(array), n_used * cnp.PyArray_ITEMSIZE(array))
    return larger


cdef object NO_COEFFICIENTS = np.empty(0, COEFFICIENT)


@cython.final
cdef class Segment:
    """A node of a growing tree: `n_rows` rows of a `TermMatrix`, and the node's own coefficients.

    The rows are the matrix's positions from `first` on. For a split that is only on trial, they are
    `positions[first:first + n_rows]`. `loss` is the loss of the last pass, before any division by
    the dispersion, and `scatter` has that pass's sums for the dispersion. `constant_terms` has a
    byte per term, which is 1 if the term is known to be constant in these rows. `unsplit` holds the
    coefficients from before the node was split.
    """

    def __init__(self, intp first, intp n_rows, Segment parent=None, positions=None):
        self.span = Span(first, n_rows, NULL)
        if positions is not None:
            self.span.positions = ints_of(positions)
        self.positions = positions
        self.parent = parent
        self.children = ()
        self.depth = 0 if parent is None else parent.depth + 1
        self.constant_terms = b"" if parent is None else parent.constant_terms
        self.store = NO_COEFFICIENTS

    @property
    def rows(self):
        """The segment's positions in the matrix, as a slice."""
        return slice(self.span.first, self.span.first + self.span.n)

    @property
    def n_rows(self):
        return self.span.n

    @property
    def coefficients(self):
        """An array of `COEFFICIENT` records, which may be changed in place or replaced."""
        return self.store[: self.n_coefficients]

    @coefficients.setter
    def coefficients(self, records):
        self.store = np.ascontiguousarray(records, COEFFICIENT)
        self.coefficient = <Coefficient*>cnp.PyArray_DATA(self.store)
        self.n_coefficients = len(records)

    def take_totals(self, Segment other):
        """Take the weight, loss and scatter of another segment."""
        self.weight, self.loss, self.scatter = other.weight, other.loss, other.scatter

    def undo_split(self):
        """Make this a leaf again, with the coefficients that it had before the split."""
        if self.children:
            self.children = ()
            self.coefficients = self.unsplit.copy()

    def walk(self):
        """List this segment and all below it, breadth first."""
        cdef list found = [self]
        cdef Segment segment
        for segment in found:
            found.extend(segment.children)
        return found

    def all_coefficients(self):
        """Return a copy of all coefficients in this subtree, and each one's index into `walk()`."""
        cdef list segments = self.walk()
        cdef Segment segment
        cdef intp i, place, n = 0
        for segment in segments:
            n += segment.n_coefficients
        records = np.empty(n, COEFFICIENT)
        owners = np.empty(n, np.int32)
        cdef Coefficient* record = <Coefficient*>cnp.PyArray_DATA(records)
        cdef int32_t* owner = <int32_t*>ints_of(owners)
        for place, segment in enumerate(segments):
            for i in range(segment.n_coefficients):
                record[i] = segment.coefficient[i]
                owner[i] = place
            record += segment.n_coefficients
            owner += segment.n_coefficients
        return records, owners

    def reset_candidates(self):
        """Turn every coefficient into a candidate. The next `Solver` gives each a new slab."""
        cdef intp i
        for i in range(self.n_coefficients):
            self.coefficient[i].variance = self.coefficient[i].slab = 0

    def add_intercepts(self, intp n_outputs, Role role, double slab):
        """Add a candidate intercept for each output, with a price of 0."""
        cdef intp k
        for k in range(n_outputs):
            self.append(0, k, 0, 1, role, 0).slab = slab

    @property
    def n_used(self):
        """The number of its coefficients in the model. Those that share a value count once."""
        cdef intp i, count = 0
        for i in range(self.n_coefficients):
            count += self.coefficient[i].variance > 0 and self.coefficient[i].leader < 0
        return count

    def forget_unused(self, intp first_term=0):
        """Remove the coefficients that are left out of the model, of terms from `first_term` on."""
        cdef intp i, n = 0
        for i in range(self.n_coefficients):
            if self.coefficient[i].variance > 0 or self.coefficient[i].term < first_term:
                self.coefficient[n] = self.coefficient[i]
                n += 1
        self.n_coefficients = n

    cdef Coefficient* append(self, intp term, intp output, double centre, double scale,
                             Role role, double price) except NULL:
        """Add a candidate, and return a pointer to it that is valid until the next one is added."""
        if self.n_coefficients == len(self.store):
            self.store = enlarged(self.store, self.n_coefficients)
            self.coefficient = <Coefficient*>cnp.PyArray_DATA(self.store)
        cdef Coefficient* new = self.coefficient + self.n_coefficients
        new[0] = Coefficient(0, centre, scale, 0, 0, price, 0, 0, 0, term, output, role, -1)
        self.n_coefficients += 1
        return new


cdef struct CopyJob:  # the arguments of `copy_rows`
    void* matrix
    void* cells
    const int32_t* features


cdef struct ReorderJob:  # the arguments of `move_rows`
    void* matrix
    intp first, n
    const int32_t* positions


@cython.final
cdef class TermMatrix(Workspace):
    """Holds the rows of `cells` with their terms, targets, weights and current scores.

    - `terms` are the `TERM` records of the plain terms, starting with the intercept. Curves add
      more terms later.
    - Dense column j holds feature `features[j]`. The values in `masked[j]` count as missing.
    - `entries` holds the listed terms in compressed sparse row form, as (start, term, value). The
      values are None if all are 1, and `entries` is None if no term is listed.
    - `is_single` says whether terms are multiplied in single precision.
    - `has_dispersion` says whether solvers estimate the dispersion, or take it to be 1.
    - `order` gives the source row at each position. Splits change it in place.

    The attribute `scores` has shape (n_outputs, n_rows), by position.
    """

    def __init__(self, Cells cells, Targets targets, bint has_dispersion, terms, features, masked,
                 entries, bint is_single, order=None):
        cdef intp j, n = cells.n_rows
        self.n_rows = n
        self.n_outputs = targets.n_outputs
        self.n_columns = len(features)
        self.loss = targets.loss
        self.shape = targets.shape
        self.has_dispersion = has_dispersion
        self.is_single = is_single
        self.precision = &simd.floats if is_single else &simd.doubles
        self.rounding = 1e-6 if is_single else 1e-13
        self.rise_limit = self.fall_limit = INFINITY
        self.term_store = terms
        self.n_terms = len(terms)
        self.n_plain = len(terms)
        self.term = <Term*>cnp.PyArray_DATA(terms)
        self.order = np.arange(n, dtype=np.int32) if order is None else order
        self.scores = np.zeros((self.n_outputs, n))
        self.source = <int32_t*>ints_of(self.order)
        self.score = <double*>doubles_of(self.scores)
        self.classes = self.doubles(self.n_outputs)
        for j in range(self.n_outputs):
            self.classes[j] = j if self.n_outputs > 1 else 1
        self.target = gathered(self.doubles(n), targets.value, self.source, n)
        if targets.weight:
            self.weight = gathered(self.doubles(n), targets.weight, self.source, n)
        if targets.known:
            self.known = gathered(self.doubles(n), targets.known, self.source, n)
        if entries is not None:
            self.keep(entries)
            self.entry_start = <const int64_t*>cnp.PyArray_DATA(entries[0])
            self.entries_per_row = self.entry_start[n] / <double>n
            self.entry_term = ints_of(entries[1])
            self.entry_value = optional_doubles(entries[2])

        # A tile may be read past the last row. The stride is an odd number of cache lines, so
        # that the columns do not compete for the same cache sets.
        self.stride = round_up(n, PADDING) + PADDING + 8
        self.columns = self.doubles(self.n_columns * self.stride)
        cdef CopyJob job = CopyJob(<void*>self, <void*>cells, ints_of(features))
        with nogil:
            for_blocks(copy_rows, &job, n, 8.0 * n * self.n_columns)
            for j in range(self.n_columns):
                fill(self.columns + j * self.stride + n, self.stride - n, 0)
        for j, values in masked.items():
            column = self.column(j)
            column[np.isin(column, values)] = np.nan

    @property
    def terms(self):
        return self.term_store[: self.n_terms]

    def column(self, intp j):
        """Return a view of dense column `j`, by position. It must not outlive the matrix."""
        cdef cnp.npy_intp n = self.n_rows
        return cnp.PyArray_SimpleNewFromData(1, &n, cnp.NPY_FLOAT64, self.columns + j * self.stride)

    def dense_columns(self):
        """Return a view of all dense columns, as `column` does, with shape (n_columns, n_rows)."""
        cdef cnp.npy_intp[2] shape = [self.n_columns, self.stride]
        padded = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_FLOAT64, self.columns)
        return padded[:, :self.n_rows]

    cdef intp add_term(self, Term term) except -1:
        """Return the index of a ramp or point, after adding it if it is new."""
        cdef intp j
        for j in range(self.n_plain, self.n_terms):
            if (self.term[j].feature == term.feature and self.term[j].kind == term.kind
                    and self.term[j].low == term.low and self.term[j].high == term.high):
                return j
        if self.n_terms == len(self.term_store):
            self.term_store = enlarged(self.term_store, self.n_terms)
            self.term = <Term*>cnp.PyArray_DATA(self.term_store)
        self.term[self.n_terms] = term
        self.n_terms += 1
        return self.n_terms - 1

    def n_curved(self, Segment root):
        """Count the features that have a bend or a point among the root's coefficients."""
        cdef intp i
        cdef set features = set()
        for i in range(root.n_coefficients):
            if self.term[root.coefficient[i].term].kind > TAIL:
                features.add(self.term[root.coefficient[i].term].feature)
        return len(features)

    def changeable_terms(self, Segment root):
        """Return the indices of the terms that a node may change, in ascending order.

        These are the plain terms and the ramps that the tree has. A column of a sparse matrix
        counts only if the tree uses it.
        """
        is_wanted = np.zeros(self.n_terms, bool)
        cdef char* wanted = <char*>cnp.PyArray_DATA(is_wanted)
        cdef const Coefficient* coef
        cdef Segment segment
        cdef intp i
        for i in range(self.n_plain):
            wanted[i] = self.term[i].kind == INDICATOR or self.term[i].column >= 0
        for segment in root.walk():
            for i in range(segment.n_coefficients):
                coef = segment.coefficient + i
                if self.term[coef.term].kind != POINT and (coef.variance or coef.role != BASE):
                    wanted[coef.term] = True
        return is_wanted.nonzero()[0].astype(np.int32)

    def reset_scores(self):
        """Set the scores to those of a model without coefficients."""
        self.scores[:] = 0

    def sides(self, Segment segment, branch):
        """Return two trial children of `segment`, which list their rows without moving them.

        `branch` has a value for each row of the segment: 0 for the left child, 1 for the right.
        """
        cdef const int32_t* side = ints_of(branch)
        cdef intp i
        cdef intp n_left = 0
        cdef intp first = segment.span.first
        cdef intp n = segment.span.n
        positions = np.empty(n, np.int32)
        cdef int32_t* out = <int32_t*>ints_of(positions)
        cdef intp[2] place
        cdef double[2] weight = [0, 0]
        with nogil:
            for i in range(n):
                n_left += side[i] == 0
            place[0], place[1] = 0, n_left
            for i in range(n):
                out[place[0] if side[i] == 0 else place[1]] = first + i
                place[0] += 1 - side[i]
                place[1] += side[i]
            if self.weight:
                for i in range(n):
                    weight[i >= n_left] += self.weight[out[i]]
            else:
                weight[0], weight[1] = n_left, n - n_left
        cdef Segment left = Segment(0, n_left, segment, positions)
        cdef Segment right = Segment(n_left, n - n_left, segment, positions)
        left.weight, right.weight = weight[0], weight[1]
        return left, right

    def partition(self, Segment segment):
        """Reorder a segment's rows so that those of each child are contiguous.

        The children must come from `sides`. After this call they are no longer on trial.
        """
        cdef Segment child = segment.children[0]
        cdef ReorderJob job = ReorderJob(<void*>self, segment.span.first, segment.span.n,
                                         child.span.positions)
        cdef intp n_arrays = self.n_columns + self.n_outputs + 1 + ROW_ARRAYS
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        with nogil:
            plan(&sweep, space, n_arrays, 8.0 * n_arrays * job.n, 0, job.n)
            run(&sweep, move_rows, &job)
        for child in segment.children:
            child.span = Span(job.first + child.span.first, child.span.n, NULL)
            child.positions = None

    cdef Tile read_tile(self, Span rows, intp stride, double* memory) noexcept nogil:
        """Copy the targets, weights and scores of `rows` to `memory`, and return them as a tile.

        `memory` holds (ROW_ARRAYS + n_outputs) * stride doubles. The padding rows weigh 0.
        """
        cdef intp k, n = round_up(rows.n, PADDING)
        cdef double* weight = memory + stride
        cdef double* known = NULL
        copy_padded(memory, self.target, rows)
        if self.weight:
            copy_padded(weight, self.weight, rows)
        else:
            fill(weight, rows.n, 1)
            fill(weight + rows.n, n - rows.n, 0)
        if self.known:
            known = memory + 2 * stride
            copy_padded(known, self.known, rows)
        for k in range(self.n_outputs):
            copy_padded(memory + (ROW_ARRAYS + k) * stride, self.score + k * self.n_rows, rows)
        return Tile(self.loss, n, stride, self.n_outputs, self.classes, memory, weight,
                    not self.weight, memory + ROW_ARRAYS * stride, known, self.shape, NULL)

    cdef void read_terms(self, Span rows, const int32_t* terms, const double* shifts, intp n_terms,
                         const Precision* precision, intp stride, char* out) noexcept nogil:
        """Write the values of dense `terms`, minus their `shifts`, for the rows of one tile.

        `out` has shape (n_terms, stride), in the given `precision`. The intercept is not shifted.
        """
        cdef double[TILE_ROWS] gathered
        cdef intp j
        cdef intp column = -1
        cdef intp n = round_up(rows.n, PADDING)
        cdef const double* x = gathered
        cdef const Term* term
        cdef Ramp ramp
        for j in range(n_terms):
            term = self.term + terms[j]
            if term.kind == INTERCEPT:
                fill(gathered, n, 1)
                precision.convert(out, gathered, n)
                column = -1
            else:
                if not rows.positions:
                    x = self.columns + column_to_read(term) * self.stride + rows.first
                elif column != column_to_read(term):
                    column = column_to_read(term)
                    copy_padded(gathered, self.columns + column * self.stride, rows)
                if is_indicator(term):
                    precision.indicate(out, x, n, term.low, shifts[j])
                else:
                    ramp = ramp_of(term, shifts[j])
                    precision.ramp(out, x, n, &ramp)
            out += stride * precision.item_size

    cdef double value_at(self, intp term, intp position) noexcept nogil:
        """Return a term's value in one row. The term must have a column to read."""
        cdef const Term* own = self.term + term
        return value_of(own, self.columns[column_to_read(own) * self.stride + position])


def level_totals(Cells cells, weights, features, firsts, intp n_levels):
    """Return the total weight of each level, with shape (n_levels,).

    The levels of `features[j]` are numbered from `firsts[j]`.
    """
    cdef const int32_t* feature = ints_of(features)
    cdef const int32_t* first = ints_of(firsts)
    cdef const double* weight = optional_doubles(weights)
    cdef intp i, j, n_features = len(features)
    totals = np.zeros(n_levels)
    cdef double* total = <double*>doubles_of(totals)
    with nogil:
        for i in range(cells.n_rows):
            for j in range(n_features):
                total[first[j] + <intp>cells.at(i, feature[j])] += weight[i] if weight else 1
    return totals


def level_entries(Cells cells, features, firsts, is_listed, intp first_term):
    """Return the `entries` of a `TermMatrix` for the levels that `is_listed` marks.

    Levels are numbered as in `level_totals`, and level i is the term `first_term + i`.
    """
    cdef const int32_t* feature = ints_of(features)
    cdef const int32_t* first = ints_of(firsts)
    cdef const char* listed = <const char*>cnp.PyArray_DATA(is_listed)
    cdef intp i, j, level
    cdef intp n = 0
    cdef intp n_features = len(features)
    starts = np.zeros(cells.n_rows + 1, np.int64)
    terms = np.empty(cells.n_rows * n_features, np.int32)
    cdef int64_t* start = <int64_t*>cnp.PyArray_DATA(starts)
    cdef int32_t* term = <int32_t*>ints_of(terms)
    with nogil:
        for i in range(cells.n_rows):
            for j in range(n_features):
                level = first[j] + <intp>cells.at(i, feature[j])
                term[n] = first_term + level
                n += listed[level]
            start[i + 1] = n
    return starts, terms[:n], None


cdef inline void copy_padded(double* out, const double* values, Span rows) noexcept nogil:
    """Copy the `values` of `rows` to `out`, and pad with zeros to a multiple of PADDING."""
    cdef intp i
    if rows.positions:
        for i in range(rows.n):
            out[i] = values[rows.positions[rows.first + i]]
    else:
        memcpy(out, values + rows.first, rows.n * sizeof(double))
    fill(out + rows.n, round_up(rows.n, PADDING) - rows.n, 0)


cdef double* gathered(double* out, const double* values, const int32_t* rows, intp n) noexcept:
    """Fill `out` with `values[rows]`, and return it."""
    cdef intp i
    for i in range(n):
        out[i] = values[rows[i]]
    return out


cdef void copy_rows(void* context, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    """Fill positions `first` to `end - 1` of the dense columns from the cells.

    The cells are stored by row. So this copies 64 rows at a time, which stay in the cache.
    """
    cdef CopyJob* job = <CopyJob*>context
    cdef intp i, j, start
    cdef const int32_t* source = (<TermMatrix>job.matrix).source
    cdef double* out
    for start in range(first, end, 64):
        for j in range((<TermMatrix>job.matrix).n_columns):
            out = (<TermMatrix>job.matrix).columns + j * (<TermMatrix>job.matrix).stride
            if j % 8 == 0:  # rows in a given order lie far apart
                for i in range(start + 64, min(start + 128, end)):
                    (<Cells>job.cells).fetch(source[i], job.features[j])
            for i in range(start, min(start + 64, end)):
                out[i] = (<Cells>job.cells).at(source[i], job.features[j])


ctypedef fused number:
    double
    int32_t


cdef inline void reorder(number* values, const ReorderJob* job, number* scratch) noexcept nogil:
    """Put one segment's part of `values` in the order of `positions`. NULL is skipped."""
    cdef intp i
    if values:
        for i in range(job.n):
            scratch[i] = values[job.positions[i]]
        memcpy(values + job.first, scratch, job.n * sizeof(number))


cdef void move_rows(void* context, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    """Reorder the matrix's arrays `first` to `end - 1`, as one task of `partition`.

    The arrays are numbered in this order: the source rows, the ROW_ARRAYS, scores, dense columns.
    """
    cdef ReorderJob* job = <ReorderJob*>context
    cdef void* matrix = job.matrix
    cdef intp j, k, n_outputs = (<TermMatrix>matrix).n_outputs
    cdef double* by_row[ROW_ARRAYS]
    by_row[0], by_row[1] = (<TermMatrix>matrix).target, (<TermMatrix>matrix).weight
    by_row[2] = (<TermMatrix>matrix).known
    for j in range(first, end):
        k = j - 1 - ROW_ARRAYS
        if j == 0:
            reorder((<TermMatrix>matrix).source, job, <int32_t*>scratch)
        elif k < 0:
            reorder(by_row[j - 1], job, scratch)
        elif k < n_outputs:
            reorder((<TermMatrix>matrix).score + k * (<TermMatrix>matrix).n_rows, job, scratch)
        else:
            reorder((<TermMatrix>matrix).columns + (k - n_outputs) * (<TermMatrix>matrix).stride,
                    job, scratch)

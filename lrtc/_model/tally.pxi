# The passes over the training table from which its summary is made: each feature's distribution, a
# fingerprint of the rows, and the counts of indicators. summaries.pyx includes this file.


cdef enum:
    UNSEEN = -1
    HASHED_COLUMNS = 4
    AHEAD = 16
    BULK_INTERVALS = 32  # of a histogram, at most
    TAIL_INTERVALS = 12
    BATCH_ROWS = 8  # rows, whose searches overlap
    MOST_INSERTED = 100  # knots, under which insertion is quicker than qsort


cdef struct Piece:
    double share
    double moment  # the share times the mean


# The first piece is for a missing number or an unseen level. Then comes one for each level, or
# for each interval that ends with a knot. The last knot is infinity.
cdef struct TalliedFeature:
    Piece* pieces
    double* knots
    int32_t n_knots  # 0 for levels
    int32_t n_pieces


@cython.final
cdef class FeatureTally(Workspace):
    """Measures each feature's distribution, as the share and the mean of each of its pieces.

    `n_levels` is negative for a numeric feature, whose pieces are intervals. `knots[i]` is the
    upper end of an interval of the feature `knot_features[i]`.
    """

    cdef TalliedFeature* columns
    cdef intp n_columns, n_pieces, n_sampled
    cdef Piece* pieces
    cdef Cells cells
    cdef const double* weight
    cdef double total

    def __init__(self, n_levels, knot_features, knots):
        cdef const int32_t* levels = ints_of(n_levels)
        cdef TalliedFeature* column
        cdef intp j, n_pieces = 0
        self.n_columns = len(n_levels)
        self.columns = <TalliedFeature*>self.take(self.n_columns * sizeof(TalliedFeature))
        memset(self.columns, 0, self.n_columns * sizeof(TalliedFeature))
        self._group_knots(ints_of(knot_features), doubles_of(knots), len(knots))
        for j in range(self.n_columns):
            column = self.columns + j
            column.n_knots = sort_distinct(column.knots, column.n_knots) if levels[j] < 0 else 0
            column.n_pieces = 1 + max(column.n_knots, levels[j])
            n_pieces += column.n_pieces
        cdef Piece* pieces = <Piece*>self.zeros(2 * n_pieces)
        self.pieces, self.n_pieces = pieces, n_pieces
        for j in range(self.n_columns):
            self.columns[j].pieces = pieces
            pieces += self.columns[j].n_pieces

    cdef int _group_knots(self, const int32_t* feature, const double* knots, intp n) except -1:
        """Give each column its finite knots and one at infinity, not yet sorted."""
        cdef double* room = self.doubles(n + self.n_columns)
        cdef TalliedFeature* column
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
        """Count `n_sampled` rows, spread evenly over the table. Call this once."""
        cdef intp i
        cdef Sweep sweep
        self.cells = cells
        self.weight = optional_doubles(weights)
        self.n_sampled = n_sampled
        self.total = 0 if self.weight else n_sampled
        with nogil:
            for i in range(n_sampled if self.weight else 0):
                self.total += self.weight[self._row(i)]
            if cells.is_sparse:
                self._add_sparse()
            else:
                plan(&sweep, self, n_sampled, 16.0 * n_sampled * self.n_columns,
                     2 * self.n_pieces, 0)
                run(&sweep, add_dense, <void*>self)
                memcpy(self.pieces, sweep.sums, self.n_pieces * sizeof(Piece))

    cdef inline intp _row(self, intp i) noexcept nogil:
        return sampled_row(min(i, self.n_sampled - 1), self.n_sampled, self.cells.n_rows)

    cdef inline double _share(self, intp row) noexcept nogil:
        return (self.weight[row] if self.weight else 1) / self.total

    cdef void _add_sparse(self) noexcept nogil:
        cdef intp i, j, row
        for i in range(self.n_sampled):
            row = self._row(i)
            for j in range(self.cells.indptr[row], self.cells.indptr[row + 1]):
                count(self.columns + self.cells.indices[j], self.cells.data[j], self._share(row))
        for j in range(self.n_columns):
            count_zeros(self.columns + j)

    cdef void _add_dense(self, intp first, intp end, Piece* pieces) noexcept nogil:
        cdef const double* rows[BATCH_ROWS]
        cdef double[BATCH_ROWS] x, share
        cdef intp i, j, k, row
        cdef TalliedFeature column
        for i from first <= i < end by BATCH_ROWS:
            for k in range(BATCH_ROWS):
                row = self._row(i + k + AHEAD)
                for j in range(0, min(self.n_columns, 64), 8):
                    self.cells.fetch(row, j)
                row = self._row(i + k)
                rows[k] = self.cells.data + row * self.n_columns
                share[k] = self._share(row) if i + k < end else 0
            for j in range(self.n_columns):
                column = self.columns[j]
                column.pieces = pieces + (column.pieces - self.pieces)
                for k in range(BATCH_ROWS):
                    x[k] = rows[k][j]
                count_each(&column, x, share, BATCH_ROWS)

    def result(self):
        """Return the `start`, `value` and `share` of `Distributions`, without the empty pieces."""
        cdef intp i, j, n = 0
        cdef TalliedFeature* column
        for j in range(self.n_columns):
            for i in range(self.columns[j].n_pieces):
                n += self.columns[j].pieces[i].share > 0
        starts = new_ints(self.n_columns + 1)
        values = new_doubles(n)
        shares = new_doubles(n)
        cdef int32_t* start = <int32_t*>ints_of(starts)
        cdef double* value = <double*>doubles_of(values)
        cdef double* share = <double*>doubles_of(shares)
        start[0] = n = 0
        for j in range(self.n_columns):
            column = self.columns + j
            for i in range(column.n_pieces):
                if column.pieces[i].share > 0:
                    value[n] = mean_of(column, i)
                    share[n] = column.pieces[i].share
                    n += 1
            start[j + 1] = n
        return starts, values, shares


cdef void add_dense(void* tally, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    (<FeatureTally>tally)._add_dense(first, end, <Piece*>sums)


cdef inline intp sampled_row(intp i, intp n_sampled, intp n_rows) noexcept nogil:
    """Return a row from the i-th of `n_sampled` equal stretches of the table.

    Its place in the stretch follows the golden ratio, so that periodic rows do not bias the sample.
    """
    if n_sampled == n_rows:
        return i
    cdef uint64_t offset = <uint32_t>(i * 0x9E3779B9U) * <uint64_t>n_rows >> 32
    return (i * <uint64_t>n_rows + offset) // n_sampled


cdef inline void count(TalliedFeature* column, double x, double share) noexcept nogil:
    count_each(column, &x, &share, 1)


cdef inline void count_each(TalliedFeature* column, const double* x, const double* share,
                            intp n_values) noexcept nogil:
    """Add up to BATCH_ROWS values to their pieces. Their binary searches run side by side."""
    cdef intp[BATCH_ROWS] at
    cdef intp k, half, n = column.n_knots
    if not n:
        for k in range(n_values):
            column.pieces[<intp>x[k] + 1].share += share[k]
        return
    for k in range(n_values):
        at[k] = 0
    while n > 1:
        half = n >> 1
        for k in range(n_values):
            at[k] += half & -<intp>(column.knots[at[k] + half - 1] < x[k])
        n -= half
    for k in range(n_values):
        at[k] += x[k] == x[k]
        column.pieces[at[k]].share += share[k]
        column.pieces[at[k]].moment += share[k] * x[k]  # never read for missing numbers


cdef void count_zeros(TalliedFeature* column) noexcept nogil:
    """Count the share that a sparse column's entries leave as the value 0."""
    cdef double rest = 1
    cdef intp i
    for i in range(column.n_pieces):
        rest -= column.pieces[i].share
    if rest > 1e-9:  # more than rounding leaves of a full column
        count(column, 0, rest)


cdef double mean_of(const TalliedFeature* column, intp i) noexcept nogil:
    """Return the value that stands for piece i: a level's code, NaN, or an interval's mean.

    The mean is kept within its interval against rounding, since that may hold a single value.
    """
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
    """Sort the values, move the distinct ones to the front, and return their number."""
    cdef intp i, j, n_kept = 1
    if n > MOST_INSERTED:
        qsort(values, n, sizeof(double), compare)
    for i in range(1, n):
        j = i
        while j and values[j - 1] > values[j]:
            values[j - 1], values[j] = values[j], values[j - 1]
            j -= 1
    for i in range(1, n):
        values[n_kept] = values[i]
        n_kept += values[i] > values[n_kept - 1]
    return n_kept


def histogram_knots(quantiles):
    """Return the column of each knot of the histograms, and the knots.

    `quantiles` has shape (4, n_columns): the least value, the two ends of the bulk, and the
    greatest value. Knots are multiples of a power of two, so that a picture can join intervals
    without knowing them.
    """
    cdef const double* value = doubles_of(quantiles)
    cdef intp j, place, n = 0, width = quantiles.shape[1]
    cdef intp most_knots = width * (BULK_INTERVALS + 2 * TAIL_INTERVALS)
    columns = new_ints(most_knots)
    knots = new_doubles(most_knots)
    cdef int32_t* column = <int32_t*>ints_of(columns)
    cdef double* knot = <double*>doubles_of(knots)
    cdef double least, low, high, most, step
    for j in range(width):
        least = value[j]
        low = value[width + j]
        high = value[2 * width + j]
        most = value[3 * width + j]
        if not low < high:
            low, high = least, most
        step = exp2(ceil(log2((high - low) / <double>BULK_INTERVALS)))
        for place in range(BULK_INTERVALS + 2 * TAIL_INTERVALS):
            column[n] = j
            knot[n] = (ceil(low / step) + (place - <intp>TAIL_INTERVALS)) * step
            n += least <= knot[n] < most  # which a knot that is not finite fails
    return columns[:n], knots[:n]


cdef struct Fingerprinting:
    void* cells
    const double* y
    const double* weight
    double low, scale


def fingerprint(Cells cells, target, weights):
    """Return the number of rows, and three means that tie each row's hash to its target and weight.

    With a hash h, and the target t scaled to [0, 1], they are the means of h and of h (1 + t), and
    the weighted mean of h (1 + t). They do not depend on the order of the rows, or on the units of
    the target and the weights.
    """
    cdef Fingerprinting job = Fingerprinting(
        <void*>cells, doubles_of(target), optional_doubles(weights), 0, 0
    )
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp n = cells.n_rows
    cdef double span
    with nogil:
        plan(&sweep, space, n, 4.0 * n, 2, 0, 2)
        run(&sweep, find_ends, &job)
        job.low = sweep.sums[0]
        span = -sweep.sums[1] - sweep.sums[0]
        job.scale = 1 / span if span > 1e-300 else 0
        plan(&sweep, space, n, 48.0 * n, 4, 0)
        run(&sweep, add_hashes, &job)
    return float(n), sweep.sums[0] / n, sweep.sums[1] / n, sweep.sums[2] / sweep.sums[3]


cdef void find_ends(void* context, intp first, intp end, double* least,
                    double* scratch) noexcept nogil:
    """Find the least y / 2, and minus the greatest. Halving keeps their difference finite."""
    cdef const double* y = (<Fingerprinting*>context).y
    cdef double low = INFINITY, high = -INFINITY
    cdef intp i
    for i in range(first, end):
        low = min(low, y[i] / 2)
        high = max(high, y[i] / 2)
    least[0], least[1] = low, -high


cdef void add_hashes(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef Fingerprinting job = (<Fingerprinting*>context)[0]
    cdef double row_hash, plain = 0, tied = 0, weighted = 0, total = 0
    cdef intp i
    for i in range(first, end):
        (<Cells>job.cells).fetch(min(i + AHEAD, end - 1), 0)
        row_hash = hash_of(<Cells>job.cells, i)
        plain += row_hash
        row_hash *= 1 + (job.y[i] / 2 - job.low) * job.scale
        tied += row_hash
        weighted += row_hash * (job.weight[i] if job.weight else 1)
        total += job.weight[i] if job.weight else 1
    sums[0] = plain
    sums[1] = tied
    sums[2] = weighted
    sums[3] = total


cdef inline double hash_of(Cells cells, intp row) noexcept nogil:
    """Return a hash of a few of a row's cells, between 0 and 1.

    It reads them in single precision, so that a round trip through a text file does not change it.
    """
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


cdef struct TallyJob:
    void* cells
    const int32_t* node
    const int32_t* equation
    const int32_t* feature
    const double* code
    const int32_t* first_level  # the first term of each categorical feature
    const double* y
    const double* weight
    intp n_terms, first_flag, end_of_flags, n_categorical


def count_indicators(Cells cells, nodes, equation, terms, target, weights, counts):
    """Fill `counts[equation, term, class]` with the weight of the rows for which a term holds."""
    cdef Workspace space = Workspace()
    cdef const int32_t* level = ints_of(terms.level)
    cdef intp j, n_terms = len(terms), n_sums = counts.size
    cdef int32_t* first_level = space.ints(n_terms)
    cdef TallyJob job = TallyJob(
        <void*>cells, ints_of(nodes), ints_of(equation), ints_of(terms.feature),
        doubles_of(terms.code), first_level, doubles_of(target), optional_doubles(weights),
        n_terms, terms.n_slopes, 0, 0
    )
    cdef double* out = <double*>doubles_of(counts)
    cdef Sweep sweep
    for j in range(n_terms):
        job.end_of_flags += level[j] < 0
        if level[j] == 0:
            first_level[job.n_categorical] = j
            job.n_categorical += 1
    cdef double row_work = 8.0 * (job.end_of_flags - job.first_flag + job.n_categorical)
    with nogil:
        plan(&sweep, space, cells.n_rows, row_work * cells.n_rows, n_sums, 0)
        run(&sweep, add_indicators, &job)
        memcpy(out, sweep.sums, n_sums * sizeof(double))


cdef void add_indicators(void* context, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef TallyJob job = (<TallyJob*>context)[0]
    cdef intp i, j, term
    cdef double x, weight
    cdef double* own
    for i in range(first, end):
        own = sums + 2 * job.n_terms * job.equation[job.node[i]] + <intp>job.y[i]
        weight = job.weight[i] if job.weight else 1
        for term in range(job.first_flag, job.end_of_flags):
            x = (<Cells>job.cells).at(i, job.feature[term])
            if x == job.code[term] or (x != x and job.code[term] != job.code[term]):
                own[2 * term] += weight
        for j in range(job.n_categorical):
            term = job.first_level[j]
            x = (<Cells>job.cells).at(i, job.feature[term])
            if x >= 0:
                own[2 * (term + <intp>x)] += weight

# Finds the ramps, steps and points that could improve each feature's curve.
#
# A feature's values are cut once into at most 255 bins. Each search sums the residuals by bin, and
# those sums give a score test for every candidate term. `changes.pxi` defines r, h and v. See
# "Curves" in docs/method.md.


cdef double RAMP_PRICE = method.RAMP_PRICE
cdef double SHORT_RAMP_PRICE = method.SHORT_RAMP_PRICE
cdef double STEP_PRICE = method.STEP_PRICE
cdef double HEAVY_SHARE = 1.0 / 16  # when bins are cut, no value has more than this share


cdef enum:
    N_KNOTS = 9
    GAP_BIN = 255  # the last bin, which holds missing numbers and codes
    N_BINS = 256
    N_PARTS = 32  # a short ramp covers 2 or 4 of this many equal runs of bins
    MOST_RAMPS = N_KNOTS * (N_KNOTS - 1) // 2 + 2 + 2 * N_PARTS
    MOST_CANDIDATES = MOST_RAMPS + 2 * N_BINS
    OFFERED = 4  # the most candidates per feature and output in one search
    MOST_KNOWN = 48  # the most terms that a candidate's test allows for

# The inner knots as shares of the rows, and how fine each is. Finer knots raise a ramp's price.
cdef double[N_KNOTS - 2] KNOT_SHARES = [0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9]
cdef int[N_KNOTS - 2] FINENESS = [2, 1, 3, 0, 3, 1, 2]


cdef struct Candidate:
    double low, high, price
    int32_t kind
    int32_t first, end  # the bins in which it rises; for a point, the one in which it is 1


cdef struct CurveInterval:
    double low, high


cdef struct CurveGrid:  # the bins and the candidate terms of one feature
    intp line  # its term
    intp n_bins, n_ramps, n_candidates
    double[N_BINS] edge  # the highest value that each bin takes
    double[N_BINS] low  # the least and greatest values that it holds
    double[N_BINS] high
    double[N_BINS] count
    double[N_BINS] mean
    double[N_BINS] place  # the mean, as `place_of` rescales it
    double[N_KNOTS] knot
    Candidate[MOST_CANDIDATES] candidate  # the ramps come first
    CurveInterval[MOST_RAMPS] span  # of each ramp, in places
    uint8_t* bin_of_row


# One output's sums by bin, and each candidate's curvature beside the terms allowed for so far.
cdef struct CurveSums:
    double[N_BINS] r  # the residuals, minus what those terms explain
    double[N_BINS] h
    double[N_BINS] v
    intp n_known
    double[MOST_KNOWN][N_BINS] known  # those terms, made orthonormal under h
    double[MOST_CANDIDATES] curvature
    double[MOST_CANDIDATES] least  # a smaller curvature is only rounding error


cdef struct Offer:
    intp candidate  # -1 for none
    double centre, noise


cdef intp list_distinct(const double* ordered, const double* weights, intp n, double* values,
                        double* counts) noexcept nogil:
    """Write the distinct numbers of `ordered` to `values`, and their weights to `counts`.

    `ordered` ascends, with any NaN at its end. Returns the number of distinct values.
    """
    cdef intp i, count = 0
    for i in range(n):
        if ordered[i] != ordered[i]:
            break
        if not count or ordered[i] != values[count - 1]:
            values[count] = ordered[i]
            counts[count] = 0
            count += 1
        counts[count - 1] += weights[i] if weights else 1
    return count


cdef double cap_counts(double* counts, intp n, double share) noexcept nogil:
    """Limit each count to `share` of the sum of all, in place, and return the new sum.

    Without the limit, one very common value could take every knot.
    """
    cdef intp i
    cdef double most = 0
    cdef double total = 0
    for i in range(n):
        most += share * counts[i]
    for i in range(n):
        counts[i] = min(counts[i], most)
        total += counts[i]
    return total


def knots_of(ordered, weights):
    """Find the knots of several features, and return (n_distinct, knots).

    `ordered` has a row of sorted values for each feature, with any NaN at the end. `weights` has
    the same shape, or is None. `n_distinct` counts each feature's distinct values. `knots` has
    shape (n_features, 9): the least value, seven quantiles, and the greatest value.
    """
    cdef intp i, j, k, n
    cdef intp n_rows = len(ordered)
    cdef intp width = ordered.shape[1]
    cdef const double* given = doubles_of(ordered)
    cdef const double* weight = optional_doubles(weights)
    cdef Workspace space = Workspace()
    cdef double* values = space.doubles(width)
    cdef double* counts = space.doubles(width)
    cdef double total, reached
    n_distinct = np.zeros(n_rows, np.int32)
    knots = np.full((n_rows, N_KNOTS), np.nan)
    cdef double* out = <double*>doubles_of(knots)
    for j in range(n_rows):
        n = list_distinct(given + j * width, weight + j * width if weight else NULL, width, values,
                          counts)
        (<int32_t*>ints_of(n_distinct))[j] = n
        if n:
            total = cap_counts(counts, n, 0.25)
            i = 0
            reached = counts[0]
            for k in range(N_KNOTS - 2):
                while i + 1 < n and reached < KNOT_SHARES[k] * total * (1 - 1e-12):
                    i += 1
                    reached += counts[i]
                out[j * N_KNOTS + 1 + k] = values[i]
            out[j * N_KNOTS], out[j * N_KNOTS + N_KNOTS - 1] = values[0], values[n - 1]
    return n_distinct, knots


@cython.final
cdef class Curves(Workspace):
    """Holds the bins and candidate terms of each feature's curve, and offers the best ones.

    `lines` has the index of each feature's line among the matrix's terms. `ordered`, `weights` and
    `knots` are the arguments and the knots of `knots_of`, with a row for each line. `finest` is the
    last `TermKind` to offer: TAIL, BEND or POINT. The matrix's rows must still be in source order.
    """

    cdef TermMatrix matrix
    cdef CurveGrid* grids
    cdef intp n_grids, width
    cdef intp finest
    cdef const double* ordered
    cdef const double* weights
    # During an offer.
    cdef Segment root
    cdef Priors priors
    cdef double* residuals  # by source row and output: r, h, v and a spare
    cdef double* first_price  # by feature
    cdef Offer* offers  # by feature and output

    def __init__(self, TermMatrix matrix, lines, ordered, weights, knots, intp finest):
        cdef intp j, n = matrix.n_rows
        cdef Sweep sweep
        self.matrix = matrix
        self.n_grids = len(lines)
        self.finest = finest
        self.grids = <CurveGrid*>self.take(self.n_grids * sizeof(CurveGrid))
        self.ordered = doubles_of(ordered)
        self.weights = optional_doubles(weights)
        self.width = ordered.shape[1]
        for j in range(self.n_grids):
            self.grids[j].line, self.grids[j].bin_of_row = ints_of(lines)[j], <uint8_t*>self.take(n)
            memcpy(self.grids[j].knot, doubles_of(knots) + j * N_KNOTS, N_KNOTS * 8)
        cdef Workspace space = Workspace()
        with nogil:
            plan(&sweep, space, self.n_grids, 32.0 * n * self.n_grids, 0, 2 * self.width)
            run(&sweep, prepare_grids, <void*>self)

    cdef void _set_edges(self, intp j, double* scratch) noexcept nogil:
        """Set the edges of feature `j`, so that its bins have about equal weight.

        A value that would fill a bin alone gets a bin to itself.
        """
        cdef CurveGrid* grid = self.grids + j
        cdef double* counts = scratch + self.width
        cdef intp i, n = list_distinct(
            self.ordered + j * self.width, self.weights + j * self.width if self.weights else NULL,
            self.width, scratch, counts
        )
        cdef double wanted
        cdef double left = cap_counts(counts, n, HEAVY_SHARE)
        cdef double held = 0
        grid.n_bins = 0
        for i in range(n - 1):
            held += counts[i]
            wanted = left / (GAP_BIN - grid.n_bins) * (1 - 1e-12)
            if grid.n_bins + 1 < GAP_BIN and (
                n - i <= GAP_BIN - grid.n_bins or max(held, counts[i + 1]) >= wanted
            ):
                grid.edge[grid.n_bins] = scratch[i]
                left = left - held
                held = 0
                grid.n_bins += 1
        fill(grid.edge + grid.n_bins, N_BINS - grid.n_bins, INFINITY)
        grid.n_bins += 1

    cdef void _place_rows(self, CurveGrid* grid) noexcept nogil:
        """Find each row's bin by binary search, and each bin's weight, range and mean."""
        cdef const Term* line = self.matrix.term + grid.line
        cdef const double* x = self.matrix.columns + line.column * self.matrix.stride
        cdef const double* weight = self.matrix.weight
        cdef intp i, k, half, first, n = self.matrix.n_rows
        cdef intp[8] found
        cdef double* count = grid.count
        fill(grid.low, N_BINS, INFINITY)
        fill(grid.high, N_BINS, -INFINITY)
        fill(grid.mean, N_BINS, 0)
        fill(count, N_BINS, 0)
        for first in range(0, n, 8):  # several searches at once, so that none waits for another
            for k in range(8):
                found[k] = 0
            half = N_BINS // 2
            while half:
                for k in range(8):
                    found[k] += half * (grid.edge[found[k] + half - 1] < x[first + k])
                half //= 2
            for i in range(first, min(first + 8, n)):
                k = found[i - first] if x[i] == x[i] else GAP_BIN
                grid.bin_of_row[i] = k
                grid.low[k], grid.high[k] = min(grid.low[k], x[i]), max(grid.high[k], x[i])
                count[k] += weight[i] if weight else 1
                grid.mean[k] += (weight[i] if weight else 1) * place_of(line, grid, x[i])
        for k in range(grid.n_bins):
            grid.place[k] = grid.mean[k] / count[k]
            grid.mean[k] = min(max(value_at(line, grid, grid.place[k]), grid.low[k]), grid.high[k])

    cdef void _list_candidates(self, CurveGrid* grid) noexcept nogil:
        """List a feature's candidates: tails, wide ramps, short ramps, steps, and then points."""
        cdef const Term* line = self.matrix.term + grid.line
        cdef double[N_KNOTS] knot
        cdef int[N_KNOTS] fineness
        cdef intp a, b, n = 1
        knot[0] = line.low
        fineness[0] = 0
        for a in range(N_KNOTS - 2):
            if knot[n - 1] < grid.knot[a + 1] < line.high:
                knot[n] = grid.knot[a + 1]
                fineness[n] = FINENESS[a]
                n += 1
            elif grid.knot[a + 1] == knot[n - 1]:
                fineness[n - 1] = min(fineness[n - 1], FINENESS[a])
        knot[n] = line.high
        fineness[n] = 0
        grid.n_candidates = 0
        if grid.knot[0] < line.low:
            add_ramp(grid, line, TAIL, grid.knot[0], line.low, RAMP_PRICE)
        if line.high < grid.knot[N_KNOTS - 1]:
            add_ramp(grid, line, TAIL, line.high, grid.knot[N_KNOTS - 1], RAMP_PRICE)
        grid.n_ramps = grid.n_candidates
        if self.finest < BEND:
            return
        for a in range(n):
            for b in range(a + 1, n + 1):
                if b - a < n:
                    add_ramp(grid, line, BEND, knot[a], knot[b],
                             RAMP_PRICE * (1 + fineness[a] + fineness[b]))
        # Without short ramps, a steep part of a smooth curve would become a staircase.
        if grid.n_bins > N_PARTS:
            add_short_ramps(grid, line)
        grid.n_ramps = grid.n_candidates
        add_steps(grid)
        # A point could break a feature's sign. In the first or last bin, a step does the same job.
        if self.finest != POINT or line.sign:
            return
        for b in range(1, grid.n_bins - 1):
            if grid.low[b] == grid.high[b]:
                add_candidate(grid, Candidate(grid.low[b], grid.low[b], STEP_PRICE, POINT, b,
                                              b + 1))

    def offer(self, Segment root, Priors priors, double first_bend_price):
        """Add up to OFFERED candidates per feature and output to `root`, and return their number.

        The first bend of a feature must exceed its price by `first_bend_price`. If that is
        infinite, a feature without a bend is offered only its tails.
        """
        cdef TermMatrix matrix = self.matrix
        cdef intp i, j
        cdef intp n_before = root.n_coefficients
        cdef intp n_outputs = matrix.n_outputs
        cdef intp n_tiles = (matrix.n_rows - 1) // TILE_ROWS + 1
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        cdef Segment segment
        cdef const Term* used
        cdef Term term
        cdef double centre
        cdef const Offer* offer
        cdef const Candidate* candidate
        self.root = root
        self.priors = priors
        curved = set()
        for segment in root.walk():
            for i in range(segment.n_coefficients):
                used = matrix.term + segment.coefficient[i].term
                if used.kind >= BEND and segment.coefficient[i].variance:
                    curved.add(used.feature)
        self.first_price = space.doubles(self.n_grids)
        for j in range(self.n_grids):
            self.first_price[j] = first_bend_price
            if matrix.term[self.grids[j].line].feature in curved:
                self.first_price[j] = 0
        self.offers = <Offer*>space.take(self.n_grids * n_outputs * OFFERED * sizeof(Offer))
        self.residuals = space.doubles(4 * n_outputs * matrix.n_rows)
        with nogil:
            plan(&sweep, space, n_tiles, 32.0 * matrix.n_rows * n_outputs, 0,
                 (ROW_ARRAYS + 3 * n_outputs) * TILE_ROWS)
            run(&sweep, list_residuals, <void*>self)
            plan(&sweep, space, self.n_grids,
                 (8.0 * matrix.n_rows + 40_000) * n_outputs * self.n_grids, 0,
                 4 * N_BINS * n_outputs + sizeof(CurveSums) // sizeof(double))
            run(&sweep, search_grids, <void*>self)

        for j in range(self.n_grids):
            for i in range(n_outputs * OFFERED):
                offer = self.offers + j * n_outputs * OFFERED + i
                if offer.candidate >= 0:
                    candidate = self.grids[j].candidate + offer.candidate
                    term = term_of(matrix.term + self.grids[j].line, candidate)
                    centre = offer.centre
                    if candidate.kind == POINT:  # its share of the rows bounds its effect
                        centre = self.grids[j].count[candidate.first] / root.weight
                    root.append(matrix.add_term(term), i // OFFERED, centre,
                                ramp_scale(&term, matrix.term + self.grids[j].line), CURVE,
                                candidate.price * offer.noise * priors.price_factor)
        self.root = None
        return root.n_coefficients - n_before

    cdef void _list_residuals(self, intp t, double* scratch) noexcept nogil:
        """Write r, h and v, in nats, for the rows of tile `t` to `residuals`."""
        cdef intp i, k, n_outputs = self.matrix.n_outputs
        cdef Span rows = part_of(Span(0, self.matrix.n_rows, NULL), t * TILE_ROWS, TILE_ROWS)
        cdef Tile tile = self.matrix.read_tile(rows, TILE_ROWS, scratch)
        cdef double* gradient = scratch + (ROW_ARRAYS + n_outputs) * TILE_ROWS
        cdef double* curvature = gradient + n_outputs * TILE_ROWS
        cdef double* out
        cdef double over_dispersion = 1 / self.priors.dispersion
        simd.evaluate(&tile, gradient)
        simd.curvature(&tile, curvature)
        for i in range(rows.n):
            for k in range(n_outputs):
                out = self.residuals + 4 * (self.matrix.source[rows.first + i] * n_outputs + k)
                out[0] = -gradient[k * TILE_ROWS + i] * over_dispersion
                out[1] = curvature[k * TILE_ROWS + i] * over_dispersion
                out[2] = out[0] * out[0] / (tile.weight[i] + 1e-300)
                out[3] = 0

    cdef void _search(self, intp j, double* sums) noexcept nogil:
        """Sum the residuals by the bins of feature `j`, and choose the offers of each output."""
        cdef const CurveGrid* grid = self.grids + j
        cdef intp b, k, n_outputs = self.matrix.n_outputs
        cdef CurveSums* bins = <CurveSums*>(sums + 4 * N_BINS * n_outputs)
        cdef double first_price
        fill(sums, 4 * n_outputs * grid.n_bins, 0)
        fill(sums + 4 * n_outputs * GAP_BIN, 4 * n_outputs, 0)
        simd.add_by_bin(sums, self.residuals, 4 * n_outputs, grid.bin_of_row, self.matrix.n_rows)
        k = 0
        while k < n_outputs:
            for b in range(grid.n_bins):
                bins.r[b] = sums[4 * (b * n_outputs + k)]
                bins.h[b] = sums[4 * (b * n_outputs + k) + 1]
                bins.v[b] = sums[4 * (b * n_outputs + k) + 2]
            first_price = self.first_price[j]
            self._choose(j, k, bins)
            # A first bend in one output lifts the extra price for all. So start again, or the
            # result would depend on the order of the outputs.
            k = 0 if n_outputs > 1 and self.first_price[j] < first_price else k + 1

    cdef void _choose(self, intp j, intp output, CurveSums* bins) noexcept nogil:
        """Choose the offers of feature `j` in one output, by forward selection.

        Each candidate is tested after allowing for the curve's present terms and the earlier
        offers.
        """
        cdef const CurveGrid* grid = self.grids + j
        cdef const Term* line = self.matrix.term + grid.line
        cdef const Term* term
        cdef const Coefficient* coef
        cdef Offer* offers = self.offers + (j * self.matrix.n_outputs + output) * OFFERED
        cdef double[N_BINS] values
        cdef double ridge = 0.25 / self.priors.variance[<intp>CURVE]  # 0.25 is the scale, squared
        cdef intp b, i
        start_selection(bins, grid)
        for i in range(self.root.n_coefficients):
            coef = self.root.coefficient + i
            term = self.matrix.term + self.root.coefficient[i].term
            if (coef.output == output and term.column == line.column
                    and (term.kind == LINE or term.kind >= TAIL)
                    and (coef.variance or not line.sign)):
                for b in range(grid.n_bins):
                    values[b] = value_of(term, grid.mean[b])
                add_known_term(bins, grid, values)
        for i in range(OFFERED):
            offers[i].candidate = -1
        for i in range(OFFERED):
            offers[i] = best_offer(bins, grid, line.sign, self.first_price[j], ridge,
                                   self.priors.price_factor)
            if offers[i].candidate < 0:
                return
            if grid.candidate[offers[i].candidate].kind != TAIL:
                self.first_price[j] = 0
            values_by_bin(grid, grid.candidate + offers[i].candidate, values)
            add_known_term(bins, grid, values)


cdef inline double place_of(const Term* line, const CurveGrid* grid, double x) noexcept nogil:
    """Return the place of `x`, which is a rescaled value that cannot overflow.

    It runs from -1 to 0 along a lower tail, 0 to 1 along the line, and 1 to 2 along an upper tail.
    """
    if x < line.low:
        return (x / 2 - line.low / 2) / (line.low / 2 - grid.knot[0] / 2)
    if x > line.high:
        return 1 + (x / 2 - line.high / 2) / (grid.knot[N_KNOTS - 1] / 2 - line.high / 2)
    return (x / 2 - line.low / 2) / (line.high / 2 - line.low / 2)


cdef inline double value_at(const Term* line, const CurveGrid* grid, double place) noexcept nogil:
    """Return the value at a place. This is the inverse of `place_of`."""
    if place < 0:
        return (1 + place) * line.low - place * grid.knot[0]
    if place > 1:
        return (2 - place) * line.high + (place - 1) * grid.knot[N_KNOTS - 1]
    return (1 - place) * line.low + place * line.high


cdef inline void add_candidate(CurveGrid* grid, Candidate candidate) noexcept nogil:
    grid.candidate[grid.n_candidates] = candidate
    grid.n_candidates += 1


cdef void add_ramp(CurveGrid* grid, const Term* line, intp kind, double low, double high,
                   double price) noexcept nogil:
    """Add the ramp from `low` to `high` as a candidate, unless it is too narrow to compute."""
    cdef intp first = 0, end
    cdef CurveInterval span = CurveInterval(place_of(line, grid, low), place_of(line, grid, high))
    if not (high / 2 - low / 2 > 1e-280 and span.high - span.low > 1e-9):
        return
    while first < grid.n_bins and grid.place[first] <= span.low:
        first += 1
    end = first
    while end < grid.n_bins and grid.place[end] < span.high:
        end += 1
    grid.span[grid.n_candidates] = span
    add_candidate(grid, Candidate(low, high, price, kind, first, end))


cdef void add_short_ramps(CurveGrid* grid, const Term* line) noexcept nogil:
    """Add the candidate ramps that cover a sixteenth or an eighth of the bins."""
    cdef intp length, start
    cdef double low, high
    for length in range(2, 5, 2):
        for start in range(N_PARTS + 1 - length):
            low = max(grid.high[start * (grid.n_bins - 1) // N_PARTS], line.low)
            high = min(grid.high[(start + length) * (grid.n_bins - 1) // N_PARTS], line.high)
            add_ramp(grid, line, BEND, low, high, SHORT_RAMP_PRICE)


cdef void add_steps(CurveGrid* grid) noexcept nogil:
    """Add a candidate step between each two neighbouring bins.

    A step usually rises over the whole gap between the bins. Beside a very common value, such as a
    balance of 0, it rises right next to that value. So the value's effect does not spread to
    numbers that training never saw.

    Such steps are few, so they have the lower price of a short ramp. At the full price, chance
    would often put the step a few rows away.
    """
    cdef intp b
    cdef bint follows_heavy, precedes_heavy
    cdef double low, high, price
    cdef double heavy = 0
    cdef double resolution = INFINITY
    for b in range(grid.n_bins):
        heavy += HEAVY_SHARE * grid.count[b]
        resolution = min(resolution, grid.low[b] - grid.high[b - 1]) if b else resolution
    for b in range(1, grid.n_bins):
        low, high = grid.high[b - 1], grid.low[b]
        follows_heavy = grid.count[b - 1] > max(heavy, 4 * grid.count[b])
        precedes_heavy = grid.count[b] > max(heavy, 4 * grid.count[b - 1])
        if follows_heavy and low + 2 * resolution < high:
            high = low + resolution if low + resolution > low else high
        elif precedes_heavy and low + 2 * resolution < high:
            low = high - resolution if high - resolution < high else low
        price = SHORT_RAMP_PRICE if follows_heavy or precedes_heavy else STEP_PRICE
        if high / 2 - low / 2 > 1e-280:
            add_candidate(grid, Candidate(low, high, price, BEND, b, b))


cdef inline double ramp_scale(const Term* term, const Term* line) noexcept nogil:
    """Return the number that a curve's term is divided by, which is usually 0.5.

    A tail that is k times as wide as its line gets 0.5 / k, with k limited to between 1 and 10. So
    its prior lets it rise k times as far.
    """
    if term.kind != TAIL:
        return 0.5
    cdef double reach = (term.high / 2 - term.low / 2) / (line.high / 2 - line.low / 2)
    return 0.5 / min(max(reach, 1), 10)


cdef inline Term term_of(const Term* line, const Candidate* candidate) noexcept nogil:
    """Return a candidate as a `Term` of the same feature as `line`."""
    cdef Term term = line[0]
    term.low = candidate.low
    term.high = candidate.high
    term.floor = 0
    term.ceiling = 1
    term.kind = candidate.kind
    term.is_one_of_many = False
    return term


cdef void values_by_bin(const CurveGrid* grid, const Candidate* candidate,
                        double* out) noexcept nogil:
    """Write a candidate's value in each bin to `out`."""
    cdef intp b
    cdef const CurveInterval* span = grid.span + (candidate - grid.candidate)
    fill(out, candidate.first, 0)
    fill(out + candidate.end, grid.n_bins - candidate.end, candidate.kind != POINT)
    for b in range(candidate.first, candidate.end):
        if candidate.kind == POINT:
            out[b] = 1
        else:
            out[b] = (grid.place[b] - span.low) / (span.high - span.low)


cdef void sum_products(const CurveGrid* grid, const double* factor, bint squares,
                       double* out) noexcept nogil:
    """Write sum(factor * x) over the bins to `out`, for each candidate x.

    With `squares`, it is sum(factor * x^2). A candidate is linear in the place where it rises, and
    constant elsewhere. So running sums of factor, factor * place and factor * place^2 give each
    result in constant time.
    """
    cdef double[N_BINS + 1] zeroth
    cdef double[N_BINS + 1] first
    cdef double[N_BINS + 1] second
    cdef intp b, c, start, end
    cdef const Candidate* candidate
    cdef double inside, low, width
    zeroth[grid.n_bins] = first[grid.n_bins] = second[grid.n_bins] = 0
    for b in reversed(range(grid.n_bins)):
        zeroth[b] = zeroth[b + 1] + factor[b]
        first[b] = first[b + 1] + factor[b] * grid.place[b]
        second[b] = second[b + 1] + factor[b] * grid.place[b] * grid.place[b]
    for c in range(grid.n_ramps):
        candidate = grid.candidate + c
        low = grid.span[c].low
        width = grid.span[c].high - low
        start, end = candidate.first, candidate.end
        inside = first[start] - first[end] - low * (zeroth[start] - zeroth[end])
        if squares:
            inside = (second[start] - second[end]
                      - low * (first[start] - first[end] + inside)) / width
        out[c] = inside / width + zeroth[end]
    for c in range(grid.n_ramps, grid.n_candidates):
        candidate = grid.candidate + c
        out[c] = factor[candidate.first] if candidate.kind == POINT else zeroth[candidate.first]


cdef void start_selection(CurveSums* bins, const CurveGrid* grid) noexcept nogil:
    """Start a forward selection, with the intercept as the only known term."""
    cdef double[N_BINS] ones
    cdef intp c
    bins.n_known = 0
    sum_products(grid, bins.h, True, bins.curvature)
    for c in range(grid.n_candidates):
        bins.least[c] = 1e-8 * bins.curvature[c] + 1e-300
    fill(ones, grid.n_bins, 1)
    add_known_term(bins, grid, ones)


cdef double project_out(const CurveSums* bins, intp n, double* values,
                        double* weighted) noexcept nogil:
    """Subtract from `values` its projection on the known terms, and return sum(h values^2).

    The projection is weighted by h. `weighted` receives h times the new `values`.
    """
    cdef intp b, i
    cdef double share
    for b in range(n):
        weighted[b] = values[b] * bins.h[b]
    for i in range(bins.n_known):
        share = simd.dot(weighted, bins.known[i], n)
        for b in range(n):
            values[b] -= share * bins.known[i][b]
    for b in range(n):
        weighted[b] = values[b] * bins.h[b]
    return simd.dot(weighted, values, n)


cdef void add_known_term(CurveSums* bins, const CurveGrid* grid, double* values) noexcept nogil:
    """Add a term to the known ones, and remove its part from the residuals and the curvatures.

    This is one step of Gram-Schmidt. `values` has the term's value in each bin, and is overwritten.
    Nothing changes if the known terms already span it, or if there are MOST_KNOWN of them.
    """
    cdef double[N_BINS] weighted
    cdef double[MOST_CANDIDATES] products
    cdef intp b, c, n = grid.n_bins
    cdef double before = 1e-300, share, norm
    for b in range(n):
        before += bins.h[b] * values[b] * values[b]
    norm = project_out(bins, n, values, weighted)
    if norm < 1e-8 * before or bins.n_known == MOST_KNOWN:
        return
    share = simd.dot(bins.r, values, n) / norm
    for b in range(n):
        bins.r[b] -= share * weighted[b]
        bins.known[bins.n_known][b] = values[b] / sqrt(norm)
    bins.n_known += 1
    sum_products(grid, weighted, False, products)
    for c in range(grid.n_candidates):
        bins.curvature[c] -= products[c] * products[c] / norm


cdef inline double price_to_offer(const Candidate* candidate, double first_price) noexcept nogil:
    """Return the number that a candidate's score test must exceed for it to be offered.

    A tail never pays `first_price`. If that is infinite, a tail pays nothing at all.
    """
    if candidate.kind == TAIL:
        return 0 if first_price == INFINITY else candidate.price
    return candidate.price + first_price


cdef Offer best_offer(const CurveSums* bins, const CurveGrid* grid, intp sign, double first_price,
                      double ridge, double price_factor) noexcept nogil:
    """Return the candidate whose robust score test exceeds its price the most, or -1 if none does.

    For a candidate x with the known terms projected out, the test is

        sum(r x)^2 / (sum(h x^2) + ridge) / price_factor / noise,

    where noise = max(sum(v x^2) / sum(h x^2), 1). The noise only lowers a test and is slow to
    compute, so it is computed only for candidates that could still win.
    """
    cdef double[MOST_CANDIDATES] slope
    cdef double[MOST_CANDIDATES] bound
    cdef double[N_BINS] values
    cdef double[N_BINS] weighted
    cdef intp b, c, top, n = grid.n_bins
    cdef double price, most = 0, noise, centre, excess
    cdef Offer best = Offer(-1, 0, 1)
    sum_products(grid, bins.r, False, slope)
    for c in range(grid.n_candidates):
        price = price_to_offer(grid.candidate + c, first_price)
        bound[c] = slope[c] * slope[c] / (bins.curvature[c] + ridge) / price_factor - price
        if bins.curvature[c] < bins.least[c] or slope[c] * sign < 0:
            bound[c] = 0
    while True:
        top = -1
        excess = most
        for c in range(grid.n_candidates):
            if bound[c] > excess and beats(bound[c], excess):
                top = c
                excess = bound[c]
        if top < 0:
            return best
        values_by_bin(grid, grid.candidate + top, values)
        centre = simd.dot(values, bins.h, n) * bins.known[0][0] ** 2
        noise = 0
        excess = project_out(bins, n, values, weighted)
        for b in range(n):
            noise += bins.v[b] * values[b] * values[b]
        noise = max(noise / (excess + 1e-300), 1)
        price = price_to_offer(grid.candidate + top, first_price)
        excess = (bound[top] + price) / noise - price
        bound[top] = 0
        if beats(excess, most):
            best = Offer(top, centre, noise)
            most = excess


cdef void prepare_grids(void* curves, intp first, intp end, double* sums,
                        double* scratch) noexcept nogil:
    """Find the bins and candidates of the features `first` to `end - 1`, as one task."""
    cdef intp j
    for j in range(first, end):
        (<Curves>curves)._set_edges(j, scratch)
        (<Curves>curves)._place_rows((<Curves>curves).grids + j)
        (<Curves>curves)._list_candidates((<Curves>curves).grids + j)


cdef void list_residuals(void* curves, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Curves>curves)._list_residuals(t, scratch)


cdef void search_grids(void* curves, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    cdef intp j
    for j in range(first, end):
        (<Curves>curves)._search(j, scratch)

# Score tests of the changes that a segment could take, and of its possible cuts.
#
# A score test estimates what a new coefficient would gain from the present residuals, without a
# fit. Here w is a row's weight, r its weighted residual, h its weighted curvature, and v = r^2 / w.
# The sum of h is the variance that the model expects of the sum of r, and the sum of v is the
# sandwich estimate of it. See "Choosing a split" in docs/method.md.


cdef double BASE_PRICE = method.BASE_PRICE
cdef double CHANGE_PRICE = method.CHANGE_PRICE
cdef double LEAST_SCALE = method.LEAST_SCALE
cdef double NOISE_ROWS = method.NOISE_ROWS
cdef double SEARCH_PRICE = method.SEARCH_PRICE
cdef intp SEARCH_SLOPES = method.SEARCH_SLOPES
cdef intp SEARCH_CUTS = method.SEARCH_CUTS
cdef double LEAST_SCORE = method.LEAST_SCORE


def noise_of(Segment segment, TermMatrix matrix, Priors priors):
    """Return a segment's dispersion divided by that of all rows, or 1 for a classifier.

    NOISE_ROWS rows of average noise are mixed in, which steadies the ratio in a small segment.
    """
    if not matrix.has_dispersion:
        return 1.0
    cdef double squares = segment.scatter.squares / priors.dispersion
    return (squares + NOISE_ROWS) / (segment.scatter.n_rows + NOISE_ROWS)


def noise_of_move(Segment segment, TermMatrix matrix, before):
    """Return the residual variance of the rows whose scores have moved, in a model of one output.

    `before` has the earlier scores of all rows, by position. If a row's score has moved by d, the
    result is sum(d^2 v) / sum(d^2 h) over the segment.

    Under a Tweedie loss, a few rows of high mean may hold most of the curvature. The move then fits
    them so closely that it hides their noise. So there v multiplies the residuals before and after.
    """
    cdef const double* old = doubles_of(before)
    cdef double[(ROW_ARRAYS + 1) * TILE_ROWS] memory
    cdef double[TILE_ROWS] gradient
    cdef double[TILE_ROWS] curvature
    cdef double[TILE_ROWS] earlier
    cdef const double* other = &earlier[0] if matrix.loss == TWEEDIE else &gradient[0]
    cdef double squared_move
    cdef double sandwich = 0
    cdef double model = 1e-300
    cdef intp i, first
    cdef Span rows
    cdef Tile tile
    with nogil:
        for first from 0 <= first < segment.span.n by TILE_ROWS:
            rows = part_of(segment.span, first, TILE_ROWS)
            tile = matrix.read_tile(rows, TILE_ROWS, memory)
            simd.evaluate(&tile, gradient)
            simd.curvature(&tile, curvature)
            if matrix.loss == TWEEDIE:
                memcpy(tile.fitted, old + rows.first, rows.n * sizeof(double))
                simd.evaluate(&tile, earlier)
            for i in range(rows.n):
                squared_move = (matrix.score[rows.first + i] - old[rows.first + i]) ** 2
                sandwich += squared_move * fabs(gradient[i] * other[i]) / tile.weight[i]
                model += squared_move * curvature[i]
    return sandwich / model


cdef void list_largest(const double* size, intp n, double least, int32_t* found,
                       intp* count) noexcept nogil:
    """Write to `found` the indices of the largest of `n` sizes that exceed `least`, largest first.

    `count` gives the most to find, and receives the number found. Ties go to the earlier index.
    """
    cdef intp i, place
    cdef intp n_found = 0
    cdef intp most = count[0]
    if most:
        for i in range(n):
            if size[i] > least and (n_found < most or beats(size[i], size[found[most - 1]])):
                place = min(n_found, most - 1)
                n_found = min(n_found + 1, most)
                while place and beats(size[i], size[found[place - 1]]):
                    found[place] = found[place - 1]
                    place = place - 1
                found[place] = i
    count[0] = n_found


@cython.final
cdef class TermSums(Workspace):
    """Holds the sums of some terms, and of their squares, over the rows of a segment.

    `terms` are indices into the matrix's terms. They ascend, and start with the intercept. Each sum
    is taken once for each factor by row. The only factor is w, unless `with_residuals` is true.
    Then each output adds the factors h, v and r, terms known to be constant in the segment are left
    out, and newly found ones are marked in its `constant_terms`.
    """

    cdef TermMatrix matrix
    cdef Span rows
    cdef const Precision* precision
    cdef int32_t* term
    cdef int32_t* dense
    cdef int32_t* place  # by term of the matrix: among the dense ones, then the listed ones; or -1
    cdef double* shifts  # by place
    cdef intp n_terms, n_dense, n_outputs, n_factors, n_squared, stride
    cdef intp n_many  # how many of the given terms have `is_one_of_many`
    cdef double* linear  # by place, then factor: w, then h, v and r by output
    cdef double* squared

    def __init__(self, TermMatrix matrix, Segment segment, terms, bint with_residuals=False):
        cdef intp i, j, n_listed = 0
        cdef const int32_t* given = ints_of(terms)
        self.matrix = matrix
        self.term = self.ints(len(terms))
        for i in range(len(terms)):
            self.term[self.n_terms] = given[i]
            self.n_terms += not (with_residuals and segment.is_constant(given[i]))
            self.n_many += matrix.term[given[i]].is_one_of_many
        self.precision = matrix.precision if with_residuals else &simd.doubles
        self.n_outputs = matrix.n_outputs if with_residuals else 0
        self.n_factors = 1 + 3 * self.n_outputs
        self.n_squared = 1 + 2 * self.n_outputs
        self.dense = self.ints(self.n_terms)
        self.shifts = self.zeros(self.n_terms)
        self.place = <int32_t*>memset(self.ints(matrix.n_terms), -1, 4 * matrix.n_terms)
        for i in range(self.n_terms):
            j = self.term[i]
            if j == 0 or matrix.term[j].column >= 0:
                self.dense[self.n_dense] = j
                self.place[j] = self.n_dense
                # Subtract the first row's value, so that a constant term becomes exactly 0.
                self.shifts[self.n_dense] = j and matrix.value_at(j, position_of(segment.span, 0))
                self.n_dense += 1
        for i in range(self.n_terms):
            if self.place[self.term[i]] < 0:
                self.place[self.term[i]] = self.n_dense + n_listed
                n_listed += 1
        self._sum(segment.span)
        if with_residuals:
            self._flag_constants(segment)

    cdef int _flag_constants(self, Segment segment) except -1:
        """Mark the terms whose shifted values are 0 in every row in `segment.constant_terms`."""
        cdef char* flags = <char*>memset(self.take(self.matrix.n_terms), 0, self.matrix.n_terms)
        cdef intp i, place
        memcpy(flags, <const char*>segment.constant_terms, len(segment.constant_terms))
        for i in range(1, self.n_terms):
            place = self.place[self.term[i]]
            flags[self.term[i]] = not self.centred_sums(place, 0, self.shifts[place])[1]
        segment.constant_terms = flags[:self.matrix.n_terms]
        return 0

    cdef int _sum(self, Span rows) except -1:
        """Set `linear` and `squared` by a pass over `rows`."""
        cdef Workspace space = Workspace()
        cdef intp size = self.n_terms * self.n_factors
        cdef Sweep sweep
        self.rows = rows
        self.stride = min(round_up(rows.n, PADDING), TILE_ROWS)
        with nogil:
            plan(&sweep, space, (rows.n - 1) // self.stride + 1,
                 rows.n * (self.n_dense + 16.0) * (4 + self.n_factors), 2 * size,
                 (ROW_ARRAYS + self.matrix.n_outputs + 2 * self.n_factors + self.n_dense)
                 * self.stride)
            run(&sweep, sum_tiles, <void*>self)
            self.linear = <double*>memcpy(self.doubles(2 * size), sweep.sums, 2 * size * 8)
            self.squared = self.linear + size
        return 0

    def parted(self, Segment first, Segment second):
        """Return the `TermSums` of two segments that divide these rows between them.

        Only the rows of `first` are read, and the other sums are found by subtraction. So `first`
        should be the smaller segment.
        """
        cdef TermSums own = self._empty_copy(), rest = self._empty_copy()
        cdef intp i, size = self.n_terms * self.n_factors
        own._sum(first.span)
        rest.linear = rest.doubles(2 * size)
        rest.squared = rest.linear + size
        for i in range(2 * size):
            rest.linear[i] = self.linear[i] - own.linear[i]
        return own, rest

    cdef TermSums _empty_copy(self):
        """Return a `TermSums` for the same terms, whose sums are not yet set."""
        cdef TermSums other = TermSums.__new__(TermSums)
        other.keep(self)
        other.matrix = self.matrix
        other.precision = self.precision
        other.term = self.term
        other.dense = self.dense
        other.place = self.place
        other.shifts = self.shifts
        other.n_terms = self.n_terms
        other.n_dense = self.n_dense
        other.n_outputs = self.n_outputs
        other.n_factors = self.n_factors
        other.n_squared = self.n_squared
        other.n_many = self.n_many
        return other

    cdef void _add_tile(self, Span rows, double* linear, double* scratch) noexcept nogil:
        """Add one tile's sums to `linear`, which is followed in memory by the sums of squares."""
        cdef const Precision* precision = self.precision
        cdef intp i, k
        cdef intp stride = self.stride
        cdef intp step = self.stride * precision.item_size
        cdef intp n_outputs = self.n_outputs
        cdef double* squared = linear + self.n_terms * self.n_factors
        cdef double* factors = scratch + (ROW_ARRAYS + self.matrix.n_outputs) * stride
        cdef char* converted = <char*>(factors + self.n_factors * stride)
        cdef char* columns = converted + self.n_factors * stride * sizeof(double)
        cdef Tile tile = self.matrix.read_tile(rows, stride, scratch)
        cdef double* gradient = factors + self.n_squared * stride
        memcpy(factors, tile.weight, tile.n * sizeof(double))
        if n_outputs:
            simd.evaluate(&tile, gradient)
            simd.curvature(&tile, factors + stride)
        for k in range(n_outputs):
            for i in range(tile.n):
                gradient[k * stride + i] *= -1
                factors[(1 + n_outputs + k) * stride + i] = (
                    gradient[k * stride + i] ** 2 / (tile.weight[i] + 1e-300)
                )
        for k in range(self.n_factors):
            precision.convert(converted + k * step, factors + k * stride, tile.n)
        self.matrix.read_terms(rows, self.dense, self.shifts, self.n_dense, precision, stride,
                               columns)
        precision.add_inner(linear, self.n_factors, columns, self.n_dense, converted,
                            self.n_factors, stride, tile.n, False)
        for i in range(self.n_dense):
            precision.multiply_rows(columns + i * step, columns + i * step, columns + i * step, 1,
                                    stride, tile.n)
        precision.add_inner(squared, self.n_factors, columns, self.n_dense, converted,
                            self.n_squared, stride, tile.n, False)
        if self.n_dense < self.n_terms:
            self._add_entries(rows, factors, linear, squared, <double*>converted)

    cdef void _add_entries(self, Span rows, const double* factors, double* linear, double* squared,
                           double* vector) noexcept nogil:
        """Add one tile's sums of the listed terms. `vector` is scratch memory for a row's factors.

        If all entries are 1, each is its own square, and `squared` is left alone.
        """
        cdef const int64_t* start = self.matrix.entry_start
        cdef const double* values = self.matrix.entry_value
        cdef intp i, k, row, place, n = self.n_factors
        cdef int64_t e
        cdef double value
        for i in range(rows.n):
            row = self.matrix.source[position_of(rows, min(i + 16, rows.n - 1))]
            prefetch(start + row)
            row = self.matrix.source[position_of(rows, min(i + 8, rows.n - 1))]
            prefetch(self.matrix.entry_term + start[row])
            row = self.matrix.source[position_of(rows, i)]
            for k in range(n):
                vector[k] = factors[k * self.stride + i]
            for e in range(start[row], start[row + 1]):
                place = self.place[self.matrix.entry_term[e]]
                if place < 0:
                    continue
                value = values[e] if values else 1
                if n == 4:  # one output: the usual case, which the compiler can unroll
                    for k in range(4):
                        linear[place * 4 + k] += value * vector[k]
                else:
                    for k in range(n):
                        linear[place * n + k] += value * vector[k]
                if values:
                    for k in range(self.n_squared):
                        squared[place * n + k] += value * value * vector[k]

    cdef (double, double) centred_sums(self, intp place, intp factor, double centre) noexcept nogil:
        """Return sum(f (x - centre)) and sum(f (x - centre)^2).

        Here x is the term at `place`, and f is the factor with the index `factor`.
        """
        cdef double total = self.linear[factor]
        cdef double first = self.linear[place * self.n_factors + factor]
        cdef double second = first
        if place < self.n_dense or self.matrix.entry_value:
            second = self.squared[place * self.n_factors + factor]
        centre -= self.shifts[place]
        return first - centre * total, max(second - centre * (2 * first - centre * total), 0)

    cdef (double, double) moments_of(self, intp place) noexcept nogil:
        """Return the weighted mean and standard deviation of the term at `place`."""
        cdef double mean = self.shifts[place] + self.linear[place * self.n_factors] / self.linear[0]
        return mean, sqrt(self.centred_sums(place, 0, mean)[1] / self.linear[0])

    def moments(self):
        """Return each term's weighted mean and standard deviation, with shape (2, n_terms)."""
        result = np.empty((2, self.n_terms))
        cdef double* out = <double*>doubles_of(result)
        cdef intp i
        for i in range(self.n_terms):
            out[i], out[self.n_terms + i] = self.moments_of(self.place[self.term[i]])
        return result

    def offer_changes(self, Segment segment, Priors priors, intp count, double noise,
                      bint with_intercept=False, double price=CHANGE_PRICE):
        """Add the `count` changes with the highest score tests to `segment`, as candidates.

        The sums must have residuals. `noise` is the result of `noise_of`. `with_intercept` also
        adds an intercept for each output. A change that the segment already has is not added again.

        A candidate's price is `price` times the ratio of its sandwich variance to its model
        variance, or times `noise` if that is more. So a few outliers cannot bring in a change.
        """
        cdef intp i, k, j
        cdef intp n_outputs = self.n_outputs
        cdef intp size = self.n_terms * self.n_outputs
        cdef double* score = self.zeros(size)
        cdef double* factor = self.doubles(size)
        cdef int32_t* best = self.ints(count)
        cdef double centre, scale, ha, haa, ra, mean
        cdef double ridge = priors.dispersion / priors.variance[<intp>CHANGE]
        # One of many terms must stand out more than the best of them would by chance.
        cdef double rise = max(2 * log(self.n_many + 1) / CHANGE_PRICE, 1)
        with nogil:
            for i in range(1, self.n_terms):
                j = self.place[self.term[i]]
                centre, scale = self.moments_of(j)
                if scale < 1e-6 + 4 * sqrt(self.matrix.rounding) * fabs(centre - self.shifts[j]):
                    continue
                scale = scale_of(self.matrix.term + self.term[i], scale)
                for k in range(n_outputs):
                    ha, haa = self.centred_sums(j, 1 + k, centre)
                    ra = self.centred_sums(j, self.n_squared + k, centre)[0]
                    mean = ha / (self.linear[1 + k] + ridge)
                    factor[i * n_outputs + k] = max(
                        self.centred_sums(j, 1 + n_outputs + k, centre)[1]
                        / (priors.dispersion * haa + 1e-300), noise
                    ) * (rise if self.matrix.term[self.term[i]].is_one_of_many else 1)
                    score[i * n_outputs + k] = (
                        (ra - mean * self.linear[self.n_squared + k]) ** 2
                        / (max(haa - mean * ha, 0) + ridge * scale * scale)
                        / priors.dispersion * noise / factor[i * n_outputs + k]
                    )
            list_largest(score, size, LEAST_SCORE * (price > 0), best, &count)

        cdef char* is_present = <char*>memset(self.take(size), 0, size)
        for i in range(segment.n_coefficients):
            j = self.place[segment.coefficient[i].term]
            if j >= 0:
                is_present[j * n_outputs + segment.coefficient[i].output] = True
        for i in range(count):
            j = self.term[best[i] // n_outputs]
            k = best[i] % n_outputs
            if not is_present[self.place[j] * n_outputs + k]:
                centre, scale = self.moments_of(self.place[j])
                segment.append(j, k, centre, scale_of(self.matrix.term + j, scale), CHANGE,
                               price * factor[best[i]] * priors.price_factor)
        if with_intercept:
            for k in range(n_outputs):
                if not is_present[k]:
                    segment.append(0, k, 0, 1, SHIFT, BASE_PRICE * (n_outputs > 1))


cdef void sum_tiles(void* sums, intp first, intp end, double* totals,
                    double* scratch) noexcept nogil:
    """Add the tiles `first` to `end - 1` to `totals`, as one task of `TermSums._sum`."""
    cdef intp t, stride = (<TermSums>sums).stride
    for t in range(first, end):
        (<TermSums>sums)._add_tile(part_of((<TermSums>sums).rows, t * stride, stride), totals,
                                   scratch)


cdef inline double scale_of(const Term* term, double deviation) noexcept nogil:
    """Return the number that a term is divided by: its standard deviation for a line, or else 0.5.

    If an indicator were standardised too, a rare level could take a huge effect.
    """
    return max(deviation, LEAST_SCALE) if term.kind == LINE else 0.5


@cython.final
cdef class CutTest(Statistic):
    """Gives the split search the score statistic for cuts of `rows`.

    `rows` is `leaf` or a sample of it, and `sums` are the leaf's `TermSums` with residuals. The
    statistic tests a new intercept for each side, and new slopes for the dense terms that have the
    largest effects in the leaf. Its formula is under "Score every cut" in docs/method.md.

    `noise` is the result of `noise_of`. `boost` has each stratum's factor on a sample's weights.
    """

    cdef TermMatrix matrix
    cdef Span rows
    cdef const double* boost
    cdef double over_noise
    cdef intp tile_rows, n_slopes
    cdef int32_t* outputs
    cdef int32_t* terms  # by output
    cdef double* centres
    cdef double* factors

    def __init__(self, TermMatrix matrix, Segment leaf, Segment rows, TermSums sums,
                 Priors priors, double noise, boost=None):
        cdef Offsets at
        cdef Sweep sweep
        cdef intp n = rows.span.n
        self.matrix = matrix
        self.rows = rows.span
        self.boost = optional_doubles(boost)
        self.over_noise = 1 / (priors.dispersion * noise)
        self.gain_unit = 1
        self.tile_rows = min(round_up(n, PADDING), TILE_ROWS)
        self.tally.ridge = 0.5 / priors.variance[<intp>CHANGE]
        self.tally.slope_ridge = 2 * self.tally.ridge
        self.tally.slope_price = SEARCH_PRICE
        self._choose(leaf, sums)
        self.tally.kind = SCORE_TEST
        self.tally.n_terms = round_up(self.n_slopes, simd.width)
        at = offsets_of(&self.tally, simd.width)
        self.tally.width = at.end
        with nogil:
            self.tally.values = self.doubles(n * at.ha)
            if matrix.weight or self.boost:
                self.tally.count = self.doubles(n)
            plan(&sweep, self, (n - 1) // self.tile_rows + 1, 8.0 * n * at.ha, 1,
                 (ROW_ARRAYS + 3 * matrix.n_outputs + self.n_slopes) * self.tile_rows)
            run(&sweep, list_tiles, <void*>self)
        self.spacing = sweep.sums[0] / (SEARCH_CUTS + 1) * (1 - 1e-9)
        self._add_up(n)
        self._subtract_uncut()

    @property
    def total_count(self):
        """The total weight of the rows, including any `boost`."""
        return self.total[self.tally.width]

    cdef int _choose(self, Segment leaf, TermSums sums) except -1:
        """Choose the outputs with the largest total curvature, and the slopes to test in each.

        A term's effect is the sum of its slopes along the path, times its standard deviation. A
        small amount is added, so that terms which are not in the model can also be chosen.
        """
        cdef intp i, j, k, count
        cdef intp n_all = self.matrix.n_outputs
        cdef intp n = sums.n_dense
        cdef double* size = self.zeros(n_all * n)
        cdef double* deviation = self.doubles(n)
        cdef const Coefficient* coef
        cdef const Term* term
        cdef double* chosen
        count = min(n_all, SEARCH_SLOPES // 8)
        self.outputs = self.ints(count)
        list_largest(sums.linear + 1, n_all, -1, self.outputs, &count)
        self.tally.n_outputs = count
        while leaf is not None:
            for i in range(leaf.n_coefficients):
                coef = leaf.coefficient + i
                if 0 < sums.place[coef.term] < n:
                    size[coef.output * n + sums.place[coef.term]] += coef.value / coef.scale
            leaf = leaf.parent
        for j in range(1, n):
            deviation[j] = sums.moments_of(j)[1]
            if deviation[j] < 1e-6 or sums.dense[j] >= self.matrix.n_plain:
                deviation[j] = 0
            self.n_slopes += deviation[j] > 0
        self.n_slopes = min(self.n_slopes, SEARCH_SLOPES // count // 8 * 8)
        self.terms = self.ints(count * self.n_slopes)
        self.centres = self.doubles(count * self.n_slopes)
        self.factors = self.doubles(count * self.n_slopes)
        for k in range(self.tally.n_outputs):
            chosen = size + self.outputs[k] * n
            count = self.n_slopes
            for j in range(1, n):
                term = self.matrix.term + sums.dense[j]
                chosen[j] = (fabs(chosen[j]) + 0.05 / scale_of(term, deviation[j])) * deviation[j]
            list_largest(chosen, n, 0, self.terms + k * self.n_slopes, &count)
            for i in range(k * self.n_slopes, (k + 1) * self.n_slopes):
                j = self.terms[i]
                self.terms[i] = sums.dense[j]
                self.centres[i] = sums.moments_of(j)[0]
                self.factors[i] = 1 / scale_of(self.matrix.term + sums.dense[j], deviation[j])
        return 0

    cdef double _list_tile(self, intp t, double* scratch) noexcept nogil:
        """Write r and h by output, and then the terms, for each row of tile `t`.

        Returns the weight of these rows.
        """
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp i, j, k, first
        cdef intp stride = self.tile_rows
        cdef intp n_all = self.matrix.n_outputs
        cdef Span rows = part_of(self.rows, t * stride, stride)
        cdef Tile tile = self.matrix.read_tile(rows, stride, scratch)
        cdef double* gradient = scratch + (ROW_ARRAYS + n_all) * stride
        cdef double* curvature = gradient + n_all * stride
        cdef double* columns = curvature + n_all * stride
        cdef double* out = <double*>self.tally.values + t * stride * at.ha
        if self.boost:
            for i in range(rows.n):
                k = tile.target[i] > 0 if self.matrix.loss == TWEEDIE else <intp>tile.target[i]
                (<double*>tile.weight)[i] *= self.boost[k]
        if self.tally.count:
            memcpy(<double*>self.tally.count + t * stride, tile.weight, rows.n * sizeof(double))
        simd.evaluate(&tile, gradient)
        simd.curvature(&tile, curvature)
        fill(out, rows.n * at.ha, 0)
        for k in range(self.tally.n_outputs):
            first = self.outputs[k] * stride
            for i in range(rows.n):
                out[i * at.ha + k] = -gradient[first + i] * self.over_noise
                out[i * at.ha + at.h + k] = curvature[first + i] * self.over_noise
            first = k * self.n_slopes
            self.matrix.read_terms(rows, self.terms + first, self.centres + first, self.n_slopes,
                                   &simd.doubles, stride, <char*>columns)
            for j in range(self.n_slopes):
                for i in range(rows.n):
                    out[i * at.ha + at.ra + k * self.tally.n_terms + j] = (
                        columns[j * stride + i] * self.factors[first + j]
                    )
        return simd.total(tile.weight, tile.n)

    cdef int _subtract_uncut(self) except -1:
        """Record the statistics of the uncut rows, so that a cut scores only what it adds."""
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef double* uncut = self.doubles(at.ha - at.ra)
        cdef const double* total = self.total
        cdef double h, ha
        cdef intp i, k
        for i in range(at.ha - at.ra):
            k = i // self.tally.n_terms
            h = total[at.h + k] + self.tally.ridge
            ha = total[at.ha + i]
            uncut[i] = ((total[at.ra + i] - ha * total[k] / h) ** 2
                        / (total[at.haa + i] - ha * ha / h + self.tally.slope_ridge))
        self.tally.uncut = uncut
        self.base = simd.score_cut(&self.tally, self.total + self.stride, self.total)
        return 0

    def without_slopes(self):
        """Return a `Statistic` for the same rows that tests only the new intercepts."""
        cdef Statistic plain = Statistic()
        cdef Offsets at = offsets_of(&self.tally, simd.width)
        cdef intp i, n = self.rows.n
        cdef double* values = plain.doubles(n * (2 if self.tally.n_outputs == 1 else at.ra))
        plain.keep(self)
        plain.tally = self.tally
        plain.gain_unit = 1
        plain.tally.values = values
        plain.tally.n_terms = 0
        plain.tally.width = at.ra
        if self.tally.n_outputs == 1:
            plain.tally.kind = ONE_OUTPUT
            plain.tally.width = round_up(2, simd.width)
            plain.tally.weight = values + n
            for i in range(n):
                values[i] = self.tally.values[i * at.ha]
                values[n + i] = self.tally.values[i * at.ha + at.h]
        else:
            plain.spacing = self.spacing
            for i in range(n):
                memcpy(values + i * at.ra, self.tally.values + i * at.ha, at.ra * sizeof(double))
        plain._add_up(n)
        return plain


cdef void list_tiles(void* test, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    """Call `CutTest._list_tile` for the tiles `first` to `end - 1`, and add up their weights."""
    cdef intp t
    for t in range(first, end):
        sums[0] += (<CutTest>test)._list_tile(t, scratch)


def crossing_costs(TermMatrix matrix, Segment child, positions):
    """Compute what would happen to some rows of the leaf `child` if they moved to its sibling.

    `positions` lists the rows. Returns the rise of each row's loss, with shape (n,), and the change
    of its scores, with shape (n_outputs, n). The model is not changed.
    """
    cdef Segment sibling = child.parent.children[child is child.parent.children[0]]
    cdef const int32_t* places = ints_of(positions)
    cdef intp i, k
    cdef intp n = len(positions)
    cdef intp n_outputs = matrix.n_outputs
    costs = np.empty(n)
    moves = np.zeros((n_outputs, n))
    cdef double* cost = <double*>doubles_of(costs)
    cdef double* move = <double*>doubles_of(moves)
    cdef Workspace space = Workspace()
    cdef double* scratch = space.doubles((ROW_ARRAYS + 2 * n_outputs) * PADDING)
    cdef double* gradient = scratch + (ROW_ARRAYS + n_outputs) * PADDING
    cdef Tile tile
    with nogil:
        for i in range(n):
            add_effects(matrix, sibling, places[i], 1, move + i, n)
            add_effects(matrix, child, places[i], -1, move + i, n)
            tile = matrix.read_tile(Span(i, 1, places), PADDING, scratch)
            cost[i] = -simd.evaluate(&tile, gradient)
            tile = matrix.read_tile(Span(i, 1, places), PADDING, scratch)
            for k in range(n_outputs):
                tile.fitted[k * PADDING] += move[k * n + i]
            cost[i] += simd.evaluate(&tile, gradient)
    return costs, moves


cdef void add_effects(TermMatrix matrix, Segment segment, intp position, double factor,
                      double* out, intp stride) noexcept nogil:
    """Add `factor` times what a segment's own coefficients add to one row's scores.

    Output k is added to `out[k * stride]`.
    """
    cdef intp j, e, row = matrix.source[position]
    cdef const Coefficient* coef
    cdef double x
    for j in range(segment.n_coefficients):
        coef = segment.coefficient + j
        x = 0
        if not coef.term:
            x = 1
        elif column_to_read(matrix.term + coef.term) >= 0:
            x = matrix.value_at(coef.term, position)
        else:
            for e in range(matrix.entry_start[row], matrix.entry_start[row + 1]):
                if matrix.entry_term[e] == coef.term:
                    x = matrix.entry_value[e] if matrix.entry_value else 1
        out[coef.output * stride] += factor * coef.value * (x - coef.centre) / coef.scale

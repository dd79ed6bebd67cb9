# Passes that describe the columns of a table: extremes, quantiles, far values and slope scores.
#
# This file is part of `dataset.pyx`, and serves the Python files of `_training`. The table must be
# dense, unless a function says otherwise.


cdef enum:
    TILE = 8  # rows, whose values fill a cache line of a column
    AHEAD = 16
    TALLIES = 4  # sums used in turn, so that an addition need not wait for the one before


cdef struct ColumnPass:
    const double* x
    intp stride  # from row to row
    const int32_t* feature
    intp n_features
    const double* weight
    const double* value
    double* out
    intp n_out


cdef ColumnPass scan_of(Cells cells) noexcept:
    return ColumnPass(cells.data, cells.n_columns, NULL, cells.n_columns, NULL, NULL, NULL, 0)


cdef void find_extremes(void* context, intp first, intp end, double* low,
                        double* scratch) noexcept nogil:
    """Lower `low` to each column's least value, followed by the least of its negatives."""
    cdef ColumnPass scan = (<ColumnPass*>context)[0]
    cdef double* minus_high = low + scan.stride
    cdef const double* x
    cdef intp i, j
    for i in range(first, end):
        x = scan.x + i * scan.stride
        for j in range(scan.stride):
            low[j] = x[j] if x[j] < low[j] else low[j]
            minus_high[j] = -x[j] if -x[j] < minus_high[j] else minus_high[j]


def column_extremes(Cells cells):
    """Return the least and the greatest number of each column, as (2, n_columns)."""
    cdef ColumnPass scan = scan_of(cells)
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp j, width = cells.n_columns
    with nogil:
        plan(&sweep, space, cells.n_rows, 4.0 * cells.n_rows * width, 2 * width, 0, 2 * width)
        run(&sweep, find_extremes, &scan)
    result = np.empty((2, width))
    cdef double* out = <double*>doubles_of(result)
    for j in range(width):
        out[j], out[width + j] = sweep.sums[j], -sweep.sums[width + j]
    return result


cdef void weigh_values(void* context, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    cdef ColumnPass scan = (<ColumnPass*>context)[0]
    cdef intp i, k
    for i in range(first, end):
        for k in range(scan.n_features):
            if scan.x[i * scan.stride + scan.feature[k]] == scan.value[k]:
                sums[k] += scan.weight[i] if scan.weight else 1


def weights_of_values(Cells cells, weights, features, values):
    """Return, for each k, the weight of the rows whose `features[k]` equals `values[k]`."""
    cdef ColumnPass scan = scan_of(cells)
    cdef Workspace space = Workspace()
    cdef Sweep sweep
    cdef intp k, n = len(features)
    scan.feature = ints_of(features)
    scan.n_features = n
    scan.weight = optional_doubles(weights)
    scan.value = doubles_of(values)
    with nogil:
        plan(&sweep, space, cells.n_rows, cells.n_rows * (16.0 + 4 * n), n, 0)
        run(&sweep, weigh_values, &scan)
    result = new_doubles(n)
    for k in range(n):
        (<double*>doubles_of(result))[k] = sweep.sums[k]
    return result


cdef void gather(void* context, intp first, intp end, double* sums,
                 double* scratch) noexcept nogil:
    cdef ColumnPass scan = (<ColumnPass*>context)[0]
    cdef intp tile, i, k
    for tile from first <= tile < end by TILE:
        for k in range(scan.n_features):
            for i in range(tile, min(tile + TILE, end)):
                scan.out[k * scan.n_out + i] = scan.x[i * scan.stride + scan.feature[k]]


def gather_columns(Cells cells, features, intp step):
    """Return the values of `features` in every `step`-th row, as (n_features, n_taken)."""
    cdef ColumnPass scan = scan_of(cells)
    scan.feature, scan.n_features = ints_of(features), len(features)
    scan.stride = step * scan.stride
    scan.n_out = 1 + (cells.n_rows - 1) // step
    result = np.empty((scan.n_features, scan.n_out))
    scan.out = <double*>doubles_of(result)
    with nogil:
        for_blocks(gather, &scan, scan.n_out, scan.n_out * (16.0 + 4 * scan.n_features))
    return result


def slope_scores(Cells cells, rows, features, residuals, weights, strata):
    """Return each row's part of the score test for each slope, as (n_slopes, n_rows).

    `residuals` is (n_outputs, n_rows), and each of `features` has a slope for each output. A row's
    part is its residual times the centred indicator of the feature's upper half. The parts are
    centred within `strata`, so that a table sorted by class shows no pattern. The table may be
    sparse.
    """
    cdef intp slope = 0
    cdef intp n = len(rows)
    cdef intp n_outputs = len(residuals)
    cdef intp i, k
    cdef intp n_strata = strata.max() + 1
    cdef const double* residual = doubles_of(residuals)
    cdef const double* weight = doubles_of(weights)
    cdef const int32_t* stratum = ints_of(strata)
    result = np.empty((len(features) * n_outputs, n))
    halves = new_doubles(n)
    cdef const double* half = doubles_of(halves)
    cdef double* score
    cdef Workspace space = Workspace()
    cdef double* total = space.zeros(n_strata)
    cdef double* mean = space.doubles(TALLIES * n_strata)
    cdef double centre, total_weight = weights.sum()
    for i in range(n):
        total[stratum[i]] += weight[i]
    for feature in features:
        mark_upper_half(cells, ints_of(rows), feature, halves)
        centre = halves.dot(weights) / total_weight
        for k in range(n_outputs):
            score = <double*>doubles_of(result) + slope * n
            slope += 1
            fill(mean, TALLIES * n_strata, 0)
            for i in range(n):
                score[i] = (half[i] - centre) * residual[k * n + i]
                mean[<size_t>i % TALLIES * n_strata + stratum[i]] += weight[i] * score[i]
            for i in range(n_strata, TALLIES * n_strata):
                mean[i % n_strata] += mean[i]
            for i in range(n_strata):
                mean[i] /= total[i] + 1e-300
            for i in range(n):
                score[i] -= mean[stratum[i]]
    return result


cdef int mark_upper_half(Cells cells, const int32_t* row, intp feature, marks) except -1:
    """Write 1 for a row in the feature's upper half, and else 0, so that outliers do not matter."""
    cdef double* x = <double*>doubles_of(marks)
    cdef intp i, n_known = 0, n = len(marks)
    cdef bint has_greater = False
    for i in range(n):
        x[i] = cells.at(row[i], feature)
    sample = marks[:: 1 + n // tuning.ROWS_MEASURED].copy()
    cdef const double* value = doubles_of(sample)
    for i in range(len(sample)):
        n_known += not isnan(value[i])
    sample.partition(n_known // 2)
    cdef double median = value[n_known // 2]
    for i in range(n):
        has_greater |= x[i] > median
    for i in range(n):
        x[i] = x[i] > median if has_greater else x[i] == median
    return 0


def squares_of_runs(scores, intp fewest_runs):
    """Return, for runs of 1, 2, 4 and more rows, the sum of each slope's squared sums by run.

    `scores` is as `slope_scores` returns it, and is overwritten. The result has a row per length.
    """
    cdef intp n = scores.shape[1]
    cdef intp n_slopes = len(scores)
    cdef intp n_lengths = 1
    cdef intp i, slope, length
    cdef double* sums
    cdef double square
    while n >= 2 * fewest_runs:
        n = (n + 1) // 2
        n_lengths = n_lengths + 1
    result = np.empty((n_lengths, n_slopes))
    cdef double* out = <double*>doubles_of(result)
    for slope in range(n_slopes):
        n = scores.shape[1]
        sums = <double*>doubles_of(scores) + slope * n
        for length in range(n_lengths):
            square = 0
            for i in range(n // 2):
                square += sums[2 * i] ** 2 + sums[2 * i + 1] ** 2
                sums[i] = sums[2 * i] + sums[2 * i + 1]
            if n % 2:
                square += sums[n - 1] ** 2
                sums[n // 2] = sums[n - 1]
            out[length * n_slopes + slope] = square
            n = (n + 1) // 2
    return result


def has_gap(Cells cells, intp feature, rows):
    """Return whether the feature is missing in any of `rows`. The table may be sparse."""
    cdef const int32_t* row = ints_of(rows)
    cdef intp i, n = len(rows)
    cdef double x
    for i in range(n):
        cells.fetch(row[min(i + AHEAD, n - 1)], feature)
        x = cells.at(row[i], feature)
        if x != x:
            return True
    return False


# How the values of a numeric column are spaced.


cdef double FAR = method.FAR_GAP
cdef intp GAPS_BEFORE = method.GAPS_BEFORE
cdef intp MOST_CODES = method.MOST_CODES
cdef intp WINDOW = method.OCCUPANCY_WINDOW


def sorted_quantiles(ordered, weights, shares):
    """Return the quantiles of each row of `ordered`, as (n_shares, n_rows).

    Each row is sorted, with NaN last. `weights` has the same shape, or is None. A quantile is the
    least value at which the cumulative weight reaches that share of the total.
    """
    cdef intp n_rows = len(ordered)
    cdef intp width = ordered.shape[1]
    cdef intp j, k, n, place
    cdef const double* values = doubles_of(ordered)
    cdef const double* weight = optional_doubles(weights)
    cdef const double* share = doubles_of(shares)
    result = np.empty((len(shares), n_rows))
    cdef double* out = <double*>doubles_of(result)
    cdef Workspace space = Workspace()
    cdef double* reach = space.doubles(width if weight else 0)
    cdef double part, total
    for j in range(n_rows):
        n, total = count_below(values + j * width, width, INFINITY), 0  # gaps come last
        for k in range(n if weight else 0):
            reach[k] = total = total + weight[j * width + k]
        for k in range(len(shares)):
            part = share[k] * (1 - 1e-12)
            place = count_below(reach, n, part * total) if weight else <intp>(part * n)
            out[k * n_rows + j] = values[j * width + place]
    return result


cdef intp list_distinct(const double* ordered, intp n, double* distinct,
                        int32_t* place) noexcept nogil:
    """Write the distinct numbers of a sorted array and their first indices. Return the count."""
    cdef intp i, count = 0
    cdef double previous = INFINITY
    for i in range(n):
        distinct[count] = ordered[i]
        place[count] = i
        count += (ordered[i] != previous) & (ordered[i] == ordered[i])
        previous = ordered[i]
    return count


cdef inline double half_gap(double a, double b) noexcept nogil:
    """Return half the distance between a and b. The whole distance could overflow."""
    return abs(a / 2 - b / 2)


cdef intp count_far(const double* end, intp inward, intp n) noexcept nogil:
    """Return how many of `n` sorted, distinct values lie beyond a far gap at one `end`.

    `inward` is 1 at the low end and -1 at the high end. A gap is far if it exceeds `FAR` times the
    mean of the next few gaps inward.
    """
    cdef intp count, n_rest, n_gaps
    cdef const double* rest
    cdef double gap, usual
    for count in range(min(MOST_CODES, (n - 1) // 2), 0, -1):
        rest = end + count * inward
        n_rest = n - count
        n_gaps = min(GAPS_BEFORE, n_rest // 2)
        gap = half_gap(rest[-inward], rest[0])
        usual = half_gap(rest[0], rest[n_gaps * inward]) / n_gaps
        if gap / FAR > usual:
            return count
    return 0


def far_values(ordered):
    """Return a list of (row, value) for the values that lie beyond a far gap.

    Each row of `ordered` holds one feature's sorted values.
    """
    cdef intp j, i, n, width = ordered.shape[1]
    cdef const double* values = doubles_of(ordered)
    cdef Workspace space = Workspace()
    cdef double* distinct = space.doubles(width + 1)
    cdef int32_t* place = space.ints(width + 1)
    found = []
    for j in range(len(ordered)):
        n = list_distinct(values + j * width, width, distinct, place)
        for i in range(count_far(distinct, 1, n)):
            found.append((j, distinct[i]))
        for i in range(n - count_far(distinct + n - 1, -1, n), n):
            found.append((j, distinct[i]))
    return found


def occupancy(ordered):
    """Return, for each sorted row, the share of the possible values that occur.

    The possible values are spaced by the smallest gap nearby. The share is 1 for ages in whole
    years. It is small for ages to the day, where a tie is unlikely to be chance.
    """
    cdef intp j, i, first, n, width = ordered.shape[1]
    cdef const double* values = doubles_of(ordered)
    cdef Workspace space = Workspace()
    cdef double* distinct = space.doubles(width + 1)
    cdef int32_t* place = space.ints(width + 1)
    cdef double least, total
    result = np.ones(len(ordered))
    for j in range(len(ordered)):
        n = list_distinct(values + j * width, width, distinct, place)
        total = 0
        for first in range(0, n - WINDOW, WINDOW):
            least = INFINITY
            for i in range(first, first + WINDOW):
                least = min(least, half_gap(distinct[i], distinct[i + 1]))
            total += (least / half_gap(distinct[first], distinct[first + WINDOW]) * WINDOW
                      * (place[first + WINDOW] - place[first]))
        if total > 0:
            result[j] = total / place[(n - 1) // WINDOW * WINDOW]
    return result

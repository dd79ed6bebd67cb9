# Finds the best division of a categorical feature's levels in two.
#
# This file is part of `_splitter.pyx`, which calls `cut_levels`. The rows are summed once by level.
# Then either every subset is tried, or the levels are sorted and cut like numbers.


cdef struct Cut:  # the best cut found so far in one column
    double score
    intp index  # in the sorted column, of the first row on the right; -1 if no cut was found
    double count  # to its left
    bint missing_left
    intp n_levels
    intp n_tried
    int32_t* goes_left  # by code; -1 for a level that the node lacks


cdef intp MAX_LEVELS_FOR_ALL_SUBSETS = method.MAX_LEVELS_FOR_ALL_SUBSETS
cdef intp POWER_ITERATIONS = tuning.POWER_ITERATIONS


cdef struct Level:
    double key
    intp code


cdef struct Grouping:  # the inputs and scratch of one call of `cut_levels`
    const Tally* tally
    const double* total
    intp stride
    double min_leaf
    double* left  # and room for two more sums
    double* sums  # by code
    double* vectors  # by level
    Level* levels
    uint32_t* order


cdef int compare_levels(const void* a, const void* b) noexcept nogil:
    cdef const Level* first = <const Level*>a
    cdef const Level* second = <const Level*>b
    if first.key == second.key:
        return (first.code > second.code) - (first.code < second.code)
    return 1 if first.key > second.key else -1


cdef inline void add_scaled(double* total, const double* part, double factor,
                            intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        total[i] += factor * part[i]


cdef intp scratch_for_levels(Statistic statistic, intp n_rows, intp n_codes) noexcept nogil:
    """Return how many doubles of scratch `cut_levels` needs."""
    return (3 + n_codes + min(n_codes, n_rows)) * statistic.stride + 2 * n_codes + n_rows + 4


cdef void cut_levels(Statistic statistic, const uint32_t* codes, intp n_rows, intp n_codes,
                     double min_leaf, double* scratch, Cut* cut) noexcept nogil:
    """Find the best division of one column's levels, and store it in `cut`.

    `codes` has the level of each of the node's rows. A division must beat the score that `cut`
    already has, and leave a count of `min_leaf` on each side.
    """
    cdef intp code, n = 0, stride = statistic.stride
    cdef double* vectors = scratch + (3 + n_codes) * stride
    cdef Level* levels = <Level*>(vectors + min(n_codes, n_rows) * stride)
    cdef Grouping own = Grouping(&statistic.tally, statistic.total, stride, min_leaf, scratch,
                                 scratch + 3 * stride, vectors, levels,
                                 <uint32_t*>(levels + n_codes + 1))
    add_up_levels(&own, codes, n_rows, n_codes, cut.goes_left)
    for code in range(n_codes):
        cut.goes_left[code] = -1
        levels[n] = Level(0, code)
        n += own.sums[code * stride + own.tally.width] > 0
    if n < 2:
        return
    # A score test gains 1 per level by chance; CART's criteria take no account of that.
    cdef double bias = 0 if statistic.is_exact else n - 2
    cut.n_levels = n
    cut.n_tried = n - 1
    cut.score += bias
    if n == 2 or statistic.is_exact and n <= MAX_LEVELS_FOR_ALL_SUBSETS:
        try_subsets(&own, cut)
    else:
        order_levels(&own, statistic, n)
        try_prefixes(&own, cut)
    cut.score -= bias


cdef void add_up_levels(Grouping* own, const uint32_t* codes, intp n_rows, intp n_codes,
                        int32_t* spare) noexcept nogil:
    """Sum the statistic by level, into `own.sums`. `spare` is scratch with `n_codes` entries.

    The rows of one level, likely the commonest, are skipped. Its sums are the node's total minus
    those of the other levels.
    """
    cdef intp code, last = n_rows - 1
    cdef intp common = codes[0] if codes[0] == codes[last // 2] else codes[last]
    cdef double* rest = own.sums + common * own.stride
    fill(own.sums, n_codes * own.stride, 0)
    if own.tally.n_terms:
        add_in_runs(own, codes, n_rows, n_codes, common, spare)
    else:
        simd.add_by_code(own.tally, own.sums, own.stride, codes, n_rows, common)
    for code in range(n_codes):
        if code != common and own.sums[code * own.stride + own.tally.width]:
            add_scaled(rest, own.sums + code * own.stride, -1, own.stride)
    add_scaled(rest, own.total, 1, own.stride)


cdef void add_in_runs(Grouping* own, const uint32_t* codes, intp n_rows, intp n_codes,
                      uint32_t skipped, int32_t* end) noexcept nogil:
    """Sum the rows of each level but `skipped`, after a counting sort by level.

    With slopes, a row adds to many sums. Taking one level at a time keeps those in registers.
    """
    cdef uint32_t* order = own.order
    cdef intp i, code, start = 0, n = 0
    for i in range(n_rows):
        order[n] = i << 1
        n += codes[i] != skipped
    if n_codes == 2:
        simd.add_rows(own.tally, own.sums + (1 - skipped) * own.stride, order, n)
        return
    cdef uint32_t* ordered = order + n + 1
    for code in range(n_codes):
        end[code] = 0
    for i in range(n):
        end[codes[order[i] >> 1]] += 1
    for code in range(n_codes):
        end[code], start = start, start + end[code]
    for i in range(n):
        code = codes[order[i] >> 1]
        ordered[end[code]] = order[i]
        end[code] += 1
    start = 0
    for code in range(n_codes):
        simd.add_rows(own.tally, own.sums + code * own.stride, ordered + start, end[code] - start)
        start = end[code]


cdef inline const double* sums_of(const Grouping* own, intp level) noexcept nogil:
    return own.sums + own.levels[level].code * own.stride


cdef inline bint improves(const Grouping* own, Cut* cut) noexcept nogil:
    """Return whether the sums in `own.left` give an allowed, better cut. If so, keep its score."""
    cdef double score, count = own.left[own.tally.width]
    if count < own.min_leaf or own.total[own.tally.width] - count < own.min_leaf:
        return False
    score = simd.score_cut(own.tally, own.left, own.total)
    if not beats(score, cut.score):
        return False
    cut.score = score
    cut.count = count
    return True


cdef void try_subsets(Grouping* own, Cut* cut) noexcept nogil:
    """Try every division of the levels, and mark the best in `cut.goes_left`.

    The subsets come in Gray-code order, so that each differs from the last by one level.
    """
    cdef intp step, level, subset = 0
    fill(own.left, own.stride, 0)
    for step in range(1, 1 << (cut.n_levels - 1)):
        level = 0
        while not step >> level & 1:
            level += 1
        subset ^= 1 << level
        add_scaled(own.left, sums_of(own, level), 1 if subset >> level & 1 else -1, own.stride)
        if improves(own, cut):
            cut.index = subset
    for level in range(cut.n_levels):
        cut.goes_left[own.levels[level].code] = cut.index >> level & 1


cdef void try_prefixes(Grouping* own, Cut* cut) noexcept nogil:
    """Try each cut of the sorted levels, and mark the best in `cut.goes_left`."""
    cdef intp level
    fill(own.left, own.stride, 0)
    for level in range(cut.n_levels - 1):
        add_scaled(own.left, sums_of(own, level), 1, own.stride)
        if improves(own, cut):
            cut.index = level
    for level in range(cut.n_levels):
        cut.goes_left[own.levels[level].code] = level <= cut.index


cdef void order_levels(Grouping* own, Statistic statistic, intp n) noexcept nogil:
    """Sort the `n` levels by their mean response.

    If the response is a vector, sort by its projection on the first principal direction.
    """
    cdef intp i, j, width = own.tally.width
    cdef double* mean = own.left
    cdef double* direction = own.left + own.stride
    cdef double* vector
    cdef double size = statistic.level_vector(statistic.total, mean)
    for j in range(width):
        mean[j] /= size
    for i in range(n):
        vector = own.vectors + i * own.stride
        size = vector[width] = max(statistic.level_vector(sums_of(own, i), vector), 1e-200)
        for j in range(width):
            vector[j] = vector[j] / size - mean[j]
    fill(direction, width, 1)
    if own.tally.kind != ONE_OUTPUT:
        principal_direction(own, n, direction, direction + own.stride)
    for i in range(n):
        own.levels[i].key = simd.dot(own.vectors + i * own.stride, direction, width)
    qsort(own.levels, n, sizeof(Level), compare_levels)


cdef void principal_direction(Grouping* own, intp n, double* direction,
                              double* image) noexcept nogil:
    """Write the first principal direction of the `n` level vectors to `direction`.

    It is the leading eigenvector of sum(w v v'), where each vector v is followed in memory by its
    weight w. Power iteration starts from the level with the largest w v'v. `image` is scratch.
    """
    cdef intp i, j, _, width = own.tally.width
    cdef const double* vector
    cdef double size, largest = -1
    for i in range(n):
        vector = own.vectors + i * own.stride
        size = vector[width] * simd.dot(vector, vector, width)
        if beats(size, largest):
            largest = size
            memcpy(direction, vector, width * sizeof(double))
    for _ in range(POWER_ITERATIONS):
        fill(image, width, 0)
        for i in range(n):
            vector = own.vectors + i * own.stride
            add_scaled(image, vector, vector[width] * simd.dot(vector, direction, width), width)
        size = 1 / (sqrt(simd.dot(image, image, width)) + 1e-200)
        for j in range(width):
            direction[j] = image[j] * size

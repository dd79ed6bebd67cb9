# The inner loops of the split search: running sums over sorted rows, and the score of a cut. A
# higher score is a better cut.
#
# table.pxd describes `Tally`, `Scan` and the layout of the sums. An entry of `order` holds a row in
# `entry >> 1`, and `entry & 1` says whether its value differs from the one before.


cdef inline void add_row(const Tally* tally, double* sums, intp row) noexcept nogil:
    """Add one row and its count to `sums`, for a tally without slopes."""
    cdef const double* values
    cdef double weight = tally.weight[row] if tally.weight else 1
    cdef intp i
    sums[tally.width] += tally.count[row] if tally.count else 1
    if tally.kind == ONE_OUTPUT:
        sums[0] += tally.values[row]
        sums[1] += weight
        return
    values = tally.values + (row if tally.kind == SCORE_TEST else tally.label[row]) * tally.width
    for i from 0 <= i < tally.width by WIDTH:
        store(sums + i, load(sums + i) + load(values + i) * weight)


cdef inline void add_vectors(const int size, double* sums, const double* values, intp step,
                             const uint32_t* order, intp n) noexcept nogil:
    """Add `size` registers of each listed row to `sums`. Rows of `values` are `step` apart."""
    cdef lanes total[4]
    cdef intp i, b
    for b in range(size):
        total[b] = load(sums + b * WIDTH)
    for i in range(n):
        for b in range(size):
            total[b] += load(values + (order[i] >> 1) * step + b * WIDTH)
    for b in range(size):
        store(sums + b * WIDTH, total[b])


cdef inline void add_slopes(const int size, const Tally* tally, double* sums, intp output,
                            intp first, const uint32_t* order, intp n) noexcept nogil:
    """Add r a, h a and h a^2 of the listed rows, for `size` registers of terms from `first` on.

    Multiplying again costs less than fetching three products from a larger array.
    """
    cdef Offsets place = offsets_of(tally, WIDTH)
    cdef lanes a, weighted
    cdef lanes ra[4]
    cdef lanes ha[4]
    cdef lanes haa[4]
    cdef const double* own
    cdef intp i, b
    for b in range(size):
        ra[b] = load(sums + place.ra + first + b * WIDTH)
        ha[b] = load(sums + place.ha + first + b * WIDTH)
        haa[b] = load(sums + place.haa + first + b * WIDTH)
    for i in range(n):
        own = tally.values + (order[i] >> 1) * place.ha
        for b in range(size):
            a = load(own + place.ra + first + b * WIDTH)
            weighted = a * own[place.h + output]
            ra[b] += a * own[output]
            ha[b] += weighted
            haa[b] += weighted * a
    for b in range(size):
        store(sums + place.ra + first + b * WIDTH, ra[b])
        store(sums + place.ha + first + b * WIDTH, ha[b])
        store(sums + place.haa + first + b * WIDTH, haa[b])


cdef inline void add_scored(const Tally* tally, double* sums, const uint32_t* order,
                            intp n) noexcept nogil:
    """Add the listed rows to all the sums of a score test."""
    cdef Offsets place = offsets_of(tally, WIDTH)
    cdef intp j, k, size
    for j from 0 <= j < place.ra by 4 * WIDTH:
        if place.ra - j == 2 * WIDTH:
            add_vectors(2, sums + j, tally.values + j, place.ha, order, n)
        else:
            add_vectors(4, sums + j, tally.values + j, place.ha, order, n)
    for k in range(tally.n_outputs):
        for j from k * tally.n_terms <= j < (k + 1) * tally.n_terms by 4 * WIDTH:
            size = ((k + 1) * tally.n_terms - j) // WIDTH
            if size == 1:
                add_slopes(1, tally, sums, k, j, order, n)
            elif size == 2:
                add_slopes(2, tally, sums, k, j, order, n)
            elif size == 3:
                add_slopes(3, tally, sums, k, j, order, n)
            else:
                add_slopes(4, tally, sums, k, j, order, n)


cdef void add_run(const Tally* shared, double* sums, const uint32_t* order, intp n) noexcept nogil:
    """Add the listed rows to the sums of classes or of a score test, but not to the count."""
    cdef Tally tally = shared[0]  # a copy that stores to `sums` cannot alias
    cdef lanes total
    cdef intp i, j, row, width = tally.width
    if tally.kind == SCORE_TEST:
        for i in range(0, n, 64):  # so that a row is fetched once for all its parts
            add_scored(&tally, sums, order + i, min(n - i, 64))
        return
    for j from 0 <= j < width by WIDTH:
        total = load(sums + j)
        for i in range(n):
            row = order[i] >> 1
            total += (load(tally.values + tally.label[row] * width + j)
                      * (tally.weight[row] if tally.weight else 1))
        store(sums + j, total)


cdef void add_rows(const Tally* shared, double* sums, const uint32_t* order,
                   intp n) noexcept nogil:
    """Add the rows in `order`, or the first n rows if it is NULL."""
    cdef Tally tally = shared[0]
    cdef uint32_t listed[256]
    cdef intp first, i, size
    if not tally.n_terms:
        for i in range(n):
            add_row(&tally, sums, order[i] >> 1 if order else i)
        return
    for first in range(0, n, 256):
        size = min(n - first, 256)
        for i in range(size):
            listed[i] = order[first + i] if order else (first + i) << 1
            sums[tally.width] += tally.count[listed[i] >> 1] if tally.count else 1
        add_run(shared, sums, listed, size)


cdef void add_by_code(const Tally* shared, double* sums, intp stride, const uint32_t* codes,
                      intp n, uint32_t skipped) noexcept nogil:
    """Add each row to the sums of its code, unless that is `skipped`."""
    cdef Tally tally = shared[0]
    cdef uint32_t rows[256]
    cdef intp first, i, n_kept
    for first in range(0, n, 256):
        n_kept = 0
        for i in range(first, min(first + 256, n)):
            rows[n_kept] = i
            n_kept += codes[i] != skipped
        for i in range(n_kept):
            add_row(&tally, sums + codes[rows[i]] * stride, rows[i])


cdef inline lanes x_log_x(lanes x) noexcept nogil:
    x = at_least(x, splat(1e-200))
    return x * log_lanes(x)


cdef inline double score_classes(const Tally* tally, const double* left,
                                 const double* total) noexcept nogil:
    """Return minus the children's summed Gini impurity or entropy, up to a constant.

    With class weights c that add up to W, a side gives sum(c^2) / W, or sum(c log c) - W log W.
    """
    cdef lanes a, b, size_a = splat(0), size_b = splat(0), pure_a = splat(0), pure_b = splat(0)
    cdef double weight_a, weight_b
    cdef intp i
    for i from 0 <= i < tally.width by WIDTH:
        a = load(left + i)
        b = load(total + i) - a
        size_a += a
        size_b += b
        pure_a += a * a if tally.kind == GINI else x_log_x(a)
        pure_b += b * b if tally.kind == GINI else x_log_x(b)
    weight_a = max(sum_lanes(size_a), 1e-200)
    weight_b = max(sum_lanes(size_b), 1e-200)
    if tally.kind == GINI:
        return sum_lanes(pure_a * (1 / weight_a) + pure_b * (1 / weight_b))
    return sum_lanes(
        pure_a + pure_b - (x_log_x(splat(weight_a)) + x_log_x(splat(weight_b))) * (1.0 / WIDTH)
    )


cdef inline lanes two_ratios(lanes a, lanes under_a, lanes b, lanes under_b) noexcept nogil:
    """Return a^2 / under_a + b^2 / under_b, with one division."""
    return (a * a * under_b + b * b * under_a) / (under_a * under_b)


cdef inline double score_test(const Tally* tally, const double* left,
                              const double* total) noexcept nogil:
    """Return the score statistic for a new intercept and new slopes on each side.

    For each side and output, let S = sum(h) + ridge and c = sum(h a) / S. The intercept gives R^2 /
    S, and a term gives `(sum(r a) - c R)^2 / (sum(h a^2) - c^2 S + slope_ridge)`. With `uncut`, a
    term's two sides count only by their excess over `uncut + slope_price`.
    """
    cdef Offsets place = offsets_of(tally, WIDTH)
    cdef lanes a, b, ha, hb, ra, score = splat(0)
    cdef double over_a, over_b, mean_a, mean_b
    cdef intp i, k
    for i from 0 <= i < place.h by WIDTH:
        a = load(left + i)
        ha = load(left + place.h + i)
        b = load(total + i) - a
        hb = load(total + place.h + i) - ha
        score += two_ratios(a, ha + tally.ridge, b, hb + tally.ridge)
    if not tally.n_terms:
        return sum_lanes(score)
    for k in range(tally.n_outputs):
        over_a = 1 / (left[place.h + k] + tally.ridge)
        over_b = 1 / (total[place.h + k] - left[place.h + k] + tally.ridge)
        mean_a = left[k] * over_a
        mean_b = (total[k] - left[k]) * over_b
        for i from k * tally.n_terms <= i < (k + 1) * tally.n_terms by WIDTH:
            ra = load(left + place.ra + i)
            ha = load(left + place.ha + i)
            a = load(left + place.haa + i)
            hb = load(total + place.ha + i) - ha
            b = load(total + place.haa + i) - a
            ra = two_ratios(
                ra - ha * mean_a, a - ha * ha * over_a + tally.slope_ridge,
                load(total + place.ra + i) - ra - hb * mean_b,
                b - hb * hb * over_b + tally.slope_ridge,
            )
            if tally.uncut:
                ra = at_least(ra - load(tally.uncut + i) - tally.slope_price, splat(0))
            score += ra
    return sum_lanes(score)


cdef inline double score_cut(const Tally* tally, const double* left,
                             const double* total) noexcept nogil:
    """Return the score of a cut, from the sums of its left side and of the whole node."""
    cdef double right = total[0] - left[0]
    if tally.kind == ONE_OUTPUT:
        return (left[0] * left[0] / max(left[1] + tally.ridge, 1e-200)
                + right * right / max(total[1] - left[1] + tally.ridge, 1e-200))
    if tally.kind == SCORE_TEST:
        return score_test(tally, left, total)
    return score_classes(tally, left, total)


cdef inline bint has_long_runs(const uint32_t* order, intp n) noexcept nogil:
    """Return whether new values are so rare that a branch on them is predictable."""
    cdef uint32_t n_values = 0
    cdef intp i
    for i in range(n):
        n_values += order[i] & 1
    return 12 * n_values < n


cdef inline void scan_one_output(const bint weighted, const bint counted, const Tally* tally,
                                 Scan* job) noexcept nogil:
    """Do `scan` for ONE_OUTPUT, where each side scores R^2 / (S + ridge).

    It tries every cut, keeps the sums in registers, and divides only for a cut that may win.
    """
    cdef const uint32_t* order = job.order
    cdef const double* values = tally.values
    cdef double r = job.left[0], s = job.left[1] + tally.ridge, count = job.left[tally.width]
    cdef double all_r = job.total[0], all_s = job.total[1] + 2 * tally.ridge
    cdef double least = job.least, most = job.most
    cdef double best = job.score, above, below
    cdef intp i, row, index = -1, n_cuts = 0
    cdef bint is_tied = has_long_runs(order, job.n)
    for i in range(1, job.n):
        row = order[i - 1] >> 1
        r += values[row]
        s += tally.weight[row] if weighted else 1
        count += tally.count[row] if counted else 1
        if is_tied and not order[i] & 1:
            continue
        above = r * r * (all_s - s) + (all_r - r) * (all_r - r) * s
        below = s * (all_s - s)
        n_cuts += order[i] & 1
        if (order[i] & 1) & (above > best * below):
            if least <= count <= most and below > 0 and beats(above / below, best):
                best = above / below
                index = i
                job.count = count
    job.score = best
    job.index = index
    job.n_cuts = n_cuts


cdef inline intp next_cut(const Tally* tally, const Scan* job, intp i, double* count,
                          double mark) noexcept nogil:
    """Return the first entry after `i` that starts a new value and has a count of `mark` before it.

    Adds the rows that it passes to `count`. A result of `job.n` or more means that there is none.
    """
    cdef const uint32_t* order = job.order
    cdef intp start = i
    cdef double reached = count[0]
    if tally.count:
        while True:
            reached += tally.count[order[i] >> 1]
            i += 1
            if i >= job.n or (order[i] & 1) & (reached >= mark):
                count[0] = reached
                return i
    i += <intp>max(min(ceil(mark - reached), <double>job.n), 1)
    while i < job.n and not order[i] & 1:
        i += 1
    count[0] += i - start
    return i


cdef inline void move_left(const Tally* tally, Scan* job, intp done, intp end) noexcept nogil:
    """Add the entries from `done` up to `end` to `job.left`.

    If they far outnumber the entries after them, as the zeros of a count may, it is quicker to
    subtract those from the total.
    """
    cdef double* left = job.left
    cdef intp j
    if end - done < 2 * (job.n_all - end) + 16:
        add_run(tally, left, job.order + done, end - done)
        return
    for j in range(tally.width):
        left[j] = 0
    add_run(tally, left, job.order + end, job.n_all - end)
    for j in range(tally.width):
        left[j] = job.total[j] - left[j]


cdef void scan(const Tally* shared, Scan* job) noexcept nogil:
    """Find the best cut between two different values, and write it to `job`."""
    cdef Tally tally = shared[0]
    cdef double score, mark = job.least, count = job.left[tally.width]
    cdef intp i, done = job.first
    if tally.kind == ONE_OUTPUT:
        if tally.weight and tally.count:
            scan_one_output(True, True, &tally, job)
        elif tally.weight or tally.count:
            scan_one_output(tally.weight != NULL, tally.count != NULL, &tally, job)
        else:
            scan_one_output(False, False, &tally, job)
        return
    job.index, job.n_cuts = -1, 0
    while True:
        i = next_cut(&tally, job, done, &count, mark)
        if i >= job.n or count > job.most:
            return
        move_left(&tally, job, done, i)
        done = i
        mark = count + job.spacing
        job.n_cuts += 1
        score = score_cut(&tally, job.left, job.total)
        if beats(score, job.score):
            job.score = score
            job.index = i
            job.count = count

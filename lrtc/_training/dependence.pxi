# Passes that look for dependence between the rows of a dense table.
#
# This file is part of `dataset.pyx`. Some passes compare each row with its neighbours, to find an
# order. Others compare all rows with a few chosen ones, the "probes", to find the columns that
# identify repeated units.


cdef enum:
    PROBES = 32
    SLOTS = PROBES + 1
    WORDS = 16  # the 64-bit words that hold an int32 for each probe
    TABLE_BITS = 10
    TABLE_SIZE = 1 << TABLE_BITS
    MOST_POINTS = 1 << 20  # limits closeness, so that a double holds it and a row's index

MOST_PROBES = PROBES


def persistence(matrix, n_levels, rows, intp lag, intp n_trials):
    """Return, by column, how much more a row resembles the next row than the one `lag` later.

    The result is in standard errors, from up to `n_trials` of `rows`. Two levels are unlike if they
    differ. Two numbers are unlike if a third row's lies between them, so units do not matter.
    """
    cdef const double* data = doubles_of(matrix)
    cdef const int32_t* levels = ints_of(n_levels)
    cdef const int32_t* row = ints_of(rows)
    cdef intp n = len(rows)
    cdef intp width = matrix.shape[1]
    cdef intp t, i, j
    cdef const double* own
    cdef const double* near
    cdef const double* later
    cdef const double* third
    cdef const double* far
    cdef Workspace space = Workspace()
    result = new_doubles(width)
    cdef double* excess = <double*>doubles_of(result)
    cdef double* variance = space.zeros(width)
    cdef double* is_level = space.doubles(width)
    for j in range(width):
        is_level[j] = levels[j] >= 0
    # The third and the far row go round the table in large steps. Division is slower than the rest.
    cdef intp at_third = 1 % n
    cdef intp third_step = 2654435761ULL % n
    cdef intp at_far = n // 2
    cdef intp far_step = 2246822519ULL % n
    n_trials = min(n_trials, n)
    lag = lag % n
    with nogil:
        for t in range(n_trials):
            i = t * n // n_trials
            own, near = data + row[i] * width, data + row[wrapped(i + 1, n)] * width
            later = data + row[wrapped(i + lag, n)] * width
            third, far = data + row[at_third] * width, data + row[at_far] * width
            at_third, at_far = wrapped(at_third + third_step, n), wrapped(at_far + far_step, n)
            for j in range(width):
                excess[j] += (unlike(own[j], later[j], third[j], is_level[j])
                              - unlike(own[j], near[j], third[j], is_level[j]))
            for j in range(width):
                variance[j] += unlike(own[j], far[j], third[j], is_level[j])
        for j in range(width):
            excess[j] /= sqrt(variance[j] + 4)
    return result


cdef inline intp wrapped(intp place, intp n) noexcept nogil:
    return place - n * (place >= n)


cdef inline double unlike(double a, double b, double third, double is_level) noexcept nogil:
    """Return 1 if a and b are unlike, and else 0. Using doubles lets the compiler vectorise."""
    cdef double as_levels = 1.0 if a != b else 0.0
    cdef double as_numbers = fabs((1.0 if a > third else 0.0) - (1.0 if b > third else 0.0))
    return as_levels if is_level != 0 else as_numbers


def find_sort(matrix, target, n_levels, rows):
    """Find the columns by which `rows` are sorted: throughout, or among the ties of others.

    The target counts as a last column, also in `n_levels`. Levels are sorted if each comes in one
    run. Returns a list of the columns that are sorted throughout, a list of those that vary and are
    not even sorted among ties, and whether any is sorted only among ties.
    """
    cdef const double* data = doubles_of(matrix)
    cdef const double* y = doubles_of(target)
    cdef const int32_t* levels = ints_of(n_levels)
    cdef const int32_t* row = ints_of(rows)
    cdef intp i, j, depth, slowest, step, n_left
    cdef intp n = len(rows)
    cdef intp n_tied = n - 1
    cdef intp width = matrix.shape[1]
    cdef Workspace space = Workspace()
    cdef int32_t* tied = space.ints(n)  # the places whose row ties with the next one so far
    cdef double* rises = space.doubles(2 * (width + 1))
    cdef double* falls = rises + width + 1
    cdef double changes
    cdef const double* column
    throughout = []
    others = []
    is_nested = False
    for i in range(n_tied):
        tied[i] = i
    for depth in range(len(rows).bit_length() + 1):  # each column of a sort halves the ties
        memset(rises, 0, 2 * (width + 1) * sizeof(double))
        count_moves(data, width, row, tied, n_tied, rises, falls)
        count_moves(y, 1, row, tied, n_tied, rises + width, falls + width)
        slowest = -1
        for j in range(width + 1):
            changes = rises[j] + falls[j]
            in_runs = changes <= min((levels[j] - 1.0) * (n - n_tied), n_tied / 2.0)
            is_sorted = changes > 0 and (not rises[j] or not falls[j] or in_runs)
            if changes and not depth:
                (throughout if is_sorted else others).append(j)
            # Among few ties any column may ascend by chance, so only the slowest is taken.
            if is_sorted and (slowest < 0 or changes < rises[slowest] + falls[slowest]):
                slowest = j
        if slowest < 0:
            break
        if slowest in others:
            others.remove(slowest)
            is_nested = True
        column = data + slowest if slowest < width else y
        step = width if slowest < width else 1
        n_left = 0
        for i in range(n_tied):
            tied[n_left] = tied[i]
            n_left += column[row[tied[i]] * step] == column[row[tied[i] + 1] * step]
        n_tied = n_left
    return throughout, others, is_nested


cdef void count_moves(const double* data, intp width, const int32_t* row, const int32_t* places,
                      intp n, double* rises, double* falls) noexcept nogil:
    """Count, by column, the `places` after which the next row's value is greater, and less."""
    cdef const double* before
    cdef const double* after
    cdef intp i, j
    for i in range(n):
        before, after = data + row[places[i]] * width, data + row[places[i] + 1] * width
        for j in range(width):
            rises[j] += 1.0 if after[j] > before[j] else 0.0
            falls[j] += 1.0 if after[j] < before[j] else 0.0


def projections(Cells cells, extremes, rows):
    """Return a fixed linear combination of each row's values, each scaled by its range.

    Sorting `rows` by it gives an order that does not depend on the units. `extremes` comes from
    `column_extremes`.
    """
    result = new_doubles(len(rows))
    cdef const double* low = doubles_of(extremes)
    cdef const double* high = low + cells.n_columns
    cdef const int32_t* row = ints_of(rows)
    cdef double* out = <double*>doubles_of(result)
    cdef intp i, j, n = len(rows)
    cdef double x, total
    factors = new_doubles(cells.n_columns)
    cdef double* factor = <double*>doubles_of(factors)
    for j in range(cells.n_columns):
        if high[j] / 2 - low[j] / 2 > 1e-300:  # halves cannot overflow
            factor[j] = sqrt(j + 1.1) / (high[j] / 2 - low[j] / 2)
    for i in range(n):
        total = 0
        for j in range(cells.n_columns):
            x = cells.data[row[i] * cells.n_columns + j]
            total += factor[j] * (x / 2 - low[j] / 2) if x == x else -sqrt(j + 1.2)
        out[i] = total
    return result


cdef struct ProbeTable:  # a hash table of the probes' values, each of which has a slot from 1 up
    uint8_t table[TABLE_SIZE]
    uint64_t bits[SLOTS]


cdef inline uint8_t* entry_of(ProbeTable* column, uint64_t bits) noexcept nogil:
    """Return the entry that holds a value's slot, or the 0 where it would go."""
    cdef intp at = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - TABLE_BITS)
    # One test for both a hit and an empty entry, since which it is cannot be predicted.
    while (column.bits[column.table[at]] ^ bits) & -<uint64_t>(column.table[at] != 0):
        at = (at + 1) % TABLE_SIZE
    return column.table + at


@cython.final
cdef class Probes(Workspace):
    """Compares each of up to `MOST_PROBES` rows, the `probes`, with all of `rows`."""

    cdef const double* x
    cdef const int32_t* row
    cdef const int32_t* probe
    cdef intp n_rows, n_probes, width
    cdef ProbeTable* columns
    cdef uint8_t* slots  # by cell of `rows`; 0 for a value that no probe has
    cdef const double* counts  # by column and slot
    cdef int32_t* points  # by column, slot and probe, what agreeing adds to closeness

    def __init__(self, Cells cells, rows, probes):
        cdef intp j, k
        cdef uint8_t* entry
        cdef Sweep sweep
        self.keep((cells, rows, probes))
        self.x = cells.data
        self.row = ints_of(rows)
        self.probe = ints_of(probes)
        self.n_rows = len(rows)
        self.n_probes = min(len(probes), PROBES)
        self.width = cells.n_columns
        self.slots = <uint8_t*>self.take(self.n_rows * self.width)
        self.columns = <ProbeTable*>self.take(self.width * sizeof(ProbeTable))
        memset(self.columns, 0, self.width * sizeof(ProbeTable))
        for j in range(self.width):
            for k in range(self.n_probes):
                entry = self._entry(k, j)
                entry[0] = entry[0] or k + 1
                self.columns[j].bits[entry[0]] = bits_of(cells.at(self.probe[k], j))
        with nogil:
            plan(&sweep, self, self.n_rows, 8.0 * self.n_rows * self.width, self.width * SLOTS, 0)
            run(&sweep, look_up, <void*>self)
        self.counts = sweep.sums

    cdef inline uint8_t* _entry(self, intp k, intp j) noexcept nogil:
        return entry_of(self.columns + j, bits_of(self.x[self.probe[k] * self.width + j]))

    def frequencies(self):
        """Count the rows that have each probe's value, as (n_probes, n_columns)."""
        result = np.empty((self.n_probes, self.width))
        cdef double* out = <double*>doubles_of(result)
        cdef intp j, k
        for k in range(self.n_probes):
            for j in range(self.width):
                out[k * self.width + j] = self.counts[j * SLOTS + self._entry(k, j)[0]]
        return result

    def closest(self, worth):
        """Return the other row that is closest to each probe, or -1 if none agrees on anything.

        Closeness is the sum of `worth`, (n_probes, n_columns), over the columns that agree.
        """
        cdef Sweep sweep
        cdef intp j, k, place
        cdef const double* value = doubles_of(worth)
        cdef double total, scale = MOST_POINTS
        for k in range(self.n_probes):
            total = 0
            for j in range(self.width):
                total += value[k * self.width + j]
            scale = min(scale, MOST_POINTS / (total + 1))
        self.points = <int32_t*>self.zeros(self.width * SLOTS * PROBES // 2)
        for k in range(self.n_probes):
            for j in range(self.width):
                place = (j * SLOTS + self._entry(k, j)[0]) * PROBES + k
                # The column breaks ties, which would otherwise go by the order of the rows.
                self.points[place] = <int32_t>(value[k * self.width + j] * scale) + j * j % 61
        with nogil:
            plan(&sweep, self, self.n_rows, 4.0 * self.n_rows * self.width, PROBES, 0, PROBES)
            run(&sweep, find_closest, <void*>self)
        result = new_ints(self.n_probes)
        cdef int32_t* closest = <int32_t*>ints_of(result)
        for k in range(self.n_probes):
            closest[k] = <int64_t>sweep.sums[k] & 0xFFFFFFFFLL if sweep.sums[k] < 0 else -1
        return result

    def agreement(self, worth):
        """Return 1 where a probe agrees with its `closest` row, and else 0, in `worth`'s shape."""
        closest = self.closest(worth)
        result = np.zeros((self.n_probes, self.width))
        cdef const int32_t* other = ints_of(closest)
        cdef double* out = <double*>doubles_of(result)
        cdef intp j, k
        for k in range(self.n_probes):
            for j in range(self.width if other[k] >= 0 else 0):
                out[k * self.width + j] = (bits_of(self.x[self.probe[k] * self.width + j])
                                           == bits_of(self.x[other[k] * self.width + j]))
        return result


def propose_key(agreement, information, intp n_rows):
    """Return the columns on which most probes agree with their closest rows, beyond chance.

    Both arrays are (n_probes, n_columns). `information` is in nats: an unrelated row agrees with
    chance exp(-information). Columns are ranked by their information for each match that they lose.
    The key is the shortest prefix that comes within one of the most matches beyond chance. Returns
    None if fewer than `MATCHED_SHARE` of the probes have such a match.
    """
    cdef const double* agrees = doubles_of(agreement)
    cdef const double* nats = doubles_of(information)
    cdef intp n_probes = len(agreement)
    cdef intp width = agreement.shape[1]
    cdef intp i, j, k
    cdef double total, n_agreeing, most = 0
    costs = new_doubles(width)
    for j in range(width):
        total = n_agreeing = 0
        for k in range(n_probes):
            total += nats[k * width + j]
            n_agreeing += agrees[k * width + j]
        (<double*>doubles_of(costs))[j] = -total / log((n_probes + 1) / (n_agreeing + 0.5))
    ranked = costs.argsort(kind="stable").astype(np.int32)
    counts = new_doubles(width)
    cdef const int32_t* column = ints_of(ranked)
    cdef double* n_real = <double*>doubles_of(counts)
    for k in range(n_probes):
        total = 0
        for i in range(width):
            if not agrees[k * width + column[i]]:
                break
            total += nats[k * width + column[i]]
            n_real[i] += 1 / (1 + n_rows * exp(-total))  # unrelated rows match too
            most = max(most, n_real[i])
    if most < method.MATCHED_SHARE * n_probes:
        return None
    i = 0
    while n_real[i] <= most - 1:
        i += 1
    return np.sort(ranked[: i + 1])


cdef void look_up(void* own, intp first, intp end, double* counts, double* scratch) noexcept nogil:
    """Find the slot of each cell in some rows, and count the rows by column and slot."""
    cdef intp i, j, slot, width = (<Probes>own).width
    cdef ProbeTable* columns = (<Probes>own).columns
    cdef uint8_t* slots = (<Probes>own).slots
    cdef const double* x
    for i in range(first, end):
        x = (<Probes>own).x + (<Probes>own).row[i] * width
        for j in range(width):
            slot = entry_of(columns + j, bits_of(x[j]))[0]
            slots[i * width + j] = slot
            counts[j * SLOTS + slot] += 1


cdef void find_closest(void* own, intp first, intp end, double* best,
                       double* scratch) noexcept nogil:
    """Find the closest of some rows to each probe.

    `best` gets row - 2^32 * closeness, so that the minimum over blocks is the closest row.
    """
    cdef intp i, k, row, width = (<Probes>own).width
    cdef int32_t[PROBES] score
    cdef int32_t[PROBES] record
    cdef int32_t improves
    memset(record, 0, sizeof(record))
    for i in range(first, end):
        add_points((<Probes>own).points, (<Probes>own).slots + i * width, width, score)
        row = (<Probes>own).row[i]
        improves = 0
        for k in range(PROBES):
            improves |= score[k] > record[k]
        for k in range((<Probes>own).n_probes if improves else 0):
            if score[k] > record[k] and row != (<Probes>own).probe[k]:
                record[k] = score[k]
                best[k] = row - 4294967296.0 * score[k]


cdef inline void add_points(const int32_t* points, const uint8_t* slots, intp width,
                            int32_t* score) noexcept nogil:
    """Write one row's closeness to each probe to `score`.

    Compilers do not vectorise the plain loop, so two probes share each 64-bit addition. The points
    are small enough that neither half overflows.
    """
    cdef uint64_t[WORDS] total
    cdef uint64_t word
    cdef intp j, k
    memcpy(total, points + slots[0] * PROBES, sizeof(total))
    for j in range(1, width):
        for k in range(WORDS):
            memcpy(&word, points + (j * SLOTS + slots[j]) * PROBES + 2 * k, 8)
            total[k] += word
    memcpy(score, total, sizeof(total))

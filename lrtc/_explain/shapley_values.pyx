"""Computes exact Shapley values of a model's scores, for rows against background rows.

The Python files of `_explain` write the model as `Summands`, each a function of one feature within
one box, and lay them out in a `Plan`. Read those first: they define box, path, part and run.

Four classes follow. `Basis` evaluates a row's basis functions, `Walk` takes rows through the boxes,
`Background` sums the background rows, and `Game` explains each row against those sums.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove

from lrtc._model.scorer cimport Codes, Scorer, branch_of, scorer_of
from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, ints_of, longs_of, plan as plan_sweep,
    run as run_sweep,
)
from lrtc._native.team cimport note_work
from lrtc._simd.table cimport intp, prefetch

import numpy as np

from lrtc._model.tree import MISSING


# The values of the basis functions of `Summands` in a row.


cdef struct Slope:
    double low, high, fill, origin


# A feature that has summands, and its basis functions; -1 for those that it lacks.
cdef struct FeatureBasis:
    int32_t feature, first_slope, end_slope, missing, first_level


cdef struct Value:
    double value
    intp basis


@cython.final
cdef class Basis(Workspace):
    """Evaluates the basis functions of `Summands` in a row."""

    cdef intp size, n_columns, first_unknown, most_values
    cdef const Slope* slopes
    cdef const FeatureBasis* columns
    cdef Codes codes

    def __init__(self, summands, intp n_features):
        terms = summands.terms
        read = np.unique(summands.feature)
        self.first_unknown = len(terms)
        self.size = self.first_unknown + n_features
        indicators = np.full((2, n_features), -1)
        for row, level in zip(indicators, (MISSING, 0)):
            found = np.flatnonzero(terms.level == level)
            row[terms.feature[found]] = found
        sloped = terms.feature[: terms.n_slopes]
        columns = np.column_stack([
            read, sloped.searchsorted(read), sloped.searchsorted(read + 1), *indicators[:, read]
        ]).astype(np.int32)
        slopes = np.column_stack([summands.low, summands.high, terms.fill, summands.origin])
        self.keep((columns, slopes))
        self.columns = <FeatureBasis*>ints_of(columns)
        self.slopes = <Slope*>doubles_of(slopes)
        self.n_columns = len(read)
        self.most_values = len(slopes) + 2 * len(read)
        self.codes = Codes(terms)

    cdef intp read(self, const double* row, Value* values) noexcept nogil:
        """Write the row's slopes, and the indicators that are 1, to `values`. Return their number.
        """
        cdef const FeatureBasis* column
        cdef const Slope* slope
        cdef intp j, i, special, n = 0
        cdef double x, value
        cdef bint is_unknown
        for j in range(self.n_columns):
            column = self.columns + j
            x = row[column.feature]
            if column.first_level >= 0:
                i = column.first_level + <intp>x if x >= 0 else self.first_unknown + column.feature
                values[n] = Value(1, i)
                n += 1
                continue
            special = self.codes.term_of(column.feature, x)
            if special >= 0:
                values[n] = Value(1, special)
                n += 1
            elif x != x and column.missing >= 0:
                values[n] = Value(1, column.missing)
                n += 1
            is_unknown = False
            for i in range(column.first_slope, column.end_slope):
                slope = self.slopes + i
                value = slope.fill if special >= 0 or x != x else x
                if value == value:
                    values[n] = Value(min(max(value, slope.low), slope.high) - slope.origin, i)
                    n += 1
                else:
                    is_unknown = True
            if is_unknown:
                values[n] = Value(1, self.first_unknown + column.feature)
                n += 1
        return n


# Takes a group of rows through the boxes of `Summands`, and finds its pattern in each.
#
# A row's *pattern* in a box marks the features of the box's path on which it lies outside. A
# *group* is rows that every split sends the same way, so they have the same patterns.


cdef enum:
    STOP = -1
    ROWS_AHEAD = 4  # a group's rows lie far apart, so they are fetched early


# A box of `Boxes`, with the split of its node. `path` has `length` features, and `bit` is the place
# in it of the feature that the parent tests. `is_end` says that rows end here.
cdef struct Box:
    double threshold
    const int32_t* level_branch
    const int32_t* path
    int32_t feature, plane, fallback, first_child, n_children, stop
    int32_t bit, length, first_part, n_parts, is_end


# `place` is that of the feature in the box's path, or the path's length if it is not there.
cdef struct SummandPart:
    int32_t feature, output, place


cdef struct Summand:
    int32_t box, part, place


cdef struct Factor:
    double coef, low, high


# A run's summands, added up once for a group. For a value from `low` to `high`, no summand that
# counts is clipped, so the run is linear in the value.
cdef struct RunCache:
    intp group
    double low, high
    double total  # of the background's values; or the weight for the run's own feature


cdef struct Run:
    int32_t first, end, feature, output, memo


# One thread's working memory.
cdef struct Memory:
    intp n_queued
    int32_t* queue  # the boxes that the group has reached
    uint64_t* patterns  # by box
    double** records  # by box; NULL if it is out of reach
    Value* values
    double* plane_values
    double* caches
    double* fixed  # by feature and output: what all rows of the group get
    double* by_split  # by output and split feature
    RunCache* memos  # by run that has one
    double* memo_lines  # and its weight for each split feature
    double* alone  # a pair of patterns' weights for a path's features
    double* joined  # the same if one more feature must come from the row
    double* gains  # by output: what those two are multiplied by


cdef class Walk(Workspace):
    """Holds a `Plan` in compiled form, and finds a row's pattern in each box.

    The cells must be dense, and none may be infinite.
    """

    cdef object plan
    cdef Basis basis
    cdef Scorer planes
    cdef Box* boxes
    cdef const SummandPart* parts
    cdef const Summand* summands
    cdef const Run* runs
    cdef const int32_t* first_run
    cdef const int32_t* split_features
    cdef const Factor* factors
    cdef const double* constant
    cdef const double* shares
    cdef intp n_boxes, n_features, n_outputs, n_splits, n_memos, n_words, n_shares

    def __init__(self, tree, plan, intp n_features):
        planes = tree.planes
        shares = plan.shares()
        self.plan = plan
        self.basis = Basis(plan.summands, n_features)
        self.planes = scorer_of(planes, planes.intercept)
        self.parts = <SummandPart*>ints_of(plan.parts)
        self.runs = <Run*>ints_of(plan.runs)
        self.summands = <Summand*>ints_of(plan.summand_places)
        self.factors = <Factor*>doubles_of(plan.factors)
        self.first_run = self._ints(plan.run_basis.searchsorted(np.arange(self.basis.size + 1)))
        self.split_features = self._ints(plan.boxes.split_features)
        self.constant = doubles_of(plan.summands.constant)
        self.shares = doubles_of(shares)
        self.n_boxes, self.n_outputs = plan.summands.constant.shape
        self.n_features = n_features
        self.n_splits = len(plan.boxes.split_features)
        self.n_memos = np.count_nonzero(plan.runs[:, 4] >= 0)
        self.n_words = plan.n_words
        self.n_shares = len(shares)
        self.keep((tree, shares))
        self._read_boxes(tree, plan.boxes)

    cdef const int32_t* _ints(self, array) except NULL:
        array = np.ascontiguousarray(array, np.int32)
        self.keep(array)
        return ints_of(array)

    cdef int _read_boxes(self, tree, boxes) except -1:
        cdef const int32_t* tests = self._ints(np.column_stack([
            boxes.tested, tree.plane, tree.fallback, tree.first_child, tree.n_children, boxes.stop
        ]))
        cdef const int32_t* sizes = self._ints(np.column_stack([
            boxes.bit, boxes.length, self.plan.first_part[: self.n_boxes],
            np.diff(self.plan.first_part), boxes.equation >= 0, boxes.path_start,
        ]))
        cdef const int32_t* level_start = ints_of(tree.level_start)
        cdef const int32_t* level_branch = ints_of(tree.level_branch)
        cdef const int32_t* paths = ints_of(boxes.path)
        cdef const double* threshold = doubles_of(tree.threshold)
        cdef intp i, n_nodes = tree.n_nodes
        cdef Box* box
        self.boxes = <Box*>self.take(self.n_boxes * sizeof(Box))
        for i in range(self.n_boxes):
            box = self.boxes + i
            box[0] = Box(0, NULL, paths + sizes[5], -1, -1, 0, 0, 0, -1, sizes[0], sizes[1],
                         sizes[2], sizes[3], sizes[4])
            sizes += 6
            if i < n_nodes:
                box.feature = tests[0]
                box.plane = tests[1]
                box.fallback = tests[2]
                box.first_child = tests[3]
                box.n_children = tests[4]
                box.stop = tests[5]
                box.threshold = threshold[i]
                tests += 6
                box.level_branch = level_branch + level_start[i] if level_start[i] >= 0 else NULL
        return 0

    cdef intp _lay_out(self, Memory* mem, double* buffer, intp cache_size) noexcept nogil:
        """Point the arrays of `mem` into `buffer`, and return the number of doubles that they take.

        A NULL buffer only measures. A real one must be all zeros before its first use.
        """
        cdef intp used = 0, width = self.n_splits + 1
        mem.queue = <int32_t*>reserve(buffer, &used, self.n_boxes)
        mem.patterns = <uint64_t*>reserve(buffer, &used, self.n_boxes * self.n_words)
        mem.records = <double**>reserve(buffer, &used, self.n_boxes)
        mem.values = <Value*>reserve(buffer, &used, 2 * self.basis.most_values)
        mem.plane_values = reserve(buffer, &used, self.planes.scratch_size())
        mem.caches = reserve(buffer, &used, cache_size)
        mem.fixed = reserve(buffer, &used, self.n_features * self.n_outputs)
        mem.by_split = reserve(buffer, &used, 2 * self.n_outputs * width)
        mem.memos = <RunCache*>reserve(buffer, &used, 4 * self.n_memos)
        mem.memo_lines = reserve(buffer, &used, self.n_memos * self.n_splits)
        mem.alone = reserve(buffer, &used, self.n_shares)
        mem.joined = reserve(buffer, &used, self.n_shares)
        mem.gains = reserve(buffer, &used, 2 * self.n_outputs)
        return used

    cdef void _open_memo(self, Memory* mem, const Run* run, intp group) noexcept nogil:
        """Start a run's memo for a new group, with the range in which nothing is clipped."""
        cdef RunCache memo = RunCache(group, -INFINITY, INFINITY, 0)
        cdef intp i
        for i in range(run.first, run.end):
            if self._counts(mem, self.summands + i):
                memo.low = max(memo.low, self.factors[i].low)
                memo.high = min(memo.high, self.factors[i].high)
        mem.memos[run.memo] = memo

    cdef inline void _queue_children(self, Memory* mem, Cells cells, int32_t row,
                                     intp at) noexcept nogil:
        """Queue every child of the box `at`, with the row's pattern in it."""
        cdef const Box* box = self.boxes + at
        cdef double x
        cdef intp i, branch
        if box.is_end:
            return
        if box.plane >= 0:
            self.planes.score(cells, &row, &box.plane, 1, mem.plane_values, &x)
        else:
            x = cells.data[row * cells.n_columns + box.feature]
        branch = branch_of(x, box.threshold, box.level_branch, box.fallback)
        for i in range(box.n_children):
            self._queue(mem, at, box.first_child + i, branch != i)
        if box.stop >= 0:
            self._queue(mem, at, box.stop, branch != STOP)

    cdef inline void _queue(self, Memory* mem, intp parent, intp child,
                            uint64_t fails) noexcept nogil:
        """Queue a child, whose pattern is its parent's plus the tested feature if the row `fails`.
        """
        cdef intp i, n = self.n_words, bit = self.boxes[child].bit
        for i in range(n):
            mem.patterns[child * n + i] = (
                mem.patterns[parent * n + i] | (fails & (i == bit >> 6)) << (bit & 63)
            )
        mem.queue[mem.n_queued] = child
        mem.n_queued += 1

    cdef inline bint _counts(self, Memory* mem, const Summand* summand) noexcept nogil:
        """Return whether a summand's box is in reach, and the row's value of its feature is inside.
        """
        return mem.records[summand.box] and not marks(
            mem.patterns + summand.box * self.n_words, summand.place
        )


cdef inline double* reserve(double* buffer, intp* used, intp n) noexcept nogil:
    """Return the next n doubles of the buffer, padded to whole cache lines, and advance `used`."""
    cdef double* start = buffer + used[0] if buffer else NULL
    used[0] += n + 8 - n % 8
    return start


cdef inline double amount_of(const Factor* factor, double value) noexcept nogil:
    return factor.coef * min(max(value, factor.low), factor.high)


cdef inline intp end_of_group(const int32_t* group, intp first, intp stop) noexcept nogil:
    cdef intp end = first + 1
    while end < stop and group[end] == group[first]:
        end += 1
    return end


cdef inline void fetch(const double* table, intp width, intp row) noexcept nogil:
    cdef intp j
    for j in range(0, min(width, 64) + 7, 8):
        prefetch(table + row * width + j)


cdef inline intp marks(const uint64_t* pattern, intp place) noexcept nogil:
    """Return a pattern's bit at `place`. The place just past the path is valid, and always 0."""
    return pattern[place >> 6] >> (place & 63) & 1


cdef inline bint overlap(const uint64_t* one, const uint64_t* other, intp n_words) noexcept nogil:
    cdef intp i
    for i in range(n_words):
        if one[i] & other[i]:
            return True
    return False


cdef inline bint holds(const double* record, const uint64_t* pattern, intp n_words) noexcept nogil:
    """Return whether a record is that of the pattern."""
    cdef intp i
    for i in range(n_words):
        if (<const uint64_t*>(record + 1))[i] != pattern[i]:
            return False
    return True


cdef inline intp place_of(const uint64_t* pattern, intp n_words, intp length,
                          intp bits) noexcept nogil:
    """Return a pattern's slot in a table of 2^bits records.

    That is the pattern itself if there is room for all patterns, and else its Fibonacci hash.
    """
    cdef uint64_t mixed = 0
    cdef intp i
    if length == bits:
        return pattern[0]
    for i in range(n_words):
        mixed = (mixed + pattern[i]) * 0x9E3779B97F4A7C15ULL
    return mixed >> 1 >> (63 - bits)


# Sums background rows by box and pattern, which is all that Shapley values need of them.


# A box's background, as a hash table of 2^bits records of `width` doubles. A record holds the share
# of the rows that have a pattern, that pattern, and the weighted sum of each part over those rows.
cdef struct PatternSums:
    double* records
    intp bits, width, n_records


cdef class Background(Walk):
    """Sums the background rows by box and pattern."""

    cdef PatternSums* tables
    cdef readonly intp background_size  # in doubles

    def __init__(self, tree, plan, intp n_features):
        Walk.__init__(self, tree, plan, n_features)
        cdef intp i, width
        self.tables = <PatternSums*>self.take(self.n_boxes * sizeof(PatternSums))
        for i in range(self.n_boxes):
            width = 1 + self.n_words + self.boxes[i].n_parts
            self.tables[i] = PatternSums(self.zeros(width), 0, width, 0)

    def add_background(self, Cells cells, rows, groups, double weight):
        """Add the rows of `cells` to the background, each with the given weight.

        `rows` lists them group by group, and `groups[i]` is the group of `rows[i]`.
        """
        cdef const int32_t* order = ints_of(rows)
        cdef const int32_t* group = ints_of(groups)
        cdef Workspace space = Workspace()
        cdef Memory mem
        cdef intp first = 0, end, i, n_runs, n = cells.n_rows
        cdef int32_t* runs = space.ints(self.n_memos)
        self.planes.prepare_for(cells)
        self._lay_out(&mem, space.zeros(self._lay_out(&mem, NULL, 0)), 0)
        with nogil:
            while first < n:
                end = end_of_group(group, first, n)
                n_runs = 0
                self._count_group(&mem, cells, order[first], weight * (end - first))
                for i in range(first, end):
                    fetch(cells.data, self.n_features, order[min(i + ROWS_AHEAD, n - 1)])
                    n_runs += self._sum_row(&mem, cells.data + order[i] * cells.n_columns,
                                            end if end - first > 1 else 0, weight, runs + n_runs)
                for i in range(n_runs):
                    self._sum_memo(&mem, self.runs + runs[i], weight)
                note_work(50.0 * self.n_boxes + 10.0 * (end - first) * self.n_features)
                first = end

    cdef int _count_group(self, Memory* mem, Cells cells, int32_t row,
                          double weight) except -1 nogil:
        """Add a group's weight to its record in every box, and point `mem.records` at their sums.
        """
        cdef PatternSums* table
        cdef const uint64_t* pattern
        cdef double* record
        cdef intp i, at, length
        mem.queue[0], mem.n_queued = 0, 1
        for i in range(self.n_boxes):
            at = mem.queue[i]
            table = self.tables + at
            length = self.boxes[at].length
            pattern = mem.patterns + at * self.n_words
            if table.bits < length and 4 * (table.n_records + 1) > 3 * (<intp>1 << table.bits):
                self._enlarge(table, length)
            record = find(table, pattern, self.n_words, length)
            if not record[0]:
                memcpy(record + 1, pattern, self.n_words * sizeof(uint64_t))
                table.n_records += 1
            record[0] += weight
            mem.records[at] = record + 1 + self.n_words
            self._queue_children(mem, cells, row, at)
        return 0

    cdef int _enlarge(self, PatternSums* table, intp length) except -1 nogil:
        """Move a table's records to one with four times the slots, or with one for each pattern."""
        cdef PatternSums old = table[0]
        cdef const double* record
        cdef intp i
        table.bits = min(old.bits + 2, length)
        table.records = self.zeros(old.width << table.bits)
        self.background_size += old.width << table.bits
        for i in range(<intp>1 << old.bits):
            record = old.records + i * old.width
            if record[0]:
                memcpy(find(table, <const uint64_t*>(record + 1), self.n_words, length), record,
                       old.width * sizeof(double))
        return 0

    cdef intp _sum_row(self, Memory* mem, const double* row, intp group, double weight,
                       int32_t* opened) noexcept nogil:
        """Add a background row's summands to its records, or to the memos of its group.

        `group` is 0 for a row that is alone. Lists the runs whose memos it opens, and returns their
        number.
        """
        cdef intp v, r, i, n_opened = 0
        cdef const Run* run
        cdef RunCache* memo
        cdef Value value
        for v in range(self.basis.read(row, mem.values)):
            value = mem.values[v]
            for r in range(self.first_run[value.basis], self.first_run[value.basis + 1]):
                run = self.runs + r
                if group and run.memo >= 0:
                    memo = mem.memos + run.memo
                    if memo.group != group:
                        self._open_memo(mem, run, group)
                        opened[n_opened] = r
                        n_opened += 1
                    if memo.low <= value.value <= memo.high:
                        memo.total += value.value
                        continue
                for i in range(run.first, run.end):
                    mem.records[self.summands[i].box][self.summands[i].part] += (
                        weight * amount_of(self.factors + i, value.value)
                    )
        return n_opened

    cdef void _sum_memo(self, Memory* mem, const Run* run, double weight) noexcept nogil:
        """Add the values that a run's memo has collected to the group's records."""
        cdef double total = weight * mem.memos[run.memo].total
        cdef intp i
        for i in range(run.first, run.end):
            mem.records[self.summands[i].box][self.summands[i].part] += (
                total * self.factors[i].coef
            )

    def close_background(self):
        """Move each table's records to its front. No row may be added after this."""
        cdef const PatternSums* table
        cdef double* front
        cdef intp at, i
        for at in range(self.n_boxes):
            table = self.tables + at
            front = self.tables[at].records
            for i in range(<intp>1 << table.bits):
                if table.records[i * table.width]:
                    memmove(front, table.records + i * table.width, table.width * sizeof(double))
                    front += table.width


cdef inline double* find(const PatternSums* table, const uint64_t* pattern, intp n_words,
                         intp length) noexcept nogil:
    """Return the pattern's record, or the empty record in which it belongs."""
    cdef intp place = place_of(pattern, n_words, length, table.bits)
    cdef double* record = table.records + place * table.width
    while record[0] and not holds(record, pattern, n_words):
        place = (place + 1) & ((<intp>1 << table.bits) - 1)
        record = table.records + place * table.width
    return record


# Exact Shapley values of `Summands`, for rows against a background.
#
# A *mix* takes some features from the row, and the others from a background row. It is inside a box
# if it takes from each the features that the other fails. The Shapley values of being inside depend
# only on the two patterns, so a row's weights are computed once for each pattern that occurs.


# The state of a record of weights.
cdef enum:
    EMPTY = 0
    OUT_OF_REACH = 1  # no mix with a background row is in the box
    IN_REACH = 2


# Where a thread caches a box's records of weights: 2^bits records of `width` doubles from `start`.
# A record is a state, a pattern, and what `Game._weigh` writes. A new one may replace an old one.
cdef struct WeightCache:
    int64_t start, bits, width


cdef struct ShapleyJob:
    void* game
    void* cells
    const int32_t* order
    const int32_t* group
    const WeightCache* caches
    intp cache_size
    double* out


@cython.final
cdef class Game(Background):
    """Computes Shapley values. Call `add_background`, then `close_background`, then `add_values`.
    """

    def add_values(self, Cells cells, order, group, out):
        """Add the Shapley values of `cells` to `out`, with shape (n_rows, n_features, n_outputs).

        `order` lists the rows group by group, and `group[i]` is the group of `order[i]`.
        """
        cdef intp n_groups = group[len(group) - 1] + 1
        cdef Workspace space = Workspace()
        table = self.plan.weight_caches(n_groups)
        cdef ShapleyJob job = ShapleyJob(<void*>self, <void*>cells, ints_of(order), ints_of(group),
                                         <const WeightCache*>longs_of(table),
                                         table[self.n_boxes, 0], <double*>doubles_of(out))
        cdef double work = 10.0 * cells.n_rows * self.n_features * self.n_outputs
        cdef Sweep sweep
        cdef Memory mem
        work += 50.0 * n_groups * (self.n_boxes + len(self.plan.factors))
        self.planes.prepare_for(cells)
        plan_sweep(&sweep, space, cells.n_rows, work, 0,
                   self._lay_out(&mem, NULL, job.cache_size))
        with nogil:
            fill(sweep.scratch, sweep.n_scratch * sweep.n_seats, 0)
            run_sweep(&sweep, explain_block, &job)

    cdef void _explain(self, const ShapleyJob* job, intp first, intp stop,
                       double* buffer) noexcept nogil:
        """Explain the rows of `job.order` from `first` up to `stop`, a group at a time."""
        cdef intp i, end, ahead, size = self.n_features * self.n_outputs
        cdef const double* data = (<Cells>job.cells).data
        cdef Memory mem
        self._lay_out(&mem, buffer, job.cache_size)
        while first < stop:
            end = end_of_group(job.group, first, stop)
            self._start_group(&mem, job, job.order[first])
            for i in range(first, end):
                ahead = job.order[min(i + ROWS_AHEAD, stop - 1)]
                fetch(data, self.n_features, ahead)
                fetch(job.out, size, ahead)
                self._explain_row(&mem, data + job.order[i] * self.n_features,
                                  end if end - first > 1 else 0, job.out + job.order[i] * size)
            for i in range(mem.n_queued):
                mem.records[mem.queue[i]] = NULL
            first = end

    cdef void _start_group(self, Memory* mem, const ShapleyJob* job, int32_t row) noexcept nogil:
        """Find each box's weights for a group, and add up what is the same for all its rows."""
        cdef intp at, place, i = 0
        cdef const WeightCache* cache
        cdef const uint64_t* pattern
        cdef double* record
        fill(mem.fixed, self.n_features * self.n_outputs, 0)
        fill(mem.by_split, self.n_outputs * (self.n_splits + 1), 0)
        mem.queue[0], mem.n_queued = 0, 1
        while i < mem.n_queued:
            at = mem.queue[i]
            i += 1
            cache = job.caches + at
            pattern = mem.patterns + at * self.n_words
            place = place_of(pattern, self.n_words, self.boxes[at].length, cache.bits)
            record = mem.caches + cache.start + place * cache.width
            if record[0] == EMPTY or not holds(record, pattern, self.n_words):
                fill(record + 1 + self.n_words, cache.width - 1 - self.n_words, 0)
                memcpy(record + 1, pattern, self.n_words * sizeof(uint64_t))
                record[0] = self._weigh(mem, at, pattern, record + 1 + self.n_words)
            if record[0] == IN_REACH:
                self._add_fixed(mem, at, record + 1 + self.n_words)
                self._queue_children(mem, <Cells>job.cells, row, at)

    cdef inline void _add_fixed(self, Memory* mem, intp at, double* record) noexcept nogil:
        """Add the background's side of a record to the group's sums, and note where its lines
        start.
        """
        cdef const Box* box = self.boxes + at
        cdef const SummandPart* parts = self.parts + box.first_part
        cdef intp i, k
        if not (box.is_end or box.n_parts):
            return
        for k in range(self.n_outputs):
            for i in range(box.length):
                mem.by_split[k * (self.n_splits + 1) + box.path[i]] += record[i]
            record += box.length
        for i in range(box.n_parts):
            mem.fixed[parts[i].feature * self.n_outputs + parts[i].output] += record[i]
        mem.records[at] = record + box.n_parts

    cdef int _weigh(self, Memory* mem, intp at, const uint64_t* pattern,
                    double* record) noexcept nogil:
        """Fill a box's record of weights for a pattern, and return the record's state.

        The record has three arrays. The first two hold what the background's side adds to the
        path's features, (n_outputs, length), and to each part's own feature, (n_parts,). The third
        has the *lines*, (length + 1, length + 1), which weigh the row's own parts. There is a line
        for a part on each feature of the path, and one for a part on any other. A line has a weight
        for each feature of the path, and then one for the part's own.
        """
        cdef const Box* box = self.boxes + at
        cdef const PatternSums* table = self.tables + at
        cdef const double* rows
        cdef double* lines = record + self.n_outputs * box.length + box.n_parts
        cdef int state = OUT_OF_REACH
        cdef intp i
        for i in range(table.n_records):
            rows = table.records + i * table.width
            if overlap(pattern, <const uint64_t*>(rows + 1), self.n_words):
                continue
            state = IN_REACH
            if not (box.is_end or box.n_parts):
                break
            self._pair_values(mem, box.length, pattern, <const uint64_t*>(rows + 1))
            self._weigh_background(mem, at, pattern, rows, record)
            if box.n_parts:
                weigh_own(mem, box.length, pattern, rows, lines)
        return state

    cdef inline void _pair_values(self, Memory* mem, intp length, const uint64_t* own,
                                  const uint64_t* other) noexcept nogil:
        """Write the Shapley values of being inside a box, for a row's and a background pattern.

        Let a features have to come from the row, and b from the background. In `mem.alone`, each of
        the first gets (a - 1)! b! / (a + b)!, and each of the second gets -a! (b - 1)! / (a + b)!.
        `mem.joined` is the same if one more feature must come from the row, whose value comes last.
        """
        cdef intp i, n = self.n_shares, n_in = 0, n_out = 0
        cdef double gain, loss, joined_gain, joined_loss
        for i in range(length):
            n_in = n_in + marks(other, i)
            n_out = n_out + marks(own, i)
        gain = self.shares[n_in * n + n_out]
        loss = self.shares[n_out * n + n_in]
        joined_gain = self.shares[(n_in + 1) * n + n_out]
        joined_loss = self.shares[n_out * n + n_in + 1]
        for i in range(length):
            mem.alone[i] = marks(other, i) * gain - marks(own, i) * loss
            mem.joined[i] = marks(other, i) * joined_gain - marks(own, i) * joined_loss
        mem.alone[length] = 0
        mem.joined[length] = joined_gain

    cdef inline void _weigh_background(self, Memory* mem, intp at, const uint64_t* pattern,
                                       const double* rows, double* record) noexcept nogil:
        """Add to a record what the box's constant and the parts of one background record give.

        Inside the box, a part has the background's value if the row fails on its feature, and the
        row's value if the background fails. If neither fails, it has the background's until its
        feature is taken from the row.
        """
        cdef const Box* box = self.boxes + at
        cdef const SummandPart* parts = self.parts + box.first_part
        cdef const double* sums = rows + 1 + self.n_words
        cdef intp i, k, length = box.length, n_out = self.n_outputs
        for k in range(n_out):
            mem.gains[2 * k] = rows[0] * self.constant[at * n_out + k]
            mem.gains[2 * k + 1] = 0
        for i in range(box.n_parts):
            if not marks(<const uint64_t*>(rows + 1), parts[i].place):
                mem.gains[2 * parts[i].output] += sums[i]
                if not marks(pattern, parts[i].place):
                    mem.gains[2 * parts[i].output + 1] -= sums[i]
                    record[n_out * length + i] -= mem.joined[length] * sums[i]
        for k in range(n_out):
            add_times(record + k * length, mem.alone, length, mem.gains[2 * k])
            add_times(record + k * length, mem.joined, length, mem.gains[2 * k + 1])

    cdef inline void _explain_row(self, Memory* mem, const double* row, intp group,
                                  double* out) noexcept nogil:
        """Add one row's Shapley values to out[feature, output].

        `group` tells this row's group from all others, and is 0 for a row that is alone.
        """
        cdef intp i, r, k, width = self.n_splits + 1, n_out = self.n_outputs
        cdef double* by_split = mem.by_split + n_out * width
        cdef double* line
        cdef const Run* run
        cdef Value value
        memcpy(by_split, mem.by_split, n_out * width * sizeof(double))
        for i in range(self.basis.read(row, mem.values)):
            value = mem.values[i]
            for r in range(self.first_run[value.basis], self.first_run[value.basis + 1]):
                run = self.runs + r
                line = by_split + run.output * width
                k = run.feature * n_out + run.output
                if group and run.memo >= 0:
                    out[k] += self._add_by_memo(mem, run, value.value, line, group)
                else:
                    out[k] += self._add_run(mem, run, value.value, line, True)
        add_times(out, mem.fixed, self.n_features * n_out, 1)
        for i in range(width - 1):
            for k in range(n_out):
                out[self.split_features[i] * n_out + k] += by_split[k * width + i]

    cdef inline double _add_by_memo(self, Memory* mem, const Run* run, double value,
                                    double* by_split, intp group) noexcept nogil:
        """Do `_add_run` by scaling the group's memo, unless the value is clipped."""
        cdef RunCache* memo = mem.memos + run.memo
        cdef double* line = mem.memo_lines + run.memo * self.n_splits
        if memo.group != group:
            self._open_memo(mem, run, group)
            fill(line, self.n_splits, 0)
            memo.total = self._add_run(mem, run, 1, line, False)
        if not memo.low <= value <= memo.high:
            return self._add_run(mem, run, value, by_split, True)
        add_times(by_split, line, self.n_splits, value)
        return value * memo.total

    cdef inline double _add_run(self, Memory* mem, const Run* run, double value, double* by_split,
                                bint clips) noexcept nogil:
        """Add what a run gives the split features to `by_split`, and return what its own feature
        gets.

        Without `clips`, it ignores `value` and gives the amounts for an unclipped value of 1.
        """
        cdef const Box* box
        cdef const double* line
        cdef double amount, own = 0
        cdef intp i, j
        for i in range(run.first, run.end):
            if self._counts(mem, self.summands + i):
                box = self.boxes + self.summands[i].box
                line = mem.records[self.summands[i].box]
                line += self.summands[i].place * (box.length + 1)
                amount = amount_of(self.factors + i, value) if clips else self.factors[i].coef
                for j in range(box.length):
                    by_split[box.path[j]] += amount * line[j]
                own += amount * line[box.length]
        return own


cdef void explain_block(void* context, intp first, intp end, double* sums,
                        double* scratch) noexcept nogil:
    (<Game>(<ShapleyJob*>context).game)._explain(<ShapleyJob*>context, first, end, scratch)


cdef inline void weigh_own(const Memory* mem, intp length, const uint64_t* pattern,
                           const double* rows, double* lines) noexcept nogil:
    """Add one background record's weights to the lines for the row's own parts.

    A feature that the row fails is skipped, since no mix inside the box takes it from the row.
    """
    cdef intp place
    for place in range(length + 1):
        if not marks(pattern, place):
            add_times(lines + place * (length + 1),
                      mem.alone if marks(<const uint64_t*>(rows + 1), place) else mem.joined,
                      length + 1, rows[0])


cdef inline void add_times(double* total, const double* x, intp n, double factor) noexcept nogil:
    cdef intp i
    for i in range(n):
        total[i] += factor * x[i]

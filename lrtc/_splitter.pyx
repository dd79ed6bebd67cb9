"""The presorted split search: the best threshold or set of levels of each feature."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from lrtc._native.cells cimport ints_of, new_ints
from lrtc._native.workspace cimport Workspace, fill
from lrtc._search.sorted cimport SortedColumns
from lrtc._search.split cimport Split
from lrtc._search.statistics cimport Statistic
from lrtc._simd.table cimport ONE_OUTPUT, Kernels, Scan, beats, best_kernels, intp

from lrtc._config import method, tuning


cdef const Kernels* simd = best_kernels()

cdef intp MAX_LEVELS_FOR_ALL_SUBSETS = method.MAX_LEVELS_FOR_ALL_SUBSETS
cdef intp MAX_LEVELS_FOR_SLOPES = method.MAX_LEVELS_FOR_SLOPES
cdef intp MAX_COUNTED_CUTS = method.MAX_COUNTED_CUTS, POWER_ITERATIONS = tuning.POWER_ITERATIONS


cdef struct Cut:
    double score
    intp column
    intp index  # in the sorted column, of the first row on the right
    double count  # to its left
    bint missing_left
    intp n_levels


cdef struct Level:
    double key
    intp code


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


def best_splits(SortedColumns columns, Statistic statistic, double min_leaf, intp n_best=1):
    """The best split of each of the `n_best` best features, best first.

    A side needs a count of `min_leaf`. Missing numbers are tried on both sides; where the node
    has none they follow the heavier side, as do levels that it lacks.
    """
    return Search(columns, statistic, min_leaf, n_best).run()


@cython.final
cdef class Search(Workspace):
    cdef SortedColumns columns
    cdef Statistic statistic
    cdef double min_leaf
    cdef intp n_best, n_cuts, stride, max_levels
    cdef Cut* best
    cdef double* left
    cdef double* level_sums
    cdef double* vectors
    cdef Level* levels
    cdef int32_t* goes_left  # by code: a row for each of `best`, then one for the current feature

    def __init__(self, SortedColumns columns, Statistic statistic, double min_leaf, intp n_best):
        cdef intp j, n_codes
        self.columns, self.statistic, self.n_best = columns, statistic, n_best
        self.min_leaf, self.stride = min_leaf * (1 - 1e-12), statistic.stride
        for j in range(columns.n_columns):
            n_codes = columns.levels_of[columns.feature[j]]
            if n_codes <= MAX_LEVELS_FOR_SLOPES or not statistic.tally.n_terms:
                self.max_levels = max(self.max_levels, n_codes)
        self.best = <Cut*>self.take(n_best * sizeof(Cut))
        for j in range(n_best):
            # A cut that gains nothing may still open the way to one that does.
            self.best[j] = Cut(statistic.base - 1e-9 * (fabs(statistic.base) + 1e-30),
                               -1, 0, 0, 0, 0)
        self.left = self.doubles(3 * self.stride)
        if self.max_levels:
            self.level_sums = self.doubles(self.max_levels * self.stride)
            self.vectors = self.doubles(min(self.max_levels, columns.n_rows) * self.stride)
            self.levels = <Level*>self.take(self.max_levels * sizeof(Level))
            self.goes_left = self.ints((n_best + 1) * self.max_levels)

    def run(self):
        cdef intp j
        cdef Cut cut
        with nogil:
            for j in range(self.columns.n_columns):
                cut = Cut(self.best[self.n_best - 1].score, j, -1, 0, False, 0)
                if self.columns.levels_of[self.columns.feature[j]] < 0:
                    self._search_numbers(&cut)
                elif self.columns.levels_of[self.columns.feature[j]] <= self.max_levels:
                    self._search_levels(&cut)
                if cut.index >= 0:
                    self._rank(cut)
                self.tick((16.0 + self.stride) * self.columns.n_rows)
            if self.statistic.spacing:
                for j in range(self.n_best):
                    if self.best[j].column >= 0 and not self.best[j].n_levels:
                        self._scan(self.best + j, self.best[j].missing_left, True)
        return [self._as_split(j) for j in range(self.n_best) if self.best[j].column >= 0]

    cdef void _rank(self, Cut cut) noexcept nogil:
        cdef intp place = self.n_best - 1, size = self.max_levels * sizeof(int32_t)
        while place and beats(cut.score, self.best[place - 1].score):
            self.best[place] = self.best[place - 1]
            if size:
                memcpy(self._sides(place), self._sides(place - 1), size)
            place -= 1
        self.best[place] = cut
        if cut.n_levels:
            memcpy(self._sides(place), self._sides(self.n_best), size)

    cdef inline int32_t* _sides(self, intp place) noexcept nogil:
        return self.goes_left + place * self.max_levels

    cdef void _search_numbers(self, Cut* cut) noexcept nogil:
        cdef intp last = self.columns.n_rows - 1
        if self.columns.value(cut.column, 0) == self.columns.value(cut.column, last):
            return
        self.n_cuts += min(self._scan(cut, False, False), MAX_COUNTED_CUTS)
        if 1 < self.columns.n_present[cut.column] < self.columns.n_rows:
            self._scan(cut, True, False)

    cdef intp _scan(self, Cut* cut, bint missing_left, bint nearby) noexcept nogil:
        """Improve on a cut, and return how many were tried. `nearby` tries those that the
        statistic's spacing skipped around it.
        """
        cdef const uint32_t* order = self.columns.column(cut.column)
        cdef intp n = self.columns.n_present[cut.column], n_missing = self.columns.n_rows - n
        cdef double spacing = self.statistic.spacing
        cdef double most = self.statistic.total[self.statistic.tally.width] - self.min_leaf
        # Reaching one entry into the missing adds the cut between them and all numbers.
        cdef Scan job = Scan(order, n + (n_missing > 0 and not missing_left), self.left,
                             self.statistic.total, self.min_leaf, most, spacing, cut.score,
                             -1, 0, 0)
        if nearby:
            job.least = max(job.least, cut.count - spacing)
            job.most, job.spacing = min(job.most, cut.count + spacing), 0
        fill(self.left, self.stride, 0)
        if missing_left:
            simd.add_rows(&self.statistic.tally, self.left, order + n, n_missing)
        simd.scan(&self.statistic.tally, &job)
        if job.index >= 0:
            cut.score, cut.index, cut.count = job.score, job.index, job.count
            cut.missing_left = missing_left
        return job.n_cuts

    cdef void _search_levels(self, Cut* cut) noexcept nogil:
        cdef intp code, n = 0, n_codes = self.columns.levels_of[self.columns.feature[cut.column]]
        cdef const uint32_t* codes = self.columns.column(cut.column)
        cdef intp last = self.columns.n_rows - 1
        cdef intp common = codes[0] if codes[0] == codes[last // 2] else codes[last]
        cdef double* rest = self.level_sums + common * self.stride
        fill(self.level_sums, n_codes * self.stride, 0)
        simd.add_by_code(&self.statistic.tally, self.level_sums, self.stride, codes,
                         self.columns.n_rows, common)
        # The rows of one level, likely the commonest, were skipped: its sums are what is left.
        for code in range(n_codes):
            if code != common and self.level_sums[code * self.stride + self.statistic.tally.width]:
                add_scaled(rest, self.level_sums + code * self.stride, -1, self.stride)
        add_scaled(rest, self.statistic.total, 1, self.stride)
        for code in range(n_codes):
            self._sides(self.n_best)[code] = -1
            self.levels[n] = Level(0, code)
            n += self.level_sums[code * self.stride + self.statistic.tally.width] > 0
        if n < 2:
            return
        # A score test gains 1 per level by chance; CART's criteria take no account of that.
        cdef double luck = 0 if self.statistic.is_exact else n - 2
        cut.n_levels = n
        self.n_cuts += min(n - 1, MAX_COUNTED_CUTS)
        cut.score += luck
        if n == 2 or self.statistic.is_exact and n <= MAX_LEVELS_FOR_ALL_SUBSETS:
            self._try_subsets(cut)
        else:
            self._order_levels(n)
            self._try_prefixes(cut)
        cut.score -= luck

    cdef inline const double* _sums(self, intp level) noexcept nogil:
        return self.level_sums + self.levels[level].code * self.stride

    cdef inline bint _improves(self, Cut* cut) noexcept nogil:
        cdef intp width = self.statistic.tally.width
        cdef double score, count = self.left[width]
        if count < self.min_leaf or self.statistic.total[width] - count < self.min_leaf:
            return False
        score = simd.score_cut(&self.statistic.tally, self.left, self.statistic.total)
        if not beats(score, cut.score):
            return False
        cut.score, cut.count = score, count
        return True

    cdef void _try_subsets(self, Cut* cut) noexcept nogil:
        """In Gray-code order, so that each subset is one level away from the last."""
        cdef intp step, level, subset = 0
        fill(self.left, self.stride, 0)
        for step in range(1, 1 << (cut.n_levels - 1)):
            level = 0
            while not step >> level & 1:
                level += 1
            subset ^= 1 << level
            add_scaled(self.left, self._sums(level), 1 if subset >> level & 1 else -1, self.stride)
            if self._improves(cut):
                cut.index = subset
        for level in range(cut.n_levels):
            self._sides(self.n_best)[self.levels[level].code] = cut.index >> level & 1

    cdef void _try_prefixes(self, Cut* cut) noexcept nogil:
        cdef intp level
        fill(self.left, self.stride, 0)
        for level in range(cut.n_levels - 1):
            add_scaled(self.left, self._sums(level), 1, self.stride)
            if self._improves(cut):
                cut.index = level
        for level in range(cut.n_levels):
            self._sides(self.n_best)[self.levels[level].code] = level <= cut.index

    cdef void _order_levels(self, intp n) noexcept nogil:
        """By their mean response, along its first principal direction if it is a vector."""
        cdef intp i, j, width = self.statistic.tally.width
        cdef double* mean = self.left
        cdef double* direction = self.left + self.stride
        cdef double* vector
        cdef double size = self.statistic.level_vector(self.statistic.total, mean)
        for j in range(width):
            mean[j] /= size
        for i in range(n):
            vector = self.vectors + i * self.stride
            size = vector[width] = max(self.statistic.level_vector(self._sums(i), vector), 1e-200)
            for j in range(width):
                vector[j] = vector[j] / size - mean[j]
        fill(direction, width, 1)
        if self.statistic.tally.kind != ONE_OUTPUT:
            self._principal_direction(n, direction, direction + self.stride)
        for i in range(n):
            self.levels[i].key = simd.dot(self.vectors + i * self.stride, direction, width)
        qsort(self.levels, n, sizeof(Level), compare_levels)

    cdef void _principal_direction(self, intp n, double* direction, double* image) noexcept nogil:
        """Power iteration from the level that stands out most. A vector's weight follows it."""
        cdef intp i, j, _, width = self.statistic.tally.width
        cdef const double* vector
        cdef double size, largest = -1
        for i in range(n):
            vector = self.vectors + i * self.stride
            size = vector[width] * simd.dot(vector, vector, width)
            if beats(size, largest):
                largest = size
                memcpy(direction, vector, width * sizeof(double))
        for _ in range(POWER_ITERATIONS):
            fill(image, width, 0)
            for i in range(n):
                vector = self.vectors + i * self.stride
                add_scaled(image, vector, vector[width] * simd.dot(vector, direction, width), width)
            size = 1 / (sqrt(simd.dot(image, image, width)) + 1e-200)
            for j in range(width):
                direction[j] = image[j] * size

    cdef Split _as_split(self, intp place):
        cdef Cut cut = self.best[place]
        cdef Split split = Split.__new__(Split)
        split.feature, split.n_branches = self.columns.feature[cut.column], 2
        split.gain = max(cut.score - self.statistic.base, 0) * self.statistic.gain_unit
        split.n_levels, split.n_cuts = cut.n_levels, max(self.n_cuts, 1)
        if cut.n_levels:
            self._describe_levels(cut, self._sides(place), split)
        else:
            self._describe_threshold(cut, split)
        return split

    cdef int _describe_threshold(self, Cut cut, Split split) except -1:
        cdef double below = self.columns.value(cut.column, cut.index - 1)
        cdef double above = self.columns.value(cut.column, cut.index)
        cdef double middle = below / 2 + above / 2
        split.threshold = middle if below <= middle < above else below
        if above != above:
            split.threshold = INFINITY
        split.fallback = not cut.missing_left
        if self.columns.n_present[cut.column] == self.columns.n_rows:
            split.fallback = self._right_is_heavier(cut.count)
        return 0

    cdef int _describe_levels(self, Cut cut, const int32_t* goes_left, Split split) except -1:
        """The heavier side comes first, so that the tree does not depend on the levels' names."""
        cdef intp i, n_codes = self.columns.levels_of[split.feature]
        cdef int32_t lighter = self._right_is_heavier(cut.count)
        split.level_branch, split.fallback = new_ints(n_codes), 0
        cdef int32_t* branch = <int32_t*>ints_of(split.level_branch)
        for i in range(n_codes):
            branch[i] = goes_left[i] == lighter
        return 0

    cdef inline bint _right_is_heavier(self, double on_left) noexcept nogil:
        return beats(self.statistic.total[self.statistic.tally.width], 2 * on_left)

"""The presorted split search: the best threshold or set of levels of each feature.

The joint model and the split rules call it with a node's `SortedColumns` and a `Statistic`, which
says what each row adds to the score of a cut. Its parts, and the multiway search, are in
`_search/`.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, log, sqrt
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from lrtc._model.scorer cimport branch_of
from lrtc._native.runtime cimport (
    Block, Cells, Sweep, Workspace, doubles_of, fill, for_blocks, ints_of, longs_of, new_doubles,
    new_ints, plan, run,
)
from lrtc._native.team cimport n_seats, note_work, share
from lrtc._nodes.linear_model cimport TileReader, Residuals, move_to, read_term, scaling_of
from lrtc._simd.table cimport (
    ENTROPY, GINI, ONE_OUTPUT, SCORE_TEST, TILE_ROWS, Kernels, Kind, Offsets, Scaling, Scan, Tally,
    beats, best_kernels, intp, offsets_of, round_up,
)
from lrtc._training.dataset cimport Targets

import numpy as np

from lrtc._config import method, tuning
from lrtc._model import tree
from lrtc._native.team import map_calls, team_size

cdef const Kernels* simd = best_kernels()

include "_search/split.pxi"
include "_search/sorted.pxi"
include "_search/statistics.pxi"
include "_search/levels.pxi"
include "_search/attributes.pxi"
include "_search/multiway_nodes.pxi"


cdef intp MAX_LEVELS_FOR_SLOPES = method.MAX_LEVELS_FOR_SLOPES
cdef double FINER = method.FINER_CUTS


def best_splits(SortedColumns columns, Statistic statistic, double min_leaf, intp n_best=1):
    """Return the best `Split` of each of the `n_best` best features, best first.

    Each side needs a count of `min_leaf`. Missing numbers are tried on both sides. If the node has
    none, they follow the heavier side, and so do levels that the node lacks.
    """
    return Search(columns, statistic, min_leaf, n_best).run()


@cython.final
cdef class Search(Workspace):
    """Holds the state of one call of `best_splits`: the best cut so far in each column."""

    cdef SortedColumns columns
    cdef Statistic statistic
    cdef double min_leaf
    cdef intp n_best, n_found, n_cuts
    cdef Cut* cuts  # by column
    cdef int32_t* best  # the columns, by their cuts' scores

    def __init__(self, SortedColumns columns, Statistic statistic, double min_leaf, intp n_best):
        self.columns = columns
        self.statistic = statistic
        self.n_best = n_best
        self.min_leaf = min_leaf * (1 - 1e-12)

    def run(self):
        """Search every column, refine the cuts of the best ones, and return them as splits."""
        cdef intp j, n = self.columns.n_columns
        cdef double per_cell = 12 + self.statistic.stride
        cdef Sweep sweep
        with nogil:
            plan(&sweep, self, n, per_cell * n * self.columns.n_rows, 0, self._prepare_cuts())
            run(&sweep, search_columns, <void*>self)
            for j in range(n):
                self.n_cuts += min(self.cuts[j].n_tried, MAX_COUNTED_CUTS)
                if self.cuts[j].index >= 0:
                    self._rank(j)
            if self.statistic.spacing:
                plan(&sweep, self, self.n_found, 4 * per_cell * self.columns.n_rows, 0,
                     2 * self.statistic.stride)
                run(&sweep, refine_cuts, <void*>self)
        return [self._as_split(self.best[j]) for j in range(self.n_found)]

    cdef intp _prepare_cuts(self) except -1 nogil:
        """Start each column without a cut. Return how many doubles of scratch a column needs.

        A categorical column gets no `goes_left`, and so is skipped, if the statistic has slopes and
        the column has too many levels for them.
        """
        cdef double base = self.statistic.base
        cdef intp j, n_codes, most_codes = 0
        self.cuts = <Cut*>self.take(self.columns.n_columns * sizeof(Cut))
        self.best = self.ints(self.n_best)
        for j in range(self.columns.n_columns):
            # A cut that gains nothing may still open the way to one that does.
            self.cuts[j] = Cut(base - 1e-9 * (fabs(base) + 1e-30), -1, 0, False, 0, 0, NULL)
            n_codes = self._n_codes(j)
            if 0 < n_codes <= (MAX_LEVELS_FOR_SLOPES if self.statistic.tally.n_terms else n_codes):
                self.cuts[j].goes_left = self.ints(n_codes)
                most_codes = max(most_codes, n_codes)
        if not most_codes:
            return self.statistic.stride
        return scratch_for_levels(self.statistic, self.columns.n_rows, most_codes)

    cdef inline intp _n_codes(self, intp column) noexcept nogil:
        return self.columns.levels_of[self.columns.feature[column]]

    cdef void _rank(self, intp column) noexcept nogil:
        """Insert a column into `best`, if its cut is among the `n_best` highest so far."""
        cdef intp place = self.n_found
        while place and beats(self.cuts[column].score, self.cuts[self.best[place - 1]].score):
            if place < self.n_best:
                self.best[place] = self.best[place - 1]
            place -= 1
        if place < self.n_best:
            self.best[place] = column
            self.n_found = min(self.n_found + 1, self.n_best)

    cdef void _search(self, intp column, double* scratch) noexcept nogil:
        """Find the best cut of one column, and store it in `cuts`."""
        cdef intp n = self.columns.n_rows
        cdef Cut* cut = self.cuts + column
        if cut.goes_left:
            cut_levels(self.statistic, self.columns.column(column), n, self._n_codes(column),
                       self.min_leaf, scratch, cut)
        elif (self._n_codes(column) < 0
              and self.columns.value(column, 0) != self.columns.value(column, n - 1)):
            cut.n_tried = self._scan(column, False, self._job(column, False, scratch))
            if 1 < self.columns.n_present[column] < n:
                self._scan(column, True, self._job(column, True, scratch))

    cdef Scan _job(self, intp column, bint missing_left, double* left) noexcept nogil:
        """Return the `Scan` of a whole numeric column, with missing numbers on the given side.

        `left` is set to the sums of the rows that start on the left.
        """
        cdef const uint32_t* order = self.columns.column(column)
        cdef intp n = self.columns.n_present[column]
        cdef intp n_missing = self.columns.n_rows - n
        cdef const double* total = self.statistic.total
        fill(left, self.statistic.stride, 0)
        if missing_left:
            simd.add_rows(&self.statistic.tally, left, order + n, n_missing)
            n_missing = 0
        # Reaching one entry into the missing adds the cut between them and all numbers.
        return Scan(order, 0, n + (n_missing > 0), n + n_missing, left, total, self.min_leaf,
                    total[self.statistic.tally.width] - self.min_leaf, self.statistic.spacing, 0,
                    -1, 0, 0)

    cdef intp _scan(self, intp column, bint missing_left, Scan job) noexcept nogil:
        """Run a scan, and keep its cut if it is the column's best. Return the cuts tried."""
        cdef Cut* cut = self.cuts + column
        job.score = cut.score
        simd.scan(&self.statistic.tally, &job)
        if job.index >= 0:
            cut.score = job.score
            cut.index = job.index
            cut.count = job.count
            cut.missing_left = missing_left
        return job.n_cuts

    cdef void _refine(self, intp column, double* scratch) noexcept nogil:
        """Try the cuts near a column's best one that the first, evenly spaced scan skipped.

        Each round searches one spacing to either side, with cuts `FINER` times closer. The last
        round tries every cut in its range.
        """
        cdef Cut* cut = self.cuts + column
        cdef Scan whole = self._job(column, cut.missing_left, scratch), job = whole
        cdef double reach = whole.spacing
        job.left = scratch + self.statistic.stride
        job.first = self._index_before(column, cut.count - reach * FINER / (FINER - 1))
        simd.add_rows(&self.statistic.tally, whole.left, whole.order, job.first)
        while reach:
            job.least = max(whole.least, cut.count - reach)
            job.most = min(whole.most, cut.count + reach)
            reach = job.spacing = reach / FINER if reach > 4 * FINER else 0
            memcpy(job.left, whole.left, self.statistic.stride * sizeof(double))
            self._scan(column, cut.missing_left, job)

    cdef intp _index_before(self, intp column, double count) noexcept nogil:
        """Return the last index, up to the best cut, with less than `count` on its left, or 0."""
        cdef const double* counts = self.statistic.tally.count
        cdef intp i = self.cuts[column].index
        cdef double reached = self.cuts[column].count
        while i and reached >= count:
            i -= 1
            reached -= counts[self.columns.column(column)[i] >> 1] if counts else 1
        return i

    cdef Split _as_split(self, intp column):
        """Return a column's best cut as a `Split`."""
        cdef Cut cut = self.cuts[column]
        cdef Split split = Split.__new__(Split)
        split.feature = self.columns.feature[column]
        split.n_branches = 2
        split.gain = max(cut.score - self.statistic.base, 0) * self.statistic.gain_unit
        split.n_levels = cut.n_levels
        split.n_cuts = max(self.n_cuts, 1)
        if cut.n_levels:
            self._describe_levels(cut, split)
        else:
            self._describe_threshold(column, cut, split)
        return split

    cdef int _describe_threshold(self, intp column, Cut cut, Split split) except -1:
        """Set the threshold halfway between the values beside the cut, and the side for NaN.

        A cut between all numbers and the missing ones has an infinite threshold.
        """
        cdef double below = self.columns.value(column, cut.index - 1)
        cdef double above = self.columns.value(column, cut.index)
        cdef double middle = below / 2 + above / 2
        split.threshold = middle if below <= middle < above else below
        if above != above:
            split.threshold = INFINITY
        split.fallback = not cut.missing_left
        if self.columns.n_present[column] == self.columns.n_rows:
            split.fallback = self._right_is_heavier(cut.count)
        return 0

    cdef int _describe_levels(self, Cut cut, Split split) except -1:
        """Set the branch of each level. Levels that the node lacks go to branch 0.

        Branch 0 is the heavier side, so that the tree does not depend on the levels' names.
        """
        cdef intp i, n_codes = self.columns.levels_of[split.feature]
        cdef int32_t lighter = self._right_is_heavier(cut.count)
        split.level_branch = new_ints(n_codes)
        split.fallback = 0
        cdef int32_t* branch = <int32_t*>ints_of(split.level_branch)
        for i in range(n_codes):
            branch[i] = cut.goes_left[i] == lighter
        return 0

    cdef inline bint _right_is_heavier(self, double on_left) noexcept nogil:
        return beats(self.statistic.total[self.statistic.tally.width], 2 * on_left)


cdef void search_columns(void* search, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef intp j
    for j in range(first, end):
        (<Search>search)._search(j, scratch)


cdef void refine_cuts(void* search, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef intp place
    for place in range(first, end):
        if not (<Search>search).cuts[(<Search>search).best[place]].n_levels:
            (<Search>search)._refine((<Search>search).best[place], scratch)

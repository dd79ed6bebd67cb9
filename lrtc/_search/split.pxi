# A split on one feature while the tree grows, and the division of a node's rows by it.
#
# This file is part of `_splitter.pyx`. The search keeps a `Cut` for each column, and returns the
# best ones as `Split` objects.


cdef struct Routing:
    void* split
    void* cells
    const int32_t* row
    const int32_t* table
    int32_t* branch


cdef class Split:
    """Describes a split on one feature.

    `feature`, `threshold`, `level_branch` and `fallback` route rows as they do in `Tree`.
    `n_levels` counts the levels that the node had, and `n_cuts` the cuts that were searched.
    """

    def __init__(self, feature, threshold=0.0, fallback=0, level_branch=None, n_branches=2,
                 gain=0.0):
        self.feature = feature
        self.threshold = threshold
        self.fallback = fallback
        self.level_branch = level_branch
        self.n_branches = n_branches
        self.gain = gain
        self.n_cuts = 1

    @property
    def selection_bias(self):
        """The nats that the best division of that many levels gains by chance."""
        return max(self.n_levels - 2, 0) / 2.0

    def is_like(self, Split other):
        """Return whether both splits have the same rule for routing rows."""
        if (self.feature, self.threshold, self.fallback) != (other.feature, other.threshold,
                                                             other.fallback):
            return False
        return self.level_branch is None or self.level_branch.data == other.level_branch.data

    def route(self, Cells cells, rows):
        """Return the branch of each of `rows`, as an int32 array."""
        result = new_ints(len(rows))
        cdef Routing routing = Routing(<void*>self, <void*>cells, ints_of(rows), NULL,
                                       <int32_t*>ints_of(result))
        cdef intp n = len(rows)
        if self.level_branch is not None:
            routing.table = ints_of(self.level_branch)
        with nogil:
            for_blocks(route_rows, &routing, n, 16.0 * n)
        return result


cdef void route_rows(void* context, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    """Write the branches of the rows from `first` to `end` of a `Routing`."""
    cdef Routing own = (<Routing*>context)[0]
    cdef intp feature = (<Split>own.split).feature
    cdef intp fallback = (<Split>own.split).fallback
    cdef intp i
    cdef double threshold = (<Split>own.split).threshold
    for i in range(first, end):
        (<Cells>own.cells).fetch(own.row[min(i + 32, end - 1)], feature)
        own.branch[i] = branch_of((<Cells>own.cells).at(own.row[i], feature), threshold, own.table,
                                  fallback)


# The division of a node's rows among its branches.


cdef enum:
    MOST_RUNS = 64
    RUN_ROWS = 8192


cdef struct Halves:
    const int32_t* row
    const int32_t* side
    intp n_rows, n_runs
    intp start[MOST_RUNS + 1][2]  # of each run's rows, in each half
    int32_t* out[2]


def split_rows(rows, branch, intp n_branches):
    """Return a list with the rows of each branch, in their original order.

    `branch` has an entry for each of `rows`. Rows whose branch is negative are left out.
    """
    cdef const int32_t* row = ints_of(rows)
    cdef const int32_t* side = ints_of(branch)
    cdef intp i, n = len(rows)
    if n_branches == 2:
        return split_in_two(row, side, n)
    cdef Workspace scratch = Workspace()
    cdef intp* size = <intp*>scratch.zeros(n_branches + 1)
    cdef int32_t** cursor = <int32_t**>scratch.doubles(n_branches)
    with nogil:
        for i in range(n):
            size[side[i] + 1] += 1
    parts = [new_ints(size[i + 1]) for i in range(n_branches)]
    for i in range(n_branches):
        cursor[i] = <int32_t*>ints_of(parts[i])
    with nogil:
        for i in range(n):
            if side[i] >= 0:
                cursor[side[i]][0] = row[i]
                cursor[side[i]] += 1
    return parts


cdef list split_in_two(const int32_t* row, const int32_t* side, intp n):
    """Do the work of `split_rows` for two branches, which is the common case.

    The rows are cut into runs that threads share. One pass counts each run's rows on each side, and
    a second pass copies them to their places.
    """
    cdef Halves own
    cdef intp run, half
    own.row = row
    own.side = side
    own.n_rows = n
    own.n_runs = min(n // RUN_ROWS + 1, MOST_RUNS)
    own.start[0][0] = own.start[0][1] = 0
    share_runs(count_runs, &own)
    for run in range(own.n_runs):
        for half in range(2):
            own.start[run + 1][half] += own.start[run][half]
    parts = [new_ints(own.start[own.n_runs][half]) for half in range(2)]
    own.out[0], own.out[1] = <int32_t*>ints_of(parts[0]), <int32_t*>ints_of(parts[1])
    share_runs(partition_runs, &own)
    return parts


cdef int share_runs(Block block, Halves* own) except -1:
    """Call `block` on all runs, with threads if there are several runs."""
    if own.n_runs == 1:  # too brief to give up the GIL
        block(own, 0, 1, NULL, NULL)
        return 0
    with nogil:
        return for_blocks(block, own, own.n_runs, 8.0 * own.n_rows)


cdef void count_runs(void* halves, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    """Count each run's rows on each side, into the next run's entry of `start`."""
    cdef Halves* own = <Halves*>halves
    cdef int32_t n_left, n_right
    cdef intp run, i
    for run in range(first, end):
        n_left = n_right = 0
        for i in range(own.n_rows * run // own.n_runs, own.n_rows * (run + 1) // own.n_runs):
            n_left += own.side[i] == 0
            n_right += own.side[i] == 1
        own.start[run + 1][0] = n_left
        own.start[run + 1][1] = n_right


cdef void partition_runs(void* halves, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    """Copy the rows of some runs to their sides.

    Each row is written to both sides, and only its own side advances. This avoids a jump that the
    processor cannot predict. Once one side is full, only the other is written.
    """
    cdef Halves* own = <Halves*>halves
    cdef const int32_t* row = own.row
    cdef const int32_t* side = own.side
    cdef int32_t* left = own.out[0] + own.start[first][0]
    cdef int32_t* right = own.out[1] + own.start[first][1]
    cdef int32_t* left_end = own.out[0] + own.start[end][0]
    cdef int32_t* right_end = own.out[1] + own.start[end][1]
    cdef intp i = own.n_rows * first // own.n_runs, half
    while left < left_end and right < right_end:
        left[0] = right[0] = row[i]
        left = left + (side[i] == 0)
        right = right + (side[i] == 1)
        i = i + 1
    half = right < right_end
    if half:
        left, left_end = right, right_end
    while left < left_end:
        left[0] = row[i]
        left = left + (side[i] == half)
        i = i + 1

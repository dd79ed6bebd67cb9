# Grows an unpruned multiway tree in arrays, one depth at a time.
#
# This file is part of `_splitter.pyx`. Such a tree has too many small nodes to handle each one in
# Python. `AttributeSearch` chooses the splits.


cdef int32_t LEAF = tree.LEAF


cdef enum:
    WORK_PER_MOVE = 10


cdef struct RowSpan:
    int32_t start, n_rows


cdef struct Move:  # a row's branch, and its position there
    int32_t branch, position


cdef struct Cursor:  # where a branch's next entry goes, in one column
    uint32_t* entry
    uint32_t value  # the rank of the last value that it got


@cython.final
cdef class MultiwayNodes(Workspace):
    """Holds a growing multiway tree, as arrays like those of `Tree` with `n_nodes` in use.

    A node needs a count of `least_to_split` to be split. Its split must gain `least_gain`, and
    leave `least_in_leaf` in each branch.

    Each node owns a span of the rows and of the sorted columns. These exist in two copies, and each
    depth reads one and writes its children to the other. So growth overwrites the columns of
    `search`.
    """

    cdef readonly intp n_nodes, depth
    cdef readonly object n_children, feature, threshold, fallback, gain
    cdef intp n_visited, n_columns, n_level_branches, max_depth
    cdef double least_to_split, least_in_leaf, least_gain
    cdef AttributeSearch search
    cdef int32_t* rows[2]
    cdef uint32_t* entries[2]
    cdef RowSpan* spans
    cdef int32_t** level_tables

    # The node that is being split.
    cdef NodeColumns part
    cdef Division division
    cdef Move* moves
    cdef double* weights  # by branch
    cdef Cursor** cursors  # by thread and branch

    def __init__(self, AttributeSearch search, intp max_depth, double least_to_split,
                 double least_in_leaf, double least_gain):
        cdef intp j, n = search.columns.n_rows, most_branches = 2
        self.search = search
        self.n_columns = search.columns.n_columns
        self.max_depth = max_depth
        self.least_to_split, self.least_in_leaf = least_to_split, least_in_leaf
        self.least_gain = least_gain
        self.rows[0], self.rows[1] = self.ints(n), self.ints(n)
        self.entries[0] = search.columns.entries
        self.entries[1] = <uint32_t*>self.ints(n * self.n_columns)
        memcpy(self.rows[0], search.columns.row, n * sizeof(int32_t))
        # There is room for the most nodes possible; unused pages are never touched.
        self.n_children, self.feature, self.fallback = (new_ints(2 * n) for _ in range(3))
        self.threshold, self.gain = new_doubles(2 * n), new_doubles(2 * n)
        self.level_tables = <int32_t**>self.take(2 * n * sizeof(int32_t*))
        self.spans = <RowSpan*>self.take(2 * n * sizeof(RowSpan))
        self.spans[0] = RowSpan(0, n)
        self.n_nodes = 1
        for j in range(self.n_columns):
            most_branches = max(most_branches, min(search.levels_of(j), n))
        self.moves = <Move*>self.take(n * sizeof(Move))
        self.weights = self.doubles(most_branches)
        cdef intp seats = n_seats(<double>WORK_PER_MOVE * n * self.n_columns)
        self.cursors = <Cursor**>self.take(seats * sizeof(Cursor*))
        for j in range(seats):
            self.cursors[j] = <Cursor*>self.take(most_branches * sizeof(Cursor))

    @property
    def n_waiting(self):
        return self.n_nodes - self.n_visited

    def deepen(self, totals, scores):
        """Try to split each node of the current depth. Return whether any was searched.

        `totals`, (n_waiting, n_classes), must be zeros, and gets the class weights. `scores` is
        None or (n_waiting, n_features, 4), and gets the attributes' scores, or NaN.
        """
        cdef intp n = self.n_waiting
        cdef intp n_classes = self.search.targets.n_classes
        cdef intp i, node
        cdef intp size = self.search.columns.cells.n_columns * N_CRITERIA * (scores is not None)
        cdef double* total = <double*>doubles_of(totals)
        cdef double* table = <double*>doubles_of(scores) if size else NULL
        cdef int32_t* n_children = <int32_t*>ints_of(self.n_children)
        cdef int32_t* feature = <int32_t*>ints_of(self.feature)
        cdef int32_t* fallback = <int32_t*>ints_of(self.fallback)
        cdef double* threshold = <double*>doubles_of(self.threshold)
        cdef double* gain = <double*>doubles_of(self.gain)
        cdef const Division* division = &self.division
        cdef bint has_searched = False
        with nogil:
            for i in range(n):
                node = self.n_visited + i
                n_children[node] = 0
                feature[node] = LEAF
                fallback[node] = 0
                self.level_tables[node] = NULL
                fill(table + i * size, size, NAN)
                if not self._select_node(node, total + i * n_classes):
                    continue
                has_searched = True
                if self._split(node, table + i * size):
                    n_children[node] = division.n_branches
                    feature[node] = division.feature
                    threshold[node] = division.threshold
                    fallback[node] = division.fallback
                    gain[node] = division.gain
        self.n_visited = self.n_visited + n
        self.depth = self.depth + 1
        return has_searched

    def level_branch(self):
        """Return the branch of each level for all categorical splits, in node order."""
        cdef const int32_t* feature = ints_of(self.feature)
        cdef intp node, n
        result = new_ints(self.n_level_branches)
        cdef int32_t* out = <int32_t*>ints_of(result)
        for node in range(self.n_nodes):
            if self.level_tables[node]:
                n = self.search.columns.levels_of[feature[node]]
                memcpy(out, self.level_tables[node], n * sizeof(int32_t))
                out += n
        return result

    cdef bint _select_node(self, intp node, double* totals) noexcept nogil:
        """Make `node` the current node and sum its classes. Return whether it may be split."""
        cdef intp n_present = 0
        cdef intp start = self.spans[node].start
        cdef intp side = self.depth & 1
        cdef intp i, row
        cdef double weight = 0
        self.part = NodeColumns(self.spans[node].n_rows, self.rows[side] + start,
                                self.entries[side] + start * self.n_columns)
        for i in range(self.part.n_rows):
            row = self.part.row[i]
            totals[<intp>self.search.targets.value[row]] += self.search.targets.count(row, NULL)
        for i in range(self.search.targets.n_classes):
            weight += totals[i]
            n_present += totals[i] != 0
        return (n_present > 1 and self.depth < self.max_depth
                and self._count(self.part.n_rows, weight) >= self.least_to_split)

    cdef inline double _count(self, intp n_rows, double weight) noexcept nogil:
        return n_rows if self.search.targets.counts_rows else weight

    cdef int _split(self, intp node, double* table) except -1 nogil:
        """Search the current node, and add its children if the limits allow. Return whether so."""
        cdef Division* division = &self.division
        cdef int32_t* level_branch = NULL
        cdef intp i
        if not self.search.divide(self.part, table, division) or division.gain < self.least_gain:
            return False
        if division.n_levels > 0:
            level_branch = self.ints(division.n_levels)
            self.search.list_branches(division, level_branch)
            note_work(division.n_levels)
        cdef RowSpan* children = self._route(level_branch)
        for i in range(division.n_branches):
            if self._count(children[i].n_rows, self.weights[i]) < self.least_in_leaf:
                return False
        if not level_branch and not division.has_gaps:  # the search went by count, not by weight
            division.fallback ^= (self.weights[1 - division.fallback]
                                  > self.weights[division.fallback] * (1 + 1e-9))
        self._partition(self.spans[node].start, children)
        self.level_tables[node] = level_branch
        self.n_level_branches += max(division.n_levels, 0)
        self.n_nodes += division.n_branches
        return True

    cdef RowSpan* _route(self, const int32_t* level_branch) noexcept nogil:
        """Set each row's move and each branch's weight. Return the children's spans.

        The spans have their sizes, but no start yet.
        """
        cdef RowSpan* children = self.spans + self.n_nodes
        cdef intp n = self.part.n_rows
        cdef intp feature = self.division.feature
        cdef intp i, row
        cdef int32_t branch
        memset(children, 0, self.division.n_branches * sizeof(RowSpan))
        fill(self.weights, self.division.n_branches, 0)
        for i in range(n):
            row = self.part.row[i]
            self.search.columns.cells.fetch(self.part.row[min(i + 32, n - 1)], feature)
            branch = branch_of(self.search.columns.cells.at(row, feature), self.division.threshold,
                               level_branch, self.division.fallback)
            self.moves[i] = Move(branch, children[branch].n_rows)
            children[branch].n_rows += 1
            self.weights[branch] += self.search.targets.count(row, NULL)
        return children

    cdef int _partition(self, int32_t start, RowSpan* children) except -1 nogil:
        """Place the children's spans from `start` on, and copy their rows and columns there."""
        cdef int32_t* rows = self.rows[~self.depth & 1]
        cdef intp i
        for i in range(self.division.n_branches):
            children[i].start, start = start, start + children[i].n_rows
        for i in range(self.part.n_rows):
            rows[children[self.moves[i].branch].start + self.moves[i].position] = self.part.row[i]
        return share(partition_column, <void*>self, self.n_columns,
                     <double>WORK_PER_MOVE * self.part.n_rows * self.n_columns)

    cdef void _partition_column(self, intp column, Cursor* cursors) noexcept nogil:
        """Copy one column's entries to the children, keeping their order."""
        cdef const RowSpan* children = self.spans + self.n_nodes
        cdef const uint32_t* source = self.part.entries + column * self.part.n_rows
        cdef uint32_t* entries = self.entries[~self.depth & 1]
        cdef const Move* moves = self.moves
        cdef uint32_t value = 0
        cdef Cursor* cursor
        cdef Move move
        cdef intp i
        for i in range(self.division.n_branches):
            cursors[i] = Cursor(
                entries + children[i].start * self.n_columns + column * children[i].n_rows, 0
            )
        if self.search.levels_of(column) >= 0:
            for i in range(self.part.n_rows):
                cursors[moves[i].branch].entry[moves[i].position] = source[i]
            return
        for i in range(self.part.n_rows):
            move = moves[source[i] >> 1]
            value = value + (source[i] & 1)
            cursor = cursors + move.branch
            cursor.entry[0] = <uint32_t>move.position << 1 | (cursor.value != value)
            cursor.entry = cursor.entry + 1
            cursor.value = value


cdef void partition_column(void* context, intp column, intp seat) noexcept nogil:
    (<MultiwayNodes>context)._partition_column(column, (<MultiwayNodes>context).cursors[seat])

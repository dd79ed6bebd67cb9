# Computes the loss of some segments' coefficients and its derivatives, by passes over the rows.
#
# Each leaf is summed once, over the distinct terms on its path, which are its columns. Within the
# leaf, the term of any coefficient on the path is a multiple of one column plus a constant. So the
# sums of every coefficient follow from the leaves' sums by a linear map, which `Link`s describe.
#
# An unknown is a value to fit: one coefficient, or several that share a value. A pair is a column
# in one output, and is what the rows of a leaf's Hessian stand for. `matrix.pxi` explains tiles,
# outputs, and dense and listed terms.


cdef enum Pass:
    LOSS  # move the scores, and sum the loss and its gradient
    HESSIAN  # the same, and the Hessian
    PRODUCT  # multiply a direction by the Hessian


# In one leaf, an unknown multiplies `factor` times a column, plus `constant`, in one output.
cdef struct Link:
    double factor, constant
    int32_t unknown, output
    int32_t column  # the dense ones come first
    int32_t pair  # its column and output in the leaf's Hessian; -1 if only its diagonal is known


# Where each part of a leaf's sums starts. The loss comes first, at 0, and then a `Scatter`. Below,
# x is a column and h is a row's curvature.
cdef struct Places:
    intp gradient
    intp linear, squared  # sum(h x) and sum(h x^2), only if the leaf `has_diagonal`
    intp own  # each output's own block of the Hessian
    intp mixed  # the products of listed columns with dense ones, to be copied into those blocks
    intp cross  # the whole Hessian, only if several outputs are tied
    intp end


cdef struct Leaf:
    Span rows
    intp node
    intp n_dense, n_listed, n_links, n_pairs, n_coefficients
    int32_t* terms  # of the dense columns; the first is the intercept
    double* shifts  # subtracted from each dense column, to keep single precision accurate
    Link* links  # in order of output
    int32_t* pair_column
    intp* first_pair  # by output, and one more. An output's first pair is of the intercept.
    intp* n_dense_pairs  # by output; they come before the listed ones
    intp* first_own  # by output: the start of its block of the Hessian
    intp* first_mixed  # by output: the start of its listed columns' sums with its dense ones
    Entries* entries  # by tile
    double* coefficients  # by output and dense column, then by listed column and output
    void* dense_coefficients  # the first part of those, in the matrix's precision
    double* fitted  # by tile, where products with the Hessian are needed
    bint has_diagonal  # whether any of its unknowns has only a diagonal entry in the Hessian
    bint is_by_pair  # each output uses so few of the columns that it reads only those
    Places places
    intp first_batch, n_batches


cdef struct Batch:  # some tiles of one leaf: the unit of work of a thread
    Leaf* leaf
    intp first_tile, end_tile
    double* sums


cdef struct Scratch:  # one thread's memory, for one tile of a leaf
    Tile tile
    const Entries* entries  # NULL if the leaf has no listed columns
    double* factors  # by output and row: a change of the scores, or a derivative
    char* converted  # the same, in the matrix's precision
    char* columns
    char* weighted  # some columns, times a factor by row
    int32_t* pair_of  # by listed column: its place among one output's pairs, or 0
    int32_t* chosen  # room for the entries of one output's pairs


cdef struct TreeSegment:
    void* segment
    intp parent  # -1 at a top
    intp first, n  # the range of its coefficients among those of all nodes
    intp block  # the node that owns the block of the Hessian in which they are


cdef double FACTOR_WORK = tuning.FACTOR_WORK
cdef double FACTOR_WORK_PER_ROW = tuning.FACTOR_WORK_PER_ROW
cdef intp MOST_TIED = tuning.MOST_TIED
cdef intp MOST_IN_A_BLOCK = tuning.MOST_IN_A_BLOCK
cdef double FEW_INDICATORS = tuning.FEW_INDICATORS
cdef double COLUMNS_PER_ENTRY = tuning.COLUMNS_PER_ENTRY


cdef enum:
    MOST_SUMS = 1 << 22  # the most numbers that all batches of a leaf may hold
    MOST_BATCHES = 64
    WORK_TO_THIN = 16 * 128  # dense columns times rows of a tile


@cython.final
cdef class Likelihood(Workspace):
    """Computes the loss, gradient and Hessian for the coefficients of `tops` and all below them.

    All other coefficients act as an offset, since the matrix's scores include them. At the start,
    the scores must include the unknowns' values too, or none of them if `unscored` is true.

    The stored Hessian is exact where that is cheap. With many classes, it leaves out the entries
    between classes, unless `ties_outputs` is true. With many base terms, it keeps only the diagonal
    for some of them. `multiply` always uses the exact Hessian.
    """

    cdef TermMatrix matrix
    cdef list segments
    cdef intp n_nodes, n_leaves, n_batches, n_unknowns, n_outputs, padded_outputs
    cdef intp n_all  # the number of coefficients, of which several may share one unknown
    cdef intp n_hessians  # how often the Hessian has been measured
    cdef intp stride, widest, most_pairs, most_listed, most_entries, scratch_size
    cdef bint ties_outputs, is_exact, thins
    cdef double work, hessian_work, loss, weight, total_curvature
    cdef Scatter scatter
    cdef TreeSegment* nodes  # parents come before their children
    cdef Leaf* leaves
    cdef Batch* batches
    cdef Coefficient** coefficient  # by unknown
    cdef int32_t* node_of  # by unknown
    cdef int32_t* unknown_of  # by coefficient, among all
    cdef char* is_diagonal  # by unknown: whether the Hessian has only its diagonal entry
    cdef double* scored  # the values that the matrix's scores include
    cdef double* diagonal
    cdef double* change
    cdef double* by_pair
    cdef double* scratch
    cdef Pass task

    def __init__(self, TermMatrix matrix, tops, bint unscored=False, bint ties_outputs=False):
        cdef Segment top
        cdef intp j, n_nodes = 0
        self.matrix = matrix
        self.segments = []
        self.n_outputs = matrix.n_outputs
        self.padded_outputs = padded_width(self.n_outputs)
        for top in tops:
            n_nodes += len(top.walk())
        self.nodes = <TreeSegment*>self.take(n_nodes * sizeof(TreeSegment))
        self.leaves = <Leaf*>memset(self.take(n_nodes * sizeof(Leaf)), 0, n_nodes * sizeof(Leaf))
        for top in tops:
            self._list_nodes(top, -1)
        self._list_unknowns()
        self.ties_outputs = ties_outputs
        self._choose_blocks()
        self.thins = matrix.is_single and self.n_outputs > 1 and not self.ties_outputs
        cdef int32_t* column_of = self.ints(matrix.n_terms)
        memset(column_of, -1, matrix.n_terms * sizeof(int32_t))
        for j in range(self.n_leaves):
            self._list_columns(self.leaves + j, column_of)
        self._plan()
        self.scored = self.zeros(self.n_unknowns)
        self.diagonal = self.zeros(self.n_unknowns)
        self.change = self.doubles(self.n_unknowns)
        self.by_pair = self.doubles(2 * (self.n_all + self.n_outputs))
        if not unscored:
            for j in range(self.n_unknowns):
                self.scored[j] = self.coefficient[j].value

    cdef int _list_nodes(self, Segment segment, intp parent) except -1:
        """Add `segment` and all below it to `nodes`, depth first, and its leaves to `leaves`.

        A top shares a block of the Hessian with its children. Further down, two siblings share one.
        """
        cdef intp index = self.n_nodes
        cdef intp block = index
        if parent >= 0 and self.nodes[parent].parent < 0:
            block = parent
        elif parent >= 0:
            block = parent + 1  # the first child
        self.nodes[index] = TreeSegment(<void*>segment, parent, self.n_all, segment.n_coefficients,
                                        block)
        self.segments.append(segment)
        self.n_nodes += 1
        self.n_all += segment.n_coefficients
        if not segment.children:
            self.leaves[self.n_leaves].rows, self.leaves[self.n_leaves].node = segment.span, index
            self.n_leaves += 1
            self.weight += segment.weight
            self.stride = max(self.stride, min(round_up(segment.span.n, PADDING), TILE_ROWS))
        for child in segment.children:
            self._list_nodes(child, index)
        return 0

    cdef int _list_unknowns(self) except -1:
        """Number the unknowns, and map every coefficient to its unknown.

        A coefficient's `leader` decides. With -1, it is a new unknown. With 0 or more, it shares
        the unknown of the nearest earlier coefficient in its segment that has a negative `leader`.
        With -2 - j, it shares unknown j, which may belong to any segment above.
        """
        cdef intp node, i, leader
        cdef Coefficient* coef
        cdef int32_t* unknown_of
        self.coefficient = <Coefficient**>self.take(self.n_all * sizeof(Coefficient*))
        self.node_of = self.ints(self.n_all)
        self.unknown_of = self.ints(self.n_all)
        for node in range(self.n_nodes):
            coef = (<Segment>self.nodes[node].segment).coefficient
            unknown_of = self.unknown_of + self.nodes[node].first
            for i in range(self.nodes[node].n):
                if coef[i].leader < -1:
                    unknown_of[i] = -2 - coef[i].leader
                    continue
                if coef[i].leader < 0:
                    self.coefficient[self.n_unknowns] = coef + i
                    self.node_of[self.n_unknowns] = node
                    unknown_of[i] = self.n_unknowns
                    self.n_unknowns += 1
                    continue
                leader = i - 1
                while coef[leader].leader >= 0:
                    leader -= 1
                unknown_of[i] = unknown_of[leader]
        return 0

    cdef int _choose_blocks(self) except -1:
        """Decide how much of the Hessian to measure, so that factoring costs less than summing.

        This sets `ties_outputs`, `is_diagonal` and `is_exact`.
        """
        cdef intp j, rank
        cdef intp n_rows = 0
        cdef intp longest = 0
        cdef intp* count = <intp*>self.zeros(max(self.n_nodes, self.n_outputs))
        cdef const Coefficient* coef
        cdef const Term* term
        for j in range(self.n_nodes):
            count[j] = self.nodes[j].n
            count[j] += count[self.nodes[j].parent] if self.nodes[j].parent >= 0 else 0
            longest = max(longest, count[j])
        self.ties_outputs |= self.n_outputs == 1 or longest <= MOST_TIED
        self.is_exact = self.ties_outputs
        self.is_diagonal = <char*>memset(self.take(self.n_unknowns), 0, self.n_unknowns)
        if self.n_outputs > 1 and self.ties_outputs:
            return 0

        for j in range(self.n_leaves):
            n_rows += self.leaves[j].rows.n
        cdef double room = max(cbrt(FACTOR_WORK / self.n_outputs),
                               sqrt(FACTOR_WORK_PER_ROW * n_rows))
        room = min(room, MOST_IN_A_BLOCK / sqrt(sqrt(self.n_outputs)))
        memset(count, 0, self.n_outputs * sizeof(intp))
        cdef intp* n_terms = <intp*>self.zeros(self.n_unknowns)  # merged levels need room for each
        for j in range(self.n_all):
            n_terms[self.unknown_of[j]] += 1
        # The room goes first to coefficients in the model, and last to those of many levels.
        for rank in range(4):
            for j in range(self.n_unknowns):
                coef = self.coefficient[j]
                term = self.matrix.term + coef.term
                if coef.role == BASE and rank == 2 * term.is_one_of_many + (coef.variance == 0):
                    count[coef.output] += n_terms[j]
                    if count[coef.output] > room:
                        self.is_diagonal[j] = True
                        self.is_exact = False
        return 0

    cdef int _list_columns(self, Leaf* leaf, int32_t* column_of) except -1:
        """List a leaf's columns, links, entries and pairs.

        `column_of` is scratch memory by term, and is all -1 before and after the call. In between,
        it holds j for dense column j, and -2 - j for listed column j.
        """
        cdef intp i, node = leaf.node
        cdef const Coefficient* coef
        cdef const Term* term
        cdef Link* link
        cdef Segment segment = <Segment>self.nodes[node].segment
        cdef bint reads_codes = self._reads_codes(leaf, column_of), is_dense
        cdef double value
        while node >= 0:
            leaf.n_links += self.nodes[node].n
            node = self.nodes[node].parent
        leaf.links = <Link*>self.take(leaf.n_links * sizeof(Link))
        leaf.terms = self.ints(leaf.n_links + 1)
        leaf.shifts = self.doubles(leaf.n_links + 1)
        cdef int32_t* listed = self.ints(leaf.n_links)
        leaf.terms[0] = 0
        leaf.shifts[0] = 0
        leaf.n_dense = 1
        column_of[0] = 0

        # From the leaf upward, so that a column is shifted by its centre in the smallest node.
        node = leaf.node
        link = leaf.links + leaf.n_links
        while node >= 0:
            link -= self.nodes[node].n
            for i in range(self.nodes[node].n):
                coef = (<Segment>self.nodes[node].segment).coefficient + i
                term = self.matrix.term + coef.term
                if segment.is_constant(coef.term):  # so it is a multiple of the intercept
                    value = 0
                    if term.column >= 0:
                        value = self.matrix.value_at(coef.term, position_of(leaf.rows, 0))
                    link[i] = Link(0, (value - coef.centre) / coef.scale,
                                   self.unknown_of[self.nodes[node].first + i], coef.output, 0, -1)
                    continue
                is_dense = term.column >= 0 or reads_codes and column_to_read(term) >= 0
                if column_of[coef.term] == -1 and is_dense:
                    leaf.terms[leaf.n_dense] = coef.term
                    leaf.shifts[leaf.n_dense] = coef.centre
                    column_of[coef.term] = leaf.n_dense
                    leaf.n_dense += 1
                elif column_of[coef.term] == -1:
                    listed[leaf.n_listed] = coef.term
                    column_of[coef.term] = -2 - leaf.n_listed
                    leaf.n_listed += 1
                link[i] = Link(1 / coef.scale, -coef.centre / coef.scale,
                               self.unknown_of[self.nodes[node].first + i], coef.output,
                               column_of[coef.term], -1)
                if link[i].column >= 0:
                    link[i].constant = (leaf.shifts[link[i].column] - coef.centre) / coef.scale
            node = self.nodes[node].parent
        for i in range(leaf.n_links):
            if leaf.links[i].column < 0:
                leaf.links[i].column = leaf.n_dense - 2 - leaf.links[i].column
        for i in range(leaf.n_dense):
            column_of[leaf.terms[i]] = -1

        if leaf.n_listed:
            self._list_entries(leaf, column_of)
        for i in range(leaf.n_listed):
            column_of[listed[i]] = -1
        leaf.n_coefficients = self.n_outputs * leaf.n_dense + leaf.n_listed * self.padded_outputs
        leaf.coefficients = self.doubles(leaf.n_coefficients + 2 * simd.width)
        leaf.dense_coefficients = self.doubles(self.n_outputs * leaf.n_dense + 2 * simd.width)
        return self._list_pairs(leaf)

    cdef bint _reads_codes(self, const Leaf* leaf, int32_t* column_of) noexcept:
        """Return whether a leaf should compute its listed levels as dense columns, from the codes.

        That is faster than reading the entries if the path has few listed terms. `column_of` is
        scratch memory by term, and is all -1 before and after the call.
        """
        cdef intp i, node, mark, count = 0
        cdef const Coefficient* coef
        if not self.matrix.entries_per_row:
            return False
        for mark in range(2):  # the second round takes the marks away
            node = leaf.node
            while node >= 0:
                for i in range(self.nodes[node].n):
                    coef = (<Segment>self.nodes[node].segment).coefficient + i
                    if not mark and column_of[coef.term] < 0:
                        count += self.matrix.term[coef.term].column < 0
                    column_of[coef.term] = -mark
                node = self.nodes[node].parent
        return count <= FEW_INDICATORS + COLUMNS_PER_ENTRY * self.matrix.entries_per_row

    cdef int _list_pairs(self, Leaf* leaf) except -1:
        """Number the pairs of a column and an output that the leaf's Hessian covers."""
        cdef intp i, k, n_columns = leaf.n_dense + leaf.n_listed
        cdef Link* link
        cdef int32_t* pair_of = <int32_t*>leaf.coefficients
        memset(pair_of, 0, self.n_outputs * n_columns * sizeof(int32_t))
        for i in range(leaf.n_links):
            link = leaf.links + i
            leaf.has_diagonal |= self.is_diagonal[link.unknown]
            pair_of[link.output * n_columns + link.column] |= not self.is_diagonal[link.unknown]
        leaf.pair_column = self.ints(leaf.n_links + self.n_outputs)
        leaf.first_pair = <intp*>self.zeros(4 * self.n_outputs + 1)
        leaf.first_own = leaf.first_pair + self.n_outputs + 1
        leaf.first_mixed = leaf.first_own + self.n_outputs
        leaf.n_dense_pairs = leaf.first_mixed + self.n_outputs
        for k in range(self.n_outputs):
            leaf.first_pair[k] = leaf.n_pairs
            for i in range(n_columns):
                if i == 0 or pair_of[k * n_columns + i]:
                    pair_of[k * n_columns + i] = leaf.n_pairs
                    leaf.pair_column[leaf.n_pairs] = i
                    leaf.n_pairs += 1
                    leaf.n_dense_pairs[k] += i < leaf.n_dense
        leaf.is_by_pair = not leaf.has_diagonal and 3 * leaf.n_pairs < self.n_outputs * leaf.n_dense
        leaf.first_pair[self.n_outputs] = leaf.n_pairs
        for i in range(leaf.n_links):
            link = leaf.links + i
            if not self.is_diagonal[link.unknown]:
                link.pair = pair_of[link.output * n_columns + link.column]
        if self.n_outputs > 1:
            self._sort_by_output(leaf)
        return 0

    cdef int _sort_by_output(self, Leaf* leaf) except -1:
        """Put a leaf's links in order of output, by a stable counting sort."""
        cdef intp i, k
        cdef intp* place = <intp*>self.zeros(self.n_outputs + 1)
        cdef Link* ordered = <Link*>self.take(leaf.n_links * sizeof(Link))
        for i in range(leaf.n_links):
            place[leaf.links[i].output + 1] += 1
        for k in range(self.n_outputs):
            place[k + 1] += place[k]
        for i in range(leaf.n_links):
            ordered[place[leaf.links[i].output]] = leaf.links[i]
            place[leaf.links[i].output] += 1
        leaf.links = ordered
        return 0

    cdef int _list_entries(self, Leaf* leaf, const int32_t* column_of) except -1:
        """Copy the entries of the leaf's listed columns into one `Entries` per tile.

        `column_of` has -2 - j for the term of listed column j, as in `_list_columns`.
        """
        cdef const int64_t* start = self.matrix.entry_start
        cdef const int32_t* term = self.matrix.entry_term
        cdef const double* value = self.matrix.entry_value
        cdef intp i, t, row, n
        cdef intp most = 1
        cdef intp n_tiles = (leaf.rows.n - 1) // self.stride + 1
        cdef int64_t e
        cdef Span rows
        for i in range(leaf.rows.n):
            row = self.matrix.source[position_of(leaf.rows, i)]
            most += start[row + 1] - start[row]
        cdef int32_t* starts = self.ints(leaf.rows.n + n_tiles)
        cdef int32_t* places = self.ints(most)
        cdef int32_t* slots = self.ints(most)
        cdef char* values = <char*>self.take(most * self.matrix.precision.item_size if value else 0)
        leaf.entries = <Entries*>self.take(n_tiles * sizeof(Entries))
        with nogil:
            for t in range(n_tiles):
                rows = part_of(leaf.rows, t * self.stride, self.stride)
                n = 0
                for i in range(rows.n):
                    starts[i] = n
                    row = self.matrix.source[position_of(rows, i)]
                    for e in range(start[row], start[row + 1]):
                        places[n] = i
                        slots[n] = -2 - column_of[term[e]]
                        if value and self.matrix.is_single:
                            (<float*>values)[n] = value[e]
                        elif value:
                            (<double*>values)[n] = value[e]
                        n += slots[n] >= 0
                starts[rows.n] = n
                self.most_entries = max(self.most_entries, n)
                leaf.entries[t] = Entries(rows.n, starts, places, slots, NULL)
                if value:
                    leaf.entries[t].value = values
                starts = starts + rows.n + 1
                places = places + n
                slots = slots + n
                values += n * self.matrix.precision.item_size if value else 0
        return 0

    cdef int _plan(self) except -1:
        """Lay out each leaf's sums, divide its tiles into batches, and allocate scratch memory.

        The batches depend on the work alone, so the sums are the same for any number of threads.
        """
        cdef intp i, j, k, size, n_tiles
        cdef double work, hessian_work
        cdef Leaf* leaf
        cdef Places* at
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            at = &self.leaves[j].places
            size = round_up(leaf.n_coefficients, simd.width)
            at.gradient = round_up(3, simd.width)
            at.linear = at.gradient + size
            at.squared = at.linear + size * leaf.has_diagonal
            at.own = at.mixed = at.squared + size * leaf.has_diagonal
            for k in range(self.n_outputs):
                size = leaf.first_pair[k + 1] - leaf.first_pair[k]
                leaf.first_own[k] = at.mixed
                at.mixed += size * size
                self.most_pairs = max(self.most_pairs, leaf.n_dense_pairs[k])
            at.cross = at.mixed
            for k in range(self.n_outputs):
                size = leaf.first_pair[k + 1] - leaf.first_pair[k] - leaf.n_dense_pairs[k]
                leaf.first_mixed[k] = at.cross
                at.cross += size * padded_width(leaf.n_dense_pairs[k])
            at.end = at.cross
            if self.n_outputs > 1 and self.ties_outputs:
                at.end += leaf.n_pairs * leaf.n_pairs
                self.most_pairs = max(self.most_pairs, leaf.n_pairs)
            self.widest = max(self.widest, leaf.n_dense)
            self.most_listed = max(self.most_listed, leaf.n_listed)
            n_tiles = (leaf.rows.n - 1) // self.stride + 1
            work = leaf.rows.n * ((4.0 + self.n_outputs) * (leaf.n_dense + 8)
                                  + 64 * (leaf.n_listed > 0))
            hessian_work = work + leaf.rows.n * (at.end - at.own) / 8.0
            self.work = self.work + work
            self.hessian_work = self.hessian_work + hessian_work
            size = <intp>min(hessian_work / (4 * BLOCK_WORK + 64 * at.end), MOST_BATCHES)
            leaf.first_batch = self.n_batches
            leaf.n_batches = max(min(size, n_tiles, MOST_SUMS // at.end), 1)
            self.n_batches += leaf.n_batches
            if not self.is_exact:
                leaf.fitted = self.doubles(n_tiles * self.stride * self.n_outputs)

        self.batches = <Batch*>self.take(self.n_batches * sizeof(Batch))
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            n_tiles = (leaf.rows.n - 1) // self.stride + 1
            for i in range(leaf.n_batches):
                self.batches[leaf.first_batch + i] = Batch(
                    leaf, n_tiles * i // leaf.n_batches, n_tiles * (i + 1) // leaf.n_batches,
                    self.doubles(leaf.places.end),
                )
        size = ROW_ARRAYS + 3 * self.n_outputs + self.widest + self.most_pairs
        self.scratch_size = size * self.stride
        size = self.most_listed + 2 * self.most_entries + self.stride  # for `pair_of` and `chosen`
        self.scratch_size += round_up(size, PADDING)
        self.scratch = self.doubles(self.scratch_size * n_seats(self.hessian_work))
        return 0

    cdef int evaluate(self, const double* values, double* gradient,
                      bint with_hessian) except -1 nogil:
        """Move the matrix's scores to `values`, and set `loss` and its `gradient` there.

        Both arrays have shape (n_unknowns,). This also sets each segment's `loss`, and measures the
        Hessian if asked. For a split on trial, the matrix's scores stay as they are.
        """
        cdef intp j
        for j in range(self.n_unknowns):
            self.change[j] = values[j] - self.scored[j]
            if not self.leaves[0].rows.positions:  # a split on trial leaves the scores alone
                self.scored[j] = values[j]
        self._run(HESSIAN if with_hessian else LOSS, self.change, gradient)
        self._add_up_losses()
        if with_hessian:
            for j in range(self.n_leaves):
                self._complete_hessian(self.leaves + j)
            self._measure_diagonal()
            self.n_hessians += 1
        return 0

    cdef void _add_up_losses(self) noexcept nogil:
        """Set the loss and the scatter of all rows, and of each segment, from the leaves' sums."""
        cdef intp j, node
        cdef double loss
        cdef Scatter scatter
        cdef void* segment
        self.loss, self.scatter = 0, Scatter(0, 0)
        for j in range(self.n_nodes):
            (<Segment>self.nodes[j].segment).loss = 0
            (<Segment>self.nodes[j].segment).scatter = Scatter(0, 0)
        for j in range(self.n_leaves):
            node = self.leaves[j].node
            loss = self.sums_of(self.leaves + j)[0]
            scatter = (<const Scatter*>(self.sums_of(self.leaves + j) + 1))[0]
            if self.matrix.loss == SQUARED:
                scatter = Scatter(2 * loss, (<Segment>self.nodes[node].segment).weight)
            self.loss += loss
            self.scatter = joined(self.scatter, scatter)
            while node >= 0:
                segment = self.nodes[node].segment
                (<Segment>segment).loss = (<Segment>segment).loss + loss
                (<Segment>segment).scatter = joined((<Segment>segment).scatter, scatter)
                node = self.nodes[node].parent

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Write the exact Hessian times `direction` to `product`.

        This takes a pass over the rows, unless the stored Hessian is exact.
        """
        if not self.is_exact:
            return self._run(PRODUCT, direction, product)
        self.multiply_blocks(direction, product)
        return 0

    cdef void multiply_blocks(self, const double* direction, double* product) noexcept nogil:
        """Write the stored Hessian times `direction` to `product`, without reading any row."""
        cdef intp i, j, k, first, n
        cdef const Leaf* leaf
        cdef const Link* link
        cdef double* total = self.by_pair
        cdef double* image
        for j in range(self.n_unknowns):
            product[j] = self.diagonal[j] * direction[j] if self.is_diagonal[j] else 0
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            image = total + leaf.n_pairs
            fill(total, leaf.n_pairs, 0)
            for i in range(leaf.n_links):
                link = leaf.links + i
                if link.pair >= 0:
                    total[link.pair] += link.factor * direction[link.unknown]
                    total[leaf.first_pair[link.output]] += link.constant * direction[link.unknown]
            for k in range(self.n_outputs):
                first = 0 if self.ties_outputs else leaf.first_pair[k]
                n = leaf.n_pairs if self.ties_outputs else leaf.first_pair[k + 1] - first
                for i in range(leaf.first_pair[k], leaf.first_pair[k + 1]):
                    image[i] = simd.dot(self.hessian_row(leaf, k, i) + first, total + first, n)
            for i in range(leaf.n_links):
                link = leaf.links + i
                if link.pair >= 0:
                    product[link.unknown] += (link.factor * image[link.pair]
                                              + link.constant * image[leaf.first_pair[link.output]])

    cdef int _run(self, Pass task, const double* values, double* out) except -1 nogil:
        """Map `values` to each leaf's columns, pass over the rows, and map the sums back to `out`.

        For a PRODUCT, `values` is the direction and `out` the product. Otherwise `values` is the
        change of the unknowns since the scores were last moved, and `out` is the gradient.
        """
        cdef intp i, j, c, n_sums
        cdef Leaf* leaf
        cdef const Link* link
        cdef double* sums
        cdef const double* more
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            fill(leaf.coefficients, leaf.n_coefficients + 2 * simd.width, 0)
            for i in range(leaf.n_links):
                link = leaf.links + i
                leaf.coefficients[self.place_of(leaf, link)] += link.factor * values[link.unknown]
                leaf.coefficients[link.output * leaf.n_dense] += (
                    link.constant * values[link.unknown]
                )
            self.matrix.precision.convert(leaf.dense_coefficients, leaf.coefficients,
                                          round_up(self.n_outputs * leaf.n_dense, simd.width))
        self.task = task
        share_tasks(sum_batch, <void*>self, self.n_batches,
                    self.hessian_work if task == HESSIAN else self.work)

        fill(out, self.n_unknowns, 0)
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            sums = self.batches[leaf.first_batch].sums
            n_sums = leaf.places.end if task == HESSIAN else leaf.places.linear
            for c in range(leaf.first_batch + 1, leaf.first_batch + leaf.n_batches):
                more = self.batches[c].sums
                for i in range(n_sums):
                    sums[i] += more[i]
            sums += leaf.places.gradient
            for i in range(leaf.n_links):
                link = leaf.links + i
                out[link.unknown] += (link.factor * sums[self.place_of(leaf, link)]
                                      + link.constant * sums[link.output * leaf.n_dense])
        return 0

    cdef void _complete_hessian(self, const Leaf* leaf) noexcept nogil:
        """Fill in the rows that `hessian_row` gives, from the upper triangles that were summed."""
        cdef intp i, j, k, first, n, n_dense
        cdef double* own
        cdef const double* mixed
        cdef double* whole = <double*>self.sums_of(leaf) + leaf.places.cross
        for k in range(self.n_outputs):
            own = <double*>self.sums_of(leaf) + leaf.first_own[k]
            first = leaf.first_pair[k]
            n = leaf.first_pair[k + 1] - leaf.first_pair[k]
            n_dense = leaf.n_dense_pairs[k]
            mixed = self.sums_of(leaf) + leaf.first_mixed[k]
            for i in range(n_dense, n):
                for j in range(n_dense):
                    own[j * n + i] = mixed[(i - n_dense) * padded_width(n_dense) + j]
            for i in range(n):
                for j in range(i):
                    own[i * n + j] = own[j * n + i]
            if leaf.places.end == leaf.places.cross:  # there are no blocks between outputs
                continue
            for i in range(first, first + n):
                memcpy(whole + i * leaf.n_pairs + first, own + (i - first) * n, n * sizeof(double))
                for j in range(first + n, leaf.n_pairs):
                    whole[i * leaf.n_pairs + j] *= -1
                    whole[j * leaf.n_pairs + i] = whole[i * leaf.n_pairs + j]

    cdef void _measure_diagonal(self) noexcept nogil:
        """Set the Hessian's `diagonal` and `total_curvature` from the leaves' sums.

        A link with factor f and constant c adds sum(h (f x + c)^2), where x is its column and h is
        a row's curvature.
        """
        cdef intp i, j, k
        cdef const Leaf* leaf
        cdef const Link* link
        cdef double total, linear, squared
        fill(self.diagonal, self.n_unknowns, 0)
        self.total_curvature = 0
        for j in range(self.n_leaves):
            leaf = self.leaves + j
            for k in range(self.n_outputs):
                self.total_curvature += self.sums_of(leaf)[leaf.first_own[k]]
            for i in range(leaf.n_links):
                link = leaf.links + i
                k = leaf.links[i].output
                total = self.sums_of(leaf)[leaf.first_own[k]]
                if link.pair >= 0:
                    linear = self.hessian_row(leaf, k, link.pair)[leaf.first_pair[k]]
                    squared = self.hessian_row(leaf, k, link.pair)[link.pair]
                else:
                    linear = self.sums_of(leaf)[leaf.places.linear + self.place_of(leaf, link)]
                    squared = self.sums_of(leaf)[leaf.places.squared + self.place_of(leaf, link)]
                self.diagonal[link.unknown] += max(
                    link.factor * (link.factor * squared + 2 * link.constant * linear)
                    + link.constant * link.constant * total, 0
                )

    cdef void _sum_batch(self, const Batch* batch, double* memory) noexcept nogil:
        """Compute the sums that `task` asks for over one batch, in a thread's scratch `memory`."""
        cdef const Leaf* leaf = batch.leaf
        cdef intp i, k, t
        cdef intp stride = self.stride
        cdef intp n_outputs = self.n_outputs
        cdef double* score
        cdef Span rows
        cdef Scratch scratch
        scratch.factors = memory + (ROW_ARRAYS + n_outputs) * stride
        scratch.converted = <char*>(scratch.factors + n_outputs * stride)
        scratch.columns = <char*>(scratch.factors + 2 * n_outputs * stride)
        scratch.weighted = scratch.columns + self.widest * stride * sizeof(double)
        scratch.pair_of = <int32_t*>(scratch.weighted + self.most_pairs * stride * sizeof(double))
        scratch.chosen = scratch.pair_of + round_up(self.most_listed, 2)
        fill(batch.sums, leaf.places.end if self.task == HESSIAN else leaf.places.linear, 0)
        for t in range(batch.first_tile, batch.end_tile):
            rows = part_of(leaf.rows, t * stride, stride)
            scratch.entries = NULL
            if leaf.n_listed:
                scratch.entries = leaf.entries + t
            scratch.tile = self.matrix.read_tile(rows, stride, memory)
            scratch.tile.scatter = <Scatter*>(batch.sums + 1)
            self.matrix.read_terms(rows, leaf.terms, leaf.shifts, leaf.n_dense,
                                   self.matrix.precision, stride, scratch.columns)
            self._combine(leaf, &scratch)
            if self.task == PRODUCT:
                scratch.tile.fitted = leaf.fitted + t * stride * n_outputs
                simd.apply_curvature(&scratch.tile, scratch.factors)
            else:
                for k in range(n_outputs):
                    score = scratch.tile.fitted + k * stride
                    for i in range(rows.n):
                        score[i] += scratch.factors[k * stride + i]
                    if not rows.positions:  # a split on trial leaves the scores alone
                        memcpy(self.matrix.score + k * self.matrix.n_rows + rows.first, score,
                               rows.n * sizeof(double))
                batch.sums[0] += simd.evaluate(&scratch.tile, scratch.factors)
                if leaf.fitted:
                    memcpy(leaf.fitted + t * stride * n_outputs, scratch.tile.fitted,
                           stride * n_outputs * sizeof(double))
            self._add_sums(leaf, &scratch, batch.sums + leaf.places.gradient)
            if self.task == HESSIAN:
                simd.curvature(&scratch.tile, scratch.factors)
                for k in range(n_outputs):
                    self._add_own_block(leaf, k, &scratch, batch.sums)
                if leaf.places.end > leaf.places.cross:
                    self._add_cross_blocks(leaf, &scratch, batch.sums + leaf.places.cross)
                if leaf.has_diagonal:
                    self._add_diagonal(leaf, &scratch, batch.sums)

    cdef void _combine(self, const Leaf* leaf, Scratch* scratch) noexcept nogil:
        """Set `factors` to what the leaf's coefficients add to each output."""
        cdef const Precision* precision = self.matrix.precision
        cdef intp k
        if not leaf.is_by_pair:
            precision.combine(scratch.factors, self.n_outputs, leaf.dense_coefficients,
                              scratch.columns, self.stride, leaf.n_dense, scratch.tile.n)
        if leaf.is_by_pair:
            for k in range(self.n_outputs):
                precision.combine_some(
                    scratch.factors + k * self.stride,
                    <char*>leaf.dense_coefficients + k * leaf.n_dense * precision.item_size,
                    scratch.columns, self.stride, leaf.pair_column + leaf.first_pair[k],
                    leaf.n_dense_pairs[k], scratch.tile.n,
                )
        if scratch.entries:
            precision.add_sparse_scores(scratch.factors, self.stride, self.n_outputs,
                                        leaf.coefficients + self.n_outputs * leaf.n_dense,
                                        scratch.entries, scratch.entries.value)

    cdef void _add_sums(self, const Leaf* leaf, Scratch* scratch, double* sums) noexcept nogil:
        """Add each column times each output's `factors`, which are left in `converted`."""
        cdef const Precision* precision = self.matrix.precision
        cdef intp k
        cdef intp stride = self.stride
        cdef intp step = self.stride * precision.item_size
        for k in range(self.n_outputs):
            precision.convert(scratch.converted + k * step, scratch.factors + k * stride,
                              scratch.tile.n)
            if leaf.is_by_pair:
                precision.add_inner_some(sums + k * leaf.n_dense, scratch.converted + k * step,
                                         scratch.columns, stride,
                                         leaf.pair_column + leaf.first_pair[k],
                                         leaf.n_dense_pairs[k], scratch.tile.n)
        if not leaf.is_by_pair:
            precision.add_inner(sums, leaf.n_dense, scratch.converted, self.n_outputs,
                                scratch.columns, leaf.n_dense, stride, scratch.tile.n, False)
        if scratch.entries:
            precision.add_sparse_sums(sums + self.n_outputs * leaf.n_dense, scratch.converted,
                                      stride, self.n_outputs, scratch.entries)

    cdef void _add_own_block(self, const Leaf* leaf, intp output, Scratch* scratch,
                             double* sums) noexcept nogil:
        """Add a tile's part of one output's block of the Hessian, as an upper triangle.

        The block is X' diag(h) X, with the curvatures h in `factors`. Its dense part is computed as
        the product of sqrt(h) X with itself.
        """
        cdef const Precision* precision = self.matrix.precision
        cdef const int32_t* column = leaf.pair_column + leaf.first_pair[output]
        cdef intp j, size = leaf.first_pair[output + 1] - leaf.first_pair[output]
        cdef intp n = scratch.tile.n
        cdef intp n_kept = n
        cdef intp n_dense = leaf.n_dense_pairs[output]
        cdef intp step = self.stride * precision.item_size
        cdef double* curvature = scratch.factors + output * self.stride
        cdef double[TILE_ROWS] roots
        cdef int32_t[TILE_ROWS] kept
        if self.thins and n_dense * n >= WORK_TO_THIN:
            n_kept = thin(curvature, n, kept, roots)
        if n_kept < n:
            n = round_up(n_kept, PADDING)
            fill(roots + n_kept, n - n_kept, 0)
            for j in range(n_kept, n):
                kept[j] = 0
            for j in range(n_dense):
                precision.gather_rows(scratch.weighted + j * step, 0,
                                      scratch.columns + column[j] * step, 1, 0, kept, n)
            simd.square_root(roots, n)
            precision.convert(scratch.converted, roots, n)
            precision.multiply_rows(scratch.weighted, scratch.weighted, scratch.converted, n_dense,
                                    self.stride, n)
        else:
            memcpy(roots, curvature, n * sizeof(double))
            simd.square_root(roots, n)
            self._weigh_dense(leaf, output, scratch, roots, scratch.weighted)
        precision.add_inner(sums + leaf.first_own[output], size, scratch.weighted, n_dense,
                            scratch.weighted, n_dense, self.stride, n, True)
        if size > n_dense:
            self._add_listed(leaf, output, scratch, sums)

    cdef void _add_listed(self, const Leaf* leaf, intp output, Scratch* scratch,
                          double* sums) noexcept nogil:
        """Add the products of an output's listed columns with all of its columns."""
        cdef const Precision* precision = self.matrix.precision
        cdef const Entries* entries = scratch.entries
        cdef const double* curvature = scratch.factors + output * self.stride
        cdef intp size = leaf.first_pair[output + 1] - leaf.first_pair[output]
        cdef intp i, e, other
        cdef intp n = 0
        cdef intp n_dense = leaf.n_dense_pairs[output]
        cdef double* block = sums + leaf.first_own[output] + n_dense * (size + 1)
        cdef double product
        cdef bint is_single = self.matrix.is_single

        # Keep the entries of this output's pairs, in the rows that have any curvature.
        cdef char* values = <char*>scratch.chosen
        cdef int32_t* rows = scratch.chosen + 2 * self.most_entries
        cdef int32_t* slots = rows + self.most_entries
        cdef int32_t* starts = slots + self.most_entries
        cdef Entries chosen = Entries(entries.n_rows, starts, rows, slots, NULL)
        if entries.value:
            chosen.value = values
        self._place_listed(leaf, output, scratch)
        for i in range(entries.n_rows):
            starts[i] = n
            if not curvature[i]:
                continue
            for e in range(entries.start[i], entries.start[i + 1]):
                if scratch.pair_of[entries.slot[e]]:
                    rows[n] = i
                    slots[n] = scratch.pair_of[entries.slot[e]] - n_dense
                    if entries.value:
                        memcpy(values + n * precision.item_size,
                               <char*>entries.value + e * precision.item_size, precision.item_size)
                    product = curvature[i] * entry_value(&chosen, n, is_single)
                    for other in range(starts[i], n + 1):
                        block[min(slots[other], slots[n]) * size + max(slots[other], slots[n])] += (
                            product * entry_value(&chosen, other, is_single)
                        )
                    n += 1
        starts[entries.n_rows] = n
        self._weigh_dense(leaf, output, scratch, curvature, scratch.weighted)
        precision.add_sparse_sums(sums + leaf.first_mixed[output], scratch.weighted, self.stride,
                                  n_dense, &chosen)

    cdef void _add_cross_blocks(self, const Leaf* leaf, Scratch* scratch,
                                double* sums) noexcept nogil:
        """Add a tile's part of the Hessian's blocks between classes, with the opposite sign.

        The block of classes k and l is -X' diag(w p_k p_l) X, for weights w and probabilities p.
        `_complete_hessian` puts in the minus sign.
        """
        cdef const Precision* precision = self.matrix.precision
        cdef const Entries* entries = scratch.entries
        cdef intp i, k, e, first, end
        cdef intp stride = self.stride
        cdef intp step = stride * precision.item_size
        cdef double[TILE_ROWS] roots
        cdef double[TILE_ROWS] factor
        cdef double value
        memcpy(roots, scratch.tile.weight, scratch.tile.n * sizeof(double))
        simd.square_root(roots, scratch.tile.n)
        for k in range(self.n_outputs):
            first, end = leaf.first_pair[k], leaf.first_pair[k + 1]
            for i in range(scratch.tile.n):
                factor[i] = roots[i] * scratch.tile.fitted[k * stride + i]
            self._weigh_dense(leaf, k, scratch, factor, scratch.weighted + first * step)
            if first + leaf.n_dense_pairs[k] == end:
                continue
            memset(scratch.weighted + (first + leaf.n_dense_pairs[k]) * step, 0,
                   (end - first - leaf.n_dense_pairs[k]) * step)
            self._place_listed(leaf, k, scratch)
            for e in range(entries.start[entries.n_rows]):
                if scratch.pair_of[entries.slot[e]]:
                    i = (first + scratch.pair_of[entries.slot[e]]) * stride + entries.row[e]
                    value = factor[entries.row[e]] * entry_value(entries, e, self.matrix.is_single)
                    if self.matrix.is_single:
                        (<float*>scratch.weighted)[i] = value
                    else:
                        (<double*>scratch.weighted)[i] = value
        for k in range(self.n_outputs - 1):
            first, end = leaf.first_pair[k], leaf.first_pair[k + 1]
            precision.add_inner(sums + first * leaf.n_pairs + end, leaf.n_pairs,
                                scratch.weighted + first * step, end - first,
                                scratch.weighted + end * step, leaf.n_pairs - end, stride,
                                scratch.tile.n, False)

    cdef void _add_diagonal(self, const Leaf* leaf, Scratch* scratch, double* sums) noexcept nogil:
        """Add each column, and its square, times the curvatures. This overwrites the columns."""
        cdef const Precision* precision = self.matrix.precision
        cdef intp j, step = self.stride * precision.item_size
        cdef char* column
        self._add_sums(leaf, scratch, sums + leaf.places.linear)
        for j in range(leaf.n_dense):
            column = scratch.columns + j * step
            precision.multiply_rows(column, column, column, 1, self.stride, scratch.tile.n)
        precision.add_inner(sums + leaf.places.squared, leaf.n_dense, scratch.converted,
                            self.n_outputs, scratch.columns, leaf.n_dense, self.stride,
                            scratch.tile.n, False)
        if scratch.entries:
            add_squares(sums + leaf.places.squared + self.n_outputs * leaf.n_dense, scratch.factors,
                        self.stride, self.n_outputs, self.padded_outputs, scratch.entries,
                        self.matrix.is_single)

    cdef void _weigh_dense(self, const Leaf* leaf, intp output, Scratch* scratch,
                           const double* factor, char* out) noexcept nogil:
        """Write the dense columns of an output's pairs side by side, each times `factor`."""
        cdef const Precision* precision = self.matrix.precision
        cdef const int32_t* column = leaf.pair_column + leaf.first_pair[output]
        cdef intp end
        cdef intp j = 0
        cdef intp step = self.stride * precision.item_size
        precision.convert(scratch.converted, factor, scratch.tile.n)
        while j < leaf.n_dense_pairs[output]:
            end = j + 1
            while end < leaf.n_dense_pairs[output] and column[end] == column[end - 1] + 1:
                end += 1
            precision.multiply_rows(out + j * step, scratch.columns + column[j] * step,
                                    scratch.converted, end - j, self.stride, scratch.tile.n)
            j = end

    cdef void _place_listed(self, const Leaf* leaf, intp output, Scratch* scratch) noexcept nogil:
        """Set `pair_of` to each listed column's index among one output's pairs, or to 0 if none."""
        cdef const int32_t* column = leaf.pair_column + leaf.first_pair[output]
        cdef intp j
        memset(scratch.pair_of, 0, leaf.n_listed * sizeof(int32_t))
        for j in range(leaf.n_dense_pairs[output],
                       leaf.first_pair[output + 1] - leaf.first_pair[output]):
            scratch.pair_of[column[j] - leaf.n_dense] = j

    cdef void copy_out(self, const double* values) noexcept:
        """Write the unknowns' values to their coefficients, and to those that share them."""
        cdef intp node, i
        cdef Coefficient* coef
        for node in range(self.n_nodes):
            coef = (<Segment>self.nodes[node].segment).coefficient
            for i in range(self.nodes[node].n):
                coef[i].value = values[self.unknown_of[self.nodes[node].first + i]]
                coef[i].variance = self.coefficient[
                    self.unknown_of[self.nodes[node].first + i]
                ].variance

    cdef inline const double* sums_of(self, const Leaf* leaf) noexcept nogil:
        """Return a leaf's total sums, which `_run` has added into those of its first batch."""
        return self.batches[leaf.first_batch].sums

    cdef inline intp place_of(self, const Leaf* leaf, const Link* link) noexcept nogil:
        """Return the index of a link's column and output in a leaf's coefficients or gradient."""
        if link.column < leaf.n_dense:
            return link.output * leaf.n_dense + link.column
        return (self.n_outputs * leaf.n_dense + (link.column - leaf.n_dense) * self.padded_outputs
                + link.output)

    cdef inline const double* hessian_row(self, const Leaf* leaf, intp output,
                                          intp pair) noexcept nogil:
        """Return a pointer to the row of `pair` in a leaf's Hessian, to be indexed by pair.

        Unless outputs are tied, only the pairs of `output` may be read from it.
        """
        cdef intp first = leaf.first_pair[output]
        if leaf.places.end > leaf.places.cross:
            return self.sums_of(leaf) + leaf.places.cross + pair * leaf.n_pairs
        return (self.sums_of(leaf) + leaf.first_own[output] - first
                + (pair - first) * (leaf.first_pair[output + 1] - first))


cdef void sum_batch(void* likelihood, intp index, intp seat) noexcept nogil:
    """Sum batch number `index`, on the thread that has the scratch memory number `seat`."""
    (<Likelihood>likelihood)._sum_batch(
        (<Likelihood>likelihood).batches + index,
        (<Likelihood>likelihood).scratch + seat * (<Likelihood>likelihood).scratch_size,
    )


cdef inline Scatter joined(Scatter one, Scatter other) noexcept nogil:
    return Scatter(one.squares + other.squares, one.n_rows + other.n_rows)


cdef inline intp padded_width(intp n) noexcept nogil:
    """Return the room that the sparse kernels use for a listed column's sums with `n` factors."""
    return 1 if n == 1 else round_up(n, simd.width)


cdef intp thin(double* curvature, intp n, int32_t* kept, double* own) noexcept nogil:
    """Concentrate small curvatures on fewer rows, so that the Hessian is cheaper to sum.

    A row with at least the mean curvature is kept. The smaller curvatures are added up in order,
    and each time that their sum reaches the mean, one row is kept with the mean as its curvature.

    Returns the number of rows kept. `kept` lists them, `own` has their curvatures, and `curvature`
    is overwritten to match. If that would not halve the rows, it returns `n` and leaves `curvature`
    as it was.
    """
    cdef double least = simd.total(curvature, n) / n
    cdef double held = least / 2
    cdef intp i, n_kept = 0
    cdef bint is_small, is_due
    for i in range(n):
        is_small = curvature[i] < least
        held += curvature[i] if is_small else 0
        is_due = held >= least
        held -= least if is_due else 0
        kept[n_kept] = i
        own[n_kept] = max(curvature[i], least)
        n_kept += is_due | (not is_small)
    if not 0 < 2 * n_kept < n:
        return n
    fill(curvature, n, 0)
    for i in range(n_kept):
        curvature[kept[i]] = own[i]
    return n_kept


cdef inline double entry_value(const Entries* entries, intp e, bint is_single) noexcept nogil:
    if not entries.value:
        return 1
    return (<const float*>entries.value)[e] if is_single else (<const double*>entries.value)[e]


cdef void add_squares(double* sums, const double* factors, intp stride, intp n_outputs,
                      intp padded, const Entries* entries, bint is_single) noexcept nogil:
    """Add each listed column's squares times each output's factors."""
    cdef intp e, k
    cdef double square
    for e in range(entries.start[entries.n_rows]):
        square = entry_value(entries, e, is_single) ** 2
        for k in range(n_outputs):
            sums[entries.slot[e] * padded + k] += square * factors[k * stride + entries.row[e]]

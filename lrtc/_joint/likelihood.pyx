"""The loss of some segments' coefficients, with its derivatives: every pass over the rows.

Each leaf is summed once, over the distinct terms on its path. A coefficient of any node above it
is a multiple of one such column plus a constant, so its sums follow by a linear map.
"""

cimport cython
from libc.math cimport cbrt, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from lrtc._joint.matrix cimport BASE, INTERCEPT, PADDING, Term, part_of, position_of
from lrtc._native.team cimport BLOCK_WORK, n_seats, share
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport TILE_ROWS, Kernels, Precision, best_kernels, round_up

from lrtc._config import tuning


cdef const Kernels* simd = best_kernels()

cdef double FACTOR_WORK = tuning.FACTOR_WORK, FACTOR_WORK_PER_ROW = tuning.FACTOR_WORK_PER_ROW
cdef intp MOST_TIED = tuning.MOST_TIED, MOST_IN_A_BLOCK = tuning.MOST_IN_A_BLOCK

cdef enum:
    MOST_SUMS = 1 << 22  # in all batches of a leaf
    MOST_BATCHES = 64


@cython.final
cdef class Likelihood(Workspace):
    """The unknowns are the coefficients of `tops` and of all segments below them.

    All other coefficients act as an offset, since the matrix's scores include them. The scores
    must include the unknowns' values too, unless they are `unscored`.

    The Hessian is exact where that is cheap. With many classes it leaves out the entries between
    classes, unless it is told to tie outputs, and of many base terms it keeps only the diagonal.
    Its products are always exact.
    """

    def __init__(self, TermMatrix matrix, tops, bint unscored=False, bint ties_outputs=False):
        cdef Segment top
        cdef intp j, n_nodes = 0
        self.matrix, self.segments, self.n_outputs = matrix, [], matrix.n_outputs
        self.padded_outputs = 1 if self.n_outputs == 1 else round_up(self.n_outputs, simd.width)
        for top in tops:
            n_nodes += len(top.walk())
        self.nodes = <Node*>self.take(n_nodes * sizeof(Node))
        self.leaves = <Leaf*>memset(self.take(n_nodes * sizeof(Leaf)), 0, n_nodes * sizeof(Leaf))
        for top in tops:
            self._list_nodes(top, -1)
        self._list_unknowns()
        self.ties_outputs = ties_outputs
        self._choose_blocks()
        cdef int32_t* column_of = self.ints(matrix.n_terms)
        memset(column_of, -1, matrix.n_terms * sizeof(int32_t))
        for j in range(self.n_leaves):
            self._describe(self.leaves + j, column_of)
        self._plan()
        self.scored, self.diagonal = self.zeros(self.n_unknowns), self.zeros(self.n_unknowns)
        self.change = self.doubles(self.n_unknowns)
        self.by_pair = self.doubles(2 * (self.n_all + self.n_outputs))
        for j in range(0 if unscored else self.n_unknowns):
            self.scored[j] = self.coefficient[j].value

    cdef int _list_nodes(self, Segment segment, intp parent) except -1:
        """A top shares a block with its children. Further down, two siblings share one."""
        cdef intp index = self.n_nodes, block = index
        if parent >= 0 and self.nodes[parent].parent < 0:
            block = parent
        elif parent >= 0:
            block = parent + 1  # the first child
        self.nodes[index] = Node(<void*>segment, parent, self.n_all, segment.n_coefficients, block)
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
        """Coefficients that share a value are one unknown. Their leader comes first.

        A `leader` of -2 - j names unknown j itself, which may be of any segment above.
        """
        cdef intp node, i, leader
        cdef Coefficient* own
        cdef int32_t* unknown_of
        self.coefficient = <Coefficient**>self.take(self.n_all * sizeof(Coefficient*))
        self.node_of, self.unknown_of = self.ints(self.n_all), self.ints(self.n_all)
        for node in range(self.n_nodes):
            own = (<Segment>self.nodes[node].segment).coefficient
            unknown_of = self.unknown_of + self.nodes[node].first
            for i in range(self.nodes[node].n):
                if own[i].leader < -1:
                    unknown_of[i] = -2 - own[i].leader
                    continue
                if own[i].leader < 0:
                    self.coefficient[self.n_unknowns], self.node_of[self.n_unknowns] = own + i, node
                    unknown_of[i] = self.n_unknowns
                    self.n_unknowns += 1
                    continue
                leader = i - 1
                while own[leader].leader >= 0:
                    leader -= 1
                unknown_of[i] = unknown_of[leader]
        return 0

    cdef int _choose_blocks(self) except -1:
        """Decide how much of the Hessian to measure, so that factoring costs less than summing."""
        cdef intp j, rank, n_rows = 0, longest = 0
        cdef intp* count = <intp*>self.zeros(max(self.n_nodes, self.n_outputs))
        cdef const Coefficient* own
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
        # The room goes first to coefficients in the model, and last to those of many levels.
        for rank in range(4):
            for j in range(self.n_unknowns):
                own = self.coefficient[j]
                term = self.matrix.term + own.term
                if own.role == BASE and rank == 2 * term.is_one_of_many + (own.variance == 0):
                    count[own.output] += 1
                    if count[own.output] > room:
                        self.is_diagonal[j], self.is_exact = True, False
        return 0

    cdef int _describe(self, Leaf* leaf, int32_t* column_of) except -1:
        """List a leaf's columns and links. `column_of` is -1 for every term, before and after."""
        cdef intp i, node = leaf.node
        cdef const Coefficient* own
        cdef Link* link
        while node >= 0:
            leaf.n_links += self.nodes[node].n
            node = self.nodes[node].parent
        leaf.links = <Link*>self.take(leaf.n_links * sizeof(Link))
        leaf.terms, leaf.shifts = self.ints(leaf.n_links + 1), self.doubles(leaf.n_links + 1)
        cdef int32_t* listed = self.ints(leaf.n_links)
        leaf.terms[0], leaf.shifts[0], leaf.n_dense, column_of[0] = 0, 0, 1, 0

        # From the leaf upward, so that a column is shifted by its centre in the smallest node.
        node, link = leaf.node, leaf.links + leaf.n_links
        while node >= 0:
            link -= self.nodes[node].n
            for i in range(self.nodes[node].n):
                own = (<Segment>self.nodes[node].segment).coefficient + i
                if column_of[own.term] == -1 and self.matrix.term[own.term].column >= 0:
                    leaf.terms[leaf.n_dense], leaf.shifts[leaf.n_dense] = own.term, own.centre
                    column_of[own.term] = leaf.n_dense
                    leaf.n_dense += 1
                elif column_of[own.term] == -1:
                    listed[leaf.n_listed], column_of[own.term] = own.term, -2 - leaf.n_listed
                    leaf.n_listed += 1
                link[i] = Link(1 / own.scale, -own.centre / own.scale,
                               self.unknown_of[self.nodes[node].first + i], own.output,
                               column_of[own.term], -1)
                if link[i].column >= 0:
                    link[i].constant = (leaf.shifts[link[i].column] - own.centre) / own.scale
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
        leaf.first_pair = <intp*>self.take(2 * (self.n_outputs + 1) * sizeof(intp))
        leaf.first_own = leaf.first_pair + self.n_outputs + 1
        for k in range(self.n_outputs):
            leaf.first_pair[k] = leaf.n_pairs
            for i in range(n_columns):
                if i == 0 or pair_of[k * n_columns + i]:
                    pair_of[k * n_columns + i], leaf.pair_column[leaf.n_pairs] = leaf.n_pairs, i
                    leaf.n_pairs += 1
        leaf.first_pair[self.n_outputs] = leaf.n_pairs
        for i in range(leaf.n_links):
            link = leaf.links + i
            if not self.is_diagonal[link.unknown]:
                link.pair = pair_of[link.output * n_columns + link.column]
        if self.n_outputs > 1:
            self._sort_by_output(leaf)
        return 0

    cdef int _sort_by_output(self, Leaf* leaf) except -1:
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
        """Copy the entries of the leaf's listed columns, for which `column_of` is -2 or less."""
        cdef const int64_t* start = self.matrix.entry_start
        cdef const int32_t* term = self.matrix.entry_term
        cdef const double* value = self.matrix.entry_value
        cdef intp i, t, row, n, most = 1, n_tiles = (leaf.rows.n - 1) // self.stride + 1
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
                rows, n = part_of(leaf.rows, t * self.stride, self.stride), 0
                for i in range(rows.n):
                    starts[i], row = n, self.matrix.source[position_of(rows, i)]
                    for e in range(start[row], start[row + 1]):
                        places[n], slots[n] = i, -2 - column_of[term[e]]
                        if value and self.matrix.is_single:
                            (<float*>values)[n] = value[e]
                        elif value:
                            (<double*>values)[n] = value[e]
                        n += slots[n] >= 0
                starts[rows.n] = n
                leaf.entries[t] = Entries(rows.n, starts, places, slots, NULL)
                if value:
                    leaf.entries[t].value = values
                starts, places, slots = starts + rows.n + 1, places + n, slots + n
                values += n * self.matrix.precision.item_size if value else 0
        return 0

    cdef int _plan(self) except -1:
        """Lay out each leaf's sums, and cut it into batches by its work alone."""
        cdef intp i, j, k, size, n_tiles, n_sums
        cdef double work, hessian_work
        cdef Leaf* leaf
        cdef Places* at
        for j in range(self.n_leaves):
            leaf, at = self.leaves + j, &self.leaves[j].places
            size = round_up(leaf.n_coefficients, simd.width)
            at.gradient, at.linear = simd.width, simd.width + size
            at.squared = at.linear + size * leaf.has_diagonal
            at.own = at.cross = at.squared + size * leaf.has_diagonal
            for k in range(self.n_outputs):
                size = leaf.first_pair[k + 1] - leaf.first_pair[k]
                leaf.first_own[k] = at.cross
                at.cross += size * size
                self.most_pairs = max(self.most_pairs, size)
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
            self.work, self.hessian_work = self.work + work, self.hessian_work + hessian_work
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
        self.scratch_size = (2 + 3 * self.n_outputs + self.widest + self.most_pairs) * self.stride
        self.scratch_size += round_up(self.most_listed, PADDING)
        self.scratch = self.doubles(self.scratch_size * n_seats(self.hessian_work))
        return 0

    cdef int evaluate(self, const double* values, double* gradient,
                      bint with_hessian) except -1 nogil:
        """Move the matrix's scores to `values`, and set `loss` and its `gradient` there."""
        cdef intp j, node
        cdef double loss
        for j in range(self.n_unknowns):
            self.change[j], self.scored[j] = values[j] - self.scored[j], values[j]
        self._run(HESSIAN if with_hessian else LOSS, self.change, gradient)
        self.loss = 0
        for j in range(self.n_nodes):
            (<Segment>self.nodes[j].segment).loss = 0
        for j in range(self.n_leaves):
            loss, node = self.sums_of(self.leaves + j)[0], self.leaves[j].node
            self.loss += loss
            while node >= 0:
                (<Segment>self.nodes[node].segment).loss = (
                    (<Segment>self.nodes[node].segment).loss + loss
                )
                node = self.nodes[node].parent
        if with_hessian:
            for j in range(self.n_leaves):
                self._complete_hessian(self.leaves + j)
            self._measure_diagonal()
        return 0

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Multiply by the whole Hessian. Unless the measured one is exact, that takes a pass."""
        if not self.is_exact:
            return self._run(PRODUCT, direction, product)
        self.multiply_blocks(direction, product)
        return 0

    cdef void multiply_blocks(self, const double* direction, double* product) noexcept nogil:
        """Multiply by the Hessian as it was last measured."""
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
        """Map `values` to each leaf's columns, pass over the rows, and map their sums back."""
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
        share(sum_batch, <void*>self, self.n_batches,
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
        cdef intp i, j, k, first, n
        cdef double* own
        cdef double* whole = <double*>self.sums_of(leaf) + leaf.places.cross
        for k in range(self.n_outputs):
            own = <double*>self.sums_of(leaf) + leaf.first_own[k]
            first, n = leaf.first_pair[k], leaf.first_pair[k + 1] - leaf.first_pair[k]
            for i in range(n):
                for j in range(i):
                    own[i * n + j] = own[j * n + i]
            for i in range(first, first + n if leaf.places.end > leaf.places.cross else 0):
                memcpy(whole + i * leaf.n_pairs + first, own + (i - first) * n, n * sizeof(double))
                for j in range(first + n, leaf.n_pairs):
                    whole[i * leaf.n_pairs + j] *= -1
                    whole[j * leaf.n_pairs + i] = whole[i * leaf.n_pairs + j]

    cdef void _measure_diagonal(self) noexcept nogil:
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
                link, k = leaf.links + i, leaf.links[i].output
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

    cdef void _sum_batch(self, const Batch* batch, double* scratch) noexcept nogil:
        cdef const Leaf* leaf = batch.leaf
        cdef const Precision* precision = self.matrix.precision
        cdef intp i, k, t, stride = self.stride, n_outputs = self.n_outputs
        cdef double* factors = scratch + (2 + n_outputs) * stride
        cdef char* narrowed = <char*>(factors + n_outputs * stride)
        cdef char* columns = <char*>(factors + 2 * n_outputs * stride)
        cdef char* weighted = columns + self.widest * stride * sizeof(double)
        cdef const Entries* entries = NULL
        cdef double* score
        cdef Span rows
        cdef Tile tile
        fill(batch.sums, leaf.places.end if self.task == HESSIAN else leaf.places.linear, 0)
        for t in range(batch.first_tile, batch.end_tile):
            rows = part_of(leaf.rows, t * stride, stride)
            tile = self.matrix.read_tile(rows, stride, scratch)
            self.matrix.read_terms(rows, leaf.terms, leaf.shifts, leaf.n_dense, precision, stride,
                                   columns)
            precision.combine(factors, n_outputs, leaf.dense_coefficients, columns, stride,
                              leaf.n_dense, tile.n)
            if leaf.n_listed:
                entries = leaf.entries + t
                precision.add_sparse_scores(factors, stride, n_outputs,
                                            leaf.coefficients + n_outputs * leaf.n_dense, entries,
                                            entries.value)
            if self.task == PRODUCT:
                tile.fitted = leaf.fitted + t * stride * n_outputs
                simd.apply_curvature(&tile, factors)
            else:
                for k in range(n_outputs):
                    score = tile.fitted + k * stride
                    for i in range(rows.n):
                        score[i] += factors[k * stride + i]
                    if not rows.positions:  # a split on trial is never moved
                        memcpy(self.matrix.score + k * self.matrix.n_rows + rows.first, score,
                               rows.n * sizeof(double))
                batch.sums[0] += simd.evaluate(&tile, factors)
                if leaf.fitted:
                    memcpy(leaf.fitted + t * stride * n_outputs, tile.fitted,
                           stride * n_outputs * sizeof(double))
            self._add_sums(leaf, &tile, columns, entries, factors, narrowed,
                           batch.sums + leaf.places.gradient)
            if self.task == HESSIAN:
                self._add_hessian(leaf, &tile, columns, entries, factors, narrowed, weighted,
                                  batch.sums)

    cdef void _add_sums(self, const Leaf* leaf, const Tile* tile, const char* columns,
                        const Entries* entries, const double* factors, char* narrowed,
                        double* sums) noexcept nogil:
        """Add each column times each output's `factors`, which are left in `narrowed`."""
        cdef const Precision* precision = self.matrix.precision
        cdef intp k, stride = self.stride
        for k in range(self.n_outputs):
            precision.convert(narrowed + k * stride * precision.item_size, factors + k * stride,
                              tile.n)
        precision.add_inner(sums, leaf.n_dense, narrowed, self.n_outputs, columns, leaf.n_dense,
                            stride, tile.n, False)
        if entries:
            precision.add_sparse_sums(sums + self.n_outputs * leaf.n_dense, narrowed, stride,
                                      self.n_outputs, entries)

    cdef void _add_hessian(self, const Leaf* leaf, const Tile* tile, char* columns,
                           const Entries* entries, double* factors, char* narrowed, char* weighted,
                           double* sums) noexcept nogil:
        cdef const Precision* precision = self.matrix.precision
        cdef intp i, k, size, stride = self.stride, step = self.stride * precision.item_size
        cdef double[TILE_ROWS] squares
        simd.curvature(tile, factors)
        for k in range(self.n_outputs):
            size = leaf.first_pair[k + 1] - leaf.first_pair[k]
            memcpy(squares, factors + k * stride, tile.n * sizeof(double))
            self._weigh_pairs(leaf, k, columns, entries, squares, tile.n, narrowed, weighted)
            precision.add_inner(sums + leaf.first_own[k], size, weighted, size, weighted, size,
                                stride, tile.n, True)

        if leaf.places.end > leaf.places.cross:  # between classes, it is minus w p p'
            for k in range(self.n_outputs):
                for i in range(tile.n):
                    squares[i] = tile.weight[i] * tile.fitted[k * stride + i] ** 2
                self._weigh_pairs(leaf, k, columns, entries, squares, tile.n, narrowed,
                                  weighted + leaf.first_pair[k] * step)
            for k in range(self.n_outputs - 1):
                i, size = leaf.first_pair[k], leaf.first_pair[k + 1]
                precision.add_inner(sums + leaf.places.cross + i * leaf.n_pairs + size,
                                    leaf.n_pairs, weighted + i * step, size - i,
                                    weighted + size * step, leaf.n_pairs - size, stride, tile.n,
                                    False)

        if leaf.has_diagonal:
            self._add_sums(leaf, tile, columns, entries, factors, narrowed,
                           sums + leaf.places.linear)
            for i in range(leaf.n_dense):
                precision.multiply_rows(columns + i * step, columns + i * step, columns + i * step,
                                        1, stride, tile.n)
            precision.add_inner(sums + leaf.places.squared, leaf.n_dense, narrowed, self.n_outputs,
                                columns, leaf.n_dense, stride, tile.n, False)
            if entries:
                add_squares(sums + leaf.places.squared + self.n_outputs * leaf.n_dense, factors,
                            stride, self.n_outputs, self.padded_outputs, entries,
                            self.matrix.is_single)

    cdef void _weigh_pairs(self, const Leaf* leaf, intp output, const char* columns,
                           const Entries* entries, double* squares, intp n, char* narrowed,
                           char* out) noexcept nogil:
        """Write the columns of an output's pairs, times the root of `squares`, side by side."""
        cdef const Precision* precision = self.matrix.precision
        cdef const int32_t* column = leaf.pair_column + leaf.first_pair[output]
        cdef intp size = leaf.first_pair[output + 1] - leaf.first_pair[output]
        cdef intp e, j = 0, end, step = self.stride * precision.item_size
        cdef double value
        simd.square_root(squares, n)
        precision.convert(narrowed, squares, n)
        while j < size and column[j] < leaf.n_dense:
            end = j + 1
            while end < size and column[end] == column[end - 1] + 1 < leaf.n_dense:
                end += 1
            precision.multiply_rows(out + j * step, columns + column[j] * step, narrowed, end - j,
                                    self.stride, n)
            j = end
        if j == size:
            return
        cdef int32_t* place = <int32_t*>(
            columns + (self.widest + self.most_pairs) * self.stride * sizeof(double)
        )
        memset(out + j * step, 0, (size - j) * step)
        memset(place, 0, leaf.n_listed * sizeof(int32_t))
        for e in range(j, size):
            place[column[e] - leaf.n_dense] = e
        for e in range(entries.start[entries.n_rows]):
            j = place[entries.slot[e]]
            value = squares[entries.row[e]] * entry_value(entries, e, self.matrix.is_single)
            if j and self.matrix.is_single:
                (<float*>out)[j * self.stride + entries.row[e]] = value
            elif j:
                (<double*>out)[j * self.stride + entries.row[e]] = value

    cdef void copy_out(self, const double* values) noexcept:
        """Write the unknowns' values to their coefficients, and to those that share them."""
        cdef intp node, i
        cdef Coefficient* own
        for node in range(self.n_nodes):
            own = (<Segment>self.nodes[node].segment).coefficient
            for i in range(self.nodes[node].n):
                own[i].value = values[self.unknown_of[self.nodes[node].first + i]]
                own[i].variance = self.coefficient[
                    self.unknown_of[self.nodes[node].first + i]
                ].variance


cdef void sum_batch(void* likelihood, intp index, intp seat) noexcept nogil:
    (<Likelihood>likelihood)._sum_batch(
        (<Likelihood>likelihood).batches + index,
        (<Likelihood>likelihood).scratch + seat * (<Likelihood>likelihood).scratch_size,
    )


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

"""Routes rows through a fitted `Tree` and scores them, a cache-sized block at a time."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells, doubles_of, ints_of
from lrtc._model.scorer cimport BLOCK_ROWS, Layout, Scorer, to_probabilities
from lrtc._simd.table cimport Kernels, best_kernels, intp, prefetch
from lrtc._model.branch cimport branch_of
from lrtc._native.team cimport note_work
from lrtc._native.workspace cimport Workspace, fill


cdef const Kernels* simd = best_kernels()

cdef enum:
    LEAF = -1

cpdef enum Output:
    NODES
    SCORES
    PROBABILITIES
    CONTRIBUTIONS


cdef struct Node:
    double threshold
    const int32_t* level_branch
    int32_t feature
    int32_t first_child
    int32_t fallback
    int32_t plane


# One thread's working memory.
cdef struct Block:
    intp n
    bint is_finite
    int32_t* row
    int32_t* node
    int32_t* equation
    int32_t* moving
    double* scores
    double* exponentials
    double* values
    double* dense_row
    double* parts


cdef Scorer scorer_of(equations, intercept):
    return Scorer(Layout(equations.terms), intercept, equations.coef, equations.centre,
                  equations.low, equations.high)


@cython.final
cdef class Predictor(Workspace):
    """Trusts the tree's indices, and that the table has the tree's features and level codes."""

    cdef Node* nodes
    cdef const int32_t* equation
    cdef Scorer leaves, planes
    cdef intp n_outputs, plain_depth

    def __init__(self, tree):
        cdef const int32_t[::1] feature = tree.feature, first_child = tree.first_child
        cdef const int32_t[::1] fallback = tree.fallback, plane = tree.plane
        cdef const int32_t[::1] level_start = tree.level_start
        cdef const double[::1] threshold = tree.threshold
        cdef const int32_t* level_branch = ints_of(tree.level_branch)
        cdef intp i
        self.keep((tree.level_branch, tree.equation))
        self.equation = ints_of(tree.equation)
        self.nodes = <Node*>self.take(len(feature) * sizeof(Node))
        for i in range(len(feature)):
            self.nodes[i] = Node(threshold[i], NULL, feature[i], first_child[i], fallback[i],
                                 plane[i])
            if feature[i] == LEAF:
                self.nodes[i].threshold, self.nodes[i].first_child = INFINITY, i
            if level_start[i] >= 0:
                self.nodes[i].level_branch = level_branch + level_start[i]
        if not len(tree.level_branch) and not len(tree.planes.intercept) and len(feature) < 512:
            self.plain_depth = tree.depth.max() if tree.depth.max() <= 6 else 0
        self.leaves = scorer_of(tree.leaves, tree.leaves.intercept + tree.class_offset)
        self.planes = scorer_of(tree.planes, tree.planes.intercept)
        self.n_outputs = self.leaves.n_outputs

    def run(self, Output output, Cells cells, intp start, intp stop, result, mean_score=None):
        """Fill rows [start, stop) of `result`. Returns False on meeting an infinite cell.

        Contributions need the tree's `mean_score`, and add to a result of zeros.
        """
        cdef Workspace space = Workspace()
        cdef Block block = self._new_block(space, cells, min(stop - start, BLOCK_ROWS), output)
        cdef void* out = <void*>ints_of(result) if output == NODES else <void*>doubles_of(result)
        cdef const double* means = doubles_of(mean_score) if output == CONTRIBUTIONS else NULL
        cdef bint finite = True
        cdef intp i
        self.leaves.prepare_for(cells)
        self.planes.prepare_for(cells)
        with nogil:
            while finite and start < stop:
                block.n = min(BLOCK_ROWS, stop - start)
                for i in range(block.n):
                    block.row[i] = start + i
                finite = has_no_infinity(cells, &block)
                self._fill(output, cells, &block, means, out)
                note_work(BLOCK_ROWS * (64.0 + self.leaves.layout.n_slopes * self.n_outputs))
                start += block.n
        return finite

    cdef Block _new_block(self, Workspace space, Cells cells, intp n, Output output) except *:
        cdef int32_t* ints = space.ints(4 * n)
        cdef intp size = n * self.n_outputs + 8
        cdef double* scores = space.doubles(2 * size)
        cdef double* values = space.zeros(
            max(self.leaves.scratch_size(), self.planes.scratch_size())
        )
        cdef intp width = cells.n_columns if output == CONTRIBUTIONS else 0
        cdef double* rows = space.doubles(2 * width)
        return Block(0, False, ints, ints + n, ints + 2 * n, ints + 3 * n, scores,
                     scores + size, values, rows, rows + width)

    cdef void _fill(self, Output output, Cells cells, Block* block, const double* means,
                    void* out) noexcept nogil:
        cdef intp i, first = block.row[0], n_out = self.n_outputs
        if output == CONTRIBUTIONS:
            for i in range(first, first + block.n):
                self._explain(cells, i, block, means, <double*>out + i * cells.n_columns * n_out)
            return
        self._route(cells, block)
        if output == NODES:
            for i in range(block.n):
                (<int32_t*>out)[first + i] = block.node[i]
            return
        for i in range(block.n):
            block.equation[i] = self.equation[block.node[i]]
        self.leaves.score(cells, block.row, block.equation, block.n, block.values,
                          <double*>out + first * n_out if output == SCORES else block.scores)
        if output == PROBABILITIES:
            to_probabilities(block.scores, block.n, n_out, block.exponentials,
                             <double*>out + first * max(n_out, 2))

    cdef inline int32_t _branch(self, Cells cells, const Node* node, int32_t row,
                                double* values) noexcept nogil:
        cdef double x
        if node.plane >= 0:
            self.planes.score(cells, &row, &node.plane, 1, values, &x)
        else:
            x = cells.at(row, node.feature)
        return branch_of(x, node.threshold, node.level_branch, node.fallback)

    cdef void _route(self, Cells cells, Block* block) noexcept nogil:
        """Move all rows a level at a time, so that no jump depends on where a row goes."""
        cdef intp i, j, n_kept, n_moving = block.n if self.nodes[0].feature != LEAF else 0
        cdef const Node* node
        cdef int32_t branch
        for i in range(block.n):
            block.node[i], block.moving[i] = 0, i
        if self.plain_depth and block.is_finite and not cells.is_sparse:
            self._route_plainly(cells, block)
            return
        while n_moving:
            n_kept = 0
            for j in range(n_moving):
                i = block.moving[j]
                node = self.nodes + block.node[i]
                branch = self._branch(cells, node, block.row[i], block.values)
                if branch >= 0:
                    block.node[i], block.moving[n_kept] = node.first_child + branch, i
                    n_kept += self.nodes[node.first_child + branch].feature != LEAF
            n_moving = n_kept

    cdef void _route_plainly(self, Cells cells, Block* block) noexcept nogil:
        """For a shallow tree of thresholds: every row takes every step, and a leaf is a loop."""
        cdef intp i, j, _, width = cells.n_columns
        cdef const double* x = cells.data + block.row[0] * width
        cdef const double* ahead = x + block.n * width
        cdef intp step = min((width + self.plain_depth - 1) // self.plain_depth, 32)
        cdef const Node* nodes = self.nodes
        cdef const Node* node
        cdef int32_t* at = block.node
        for _ in range(self.plain_depth):
            for i in range(block.n):
                for j in range(0, step, 8):
                    prefetch(ahead + j)
                ahead += step
                node = nodes + at[i]
                at[i] = node.first_child + (x[i * width + max(node.feature, 0)] > node.threshold)

    cdef void _explain(self, Cells cells, intp row, Block* block, const double* means,
                       double* out) noexcept nogil:
        """Each step down gives its change of mean score to the features that decided it."""
        cdef const double* x = dense_row(cells, row, block.dense_row)
        cdef intp k, child, at = 0, n_out = self.n_outputs
        cdef const Node* node = self.nodes
        cdef int32_t branch
        while node.feature != LEAF:
            branch = self._branch(cells, node, row, block.values)
            if branch < 0:
                break
            child = node.first_child + branch
            for k in range(n_out):
                block.scores[k] = means[child * n_out + k] - means[at * n_out + k]
            if node.plane >= 0:
                self._share_out(x, cells.n_columns, node.plane, branch, block, out)
            else:
                for k in range(n_out):
                    out[node.feature * n_out + k] += block.scores[k]
            at, node = child, self.nodes + child
        self.leaves.add_by_feature(x, self.equation[at], out)

    cdef void _share_out(self, const double* x, intp n_features, intp plane, int32_t branch,
                         Block* block, double* out) noexcept nogil:
        """Among the features that pushed the row to its side; failing that, by coefficient."""
        cdef const double* coef = self.planes.coef + plane * self.planes.layout.n_terms
        cdef double* parts = block.parts
        cdef double total = 0, side = 2 * branch - 1
        cdef intp j, k
        fill(parts, n_features, 0)
        self.planes.add_by_feature(x, plane, parts)
        for j in range(n_features):
            parts[j] = max(side * parts[j], 0)
            total += parts[j]
        if not 1e-9 < total < INFINITY:
            fill(parts, n_features, 0)
            total = 0
            for j in range(self.planes.layout.n_terms):
                parts[self.planes.layout.feature[j]] += coef[j] != 0
                total += coef[j] != 0
        if total:
            for j in range(n_features):
                for k in range(self.n_outputs):
                    out[j * self.n_outputs + k] += parts[j] / total * block.scores[k]


cdef const double* dense_row(Cells cells, intp row, double* scratch) noexcept nogil:
    cdef intp e
    if not cells.is_sparse:
        return cells.data + row * cells.n_columns
    fill(scratch, cells.n_columns, 0)
    for e in range(cells.indptr[row], cells.indptr[row + 1]):
        scratch[cells.indices[e]] = cells.data[e]
    return scratch


cdef bint has_no_infinity(Cells cells, Block* block) noexcept nogil:
    cdef intp row = block.row[0], end = row + block.n
    cdef intp i, start = cells.indptr[row] if cells.is_sparse else row * cells.n_columns
    cdef intp stop = cells.indptr[end] if cells.is_sparse else end * cells.n_columns
    cdef bint infinite = False
    block.is_finite = simd.all_finite(cells.data + start, stop - start)
    if block.is_finite:
        return True
    for i in range(start, stop):
        infinite |= fabs(cells.data[i]) == INFINITY
    return not infinite

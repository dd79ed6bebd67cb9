"""Routes rows through a fitted `Tree` and scores them, a cache-sized block at a time."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from lrtc._native.cells cimport Cells, doubles_of, ints_of
from lrtc._model.scorer cimport BLOCK_ROWS, Layout, Scorer, to_probabilities
from lrtc._simd.table cimport Kernels, best_kernels, intp, prefetch, round_up
from lrtc._model.branch cimport branch_of
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace, fill


cdef const Kernels* simd = best_kernels()

cdef enum:
    LEAF = -1
    STEP_WORK = 8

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
    int32_t parent


# A node once more, so that numbers, levels and leaves take the same instructions.
cdef struct Step:
    double threshold
    double least  # of the values that do not take the fallback
    double is_level  # 1 or 0
    const int32_t* branches
    int32_t feature
    int32_t first_child
    int32_t fallback
    int32_t is_inner


cdef int32_t[2] SIDES = [0, 1]


cdef struct Job:
    void* predictor
    void* cells
    Output output
    const double* means
    void* out
    intp n_scores, n_values  # the sizes of a block's scratch memory


# One thread's working memory.
cdef struct Block:
    intp n
    bint is_finite
    int32_t row[BLOCK_ROWS]
    int32_t node[BLOCK_ROWS]
    int32_t equation[BLOCK_ROWS]
    int32_t moving[BLOCK_ROWS]
    double* scores
    double* exponentials
    double* values
    double* parts


cdef Scorer scorer_of(equations, intercept):
    return Scorer(Layout(equations.terms), intercept, equations.coef, equations.centre,
                  equations.low, equations.high)


@cython.final
cdef class Predictor(Workspace):
    """Trusts the tree's indices, and that the table has the tree's features and level codes."""

    cdef Node* nodes
    cdef Step* steps
    cdef const int32_t* equation
    cdef Scorer leaves, planes
    cdef intp n_outputs, depth
    cdef bint is_plain

    def __init__(self, tree):
        cdef const int32_t[::1] feature = tree.feature, first_child = tree.first_child
        cdef const int32_t[::1] fallback = tree.fallback, plane = tree.plane
        cdef const int32_t[::1] level_start = tree.level_start
        cdef const int32_t[::1] parent = tree.parent.astype("int32")
        cdef const double[::1] threshold = tree.threshold
        cdef const int32_t* level_branch = ints_of(tree.level_branch)
        cdef intp i
        self.keep((tree.level_branch, tree.equation))
        self.equation = ints_of(tree.equation)
        self.nodes = <Node*>self.take(len(feature) * sizeof(Node))
        self.steps = <Step*>self.take(len(feature) * sizeof(Step))
        for i in range(len(feature)):
            self.nodes[i] = Node(threshold[i], NULL, feature[i], first_child[i], fallback[i],
                                 plane[i], parent[i])
            if level_start[i] >= 0:
                self.nodes[i].level_branch = level_branch + level_start[i]
            self.steps[i] = step_of(self.nodes + i, i)
        self.depth = tree.depth.max()
        self.is_plain = not len(tree.level_branch) and self.depth <= 6
        self.leaves = scorer_of(tree.leaves, tree.leaves.intercept + tree.class_offset)
        self.planes = scorer_of(tree.planes, tree.planes.intercept)
        self.n_outputs = self.leaves.n_outputs

    def run(self, Output output, Cells cells, result, mean_score=None):
        """Fill `result`. Returns False on meeting an infinite cell.

        Contributions need dense cells and the tree's `mean_score`.
        """
        if output == CONTRIBUTIONS and cells.is_sparse:
            raise TypeError("Expected dense cells.")
        self.leaves.prepare_for(cells)
        self.planes.prepare_for(cells)
        cdef Job job = Job(<void*>self, <void*>cells, output, NULL, NULL, 0, 0)
        job.out = <void*>ints_of(result) if output == NODES else <void*>doubles_of(result)
        job.means = doubles_of(mean_score) if output == CONTRIBUTIONS else NULL
        job.n_scores = round_up(min(cells.n_rows, BLOCK_ROWS) * self.n_outputs, 8)
        job.n_values = max(self.leaves.scratch_size(), self.planes.scratch_size())
        cdef intp n_parts = cells.n_columns if output == CONTRIBUTIONS else 0
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        plan(&sweep, space, cells.n_rows, cells.n_rows * self._work_per_row(output, cells), 1,
             2 * job.n_scores + job.n_values + n_parts)
        with nogil:
            run(&sweep, predict_rows, &job)
        return sweep.sums[0] == 0

    cdef double _work_per_row(self, Output output, Cells cells) noexcept:
        cdef double step = self.planes.work_per_row(cells) if self.planes.n_equations else STEP_WORK
        cdef double work = step * (1 + min(self.depth, 16))
        if not cells.is_sparse:
            work += cells.n_columns * (1 + 4 * self.n_outputs * (output == CONTRIBUTIONS))
        return work if output == NODES else work + self.leaves.work_per_row(cells)

    cdef void _fill(self, const Job* job, Cells cells, Block* block) noexcept nogil:
        cdef intp i, first = block.row[0], n_out = self.n_outputs
        cdef double* out = <double*>job.out
        self._route(cells, block)
        if job.output == NODES:
            for i in range(block.n):
                (<int32_t*>job.out)[first + i] = block.node[i]
            return
        for i in range(block.n):
            block.equation[i] = self.equation[block.node[i]]
        if job.output == CONTRIBUTIONS:
            for i in range(block.n):
                self._explain(cells, i, block, job.means,
                              out + (first + i) * cells.n_columns * n_out)
            return
        self.leaves.score(cells, block.row, block.equation, block.n, block.values,
                          out + first * n_out if job.output == SCORES else block.scores,
                          block.is_finite)
        if job.output == PROBABILITIES:
            to_probabilities(block.scores, block.n, n_out, block.exponentials,
                             out + first * max(n_out, 2))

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
        cdef intp i
        for i in range(block.n):
            block.node[i], block.moving[i] = 0, i
        if not self.depth:
            return
        if cells.is_sparse or self.planes.n_equations:
            self._route_by_nodes(cells, block)
        elif self.is_plain and block.is_finite:
            self._route_plainly(cells, block)
        else:
            self._route_by_steps(cells, block)

    cdef void _route_by_nodes(self, Cells cells, Block* block) noexcept nogil:
        cdef intp i, j, n_kept, n_moving = block.n
        cdef const Node* node
        cdef int32_t branch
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

    cdef void _route_by_steps(self, Cells cells, Block* block) noexcept nogil:
        cdef intp i, j, n_kept, n_moving = block.n, width = cells.n_columns
        cdef const double* x = cells.data + block.row[0] * width
        cdef const Step* steps = self.steps
        cdef const Step* step
        cdef int32_t branch, child
        while n_moving:
            n_kept = 0
            for j in range(n_moving):
                i = block.moving[j]
                step = steps + block.node[i]
                branch = take_step(step, x[i * width + step.feature])
                if branch >= 0:
                    child = step.first_child + branch
                    block.node[i], block.moving[n_kept] = child, i
                    n_kept += steps[child].is_inner
            n_moving = n_kept

    cdef void _route_plainly(self, Cells cells, Block* block) noexcept nogil:
        """For a shallow tree of thresholds: every row takes every step, and a leaf is a loop."""
        cdef intp i, j, _, width = cells.n_columns
        cdef const double* x = cells.data + block.row[0] * width
        cdef const double* ahead = x + block.n * width
        cdef intp stride = min((width + self.depth - 1) // self.depth, 32)
        cdef const Step* steps = self.steps
        cdef const Step* step
        cdef int32_t* at = block.node
        for _ in range(self.depth):
            for i in range(block.n):
                for j in range(0, stride, 8):
                    prefetch(ahead + j)
                ahead += stride
                step = steps + at[i]
                at[i] = step.first_child + (x[i * width + step.feature] > step.threshold)

    cdef void _explain(self, Cells cells, intp i, Block* block, const double* means,
                       double* out) noexcept nogil:
        """Each step of the path gives its change of mean score to the features that decided it."""
        cdef intp k, at, child = block.node[i], n_out = self.n_outputs
        cdef const Node* node
        self.leaves.by_feature(cells, block.row[i], block.equation[i], block.values, out)
        while child:
            at = self.nodes[child].parent
            node = self.nodes + at
            if node.plane >= 0:
                for k in range(n_out):
                    block.scores[k] = means[child * n_out + k] - means[at * n_out + k]
                self._share_out(cells, block.row[i], node.plane, child - node.first_child, block,
                                out)
            else:
                for k in range(n_out):
                    out[node.feature * n_out + k] += (
                        means[child * n_out + k] - means[at * n_out + k]
                    )
            child = at

    cdef void _share_out(self, Cells cells, intp row, intp plane, intp branch, Block* block,
                         double* out) noexcept nogil:
        """Among the features that pushed the row to its side; failing that, by coefficient."""
        cdef const double* coef = self.planes.coef + plane * self.planes.layout.n_terms
        cdef double* parts = block.parts
        cdef double total = 0, side = 2 * branch - 1
        cdef intp j, k, n_features = cells.n_columns
        self.planes.by_feature(cells, row, plane, block.values, parts)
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


cdef Step step_of(const Node* node, int32_t index) noexcept:
    if node.feature == LEAF:
        return Step(INFINITY, -INFINITY, 0, &SIDES[0], 0, index, 0, False)
    if node.level_branch:
        return Step(INFINITY, 0, 1, node.level_branch, node.feature, node.first_child,
                    node.fallback, True)
    return Step(node.threshold, -INFINITY, 0, &SIDES[0], node.feature, node.first_child,
                node.fallback, True)


cdef inline int32_t take_step(const Step* step, double x) noexcept nogil:
    """What `branch_of` gives, for an x that is not infinite."""
    if x >= step.least:
        return step.branches[<intp>(x * step.is_level) + (x > step.threshold)]
    return step.fallback


cdef void predict_rows(void* context, intp first, intp end, double* n_infinite,
                       double* scratch) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Block block
    cdef intp i
    block.scores, block.exponentials = scratch, scratch + job.n_scores
    block.values = scratch + 2 * job.n_scores
    block.parts = block.values + job.n_values
    while first < end:
        block.n = min(BLOCK_ROWS, end - first)
        for i in range(block.n):
            block.row[i] = first + i
        if not has_no_infinity(<Cells>job.cells, &block):
            n_infinite[0] = 1
            return
        (<Predictor>job.predictor)._fill(job, <Cells>job.cells, &block)
        first += block.n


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

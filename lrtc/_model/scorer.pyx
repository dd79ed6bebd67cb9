"""Scores rows with a fitted model.

A `Scorer` evaluates linear equations, and a `Predictor` routes rows through a `Tree` to the right
one. Every prediction goes through here, as do held-out scores and explanations.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from lrtc._native.runtime cimport Cells, Sweep, Workspace, doubles_of, fill, ints_of, plan, run
from lrtc._simd.packed cimport CENTRES, COEFS, HIGHS, IF_CODE, IF_MISSING, LOWS, Packed, ListedRows
from lrtc._simd.table cimport Kernels, best_kernels, intp, prefetch, round_up

import numpy as np

cdef const Kernels* simd = best_kernels()


# Looks up the special values of a set of terms.


cdef enum:
    SPECIAL = -3


@cython.final
cdef class Codes(Workspace):
    """Lists the special values of a `Terms` by feature, with the terms that indicate them."""

    def __init__(self, terms):
        self.count = len(terms.special)
        if not self.count:
            return
        cdef const int32_t* feature = ints_of(terms.feature)
        cdef const int32_t* level = ints_of(terms.level)
        cdef intp j, i = 0, n_features = terms.feature.max() + 1
        self.keep(terms.special)
        self.value = doubles_of(terms.special)
        self.start = self.ints(n_features + 1)
        while level[self.first_term] != SPECIAL:
            self.first_term += 1
        for j in range(n_features + 1):
            while i < self.count and feature[self.first_term + i] < j:
                i += 1
            self.start[j] = i


# Evaluates linear equations on rows, as `Equations` defines them.


cdef enum:
    MISSING = -1


@cython.final
cdef class Layout(Workspace):
    """Says where each feature's terms are in a `Terms`.

    The order of terms is slopes, indicators of missing numbers, indicators of special values, and
    levels.
    """

    def __init__(self, terms):
        cdef const int32_t* level = ints_of(terms.level)
        cdef intp j
        self.keep(terms)
        self.feature = ints_of(terms.feature)
        self.fill = doubles_of(terms.fill)
        self.n_terms = len(terms)
        self.n_slopes = terms.n_slopes
        self.first_level = self.ints(self.n_terms - self.n_slopes + 1)
        self.codes = Codes(terms)
        for j in range(self.n_terms):
            self.n_features = max(self.n_features, self.feature[j] + 1)
            self.has_ramps |= 0 < j < self.n_slopes and self.feature[j] == self.feature[j - 1]
            self.n_missing += level[j] == MISSING
            if level[j] == 0:
                self.first_level[self.n_categorical] = j
                self.n_categorical += 1
        self.first_level[self.n_categorical] = self.n_terms
        self.first_slope = self.ints(2 * self.n_features)
        self.missing_term = self.first_slope + self.n_features
        memset(self.first_slope, -1, 2 * self.n_features * sizeof(int32_t))
        for j in reversed(range(self.n_slopes + self.n_missing)):
            (self.first_slope if j < self.n_slopes else self.missing_term)[self.feature[j]] = j


cdef struct Scoring:
    void* scorer
    void* cells
    const int32_t* rows
    double* out


@cython.final
cdef class Scorer(Workspace):
    """Evaluates linear equations: intercept + coef @ (value - centre).

    The arrays are those of `Equations`: `intercept` is (n_equations, n_outputs), `coef` is
    (n_equations, n_outputs, n_terms), `centre` is (n_equations, n_terms), and the bounds `low` and
    `high` are (n_equations, n_slopes). A single equation may leave out the first axis.
    """

    def __init__(self, Layout layout, intercept, coef, centre, low, high):
        self.layout = layout
        self.keep((intercept, coef, centre, low, high))
        self.n_equations = len(intercept) if intercept.ndim == 2 else 1
        self.n_outputs = intercept.shape[intercept.ndim - 1]
        self.intercept = doubles_of(intercept)
        self.coef = doubles_of(coef)
        self.centre = doubles_of(centre)
        self.low = doubles_of(low)
        self.high = doubles_of(high)

    cdef int prepare_for(self, Cells cells) except -1:
        """Build what scoring needs for dense or for sparse cells. Call this before any scoring.

        It keeps the GIL, so threads may share a scorer.
        """
        if cells.is_sparse:
            return 0 if self.at_zero else self._score_zeros()
        return 0 if self.packed.equations else self._pack(cells.n_columns)

    cdef int _pack(self, intp n_features) except -1:
        """Copy the equations into `self.packed`, in the layout of _simd/packed.pxd."""
        cdef Packed* packed = &self.packed
        cdef intp m, i, n_out = self.n_outputs
        cdef double* own
        packed.n_outputs = n_out
        packed.stride = round_up(n_out, simd.width) if n_out > 1 else 1
        cdef const int32_t* term = self._choose_inputs(n_features)
        cdef const int32_t* column = self._choose_categorical()
        self._list_codes(term, packed.first_input[n_features])
        packed.equations = self.zeros(self.n_equations * packed.size)
        for m in range(self.n_equations):
            own = packed.equations + m * packed.size
            for i in range(packed.first_input[n_features]):
                self._pack_input(m, term[i], i, own)
            own += COEFS * packed.n_inputs
            memcpy(own + packed.n_inputs * packed.stride, self.intercept + m * n_out,
                   n_out * sizeof(double))
            for i in range(packed.n_categorical):
                self._pack_levels(m, column[i], own + packed.first_level[i] * packed.stride)
        return 0

    cdef bint _uses(self, intp first, intp end) noexcept:
        """Return whether any term from `first` up to `end` has a coefficient that is not 0."""
        cdef intp i, j
        for i in range(self.n_equations * self.n_outputs):
            for j in range(first, end):
                if self.coef[i * self.layout.n_terms + j] != 0:
                    return True
        return False

    cdef int32_t* _choose_inputs(self, intp n_features) except NULL:
        """Choose the terms of numeric features to pack, and return them in order of feature.

        A model with ramps leaves out the unused terms. Any other keeps all, so that a plane's score
        has the same bits alone as among other planes.
        """
        cdef Packed* packed = &self.packed
        cdef const int32_t* feature = self.layout.feature
        cdef intp j, n = 0, n_candidates = self.layout.first_level[0]
        cdef int32_t* used = self.ints(n_candidates)
        cdef int32_t* term = self.ints(n_candidates)
        cdef int32_t* first = <int32_t*>self.zeros(n_features // 2 + 1)
        for j in range(n_candidates):
            if not self.layout.has_ramps or self._uses(j, j + 1):
                used[n] = j
                n += 1
                first[feature[j]] += 1
        for j in range(n_features):
            first[j + 1] += first[j]
        packed.first_input = first
        packed.n_inputs = round_up(n, simd.width)
        packed.feature = <int32_t*>self.zeros(packed.n_inputs // 2 + 1)
        for j in reversed(range(n)):
            first[feature[used[j]]] -= 1
            term[first[feature[used[j]]]] = used[j]
        packed.n_in_place = 0
        for j in range(n):
            packed.feature[j] = feature[term[j]]
            packed.n_in_place += packed.n_in_place == j == packed.feature[j]
        packed.n_in_place -= packed.n_in_place % simd.width
        return term

    cdef int _list_codes(self, const int32_t* term, intp n) except -1:
        """Fill `packed.codes` with the special values that each of the `n` inputs must test for.

        A slope tests for all those of its feature, and an indicator only for its own.
        """
        cdef Packed* packed = &self.packed
        cdef Codes codes = self.layout.codes
        cdef intp i, c, first, size = packed.n_inputs
        if not codes.count:
            return 0
        for i in range(n):
            packed.n_code_rows = max(packed.n_code_rows, codes.count_of(packed.feature[i]))
        packed.codes = self.doubles(packed.n_code_rows * size)
        fill(packed.codes, packed.n_code_rows * size, NAN)
        for i in range(n):
            if term[i] >= codes.first_term:
                packed.codes[i] = codes.value[term[i] - codes.first_term]
            elif term[i] < self.layout.n_slopes:
                first = codes.start[packed.feature[i]]
                for c in range(codes.count_of(packed.feature[i])):
                    packed.codes[c * size + i] = codes.value[first + c]
        return 0

    cdef int32_t* _choose_categorical(self) except NULL:
        """Choose the categorical features to pack, and return their indices among the layout's.

        Call this after `_choose_inputs`. It also sets the size of a packed equation.
        """
        cdef Packed* packed = &self.packed
        cdef const int32_t* first = self.layout.first_level
        cdef intp c, n = 0, most = self.layout.n_categorical, n_vectors = packed.n_inputs + 1
        cdef int32_t* column = self.ints(3 * most)
        packed.categorical = column + most
        packed.first_level = column + 2 * most
        for c in range(most):
            if self._uses(first[c], first[c + 1]):
                column[n] = c
                packed.categorical[n] = self.layout.feature[first[c]]
                packed.first_level[n] = n_vectors + 1
                n += 1
                n_vectors = n_vectors + 1 + first[c + 1] - first[c]
        packed.n_categorical = n
        packed.size = round_up(COEFS * packed.n_inputs + n_vectors * packed.stride, simd.width)
        return column

    cdef void _pack_input(self, intp equation, intp term, intp place, double* own) noexcept:
        """Write a term as the input `place` of the packed equation `own`.

        An indicator is packed as a slope that is clipped to 0, except at the value that it
        indicates.
        """
        cdef intp n = self.packed.n_inputs, n_slopes = self.layout.n_slopes
        cdef double centre = self.centre[equation * self.layout.n_terms + term]
        self.add_term(equation, term, 1, own + COEFS * n + place * self.packed.stride)
        own += place
        own[CENTRES * n] = centre
        if term < n_slopes:
            own[LOWS * n] = self.low[equation * n_slopes + term]
            own[HIGHS * n] = self.high[equation * n_slopes + term]
            own[IF_MISSING * n] = own[IF_CODE * n] = self.deviation(equation, term, NAN)
        else:
            own[IF_MISSING * n] = self.flag(equation, term, NAN)
            own[IF_CODE * n] = 1 - centre

    cdef void _pack_levels(self, intp equation, intp column, double* vectors) noexcept:
        """Write each level's effect minus the mean effect, so that a row reads only its own level.
        """
        cdef intp j, k, n_terms = self.layout.n_terms, first = self.layout.first_level[column]
        cdef intp n = self.layout.first_level[column + 1] - first
        cdef const double* centre = self.centre + equation * n_terms + first
        cdef const double* coef
        cdef double mean
        for k in range(self.n_outputs):
            coef = self.coef + (equation * self.n_outputs + k) * n_terms + first
            mean = 0
            for j in range(n):
                mean += coef[j] * centre[j]
            for j in range(n):
                vectors[j * self.packed.stride + k] = coef[j] - mean

    cdef int _score_zeros(self) except -1:
        """Store each equation's score of a row of zeros, from which `_score_sparse` starts."""
        cdef intp m, j, n_out = self.n_outputs
        cdef double* at_zero = self.doubles(self.n_equations * n_out)
        memcpy(at_zero, self.intercept, self.n_equations * n_out * sizeof(double))
        for m in range(self.n_equations):
            for j in range(self.layout.n_slopes):
                self.add_term(m, j, self.deviation(m, j, 0), at_zero + m * n_out)
            for j in range(self.layout.n_slopes, self.layout.first_level[0]):
                self.add_term(m, j, self.flag(m, j, 0), at_zero + m * n_out)
        self.at_zero = at_zero
        return 0

    cdef intp scratch_size(self) noexcept nogil:
        """Return the number of doubles of scratch memory that scoring needs."""
        return round_up(self.layout.first_level[0], simd.width)

    cdef double work_per_row(self, Cells cells) noexcept nogil:
        if cells.is_sparse:
            return (20.0 + self.n_outputs) * (1 + cells.indptr[cells.n_rows] // (cells.n_rows + 1))
        return (6.0 + self.n_outputs) * (4 + self.packed.n_inputs + self.packed.n_categorical)

    cdef void score(self, Cells cells, const int32_t* rows, const int32_t* equation, intp n,
                    double* scratch, double* out, bint were_found_finite=False) noexcept nogil:
        """Write out[i, output], the score of the row `rows[i]` by `equation[i]`, for i < n."""
        cdef ListedRows dense = ListedRows(cells.data, cells.n_columns, rows, n, were_found_finite)
        cdef intp i
        if not cells.is_sparse:
            simd.score_rows(out, &self.packed, &dense, equation, scratch)
            return
        for i in range(n):
            self._score_sparse(cells, rows[i], equation[i], out + i * self.n_outputs)

    cdef void _score_by_first(self, Cells cells, const int32_t* rows, intp n, double* scratch,
                              double* out) noexcept nogil:
        """Write out[i, output], the score of the row `rows[i]` by the first equation."""
        cdef ListedRows dense = ListedRows(cells.data, cells.n_columns, rows, n, False)
        cdef int32_t equation[BLOCK_ROWS]
        cdef intp first
        if self.layout.has_ramps and self.n_outputs == 1 and not cells.is_sparse:
            simd.score_ramps(out, &self.packed, &dense)
            return
        memset(equation, 0, sizeof(equation))
        for first from 0 <= first < n by BLOCK_ROWS:
            self.score(cells, rows + first, equation, min(BLOCK_ROWS, n - first), scratch,
                       out + first * self.n_outputs)

    cdef void _score_sparse(self, Cells cells, intp row, intp equation, double* out) noexcept nogil:
        """Write a sparse row's scores: those of a row of zeros, plus what its entries change."""
        cdef intp e, j, feature
        cdef double x
        memcpy(out, self.at_zero + equation * self.n_outputs, self.n_outputs * sizeof(double))
        for e in range(cells.indptr[row], cells.indptr[row + 1]):
            feature, x = cells.indices[e], cells.data[e]
            if feature >= self.layout.n_features:
                break
            j = self.layout.first_slope[feature]
            while 0 <= j < self.layout.n_slopes and self.layout.feature[j] == feature:
                self.add_term(equation, j,
                              self.deviation(equation, j, x) - self.deviation(equation, j, 0), out)
                j += 1
            if x != x and self.layout.missing_term[feature] >= 0:
                self.add_term(equation, self.layout.missing_term[feature], 1, out)
            self.add_special(equation, feature, x, 1, out)
            self.add_special(equation, feature, 0, -1, out)

    cdef void by_feature(self, Cells cells, intp row, intp equation, double* scratch,
                         double* out) noexcept nogil:
        """Write out[feature, output], the feature's sum of coef * (value - centre) in a dense row.
        """
        simd.score_by_feature(out, &self.packed, cells.data + row * cells.n_columns,
                              cells.n_columns, equation, scratch)

    def score_rows(self, Cells cells, rows):
        """Return the first equation's scores of some rows, with shape (len(rows), n_outputs)."""
        cdef intp n = len(rows)
        result = np.empty((n, self.n_outputs))
        cdef Scoring job = Scoring(<void*>self, <void*>cells, ints_of(rows),
                                   <double*>doubles_of(result))
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        self.prepare_for(cells)
        plan(&sweep, space, n, n * self.work_per_row(cells), 0, self.scratch_size())
        with nogil:
            run(&sweep, score_block, &job)
        return result


cdef void score_block(void* context, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef Scoring* job = <Scoring*>context
    (<Scorer>job.scorer)._score_by_first(<Cells>job.cells, job.rows + first, end - first, scratch,
                                         job.out + first * (<Scorer>job.scorer).n_outputs)


cdef void to_probabilities(const double* scores, intp n, intp n_outputs, double* scratch,
                           double* out) noexcept nogil:
    """Turn scores of shape (n, n_outputs) into probabilities of shape (n, max(n_outputs, 2)).

    One output takes the sigmoid, and several take the softmax. `scratch` needs n * n_outputs
    doubles, rounded up to a multiple of 8.
    """
    cdef intp i, k, size = n * n_outputs
    cdef double top, total
    if n_outputs == 1:
        for i in range(n):
            scratch[i] = -fabs(scores[i])
    else:
        for i from 0 <= i < size by n_outputs:
            top = scores[i]
            for k in range(i + 1, i + n_outputs):
                top = max(top, scores[k])
            for k in range(i, i + n_outputs):
                scratch[k] = scores[k] - top if scores[k] < top else 0
    fill(scratch + size, round_up(size, simd.width) - size, 0)
    simd.exponentiate(scratch, round_up(size, simd.width))
    if n_outputs == 1:
        for i in range(n):
            total = 1 / (1 + scratch[i])
            out[2 * i] = total * (scratch[i] if scores[i] > 0 else 1)
            out[2 * i + 1] = total * (1 if scores[i] > 0 else scratch[i])
        return
    for i from 0 <= i < size by n_outputs:
        total = 0
        for k in range(i, i + n_outputs):
            total += scratch[k]
        total = 1 / total
        for k in range(i, i + n_outputs):
            out[k] = scratch[k] * total


# Routes rows through a fitted `Tree` and scores them, a cache-sized block at a time.


cdef enum:
    LEAF = -1
    STEP_WORK = 8


cpdef enum Output:
    NODES
    SCORES
    PROBABILITIES
    CONTRIBUTIONS


cdef struct ScoringNode:
    double threshold
    const int32_t* level_branch
    int32_t feature
    int32_t first_child
    int32_t fallback
    int32_t plane
    int32_t parent


# A `ScoringNode` in a form that takes the same instructions for a threshold, levels and a leaf. See
# `take_step`. A leaf is its own first child.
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


cdef struct ScoringJob:
    void* predictor
    void* cells
    Output output
    const double* means
    void* out
    intp n_scores, n_values  # the sizes of a block's scratch memory


# One thread's working memory for a block of rows. `node` is where each row is now, and `moving`
# lists the rows that have not reached their last node.
cdef struct RowBlock:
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
    """Routes rows through a `Tree`, and scores them.

    It checks neither the tree's indices, nor that the table has the tree's features and level
    codes.
    """

    cdef ScoringNode* nodes
    cdef Step* steps
    cdef const int32_t* equation
    cdef Scorer leaves, planes
    cdef intp n_outputs, depth
    cdef bint is_plain

    def __init__(self, tree):
        parents = tree.parent.astype("int32")
        cdef const int32_t* parent = ints_of(parents)
        cdef const int32_t* feature = ints_of(tree.feature)
        cdef const int32_t* first_child = ints_of(tree.first_child)
        cdef const int32_t* fallback = ints_of(tree.fallback)
        cdef const int32_t* plane = ints_of(tree.plane)
        cdef const int32_t* level_start = ints_of(tree.level_start)
        cdef const double* threshold = doubles_of(tree.threshold)
        cdef const int32_t* level_branch = ints_of(tree.level_branch)
        cdef intp i, n_nodes = len(parents)
        self.keep((tree.level_branch, tree.equation))
        self.equation = ints_of(tree.equation)
        self.nodes = <ScoringNode*>self.take(n_nodes * sizeof(ScoringNode))
        self.steps = <Step*>self.take(n_nodes * sizeof(Step))
        for i in range(n_nodes):
            self.nodes[i] = ScoringNode(threshold[i], NULL, feature[i], first_child[i], fallback[i],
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
        """Fill `result` with an entry for each row. Return False if a cell is infinite.

        NODES gives the int32 node at which the row ends. SCORES gives (n_outputs,), PROBABILITIES
        gives (n_classes,), and CONTRIBUTIONS gives (n_features, n_outputs). Contributions need
        dense cells, and the tree's `mean_score` with shape (n_nodes, n_outputs).
        """
        if output == CONTRIBUTIONS and cells.is_sparse:
            raise TypeError("Expected dense cells.")
        self.leaves.prepare_for(cells)
        self.planes.prepare_for(cells)
        cdef ScoringJob job = ScoringJob(<void*>self, <void*>cells, output, NULL, NULL, 0, 0)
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

    cdef void _fill(self, const ScoringJob* job, Cells cells, RowBlock* block) noexcept nogil:
        """Route a block of rows, and write its part of the job's output."""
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

    cdef inline int32_t _branch(self, Cells cells, const ScoringNode* node, int32_t row,
                                double* values) noexcept nogil:
        cdef double x
        if node.plane >= 0:
            self.planes.score(cells, &row, &node.plane, 1, values, &x)
        else:
            x = cells.at(row, node.feature)
        return branch_of(x, node.threshold, node.level_branch, node.fallback)

    cdef void _route(self, Cells cells, RowBlock* block) noexcept nogil:
        """Set `block.node` to the node at which each row ends.

        All rows move one depth at a time, so that no jump depends on where a row goes.
        """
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

    cdef void _route_by_nodes(self, Cells cells, RowBlock* block) noexcept nogil:
        """Route rows in the general way, which allows sparse cells and planes."""
        cdef intp i, j, n_kept, n_moving = block.n
        cdef const ScoringNode* node
        cdef int32_t branch
        while n_moving:
            n_kept = 0
            for j in range(n_moving):
                i = block.moving[j]
                node = self.nodes + block.node[i]
                branch = self._branch(cells, node, block.row[i], block.values)
                if branch >= 0:
                    block.node[i] = node.first_child + branch
                    block.moving[n_kept] = i
                    n_kept += self.nodes[node.first_child + branch].feature != LEAF
            n_moving = n_kept

    cdef void _route_by_steps(self, Cells cells, RowBlock* block) noexcept nogil:
        """Route dense rows through a tree without planes."""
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

    cdef void _route_plainly(self, Cells cells, RowBlock* block) noexcept nogil:
        """Route finite dense rows through a shallow tree of thresholds.

        Every row takes as many steps as the tree is deep, since a leaf leads to itself. Meanwhile
        the next block is prefetched.
        """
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

    cdef void _explain(self, Cells cells, intp i, RowBlock* block, const double* means,
                       double* out) noexcept nogil:
        """Write out[feature, output], the contributions to the score of the block's i-th row.

        A feature gets what its terms add in the leaf. Each split on the path also gives its change
        of mean score to the features that decided it.
        """
        cdef intp k, at, child = block.node[i], n_out = self.n_outputs
        cdef const ScoringNode* node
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

    cdef void _share_out(self, Cells cells, intp row, intp plane, intp branch, RowBlock* block,
                         double* out) noexcept nogil:
        """Divide a plane's change of mean score, in `block.scores`, among the features in `out`.

        Each feature gets a share by how far it pushed the row to its side. If none did, every term
        with a coefficient gets an equal share.
        """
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


cdef Step step_of(const ScoringNode* node, int32_t index) noexcept:
    if node.feature == LEAF:
        return Step(INFINITY, -INFINITY, 0, &SIDES[0], 0, index, 0, False)
    if node.level_branch:
        return Step(INFINITY, 0, 1, node.level_branch, node.feature, node.first_child,
                    node.fallback, True)
    return Step(node.threshold, -INFINITY, 0, &SIDES[0], node.feature, node.first_child,
                node.fallback, True)


cdef inline int32_t take_step(const Step* step, double x) noexcept nogil:
    """Return the same as `branch_of`, for an x that is not infinite."""
    if x >= step.least:
        return step.branches[<intp>(x * step.is_level) + (x > step.threshold)]
    return step.fallback


cdef void predict_rows(void* context, intp first, intp end, double* n_infinite,
                       double* scratch) noexcept nogil:
    cdef const ScoringJob* job = <ScoringJob*>context
    cdef RowBlock block
    cdef intp i
    block.scores = scratch
    block.exponentials = scratch + job.n_scores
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


cdef bint has_no_infinity(Cells cells, RowBlock* block) noexcept nogil:
    """Return whether no cell of a block is infinite. Set `block.is_finite` if none is NaN either.
    """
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

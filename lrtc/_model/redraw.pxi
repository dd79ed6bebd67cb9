# Computes the effects behind reasons: how far a row's score lies above its mean when one feature is
# drawn again from its distribution. `Parts` gives one feature's part of an equation, and `Redraw`
# follows the draws through the tree. summaries.pyx includes this file.


cdef enum:
    SLOPE = -2
    MISSING = -1


@cython.final
cdef class Parts(Workspace):
    """Computes a feature's *part* of an equation: the sum of its terms, up to a constant.

    Because of the constant, only the difference between the parts of two values has a meaning.
    """

    cdef intp n_terms, n_slopes, n_outputs
    cdef const int32_t* order
    cdef const int32_t* first
    cdef const int32_t* level
    cdef const double* fill
    cdef const double* special
    cdef const double* coef
    cdef const double* centre
    cdef const double* low
    cdef const double* high

    def __init__(self, equations, intp n_features):
        terms = equations.terms
        order = np.argsort(terms.feature, kind="stable").astype(np.int32)
        first = terms.feature[order].searchsorted(np.arange(n_features + 1)).astype(np.int32)
        special = np.full(len(terms), np.nan)
        special[terms.level == SPECIAL] = terms.special
        self.keep((equations, order, first, special))
        self.order = ints_of(order)
        self.first = ints_of(first)
        self.level = ints_of(terms.level)
        self.fill = doubles_of(terms.fill)
        self.special = doubles_of(special)
        self.coef = doubles_of(equations.coef)
        self.centre = doubles_of(equations.centre)
        self.low = doubles_of(equations.low)
        self.high = doubles_of(equations.high)
        self.n_terms = len(terms)
        self.n_slopes = terms.n_slopes
        self.n_outputs = equations.coef.shape[1]

    cdef double part(self, intp equation, intp feature, double x, intp output) noexcept nogil:
        """Return the part of a feature whose value is x, in one equation and output."""
        cdef const double* coef = self.coef + (equation * self.n_outputs + output) * self.n_terms
        cdef const double* centre = self.centre + equation * self.n_terms
        cdef intp i, t, bound, start = self.first[feature], stop = self.first[feature + 1]
        cdef double value, total = 0
        cdef bint is_filled = x != x
        if start < stop and self.level[self.order[start]] == 0 and x >= 0:
            return coef[self.order[start] + <intp>x]
        # Backwards, so that the special values are met before the slopes.
        for i in reversed(range(start, stop)):
            t = self.order[i]
            if self.level[t] == SLOPE:
                value = self.fill[t] if is_filled else x
                bound = equation * self.n_slopes + t
                if value == value:
                    value = min(max(value, self.low[bound]), self.high[bound])
                    total += coef[t] * (value - centre[t])
            elif self.level[t] >= 0:
                total += coef[t] * centre[t]
            elif x != x if self.level[t] == MISSING else x == self.special[t]:
                total += coef[t]
                is_filled = True
        return total

    def of(self, equations, features, values):
        """Return the part for each (equation, feature, value), with shape (len(values), n_outputs).
        """
        cdef const int32_t* equation = ints_of(equations)
        cdef const int32_t* feature = ints_of(features)
        cdef const double* x = doubles_of(values)
        cdef intp i, k, n = len(values)
        result = np.empty((n, self.n_outputs))
        cdef double* out = <double*>doubles_of(result)
        with nogil:
            for i in range(n):
                for k in range(self.n_outputs):
                    out[i * self.n_outputs + k] = self.part(equation[i], feature[i], x[i], k)
        return result

    cdef inline bint reads(self, intp feature) noexcept nogil:
        return self.first[feature] < self.first[feature + 1]


# The mean of a row's score over the draws of one feature.


cdef enum:
    LEAF = -1
    PLANE = -2
    STOP = -1

# An effect that is a smaller share than this of the numbers it comes from is rounding error.
cdef double ROUNDING = 1e-13


cdef struct RedrawNode:
    double threshold
    const int32_t* level_branch
    int32_t feature, first_child, n_children, fallback, parent, plane, equation
    double share  # of the draws of the parent's feature that lead here; NaN until it is needed
    double stopping  # of the draws of its own feature that end here


# An equation's score of `row`, and the `rest` of that score without the part of `feature`.
cdef struct ScoreCache:
    intp row, feature
    double score, rest


@cython.final
cdef class Redraw(Workspace):
    """Computes each feature's effect: a row's score, minus its mean over draws of that feature.

    The *draws* are the values of the feature's distribution, each with its share. A split on the
    feature divides them among its branches in the same way for every row. So those shares, and each
    leaf's mean part, are computed once. Only a plane needs the draws one by one.
    """

    cdef RedrawNode* nodes
    cdef Scorer leaf_scorer, plane_scorer
    cdef Parts leaves, planes
    cdef const int32_t* start
    cdef const double* value
    cdef const double* share
    cdef ScoreCache* leaf_caches
    cdef ScoreCache* plane_caches
    cdef intp n_leaves, n_planes
    cdef double* mean_parts  # by equation, feature's first term and output; NaN until needed
    cdef double* reach  # by plane and feature's first term: the least part, and the greatest
    cdef double* scratch
    cdef double* scores
    cdef intp* tested  # the last row whose path tested each feature

    # The question in hand.
    cdef Cells cells
    cdef int32_t row
    cdef intp feature, plus, minus
    cdef double x, own, size

    def __init__(self, tree, distributions):
        cdef intp n_features = len(distributions.start) - 1
        self.keep((tree, distributions))
        self.start = ints_of(distributions.start)
        self.value = doubles_of(distributions.value)
        self.share = doubles_of(distributions.share)
        self.leaves = Parts(tree.leaves, n_features)
        self.planes = Parts(tree.planes, n_features)
        # Without the class offset, which no feature moves.
        self.leaf_scorer = scorer_of(tree.leaves, tree.leaves.intercept)
        self.plane_scorer = scorer_of(tree.planes, tree.planes.intercept)
        self.n_leaves = len(tree.leaves.intercept)
        self.n_planes = len(tree.planes.intercept)
        self.leaf_caches = (
            <ScoreCache*>self.take((self.n_leaves + self.n_planes) * sizeof(ScoreCache))
        )
        self.plane_caches = self.leaf_caches + self.n_leaves
        self.mean_parts = self._unknowns(tree.leaves.coef.size)
        self.reach = self._unknowns(2 * tree.planes.coef.size)
        self.scratch = self.zeros(
            max(self.leaf_scorer.scratch_size(), self.plane_scorer.scratch_size())
        )
        self.scores = self.doubles(self.leaves.n_outputs + 8)
        self.tested = <intp*>self.take(n_features * sizeof(intp))
        self._read_nodes(tree)

    cdef double* _unknowns(self, intp n) except NULL:
        cdef double* values = self.doubles(n + 1)
        fill(values, n, NAN)
        return values

    cdef int _read_nodes(self, tree) except -1:
        links = np.column_stack([
            tree.feature, tree.first_child, tree.n_children, tree.fallback, tree.parent,
            tree.plane, tree.equation,
        ]).astype(np.int32, order="C")
        cdef const int32_t* level_start = ints_of(tree.level_start)
        cdef const int32_t* level_branch = ints_of(tree.level_branch)
        cdef const double* threshold = doubles_of(tree.threshold)
        cdef const int32_t* link
        cdef intp i
        self.nodes = <RedrawNode*>self.take(len(links) * sizeof(RedrawNode))
        for i in range(len(links)):
            link = ints_of(links) + 7 * i
            self.nodes[i] = RedrawNode(threshold[i], NULL, link[0], link[1], link[2], link[3],
                                       link[4], link[5], link[6], NAN, NAN)
            if level_start[i] >= 0:
                self.nodes[i].level_branch = level_branch + level_start[i]
        return 0

    def effects(self, Cells cells, plus, minus):
        """Return the effects, with shape (n_rows, n_features). No cell may be infinite.

        The score of row i is its output `plus[i]` minus its output `minus[i]`, where -1 stands for
        an output that is always 0.
        """
        result = np.empty((cells.n_rows, cells.n_columns))
        cdef double* out = <double*>doubles_of(result)
        cdef const int32_t* added = ints_of(plus)
        cdef const int32_t* subtracted = ints_of(minus)
        cdef intp i
        self.cells = cells
        self.leaf_scorer.prepare_for(cells)
        self.plane_scorer.prepare_for(cells)
        for i in range(self.n_leaves + self.n_planes):
            self.leaf_caches[i].row = -1
        for i in range(cells.n_columns):
            self.tested[i] = -1
        with nogil:
            for i in range(cells.n_rows):
                self.row = i
                self.plus = added[i]
                self.minus = subtracted[i]
                self._explain_row(out + i * cells.n_columns)
                note_work(1000.0 * cells.n_columns)
        return result

    cdef void _explain_row(self, double* out) noexcept nogil:
        """Write the effect of every feature on the current row."""
        cdef intp j, branch, at = 0
        cdef bint met_plane = False
        cdef double effect
        while self.nodes[at].feature != LEAF:
            if self.nodes[at].feature == PLANE:
                met_plane = True
            else:
                self.tested[self.nodes[at].feature] = self.row
            branch = self._own_branch(at)
            if branch == STOP:
                break
            at = self.nodes[at].first_child + branch
        self.own = self._leaf_cache(self.nodes[at].equation).score
        for j in range(self.cells.n_columns):
            self.feature = j
            self.x = self.cells.at(self.row, j)
            self.size = fabs(self.own)
            if self.tested[j] == self.row or met_plane and self.planes.reads(j):
                effect = self._effect(0, 1)
            else:
                effect = self._effect_at_end(at, 1)
            out[j] = effect if fabs(effect) > ROUNDING * self.size else 0

    cdef double _effect(self, intp at, double share) noexcept nogil:
        """Return the sum of share * (own score - score with the draw), over the draws that reach
        `at`.

        Together those draws have the given share.
        """
        cdef RedrawNode* node = self.nodes + at
        cdef intp child, branch
        cdef double total = 0
        if node.feature == LEAF:
            return self._effect_at_end(at, share)
        if node.feature == self.feature:
            if node.stopping != node.stopping:
                self._find_shares(at)
            for child in range(node.first_child, node.first_child + node.n_children):
                if self.nodes[child].share:
                    total += self._effect(child, self.nodes[child].share)
            return total + (self._effect_at_end(at, node.stopping) if node.stopping else 0)
        branch = self._own_branch(at)
        if node.feature == PLANE and self._can_cross(node, branch):
            return self._effect_by_draw(at)
        if branch == STOP:
            return self._effect_at_end(at, share)
        return self._effect(node.first_child + branch, share)

    cdef double _effect_at_end(self, intp at, double share) noexcept nogil:
        """Return `_effect` for the draws that end at the node `at`."""
        cdef intp equation = self.nodes[at].equation
        cdef double rest = self._leaf_rest(equation), mean = 0
        if self.leaves.reads(self.feature):
            mean = self._mean_part(at, self.plus) - self._mean_part(at, self.minus)
        self.size = max(self.size, fabs(mean))
        return share * (self.own - rest) - mean

    cdef double _effect_by_draw(self, intp top) noexcept nogil:
        """Return `_effect` for the node `top`, by routing each draw separately."""
        cdef double total = 0
        cdef intp i, equation
        for i in range(self.start[self.feature], self.start[self.feature + 1]):
            if self._leads_to(top, self.value[i]):
                equation = self.nodes[self._end_of(top, self.value[i])].equation
                total += self.share[i] * (
                    self.own - self._leaf_rest(equation) - self._leaf_part(equation, self.value[i])
                )
        return total

    cdef intp _end_of(self, intp at, double draw) noexcept nogil:
        """Return the node at which the current row ends, from `at` on, if its feature is `draw`."""
        cdef const RedrawNode* node = self.nodes + at
        cdef intp branch
        while node.feature != LEAF:
            if node.feature == PLANE:
                branch = branch_at(node, self._plane_rest(node.plane)
                                   + self.planes.part(node.plane, self.feature, draw, 0))
            elif node.feature == self.feature:
                branch = branch_at(node, draw)
            else:
                branch = self._own_branch(at)
            if branch == STOP:
                break
            at = node.first_child + branch
            node = self.nodes + at
        return at

    cdef intp _own_branch(self, intp at) noexcept nogil:
        cdef const RedrawNode* node = self.nodes + at
        if node.feature == PLANE:
            return branch_at(node, self._plane_cache(node.plane).score)
        return branch_at(node, self.cells.at(self.row, node.feature))

    cdef bint _can_cross(self, const RedrawNode* node, intp branch) noexcept nogil:
        """Return whether any draw moves the current row from `branch` to the plane's other side."""
        if not self.planes.reads(self.feature):
            return False
        cdef intp i, slot = node.plane * self.planes.n_terms + self.planes.first[self.feature]
        cdef double* reach = self.reach + 2 * slot
        cdef double part
        if reach[0] != reach[0]:
            reach[0], reach[1] = INFINITY, -INFINITY
            for i in range(self.start[self.feature], self.start[self.feature + 1]):
                part = self.planes.part(node.plane, self.feature, self.value[i], 0)
                reach[0], reach[1] = min(reach[0], part), max(reach[1], part)
        return branch_at(node, self._plane_rest(node.plane) + reach[1 - branch]) != branch

    cdef bint _leads_to(self, intp at, double draw) noexcept nogil:
        """Return whether the splits on the current feature above a node let a draw reach it."""
        cdef const RedrawNode* above
        while at:
            above = self.nodes + self.nodes[at].parent
            if above.feature == self.feature and above.first_child + branch_at(above, draw) != at:
                return False
            at = self.nodes[at].parent
        return True

    cdef void _find_shares(self, intp at) noexcept nogil:
        """Store the shares of the draws that go to each child of a node, and that stop at it."""
        cdef RedrawNode* node = self.nodes + at
        cdef intp i, branch
        node.stopping = 0
        for i in range(node.n_children):
            self.nodes[node.first_child + i].share = 0
        for i in range(self.start[self.feature], self.start[self.feature + 1]):
            if self._leads_to(at, self.value[i]):
                branch = branch_at(node, self.value[i])
                if branch == STOP:
                    node.stopping += self.share[i]
                else:
                    self.nodes[node.first_child + branch].share += self.share[i]

    cdef double _mean_part(self, intp at, intp output) noexcept nogil:
        """Return the sum of share * part, over the draws that end at a node. It is cached."""
        if output < 0:
            return 0
        cdef const RedrawNode* node = self.nodes + at
        cdef intp i, slot = node.equation * self.leaves.n_terms + self.leaves.first[self.feature]
        cdef double* mean = self.mean_parts + slot * self.leaves.n_outputs + output
        cdef double draw
        if mean[0] != mean[0]:
            mean[0] = 0
            for i in range(self.start[self.feature], self.start[self.feature + 1]):
                draw = self.value[i]
                if self._leads_to(at, draw) and (
                    node.feature != self.feature or branch_at(node, draw) == STOP
                ):
                    mean[0] += self.share[i] * self.leaves.part(
                        node.equation, self.feature, draw, output
                    )
        return mean[0]

    cdef inline double _leaf_part(self, intp equation, double x) noexcept nogil:
        cdef double part = 0
        if self.plus >= 0 and self.leaves.reads(self.feature):
            part += self.leaves.part(equation, self.feature, x, self.plus)
        if self.minus >= 0 and self.leaves.reads(self.feature):
            part -= self.leaves.part(equation, self.feature, x, self.minus)
        return part

    cdef inline ScoreCache* _leaf_cache(self, int32_t equation) noexcept nogil:
        cdef ScoreCache* cache = self.leaf_caches + equation
        if cache.row != self.row:
            self.leaf_scorer.score(self.cells, &self.row, &equation, 1, self.scratch, self.scores)
            cache.row, cache.feature = self.row, -1
            cache.score = self.scores[self.plus] if self.plus >= 0 else 0
            cache.score -= self.scores[self.minus] if self.minus >= 0 else 0
        return cache

    cdef inline ScoreCache* _plane_cache(self, int32_t plane) noexcept nogil:
        cdef ScoreCache* cache = self.plane_caches + plane
        if cache.row != self.row:
            self.plane_scorer.score(self.cells, &self.row, &plane, 1, self.scratch, &cache.score)
            cache.row, cache.feature = self.row, -1
        return cache

    cdef inline double _leaf_rest(self, intp equation) noexcept nogil:
        """Return an equation's score of the current row, without the current feature's part."""
        cdef ScoreCache* cache = self._leaf_cache(equation)
        if cache.feature != self.feature:
            cache.feature = self.feature
            cache.rest = cache.score - self._leaf_part(equation, self.x)
        return cache.rest

    cdef inline double _plane_rest(self, intp plane) noexcept nogil:
        cdef ScoreCache* cache = self._plane_cache(plane)
        if cache.feature != self.feature:
            cache.feature = self.feature
            cache.rest = cache.score - self.planes.part(plane, self.feature, self.x, 0)
        return cache.rest


cdef inline intp branch_at(const RedrawNode* node, double x) noexcept nogil:
    return branch_of(x, node.threshold, node.level_branch, node.fallback)

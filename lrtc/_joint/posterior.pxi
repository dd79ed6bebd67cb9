# Approximates the posterior of the coefficients by a normal distribution, and selects from it.
#
# Coefficients in different branches share no rows. So the Hessian is factored from the leaves
# upward, a block at a time, and no matrix is larger than one path needs. The work is done on the
# stored Hessian. Only `_select_diagonal` may need a pass over the rows.
#
# Two symmetric matrices are held as lower triangles, and are changed by the sweep operator
# (Goodnight, 1979). In the factor, each block is swept given the blocks above it. The state is the
# posterior of one path, and is built from the factor from the top down. In the state:
#
# - For a coefficient in the model, column 0 has its mean, and the diagonal minus its variance.
# - For a candidate, column 0 has its slope, and the diagonal its curvature.
#
# A place is an index into one of these matrices. See "Selecting coefficients" in docs/method.md.


cdef enum Visit:
    DESCRIBE  # only record each coefficient's curvature and slope
    SELECT  # set each prior variance by the rule of `_shrunk_variance`
    DROP  # leave out each coefficient whose squared z-score is under a threshold


cdef struct HessianBlock:  # the unknowns of a few segments, in one output or in all
    intp parent  # -1 at a top
    int32_t* members
    intp n_members, n  # the counts of `members`, and of those `included` in the factor
    int32_t* included
    intp offset  # the place of the first included one; place 0 is for the slopes
    intp n_kept  # the rows of the state up to and including this block, after its visit
    double* rows  # of the factor
    intp stride
    intp first_member  # the place of its first member on a path with all members
    double* hessian  # the members' rows along that path, each as long as the last


cdef double ALWAYS_SUPPORTED = method.ALWAYS_SUPPORTED
cdef double CORRELATED = 3  # see `_select_diagonal`
cdef double NEGLIGIBLE_CHANGE = tuning.NEGLIGIBLE_CHANGE


cdef enum:
    SWEEPS_AT_ONCE = 4  # the sweeps that share one pass over the matrix


cdef inline void read_column(double** rows, intp n, intp place, double* out) noexcept nogil:
    """Copy column `place` of a symmetric matrix to `out`, and pad it with zeros.

    `rows` points to the `n` rows of the matrix's lower triangle.
    """
    cdef intp i
    memcpy(out, rows[place], (place + 1) * sizeof(double))
    for i in range(place + 1, n):
        out[i] = rows[i][place]
    fill(out + n, simd.width, 0)


cdef inline void take_column(double** rows, intp n, intp place, double* out) noexcept nogil:
    """Copy a column as `read_column` does, and set that row and column of the matrix to 0."""
    cdef intp i
    read_column(rows, n, place, out)
    fill(rows[place], place + 1, 0)
    for i in range(place + 1, n):
        rows[i][place] = 0


cdef void sweep(double** rows, intp n, intp place, double sign, double* column) noexcept nogil:
    """Apply the sweep operator, to bring a coefficient into the model or to take it out.

    `sign` is 1 to bring it in, and -1 to take it out. `column` is scratch memory. Once the
    coefficient's row and column are cleared, the sweep is an update of rank one.
    """
    take_column(rows, n, place, column)
    cdef double inverse = 1 / column[place]
    column[place] = -sign
    simd.subtract_outer(rows, n, column, 0, &inverse, 1)


@cython.final
cdef class Posterior(Workspace):
    """Factors the Hessian of `likelihood` plus the prior precisions, and selects coefficients.

    For a Newton step, call `factorise` without values, and then `solve`. To describe, select or
    drop coefficients, call `factorise` with values, and then `visit`.
    """

    cdef Likelihood likelihood
    cdef HessianBlock* blocks  # parents come before their children
    cdef intp n_blocks, stride
    cdef double over_dispersion, least_price
    cdef double log_determinant  # the sum of the logs of the factor's pivots
    cdef intp n_hessians  # the likelihood's count, when the blocks' Hessians were added up
    cdef bint is_flat  # no block has a parent
    cdef bint can_solve  # the factor is of the present variances, without candidates or damping
    cdef int32_t* place  # by unknown: on its path with all members; 0 if it is in no block
    cdef double** row_of  # by unknown: in its block's Hessian
    cdef double** path  # the rows of a block and its ancestors, by place
    cdef int32_t* path_unknowns
    cdef double* slopes
    cdef double* damping  # by unknown: more curvature, for `solve` alone
    cdef double* vector
    cdef double* columns  # of the sweeps that have yet to be applied
    cdef Link* links
    # The posterior of the coefficients on a path, and the place of each in the factor.
    cdef double** state
    cdef int32_t* state_place
    cdef double* compact
    cdef char* is_waiting

    def __init__(self, Likelihood likelihood):
        cdef intp j, k, node
        cdef intp n_nodes = likelihood.n_nodes
        cdef intp n = likelihood.n_unknowns
        cdef intp length, longest = 1
        cdef HessianBlock* block
        self.likelihood = likelihood
        self.is_flat = True
        self.n_blocks = n_nodes * (1 if likelihood.ties_outputs else likelihood.n_outputs)
        self.blocks = (
            <HessianBlock*>self.zeros(self.n_blocks * sizeof(HessianBlock) // sizeof(double))
        )
        cdef int32_t* block_of = self.ints(n)
        for j in range(n):
            k = 0 if likelihood.ties_outputs else likelihood.coefficient[j].output
            block_of[j] = k * n_nodes + likelihood.nodes[likelihood.node_of[j]].block
            self.blocks[block_of[j]].n_members += not likelihood.is_diagonal[j]

        cdef int32_t* members = self.ints(2 * n)
        for j in range(self.n_blocks):
            block = self.blocks + j
            node = likelihood.nodes[j % n_nodes].parent
            block.parent = -1 if node < 0 else j - j % n_nodes + likelihood.nodes[node].block
            block.first_member = 1
            if node >= 0:
                block.first_member = (self.blocks[block.parent].first_member
                                      + self.blocks[block.parent].n_members)
                self.is_flat &= not block.n_members
            block.members, block.included = members, members + n
            members += block.n_members
            length = block.first_member + block.n_members
            longest = max(longest, length)
            if block.n_members:
                block.rows = self.doubles(block.n_members * round_up(length, simd.width))
                block.hessian = self.doubles(block.n_members * length)
        self.place = self.ints(n)
        self.row_of = <double**>self.doubles(n)
        for j in range(n):
            block = self.blocks + block_of[j]
            self.place[j] = 0
            if not likelihood.is_diagonal[j]:
                block.members[block.n] = j
                self.place[j] = block.first_member + block.n
                self.row_of[j] = block.hessian + block.n * (block.first_member + block.n_members)
                block.n += 1

        self.stride = round_up(longest, 2 * simd.width) + simd.width
        self.columns = self.doubles(SWEEPS_AT_ONCE * self.stride)
        self.path = <double**>self.doubles(longest)
        self.path_unknowns = self.ints(longest)
        self.path[0] = self.zeros(self.stride)
        self.slopes = self.doubles(n)
        self.damping = self.zeros(n)
        self.vector = self.doubles(self.stride + likelihood.n_all + likelihood.n_outputs)
        self.links = <Link*>self.take(likelihood.n_all * sizeof(Link))
        self.state = <double**>self.doubles(longest)
        self.state_place = self.ints(longest)
        self.state[0] = self.zeros(longest * self.stride)
        for j in range(longest):
            self.state[j] = self.state[0] + j * self.stride
        self.compact = self.doubles(longest * longest)
        self.is_waiting = <char*>self.take(longest)

    cdef int factorise(self, double dispersion, const double* values,
                       const double* gradient) except -1 nogil:
        """Factor the Hessian over `dispersion`, plus the prior precisions.

        If `values` is NULL, the factor is for `solve`: it covers the coefficients in the model, and
        includes the damping. Given `values` and the loss's `gradient` there, the factor is for
        `visit`: it also covers the candidates, and the log-likelihood's slopes at 0.
        """
        cdef intp j, b
        self.over_dispersion = 1 / dispersion
        self.log_determinant = 0
        if self.n_hessians != self.likelihood.n_hessians:
            self._add_up_leaves()
        if values:
            self.likelihood.multiply_blocks(values, self.slopes)
            for j in range(self.likelihood.n_unknowns):
                self.slopes[j] = (self.slopes[j] - gradient[j]) * self.over_dispersion
        for b in range(self.n_blocks):
            self._copy_block(self.blocks + b, values != NULL)
        for b in reversed(range(self.n_blocks)):
            if self.blocks[b].n:
                self._sweep_block(self.blocks + b, values == NULL)
        self.can_solve = values == NULL
        return 0

    cdef bint is_current(self, double dispersion) noexcept nogil:
        """Return whether `solve` can use the present factor, if the damping has not changed."""
        return (self.can_solve and self.n_hessians == self.likelihood.n_hessians
                and self.over_dispersion == 1 / dispersion)

    cdef void _add_up_leaves(self) noexcept nogil:
        """Build the blocks' Hessians from the leaves' latest Hessians."""
        cdef intp j
        cdef const HessianBlock* block
        for j in range(self.n_blocks):
            block = self.blocks + j
            fill(block.hessian, block.n_members * (block.first_member + block.n_members), 0)
        for j in range(self.likelihood.n_leaves):
            self._add_leaf(self.likelihood.leaves + j)
        self.n_hessians = self.likelihood.n_hessians

    cdef void _copy_block(self, HessianBlock* block, bint with_candidates) noexcept nogil:
        """Copy a block's Hessian, over the dispersion, into its rows of the factor.

        The blocks above it must have been copied already.
        """
        cdef intp i, j, unknown, place
        cdef int32_t* source = self.state_place  # by place in the factor: that in the Hessian
        cdef const double* hessian
        cdef double* row
        cdef double over_dispersion = self.over_dispersion
        block.n = 0
        block.offset = 1
        if block.parent >= 0:
            block.offset = self.blocks[block.parent].offset + self.blocks[block.parent].n
        for i in range(block.n_members):
            unknown = block.members[i]
            if with_candidates or self.likelihood.coefficient[unknown].variance:
                block.included[block.n] = unknown
                source[block.offset + block.n] = self.place[unknown]
                block.n += 1
        block.stride = round_up(block.offset + block.n, simd.width)
        for i in range(block.n):
            unknown = block.included[i]
            place = block.offset + i
            row = block.rows + i * block.stride
            hessian = self.row_of[unknown]
            row[0] = self.slopes[unknown] if with_candidates else 0
            if source[place] == place:  # nothing before it is left out
                for j in range(1, place + 1):
                    row[j] = hessian[j] * over_dispersion
            else:
                for j in range(1, place + 1):
                    row[j] = hessian[source[j]] * over_dispersion
            fill(row + place + 1, round_up(place + 1, simd.width) - place - 1, 0)
            # Rounding must not make it indefinite where some terms add up to another.
            row[place] *= 1 + self.likelihood.matrix.rounding

    cdef void _sweep_block(self, const HessianBlock* block, bint is_damped) noexcept nogil:
        """Sweep each of a block's coefficients that is in the model, with its prior precision.

        This also updates the rows of the blocks above. Up to SWEEPS_AT_ONCE rank-one updates are
        collected and applied together, which saves memory traffic.
        """
        cdef intp i, j, b, place
        cdef intp n_pending = 0
        cdef intp n = block.offset + block.n
        cdef double[SWEEPS_AT_ONCE] inverses
        cdef double* column
        cdef double* earlier
        cdef double variance, share, pivot
        self._set_path(block)
        note_work(block.n * n ** 2.0)
        for i in range(block.n):
            variance = self.likelihood.coefficient[block.included[i]].variance
            if not variance:
                continue
            place = block.offset + i
            column = self.columns + n_pending * self.stride
            take_column(self.path, n, place, column)
            for b in range(n_pending):
                earlier = self.columns + b * self.stride
                share = earlier[place] * inverses[b]
                for j in range(n):
                    column[j] -= share * earlier[j]
                earlier[place] = 0
            pivot = max(column[place], 0) + 1 / variance
            pivot += self.damping[block.included[i]] if is_damped else 0
            self.log_determinant += log(pivot)
            column[place] = -1
            inverses[n_pending] = 1 / pivot
            n_pending += 1
            if n_pending == SWEEPS_AT_ONCE:
                simd.subtract_outer(self.path, n, self.columns, self.stride, inverses, n_pending)
                n_pending = 0
        simd.subtract_outer(self.path, n, self.columns, self.stride, inverses, n_pending)

    cdef void _add_leaf(self, const Leaf* leaf) noexcept nogil:
        """Add a leaf's Hessian, mapped from its columns to the unknowns on its path."""
        cdef intp i, j, p, place, other
        cdef intp n = 0
        cdef intp first = 0
        cdef intp start = 0
        cdef intp end = leaf.n_pairs
        cdef Link* links = self.links
        cdef Link link
        cdef const double* own
        cdef const double* ones
        cdef double* image = self.vector
        cdef double entry
        for i in range(leaf.n_links):
            links[n] = leaf.links[i]
            n += self.place[links[n].unknown] > 0
        for i in range(n):
            link = links[i]
            place = self.place[links[i].unknown]
            if not self.likelihood.ties_outputs:
                first = first if links[first].output == link.output else i
                start, end = leaf.first_pair[link.output], leaf.first_pair[link.output + 1]
            own = self.likelihood.hessian_row(leaf, link.output, link.pair)
            ones = self.likelihood.hessian_row(leaf, link.output, leaf.first_pair[link.output])
            for p in range(start, end):
                image[p] = link.factor * own[p] + link.constant * ones[p]
            for j in range(first, i + 1):
                entry = (links[j].factor * image[links[j].pair]
                         + links[j].constant * image[leaf.first_pair[links[j].output]])
                other = self.place[links[j].unknown]
                if other < place:
                    self.row_of[link.unknown][other] += entry
                else:  # two links of the same unknown add to its diagonal twice
                    self.row_of[links[j].unknown][place] += entry * (1 + (other == place and j < i))

    cdef void _set_path(self, const HessianBlock* block) noexcept nogil:
        """Point `path` at the rows of a block and of all blocks above it."""
        cdef intp i
        while True:
            for i in range(block.n):
                self.path[block.offset + i] = block.rows + i * block.stride
                self.path_unknowns[block.offset + i] = block.included[i]
            if block.parent < 0:
                return
            block = self.blocks + block.parent

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        """Write the factored matrix's inverse times `right` to `out`. Candidates get 0.

        Both arrays have shape (n_unknowns,), and the factor must be one without candidates. The
        blocks are eliminated from the leaves upward, and then substituted from the top down.
        """
        cdef intp i, j, b, place
        cdef const HessianBlock* block
        cdef const double* row
        cdef double* vector = self.vector
        cdef double* own = self.compact
        cdef double variance
        for j in range(self.likelihood.n_unknowns):
            variance = self.likelihood.coefficient[j].variance
            out[j] = right[j] if variance else 0
            if variance and not self.place[j]:
                out[j] /= (self.likelihood.diagonal[j] * self.over_dispersion + 1 / variance
                           + self.damping[j])

        for b in reversed(range(self.n_blocks)):
            block = self.blocks + b
            if not block.n:
                continue
            self._set_path(block)
            fill(vector, block.offset + block.n, 0)
            for i in range(block.n):
                own[i] = out[block.included[i]]
            for i in range(block.n):
                row = self.path[block.offset + i]
                place = block.offset + i
                for j in range(place):
                    vector[j] -= row[j] * own[i]
                vector[place] -= simd.dot(row + block.offset, own, i + 1)
            for j in range(1, block.offset):
                out[self.path_unknowns[j]] += vector[j]
            for i in range(block.n):
                out[block.included[i]] = vector[block.offset + i]

        vector[0] = 0
        for b in range(self.n_blocks):  # in this order, `vector` holds the path above each block
            block = self.blocks + b
            for i in range(block.n):
                out[block.included[i]] -= simd.dot(block.rows + i * block.stride, vector,
                                                   block.offset)
                vector[block.offset + i] = out[block.included[i]]

    cdef int visit(self, Visit task, double least_price) except -1 nogil:
        """Do `task` for each block from the top down, and record every curvature and slope.

        Each block is judged by its posterior when all other coefficients adapt. That needs a factor
        with candidates. SELECT raises every price to at least `least_price`, and DROP uses
        `least_price` as its threshold.
        """
        cdef intp i, j, b, first
        cdef HessianBlock* block
        cdef Coefficient* coef
        self.least_price = least_price
        self.can_solve = self.is_flat and task == SELECT
        for b in range(self.n_blocks):
            block = self.blocks + b
            first = block.n_kept = 1 if block.parent < 0 else self.blocks[block.parent].n_kept
            if not block.n:
                continue
            self._extend_state(block, first)
            if task == SELECT:
                self._select(block, first)
            elif task == DROP:
                self._drop(block, first)
            for i in range(block.n):
                self._describe(block.included[i], first + i)
            self._keep_in_state(block, first)
            note_work(block.n * (first + block.n) ** 2.0)
            if self.can_solve:
                self._keep_as_factor(block)

        for j in range(self.likelihood.n_unknowns):
            coef = self.likelihood.coefficient[j]
            coef.precision = self.likelihood.diagonal[j] * self.over_dispersion
            if self.likelihood.is_diagonal[j]:
                coef.curvature, coef.slope = coef.precision, self.slopes[j]
        if task != DESCRIBE and not self.likelihood.is_exact:
            self._select_diagonal(task)
        return 0

    cdef int _select_diagonal(self, Visit task) except -1 nogil:
        """Select or drop, all at once, the unknowns that have only a diagonal entry.

        Each of several correlated terms can look needless beside the others. Let w be the values of
        those that would be dropped. If w' H w is over CORRELATED times sum(w_j^2 H_jj), only those
        with at most the mean w_j^2 H_jj are dropped.
        """
        cdef intp j
        cdef intp n_dropped = 0
        cdef intp n = self.likelihood.n_unknowns
        cdef double* dropped = self.zeros(2 * n)
        cdef Coefficient* coef
        cdef double variance
        cdef double apart = 0
        cdef double most = INFINITY
        for j in range(n):
            coef = self.likelihood.coefficient[j]
            if not self.likelihood.is_diagonal[j]:
                continue
            if task == SELECT:
                variance = self._shrunk_variance(j)
            elif coef.variance and squared_z(coef) >= self.least_price:
                variance = coef.variance
            else:
                variance = 0
            if coef.variance and not variance:
                dropped[j] = self.likelihood.scored[j]
                n_dropped = n_dropped + 1
                apart += dropped[j] ** 2 * self.likelihood.diagonal[j]
            coef.variance = coef.variance if dropped[j] else variance
        if apart:
            self.likelihood.multiply(dropped, dropped + n)
            if simd.dot(dropped, dropped + n, n) > CORRELATED * apart:
                most = apart / n_dropped
        for j in range(n):
            if dropped[j] and dropped[j] ** 2 * self.likelihood.diagonal[j] <= most:
                self.likelihood.coefficient[j].variance = 0
        return 0

    cdef void _extend_state(self, const HessianBlock* block, intp first) noexcept nogil:
        """Add a block's rows to the state, after the `first` rows of its ancestors.

        The factor gives the block's distribution for fixed ancestors. This combines that with the
        ancestors' own posterior.
        """
        cdef intp i, j
        cdef double** state = self.state
        cdef const double* row
        cdef double* compact = self.compact
        if first > 1:
            for i in range(first):
                for j in range(i):
                    state[j][i] = state[i][j]
                fill(state[i] + first, 2 * simd.width - 1 - (first - 1) % (2 * simd.width), 0)
            for i in range(block.n):
                row = block.rows + i * block.stride
                compact[i * first] = 0
                for j in range(1, first):
                    compact[i * first + j] = -row[self.state_place[j]]
            state[0][0] = 0
            simd.doubles.combine(state[first], block.n, compact, state[0], self.stride, first,
                                 round_up(first, 2 * simd.width))
        for i in range(block.n):
            row = block.rows + i * block.stride
            state[first + i][0] = row[0] + (state[first + i][0] if first > 1 else 0)
            memcpy(state[first + i] + first, row + block.offset, (i + 1) * sizeof(double))
            if first > 1:
                for j in range(i + 1):
                    state[first + i][first + j] += simd.dot(
                        state[first + i], compact + j * first, first
                    )

    cdef void _keep_in_state(self, HessianBlock* block, intp first) noexcept nogil:
        """Remove the block's candidates from the state, since no block below it needs them."""
        cdef intp i, j, n = first
        cdef int32_t* kept = self.path_unknowns
        for i in range(block.n):
            if self.likelihood.coefficient[block.included[i]].variance:
                kept[n] = first + i
                self.state_place[n] = block.offset + i
                if n < first + i:
                    memcpy(self.state[n], self.state[first + i], first * sizeof(double))
                    for j in range(first, n + 1):
                        self.state[n][j] = self.state[first + i][kept[j]]
                n += 1
        block.n_kept = n

    cdef void _keep_as_factor(self, HessianBlock* block) noexcept nogil:
        """Copy the state into the block's factor, so that `solve` needs no new factorisation.

        This is valid only for a block that has no other block above or below it.
        """
        cdef intp i
        block.n = block.n_kept - 1
        for i in range(block.n):
            block.included[i] = block.included[self.state_place[i + 1] - 1]
            memcpy(block.rows + i * block.stride, self.state[i + 1], (i + 2) * sizeof(double))

    cdef void _describe(self, intp unknown, intp place) noexcept nogil:
        """Record a coefficient's curvature and slope, as they would be without its own prior."""
        cdef Coefficient* coef = self.likelihood.coefficient[unknown]
        cdef double precision
        coef.curvature, coef.slope = self.state[place][place], self.state[place][0]
        if coef.variance:
            precision = 1 / max(-coef.curvature, 1e-300)
            coef.curvature, coef.slope = precision - 1 / coef.variance, coef.slope * precision
        coef.curvature = max(coef.curvature, 0)

    cdef void _select(self, const HessianBlock* block, intp first) noexcept nogil:
        """Apply the selection rule to a block whose rows in the state start at `first`.

        Each of two rounds reconsiders the coefficients in the model, weakest first, and then admits
        candidates, best first. So the result does not depend on the order of the columns.
        """
        cdef intp _, i, chosen, n = first + block.n
        cdef double* weakness = self.compact
        cdef double excess, most
        for _ in range(2):
            for i in range(block.n):
                self.is_waiting[i] = not self.likelihood.coefficient[block.included[i]].variance
                weakness[i] = -self._excess(block.included[i], first + i)
                weakness[i] = -INFINITY if self.is_waiting[i] else weakness[i]
            while True:
                chosen = -1
                most = -1e300
                for i in range(block.n):
                    if weakness[i] > most and beats(weakness[i], most):
                        chosen = i
                        most = weakness[i]
                if chosen < 0:
                    break
                self._reconsider(block.included[chosen], first + chosen, n)
                weakness[chosen] = -INFINITY
            while True:
                chosen = -1
                most = 0
                for i in range(block.n):
                    excess = self._excess(block.included[i], first + i) if self.is_waiting[i] else 0
                    if beats(excess, most):
                        chosen = i
                        most = excess
                if chosen < 0:
                    break
                self._reconsider(block.included[chosen], first + chosen, n)
                self.is_waiting[chosen] = False

    cdef double _excess(self, intp unknown, intp place) noexcept nogil:
        """Return a coefficient's squared z-score under its slab, minus its price."""
        cdef const Coefficient* coef = self.likelihood.coefficient[unknown]
        self._describe(unknown, place)
        return coef.slope ** 2 / (coef.curvature + 1 / coef.slab) - max(coef.price,
                                                                        self.least_price)

    cdef void _drop(self, const HessianBlock* block, intp first) noexcept nogil:
        """Drop a block's weakest coefficient, as long as its squared z-score is under the limit."""
        cdef intp i, weakest
        cdef const Coefficient* coef
        cdef double least
        while True:
            weakest = -1
            least = self.least_price
            for i in range(block.n):
                coef = self.likelihood.coefficient[block.included[i]]
                if coef.variance and coef.role != FIXED:
                    self._describe(block.included[i], first + i)
                    if beats(least, squared_z(coef)):
                        weakest = i
                        least = squared_z(coef)
            if weakest < 0:
                return
            self._set_variance(block.included[weakest], first + weakest, first + block.n, 0)

    cdef void _reconsider(self, intp unknown, intp place, intp n) noexcept nogil:
        """Give a coefficient the variance that the selection rule asks for, unless it is close."""
        self._describe(unknown, place)
        cdef double new = self._shrunk_variance(unknown)
        if abs(new - self.likelihood.coefficient[unknown].variance) > NEGLIGIBLE_CHANGE * new:
            self._set_variance(unknown, place, n, new)

    cdef void _set_variance(self, intp unknown, intp place, intp n, double variance) noexcept nogil:
        """Change a prior variance, and with it the `n` rows of the state, by a rank-one update."""
        cdef Coefficient* coef = self.likelihood.coefficient[unknown]
        cdef double* diagonal = self.state[place] + place
        cdef double change
        if not coef.variance:
            diagonal[0] = max(diagonal[0], 0) + 1 / variance
            sweep(self.state, n, place, 1, self.vector)
        elif not variance:
            sweep(self.state, n, place, -1, self.vector)
            diagonal[0] -= 1 / coef.variance
        else:
            change = 1 / variance - 1 / coef.variance
            read_column(self.state, n, place, self.vector)
            change /= -max(1 - change * diagonal[0], 1e-12)
            simd.subtract_outer(self.state, n, self.vector, 0, &change, 1)
        coef.variance = variance

    cdef double _shrunk_variance(self, intp unknown) noexcept nogil:
        """Return the prior variance under which a coefficient keeps its share of the estimate.

        With slope q, curvature s and slab v, the ridge estimate is q / (s + 1 / v), and its squared
        z-score is T = q^2 / (s + 1 / v). Then

            share = 1 - price / T
            variance = share / (s (1 - share) + 1 / v).

        The variance is 0 if the share is not positive or the sign is forbidden. The share is
        lowered if the estimate would exceed the limit of `_size_limit`.
        """
        cdef const Coefficient* coef = self.likelihood.coefficient[unknown]
        if coef.role == FIXED:
            return coef.slab
        cdef double precision = coef.curvature + 1 / coef.slab
        cdef double share = 1 - max(coef.price, self.least_price) / max(
            coef.slope ** 2 / precision, 1e-300
        )
        cdef const Term* term = self.likelihood.matrix.term + coef.term
        if share <= 0 or coef.slope * term.sign < 0:
            return 0
        share = min(share, self._size_limit(coef, term) * precision / (fabs(coef.slope) + 1e-300))
        return share / (coef.curvature * (1 - share) + 1 / coef.slab)

    cdef double _size_limit(self, const Coefficient* coef, const Term* term) noexcept nogil:
        """Return the largest size that a coefficient may have, given the rows of its indicator.

        Rows that are all of one class, or that have no events, have no finite best effect. By
        Laplace's rule, n such rows support odds of n + 1 at most. The limit applies only to
        indicators in the base, and is infinite for all other terms.
        """
        cdef bint is_flag = is_indicator(term) or term.kind == FLAG and term.column >= 0
        if coef.role > CURVE or not is_flag:
            return INFINITY
        cdef double n_rows = min(coef.centre, 1 - coef.centre) * self.likelihood.weight
        cdef double limit = self.likelihood.matrix.fall_limit
        if (coef.slope > 0) == (coef.centre < 0.5):
            limit = self.likelihood.matrix.rise_limit
        if limit == INFINITY:
            return INFINITY
        return max(log(n_rows + 1) + limit, ALWAYS_SUPPORTED) * coef.scale


cdef inline double squared_z(const Coefficient* coef) noexcept nogil:
    """Return the squared z-score of a coefficient in the model, under its present variance."""
    return coef.slope ** 2 / (coef.curvature + 1 / coef.variance)

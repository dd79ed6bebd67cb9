# The Hessian of a node's loss, or a cheap approximation that preconditions the Newton steps.
#
# This file is part of `linear_model.pyx`, and serves `NodeSolver` in `_leaf.pyx`.
#
# Each output has a block A' diag(h) A, where h is the rows' curvature. Entries between outputs are
# left out. A block is complete only for its first columns, the "core". Each other column, in the
# "tail", is centred under h and keeps only its diagonal entry, sum(h (a - mean)^2).


cdef intp MAX_CORE = tuning.MAX_CORE
cdef intp MAX_CORE_CELLS = tuning.MAX_CORE_CELLS
cdef intp FEWEST_COLUMNS_TO_THIN = tuning.FEWEST_COLUMNS_TO_THIN
cdef double NEGLIGIBLE = tuning.NEGLIGIBLE_CURVATURE  # as a share of a row's mean curvature

# The share by which the diagonal is raised in single precision. Without it, rounding could make
# the Hessian of equal columns indefinite.
cdef double SINGLE_ROUNDING = 2e-7


cdef struct Penalty:
    void* hessian
    const double* ridge
    const char* held


@cython.final
cdef class BlockHessian(Workspace):
    """Holds the blocks. `measure` sums them, and `factorise` adds the ridges and inverts them."""

    cdef int prepare(self, bint tight) except -1 nogil:
        """Choose the core, and make room. A `tight` fit takes more steps, and so a larger core."""
        cdef intp n_out = self.likelihood.n_outputs
        cdef intp c = self._core_size(tight)
        cdef intp size = self.likelihood.size
        cdef intp n_tiles = self.design.n_tiles
        cdef double n_entries = self.design.own_entries_per_row * (c > self.design.n_dense)
        self.n_blocks = n_out
        self.n_core = c
        self.n_columns = self.design.n_columns
        self.factor_stride = round_up(2 * c + simd.width, 8)
        self.factors = self.doubles(n_out * (c + 1) * self.factor_stride)
        self.vector = self.zeros(2 * self.factor_stride)
        self.total = self.doubles(n_out)
        self.n_dense = min(c, self.design.n_dense)
        self.has_tail = c < self.n_columns
        self.is_exact = n_out == 1 and not self.has_tail
        self.thins = n_out > 1 and c >= FEWEST_COLUMNS_TO_THIN
        self.wide_stride = self.design.stride + 32
        self.cross_size = self.design.raw_size(self.n_dense) if c > self.n_dense else 0
        self.n_raw = self.design.raw_size(n_out) if self.has_tail else 0
        self.cross_at = round_up(n_out * c * c, 8)
        self.tail_at = self.cross_at + n_out * self.cross_size
        self.squares_at = self.tail_at + self.n_raw
        self.total_squares_at = self.squares_at + self.n_raw * (self.design.entry_value != NULL)
        plan(&self.sweep, self, n_tiles, self.design.pass_work(n_out) + self.design.n_rows * n_out
             * (self.n_dense * (self.n_dense / 2.0 + 2 * n_entries) + 4 * n_entries * n_entries),
             self.total_squares_at + n_out,
             self.wide_stride * (n_out + 2 + (1 + self.thins) * self.n_dense))
        self.block = self.sweep.sums
        self.total_squares = self.sweep.sums + self.total_squares_at
        if n_out > 1:
            plan(&self.totals_sweep, self, n_tiles, 4.0 * self.design.n_rows * n_out, n_out,
                 n_out * self.design.stride)
        if self.has_tail:
            self.mean, self.variance = self.doubles(size), self.doubles(size)
            self.inverse = self.doubles(size)
        return 0

    cdef intp _core_size(self, bint tight) noexcept nogil:
        """Return how many columns the core has.

        It has all columns if that costs less than the conjugate-gradient steps that it saves.
        Otherwise it has the dense ones, or only the intercept if even those are too many. Rows are
        counted by weight, so that count weights and repeated rows choose alike.
        """
        cdef double k = self.likelihood.n_outputs
        cdef double p = self.design.n_columns
        cdef double n = self.design.total_count
        cdef double per_row = self.design.own_entries_per_row
        cdef intp n_dense = self.design.n_dense
        # In cycles, roughly.
        cdef double factorising = p * p * (p / 16 + 4) * (1 if tight else 3)
        cdef double block = k * (factorising + n * per_row * (per_row + 10))
        cdef double step = n * (per_row * (5 + k / 2) + k * (2 + n_dense / 4.0)) + 8 * k * p
        cdef double steps_saved = (6 if k == 1 else 2) * (4 if tight else 1)
        if n_dense > MAX_CORE or k * n_dense * n_dense > MAX_CORE_CELLS:
            return 1
        if block < steps_saved * step and k * p * p <= MAX_CORE_CELLS:
            return self.design.n_columns
        return n_dense

    cdef double measure(self, bint is_flat) except? -1 nogil:
        """Sum the Hessian where the loss was last evaluated. Return the sum of h over all
        outputs.

        If that model `is_flat`, with no slopes, every block is a multiple of the first.
        """
        cdef intp i, k, c = self.n_core
        cdef double total = 0
        self.n_measured = 1 if is_flat else self.n_blocks
        if self.n_blocks > 1:
            run(&self.totals_sweep, add_curvatures, <void*>self)
            for k in range(self.n_blocks):
                self.total[k] = self.totals_sweep.sums[k] + 1e-100
        run(&self.sweep, add_tiles, <void*>self)
        for k in range(self.n_blocks):
            if k >= self.n_measured:
                for i in range(c * c):
                    self.block[k * c * c + i] = self.block[i] * (self.total[k] / self.total[0])
            elif self.cross_size:
                self._finish_sparse_core(k)
        if self.n_blocks == 1:
            self.total[0] = max(self.block[0], 1e-100)
        if self.has_tail:
            self._finish_tail()
        for k in range(self.n_blocks):
            total += self.total[k]
        return total

    cdef void _add_tiles(self, intp first, intp end, double* sums, double* memory) noexcept nogil:
        """Add the tiles from `first` to `end` to `sums`. `memory` is the thread's scratch."""
        cdef intp t, k, stride = self.wide_stride
        cdef double* rest = memory + self.n_blocks * stride
        cdef CoreScratch scratch = CoreScratch(memory, <int32_t*>rest, rest + 2 * stride,
                                               rest + (2 + self.n_dense) * stride, rest + stride, 0)
        for t in range(first, end if self.has_tail else first):
            self._add_tail(t, sums, memory)
        for k in range(self.n_measured):
            for t in range(first, end):
                self._add_core(t, k, sums, &scratch)
            self._add_gathered(sums + k * self.n_core * self.n_core, &scratch)

    cdef void _add_core(self, intp t, intp k, double* sums, CoreScratch* scratch) noexcept nogil:
        """Add tile `t` to the core of output `k`.

        With several classes, most rows have almost no curvature for any one class. If the Hessian
        `thins`, such rows may be left out of that class's block.
        """
        cdef Tile tile = self.likelihood.tile(t)
        cdef double* block = sums + k * self.n_core * self.n_core
        cdef intp n_kept = tile.n
        cdef Entries entries
        tile.fitted = tile.fitted + k * tile.stride
        tile.n_outputs = 1
        simd.curvature(&tile, scratch.h)
        if self.thins:
            n_kept = simd.keep_large(scratch.h, tile.weight, NEGLIGIBLE * self.total[k]
                                     / self.design.total_count, tile.n, scratch.kept)
        if self.cross_size:
            self._add_sparse_pairs(t, block, scratch.h, scratch.kept if self.thins else NULL,
                                   n_kept)
        elif 2 * n_kept < tile.n:
            self._gather(t, n_kept, block, scratch)
            return
        self._add_products(block, self.design.column(t, 0), scratch.h, tile.stride, tile.n,
                           scratch.weighted)
        if self.cross_size:
            entries = self.design.entries(t)
            self.design.precision.add_sparse_sums(
                sums + self.cross_at + k * self.cross_size + round_up(self.n_dense ** 2, 8),
                scratch.weighted, tile.stride, self.n_dense, &entries,
            )

    cdef void _gather(self, intp t, intp n_kept, double* block,
                      CoreScratch* scratch) noexcept nogil:
        """Queue the kept rows of tile `t`. If the queue lacks room, first add it to `block`."""
        cdef intp i
        if scratch.n_gathered + n_kept > self.design.stride:
            self._add_gathered(block, scratch)
        self.design.precision.gather_rows(
            <char*>scratch.gathered + scratch.n_gathered * self.design.precision.item_size,
            self.wide_stride, self.design.column(t, 0), self.n_dense, self.design.stride,
            scratch.kept, n_kept,
        )
        for i in range(n_kept):
            scratch.gathered_h[scratch.n_gathered + i] = scratch.h[scratch.kept[i]]
        scratch.n_gathered += n_kept

    cdef void _add_gathered(self, double* block, CoreScratch* scratch) noexcept nogil:
        """Add the queued rows to `block`, and empty the queue."""
        cdef intp n = scratch.n_gathered
        cdef intp size = self.design.precision.item_size
        cdef intp j
        cdef intp spare = round_up(n, self.design.padding) - n
        if not n:
            return
        fill(scratch.gathered_h + n, spare, 0)
        for j in range(self.n_dense):
            memset(<char*>scratch.gathered + (j * self.wide_stride + n) * size, 0, spare * size)
        self._add_products(block, scratch.gathered, scratch.gathered_h, self.wide_stride,
                           n + spare, scratch.weighted)
        scratch.n_gathered = 0

    cdef void _add_products(self, double* block, const void* columns, double* h, intp stride,
                            intp n, void* weighted) noexcept nogil:
        """Add A' diag(h) A over `n` rows of the dense `columns` to the upper half of `block`.

        `weighted` gets diag(h) A, and `h` is overwritten.
        """
        if self.design.is_single:
            self.design.precision.convert(h, h, n)
        self.design.precision.multiply_rows(weighted, columns, h, self.n_dense, stride, n)
        self.design.precision.add_inner(block, self.n_core, weighted, self.n_dense, columns,
                                        self.n_dense, stride, n, True)

    cdef void _add_sparse_pairs(self, intp t, double* block, const double* h, const int32_t* rows,
                                intp n_rows) noexcept nogil:
        """Add h times the product of each pair of a row's stored entries to `block`.

        `rows` lists the rows of tile `t` to use, or is NULL for all.
        """
        cdef Entries entries = self.design.entries(t)
        cdef intp c = self.n_core, i, row, e, other, end
        cdef double* own
        cdef double factor
        block += self.n_dense * (c + 1)
        for i in range(min(n_rows, entries.n_rows)):
            row = rows[i] if rows else i
            end = entries.start[row + 1]
            for e in range(entries.start[row], end):
                own = block + entries.slot[e] * c
                factor = h[row]
                if entries.value:
                    factor *= self.design.value_of(&entries, e)
                    for other in range(e, end):
                        own[entries.slot[other]] += factor * self.design.value_of(&entries, other)
                else:
                    for other in range(e, end):
                        own[entries.slot[other]] += factor

    cdef void _finish_sparse_core(self, intp k) noexcept nogil:
        """Convert block `k` from products of stored entries to those of standardised columns."""
        cdef intp c = self.n_core
        cdef intp n_dense = self.design.n_dense
        cdef intp n = c - n_dense
        cdef intp s, u
        cdef const int32_t* implied = self.design.implied
        cdef const double* origin = self.design.origin
        cdef const double* factor = self.design.entry_factor
        cdef double* raw = self.sweep.sums + self.cross_at + k * self.cross_size
        cdef double* whole = self.block + k * c * c
        cdef double* block = whole + n_dense * (c + 1)
        cdef double* centred = self.vector
        for s in range(n_dense):
            memcpy(raw + s * n_dense, whole + s * c, n_dense * sizeof(double))
            raw[s * n_dense] = whole[s]
        self.design.from_raw(raw, n_dense, whole)
        for s in range(n):
            centred[s] = whole[n_dense + s] / factor[s]
            for u in range(s):
                block[s * c + u] = block[u * c + s] = block[s * c + u] + block[u * c + s]
        for s in range(n):
            if 0 <= implied[s] != s:
                for u in range(n):
                    block[implied[s] * c + u] -= block[s * c + u]
        for s in range(n):
            for u in range(n):
                if 0 <= implied[u] != u:
                    block[s * c + implied[u]] -= block[s * c + u]
            for u in range(s, n):
                block[s * c + u] = factor[s] * factor[u] * (
                    block[s * c + u] - origin[s] * centred[u]
                    - origin[u] * (centred[s] + origin[s] * whole[0])
                )
        fill(centred, n, 0)

    cdef void _add_tail(self, intp t, double* sums, double* h) noexcept nogil:
        """Add tile `t` to the sums that the tail needs: of h a, h a^2 and h^2 / weight.

        `h` is scratch.
        """
        cdef Tile tile = self.likelihood.tile(t)
        cdef intp i, k, e, step = 1 if self.n_blocks == 1 else round_up(self.n_blocks, simd.width)
        cdef double* plain = h + self.n_blocks * tile.stride
        cdef double* squares = sums + self.squares_at
        cdef Entries entries
        simd.curvature(&tile, h)
        for k in range(self.n_blocks):
            for i in range(tile.n):
                plain[i] = h[k * tile.stride + i] / (tile.weight[i] + 1e-300)
            sums[self.total_squares_at + k] += simd.dot(plain, h + k * tile.stride, tile.n)
            if self.design.entry_value:
                entries = self.design.entries(t)
                for e in range(entries.start[entries.n_rows]):
                    squares[entries.slot[e] * step + k] += (
                        h[k * tile.stride + entries.row[e]] * self.design.value_of(&entries, e) ** 2
                    )
        self.design.add_sums(t, h, self.n_blocks, sums + self.tail_at)

    cdef void _finish_tail(self) noexcept nogil:
        """Compute each tail column's `mean` under h, and its `variance`, sum(h (a - mean)^2)."""
        cdef intp k, j, s, at, n_dense = self.design.n_dense
        cdef intp step = 1 if self.n_blocks == 1 else round_up(self.n_blocks, simd.width)
        cdef const double* factor = self.design.entry_factor
        cdef const double* squares = self.sweep.sums + self.squares_at
        cdef double total, share, square, over_total
        self.design.from_raw(self.sweep.sums + self.tail_at, self.n_blocks, self.mean)
        for k in range(self.n_blocks):
            total, over_total = self.total[k], 1 / self.total[k]
            for j in range(self.n_core, self.n_columns):
                at = k * self.n_columns + j
                s = j - n_dense
                self.mean[at] *= over_total
                if s < 0:
                    # A dense column is taken as unrelated to h.
                    self.variance[at] = total * self.design.deviation(j) ** 2
                    continue
                share = self.mean[at] / factor[s] + self.design.origin[s]
                share += self.design.implied[s] == s
                square = squares[s * step + k] if self.design.entry_value else share * total
                self.variance[at] = max(square - share * share * total, 0) * factor[s] * factor[s]

    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil:
        """Add the ridge and invert. Coefficients that are `held` are left out."""
        cdef Penalty penalty = Penalty(<void*>self, ridge, held)
        cdef double c = self.n_core
        return for_blocks(factorise_blocks, &penalty, self.n_blocks,
                          self.n_blocks * (c * c * c + 8 * self.n_columns))

    cdef void _factorise_block(self, intp b, const double* ridge, const char* held) noexcept nogil:
        """Invert the Cholesky factor of block `b` plus its ridges, and the diagonal of its tail."""
        cdef intp c = self.n_core
        cdef intp stride = self.factor_stride
        cdef intp first = b * self.n_columns
        cdef intp i, j
        cdef double* factor = self.factor(b)
        cdef double raised = 1 + SINGLE_ROUNDING * self.design.is_single
        fill(factor, c * stride, 0)
        for i in range(c):
            memcpy(factor + i * stride + i, self.block + (b * c + i) * c + i,
                   (c - i) * sizeof(double))
            factor[i * stride + i] = factor[i * stride + i] * raised + ridge[self.place(b, i)]
            factor[i * stride + c + i] = 1
        for i in range(c if held else 0):
            if held[self.place(b, i)]:
                for j in range(c):
                    factor[i * stride + j] = factor[j * stride + i] = i == j
                factor[i * stride + c + i] = 0
        simd.invert_cholesky(factor, stride, c)
        if self.has_tail:
            for j in range(first + c, first + self.n_columns):
                self.inverse[j] = 0 if held and held[j] else 1 / (self.variance[j] + ridge[j])

    cdef void solve(self, const double* residual, double* out) noexcept nogil:
        """Write the inverse of the factored matrix times `residual` to `out`."""
        cdef intp c = self.n_core
        cdef intp padded = round_up(self.n_core, simd.width)
        cdef intp b, i, j, first
        cdef double* given = self.vector
        cdef double* halfway = self.vector + self.factor_stride
        cdef double intercept
        for b in range(self.n_blocks):
            first, intercept = b * self.n_columns, residual[b * self.n_columns]
            for i in range(c):
                given[i] = residual[self.place(b, i)]
                halfway[i] = 0
            simd.doubles.add_inner(halfway, 0, given, 1, self.factor(b) + c, c, self.factor_stride,
                                   padded, False)
            simd.doubles.combine(given, 1, halfway, self.factor(b) + c, self.factor_stride, c,
                                 padded)
            for i in range(c):
                out[self.place(b, i)] = given[i]
            if self.has_tail:
                for j in range(first + c, first + self.n_columns):
                    out[j] = (residual[j] - self.mean[j] * intercept) * self.inverse[j]
                out[first] -= simd.dot(self.mean + first + c, out + first + c, self.n_columns - c)

    cdef void multiply(self, const double* direction, double* product) noexcept nogil:
        """Write the Hessian times `direction` to `product`. Valid only if it `is_exact`."""
        cdef intp i, j, c = self.n_core
        cdef const double* row
        fill(product, c, 0)
        for i in range(c):
            row = self.block + i * c
            product[i] += simd.dot(row + i, direction + i, c - i)
            for j in range(i + 1, c):
                product[j] += row[j] * direction[i]

    cdef void read_diagonal(self, double* out) noexcept nogil:
        """Write the diagonal, without the ridge, laid out as the coefficients are."""
        cdef intp b, j, c = self.n_core
        for b in range(self.n_blocks):
            for j in range(c):
                out[self.place(b, j)] = self.block[(b * c + j) * c + j]
            for j in range(self.place(b, c), self.place(b + 1, 0)):
                out[j] = self.variance[j]

    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil:
        """Write each coefficient's share of a degree of freedom to `gamma`.

        The share is 1 - ridge * diag(inverse(H)), where H includes the ridges.
        """
        cdef intp b, i, j, at, c = self.n_core
        cdef const double* row
        cdef double* own = self.vector + self.factor_stride
        for b in range(self.n_blocks):
            fill(own, c, 0)
            for i in range(c):
                row = self.factor(b) + i * self.factor_stride + c
                for j in range(i + 1):
                    own[j] += row[j] * row[j]
            for j in range(c):
                at = self.place(b, j)
                gamma[at] = max(1 - ridge[at] * own[j], 0) if own[j] else 0
            if self.has_tail:
                self._tail_freedom(b, ridge + b * self.n_columns, gamma + b * self.n_columns)

    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil:
        """Write `gamma` for the tail columns of output `k`.

        The diagonal alone would credit each column with all the rows' information. But with n
        effective rows and d degrees of freedom, only the share 1 - d / n is left for one more
        column. So the diagonal is scaled by that share, which is found by iteration.
        """
        cdef const double* variance = self.variance + k * self.n_columns
        cdef const double* inverse = self.inverse + k * self.n_columns
        cdef double effective_rows = self.total[k] ** 2 / max(self.total_squares[k], 1e-300)
        cdef double dof = 0, spare = 1
        cdef intp j, _
        for _ in range(3):
            for j in range(self.n_core, self.n_columns):
                gamma[j] = spare * variance[j] / (spare * variance[j] + ridge[j])
            dof = 0
            for j in range(self.n_columns):
                dof += gamma[j]
            spare = 1 / (1 + dof / (spare * effective_rows))
        for j in range(self.n_core, self.n_columns):
            gamma[j] = gamma[j] if inverse[j] else 0


cdef void factorise_blocks(void* context, intp first, intp end, double* sums,
                           double* scratch) noexcept nogil:
    cdef Penalty* penalty = <Penalty*>context
    cdef intp b
    for b in range(first, end):
        (<BlockHessian>penalty.hessian)._factorise_block(b, penalty.ridge, penalty.held)


cdef void add_tiles(void* hessian, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    (<BlockHessian>hessian)._add_tiles(first, end, sums, scratch)


cdef void add_curvatures(void* hessian, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    """Add the curvatures h of some tiles to `sums`, by output."""
    cdef Tile tile
    cdef intp t, k
    for t in range(first, end):
        tile = (<BlockHessian>hessian).likelihood.tile(t)
        simd.curvature(&tile, scratch)
        for k in range(tile.n_outputs):
            sums[k] += simd.total(scratch + k * tile.stride, tile.n)

"""A cheap stand-in for the Hessian: it preconditions the solver and counts degrees of freedom.

Each output has its own block, which is complete for the `core` columns. Those are all columns
where that is cheaper than the conjugate-gradient steps that it saves; else the dense ones; or just
the intercept if even they are too many. Any other column is centred under the row curvatures h,
and keeps only its diagonal entry, sum(h (a - mean)^2).
"""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport Entries, Kernels, Tile, best_kernels, round_up
from lrtc._solver.design cimport Design

from lrtc._config import tuning


cdef const Kernels* simd = best_kernels()

cdef intp MAX_CORE = tuning.MAX_CORE, MAX_CORE_CELLS = tuning.MAX_CORE_CELLS
cdef intp FEWEST_COLUMNS_TO_THIN = tuning.FEWEST_COLUMNS_TO_THIN
cdef double NEGLIGIBLE = tuning.NEGLIGIBLE_CURVATURE  # of the mean curvature of a row


cdef intp core_size(Objective objective, bint tight):
    """Rows are counted by weight, so that count weights and repeated rows choose alike."""
    cdef Design design = objective.design
    cdef double k = objective.n_outputs, p = design.n_columns, n = design.total_count
    cdef double per_row = design.entries_per_row
    # In cycles, roughly.
    cdef double factorising = p * p * (p / 16 + 4) * (1 if tight else 3)
    cdef double block = k * (factorising + n * per_row * (per_row + 10))
    cdef double step = n * (per_row * (5 + k / 2) + k * (2 + design.n_dense / 4.0)) + 8 * k * p
    cdef double steps_saved = (6 if k == 1 else 2) * (4 if tight else 1)
    if design.n_dense > MAX_CORE or k * design.n_dense * design.n_dense > MAX_CORE_CELLS:
        return 1
    if block < steps_saved * step and k * p * p <= MAX_CORE_CELLS:
        return design.n_columns
    return design.n_dense


@cython.final
cdef class Curvature(Workspace):

    cdef int prepare(self, Objective objective, bint tight) except -1:
        cdef intp c = core_size(objective, tight), n_out = objective.n_outputs, e, n_entries
        cdef intp n_dense = min(c, objective.design.n_dense)
        self.objective, self.n_outputs, self.n_core = objective, n_out, c
        self.n_columns = objective.design.n_columns
        self.is_exact = n_out == 1 and c == self.n_columns
        self.factor_stride = round_up(2 * c + simd.width, 8)
        self.block = self.doubles(n_out * c * c)
        self.factors = self.doubles(n_out * (c + 1) * self.factor_stride)
        self.weighted = self.doubles((2 if n_out > 1 else 1) * n_dense * objective.design.stride)
        if n_out > 1:
            self.kept_rows = self.ints(objective.design.stride + simd.width)
        if c > n_dense:
            self.cross = self.zeros(n_out * objective.design.raw_size(n_dense))
        self.vector = self.zeros(2 * self.factor_stride)
        self.total, self.total_squares = self.doubles(n_out), self.doubles(n_out)
        if c < self.n_columns:
            self.mean, self.variance = self.doubles(objective.size), self.doubles(objective.size)
            self.inverse = self.doubles(objective.size)
        if c < self.n_columns and objective.design.n_sparse and objective.design.table.entry_value:
            n_entries = objective.design.entry_start[objective.design.n_rows]
            self.squared_entries = self.doubles(n_entries)
            self.raw_squares = self.doubles(objective.design.raw_size(n_out))
            for e in range(n_entries):
                self.squared_entries[e] = objective.design.entry_value[e] ** 2
        return 0

    cdef int measure(self, bint is_flat) except -1 nogil:
        """Take the curvature at the point that the objective last evaluated.

        If that model `is_flat`, with no slopes, all outputs' blocks are multiples of the first.
        """
        cdef intp n_measured = 1 if is_flat else self.n_outputs
        cdef intp i, t, k, c = self.n_core, n_dense = min(c, self.objective.design.n_dense)
        cdef double* h = self.objective.scratch
        cdef Tile tile
        fill(self.block, self.n_outputs * c * c, 0)
        fill(self.total_squares, self.n_outputs, 0)
        if self.raw_squares:
            fill(self.raw_squares, self.objective.design.raw_size(self.n_outputs), 0)
        self._add_up_curvatures()
        for t in range(self.objective.design.n_tiles):
            tile = self.objective.tile(t)
            simd.curvature(&tile, h)
            if c < self.n_columns:
                self._add_tail(t)
            for k in range(n_measured):
                self._add_core(t, k, h + k * tile.stride)
                self.tick(tile.n * n_dense * n_dense / 4.0 + 4 * self.objective.design.tile_work())
        for k in range(self.n_outputs):
            if k >= n_measured:
                for i in range(c * c):
                    self.block[k * c * c + i] = self.block[i] * (self.total[k] / self.total[0])
            elif self.cross:
                self._finish_sparse_core(k)
            if self.n_outputs == 1:
                self.total[k] = max(self.block[0], 1e-100)
        if c < self.n_columns:
            self._finish_tail()
        return 0

    cdef void _add_up_curvatures(self) noexcept nogil:
        cdef Tile tile
        cdef intp t, k
        fill(self.total, self.n_outputs, 1e-100)
        if self.n_outputs > 1:
            for t in range(self.objective.design.n_tiles):
                tile = self.objective.tile(t)
                simd.curvature(&tile, self.objective.scratch)
                for k in range(self.n_outputs):
                    self.total[k] += simd.dot(self.objective.scratch + k * tile.stride,
                                              self.objective.design.tile(t), tile.n)

    cdef void _add_core(self, intp t, intp k, double* h) noexcept nogil:
        """Of several classes, most rows are sure about any one, and are left out of its block."""
        cdef Tile tile = self.objective.tile(t)
        cdef intp c = self.n_core, n_dense = min(c, self.objective.design.n_dense)
        cdef intp n = tile.n, n_kept = tile.n, stride = tile.stride
        cdef const double* columns = self.objective.design.tile(t)
        cdef double* gathered = self.weighted + n_dense * stride
        cdef double least = NEGLIGIBLE * self.total[k] / self.objective.design.total_count
        if self.n_outputs > 1 and c >= FEWEST_COLUMNS_TO_THIN:
            n_kept = simd.keep_large(h, tile.weight, least, n, self.kept_rows)
        if self.cross:
            simd.multiply_rows(self.weighted, columns, h, n_dense, stride, n)
            self._add_sparse_core(t, k, h, NULL if n_kept == n else self.kept_rows, n_kept)
        elif 3 * n_kept < 2 * n:
            simd.gather_rows(self.weighted, gathered, columns, h, self.kept_rows, n_kept, n_dense,
                             stride)
            columns, n = gathered, round_up(n_kept, simd.width)
        else:
            simd.multiply_rows(self.weighted, columns, h, n_dense, stride, n)
        if n:
            simd.add_inner(self.block + k * c * c, c, self.weighted, n_dense, columns, n_dense,
                           stride, n, True)

    cdef void _add_sparse_core(self, intp t, intp k, const double* h, const int32_t* rows,
                               intp n_rows) noexcept nogil:
        """Products of the stored entries: with the dense columns, and with each other."""
        cdef Entries entries = self.objective.design.entries(t)
        cdef intp c = self.n_core, n_dense = self.objective.design.n_dense, i, row
        cdef double* raw = self.cross + k * self.objective.design.raw_size(n_dense)
        cdef double* block = self.block + k * c * c + n_dense * (c + 1)
        cdef double* own
        cdef double factor
        cdef int64_t e, other, end
        simd.add_sparse_sums(raw + round_up(n_dense * n_dense, 8), self.weighted,
                             self.objective.design.stride, n_dense, &entries)
        for i in range(min(n_rows, entries.n_rows)):
            row = rows[i] if rows else i
            end = entries.start[row + 1]
            for e in range(entries.start[row], end):
                own, factor = block + entries.slot[e] * c, h[row] * entries.value[e]
                for other in range(e, end):
                    own[entries.slot[other]] += factor * entries.value[other]

    cdef void _finish_sparse_core(self, intp k) noexcept nogil:
        """From products of stored entries to products of standardised columns."""
        cdef intp c = self.n_core, n_dense = self.objective.design.n_dense, s, u, n = c - n_dense
        cdef const int32_t* implied = self.objective.design.implied
        cdef const double* origin = self.objective.design.origin
        cdef const double* factor = self.objective.design.entry_factor
        cdef double* raw = self.cross + k * self.objective.design.raw_size(n_dense)
        cdef double* whole = self.block + k * c * c
        cdef double* block = whole + n_dense * (c + 1)
        cdef double* centred = self.vector
        for s in range(n_dense):
            memcpy(raw + s * n_dense, whole + s * c, n_dense * sizeof(double))
            raw[s * n_dense] = whole[s]
        self.objective.design.from_raw(raw, n_dense, whole)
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

    cdef void _add_tail(self, intp t) noexcept nogil:
        cdef Tile tile = self.objective.tile(t)
        cdef const double* h = self.objective.scratch
        cdef Entries entries
        cdef intp i, k
        self.objective.design.add_sums(t, h, self.n_outputs, self.objective.raw_sums)
        if self.raw_squares:
            entries = self.objective.design.entries(t)
            entries.value = self.squared_entries
            simd.add_sparse_sums(self.raw_squares, h, tile.stride, self.n_outputs, &entries)
        for k in range(self.n_outputs):
            for i in range(tile.n):
                self.weighted[i] = h[k * tile.stride + i] / (tile.weight[i] + 1e-300)
            self.total_squares[k] += simd.dot(self.weighted, h + k * tile.stride, tile.n)

    cdef void _finish_tail(self) noexcept nogil:
        cdef intp k, j, s, at, n_dense = self.objective.design.n_dense
        cdef intp step = 1 if self.n_outputs == 1 else round_up(self.n_outputs, simd.width)
        cdef const double* factor = self.objective.design.entry_factor
        cdef double total, share, square, over_total
        self.objective.design.from_raw(self.objective.raw_sums, self.n_outputs, self.mean)
        for k in range(self.n_outputs):
            total, over_total = self.total[k], 1 / self.total[k]
            for j in range(self.n_core, self.n_columns):
                at, s = k * self.n_columns + j, j - n_dense
                self.mean[at] *= over_total
                if s < 0:
                    # A dense column is taken as unrelated to h.
                    self.variance[at] = total * self.objective.design.deviation(j) ** 2
                    continue
                share = self.mean[at] / factor[s] + self.objective.design.origin[s]
                share += self.objective.design.implied[s] == s
                square = self.raw_squares[s * step + k] if self.raw_squares else share * total
                self.variance[at] = max(square - share * share * total, 0) * factor[s] * factor[s]

    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil:
        """Add the ridge and invert. Coefficients that are `held` are left out."""
        cdef intp k, i, j, first, c = self.n_core, stride = self.factor_stride
        cdef double* factor
        for k in range(self.n_outputs):
            factor, first = self.factor(k), k * self.n_columns
            fill(factor, c * stride, 0)
            for i in range(c):
                memcpy(factor + i * stride + i, self.block + (k * c + i) * c + i,
                       (c - i) * sizeof(double))
                factor[i * stride + i] += ridge[first + i]
                factor[i * stride + c + i] = 1
            if held:
                for i in range(c):
                    if held[first + i]:
                        for j in range(c):
                            factor[i * stride + j] = factor[j * stride + i] = i == j
                        factor[i * stride + c + i] = 0
            simd.invert_cholesky(factor, stride, c)
            for j in range(first + c, first + self.n_columns):
                self.inverse[j] = 0 if held and held[j] else 1 / (self.variance[j] + ridge[j])
            self.tick(<double>c * c * c + self.n_columns)
        return 0

    cdef void solve(self, const double* residual, double* out) noexcept nogil:
        """Apply the inverse."""
        cdef intp k, j, first, c = self.n_core, padded = round_up(self.n_core, simd.width)
        cdef double* given = self.vector
        cdef double* halfway = self.vector + self.factor_stride
        cdef double intercept
        for k in range(self.n_outputs):
            first, intercept = k * self.n_columns, residual[k * self.n_columns]
            memcpy(given, residual + first, c * sizeof(double))
            fill(halfway, c, 0)
            simd.add_inner(halfway, 0, given, 1, self.factor(k) + c, c, self.factor_stride, padded,
                           False)
            simd.combine(given, 0, 1, halfway, 0, 1, self.factor(k) + c, self.factor_stride, c,
                         padded)
            memcpy(out + first, given, c * sizeof(double))
            if c < self.n_columns:
                for j in range(first + c, first + self.n_columns):
                    out[j] = (residual[j] - self.mean[j] * intercept) * self.inverse[j]
                out[first] -= simd.dot(self.mean + first + c, out + first + c, self.n_columns - c)

    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil:
        """gamma = 1 - ridge * diag(inverse(H)): the share of a coefficient that the data set."""
        cdef intp k, i, j, c = self.n_core
        cdef const double* row
        cdef double* own
        for k in range(self.n_outputs):
            own = gamma + k * self.n_columns
            fill(own, c, 0)
            for i in range(c):
                row = self.factor(k) + i * self.factor_stride + c
                for j in range(i + 1):
                    own[j] += row[j] * row[j]
            for j in range(c):
                own[j] = max(1 - ridge[k * self.n_columns + j] * own[j], 0) if own[j] else 0
            if c < self.n_columns:
                self._tail_freedom(k, ridge + k * self.n_columns, own)

    cdef void _tail_freedom(self, intp k, const double* ridge, double* gamma) noexcept nogil:
        """The diagonal alone credits each column with all the rows' information.

        Of n effective rows, a model with d degrees of freedom leaves the share 1 - d / n for
        any one more column, so the diagonal is scaled by that share, found by iteration.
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

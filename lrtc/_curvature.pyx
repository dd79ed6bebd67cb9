"""A cheap stand-in for the Hessian: it preconditions the solver and counts degrees of freedom.

Each output has its own block. The block is complete for the `core`, which is the dense columns,
or just the intercept if they are too many. Every other column is centred under the row
curvatures h and keeps only its diagonal entry, sum(h (a - mean)^2).
"""

cimport cython
from libc.string cimport memcpy

from lrtc._simd.table cimport Entries, Kernels, Tile, best_kernels, round_up
from lrtc._workspace cimport fill


cdef const Kernels* simd = best_kernels()

cdef enum:
    MAX_CORE = 200
    MAX_CORE_CELLS = 2_000_000


@cython.final
cdef class Curvature(Workspace):

    cdef int prepare(self, Objective objective) except -1:
        cdef intp c = objective.design.n_dense, n_out = objective.n_outputs, e, n_entries
        if c > MAX_CORE or n_out * c * c > MAX_CORE_CELLS:
            c = 1
        self.objective, self.n_outputs, self.n_core = objective, n_out, c
        self.n_columns = objective.design.n_columns
        self.is_exact = n_out == 1 and c == self.n_columns
        self.factor_stride = round_up(2 * c + simd.width, 8)
        self.block = self.doubles(n_out * c * c)
        self.factors = self.doubles(n_out * (c + 1) * self.factor_stride)
        self.weighted = self.doubles(c * objective.design.stride)
        self.vector = self.zeros(2 * self.factor_stride)
        self.total, self.total_squares = self.doubles(n_out), self.doubles(n_out)
        if c < self.n_columns:
            self.mean, self.variance = self.doubles(objective.size), self.doubles(objective.size)
            self.inverse = self.doubles(objective.size)
        if objective.design.n_sparse and objective.design.table.entry_value:
            n_entries = objective.design.entry_start[objective.design.n_rows]
            self.squared_entries = self.doubles(n_entries)
            self.raw_squares = self.doubles(objective.design.raw_size(n_out))
            for e in range(n_entries):
                self.squared_entries[e] = objective.design.entry_value[e] ** 2
        return 0

    cdef int measure(self) except -1 nogil:
        """Take the curvature at the point that the objective last evaluated."""
        cdef intp t, k, c = self.n_core
        cdef double* h = self.objective.scratch
        cdef const double* columns
        cdef Tile tile
        fill(self.block, self.n_outputs * c * c, 0)
        fill(self.total_squares, self.n_outputs, 0)
        if self.raw_squares:
            fill(self.raw_squares, self.objective.design.raw_size(self.n_outputs), 0)
        for t in range(self.objective.design.n_tiles):
            tile, columns = self.objective.tile(t), self.objective.design.tile(t)
            simd.curvature(&tile, h)
            for k in range(self.n_outputs):
                simd.multiply_rows(self.weighted, columns, h + k * tile.stride, c, tile.stride,
                                   tile.n)
                simd.add_inner(self.block + k * c * c, c, self.weighted, c, columns, c,
                               tile.stride, tile.n, True)
            if c < self.n_columns:
                self._add_tail(t)
            self.tick(self.n_outputs * (tile.n * c * c / 4.0 + self.objective.design.tile_work()))
        for k in range(self.n_outputs):
            self.total[k] = max(self.block[k * c * c], 1e-100)
        if c < self.n_columns:
            self._finish_tail()
        return 0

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
                    self.variance[at] = total  # a standardised column, taken as unrelated to h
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
            for i in range(c if held else 0):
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

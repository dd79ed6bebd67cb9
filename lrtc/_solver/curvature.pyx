"""The Hessian, or a cheap stand-in: it preconditions the solver and counts degrees of freedom.

It is made of blocks, each complete for its `core` of coefficients. A column outside the core is
centred under the row curvatures h, and keeps only its diagonal entry, sum(h (a - mean)^2).
"""

from libc.string cimport memcpy

from lrtc._native.sweep cimport for_blocks
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport Kernels, best_kernels, round_up


cdef const Kernels* simd = best_kernels()

# Of the diagonal: covers the rounding of floats, by which equal columns could make it indefinite.
cdef double SINGLE_ROUNDING = 2e-7


cdef struct Penalty:
    void* curvature
    const double* ridge
    const char* held


cdef class Curvature(Workspace):
    """Its subclasses choose the blocks and measure them."""

    cdef int prepare(self, bint tight) except -1 nogil:
        return 0

    cdef int measure(self, bint is_flat) except -1 nogil:
        """Take the curvature at the point that the objective last evaluated.

        If that model `is_flat`, with no slopes, all outputs' blocks are multiples of the first.
        """
        return 0

    cdef int _make_room(self, intp n_blocks, intp n_core) except -1 nogil:
        self.n_blocks, self.n_core, self.n_columns = n_blocks, n_core, self.design.n_columns
        self.factor_stride = round_up(2 * n_core + simd.width, 8)
        self.factors = self.doubles(n_blocks * (n_core + 1) * self.factor_stride)
        self.vector = self.zeros(2 * self.factor_stride)
        self.total = self.doubles(self.objective.n_outputs)
        return 0

    cdef int factorise(self, const double* ridge, const char* held) except -1 nogil:
        """Add the ridge and invert. Coefficients that are `held` are left out."""
        cdef Penalty penalty = Penalty(<void*>self, ridge, held)
        cdef double c = self.n_core
        return for_blocks(factorise_blocks, &penalty, self.n_blocks,
                          self.n_blocks * (c * c * c + 8 * self.n_columns))

    cdef void _factorise_block(self, intp b, const double* ridge, const char* held) noexcept nogil:
        cdef intp i, j, c = self.n_core, stride = self.factor_stride, first = b * self.n_columns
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
        """Apply the inverse."""
        cdef intp b, i, j, first, c = self.n_core, padded = round_up(self.n_core, simd.width)
        cdef double* given = self.vector
        cdef double* halfway = self.vector + self.factor_stride
        cdef double intercept
        for b in range(self.n_blocks):
            first, intercept = b * self.n_columns, residual[b * self.n_columns]
            for i in range(c):
                given[i], halfway[i] = residual[self.place(b, i)], 0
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

    cdef void freedom(self, const double* ridge, double* gamma) noexcept nogil:
        """gamma = 1 - ridge * diag(inverse(H)): the share of a coefficient that the data set."""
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


cdef void factorise_blocks(void* context, intp first, intp end, double* sums,
                           double* scratch) noexcept nogil:
    cdef Penalty* penalty = <Penalty*>context
    cdef intp b
    for b in range(first, end):
        (<Curvature>penalty.curvature)._factorise_block(b, penalty.ridge, penalty.held)

"""The loss of a node's rows as a function of its coefficients, without the penalty."""

cimport cython
from lrtc._simd.table cimport Kernels, best_kernels, round_up


cdef const Kernels* simd = best_kernels()


@cython.final
cdef class Objective(Workspace):
    """Coefficients and gradients are laid out by output, then by column of the design."""

    cdef int prepare(self, Design design, Loss loss, double* classes, intp n_outputs) except -1:
        self.design, self.loss, self.n_outputs = design, loss, n_outputs
        self.size = n_outputs * design.n_columns
        self.classes = classes
        self.fitted = self.doubles(design.n_tiles * design.stride * n_outputs)
        self.scratch = self.doubles(design.stride * n_outputs)
        self.raw_coef = self.zeros(design.raw_size(n_outputs))
        self.raw_sums = self.zeros(design.raw_size(n_outputs))
        return 0

    cdef Tile tile(self, intp index) noexcept nogil:
        cdef intp first = index * self.design.stride
        return Tile(
            self.loss, round_up(self.design.tile_rows(index), simd.width), self.design.stride,
            self.n_outputs, self.classes, self.design.target + first, self.design.weight + first,
            self.fitted + first * self.n_outputs,
        )

    cdef double evaluate(self, const double* coef, double* gradient) except? -1 nogil:
        """The loss, and its gradient unless that is NULL. Leaves the predictions in `fitted`."""
        cdef double loss = 0
        cdef Tile tile
        cdef intp t
        self.design.to_raw(coef, self.n_outputs, self.raw_coef)
        for t in range(self.design.n_tiles):
            tile = self.tile(t)
            self.design.scores(t, self.raw_coef, self.n_outputs, tile.fitted)
            if self.design.offset:
                self._add_offsets(t, &tile)
            loss += simd.evaluate(&tile, self.scratch)
            if gradient:
                self.design.add_sums(t, self.scratch, self.n_outputs, self.raw_sums)
            self.tick(self.design.tile_work() * self.n_outputs)
        if gradient:
            self.design.from_raw(self.raw_sums, self.n_outputs, gradient)
        return loss

    cdef void _add_offsets(self, intp t, Tile* tile) noexcept nogil:
        cdef const double* offset
        cdef intp i, k
        for k in range(self.n_outputs):
            offset = self.design.offset + (self.output(k) * self.design.n_tiles + t) * tile.stride
            for i in range(tile.n):
                tile.fitted[k * tile.stride + i] += offset[i]

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """The Hessian, at the point last evaluated, times a direction."""
        cdef Tile tile
        cdef intp t
        self.design.to_raw(direction, self.n_outputs, self.raw_coef)
        for t in range(self.design.n_tiles):
            tile = self.tile(t)
            self.design.scores(t, self.raw_coef, self.n_outputs, self.scratch)
            simd.apply_curvature(&tile, self.scratch)
            self.design.add_sums(t, self.scratch, self.n_outputs, self.raw_sums)
            self.tick(self.design.tile_work() * self.n_outputs)
        self.design.from_raw(self.raw_sums, self.n_outputs, product)
        return 0

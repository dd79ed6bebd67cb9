# The loss of a node's rows as a function of its coefficients, without the penalty.
#
# This file is part of `linear_model.pyx`. `NodeSolver` in `_leaf.pyx` minimises this loss.


@cython.final
cdef class NodeLoss(Workspace):
    """Computes the loss of the scores A w, its gradient, and products with its Hessian.

    Coefficients and gradients are laid out by output, then by column of the design.
    """

    cdef int prepare(self) except -1 nogil:
        """Allocate the predictions and plan the passes. The design must be filled first."""
        cdef intp n_outputs = self.design.n_outputs
        cdef intp tile_size = self.design.stride * n_outputs
        self.loss = self.design.loss
        self.n_outputs = n_outputs
        self.size = n_outputs * self.design.n_columns
        self.n_raw = self.design.raw_size(n_outputs)
        self.fitted = self.doubles(self.design.n_tiles * tile_size)
        self.raw_coef = self.zeros(self.n_raw)
        return plan(&self.sweep, self, self.design.n_tiles, self.design.pass_work(n_outputs),
                    self.n_raw + 3, tile_size)

    cdef double evaluate(self, const double* coef, double* gradient) except? -1 nogil:
        """Return the loss at `coef`, and write its gradient. Keeps the predictions in `fitted`."""
        self.design.to_raw(coef, self.n_outputs, self.raw_coef)
        run(&self.sweep, evaluate_tiles, <void*>self)
        self.design.from_raw(self.sweep.sums, self.n_outputs, gradient)
        self.scatter = (<Scatter*>(self.sweep.sums + self.n_raw + 1))[0]
        return self.sweep.sums[self.n_raw]

    cdef void _evaluate_tile(self, intp t, double* sums, double* scratch) noexcept nogil:
        cdef Tile tile = self.tile(t)
        tile.scatter = <Scatter*>(sums + self.n_raw + 1)
        self.design.scores(t, self.raw_coef, self.n_outputs, tile.fitted)
        sums[self.n_raw] += simd.evaluate(&tile, scratch)
        self.design.add_sums(t, scratch, self.n_outputs, sums)

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Write the Hessian, at the point last evaluated, times `direction` to `product`."""
        self.design.to_raw(direction, self.n_outputs, self.raw_coef)
        run(&self.sweep, multiply_tiles, <void*>self)
        self.design.from_raw(self.sweep.sums, self.n_outputs, product)
        return 0

    cdef void _multiply_tile(self, intp t, double* sums, double* scratch) noexcept nogil:
        cdef Tile tile = self.tile(t)
        self.design.scores(t, self.raw_coef, self.n_outputs, scratch)
        simd.apply_curvature(&tile, scratch)
        self.design.add_sums(t, scratch, self.n_outputs, sums)


cdef void evaluate_tiles(void* likelihood, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<NodeLoss>likelihood)._evaluate_tile(t, sums, scratch)


cdef void multiply_tiles(void* likelihood, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<NodeLoss>likelihood)._multiply_tile(t, sums, scratch)

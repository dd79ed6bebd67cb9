# A node's fitted equation in the user's units, and its residuals.
#
# This file is part of `linear_model.pyx`. `_leaf.pyx` writes a `NodeModel` from a design's
# coefficients, and `_splitter.pyx` searches its `Residuals` for a split.


cdef object copy_of(const double* values, intp n):
    result = new_doubles(n)
    memcpy(<double*>doubles_of(result), values, n * sizeof(double))
    return result


cdef ModelArrays equation_of(NodeModel model) except *:
    """Return pointers to a model's arrays. For None they are NULL, and the dispersion is 1."""
    if model is None:
        return ModelArrays(0, NULL, NULL, NULL, NULL, 1)
    return ModelArrays(len(model.centre), doubles_of(model.intercept), doubles_of(model.coef),
                       doubles_of(model.centre), optional_doubles(model.present), model.dispersion)


@cython.final
cdef class NodeModel:
    """Holds one node's equation: score = intercept + coef @ (terms - centre).

    `coef` is (n_outputs, n_terms), flattened. `centre`, `scale`, `spread`, `low` and `high` come
    from `Measures`, and `present` is each class's weight. `dispersion` is the noise variance in
    regression and else 1, so that `loss / dispersion` is in nats. `history` holds pairs of the
    penalised loss and the gradient's norm.
    """

    cdef int start_from(self, Measures measures, NodeModel parent) except -1:
        """Set this model to the parent's equation, or to zero, centred on the measured rows."""
        cdef intp n_terms = measures.table.n_terms
        cdef intp n_outputs = measures.targets.n_outputs
        cdef intp k
        cdef ModelArrays above = equation_of(parent)
        self.centre = copy_of(measures.centre, n_terms)
        self.scale = copy_of(measures.scale, n_terms)
        self.spread = copy_of(measures.spread, n_terms)
        self.low = copy_of(measures.low, measures.table.n_slopes)
        self.high = copy_of(measures.high, measures.table.n_slopes)
        self.intercept = new_doubles(n_outputs)
        if parent is None:
            self.coef = new_doubles(n_outputs * n_terms)
            return 0
        self.coef = copy_of(above.coef, n_outputs * n_terms)
        for k in range(n_outputs):
            (<double*>doubles_of(self.intercept))[k] = score_at(&above, k, measures.centre)
        return 0

    cdef NodeModel _copy(self):
        cdef NodeModel model = NodeModel.__new__(NodeModel)
        model.intercept = self.intercept
        model.coef = self.coef
        model.centre = self.centre
        model.scale = self.scale
        model.spread = self.spread
        model.low = self.low
        model.high = self.high
        model.present = self.present
        model.history = self.history
        model.converged = self.converged
        model.loss = self.loss
        model.dof = self.dof
        model.dispersion = self.dispersion
        return model

    def along(self, intp term):
        """Return a model whose score is one term minus its centre, in the user's units."""
        cdef NodeModel model = NodeModel.__new__(NodeModel)
        model.centre = self.centre
        model.scale = self.scale
        model.dof = 1
        model.intercept = new_doubles(1)
        model.coef = new_doubles(len(self.centre))
        model.coef[term] = 1
        return model

    def blended(self, NodeModel other, double share):
        """Return a copy whose equation is (1 - share) times this one plus `share` times
        `other`'s.
        """
        cdef NodeModel blend = self._copy()
        blend.intercept = copy_of(doubles_of(self.intercept), len(self.intercept))
        blend.coef = copy_of(doubles_of(self.coef), len(self.coef))
        cdef double* intercept = <double*>doubles_of(blend.intercept)
        cdef double* coef = <double*>doubles_of(blend.coef)
        cdef ModelArrays equation = equation_of(other)
        cdef intp j
        for j in range(len(self.intercept)):
            intercept[j] += share * (score_at(&equation, j, doubles_of(self.centre)) - intercept[j])
        for j in range(len(self.coef)):
            coef[j] = (1 - share) * coef[j] + share * equation.coef[j]
        return blend

    cdef int set_from(self, NodeDesign design, intp output, double share,
                      const double* coef) except -1:
        """Set one output's equation to `share` times `coef`, the coefficients of the design."""
        cdef double* own = <double*>doubles_of(self.coef) + output * design.table.n_terms
        cdef intp j
        (<double*>doubles_of(self.intercept))[output] = share * coef[0]
        for j in range(1, design.n_columns):
            # A coefficient that has not moved keeps its bits, so that it is no change.
            if share != 1 or coef[j] != own[design.term[j]] / design.factor[j]:
                own[design.term[j]] = share * coef[j] * design.factor[j]
        return 0


# The residuals, through which the split search sees a node's model.


@cython.final
cdef class Residuals(Rows):
    """Holds each row's residual r = w (y - p) and curvature h = w p (1 - p) under a model.

    `scores` are the model's, as (n_rows, n_outputs). In regression, they are those of its loss,
    and r is divided by the root of the dispersion. If the class totals `inherited` are given, a
    class is left out when it has no weight there or among the rows.
    """

    def __init__(self, TermTable table, Targets targets, rows, boost, scores, NodeModel model,
                 inherited):
        cdef const double* present = optional_doubles(inherited)
        cdef Sweep sweep
        self.point_at(table, targets, rows, boost)
        self.keep(scores)
        self.score = doubles_of(scores)
        self.model = model
        self.over_noise = 1 / sqrt(model.dispersion)
        with nogil:
            self.read()
            self.choose_outputs(present == NULL, present, False)
            self.values = self.doubles(2 * self.n_outputs * self.n_rows)
            plan(&sweep, self, self.n_tiles, 32.0 * self.n_rows * self.n_outputs,
                 self.n_outputs, 3 * self.n_outputs * self.stride)
            run(&sweep, list_tiles, <void*>self)
        self.uncertainty = sweep.sums

    cdef void _list_tile(self, intp t, double* sums, double* scratch) noexcept nogil:
        """Write r and h for the rows of tile `t`, and add each output's h to `sums`."""
        cdef intp n_out = self.n_outputs
        cdef intp stride = self.stride
        cdef intp i, k
        cdef double* out = self.values + 2 * n_out * t * stride
        cdef intp n_all = self.targets.n_outputs
        cdef intp last = self.tile_rows(t) - 1
        cdef const double* score = self.score + t * stride * n_all
        cdef Tile tile = self.tile(t, scratch + 2 * n_out * stride)
        for k in range(n_out):
            for i in range(tile.n):
                tile.fitted[k * stride + i] = score[min(i, last) * n_all + self.output(k)]
        simd.evaluate(&tile, scratch)
        simd.curvature(&tile, scratch + n_out * stride)
        for k in range(n_out):
            sums[k] += simd.total(scratch + (n_out + k) * stride, self.padded_rows(t))
            for i in range(self.tile_rows(t)):
                out[2 * n_out * i + k] = -self.over_noise * scratch[k * stride + i]
                out[2 * n_out * i + n_out + k] = scratch[(n_out + k) * stride + i]


cdef void list_tiles(void* residuals, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Residuals>residuals)._list_tile(t, sums, scratch)

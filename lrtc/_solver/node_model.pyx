"""A node's fitted equation in the user's units, and its translation to and from a design."""

cimport cython
from libc.string cimport memcpy

from lrtc._native.cells cimport doubles_of, new_doubles, optional_doubles


cdef object copy_of(const double* values, intp n):
    result = new_doubles(n)
    memcpy(<double*>doubles_of(result), values, n * sizeof(double))
    return result


cdef Equation equation_of(NodeModel model) except *:
    if model is None:
        return Equation(0, NULL, NULL, NULL, NULL, NULL, 1)
    return Equation(len(model.centre), doubles_of(model.intercept), doubles_of(model.coef),
                    doubles_of(model.centre), optional_doubles(model.present),
                    optional_doubles(model.ridge), model.dispersion)


@cython.final
cdef class NodeModel:
    """The arrays are one row of `Equations`, with `coef` flat.

    `present` is each class's weight. `dispersion` is the noise variance in regression and else 1,
    so that `loss / dispersion` is in nats. `history` holds (penalised loss, gradient norm).
    """

    cdef int start_from(self, Measures measures, NodeModel parent) except -1:
        """Become the parent's equation (or zero), centred on the measured rows."""
        cdef intp k, n_terms = measures.table.n_terms, n_outputs = measures.targets.n_outputs
        cdef Equation above = equation_of(parent)
        self.centre = copy_of(measures.centre, n_terms)
        self.scale = copy_of(measures.scale, n_terms)
        self.spread = copy_of(measures.spread, n_terms)
        self.low = copy_of(measures.low, measures.table.n_slopes)
        self.high = copy_of(measures.high, measures.table.n_slopes)
        self.intercept, self.offset = new_doubles(n_outputs), measures.offsets
        if parent is None:
            self.coef = new_doubles(n_outputs * n_terms)
            return 0
        self.coef, self.curved = copy_of(above.coef, n_outputs * n_terms), parent.curved
        for k in range(n_outputs):
            (<double*>doubles_of(self.intercept))[k] = score_at(&above, k, measures.centre)
        return 0

    @staticmethod
    def measuring(Measures measures):
        cdef NodeModel model = NodeModel()
        with nogil:
            measures.measure(False)
        model.start_from(measures, None)
        return model

    def on_terms(self, source):
        """The same model with term `source[j]` as its term j; for -1, a term that does nothing."""
        cdef NodeModel model = self._copy()
        is_kept, slopes = source >= 0, source[(source >= 0) & (source < len(self.low))]
        model.coef = (self.coef.reshape(len(self.intercept), -1)[:, source] * is_kept).ravel()
        if self.ridge is not None:
            model.ridge = (self.ridge.reshape(len(self.intercept), -1)[:, source] * is_kept).ravel()
        model.centre, model.scale = self.centre[source], self.scale[source] * is_kept
        model.spread = self.spread[source] * is_kept
        model.low, model.high = self.low[slopes], self.high[slopes]
        return model

    def after(self, NodeModel first):
        """This model as one fit, of which `first` was the first round."""
        cdef NodeModel model = self._copy()
        model.start_loss = first.start_loss
        model.dof = max(self.dof - len(self.intercept), 0) + first.dof
        return model

    def within(self, NodeModel curved, places):
        """The equation of `curved`, with this one's intercept, and its terms at those `places`."""
        cdef NodeModel model = curved._copy()
        model.intercept, model.coef = self.intercept, curved.coef.copy()
        model.centre = curved.centre.copy()
        model.centre[places] = self.centre
        n_outputs = len(self.intercept)
        model.coef.reshape(n_outputs, -1)[:, places] = self.coef.reshape(n_outputs, -1)
        return model

    def standing_on(self, NodeModel curved, offset):
        """The same model, as a part of any `curved` one. Its children start from `offset`."""
        cdef NodeModel model = self._copy()
        model.curved, model.offset = curved, offset
        return model

    cdef NodeModel _copy(self):
        cdef NodeModel model = NodeModel.__new__(NodeModel)
        model.intercept, model.coef, model.centre = self.intercept, self.coef, self.centre
        model.scale, model.spread = self.scale, self.spread
        model.low, model.high = self.low, self.high
        model.present, model.history, model.converged = self.present, self.history, self.converged
        model.loss, model.dof, model.dispersion = self.loss, self.dof, self.dispersion
        model.start_loss = self.start_loss
        model.curved, model.offset, model.ridge = self.curved, self.offset, self.ridge
        return model

    def step_from(self, NodeModel parent):
        """What this model adds to its parent's scores at its own centre."""
        cdef const double* centre = doubles_of(self.centre)
        cdef Equation above = equation_of(parent)
        step = copy_of(doubles_of(self.intercept), len(self.intercept))
        for k in range(len(step)):
            (<double*>doubles_of(step))[k] -= score_at(&above, k, centre)
        return step

    def count_changes(self, NodeModel parent):
        """The coefficients that differ from the parent's, with the intercepts that go with them."""
        cdef Equation own = equation_of(self), above = equation_of(parent)
        cdef intp j, k, n, total = 0
        for k in range(len(self.intercept)):
            n = 0
            for j in range(k * own.n_terms, (k + 1) * own.n_terms):
                n += own.coef[j] != above.coef[j]
            total += n + (n > 0 or own.intercept[k] != score_at(&above, k, own.centre))
        return total

    def along(self, intp term):
        """A model that is just one of this one's terms, in the user's units."""
        cdef NodeModel model = NodeModel.__new__(NodeModel)
        model.centre, model.scale, model.dof = self.centre, self.scale, 1
        model.intercept, model.coef = new_doubles(1), new_doubles(len(self.centre))
        model.coef[term] = 1
        return model

    def blended(self, NodeModel other, double share):
        """This model with a share of another's equation in place of its own."""
        cdef NodeModel blend = self._copy()
        blend.intercept = copy_of(doubles_of(self.intercept), len(self.intercept))
        blend.coef = copy_of(doubles_of(self.coef), len(self.coef))
        cdef double* intercept = <double*>doubles_of(blend.intercept)
        cdef double* coef = <double*>doubles_of(blend.coef)
        cdef Equation equation = equation_of(other)
        cdef intp j
        for j in range(len(self.intercept)):
            intercept[j] += share * (score_at(&equation, j, doubles_of(self.centre)) - intercept[j])
        for j in range(len(self.coef)):
            coef[j] = (1 - share) * coef[j] + share * equation.coef[j]
        return blend

    cdef int set_from(self, Design design, intp output, double share, const double* coef) except -1:
        cdef double* own = <double*>doubles_of(self.coef) + output * design.table.n_terms
        cdef intp j
        (<double*>doubles_of(self.intercept))[output] = share * coef[0]
        for j in range(1, design.n_columns):
            # A coefficient that has not moved keeps its bits, so that it is no change.
            if share != 1 or coef[j] != own[design.term[j]] / design.factor[j]:
                own[design.term[j]] = share * coef[j] * design.factor[j]
        return 0

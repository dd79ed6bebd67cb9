"""A node's fitted equation in the user's units, and its translation to and from a design."""

cimport cython
from libc.string cimport memcpy

from lrtc._native.cells cimport doubles_of, new_doubles


cdef object copy_of(const double* values, intp n):
    result = new_doubles(n)
    memcpy(<double*>doubles_of(result), values, n * sizeof(double))
    return result


@cython.final
cdef class NodeModel:
    """The arrays are one row of `Equations`, with `coef` flat.

    `present` is each class's weight. `dispersion` is the noise variance in regression and else 1,
    so that `loss / dispersion` is in nats. `history` holds (penalised loss, gradient norm).
    """

    cdef int start_from(self, Design design, NodeModel parent) except -1:
        """Become the parent's equation (or zero), centred on the design's rows."""
        cdef intp k, n_terms = design.table.n_terms, n_outputs = design.targets.n_outputs
        self.centre, self.scale = copy_of(design.centre, n_terms), copy_of(design.scale, n_terms)
        self.low = copy_of(design.low, design.table.n_slopes)
        self.high = copy_of(design.high, design.table.n_slopes)
        self.intercept = new_doubles(n_outputs)
        self.offset = design.row_offsets
        self.coef = new_doubles(n_outputs * n_terms) if parent is None else parent.coef.copy()
        if parent is not None:
            for k in range(n_outputs):
                (<double*>doubles_of(self.intercept))[k] = parent.score_at(k, design.centre)
        return 0

    @staticmethod
    def measuring(Design design):
        cdef NodeModel model = NodeModel()
        model.start_from(design, None)
        return model

    def on_terms(self, source):
        """The same model with term `source[j]` as its term j; for -1, a term that does nothing."""
        cdef NodeModel model = self._copy()
        is_kept, slopes = source >= 0, source[(source >= 0) & (source < len(self.low))]
        model.coef = (self.coef.reshape(len(self.intercept), -1)[:, source] * is_kept).ravel()
        if self.ridge is not None:
            model.ridge = (self.ridge.reshape(len(self.intercept), -1)[:, source] * is_kept).ravel()
        model.centre, model.scale = self.centre[source], self.scale[source] * is_kept
        model.low, model.high = self.low[slopes], self.high[slopes]
        return model

    def standing_on(self, NodeModel curved, offset):
        """The same model, as a part of `curved`, whose other terms add `offset` to each row."""
        cdef NodeModel model = self._copy()
        model.curved, model.offset = curved, offset
        return model

    cdef NodeModel _copy(self):
        cdef NodeModel model = NodeModel.__new__(NodeModel)
        model.intercept, model.coef, model.centre = self.intercept, self.coef, self.centre
        model.scale, model.low, model.high = self.scale, self.low, self.high
        model.present, model.history, model.converged = self.present, self.history, self.converged
        model.loss, model.dof, model.dispersion = self.loss, self.dof, self.dispersion
        model.curved, model.offset, model.ridge = self.curved, self.offset, self.ridge
        return model

    def step_from(self, NodeModel parent):
        """What this model adds to its parent's scores at its own centre."""
        cdef const double* centre = doubles_of(self.centre)
        return self.intercept - [parent.score_at(k, centre) for k in range(len(self.intercept))]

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
        blend.intercept, blend.coef = self.intercept.copy(), self.coef.copy()
        cdef double* intercept = <double*>doubles_of(blend.intercept)
        cdef double* coef = <double*>doubles_of(blend.coef)
        cdef const double* other_coef = doubles_of(other.coef)
        cdef intp j
        for j in range(len(self.intercept)):
            intercept[j] += share * (other.score_at(j, doubles_of(self.centre)) - intercept[j])
        for j in range(len(self.coef)):
            coef[j] = (1 - share) * coef[j] + share * other_coef[j]
        return blend

    cdef double score_at(self, intp output, const double* centre) except? -1:
        cdef intp j, n_terms = len(self.centre)
        cdef const double* coef = doubles_of(self.coef) + output * n_terms
        cdef const double* own_centre = doubles_of(self.centre)
        cdef double score = doubles_of(self.intercept)[output]
        for j in range(n_terms):
            score += coef[j] * (centre[j] - own_centre[j])
        return score

    cdef int add_to(self, Design design, intp output, double sign, double* coef) except -1:
        """Add one output's equation to coefficients of the design's columns."""
        cdef const double* own = doubles_of(self.coef) + output * design.table.n_terms
        cdef intp j
        coef[0] += sign * self.score_at(output, design.centre)
        for j in range(1, design.n_columns):
            coef[j] += sign * own[design.term[j]] / design.factor[j]
        return 0

    cdef int set_from(self, Design design, intp output, double share, const double* coef) except -1:
        cdef double* own = <double*>doubles_of(self.coef) + output * design.table.n_terms
        cdef intp j
        (<double*>doubles_of(self.intercept))[output] = share * coef[0]
        for j in range(1, design.n_columns):
            # A coefficient that has not moved keeps its bits, so that it is no change.
            if share != 1 or coef[j] != own[design.term[j]] / design.factor[j]:
                own[design.term[j]] = share * coef[j] * design.factor[j]
        return 0

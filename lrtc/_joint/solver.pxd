# Declares the records and classes of `solver.pyx` that other compiled modules use.
#
# `matrix.pxi` defines `Segment` and `TermMatrix`, `priors.pxi` defines `Priors`, and `newton.pxi`
# defines `Newton`. `Term` and `Coefficient` must match the NumPy types in `matrix.pxi`.

cimport cython
from libc.stdint cimport int32_t, int64_t

from lrtc._native.runtime cimport Workspace, fill
from lrtc._simd.table cimport Loss, Precision, Ramp, Scatter, Tile, TweedieShape, intp


cpdef enum TermKind:
    INTERCEPT
    LINE  # a ramp over the bulk of a feature
    FLAG  # a number with two values, or a column of a sparse matrix
    INDICATOR  # of a level, a code or a missing number
    TAIL  # a ramp beyond the end of the line
    BEND  # a ramp between two knots, or between neighbouring values
    POINT  # the indicator of one ordinary value of a number


cpdef enum Role:  # which coefficients share a prior variance
    BASE
    CURVE
    CHANGE
    SHIFT  # the intercept of a child
    FIXED  # its variance is given, and not learnt


cdef enum:
    PADDING = 16  # a tile is padded to a multiple of this many rows
    ROW_ARRAYS = 3  # what a tile holds before its scores: targets, weights and known numbers


# A ramp is clip((x - low) / (high - low), floor, ceiling). An indicator is x == low.
cdef struct Term:
    double low, high, floor, ceiling
    double fill  # the x that stands in for a missing number
    int32_t feature, kind
    # The dense column that the term is computed from. A listed (sparse) term has -1, or -2 - j if
    # it is a level that can also be read from the codes in dense column j.
    int32_t column
    int32_t group  # terms of one group have similar prior variances; usually it is the feature
    int32_t is_one_of_many  # whether the group is so large that its terms share one variance
    int32_t sign  # the sign that its coefficients must have, or 0 for any


# A coefficient adds value * (term - centre) / scale to one output of the rows of a segment.
cdef struct Coefficient:
    double value, centre, scale
    double variance  # of its normal prior; 0 leaves it out of the model
    double slab  # the variance that it would have at a price of 0
    double price  # the squared z-score that it must reach
    double curvature, slope  # of the log-likelihood at 0, once all other coefficients have adapted
    double precision  # of its value, if no other coefficient moves
    int32_t term, output, role
    int32_t leader  # the term whose value it shares, or -1; see `Likelihood._list_unknowns`


# Rows of a `TermMatrix`: `n` of them from `first` on, or those that `positions` lists.
cdef struct Span:
    intp first, n
    const int32_t* positions


@cython.final
cdef class Segment:
    cdef Span span
    cdef readonly object positions
    cdef object store
    cdef Coefficient* coefficient
    cdef readonly intp n_coefficients, depth
    cdef public Segment parent
    cdef public object children, split, unsplit
    cdef public double weight, loss, gain, charge
    cdef Scatter scatter
    cdef public intp n_failures
    cdef public bint is_imposed
    cdef public bytes constant_terms

    cdef Coefficient* append(self, intp term, intp output, double centre, double scale,
                             Role role, double price) except NULL

    cdef inline bint is_constant(self, intp term) noexcept:
        """Whether a term is known to have one value in these rows, which is 0 if it is listed."""
        return term < len(self.constant_terms) and (<const char*>self.constant_terms)[term]


@cython.final
cdef class TermMatrix(Workspace):
    cdef readonly intp n_rows, n_outputs, n_terms, n_plain
    cdef readonly object order, scores
    cdef readonly bint has_dispersion, is_single
    # How far the indicator of n rows may raise or lower a score, beyond log(n + 1).
    cdef public double rise_limit, fall_limit
    cdef readonly double rounding  # the relative error of a sum
    cdef object term_store
    cdef Term* term
    cdef Loss loss
    cdef TweedieShape shape
    cdef const Precision* precision
    cdef intp n_columns, stride
    cdef double* columns
    cdef double* target
    cdef double* weight  # NULL if all are 1
    cdef double* known  # as in `Tile`
    cdef double* score
    cdef double* classes
    cdef int32_t* source  # the data of `order`: the source row at each position
    cdef const int64_t* entry_start  # by source row; NULL if no term is listed
    cdef double entries_per_row
    cdef const int32_t* entry_term
    cdef const double* entry_value  # NULL if all are 1

    cdef intp add_term(self, Term term) except -1
    cdef Tile read_tile(self, Span rows, intp stride, double* memory) noexcept nogil
    cdef void read_terms(self, Span rows, const int32_t* terms, const double* shifts, intp n_terms,
                         const Precision* precision, intp stride, char* out) noexcept nogil
    cdef double value_at(self, intp term, intp position) noexcept nogil


cdef inline intp position_of(Span rows, intp i) noexcept nogil:
    return rows.positions[rows.first + i] if rows.positions else rows.first + i


cdef inline Span part_of(Span rows, intp first, intp most) noexcept nogil:
    """Return at most `most` of `rows`, starting with their row number `first`."""
    return Span(rows.first + first, min(most, rows.n - first), rows.positions)


cdef inline intp column_to_read(const Term* term) noexcept nogil:
    """Return the dense column from which a term can be computed, or -1 if there is none."""
    return term.column if term.column >= 0 else -2 - term.column


cdef inline bint is_indicator(const Term* term) noexcept nogil:
    return term.kind == INDICATOR or term.kind == POINT


cdef inline Ramp ramp_of(const Term* term, double shift) noexcept nogil:
    """Return the kernels' form of a ramp minus `shift`. Halved values cannot overflow."""
    cdef double half_low = term.low / 2
    cdef double factor = 1 / (term.high / 2 - half_low)
    return Ramp(half_low, factor, term.floor, term.ceiling, (term.fill / 2 - half_low) * factor,
                shift)


cdef inline double value_of(const Term* term, double x) noexcept nogil:
    """Return the value of a term where its feature is `x`, which is NaN if missing."""
    cdef Ramp ramp
    if term.kind == INTERCEPT:
        return 1
    if is_indicator(term):
        return x == term.low if term.low == term.low else x != x
    ramp = ramp_of(term, 0)
    x = (x / 2 - ramp.half_low) * ramp.over_half_width if x == x else ramp.fill
    return min(max(x, term.floor), term.ceiling)


cdef struct Unknowns:  # the coefficients that are being fitted
    intp n
    Coefficient** coefficient
    const Term* term
    bint is_gaussian


@cython.final
cdef class Priors(Workspace):
    cdef double[FIXED] variance  # by role
    cdef double[FIXED] start  # by role: the value that the variance is shrunk toward
    cdef readonly double unit, total_weight
    cdef public double dispersion, least_price, price_factor
    cdef Scatter scatter  # of the whole model
    cdef intp n_groups
    cdef readonly intp n_used  # coefficients in the whole model
    cdef double* shared  # by group of many terms: their variance
    cdef double* sums

    cdef void update_dispersion(self) noexcept nogil
    cdef bint give_slabs(self, Unknowns unknowns) noexcept nogil
    cdef void learn(self, Unknowns unknowns) noexcept nogil
    cdef void learn_of_many(self, Unknowns unknowns) noexcept nogil


cdef class Newton(Workspace):
    cdef intp n
    cdef double* values
    cdef double* gradient  # of the loss, before its division by the dispersion
    cdef double* step
    cdef double* product  # of the loss's Hessian and the step
    cdef double* descent  # minus the gradient of the objective
    cdef double* scratch
    # The penalty, by coefficient.
    cdef double* mean
    cdef double* precision
    cdef double* cost_up  # NULL if there is no lasso and no bound
    cdef double* cost_down
    cdef char* is_held  # whether the coefficient is held at 0
    cdef double* damping  # more curvature, which only shortens steps
    # The loss.
    cdef double loss, summed_loss, dispersion, rounding, total_curvature
    cdef bint is_quadratic, is_exact
    cdef bint is_summed  # whether `loss` comes from a pass over the rows at `values`
    cdef double estimate  # the result of `estimate_decrement`
    cdef double* records  # the pairs of `history`
    cdef intp n_records
    cdef readonly bint converged

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil
    cdef int factorise(self) except -1 nogil
    cdef void solve(self, const double* right, double* out) noexcept nogil

    cdef int allocate(self, intp n, bint has_costs) except -1 nogil
    cdef int evaluate(self, const double* values, bint with_hessian) except -1 nogil
    cdef double objective(self, const double* values) noexcept nogil
    cdef double find_descent(self) noexcept nogil
    cdef int record(self) except -1 nogil
    cdef double estimate_decrement(self) except? -1 nogil
    cdef double find_step(self, double forcing, intp most_products) except? -1 nogil
    cdef double typical_move(self, double decrement) noexcept nogil
    cdef bint step_without_rows(self) noexcept nogil
    cdef double search_line(self, double allowed, bint with_hessian) except? -1 nogil
    cdef double extend_step(self, double decrement) except? -1 nogil
    cdef void _move(self, double length, double* out) noexcept nogil

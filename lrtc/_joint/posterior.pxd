cimport cython
from libc.stdint cimport int32_t

from lrtc._joint.likelihood cimport Leaf, Likelihood, Link
from lrtc._joint.matrix cimport Coefficient, Term
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


cdef enum Visit:
    DESCRIBE  # only record each coefficient's curvature and slope
    SELECT  # set each prior variance by the rule of `shrunk_variance`
    DROP  # leave out each coefficient whose squared z-score is under a threshold


cdef struct Block:  # the unknowns of a few segments, in one output or in all
    intp parent  # -1 at a top
    int32_t* members
    intp n_members, n  # all of them; and how many are in the factor, which `included` lists
    int32_t* included
    intp offset  # the place of the first of those on a path; place 0 is for the slopes
    intp n_kept  # on the path, up to and including this block, once it has been visited
    double* rows  # of the factor
    intp stride
    intp first_member  # the place of its first member on a path with all members
    double* hessian  # the members' rows along that path, each as long as the last


@cython.final
cdef class Posterior(Workspace):
    cdef Likelihood likelihood
    cdef Block* blocks  # parents come before their children
    cdef intp n_blocks, stride
    cdef double over_dispersion, least_price
    cdef double log_determinant  # of what has been factored
    cdef intp n_hessians  # the likelihood's count, when the blocks' Hessians were added up
    cdef bint is_flat  # no block has a parent
    cdef bint can_solve  # the factor is of the present variances, without candidates or damping
    cdef int32_t* place  # by unknown: on its path with all members; 0 if it is in no block
    cdef double** row_of  # by unknown: in its block's Hessian
    cdef double** path  # the rows of a block and its ancestors, by place
    cdef int32_t* path_unknowns
    cdef double* slopes
    cdef double* damping  # by unknown: more curvature, for `solve` alone
    cdef double* vector
    cdef double* columns  # of the sweeps that have yet to be applied
    cdef Link* links
    # The posterior of the coefficients on a path, and the place of each in the factor.
    cdef double** state
    cdef int32_t* state_place
    cdef double* compact
    cdef char* is_waiting

    cdef int factorise(self, double dispersion, const double* values,
                       const double* gradient) except -1 nogil
    cdef bint is_current(self, double dispersion) noexcept nogil
    cdef void _add_up_leaves(self) noexcept nogil
    cdef void _copy_block(self, Block* block, bint with_candidates) noexcept nogil
    cdef void _sweep_block(self, const Block* block, bint is_damped) noexcept nogil
    cdef void _keep_as_factor(self, Block* block) noexcept nogil
    cdef void _add_leaf(self, const Leaf* leaf) noexcept nogil
    cdef void _follow(self, const Block* block) noexcept nogil
    cdef void solve(self, const double* right, double* out) noexcept nogil
    cdef int visit(self, Visit task, double least_price) except -1 nogil
    cdef int _select_diagonal(self, Visit task) except -1 nogil
    cdef void _extend_state(self, const Block* block, intp first) noexcept nogil
    cdef void _keep_in_state(self, Block* block, intp first) noexcept nogil
    cdef void _describe(self, intp unknown, intp place) noexcept nogil
    cdef void _select(self, const Block* block, intp first) noexcept nogil
    cdef double _excess(self, intp unknown, intp place) noexcept nogil
    cdef void _drop(self, const Block* block, intp first) noexcept nogil
    cdef void _reconsider(self, intp unknown, intp place, intp n) noexcept nogil
    cdef void _set_variance(self, intp unknown, intp place, intp n, double variance) noexcept nogil
    cdef double _shrunk_variance(self, intp unknown) noexcept nogil
    cdef double _supported(self, const Coefficient* own, const Term* term) noexcept nogil

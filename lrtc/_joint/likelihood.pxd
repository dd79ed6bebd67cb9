cimport cython
from libc.stdint cimport int32_t

from lrtc._joint.matrix cimport Coefficient, Segment, Span, TermMatrix
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport Entries, Tile, intp


cdef enum Pass:
    LOSS  # move the scores, and sum the loss and its gradient
    HESSIAN  # the same, and the Hessian
    PRODUCT  # multiply a direction by the Hessian


# In one leaf, an unknown multiplies `factor` times a column, plus `constant`, in one output.
cdef struct Link:
    double factor, constant
    int32_t unknown, output
    int32_t column  # the dense ones come first
    int32_t pair  # its column and output in the leaf's Hessian; -1 if only its diagonal is known


cdef struct Places:  # where each kind of sum starts; the loss is first
    intp gradient, linear, squared, own, cross, end


cdef struct Leaf:
    Span rows
    intp node
    intp n_dense, n_listed, n_links, n_pairs, n_coefficients
    int32_t* terms  # of the dense columns; the first is the intercept
    double* shifts  # what is taken off each of them, so that floats keep their digits
    Link* links  # in order of output
    int32_t* pair_column
    intp* first_pair  # by output, and one more. An output's first pair is of the intercept.
    intp* first_own  # by output: the start of its block of the Hessian
    Entries* entries  # by tile
    double* coefficients  # by output and dense column, then by listed column and output
    void* dense_coefficients  # the first part of those, in the matrix's precision
    double* fitted  # by tile, where products with the Hessian are needed
    bint has_diagonal
    Places places
    intp first_batch, n_batches


cdef struct Batch:  # some tiles of one leaf: the unit of work of a thread
    Leaf* leaf
    intp first_tile, end_tile
    double* sums


cdef struct Node:
    void* segment
    intp parent  # -1 at a top
    intp first, n  # its coefficients, among all
    intp block  # the node that owns the block of the Hessian in which they are


@cython.final
cdef class Likelihood(Workspace):
    cdef TermMatrix matrix
    cdef list segments
    cdef intp n_nodes, n_leaves, n_batches, n_unknowns, n_all, n_outputs, padded_outputs
    cdef intp stride, widest, most_pairs, most_listed, scratch_size
    cdef bint ties_outputs, is_exact
    cdef double work, hessian_work, loss, weight, total_curvature
    cdef Node* nodes  # parents come before their children
    cdef Leaf* leaves
    cdef Batch* batches
    cdef Coefficient** coefficient  # by unknown
    cdef int32_t* node_of  # by unknown
    cdef int32_t* unknown_of  # by coefficient, among all
    cdef char* is_diagonal  # by unknown
    cdef double* scored  # the values that the matrix's scores include
    cdef double* diagonal
    cdef double* change
    cdef double* by_pair
    cdef double* scratch
    cdef Pass task

    cdef int _list_nodes(self, Segment segment, intp parent) except -1
    cdef int _list_unknowns(self) except -1
    cdef int _choose_blocks(self) except -1
    cdef int _describe(self, Leaf* leaf, int32_t* column_of) except -1
    cdef int _list_pairs(self, Leaf* leaf) except -1
    cdef int _sort_by_output(self, Leaf* leaf) except -1
    cdef int _list_entries(self, Leaf* leaf, const int32_t* column_of) except -1
    cdef int _plan(self) except -1
    cdef int evaluate(self, const double* values, double* gradient,
                      bint with_hessian) except -1 nogil
    cdef int multiply(self, const double* direction, double* product) except -1 nogil
    cdef int _run(self, Pass task, const double* values, double* out) except -1 nogil
    cdef void multiply_blocks(self, const double* direction, double* product) noexcept nogil
    cdef void _complete_hessian(self, const Leaf* leaf) noexcept nogil
    cdef void _measure_diagonal(self) noexcept nogil
    cdef void _sum_batch(self, const Batch* batch, double* scratch) noexcept nogil
    cdef void _add_sums(self, const Leaf* leaf, const Tile* tile, const char* columns,
                        const Entries* entries, const double* factors, char* narrowed,
                        double* sums) noexcept nogil
    cdef void _add_hessian(self, const Leaf* leaf, const Tile* tile, char* columns,
                           const Entries* entries, double* factors, char* narrowed, char* weighted,
                           double* sums) noexcept nogil
    cdef void _weigh_pairs(self, const Leaf* leaf, intp output, const char* columns,
                           const Entries* entries, double* squares, intp n, char* narrowed,
                           char* out) noexcept nogil
    cdef void copy_out(self, const double* values) noexcept

    cdef inline const double* sums_of(self, const Leaf* leaf) noexcept nogil:
        return self.batches[leaf.first_batch].sums

    cdef inline intp place_of(self, const Leaf* leaf, const Link* link) noexcept nogil:
        """Of a link's column and output, among a leaf's coefficients or their sums."""
        if link.column < leaf.n_dense:
            return link.output * leaf.n_dense + link.column
        return (self.n_outputs * leaf.n_dense + (link.column - leaf.n_dense) * self.padded_outputs
                + link.output)

    cdef inline const double* hessian_row(self, const Leaf* leaf, intp output,
                                          intp pair) noexcept nogil:
        """A row of a leaf's Hessian, by pair. Unless outputs are tied, only its own are valid."""
        cdef intp first = leaf.first_pair[output]
        if leaf.places.end > leaf.places.cross:
            return self.sums_of(leaf) + leaf.places.cross + pair * leaf.n_pairs
        return (self.sums_of(leaf) + leaf.first_own[output] - first
                + (pair - first) * (leaf.first_pair[output + 1] - first))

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
    intp gradient, linear, squared, own, mixed, cross, end


cdef struct Leaf:
    Span rows
    intp node
    intp n_dense, n_listed, n_links, n_pairs, n_coefficients
    int32_t* terms  # of the dense columns; the first is the intercept
    double* shifts  # what is taken off each of them, so that floats keep their digits
    Link* links  # in order of output
    int32_t* pair_column
    intp* first_pair  # by output, and one more. An output's first pair is of the intercept.
    intp* n_dense_pairs  # by output; they come before the listed ones
    intp* first_own  # by output: the start of its block of the Hessian
    intp* first_mixed  # by output: the start of its listed columns' sums with its dense ones
    Entries* entries  # by tile
    double* coefficients  # by output and dense column, then by listed column and output
    void* dense_coefficients  # the first part of those, in the matrix's precision
    double* fitted  # by tile, where products with the Hessian are needed
    bint has_diagonal
    bint is_by_pair  # each output uses so few of the columns that it reads only those
    Places places
    intp first_batch, n_batches


cdef struct Batch:  # some tiles of one leaf: the unit of work of a thread
    Leaf* leaf
    intp first_tile, end_tile
    double* sums


cdef struct Scratch:  # one thread's memory, for one tile of a leaf
    Tile tile
    const Entries* entries  # NULL if the leaf has no listed columns
    double* factors  # by output and row: a change of the scores, or a derivative
    char* narrowed  # the same, in the matrix's precision
    char* columns
    char* weighted  # some columns, times a factor by row
    int32_t* pair_of  # by listed column: its place among one output's pairs, or 0
    int32_t* chosen  # room for the entries of one output's pairs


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
    cdef intp n_hessians  # measured so far
    cdef intp stride, widest, most_pairs, most_listed, most_entries, scratch_size
    cdef bint ties_outputs, is_exact, thins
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
    cdef bint _reads_codes(self, const Leaf* leaf, int32_t* column_of) noexcept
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
    cdef void _sum_batch(self, const Batch* batch, double* memory) noexcept nogil
    cdef void _combine(self, const Leaf* leaf, Scratch* own) noexcept nogil
    cdef void _add_sums(self, const Leaf* leaf, Scratch* own, double* sums) noexcept nogil
    cdef void _add_own_block(self, const Leaf* leaf, intp output, Scratch* own,
                             double* sums) noexcept nogil
    cdef void _add_listed(self, const Leaf* leaf, intp output, Scratch* own,
                          double* sums) noexcept nogil
    cdef void _add_cross_blocks(self, const Leaf* leaf, Scratch* own, double* sums) noexcept nogil
    cdef void _add_diagonal(self, const Leaf* leaf, Scratch* own, double* sums) noexcept nogil
    cdef void _weigh_dense(self, const Leaf* leaf, intp output, Scratch* own, const double* factor,
                           char* out) noexcept nogil
    cdef void _place_listed(self, const Leaf* leaf, intp output, Scratch* own) noexcept nogil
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

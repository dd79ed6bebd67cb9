from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp


ctypedef void (*Block)(void* context, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil


cdef struct Sweep:
    intp n_items, n_blocks, n_seats
    intp n_sums, n_least, n_scratch
    double work
    double* sums
    double* scratch
    Block block
    void* context


cdef int plan(Sweep* sweep, Workspace space, intp n_items, double work, intp n_sums,
              intp n_scratch, intp n_least=*) except -1 nogil
cdef int run(Sweep* sweep, Block block, void* context) except -1 nogil
cdef int for_blocks(Block block, void* context, intp n_items, double work) except -1 nogil

from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp


cdef struct Cut:
    double score
    intp index  # in the sorted column, of the first row on the right; -1 if no cut was found
    double count  # to its left
    bint missing_left
    intp n_levels
    intp n_tried
    int32_t* goes_left  # by code; -1 for a level that the node lacks

from lrtc._simd.table cimport intp


cdef class Split:
    cdef public intp feature, n_branches, fallback, n_levels
    cdef public double threshold, gain, n_cuts
    cdef public object level_branch

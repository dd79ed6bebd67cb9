from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp


cdef inline int32_t branch_of(double x, double threshold, const int32_t* level_branch,
                              int32_t fallback) noexcept nogil:
    if level_branch:
        return level_branch[<intp>x] if x >= 0 else fallback
    return fallback if x != x else x > threshold

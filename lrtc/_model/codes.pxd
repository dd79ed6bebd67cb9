cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp
from lrtc._native.workspace cimport Workspace


@cython.final
cdef class Codes(Workspace):
    cdef intp count, first_term
    cdef const double* value
    cdef int32_t* start  # by feature, into `value`

    cdef inline bint any_of(self, intp feature) noexcept nogil:
        return self.count and self.start[feature] < self.start[feature + 1]

    cdef inline intp count_of(self, intp feature) noexcept nogil:
        return self.start[feature + 1] - self.start[feature] if self.count else 0

    cdef inline intp term_of(self, intp feature, double x) noexcept nogil:
        """The term that indicates this value, or -1."""
        cdef intp i
        if self.count:
            for i in range(self.start[feature], self.start[feature + 1]):
                if self.value[i] == x:
                    return self.first_term + i
        return -1

    cdef inline double ordinary(self, intp feature, double x) noexcept nogil:
        """To a slope, a special value is a missing one."""
        return x if self.term_of(feature, x) < 0 else NAN

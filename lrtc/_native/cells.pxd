cimport cython
from libc.stdint cimport int32_t

from lrtc._simd.table cimport intp, prefetch


@cython.final
cdef class Cells:
    cdef readonly object matrix
    cdef readonly intp n_rows, n_columns
    cdef readonly bint is_sparse
    cdef dict listings  # of its indicators, which several sets of terms share
    cdef const double* data
    cdef const int32_t* indices
    cdef const int32_t* indptr

    cdef inline void fetch(self, intp row, intp column) noexcept nogil:
        """Start loading a cell that is needed soon. A deep node's rows lie far apart."""
        if not self.is_sparse:
            prefetch(self.data + row * self.n_columns + column)

    cdef inline double at(self, intp row, intp column) noexcept nogil:
        if not self.is_sparse:
            return self.data[row * self.n_columns + column]
        cdef intp middle, low = self.indptr[row], high = self.indptr[row + 1]
        while low < high:
            middle = (low + high) >> 1
            if self.indices[middle] == column:
                return self.data[middle]
            if self.indices[middle] < column:
                low = middle + 1
            else:
                high = middle
        return 0


cdef const double* doubles_of(object array) except NULL
cdef const int32_t* ints_of(object array) except NULL
cdef object new_doubles(intp n)
cdef object new_ints(intp n)


cdef inline const double* optional_doubles(object array) except? NULL:
    if array is None:
        return NULL
    return doubles_of(array)
